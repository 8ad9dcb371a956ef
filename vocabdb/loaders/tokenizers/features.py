"""The features of tokenizer.json, each with the first release of the tokenizers library that supports it."""

from collections.abc import Iterator
from dataclasses import dataclass

from packaging.version import Version

from vocabdb_ingest import LayerToken, Stage, Tokenizer

_ENUMS = {
    "model": "ModelWrapper",
    "pre_tokenizer": "PyPreTokenizerTypeWrapper",
    "normalizer": "PyNormalizerTypeWrapper",
    "decoder": "PyDecoderWrapper",
    "post_processor": "PostProcessorWrapper",
}
_FIRST_RELEASE = {
    ("model", "Unigram"): "0.9.0",
    ("post_processor", "TemplateProcessing"): "0.9.0",
    ("normalizer", "Precompiled"): "0.9.0",
    ("normalizer", "Replace"): "0.9.0",
    ("pre_tokenizer", "Digits"): "0.9.0",
    ("pre_tokenizer", "Split"): "0.10.0",
    ("normalizer", "Prepend"): "0.13.3",
    **{("decoder", name): "0.13.3" for name in ("Fuse", "Strip", "Replace", "ByteFallback")},
    ("normalizer", "ByteLevel"): "0.20.0",
    ("pre_tokenizer", "FixedLength"): "0.21.2",
}
_FIRST_SEQUENCE = {"pre_tokenizer": "0.9.0", "decoder": "0.13.0", "post_processor": "0.13.0"}
# transformers releases below the first version accept only tokenizers releases below the second.
_TRANSFORMERS_CAPS = (
    ("4.34", "0.14"),
    ("4.35.2", "0.15"),
    ("4.40", "0.19"),
    ("4.45", "0.20"),
    ("4.47", "0.21"),
)


@dataclass(frozen=True)
class Need:
    """A feature of tokenizer.json that only some releases of the tokenizers library support."""

    feature: str
    section: str
    release: str  # the first that reads the feature; with `is_upper_bound`, the first that does not
    is_silent: bool = False  # other releases load the file, ignore the feature, and give other ids
    is_upper_bound: bool = False

    def fails_under(self, version: Version) -> bool:
        return (version >= Version(self.release)) == self.is_upper_bound

    @property
    def symptom(self) -> str:
        if self.is_silent:
            return "loads the file but silently ignores that, so ids can be wrong"
        if self.is_upper_bound:
            return "fails to load it"
        if self == VERSION_2:
            return 'fails with "expected `,` or `}`" or "Unknown tokenizer version"'
        return f'fails with "data did not match any variant of untagged enum {_ENUMS[self.section]}"'


VERSION_2 = Need("the format version 2.0", "version", "1.0.0")
ADDED_AGAIN = Need("added tokens that are also in the vocabulary", "added_tokens", "0.14.0", is_silent=True)
IGNORE_MERGES = Need("ignore_merges: true", "model", "0.19.1", is_silent=True)


def needs_of(tokenizer: Tokenizer) -> list[Need]:
    """Return the features of this tokenizer.json that only some releases of tokenizers support, the newest first."""
    native = tokenizer.settings.native
    needs = [need for stage in tokenizer.pipeline.stages for need in _stage_needs(stage)]
    needs += [Need(f"a Sequence {s}", s, _FIRST_SEQUENCE[s]) for s in native["sequences"] if s in _FIRST_SEQUENCE]
    if native["merges_as_pairs"]:
        needs.append(Need("merges saved as pairs", "model", "0.20.0"))
    return sorted(dict.fromkeys(needs), key=lambda need: Version(need.release), reverse=True)


def fails_in_transformers(need: Need, version: Version) -> bool:
    """Return whether the feature `need` fails in the newest tokenizers that this `version` of transformers accepts."""
    cap = next((cap for below, cap in _TRANSFORMERS_CAPS if version < Version(below)), None)
    if need.is_upper_bound:
        return cap is None or Version(cap) > Version(need.release)
    return cap is not None and Version(cap) <= Version(need.release)


def entries_added_again(tokenizer: Tokenizer) -> list[LayerToken]:
    """Return the non-special added tokens that are also in the base vocabulary.

    Releases of tokenizers before 0.14 do not match these as added tokens.
    """
    return [token for token in tokenizer.added_tokens if token.in_model and not token.special]


def _stage_needs(stage: Stage) -> Iterator[Need]:
    config = stage.config
    section = stage.stage
    if release := _FIRST_RELEASE.get((section, stage.type)):
        yield Need(f"the {stage.type} {section}", section, release)
    if (section, stage.type) == ("pre_tokenizer", "ByteLevel") and config.get("use_regex") is False:
        yield Need("ByteLevel use_regex: false", section, "0.12.0", is_silent=True)
    if section == "model" and config.get("byte_fallback"):
        release = "0.14.0" if stage.type == "Unigram" else "0.13.3"
        yield Need(f"{stage.type} byte_fallback", section, release, is_silent=True)
    if section == "model" and config.get("ignore_merges"):
        yield IGNORE_MERGES
    if section == "model" and config.get("dropout") == 0:
        yield Need("dropout: 0.0", section, "0.20.0")
    if stage.type == "Metaspace":
        yield from _metaspace_needs(stage)


def _metaspace_needs(stage: Stage) -> Iterator[Need]:
    config = stage.config
    section = stage.stage
    if "add_prefix_space" not in config:
        yield Need("Metaspace with no add_prefix_space key", section, "0.19.0")
    elif config["add_prefix_space"] is False and config.get("prepend_scheme") != "never":
        yield Need("Metaspace add_prefix_space: false", section, "0.19.0", is_upper_bound=True)
    if section == "pre_tokenizer" and config.get("prepend_scheme") == "first":
        yield Need("Metaspace prepend_scheme: first", section, "0.15.0", is_silent=True)
    if section == "pre_tokenizer" and config.get("split") is False:
        yield Need("Metaspace split: false", section, "0.19.0", is_silent=True)
