"""The listing of a zip archive, such as a wheel, as folders. Its members are read into memory, and never unpacked."""

import io
import os
import posixpath
import re
import stat
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO

from vocabdb_ingest import limits
from vocabdb_ingest.errors import InputError
from vocabdb_ingest.sources.base import Folder, Provenance, SourceFile, files_under
from vocabdb_ingest.sources.folder import is_skipped_folder
from vocabdb_ingest.sources.selection import files_by_folder

_SUFFIXES = (".whl", ".zip")
_LEADS_OUTSIDE = re.compile(r"^(/|[A-Za-z]:)|(^|/)\.\.(/|$)")
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile sets no bound on what bzip2 or LZMA yields
_ENCRYPTED = 0x1
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError)
_UNPACK_IT = "unpack the archive yourself, and name the folder"


@dataclass(frozen=True)
class Member(SourceFile):
    """A file in a zip archive. No more of it is ever decompressed than the size that the archive declares."""

    archive: zipfile.ZipFile = field(compare=False)
    entry: zipfile.ZipInfo = field(compare=False)

    def open(self) -> IO[bytes]:
        content = self.head(self.size + 1)  # reading past the end makes zipfile test the checksum
        if len(content) != self.size:
            raise _damaged("a member is shorter than declared")
        return io.BytesIO(content)

    def head(self, count: int) -> bytes:
        self._require_plain()
        try:
            with self.archive.open(self.entry) as stream:
                return stream.read(count)
        except (*_DAMAGE, OSError) as error:
            raise _damaged(str(error) or "a member is cut off") from None

    def _require_plain(self) -> None:
        if stat.S_ISLNK(self.entry.external_attr >> 16):
            raise InputError("unreadable", "this is a link, which is not followed in an archive; pack the file itself")
        if self.entry.flag_bits & _ENCRYPTED:
            raise InputError("unreadable", f"this file is encrypted; {_UNPACK_IT}")
        if self.entry.compress_type not in _BOUNDED_METHODS:
            raise InputError("unreadable", f"this file is compressed by another method than deflate; {_UNPACK_IT}")


class _ArchiveStream(io.BufferedReader):
    """An archive's file, which refuses a list of members past the limit before zipfile builds an object for each."""

    is_listed = False

    def read(self, size: int | None = -1, /) -> bytes:
        if not self.is_listed:
            limits.ARCHIVE_LIST_BYTES.enforce(size or 0)
        return super().read(size)


def is_archive(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and os.path.isfile(path)


def archive_holding(path: Path) -> Path | None:
    """Return the archive that `path` names or leads into, as `models.zip/final` does, or None."""
    return next(filter(is_archive, (path, *path.parents)), None)


def members_of(path: Path) -> list[Member]:
    """Return the files of the archive at `path`, named by their paths in it, without those that a tree passes over."""
    archive = _opened(path)
    limits.ARCHIVE_MEMBERS.enforce(len(archive.infolist()))
    limits.ARCHIVE_BYTES.enforce(sum(entry.file_size for entry in archive.infolist()))
    members: dict[str, Member] = {}
    for entry in archive.infolist():
        written = entry.filename.replace("\\", "/")
        if _LEADS_OUTSIDE.search(written):
            message = f"the member {written[:80]!r} leads out of the archive; pack it again with relative names"
            raise InputError("malformed", message)
        name = posixpath.normpath(written)
        if written.endswith("/") or any(map(is_skipped_folder, name.split("/")[:-1])):
            continue
        if name in members:
            raise InputError("malformed", f"the archive holds {name[:80]!r} twice; pack it again with one of them")
        members[name] = Member(name, entry.file_size, None, None, archive, entry)
    return list(members.values())


def _opened(path: Path) -> zipfile.ZipFile:
    try:
        stream = _ArchiveStream(io.FileIO(path))
    except OSError as error:
        raise InputError("unreadable", f"{error.strerror}; check the archive's permissions") from None
    try:
        archive = zipfile.ZipFile(stream)
    except InputError:
        stream.close()
        raise
    except (*_DAMAGE, OSError) as error:
        stream.close()
        raise _damaged(str(error)) from None
    stream.is_listed = True
    weakref.finalize(archive, stream.close)  # members are read for as long as their folders live
    return archive


def _damaged(what: str) -> InputError:
    return InputError("malformed", f"the archive is damaged or cut off ({what[:120]}); download it again")


def folders_of(members: Sequence[Member], name: str, provenance_of: Callable[[str], Provenance]) -> Iterator[Folder]:
    """Yield a `Folder` for each directory of an archive's `members`, named by its path; the root is `name`."""
    for path, files in files_by_folder(members).items():
        tree = partial(files_under, path, members)
        yield Folder(path or name, provenance_of(path), tuple(files), subfolder=path, tree=tree)
