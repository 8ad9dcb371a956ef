"""Declares vocabdb's SQL functions, such as `encode`, to DuckDB. A callback does the tokenising."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Column = Any  # an Arrow array
# The callback takes the SQL function's name, a column of model names and a column of arguments.
Tokenise = Callable[[str, Column, Column], Column]


@dataclass(frozen=True)
class Function:
    """The signature and description of one of vocabdb's SQL functions, such as `encode(model, text)`.

    `built_in` lists the signatures of DuckDB's own function of the same name, which keep working.
    """

    argument: str
    takes: str
    gives: str
    description: str
    built_in: tuple[str, ...] = ()


FUNCTIONS = {
    "encode": Function("text", "VARCHAR", "INTEGER[]", "The ids of a text, with no BOS or EOS.", ("value",)),
    "decode": Function(
        "ids",
        "BIGINT[]",
        "VARCHAR",
        "The text of ids. One that has no token is left out.",
        ("value", "value BLOB, mode VARCHAR"),
    ),
    "token_count": Function("text", "VARCHAR", "INTEGER", "The number of ids that `encode` gives."),
    "normalize": Function("text", "VARCHAR", "VARCHAR", "A text as the model's normalizer leaves it."),
    "parts": Function("id", "BIGINT", "INTEGER[]", "The two ids that BPE last joins to make a token; NULL if none."),
}


def define(connection: "DuckDBPyConnection", name: str, tokenise: Tokenise) -> None:
    function = FUNCTIONS[name]
    options: dict[str, Any] = {"type": "arrow", "null_handling": "special"}
    types: list[Any] = ["VARCHAR", function.takes]
    connection.create_function(f"_{name}", lambda a, b: tokenise(name, a, b), types, function.gives, **options)
    own = [
        f"({form}) AS system.main.{name}({form.replace(' BLOB', '').replace(' VARCHAR', '')})"
        for form in function.built_in
    ]
    ours = f"(model VARCHAR, {function.argument} {function.takes}) AS _{name}(model, {function.argument})"
    connection.execute(f"CREATE MACRO {name}{', '.join([*own, ours])}")
