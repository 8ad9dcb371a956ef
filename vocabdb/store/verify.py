"""The `verify` command: finds the store's damaged or missing files, and the models that are lost with them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from vocabdb.errors import InputError, StoreError
from vocabdb.store.load import StoredModels
from vocabdb.store.manifest import DATA_FOLDER, UNREADABLE, DataFile, Manifest, problem_of
from vocabdb.store.parquet import part_rows
from vocabdb.store.reader import Reader
from vocabdb.store.tables import TABLES
from vocabdb_ingest import Merges, Part, Vocabulary, columns_key, vocabulary_key

_UNPARSABLE = (pa.ArrowException, OSError, LookupError, ValueError)
Broken = dict[DataFile, tuple[str, str]]  # the table and the problem

EMPTY_MERGES = columns_key(pa.table({name: pa.array([], pa.string()) for name in ("left_token", "right_token")}))
# Each part is written whole into one file, so it is there or it is not.
_UNSOUND_TOKENIZERS = """SELECT tokenizer_hash FROM _stored_tokenizers WHERE NOT (
    vocab_hash IN (SELECT vocab_hash FROM _stored_vocab_tokens UNION SELECT unnest($saved)
        UNION SELECT vocab_hash FROM _stored_vocabularies WHERE size = 0)
    AND (merges_hash IS NULL OR merges_hash IN (SELECT merges_hash FROM _stored_merges UNION SELECT unnest($saved)))
    AND list_has_all((SELECT coalesce(list(charsmap_hash), []) FROM _stored_charsmaps), charsmap_hashes))"""
_WITHOUT_LAYER = "SELECT tokenizer_hash FROM _stored_tokenizers ANTI JOIN _stored_layers USING (tokenizer_hash)"
_SOUND_BUNDLES = """
WITH parts AS (
    SELECT bundle_hash, unnest(list_append([f.tokenizer_hash FOR f IN files], tokenizer_hash)) AS tokenizer_hash,
        unnest([t.template_hash FOR t IN templates]) AS template_hash
    FROM _stored_bundles
)
SELECT bundle_hash FROM parts GROUP BY bundle_hash HAVING bool_and(
    (tokenizer_hash IS NULL OR tokenizer_hash IN (SELECT tokenizer_hash FROM _stored_tokenizers
        EXCEPT SELECT unnest($unsound::VARCHAR[])))
    AND (template_hash IS NULL OR template_hash IN (SELECT template_hash FROM _stored_templates)))"""
_UNNAMED = """SELECT first_model, first_origin FROM _stored_bundles ANTI JOIN _stored_revisions USING (bundle_hash)
    WHERE first_model IS NOT NULL"""


@dataclass(frozen=True)
class Damage:
    """A damaged or missing file of the store. `models` maps each model that must be ingested again to its origin."""

    file: str
    table: str
    problem: str
    models: dict[str, str]


@dataclass(frozen=True)
class Loss:
    """The tokenizers and revisions that damage to the store has destroyed, after all that can be salvaged.

    `sound_bundles` has the hash of each model's set of files that is still complete.
    """

    tokenizers: list[str]
    sound_bundles: set[str]
    revisions: list[dict[str, str]]


def broken_files(root: Path, manifest: Manifest) -> Broken:
    found = ((table, file, problem_of(root, file)) for table, files in manifest.tables.items() for file in files)
    return {file: (table, problem) for table, file, problem in found if problem}


def without(manifest: Manifest, broken: Broken) -> Manifest:
    tables = {name: [file for file in files if file not in broken] for name, files in manifest.tables.items()}
    return replace(manifest, tables=tables)


def find_damage(reader: Reader) -> list[Damage]:
    manifest = reader.manifest
    broken = broken_files(reader.root, manifest)
    if not broken:
        return []
    if manifest.generation != reader.manifest.generation:  # compaction took files meanwhile
        return find_damage(reader)
    rest = Reader(reader.root, without(manifest, broken))
    loss = loss_of(rest, [part.key for part in salvage(reader.root, broken)])
    models = {row["model"]: row["origin"] for row in loss.revisions}
    # The names were in the lost file. Each model's files keep the one that they were first stored under.
    unnamed = {row["first_model"]: row["first_origin"] for row in rest.dicts(_UNNAMED)}

    def lost_with(table: str, problem: str) -> dict[str, str]:
        return {} if problem == UNREADABLE else unnamed if table == "revisions" else models

    return [
        Damage(f"{DATA_FOLDER}/{file.name}", table, problem, lost_with(table, problem))
        for file, (table, problem) in broken.items()
    ]


def loss_of(reader: Reader, saved: list[str]) -> Loss:
    unsound = reader.column(_UNSOUND_TOKENIZERS, {"saved": [*saved, EMPTY_MERGES]})
    stored_models = StoredModels(reader)
    unsound += [key for key in reader.column(_WITHOUT_LAYER) if not _loads(stored_models, key)]
    sound = set(reader.column(_SOUND_BUNDLES, {"unsound": unsound}))
    rows = reader.dicts("SELECT row_id, model, origin, bundle_hash FROM _stored_revisions ORDER BY model")
    return Loss(unsound, sound, [row for row in rows if row["bundle_hash"] not in sound])


def _loads(stored_models: StoredModels, key: str) -> bool:
    """Return whether the stored tokenizer with the hash `key` loads and still matches that hash.

    That tells a tokenizer which never had added or special tokens from one which has lost them.
    """
    try:
        stored_models.tokenizer(key)
    except StoreError:
        return False
    except InputError:  # past a limit, but whole
        return True
    return True


def salvage(root: Path, broken: Broken) -> Iterator[Part]:
    """Yield the vocabularies and merge lists in damaged Parquet files that still read back and match their hashes."""
    for file, (table, problem) in broken.items():
        if problem == "damaged" and table in ("vocab_tokens", "merges"):
            for key, rows in _readable_parts(root / DATA_FOLDER / file.name, table):
                if table == "merges" and columns_key(rows) == key:
                    yield Merges(key, rows)
                elif table == "vocab_tokens" and vocabulary_key(rows) == key:
                    yield Vocabulary.from_entries(rows)


def _readable_parts(path: Path, table: str) -> Iterator[tuple[str, pa.Table]]:
    column = str(TABLES[table].part_key)
    groups = []
    with suppress(*_UNPARSABLE), pq.ParquetFile(path) as pack:
        for index in range(pack.num_row_groups):
            with suppress(*_UNPARSABLE):
                rows = pack.read_row_group(index)
                rows.validate(full=True)
                groups.append((rows[column][0].as_py(), part_rows(table, rows)))
    for key, own in groupby(groups, key=lambda group: group[0]):
        yield key, pa.concat_tables(rows for _, rows in own).combine_chunks()
