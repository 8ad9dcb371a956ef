"""The search for the input and output embedding matrices in a model's weight files."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, dequantize
from numpy.typing import NDArray

from vocabdb_ingest import limits
from vocabdb_ingest.errors import InputError, cut_off, malformed
from vocabdb_ingest.formats import gguf, gguf_header
from vocabdb_ingest.formats.gguf_writing import tensors_start
from vocabdb_ingest.formats.text import refuse_stub
from vocabdb_ingest.sources.base import SourceFile
from vocabdb_ingest.weights import (
    additional_name,
    embedding_name,
    matrices_among,
    output_name,
    safetensors,
    shards_in,
    torch_checkpoint,
)
from vocabdb_ingest.weights.safetensors import Tensor

Rows = NDArray[np.float32]
_BLOCK_VALUES = 4 << 20
_REQUESTS_AT_ONCE = 8
_CONVERT = "save the weights as safetensors in F32, F16 or BF16"


@dataclass(frozen=True)
class Matrix:
    file: SourceFile
    name: str
    tensor: Tensor

    def __len__(self) -> int:
        return self.tensor.shape[0]

    @property
    def width(self) -> int:
        return self.tensor.shape[1]

    @cached_property
    def row_bytes(self) -> int:
        block_values, block_bytes = GGML_QUANT_SIZES[GGMLQuantizationType[self.tensor.type]]
        if self.width % block_values or not self.width:
            raise malformed(f"{self.name} is {self.width} wide, which {self.tensor.type} cannot hold")
        return int(self.width // block_values * block_bytes)

    def require_readable(self) -> None:
        limits.TOKEN_COUNT.enforce(len(self))
        limits.EMBEDDING_WIDTH.enforce(self.width)
        if self.tensor.start is None:
            raise InputError("unknown-format", f"the rows of {self.name} cannot be read in place; {_CONVERT}")
        try:
            self._decoded(bytes(self.row_bytes))
        except (KeyError, NotImplementedError):
            raise InputError("unknown-format", f"{self.name} has the type {self.tensor.type}; {_CONVERT}") from None
        if self.tensor.start + len(self) * self.row_bytes > self.file.size:
            raise cut_off(f"{self.name} goes on past its end")

    def rows(self, ids: Sequence[int]) -> Rows:
        wanted, positions = np.unique(np.array(ids, np.int64), return_inverse=True)
        runs = np.split(wanted, np.flatnonzero(np.diff(wanted) > 1) + 1) if len(wanted) else []
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE if self.file.is_remote else 1) as pool:
            try:
                content = b"".join(pool.map(lambda run: self._read(int(run[0]), len(run)), runs))
            finally:
                pool.shutdown(cancel_futures=True)
        return self._decoded(content)[positions] if content else np.zeros((0, self.width), np.float32)

    def blocks(self) -> Iterator[Rows]:
        """Yield all rows of the matrix in order, as float32 arrays of about four million values each."""
        step = _BLOCK_VALUES // self.width
        for first in range(0, len(self), step):
            yield self._decoded(self._read(first, min(step, len(self) - first)))

    def _read(self, first: int, count: int) -> bytes:
        size = count * self.row_bytes
        content = self.file.read_range((self.tensor.start or 0) + first * self.row_bytes, size)
        if len(content) < size:
            raise cut_off(f"{self.name} goes on past the end of {self.file.name}")
        return content

    def _decoded(self, content: bytes) -> Rows:
        raw = np.frombuffer(content, np.uint8).reshape(-1, self.row_bytes)
        with np.errstate(all="ignore"):  # damaged weights hold any number
            return np.asarray(dequantize(raw, GGMLQuantizationType[self.tensor.type]), np.float32)


@dataclass(frozen=True)
class Embeddings:
    """A model's input and output embedding matrices.

    If they are tied, or the model has no output layer, `output` is `input`. `additional` is a second input matrix for
    the ids past the end of `input`, as in Molmo and Idefics.
    """

    input: Matrix
    output: Matrix
    additional: Matrix | None = None


def find_embeddings(files: Sequence[SourceFile]) -> Embeddings | None:
    """Return the input and output embeddings in a model's weight `files`, or None if no tensor is named like one.

    `files` are one checkpoint, or its shards with or without their index.
    """
    matrices = {matrix.name: matrix for file in _shards(files) for matrix in _matrices_in(file)}
    name = embedding_name(matrices)
    if name is None:
        return None
    first = matrices[name]
    last = matrices.get(output_name(n for n, matrix in matrices.items() if len(matrix) == len(first)) or "", first)
    additional = matrices.get(additional_name(matrices) or "")
    for matrix in filter(None, (first, last, additional)):
        with _naming(matrix.file):
            matrix.require_readable()
    return Embeddings(first, last, additional)


def _shards(files: Sequence[SourceFile]) -> Sequence[SourceFile]:
    index = next((file for file in files if file.name.endswith(".index.json")), None)
    if index is None:
        return files
    with _naming(index):
        shards = shards_in(index)
        by_name = {file.name: file for file in files}
        names = (embedding_name(shards), output_name(shards), additional_name(shards))
        wanted = dict.fromkeys(shards[name] for name in names if name)
        for name in wanted.keys() - by_name.keys():
            raise InputError("absent", f"it names the shard {name}, which is not beside it; download that")
    return [by_name[name] for name in wanted]


def _matrices_in(file: SourceFile) -> list[Matrix]:
    with _naming(file), file.open() as stream:
        head = stream.read(256)
        stream.seek(0)
        refuse_stub(head)
        if gguf.recognises(head):
            tensors = _gguf_tensors(gguf_header.read_header(stream))
        elif safetensors.recognises(head):
            tensors = safetensors.read_tensors(stream)
        elif torch_checkpoint.recognises(head):
            tensors = torch_checkpoint.read_tensors(
                stream, lambda name: any(find([name]) for find in (embedding_name, output_name, additional_name))
            )
        else:
            raise InputError("unknown-format", "this is no safetensors, GGUF or PyTorch file; name the weights")
    return [Matrix(file, name, tensor) for name, tensor in matrices_among(tensors).items()]


def _gguf_tensors(header: gguf_header.Header) -> dict[str, Tensor]:
    names = {int(each): each.name for each in GGMLQuantizationType}
    order = "" if header.order == "<" else "big-endian "
    start = tensors_start(header)
    return {
        name: Tensor(header.shapes[name][::-1], order + names.get(number, str(number)), start + offset)
        for name, (number, offset) in header.places.items()
    }


@contextmanager
def _naming(file: SourceFile) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(error.reason, f"{file.name}: {error}") from error
    except OSError as error:
        raise InputError("unreadable", f"{file.name}: {error.strerror}; check the path") from error
