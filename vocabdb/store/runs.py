"""What each run changed."""

from typing import Any

from vocabdb.store.reader import Reader

Row = dict[str, Any]

_NEW_VOCABULARIES = """
SELECT vocab_hash, any_value(size) AS size, count(DISTINCT model) AS models,
    first(model ORDER BY downloads DESC NULLS LAST, model) AS example
FROM _stored_vocabularies JOIN _stored_revisions USING (vocab_hash)
WHERE run <= $run GROUP BY vocab_hash HAVING min(run) = $run ORDER BY models DESC, example"""
_REVISED = """
SELECT DISTINCT model FROM _stored_revisions new WHERE run = $run AND EXISTS (
    SELECT 1 FROM _stored_revisions old WHERE old.model = new.model AND old.bundle_hash <> new.bundle_hash
) ORDER BY model"""
_NEW_ERRORS = """
WITH errors AS (
    SELECT model, run, found.rule FROM (
        SELECT model, run, unnest(findings) AS found FROM _stored_revisions JOIN _stored_checks USING (bundle_hash)
        WHERE errors > 0
    ) WHERE found.severity = 'error'
)
SELECT rule, list(DISTINCT model ORDER BY model) AS models FROM errors new
WHERE run = $run AND NOT EXISTS (SELECT 1 FROM errors WHERE model = new.model AND rule = new.rule AND run < $run)
GROUP BY rule ORDER BY len(models) DESC, rule"""


def new_vocabularies(reader: Reader, run: int) -> list[Row]:
    return reader.dicts(_NEW_VOCABULARIES, {"run": run})


def revised_models(reader: Reader, run: int) -> list[str]:
    return reader.column(_REVISED, {"run": run})


def new_errors(reader: Reader, run: int) -> list[Row]:
    return reader.dicts(_NEW_ERRORS, {"run": run})
