"""The SQL queries that reproduce each section of a diff, for the diff screen's "as SQL" key."""

from vocabdb_tui.messages import Side
from vocabdb_tui.rows import literal, literals

_VIEWS = {
    "merges": ("merges", "left_token, right_token, rank"),
    "pipeline": ("pipeline", "stage, position, type, config"),
    "roles": ("special_tokens", "role, token, id"),
    "flags": ("added_tokens", "token, special, normalized, lstrip, rstrip, single_word"),
    "chat_templates": ("chat_templates", "name, template"),
    "findings": ("findings", "rule, severity"),
}
_TOKEN_SECTIONS = ("tokens", "shifts", "moved", "added", "removed", "relabelled", "merged")
_ORDINARY = "('normal', 'byte')"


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
