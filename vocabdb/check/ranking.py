"""The search behind `explain`: the rules whose error texts a user's text quotes, or whose symptoms it describes.

A symptom matches if all its telling words, or their synonyms, stand near each other. Failing that, most of them will
do, if the rule's description also accounts for most of the text. Words that a text merely shares with a rule are no
match.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import snowballstemmer

from vocabdb.check.rules import all_rules
from vocabdb_data.phrases import Cause, causes, phrases_of, synonyms

_COMMON_WORDS = """
a about after all also always am an and any are as at back be been before between but by can come comes could did do
does each else every for from get gets give gives got had has have how i if in into is it its just me model my of on one
or our out see seems so some than that the their them then there these they this to too up very was we what when which
while why will with would you your
"""
_COMMON = frozenset(_COMMON_WORDS.split())
# A generic error, or a symptom in a longer text, is about a tokenizer only beside one of these.
_OF_THE_FIELD = re.compile(
    r"tokeni[sz]|vocab|sentencepiece|transformers|llama|gguf|vllm|sglang|chat.?template|from_pretrained|embed_tokens"
    r"|\b(model|llm|prompt|chat|fine-?tun\w*|lora|adapter|eos|bos|merges?|decod\w+|generat\w+|embeddings?|whisper)s?\b"
    r"|\b(special|added|pad|stop|end|unk) tokens?\b|\b(qwen|gemma|mistral|phi|gpt|bert|rwkv|yi|assistant)"
    r"|(tool|function).call|im_end|eot_id|end_of_turn|reasoning|logits|\b(labels|answers?|unk)\b|grammar|(prefix|kv).cach"
)
_OF_A_TOKENIZER = re.compile(r"tokeni[sz]|vocab|sentencepiece|gguf|llama[._-]|chat.?template|embed_tokens|lm_head|wte")
_COMPLAINTS = frozenset(("not", "fail", "missing", "differ", "ignore", "worse"))  # without one, a symptom is a topic
_SLACK = 3  # other telling words that may stand among a symptom's, for each of its own
_LEAST_OF_SYMPTOM, _LEAST_OF_TEXT = 0.55, 0.6  # shares of the words, weighted by their rarity
_LONGEST = 100_000  # characters at the end of a text, where a log has its error
Match = tuple[tuple[int, int], str, Cause]  # the rank, the phrase, and its entry


@dataclass(frozen=True)
class Hit:
    """A rule that matches the user's text, by the error text or the symptom that is `matched`."""

    rule: str
    matched: str
    is_quoted: bool


@cache
def _stem(word: str) -> str:
    return str(snowballstemmer.stemmer("english").stemWord(word.replace("iz", "is")))


@cache
def _meanings() -> dict[str, str]:
    return {_stem(word.casefold()): line[0] for line in synonyms() for word in line}


def _words(text: str) -> list[str]:
    """Return the meanings of the telling words of `text`, in order."""
    plain = re.sub(r"['’]", "", text.casefold()).replace("fine-tun", "finetun").replace("fine tun", "finetun")
    stems = (_stem(word) for word in re.findall(r"[^\W_]{2,30}|\d|▁", plain) if word not in _COMMON)
    return [_meanings().get(stem, stem) for stem in stems]


@cache
def _symptom_words(symptom: str) -> frozenset[str]:
    return frozenset(_words(symptom))


def _is_described(symptom: str, words: list[str]) -> bool:
    """Return whether the words of `symptom` stand near each other in `words`. Of five or more, one may be absent."""
    wanted = _symptom_words(symptom)
    needed = len(wanted) - (len(wanted) > 4)
    if len(wanted.intersection(words)) < needed:
        return False
    # Two common words, such as "not" and "stop", say little unless they belong together.
    width = 3 if len(wanted) == 2 and "not" in wanted else _SLACK * len(wanted) + 1
    starts = (start for start, word in enumerate(words) if word in wanted)
    return any(len(wanted.intersection(words[start : start + width])) >= needed for start in starts)


def _is_quoted(part: str, text: str) -> bool:
    """Return whether `text` contains `part` as whole words: "Invalid id" is not found in "invalid identity"."""
    flat = " ".join(part.casefold().split())
    before = r"(?<![a-z])" if flat[0].isascii() and flat[0].isalpha() else ""
    after = r"(?![a-z])" if flat[-1].isascii() and flat[-1].isalpha() else ""
    return flat in text and re.search(before + re.escape(flat) + after, text) is not None


def _matches(
    cause: Cause, flat: str, words: list[str], is_of_a_tokenizer: bool, is_of_the_field: bool
) -> Iterator[Match]:
    """Yield each phrase of `cause` that matches, after its rank: errors first, and the more words the better."""
    for text in (*cause.errors, *(cause.generic if is_of_a_tokenizer else ())):
        if _is_quoted(text, flat):
            is_message = len(text.split()) > 1
            yield (0 if is_message else 2, -len(text)), text, cause
    for symptom in cause.symptoms:
        size = len(_symptom_words(symptom))
        if (is_of_the_field or len({*words}) <= size + 1) and _is_described(symptom, words):
            yield (1, -size), symptom, cause


@cache
def _descriptions() -> dict[str, frozenset[str]]:
    """Return the words of each rule's summary, explanation and symptoms. Its healthy look-alikes are not about it."""
    texts = {rule.name: [rule.summary, rule.explanation.partition("Healthy look")[0]] for rule in all_rules()}
    return {name: frozenset(_words(" ".join([*own, *phrases_of(name)[1]]))) for name, own in texts.items()}


@cache
def _rarity(word: str) -> float:
    having = sum(word in description for description in _descriptions().values())
    return math.log(1 + len(_descriptions()) / (having + 1))


def _share(part: frozenset[str], whole: frozenset[str]) -> float:
    return sum(map(_rarity, part & whole)) / sum(map(_rarity, whole))


def _near_matches(words: frozenset[str]) -> Iterator[Match]:
    """Yield the symptoms that `words` have most of, where the rule's description also has most of the `words`."""
    for cause in causes():
        for symptom in cause.symptoms:
            wanted = _symptom_words(symptom)
            if len(wanted & words) < 2 or (wanted & _COMPLAINTS and not words & _COMPLAINTS):
                continue
            of_symptom = _share(words, wanted)
            of_text = _share(_descriptions()[cause.rules[0]], words)
            if of_symptom >= _LEAST_OF_SYMPTOM and of_text >= _LEAST_OF_TEXT:
                yield (1, -round(100 * of_symptom * of_text)), symptom, cause


def ranked(text: str, whole_text: str, is_of_a_model: bool = False) -> list[Hit]:
    """Return the rules that match `text`, an error message or a symptom, the likeliest first.

    `whole_text` also has the frames of a traceback, which tell what it is about, as does a model that the user names.
    """
    flat = " ".join(text[-_LONGEST:].casefold().split())
    surroundings = whole_text[-_LONGEST:].casefold()
    is_of_a_tokenizer = is_of_a_model or _OF_A_TOKENIZER.search(surroundings) is not None
    is_of_the_field = is_of_a_tokenizer or _OF_THE_FIELD.search(flat) is not None
    words = _words(flat)
    matches = [each for cause in causes() for each in _matches(cause, flat, words, is_of_a_tokenizer, is_of_the_field)]
    if not matches and is_of_the_field:
        matches = sorted(_near_matches(frozenset(words)), key=lambda match: match[0])[:2]
    has_message = any(rank[0] == 0 for rank, _, _ in matches)
    hits: dict[str, Hit] = {}
    for rank, phrase, cause in sorted(matches, key=lambda match: match[0]):
        if rank[0] == 0 or not has_message:  # a library's message is no description of a symptom
            hits |= {rule: Hit(rule, phrase, rank[0] != 1) for rule in cause.rules if rule not in hits}
    return list(hits.values())
