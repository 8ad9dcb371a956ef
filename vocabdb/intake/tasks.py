"""The pure functions that workers run, on this machine or on a cluster."""

from collections.abc import Sequence
from typing import Any

from vocabdb.findings import Check
from vocabdb.rules import rule_named
from vocabdb.rules._run import run_rules
from vocabdb.rules._subject import Subject
from vocabdb.store.save import bundle_facts
from vocabdb_ingest.assemble import assemble
from vocabdb_ingest.drafts import Draft
from vocabdb_ingest.records import Bundle


def check_subject(subject: Subject, rules: Sequence[str], model: str = "") -> Check:
    return run_rules(subject, [rule_named(name) for name in rules], model)


def assemble_and_check(draft: Draft, rules: Sequence[str]) -> tuple[Bundle, dict[str, Any], Check]:
    """The draft has a vocabulary."""
    subject = Subject(assemble(draft))
    return subject.bundle, bundle_facts(subject.bundle, subject.tokenizer), check_subject(subject, rules)
