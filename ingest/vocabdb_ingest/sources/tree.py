"""Splitting a tree of files into folders, the same way for a disk and for a repo."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from vocabdb_ingest.model.file_names import MODEL_CONFIG, TEMPLATE_FOLDER
from vocabdb_ingest.sources.base import SourceFile
from vocabdb_ingest.sources.selection import is_weights_name


def files_by_folder(files: Iterable[SourceFile]) -> dict[str, list[SourceFile]]:
    """`files` are named by their paths in the tree; each result is named within its folder ("" is the root)."""
    folders: dict[str, list[SourceFile]] = defaultdict(list)
    for file in sorted(files, key=lambda file: file.name):
        folder, name = posixpath.split(file.name)
        if posixpath.basename(folder) == TEMPLATE_FOLDER:
            folder, name = posixpath.dirname(folder), f"{TEMPLATE_FOLDER}/{name}"
        folders[folder].append(replace(file, name=name))
    for folder, own in folders.items():
        # A diffusers pipeline keeps the weights for tokenizer_2/ in text_encoder_2/.
        encoder = re.sub(r"(^|/)tokenizer(_\d+)?$", r"\1text_encoder\2", folder)
        if encoder != folder and not any(file.name == MODEL_CONFIG for file in own):
            own += [f for f in folders.get(encoder, ()) if f.name == MODEL_CONFIG or is_weights_name(f.name)]
    return dict(sorted(folders.items()))
