"""Draws a text before and after a model's normalizer, with the rules that fired."""

import unicodedata
from collections.abc import Iterator
from difflib import SequenceMatcher

from textual.content import Content

from vocabdb.inspect.normalizing import Normalization, Rewrite
from vocabdb.text import quoted
from vocabdb_tui.screens.model.token_detail import code_point
from vocabdb_tui.text import HEADING, MUTED, steady, styled

_GONE = "underline $text-error on $error 20%"
_NEW = "underline $text-success on $success 20%"


def effect_of(found: Normalization) -> Iterator[Content]:
    before, after = _with_changes_marked(found.text, found.normalized)
    yield styled("before ", MUTED) + before
    yield styled("after  ", MUTED) + after
    if found.steps is None:
        yield styled("Which rules fired is not known: run step by step, they give another text.", MUTED)
    elif not found.steps:
        yield styled("No rule fired.", MUTED)
    for step in found.steps or ():
        yield styled(f"{step.type} ", HEADING) + Content("  ").join(map(_rule, step.rules))


def _with_changes_marked(before: str, after: str) -> tuple[Content, Content]:
    sides = (_clusters(before), _clusters(after))
    old = new = Content("'")
    for tag, a, b, c, d in SequenceMatcher(None, *sides, autojunk=False).get_opcodes():
        old += Content.styled(_shown(sides[0][a:b]), "" if tag == "equal" else _GONE)
        new += Content.styled(_shown(sides[1][c:d]), "" if tag == "equal" else _NEW)
    return old + "'", new + "'"


def _clusters(text: str) -> list[str]:
    """Cut `text` into characters, each with its combining marks, since a style cannot start between them."""
    clusters: list[str] = []
    for character in text:
        if clusters and unicodedata.category(character).startswith("M"):
            clusters[-1] += character
        else:
            clusters.append(character)
    return clusters


def _shown(clusters: list[str]) -> str:
    return steady("".join(clusters).replace("\\", "\\\\"))


def _rule(rule: Rewrite) -> Content:
    """Draw one rule. Where its two sides look alike, as under NFC, their code points tell them apart."""
    source = steady(f"/{rule.source}/" if rule.is_regex else quoted(rule.source))
    target = steady(quoted(rule.target))
    if unicodedata.normalize("NFD", rule.source) == unicodedata.normalize("NFD", rule.target):
        source += f"({' '.join(map(code_point, rule.source))})"
        target += f"({' '.join(map(code_point, rule.target))})"
    return styled(source) + styled("→", MUTED) + styled(target)
