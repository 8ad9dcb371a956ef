"""The two-line summary above the model list: how many models have errors or warnings, and the commonest findings."""

from textual.content import Content

from vocabdb import Database
from vocabdb.text import counted
from vocabdb_tui.text import MUTED, SEVERITY_MARKS, SEVERITY_STYLES, lines, styled

_COUNTS = """SELECT count(*) AS models, count(*) FILTER (is_broken) AS error,
    count(*) FILTER (NOT is_broken AND warnings > 0) AS warning,
    count(*) FILTER (NOT is_broken AND warnings = 0) AS neither,
    (SELECT count(DISTINCT bytes_hash) FROM vocabularies SEMI JOIN models USING (vocab_hash)) AS families
FROM (SELECT warnings, errors > 0 OR status IN ('broken', 'removed') AS is_broken FROM models)"""
_COMMONEST = """SELECT severity, rule, count(DISTINCT model) AS models FROM findings WHERE severity <> 'note'
GROUP BY ALL ORDER BY models DESC, severity, rule LIMIT 6"""
_STATES = {
    "error": ("█", "✗ {:,} with errors", "$text-error"),
    "warning": ("▓", "▲ {:,} with warnings", "$text-warning"),
    "neither": ("░", "✓ {:,} with neither", "$text-success"),
}


def summary_of(db: Database, width: int) -> Content:
    counts = db.rows(_COUNTS)[0]
    size = styled(f"{counted(counts['models'], 'model')}, {counted(counts['families'], 'family', 'families')} ", "bold")
    room = width - size.cell_length - 3
    cells = {state: max(bool(counts[state]), room * counts[state] // (counts["models"] or 1)) for state in _STATES}
    share = Content("").join(styled(block * cells[state], style) for state, (block, _, style) in _STATES.items())
    legend = Content("  ").join(
        styled(text.format(counts[state]), style) for state, (_, text, style) in _STATES.items()
    )
    for number, row in enumerate(db.rows(_COMMONEST)):
        mark = styled(f"  {SEVERITY_MARKS[row['severity']]} ", SEVERITY_STYLES[row["severity"]])
        entry = (
            styled("    commonest:" if number == 0 else "", MUTED) + mark + styled(f"{row['rule']} {row['models']:,}")
        )
        if legend.cell_length + entry.cell_length > width:
            break
        legend += entry
    return lines([size + share, legend])
