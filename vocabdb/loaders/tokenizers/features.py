"""The features of a tokenizer.json, and the releases of its readers that support them by readers.toml."""

from collections.abc import Iterator
from dataclasses import dataclass

from packaging.version import Version

from vocabdb_data.readers import json_reader
from vocabdb_ingest import LayerToken, ParsedFile, Stage, Tokenizer

_ENUMS = {
    "model": "ModelWrapper",
    "pre_tokenizer": "PyPreTokenizerTypeWrapper",
    "normalizer": "PyNormalizerTypeWrapper",
    "decoder": "PyDecoderWrapper",
    "post_processor": "PostProcessorWrapper",
}
TOKENIZERS, TRANSFORMERS_JS = "tokenizers", "transformers.js"
UNTYPED = "a model with no type"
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
    """A feature of tokenizer.json that only some releases of a reader support."""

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


def _need(feature: str, section: str, reader: str = TOKENIZERS) -> Need | None:
    facts = json_reader(reader)
    release = facts.since.get(feature) or facts.until.get(feature)
    return Need(feature, section, release, feature in facts.silent, feature in facts.until) if release else None


def _known_need(feature: str, section: str) -> Need:
    need = _need(feature, section)
    assert need
    return need


VERSION_2 = _known_need("the format version 2.0", "version")
ADDED_AGAIN = _known_need("added tokens that are also in the vocabulary", "added_tokens")
IGNORE_MERGES = _known_need("ignore_merges: true", "model")


def features_of(file: ParsedFile) -> dict[str, str]:
    """Return the features of a tokenizer.json, as readers.toml names them, each with the section that holds it."""
    assert file.tokenizer
    if file.details.version:
        return {VERSION_2.feature: VERSION_2.section}
    native = file.tokenizer.settings.native
    features: dict[str, str] = {}
    for stage in file.tokenizer.pipeline.stages:
        features |= {name: stage.stage for name in _stage_features(stage) if name not in features}
    features |= {f"a Sequence {section}": section for section in native["sequences"]}
    if native["merges_as_pairs"]:
        features["merges saved as pairs"] = "model"
    if file.details.states_type is False and file.tokenizer.algorithm != "WordLevel":
        features[UNTYPED] = "model"
    return features


def needs_of(file: ParsedFile, reader: str = TOKENIZERS) -> list[Need]:
    """Return the features of a tokenizer.json that only some releases of `reader` support, the newest first."""
    needs = filter(None, (_need(feature, section, reader) for feature, section in features_of(file).items()))
    return sorted(needs, key=lambda need: Version(need.release), reverse=True)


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


def _stage_features(stage: Stage) -> Iterator[str]:
    config = stage.config
    section = stage.stage
    yield f"the {stage.type} {section}"
    if (section, stage.type) == ("pre_tokenizer", "ByteLevel") and config.get("use_regex") is False:
        yield "ByteLevel use_regex: false"
    if section == "model" and config.get("byte_fallback"):
        yield f"{stage.type} byte_fallback"
    if section == "model" and config.get("ignore_merges"):
        yield IGNORE_MERGES.feature
    if section == "model" and config.get("dropout") == 0:
        yield "dropout: 0.0"
    if stage.type == "Metaspace":
        yield from _metaspace_features(stage)


def _metaspace_features(stage: Stage) -> Iterator[str]:
    config = stage.config
    if "add_prefix_space" not in config:
        yield "Metaspace with no add_prefix_space key"
    elif config["add_prefix_space"] is False and config.get("prepend_scheme") != "never":
        yield "Metaspace add_prefix_space: false"
    if stage.stage == "pre_tokenizer" and config.get("prepend_scheme") == "first":
        yield "Metaspace prepend_scheme: first"
    if stage.stage == "pre_tokenizer" and config.get("split") is False:
        yield "Metaspace split: false"
