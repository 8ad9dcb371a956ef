"""The columns of the views, with their types as DuckDB gives them."""

from dataclasses import dataclass

from vocabdb.errors import UsageError, suggestion
from vocabdb.store.reader import Reader
from vocabdb.views import public_views


@dataclass(frozen=True)
class Column:
    """A column of a view or table macro, as `vocabdb schema` lists it."""

    view: str
    column: str
    type: str
    description: str


def columns_of(reader: Reader, view: str | None) -> list[Column]:
    views = public_views()
    if view is not None and view not in views:
        raise UsageError(f"there is no view named {view}.{suggestion(view, views)}")
    columns = []
    for own in [views[view]] if view else views.values():
        arguments = ", ".join("''::BLOB" if own.name == "find_bytes" else "''" for _ in own.parameters)
        source = f"{own.name}({arguments})" if arguments else own.name
        for row in reader.dicts(f"DESCRIBE SELECT * FROM {source}"):
            name = row["column_name"]
            columns.append(Column(own.name, name, row["column_type"], own.describe(name)))
    return columns
