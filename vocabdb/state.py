"""The explorer's theme, query history and saved queries, kept in a file outside the possibly read-only database."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

Value = TypeVar("Value")
_QUERIES_REMEMBERED = 100


class State:
    """The theme, the query history and the saved queries that the explorer keeps in a JSON file between runs.

    Each change reads the file again first, so that two open explorers do not overwrite each other's queries.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path = path or platformdirs.user_state_path("vocabdb", appauthor=False) / "explorer.json"
        self._values: dict[str, Any] = {}
        self._read()

    @property
    def theme(self) -> str:
        return self._get("theme", "")

    @property
    def history(self) -> list[str]:
        """The SQL queries that the user has run, newest first."""
        return [query for query in self._get("history", list[str]()) if isinstance(query, str)]

    @property
    def saved(self) -> dict[str, str]:
        found = self._get("saved", dict[str, str]())
        return {name: query for name, query in found.items() if isinstance(query, str)}

    def keep_theme(self, theme: str) -> None:
        self._read()
        with suppress(OSError):
            self._write("theme", theme)

    def remember_query(self, query: str) -> None:
        self._read()
        with suppress(OSError):
            self._write("history", list(dict.fromkeys([query, *self.history]))[:_QUERIES_REMEMBERED])

    def save_query(self, name: str, query: str) -> None:
        """Save `query` under `name`. A failed write raises OSError, since the user asked for it, unlike the history."""
        self._read()
        self._write("saved", self.saved | {name: query})

    def forget_query(self, name: str) -> None:
        self._read()
        with suppress(OSError):
            self._write("saved", {own: query for own, query in self.saved.items() if own != name})

    def _get(self, name: str, default: Value) -> Value:
        value = self._values.get(name)
        return value if isinstance(value, type(default)) else default

    def _read(self) -> None:
        with suppress(OSError, ValueError, TypeError):
            self._values = dict(json.loads(self._path.read_bytes()))

    def _write(self, name: str, value: object) -> None:
        self._values[name] = value
        self._path.parent.mkdir(parents=True, exist_ok=True)
        partial = self._path.with_suffix(f".{os.getpid()}.part")
        partial.write_text(json.dumps(self._values, indent=1), encoding="utf-8")
        partial.replace(self._path)
