"""The model screen's tokens tab: a table of the vocabulary, with search and filters."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.content import Content

from vocabdb import Database, Finding, VocabdbError
from vocabdb.text import counted, spelling_of, visible
from vocabdb_tui.rows import Column, QueryRows, Row, stored_target, token_column, where
from vocabdb_tui.screens.listing import ID_COLUMN, KIND_COLUMN, SPELLING_COLUMN, who_has
from vocabdb_tui.screens.model import Pane
from vocabdb_tui.screens.model.token_detail import full_detail, own_detail
from vocabdb_tui.screens.model.token_search import FILTERS, MODES, among, filter_condition, search_condition
from vocabdb_tui.text import MUTED, styled
from vocabdb_tui.widgets.choices import Choices
from vocabdb_tui.widgets.key_bar import key, quiet_key
from vocabdb_tui.widgets.prose import Prose, Words
from vocabdb_tui.widgets.search import TYPING_PAUSE, SearchBox
from vocabdb_tui.widgets.table import Table

_DETAIL_PAUSE = 0.08


def _twins(row: Row) -> str:
    return "  ".join(visible(spelling_of(token, row["bytes"])) for token in row["spellings"])


_COLUMNS = (
    ID_COLUMN,
    token_column("text", width=14, share=3),
    replace(SPELLING_COLUMN, needs=44),
    KIND_COLUMN,
    Column("length", "bytes", width=5, needs=70, is_number=True, largest_first=True, tone="muted"),
    Column("script", width=10, needs=80, tone="muted"),
    Column("score", width=10, needs=96, is_number=True, largest_first=True, tone="muted"),
)
_WHY = {"byte fallback": "fallback", "added token": "added", "repeated token": "repeated", "other spelling": "spelling"}
_GROUP_COLUMNS = (
    token_column("text", width=8, share=1),
    Column("ids", width=12, share=1, tone="muted", text=lambda row: " ".join(map(str, row["ids"]))),
    Column("spellings", width=10, share=2, holds_tokens=True, text=_twins),
    Column(
        "why",
        "kind",
        width=8,
        text=lambda row: _WHY.get(row["why"], ""),
        tone=lambda row: "muted" if row["why"] == "byte fallback" else "warning",
    ),
)
_GROUPS = """SELECT bytes, list(id ORDER BY id) AS ids, list(token ORDER BY id) AS spellings, min(id) AS id,
  arg_min(token, id) AS token, arg_min(kind, id) AS kind, arg_min(score, id) AS score, any_value(script) AS script,
  any_value(why) AS why
FROM tokens LEFT JOIN (SELECT bytes, kind AS why FROM duplicates WHERE {is_own}) USING (bytes){duplicates}
GROUP BY bytes HAVING bool_or({search})"""


class TokensPane(Pane):
    ABOUT = (
        "Every token. Its text is what it adds to decoded text, and its spelling is how the file writes it; "
        "a search finds either. Control and invisible characters are escaped. Tab moves to the details."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("m", "mode", "mode", "Search by part, whole token, regex, hex or id"),
        key("ctrl+t", "mode", "mode", "Search by part, whole token, regex, hex or id"),
        key("f", "filter(1)", "filter", "The next filter"),
        quiet_key("F", "filter(-1)", "The filter before"),
    ]
    search: SearchBox

    def __init__(self, model: str) -> None:
        super().__init__(model)
        self.table = Table(_COLUMNS, id="tokens")
        self.search = SearchBox(self.table, MODES["part"])
        self.modes = Choices({mode: mode for mode in MODES}, "part", id="modes")
        self.filters = Choices(FILTERS, "all", id="filters")
        self.status = Words(classes="status")
        self.detail = Prose(id="token-detail")
        self._chosen_ids: Sequence[int] = ()
        self._unreachable: list[int] | None = None
        self._is_checking = False

    def compose(self) -> ComposeResult:
        yield self.search.in_bar(self.modes)
        with Horizontal(classes="bar"):
            yield self.filters
            yield self.status
        with Horizontal():
            yield self.table
            yield self.detail

    def take_focus(self) -> None:
        self.screen.set_focus(self.table)

    def reload(self) -> None:
        self._unreachable = None
        self._load(self.table.place)

    def go_to(self, token_id: int) -> None:
        """Clear the search and the filter, and put the cursor on `token_id`, or on the next id that has a token."""
        self._reset("all")
        query = f"SELECT count(*) AS place FROM tokens WHERE {self.is_own} AND id < {int(token_id)}"
        self.workspace.jobs.start(self, "place", partial(self.db.rows, query), lambda r: self._load(r[0]["place"]))

    def show_only(self, label: str, ids: Sequence[int]) -> None:
        self._chosen_ids = ids
        self._reset("chosen")
        self.filters.relabel({"chosen": f"only {label}"})
        self._load()

    def show_duplicates(self) -> None:
        self._reset("duplicates")
        self._load()

    def _reset(self, chosen_filter: str) -> None:
        with self.prevent(SearchBox.Changed):
            self.search.value = ""
        self.table.order = None
        self.filters.relabel(FILTERS)
        self.filters.choose(chosen_filter)

    def _load(self, cursor: int = 0, delay: float = 0) -> None:
        if self.filters.chosen == "unreachable" and self._unreachable is None:
            self._find_unreachable()
            return
        try:
            source = self._source()
        except VocabdbError as error:
            self.table.fail(str(error))
            return
        self.table.show(source, "No token matches.", cursor, delay)

    def _source(self) -> QueryRows:
        conditions = self._conditions()
        search = [search_condition(self.search.value, self.modes.chosen or "part")] if self.search.value else []
        if self.filters.chosen == "duplicates":
            select = _GROUPS.format(is_own=self.is_own, duplicates=where(conditions), search="".join(search) or "true")
        else:
            columns = "id, token, bytes, kind, octet_length(bytes) AS length, script, score"
            select = f"SELECT {columns}\nFROM tokens{where(conditions + search)}"
        source = QueryRows(self.db, select, "id")
        source.columns = _GROUP_COLUMNS if self.filters.chosen == "duplicates" else _COLUMNS
        return source

    def _conditions(self) -> list[str]:
        conditions = [self.is_own]
        chosen = self.filters.chosen or "all"
        if chosen in ("chosen", "unreachable"):
            conditions.append(among(self._chosen_ids if chosen == "chosen" else self._unreachable or ()))
        elif chosen != "all":
            conditions.append(filter_condition(chosen, self.is_own))
        return conditions

    def _find_unreachable(self) -> None:
        self.table.say("Trying to encode every token. A large vocabulary takes a while; the other filters work.")
        if not self._is_checking:
            self._is_checking = True
            work = partial(_unreachable_ids, self.db, self.model)
            self.workspace.jobs.start(self, "unreachable", work, self._take_unreachable, self._fail_unreachable)

    def _take_unreachable(self, ids: list[int]) -> None:
        self._unreachable = ids
        self._is_checking = False
        if self.filters.chosen == "unreachable":
            self._load()

    def _fail_unreachable(self, message: str) -> None:
        self._is_checking = False
        if self.filters.chosen == "unreachable":
            self.table.fail(message)

    def on_input_changed(self) -> None:
        self._load(delay=TYPING_PAUSE)

    def on_table_loaded(self) -> None:
        total = self.table.total
        noun = "group" if self.filters.chosen == "duplicates" else "token"
        self.status.show(styled("" if total is None else counted(total, noun), MUTED))

    def on_table_highlighted(self) -> None:
        row = self.table.current
        self.detail.show(Content("") if row is None else own_detail(row))
        if row is None:
            self.workspace.jobs.cancel(self, "detail")
        else:
            work = partial(full_detail, self.db, self.model, row)
            self.workspace.jobs.start(self, "detail", work, self.detail.show, delay=_DETAIL_PAUSE)

    def on_table_selected(self, event: Table.Selected) -> None:
        self.app.push_screen(who_has(event.row["bytes"]))

    @on(Choices.Clicked, "#modes")
    def _mode_clicked(self, event: Choices.Clicked) -> None:
        self._set_mode(event.name)

    @on(Choices.Clicked, "#filters")
    def _filter_clicked(self, event: Choices.Clicked) -> None:
        self._set_filter(event.name if event.name in FILTERS else "all")

    def _set_mode(self, mode: str) -> None:
        self.modes.choose(mode)
        self.search.placeholder = MODES[mode]
        if self.search.value:
            self._load()

    def _set_filter(self, name: str) -> None:
        self.filters.relabel(FILTERS)
        self.filters.choose(name)
        self._load()

    def action_mode(self) -> None:
        self._set_mode(self.modes.neighbour(1))

    def action_filter(self, step: int) -> None:
        self._set_filter("all" if self.filters.chosen == "chosen" else self.filters.neighbour(step))

    def step_back(self) -> bool:
        if self.detail.has_focus:
            self.take_focus()
        elif not self.search.step_back():
            if self.filters.chosen == "all":
                return False
            self._set_filter("all")
        return True


def _unreachable_ids(db: Database, model: str) -> list[int]:
    """Return the ids of the tokens of `model` that no text encodes to.

    They are stored if the model was ingested with --deep. Otherwise the `unreachable-token` rule runs now.
    """
    rule = "unreachable-token"
    if db.rows("SELECT 1 FROM checks WHERE model = ? AND is_deep", [model]):
        rows = db.rows("SELECT * FROM findings WHERE model = ? AND rule = ?", [model, rule])
        findings = [Finding.from_row(row) for row in rows]
    else:
        findings = db.check(stored_target(db, model), select=[rule])
    if crashed := [finding for finding in findings if not finding.ids]:
        raise VocabdbError(crashed[0].message)
    return [token_id for finding in findings for token_id in finding.ids]
