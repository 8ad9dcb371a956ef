"""A tokenizer's stages (normalizer, pre-tokenizer, model and so on), in tokenizer.json's terms for every format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import msgspec

from vocabdb_ingest.errors import malformed

Component = dict[str, Any]

SECTIONS = ("normalizer", "pre_tokenizer", "model", "post_processor", "decoder", "truncation", "padding")
SEQUENCE_KEYS = {
    "normalizer": "normalizers",
    "pre_tokenizer": "pretokenizers",
    "post_processor": "processors",
    "decoder": "decoders",
}


class Stage(msgspec.Struct, frozen=True):
    """One step of a tokenizer, such as an NFC normalizer. `stage` names its section of tokenizer.json."""

    stage: str
    position: int
    type: str
    config: dict[str, Any]

    @property
    def pattern(self) -> str | None:
        """The string or regex that a Split or Replace stage matches, or None if the stage has no pattern."""
        pattern = self.config.get("pattern")
        value = next(iter(pattern.values()), None) if isinstance(pattern, dict) else None
        return value if isinstance(value, str) else None

    def component(self) -> Component:
        return {"type": self.type, **self.config} if self.type else dict(self.config)


@dataclass(frozen=True)
class Pipeline:
    """A tokenizer's stages, from normalizer to decoder, in running order and with every `Sequence` flattened."""

    stages: tuple[Stage, ...]

    @classmethod
    def of(cls, **sections: Component | Sequence[Component] | None) -> Self:
        return cls(()).replacing(**sections)

    def replacing(self, **sections: Component | Sequence[Component] | None) -> Self:
        stages: list[Stage] = []
        for section in SECTIONS:
            if section not in sections:
                stages += self.section(section)
                continue
            for position, component in enumerate(_flatten(section, sections[section])):
                config = {key: value for key, value in component.items() if key != "type"}
                stages.append(Stage(section, position, str(component.get("type", "")), config))
        return type(self)(tuple(stages))

    def section(self, name: str) -> list[Stage]:
        return [stage for stage in self.stages if stage.stage == name]

    def find(self, type_name: str, *sections: str) -> list[Stage]:
        wanted = sections or SECTIONS
        return [stage for stage in self.stages if stage.type == type_name and stage.stage in wanted]

    @property
    def model(self) -> Stage:
        return self.section("model")[0]

    def paired(self, first: list[int], second: list[int]) -> tuple[list[int], list[int]] | None:
        """Return the ids and the type ids that the post-processor makes of two texts' ids, or None if unknown."""
        stages = [stage for stage in self.section("post_processor") if stage.type != "ByteLevel"]
        try:
            parts = _pair_parts(stages[0].config, first, second) if stages else [(first, 0), (second, 1)]
        except (LookupError, TypeError):
            return None
        if len(stages) > 1:
            return None
        return [i for ids, _ in parts for i in ids], [type_id for ids, type_id in parts for _ in ids]

    def bos_and_eos(self) -> tuple[list[int], list[int]]:
        """Return two lists: the ids that the post-processor puts before a single text, and those put after it."""
        before: list[int] = []
        after: list[int] = []
        for stage in self.section("post_processor"):
            first, last = _stage_bos_and_eos(stage) or ([], [])
            before, after = first + before, after + last
        return before, after

    def has_known_bos_and_eos(self) -> bool:
        return all(_stage_bos_and_eos(stage) is not None for stage in self.section("post_processor"))


def _flatten(section: str, value: Any) -> Iterator[Component]:
    if isinstance(value, list | tuple):
        for child in value:
            yield from _flatten(section, child)
    elif isinstance(value, dict):
        children_key = SEQUENCE_KEYS.get(section)
        if children_key in value:
            yield from _flatten(section, value[children_key])
        else:
            yield value
    elif value is not None:
        raise malformed(f"`{section}` holds {type(value).__name__}, where an object belongs")


def _pair_parts(config: dict[str, Any], first: list[int], second: list[int]) -> list[tuple[list[int], int]]:
    """Return each run of ids in a pair, with its type id, under the post-processor that `config` describes."""
    if "cls" in config:
        start = [config["cls"][1], *first, config["sep"][1]]
        if "trim_offsets" in config:  # RoBERTa's
            return [([*start, config["sep"][1], *second, config["sep"][1]], 0)]
        return [(start, 0), ([*second, config["sep"][1]], 1)]
    parts = []
    for piece in config["pair"]:
        if text := piece.get("Sequence"):
            parts.append((first if text["id"] == "A" else second, text["type_id"]))
        else:
            token = piece["SpecialToken"]
            parts.append((config["special_tokens"][token["id"]]["ids"], token["type_id"]))
    return parts


def _stage_bos_and_eos(stage: Stage) -> tuple[list[int], list[int]] | None:
    """Return the ids that a post-processor puts before a text and after it, or None if `tokenizers` would refuse it.

    As in `tokenizers`, the keys of `stage` decide which kind of post-processor it is.
    """
    config = stage.config
    if not {"cls", "single"} & config.keys() and stage.type != "ByteLevel":
        return None
    try:
        if "cls" in config and "sep" in config:
            return [int(config["cls"][1])], [int(config["sep"][1])]
        sides: tuple[list[int], list[int]] = ([], [])
        side = 0
        for piece in config.get("single", ()):
            if "Sequence" in piece:
                side = 1
            else:
                sides[side].extend(map(int, config["special_tokens"][piece["SpecialToken"]["id"]]["ids"]))
    except (LookupError, TypeError, ValueError):
        return None
    return sides


def split(pattern: str, behavior: str = "Isolated", invert: bool = False) -> Component:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": invert}


def replace_stage(source: str, target: str, syntax: str = "String") -> Component:
    return {"type": "Replace", "pattern": {syntax: source}, "content": target}


def byte_level(use_regex: bool = True, add_prefix_space: bool = False) -> Component:
    flags = {"add_prefix_space": add_prefix_space, "trim_offsets": True, "use_regex": use_regex}
    return {"type": "ByteLevel", **flags}


def bert_sections(
    lowercase: bool = True, strip_accents: bool | None = None, chinese: bool = True
) -> dict[str, Component]:
    flags = {"handle_chinese_chars": chinese, "strip_accents": strip_accents, "lowercase": lowercase}
    return {
        "normalizer": {"type": "BertNormalizer", "clean_text": True, **flags},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
    }


def word_piece_sections(unknown: str) -> dict[str, Component]:
    options = {"unk_token": unknown, "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    return {
        **bert_sections(),
        "model": {"type": "WordPiece", **options},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
    }


def template(before: Sequence[tuple[str, int]], after: Sequence[tuple[str, int]]) -> Component:
    """Return a TemplateProcessing post-processor that puts the (token, id) pairs `before` and `after` around a text."""
    first, last = ([{"SpecialToken": {"id": name, "type_id": 0}} for name, _ in s] for s in (before, after))
    return {
        "type": "TemplateProcessing",
        "single": [*first, {"Sequence": {"id": "A", "type_id": 0}}, *last],
        "special_tokens": {name: {"id": name, "ids": [i], "tokens": [name]} for name, i in [*before, *after]},
    }
