"""The reading of the texts whose tokens `cost` counts: plain files, and the messages and fields of data sets."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vocabdb.datasets.files import READ_ERRORS, DataFile, UnreadableError, files_at, refusal_of
from vocabdb.datasets.rows import batches_of, of_content, require_shape, rows_of
from vocabdb.datasets.selection import is_metadata, is_own_report
from vocabdb.datasets.shapes import Shapes
from vocabdb.errors import UsageError
from vocabdb.text import listed, quoted
from vocabdb_data import SAMPLE_TEXTS

_BLOCK = 1 << 20
_SPACES = [point for point in range(0x3001) if chr(point).isspace()]
_SAMPLED, _SAMPLE_LENGTH = 200, 400  # pieces of a file, and their characters


@dataclass(frozen=True)
class Text:
    """A file whose tokens `cost` counts. With `shapes` it is a data set, whose messages and fields are encoded singly.

    `characters` counts each code point, and `extra_spaces` the whitespace that follows other whitespace. `sample` has
    short pieces from all over the file.
    """

    file: DataFile
    shapes: Shapes | None = None
    characters: Counter[str] = field(default_factory=Counter)
    extra_spaces: Counter[str] = field(default_factory=Counter)
    sample: list[str] = field(default_factory=list)

    @cached_property
    def size(self) -> int:
        return sum(len(character.encode()) * count for character, count in self.characters.items())

    @cached_property
    def whole(self) -> list[str]:
        """A short file's text, or a short data set's messages and fields."""
        return [text for batch in self.fields() for text in batch] if self.shapes else ["".join(self.blocks())]

    def blocks(self) -> Iterator[str]:
        """Yield a plain file's text in blocks, with its line ends unchanged and without a byte-order mark."""
        with self.file.opened() as (stream, _):
            yield from iter(lambda: stream.read(_BLOCK), "")

    def fields(self) -> Iterator[list[str]]:
        """Yield the texts of a data set's messages and fields, in batches. An unusable row raises UnreadableError."""
        assert self.shapes
        for rows in batches_of(rows_of([self.file], self.shapes)):
            if bad := next((row for row in rows if row.problem), None):
                raise UnreadableError(
                    f"row {bad.number:,} ({bad.place}) cannot be used: {bad.problem}; `vocabdb audit` lists such rows, "
                    "and --raw counts the file as it is"
                )
            yield [text for row in rows for sample in row.samples for text in sample.texts()]


def texts_at(
    sources: Sequence[str | os.PathLike[str]], columns: Mapping[str, str], raw: bool, notify: Callable[[str], None]
) -> list[Text]:
    """Return the texts for `cost` from the files and folders in `sources`, or the built-in samples if it is empty.

    Each file is read once here, so that a bad one fails before the long work. `raw` takes a data set as plain text.
    """
    if not sources:
        files = (DataFile(path.stem.partition("-")[2], path, "text") for path in sorted(SAMPLE_TEXTS.iterdir()))
        return [_plain(file) for file in files]
    texts = []
    left_out = []
    for file in files_at(sources):
        shapes = Shapes(columns)
        is_plain = file.format == "text" or (raw and file.format != "Parquet")
        if not file.is_named and (
            file.format == "binary" or is_own_report(file.path) or (not is_plain and is_metadata(file, shapes))
        ):
            left_out.append(file.name)
            continue
        try:
            texts.append(_plain(file) if is_plain else _data_set(file, shapes, notify))
        except (UnicodeDecodeError, UnreadableError, *READ_ERRORS) as error:
            raise refusal_of(file, error) from None
    if left_out:
        notify(f"left out, as neither text nor rows: {listed(left_out, 8)}")
    if not texts:
        raise UsageError(f"{sources[0]} holds no text; name a file or a folder of them")
    return texts


def typed_text(text: str) -> Text:
    """Wrap a string that the user typed as a `Text` for `cost`, named by its first words."""
    if not text:
        raise UsageError("the text is empty; type some words")
    return _plain(DataFile(quoted(text, 20), Path(), "text", content=text.encode(errors="replace")))


def _plain(file: DataFile) -> Text:
    text = Text(file)
    _survey(text, text.blocks())
    return text


def _data_set(file: DataFile, shapes: Shapes, notify: Callable[[str], None]) -> Text:
    require_shape(file, shapes, "; --raw counts the file as it is")
    text = Text(file, shapes)
    # Fields are joined by an x, so that no run of white space spans two. Each x is then taken out of the count.
    for fields in text.fields():
        _survey(text, ["x".join(["", *fields])])
        text.characters["x"] -= len(fields)
    if unread := of_content(shapes.unread):
        notify(
            f"{file.name} is counted without its column {listed(unread)}; name it, as in --column prompt={unread[0]}"
        )
    return text


def _survey(text: Text, blocks: Iterable[str]) -> None:
    last = "x"
    for block in filter(None, blocks):
        points = np.frombuffer((last + block).encode("utf-32-le"), np.uint32)
        is_space = np.isin(points, _SPACES, kind="table")
        text.characters.update(_counted(points[1:]))
        text.extra_spaces.update(_counted(points[1:][is_space[1:] & is_space[:-1]]))
        text.sample.extend(block[start : start + _SAMPLE_LENGTH] for start in range(0, len(block), _BLOCK // 8))
        if len(text.sample) > _SAMPLED:
            del text.sample[::2]
        last = block[-1]


def _counted(points: NDArray[np.uint32]) -> dict[str, int]:
    counts = np.bincount(points)
    return {chr(point): int(counts[point]) for point in np.flatnonzero(counts)}
