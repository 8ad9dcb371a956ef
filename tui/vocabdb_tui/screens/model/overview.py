"""The model screen's overview tab: the tokenizer's format, size, pipeline, special tokens and files."""

import itertools
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container
from textual.content import Content
from textual.message import Message

from vocabdb import Finding
from vocabdb.text import counted, listed, quoted
from vocabdb_tui.drawing import bar_chart, pipeline_diagram, pipeline_settings
from vocabdb_tui.messages import REVISION_DIGITS, OpenSql
from vocabdb_tui.rows import Row, literal
from vocabdb_tui.screens.dialogs import MenuDialog
from vocabdb_tui.screens.model import Pane, overview_of
from vocabdb_tui.text import HEADING, MUTED, SEVERITY_MARKS, SEVERITY_STYLES, labelled, lines, styled
from vocabdb_tui.themes import WIDE_COLUMNS
from vocabdb_tui.widgets.key_bar import key
from vocabdb_tui.widgets.prose import Scroller, Words

if TYPE_CHECKING:
    from vocabdb import Overview

_LABEL_WIDTH = 11
_MARGINS = 4
_LONGEST_CHARTED = 12


class OverviewPane(Pane):
    ABOUT = (
        "The model at a glance: the stages that a text goes through, which token each file names for each "
        "special role (≠ marks a disagreement), and how long its tokens are and in which scripts."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "findings", "findings", "Go to the findings"),
        key("v", "sql", "as SQL", "View one of these lists as the SQL behind it"),
    ]

    class FindingsWanted(Message):
        pass

    def __init__(self, model: str) -> None:
        super().__init__(model)
        self.overview: Overview | None = None
        self.sections = {name: Words(id=name, classes="section") for name in _SECTIONS}
        self._scroller = Scroller()
        self._finding: Finding | None = None

    def compose(self) -> ComposeResult:
        with self._scroller:
            yield self.sections["facts"]
            yield self.sections["pipeline"]
            for pair in (("roles", "files"), ("lengths", "scripts")):
                yield Container(*(self.sections[name] for name in pair), classes=f"pair {pair[0]}")

    def take_focus(self) -> None:
        self.screen.set_focus(self._scroller)

    def reload(self) -> None:
        work = partial(overview_of, self.db, self.model)
        self.workspace.jobs.start(self, "overview", work, self._take, self._fail)

    def _fail(self, message: str) -> None:
        self.overview = None
        for name, section in self.sections.items():
            section.show(styled(message if name == "facts" else "", "$text-error"))

    def _take(self, overview: "Overview") -> None:
        self.overview = overview
        self._draw()
        self._scroll_to_evidence()

    def on_resize(self) -> None:
        self._draw()

    def _draw(self) -> None:
        if self.overview is None:
            return
        width = (self.size.width or self.app.size.width) - _MARGINS
        for name, (title, draw) in _SECTIONS.items():
            heading = [styled(title, HEADING)] if title else []
            self.sections[name].show(lines([*heading, *draw(self.overview, width)]))

    def point_at(self, finding: Finding) -> None:
        self._finding = finding
        self._scroll_to_evidence()

    def _scroll_to_evidence(self) -> None:
        if self._finding is None or self.overview is None:
            return
        wanted = _section_of(self._finding)
        self._finding = None
        for name, section in self.sections.items():
            section.set_class(name == wanted, "-evidence")
        self.call_after_refresh(self.sections[wanted].scroll_visible, animate=False)

    def step_back(self) -> bool:
        self.query(".-evidence").remove_class("-evidence")
        return False

    def action_findings(self) -> None:
        self.post_message(self.FindingsWanted())

    def action_sql(self) -> None:
        self.app.push_screen(
            MenuDialog("View as SQL", _queries(self.model), lambda query: self.workspace.open(OpenSql(query)))
        )


def _queries(model: str) -> dict[str, str]:
    """Return the SQL query that reproduces each list on the overview tab of `model`, keyed by the list's name."""
    own = f"WHERE model = {literal(model)}"
    latest = f"(SELECT revision FROM models {own})"
    return {
        "pipeline": f"SELECT stage, position, type, config\nFROM pipeline\n{own}",
        "roles": f"SELECT role, token, id, claimed_by\nFROM special_tokens\n{own}\nORDER BY role, id, claimed_by",
        "files": f"SELECT file, format, size, is_primary\nFROM files\n{own}\n  AND revision = {latest}\n"
        "ORDER BY is_primary DESC, file",
        "charts": f"SELECT kind, script, least(octet_length(bytes), {_LONGEST_CHARTED}) AS length, "
        f"count(*) AS tokens\nFROM tokens\n{own}\nGROUP BY ALL\nORDER BY tokens DESC",
    }


def _facts(overview: "Overview", width: int) -> Iterator[Content]:
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in overview.kinds.items())
    origin = f"{overview.source}, revision {(overview.revision or '')[:REVISION_DIGITS]}"
    texts = {
        "format": f"{overview.format}, {overview.algorithm} ({origin})",
        "tokens": f"{overview.vocab_size:,}: {kinds}",
        "rows": f"{overview.embedding_rows:,} in the embedding" if overview.embedding_rows else None,
        "spaces": None if overview.exact_bytes else "tokens mark only word boundaries, which are shown as spaces",
        "duplicates": overview.duplicates_summary,
        "missing": f"bytes: {overview.missing_summary}",
        "lost": f"characters: {overview.lost_summary}" if overview.lost_characters else None,
        "normalizer": None if overview.normalizer == "none" else overview.normalizer,
        "base": overview.base_model,
        "template": overview.template_summary if overview.chat_templates else None,
    }
    for label, text in texts.items():
        for number, line in enumerate(textwrap.wrap(text or "", max(20, width - _LABEL_WIDTH))):
            yield labelled("" if number else label, line, _LABEL_WIDTH)
    yield from _findings(overview, width)


def _findings(overview: "Overview", width: int) -> Iterator[Content]:
    label = styled(f"{'findings':{_LABEL_WIDTH}}", MUTED)
    line = label
    for severity, rule in dict.fromkeys((row["severity"], row["rule"]) for row in overview.findings):
        piece = styled(f"{SEVERITY_MARKS[severity]} {rule}  ", SEVERITY_STYLES[severity])
        if line.cell_length + piece.cell_length > width:
            yield line
            line = Content(" " * _LABEL_WIDTH)
        line += piece
    yield line if overview.findings else label + styled("✓ none", "$text-success")


def _pipeline(overview: "Overview", width: int) -> Iterator[Content]:
    yield pipeline_diagram(overview.pipeline, width)
    if settings := pipeline_settings(overview.pipeline):
        yield settings


def _roles(overview: "Overview", width: int) -> Iterator[Content]:
    if not overview.special_tokens:
        yield styled("No file names any.", MUTED)
    room = width // 2 if width + _MARGINS >= WIDE_COLUMNS else width  # beside the files, as in app.tcss
    disputed = {row["role"] for row in overview.special_tokens if row["disputed"]}
    role_width = max((len(row["role"]) for row in overview.special_tokens), default=0)
    holder_width = max((len(_holder_in(row)) for row in overview.special_tokens), default=0)
    in_order = sorted(overview.special_tokens, key=lambda row: (row["role"], row["id"] or 0, row["claimed_by"]))
    for (role, holder), rows in itertools.groupby(in_order, lambda row: (row["role"], _holder_in(row))):
        is_disputed = role in disputed
        claim = f"{'≠' if is_disputed else ' '} {role:{role_width}}  {holder:{holder_width}}  "
        files = _as_many_as_fit([row["claimed_by"] for row in rows], room - len(claim))
        yield styled(claim, "bold $text-warning" if is_disputed else "") + styled(files, MUTED)
    if disputed:
        yield styled(f"≠ The files disagree on {listed(sorted(disputed))}.", "$text-warning")


def _holder_in(claim: Row) -> str:
    token = "no token" if claim["token"] is None else quoted(claim["token"], 30)
    return f"{token} ({'no id' if claim['id'] is None else claim['id']})"


def _as_many_as_fit(names: list[str], room: int) -> str:
    wordings = (listed(names, count) for count in range(len(names), 1, -1))
    return next((text for text in wordings if len(text) <= room), listed(names, 1))


def _files(overview: "Overview", width: int) -> Iterator[Content]:
    name_width = max((len(row["file"]) for row in overview.files), default=0)
    size_width = max((len(counted(row["size"], "byte")) for row in overview.files), default=0)
    for row in sorted(overview.files, key=lambda row: (not row["is_primary"], row["file"])):
        role = "primary" if row["is_primary"] else row["format"]
        about = f"  {counted(row['size'], 'byte'):>{size_width}}  {role}"
        yield styled(f"{row['file']:{name_width}}", "bold" * row["is_primary"]) + styled(about, MUTED)


def _lengths(overview: "Overview", width: int) -> Iterator[Content]:
    charted: Counter[int] = Counter()
    for length, tokens in overview.lengths.items():
        charted[min(length, _LONGEST_CHARTED)] += tokens
    lengths = range(0 if charted[0] else 1, max(charted, default=0) + 1)
    counts = {f"{n}+" if n == _LONGEST_CHARTED else str(n): charted[n] for n in lengths}
    yield bar_chart(counts, charted.total(), width // 2 - 2, "$primary")


def _scripts(overview: "Overview", width: int) -> Iterator[Content]:
    counts = dict(list(overview.scripts.items())[: _LONGEST_CHARTED - 1])
    total = sum(overview.scripts.values())
    if rest := total - sum(counts.values()):
        counts[f"{len(overview.scripts) - len(counts)} more"] = rest
    yield bar_chart(counts, total, width // 2 - 2, "$accent")


_SECTIONS: dict[str, tuple[str, Callable[["Overview", int], Iterator[Content]]]] = {
    "facts": ("", _facts),
    "pipeline": ("Pipeline", _pipeline),
    "roles": ("Special tokens", _roles),
    "files": ("Files", _files),
    "lengths": ("Token length in bytes", _lengths),
    "scripts": ("Scripts", _scripts),
}


def _section_of(finding: Finding) -> str:
    if finding.claims:
        return "roles"
    if finding.rows:
        return "facts"
    return "files" if finding.file or finding.files else "pipeline"
