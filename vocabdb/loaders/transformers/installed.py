"""The loader that runs a real transformers in a subprocess, in the user's Python or installed on demand.

The subprocess sends back the tokenizer that AutoTokenizer built, so that vocabdb can inspect it.
"""

import importlib.util
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import msgspec
from packaging.version import Version

from vocabdb.chat.templates import Stops
from vocabdb.encode.engines import build_excerpt
from vocabdb.errors import CannotEncodeError, InputError
from vocabdb.loaders.environments import in_python, in_release
from vocabdb.loaders.process import JsonLines, find_program
from vocabdb.loaders.program import InProgram, Program, one_line
from vocabdb.loaders.protocol import PAIR, ROLES, Cause, Outcome, Refused, Setup, Unknown
from vocabdb.loaders.transformers.base import Options, Transformers, by_generate, stops_of
from vocabdb.loaders.transformers.emulated import EmulatedTransformers
from vocabdb.text import quoted
from vocabdb_data.probes import PROBES
from vocabdb_ingest import (
    GENERATION_CONFIG,
    TOKENIZER_CONFIG,
    Model,
    SideFiles,
    Tokenizer,
    read_vocabulary_file,
    template,
)

_OPERATIONS = Path(__file__).with_name("operations.py")
_HELPERS = ("sentencepiece", "protobuf", "jinja2", "tiktoken", "blobfile")  # without these it cannot read some folders


def installed(text: str, setup: Setup) -> "InstalledTransformers | None":
    lines = in_release(text, "transformers", _HELPERS, _OPERATIONS, setup)
    if lines is None and (python := _python(text)):
        lines = in_python(python, _OPERATIONS, python)
    return InstalledTransformers(lines) if lines else None


def _python(text: str) -> str | None:
    if text != "transformers":
        return find_program(text)
    return sys.executable if importlib.util.find_spec("transformers") else find_program("python3")


class InstalledTransformers(Transformers, Program):
    version: Version

    def __init__(self, lines: JsonLines) -> None:
        super().__init__(lines)
        self.name = "transformers"

    def load_with(self, model: Model, change: Options) -> Outcome:
        if not self.reads(model):
            return Unknown(self, f"the model has no file that {self} reads")
        outcome = self.opened(model, self.load_request(model) | {"change": change})
        if isinstance(outcome, Refused) and "custom code" in outcome.error:
            return Unknown(self, "its class is the model's own code, which vocabdb never runs")
        if isinstance(outcome, Refused) and not change:
            return replace(outcome, cause=self._likely_cause(model))
        return outcome

    def opened(self, model: Model, request: dict[str, Any]) -> Outcome:
        answer = self.ask(request)
        if failure := self.failure(request, answer):
            return failure
        loaded = InTransformers(
            self, model, None, answer["class"], request=request, warnings=self.warnings(answer), described=answer
        )
        try:
            return replace(loaded, built=_confirmed(_built(answer.pop("tokenizer")), loaded))
        except CannotEncodeError as error:
            return Refused(self, error=str(error))

    def _likely_cause(self, model: Model) -> Cause | None:
        """Explain why the real transformers refused `model`, by emulating this release or else the nearest one.

        Return None if the emulation does not refuse the model too.
        """
        for version in (self.version, Version(self.nearest.version)):
            outcome = EmulatedTransformers(version).load(model)
            if not isinstance(outcome, Unknown):
                return (
                    outcome.cause
                    if isinstance(outcome, Refused) and outcome.cause and outcome.cause.kind == "refused"
                    else None
                )
        return None


@lru_cache(maxsize=4)
def _built(document: str | None) -> Tokenizer | None:
    with suppress(InputError):
        return read_vocabulary_file(document.encode(), "tokenizer.json").tokenizer if document else None
    return None


def _confirmed(built: Tokenizer | None, loaded: "InTransformers") -> Tokenizer | None:
    """Return `built`, the backend tokenizer that a real transformers exported, if it reproduces that loader's ids.

    The result has the class's BOS and EOS. It is None if the ids differ, since some classes do more in Python code.
    """
    bos_and_eos = loaded.bos_and_eos()
    if built is None or bos_and_eos is None:
        return None
    if loaded.described["settings"].get("split_special_tokens"):
        layer = (msgspec.structs.replace(each, declared_in=None) if each.special else each for each in built.layer)
        built = replace(built, layer=tuple(layer))
    before, after = ([(built.name_at(i) or "", i) for i in end] for end in bos_and_eos)
    built = replace(built, pipeline=built.pipeline.replacing(post_processor=template(before, after)))
    texts = list(PROBES.values())
    with suppress(CannotEncodeError):
        is_random = built.pipeline.model.config.get("dropout")
        return built if is_random or build_excerpt(built, texts).encode_each(texts) == loaded.encode(texts) else None
    return None


@dataclass(frozen=True, eq=False)
class InTransformers(InProgram):
    """A model that a real transformers has loaded. `described` has the settings and added tokens it ended up with."""

    loader: InstalledTransformers
    described: dict[str, Any] = field(kw_only=True)

    def decode(self, ids: Sequence[int], skips_special: bool = False) -> str | None:
        return self.loader.value_in(self.ask("decode", ids=list(ids), skips_special=skips_special), "text", str)

    @cached_property
    def _conduct(self) -> dict[str, Any]:
        return self.ask("conduct", pair=PAIR, roles=ROLES)

    def pair(self) -> dict[str, Any] | None:
        return self._conduct.get("pair")

    def special_ids(self) -> dict[str, int | None] | None:
        return self._conduct.get("special_ids")

    def padding(self) -> dict[str, Any] | None:
        return self._conduct.get("padding")

    def resaved(self) -> Outcome:
        """Save the tokenizer with `save_pretrained`, load the saved copy, and return the outcome of that load."""
        return self.loader.opened(self.model, self.request | {"resaved": True})

    @cached_property
    def _generation(self) -> dict[str, Any]:
        return self.ask("stops")

    @property
    def generation_error(self) -> str | None:
        """The error that transformers raises on loading generation_config.json, or None if there is none."""
        error = self._generation.get("error")
        return one_line(error.replace(self.request["folder"], ".")) if error else None

    @property
    def generation_unsaved(self) -> str | None:
        """The error that transformers raises on saving generation_config.json again, or None if there is none."""
        return one_line(self._generation["unsaved"]) if "unsaved" in self._generation else None

    def all_warnings(self) -> tuple[str, ...]:
        return (*self.warnings, *self.loader.warnings(self._generation))

    def stops(self) -> list[Stops]:
        by_files = stops_of(self.model)
        ids = self._generation.get("ids")
        is_given = isinstance(ids, list) and all(type(each) is int for each in ids)
        return [by_generate(ids, GENERATION_CONFIG), *by_files[1:]] if is_given else by_files

    def unheeded(self) -> Iterator[tuple[str, str]]:
        """Yield (key, explanation) for each setting in tokenizer_config.json that the loaded tokenizer ignores."""
        sides = SideFiles(self.model.model_files.files)
        settings = self.described["settings"]
        roles = {f"{role}_token": special.content for role, special in sides.named_specials(TOKENIZER_CONFIG) if role}
        sided = {
            key: sides.tokenizer_config[key]
            for key in ("padding_side", "truncation_side")
            if key in sides.tokenizer_config
        }
        for key, value in (roles | sided).items():
            if value and key in settings and settings[key] != value:
                yield key, f"{key} is {quoted(str(settings[key]))}, not {quoted(str(value))}"
        for each in sides.declarations():
            loaded = self.described["added"].get(each.content)
            if each.file == TOKENIZER_CONFIG and loaded not in (None, each.id):
                yield "added_tokens_decoder", f"{quoted(each.content)} has the id {loaded}, not {each.id}"
        for role, added in zip(("bos", "eos"), self.bos_and_eos() or (), strict=False):
            stated = sides.tokenizer_config.get(f"add_{role}_token")
            if isinstance(stated, bool) and stated != bool(added):
                effect = f"adds {'no' if stated else 'a'} {role.upper()}"
                yield f"add_{role}_token", f"it {effect}, though add_{role}_token is {str(stated).lower()}"
