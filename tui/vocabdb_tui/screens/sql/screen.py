"""The SQL screen: a query editor, a sidebar of the schema and saved queries, and a table of results."""

from collections.abc import Mapping
from functools import partial
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical

from vocabdb.errors import UsageError
from vocabdb.store.catalogue import Column
from vocabdb.text import counted
from vocabdb_tui.messages import OpenModel
from vocabdb_tui.screens.dialogs import FormDialog, Question, record_dialog
from vocabdb_tui.screens.page import Page
from vocabdb_tui.screens.sql.completion import Names
from vocabdb_tui.screens.sql.editor import Offers, SqlEditor
from vocabdb_tui.screens.sql.export import SUFFIXES, clipboard_text, export, export_path
from vocabdb_tui.screens.sql.frequencies import FrequenciesScreen
from vocabdb_tui.screens.sql.library import Entry, Library
from vocabdb_tui.screens.sql.results import Results, parameters_of
from vocabdb_tui.text import MUTED, styled
from vocabdb_tui.widgets.key_bar import key, quiet_key
from vocabdb_tui.widgets.prose import Words
from vocabdb_tui.widgets.search import RowFilter
from vocabdb_tui.widgets.sheet import Sheet

_INVITATION = "Write a query and press ctrl+j, or press ctrl+l and pick a view or a saved query."


class SqlScreen(Page):
    ABOUT = (
        "DuckDB's SQL over the views in the tree; no query can change the store. $name in a query asks for a "
        "value. Tab completes a view, a column, a function or a model. Esc cancels a running query. "
        "In the results, Enter shows a row in full."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("ctrl+j,ctrl+enter", "run", "run", "Run the query, or the selected part"),
        key("ctrl+r", "results", "results", "To the results, and back"),
        key("slash", "search", "search", "Keep the rows that hold a text"),
        key("f,F", "frequencies", "count", "How often each value occurs in the cursor's column"),
        key("ctrl+l", "library", "schema", "To the schema, saved queries and history, and back"),
        quiet_key("ctrl+b", "hide_library", "Hide or show that tree"),
        quiet_key("ctrl+s", "save", "Save the query under a name"),
        quiet_key("ctrl+o", "export", "Write the whole result to a file"),
        key("f1", "help", "help", "This help"),
        quiet_key("ctrl+up", "recall(1)", "The query before, from the history"),
        quiet_key("ctrl+down", "recall(-1)", "The query after"),
        quiet_key("Y", "copy_all", "Copy the results"),
        quiet_key("o", "open_model", "Open the row's model"),
    ]

    def __init__(self, query: str | None) -> None:
        """Build the SQL screen. A `query` that is given runs at once."""
        super().__init__("SQL")
        self.editor = SqlEditor()
        self.library = Library()
        self.table = Sheet(id="results")
        self.search = RowFilter(self.table)
        self.status = Words(id="query-status")
        self.results: Results | None = None
        self._meaning = Words(id="meaning")
        self._first_query = query
        self._answers: dict[str, str] = {}
        self._recalled = -1
        self._is_exporting = False

    def compose_body(self) -> ComposeResult:
        with Horizontal():
            with Vertical(id="library"):
                yield self.library
                yield self._meaning
            with Vertical():
                yield self.editor
                yield self.status
                yield self.search
                yield self.table
        yield self.editor.list

    async def begin(self) -> None:
        self.set_class(self._first_query is not None and self.has_class("-narrow"), "-no-library")
        self.editor.replace_all(self._first_query or self.workspace.draft_query)
        self.set_focus(self.editor)
        self.library.show_queries()
        self.table.say(_INVITATION)
        if self._first_query is not None:
            self.action_run()
        self.workspace.jobs.start(self, "schema", self.db.schema, self._take_schema)

    def _take_schema(self, schema: list[Column]) -> None:
        self.library.show_schema(schema)
        self.editor.take_names(Names.of_views(schema))  # the functions and models take longer
        self.workspace.jobs.start(self, "names", partial(self.editor.names.with_all, self.db), self.editor.take_names)

    @on(Offers.OptionSelected)
    def _offer_clicked(self) -> None:
        self.editor.action_take()

    def reload(self) -> None:
        """Tell the user that the result is out of date. The query may be costly, so it is not run again."""
        if self.table.total is not None and not self.table.is_loading:
            self.status.show(styled("The database has changed since this ran.", "$text-warning"))

    def on_text_area_changed(self) -> None:
        if self._first_query is None:
            self.workspace.draft_query = self.editor.text

    def action_run(self) -> None:
        self.editor.withdraw()
        query = (self.editor.selected_text or self.editor.text).strip()
        if names := parameters_of(query):
            questions = [Question(name, f"${name}", value=self._answers.get(name, "")) for name in names]
            self.app.push_screen(FormDialog("The query's parameters", questions, partial(self._run, query)))
        else:
            self._run(query, {})

    def _run(self, query: str, params: Mapping[str, str]) -> None:
        self._answers |= params
        self._recalled = 0
        self.results = Results(self.db, query, params)
        self.search.drop()
        self.table.start(self.results, "No rows.")
        if query:
            self.workspace.state.remember_query(query)
            self.library.show_queries()
        self.status.show(styled("Running… Esc cancels.", "$text-accent"))

    def on_table_loaded(self) -> None:
        results = self.results
        if self.table.is_loading:
            return
        if results is None or self.table.total is None:
            self.status.show(styled("The query failed." if self.table.problem else "", "$text-error"))
            return
        count = styled(f"{counted(self.table.total, 'row')} in {results.seconds:.2f} s", MUTED)
        self.status.show(count + styled("; cut here, but ^o exports all" if results.is_cut else "", "$text-warning"))

    def _named_values(self) -> list[tuple[str, object]]:
        row = self.table.current
        return list(zip(self.results.names, row.values(), strict=False)) if self.results and row else []

    def on_table_selected(self) -> None:
        self.app.push_screen(record_dialog(f"Row {self.table.cursor + 1:,}", self._named_values()))

    def model_in_view(self) -> str | None:
        model = dict(self._named_values()).get("model")
        return model if isinstance(model, str) else None

    @on(Library.NodeHighlighted)
    def _show_meaning(self, event: Library.NodeHighlighted[Entry]) -> None:
        self._meaning.show(styled(event.node.data.about if event.node.data else "", MUTED))

    @on(Library.NodeSelected)
    def _use_entry(self, event: Library.NodeSelected[Entry]) -> None:
        entry = event.node.data or Entry("")
        if entry.query is not None:
            self.editor.replace_all(entry.query)
            self.action_run()
        elif entry.word is not None:
            self.editor.insert(entry.word, maintain_selection_offset=False)
            self.set_focus(self.editor)
        else:
            event.node.toggle()

    def step_back(self) -> bool:
        if self.editor.withdraw() or (self.focused is not self.editor and self.search.step_back()):
            return True
        if self._is_exporting:
            self.workspace.jobs.cancel(self, "export")
            self._end_export("The export was cancelled.")
        elif self.table.is_loading:
            self.table.say("The query was cancelled.")
        elif self.focused is not self.editor:
            self.set_focus(self.editor)
        else:
            return False
        return True

    def action_query(self) -> None:
        self.set_focus(self.editor)

    def action_library(self) -> None:
        self.remove_class("-no-library")
        self.set_focus(self.editor if self.focused is self.library else self.library)

    def action_hide_library(self) -> None:
        if self.focused is self.library:
            self.set_focus(self.editor)
        self.toggle_class("-no-library")

    def action_results(self) -> None:
        self.set_focus(self.editor if self.focused is self.table else self.table)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("search", "frequencies"):
            return self.focused is self.table and self.table.total is not None
        return True

    def action_search(self) -> None:
        self.search.begin()

    def action_frequencies(self) -> None:
        if self.results is not None:
            self.app.push_screen(FrequenciesScreen(self.results, self.table.column))

    def action_recall(self, step: int) -> None:
        history = self.workspace.state.history
        if 0 <= self._recalled + step < len(history):
            self._recalled += step
            self.editor.replace_all(history[self._recalled])

    def action_open_model(self) -> None:
        token_id = dict(self._named_values()).get("id")
        if model := self.model_in_view():
            self.workspace.open(OpenModel(model, token_id if isinstance(token_id, int) else None))

    def action_copy_all(self) -> None:
        if (results := self.results) and self.table.total:
            work = partial(clipboard_text, results.names, results.values)
            self.workspace.jobs.start(self, "copy", work, partial(self._copy, len(results.values)))

    def _copy(self, count: int, text: str) -> None:
        self.app.copy_to_clipboard(text)
        self.workspace.tell(f"Copied {counted(count, 'row')}.")

    def action_save(self) -> None:
        self.app.push_screen(FormDialog("Save the query", [Question("name", "Its name")], self._save))

    def _save(self, answers: Mapping[str, str]) -> None:
        name = answers["name"].strip()
        query = self.editor.text.strip()
        if not (name and query):
            raise UsageError("give it a name" if query else "the editor is empty")
        self.workspace.state.save_query(name, query)
        self.library.show_queries()
        self.workspace.tell(f"Saved as {name}.")

    def action_export(self) -> None:
        if self.results is None or self.table.total is None:
            self.workspace.tell("Run a query first, with ctrl+j.")
            return
        question = Question("path", f"A new file: {', '.join(SUFFIXES)}", value="result.csv")
        self.app.push_screen(FormDialog("Export the result", [question], partial(self._export, self.results)))

    def _export(self, results: Results, answers: Mapping[str, str]) -> None:
        path = export_path(answers["path"])
        self._is_exporting = True
        self.status.show(styled("Exporting… Esc cancels.", "$text-accent"))
        self.workspace.jobs.start(
            self,
            "export",
            partial(export, self.db, results.query_in(self.table.order), results.params, path),
            lambda count: self._end_export(f"Wrote {counted(count, 'row')} to {path}", "$text-success"),
            partial(self._end_export, style="$text-error"),
        )

    def _end_export(self, message: str, style: str = MUTED) -> None:
        self._is_exporting = False
        self.status.show(styled(message, style))
