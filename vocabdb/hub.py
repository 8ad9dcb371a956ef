"""Access to the Hugging Face Hub: parses repo ids, honours offline mode, and lists a repo's model folders."""

import os
import re
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

from vocabdb.errors import SourceError

if TYPE_CHECKING:
    from vocabdb_ingest import Folder, HubClient, RetryPolicy

REPO_ID = r"(?:\w[\w.-]*/)?\w[\w.-]*"
_REPO = re.compile(rf"(?P<repo>{REPO_ID})(?:@(?P<revision>[^\s:]+))?", re.ASCII)
_FILE_NAME = re.compile(r".*\.(json|model|txt|tiktoken|spm|safetensors|pth|bin|whl|zip)|[^/]*\.gguf")


def parse_repo(text: str) -> tuple[str, str | None] | None:
    """Parse `owner/name[@revision]` or a Hub URL into the repo id and the revision.

    It returns None if `text` is no repo id, or looks like a mistyped path.
    """
    address = text.removeprefix("https://huggingface.co/").removeprefix("hub:")
    # Many repos are named after their GGUF, so that is a path only where its folder exists.
    is_path = _FILE_NAME.fullmatch(text) or (text.endswith(".gguf") and os.path.isdir(os.path.dirname(text)))
    match = _REPO.fullmatch(address)
    return (match["repo"], match["revision"]) if match and not (is_path and address == text) else None


def is_repo_id(text: object) -> bool:
    return isinstance(text, str) and re.fullmatch(REPO_ID, text, re.ASCII) is not None


def is_offline() -> bool:
    value = os.environ.get("HF_HUB_OFFLINE") or os.environ.get("TRANSFORMERS_OFFLINE") or ""
    return value.upper() in ("1", "ON", "YES", "TRUE")


def open_client(
    offline: bool = False, retries: "RetryPolicy | None" = None, spent: Counter[str] | None = None
) -> "HubClient":
    """Return a client of the Hub, or raise SourceError in offline mode. The client counts its requests in `spent`."""
    if offline or is_offline():
        raise SourceError("offline", "offline mode is on; drop --offline and HF_HUB_OFFLINE to fetch it")
    from vocabdb_ingest import HubClient

    # huggingface_hub reads the variable only when it is imported.
    client = HubClient(os.environ.get("HF_ENDPOINT"), retries)
    client.spent = client.spent if spent is None else spent
    return client


def hub_folders(
    client: "HubClient", repo: str, revision: str | None, history: bool = False, name: str | None = None
) -> "list[Folder]":
    from vocabdb_ingest import commit_history, repo_commit

    found = repo_commit(client, repo, revision)
    if not found.folders:
        base = found.provenance.base_model
        step = f"try its base model, {base}" if base else "check the id"
        raise SourceError("no-tokenizer", f"the repo holds no tokenizer files; {step}")
    folders = list(commit_history(client, found.repo, revision)) if history else found.folders
    return [replace(f, name=name + f.name.removeprefix(found.repo)) if name else f for f in folders]
