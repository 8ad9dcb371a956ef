"""The check that a template's assistant mask is not empty, covers only answers, and includes the end-of-turn token."""

from collections.abc import Iterator, Sequence

from vocabdb.chat.matrix import NAMES, Cell
from vocabdb.chat.properties import Violation
from vocabdb.chat.properties.texts import subject_of
from vocabdb.chat.study import Study
from vocabdb.text import quoted

FINISHED = (
    "an answer",
    "an answer after a system message",
    "two answers",
    "reasoning",
    "a call",
    "an answer after a result",
)


def _is_masked(cell: Cell, span: tuple[int, int]) -> bool:
    return any(start < span[1] and span[0] < end for start, end in cell.rendering.mask)


def violation_in(cell: Cell, ends: Sequence[str]) -> Violation | None:
    """Return the fault in the assistant (loss) mask of one rendered test chat, or None if the mask is right.

    `ends` are the special tokens that close an answer. Only the last answer must be in the mask, since an earlier one
    may be left out on purpose.
    """
    spans = [(field, span) for field in cell.fields if (span := cell.span_of(field))]
    answers = [span for field, span in spans if field.role == "assistant" and field.kind in ("text", "argument")]
    if not answers:
        return None
    last, text = answers[-1], cell.rendering.text
    if not any(start < end for start, end in cell.rendering.mask):
        return Violation("empty", "marks no answer, so the assistant mask is empty", cell, last[0])
    for field, span in spans:
        if field.role != "assistant" and field.kind not in NAMES and _is_masked(cell, span):
            return Violation("wrong", f"puts {subject_of(field)} into the assistant mask", cell, span[0], field)
    if not all(_is_masked(cell, (place, place + 1)) for place in (last[0], last[1] - 1)):
        return Violation("wrong", "leaves the answer out of the assistant mask", cell, last[0])
    closing = text.find(ends[-1], last[1]) if ends else -1
    if closing >= 0 and not _is_masked(cell, (closing, closing + len(ends[-1]))):
        return Violation("wrong", f"ends the assistant mask before {quoted(ends[-1])}", cell, closing)
    return None


def violations(study: Study, ends: Sequence[str]) -> Iterator[Violation]:
    return filter(None, (violation_in(cell, ends) for cell in study.rendered(*FINISHED)))
