"""The rows of a data set, parsed into training sequences and numbered from 1 across all its files."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import msgspec

from vocabdb.datasets.files import DataFile, UnreadableError
from vocabdb.datasets.records import Record, records_of
from vocabdb.datasets.shapes import Sample, ShapeError, Shapes, unknown_columns
from vocabdb.text import listed, quoted

_ROWS_TRIED = 100
_BATCH_CHARACTERS, _BATCH_ROWS = 500_000, 4000


class Row(msgspec.Struct):
    """One row of a data set, with the training sequences (`samples`) that it gives, or the `problem` that it has.

    `size` is its approximate length in characters, and `read` counts the bytes of all the files that are read so far.
    """

    number: int
    file: str
    line: int | None
    size: int
    read: int
    shape: str = ""
    samples: list[Sample] = []
    problem: str = ""
    quirks: list[str] = []  # the rules of `audit` that its columns break
    is_padded: bool = False  # Parquet gives each mapping the keys of all the others, as nulls

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.line}" if self.line else self.file


def require_shape(file: DataFile, shapes: Shapes, otherwise: str = "") -> None:
    """Raise UnreadableError unless the first rows of `file` have a known training format.

    `otherwise` is one more remedy, to append to that error's message.
    """
    values = [each.value for each in islice(records_of(file, shapes.columns), _ROWS_TRIED) if not each.problem]
    columns = dict.fromkeys(name for value in values if isinstance(value, dict) for name in value)
    for absent in (name for name in shapes.renamed.values() if columns and name not in columns):
        raise UnreadableError(f"it has no column {absent}, but {listed([*map(quoted, columns)], 8)}; correct --column")
    if len(values) == 1 and columns and all(isinstance(each, dict) and "0" in each for each in values[0].values()):
        raise UnreadableError('it holds columns and not rows; save it with to_json(orient="records", lines=True)')
    if values and all(isinstance(value, dict) and not shapes.knows(value) for value in values):
        hint = "name them, as in --column prompt=COLUMN --column completion=COLUMN, or --column text=COLUMN"
        raise UnreadableError(f"{unknown_columns(values[0])}; {hint}{otherwise}")


def of_content(columns: Iterable[str]) -> list[str]:
    """Return the `columns` whose names suggest that they hold part of the prompt, such as "question" or "context"."""
    return [name for name in columns if name.lower() in ("question", "context", "query", "system_prompt")]


def rows_of(files: Sequence[DataFile], shapes: Shapes) -> Iterator[Row]:
    number = before = 0
    for file in files:
        for record in records_of(file, shapes.columns):
            number += 1
            row = Row(
                number, file.name, record.line, record.size, before + record.read, is_padded=file.format == "Parquet"
            )
            yield _shaped(row, record, shapes)
        before += file.path.stat().st_size


def _shaped(row: Row, record: Record, shapes: Shapes) -> Row:
    row.problem = record.problem
    try:
        if not row.problem:
            row.shape, row.samples, row.quirks = shapes.of(record.value)
    except ShapeError as error:
        row.problem = str(error)
    return row


def batches_of(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Yield `rows` in batches that are large enough to keep every core busy and small enough to spare memory."""
    batch: list[Row] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += row.size
        if size >= _BATCH_CHARACTERS or len(batch) >= _BATCH_ROWS:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch
