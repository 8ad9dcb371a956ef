"""The listing of a Hub repo's files and metadata, at one revision or through its commit history."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any
from urllib.parse import quote

from huggingface_hub import get_token

from vocabdb_ingest.errors import SourceError
from vocabdb_ingest.model.file_names import GENERATION_CONFIG, MODEL_CONFIG
from vocabdb_ingest.sources.base import Folder, Provenance
from vocabdb_ingest.sources.hub.client import HubClient
from vocabdb_ingest.sources.hub.file import HubFile
from vocabdb_ingest.sources.repo import repo_folders
from vocabdb_ingest.sources.selection import select_files


@dataclass(frozen=True)
class RepoCommit:
    """A Hub repo's files and metadata at one commit.

    `repo` is the repo's current id, which after a rename differs from the id that was asked for.
    """

    repo: str
    provenance: Provenance
    files: list[HubFile]

    @cached_property
    def folders(self) -> list[Folder]:
        """The folders of the repo at this commit that hold a model. Choosing among GGUFs can cost HTTP requests."""
        return repo_folders(self.repo, self.files, self.provenance)


def repo_commit(client: HubClient, repo: str, revision: str | None = None) -> RepoCommit:
    """Fetch the file list and metadata of the Hub `repo` at `revision`, by default its main branch.

    This takes one API call, or two if a mirror's model info has no hashes.
    """
    pinned = f"/revision/{quote(revision, safe='')}" if revision else ""
    info = client.api(f"models/{quote(repo)}{pinned}", blobs="true")
    if not isinstance(info, dict):
        raise SourceError("server-error", "the Hub's model info is not an object; check HF_ENDPOINT")
    if info.get("disabled"):
        raise SourceError("disabled", "the Hub has disabled this repo; use a copy that you have")
    repo = str(info.get("id") or repo)
    commit = str(info.get("sha") or revision or "main")
    entries = info.get("siblings") or []
    served_at = commit
    if not entries or any("size" not in entry for entry in entries):
        entries, served_at = _tree(client, repo, commit, revision or "main")
    provenance = Provenance(
        "hub",
        f"hub:{repo}",
        commit,
        parse_time(info.get("lastModified")),
        is_latest=revision in (None, "main"),
        base_model=base_model_of(info),
        downloads=info.get("downloads"),
        license=license_of(info),
        access=access_of(info),
    )
    return RepoCommit(repo, provenance, [_hub_file(client, repo, served_at, entry) for entry in entries])


def _tree(client: HubClient, repo: str, commit: str, branch: str) -> tuple[list[dict[str, Any]], str]:
    """Return the file entries of a Hub repo at `commit`, and the revision under which the server listed them.

    A mirror may know only branch names, so `branch` is tried if `commit` is not found.
    """
    try:
        tree = list(client.items(f"models/{quote(repo)}/tree/{quote(commit, safe='')}", recursive="true"))
    except SourceError as error:
        if commit == branch or error.reason not in ("not-found", "no-revision"):
            raise
        return _tree(client, repo, branch, branch)
    return [entry for entry in tree if entry.get("type") == "file"], commit


def commit_history(client: HubClient, repo: str, revision: str | None = None) -> Iterator[Folder]:
    """Yield a Hub repo's model folders at each commit that changed a tokenizer file and at the newest, oldest first."""
    commits = list(client.items(f"models/{quote(repo)}/commits/{quote(revision or 'main', safe='')}", limit=1000))
    seen: dict[str, list[tuple[str, str | None]]] = {}
    for commit in reversed(commits):
        is_newest = commit is commits[0]
        for folder in repo_commit(client, repo, commit["id"]).folders:
            hashes = [
                (file.name, file.sha256 or file.git_id)
                for file in select_files(folder).readable
                if file.name not in (MODEL_CONFIG, GENERATION_CONFIG)
            ]
            if seen.get(folder.name) != hashes or is_newest:
                seen[folder.name] = hashes
                facts = {"modified_at": parse_time(commit.get("date")), "title": commit.get("title")}
                is_latest = is_newest and revision in (None, "main")
                yield replace(folder, provenance=replace(folder.provenance, is_latest=is_latest, **facts))


def _hub_file(client: HubClient, repo: str, commit: str, entry: dict[str, Any]) -> HubFile:
    """Build a `HubFile` from a file `entry` of the Hub's model-info API or tree API, whose field names differ."""
    path = entry.get("rfilename") or entry["path"]
    lfs = entry.get("lfs") or {}
    # The blob id of an LFS file is that of its pointer, so it says nothing of the content.
    git_id = None if lfs else _hex(entry.get("blobId") or entry.get("oid"))
    url = f"{client.endpoint}/{quote(repo)}/resolve/{quote(commit, safe='')}/{quote(path)}"
    size = int(lfs.get("size") or entry.get("size") or 0)
    return HubFile(path, size, _hex(lfs.get("sha256") or lfs.get("oid")), git_id, url, client)


def _hex(value: Any) -> str | None:
    """Return `value` if it is a SHA-1 or SHA-256 in hex, else None.

    A gated repo masks its hashes with asterisks. Used as cache keys, those would make all its files look the same.
    """
    return value if isinstance(value, str) and re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", value) else None


def parse_time(value: Any) -> datetime | None:
    try:
        return datetime.fromisoformat(value).astimezone(UTC)
    except (TypeError, ValueError):
        return None


def base_model_of(info: dict[str, Any]) -> str | None:
    return _declared(info, "base_model")


def license_of(info: dict[str, Any]) -> str | None:
    return _declared(info, "license")


def _declared(info: dict[str, Any], key: str) -> str | None:
    """Return the first value of `key`, such as `license`, in a repo's model card or else in its Hub tags, or None.

    The Hub writes such tags as `key:value` or `key:relation:value`.
    """
    card = info.get("cardData")
    declared = card.get(key) if isinstance(card, dict) else None
    tags = (tag.rpartition(":")[2] for tag in info.get("tags") or () if str(tag).startswith(f"{key}:"))
    values = [*(declared if isinstance(declared, list) else [declared]), *tags]
    return next((value for value in values if value and isinstance(value, str)), None)


def access_of(info: dict[str, Any]) -> str | None:
    """Return `public`, `private`, `gated` or `disabled` for the repo that the Hub's model `info` describes.

    Return None if a mirror does not say and a Hub token is set, since the token may be what opened the repo.
    """
    for closed in ("private", "disabled", "gated"):
        if info.get(closed):
            return closed
    return "public" if {"private", "gated"} <= info.keys() or get_token() is None else None
