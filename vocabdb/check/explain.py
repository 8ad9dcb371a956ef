"""From a pasted error to the rules that account for it."""

import re
from dataclasses import dataclass

from vocabdb.check.rules import RULE_NAMES, Rule, all_rules, rule_named

# What the command needs beyond the model, for a rule to settle the matter.
_EXTRA_ARGUMENTS = {
    "needs-newer-library": " --for tokenizers==YOUR_VERSION",
    "wrong-tokenizer": " --weights CHECKPOINT",
}


@dataclass(frozen=True)
class Explanation:
    """`matched` is the part of the pasted text that points to the rule; None if the rule was asked for."""

    rule: str
    summary: str
    explanation: str
    error_texts: tuple[str, ...]
    command: str
    matched: str | None = None


def explain(text: str | None = None) -> list[Explanation]:
    """Every rule, the one rule of that name, or the rules that a pasted error points to, likeliest first."""
    if text is None:
        return [_explanation(rule) for rule in all_rules()]
    if text.strip() in RULE_NAMES:
        return [_explanation(rule_named(text.strip()))]
    found = _matches(_without_frames(text)) or _matches(text)
    if not found and re.fullmatch(r"[a-z]+([-_][a-z]+)+", text.strip()):
        return [_explanation(rule_named(text.strip().replace("_", "-")))]  # which suggests the near names
    return [_explanation(rule, part) for rule, part in found]


def settling_command(rules: list[str]) -> str:
    extras = dict.fromkeys(_EXTRA_ARGUMENTS.get(rule, "") for rule in rules)
    return f"vocabdb check MODEL --select {','.join(rules)}{''.join(extras)}"


def _flattened(text: str) -> str:
    return " ".join(text.casefold().split())


def _without_frames(text: str) -> str:
    """The frames of a traceback and llama.cpp's list of keys hold words, such as "streaming", that say nothing."""
    text = re.sub(r"(?m)^.*\b(llama_model_loader|print_info|llm_load_print_meta):.*", "", text)
    return re.sub(r'(?m)^[ \t]*File ".*", line \d+.*\n(?:[ \t]{4,}.*\n)*', "", text)


def _matches(text: str) -> list[tuple[Rule, str]]:
    """The longest match first. Of two rules with one text, that which lists it earlier owns it more."""
    pasted, found = _flattened(text), []
    for rule in all_rules():
        if parts := [part for part in rule.error_texts if _flattened(part) in pasted]:
            found.append((rule, max(parts, key=len)))
    return sorted(found, key=lambda pair: (-len(pair[1]), pair[0].error_texts.index(pair[1])))


def _explanation(rule: Rule, matched: str | None = None) -> Explanation:
    command = settling_command([rule.name])
    return Explanation(rule.name, rule.summary, rule.explanation, rule.error_texts, command, matched)
