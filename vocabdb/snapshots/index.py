"""Reads and writes snapshot.json, which lists the files of a published database. It is validated as untrusted input."""

import json
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec

from vocabdb.errors import InputError, SnapshotError
from vocabdb.store.manifest import DATA_FOLDER, checksum
from vocabdb.store.migrations.tables import FORMAT_VERSION
from vocabdb.store.tables import TABLES
from vocabdb.text import counted, quoted
from vocabdb_data import ROOT
from vocabdb_ingest import parse_json

INDEX_NAME = "snapshot.json"
MAX_INDEX_BYTES = 64 << 20
MAX_FILE_BYTES = 2 << 30
# The tables left out are only about the publisher's own runs.
PUBLISHED_TABLES = tuple(name for name in TABLES if name not in ("runs", "failures", "retired"))
# These tables' files are copied unchanged where possible, and snapshot.json lists the content hashes in each.
LARGE_TABLES = ("vocab_tokens", "token_index", "merges", "charsmap_rules")

Moment = Annotated[datetime, msgspec.Meta(tz=True)]
_Count = Annotated[int, msgspec.Meta(gt=0)]


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    """One Parquet file as snapshot.json lists it. For a large table, `keys` are the content hashes in the file."""

    path: str
    rows: _Count
    size: _Count
    sha256: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    keys: tuple[str, ...] = ()

    @property
    def table(self) -> str:
        return self.path.removeprefix(f"{DATA_FOLDER}/").partition("/")[0]


class Scan(msgspec.Struct):
    """An unfinished listing of the Hub by `sync`, with the `cursor` at which to resume."""

    until: Moment
    cursor: Annotated[str, msgspec.Meta(pattern=r"\A/api/models\?")] | None
    newest: Moment | None


class Mark(msgspec.Struct, omit_defaults=True):
    """How far `sync` has listed the Hub for one scope (a selection of repos), as published in snapshot.json."""

    floor: Moment
    watermark: Moment | None = None
    scan: Scan | None = None


class Index(msgspec.Struct):
    """The content of snapshot.json, which lists the files of a published database.

    `publisher` is that database's random id. `ends` is when it last stored a model from the Hub, and `scopes` says how
    far each sync scope has listed the Hub. `changed_at` is when the files last changed.
    """

    publisher: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{16}\Z")]
    ends: Moment | None
    scopes: dict[str, Mark]
    files: list[Entry]
    changed_at: Moment | None = None
    format_version: int = FORMAT_VERSION

    def of(self, *tables: str) -> list[Entry]:
        return [entry for entry in self.files if entry.table in tables]


def path_for(table: str, sha256: str) -> str:
    """Return the path of a Parquet file within a published snapshot, named by the file's hash.

    A name stands for one content, so no cache or mirror can serve an old file under it.
    """
    return f"{DATA_FOLDER}/{table}/{sha256[:16]}.parquet"


def damaged(place: object, problem: str) -> SnapshotError:
    return SnapshotError(f"{place} {problem}; nothing was pulled. Pull again later, or tell its publisher")


def parse_index(content: bytes, place: str) -> Index:
    if len(content) > MAX_INDEX_BYTES:
        raise SnapshotError(f"{place} is past the limit of {MAX_INDEX_BYTES:,} bytes; check that it is a snapshot's")
    try:
        document = parse_json(content)
    except InputError:
        raise SnapshotError(f"{place} is damaged, or is not JSON; check that it is a snapshot's") from None
    version = document.pop("format_version", None) if isinstance(document, dict) else None
    if not isinstance(version, int):
        raise SnapshotError(f"{place} is not vocabdb's; name a folder that `vocabdb publish` wrote")
    if version > FORMAT_VERSION:
        raise SnapshotError(
            f"{place} has the newer format {version}, and this vocabdb reads up to {FORMAT_VERSION}; upgrade vocabdb"
        )
    stated = document.pop("checksum", None)
    try:
        index = msgspec.convert(document | {"format_version": version}, Index)
    except msgspec.ValidationError as error:
        raise damaged(place, f"is damaged ({error})") from None
    _vet_entries(index.files, place)
    if stated != checksum(document):
        raise damaged(place, "is damaged: it does not match its checksum")
    return index


def _vet_entries(entries: list[Entry], place: str) -> None:
    for entry in entries:
        if entry.table not in PUBLISHED_TABLES or entry.path != path_for(entry.table, entry.sha256):
            raise damaged(place, f"names the file {quoted(entry.path)}, which no snapshot has")
        if entry.size > MAX_FILE_BYTES:
            raise damaged(place, f"gives {entry.path} {entry.size:,} bytes, past the limit of {MAX_FILE_BYTES:,}")
    if len({entry.path for entry in entries}) < len(entries):
        raise damaged(place, "names a file twice")


def write_index(folder: Path, index: Index) -> None:
    document: dict[str, Any] = msgspec.to_builtins(index)
    whole = {"format_version": document.pop("format_version"), "checksum": checksum(document), **document}
    draft = folder / f".{INDEX_NAME}.new"
    draft.write_text(json.dumps(whole) + "\n", encoding="utf-8")
    draft.replace(folder / INDEX_NAME)


_NAME = "README.md"
_MARKER = "<!-- `vocabdb publish` rewrites this card. Delete this line to keep your own changes. -->"
_SHOWN_TABLES = ("revisions", "checks", "vocab_tokens")


def write_card(folder: Path, index: Index, models: int, notify: Callable[[str], None]) -> None:
    path = folder / _NAME
    if path.exists() and _MARKER.encode() not in path.read_bytes():
        notify(f"{path} is your own, so it is left as it is")
        return
    configs = [f"- {{ config_name: {name}, data_files: {DATA_FOLDER}/{name}/*.parquet }}" for name in _SHOWN_TABLES]
    head = [
        "---",
        "pretty_name: A vocabdb snapshot",
        "tags: [tokenizers]",
        *(["configs:", *configs] if models else []),
        "---",
    ]
    text = (ROOT / "snapshot_card.md").read_text(encoding="utf-8")
    until = f", with the Hub as of {index.ends:%Y-%m-%d}" if index.ends else ""
    body = text.replace("CONTENTS", counted(models, "model") + until)
    path.write_text("\n".join([*head, _MARKER, "", body]), encoding="utf-8")
