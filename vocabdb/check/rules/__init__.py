"""The list of all rules. Those of `check` lie in a folder for each subject, and those of `audit` in `in_data.py`."""

import importlib
import pkgutil
from functools import cache

from vocabdb.check.rule import Rule
from vocabdb.errors import UsageError, suggestion

# The rules of `check`, in the order in which findings of one severity are shown: causes before symptoms.
RULE_NAMES = (
    "reaches-into-python",
    "stub-file",
    "needs-newer-library",
    "does-not-load",
    "spelling-contradicts-pipeline",
    "wrong-tokenizer",
    "differs-from-base",
    "leading-space-mismatch",
    "files-disagree",
    "added-token-renumbered",
    "broken-merge",
    "missing-unk",
    "encoding-fails",
    "repeated-token",
    "id-gap",
    "tokens-without-rows",
    "adapter-rows-differ",
    "rows-without-tokens",
    "untrained-token",
    "added-beyond-sentencepiece",
    "generation-config-refused",
    "generation-ids-missing",
    "template-missing",
    "template-fails",
    "template-lacks-image",
    "hidden-instruction",
    "special-id-mismatch",
    "stop-token-undeclared",
    "stops-before-answer",
    "template-marker-split",
    "template-copies-differ",
    "template-lacks-prompt",
    "template-drops-message",
    "template-doubles-marker",
    "template-lacks-tools",
    "tool-text-garbled",
    "template-crashes",
    "template-refuses",
    "tool-arguments-shape",
    "template-garbles-shape",
    "wrapping-mismatch",
    "pooled-token-missing",
    "config-overrides-file",
    "class-contradicts-file",
    "split-rule-differs",
    "loaders-disagree",
    "prompt-differs",
    "changed-by-saving",
    "text-not-preserved",
    "duplicate-bytes",
    "missing-bytes",
    "added-token-unmatched",
    "added-token-garbled",
    "word-marked-special",
    "saved-dropout",
    "saved-truncation",
    "max-length-past-positions",
    "lossy-cleanup",
    "unreachable-token",
    "lone-token-loses-space",
    "marker-swallows-space",
    "double-bos",
    "template-drops-role",
    "history-rewritten",
    "prompt-leaves-open",
    "assistant-mask",
    "eos-not-in-chat",
    "pad-is-eos",
    "generation-limited",
    "false-regex-warning",
    "loader-warns",
    "not-checked",
)


@cache
def every_rule() -> dict[str, Rule]:
    """Return every rule by its name: first those of `check`, and then those that only `audit` has."""
    from vocabdb.check.rules.in_data import IN_DATA

    modules = [importlib.import_module(each.name) for each in pkgutil.walk_packages(__path__, f"{__name__}.")]
    declared = {each.name: each for module in modules for each in vars(module).values() if isinstance(each, Rule)}
    rules = {name: declared[name] for name in sorted(declared, key=RULE_NAMES.index)}
    return rules | {name: wording.as_rule(name) for name, wording in IN_DATA.items() if name not in rules}


def rule_named(name: str) -> Rule:
    if name not in every_rule():
        hint = suggestion(name, every_rule()) or " `vocabdb explain` lists them."
        raise UsageError(f"there is no rule named {name}.{hint}")
    return every_rule()[name]


def rule_of_check(name: str) -> Rule:
    rule = rule_named(name)
    if rule.check is None:
        raise UsageError(f"{name} is a fault of a data set, and not of a model; `vocabdb audit` looks for it")
    return rule


def all_rules() -> list[Rule]:
    """Return the rules of `check`."""
    return [rule for rule in every_rule().values() if rule.check]
