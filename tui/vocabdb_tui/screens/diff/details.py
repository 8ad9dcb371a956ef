"""The diff screen's detail pane for the selected change, and the screen that Enter opens from each change."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from textual.content import Content

from vocabdb import Change, Database, Diff, TokenChange
from vocabdb.compare.ids import IdRun, id_runs
from vocabdb.compare.results import Shift
from vocabdb.compare.sides import BOS_AND_EOS
from vocabdb.compare.wording import Section, sections_of
from vocabdb.text import quoted
from vocabdb_tui.cuts import Cutting, lay_out
from vocabdb_tui.drawing import diff_lines
from vocabdb_tui.messages import OpenModel, OpenPlayground, OpenSql, Request, Side
from vocabdb_tui.rows import Row, literal, literals
from vocabdb_tui.text import HEADING, MUTED, labelled, lines, steady, styled

_VIEWS = {
    "merges": ("merges", "left_token, right_token, rank"),
    "pipeline": ("pipeline", "stage, position, type, config"),
    "roles": ("special_tokens", "role, token, id"),
    "flags": ("added_tokens", "token, special, normalized, lstrip, rstrip, single_word"),
    "chat_templates": ("chat_templates", "name, template"),
    "findings": ("findings", "rule, severity"),
}
_TOKEN_SECTIONS = ("tokens", "shifts", "moved", "added", "removed", "relabelled", "merged")
# The order of the kinds of change. The others sort as 0, and keep their own.
_PLACES = {"pipeline": -2, "roles": -1, "prompts": 1}
_ORDINARY = "('normal', 'byte')"


@dataclass(frozen=True)
class Comparison:
    """The diff of two stored tokenizers, with the sections and the runs of ids that the diff screen draws."""

    db: Database
    sides: tuple[Side, Side]
    diff: Diff
    sections: list[Section]
    runs: tuple[list[IdRun], list[IdRun]]

    @classmethod
    def of(cls, db: Database, a: Side, b: Side) -> "Comparison":
        diff = db.diff(a.target(db), b.target(db))
        sections = sorted(sections_of(diff), key=lambda section: _PLACES.get(section.name, 0))
        return cls(db, (a, b), diff, sections, id_runs(diff))

    @cached_property
    def _tables(self) -> list[Any]:
        return [self.db.byte_table(side.target(self.db)) for side in self.sides]

    def _tokens(self, side: int, ids: list[int]) -> list[Row]:
        table = self._tables[side]
        return [(table.slice(i, 1).to_pylist() or [{"bytes": None, "kind": None}])[0] for i in ids]

    def detail(self, section: str, row: Row, width: int) -> Content:
        item = row["item"]
        if isinstance(item, TokenChange):
            return lines([diff_lines(row["text"]), *self._occupants(item)])
        if isinstance(item, Shift):
            return lines(self._ends_of(item))
        if section in ("behaviour", "inexpressible"):
            return lines(self._as_tokens(item, width))
        if section == "chat_templates":
            return lines([*self._rendered_change(), styled("In the template", HEADING), diff_lines(row["text"])])
        return diff_lines(row["text"])

    def _occupants(self, change: TokenChange) -> Iterator[Content]:
        for token_id in dict.fromkeys(i for i in (change.id_a, change.id_b) if i is not None):
            values = (self._tokens(side, [token_id])[0]["bytes"] for side in (0, 1))
            a, b = ("no token" if value is None else steady(quoted(value)) for value in values)
            yield labelled(f"id {token_id} ", f"{a} in a, {b} in b", 10)

    def _ends_of(self, shift: Shift) -> Iterator[Content]:
        for label, token_id in (("first", shift.first_id), ("last", shift.last_id)):
            token = steady(quoted(self._tokens(0, [token_id])[0]["bytes"] or b""))
            yield labelled(f"{label} ", f"{token} is id {token_id} in a, {token_id + shift.offset} in b", 10)
        yield styled("Enter lists them.", MUTED)

    def _as_tokens(self, change: Change, width: int) -> Iterator[Content]:
        text = "" if change.name == BOS_AND_EOS else change.name
        cuttings = []
        for side, ids in enumerate((change.a, change.b)):
            rows = self._tokens(side, ids)
            values, kinds = [row["bytes"] or b"" for row in rows], [row["kind"] or "unused" for row in rows]
            cuttings.append(Cutting.of("ab"[side], text, ids, values, kinds))
        return (line.draw() for band in lay_out(cuttings, width, shows_ids=True) for line in band)

    def _rendered_change(self) -> Iterator[Content]:
        yield styled("As it is rendered", HEADING)
        if not self.diff.prompts:
            yield styled("No sample chat was seen to render differently.", MUTED)
        for section in self.sections:
            if section.name == "prompts":
                yield from (diff_lines(section.describe(change)) for change in section.items)

    def playground(self, text: str | None = None, is_chat: bool = False) -> OpenPlayground:
        return OpenPlayground(
            [side.name_in_sql + (f":{side.file}" if side.file else "") for side in self.sides], text, is_chat
        )

    def next_step(self, section: str, item: Any) -> Request:
        """Return the request for the screen that Enter opens on a diff's `item`, where its effect can be seen."""
        if isinstance(item, TokenChange):
            for side, token_id in zip(self.sides[::-1], (item.id_b, item.id_a), strict=True):
                if token_id is not None and side == Side(side.model):  # the tabs show no other revision or file
                    return OpenModel(side.model, token_id)
            return self.playground((item.bytes_b or item.bytes).decode(errors="replace"))
        if section == "findings":
            return OpenModel(self.sides[item.a is None].model, tab="findings")
        if section in ("behaviour", "inexpressible", "normalizer_rules", "flags") and item.name != BOS_AND_EOS:
            return self.playground(f"one {item.name} two" if section == "flags" else item.name)
        query = section_query(section, *self.sides) if section in ("merges", "roles") else None
        return OpenSql(query) if query else self.playground(is_chat=section in ("prompts", "chat_templates"))


def section_query(section: str, a: Side, b: Side) -> str | None:
    """Return a SQL query that lists the changes from `a` to `b` in one `section` of a diff, such as "merges".

    Return None where no view holds the answer: for encoded texts, and for the settings of earlier revisions.
    """
    has_file = a.file or b.file
    if section == "relabelled" and has_file:
        conditions = (
            f"NOT (a.kind IN {_ORDINARY} AND b.kind IN {_ORDINARY})",
            f"a.bytes NOT IN (SELECT bytes {_tokens_of(b)})",
            f"b.bytes NOT IN (SELECT bytes {_tokens_of(a)})",
        )
        return _by_id(a, b, "JOIN", "".join(f"\n  AND {condition}" for condition in conditions))
    if section in _TOKEN_SECTIONS:
        return _by_id(a, b, "FULL JOIN") if has_file else _by_bytes(section, a, b)
    if section == "normalizer_rules" and not has_file:
        return f"SELECT *\nFROM diff_rules({literals([a.name_in_sql, b.name_in_sql])})\nORDER BY source"
    if section not in _VIEWS or (a, b) != (Side(a.model), Side(b.model)):
        return None
    view, columns = _VIEWS[section]
    return (
        f"SELECT any_value(model) AS only_in, {columns}\nFROM {view}\n"
        f"WHERE model IN ({literals([a.model, b.model])})\n"
        f"GROUP BY ALL HAVING count(DISTINCT model) = 1\nORDER BY {columns}"
    )


def _by_bytes(section: str, a: Side, b: Side) -> str:
    source = f"FROM diff({literals([a.name_in_sql, b.name_in_sql])})"
    if section == "shifts":
        return (
            "SELECT id_b - id_a AS shift, count(*) AS tokens, min(id_a) AS first_id, max(id_a) AS last_id\n"
            f"{source}\nWHERE change = 'moved'\nGROUP BY shift\nORDER BY tokens DESC"
        )
    condition = "" if section == "tokens" else f"\nWHERE change = '{section}'"
    return f"SELECT *\n{source}{condition}\nORDER BY change, id_a, id_b"


def _by_id(a: Side, b: Side, join: str, condition: str = "") -> str:
    return (
        f"SELECT id, a.token AS token_a, b.token AS token_b\nFROM ({_tokens_of(a)}) a\n"
        f"{join} ({_tokens_of(b)}) b USING (id)\n"
        f"WHERE a.bytes IS DISTINCT FROM b.bytes{condition}\nORDER BY id"
    )


def _tokens_of(side: Side) -> str:
    own = f"model = {literal(side.model)}"
    if side == Side(side.model):
        return f"FROM tokens WHERE {own}"
    revision = literal(side.revision) if side.revision else f"(SELECT revision FROM models WHERE {own})"
    at_revision = f"{own} AND revision = {revision}"
    file = literal(side.file) if side.file else f"(SELECT file FROM files WHERE {at_revision} AND is_primary)"
    return f"FROM file_tokens WHERE {at_revision}\n  AND file = {file}"
