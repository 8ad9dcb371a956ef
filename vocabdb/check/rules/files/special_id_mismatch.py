"""A special id such as `eos_token_id` is out of range or names the wrong token, or a special token is empty.

config.json and generation_config.json hold ids, and the tokenizer holds names. When a fine-tune changes one and not the
other, generation stops at the wrong token or pads with a real word. The ids inside tokenizer.json's post-processor are
compared too. So is the id of any other role that the tokenizer names, such as `image_token`; a wrong id there is an
error, since the model then looks for its images in the wrong place.

Healthy look-alike: a pad id of -1; Qwen's BOS id, with no BOS token; a list of stop ids that includes the EOS
token; ids that name the chat template's own markers; an id for a role that the model lacks.
"""

import copy
import re
from collections.abc import Iterator
from typing import Any

from vocabdb.check.context import NOT_FILES, RuleContext, source_of
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.weights import is_mostly_another_vocabulary, keeps_rows_for_codes
from vocabdb.edits.configs import set_role_id, set_role_token
from vocabdb.edits.draft import Draft, Edit, together
from vocabdb.edits.stages import change_stages
from vocabdb.evidence import Evidence
from vocabdb.text import listed, quoted
from vocabdb_ingest import KNOWN_FAMILY, OLLAMA_STOP, SpecialTokenSetting, Tokenizer

_TEXT_ROLES = ("bos", "eos", "pad", "unk", "sep", "cls", "mask", "decoder_start", "eot", "eom", "eod")


@rule(
    no_repair="No file says which token this id should be.",
    hides={"post-processor": ["wrapping-mismatch"]},
    repairs=("bos-eos", "special-ids", "chat", "stops"),
)
def special_id_mismatch(context: RuleContext) -> Iterator[Finding]:
    claims = [claim for claim in context.model_files.claims if claim.by_id and _is_judged(claim, context)]
    yield from _out_of_range(claims, context)
    yield from _crossed(claims, context)
    yield from _empty(context)
    yield from _post_processor_faults(context)


def _is_judged(claim: SpecialTokenSetting, context: RuleContext) -> bool:
    if _means_none(claim) or claim.role == OLLAMA_STOP:
        return False
    if context.kind.old_ids.get(claim.role) == claim.id:
        return False
    return context.embeds_tokens or claim.role == "pad"


def _out_of_range(claims: list[SpecialTokenSetting], context: RuleContext) -> Iterator[Finding]:
    if outside := [claim for claim in claims if _is_out_of_range(claim, context)]:
        yield finding(
            "error",
            f"{listed([_stated(claim) for claim in outside])}, and no token has that id "
            f"(the highest is {context.tokenizer.highest_id}).",
            hurts="Everyone who generates or pads: the model crashes on that id, or never stops.",
            fix="Set each id to that of the matching token, such as eos_token for eos_token_id.",
            evidence=_evidence(outside),
            edit=_following_tokenizer(outside, context),
        )


def _crossed(claims: list[SpecialTokenSetting], context: RuleContext) -> Iterator[Finding]:
    if crossed := [(claim, why) for claim in claims if (why := _contradiction(claim, claims, context))]:
        is_media = any(claim.role not in _TEXT_ROLES for claim, _ in crossed)
        examples = [f"{_stated(claim)} ({quoted(claim.token or '')}), {why}." for claim, why in crossed]
        yield finding(
            "error" if is_media or any(_stops_only_on_text(claim, context) for claim, _ in crossed) else "warning",
            " ".join(examples[:3]),
            hurts="Anyone who mixes the two: training on one id and generating or padding with the other.",
            fix="Find out which one the weights were trained with, and put it in both places.",
            evidence=_evidence([claim for claim, _ in crossed]),
            by_trust=_choices([claim for claim, _ in crossed], context),
        )


def _empty(context: RuleContext) -> Iterator[Finding]:
    if empty := [c for c in context.model_files.claims if c.token == "" and not c.by_id]:
        roles = list(dict.fromkeys(f"{claim.role}_token" for claim in empty))
        yield finding(
            "warning",
            f"{empty[0].claimed_by} sets {listed(roles)} to the empty string.",
            hurts="transformers users: these special tokens get the unknown token's id.",
            fix="Name the real tokens, such as <s>, </s> and <unk>.",
            evidence=_evidence(empty),
            edit=_following_vocabulary(empty, context),
        )


def _stops_only_on_text(claim: SpecialTokenSetting, context: RuleContext) -> bool:
    """Return whether the setting `claim` is a GGUF's EOS id and names an ordinary word.

    That is an error, since a GGUF has no second file to overrule its EOS.
    """
    is_own = context.tokenizer.is_self_contained and claim.claimed_by == context.model_files.primary.name
    return is_own and claim.role == "eos" and _ends_on_text(claim, context)


def _means_none(claim: SpecialTokenSetting) -> bool:
    return claim.id == -1 or (claim.role == "pad" and (claim.id or 0) < 0)


def _is_out_of_range(claim: SpecialTokenSetting, context: RuleContext) -> bool:
    token_id = claim.id or 0
    rows = context.model_files.embedding_rows
    # Some models define ids that no tokenizer file lists, as RWKV does with 0.
    has_own_ids = context.has_unlisted_tokens or keeps_rows_for_codes(context) or context.tokenizer.scheme.raw
    is_symptom = bool(context.model_files.problems) or is_mostly_another_vocabulary(context)
    has_row = token_id >= 0 and (rows is None or token_id < rows)
    return claim.token is None and not (has_row and (has_own_ids or is_symptom))


def _contradiction(
    claim: SpecialTokenSetting, id_claims: list[SpecialTokenSetting], context: RuleContext
) -> str | None:
    if claim.token is None:
        return None
    holder = _holder(claim.role, context)
    if _is_idle(claim, context) or (holder and _is_missed_stop(claim, holder, context)):
        return None
    if holder is None:
        return "which is ordinary text" if _ends_on_text(claim, context) else None
    if _are_listed_together(claim, holder, id_claims) or _is_chat_marker(claim, context):
        return None
    return f"but the {claim.role} token is {quoted(holder.token or '')} ({holder.id}) {source_of(holder)}"


def _holder(role: str, context: RuleContext) -> SpecialTokenSetting | None:
    """Return the setting that names the token for `role` by its text, as `eos_token` does, and not by id; or None."""
    named = (c for c in context.model_files.claims if c.role == role and not c.by_id and c.id is not None)
    return next((c for c in named if c.claimed_by != KNOWN_FAMILY), None)


def _following_tokenizer(claims: list[SpecialTokenSetting], context: RuleContext) -> Edit | None:
    holders = {claim: _holder(claim.role, context) for claim in claims}
    edits = [set_role_id(claim, holder.id) for claim, holder in holders.items() if holder and holder.id is not None]
    return together(*edits) if edits else None


def _following_vocabulary(empty: list[SpecialTokenSetting], context: RuleContext) -> Edit | None:
    holders = filter(None, (_holder(role, context) for role in dict.fromkeys(claim.role for claim in empty)))
    edits = [set_role_token(holder.role, holder.token) for holder in holders if holder.token]
    return together(*edits) if edits else None


def _choices(crossed: list[SpecialTokenSetting], context: RuleContext) -> dict[str, Edit]:
    following = _following_tokenizer(crossed, context)
    if following is None:
        return {}
    holders = (_holder(claim.role, context) for claim in crossed)
    files = [*(h.claimed_by for h in holders if h and h.claimed_by not in NOT_FILES), context.model_files.primary.name]
    choices = dict.fromkeys(files, following)
    for file in dict.fromkeys(claim.claimed_by for claim in crossed):
        own = [claim for claim in crossed if claim.claimed_by == file]
        if all(claim.token for claim in own):  # an empty token cannot be named
            choices[file] = together(*(set_role_token(claim.role, claim.token or "") for claim in own))
    return choices


def _renumber_inserted(file: str) -> Edit:
    """Return the edit that gives each token of the post-processor the id that the vocabulary has for it."""

    def apply(draft: Draft) -> None:
        ids = draft.tokenizer.ids_of(name for name, _ in _inserted_tokens(draft.tokenizer))

        def renumbered(section: str, stage: dict[str, Any]) -> dict[str, Any]:
            if section != "post_processor":
                return stage
            stage = copy.deepcopy(stage)
            for pair in filter(None, map(stage.get, ("cls", "sep"))):
                pair[1] = ids.get(pair[0], pair[1])
            for special in stage.get("special_tokens", {}).values():
                special["ids"] = [
                    ids.get(name, old) for name, old in zip(special["tokens"], special["ids"], strict=False)
                ]
            return stage

        change_stages(file, renumbered)(draft)

    return apply


def _is_idle(claim: SpecialTokenSetting, context: RuleContext) -> bool:
    """Return whether the setting `claim` is a `bos_token_id` that the model never uses.

    A seq2seq model starts from `decoder_start_token_id`, so its BOS id is unused if the tokenizer has no BOS token.
    """
    claims = context.model_files.claims
    pieces = [file.name for file, _ in context.vocabulary_files("sentencepiece")]
    is_named = any(other.role == "bos" and not other.by_id and other.claimed_by not in pieces for other in claims)
    return claim.role == "bos" and not is_named and any(other.role == "decoder_start" for other in claims)


def _is_missed_stop(claim: SpecialTokenSetting, holder: SpecialTokenSetting, context: RuleContext) -> bool:
    """Return whether an `eos_token_id` (`claim`) is still the base model's, while `eos_token` (`holder`) ends a turn.

    The rule `stop-token-undeclared` reports that case.
    """
    is_stop = re.search("end|eos|</s>", claim.token or "", re.IGNORECASE) and not _ends_on_text(claim, context)
    return claim.role == "eos" and bool(is_stop) and any(token.id == holder.id for token in context.turn_ends)


def _ends_on_text(claim: SpecialTokenSetting, context: RuleContext) -> bool:
    """Return whether the setting `claim` is a BOS or EOS id that names an ordinary word, and nothing like `</s>`.

    The token's type alone does not tell: old converters leave control tokens untyped, and RWKV stops at a blank line.
    """
    row = context.tokenizer.rows_at([claim.id or 0])[claim.id or 0]
    text = (row["text"] or "").strip()
    is_text = row["kind"] == "normal" and bool(text) and not re.fullmatch(r"[<\[].+[>\]]", text)
    return is_text and claim.role in ("bos", "eos")


def _are_listed_together(
    claim: SpecialTokenSetting, holder: SpecialTokenSetting, id_claims: list[SpecialTokenSetting]
) -> bool:
    rivals = [other for other in id_claims if other.role == claim.role]
    files_with_claim = {other.claimed_by for other in rivals if other.id == claim.id}
    return any(other.id == holder.id and other.claimed_by in files_with_claim for other in rivals)


def _is_chat_marker(claim: SpecialTokenSetting, context: RuleContext) -> bool:
    """Return whether the BOS or EOS id in `claim` names a token with which the chat template starts or ends a turn.

    That is no fault: a chat model's config may use those tokens, while its tokenizer keeps the base model's. If the
    template renders no chat, any token in its source counts, for every role but pad.
    """
    if context.conversation is None:
        return claim.role != "pad" and context.in_template(claim.token or "")
    if claim.role == "bos":
        return context.conversation.text.lstrip().startswith(claim.token or "")
    return claim.role == "eos" and any(token.id == claim.id for token in context.turn_ends)


def _post_processor_faults(context: RuleContext) -> Iterator[Finding]:
    """Yield a finding if tokenizer.json's post-processor adds a special token under a wrong or unused id.

    The post-processor stores its own ids, and the tokenizers library never compares them with the vocabulary.
    """
    tokenizer = context.tokenizer
    for name, token_id in _inserted_tokens(tokenizer) if tokenizer.states_pipeline else ():
        actual = tokenizer.name_at(token_id)
        own_id = tokenizer.id_of(name)
        is_renumbered = any((t.token, t.declared_id) == (name, token_id) for t in tokenizer.added_tokens)
        if actual is None and not is_renumbered:
            why = "and no token has that id"
        elif actual not in (None, name) and own_id is not None:
            why = f"which is {quoted(actual or '')}; the vocabulary has it at {own_id}"
        else:
            continue
        file = context.model_files.primary.name
        yield finding(
            "error",
            f"The post-processor in {file} adds {quoted(name)} as id {token_id}, {why}.",
            hurts="Everyone who encodes with special tokens: each text gets the wrong one.",
            fix="Give the post-processor the id that the vocabulary has for that token.",
            evidence={"file": file, "ids": [token_id], "tokens": [name]},
            edit=None if own_id is None else _renumber_inserted(file),
            kind="post-processor",
        )
        return


def _inserted_tokens(tokenizer: Tokenizer) -> list[tuple[str, int]]:
    before, after = tokenizer.pipeline.bos_and_eos()
    pairs: list[tuple[str, int]] = []
    for stage in tokenizer.pipeline.section("post_processor") if before or after else ():
        pairs += [tuple(stage.config[role]) for role in ("cls", "sep") if role in stage.config]
        for special in stage.config.get("special_tokens", {}).values():
            pairs += zip(special.get("tokens", ()), special.get("ids", ()), strict=False)
    return [(name, token_id) for name, token_id in pairs if token_id in (*before, *after)]


def _stated(claim: SpecialTokenSetting) -> str:
    return f"{claim.claimed_by} sets {claim.role}_token_id to {claim.id}"


def _evidence(claims: list[SpecialTokenSetting]) -> Evidence:
    return {
        "ids": [claim.id for claim in claims if claim.id is not None],
        "claims": [{"file": claim.claimed_by, "role": claim.role, "id": claim.id} for claim in claims],
    }
