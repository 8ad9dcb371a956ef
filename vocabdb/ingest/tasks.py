"""The tasks that worker processes run, locally or on a cluster: pure functions that parse and check models."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from vocabdb.chat.rendering import JINJA_SANDBOXES
from vocabdb.check.context import CheckOptions, RuleContext
from vocabdb.check.findings import CheckResult
from vocabdb.check.rules import RULE_NAMES, all_rules
from vocabdb.check.running import run_named_rules
from vocabdb.ingest.handling import handling_of
from vocabdb.store.facts import facts_of
from vocabdb.store.packs import pack_new
from vocabdb_ingest import FetchedFolder, ModelFiles, ParsedFile, Problem, models_in, parse_folder

all_rules()  # imported with this module, so that forked workers share them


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
