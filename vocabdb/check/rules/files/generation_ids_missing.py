"""Whisper's generation_config.json lacks the ids of its language, task and timestamp tokens, or has wrong ones.

`generate()` takes them from that file alone, and not from the vocabulary. Without them it raises when it is asked for
a language, a task or timestamps. With those of another Whisper, it starts from other tokens than were asked for: an
error. A file with `_from_model_config` loses these keys when it is loaded.

Healthy look-alike: an English-only model, which has no language or task, and a classifier of audio.
"""

import re
from collections.abc import Iterator
from typing import Any

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.configs import set_generation_keys
from vocabdb.edits.draft import drop_keys, together
from vocabdb.evidence import Evidence
from vocabdb.text import listed, quoted
from vocabdb_ingest import GENERATION_CONFIG, Tokenizer

_LANGUAGE = re.compile(r"<\|[a-z]{2,3}\|>")
_TASKS = ("translate", "transcribe")
_NO_TIMESTAMPS = "<|notimestamps|>"
_ENGLISH_ONLY_END = 50256  # the id of `<|endoftext|>` in those models, whose vocabulary has the languages all the same
_FLAG = "_from_model_config"


@rule(repairs=("stops",), no_repair="The vocabulary lacks those tokens.")
def generation_ids_missing(context: RuleContext) -> Iterator[Finding]:
    if not context.kind.prompts_by_id:
        return
    stated = context.sides.document(GENERATION_CONFIG)
    wanted = _keys_for(context.tokenizer, stated.get("is_multilingual"))
    is_dropped = bool(stated.get(_FLAG))
    absent = [key for key in wanted if is_dropped or stated.get(key) is None]
    wrong = {key: words for key in wanted if key not in absent if (words := _contradiction(key, stated, wanted))}
    if not (absent or wrong):
        return
    edit = together(
        set_generation_keys({key: wanted[key] for key in wanted if key in wrong or stated.get(key) is None}),
        drop_keys(GENERATION_CONFIG, [_FLAG]) if is_dropped else None,
    )
    evidence: Evidence = {"file": GENERATION_CONFIG, "keys": [*wrong, *absent]}
    fix = f"Set {listed([*wrong, *absent], 4)} in {GENERATION_CONFIG} to what the vocabulary has."
    if wrong:
        message = f"{GENERATION_CONFIG} {next(iter(wrong.values()))}."
        yield finding("error", message, "Everyone who transcribes: the prompt holds other tokens.", fix, evidence, edit)
        return
    cause = f"{GENERATION_CONFIG} lacks" if stated else f"There is no {GENERATION_CONFIG}, so the model lacks"
    if is_dropped:
        cause = f"{GENERATION_CONFIG} has {_FLAG}, so it is loaded without"
        fix = f"Delete {_FLAG}. {fix}"
    hurts = "Everyone who asks generate() or the pipeline for timestamps, a language or a task: it raises."
    yield finding("warning", f"{cause} {listed(absent, 4)}.", hurts, fix, evidence, edit)


def _keys_for(tokenizer: Tokenizer, is_multilingual: object) -> dict[str, Any]:
    """Return the keys of generation_config.json that follow from the vocabulary."""
    ids = {token.token: token.id for token in tokenizer.added_tokens}
    keys: dict[str, Any] = {"no_timestamps_token_id": ids[_NO_TIMESTAMPS]} if _NO_TIMESTAMPS in ids else {}
    if is_multilingual is None:
        is_multilingual = tokenizer.id_of("<|endoftext|>") != _ENGLISH_ONLY_END
    languages = {name: token_id for name, token_id in ids.items() if _LANGUAGE.fullmatch(name)}
    tasks = {task: ids[f"<|{task}|>"] for task in _TASKS if f"<|{task}|>" in ids}
    if is_multilingual and languages and tasks:
        keys |= {"is_multilingual": True, "lang_to_id": languages, "task_to_id": tasks}
    return keys


def _contradiction(key: str, stated: dict[str, Any], wanted: dict[str, Any]) -> str | None:
    """Return words on the first id under `key` that is not the vocabulary's, or None if all are."""
    if key == "no_timestamps_token_id" and stated[key] != wanted[key]:
        return f"sets {key} to {stated[key]!s:.20}, and {quoted(_NO_TIMESTAMPS)} is {wanted[key]}"
    if isinstance(stated[key], dict) and isinstance(wanted[key], dict):
        for name, token_id in wanted[key].items():
            if stated[key].get(name, token_id) != token_id:
                return f"gives {quoted(name)} the id {stated[key][name]!s:.20} in {key}, and its token is {token_id}"
    return None
