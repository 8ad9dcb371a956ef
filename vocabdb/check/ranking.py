"""The search behind `explain`: it ranks rules for a user's text by the known errors that it quotes, then by BM25."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache

import snowballstemmer

from vocabdb.check.rule import Rule
from vocabdb.check.rules import all_rules

_COMMON_WORDS = """
a about after all also always am an and any are as at be been before but by can cannot could did do does error for
from get gets got had has have how i if in into is it its just me model my no not of on one only or other out so some
than that the their then there these this to tokenizer too use using very was we what when which while why will with
would you your else something
"""
_COMMON = frozenset(_COMMON_WORDS.split())
_SYMPTOM_WEIGHT, _SATURATION = 3, 1.5
_LEAST_SCORE, _LEAST_SHARE = 2.8, 0.25  # the second is of the best rule's score
_MOST_RULES = 6
_LONGEST = 100_000  # characters at the end of a text, where a log has its error


@dataclass(frozen=True)
class Hit:
    """A search result of `explain`: a rule that matches the user's error message or symptom.

    If `is_quoted`, `matched` is the rule's error text or symptom that the user's text contains. Otherwise it lists the
    words that the text shares with the rule.
    """

    rule: Rule
    matched: str
    is_quoted: bool
    score: float


@cache
def _stem(word: str) -> str:
    return str(snowballstemmer.stemmer("english").stemWord(word.replace("iz", "is")))


def _words(text: str) -> dict[str, str]:
    return {_stem(word): word for word in _each_word(text)}


def _each_word(text: str) -> list[str]:
    return [
        word
        for word in re.findall(r"[^\W\d_]{2,30}", text.casefold().replace("llama.cpp", "gguf"))
        if word not in _COMMON
    ]


@cache
def _documents() -> dict[str, Counter[str]]:
    """Return the search index: for each rule's name, the weighted counts of the word stems in its description.

    The "Healthy look-alike" paragraph is left out, since it says what the rule is not about.
    """

    def stems(rule: Rule) -> Counter[str]:
        telling = " ".join([rule.name, rule.summary, *rule.symptoms, *rule.error_texts])
        weighted = Counter(dict.fromkeys(_words(telling), _SYMPTOM_WEIGHT))
        return weighted + Counter(map(_stem, _each_word(rule.explanation.partition("Healthy look-alike")[0])))

    return {rule.name: stems(rule) for rule in all_rules()}


@cache
def _rarity(stem: str) -> float:
    having = sum(stem in document for document in _documents().values())
    return math.log(1 + (len(_documents()) - having + 0.5) / (having + 0.5))


def _quoted_in(text: str, part: str) -> bool:
    """Return whether `text` contains `part` as whole words: "Invalid id" is not found in "invalid identity"."""
    flat = " ".join(part.casefold().split())
    before = r"(?<![a-z])" if flat[0].isascii() else ""
    after = r"(?![a-z])" if flat[-1].isascii() else ""
    return (
        flat in text
        and re.search(
            (before if flat[0].isalpha() else "") + re.escape(flat) + (after if flat[-1].isalpha() else ""), text
        )
        is not None
    )


def _hit(rule: Rule, flat: str, words: dict[str, str]) -> Hit | None:
    document = _documents()[rule.name]
    shared = {
        stem: _rarity(stem) * document[stem] / (document[stem] + _SATURATION) for stem in words if stem in document
    }
    score = sum(shared.values()) + max((_overlap(each, words) for each in rule.symptoms), default=0)
    if quoted := [part for part in (*rule.error_texts, *rule.symptoms) if _quoted_in(flat, part)]:
        return Hit(rule, max(quoted, key=len), True, score)
    best = sorted(shared, key=shared.__getitem__, reverse=True)[:4]
    is_telling = len(shared) >= max(2, min(len(words) // 3, 4)) and score >= _LEAST_SCORE
    return Hit(rule, ", ".join(words[stem] for stem in best), False, score) if is_telling else None


def _overlap(symptom: str, words: dict[str, str]) -> float:
    """Score how well the `words` of a user's text match one `symptom` of a rule; 0 if fewer than two are shared.

    The score rises with the rarity of the shared words, and with the share of the symptom that they cover.
    """
    own = _words(symptom).keys()
    shared = own & words.keys()
    return sum(map(_rarity, shared)) * len(shared) / len(own) if len(shared) > 1 else 0


def shares_words(text: str, rule: str) -> bool:
    """Return whether the user's `text` and the description of `rule` share two words or more.

    That is a weak match, but enough where the model is already known to have the rule's fault.
    """
    return len(_words(text[-_LONGEST:]).keys() & _documents()[rule].keys()) > 1


def ranked(text: str) -> list[Hit]:
    """Return the rules that match an error message or a symptom, likeliest first.

    Rules whose error text is quoted in three words or more come first, the longest quotation at the top. If two rules
    list the same error text, the rule that has it earlier in its list wins.
    """
    flat = " ".join(text[-_LONGEST:].casefold().split())
    words = _words(flat)
    hits = [hit for rule in all_rules() if (hit := _hit(rule, flat, words))]
    best = max((hit.score for hit in hits), default=0)
    kept = [hit for hit in hits if hit.is_quoted or hit.score >= _LEAST_SHARE * best]

    def rank(hit: Hit) -> tuple[float, ...]:
        if hit.is_quoted and len(hit.matched.split()) > 2:
            return 0, -len(hit.matched), (*hit.rule.error_texts, *hit.rule.symptoms).index(hit.matched)
        is_its_own = hit.matched in hit.rule.error_texts[:1]
        return 1, -hit.score - 2 * _LEAST_SCORE * (hit.is_quoted + is_its_own)

    ordered = sorted(kept, key=rank)
    return [hit for position, hit in enumerate(ordered) if hit.is_quoted or position < _MOST_RULES]
