"""The SQL screen's sidebar: a tree of the schema, the saved queries and the query history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType
from textual.widgets import Tree
from textual.widgets.tree import TreeNode

from vocabdb.store.catalogue import Column
from vocabdb.store.views import public_views
from vocabdb.text import visible
from vocabdb_data import saved_queries
from vocabdb_tui.widgets.key_bar import key, quiet_key
from vocabdb_tui.workspace import InWorkspace


@dataclass(frozen=True)
class Entry:
    """One item in the SQL screen's sidebar. Choosing it runs `query`, or else types `word` into the editor."""

    about: str
    query: str | None = None
    word: str | None = None
    saved_as: str | None = None


class Library(InWorkspace, Tree[Entry]):
    """The SQL screen's sidebar: a tree of the saved queries, the query history and the schema."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "select_cursor", "use", "Run the view or query, or type the column's name"),
        key("space,l,right", "toggle_node", "expand", "Expand or collapse"),
        quiet_key("h,left", "cursor_parent", "Up a level"),
        quiet_key("j,down", "cursor_down", "Down"),
        quiet_key("k,up", "cursor_up", "Up"),
        quiet_key("delete", "forget", "Delete a query that you saved"),
    ]

    def __init__(self) -> None:
        super().__init__("")
        self.show_root = self.auto_expand = False
        self.guide_depth = 2
        self._saved = self.root.add(Text("Saved queries", "bold"), Entry("ctrl+s saves your own."))
        self._history = self.root.add(Text("History", "bold"), Entry("Your queries, failed ones too, newest first."))
        self._views = self.root.add(Text("Schema", "bold"), Entry("The views and table macros."), expand=True)

    def show_schema(self, schema: Sequence[Column]) -> None:
        nodes: dict[str, TreeNode[Entry]] = {}
        for name, view in public_views().items():
            arguments = ", ".join(f"${parameter}" for parameter in view.parameters)
            arguments = f"encode({arguments})" if name == "find_bytes" else arguments
            query = f"SELECT *\nFROM {name}({arguments})" if arguments else f"SELECT *\nFROM {name}\nLIMIT 1000"
            nodes[name] = self._views.add(Text(view.signature), Entry(view.description, query))
        for column in schema:
            label = Text.assemble(column.column, (f" {column.type.lower()}", "dim"))
            nodes[column.view].add_leaf(label, Entry(column.description, word=column.column))

    def show_queries(self) -> None:
        state = self.workspace.state
        own = {name: Entry(query, query, saved_as=name) for name, query in state.saved.items()}
        shipped = {name: Entry(_purpose_of(query), query.strip()) for name, query in saved_queries().items()}
        _refill(self._saved, shipped | own)
        _refill(self._history, {" ".join(query.split()): Entry(query, query) for query in state.history})

    def action_forget(self) -> None:
        entry = self.cursor_node.data if self.cursor_node else None
        if entry is not None and entry.saved_as is not None:
            self.workspace.state.forget_query(entry.saved_as)
            self.show_queries()


def _purpose_of(query: str) -> str:
    return query.partition("\n")[0].removeprefix("-- ")


def _refill(node: TreeNode[Entry], entries: Mapping[str, Entry]) -> None:
    node.remove_children()
    for label, entry in entries.items():
        node.add_leaf(Text(visible(label[:80])), entry)
