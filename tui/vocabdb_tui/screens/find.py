"""The screen that finds a token in every stored model as one types, with the id that each family gives it."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content

from vocabdb import Database, VocabdbError
from vocabdb.store.search import families_query
from vocabdb.text import counted, listed, quoted
from vocabdb_tui.drawing import in_columns
from vocabdb_tui.messages import OpenPlayground
from vocabdb_tui.model_list import short_name, short_names
from vocabdb_tui.rows import LONGEST_TOKEN, Column, QueryRows, Row, count_column, token_column
from vocabdb_tui.screens.listing import who_has
from vocabdb_tui.screens.model.token_search import API_MODES, MODES
from vocabdb_tui.screens.page import Page
from vocabdb_tui.text import MUTED, condensed, lines, steady, styled
from vocabdb_tui.widgets.choices import Choices
from vocabdb_tui.widgets.key_bar import key
from vocabdb_tui.widgets.prose import Prose, Words
from vocabdb_tui.widgets.search import SearchBox
from vocabdb_tui.widgets.table import Table

_PAUSE = 0.08  # a search reads every vocabulary, so it waits for a pause in the typing
_FAMILIES_IN_A_ROW = 12
_FAMILIES_DETAILED = 300
_FAMILIES_PLAYED = 3
_IDS_IN_A_CELL = 4
_LACKING_NAMED = 12
_INVITATION = (
    "Type to search the tokens of every stored model.\n\n"
    "part    think, or a spelling such as Ġthe or ▁the\n"
    "whole   <|im_end|>; a leading space counts\n"
    "regex   ^\\d{4}$\n"
    "hex     e2 80 94\n\n"
    "ctrl+t changes the mode."
)


def _by_family(token: Row) -> dict[str, list[Row]]:
    """Group a token's ids by family: the most used family first, and in each the id that most members have."""
    groups: dict[str, list[Row]] = {}
    for entry in sorted(token["ids"], key=lambda entry: (entry["rank"], -entry["models"])):
        groups.setdefault(entry["family"], []).append(entry)
    return groups


def _ids_in_short(token: Row) -> str:
    families = [*_by_family(token).items()][:_FAMILIES_IN_A_ROW]
    return " · ".join(_cell_of(short_name(base), own).plain for base, own in families)


_COLUMNS = (
    token_column("token", width=18, share=1),
    count_column("families"),
    Column("ids", "id in each family", width=30, share=5, text=_ids_in_short),
)


class FindScreen(Page):
    ABOUT = (
        "The tokens of every stored model that match, a row for each, with the closest match first. A family is the "
        "models that share their ordinary tokens, and is named after its base. Below are the ids of the token under "
        "the cursor; (2 of 5) means that only some members have it. Enter lists the models."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("slash", "search", "search", "Go back to typing"),
        key("ctrl+t", "mode", "mode", "Search by part, whole token, regex or hex"),
        key("m", "mode", "mode", "Search by part, whole token, regex or hex"),
    ]

    def __init__(self) -> None:
        super().__init__("find")
        self.table = Table(_COLUMNS, id="found")
        self.search = SearchBox(self.table, MODES["part"])
        self.modes = Choices({mode: mode for mode in API_MODES}, "part", id="modes")
        self.status = Words(classes="status")
        self.detail = Prose(id="found-detail")

    def compose_body(self) -> ComposeResult:
        yield self.search.in_bar(self.status, self.modes)
        yield self.table
        yield self.detail

    async def begin(self) -> None:
        self.search.begin()
        self._load()

    def reload(self) -> None:
        self.table.reload()

    @on(SearchBox.Changed)
    def _load(self) -> None:
        if not self.search.value:
            self.table.say(_INVITATION)
            return
        try:
            query = families_query(self.search.value, API_MODES[self.modes.chosen or "part"])
        except VocabdbError as error:
            self.table.fail(str(error))
            return
        self.status.show(styled("searching…", MUTED))
        source = QueryRows(self.db, query.select, query.order, query.counting)
        self.table.show(source, "No stored model has such a token.", delay=_PAUSE)

    def on_table_loaded(self) -> None:
        if not self.table.is_loading:
            self.status.show(styled("" if self.table.total is None else counted(self.table.total, "token"), MUTED))

    @on(Table.Highlighted)
    def on_resize(self) -> None:
        row = self.table.current
        self.detail.display = row is not None
        if row is None:
            self.workspace.jobs.cancel(self, "detail")
        else:
            work = partial(_detail_of, self.db, row, self.size.width - 3)
            self.workspace.jobs.start(self, "detail", work, self.detail.show, delay=_PAUSE)

    def on_table_selected(self, event: Table.Selected) -> None:
        self.app.push_screen(who_has(event.row["bytes"]))

    @on(Choices.Clicked, "#modes")
    def _mode_clicked(self, event: Choices.Clicked) -> None:
        self._set_mode(event.name)

    def _set_mode(self, mode: str) -> None:
        self.modes.choose(mode)
        self.search.placeholder = MODES[mode]
        self._load()

    def action_mode(self) -> None:
        self._set_mode(self.modes.neighbour(1))

    def action_search(self) -> None:
        self.search.begin()

    def action_playground(self) -> None:
        row = self.table.current
        text = row["bytes"].decode(errors="replace") if row else None
        families = [*_by_family(row)][:_FAMILIES_PLAYED] if row else []
        self.workspace.open(OpenPlayground(self.chosen_models() or families, text))

    def step_back(self) -> bool:
        if self.detail.has_focus:
            self.set_focus(self.table)
            return True
        return False


def _detail_of(db: Database, token: Row, width: int) -> Content:
    bases = [row["base"] for row in db.rows("SELECT base FROM families ORDER BY downloads DESC, models DESC, base")]
    holders = _by_family(token)
    names = short_names({*bases, *holders})
    title = styled(condensed(steady(quoted(token["bytes"], LONGEST_TOKEN))), "bold")
    count = f"  in {len(holders):,} of {counted(len(bases), 'family', 'families')}"
    cells = [_cell_of(names[base], own) for base, own in [*holders.items()][:_FAMILIES_DETAILED]]
    parts = [title + styled(count, MUTED), in_columns(cells, width)]
    if len(holders) > len(cells):
        parts.append(styled("Enter lists the others.", MUTED))
    if lacking := [names[base] for base in bases if base not in holders]:
        parts.append(styled(f"Not in the families of {listed(lacking, _LACKING_NAMED)}.", MUTED))
    return lines(parts)


def _cell_of(base: str, entries: Sequence[Row]) -> Content:
    ids = [
        styled(str(each["id"]), "bold $text-primary")
        + styled(f" ({each['models']:,} of {each['members']:,})" if each["models"] < each["members"] else "", MUTED)
        for each in entries[:_IDS_IN_A_CELL]
    ]
    return styled(f"{base} ") + Content(", ").join(ids) + (", …" if len(entries) > len(ids) else "")
