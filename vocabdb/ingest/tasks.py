"""The tasks that worker processes run, locally or on a cluster: pure functions that parse and check models."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from vocabdb.chat.rendering import JINJA_SANDBOXES
from vocabdb.chat.traits import template_traits
from vocabdb.check.context import CheckOptions, RuleContext
from vocabdb.check.findings import CheckResult
from vocabdb.check.rules import RULE_NAMES, all_rules
from vocabdb.check.running import run_named_rules
from vocabdb.encode.missing import duplicate_kinds, missing_in
from vocabdb.encode.normalizers import derived_map
from vocabdb.inspect.excerpted import recipe_for
from vocabdb.loaders.default import DefaultLoader, stop_ids_of
from vocabdb.loaders.protocol import Loaded
from vocabdb.loaders.readers import readers_of
from vocabdb.loaders.transformers.emulated import PINNED
from vocabdb.store.facts import facts_of
from vocabdb.store.parquet import pack_new
from vocabdb_ingest import MODEL_CONFIG, FetchedFolder, ModelFiles, ParsedFile, Problem, models_in, parse_folder

all_rules()  # imported with this module, so that forked workers share them
_NO_LIMIT = 1 << 53  # transformers writes 1e30 for none


def warm_up() -> None:
    """Prepare a new worker process for its first task."""
    JINJA_SANDBOXES.warm_up()


@dataclass(eq=False)
class Prepared:
    """A parsed and checked model, ready to store. `model_files` and `result` are None once they have been saved.

    `facts` has the model's columns of the `revisions` table, and is empty if no vocabulary could be read.
    """

    facts: dict[str, Any]
    problems: tuple[Problem, ...]
    model_files: ModelFiles | None = None
    result: CheckResult | None = None
    traits: dict[str, Any] = field(default_factory=dict)  # its row of `handlings`
    is_deep: bool = False


def prepare_folder(
    folder: FetchedFolder, rules: Sequence[str], is_deep: bool
) -> tuple[list[ParsedFile], list[tuple[str, Prepared]]]:
    """Parse and check the models in `folder`, and encode their new vocabularies and merges as Parquet.

    It returns the newly parsed files, and each model with the suffix that its name adds to the folder's.
    """
    files, folder = parse_folder(folder)
    models = models_in(files, folder)
    prepared = [(model_files.suffix, _prepare(model_files, rules, is_deep)) for model_files in models]
    # A stray file that belongs to no model is not worth storing.
    used = {file.name for model_files in models for file in model_files.files}
    unknown = {file.name for file in folder.files if isinstance(file.content, bytes)}
    fresh = [file for file in files if file.name in used & unknown]
    pack_new(part for holders in (fresh, models) for holder in holders for part in holder.parts)
    return fresh, prepared


def _prepare(model_files: ModelFiles, rules: Sequence[str], is_deep: bool) -> Prepared:
    if model_files.tokenizer is None:
        return Prepared({}, model_files.problems)
    for tokenizer in filter(None, (model_files.tokenizer, *(file.tokenizer for file in model_files.files))):
        tokenizer.settle()
    facts = facts_of(model_files, model_files.tokenizer)
    result, traits = check_and_try(RuleContext(model_files, CheckOptions(is_deep=is_deep)), rules)
    return Prepared(facts, model_files.problems, model_files, result, traits, is_deep)


def check_and_try(context: RuleContext, rules: Sequence[str]) -> tuple[CheckResult, dict[str, Any]]:
    """Run `rules` on a model, and return the result with the model's text handling and chat template properties.

    With no `rules`, no tokenizer library runs on the model: that is how one that crashes a library is stored.
    """
    result = run_named_rules(context, rules)
    if not rules or result.crashed:
        return result, {"templates": []}
    return result, handling_of(context)


def findings_and_handling(model_files: ModelFiles) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Check `model_files`, and return the findings and the row of `handlings` as `ingest` would store them."""
    result, handling = check_and_try(RuleContext(model_files), RULE_NAMES)
    return [*map(vars, result.findings)], handling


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
        "readers": [*map(vars, readers_of(context.model, context.transformers.outcome))],
    }


def _settings(context: RuleContext) -> dict[str, Any]:
    model_files = context.model_files
    config = context.sides.tokenizer_config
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
