"""The playground screen, which shows how several models tokenize a text or a chat as it is typed."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.content import Content

from vocabdb import Database
from vocabdb.text import counted
from vocabdb_tui.drawing import bar
from vocabdb_tui.model_list import starting_models, with_templates
from vocabdb_tui.screens.page import Page
from vocabdb_tui.screens.picker import ModelPicker
from vocabdb_tui.screens.playground.panel import Panel, Question
from vocabdb_tui.screens.playground.picture import Picture
from vocabdb_tui.screens.playground.why import why_text
from vocabdb_tui.text import MUTED, fitted, lines, steady, styled
from vocabdb_tui.widgets.editor import Editor
from vocabdb_tui.widgets.key_bar import key, quiet_key
from vocabdb_tui.widgets.prose import Scroller, Words
from vocabdb_tui.widgets.search import TYPING_PAUSE

MOST_MODELS = 6  # as many encoders as the API keeps built
_MODELS_AT_FIRST = 3
_WHYS_IF_WIDE = 3
_LONGEST_TEXT = 20_000  # characters; each key press encodes it again
_FIRST_TEXTS = {
    "text": "Hello, world! Tokenization costs $1234.50 in 東京 🙂",
    "chat": "user: Name a colour\nassistant: Teal, I think\nuser: And another",
    "ids": "[72, 101, 300, 450]",
}


class PlaygroundScreen(Page):
    ABOUT = (
        "Each model splits the text as you type. ┃ is a cut that not all of them make, ␣ a space, and ≠ a text "
        "that does not come back the same. Tab selects a token, to show why it is as it is. In a chat, a line "
        "that starts with user:, assistant: or system: starts a message."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("tab,shift+tab", "why", "why", "Select a token to see why it is as it is, or go back to typing"),
        key("ctrl+o", "pick", "models", "Add or drop a model"),
        key("ctrl+r", "mode('chat')", "chat", "Render a chat with each model's template, or go back to plain text"),
        key("ctrl+n", "mode('ids')", "decode", "Paste ids to see each model's text for them, or go back to plain text"),
        key("ctrl+t", "ids", "ids", "Show or hide the ids"),
        key("ctrl+s", "special", "BOS", "Add BOS and EOS, or leave them out"),
        quiet_key("pagedown", "page(1)", "Scroll down"),
        quiet_key("pageup", "page(-1)", "Scroll up"),
        key("f1", "help", "help", "This help"),
    ]

    def __init__(self, models: Sequence[str], text: str | None, is_chat: bool = False) -> None:
        """Build the playground for `models`. With fewer than two and no `text`, add stored models to compare with."""
        super().__init__("playground")
        self.editor = Editor(id="playground-text", placeholder="Type a text", highlight_cursor_line=False)
        self.panels: dict[str, Panel] = {}
        self.counts = Words(id="counts")
        self.picture = Picture()
        self.whys = [Words(classes="why") for _ in range(_WHYS_IF_WIDE)]
        self._why_holder = Scroller(Horizontal(*self.whys), id="whys", can_focus=False)
        self._first_models = list(dict.fromkeys(models))[-MOST_MODELS:]
        self._first_text = text
        self._company: list[str] = []  # the models that were added unasked
        self._mode = "chat" if is_chat else "text"
        self._shows_ids = {"text": True, "chat": False, "ids": True}
        self._adds_special = False

    def compose_body(self) -> ComposeResult:
        yield self.editor
        yield self.counts
        yield self.picture
        yield self._why_holder

    async def begin(self) -> None:
        self._fill_editor(self._first_text)
        for model in self._first_models:
            self.toggle(model)
        if len(self.panels) < 2 and self._first_text is None:
            self._find_company()

    def _find_company(self) -> None:
        work = partial(_company_of, self.db, [m for m in self.panels if m not in self._company], self._mode == "chat")
        self.workspace.jobs.start(self, "company", work, self._take_company)

    def _fill_editor(self, text: str | None = None) -> None:
        own = text or self.workspace.drafts.get(self._mode)
        self.editor.replace_all(own or _FIRST_TEXTS[self._mode])
        if not own:
            self.editor.select_all()
        self.set_focus(self.editor)
        self._show_mode()

    def _show_mode(self) -> None:
        mode = {"chat": ", a chat", "ids": ", from ids"}.get(
            self._mode, ", with BOS and EOS" if self._adds_special else ""
        )
        is_cut = len(self.editor.text) > _LONGEST_TEXT
        self.set_heading("playground" + (", text cut short" if is_cut else "") + mode)

    def _take_company(self, models: Sequence[str]) -> None:
        """Replace the comparison models that were added automatically with `models`. Those that the user chose stay."""
        for model in [model for model in self._company if model in self.panels and model not in models]:
            self.toggle(model)
        self._company = [model for model in models if model in self._company or model not in self.panels]
        for model in self._company:
            if model not in self.panels:
                self.toggle(model)

    def _pick(self, model: str) -> None:
        self._company = []  # from now on, the list is the user's
        self.toggle(model)

    def toggle(self, model: str) -> None:
        if model in self.panels:
            del self.panels[model]
        elif len(self.panels) >= MOST_MODELS:
            self.workspace.tell(f"The playground holds {MOST_MODELS} models; drop one first.", "warning")
        else:
            self.panels[model] = Panel(model, self, self.workspace, self._draw)
            self.panels[model].ask(self._question)
        self._draw()

    @property
    def _question(self) -> Question:
        return Question(self.editor.text[:_LONGEST_TEXT], self._adds_special, self._mode)

    def reload(self) -> None:
        for panel in self.panels.values():
            panel.ask(self._question)

    def on_text_area_changed(self) -> None:
        self.workspace.drafts[self._mode] = self.editor.text
        self._show_mode()
        self.reload()

    def on_resize(self) -> None:
        self._draw()

    def _draw(self) -> None:
        self.counts.show(lines(_count_lines([*self.panels.values()], self.app.size.width)))
        cuttings = [panel.cutting for panel in self.panels.values() if panel.cutting]
        current = [cutting for cutting in cuttings if self._mode != "text" or cutting.text == self._question.text]
        # The old picture stays until the answers to the new text are in, so that typing does not flicker.
        if len(current) == len(cuttings) or len(current) >= len(self.picture.cuttings):
            self.picture.show(current, self._shows_ids[self._mode], is_aligned=self._mode == "text")

    def on_picture_moved(self) -> None:
        picture = self.picture
        db = self.db
        self.set_class(picture.has_focus and bool(picture.cuttings) and self._mode != "ids", "-asking")
        if not self.has_class("-asking"):
            return
        is_wide = self.has_class("-wide")
        count = min(len(picture.cuttings), _WHYS_IF_WIDE) if is_wide and self._mode == "text" else 1
        first = max(0, picture.row - count + 1)
        for number, words in enumerate(self.whys):
            words.display = number < count
            row = first + number
            if words.display:
                place = (picture.cuttings[row], picture.counterpart(row))
                work = partial(why_text, db, *place, self.size.width // count - 3, not is_wide)
                self.workspace.jobs.start(words, "why", work, words.show, delay=TYPING_PAUSE)

    def step_back(self) -> bool:
        was_inside = self.picture.has_focus
        self.set_focus(self.editor)
        return was_inside

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not ((action == "special" and self._mode != "text") or (action == "why" and self._mode == "ids"))

    def action_why(self) -> None:
        self.set_focus(self.picture if self.picture.cuttings and not self.picture.has_focus else self.editor)

    def action_page(self, pages: int) -> None:
        scrolled = self._why_holder if self.has_class("-asking") and self._why_holder.max_scroll_y else self.picture
        scrolled.scroll_relative(y=pages * max(1, scrolled.size.height - 1), animate=False)

    def action_pick(self) -> None:
        self.app.push_screen(ModelPicker(self.panels.__contains__, self._pick))

    def action_mode(self, mode: str) -> None:
        self._mode = "text" if mode == self._mode else mode
        for panel in self.panels.values():
            panel.encoding = panel.cutting = panel.problem = None
        if self._mode == "chat" and self._company:
            self._find_company()
        self._fill_editor()
        self._draw()

    def action_ids(self) -> None:
        self._shows_ids[self._mode] = not self._shows_ids[self._mode]
        self._draw()

    def action_special(self) -> None:
        self._adds_special = not self._adds_special
        self._show_mode()
        self.reload()

    def action_playground(self) -> None:
        self.set_focus(self.editor)


def _company_of(db: Database, chosen: Sequence[str], is_chat: bool) -> list[str]:
    """Pick stored models to compare with the `chosen` ones. For a chat, only models with a chat template count."""
    useful = with_templates(db, chosen) if is_chat else chosen
    return starting_models(db, chosen, _MODELS_AT_FIRST - len(useful), needs_template=is_chat)


def _count_lines(panels: Sequence[Panel], width: int) -> Iterator[Content]:
    if not panels:
        yield styled("ctrl+o adds a model.", MUTED)
    most = max((len(panel.encoding.ids) for panel in panels if panel.encoding), default=0) or 1
    name_width = min(width // 3, max((len(panel.model) for panel in panels), default=0))
    room = width // 5
    for panel in panels:
        name = styled(fitted(steady(panel.model), name_width) + " ", "bold")
        if panel.encoding is None:
            yield name + (styled(panel.problem, "$text-error") if panel.problem else styled("Loading…", MUTED))
        else:
            count = styled(f"{bar(len(panel.encoding.ids) / most * room):{room}} ", "$primary")
            remarks = styled(("  " if panel.remarks else "") + " ".join(panel.remarks), "$text-warning")
            yield name + count + styled(counted(len(panel.encoding.ids), "token")) + remarks
