"""A Hugging Face Hub on loopback: Link paging, redirects, Range, rate limits and error headers."""

import hashlib
import json
import re
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlencode, urlsplit

GOOD_TOKEN = "hf_good_0123456789"
_LFS_SUFFIXES = (".model", ".gguf", ".safetensors", ".bin", ".pth")
_CALL = re.compile(r"(/api/models)?/((?:[^/]+/)??[^/]+)(?:/(resolve|revision|tree|commits)/([^/]+)(?:/(.*))?)?")
_EXPANDABLE = "sha lastModified createdAt siblings gated private disabled author tags pipeline_tag downloads cardData"


@dataclass(eq=False)
class Blob:
    content: bytes

    def __post_init__(self):
        self.sha256 = hashlib.sha256(self.content).hexdigest()
        self.git_id = hashlib.sha1(b"blob %d\0" % len(self.content) + self.content).hexdigest()


@dataclass
class Commit:
    sha: str
    date: datetime
    title: str
    files: dict


@dataclass
class Repo:
    id: str
    hub_id: str
    commits: list = field(default_factory=list)
    tags: dict = field(default_factory=dict)
    downloads: int = 0
    gated: bool = False
    private: bool = False
    disabled: bool = False
    is_listed_only: bool = False  # deleted between the listing and the fetch
    base_model: str | None = None
    task: str = "text-generation"
    license: str | None = None

    def at(self, revision):
        wanted = self.commits[-1].sha if revision == "main" else self.tags.get(revision, revision)
        return next((commit for commit in self.commits if commit.sha == wanted), None)


class Refusal(Exception):
    def __init__(self, status, code=None, message=None, **headers):
        named = {"X-Error-Code": code, "X-Error-Message": message}
        self.reply = (status, {k: v for k, v in named.items() if v} | headers, b"<html>no</html>")


class MockHub:
    """`requests` holds the path of each request, and `faults` what to do instead of answering."""

    def __init__(self):
        self.repos, self.redirects, self.blobs = {}, {}, {}
        self.requests, self.faults = [], []
        self.folders = {}  # by the path under which each is served
        self.tokens_seen = set()
        self.bytes_sent = 0
        self.page_size = 1000
        self.quota, self.window = 10**9, 1
        self.ignores_range = False
        self.info_has_hashes = True
        self.refused = Counter()
        self._used = Counter()
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler_for(self))
        self._server.handle_error = lambda *_: None  # clients hang up on purpose
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def push(self, name, files, age=timedelta(0), title="Upload", **facts):
        """Commit these files over the repo's last ones. None deletes a file."""
        repo = self.repos.setdefault(name, Repo(name, hashlib.sha1(name.encode()).hexdigest()[:24]))
        vars(repo).update(facts)
        merged = (repo.commits[-1].files if repo.commits else {}) | {
            path: content if content is None else self._blob(content) for path, content in files.items()
        }
        sha = hashlib.sha1(f"{name} {len(repo.commits)}".encode()).hexdigest()
        kept = {path: blob for path, blob in merged.items() if blob is not None}
        repo.commits.append(Commit(sha, datetime.now(UTC) - age, title, kept))
        return sha

    def _blob(self, content):
        if not isinstance(content, Blob):
            text = content if isinstance(content, str | bytes) else json.dumps(content)
            content = Blob(text.encode() if isinstance(text, str) else text)
        self.blobs[content.sha256] = content
        return content

    def rename(self, old, new):
        self.repos[new] = self.repos.pop(old)
        self.repos[new].id, self.redirects[old] = new, new

    def fail(self, pattern, *actions):
        """The next requests that match get these: a Refusal, an event to wait for, or bytes for a body."""
        self.faults.append((re.compile(pattern), list(actions)))

    def count(self, pattern):
        return sum(re.search(pattern, path) is not None for path in self.requests)

    def answer(self, target, headers):
        url = urlsplit(target)
        with self._lock:
            self.requests.append(target)
            action = next((todo.pop(0) for pattern, todo in self.faults if todo and pattern.search(target)), None)
        try:
            if isinstance(action, Refusal):
                raise action
            if isinstance(action, bytes):
                return 200, {}, action
            if isinstance(action, threading.Event):  # the answer is held back until the test sets it
                action.wait(60)
            limits = self._charge(url.path)
            status, own, body = self._route(url, parse_qs(url.query), headers)
            return status, own | limits, body
        except Refusal as refusal:
            return refusal.reply

    def _charge(self, path):
        if path.startswith(("/cdn/", "/api/resolve-cache/")):
            return {}
        bucket, now = "resolvers" if "/resolve/" in path else "api", time.time()
        with self._lock:
            self._used[bucket, now // self.window] += 1
            left = self.quota - self._used[bucket, now // self.window]
        limits = {
            "RateLimit": f'"{bucket}";r={max(0, left)};t={int(self.window - now % self.window)}',
            "RateLimit-Policy": f'"fixed window";"{bucket}";q={self.quota};w={self.window}',
        }
        if left < 0:
            self.refused[bucket] += 1
            raise Refusal(429, **limits)
        return limits

    def _route(self, url, query, headers):
        if url.path.startswith(("/cdn/", "/api/resolve-cache/")):
            return self._send_blob(self.blobs[query["etag"][0]], headers.get("Range"))
        token = headers.get("Authorization", "").removeprefix("Bearer ")
        self.tokens_seen |= {token} - {""}
        if start := next((start for start in self.folders if url.path.startswith(start)), None):
            return self._send_file(self.folders[start] / url.path.removeprefix(start), headers.get("Range"))
        if token not in ("", GOOD_TOKEN):
            raise Refusal(401, message="Invalid credentials in Authorization header")
        if url.path == "/api/models":
            return self._listing(query, token)
        match = _CALL.fullmatch(url.path)
        if match is None:
            raise Refusal(404)
        _, name, call, revision, path = (part and unquote(part) for part in match.groups())
        known = {repo.lower(): repo for repo in self.repos} | {old.lower(): new for old, new in self.redirects.items()}
        if name not in self.repos and name.lower() in known:
            return 307, {"Location": url.path.replace(name, known[name.lower()], 1) + "?" + url.query}, b""
        repo = self._repo(name, token)
        commit = repo.at(revision or "main")
        if commit is None:
            raise Refusal(404, "RevisionNotFound")
        if call == "resolve":
            return self._resolve(repo, commit, path, token)
        return self._describe(repo, commit, call, url, query, is_masked=repo.gated and not token)

    def _repo(self, name, token):
        repo = self.repos.get(name)
        if repo is None or repo.is_listed_only or (repo.private and not token):
            raise Refusal(404, "RepoNotFound") if token else Refusal(401)
        if repo.disabled:
            raise Refusal(403, message="Access to this resource is disabled.")
        return repo

    def _resolve(self, repo, commit, path, token):
        if repo.gated and not token:
            raise Refusal(401, "GatedRepo")
        if path not in commit.files:
            raise Refusal(404, "EntryNotFound")
        start = f"{self.url}/cdn" if path.endswith(_LFS_SUFFIXES) else "/api/resolve-cache/models"
        location = f"{start}/{repo.id}/{commit.sha}/{quote(path)}?etag={commit.files[path].sha256}"
        return 307, {"Location": location, "X-Repo-Commit": commit.sha}, b""

    def _send_file(self, path, wanted):
        if not path.is_file():
            raise Refusal(404)
        return self._send_blob(Blob(path.read_bytes()), wanted)

    def _send_blob(self, blob, wanted):
        if wanted is None or self.ignores_range:
            return 200, {}, blob.content
        first, last = (int(end or len(blob.content)) for end in wanted.removeprefix("bytes=").split("-"))
        part = blob.content[first : last + 1]
        return 206, {"Content-Range": f"bytes {first}-{first + len(part) - 1}/{len(blob.content)}"}, part

    def _describe(self, repo, commit, call, url, query, is_masked):
        if call == "commits":
            earlier = repo.commits[: repo.commits.index(commit) + 1]
            rows = [{"id": c.sha, "date": _stamp(c.date), "title": c.title} for c in reversed(earlier)]
            return self._page(rows, url.path, query)
        if call == "tree":
            names = ("path", "oid", "oid")
            rows = [_file_entry(*item, names, is_masked) | {"type": "file"} for item in commit.files.items()]
            return self._page(rows, url.path, query)
        info = _facts(repo, commit)
        if "blobs" in query and self.info_has_hashes:
            names = ("rfilename", "blobId", "sha256")
            info["siblings"] = [_file_entry(*item, names, is_masked) for item in commit.files.items()]
        return 200, {}, json.dumps(info).encode()

    def _listing(self, query, token):
        fields = query.get("expand", [])
        if not set(fields) <= set(_EXPANDABLE.split()):
            raise Refusal(400)
        wanted = {name: query[name][0] for name in ("author", "pipeline_tag") if name in query}
        rows = [_facts(repo, repo.commits[-1]) for repo in self.repos.values() if token or not repo.private]
        rows = [row for row in rows if wanted.items() <= row.items()]
        rows.sort(key=lambda row: (row[query["sort"][0]], row["id"]), reverse=True)
        return self._page([{k: row[k] for k in ("_id", "id", *fields)} for row in rows], "/api/models", query)

    def _page(self, rows, path, query):
        start = int(query.get("cursor", ["0"])[0])
        end = start + min(int(query.get("limit", [1000])[0]), self.page_size)
        link = f'<{self.url}{path}?{urlencode(query | {"cursor": [end]}, doseq=True)}>; rel="next"'
        return 200, {"Link": link} if end < len(rows) else {}, json.dumps(rows[start:end]).encode()


def _stamp(moment):
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _facts(repo, commit):
    return {
        "_id": repo.hub_id,
        "id": repo.id,
        "author": repo.id.partition("/")[0],
        "sha": commit.sha,
        "createdAt": _stamp(repo.commits[0].date),
        "lastModified": _stamp(commit.date),
        "siblings": [{"rfilename": path} for path in commit.files],
        "gated": "manual" if repo.gated else False,
        "private": repo.private,
        "disabled": repo.disabled,
        "downloads": repo.downloads,
        "pipeline_tag": repo.task,
        "tags": [f"base_model:adapter:{repo.base_model}"] * bool(repo.base_model)
        + [f"license:{repo.license}"] * bool(repo.license),
        "cardData": {},
    }


def _file_entry(path, blob, names, is_masked):
    path_key, git_key, lfs_key = names
    entry = {path_key: path, "size": len(blob.content), git_key: blob.git_id}
    if path.endswith(_LFS_SUFFIXES):
        pointer = Blob(f"oid sha256:{blob.sha256}".encode())
        lfs = {lfs_key: "*" * 64 if is_masked else blob.sha256, "size": len(blob.content), "pointerSize": 130}
        entry |= {git_key: pointer.git_id, "lfs": lfs}
    return entry


def _handler_for(hub):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            status, headers, body = hub.answer(self.path, self.headers)
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            for start in range(0, len(body), 1 << 16):
                hub.bytes_sent += self.wfile.write(body[start : start + (1 << 16)])

        def log_message(self, *_):
            pass

    return Handler
