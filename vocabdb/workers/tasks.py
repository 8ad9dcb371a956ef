"""The pure functions that workers run, on this machine or on a cluster."""

from collections.abc import Sequence
from typing import Any

from vocabdb.check.context import Subject
from vocabdb.check.findings import Check
from vocabdb.check.rules import rule_named
from vocabdb.check.running import run_rules
from vocabdb_ingest.assemble.grouping import Draft
from vocabdb_ingest.assemble.model_files import assemble
from vocabdb_ingest.model.records import Bundle
from vocabdb_ingest.model.tokenizer import Tokenizer


def bundle_facts(bundle: Bundle, tokenizer: Tokenizer) -> dict[str, Any]:
    """The columns of `revisions` that follow from the bundle, repeated there to spare views a join."""
    return {
        "bundle_hash": bundle.key,
        "tokenizer_hash": tokenizer.key,
        "vocab_hash": tokenizer.vocabulary.key,
        "hidden_ids": tokenizer.hidden_ids,
        "format": tokenizer.format,
        "algorithm": tokenizer.algorithm,
        "vocab_size": tokenizer.size,
        "embedding_rows": bundle.embedding_rows,
        "exact_bytes": tokenizer.scheme.is_exact,
        "duplicate_groups": len(tokenizer.duplicates),
        "missing_bytes": len(tokenizer.missing_bytes),
    }


def check_subject(subject: Subject, rules: Sequence[str], model: str = "") -> Check:
    return run_rules(subject, [rule_named(name) for name in rules], model)


def assemble_and_check(draft: Draft, rules: Sequence[str]) -> tuple[Bundle, dict[str, Any], Check]:
    """The draft has a vocabulary."""
    subject = Subject(assemble(draft))
    subject.tokenizer.settle()
    return subject.bundle, bundle_facts(subject.bundle, subject.tokenizer), check_subject(subject, rules)
