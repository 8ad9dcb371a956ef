"""What the overview shows. It comes from the views: `Database.overview` would load the whole tokenizer."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from vocabdb import Database
from vocabdb_tui.rows import Row, literal

LONGEST_CHARTED = 12
PARTIAL = "partial UTF-8"
# A file may list several stop ids, so files agree if some id is in all their lists.
_DISPUTED = """SELECT role FROM (
    SELECT role, count(DISTINCT claimed_by) OVER (PARTITION BY role) AS naming_role,
        count(DISTINCT claimed_by) OVER (PARTITION BY role, id) AS naming_id
    FROM special_tokens WHERE model = ? AND coalesce(id, 0) >= 0
) GROUP BY role HAVING max(naming_id) < max(naming_role)"""


@dataclass(frozen=True)
class Profile:
    facts: Row
    stages: list[Row]
    claims: list[Row]
    disputed: set[str]
    files: list[Row]
    findings: list[Row]
    templates: list[str]
    kinds: Counter[str]
    scripts: Counter[str]
    lengths: Counter[int]


def overview_queries(model: str) -> dict[str, str]:
    """The SQL behind each list of the overview."""
    own = f"WHERE model = {literal(model)}"
    latest = f"(SELECT revision FROM models {own})"
    return {
        "pipeline": f"SELECT stage, position, type, config\nFROM pipeline\n{own}",
        "roles": f"SELECT role, token, id, claimed_by\nFROM special_tokens\n{own}\nORDER BY role, id, claimed_by",
        "files": f"SELECT file, format, size, is_primary\nFROM files\n{own}\n  AND revision = {latest}\n"
        "ORDER BY is_primary DESC, file",
        "charts": f"SELECT kind, script, least(octet_length(bytes), {LONGEST_CHARTED}) AS length, "
        f"count(*) AS tokens\nFROM tokens\n{own}\nGROUP BY ALL\nORDER BY tokens DESC",
    }


def load_profile(db: Database, model: str) -> Profile:
    facts = db.rows("SELECT * FROM models WHERE model = ?", [model])
    if not facts:
        db.require_stored(model)
    queries = overview_queries(model)
    groups = db.rows(queries["charts"])
    return Profile(
        facts=facts[0],
        stages=[*db.rows(queries["pipeline"])],
        claims=[*db.rows(queries["roles"])],
        disputed={row["role"] for row in db.rows(_DISPUTED, [model])},
        files=[*db.rows(queries["files"])],
        findings=[*db.rows("SELECT severity, rule FROM findings WHERE model = ?", [model])],
        templates=[row["name"] for row in db.rows("SELECT name FROM chat_templates WHERE model = ?", [model])],
        kinds=_tally(groups, "kind"),
        scripts=_tally(groups, "script"),
        lengths=_tally(groups, "length"),
    )


def _tally(groups: list[dict[str, Any]], key: str) -> Counter[Any]:
    counts: Counter[Any] = Counter()
    for group in groups:
        counts[PARTIAL if group[key] is None else group[key]] += group["tokens"]
    return counts
