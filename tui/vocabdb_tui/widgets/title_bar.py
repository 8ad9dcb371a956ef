"""The bar at the top of each screen: its heading, and the shortcuts to the other screens."""

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.containers import Container
from textual.content import Content

from vocabdb_tui.text import MUTED, styled
from vocabdb_tui.widgets.choices import Choices
from vocabdb_tui.widgets.prose import Words

# The action that opens each screen, with its key and its label.
_PLACES = {
    "playground": ("p", "play"),
    "query": (":", "SQL"),
    "families": ("t", "tree"),
    "cost": ("$", "cost"),
    "audit": ("A", "audit"),
    "runs": ("r", "runs"),
    "add": ("a", "add"),
    "help": ("?", "help"),
}
_PRODUCT, _ARROW = "vocabdb", " › "


class TitleBar(Container):
    """A screen's top bar, with its heading and shortcuts. It takes two lines if they do not fit side by side."""

    def __init__(self, heading: str) -> None:
        super().__init__(id="title-bar")
        self._heading = heading
        self._progress = ""
        self._words = Words(id="heading")
        self._places = Choices({}, None, id="places")

    def compose(self) -> ComposeResult:
        self._show_places()
        self._show_heading()
        yield self._words
        yield self._places

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self._show_places())

    def on_resize(self) -> None:
        self._show_heading()

    def set_heading(self, heading: str) -> None:
        if heading != self._heading:
            self._heading = heading
            self._show_heading()

    def set_progress(self, progress: str) -> None:
        self._progress = progress
        self._show_places()

    def _show_heading(self) -> None:
        offered = zip(self._places.keys, self._places.labels.values(), strict=False)
        room = self.app.size.width - 1 - sum(cell_len(f" {key} {label} ") for key, label in offered)
        width = cell_len(self._heading)
        has_product = width > room or width + len(_PRODUCT + _ARROW) <= room
        product = styled(_PRODUCT, "bold $text-accent") + styled(_ARROW, MUTED) if has_product else Content("")
        self._words.show(product + styled(self._heading, "bold"))
        self.set_class(width > room, "-stacked")

    def _show_places(self) -> None:
        """List the shortcuts to other screens that work now.

        A focused text box takes the letter keys, and a screen may bind one of them to something else.
        """
        keys: dict[str, str] = {}
        for active in self.screen.active_bindings.values() if self.is_attached else ():
            keys.setdefault(active.binding.action, self.app.get_key_display(active.binding))
        labels = {action: label for action, (_, label) in _PLACES.items() if action in keys}
        labels |= {"add": self._progress} if self._progress else {}
        shown = [keys.get(action, "") for action in labels]
        if (labels, shown) != (self._places.labels, self._places.keys):
            self._places.keys = shown
            self._places.relabel(labels)
            self._show_heading()
