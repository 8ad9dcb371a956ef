"""The `publish` command: writes the store's public models to a folder as static files (a snapshot).

A file from an earlier run stays while all its rows are still wanted, and the other wanted rows go into new files.
"""

import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import msgspec
import pyarrow as pa

from vocabdb.errors import SnapshotError, UsageError
from vocabdb.snapshots import Published, selection
from vocabdb.snapshots.index import (
    INDEX_NAME,
    LARGE_TABLES,
    PUBLISHED_TABLES,
    Entry,
    Index,
    Mark,
    parse_index,
    path_for,
    write_card,
    write_index,
)
from vocabdb.snapshots.side_files import has_other_bases, select_readings, shown_bases, with_keys_in_use
from vocabdb.snapshots.workbench import Workbench, identity_of, open_workbench, rows_by_key
from vocabdb.store.connection import paths_sql
from vocabdb.store.manifest import COPY_NAME, DATA_FOLDER, UNINDEXED, DataFile, require_intact, sha256_of
from vocabdb.store.migrations.tables import FORMAT_VERSION, has_changed
from vocabdb.store.tables import KEY_OF, TABLES
from vocabdb.store.writer import Writer
from vocabdb.text import counted, listed

_STEPS = {
    selection.UNKNOWN: "`vocabdb sync` asks the Hub",
    selection.LOCAL: "--local adds them",
}
_AUTHOR = re.compile(r'"author": "([^"]*)"')
_LAST_TAKEN_IN = "SELECT max(ingested_at) FROM _stored_revisions WHERE source = 'hub'"


def publish(
    writer: Writer, folder: Path, local: bool, confirmed_since: datetime, notify: Callable[[str], None]
) -> Published:
    """Write the snapshot. Every Hub repo in it was confirmed to be public after the time `confirmed_since`."""
    if (folder / COPY_NAME).exists() or folder.resolve().is_relative_to(writer.root / DATA_FOLDER):
        raise UsageError(f"{folder} is a database; publish into a folder of its own")
    earlier = _earlier_index(folder)
    publisher = _publisher(writer)
    before = _intact_entries(folder, earlier)
    if writer.manifest.state.get(UNINDEXED):  # a snapshot's index is whole
        writer.index()
        writer.commit()
    with open_workbench(writer) as bench:
        require_intact(writer.root, (f for t in PUBLISHED_TABLES if t not in LARGE_TABLES for f in bench.files(t)))
        withheld = selection.select(bench, publisher, local, confirmed_since)
        reduce = partial(with_keys_in_use, select_readings(bench), *shown_bases(bench))
        version = earlier.format_version if earlier else FORMAT_VERSION
        dropped = _count_dropped(bench, folder, before, version)
        if dropped and earlier and earlier.publisher not in (publisher, *writer.manifest.state.get("pulled", ())):
            raise SnapshotError(
                f"{folder} holds another database's snapshot, and would lose {counted(dropped, 'model')}; "
                "pull it first, or publish into another folder"
            )
        _require_local_kept(bench, folder)
        entries = _write_tables(bench, folder, [old for old in before if _is_usable(old.table, version)], reduce)
        models = bench.column("SELECT count(DISTINCT model) FROM _stored_revisions")[0]
        ends = bench.column(_LAST_TAKEN_IN)[0]
        scopes = _public_scopes(bench)
    changed_at = earlier.changed_at if earlier and {*earlier.files} == {*entries} else None
    index = Index(publisher, ends and ends.replace(tzinfo=UTC), scopes, entries, changed_at or datetime.now(UTC))
    _finish(folder, index, models, notify)
    _tell_of_absent(withheld, dropped, folder, notify)
    new = set(entries).difference(before)
    return Published(models, len(entries), sum(e.size for e in entries), len(new), sum(e.size for e in new), withheld)


def _publisher(writer: Writer) -> str:
    """Return the random id that identifies this database in its snapshots, creating it on first use.

    It stands in for the paths of local models, and stays the same wherever this database is published.
    """
    if "publisher" not in writer.manifest.state:
        writer.manifest.state["publisher"] = secrets.token_hex(8)
        writer.publish()
    return str(writer.manifest.state["publisher"])


def _public_scopes(bench: Workbench) -> dict[str, Mark]:
    """Return how far `sync` has listed the Hub in each of its scopes, for the scopes that are safe to publish.

    A scope's key may name an author, so it is left out if that author has no public repo in the snapshot.
    """
    authors = set(bench.column("SELECT DISTINCT lower(split_part(repo, '/', 1)) FROM _stored_sightings"))
    marks = msgspec.convert(bench.writer.manifest.state.get("scopes", {}), dict[str, Mark])
    return {key: mark for key, mark in marks.items() if authors.issuperset(_AUTHOR.findall(key.lower()))}


def _count_dropped(bench: Workbench, folder: Path, before: list[Entry], version: int) -> int:
    bench.view_theirs("revisions", [folder / entry.path for entry in before if entry.table == "revisions"], version)
    query = "SELECT count(DISTINCT model) FROM their_revisions ANTI JOIN _stored_revisions USING (model)"
    return int(bench.column(query)[0])


def _require_local_kept(bench: Workbench, folder: Path) -> None:
    """Raise if publishing without `--local` would drop models from disk that `folder` already has.

    Leaving out `--local` may be a slip, or a wish to take those models back. Neither is guessed.
    """
    query = f"""SELECT DISTINCT model FROM their_revisions ANTI JOIN _stored_revisions USING (model)
        SEMI JOIN (FROM judged WHERE withheld = '{selection.LOCAL}') USING (model) ORDER BY model"""
    if models := bench.column(query):
        raise SnapshotError(
            f"{folder} has {counted(len(models), 'model')} from disk ({listed(models)}), which it would lose; "
            "add --local to keep them, or publish into a new folder"
        )


def _is_usable(table: str, version: int) -> bool:
    """Return whether the files of `table` that were published earlier, in format `version`, can be kept.

    Those of `readings` are kept only in the current format, since others stripped config files by different rules.
    """
    return not has_changed(table, version) and (table != "readings" or version == FORMAT_VERSION)


def _earlier_index(folder: Path) -> Index | None:
    path = folder / INDEX_NAME
    if not path.exists():
        return None
    try:
        return parse_index(path.read_bytes(), str(path))
    except SnapshotError as error:
        raise SnapshotError(f"{str(error).partition(';')[0]}; delete it, or publish into another folder") from None


def _intact_entries(folder: Path, index: Index | None) -> list[Entry]:
    present = (entry for entry in (index.files if index else ()) if (folder / entry.path).is_file())
    return [entry for entry in present if sha256_of(folder / entry.path) == entry.sha256]


def _small_files(
    bench: Workbench, folder: Path, table: str, before: list[Entry], edit: Callable[[pa.Table], pa.Table] | None
) -> Iterator[Entry]:
    identity = "hash(each)" if TABLES[table].is_mutable else identity_of(table)
    bench.keep("wanted", f"SELECT DISTINCT {identity} AS identity FROM _stored_{table} each")
    kept = []
    for entry in before:
        rows = paths_sql(TABLES[table], [folder / entry.path])
        if not bench.column(f"SELECT 1 FROM ({rows}) each WHERE {identity} NOT IN (FROM wanted) LIMIT 1"):
            kept.append(entry)
    yield from kept
    bench.view_theirs(table, [folder / entry.path for entry in kept])
    rest = f"FROM _stored_{table} each WHERE {identity} NOT IN (SELECT {identity} FROM their_{table} each)"
    for file in bench.write(table, rest, edit):
        yield _placed(bench, folder, table, file, shutil.move)


def _large_files(bench: Workbench, folder: Path, table: str, before: list[Entry]) -> Iterator[Entry]:
    wanted = set(bench.column(f"FROM needed_{KEY_OF[table]}"))
    for entry in before:
        if wanted.issuperset(entry.keys):
            wanted.difference_update(entry.keys)
            yield entry
    for file in bench.files(table) if wanted - {None} else ():
        require_intact(bench.writer.root, [file])
        path = bench.writer.root / DATA_FOLDER / file.name
        held = set(rows_by_key(path, table))
        keys = tuple(sorted(held & wanted))
        wanted -= held
        if len(keys) == len(held):
            yield _placed(bench, folder, table, file, shutil.copyfile, keys)
        elif keys:
            yield _placed(bench, folder, table, bench.write_part_of(table, path, keys)[0], shutil.move, keys)


def _placed(
    bench: Workbench,
    folder: Path,
    table: str,
    file: DataFile,
    put: Callable[[Path, Path], object],
    keys: tuple[str, ...] = (),
) -> Entry:
    entry = Entry(path_for(table, file.sha256), file.rows, file.size, file.sha256, keys)
    try:
        (folder / entry.path).parent.mkdir(parents=True, exist_ok=True)
        put(bench.writer.root / DATA_FOLDER / file.name, folder / entry.path)
    except OSError as error:
        raise _unwritable(folder, error) from error
    return entry


def _finish(folder: Path, index: Index, models: int, notify: Callable[[str], None]) -> None:
    """Write the snapshot.json and README.md of a snapshot, then delete the data files that are no longer listed.

    In this order, snapshot.json never lists a file that is missing.
    """
    live = {folder / entry.path for entry in index.files}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_index(folder, index)
        write_card(folder, index, models, notify)
        for table in PUBLISHED_TABLES:
            for path in set(folder.glob(f"{DATA_FOLDER}/{table}/{'[0-9a-f]' * 16}.parquet")) - live:
                path.unlink()
    except OSError as error:
        raise _unwritable(folder, error) from error


def _unwritable(folder: Path, error: OSError) -> SnapshotError:
    return SnapshotError(
        f"cannot write to {folder}: {error.strerror or error}; free some space, or name another folder"
    )


def _write_tables(
    bench: Workbench, folder: Path, earlier: list[Entry], reduce_readings: Callable[[pa.Table], pa.Table]
) -> list[Entry]:
    """Write the files of each published table, keeping those of the `earlier` snapshot that still serve."""
    entries: list[Entry] = []
    for table in PUBLISHED_TABLES:
        usable = [old for old in earlier if old.table == table and not has_other_bases(bench, table, folder / old.path)]
        if table in LARGE_TABLES:
            entries += _large_files(bench, folder, table, usable)
        else:
            entries += _small_files(bench, folder, table, usable, reduce_readings if table == "readings" else None)
    return entries


def _tell_of_absent(withheld: dict[str, int], dropped: int, folder: Path, notify: Callable[[str], None]) -> None:
    for reason, count in withheld.items():
        notify(f"left out: {counted(count, 'model')} ({'; '.join(filter(None, [reason, _STEPS.get(reason)]))})")
    if dropped:
        notify(f"{counted(dropped, 'model')} of the earlier snapshot in {folder} left it")
