"""The lookup of a checkpoint's embedding tensor and its number of rows, from file headers alone."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import IO

from vocabdb_ingest import limits
from vocabdb_ingest.errors import InputError, SourceError, malformed
from vocabdb_ingest.formats import gguf, gguf_header
from vocabdb_ingest.formats.text import parse_json, refuse_stub
from vocabdb_ingest.model.records import Details, Problem
from vocabdb_ingest.sources.base import SourceFile
from vocabdb_ingest.weights import safetensors, torch_checkpoint
from vocabdb_ingest.weights.safetensors import Tensor

# In order of trust. An output layer has the same rows, and stands in where there is no embedding.
_EMBEDDING_NAMES = (
    *("embed_text_tokens", "input_embeds_layer"),  # speech models, whose other tables hold audio codes
    *(
        "token_embd",
        "embed_tokens",
        "wte",
        "word_embeddings",
        "shared",
        "tok_embeddings",
        "token_embedding",
        "embed_in",
    ),
    *("emb", "embeddings", "embedding", "tokens_embed", "word_embedding", "embed", "lm_head", "head"),
)
_NOT_TEXT = re.compile(
    r"vision|visual|audio|talker|speech|code_predictor|depth|coarse|fine_acoustics|codec|quantiz|vqmodel|pos"
)
_OUTPUT = re.compile(r"((.+\.)?(lm_head|embed_out|proj_out|output_layer|predictions\.decoder)|head|output)\.weight")
_ADAPTED = re.compile(r"\.(modules_to_save|base_layer|original_module)(\.default)?")
_MAX_FILES_TRIED = 3
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")

Remember = Callable[[SourceFile, Callable[[], Details]], Details]


class OverLimitWeightsError(InputError):
    """The error for a weights file whose header exceeds one of the size limits in `limits`. It names the file."""

    def __init__(self, file: str, refusal: InputError) -> None:
        super().__init__(refusal.reason, f"{file}: {refusal}")
        self.problem = Problem(file, refusal.reason, refusal.message)


def embedding_name(names: Collection[str]) -> str | None:
    ranked = [
        (_EMBEDDING_NAMES.index(parts[-2]), len(name), name)
        for name in names
        if len(parts := name.split(".")) >= 2 and parts[-1] == "weight" and parts[-2] in _EMBEDDING_NAMES
        if not _NOT_TEXT.search(name)
    ]
    return min(ranked)[2] if ranked else next((name for name in names if name.endswith("wte.embedding")), None)


def additional_name(names: Iterable[str]) -> str | None:
    """Return the name of a second input-embedding tensor among the tensor `names`, or None if there is none.

    Molmo and Idefics keep the rows of their added tokens in a second tensor.
    """
    return next((name for name in names if name.endswith((".new_embedding", ".additional_embedding.weight"))), None)


def adapter_rows(files: Sequence[SourceFile]) -> tuple[int | None, str] | None:
    """Return the row count of the embedding that a PEFT adapter saved or tuned, and the name of the adapter's file.

    The count is None if the adapter has no embedding. The whole result is None if `files` hold no readable adapter.
    """
    for file in (each for each in files if each.name in ADAPTER_WEIGHTS):
        with suppress(InputError, OSError), file.open() as stream:
            reader = safetensors if file.name.endswith(".safetensors") else torch_checkpoint
            tensors = matrices_among(reader.read_tensors(stream))
            rows = {_ADAPTED.sub("", name): each.shape[0] for name, each in tensors.items()}
            rows |= {
                name.replace("lora_embedding_A", "weight"): tensors[name].shape[1]
                for name in tensors
                if name.endswith("lora_embedding_A")
            }
            return rows.get(embedding_name(rows) or ""), file.name
    return None


def output_name(names: Iterable[str]) -> str | None:
    return min(filter(_OUTPUT.fullmatch, (name for name in names if not _NOT_TEXT.search(name))), key=len, default=None)


def read_embedding_rows(stream: IO[bytes]) -> int | None:
    """Return the number of embedding rows in a safetensors, GGUF or PyTorch file, or None if it has no embedding."""
    head = stream.read(256)
    stream.seek(0)
    refuse_stub(head)
    if gguf.recognises(head):
        return gguf.embedding_rows(gguf_header.read_header(stream))
    reader = next((module for module in (safetensors, torch_checkpoint) if module.recognises(head)), None)
    if reader is None:
        raise InputError("unknown-format", "this is no safetensors, GGUF or PyTorch file; give --rows instead")
    tensors = matrices_among(reader.read_tensors(stream))
    name = embedding_name(tensors)
    second = additional_name(tensors)
    return tensors[name].shape[0] + (tensors[second].shape[0] if second else 0) if name else None


def matrices_among(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: each for name, each in tensors.items() if len(each.shape) == 2 and 0 < each.shape[0] < 2**31}


def find_embedding_rows(files: Sequence[SourceFile], remember: Remember) -> tuple[int, str] | None:
    """Return the number of embedding rows in the weight `files` and the name of the file that has them, or None.

    Unreadable weights give None, since they are no fault of the tokenizer. A header over a size limit raises
    OverLimitWeightsError. `remember` caches what is read from each file.
    """
    try:
        index = next((file for file in files if file.name.endswith(".index.json")), None)
        shard = index and remember(index, partial(_shard_with_embedding, index)).text
        candidates = [file for file in files if file.name == shard] or [f for f in files if f is not index]
        for file in candidates[:_MAX_FILES_TRIED]:
            if rows := remember(file, partial(_measure, file)).embedding_rows:
                return rows, file.name
    except (SourceError, OverLimitWeightsError):
        raise
    except (InputError, OSError):
        pass
    return None


def _measure(file: SourceFile) -> Details:
    try:
        with file.open() as stream:
            return Details(embedding_rows=read_embedding_rows(stream))
    except InputError as error:
        if error.reason == limits.OVER_LIMIT:
            raise OverLimitWeightsError(file.name, error) from error
        raise


def _shard_with_embedding(index: SourceFile) -> Details:
    shards = shards_in(index)
    name = embedding_name(shards)
    return Details(text=shards[name] if name else None)


def shards_in(index: SourceFile) -> dict[str, str]:
    """Return the `weight_map` of a checkpoint's `.index.json`: the name of the shard that holds each tensor."""
    limits.SIDE_FILE_BYTES.enforce(index.size)
    document = parse_json(index.read())
    shards = document.get("weight_map") if isinstance(document, dict) else None
    if not isinstance(shards, dict):
        raise malformed("the index has no `weight_map`")
    return {name: str(file) for name, file in shards.items()}
