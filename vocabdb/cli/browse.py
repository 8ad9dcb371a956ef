"""The commands that look at stored models: `ls`, `show`, `tokens` and `find`."""

import re
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from vocabdb.cli.common import notice, open_database, shared_options, warn_of_stale_findings
from vocabdb.cli.output import Output, output_options
from vocabdb.cli.table import table_lines, wrapped
from vocabdb.errors import UsageError
from vocabdb.store.search import MODES, Mode, find_query, sql_string
from vocabdb.text import (
    cell_text,
    counted,
    listed,
    quoted,
    script_name,
    stage_text,
    unspelled,
    visible,
    with_spellings,
    without_empty_columns,
)

if TYPE_CHECKING:
    from vocabdb.database import Database
    from vocabdb.inspect.overview import Overview

_KINDS = ("normal", "byte", "special", "added", "unknown", "unused")
_LISTED = """model, format, algorithm, vocab_size, harmful_duplicates AS "harmful dups",
    lost_characters AS "lost chars", errors, warnings, notes"""
_SORTS = {
    "name": "model",
    "size": "vocab_size DESC",
    "downloads": "downloads DESC",
    "errors": "errors DESC, warnings DESC",
}


@click.command()
@click.argument("pattern", default="")
@click.option("--sort", type=click.Choice(list(_SORTS)), default="name", show_default=True, help="The order.")
@output_options(has_limit=True)
@shared_options
def ls(pattern: str, sort: str, output: Output) -> None:
    """List the stored models.

    PATTERN narrows the list to the names that contain it, in any case. `harmful dups` leaves out the twins of byte
    fallback, and `lost chars` counts the characters of ASCII, Latin-1 and common punctuation that the model cannot
    keep.
    """
    database = open_database()
    columns = "*"
    condition = f"contains(lower(model), lower({sql_string(pattern)}))"
    if output.is_for_people:
        is_any_outdated = database.rows(f"SELECT 1 FROM models WHERE {condition} AND status <> 'current' LIMIT 1")
        columns = f"{_LISTED}, status" if is_any_outdated else _LISTED
    query = f"SELECT {columns} FROM models WHERE {condition} ORDER BY {_SORTS[sort]}, model"
    warn_of_stale_findings(database)
    count = output.query(database, query)
    if count and output.is_for_people:
        scope = "`vocabdb check MODEL` gives the details, and may find more in the weights."
        notice(f"{_total(database, condition)} {scope}")
    elif not count and not pattern:
        notice("the database is empty; try `vocabdb demo`, or `vocabdb ingest` with a path or a Hub id")


def _total(database: "Database", condition: str) -> str:
    query = f"""SELECT count(*) AS models, count(*) FILTER (errors > 0) AS errors,
        count(*) FILTER (errors = 0 AND warnings > 0) AS warnings FROM models WHERE {condition}"""
    models, errors, warnings = database.rows(query)[0].values()
    return f"{counted(models, 'model')}: {errors:,} with errors, {warnings:,} with only warnings."


@click.command()
@click.argument("target")
@output_options()
@shared_options
def show(target: str, output: Output) -> None:
    """Describe one model: its health, template, files, pipeline and special tokens."""
    overview = open_database().overview(target)
    if output.is_for_people:
        output.lines(_overview_lines(overview))
    else:
        output.records(type(overview), [overview])


def _overview_lines(model: "Overview") -> Iterator[str]:
    yield click.style(visible(model.model), bold=True) + (f", revision {model.revision[:12]}" if model.revision else "")
    for label, text in _facts(model).items():
        if text:
            yield wrapped(visible(text), f"  {label:16}")
    sections: dict[str, list[dict[str, Any]]] = {
        "Files": [
            {"file": file["file"], "format": file["format"], "bytes": file["size"]}
            | {"note": "the vocabulary shown here" if file["is_primary"] else None}
            for file in model.files
        ],
        "Pipeline": [{"stage": s["stage"], "component": stage_text(s["type"], s["config"])} for s in model.pipeline],
        "Special tokens": _special_rows(model),
    }
    for title, rows in sections.items():
        if rows:
            yield "\n" + click.style(title, bold=True, underline=True)
            names, cells = without_empty_columns(list(rows[0]), [list(row.values()) for row in rows])
            yield from (f"  {line}" for line in table_lines(names, cells))


def _special_rows(model: "Overview") -> list[dict[str, Any]]:
    """Return the rows of the "Special tokens" table: each role (BOS, EOS...), its token, and the files that set it."""
    files: dict[tuple[str, str, int, str], list[str]] = {}
    for row in model.special_tokens:
        note = "other files disagree" if row["disputed"] else ""
        files.setdefault((row["role"], row["token"], row["id"], note), []).append(row["claimed_by"])
    return [
        {"role": role, "token": token, "id": token_id, "set in": ", ".join(names), "note": note}
        for (role, token, token_id, note), names in files.items()
    ]


def _facts(model: "Overview") -> dict[str, str | None]:
    return {
        "health": model.health,
        "format": f"{model.format}, {model.algorithm}" + (f", {model.merges:,} merges" if model.merges else ""),
        "ids": f"{model.vocab_size:,}: " + ", ".join(f"{n:,} {kind}" for kind, n in model.kinds.items()),
        "embedding rows": f"{model.embedding_rows:,}" if model.embedding_rows else None,
        "spaces": None if model.exact_bytes else "tokens mark only word boundaries, which are shown as spaces",
        "duplicates": model.duplicates_summary,
        "missing bytes": model.missing_summary,
        "lost characters": model.lost_summary,
        "normalizer": model.normalizer,
        "scripts": listed([f"{script_name(script)} {n:,}" for script, n in model.scripts.items()], 6),
        "template": model.template_summary,
        "base model": model.base_model,
        "cannot encode": model.cannot_encode,
        "vocab_hash": model.vocab_hash,
    }


def _mode_options(command: Any) -> Any:
    meanings = (
        "the whole token",
        "a part of the token",
        "a regular expression (RE2)",
        "the token's bytes in hex",
    )
    for mode, meaning in reversed(list(zip(MODES, meanings, strict=True))):
        command = click.option(f"--{mode}", "mode", flag_value=mode, default=None, help=f"The text is {meaning}.")(
            command
        )
    return command


@click.command()
@click.argument("target")
@click.argument("text", required=False)
@_mode_options
@click.option("--kind", "kinds", type=click.Choice(_KINDS), multiple=True, help="Only these kinds.")
@click.option("--id", "ids", metavar="N[-M]", help="Only this id or range of ids.")
@click.option("--duplicates", is_flag=True, help="Only tokens that share their bytes with another.")
@output_options(has_limit=True)
@shared_options
def tokens(
    target: str,
    text: str | None,
    mode: Mode | None,
    kinds: tuple[str, ...],
    ids: str | None,
    duplicates: bool,
    output: Output,
) -> None:
    """List one model's tokens.

    TEXT narrows the list to the tokens that contain it.
    """
    id_range = None if ids is None else _parse_range(ids)
    search = partial(open_database().tokens, target, kinds=kinds, ids=id_range, duplicates=duplicates)
    table = search(text, mode or "substring")
    if not output.is_for_people:
        output.arrow(table)
        return
    if text and not len(table) and (meant := _meant_by(text, mode)):
        table = search(meant, mode or "substring")
    table = table.drop_columns("text")
    rows = (tuple(row.values()) for batch in table.to_batches(1000) for row in batch.to_pylist())
    output.rows(table.column_names, with_spellings(table.column_names, rows))


def _meant_by(text: str, mode: Mode | None) -> str | None:
    meant = None if mode in ("regex", "hex") else unspelled(text)
    if meant is None or not meant.replace("\n", "").replace("\t", "").isprintable():
        return None
    notice(f"no token has the text {quoted(text)}, so it is taken as a spelling of {quoted(meant)}")
    return meant


def _parse_range(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", text)
    if match is None:
        raise UsageError(f"cannot read --id {text}; write 108 or 100-120")
    return int(match[1]), int(match[2] or match[1])


@click.command()
@click.argument("text")
@_mode_options
@click.option("--model", metavar="NAME", help="Search only this stored model.")
@output_options(has_limit=True)
@shared_options
def find(text: str, mode: Mode | None, model: str | None, output: Output) -> None:
    """Find the stored models that have a token.

    The match is exact unless an option says otherwise, and a leading space counts:

    \b
        vocabdb find " hello"
        vocabdb find --hex 0a
    """
    database = open_database()
    if model is not None:
        database.require_stored(model)
    query = find_query(text, mode or "exact", model)
    if output.is_for_people:
        is_unmatched = unspelled(text) and not database.rows(f"{query} LIMIT 1")
        if is_unmatched and (meant := _meant_by(text, mode)):
            query = find_query(meant, mode or "exact", model)
        shown = f"SELECT * EXCLUDE (text) FROM ({query})"
        count = database.stream(shown, None, lambda names, rows: output.rows(names, with_spellings(names, rows)))
    else:
        count = output.query(database, query)
    if not count:
        hint = f"; try {cell_text(' ' + text)} or --substring" if mode is None else ""
        notice(f"no stored token matches {quoted(text)}{hint}")
