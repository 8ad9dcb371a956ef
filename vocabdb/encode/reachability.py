"""The search for tokens that no text encodes to, in a whole vocabulary or in a sample of it."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import regex

from vocabdb.encode.engines import Encoder, build_encoder, build_excerpt
from vocabdb.text import quoted
from vocabdb_data.probes import PROBES
from vocabdb_ingest import METASPACE, Tokenizer

MERGES, OTHER_TOKENS, ADDED_TOKEN = "the merges", "other tokens, which the model prefers", "the added token"
_BEFORE = ("", "\n", "1", "a", ".", " ", "qz", "ж", "一", "'", "A", "ξ", "ա", "ক", "ก", "ا", "ᄀ", "の")
_AFTER = (" a", "a", "\n", "1", ".", " ", "ж", "一", "A", "§")
# What goes before and after a token's text, likeliest first.
_CONTEXTS = [(before, "") for before in _BEFORE] + [(before, after) for after in _AFTER for before in _BEFORE[:5]]
_LIKELY_CONTEXTS = 7
_ENDS_IN_LETTER = regex.compile(r"[\p{L}\p{M}]\Z")
_JOINED = 100
_TRACED = 200  # tracing is slow, so blockers are named for about this many tokens

# A function that returns an encoder which is exact on the given texts.
EncoderFor = Callable[[Sequence[str]], Encoder]


@dataclass(frozen=True)
class Search:
    """The result of a search for tokens that no text encodes to. `unreachable` has their texts, by id.

    `blockers` names the added token or the stage that is to blame, for an evenly spread sample of them.
    """

    tried: int
    unreachable: dict[int, str]
    blockers: dict[int, str]


def candidates_of(tokenizer: Tokenizer) -> pa.Table:
    """Return the `id` and `text` of the tokens to test for reachability: ordinary, valid UTF-8 and over one byte."""
    tokens = tokenizer.tokens
    # Without exact bytes, a space in a token only marks the edge of a word.
    core = tokens["text"] if tokenizer.scheme.is_exact else pc.utf8_trim(tokens["text"], " ")
    is_candidate = pc.and_(pc.equal(tokens["kind"], "normal"), pc.greater(pc.binary_length(core), 1))
    return tokens.select(["id", "text"]).filter(is_candidate)


def search_all(tokenizer: Tokenizer, candidates: pa.Table) -> Search:
    encoder = build_encoder(tokenizer)
    return _search(tokenizer, candidates, lambda _: encoder)


def search_sample(tokenizer: Tokenizer, candidates: pa.Table, size: int) -> Search:
    """Search a fixed random sample of `size` candidates for tokens that no text encodes to.

    For speed, it builds encoders of only the tokens that its test texts can use.
    """
    positions = sorted(random.Random(size).sample(range(len(candidates)), size))
    return _search(tokenizer, candidates.take(positions), lambda texts: build_excerpt(tokenizer, texts))


def _search(tokenizer: Tokenizer, candidates: pa.Table, encoder_for: EncoderFor) -> Search:
    left = dict(zip(candidates["id"].to_pylist(), candidates["text"].to_pylist(), strict=True))
    left = _unreached_in_lines(left, encoder_for)
    # Under BPE, what follows can only take a letter away, unless ends of words are marked: CLIP's `om` needs more.
    skips_letters = tokenizer.algorithm == "BPE" and not tokenizer.scheme.word_suffix
    for contexts in (_CONTEXTS[:_LIKELY_CONTEXTS], _CONTEXTS[_LIKELY_CONTEXTS:]):
        left = _unreached_in(contexts, left, encoder_for, skips_letters) if left else left
    traced = dict(list(left.items())[:: max(1, len(left) // _TRACED)])
    encoder = encoder_for([*traced.values()]) if traced else None
    blockers = {token_id: _blocker(text, encoder) for token_id, text in traced.items() if encoder}
    return Search(len(candidates), left, blockers)


def _unreached_in_lines(texts: dict[int, str], encoder_for: EncoderFor) -> dict[int, str]:
    """Encode the tokens' `texts` together, one to a line, and return the tokens whose ids did not come out."""
    values = list(texts.values())
    joined = ["\n".join(values[start : start + _JOINED]) for start in range(0, len(values), _JOINED)]
    encoder = encoder_for(joined)
    encoder.encode(PROBES["plain"])  # a pattern that runs away fails here, once, and not for each text in turn
    return _without_reached(texts, joined, encoder)


def _unreached_in(
    contexts: Sequence[tuple[str, str]], texts: dict[int, str], encoder_for: EncoderFor, skips_letters: bool
) -> dict[int, str]:
    """Encode each token's text between each (before, after) of `contexts`, and return the tokens that never come out.

    A token that has come out is not tried again. With `skips_letters`, nothing is put after a token that ends in a
    letter.
    """

    def in_context(before: str, after: str, tokens: dict[int, str]) -> list[str]:
        tried = (text for text in tokens.values() if not (after and skips_letters and _ENDS_IN_LETTER.search(text)))
        return [before + text + after for text in tried]

    encoder = encoder_for([text for before, after in contexts for text in in_context(before, after, texts)])
    for before, after in contexts:
        texts = _without_reached(texts, in_context(before, after, texts), encoder)
    return texts


def _without_reached(tokens: dict[int, str], texts: list[str], encoder: Encoder) -> dict[int, str]:
    reached = set().union(*encoder.encode_each(texts)) if texts else set()
    return {token_id: text for token_id, text in tokens.items() if token_id not in reached}


def _blocker(text: str, encoder: Encoder) -> str:
    """Name the added token or the pipeline stage that keeps `text` from being encoded as one token."""
    tokenizer = encoder.tokenizer
    scheme = encoder.tokenizer.scheme
    added = {token.id for token in tokenizer.added_tokens if token.kind != "unknown"}
    for token_id in sorted(added.intersection(encoder.encode(text))):
        return f"{ADDED_TOKEN} {quoted(tokenizer.name_at(token_id) or '')} ({token_id})"
    continues_word = not (scheme.is_exact or scheme.word_suffix or text.startswith(" "))
    plain = f"a{text}" if continues_word else text if scheme.is_exact else text.strip(" ")
    for stage, pieces in encoder.steps(plain):
        if len([piece for piece in pieces if piece != METASPACE]) != 1:
            return f"the {stage}"
        if stage.startswith("normalizer") and plain.strip(" ") not in pieces[0].replace(METASPACE, " "):
            return f"the {stage}"
    return MERGES if tokenizer.algorithm == "BPE" else OTHER_TOKENS
