"""Loaders that encode exactly as the vocabulary file says, with none of the changes of transformers or llama.cpp."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from packaging.version import Version

from vocabdb.encode.engines.base import library_errors
from vocabdb.loaders.emulation import Emulated
from vocabdb.loaders.protocol import Loaded, Loader, folder_of
from vocabdb_ingest import Model, Tokenizer

LIBRARY_OF = {"tokenizer.json": "tokenizers", "sentencepiece": "sentencepiece", "tiktoken": "tiktoken"}


class File(Loader):
    """The loader that encodes exactly as the vocabulary file says, using vocabdb's parsed copy of that file."""

    name = "the file"

    def load(self, model: Model) -> Emulated:
        return Emulated(self, model, model.tokenizer)


class OwnLibrary(Loader):
    """The loader that opens a vocabulary file directly in its native library: tokenizers, sentencepiece or tiktoken.

    It uses the release that is installed with vocabdb.
    """

    is_real = needs_files = True

    def __init__(self, format: str) -> None:
        self.name = LIBRARY_OF[format]
        self.version = Version(version(self.name))

    def load(self, model: Model) -> "InOwnLibrary":
        return InOwnLibrary(self, model)


@dataclass(frozen=True, eq=False)
class InOwnLibrary(Loaded):
    """A vocabulary file that is encoded directly by its native library: tokenizers, sentencepiece or tiktoken."""

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        path = folder_of(self.model) / self.model.model_files.primary.name
        read = self.model.tokenizer
        with library_errors(self.loader.name, f"refuses {path.name}"):
            return _ENCODERS[self.loader.name](path, read, texts)


def alone(model: Model, *formats: str) -> Model | None:
    """Return `model` reduced to its vocabulary file in one of `formats`, or None if it has no such file.

    The primary file is preferred. Tokens that other files add, such as those of tokenizer_config.json, are left out.
    """
    files = sorted(model.model_files.files, key=lambda file: not file.is_primary)
    file = next((file for file in files if file.tokenizer and file.format in formats), None)
    if file is None:
        return None
    named = replace(model, file=file.name)
    return named if file.is_primary and file.format == "gguf" else named.file_alone()


def _in_tokenizers(path: Path, _: Tokenizer, texts: Sequence[str]) -> list[list[int]]:
    import tokenizers

    library = tokenizers.Tokenizer.from_buffer(path.read_bytes())
    library.no_truncation()
    library.no_padding()
    if getattr(library.model, "dropout", None):
        library.model.dropout = None
    return [encoding.ids for encoding in library.encode_batch_fast(list(texts), add_special_tokens=False)]


def _in_sentencepiece(path: Path, _: Tokenizer, texts: Sequence[str]) -> list[list[int]]:
    import sentencepiece

    sentencepiece.set_min_log_level(2)  # it would print warnings
    return list(sentencepiece.SentencePieceProcessor(model_proto=path.read_bytes()).encode(list(texts)))


def _in_tiktoken(path: Path, read: Tokenizer, texts: Sequence[str]) -> list[list[int]]:
    """Encode `texts` with tiktoken and the rank file at `path`.

    A rank file has no split pattern, so that of `read`, vocabdb's parsed tokenizer, is used.
    """
    import base64

    import tiktoken

    # tiktoken's own reader would leave a copy in its cache.
    ranks = {base64.b64decode(token): int(rank) for token, rank in map(bytes.split, path.read_bytes().splitlines())}
    pattern = read.pipeline.find("Split")[0].pattern or ""
    library = tiktoken.Encoding("", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    return [library.encode_ordinary(text) for text in texts]


_ENCODERS = {"tokenizers": _in_tokenizers, "sentencepiece": _in_sentencepiece, "tiktoken": _in_tiktoken}
