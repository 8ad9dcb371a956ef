"""The audit screen: a training set's sequence lengths and findings under one model, and the tokens of each row."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc
from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.content import Content

from vocabdb.errors import UsageError, VocabdbError
from vocabdb.text import counted
from vocabdb_tui.drawing import bar_chart, shaded_tokens
from vocabdb_tui.rows import Column, ListRows, Order, Row, Rows, count_column, stored_target
from vocabdb_tui.screens.dialogs import FormDialog, Question, TextDialog
from vocabdb_tui.screens.page import Page
from vocabdb_tui.text import HEADING, MUTED, labelled, lines, severity_label, styled
from vocabdb_tui.widgets.key_bar import key
from vocabdb_tui.widgets.prose import Words
from vocabdb_tui.widgets.table import Table

if TYPE_CHECKING:
    from vocabdb import Audit, DataFinding, Prompt

_REDRAW_SECONDS = 0.2
_TOKENS_SHOWN = 4000
_BARS_IF_NARROW = 6
_QUESTIONS = (
    ("data", "The data: JSON Lines, JSON, Parquet or CSV, or a folder of them", "train.jsonl"),
    ("model", "The model: a stored name, a path or a Hub id", "./my-base"),
    ("max_length", "Maximum length (optional)", "4096"),
    ("response_template", "Response template, with \\n for a line break (optional)", "<|im_start|>assistant\\n"),
    ("columns", "Other columns (optional)", "prompt=question completion=answer"),
)


class _DataRows(Rows):
    """The table source for an audited data set's rows, which may be millions. `numbers` limits it to those rows."""

    can_sort = True

    def __init__(self, table: pa.Table, numbers: Sequence[int] | None) -> None:
        self._table, self._numbers = table, numbers
        self._usual = Order("tokens", descending=True) if numbers is None else Order("row")
        self._positions: pa.Array = pa.array([])

    def open(self, order: Order | None, size: int) -> tuple[int, Sequence[Row]]:
        order = order or self._usual
        numbers = self._table["row"] if self._numbers is None else pa.array(self._numbers, pa.int32())
        positions = pc.subtract(numbers, 1)
        keys = self._table[order.key].take(positions)
        keys = keys.cast(pa.string()) if pa.types.is_dictionary(keys.type) else keys
        self._positions = positions.take(pc.array_sort_indices(keys, "descending" if order.descending else "ascending"))
        return len(positions), self.page(order, 0, size)

    def page(self, order: Order | None, start: int, size: int) -> Sequence[Row]:
        return list(self._table.take(self._positions[start : start + size]).to_pylist())


class AuditScreen(Page):
    ABOUT = (
        "A training set as transformers would encode it for one model. Choose a finding to list its rows. Enter on a "
        "row shows its tokens, a shade for each, with those that carry loss underlined."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("tab,shift+tab", "other_list", "findings/rows", "Go between the findings and the rows"),
        key("f", "ask", "data", "Choose the data, the model and the trainer's settings"),
    ]

    def __init__(self, model: str | None) -> None:
        super().__init__("audit")
        self.status, self.histogram, self.detail = (Words(id=f"audit-{name}") for name in ("status", "bars", "detail"))
        self.findings = Table(_finding_columns(), id="audit-findings")
        self.rows = Table(_row_columns(), id="audit-rows")
        self._model = model
        self._request: tuple[str, dict[str, Any]] | None = None  # the data, and the keywords of `audit`
        self._found: Audit | None = None
        self._share: float | None = None

    def compose_body(self) -> ComposeResult:
        yield self.status
        yield Horizontal(self.histogram, self.findings, id="audit-top")
        yield self.detail
        yield self.rows

    async def begin(self) -> None:
        self.set_focus(self.findings)
        self.set_interval(_REDRAW_SECONDS, self._show_progress)
        self._clear(styled("Press f to choose a data set.", MUTED))
        self.action_ask()

    def action_ask(self) -> None:
        given = self.workspace.audit_answers | ({"model": self._model} if self._model else {})
        questions = [Question(name, label, example, given.get(name, "")) for name, label, example in _QUESTIONS]
        self.app.push_screen(FormDialog("Audit a data set", questions, self._start))

    def _start(self, answers: Mapping[str, str]) -> None:
        self._request = request = _request_in(answers)
        self.workspace.audit_answers = dict(answers)
        self._model = None
        self._share = 0
        self.set_heading(f"audit › {os.path.basename(request[0].rstrip('/'))} › {request[1]['model']}")
        self._clear(styled("Reading…", MUTED))

        def advance(done: int, total: int, _: str) -> None:
            if self._request is not request or not self.is_attached:
                raise VocabdbError("the audit was left")
            self._share = done / (total or 1)

        work = partial(self._ask_database, self.db.audit, request, progress=advance)
        self.workspace.jobs.start(self, "audit", work, self._show, self._fail)

    def _ask_database(self, method: Any, request: tuple[str, dict[str, Any]], **more: Any) -> Any:
        data, options = request
        return method(data, **options | more | {"model": stored_target(self.db, options["model"])})

    def _clear(self, status: Content) -> None:
        self._found = None
        self.status.show(status)
        self.set_class(True, "-blank")

    def _show_progress(self) -> None:
        if self._share:
            self.status.show(styled(f"Reading… {self._share:.0%}", MUTED))

    def _fail(self, message: str) -> None:
        self._share = None
        self._clear(styled(message, "$text-error") + styled("\nPress f to try again.", MUTED))

    def _show(self, found: "Audit") -> None:
        self._found = found
        self._share = None
        self.set_class(False, "-blank")
        counts = styled(f"{counted(found.rows, 'row')}, {counted(found.tokens, 'token')}. ", "bold")
        self.status.show(counts + styled(" ".join(found.in_words()) if found.sequences else ""))
        self.findings.show(ListRows(lambda: [None, *found.findings], None, partial(_finding_row, found)))
        self.set_focus(self.findings)
        self.on_resize()

    def on_resize(self) -> None:
        if found := self._found:
            first = 0 if self.has_class("-wide") else max(0, len(found.histogram) - _BARS_IF_NARROW)
            bars = {f"≤{each.last:,}": each.sequences for each in found.histogram[first:]}
            bars |= {name: sum(each.sequences for each in found.histogram[: first + 1]) for name in [*bars][:1]}
            chart = bar_chart(bars, found.sequences, self.size.width * 2 // 5 - 2, "$primary")
            self.histogram.show(lines([styled("tokens in a sequence", HEADING), chart]))

    @on(Table.Highlighted, "#audit-findings")
    def _list_rows(self) -> None:
        if self._found and self.findings.current:
            finding = self.findings.current["finding"]
            self.detail.show(lines(_described(finding)) if finding else styled(str(self._found.scope), MUTED))
            self.rows.show(
                _DataRows(self._found.per_row, finding and finding.rows), "This applies to the whole data set."
            )

    @on(Table.Selected, "#audit-findings")
    def action_other_list(self) -> None:
        self.set_focus(self.findings if self.rows.has_focus else self.rows)

    @on(Table.Selected, "#audit-rows")
    def _open_row(self, event: Table.Selected) -> None:
        if self._request:
            work = partial(self._ask_database, self.db.audit_row, self._request, row=event.row["row"])
            self.workspace.jobs.start(self, "row", work, partial(self._show_row, event.row))

    def _show_row(self, row: Row, prompts: "Sequence[Prompt]") -> None:
        parts = [styled(row["findings"], "$text-warning")] if row["findings"] else []
        self.app.push_screen(TextDialog(f"Row {row['row']:,}", lines([*parts, *_sequences(prompts)])))

    def step_back(self) -> bool:
        was_in_rows = self.rows.has_focus
        self.set_focus(self.findings)
        return was_in_rows

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "other_list" or self._found is not None

    def action_audit(self) -> None:
        self.action_ask()


def _request_in(answers: Mapping[str, str]) -> tuple[str, dict[str, Any]]:
    data, model = (os.path.expanduser(answers[name].strip()) for name in ("data", "model"))
    length = answers["max_length"].strip()
    pairs = [each.partition("=") for each in answers["columns"].split()]
    if not os.path.exists(data):
        raise UsageError(f"{data} is no file or folder." if data else "Name the data.")
    if not model or (length and not length.isdecimal()):
        raise UsageError("The maximum length is a number." if model else "Name the model.")
    return data, {
        "model": model,
        "max_length": int(length) if length else None,
        "response_template": answers["response_template"].replace("\\n", "\n") or None,
        "columns": {name: column for name, _, column in pairs},
    }


def _finding_row(found: "Audit", finding: "DataFinding | None") -> Row:
    name = f"{severity_label(finding.severity)[0]} {finding.rule}" if finding else "all rows"
    return {"rule": name, "rows": len(finding.rows) if finding else found.rows, "finding": finding}


def _finding_columns() -> list[Column]:
    rule = Column("rule", "finding", 20, share=1, tone=lambda row: row["finding"] and row["finding"].severity)
    return [rule, count_column("rows")]


def _row_columns() -> list[Column]:
    place = [Column("file", needs=110, tone="muted"), Column("line", is_number=True, tone="muted")]
    counts = [count_column("tokens"), count_column("loss_tokens", "with loss")]
    return [
        Column("row", is_number=True),
        *place,
        *counts,
        Column("findings", width=20, share=1, tone="warning", text=lambda row: row["findings"]),
    ]


def _described(finding: "DataFinding") -> Iterator[Content]:
    yield styled(finding.message, "bold")
    if finding.example:
        yield labelled("First:", finding.example, 7)
    yield labelled("Fix:", finding.fix, 7)


def _sequences(prompts: "Sequence[Prompt]") -> Iterator[Content]:
    for name, prompt in zip(("Chosen: ", "Rejected: ") if prompts[1:] else ("",), prompts, strict=True):
        yield styled(f"{name}{counted(prompt.count, 'token')}, {len(prompt.masked or ()):,} with loss", HEADING)
        yield from (styled(note, "$text-warning") for note in prompt.notes)
        yield shaded_tokens(prompt.bytes[:_TOKENS_SHOWN], prompt.masked or ())
        if prompt.count > _TOKENS_SHOWN:
            yield styled(f"Cut to {_TOKENS_SHOWN:,} tokens; `vocabdb audit --row` shows all.", MUTED)
