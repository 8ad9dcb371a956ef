import random

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer
from tokenizers.models import BPE
from tokenizers.normalizers import Lowercase

from tests.engines.texts import sample_texts
from tests.support import families
from tests.support.builders import write
from vocabdb.encode.engines import build_encoder, build_excerpt
from vocabdb.encode.engines.excerpt import may_occur, token_hashes
from vocabdb_ingest import folders_at, read_folder


@pytest.mark.parametrize("family", ["llama", "gpt2", "chat", "bert", "t5"])
def test_an_excerpt_gives_the_ids_of_the_whole(tmp_path, monkeypatch, family):
    monkeypatch.setattr("vocabdb.encode.engines.excerpt._SMALL_VOCABULARY", 0)
    (folder,) = folders_at(write(tmp_path, getattr(families, family)()))
    for tokenizer in filter(None, (file.tokenizer for file in read_folder(folder)[0].files)):
        whole = build_encoder(tokenizer)
        for text in sample_texts([token.token for token in tokenizer.added_tokens])[::3]:
            excerpt = build_excerpt(tokenizer, [text])
            assert (excerpt.is_whole, excerpt.encode(text)) == (False, whole.encode(text))


@given(st.lists(st.text("ab é東🙂\0", max_size=8), max_size=4))
def test_the_filter_keeps_each_part_of_a_word_and_drops_most_other_tokens(words):
    parts = [word[start:end] for word in words for end in range(len(word) + 1) for start in range(end)]
    absent = [f"x{number}" for number in range(500)]
    kept = may_occur(token_hashes(pa.chunked_array([parts, absent], pa.string())), words, 32)
    assert kept[: len(parts)].all() and kept[len(parts) :].sum() < 25


@pytest.mark.parametrize("prefix", ["", "##"])
def test_an_excerpt_merges_across_a_character_that_is_dropped(tmp_path, monkeypatch, prefix):
    monkeypatch.setattr("vocabdb.encode.engines.excerpt._SMALL_VOCABULARY", 0)
    vocab = {"a": 0, f"{prefix}b": 1, "ab": 2}
    library = Tokenizer(BPE(vocab, [("a", f"{prefix}b")], continuing_subword_prefix=prefix))
    (folder,) = folders_at(write(tmp_path, {"tokenizer.json": library.to_str()}))
    assert build_excerpt(read_folder(folder)[0].tokenizer, ["a?b"]).encode("a?b") == library.encode("a?b").ids == [2]


@pytest.mark.parametrize("seed", range(20))
def test_an_excerpt_matches_overlapping_added_tokens_as_the_library_does(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("vocabdb.encode.engines.excerpt._SMALL_VOCABULARY", 0)
    chance = random.Random(seed)
    library = Tokenizer(BPE({name: i for i, name in enumerate("ab z")}, []))
    library.normalizer = Lowercase()
    for name in ("ab", "Ab", "aba", "ba", "bb", "a b", "abab"):
        flags = {flag: chance.random() < 0.3 for flag in ("single_word", "lstrip", "rstrip")}
        library.add_tokens([AddedToken(name, normalized=name.islower() and chance.random() < 0.5, **flags)])
    (folder,) = folders_at(write(tmp_path, {"tokenizer.json": library.to_str()}))
    tokenizer = read_folder(folder)[0].tokenizer
    for text in ("".join(chance.choices("aabbA ", k=10)) for _ in range(30)):
        assert build_excerpt(tokenizer, [text]).encode(text) == library.encode(text).ids


def test_an_excerpt_keeps_a_token_that_matches_inside_stripped_white_space(tmp_path, monkeypatch):
    monkeypatch.setattr("vocabdb.encode.engines.excerpt._SMALL_VOCABULARY", 0)
    library = Tokenizer(BPE({name: i for i, name in enumerate("ab z")}, []))
    library.add_tokens([AddedToken("a", rstrip=True), AddedToken("   ", lstrip=True), AddedToken("  ")])
    (folder,) = folders_at(write(tmp_path, {"tokenizer.json": library.to_str()}))
    text = "a   b  b"
    assert build_excerpt(read_folder(folder)[0].tokenizer, [text]).encode(text) == library.encode(text).ids
