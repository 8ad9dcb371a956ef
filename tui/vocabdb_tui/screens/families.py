"""The families screen: a tree of the stored models for each vocabulary that they share."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical

from vocabdb import Database, Relative
from vocabdb.text import counted, listed, quoted
from vocabdb_tui.messages import OpenDiff, OpenModel, Side
from vocabdb_tui.rows import Column, ListRows, QueryRows, Row, count_column, literal
from vocabdb_tui.screens.nested import NestedPage
from vocabdb_tui.text import MUTED, lines, steady, styled
from vocabdb_tui.widgets.key_bar import key
from vocabdb_tui.widgets.prose import Words
from vocabdb_tui.widgets.search import TYPING_PAUSE
from vocabdb_tui.widgets.table import Table

_ORDER = "models DESC, base"
_PLACE = f"""SELECT place FROM (SELECT family, row_number() OVER (ORDER BY {_ORDER}) - 1 AS place FROM families)
WHERE family = (SELECT family FROM family_members WHERE model = ?)"""
_FAMILY_COLUMNS = (Column("base", "family", width=15, share=1), count_column("models"), count_column("size", needs=38))
_MEMBER_COLUMNS = (
    Column("model", width=20, share=1, text=lambda row: row["branch"] + row["model"]),
    Column(
        "count",
        "adds",
        is_number=True,
        tone="success",
        text=lambda row: (f"+{row['count']:,}" if row["count"] else "") or " ",
    ),
    Column("format", needs=70, tone="muted"),
    count_column("errors", "✗", tone="error"),
    count_column("warnings", "▲", tone="warning"),
    count_column("downloads", needs=90),
)


class FamiliesScreen(NestedPage):
    ABOUT = (
        "A family is the models whose ordinary tokens have the same ids and bytes. Each member hangs under the model "
        "that it names as its base (━), or else under the one whose added tokens it extends (─), which is a guess."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("d", "diff", "diff", "Diff the member with the one that it hangs under"),
    ]

    def __init__(self, model: str | None) -> None:
        self.families = Table(_FAMILY_COLUMNS, id="families")
        self.members = Table(_MEMBER_COLUMNS, id="members")
        super().__init__("families", self.families, self.members)
        self.detail = Words(id="member-detail")
        self._first_model = model

    def compose_body(self) -> ComposeResult:
        with Horizontal():
            for table, row_filter in self.filters.items():
                yield Vertical(row_filter, table, id=f"{table.id}-side")
        yield self.detail

    async def begin(self) -> None:
        self.set_focus(self.families)
        self.workspace.jobs.start(self, "place", partial(self.db.rows, _PLACE, [self._first_model]), self._list)

    def _list(self, places: Sequence[Row]) -> None:
        source = QueryRows(self.db, "SELECT base, models, size\nFROM families", _ORDER)
        self.families.show(source, "No model is stored.", places[0]["place"] if places else 0)

    def reload(self) -> None:
        self.families.reload()

    @on(Table.Highlighted, "#families")
    def _load_members(self) -> None:
        if (row := self.families.current) is None:
            self.members.say("")
        else:
            query = "SELECT model, base_model, added, added_tokens\nFROM family_members\nWHERE base = "
            query += literal(row["base"])
            self.members.show(ListRows(partial(_members, self.db, row["base"]), query), delay=TYPING_PAUSE)

    @on(Table.Highlighted, "#members")
    def _show_detail(self) -> None:
        row = self.members.current
        self.detail.show(lines([styled(row["model"], "bold") + styled(_kinship(row), MUTED)] if row else []))

    @on(Table.Selected, "#members")
    def _open_member(self, event: Table.Selected) -> None:
        self.workspace.open(OpenModel(event.row["model"]))

    def model_in_view(self) -> str | None:
        return self.members.current["model"] if self.members.current else None

    def action_diff(self) -> None:
        if (row := self.members.current) and row["parent"]:
            self.workspace.open(OpenDiff(Side(row["parent"]), Side(row["model"])))
        else:
            self.workspace.tell("This is the family's base. Press Enter, and move to another member.")

    def action_families(self) -> None:
        self.set_focus(self.families)


def _members(db: Database, base: str) -> list[Row]:
    family = db.family(base)
    return [
        vars(each) | {"branch": b, "count": len(each.added)} for each, b in zip(family, _branches(family), strict=True)
    ]


def _branches(family: Sequence[Relative]) -> list[str]:
    """Return the tree-drawing prefix, such as `│ └─ `, of each model in a family tree.

    The prefixes are built from the last row up, because only then is it known which vertical lines continue.
    """
    branches = []
    open_depths = set[int]()
    for member in reversed(family):
        trunks = "".join("│  " if depth in open_depths else "   " for depth in range(1, member.depth))
        fork = ("├" if member.depth in open_depths else "└") + ("━ " if member.is_declared else "─ ")
        branches.append(trunks + fork if member.depth else "")
        open_depths = {depth for depth in open_depths if depth < member.depth} | {member.depth}
    return branches[::-1]


def _kinship(row: Row) -> str:
    if row["parent"] is None:
        return " is the family's base."
    tokens = steady(listed([quoted(token, 24) for token in row["added"]], 6))
    change = f"adds {counted(row['count'], 'token')} to {row['parent']}: {tokens}"
    change = change if row["count"] else f"adds no token to {row['parent']}"
    return f" {change}{', which it names as its base' * row['is_declared']}."
