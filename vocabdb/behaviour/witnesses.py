"""Witnesses: texts that are made from the difference between two tokenizers, so that one of them shows its effect."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice, product

import pyarrow as pa
import pyarrow.compute as pc

from vocabdb.chat.templates import conversation_of
from vocabdb.encode.behaviour import stages_key
from vocabdb.encode.normalizers import differing_sources
from vocabdb.encode.probes import added_texts, sampled_tokens, telling_tokens
from vocabdb_data.probes import PROBES
from vocabdb_ingest import LayerToken, Merges, ModelFiles, Tokenizer

# A small letter, a capital, a digit, white space, punctuation, an apostrophe, a mark, Han and an emoji.
_KINDS = ("a", "B", "1", " ", "\n", "\t", ".", "'", "\u0301", "中", "🙂")
_LENGTHS = (4, 5, 9, 17, 101)  # at which a pattern's count or a limit on a word's length may cut
_MOST = 400  # witnesses of one kind
_MOST_LITERALS = 60
_NEIGHBOURS = 8
_SAMPLED = 300
_LONGEST_RUN = 70
_SYNTAX = re.compile(r"\\[pP]\{\w+\}|\\[a-zA-Z]|\(\?<?[a-z]*[:!=>]|\{[\d,]+\}")
_RULED_BY_CHARACTER = ("NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt", "Precompiled")


def witnesses(first: Tokenizer, second: Tokenizer) -> list[str]:
    """Return texts on which the two tokenizers may give other ids, for each part in which they differ."""
    found = [*PROBES.values(), *telling_tokens(first, second)]
    found += [text for token in _changed_added(first, second) for text in in_context(token.token)]
    if _differ_in(first, second, "normalizer"):
        found += [text for source in _rewritten(first, second) for text in (source, f"a{source}b", f"a {source} b")]
    if _differ_in(first, second, "normalizer", "pre_tokenizer"):
        found += _runs()
        found += _around_literals(_literals(first) ^ _literals(second))
    if _differ_in(first, second, "model"):
        found += [letter * length for letter in "a1" for length in _LENGTHS]
        found += _worded(sampled_tokens(first))
    if _share_ids(first, second):
        found += _worded([*_of_merges(first, second), *_of_entries(first, second)])
    return [text for text in dict.fromkeys(found) if text]


def unexplained(first: Tokenizer, second: Tokenizer) -> list[str]:
    """Return the parts in which two files of one format differ, and that may have an effect which no witness shows.

    A token that only one has is not among them: where its own text does not give it, no text does.
    """
    if first.format != second.format:  # each writes the same stages in its own way
        return []
    parts = [f"{name}s" for name in ("pre_tokenizer", "model") if _differ_in(first, second, name)]
    if _differ_in(first, second, "normalizer") and not _have_equal_rules(first, second):
        parts.append("normalizers")
    if _differ_in_merges(first, second):
        parts.append("merges")
    if first.merges is None and _rescored(first, second).num_rows:
        parts.append("scores")
    if _changed_added(first, second):
        parts.append("added tokens")
    return [part.replace("_", "-") for part in parts]


def in_context(token: str) -> list[str]:
    """Return texts that hold an added token alone, after a word, between words and before a line break."""
    return [token, f"end.{token}", f"{token}Hi", f"one {token} two", f"it{token}\nis", f"a{token}b", token.lower()]


def texts_of(model_files: ModelFiles) -> list[str]:
    """Return the texts on which to test a loader with this model, whatever the loader makes of it.

    They are the built-in test texts, a rendered chat, texts around added tokens, and a sample of the vocabulary.
    """
    tokenizer = model_files.tokenizer
    if tokenizer is None:
        return [PROBES["plain"]]
    chat = conversation_of(model_files)
    added = " ".join(token.token for token in tokenizer.added_tokens[-_SAMPLED:])
    own = [chat.prompt if chat else "", *added_texts(tokenizer, tokenizer), added, *sampled_tokens(tokenizer, _SAMPLED)]
    return list(dict.fromkeys([*PROBES.values(), *filter(None, own)]))


def _differ_in(first: Tokenizer, second: Tokenizer, *sections: str) -> bool:
    return any(stages_key(first, section) != stages_key(second, section) for section in sections)


def _differ_in_merges(first: Tokenizer, second: Tokenizer) -> bool:
    """Return whether the merges differ in more than the order of neighbours that make the same token.

    Converters of SentencePiece break such ties at will. They matter in a run of one character, which is tried.
    """
    if first.merges is None or second.merges is None or first.merges.key == second.merges.key:
        return (first.merges is None) != (second.merges is None)
    ours, theirs = (_pairs_of(each) for each in (first.merges, second.merges))
    return {*ours} != {*theirs} or [*map("".join, ours)] != [*map("".join, theirs)]


def _pairs_of(merges: Merges) -> list[tuple[str, ...]]:
    return [*zip(*merges.table.to_pydict().values(), strict=True)]


def _share_ids(first: Tokenizer, second: Tokenizer) -> bool:
    """Return whether the vocabularies are near enough that plain text would not tell them apart at once."""
    sizes = sorted(each.vocabulary.summary.size for each in (first, second))
    return 2 * sizes[0] > sizes[1]


def _changed_added(first: Tokenizer, second: Tokenizer) -> list[LayerToken]:
    """Return the added tokens that both have, under other ids or flags."""

    def conduct(token: LayerToken) -> tuple[int, ...]:
        return token.id, token.normalized, token.lstrip, token.rstrip, token.single_word

    theirs = {token.token: conduct(token) for token in second.added_tokens}
    changed = (each for each in first.added_tokens if theirs.get(each.token, conduct(each)) != conduct(each))
    return list(islice(changed, _MOST // 8))


def _rewritten(first: Tokenizer, second: Tokenizer) -> list[str]:
    sources = differing_sources(first, second)
    return sources[:: max(1, len(sources) // _MOST)]


def _have_equal_rules(first: Tokenizer, second: Tokenizer) -> bool:
    stages = [*first.pipeline.section("normalizer"), *second.pipeline.section("normalizer")]
    return all(stage.type in _RULED_BY_CHARACTER for stage in stages) and not differing_sources(first, second)


@cache
def _runs() -> list[str]:
    """Return every run of up to three kinds of character, and longer runs of one kind."""
    short = ["".join(run) for length in (1, 2, 3) for run in product(_KINDS, repeat=length)]
    return short + [f"a{kind * length}b" for kind in _KINDS for length in _LENGTHS]


def _literals(tokenizer: Tokenizer) -> set[str]:
    """Return the plain strings and the single characters that the tokenizer's patterns and delimiters name."""
    found = set()
    for stage in (*tokenizer.pipeline.section("normalizer"), *tokenizer.pipeline.section("pre_tokenizer")):
        pattern = stage.pattern or stage.config.get("delimiter") or ""
        plain = _SYNTAX.sub("|", pattern.replace(r"\r", "\r"))
        words = re.split(r"[|()\[\]?*+^$]", plain)
        found |= {pattern, *(word.replace("\\", "") for word in words), *plain}
    return found - {""}


def _around_literals(literals: set[str]) -> Iterator[str]:
    for literal in sorted(literals, key=lambda each: (len(each), each))[:_MOST_LITERALS]:
        yield from (literal.upper(), literal * 2)
        for before, after in product(("", *_KINDS[:5]), repeat=2):
            yield f"{before}{literal}{after}"


def _worded(texts: Iterable[str]) -> list[str]:
    """Return each of the tokens' `texts` alone and after a word, since many start or go on with a word."""
    return [form for text in texts for form in (text, f"a{text}", text.strip())]


def _of_merges(first: Tokenizer, second: Tokenizer) -> list[str]:
    """Return the result of each merge that only one has or that has moved, also beside merges that compete with it."""
    if first.merges is None or second.merges is None or first.merges.key == second.merges.key:
        return []
    ours, theirs = (_pairs_of(each) for each in (first.merges, second.merges))
    shared = {*ours} & {*theirs}
    changed = [merge for merge in (*ours, *theirs) if merge not in shared]
    in_order = zip((m for m in ours if m in shared), (m for m in theirs if m in shared), strict=False)
    changed += [merge for pair in in_order if pair[0] != pair[1] for merge in pair]
    changed = list(dict.fromkeys(changed))
    changed = changed[: _MOST // 2] + changed[_MOST // 2 :][-_MOST // 2 :]
    texts = _texts_of_tokens(first, second, _with_competitors(changed, ours))
    repeated = sorted({text[0] for text in texts if len({*text}) == 1})
    return texts + [character * length for character in repeated[:_NEIGHBOURS] for length in range(2, _LONGEST_RUN)]


def _with_competitors(changed: Sequence[tuple[str, ...]], merges: Sequence[tuple[str, ...]]) -> Iterator[list[str]]:
    """Yield the tokens of each `changed` merge, and then with a token before or after that another merge would join."""
    before = defaultdict(list)
    after = defaultdict(list)
    for left, right in (*changed, *merges):
        after[left].append(right)
        before[right].append(left)
    for left, right in changed:
        yield [left, right]
        yield from ([other, left, right] for other in before[left][:_NEIGHBOURS])
        yield from ([left, right, other] for other in after[right][:_NEIGHBOURS])


def _texts_of_tokens(first: Tokenizer, second: Tokenizer, runs: Iterable[list[str]]) -> list[str]:
    runs = list(runs)
    names = pa.array({name for run in runs for name in run}, pa.string())
    values: dict[str, bytes] = {}
    for tokenizer in (second, first):
        rows = tokenizer.tokens.filter(pc.is_in(tokenizer.tokens["token"], names))
        values |= zip(rows["token"].to_pylist(), rows["bytes"].to_pylist(), strict=True)
    return [_as_text(b"".join(values.get(name, b"") for name in run)) for run in runs]


def _as_text(value: bytes) -> str:
    """Return the shortest text whose UTF-8 holds `value`, which may start or end within a character, or else ""."""
    for before, after in product((b"", b"\xc3", b"\xe4", b"\xe4\xb8", b"\xf0", b"\xf0\x9f"), range(4)):
        try:
            return (before + value + b"\xa0" * after).decode()
        except UnicodeDecodeError:
            continue
    return ""


def _of_entries(first: Tokenizer, second: Tokenizer) -> list[str]:
    """Return the text of each ordinary token that only one has, or that has another id or score."""
    if first.vocabulary.key == second.vocabulary.key:
        return []
    ours, theirs = (each.vocabulary.table.select(["id", "bytes"]) for each in (first, second))
    tables = [
        one.join(other, ["id", "bytes"], join_type="left anti") for one, other in ((ours, theirs), (theirs, ours))
    ]
    values = [value for table in (*tables, _rescored(first, second)) for value in table["bytes"][:_MOST].to_pylist()]
    return [_as_text(value) for value in sorted(values)]


def _rescored(first: Tokenizer, second: Tokenizer) -> pa.Table:
    ours, theirs = (each.vocabulary.table.select(["id", "bytes", "score"]) for each in (first, second))
    both = ours.join(theirs, ["id", "bytes"], join_type="inner", right_suffix="_other")
    return both.filter(pc.not_equal(both["score"].cast("float32"), both["score_other"].cast("float32")))
