"""The explorer's general-purpose modal dialogs: a text viewer, a form and a menu."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen

from vocabdb import VocabdbError
from vocabdb.text import cell_text
from vocabdb_tui.text import HEADING, MUTED, lines, styled
from vocabdb_tui.widgets.choices import Menu
from vocabdb_tui.widgets.key_bar import key
from vocabdb_tui.widgets.prose import Prose, Words
from vocabdb_tui.widgets.search import Field
from vocabdb_tui.workspace import InWorkspace

_LONGEST_VALUE = 20_000


class Dialog(InWorkspace, ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [key("escape,q", "close", "close")]

    def __init__(self, heading: str, hint: str) -> None:
        super().__init__()
        self._heading = heading
        self._hint = hint

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog") as frame:
            frame.border_title = styled(self._heading, "bold")
            frame.border_subtitle = styled(self._hint)
            yield from self.compose_body()

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def action_close(self) -> None:
        if self.is_active:
            self.dismiss()


class TextDialog(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [key("enter,question_mark,f1", "close", "close")]

    def __init__(self, heading: str, content: Content) -> None:
        super().__init__(heading, "j/k scroll · esc close")
        self.prose = Prose(content)

    def compose_body(self) -> ComposeResult:
        yield self.prose


def record_dialog(heading: str, values: Iterable[tuple[str, object]]) -> TextDialog:
    """Return a dialog that shows each name and value of one row in full, since a table cuts long values short."""
    parts = []
    for name, value in values:
        text = value if isinstance(value, str) and "\n" in value.strip() else cell_text(value)
        text = "NULL" if value is None else text
        cut = " … (cut)" if len(text) > _LONGEST_VALUE else ""
        parts.append(styled(f"{name}  ", HEADING) + styled(text[:_LONGEST_VALUE] + cut))
    return TextDialog(heading, lines(parts))


@dataclass(frozen=True)
class Question:
    """One text field of a `FormDialog`. `example` is its placeholder, and `value` its initial text."""

    name: str
    label: str
    example: str = ""
    value: str = ""


class FormDialog(Dialog):
    """A dialog of text fields that passes the answers to `submit`, keyed by field name.

    If `submit` raises VocabdbError or OSError, the form stays open and shows the error.
    """

    def __init__(
        self, heading: str, questions: Sequence[Question], submit: Callable[[Mapping[str, str]], None]
    ) -> None:
        super().__init__(heading, ("tab next · " if len(questions) > 1 else "") + "⏎ go · esc cancel")
        self._fields = {question: Field(question.example, question.value) for question in questions}
        self._submit = submit
        self.problem = Words(id="problem")

    def compose_body(self) -> ComposeResult:
        for question, field in self._fields.items():
            yield Words(styled(question.label, MUTED))
            yield field
        yield self.problem

    def on_input_submitted(self) -> None:
        try:
            self._submit({question.name: field.value for question, field in self._fields.items()})
        except (VocabdbError, OSError) as error:
            self.problem.show(styled(str(error), "$text-error"))
        else:
            self.action_close()


class MenuDialog(Dialog):
    def __init__(self, heading: str, values: Mapping[str, str], choose: Callable[[str], object]) -> None:
        """Build a menu of the keys of `values`. `choose` is called with the value of the key that the user picks."""
        super().__init__(heading, "⏎ choose · esc cancel")
        self._values = values
        self._choose = choose

    def compose_body(self) -> ComposeResult:
        yield Menu(*map(styled, self._values))

    def on_option_list_option_selected(self, event: Menu.OptionSelected) -> None:
        self.action_close()
        self._choose(list(self._values.values())[event.option_index])
