"""Strips config files down to the keys that vocabdb reads, before `publish`: they may hold paths and credentials."""

import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from vocabdb.errors import InputError
from vocabdb.hub import is_repo_id
from vocabdb.snapshots.workbench import Workbench
from vocabdb.store.connection import paths_sql
from vocabdb.store.tables import TABLES
from vocabdb_ingest import (
    ADDED_TOKENS,
    MODELFILE,
    OLLAMA_MESSAGES,
    OLLAMA_SYSTEM,
    OLLAMA_TEMPLATE,
    Command,
    commands_in,
    keys_in_use,
    modelfile_of,
)

_BASE_MODEL = "base_model_name_or_path"
_PLAIN_TEXTS = (OLLAMA_TEMPLATE, OLLAMA_SYSTEM, OLLAMA_MESSAGES)
_NOT_CONFIGS = f"""SELECT DISTINCT content_key, file FROM (SELECT unnest(files, recursive := true) FROM _stored_bundles)
    WHERE ends_with(file, '.jinja') OR file IN {(*_PLAIN_TEXTS, MODELFILE, ADDED_TOKENS)}"""
_READINGS = f"""FROM own_readings SEMI JOIN needed_content_key USING (content_key)
    WHERE format <> 'config' OR json_valid(coalesce(details ->> 'text', ''))
        OR content_key IN (SELECT content_key FROM not_configs WHERE file <> '{ADDED_TOKENS}')"""
_FROM_THE_HUB = """SELECT DISTINCT content_key FROM (
        SELECT unnest(files, recursive := true) FROM _stored_bundles
        WHERE bundle_hash IN (SELECT bundle_hash FROM _stored_revisions WHERE starts_with(origin, 'hub:'))
    ) WHERE file = 'adapter_config.json'"""
_WITH_OTHER_BASE = {
    "readings": f"""format = 'config' AND contains(details, '{_BASE_MODEL}') AND content_key NOT IN (FROM from_the_hub)
        AND try((details ->> 'text') ->> '{_BASE_MODEL}') NOT IN (FROM known_names)""",
    "bundles": """(facts ->> 'adapted_model') NOT IN (FROM known_names)
        AND bundle_hash NOT IN (SELECT bundle_hash FROM _stored_revisions WHERE starts_with(origin, 'hub:'))""",
}


def select_readings(bench: Workbench) -> dict[str, str]:
    """Choose the parsed files to publish, leaving out configs that are not valid JSON and so cannot be stripped.

    It returns the names, by content hash, of the accompanying files that are not configs, such as chat templates.
    """
    bench.keep("not_configs", _NOT_CONFIGS)
    bench.view("_stored_readings", _READINGS)
    return {row["content_key"]: row["file"] for row in bench.dicts("FROM not_configs")}


def shown_bases(bench: Workbench) -> tuple[set[str], set[str]]:
    """Return the base models that any adapter_config.json may name, and the hashes of those files that may name any."""
    bench.keep("from_the_hub", _FROM_THE_HUB)
    return {*bench.column("FROM known_names")}, {*bench.column("FROM from_the_hub")}


def has_other_bases(bench: Workbench, table: str, published: Path) -> bool:
    """Return whether a file of `table` that was `published` earlier names a base that may now not be named."""
    if table not in _WITH_OTHER_BASE:
        return False
    rows = paths_sql(TABLES[table], [published])
    return bool(bench.column(f"SELECT 1 FROM ({rows}) WHERE {_WITH_OTHER_BASE[table]} LIMIT 1"))


def with_keys_in_use(
    not_configs: Mapping[str, str], known_names: set[str], from_the_hub: set[str], readings: pa.Table
) -> pa.Table:
    def published(key: str, format: str, stored: str) -> str:
        file = not_configs.get(key, "")
        if format != "config" or file in _PLAIN_TEXTS or file.endswith(".jinja"):
            return stored
        details = json.loads(stored)
        if file == MODELFILE:
            text = _of_modelfile(details["text"])
        elif file:
            text = _reduced(details["text"], _of_added_tokens)
        else:
            text = _reduced(details["text"], partial(_of_config, None if key in from_the_hub else known_names))
        return json.dumps(details | {"text": text})

    columns = (readings[name].to_pylist() for name in ("content_key", "format", "details"))
    details = pa.array(map(published, *columns), pa.string())
    return readings.set_column(readings.column_names.index("details"), "details", details)


def _reduced(text: str, reduce: Callable[[dict[str, Any]], dict[str, Any]]) -> str:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):  # DuckDB takes more for JSON than Python does
        return "{"
    if not isinstance(document, dict):
        return "[]"
    return json.dumps(reduce(document), indent=2)


def _of_modelfile(text: str) -> str:
    """Strip an Ollama Modelfile for publishing: keep the prompt and stop commands, and only the file name in `FROM`."""
    try:
        commands = commands_in(text)
    except InputError:
        return "?"
    sources = [Command("from", re.split(r"[/\\]", each.value)[-1] or ".") for each in commands if each.name == "from"]
    used = (
        each for each in commands if each.name in ("template", "system", "message", "renderer") or each.key == "stop"
    )
    return modelfile_of([*sources, *used])


def _of_config(known_names: set[str] | None, document: dict[str, Any]) -> dict[str, Any]:
    """Return a config's keys that are in use, with its base model if `known_names` has it or is None."""
    kept = keys_in_use(document)
    base = document.get(_BASE_MODEL)
    if is_repo_id(base) and (known_names is None or base in known_names):
        kept[_BASE_MODEL] = base
    return kept


def _of_added_tokens(document: dict[str, Any]) -> dict[str, Any]:
    return {token: token_id if type(token_id) is int else "no id" for token, token_id in document.items()}
