"""The choice of which files in a folder to read: vocabularies, merges, configs, chat templates and weights."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from vocabdb_ingest.errors import InputError
from vocabdb_ingest.formats import HEAD_BYTES, looks_like_vocabulary
from vocabdb_ingest.model.file_names import (
    MODEL_CONFIG,
    MODELFILE,
    SIDE_FOLDERS,
    TOKENIZER_CONFIG,
    is_backup,
    is_customary,
    is_side_file,
    is_template_file,
)
from vocabdb_ingest.sources.base import Folder, SourceFile

_VOCABULARY_NAME = re.compile(
    r".*(tokenizer|tekken|vocab|bpe).*(?<!config)\.json|.*(vocab|merges).*\.txt|.*\.(tiktoken|spm|gguf|bpe)"
    r"|.*(token|piece|spm|vocab).*\.model|.*\.model\.v\d+\w*",
    re.IGNORECASE,
)
_LATER_GGUF = re.compile(r".*(mmproj.*|-(?!00001)\d{5}-of-\d{5})\.gguf", re.IGNORECASE)
_NEVER_VOCABULARY = re.compile(
    r"\..*|.*\.(safetensors|pth?|ckpt|onnx|h5|msgpack|npy|npz|py|md|ipynb|jsonl|csv|tsv|log|inp|out|parquet"
    r"|index\.json|png|jpe?g|vocab)|(trainer_state|.*_config|.*results?)\.json|(.*[_-])?(label|id)2\w+\.json"
)
# In order of preference; one kind is enough.
_WEIGHT_NAMES = tuple(
    re.compile(pattern)
    for pattern in (
        r"model(-\d+-of-\d+)?\.safetensors(\.index\.json)?",
        r"pytorch_model(-\d+-of-\d+)?\.bin(\.index\.json)?",
        r"consolidated\.safetensors",
    )
)
_ANY_WEIGHTS = re.compile(r"(?!adapter|optimizer|scheduler|training_args|rng_state).*\.(safetensors|pth|pt|bin)")


@dataclass(frozen=True)
class Selection:
    """The files of a folder that are worth reading: tokenizer files, and weights whose headers give the row count."""

    readable: list[SourceFile]  # vocabularies, merges and side files
    weights: list[SourceFile]


def should_be_vocabulary(name: str) -> bool:
    """Return whether a file's `name` suggests a vocabulary or merges file. A remote listing shows no content."""
    is_hinted = "/" not in name and not name.startswith(".") and _VOCABULARY_NAME.fullmatch(name) is not None
    return is_customary(name) or (is_hinted and not _LATER_GGUF.fullmatch(name))


def is_weights_name(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (*_WEIGHT_NAMES, _ANY_WEIGHTS))


def _vocabularies_in(folder: Folder) -> list[SourceFile]:
    """Return the files that may hold a vocabulary. A backup counts only if it was named, or if there is no other."""
    found = [file for file in folder.files if file.name == folder.named or _is_candidate(file, folder.named)]
    return [file for file in found if file.name == folder.named or not is_backup(file.name)] or found


def select_files(folder: Folder) -> Selection:
    named = [file for file in folder.files if file.name == folder.named]
    name = named[0].name if named else ""
    if name.endswith(".gguf"):
        return Selection([*named, *(file for file in folder.files if file.name == MODELFILE)], [])
    if is_template_file(name) and not is_side_file(name):
        return Selection(named, [])
    vocabularies = _vocabularies_in(folder)
    if not vocabularies:
        return Selection([file for file in folder.files if file.name == TOKENIZER_CONFIG], [])
    sides = [file for file in folder.files if is_side_file(file.name) and file not in named]
    return Selection(vocabularies + sides, weight_files(folder.files))


def _is_candidate(file: SourceFile, named: str | None) -> bool:
    if is_side_file(file.name) or _LATER_GGUF.fullmatch(file.name):
        return False
    if named is not None and not is_customary(file.name):
        # When the user names a file, a neighbour with a non-standard name matters only if it holds the merges.
        return re.search(r"merges|\.bpe$|\.codes$", file.name) is not None
    if should_be_vocabulary(file.name):
        return True
    if file.is_remote or _NEVER_VOCABULARY.fullmatch(file.name):
        return False
    try:
        return looks_like_vocabulary(file.head(HEAD_BYTES))
    except (OSError, InputError):
        return False


def weight_files(files: Sequence[SourceFile]) -> list[SourceFile]:
    for pattern in _WEIGHT_NAMES:
        if matches := [file for file in files if pattern.fullmatch(file.name)]:
            return matches
    # With several checkpoints of other names, nothing says which one goes with the tokenizer.
    others = [file for file in files if _ANY_WEIGHTS.fullmatch(file.name)]
    return others if len(others) == 1 else []


def files_by_folder(files: Iterable[SourceFile]) -> dict[str, list[SourceFile]]:
    """Group `files`, which are named by relative paths, by folder ("" is the root), and rename each within its folder.

    Files in `additional_chat_templates` and `1_Pooling` go with the folder above.
    """
    folders: dict[str, list[SourceFile]] = defaultdict(list)
    for file in sorted(files, key=lambda file: file.name):
        folder, name = posixpath.split(file.name)
        if (side := posixpath.basename(folder)) in SIDE_FOLDERS:
            folder = posixpath.dirname(folder)
            name = f"{side}/{name}"
        folders[folder].append(replace(file, name=name))
    for folder, own in folders.items():
        # A diffusers pipeline keeps the weights for tokenizer_2/ in text_encoder_2/.
        encoder = re.sub(r"(^|/)tokenizer(_\d+)?$", r"\1text_encoder\2", folder)
        if encoder != folder and not any(file.name == MODEL_CONFIG for file in own):
            own += [f for f in folders.get(encoder, ()) if f.name == MODEL_CONFIG or is_weights_name(f.name)]
    return dict(sorted(folders.items()))
