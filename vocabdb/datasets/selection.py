"""The choice of the files in a folder that are a data set's rows. A file that may hold rows is read, or refused."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from vocabdb.datasets.files import READ_ERRORS, DataFile, UnreadableError, described, files_at, refusal_of
from vocabdb.datasets.records import Record, records_of
from vocabdb.datasets.rows import require_shape, rows_of
from vocabdb.datasets.shapes import Sample, Shapes
from vocabdb.disk.backups import writer_of
from vocabdb.errors import UsageError
from vocabdb.loaders.emulation import render_chats
from vocabdb_ingest import Model

_ABOUT_THE_DATA = re.compile(
    r"(?i)(readme|licen[cs]e|copying|notice|citation|changelog|requirements)([._-].*)?"
    r"|.*\.(md|rst|py|ipynb|sh|js|ya?ml|toml|cfg|cff|lock|bib)"
)
_NAME_OF_A_SPLIT = re.compile(r"(?i)(train|test|val|valid|validation|dev|eval|part|shard|data)([-_.]?\d|\.json)")
# Columns that only the reports of `audit` and `cost` have together.
_OF_A_REPORT = (
    {"token", "count", "loss_count"},
    {"tokens", "longest", "loss_tokens"},
    {"model", "tokens", "bytes_per_token"},
    {"rule", "severity", "rows", "place", "example"},
)
_MOST_PASSAGES = 10_000


def data_sets(files: Sequence[DataFile], shapes: Shapes) -> tuple[list[DataFile], list[str]]:
    """Return the `files` that hold rows, and the names of the others that were found in a folder.

    Those are its README and code, a lone JSON object such as dataset_info.json, vocabdb's own reports, and plain text
    that lies beside structured rows. Any other file that cannot be read raises UsageError.
    """
    for report in (file for file in files if file.is_named and is_own_report(file.path)):
        raise UsageError(f"{report.path} is a report of vocabdb's, and no data set; leave it out")
    candidates = [file for file in files if file.is_named or not _is_beside_the_data(file, shapes)]
    if any(file.format != "text" for file in candidates):
        candidates = [file for file in candidates if file.is_named or file.format != "text"]
    if not candidates:
        raise UsageError("no data set was found there; name a JSON Lines, JSON, Parquet or CSV file")
    for file in candidates:
        try:
            require_shape(file, shapes)
        except (UnreadableError, *READ_ERRORS) as error:
            raise refusal_of(file, error) from None
    return candidates, [file.name for file in files if file not in candidates]


def _is_beside_the_data(file: DataFile, shapes: Shapes) -> bool:
    may_hold_rows = file.format != "text" and file.path.suffix != ".ipynb"
    if file.format == "binary" or (_ABOUT_THE_DATA.fullmatch(file.path.name) and not may_hold_rows):
        return True
    return is_own_report(file.path) or is_metadata(file, shapes)


def is_metadata(file: DataFile, shapes: Shapes) -> bool:
    """Return whether `file` is a .json file with one object that is no row, as dataset_info.json is."""
    if file.path.suffix.lower() != ".json" or _NAME_OF_A_SPLIT.match(file.path.name):
        return False
    records = _first_records(file, 2)
    with file.opened("replace") as (text, _):
        is_object = text.read(4096).lstrip().startswith("{")
    if not is_object or len(records) != 1 or records[0].problem:
        return False
    inner = (each[0] for each in records[0].value.values() if isinstance(each, list) and each)
    return not any(map(shapes.knows, (records[0].value, *inner)))


def is_own_report(path: Path) -> bool:
    """Return whether the file at `path` is a report of vocabdb's, judging by the record or else by its columns."""
    if (writer := writer_of(path)) and not writer.startswith("sql "):  # a query's result may well be a data set
        return True
    with suppress(UnreadableError, *READ_ERRORS):
        for record in _first_records(described(path.name, path, is_named=True), 1):
            return isinstance(record.value, dict) and any(columns <= record.value.keys() for columns in _OF_A_REPORT)
    return False


def _first_records(file: DataFile, count: int) -> list[Record]:
    with suppress(UnreadableError, *READ_ERRORS):
        return [*islice(records_of(file, ()), count)]
    return []


def passages_in(data: str | os.PathLike[str]) -> Callable[[Model], list[str]]:
    """Read a user's data for `diff --data`, and return a function that gives its rows as the texts that a model gets.

    Of many rows, an even sample is taken.
    """
    shapes = Shapes({}, False)
    samples: list[Sample] = []
    step = 1
    for position, row in enumerate(rows_of(data_sets(files_at([data]), shapes)[0], shapes)):
        if row.problem:
            raise UsageError(f"{row.place}: {row.problem}; correct or remove that row")
        if position % step == 0:
            samples += row.samples[:1]
        if len(samples) > _MOST_PASSAGES:
            samples = samples[::2]
            step *= 2
    if not samples:
        raise UsageError(f"{data} holds no rows; check the path")
    return partial(_passages_for, samples)


def _passages_for(samples: Sequence[Sample], model: Model) -> list[str]:
    """Return each sample as text: a chat in the model's template, or as its bare messages if that does not render."""
    chats = [sample.chat for sample in samples if sample.chat] if model.model_files.templates else []
    rendered = iter(render_chats(model.model_files, chats, is_cached=False) if chats else ())
    texts = [next(rendered).text if sample.chat and chats else "" for sample in samples]
    return [text or " ".join(sample.texts()) for text, sample in zip(texts, samples, strict=True)]
