"""The bar at the top of each screen: its heading, and the shortcuts to the other screens."""

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.containers import Container
from textual.content import Content

from vocabdb_tui.text import MUTED, styled
from vocabdb_tui.widgets.choices import Choices
from vocabdb_tui.widgets.prose import Words

Places = dict[str, tuple[str, str]]  # the key and the label of each action
# The action that opens each screen, with its label.
_PLACES = {
    "app.find": "find",
    "diff": "diff",
    "query": "SQL",
    "playground": "play",
    "releases": "releases",
    "families": "tree",
    "cost": "cost",
    "audit": "audit",
    "runs": "runs",
    "add": "add",
    "help": "help",
}
_FIRST_TO_GO = ("runs", "audit", "cost", "families")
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
        self._show()
        yield self._words
        yield self._places

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self._show())

    def on_resize(self) -> None:
        self._show()

    def set_heading(self, heading: str) -> None:
        self._heading = heading
        self._show()

    def set_progress(self, progress: str) -> None:
        self._progress = progress
        self._show()

    def _show(self) -> None:
        width = self.app.size.width - 1
        own = cell_len(self._heading)
        offered = self._offered()
        places = _as_many_as_fit(offered, width - own - len(_PRODUCT + _ARROW))
        is_stacked = own + _width_of(places) > width
        has_product = is_stacked or own + len(_PRODUCT + _ARROW) + _width_of(places) <= width
        if is_stacked:
            places = _as_many_as_fit(offered, width)
        product = styled(_PRODUCT, "bold $text-accent") + styled(_ARROW, MUTED) if has_product else Content("")
        heading = product + styled(self._heading, "bold")
        if heading != self._words.shown:
            self._words.show(heading)
        self.set_class(is_stacked, "-stacked")
        keys = [key for key, _ in places.values()]
        labels = {action: label for action, (_, label) in places.items()}
        if (labels, keys) != (self._places.labels, self._places.keys):
            self._places.keys = keys
            self._places.relabel(labels)

    def _offered(self) -> Places:
        """Return the shortcuts to other screens that work now.

        A focused text box takes the letter keys, and a screen may bind one of them to something else.
        """
        keys: dict[str, str] = {}
        for active in self.screen.active_bindings.values() if self.is_attached else ():
            keys.setdefault(active.binding.action, self.app.get_key_display(active.binding))
        places = {action: (keys[action], label) for action, label in _PLACES.items() if action in keys}
        return places | {"add": (keys.get("add", ""), self._progress)} if self._progress else places


def _width_of(places: Places) -> int:
    return sum(cell_len(f" {key} {label} ") for key, label in places.values())


def _as_many_as_fit(offered: Places, room: int) -> Places:
    places = dict(offered)
    for action in _FIRST_TO_GO:
        if _width_of(places) > room:
            places.pop(action, None)
    return places
