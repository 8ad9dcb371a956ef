"""The few facts with which `check` opens its answer: who can read the model, its template, and its bytes."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import OWN_CODE, Summary
from vocabdb.encode.missing import BYTE_FALLBACK, LOSSES, duplicate_kinds, how_obscure, missing_in
from vocabdb.loaders.default import DefaultLoader, chat_loader
from vocabdb.loaders.readers import CONVERTER, SLOW, Readability, readers_of
from vocabdb.text import id_ranges, quoted
from vocabdb_ingest import Tokenizer

_BY_RELEASE = ("transformers", "tokenizers", "transformers.js")
_CONVERTIBLE = ("tokenizers", "sentencepiece", "tiktoken")  # the engines that a tokenizer.json can express
_LONGEST_REASON = 110


def summary_of(context: RuleContext) -> Summary | None:
    """Return the facts of a model that has a vocabulary, and otherwise None."""
    if context.model_files.tokenizer is None:
        return None
    readers = readers_of(context.model, context.transformers.outcome)
    return Summary(
        readers=tuple(map(vars, readers)),
        read_by=_successes(readers),
        not_read_by=_failures(readers, context.tokenizer),
        chat_template=_template(context),
        duplicates=_duplicates(context.tokenizer),
        missing_bytes=_missing_bytes(context),
    )


def _library_of(row: Readability) -> str:
    library, _, release = row.reader.partition(" ")
    return library if library in _BY_RELEASE and " " not in release else row.reader


def _names(rows: Sequence[Readability], every_row: Sequence[Readability]) -> str:
    """Name the readers in `rows`, with the releases of one library together, and none if all of them are there."""
    names = []
    for library, group in groupby(rows, _library_of):
        releases = [each.reader.removeprefix(library).strip() for each in group]
        listed = [each.reader.removeprefix(library).strip() for each in every_row if _library_of(each) == library]
        if releases == listed and library != "transformers":
            names.append(library)
        elif library == "tokenizers" and releases == listed[-len(releases) :]:
            names.append(f"{library} {releases[0]}+")
        elif library == "tokenizers" and releases == listed[: len(releases)]:
            names.append(f"{library} up to {releases[-1]}")
        else:
            names.append(f"{library} {' and '.join(releases)}")
    return ", ".join(names)


def _successes(readers: Sequence[Readability]) -> str:
    """Name the readers that read the model, the slow classes aside, and say if that is not known of transformers."""
    known = _names([each for each in readers if each.status == "reads" and each.reader != SLOW], readers)
    unknown = [each for each in readers if each.status == "unknown" and _library_of(each) != CONVERTER]
    if not unknown or any(each.status == "reads" for each in readers if _library_of(each) == _library_of(unknown[0])):
        return known
    why = f" (the {OWN_CODE})" if OWN_CODE in (unknown[0].reason or "") else ""
    return "; ".join(filter(None, [known, f"perhaps {_names(unknown, readers)}{why}"]))


def _failures(readers: Sequence[Readability], tokenizer: Tokenizer) -> str:
    """Name the readers that fail, by cause. Of one library, the cause is that of the newest release that fails."""
    failing = [each for each in readers if each.status == "fails"]
    newest = {_library_of(each): each.reason or "" for each in failing}
    by_reason: dict[str, list[Readability]] = {}
    for each in failing:
        by_reason.setdefault(newest[_library_of(each)], []).append(each)
    is_convertible = tokenizer.settings.engine in _CONVERTIBLE and not tokenizer.settings.cannot_encode
    parts = []
    for reason, rows in by_reason.items():
        if reason == "no tokenizer.json" and is_convertible:
            reason += "; `vocabdb convert` writes one"
        cut = reason if len(reason) <= _LONGEST_REASON else reason[:_LONGEST_REASON] + "…"
        parts.append(f"{_names(rows, readers)} ({cut})")
    return "; ".join(parts)


def _template(context: RuleContext) -> str | None:
    if context.template:
        return context.template.file
    return "Ollama's own" if chat_loader(context.model) else None


def _duplicates(tokenizer: Tokenizer) -> str:
    if not tokenizer.duplicates:
        return "none"
    kinds = Counter(duplicate_kinds(tokenizer))
    example = min(tokenizer.duplicates, key=how_obscure)
    cause = ""
    if twins := kinds[BYTE_FALLBACK]:
        cause = " from byte fallback" if len(kinds) == 1 else f", {twins:,} of them from byte fallback"
    ids = " and ".join(map(str, example.ids[:2]))
    return f"{len(tokenizer.duplicates):,}{cause} ({quoted(example.bytes, 12)} is {ids})"


def _missing_bytes(context: RuleContext) -> str:
    tokenizer = context.tokenizer
    if not tokenizer.missing_bytes:
        return "none"
    loaded = DefaultLoader().load(context.model, context.transformers.outcome)
    missing = missing_in(tokenizer, loaded.overruling)
    if missing is None:
        return f"{len(tokenizer.missing_bytes)}, of unknown effect"
    lost = [byte for byte, effect in missing.bytes.items() if effect in LOSSES]
    if lost:
        return f"{len(missing.bytes)}; text is lost for {len(lost)} (hex {id_ranges(lost, 3, '{:02X}')})"
    if tokenizer.scheme.covers_bytes:
        return f"{len(missing.bytes)}, harmless"
    return f"{len(missing.bytes)}, as it has whole characters only"
