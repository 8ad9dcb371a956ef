"""The files or the loaders disagree on the BOS and EOS around a text, or these tokens do not suit the model.

transformers 4 obeys `add_bos_token` and `add_eos_token` in some classes, release 5 obeys tokenizer.json's
post-processor, and llama.cpp has keys of its own. A chat model that gets EOS after its prompt takes the conversation to
be over. Gemma, Llama and Mistral write poorly with no BOS.

Healthy look-alike: encoders, embedding and seq2seq models, which append EOS. A model that pools its last token must
keep its EOS.
"""

import json
import re
from collections.abc import Iterator, Mapping

from vocabdb.behaviour.diagnose import releases_of
from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.configs import set_options
from vocabdb.edits.draft import Edit
from vocabdb.edits.stages import set_bos_and_eos
from vocabdb.loaders.protocol import Loaded
from vocabdb.loaders.transformers.emulated import PINNED
from vocabdb.loaders.transformers.emulated.choice import TO_GENERIC, does_more
from vocabdb.text import quoted
from vocabdb_ingest import TOKENIZER_CONFIG, Tokenizer

_KEEP_EOS = (
    "Keep the EOS: the model pools its last token, and was trained with the EOS there. "
    'Add it to the post-processor, and set "add_eos_token" to true.'
)
BosAndEos = tuple[list[int], list[int]]


@rule(
    no_repair="No setting in tokenizer_config.json makes every release of transformers agree.",
    repairs=("bos-eos",),
)
def wrapping_mismatch(context: RuleContext) -> Iterator[Finding]:
    among_loaders = list(_among_loaders(context))
    yield from among_loaders or _against_keys(context) or _against_model(context)
    yield from _against_gguf(context)
    context.require_known_loaders()


def _shown(bos_and_eos: BosAndEos, tokenizer: Tokenizer) -> str:
    ends = ([f"{quoted(tokenizer.name_at(i) or '')} ({i})" for i in end] for end in bos_and_eos)
    parts = [f"{' '.join(end)} {side}" for end, side in zip(ends, ("before", "after"), strict=True) if end]
    return " and ".join(parts) or "nothing"


def _among_loaders(context: RuleContext) -> Iterator[Finding]:
    diagnosis = context.transformers
    own = context.tokenizer.pipeline.bos_and_eos()
    file = context.model_files.primary.name
    by_result: dict[str, list[Loaded]] = {}
    for release, loaded in diagnosis.built:
        if loaded.pipeline.bos_and_eos() != own:
            by_result.setdefault(_shown(loaded.pipeline.bos_and_eos(), loaded), []).append(release)
    for added, releases in by_result.items():
        results = [each.pipeline.bos_and_eos() for loader in PINNED if (each := diagnosis.outcome(loader).tokenizer)]
        is_unanimous = len(results) == len(PINNED) and results[0] == results[-1]
        states = context.tokenizer.states_pipeline
        if is_unanimous and not states:
            continue  # only a tokenizer.json states which BOS and EOS to add
        source = f"the post-processor in {file}" if states else "its config, as other releases read it,"
        loaded = releases[0].tokenizer or context.tokenizer
        change = _change(releases, own, context)
        theirs = loaded.pipeline.bos_and_eos()
        choices: dict[str, Edit] = {file: set_options(change)} if change else {}
        pooled = _with_pooled_eos(own, theirs, context)
        yield finding(
            "error" if diagnosis.named and not is_unanimous else "warning",
            f"Around a text, {diagnosis.label(releases)} {'add' if len(releases) > 1 else 'adds'} {added}, "
            f"but {source} adds {_shown(own, context.tokenizer)}.",
            hurts="Everyone who encodes with special tokens, in the way that the model was not trained with.",
            fix=_KEEP_EOS if pooled else _fix(change),
            edit=set_bos_and_eos(file, pooled) if pooled else None,
            evidence={
                "file": file,
                "file_wrapping": own,
                "loader_wrapping": loaded.pipeline.bos_and_eos(),
                "releases": releases_of(releases),
            },
            by_trust=choices | ({TOKENIZER_CONFIG: set_bos_and_eos(file, theirs)} if states else {}),
        )


def _with_pooled_eos(first: BosAndEos, second: BosAndEos, context: RuleContext) -> BosAndEos | None:
    """Return whichever of two (BOS ids, EOS ids) settings appends an EOS, for a model that embeds by its last token.

    Such a model needs the EOS. The result is None for any other model, or if both settings or neither append one.
    """
    ending = [each for each in (first, second) if each[1]]
    return ending[0] if context.pooling and context.pooling.token == "last" and len(ending) == 1 else None


def _change(releases: list[Loaded], own: BosAndEos, context: RuleContext) -> Mapping[str, object] | None:
    keys = {"add_bos_token": bool(own[0]), "add_eos_token": bool(own[1])}
    has_to_stay = any(does_more(each.class_name) for each in releases)
    changes: list[Mapping[str, object]] = [keys, _task_of(own, context.tokenizer) if has_to_stay else TO_GENERIC]
    for change in changes:
        changed = [context.transformers.outcome(release.loader, dict(change)).tokenizer for release in releases]
        if all(each and each.pipeline.bos_and_eos() == own for each in changed):
            return change
    return None


def _task_of(own: BosAndEos, tokenizer: Tokenizer) -> dict[str, str]:
    """Return the keys `language` and `task` with which Whisper's class puts the tokens `own` before a text."""
    keys = {}
    for token_id in own[0]:
        if named := re.fullmatch(r"<\|(transcribe|translate|[a-z]{2,3})\|>", tokenizer.name_at(token_id) or ""):
            keys["task" if len(named[1]) > 3 else "language"] = named[1]
    return keys


def _fix(change: Mapping[str, object] | None) -> str:
    if change is None:
        return "Encode with add_special_tokens=False, and add the ids that training had."
    settings = " and ".join(f'"{key}" to {json.dumps(value)}' for key, value in change.items())
    return f"Set {settings} in tokenizer_config.json; or, if training did otherwise, change the post-processor."


def _role_ids(role: str, context: RuleContext) -> list[int]:
    claim = context.model_files.role(role)
    return [] if claim is None or claim.id is None or claim.by_id else [claim.id]


def _against_keys(context: RuleContext) -> list[Finding]:
    """Return a finding if `add_bos_token` or `add_eos_token` is true, but the post-processor adds no such token.

    Here every transformers release follows tokenizer.json, while llama.cpp's converter and others follow the key.
    """
    tokenizer = context.tokenizer
    config = context.model_files.config
    if not tokenizer.states_pipeline or context.transformers.named or context.transformers.unknown:
        return []
    bos_and_eos = tokenizer.pipeline.bos_and_eos()
    for role, added, stated in zip(
        ("bos", "eos"), bos_and_eos, (config.add_bos_token, config.add_eos_token), strict=True
    ):
        if stated and not added and _role_ids(role, context):
            file = context.model_files.primary.name
            ids = _role_ids(role, context)
            keyed = (ids, bos_and_eos[1]) if role == "bos" else (bos_and_eos[0], ids)
            pooled = _with_pooled_eos(bos_and_eos, keyed, context)
            return [
                finding(
                    "warning",
                    f"tokenizer_config.json sets add_{role}_token, but this class goes by the post-processor in "
                    f"{context.model_files.primary.name}, which adds {_shown(bos_and_eos, tokenizer)}.",
                    hurts=f"Anyone who trusts the key: transformers adds no {role.upper()}, and converters do.",
                    edit=set_bos_and_eos(file, pooled) if pooled else None,
                    fix=_KEEP_EOS
                    if pooled
                    else f'If training had it, add it to the post-processor. If not, set "add_{role}_token" to false.',
                    evidence={
                        "file": "tokenizer_config.json",
                        "key": f"add_{role}_token",
                        "file_wrapping": bos_and_eos,
                    },
                    by_trust={file: set_bos_and_eos(file, bos_and_eos), TOKENIZER_CONFIG: set_bos_and_eos(file, keyed)},
                )
            ]
    return []


def _against_model(context: RuleContext) -> Iterator[Finding]:
    tokenizer = context.tokenizer
    before, after = tokenizer.pipeline.bos_and_eos()
    is_gguf = tokenizer.format == "gguf"
    file = context.model_files.primary.name
    is_chat = context.model_files.templates and context.generates and tokenizer.algorithm == "BPE"
    eos = context.model_files.role("eos")
    key = "tokenizer.ggml.add_eos_token" if is_gguf else '"add_eos_token" in tokenizer_config.json'
    if is_chat and eos and after == [eos.id] and (not is_gguf or context.model_files.primary.details.pools is False):
        yield finding(
            "warning",
            f"This is a chat model, and encoding puts {_shown(([], after), tokenizer)} every prompt. "
            "That is a setting for training, which was saved with the tokenizer.",
            hurts="Everyone who encodes a prompt with the defaults: the model takes the text to be over.",
            fix=f"Set {key} to false"
            + (f", and take EOS out of the post-processor in {file}." if tokenizer.states_pipeline else "."),
            evidence={"file": file, "ids": after},
            edit=set_bos_and_eos(file, (before, [])),
        )
    bos = context.model_files.role("bos")
    if not before and bos and bos.token and not context.model_files.templates and _needs_bos(bos.token, context):
        keys = "tokenizer.ggml.add_bos_token" if is_gguf else '"add_bos_token" in tokenizer_config.json'
        yield finding(
            "warning",
            f"This family was trained with {quoted(bos.token)} ({bos.id}) before every text, and nothing adds it.",
            hurts="Everyone who encodes a plain prompt: the model repeats itself or rambles.",
            fix=f"Set {keys} to true"
            + (f", and add it to the post-processor in {file}." if tokenizer.states_pipeline else "."),
            evidence={"file": file, "ids": [] if bos.id is None else [bos.id]},
            edit=None if bos.id is None else set_bos_and_eos(file, ([bos.id], after)),
        )


def _needs_bos(token: str, context: RuleContext) -> bool:
    """Return whether the model is of a family (Llama, Mistral or Gemma) that needs the BOS `token` before every text.

    Many models borrow Llama's architecture and not its BOS, so for that architecture the vocabulary must be Llama's
    too.
    """
    kind = context.model_files.config.model_type or ""
    size = context.tokenizer.vocabulary.summary.size
    is_llamas = token == "<|begin_of_text|>" or (token == "<s>" and size == 31_997)
    if context.tokenizer.format == "gguf":
        return (token == "<bos>" and size > 200_000) or (
            is_llamas and context.model_files.primary.details.architecture == "llama"
        )
    return context.generates and (kind.startswith("gemma") or (kind in ("llama", "mistral", "mixtral") and is_llamas))


def _against_gguf(context: RuleContext) -> Iterator[Finding]:
    own = context.tokenizer.pipeline.bos_and_eos()
    source = context.model_files.primary.name
    for file, converted in context.vocabulary_files("gguf"):
        theirs = converted.pipeline.bos_and_eos()
        if not file.is_primary and theirs != own and context.tokenizer.pipeline.section("post_processor"):
            keys = [
                f"tokenizer.ggml.add_{r}_token to {json.dumps(bool(a))}"
                for r, a, b in zip(("bos", "eos"), own, theirs, strict=True)
                if a != b
            ]
            yield finding(
                "warning",
                f"Around a text, {source} adds {_shown(own, context.tokenizer)}, "
                f"but {file.name} adds {_shown(theirs, converted)}.",
                hurts="llama.cpp and Ollama users: prompts, and above all embeddings, differ from the source's.",
                fix=f"Set {' and '.join(keys)}, and give BOS and EOS the source model's ids.",
                evidence={"files": [file.name, source], "file_wrapping": own, "loader_wrapping": theirs},
                edit=set_bos_and_eos(file.name, own),
                by_trust={file.name: set_bos_and_eos(source, theirs)},
            )
