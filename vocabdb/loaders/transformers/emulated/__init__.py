"""An emulation of transformers' AutoTokenizer, based on the recorded behaviour of each release's tokenizer classes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from packaging.version import Version

from vocabdb.chat.rendering import FIXED_DAY, Chat, Rendering
from vocabdb.chat.templates import Stops
from vocabdb.loaders.emulation import Emulated, render_chats
from vocabdb.loaders.protocol import PAIR, ROLES, Outcome, RefusalError, Refused, Unknown, UnknownError, unmeasured
from vocabdb.loaders.transformers.base import Options, Transformers, cleaned_up, is_for_transformers, stops_of
from vocabdb.loaders.transformers.emulated.loading import Attempt
from vocabdb.loaders.transformers.emulated.refusals import READS_EXTRA_TOKENS
from vocabdb_data.classes import MAJORS, SECOND_TEXT, TEXT, TokenizerClass, measured, release
from vocabdb_ingest import Model, SideFiles, Tokenizer

_NO_LIMIT = int(1e30)  # as transformers has it
_WITH_OWN_DECODING = ("CLIP", "Whisper", "CodeGen", "Nougat")


class EmulatedTransformers(Transformers):
    name = "transformers"

    def __init__(self, version: Version) -> None:
        self._measured = next((each for each in measured(version.major) if Version(each) == version), None)
        self.version = Version(self._measured) if self._measured else version

    def load_with(self, model: Model, change: Options) -> Outcome:
        if self._measured is None:
            ranges = "most of " + " and ".join(f"{measured(major)[-1]} to {measured(major)[0]}" for major in MAJORS)
            return unmeasured(self, ranges, self.requirement)
        files = model.model_files
        if not is_for_transformers(files):
            return Unknown(self, f"AutoTokenizer would not load {files.primary.name if files.tokenizer else 'it'}")
        sides = SideFiles(files.files)
        options = sides.tokenizer_config | change
        if self.version < READS_EXTRA_TOKENS:
            options.pop("extra_special_tokens", None)
        attempt = Attempt(files, sides.with_options(options), release(self._measured))
        try:
            tokenizer = attempt.run()
        except RefusalError as refusal:
            return Refused(self, refusal.cause)
        except UnknownError as error:
            return Unknown(self, f"{error}; `--with {self.requirement}` runs the real one")
        return InAutoTokenizer(
            self,
            model,
            tokenizer,
            attempt.class_name,
            cls=attempt.tokenizer_class,
            options=options,
            roles=attempt.roles,
            pairing=attempt.pairing,
        )


@dataclass(frozen=True, eq=False)
class InAutoTokenizer(Emulated):
    """A model as vocabdb predicts that one release of transformers would load it with AutoTokenizer."""

    loader: Transformers
    cls: TokenizerClass = field(kw_only=True)
    options: Options = field(kw_only=True)
    roles: dict[str, str] | None = field(kw_only=True)
    pairing: list[tuple[str, int]] | None = field(kw_only=True)

    @property
    def decoding_tokenizer(self) -> Tokenizer:
        """The tokenizer to decode with. The tokenizers of release 4 decodes an added token without normalizing it."""
        if self.loader.version.major > 4:
            return self.built
        return replace(self.built, pipeline=self.built.pipeline.replacing(normalizer=None))

    def decode(self, ids: Sequence[int], skips_special: bool = False) -> str | None:
        text = super().decode(ids, skips_special)
        return cleaned_up(text) if text and self._cleans_up else text

    @property
    def decodes_as_modelled(self) -> bool:  # type: ignore[override]
        """Whether `decode` is known to give the very text of this release, which some classes go on to change."""
        return self.roles is not None and not self.class_name.startswith(_WITH_OWN_DECODING)

    @property
    def _cleans_up(self) -> bool:
        is_obeyed = self.loader.version.major < 5 or self.built.algorithm != "BPE"
        return is_obeyed and bool(self.options.get("clean_up_tokenization_spaces"))

    def pair(self) -> dict[str, Any] | None:
        if self.roles is None:
            return None
        stated = self.options.get("model_input_names")
        has_types = "token_type_ids" in stated if isinstance(stated, list) else self.cls.gives_types
        has_mask = "attention_mask" in stated if isinstance(stated, list) else True
        inputs = [*["attention_mask"] * has_mask, "input_ids", *["token_type_ids"] * has_types]
        found = {"inputs": inputs, **(self._pair_by(self.built.pipeline) or self._pair_by_class())}
        return found if has_types else found | {"type_ids": None}

    def _pair_by_class(self) -> dict[str, Any]:
        if self.pairing is None:
            return {}
        runs = {name: [token_id] for name, token_id in self.built.ids_of(name for name, _ in self.pairing).items()}
        runs |= zip((TEXT, SECOND_TEXT), self.encode(PAIR), strict=True)
        items = [(token_id, kind) for name, kind in self.pairing for token_id in runs.get(name, ())]
        return {"ids": [token_id for token_id, _ in items], "type_ids": [kind for _, kind in items]}

    def special_ids(self) -> dict[str, int | None] | None:
        if self.roles is None:
            return None
        ids = self.built.ids_of(self.roles.values())
        found = {f"{role}_token": ids.get(self.roles[role]) if role in self.roles else None for role in ROLES}
        return {**found, "length": len(self.built.tokens)}

    def padding(self) -> dict[str, Any] | None:
        saved = super().padding() or {}
        padding = saved.get("saved padding") or {}
        truncation = saved.get("saved truncation") or {}
        sides = {
            "padding_side": padding.get("direction", "left" if self.cls.pads_left else "right"),
            "truncation_side": truncation.get("direction", "right"),
        }
        found = {key: self.options.get(key) or str(side).lower() for key, side in sides.items()}
        length = self.options.get("model_max_length", self.options.get("max_len"))
        return found | {"model_max_length": length if isinstance(length, int | float) else _NO_LIMIT}

    def render(self, chats: Sequence[Chat], now: datetime = FIXED_DAY) -> list[Rendering]:
        return render_chats(self.model.model_files, chats, now, self.loader.version)

    def stops(self) -> list[Stops]:
        return stops_of(self.model)


# The releases that are judged when the user names none.
PINNED = tuple(EmulatedTransformers(Version(measured(major)[0])) for major in MAJORS)
