"""The kinds of model, such as a vision model or Whisper, and what each needs of its tokenizer, from kinds.toml."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from vocabdb_data import ROOT

_SIGNS = ("model_types", "config_key", "architecture")
# By a GGUF's `pooling_type`.
GGUF_POOLING: dict[int, Literal["first", "last"]] = {2: "first", 3: "last"}


@dataclass(frozen=True)
class Kind:
    """What a model needs of its tokenizer. The defaults are those of a plain language model."""

    reads_images: bool = False  # its processor passes an image to the chat template, as a part of a message
    transcribes: bool = False  # its config mentions audio, which never passes through the token embedding
    timestamps: int = 0  # rows after `<|notimestamps|>`, for which older tokenizers have no token
    prompts_by_id: bool = False  # generate() takes its language, task and timestamp ids from generation_config.json
    scores_only: bool = False  # it takes no token ids as input, so BOS and EOS mean nothing to it
    old_ids: dict[str, int] = field(default_factory=dict)  # wrong in its first configs; its code allows for them
    pools: Literal["first", "last"] | None = None  # the token whose vector stands for the text
    reserved_positions: int | None = None  # if it has a table of positions, the rows there that no token can take
    rows_key: str = ""  # the key of config.json that sizes its embedding, if that is not `vocab_size`
    second_table: int = 0  # the rows of a second embedding table, where config.json does not state them
    unstated_rows: int = 0  # rows that its embedding has beyond `vocab_size`


@cache
def _entries() -> list[dict[str, Any]]:
    return list(tomllib.loads((ROOT / "kinds.toml").read_text(encoding="utf-8")).values())


def kind_of(config: Mapping[str, Any]) -> Kind:
    """Return the facts of all the kinds that a model is of, given its config.json.

    A model is of a kind if it has each of the entry's signs: one of the `model_types`, the `config_key`, and an
    `architecture` that matches, unless it states none.
    """
    facts: dict[str, Any] = {}
    for entry in _entries():
        if _has_signs(config, entry):
            facts |= {key: value for key, value in entry.items() if key not in _SIGNS}
    return Kind(**facts)


def _has_signs(config: Mapping[str, Any], entry: Mapping[str, Any]) -> bool:
    if "model_types" in entry and config.get("model_type") not in entry["model_types"].split():
        return False
    if "config_key" in entry and entry["config_key"] not in config:
        return False
    names = config.get("architectures")
    if "architecture" not in entry:
        return True
    if not isinstance(names, list) or not names:
        return "pools" not in entry  # a bare encoder may be pooled in any way
    return re.search(entry["architecture"], str(names[0])) is not None
