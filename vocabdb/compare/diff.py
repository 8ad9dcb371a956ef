"""`diff`: every kind of difference between two models, and the sentence that sums it up."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from vocabdb.check.findings import Finding
from vocabdb.compare import settings
from vocabdb.compare.results import NO_CHANGE, Change, Diff, TokenChange
from vocabdb.compare.settings import NotRecordedError
from vocabdb.compare.tokens import paired_changes, relabelled, shifts_of
from vocabdb.compare.verdicts import Reference, compare_ids
from vocabdb.encode.encoding import Encoders
from vocabdb.errors import CannotEncodeError
from vocabdb.output.display import counted, listed, quoted
from vocabdb.targets import Model
from vocabdb_data.probes import PROBES
from vocabdb_ingest import SECTIONS

_SECTION_WORDS = {
    "merges": "merges",
    "pipeline": "pipeline",
    "normalizer_rules": "normalizer rules",
    "roles": "special-token roles",
    "flags": "token flags",
    "chat_templates": "chat template",
}


def diff_records(a: Model, b: Model) -> Diff:
    """What the tables alone show: all but findings and behaviour."""
    first, second = a.tokenizer.used_tokens, b.tokenizer.used_tokens
    reference = Reference(first)
    ids = compare_ids(reference.own, reference.map_of(second))
    changes = [] if ids.verdict == "same" else paired_changes(first, second)
    counts = Counter(change.change for change in changes)
    diff = Diff(
        a.name,
        b.name,
        ids.verdict,
        summary="",
        shared=len(first) - counts["removed"],
        moved=counts["moved"],
        added=counts["added"],
        removed=counts["removed"],
        relabelled=len(ids.relabelled),
        shifts=shifts_of(changes),
        tokens=changes + relabelled(first, second, ids.relabelled.tolist()),
    )
    _fill(diff, "merges", partial(settings.merge_changes, a, b))
    for section in SECTIONS:
        _fill(diff, "pipeline", partial(settings.stage_changes, a, b, section), section)
    _fill(diff, "normalizer_rules", partial(settings.normalizer_rule_changes, a, b))
    _fill(diff, "roles", partial(settings.role_changes, a, b))
    _fill(diff, "flags", partial(settings.flag_changes, a, b))
    _fill(diff, "chat_templates", partial(settings.template_changes, a, b))
    return replace(diff, template_diff=settings.text_diff(diff.chat_templates))


def full_diff(
    a: Model, b: Model, findings: Sequence[Iterable[Finding]], encoders: Encoders, texts: Sequence[str]
) -> Diff:
    diff = diff_records(a, b)
    gained_and_lost = settings.changed(*({f"{f.severity} {f.rule}": f.message for f in side} for side in findings))
    diff.findings.extend(change for change in gained_and_lost if change.a is None or change.b is None)
    _fill(diff, "behaviour", partial(_behaviour_changes, a, b, encoders, [*texts, *PROBES.values()]))
    return replace(diff, summary=_summary(diff))


def _fill(diff: Diff, section: str, compare: Callable[[], list[Change]], part: str | None = None) -> None:
    try:
        diff.sections[section].extend(compare())
    except NotRecordedError as error:
        diff.not_recorded[part or section] = str(error)


def _behaviour_changes(a: Model, b: Model, encoders: Encoders, texts: list[str]) -> list[Change]:
    if a.tokenizer.key == b.tokenizer.key:
        return []
    try:
        return settings.changed(*(_encoded(model, encoders, texts) for model in (a, b)))
    except CannotEncodeError as error:
        raise NotRecordedError(str(error).rpartition("; ")[0] or str(error)) from error


def _encoded(model: Model, encoders: Encoders, texts: list[str]) -> dict[str, list[int]]:
    return dict(zip(texts, encoders.of(model).encode_each(texts), strict=True))


def _summary(diff: Diff) -> str:
    weights = f"Weights trained with {diff.a}"
    if diff.verdict == "incompatible":
        return f"{weights} do not work with {diff.b}: {token_summary(diff)}."
    if diff.verdict == "relabelled":
        return f"{weights} work with {diff.b} for ordinary text, but {_relabelling(diff)}."
    caveat = f", though {counted(len(diff.behaviour), 'probe text gets', 'probe texts get')} other ids"
    caveat = caveat if diff.behaviour else ""
    if diff.verdict == "extended":
        new = counted(diff.added, "new token needs a trained row", "new tokens need trained rows")
        return f"{weights} work with {diff.b} on every old id{caveat}, but its {new}."
    if diff.verdict == "reduced":
        lacking = counted(diff.removed, "token")
        return f"{weights} work with {diff.b}{caveat}, but it lacks {lacking} that the model can generate."
    return f"{weights} work with {diff.b}: every id has the same bytes{caveat}."


def _relabelling(diff: Diff) -> str:
    moved = [change for change in diff.tokens if change.change == "moved"]
    # A token that ends texts matters most, and a reserved slot least.
    moved.sort(key=lambda c: (not any(word in c.bytes for word in (b"end", b"eos", b"</s>")), c.kind_a != "special"))
    if moved:
        return "beware: " + listed([f"{quoted(c.bytes)} changed its id from {c.id_a} to {c.id_b}" for c in moved], 2)
    renamed = [change for change in diff.tokens if change.change == "relabelled"]
    new = f", and {counted(diff.added - diff.relabelled, 'id is', 'ids are')} new" * (diff.added > diff.relabelled)
    return f"{counted(len(renamed), 'id has', 'ids have')} another name, such as {_renaming(renamed[0])}{new}"


def _renaming(change: TokenChange) -> str:
    return f"{change.id_a} ({quoted(change.bytes)} is now {quoted(change.bytes_b or b'')})"


def token_summary(diff: Diff) -> str:
    """Such as `31,997 tokens moved by +768, 768 added`."""
    is_one_shift = len(diff.shifts) == 1 and diff.shifts[0].count == diff.moved
    renamed = diff.relabelled if diff.verdict == "relabelled" and not diff.moved else 0
    counts = {
        f"moved by {diff.shifts[0].offset:+,}" if is_one_shift else "moved": diff.moved,
        "relabelled": renamed,
        "added": diff.added - renamed,
        "removed": diff.removed - renamed,
    }
    parts = [(count, word) for word, count in counts.items() if count]
    return ", ".join(f"{f'{n:,}' if i else counted(n, 'token')} {word}" for i, (n, word) in enumerate(parts))


def change_line(diff: Diff) -> str:
    """What one revision did to the tokenizer."""
    others = [word for name, word in _SECTION_WORDS.items() if diff.sections[name]]
    parts = [token_summary(diff), f"changed: {', '.join(others)}" if others else ""]
    return "; ".join(filter(None, parts)) or NO_CHANGE
