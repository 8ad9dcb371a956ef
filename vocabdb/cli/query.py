"""The commands `sql` and `schema`."""

import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from vocabdb.cli.common import notice, open_database, read_text, shared_options, warn_of_stale_findings
from vocabdb.cli.data import pairs
from vocabdb.cli.output import Output, output_options
from vocabdb.cli.table import wrapped
from vocabdb.errors import TargetError, UsageError, suggestion
from vocabdb.state import State
from vocabdb_data import saved_queries

if TYPE_CHECKING:
    from vocabdb.database import Database
    from vocabdb.store.catalogue import Column

# The views and columns that `recheck` renews or fills.
_RENEWED = (
    r"(?i)\b(findings|errors|warnings|notes|missing_\w+|\w+_rules|\w*duplicates|text_handling|adds_\w+|stop_ids"
    r"|tokenizer_class|model_type|max_length|dropped_bytes|lost_characters)\b"
)


@click.command()
@click.argument("query", required=False)
@click.option("--file", metavar="FILE", help="Read the query from a file.")
@click.option(
    "-p",
    "--param",
    "params",
    multiple=True,
    metavar="NAME=VALUE",
    help="A value for $NAME; a bare VALUE fills the next ?.",
)
@click.option("--data", multiple=True, metavar="NAME=FILE", callback=pairs, help="Make a file of your own a view.")
@click.option(
    "--saved",
    metavar="NAME",
    help="Run a query that is built in, or saved in the explorer. Its name also works as QUERY.",
)
@click.option("--list", "lists_saved", is_flag=True, help="List the saved queries.")
@output_options(has_limit=True)
@shared_options
def sql(
    query: str | None,
    file: str | None,
    params: tuple[str, ...],
    data: dict[str, str],
    saved: str | None,
    lists_saved: bool,
    output: Output,
) -> None:
    """Run a SELECT over the views that `vocabdb schema` lists.

    The query comes from QUERY, --file or stdin:

    \b
        vocabdb sql "SELECT * FROM duplicates WHERE model = 'gemma'"
        vocabdb sql who-else -p rule=duplicate-bytes
        vocabdb sql "SELECT sum(token_count('gemma', text)) FROM mine" --data mine=train.jsonl
    """
    if lists_saved:
        summaries = [(name, text.partition("\n")[0].removeprefix("-- ")) for name, text in _saved().items()]
        output.rows(["name", "answers"], summaries)
        return
    text = _query_text(query, file, saved)
    database = open_database()
    if re.search(_RENEWED, text):
        warn_of_stale_findings(database)
    if not output.query(database, text, _parameters(params, text), data):
        _point_out_unknown_models(database, text)
        if (saved or query) == "who-else" or re.search(r"(?i)\breleases\b", text):
            notice("no stored model answers this; `vocabdb sync --landmarks` adds about a hundred well-known ones")


def _point_out_unknown_models(database: "Database", query: str) -> None:
    """Tell the user of each model in the query that is not stored.

    A mistyped name is the commonest cause of an empty result.
    """
    for name in re.findall(r"(?i)\bmodel\s*=\s*'([^']+)'", query):
        try:
            database.require_stored(name)
        except TargetError as error:
            notice(str(error))


def _saved() -> dict[str, str]:
    """Return the built-in queries and those saved in the explorer, by name."""
    return saved_queries() | State().saved


def _query_text(query: str | None, file: str | None, saved: str | None) -> str:
    if sum(source is not None for source in (query, file, saved)) > 1:
        raise UsageError("give only one of QUERY, --file and --saved")
    queries = _saved()
    is_name = query in queries or re.fullmatch(r"[a-z]+(-[a-z]+)*", query or "")
    if name := saved or (query if is_name else None):
        if name not in queries:
            hint = suggestion(name, queries) or " `vocabdb sql --list` lists them."
            raise UsageError(f"there is no saved query named {name}.{hint}")
        return queries[name]
    if query is None and file is None and sys.stdin.isatty():
        raise UsageError('give a query, as in: vocabdb sql "SELECT * FROM models"')
    return read_text(file or "-") if query in (None, "-") else str(query)


def _parameters(params: tuple[str, ...], query: str) -> dict[str, Any] | list[Any] | None:
    """Turn the `-p` arguments into DuckDB parameters: a dict for `$name`, or else a list.

    The values stay strings, and DuckDB casts them where the query needs a number.
    """
    names = set(re.findall(r"\$([A-Za-z_]\w*)", query))
    given = [param.partition("=") for param in params]
    if names and params and all(sign for _, sign, _ in given):
        return {name: value for name, _, value in given}
    return list(params) or None


@click.command()
@click.argument("view", required=False)
@click.option("--sql", "as_sql", is_flag=True, help="Print the statements that open the store in any DuckDB client.")
@output_options()
@shared_options
def schema(view: str | None, as_sql: bool, output: Output) -> None:
    """Describe the SQL views and their columns.

    \b
        vocabdb schema --sql -o vocabdb.sql && duckdb -init vocabdb.sql
    """
    if as_sql:
        if view or not output.is_for_people:
            raise UsageError("--sql prints statements for all the views; drop the view's name and --format")
        output.lines([open_database().schema_sql()])
        return
    columns = open_database().schema(view)
    if output.is_for_people:
        output.lines([*_schema_lines(columns), *(() if view else _function_lines())])
    else:
        output.records(type(columns[0]), columns)


def _schema_lines(columns: "list[Column]") -> Iterator[str]:
    from vocabdb.store.views import public_views

    for position, column in enumerate(columns):
        if position == 0 or columns[position - 1].view != column.view:
            view = public_views()[column.view]
            yield ("\n" if position > 0 else "") + wrapped(
                view.description, click.style(view.signature, bold=True) + "  ", "  "
            )
        yield wrapped(column.description, f"  {column.column:17} " + click.style(f"{column.type:10} ", dim=True))


def _function_lines() -> Iterator[str]:
    from vocabdb.store.functions import FUNCTIONS

    yield ""
    for name, function in FUNCTIONS.items():
        signature = click.style(f"{name}(model, {function.argument})", bold=True)
        yield wrapped(f"{function.gives}. {function.description}", f"{signature}  ", "  ")
