"""The repair screen, which previews `vocabdb fix` as a diff and writes the repaired copy on confirmation."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.message import Message

from vocabdb import Database, Finding, Fixed
from vocabdb.errors import UsageError
from vocabdb.progress import Progress
from vocabdb.text import cell_text, copy_name, counted, listed
from vocabdb_tui.drawing import bar, diff_lines
from vocabdb_tui.rows import stored_target
from vocabdb_tui.screens.dialogs import FormDialog, MenuDialog, Question
from vocabdb_tui.screens.page import Page
from vocabdb_tui.text import HEADING, MUTED, labelled, lines, styled
from vocabdb_tui.widgets.key_bar import key
from vocabdb_tui.widgets.prose import Prose, Words

if TYPE_CHECKING:
    from vocabdb import FixPlan

_LABEL_WIDTH = 10
_BAR_WIDTH = 20
_LONGEST_DIFF = 400  # lines


class RepairScreen(Page):
    ABOUT = (
        "What `vocabdb fix` would change. Nothing is written until you press w and name a folder, and the model's own "
        "files are never touched. Where two files disagree, you choose the one that the weights were trained with."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("w,enter", "write", "write", "Write the repaired copy into a folder"),
        key("c", "choose", "file to follow", "Choose the file to follow"),
        key("o", "only", "only this/all", "Repair only this finding's rule, or every error and warning"),
    ]

    @dataclass
    class Progressed(Message):
        request: int
        text: str

    def __init__(self, model: str, finding: Finding) -> None:
        super().__init__(f"repair {model}")
        self.model = model
        self.result: Fixed | None = None
        self.state = Words(id="repair-state")
        self.body = Prose(id="repair-diff")
        self._plan: FixPlan | None = None
        self._request = 0  # rises with each preview, so that the progress of an earlier one is dropped
        self._rule = finding.rule
        self._is_only = finding.severity == "note"
        self._trust: str | None = None
        self._files: list[str] = []
        self._favoured: str | None = None
        self._is_writing = False

    def compose_body(self) -> ComposeResult:
        yield self.state
        yield self.body

    async def begin(self) -> None:
        self.set_focus(self.body)
        self._preview()

    def _preview(self) -> None:
        self.result = self._plan = None
        self._request += 1
        self.state.show(styled("Checking the files…", MUTED))
        progress = partial(self._report, self._request)
        work = partial(_plan_of, self.db, self.model, self._trust, [self._rule] if self._is_only else [], progress)
        self.workspace.jobs.start(self, "fix", work, self._take_plan, self._fail)
        self.refresh_bindings()

    def _report(self, request: int, done: int, total: int, doing: str) -> None:
        """Post the progress of the repair preview from its background thread to the screen."""
        self.post_message(self.Progressed(request, f"{bar(done / total * _BAR_WIDTH):░<{_BAR_WIDTH}} {doing}…"))

    def on_repair_screen_progressed(self, event: Progressed) -> None:
        if event.request == self._request and self.result is None:
            self.state.show(styled(event.text, MUTED))

    def _take_plan(self, plan: "FixPlan") -> None:
        self._plan = plan
        self._take(plan.result)

    def _fail(self, message: str) -> None:
        self._is_writing = False
        self._request += 1
        self.state.show(styled(message, "$text-error"))
        self.refresh_bindings()

    def _take(self, result: Fixed) -> None:
        self.result = result
        self._is_writing = False
        self._favoured = self._favoured or next((each.favoured for each in result.choices if each.favoured), None)
        offered = [*self._files, *(file for choice in result.choices for file in choice.files)]
        self._files = sorted(dict.fromkeys(offered), key=lambda file: file != self._favoured)
        self.state.show(lines([_headline(result), *_facts(result, self._trust)]))
        self.body.show(lines(_body(result)))
        self.refresh_bindings()
        if result.choices and self._trust is None and self.is_current:
            self.action_choose()

    def step_back(self) -> bool:
        """Ignore Esc (return True) while a repair is being written, so that the user sees its result."""
        return self._is_writing

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        result = self.result
        if action in ("write", "choose", "only") and (self._is_writing or (result and result.is_written)):
            return False
        if action == "write":
            return bool(result and result.is_verified and result.repaired)
        return action != "choose" or bool(self._files)

    def action_choose(self) -> None:
        files = {f"{file} (favoured)" if file == self._favoured else file: file for file in self._files}
        self.app.push_screen(MenuDialog("Which file were the weights trained with?", files, self._follow))

    def _follow(self, file: str) -> None:
        self._trust = file
        self._preview()

    def action_only(self) -> None:
        self._is_only = not self._is_only
        self._preview()

    def action_write(self) -> None:
        question = Question("into", "A folder for the copy. No file there is overwritten.", value=copy_name(self.model))
        self.app.push_screen(FormDialog("Write the repaired copy?", [question], self._write))

    def _write(self, answers: Mapping[str, str]) -> None:
        if not (into := answers["into"].strip()):
            raise UsageError("name a folder")
        if self._plan is not None:
            self._is_writing = True
            self.state.show(styled("Writing…", MUTED))
            work = partial(self._plan.write, os.path.abspath(os.path.expanduser(into)))
            self.workspace.jobs.start(self, "fix", work, self._take, self._fail)
            self.refresh_bindings()


def _plan_of(db: Database, model: str, trust: str | None, select: list[str], progress: Progress) -> "FixPlan":
    return db.plan_fix(stored_target(db, model), trust=trust, select=select, progress=progress)


def _headline(result: Fixed) -> Content:
    count = counted(len(result.repaired), "finding")
    if result.is_written:
        return styled(f"✓ {count} repaired and verified, in {result.into}", "bold $text-success")
    if result.choices:
        return styled("The files disagree. Press c to choose the one to follow.", "bold $text-warning")
    if result.failures:
        return styled("The copy failed its check, so it cannot be written.", "bold $text-error")
    if not result.is_verified:
        return styled("An error has no repair. Press o to repair only this finding.", "bold $text-error")
    if not result.repaired:
        return styled("Nothing here can be repaired.", "bold")
    return styled(f"{count} can be repaired. Nothing is written until you press w.", "bold")


def _facts(result: Fixed, trust: str | None) -> Iterator[Content]:
    facts = {
        "follows": [trust] if trust else [],
        "repairs": [found.rule for found in result.repaired],
        "changes": result.changed,
        "not copied": result.skipped if result.is_written else [],
    }
    for label, items in facts.items():
        if items:
            yield labelled(f"{label} ", listed(list(dict.fromkeys(items)), 6), _LABEL_WIDTH)


def _summary(result: Fixed) -> Iterator[Content]:
    """Yield the lines that summarise a repair: the tokens that change, and the keys that change in each file."""
    if result.changed_tokens:
        yield styled("Tokens ", HEADING) + styled(listed([*map(str, result.changed_tokens)], 6))
    for file, changes in groupby(result.changed_keys, lambda change: change.file):
        keys = dict.fromkeys(
            change.key if file.endswith(".gguf") else change.key.partition(".")[0] for change in changes
        )
        yield styled(f"{file} ", HEADING) + styled(listed([*map(cell_text, keys)], 6))
    if result.changed_tokens or result.changed_keys:
        yield Content("")


def _body(result: Fixed) -> Iterator[Content]:
    yield from _summary(result)
    yield from (styled(failure, "$text-error") for failure in result.failures)
    for choice in result.choices:
        yield styled(f"{choice.finding.rule} ", "bold") + styled(choice.finding.message)
        yield styled(choice.advice, MUTED)
    for found in result.left:
        yield styled(f"Left: {found.rule} ", "bold") + styled(found.why_none or found.message)
    yield from (styled(str(change)) for change in result.changed_keys)
    rows = result.diff.split("\n")
    yield diff_lines("\n".join(rows[:_LONGEST_DIFF]))
    if rows[_LONGEST_DIFF:]:
        yield styled(f"and {len(rows) - _LONGEST_DIFF:,} more lines; `vocabdb fix --dry-run` prints them all", MUTED)
