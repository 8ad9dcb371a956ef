"""A snapshot's README.md, which the Hub shows as its dataset card."""

from collections.abc import Callable
from pathlib import Path

from vocabdb.output.display import counted
from vocabdb.store.manifest import DATA_FOLDER
from vocabdb.store.snapshots.index import Index
from vocabdb_data import ROOT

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
        *(["configs:", *configs] * bool(models)),
        "---",
    ]
    text = (ROOT / "snapshot_card.md").read_text(encoding="utf-8")
    until = f", with the Hub as of {index.ends:%Y-%m-%d}" if index.ends else ""
    body = text.replace("CONTENTS", counted(models, "model") + until)
    path.write_text("\n".join([*head, _MARKER, "", body]), encoding="utf-8")
