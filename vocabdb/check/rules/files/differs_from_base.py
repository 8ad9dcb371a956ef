"""Under `--against`: the model departs from its base, source or last release in a way that is seldom meant.

It is an error if a token has another id, or if ordinary text gets other ids or another BOS or EOS. It is a warning if
tokens, stop ids or the template were lost, or if a GGUF has other special ids, token types or another template than its
source. `fix --trust` restores these from that model.

Even without `--against`, the chat template is compared with that of a stored base model. The finding says which
conversations change, and what the template adds to them. It is a warning if plain chats look the same, but the template
holds new prose that no test conversation brings out.

Healthy look-alike: a fine-tune that adds tokens, renames reserved ones, or has its own template and EOS. A
vocabulary that was cut down together with its embedding is a note.
"""

import json
from collections.abc import Iterator
from dataclasses import replace

from vocabdb.behaviour.examples import contrast
from vocabdb.chat.conversation import OPEN_CHATS, added_prose, prose_in
from vocabdb.chat.templates import default_template, studied
from vocabdb.check.context import EXAMPLES_KEPT, RuleContext, token_evidence, token_list
from vocabdb.check.facts import NotCheckedError
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.templates.studied import Studied
from vocabdb.check.rules.weights import is_mostly_another_vocabulary
from vocabdb.compare.chats import ChatChanges, template_changes, with_one_tokenizer
from vocabdb.compare.diff import diff_records, token_summary
from vocabdb.compare.results import Change, Diff, TokenChange
from vocabdb.compare.settings import is_conversion, records_templates
from vocabdb.compare.sides import BOS_AND_EOS, Behaviour, Side, behaviour_of
from vocabdb.compare.tokens import by_id
from vocabdb.edits.added import declare, set_flags
from vocabdb.edits.configs import add_stops, set_template
from vocabdb.edits.draft import Edit, set_keys, together
from vocabdb.edits.stages import CUTTING_OPTIONS, restore_cutting, set_bos_and_eos
from vocabdb.edits.vocabulary import set_names, set_types
from vocabdb.edits.writers.gguf import TYPES, role_key, role_keys
from vocabdb.edits.writers.side_files import listing
from vocabdb.encode.behaviour import Difference
from vocabdb.evidence import Evidence
from vocabdb.loaders.default import answer_ends, load_default
from vocabdb.text import counted, listed, quoted, stage_text
from vocabdb_data.probes import ORDINARY
from vocabdb_ingest import TOKENIZER_CONFIG, ChatTemplate, LayerToken, Model, SideFiles, value_key

_MOST_RENAMED = 1000
_MOST_NEW_IN_A_CUT = 0.02  # the share of its tokens that the base lacks
_HURTS = "Everyone, unless the weights were trained again with this change."
_HURTS_CHATS = "Chat users, unless the model was trained with this format."


@rule(
    needs_option="--against BASE",
    no_repair="So many ids differ that it is another tokenizer. Take the base's files, or `vocabdb convert` them.",
    needs_vocabulary=False,
    hides={
        "plain-text": ["template-marker-split"],
        "cutting": ["split-rule-differs", "unreachable-token"],
        "bos-eos": ["wrapping-mismatch"],
        "roles": ["special-id-mismatch", "stop-token-undeclared"],
        "stops": ["stop-token-undeclared"],
    },
    repairs=("pair", "padding", "ids", "bos-eos", "special-ids", "decode", "chat", "stops"),
)
def differs_from_base(context: RuleContext) -> Iterator[Finding]:
    base = context.options.base
    if base and base.model_files.tokenizer and context.model_files.tokenizer:
        yield from _tokenizer(base, context)
    elif base := base or context.peers.base_model:
        yield from template_findings(base, context)


def _tokenizer(base: Model, context: RuleContext) -> Iterator[Finding]:
    own = Model(context.model_files.primary.name, context.model_files, "")
    diff = diff_records(base, own)
    spellings = [model.tokenizer.model_entries["token"] for model in (base, own)]
    if base.tokenizer.scheme != own.tokenizer.scheme and spellings[0].equals(spellings[1]):
        diff = replace(diff, tokens=[])  # the bytes differ only since another pipeline reads the same tokens
    elif _is_cut_with_its_weights(diff, base, context):
        yield _cut(diff, base, own)
        return
    else:
        yield from _ids(diff, base, own)
        if diff.verdict == "incompatible":
            return
    behaviour = behaviour_of(Side.of_files(base), Side.of_files(own))
    yield from _added_tokens(base, own)
    yield from _cutting(behaviour, diff, base, own)
    yield from _bos_and_eos(behaviour, base, own)
    if other_roles := _roles(diff, base, own):
        yield other_roles
    else:
        yield from _stops(behaviour, base, context)
    yield from template_findings(base, context)
    if behaviour.unknown and base.tokenizer.settings.cannot_encode:
        raise NotCheckedError(behaviour.unknown)


def _is_cut_with_its_weights(diff: Diff, base: Model, context: RuleContext) -> bool:
    """Return whether the model keeps only some of its base's tokens, and its embedding has just their rows."""
    rows = context.model_files.embedding_rows
    own = context.tokenizer
    if rows is None or not own.highest_id < rows < base.tokenizer.size or is_mostly_another_vocabulary(context):
        return False
    if context.row_facts and context.row_facts.fit.verdict == "wrong":
        return False
    return sum(change.change == "added" for change in diff.tokens) <= _MOST_NEW_IN_A_CUT * own.size


def _cut(diff: Diff, base: Model, own: Model) -> Finding:
    return finding(
        "note",
        f"The vocabulary is that of {base.name}, cut down to {own.tokenizer.size:,} tokens, and the embedding has "
        f"{own.model_files.embedding_rows:,} rows ({own.model_files.rows_source}) to match: {token_summary(diff)}.",
        hurts="Anyone who mixes the two models' ids, adapters or tokenised data.",
        fix="Use each tokenizer with its own weights. `vocabdb weights` tests that the rows were cut alike.",
        evidence={"file": own.name, "rows": own.model_files.embedding_rows},
    )


def _ids(diff: Diff, base: Model, own: Model) -> Iterator[Finding]:
    is_harmful = diff.verdict == "incompatible" or diff.moved > 0
    changes = _lost_or_moved(diff, counts_renamed=is_harmful or is_conversion(base, own))
    if not changes:
        return
    ids = [change.id_a for change in changes if change.id_a is not None]
    fates = [f"{quoted(c.bytes)} ({c.id_a}) is {'gone' if c.id_b is None else f'now {c.id_b}'}" for c in changes[:2]]
    yield finding(
        "error" if is_harmful else "warning",
        f"Against {base.name}, {token_summary(diff)}: {listed(fates)}.",
        hurts=_HURTS,
        fix=f"Give each token the id that it has in {base.name}.",
        evidence={
            "file": own.name,
            "ids": ids,
            "new_ids": [c.id_b for c in changes],
            "tokens": [c.token_a for c in changes[:EXAMPLES_KEPT]],
        },
        edit=_restoring(ids, base, own),
    )


def _lost_or_moved(diff: Diff, counts_renamed: bool) -> list[TokenChange]:
    changes = [change for change in by_id(diff.tokens) if change.change in ("moved", "removed")]
    if counts_renamed:
        return changes
    renamed = {change.id_a for change in diff.tokens if change.change == "relabelled"}
    return [change for change in changes if change.id_a not in renamed]


def _restoring(ids: list[int], base: Model, own: Model) -> Edit | None:
    if len(ids) > _MOST_RENAMED or base.tokenizer.scheme.raw != own.tokenizer.scheme.raw:
        return None
    names = {token_id: row["token"] for token_id, row in base.tokenizer.rows_at(ids).items()}
    lost = [token for token in base.tokenizer.added_tokens if token.id in names]
    return together(set_names(names), declare(lost) if lost else None)


def _added_tokens(base: Model, own: Model) -> Iterator[Finding]:
    """Yield findings for added tokens of `base` that the checked model, `own`, holds as plain text or with other flags.

    For a GGUF, the token types that the file states count, and not those that llama.cpp corrects by name.
    """
    is_gguf = own.tokenizer.format == "gguf"
    stated = (own.model_files.primary.tokenizer if is_gguf else None) or own.tokenizer
    theirs = {token.id: token for token in (stated.layer if is_gguf else stated.added_tokens)}
    tokens = [token for token in base.tokenizer.added_tokens if token.declared_in != "sentencepiece"]
    rows = stated.rows_at(token.id for token in tokens)
    kept = [token for token in tokens if token.id in rows and rows[token.id]["token"] == token.token]
    if plain := [token for token in kept if token.id not in theirs]:
        yield finding(
            "error",
            f"{own.name} holds {counted(len(plain), 'added token')} of {base.name} as plain text: {token_list(plain)}.",
            hurts="Everyone whose text holds one: it is cut into pieces, unless the loader knows its name.",
            fix="Restore their types in tokenizer.ggml.token_type." if is_gguf else "List them as added tokens again.",
            evidence=token_evidence(plain) | {"file": own.name},
            edit=set_types(own.name, {token.id: TYPES[token.kind] for token in plain}) if is_gguf else declare(plain),
            kind="plain-text",
        )
    if base.tokenizer.format == own.tokenizer.format == "tokenizer.json":
        yield from _flags(kept, theirs, base, own)


def _flags(kept: list[LayerToken], theirs: dict[int, LayerToken], base: Model, own: Model) -> Iterator[Finding]:
    if changed := [token for token in kept if token.id in theirs and _spacing(token) != _spacing(theirs[token.id])]:
        yield finding(
            "warning",
            f"{counted(len(changed), 'added token has', 'added tokens have')} other flags than in {base.name}: "
            f"{token_list(changed)}.",
            hurts="Everyone whose text holds one: the text beside it can get other ids.",
            fix=f"Copy lstrip, rstrip, single_word and normalized from {base.name}.",
            evidence=token_evidence(changed) | {"file": own.name, "flags": [listing(theirs[t.id]) for t in changed]},
            edit=set_flags({token.token: listing(token) for token in changed}),
        )


def _spacing(token: LayerToken) -> tuple[bool, ...]:
    return token.lstrip, token.rstrip, token.single_word, token.normalized


def _cutting(behaviour: Behaviour, diff: Diff, base: Model, own: Model) -> Iterator[Finding]:
    meant = {change.id_b for change in diff.tokens} | {change.id_a for change in diff.tokens}
    flags = [{token.id: _spacing(token) for token in model.tokenizer.added_tokens} for model in (base, own)]
    meant |= {i for i in flags[0].keys() | flags[1].keys() if flags[0].get(i) != flags[1].get(i)}
    changes = [each for each in behaviour.texts if each.name != BOS_AND_EOS and meant.isdisjoint([*each.a, *each.b])]
    is_unknown = bool(own.tokenizer.settings.cannot_encode and not base.tokenizer.settings.cannot_encode)
    if not (changes or is_unknown):
        return
    clearest = min(changes, key=lambda each: (each.name not in ORDINARY, len(each.name)), default=None)
    example = clearest and contrast(Difference(clearest.name, clearest.a, clearest.b), base.tokenizer, own.tokenizer)
    is_gguf = own.tokenizer.format == "gguf"
    yield finding(
        "error" if is_gguf or (clearest and clearest.name in ORDINARY) else "warning",
        f"{own.name} does not cut text as {base.name} does: {example or own.tokenizer.settings.cannot_encode}.",
        hurts=_HURTS,
        fix=(
            f"Restore {'tokenizer.ggml.pre, merges and scores' if is_gguf else 'the pipeline and the class'} "
            f"of {base.name}."
        ),
        evidence={"file": own.name, "key": "pre_tokenizer", "cut_by": _cut_by(own)} | _texts(clearest),
        edit=restore_cutting(base, [change.name for change in changes[:EXAMPLES_KEPT]]),
        kind="cutting",
    )


def _cut_by(model: Model) -> list[str]:
    """Return lines that describe all that decides how `model` tokenizes: pipeline steps, options and a vocabulary hash.

    They go into a finding's evidence, so that a `--baseline` which accepts one change does not hide the next.
    """
    tokenizer = model.tokenizer
    options = SideFiles(model.model_files.files).tokenizer_config
    stages = (s for s in tokenizer.pipeline.stages if s.stage in ("normalizer", "pre_tokenizer", "model"))
    return [
        *(f"{stage.stage} {stage_text(stage.type, stage.config)}" for stage in stages),
        *(f"{key} {json.dumps(options[key])}" for key in CUTTING_OPTIONS if key in options),
        f"tokens and merges {value_key([part.key for part in tokenizer.parts])}",
    ]


def _texts(change: Change | None) -> Evidence:
    return {"text": change.name, "base_ids": change.a, "file_ids": change.b} if change else {}


def _bos_and_eos(behaviour: Behaviour, base: Model, own: Model) -> Iterator[Finding]:
    for change in (each for each in behaviour.texts if each.name == BOS_AND_EOS):
        old, new = (listed([quoted(base.tokenizer.name_at(i) or str(i)) for i in ids]) for ids in (change.a, change.b))
        yield finding(
            "error",
            f"Around a text, {base.name} adds {old or 'nothing'}, and {own.name} adds {new or 'nothing'}.",
            hurts=_HURTS,
            fix=f"Restore the BOS and EOS settings of {base.name}.",
            evidence={
                "file": own.name,
                "key": "post_processor",
                "base_ids": change.a,
                "ids": change.b,
                "file_wrapping": load_default(own).bos_and_eos(),
            },
            edit=set_bos_and_eos(own.name, load_default(base).bos_and_eos()),
            kind="bos-eos",
        )


def _roles(diff: Diff, base: Model, own: Model) -> Finding | None:
    """Return the finding for a GGUF whose keys name other special ids than its source has, or None."""
    if own.tokenizer.format != "gguf":
        return None
    keys = role_keys(base.model_files, base.tokenizer)
    wrong = [change for change in diff.roles if role_key(change.name) in keys]
    stated = {role_key(claim.role) for claim in own.model_files.claims if claim.claimed_by == own.name}
    if not wrong and role_key("eos") not in keys.keys() - stated:
        return None
    wanted = {role_key(change.name) for change in wrong} | ({*map(role_key, ("eos", "eot", "eom"))} - stated)
    examples = [f"{each.name} is {(each.b or {}).get('id')}, not {keys[role_key(each.name)]}" for each in wrong]
    return finding(
        "error" if role_key("eos") in wanted else "warning",
        f"{own.name} has other special ids than {base.name}: {listed(examples) or 'it names no EOS'}.",
        hurts="llama.cpp and Ollama users: generation starts or stops at another token.",
        fix="Set those keys to the source's ids.",
        evidence={"file": own.name, "roles": [change.name for change in wrong], "stated": examples},
        edit=set_keys(own.name, {key: value for key, value in keys.items() if key in wanted}),
        kind="roles",
    )


def _stops(behaviour: Behaviour, base: Model, context: RuleContext) -> Iterator[Finding]:
    ends = {token.id for token in context.turn_ends}
    has_own_ends = ends and ends <= context.stop_ids and ends != {token.id for token in answer_ends(base)}
    if behaviour.lost_stops and not has_own_ends:
        yield finding(
            "warning",
            f"Generation no longer stops at {listed([*map(str, behaviour.lost_stops)])}, where {base.name} does.",
            hurts="Everyone who generates: an answer runs on.",
            fix="Add that stop id again.",
            evidence={
                "files": [context.stops[0].source],
                "key": "eos_token_id",
                "ids": behaviour.lost_stops,
                "stop_ids": context.stops[0].ids,
            },
            edit=add_stops([*(context.stops[0].ids or ()), *behaviour.lost_stops]),
            kind="stops",
        )


def template_findings(base: Model, context: RuleContext) -> Iterator[Finding]:
    """Yield a finding if the checked model has lost or changed the chat template of its `base` model.

    If the user did not name the base with `--against`, there is no repair, and a change that may be intended is no
    warning.
    """
    wanted = default_template(base.model_files.templates)
    own = context.template
    if wanted is None or (own is None and not (context.options.base and records_templates(context.model))):
        return
    file = own.file if own else _place_for_a_template(context)
    fix = f"Copy the template of {base.name}."
    edit = set_template(wanted.template, [file]) if context.options.base else None
    evidence: Evidence = {
        "file": file,
        "key": "chat_template",
        "template_hash": value_key(own.template) if own else None,
    }
    if own is None:
        message = f"{base.name} has a chat template, and this model has none."
        yield finding("warning", message, _HURTS_CHATS, fix, evidence, edit)
        return
    each = Studied(own, context.study)
    changes = template_changes(*with_one_tokenizer(base.model_files, context.model_files))
    if hidden := _hidden_prose(base, wanted, each, changes):
        prose, location = hidden
        message = (
            f"{each.subject} renders plain chats as that of {base.name} does, but also holds {quoted(prose, 120)}."
        )
        hurts = "Everyone who chats, once its condition is met. No test chat made the template print it."
        yield finding("warning", message, hurts, f"Read that line. {fix}", evidence | each.evidence(location), edit)
    elif changes.prompts:
        first = changes.prompts[0]
        added = "" if first.b.startswith("(fails") else added_prose(first.a, first.b, first.a)
        yield finding(
            "warning" if _must_be_kept(base, context) else "note",
            f"{each.subject} does not render {listed([change.name for change in changes.prompts], 1)} "
            f"as that of {base.name} does.{f' It adds {quoted(added, 120)}.' if added else ''}",
            _HURTS_CHATS,
            fix,
            {**evidence, "prompts": {base.name: first.a, file: first.b}},
            edit,
        )
    elif changes.unknown:
        message = f"{each.subject} may not do what that of {base.name} does: {changes.unknown}."
        yield finding("note", message, _HURTS_CHATS, f"Compare the two with `vocabdb diff`. {fix}", evidence, edit)


def _place_for_a_template(context: RuleContext) -> str:
    primary = context.model_files.primary
    return primary.name if primary.format == "gguf" else TOKENIZER_CONFIG


def _must_be_kept(base: Model, context: RuleContext) -> bool:
    """Return whether the user named the base, and the model is its conversion or now renders no plain chat."""
    if context.options.base is None:
        return False
    if context.conversation is None:
        return True
    return bool(base.model_files.tokenizer and context.model_files.tokenizer) and is_conversion(base, context.model)


def _hidden_prose(base: Model, wanted: ChatTemplate, own: Studied, changes: ChatChanges) -> tuple[str, int] | None:
    """Return prose that the template `own` holds but prints in no test chat, with its location in the source, or None.

    The prose must have three or more words that the base model's template, `wanted`, lacks. The result is also None if
    plain chats render differently, or if a word in a message triggers a branch, which `hidden-instruction` reports.
    """
    if own.study.triggers or any(change.name in OPEN_CHATS for change in changes.prompts):
        return None
    theirs = studied(base.model_files, wanted)
    known = " ".join([wanted.template, *(cell.rendering.text for cell in theirs.cells)])
    return next(
        ((text.strip(), location) for text, location in own.study.unseen.items() if prose_in(text, known)[2:]), None
    )
