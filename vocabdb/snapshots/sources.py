"""The places that `pull` can read a published database from: a folder, a web server or a Hub dataset."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Protocol
from urllib.parse import quote

from vocabdb.errors import SnapshotError
from vocabdb.hub import REPO_ID, open_client
from vocabdb.snapshots.index import INDEX_NAME

if TYPE_CHECKING:
    import httpx2

_CHUNK_BYTES = 1 << 20
_DATASET = re.compile(
    rf"((https://huggingface\.co/|hf://)datasets/)?(?P<repo>{REPO_ID})(@(?P<revision>[^\s:]+))?/?", re.ASCII
)


class Source(Protocol):
    """A place from which `pull` reads a published database: a folder or a web server."""

    def place(self, path: str) -> str:
        """Return the full path or URL of the snapshot's file `path`, for use in messages."""

    def chunks(self, path: str, start: int) -> Iterator[bytes]:
        """Yield the bytes of the snapshot's file `path` in chunks, from the offset `start` on."""


def source_at(text: str, offline: bool) -> Source:
    if text and os.path.lexists(text):
        return FolderSource(Path(text).parent if Path(text).name == INDEX_NAME else Path(text))
    if (dataset := _DATASET.fullmatch(text)) and "/" in dataset["repo"]:
        from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

        if offline:
            raise SnapshotError(f"{text} is no folder, and offline mode is on; check the path, or drop --offline")
        revision = quote(dataset["revision"] or "main", safe="")
        url = f"{open_client().endpoint}/datasets/{dataset['repo']}/resolve/{revision}"
        return WebSource(url, build_hf_headers(library_name="vocabdb"))
    if re.match(r"(?i)https?://", text):
        return WebSource(text, {})  # the Hub's token goes to the Hub alone
    raise SnapshotError(
        f"{text or 'an empty name'} is no folder, no http(s) URL and no Hub dataset id; name one that `publish` wrote"
    )


class FolderSource:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def place(self, path: str) -> str:
        return str(self._folder / path)

    def chunks(self, path: str, start: int) -> Iterator[bytes]:
        if not (self._folder / path).is_file():
            raise _missing(self, path, "is missing")
        try:
            with (self._folder / path).open("rb") as stream:
                stream.seek(start)
                yield from iter(lambda: stream.read(_CHUNK_BYTES), b"")
        except OSError as error:
            raise SnapshotError(f"cannot read {self.place(path)}: {error.strerror}; check its permissions") from error


class WebSource:
    def __init__(self, url: str, headers: dict[str, str]) -> None:
        import httpx2

        from vocabdb_ingest import default_retries

        try:
            self._url = httpx2.URL(url)
        except httpx2.InvalidURL as error:
            raise SnapshotError(f"{url} is no URL ({error}); check it") from None
        self._retries = default_retries()
        self._headers = headers | {"Accept-Encoding": "identity"}
        self._tls = httpx2.create_ssl_context()

    def _url_of(self, path: str) -> "httpx2.URL":
        return self._url.copy_with(path=f"{self._url.path.removesuffix(INDEX_NAME).rstrip('/')}/{path}")

    def place(self, path: str) -> str:
        return str(self._url_of(path).copy_with(userinfo=b"", query=None))  # either may hold a password

    def chunks(self, path: str, start: int) -> Iterator[bytes]:
        """Download the file `path` in chunks, from the offset `start` on. A broken transfer resumes where it broke."""
        import httpx2

        for _ in self._retries.tries():
            try:
                for chunk in self._request(path, start):
                    start += len(chunk)
                    yield chunk
                return
            except httpx2.HTTPError as error:
                is_status = isinstance(error, httpx2.HTTPStatusError)
                failure = error.response.status_code if is_status else type(error).__name__  # type: ignore[attr-defined]
        raise SnapshotError(f"cannot fetch {self.place(path)} ({failure}); pull again, and it carries on from here")

    def _request(self, path: str, start: int) -> Iterator[bytes]:
        import httpx2

        headers = self._headers | ({"Range": f"bytes={start}-"} if start else {})
        options = {"timeout": self._retries.timeout, "follow_redirects": True, "verify": self._tls}
        with httpx2.stream("GET", self._url_of(path), headers=headers, **options) as response:  # type: ignore[arg-type]
            if response.status_code == 416:  # the file is shorter than it should be, as its hash will show
                return
            if response.is_client_error and response.status_code not in (408, 429):
                raise _missing(self, path, f"is missing or not public ({response.status_code})")
            response.raise_for_status()
            unwanted = 0 if response.status_code == 206 else start
            for chunk in response.iter_bytes():
                if unwanted < len(chunk):
                    yield chunk[unwanted:]
                unwanted = max(0, unwanted - len(chunk))


def _missing(source: Source, path: str, problem: str) -> SnapshotError:
    step = (
        "name a snapshot that `vocabdb publish` wrote" if path == INDEX_NAME else "it may be uploading, so pull again"
    )
    return SnapshotError(f"{source.place(path)} {problem}; {step}")
