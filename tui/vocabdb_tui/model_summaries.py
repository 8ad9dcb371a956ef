"""The texts around the list of models: the summary of the database above it, and the preview of a model beside it."""

from collections.abc import Iterator, Sequence

from textual.content import Content

from vocabdb import Database
from vocabdb.text import counted, listed
from vocabdb_tui.rows import Row
from vocabdb_tui.text import HEADING, MUTED, SEVERITY_MARKS, SEVERITY_STYLES, lines, severity_label, steady, styled

_MEMBERS_PREVIEWED = 200
_CHARACTERS_PREVIEWED = 40
_COUNTS = """SELECT count(*) AS models, count(*) FILTER (is_broken) AS error,
    count(*) FILTER (NOT is_broken AND warnings > 0) AS warning,
    count(*) FILTER (NOT is_broken AND warnings = 0) AS clean,
    count(*) FILTER (harmful_duplicates > 0) AS duplicating,
    count(*) FILTER (lost_characters > 0 OR dropped_bytes > 0) AS losing,
    (SELECT count(DISTINCT bytes_hash) FROM vocabularies SEMI JOIN models USING (vocab_hash)) AS families
FROM (SELECT *, errors > 0 OR status IN ('broken', 'removed') AS is_broken FROM models)"""
_COMMONEST = """SELECT severity, rule, count(DISTINCT model) AS models FROM findings WHERE severity <> 'note'
GROUP BY ALL ORDER BY models DESC, severity, rule LIMIT 6"""
_RELATIVES = """WITH own AS (SELECT model, bytes_hash FROM models JOIN vocabularies USING (vocab_hash))
SELECT model FROM own WHERE model <> $model AND bytes_hash = (SELECT bytes_hash FROM own WHERE model = $model)
ORDER BY model"""
_FINDINGS = """SELECT model, severity, rule, message FROM findings
WHERE model = $model OR severity <> 'note' AND model IN $members ORDER BY severity = 'note', severity LIMIT 50"""
_STATES = {
    "error": ("✗ {:,} with errors", "$text-error"),
    "warning": ("▲ {:,} with warnings", "$text-warning"),
    "clean": ("✓ {:,} with no faults found", "$text-success"),
}


def summary_of(db: Database, width: int) -> Content:
    """Sum up the database in two lines: what it holds, and then what the rules found."""
    counts = db.rows(_COUNTS)[0]
    size = styled(
        f"{counted(counts['models'], 'model')} in {counted(counts['families'], 'family', 'families')}", "bold"
    )
    traits = styled(f": {counts['duplicating']:,} with harmful duplicates, {counts['losing']:,} with lost text")
    found = Content("  ").join(styled(text.format(counts[state]), style) for state, (text, style) in _STATES.items())
    for number, row in enumerate(db.rows(_COMMONEST)):
        lead = styled("    commonest:" if number == 0 else "", MUTED)
        mark = styled(f"  {SEVERITY_MARKS[row['severity']]} ", SEVERITY_STYLES[row["severity"]])
        entry = lead + mark + styled(f"{row['rule']} {row['models']:,}")
        if found.cell_length + entry.cell_length > width:
            break
        found += entry
    return lines([size + traits, found])


def preview_of(db: Database, row: Row) -> Content:
    """Describe the model in a `row` of the list: its vocabulary first, and then its findings."""
    relatives = [each["model"] for each in db.rows(_RELATIVES, {"model": row["model"]})]
    parts = [styled(row["model"], HEADING), styled(f"{row['algorithm']}, {row['format']}")]
    if relatives:
        parts.append(styled(f"Shares its vocabulary with {listed(relatives, 4)}.", MUTED))
    members = relatives[:_MEMBERS_PREVIEWED] if row.get("sharing", 1) > 1 else []
    return lines([*parts, *_losses(db, row["model"]), *_findings(db, row["model"], members)])


def _losses(db: Database, model: str) -> Iterator[Content]:
    lost = [row["character"] for row in db.rows("SELECT character FROM missing_characters WHERE model = ?", [model])]
    if lost:
        shown = sorted(lost, key=lambda character: (not character.isprintable(), character))[:_CHARACTERS_PREVIEWED]
        rest = " …" if len(lost) > len(shown) else ""
        title = styled(f"Loses {counted(len(lost), 'character')}: ", "$text-warning")
        yield title + styled(" ".join(steady(character).replace(" ", "␣") for character in shown) + rest)


def _findings(db: Database, model: str, members: Sequence[str]) -> Iterator[Content]:
    findings = db.rows(_FINDINGS, {"model": model, "members": [model, *members]})
    if not findings:
        yield styled("\n✓ The rules found nothing.", "$text-success")
    for row in findings:
        label = styled(f"\n{severity_label(row['severity'])} ", SEVERITY_STYLES[row["severity"]])
        yield label + styled(row["rule"], "bold") + styled(f" {row['model']}" if members else "", MUTED)
        yield styled(row["message"])
