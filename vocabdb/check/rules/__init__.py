"""The rules of `check`, one to a module, and the registry that loads them by name.

A rule's module has a docstring, which is the user's explanation (a one-line summary, then paragraphs); `ERROR_TEXTS`,
fragments of the error messages that the fault causes; `SYMPTOMS`, in users' own words; and `check(context)`, which
yields findings. A finding carries its repair, as an edit from `vocabdb.edits`.

Four constants are optional. `EXPLAINS` names the rules whose findings are mere consequences of this rule's error or
warning. `NO_REPAIR` says why an error or warning has no repair. `NEEDS_OPTION` is the option of `check` without which
the rule may miss its fault. `NEEDS_VOCABULARY = False` marks a rule that also runs on a lone `.jinja` file.
"""

import importlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding
from vocabdb.errors import UsageError, suggestion

# Causes before symptoms: findings of one severity are shown in this order.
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
    "template-missing",
    "template-fails",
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


_OPTIONAL: dict[str, Any] = {
    "explains": (),
    "no_repair": "",
    "needs_vocabulary": True,
    "symptoms": (),
    "needs_option": "",
}


@dataclass(frozen=True)
class Rule:
    """One rule of `check`: its name, its documentation and its `check` function, as read from the rule's module."""

    name: str
    summary: str
    explanation: str
    error_texts: tuple[str, ...]
    check: Callable[[RuleContext], Iterable[Finding]]
    explains: tuple[str, ...]
    no_repair: str
    needs_vocabulary: bool
    symptoms: tuple[str, ...]
    needs_option: str


@cache
def rule_named(name: str) -> Rule:
    if name not in RULE_NAMES:
        hint = suggestion(name, RULE_NAMES) or " `vocabdb explain` lists them."
        raise UsageError(f"there is no rule named {name}.{hint}")
    module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
    summary, _, explanation = (module.__doc__ or "").strip().partition("\n\n")
    optional = {name: getattr(module, name.upper(), default) for name, default in _OPTIONAL.items()}
    return Rule(name, summary, explanation, module.ERROR_TEXTS, module.check, **optional)


def all_rules() -> list[Rule]:
    return [rule_named(name) for name in RULE_NAMES]
