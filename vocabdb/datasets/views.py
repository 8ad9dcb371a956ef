"""The DuckDB views through which `sql --data` queries a user's data files."""

import glob
import os
import re
from collections.abc import Mapping
from itertools import islice
from typing import Any

from vocabdb.datasets.files import READ_ERRORS, DataFile, UnreadableError, files_at, refusal_of
from vocabdb.datasets.records import CUT_OFF, records_of
from vocabdb.errors import UsageError
from vocabdb.store.connection import DataView, interruptible, open_duckdb
from vocabdb.store.functions import FUNCTIONS
from vocabdb.store.search import sql_name, sql_string
from vocabdb.store.views import load_views

_LONGEST_ROW = 64_000_000  # bytes
_CSV = """header = true, skip = 0, quote = '"', escape = '"', comment = '', all_varchar = true"""
_NOT_UTF_8 = "(?i)invalid (unicode|utf-8)"  # in DuckDB's messages
_NOT_STRINGS = ("boolean", "bigint", "ubigint", "hugeint", "uhugeint", "double")


def views_of(data: Mapping[str, str | os.PathLike[str]]) -> dict[str, DataView]:
    views: dict[str, DataView] = {}
    for name, source in data.items():
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or name.lower() in (*load_views(), *FUNCTIONS, *views):
            raise UsageError(f"{name} cannot name your data; take a word of letters, digits and _ that no view has")
        if os.path.isdir(source):
            raise UsageError(f"{source} is a folder; name one file for each view")
        (file,) = files_at([source])
        path = os.path.realpath(file.path)
        try:
            _require_whole(file)
            views[name.lower()] = DataView(path, _query(file, sql_string(glob.escape(path))))
        except (UnreadableError, *READ_ERRORS) as error:
            raise refusal_of(file, error) from None
    return views


def _require_whole(file: DataFile) -> None:
    """Raise if `file` is cut off, or repeats a name in its header. DuckDB would read on without a word."""
    if not file.path.stat().st_size:
        raise UnreadableError("it is empty; fetch or save it again")
    if file.format == "CSV":
        next(records_of(file, ()), None)
    if file.format == "JSON" and any(record.problem == CUT_OFF for record in records_of(file, ())):
        raise UnreadableError(f"{CUT_OFF}; fetch it again")
    if file.is_gzip:
        with file.opened("replace") as (text, _):
            while text.read(1 << 20):
                pass


def _query(file: DataFile, path: str) -> str:
    """Return the DuckDB query that reads a data file. CSV columns are all text, so 007 stays 007."""
    options = f"hive_partitioning = false, compression = '{'gzip' if file.is_gzip else 'uncompressed'}'"
    if file.format == "Parquet":
        return f"FROM read_parquet({path}, hive_partitioning = false)"
    if file.format == "CSV":
        dialect = f"{_CSV}, delim = {sql_string(file.delimiter)}"
        return _readable(f"FROM read_csv({path}, {dialect}, max_line_size = {_LONGEST_ROW // 16}, {options})")
    if file.format == "text" and file.is_gzip:
        raise UsageError(f"{file.name} is gzipped plain text, which DuckDB cannot read; unpack it first")
    if file.format == "text":
        lines = f"(SELECT string_split_regex(ltrim(content, chr(65279)), '\\r?\\n') AS lines FROM read_text({path}))"
        return (
            f"FROM (SELECT generate_subscripts(lines, 1) AS line, unnest(lines) AS text FROM {lines}) WHERE text <> ''"
        )
    with file.opened("replace") as (text, _):  # a byte-order mark misleads DuckDB's own guess
        is_array = file.format == "JSON" and text.read(4096).lstrip().startswith("[")
    layout = "array" if is_array else "unstructured" if file.format == "JSON" else "newline_delimited"
    return _json_query(file, f"{path}, maximum_object_size = {_LONGEST_ROW}, {options}, format = '{layout}'")


def _readable(csv_query: str) -> str:
    """Return `csv_query`, or raise if DuckDB finds no table at the start of its file."""
    import duckdb

    with open_duckdb(temp_directory="") as connection:
        try:
            interruptible(connection, lambda: connection.sql(csv_query))
        except duckdb.Error as error:
            if re.search(_NOT_UTF_8, str(error)):
                raise UnreadableError("it is not UTF-8; save it as that") from None
            causes = "a row has another number of fields than the header, a quote is left open, or line ends are mixed"
            raise UnreadableError(f"it is no regular CSV: {causes}; save it again") from None
    return csv_query


def _json_query(file: DataFile, arguments: str) -> str:
    """Return the query that reads a JSON file with `arguments`, in which every JSON string stays the text that it is.

    The types are inferred from the whole file, so that a late row is not misread.
    """
    import duckdb

    inferring = f"FROM read_json({arguments}, sample_size = -1)"
    with open_duckdb(temp_directory="") as connection:
        try:
            rows = interruptible(connection, lambda: connection.sql(inferring))
            types = dict(zip(rows.columns, map(_with_strings_kept, rows.types), strict=True))
        except duckdb.Error as error:
            cause = "it is not UTF-8" if re.search(_NOT_UTF_8, str(error)) else "it is malformed JSON"
            raise UnreadableError(f"{cause}; `vocabdb audit` lists its bad rows") from None
    keys = {
        key for record in islice(records_of(file, ()), 100) if isinstance(record.value, dict) for key in record.value
    }
    if len({key.lower() for key in keys}) < len(keys):
        raise UnreadableError("two of its keys differ only in case, which SQL cannot tell apart; rename one")
    columns = ", ".join(f"{sql_string(name)}: {sql_string(kind)}" for name, kind in types.items())
    has_objects = [*types] != ["json"] or "json" in keys
    return f"FROM read_json({arguments}, columns = {{{columns}}}, records = {has_objects})"


def _with_strings_kept(kind: Any) -> str:
    """Return a DuckDB type as SQL, with VARCHAR for what DuckDB took for a date, a UUID or a value of mixed types."""
    if kind.id == "struct":
        return f"STRUCT({', '.join(f'{sql_name(name)} {_with_strings_kept(each)}' for name, each in kind.children)})"
    if kind.id == "list":
        return f"{_with_strings_kept(kind.child)}[]"
    if kind.id == "map":
        return f"MAP(VARCHAR, {_with_strings_kept(kind.value)})"
    return str(kind) if kind.id in _NOT_STRINGS else "VARCHAR"
