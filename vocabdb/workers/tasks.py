"""The pure functions that workers run, on this machine or on a cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import CheckResult
from vocabdb.check.running import run_named_rules
from vocabdb.store.facts import facts_of
from vocabdb.store.packs import pack_new
from vocabdb_ingest import FetchedFolder, ModelFiles, ParsedFile, Problem, models_in, parse_folder


@dataclass(eq=False)
class Prepared:
    """One model, ready to store. `model_files` and `result` are set while the store lacks them.

    `facts` is empty if no vocabulary could be read.
    """

    facts: dict[str, Any]
    problems: tuple[Problem, ...]
    model_files: ModelFiles | None = None
    result: CheckResult | None = None


def prepare_folder(folder: FetchedFolder, rules: Sequence[str]) -> tuple[list[ParsedFile], list[tuple[str, Prepared]]]:
    """From bytes to packs and findings: the newly parsed files, and each model with its suffix."""
    files, folder = parse_folder(folder)
    models = models_in(files, folder)
    prepared = [(model_files.suffix, _prepare(model_files, rules)) for model_files in models]
    # A stray file that belongs to no model is not worth storing.
    used = {file.name for model_files in models for file in model_files.files}
    unknown = {file.name for file in folder.files if isinstance(file.content, bytes)}
    fresh = [file for file in files if file.name in used & unknown]
    pack_new(part for holders in (fresh, models) for holder in holders for part in holder.parts)
    return fresh, prepared


def _prepare(model_files: ModelFiles, rules: Sequence[str]) -> Prepared:
    if model_files.tokenizer is None:
        return Prepared({}, model_files.problems)
    for tokenizer in filter(None, (model_files.tokenizer, *(file.tokenizer for file in model_files.files))):
        tokenizer.settle()
    facts = facts_of(model_files, model_files.tokenizer)
    return Prepared(facts, model_files.problems, model_files, run_named_rules(RuleContext(model_files), rules))
