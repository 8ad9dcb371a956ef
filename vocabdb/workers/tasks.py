"""The pure functions that workers run, on this machine or on a cluster."""

from collections.abc import Sequence
from typing import Any

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import CheckResult
from vocabdb.check.rules import rule_named
from vocabdb.check.running import run_rules
from vocabdb_ingest.assemble.grouping import Draft
from vocabdb_ingest.assemble.model_files import assemble
from vocabdb_ingest.model.records import ModelFiles
from vocabdb_ingest.model.tokenizer import Tokenizer


def facts_of(model_files: ModelFiles, tokenizer: Tokenizer) -> dict[str, Any]:
    """The columns of `revisions` that follow from the bundle, repeated there to spare views a join."""
    return {
        "bundle_hash": model_files.key,
        "tokenizer_hash": tokenizer.key,
        "vocab_hash": tokenizer.vocabulary.key,
        "hidden_ids": tokenizer.hidden_ids,
        "format": tokenizer.format,
        "algorithm": tokenizer.algorithm,
        "vocab_size": tokenizer.size,
        "embedding_rows": model_files.embedding_rows,
        "exact_bytes": tokenizer.scheme.is_exact,
        "duplicate_groups": len(tokenizer.duplicates),
        "missing_bytes": len(tokenizer.missing_bytes),
    }


def check_context(context: RuleContext, rules: Sequence[str], model: str = "") -> CheckResult:
    return run_rules(context, [rule_named(name) for name in rules], model)


def assemble_and_check(draft: Draft, rules: Sequence[str]) -> tuple[ModelFiles, dict[str, Any], CheckResult]:
    """The draft has a vocabulary."""
    context = RuleContext(assemble(draft))
    context.tokenizer.settle()
    return context.model_files, facts_of(context.model_files, context.tokenizer), check_context(context, rules)
