"""Repairs of a Jinja chat template, kept only if every test chat that rendered before still gives the same prompt."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from vocabdb.chat.conversation import shared_start
from vocabdb.chat.matrix import Cell
from vocabdb.chat.properties import mask_violations, printed_null, text_violations
from vocabdb.chat.rendering import render, with_unix_lines
from vocabdb.chat.study import Study
from vocabdb.chat.templates import closing_markers, role_tokens, studied
from vocabdb.edits import template_source as rewrite
from vocabdb.edits.configs import replace_template
from vocabdb.edits.draft import CannotRepairError, Draft, edit
from vocabdb.text import quoted
from vocabdb_ingest import ChatTemplate

Rewriting = Callable[[str, int | None], Iterator[str]]
_CANDIDATES = 12  # for one crash
_CRASHES = 6  # the most crashes to repair in one chat, where each hides the next


class _Trial:
    """A tester of rewrites of one chat template, which compares them with how the original renders the test chats.

    `objection` says why the last rewrite was rejected.
    """

    def __init__(self, draft: Draft, template: ChatTemplate) -> None:
        self.study: Study = studied(draft.model_files, template)
        self._roles = role_tokens(draft.model_files)
        self.objection = ""

    def cells(self, source: str) -> list[Cell] | None:
        """Return the test chats as the rewritten template `source` renders them, or None if a working one changed."""
        old = [*self.study.cells, *(trigger.cell for trigger in self.study.triggers)]
        found = render(source, [self._roles | cell.chat for cell in old])
        for cell, new in zip(old, found, strict=True):
            if not cell.rendering.fault and (new.fault or new.text != cell.rendering.text):
                self.objection = f"The edit would change the prompt for a chat with {cell.name}."
                return None
        return [replace(cell, rendering=new) for cell, new in zip(old, found, strict=True)]

    def cured(self, source: str, crashed: Cell, rewriting: Rewriting, depth: int = _CRASHES) -> str | None:
        """Return a rewrite of the template `source` that renders the test chat `crashed` in full, or None if none does.

        `rewriting` proposes the candidates. If one reveals a further crash, it is rewritten in turn, up to `depth`
        times.
        """
        for candidate in islice(rewriting(source, crashed.rendering.location), _CANDIDATES if depth else 0):
            cell = next((each for each in self.cells(candidate) or () if each.name == crashed.name), None)
            if cell is None or (
                cell.rendering.in_words == crashed.rendering.in_words and _is_same_location(cell, crashed)
            ):
                continue
            if cell.rendering.fault == "crash":
                return self.cured(candidate, cell, rewriting, depth - 1)
            if not (violation := printed_null(cell) or next(text_violations(cell), None)) or self._is_usual(
                violation.words
            ):
                return None if cell.rendering.fault else candidate
            self.objection = f"After the edit, the template {violation.words}."
        return None

    def _is_usual(self, words: str) -> bool:
        return any(each.words == words for cell in self.study.rendered("a result") for each in text_violations(cell))


def _is_same_location(first: Cell, second: Cell) -> bool:
    return first.rendering.location == second.rendering.location


def _cure(draft: Draft, template: ChatTemplate, crashed: Cell, rewriting: Rewriting) -> None:
    trial = _Trial(draft, template)
    if (source := trial.cured(with_unix_lines(template.template), crashed, rewriting)) is None:
        raise CannotRepairError(trial.objection or "No edit that vocabdb knows ends the crash.")
    sound = {cell.name for cell in trial.study.cells if not cell.rendering.fault}
    for cell in studied(draft.model_files, replace(template, template=source)).cells:
        if cell.rendering.fault and cell.name in sound:  # the test chats may now use the repaired message form
            raise CannotRepairError(f"After the edit, the template would still fail in a chat with {cell.name}.")
    replace_template(template, source)(draft)


@edit
def guard_content(draft: Draft, template: ChatTemplate, crashed: Cell) -> None:
    """Edit the chat template to treat a null or missing message content as empty, so the chat `crashed` renders."""
    _cure(draft, template, crashed, rewrite.with_guarded_content)


@edit
def take_both_shapes(draft: Draft, template: ChatTemplate, crashed: Cell) -> None:
    """Edit the chat template to accept a tool call's arguments both as a mapping and as a JSON string."""
    _cure(draft, template, crashed, rewrite.with_both_shapes)


@edit
def mark_answers(draft: Draft, template: ChatTemplate) -> None:
    """Edit the chat template to put each assistant answer in a `{% generation %}` block, for the training loss mask.

    The block runs from the end of the turn's header through its stop token.
    """
    if template.file in draft.vocabularies("gguf"):
        raise CannotRepairError("A GGUF is not trained with a mask. Repair its source.")
    trial = _Trial(draft, template)
    ends = closing_markers(trial.study.conversation, draft.model_files.tokenizer)
    source = rewrite.without_generation_blocks(with_unix_lines(template.template))
    for loop in islice(rewrite.message_loops(source), _CANDIDATES):
        whole_turns = trial.cells(rewrite.with_generation_block(source, loop, [""])) or []
        if any(start < end for cell in whole_turns if cell.name == "an answer" for start, end in cell.rendering.mask):
            candidate = rewrite.with_generation_block(source, loop, _headers(whole_turns))
            cells = trial.cells(candidate)
            if cells and not (objection := _fault_of_mask(replace(trial.study, cells=cells), ends)):
                replace_template(template, candidate)(draft)
                return
            trial.objection = objection if cells else trial.objection
    raise CannotRepairError(trial.objection or "The template has no plain loop that writes one turn for each message.")


def _headers(whole_turns: list[Cell]) -> list[str]:
    """Return the headers that can open an assistant turn, such as `<|im_start|>assistant`, longest first.

    A header is the start that the turn shares with the generation prompt. `whole_turns` are the test chats, rendered
    with each assistant turn masked in full.
    """
    cells = {cell.name: cell.rendering for cell in whole_turns}
    given = cells["a question"].text[cells["an answer"].mask[0][0] :]
    starts = {shared_start(given, each.text[start:end]) for each in cells.values() for start, end in each.mask}
    whole = {start[: start.rfind("<")] if start.rfind("<") > start.rfind(">") else start for start in starts}
    return sorted(whole, key=len, reverse=True)


def _fault_of_mask(study: Study, ends: Sequence[str]) -> str:
    if violation := next(mask_violations(study, ends), None):
        return f"After the edit, the template {violation.words}."
    for cell in study.rendered("an answer"):
        if ends and any(ends[-1] in cell.rendering.text[start:end] for start, end in cell.rendering.mask):
            return ""
    end = f", {quoted(ends[-1])}," if ends else ""
    return (
        f"The token that ends an answer{end} is written outside the assistant's turn, "
        "so no generation block can cover it."
    )
