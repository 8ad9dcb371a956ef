"""Fetches one wheel into the user's cache. pip does it, so the index, the proxy and the credentials are the user's."""

import hashlib
import re
import sys
import textwrap
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event

import platformdirs
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from vocabdb.disk.scratch import scratch_folder
from vocabdb.errors import SourceError
from vocabdb.process.children import Process
from vocabdb.process.environment import for_pip
from vocabdb_data.wheels import PACKAGE

WRONG_HASH = "wrong-hash"
_PIP_SECONDS = 900
# Only a wheel is taken, since pip runs a source package's code even to download it. The Python that it needs is moot.
_DOWNLOAD = ("download", "--only-binary", ":all:", "--no-deps", "--ignore-requires-python")
_QUIETLY = ("--quiet", "--no-input", "--no-color", "--disable-pip-version-check")
_ONE_TRY = ("--retries", "0", "--timeout", "6")
_ENDS_AS_ARCHIVE = re.compile(r"\.(zip|whl|tar|t?[glx]z|tbz|bz2|lzma)$")  # pip takes x==1+a.zip for a path


@dataclass(frozen=True)
class Package:
    """One release of a Python package, with its name and version in their normal forms."""

    name: str
    version: str

    @classmethod
    def parse(cls, text: str) -> "Package":
        """Parse `package:NAME==VERSION`. Nothing else passes, so pip never gets an option, an address or a path."""
        name, _, version = text.removeprefix(PACKAGE).partition("==")
        with suppress(InvalidName, InvalidVersion):
            package = cls(canonicalize_name(name.strip(), validate=True), str(Version(version)))
            if not _ENDS_AS_ARCHIVE.search(package.version):
                return package
        message = f"that is not one release of a package; write {PACKAGE}NAME==VERSION, or name a .whl on disk"
        raise SourceError("not-found", message)

    def __str__(self) -> str:
        return f"{self.name}=={self.version}"

    @property
    def wheel(self) -> Path:
        """The place of this release's wheel in the cache, whether or not it has been fetched."""
        return cache_folder() / f"{self.name}-{self.version}.whl"


def cache_folder() -> Path:
    return platformdirs.user_cache_path("vocabdb", appauthor=False) / "wheels"


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def is_cached(package: Package, sha256: str | None = None) -> bool:
    try:
        return package.wheel.is_file() and (sha256 is None or sha256_of(package.wheel) == sha256)
    except OSError:
        return False


def fetch(package: Package, sha256: str | None = None, *, tries_once: bool = False, stop: Event | None = None) -> None:
    """Put the wheel of `package` into the cache, whole or not at all, or raise SourceError.

    A wheel that lacks the hash `sha256` is not kept. With `tries_once`, pip gives up soon on an index that is silent.
    Another thread ends pip by setting `stop`.
    """
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        with scratch_folder(cache_folder()) as scratch:
            wheel = _download(package, scratch, tries_once, stop or Event())
            if sha256 is not None and (found := sha256_of(wheel)) != sha256:
                message = (
                    f"its wheel has the SHA-256 {found}, not {sha256}, so it is not read; check your package index"
                )
                raise SourceError(WRONG_HASH, message)
            wheel.replace(package.wheel)
    except OSError as error:
        message = f"its wheel cannot be saved ({error}); set XDG_CACHE_HOME to a folder with room"
        raise SourceError("unreadable", message) from None


def _download(package: Package, folder: Path, tries_once: bool, stop: Event) -> Path:
    command = [sys.executable, "-P", "-m", "pip", *_DOWNLOAD, *_QUIETLY, *(_ONE_TRY if tries_once else ())]
    with closing(Process([*command, "--dest", str(folder), str(package)], for_pip(), logs_answers=True)) as process:
        deadline = time.monotonic() + _PIP_SECONDS
        code = None
        while code is None and not stop.is_set() and time.monotonic() < deadline:
            code = process.exit_code(0.1)
        log = f"it took over {_PIP_SECONDS} s" if code is None else process.log() or f"exit code {code}"
    wheels = list(folder.glob("*.whl"))
    if code != 0 or len(wheels) != 1:
        step = "check the name, the version and the network, or fetch the wheel yourself and name that file"
        raise SourceError("not-found", f"pip gets no wheel of it ({_cause_in(log)}); {step}")
    return wheels[0]


def _cause_in(log: str) -> str:
    """Return pip's first error, or else its last line, without the user and the password of any address."""
    first_error = re.search(r"(?m)^ERROR: (.*)", log)
    words = first_error[1] if first_error else log.strip().rpartition("\n")[2]
    return textwrap.shorten(re.sub(r"//[^/\s]*@", "//", words), 200)
