"""Keeping what `weights` found."""

from typing import Any

from vocabdb.store.clock import now
from vocabdb.store.writer import Writer


def save_weighing(writer: Writer, revision: dict[str, Any], weighing: dict[str, Any]) -> None:
    """In place of an earlier one. A verdict alone keeps the suspects of an earlier scan that agreed with it."""
    key = {column: revision[column] for column in ("model", "revision", "bundle_hash")}
    query = "FROM _stored_weighings WHERE model = ? AND revision = ?"
    earlier = writer.reader.dicts(query, [key["model"], key["revision"]])
    harmful = {token_id for found in weighing["findings"] for token_id in found["evidence"].get("ids", ())}
    row = weighing | key | {"suspects": [each | {"is_finding": each["id"] in harmful} for each in weighing["tokens"]]}
    for old in earlier:
        if not row["is_scanned"] and all(old[column] == row[column] for column in ("file", "verdict", "fit")):
            row |= {"is_scanned": old["is_scanned"], "suspects": old["suspects"]}
    writer.retire(old["row_id"] for old in earlier)
    writer.add_row("weighings", row | {"weighed_at": now()})
    writer.commit()
