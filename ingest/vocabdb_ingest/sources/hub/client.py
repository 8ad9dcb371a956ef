"""The HTTP client for the Hub: huggingface_hub's session, plus the time-outs, rate limiting and retries it lacks."""

import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx2
from cachetools import LRUCache
from huggingface_hub import constants, get_session, get_token
from huggingface_hub.utils import build_hf_headers, parse_ratelimit_headers  # type: ignore[attr-defined]

from vocabdb_ingest.errors import HubAccountError, InputError, OutOfTimeError, SourceError, VocabdbError
from vocabdb_ingest.formats.text import parse_json
from vocabdb_ingest.sources.hub import RetryPolicy, default_retries

_RETRIED_STATUSES = (408, 429, 500, 502, 503, 504)
_MAX_API_BYTES = 256 << 20
# A server that ignores Range sends a file from its start. That serves for a header, and not beyond.
_MAX_SKIPPED_BYTES = 32 << 20
_LONGEST_WAIT_SECONDS = 330  # a rate-limit window, and a little more
# Requests that other threads have in flight are not in the last "remaining" figure yet.
_QUOTA_RESERVE = 16
_SIGNED_KEPT = 64


@dataclass(frozen=True)
class Reply:
    status: int
    content: bytes
    headers: Mapping[str, str]
    next_page: str | None


class HubClient:
    """A client of the Hub that retries, keeps to the rate limits, and is safe to share between threads.

    `spent` counts the requests of each kind (`api`, `resolvers`, `storage`), the `bytes` received, and failed attempts
    (`faults`).
    """

    def __init__(
        self,
        endpoint: str | None = None,
        retries: RetryPolicy | None = None,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self.endpoint = (endpoint or constants.ENDPOINT).rstrip("/")
        self.spent: Counter[str] = Counter()
        self.sleep = sleep
        self._retries = retries or default_retries()
        self._resume_at = {"api": 0.0, "resolvers": 0.0}
        self._signed: LRUCache[str, str] = LRUCache(_SIGNED_KEPT)
        self._lock = threading.Lock()

    def api(self, path: str, **params: Any) -> Any:
        return _json_of(self.get(f"{self.endpoint}/api/{path}", _MAX_API_BYTES, params=params))

    def pages(self, url: str, **params: Any) -> Iterator[tuple[list[Any], str | None]]:
        """Yield the items on each page of a Hub listing, with the URL of the next page, or None on the last page."""
        next_url: str | None = url
        while next_url is not None:
            reply = self.get(next_url, _MAX_API_BYTES, params=params)
            next_url = reply.next_page
            params = {}
            if next_url is not None:
                # A mirror may pass the Hub's own links on, and the token must stay with the chosen endpoint.
                next_url = f"{self.endpoint}/api/{next_url.partition('/api/')[2]}"
            page = _json_of(reply)
            if not isinstance(page, list):
                raise SourceError("server-error", "the Hub's listing is not a list; try again later")
            yield page, next_url

    def items(self, path: str, **params: Any) -> Iterator[Any]:
        for page, _ in self.pages(f"{self.endpoint}/api/{path}", **params):
            yield from page

    def get(self, url: str, max_bytes: int, params: Mapping[str, Any] | None = None, start: int | None = None) -> Reply:
        """GET `url` with retries, and return the reply with at most `max_bytes` of its body.

        `start` makes it a Range request. The Hub redirects a `/resolve/` request for a large file to a signed URL.
        Later ranges go straight to that URL, since only `/resolve/` has a quota.
        """
        with self._lock:
            signed = self._signed.get(url) if start is not None else None
        if signed is not None:
            with suppress(httpx2.HTTPError):  # it expires, and the resolver then gives another
                reply = self._send(signed, "storage", max_bytes, params, start)
                if reply.status < 300:
                    return reply
        return self._get_with_retries(url, max_bytes, params, start)

    def _get_with_retries(self, url: str, max_bytes: int, params: Mapping[str, Any] | None, start: int | None) -> Reply:
        bucket = "resolvers" if "/resolve/" in url else "api"
        failure, retry_after = "", 0.0

        def asked_wait() -> float:
            return max(retry_after, self._resume_at[bucket] - time.monotonic())

        try:
            for _ in self._retries.tries(self.sleep, asked_wait):
                try:
                    reply = self._send(url, bucket, max_bytes, params, start)
                except httpx2.HTTPError as error:
                    failure = f"the Hub did not answer ({type(error).__name__})"
                    retry_after = 0.0
                else:
                    if reply.status < 300:
                        return reply
                    if reply.status not in _RETRIED_STATUSES:
                        raise classify(reply.status, reply.headers, get_token() is not None)
                    failure = f"the Hub answered {reply.status}"
                    retry_after = _retry_after(reply.headers)
                self._count("faults", 1)
        except OutOfTimeError:
            if not failure:  # a request that has failed must not pass for one that was never made
                raise
        raise SourceError("unreachable", f"{failure}; check the network and HF_ENDPOINT, then try again")

    def _send(
        self, url: str, bucket: str, max_bytes: int, params: Mapping[str, Any] | None, start: int | None
    ) -> Reply:
        headers = build_hf_headers(library_name="vocabdb")
        if bucket == "storage":
            self.sleep(0)  # the run's deadline holds here too
            if httpx2.URL(url).netloc != httpx2.URL(self.endpoint).netloc:
                headers.pop("authorization", None)
        if start is not None:
            headers |= {"Range": f"bytes={start}-{start + max_bytes - 1}", "Accept-Encoding": "identity"}
        self._count(bucket, 1)
        options: dict[str, Any] = {"params": params or None, "timeout": self._retries.timeout}
        with get_session().stream("GET", url, headers=headers, **options) as response:
            for hop in (*response.history, response):
                self._pace(bucket, hop.headers)
            if bucket == "resolvers" and response.history and response.status_code == 206:
                with self._lock:
                    self._signed[url] = str(response.url)
            skipped = start if start and response.status_code == 200 else 0
            wanted = max_bytes + skipped if skipped <= _MAX_SKIPPED_BYTES else 0
            content = _read_up_to(response, wanted, self._retries.body_seconds) if response.is_success else b""
            self._count("bytes", len(content))
            return Reply(response.status_code, content, response.headers, response.links.get("next", {}).get("url"))

    def _count(self, name: str, amount: int) -> None:
        with self._lock:
            self.spent[name] += amount

    def _pace(self, bucket: str, headers: Mapping[str, str]) -> None:
        quota = parse_ratelimit_headers(headers)
        if quota is not None and quota.remaining <= min(_QUOTA_RESERVE, (quota.limit or 0) // 2):
            self._resume_at[bucket] = time.monotonic() + min(quota.reset_in_seconds + 1, _LONGEST_WAIT_SECONDS)


def _read_up_to(response: httpx2.Response, count: int, seconds: float) -> bytes:
    content = bytearray()
    deadline = time.monotonic() + seconds
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > count:
            break
        if time.monotonic() > deadline:
            raise httpx2.ReadTimeout("the body came too slowly")
    return bytes(content[:count])


def _retry_after(headers: Mapping[str, str]) -> float:
    value = headers.get("Retry-After", "")
    return min(int(value), _LONGEST_WAIT_SECONDS) if value.isdecimal() else 0


def _json_of(reply: Reply) -> Any:
    try:
        return parse_json(reply.content)
    except InputError:
        raise SourceError("server-error", "the Hub's answer is not JSON; check HF_ENDPOINT") from None


_BAD_TOKEN = r"(?i)invalid credentials|\btoken\b.*\b(expired|invalid|revoked)|\b(expired|invalid|revoked)\b.*\btoken\b"


def classify(status: int, headers: Mapping[str, str], has_token: bool) -> VocabdbError:
    code = headers.get("X-Error-Code")
    message = headers.get("X-Error-Message", "")
    if status == 402 or code == "EgressLimitReached":
        return HubAccountError("the Hub account's download allowance is spent; run again when it renews")
    if status == 401 and code != "GatedRepo" and re.search(_BAD_TOKEN, message):
        return HubAccountError("the Hub rejects the token; set a valid HF_TOKEN, or run `hf auth login`")
    if code == "GatedRepo":
        return SourceError("gated", "the repo is gated; accept its terms on the Hub and set HF_TOKEN")
    if message.startswith("Access to this resource is disabled"):
        return SourceError("disabled", "the Hub has disabled this repo; use a copy that you have")
    if code == "RevisionNotFound":
        return SourceError("no-revision", "the repo has no such revision; check the text after @")
    # A missing repo is a bare 401 to a stranger, and a 404 to whom the Hub has recognised.
    if status == 401 and has_token and code != "RepoNotFound":
        return SourceError("refused", "the Hub answered 401 to the token; check HF_TOKEN and the id")
    if code == "RepoNotFound" or status in (401, 404):
        return SourceError("not-found", "the Hub has no such repo, or it is private; check the id and HF_TOKEN")
    return SourceError("refused", f"the Hub answered {status}; check the id, or try again later")
