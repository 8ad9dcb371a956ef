"""A model's row of the table `handlings`: what its tokenizer and its templates do, found by running them."""

from typing import Any

from vocabdb.chat.traits import template_traits
from vocabdb.check.context import RuleContext
from vocabdb.encode.duplicates import duplicate_kinds
from vocabdb.encode.missing import missing_in
from vocabdb.encode.normalizers import derived_map
from vocabdb.inspect.excerpted import recipe_for
from vocabdb.loaders.default import DefaultLoader, stop_ids_of
from vocabdb.loaders.protocol import Loaded
from vocabdb.loaders.transformers.emulated import PINNED
from vocabdb_ingest import MODEL_CONFIG

_NO_LIMIT = 1 << 53  # transformers writes 1e30 for none


def handling_of(context: RuleContext) -> dict[str, Any]:
    """Return the row, and under `derived_map` the key and the content from which the normalizer's rules are derived."""
    loaded = DefaultLoader().load(context.model, context.transformers.outcome)
    own = context.tokenizer
    missing = missing_in(own, loaded.overruling)
    derived = derived_map(loaded.normalizing_tokenizer)
    before, after = loaded.bos_and_eos()
    return {
        **vars(loaded.traits()),
        **_settings(context),
        "templates": [*map(vars, template_traits(context.model_files))],
        "adds_bos": bool(before),
        "adds_eos": bool(after),
        "stop_ids": stop_ids_of(context.model),
        "duplicate_kinds": duplicate_kinds(own),
        "byte_effects": missing and [missing.bytes[byte] for byte in own.missing_bytes],
        "lost_characters": missing and [{"character": c, "effect": effect} for c, effect in missing.characters.items()],
        "derived_hash": derived and derived[0],
        "derived_map": derived,
        "recipe": recipe_for(loaded),
    }


def _settings(context: RuleContext) -> dict[str, Any]:
    model_files, config = context.model_files, context.sides.tokenizer_config
    model_type = context.sides.document(MODEL_CONFIG).get("model_type")
    model_type = model_type if isinstance(model_type, str) else model_files.primary.details.architecture
    tokenizer_class = model_files.config.tokenizer_class
    if tokenizer_class is None and model_files.config.model_type:
        newest = context.transformers.outcome(PINNED[-1])
        tokenizer_class = newest.class_name if isinstance(newest, Loaded) else None
    length = config.get("model_max_length", config.get("max_len"))
    max_length = int(length) if isinstance(length, int | float) and 0 < length < _NO_LIMIT else None
    return {
        "model_type": model_type,
        "tokenizer_class": tokenizer_class,
        "max_length": max_length,
    }
