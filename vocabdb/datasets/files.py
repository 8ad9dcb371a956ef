"""The discovery of a data set's files, and of each one's format by content, since a .json file may hold JSON Lines."""

import codecs
import gzip
import io
import json
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from vocabdb.datasets.shapes import FIELDS
from vocabdb.errors import UsageError
from vocabdb_ingest import printable, walk

Format = Literal["JSON Lines", "JSON", "CSV", "Parquet", "text", "binary"]
STDIN = "stdin"
READ_ERRORS = (OSError, EOFError, zlib.error)
_HEAD = 1 << 18
_OBJECTS = re.compile(r'(\[\s*)?\{\s*"(?:[^"\\\n]|\\.)*"\s*:')
_GZIP, _ARROW, _ZIP = b"\x1f\x8b", b"\xff\xff\xff\xff", b"PK\x03\x04"
_MEDIA = re.compile(
    r"(?i).*\.(png|jpe?g|gif|webp|bmp|tiff?|ico|wav|mp3|flac|ogg|opus|m4a|mp4|webm|mkv|avi|mov|pdf|pyc)"
)
_NAMED_AS_DATA = re.compile(r"(?i).*\.(jsonl?|ndjson|[ct]sv|parquet|arrow)(\.\w+)?")
_ARCHIVE = re.compile(r"(?i).*\.(tar|tgz|tar\.\w+|7z|rar|lzma|lz4|br|avro|orc|feather|tfrecord|xls)")
_SHARD = re.compile(r"(.*?)(\d+)(-of-(\d+).*)")
_REFUSED = {
    codecs.BOM_UTF16_LE: "it is UTF-16, as PowerShell's > writes it; save it as UTF-8",
    codecs.BOM_UTF16_BE: "it is UTF-16; save it as UTF-8",
    _ARROW: "it is an Arrow file of `save_to_disk`; save the rows with `to_parquet`",
    _ZIP: "it is a zip archive or a workbook; unpack it, or save it as CSV",
    b"\x28\xb5\x2f\xfd": "it is compressed with zstd; unpack it",
    b"\xfd7zXZ\0": "it is compressed with xz; unpack it",
    b"BZh91AY&SY": "it is compressed with bzip2; unpack it",
    b"ARROW1": "it is an Arrow file; save the rows as Parquet",
    b"version https://git-lfs": "it is a Git LFS pointer, and not the data; run `git lfs pull`",
}


class UnreadableError(Exception):
    """A data file is damaged or in no form that vocabdb reads. The message gives the cause and the next step."""


@dataclass(frozen=True)
class DataFile:
    name: str
    path: Path
    format: Format
    is_named: bool = True  # by the user, and not found in a folder
    delimiter: str = ","
    is_gzip: bool = False
    content: bytes | None = None  # of a text that was typed, and so lies at no path

    @contextmanager
    def opened(self, errors: str = "strict") -> Iterator[tuple[IO[str], Callable[[], int]]]:
        """Open the file as text, line ends unchanged. Yield the stream and a function that counts the bytes read."""
        with self.path.open("rb") if self.content is None else io.BytesIO(self.content) as stream:
            content = gzip.GzipFile(fileobj=stream) if self.is_gzip else stream
            with io.TextIOWrapper(content, "utf-8-sig", errors, newline="") as text:
                yield text, stream.tell


def files_at(sources: Sequence[str | os.PathLike[str]]) -> list[DataFile]:
    """Return the files that `sources` name, directly or as folders, each with its detected format.

    One that cannot be read raises UsageError. In a folder, a picture or the like has the format `binary`.
    """
    found = [each for source in sources for each in _paths_at(Path(source))]
    repeated = Counter(name for name, _, _ in found)
    files = []
    for name, path, is_named in found:
        try:
            files.append(described(name if repeated[name] == 1 else printable(str(path)), path, is_named))
        except (UnreadableError, *READ_ERRORS) as error:
            raise refusal_of(DataFile(name, path, "text", is_named), error) from None
    return files


def refusal_of(file: DataFile, error: Exception) -> UsageError:
    """Return the error for the user that names `file`, why it cannot be read, and the next step."""
    if isinstance(error, UnicodeDecodeError):
        cause = "it is not UTF-8; save it as UTF-8"
    elif getattr(error, "strerror", None):
        cause = f"{getattr(error, 'strerror', '')}; check the path"
    else:
        cause = str(error) if isinstance(error, UnreadableError) else f"it is damaged ({error}); fetch it again"
    otherwise = "" if file.is_named else ". To go on without it, name the other files"
    return UsageError(f"{file.name if file.name == STDIN else file.path}: {cause}{otherwise}")


def _paths_at(path: Path) -> list[tuple[str, Path, bool]]:
    """Return the file at `path`, or the files under that folder, as (name, path, whether the user named the file)."""
    if not path.is_dir():
        if path.exists() and not path.is_file():
            raise UsageError(f"{path} is a pipe or a device, which cannot be read twice; give it on stdin")
        return [(printable(path.name), path, True)]
    files = (file for file in walk(path, report=_refuse_folder) if not file.path.name.startswith("."))
    # A broken link counts, since it may have led to a shard.
    found = sorted((file.name, file.path, False) for file in files if file.path.is_file() or not file.path.exists())
    _require_every_shard(path, [name for name, _, _ in found])
    return found


def _require_every_shard(folder: Path, names: Sequence[str]) -> None:
    """Raise UsageError if files that are named like `train-00001-of-00003` are fewer than they say."""
    counts = Counter((shard[1], int(shard[4])) for name in names if (shard := _SHARD.fullmatch(name)))
    for (stem, total), count in counts.items():
        if count < total:
            raise UsageError(f"{folder} has {count} of the {total} shards {stem}*; fetch the rest, or name the files")


def _refuse_folder(error: OSError) -> None:
    raise UsageError(f"{error.filename}: {error.strerror}; check the folder, or name the other files")


def described(name: str, path: Path, is_named: bool) -> DataFile:
    """Detect the format of the file at `path`, or raise UnreadableError."""
    if not is_named and _MEDIA.fullmatch(path.name):
        return DataFile(name, path, "binary", is_named)
    with path.open("rb") as stream:
        start = stream.read(32)
    if _ARCHIVE.fullmatch(path.name):
        raise UnreadableError("it is an archive, or in a format that vocabdb does not read; unpack or convert it")
    if start.startswith(b"PAR1"):
        return DataFile(name, path, "Parquet", is_named)
    for magic, cause in _REFUSED.items():
        if start.startswith(magic):
            raise UnreadableError(cause)
    is_gzip = start.startswith(_GZIP)
    with DataFile(name, path, "text", is_gzip=is_gzip).opened("replace") as (text, _):
        head = text.read(_HEAD).lstrip()
    is_binary = "\0" in head[:1024] and "\ufffd" in head[:1024]
    if _NAMED_AS_DATA.fullmatch(path.name) and (is_binary or not (head or is_named)):
        raise UnreadableError("it is compressed or damaged; unpack it" if head else "it is empty; fetch it again")
    if is_binary and not is_named:
        return DataFile(name, path, "binary", is_named)
    header = re.split(r"[\r\n]", head, maxsplit=1)[0]
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    delimiter = max("\t,;" if suffix == ".tsv" else ",;\t", key=header.count)
    return DataFile(name, path, _format_of(head, header, suffix, delimiter), is_named, delimiter, is_gzip)


def _format_of(head: str, first_line: str, suffix: str, delimiter: str) -> Format:
    if suffix == ".parquet":
        raise UnreadableError("it does not start as a Parquet file does; fetch it again")
    if suffix in (".json", ".jsonl", ".ndjson") or _OBJECTS.match(head):
        is_lists = _is_json(first_line) and head.rstrip() != first_line.rstrip()
        return "JSON" if (head.startswith("[") and not is_lists) or first_line.strip() == "{" else "JSON Lines"
    names = [name.strip('" ') for name in first_line.split(delimiter)]
    is_header = len(names) > 1 and all(map(str.isidentifier, filter(None, names))) and not {*FIELDS}.isdisjoint(names)
    return "CSV" if suffix in (".csv", ".tsv") or is_header else "text"


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
