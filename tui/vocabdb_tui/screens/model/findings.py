"""The model screen's findings tab: what `check` found in the model, with the evidence and the fix."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.message import Message

from vocabdb import Database, Finding
from vocabdb.check.chat_examples import chat_text
from vocabdb.text import cell_text, id_ranges, listed, quoted
from vocabdb_tui.messages import OpenRepair
from vocabdb_tui.rows import Column, ListRows, literal, stored_target
from vocabdb_tui.screens.dialogs import FormDialog, Question, TextDialog
from vocabdb_tui.screens.listing import ListingScreen
from vocabdb_tui.screens.model import Pane
from vocabdb_tui.text import HEADING, MUTED, lines, severity_label, steady, styled
from vocabdb_tui.widgets.key_bar import key, quiet_key
from vocabdb_tui.widgets.prose import Prose, Words
from vocabdb_tui.widgets.search import RowFilter
from vocabdb_tui.widgets.table import Table

_SEVERITY = Column(
    "severity", width=9, text=lambda row: severity_label(row["severity"]), tone=lambda row: row["severity"]
)
_MESSAGE = Column("message", width=16, share=1, tone="muted")
_LONGEST_EXCERPT = 1000  # lines
_LONGEST_LINE = 300
_QUESTIONS = (
    Question("weights", "The weights that it is used with: a file, a folder, or a number of rows", "65536"),
    Question("libraries", "The libraries that must read it", "tokenizers==0.19.1"),
)
_ITEMS_SHOWN = 6
_LONGEST = 300
_LABELS = {"is_silent": "fails silently"}
_TEXTS = ("text", "decoded", "encoded_as", "token", "tokens", "spelling")


class FindingsPane(Pane):
    ABOUT = (
        "What the rules found. An error means that the model fails or gets wrong ids, a warning harms a "
        "named use, and a note is no fault but trips some programs. Enter jumps to the evidence; Esc returns."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("o", "source", "source", "Show the file, stage or template that the finding names"),
        key("f", "repair", "fix", "Show the repair as a diff, and write it if you wish"),
        key("c", "check", "check", "Check again, against weights or a library's version"),
        key("w", "who_else", "who else", "List the models that have this finding too"),
        quiet_key("e", "explain", "Explain the rule"),
    ]

    search: RowFilter

    @dataclass
    class EvidenceWanted(Message):
        finding: Finding

    def __init__(self, model: str) -> None:
        super().__init__(model)
        self.table = Table([_SEVERITY, Column("rule"), _MESSAGE], id="findings")
        self.search = RowFilter(self.table)
        self.status = Words(id="checked")
        self.detail = Prose(id="finding-detail")

    def compose(self) -> ComposeResult:
        yield self.status
        yield self.search
        yield self.table
        yield self.detail

    def take_focus(self) -> None:
        self.screen.set_focus(self.table)

    def reload(self) -> None:
        if not self.has_class("-checked"):
            self._show_stored()

    def _show_stored(self) -> None:
        self.remove_class("-checked")
        query = f"SELECT severity, rule, message, hurts, fix, evidence\nFROM findings\nWHERE {self.is_own}"
        source = ListRows(partial(self.db.rows, query), query, lambda row: vars(Finding.from_row(row)))
        empty = "✓ The rules found nothing in the files. Press c to examine its weights and its base too, or a library."
        self.table.show(source, empty, self.table.place)

    def on_table_loaded(self) -> None:
        self.table.styles.height = max(3, self.table.total + 1) if self.table.total else 6

    def on_table_highlighted(self) -> None:
        row = self.table.current
        self.detail.show(Content("") if row is None else lines(_described(Finding(**row))))

    def on_table_selected(self, event: Table.Selected) -> None:
        self.post_message(self.EvidenceWanted(Finding(**event.row)))

    def step_back(self) -> bool:
        if self.search.step_back():
            return True
        if self.detail.has_focus:
            self.take_focus()
        elif self.has_class("-checked"):
            self._show_stored()
        else:
            return False
        return True

    def action_check(self) -> None:
        self.app.push_screen(FormDialog(f"Check {self.model}", _QUESTIONS, self._check))

    def _check(self, answers: Mapping[str, str]) -> None:
        weights = answers["weights"].strip()
        libraries = answers["libraries"].replace(",", " ").split()
        against = " and ".join(filter(None, [os.path.basename(weights) or weights, *libraries]))
        self.add_class("-checked")
        self.status.show(styled(f"Checked now{' against ' if against else ''}{against}. Esc: the stored findings."))
        self.table.say("Checking…")
        source = ListRows(partial(_checked, self.db, self.model, weights, libraries), None, vars)
        self.table.show(source, "✓ The rules found nothing.")

    def action_source(self) -> None:
        if (row := self.table.current) is not None:
            work = partial(_excerpts, self.db, self.model, Finding(**row))
            title = f"What {row['rule']} names"
            self.workspace.jobs.start(self, "source", work, lambda text: self.app.push_screen(TextDialog(title, text)))

    def action_repair(self) -> None:
        if (row := self.table.current) is None:
            return
        if row["repair"] == "none" and row["why_none"]:
            self.workspace.tell(f"This has no repair. {row['why_none']}", "warning")
        else:
            self.workspace.open(OpenRepair(self.model, Finding(**row)))

    def action_who_else(self) -> None:
        if (row := self.table.current) is not None:
            self.app.push_screen(who_has_finding(row["rule"]))

    def action_explain(self) -> None:
        if (row := self.table.current) is not None:
            rule = row["rule"]
            self.workspace.jobs.start(
                self,
                "explain",
                partial(_explained, rule),
                lambda text: self.app.push_screen(TextDialog(rule, text)),
            )


def who_has_finding(rule: str) -> ListingScreen:
    return ListingScreen(
        f"who has {rule}",
        [Column("model"), _SEVERITY, _MESSAGE],
        "SELECT model, severity, message\nFROM findings",
        [f"rule = {literal(rule)}"],
        order="model, message",
        tab="findings",
    )


def _checked(db: Database, model: str, weights: str, libraries: list[str]) -> list[Finding]:
    is_count = re.fullmatch(r"[0-9][0-9,_]{0,14}", weights) is not None
    return db.check(
        stored_target(db, model),
        weights=None if is_count or not weights else os.path.expanduser(weights),
        rows=int(re.sub("[,_]", "", weights)) if is_count else None,
        libraries=libraries,
    )


def _explained(rule: str) -> Content:
    from vocabdb.check.explain import explain  # it loads every rule, and the tokenizer libraries with them

    found = explain(rule)[0]
    paragraphs = (" ".join(paragraph.split()) for paragraph in found.explanation.split("\n\n"))
    body = [styled(f"\n{paragraph}") for paragraph in paragraphs]
    return lines([styled(found.summary, "bold"), *body, styled(f"\n{found.command}", MUTED)])


def _described(finding: Finding) -> Iterator[Content]:
    """Yield the lines that detail a finding: its message, its evidence, what it hurts and its fix.

    The evidence comes straight after the message, to be in view on a small screen.
    """
    yield styled(finding.message)
    evidence = list(evidence_lines(finding))
    width = max((len(label) for label, _ in evidence), default=0) + 2
    yield from (styled(f"{label:{width}}", "$text-accent") + styled(steady(text)) for label, text in evidence)
    yield styled("\nHurts ", HEADING) + styled(finding.hurts)
    offer = "" if finding.repair == "none" else " Press f to preview that."
    yield styled("Fix ", HEADING) + styled(finding.fix) + styled(offer, MUTED)


def _excerpts(db: Database, model: str, finding: Finding) -> Content:
    parts: list[Content] = []
    for excerpt in db.excerpts(stored_target(db, model), finding):
        parts.append(styled(("\n" if parts else "") + excerpt.title, HEADING))
        for number, line in enumerate(excerpt.lines[:_LONGEST_EXCERPT]):
            text = line[:_LONGEST_LINE] + ("…" if len(line) > _LONGEST_LINE else "")
            parts.append(styled(f"▶ {text}", "bold $text-warning") if number in excerpt.marked else styled(f"  {text}"))
    return lines(parts)


def evidence_lines(finding: Finding) -> Iterator[tuple[str, str]]:
    """Yield a (label, text) pair for each line that displays the `evidence` dict of `finding`.

    The label is empty on the further lines of one entry. The text is escaped and shortened for the terminal.
    """
    for name, value in finding.evidence.items():
        value = chat_text(value) if name == "chat" and isinstance(value, dict) else value
        if value is not None and value not in ("", [], {}):
            for number, line in enumerate(_lines(name, value)):
                yield (
                    "" if number else _LABELS.get(name, name.replace("_", " ")),
                    line[:_LONGEST] + ("…" if len(line) > _LONGEST else ""),
                )


def _lines(name: str, value: Any) -> list[str]:
    if not (isinstance(value, list) and isinstance(value[0], dict)):
        return [_words(name, value)]
    rest = len(value) - _ITEMS_SHOWN
    return [_words(name, item) for item in value[:_ITEMS_SHOWN]] + ([f"and {rest:,} more"] if rest > 0 else [])


def _words(name: str, value: Any) -> str:
    if name == "ranges":
        return listed([f"{first}-{last}" for first, last in value], _ITEMS_SHOWN)
    if isinstance(value, dict):
        return ", ".join(_entry(name, key, item) for key, item in value.items())
    if not isinstance(value, list):
        if isinstance(value, bool):
            return "yes" if value else "no"
        return quoted(value, _LONGEST) if isinstance(value, str) and name in _TEXTS else cell_text(value) or "none"
    if not all(isinstance(item, int) for item in value):
        return listed([_words(name, item) for item in value], _ITEMS_SHOWN)
    if name.endswith("_ids") or name == "encoded_as":  # an encoding, whose order matters
        return " ".join(map(str, value))
    return id_ranges(value, 12, "{:02X}" if name == "bytes" else "{}")


def _entry(name: str, key: str, value: Any) -> str:
    """Format one `key` and `value` of the dict that a finding's evidence holds under `name`.

    The wording depends on whether `key` is a field's name, a file's name, or data such as a token.
    """
    if name != "encoded_as" and key.isidentifier():
        return f"{key.replace('_', ' ')} {_words(key, value)}"
    if re.fullmatch(r"[\w/.-]+\.\w+", key):
        return f"{_words(name, value)} in {cell_text(key)}"
    return f"{cell_text(key)}: {_words(name, value)}"
