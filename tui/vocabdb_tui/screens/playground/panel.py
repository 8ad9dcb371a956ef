"""The background tokenization of the playground's input, one `Panel` for each model."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from textual.dom import DOMNode

from vocabdb import Database, Decoding, Encoding, Prompt
from vocabdb.text import quoted
from vocabdb_tui.cuts import TOKENS_SHOWN, Cutting
from vocabdb_tui.rows import stored_target
from vocabdb_tui.text import steady
from vocabdb_tui.workspace import Workspace

Answer = Encoding | Prompt | Decoding
_TURN = re.compile(r"^(system|user|assistant|tool): ?", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class Question:
    """The playground's input: `text`, to be encoded as plain text, rendered as a chat, or decoded as ids."""

    text: str
    adds_special: bool = False
    mode: str = "text"  # or chat, or ids


class Panel:
    """One model's tokens for the text typed on the playground screen, kept up to date by a background job.

    A running job is left to finish, and then the newest input is taken: cancelling would restart a slow first load.
    """

    def __init__(self, model: str, owner: DOMNode, workspace: Workspace, redraw: Callable[[], None]) -> None:
        self.model = model
        self.encoding: Answer | None = None
        self.cutting: Cutting | None = None
        self.problem: str | None = None
        self._owner, self._workspace, self._redraw = owner, workspace, redraw
        self._wanted: Question | None = None
        self._is_busy = False

    def ask(self, question: Question) -> None:
        self._wanted = question
        self._start()

    def _start(self) -> None:
        if self._wanted is not None and not self._is_busy:
            work = partial(_answer, self._workspace.db, self.model, self._wanted)
            self._wanted, self._is_busy = None, True
            self._workspace.jobs.start(self._owner, f"encode {id(self)}", work, self._take, self._fail)

    def _take(self, answer: tuple[Answer | None, Cutting | None], problem: str | None = None) -> None:
        (self.encoding, self.cutting) = answer
        self.problem = problem
        self._is_busy = False
        self._redraw()
        self._start()

    def _fail(self, message: str) -> None:
        self._take((None, None), message)

    @property
    def remarks(self) -> list[str]:
        if (found := self.encoding) is None:
            return []
        remarks = (
            [f"Cut to the first {TOKENS_SHOWN:,} tokens."] if len(found.ids) > TOKENS_SHOWN else []
        ) + found.notes
        if isinstance(found, Decoding):
            return remarks
        if isinstance(found, Encoding):
            return ([] if found.round_trip else [f"≠ decodes as {steady(quoted(found.decoded, 200))}"]) + remarks
        endless = [loader for loader, ids in found.stops.items() if ids is not None and found.turn_end not in ids]
        if endless and found.turn_end is not None:
            end = quoted(found.names.get(found.turn_end) or "")
            remarks.append(f"Generation runs on past the {end} that ends an answer, going by {' or '.join(endless)}.")
        return remarks + (["Encoding this with the defaults would add a second BOS."] if found.double_bos else [])


def messages_in(text: str) -> list[dict[str, str]]:
    """Parse the text typed in the playground into chat messages.

    A line that starts with `user:`, or another role, starts a message. Text before the first role is a user message.
    """
    opening, *turns = _TURN.split(text)
    pairs = ([("user", opening)] if opening.strip() or not turns else []) + list(
        zip(turns[::2], turns[1::2], strict=True)
    )
    return [{"role": role.lower(), "content": content.removesuffix("\n")} for role, content in pairs]


def _answer(db: Database, model: str, question: Question) -> tuple[Answer, Cutting]:
    target = stored_target(db, model)
    text = question.text
    found: Answer
    if question.mode == "ids":
        found = db.decode(text, target)[0]
    elif question.mode == "chat":
        found = db.prompt(target, messages_in(text))
    else:
        found = db.encoding(target, text, question.adds_special)
    return found, Cutting.of(model, found.text, found.ids, found.bytes, found.kinds)
