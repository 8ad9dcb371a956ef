"""Loads the SQL views and table macros from the .sql files in this folder. A name that starts with `_` is internal.

A file opens with comment lines: its description, then `column: description` for each column. A column with no
description of its own takes the one in COMMON_COLUMNS. `CHANGES_BETWEEN(...)` stands for changes.sql.in, so that
every view counts changed tokens alike.
"""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from vocabdb.rules_version import RULES_VERSION

COMMON_COLUMNS = {
    "model": "The model's name; join on this.",
    "revision": "The Hub commit, or a digest of the files' content.",
    "file": "The file's name within the model.",
    "format": "tokenizer.json, sentencepiece, vocab.json, vocab.txt, fairseq, tiktoken, tekken, rwkv or gguf.",
    "vocab_hash": "The key of the base vocabulary: the normal and byte tokens, with spellings and scores.",
    "id": "The id that the model really sees.",
    "token": "The token as the file spells it.",
    "bytes": "What the token adds to decoded text; the key by which tokens compare across formats.",
    "text": "The bytes as text; NULL unless they are valid UTF-8.",
    "kind": "normal, byte, special, added, unknown or unused.",
    "score": "The Unigram log probability or SentencePiece score, where the format has one.",
    "script": "The Unicode script of the first letter; Common if there is none, NULL for partial UTF-8.",
    "modified_at": "When the source last changed, in UTC.",
    "ingested_at": "When it was stored, in UTC.",
    "is_stale": "True if an older release made the findings; `vocabdb recheck` renews them.",
    "run": "The number of the ingest or sync run.",
}


@dataclass(frozen=True)
class View:
    name: str
    description: str
    columns: dict[str, str]
    source: str
    parameters: tuple[str, ...]  # a table macro has some

    @property
    def sql(self) -> str:
        text = self.source.replace("RULES_VERSION", str(RULES_VERSION))
        if "WHEEL_MODELS" in text:
            return text.replace("WHEEL_MODELS", _wheel_models())
        if "LANDMARKS" not in text:
            return text
        from vocabdb_data.landmarks import landmarks

        rows = ", ".join(repr(tuple(landmark)) for landmark in landmarks())  # our own names, which hold no quote
        names = "|".join(sorted({landmark.family.lower() for landmark in landmarks()}))
        return text.replace("LANDMARKS", rows).replace("KNOWN_NAMES", names)

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(self.parameters)})" if self.parameters else self.name

    def describe(self, column: str) -> str:
        return self.columns.get(column) or COMMON_COLUMNS[column]


def _wheel_models() -> str:
    """Return the rows of `_wheel_models` as SQL values. They are our own names, which hold no quote."""
    from vocabdb_data.wheels import known_wheels, origin_in

    return ", ".join(
        repr((wheel.family, position, each.release, each.month, origin_in(wheel.package, each.member), each.license))
        for wheel in known_wheels()
        for position, each in enumerate(wheel.models, 1)
    )


def _changes_between(sides: str) -> str:
    """Return the query in changes.sql.in, over the tokens that the query `sides` gives."""
    query = Path(__file__).with_name("changes.sql.in").read_text(encoding="utf-8")
    return query[query.index("SELECT") :].replace("SIDES", f"({sides})")


def _parse(path: Path) -> View:
    header, _, body = path.read_text(encoding="utf-8").partition("CREATE ")
    lines = [line.removeprefix("-- ") for line in header.splitlines()]
    columns = dict(line.split(": ", 1) for line in lines if re.match(r"[a-z_0-9]+: ", line))
    description = " ".join(line for line in lines if line.partition(": ")[0] not in columns)
    body = re.sub(r"(?s)CHANGES_BETWEEN\((.*?\n *)\)", lambda call: f"({_changes_between(call[1])})", body)
    macro = re.match(r"MACRO \w+\((.*?)\)", body)
    return View(
        path.stem,
        description,
        columns,
        f"CREATE {body}",
        tuple(macro[1].split(", ")) if macro else (),
    )


@cache
def load_views() -> dict[str, View]:
    return {path.stem: _parse(path) for path in sorted(Path(__file__).parent.glob("*.sql"))}


def public_views() -> dict[str, View]:
    return {name: view for name, view in load_views().items() if not name.startswith("_")}
