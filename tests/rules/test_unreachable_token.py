import math
import string
from itertools import product

import pytest
from tokenizers import Tokenizer
from tokenizers.models import BPE
from tokenizers.pre_tokenizers import Whitespace

from tests.rules.models import BERT_LINES, loaded, with_model
from tests.support.builders import example_json, with_added, word_level
from vocabdb.check.rules.vocabulary.unreachable_token import SAMPLES, WARNING_SHARE

RULE = "unreachable-token"
# The "# unreachable" column of results/summary.md in cohere-ai/magikarp (Land and Bartolo).
PUBLISHED = {
    "tiktoken-r50k": 0,
    "ft-gpt2-01": 0,
    "llama2": 0,
    "mistral-7b-v0.2": 0,
    "rwkv-20b": 221,
    "olmo-v1_5": 221,
    "gguf-deepseek-coder": 53,
    "llama3": 0,
    "gemma": 1,
}


def with_entry(name, *merges):
    model = example_json()["model"]
    return with_model(example_json(), vocab=model["vocab"] | {name: 384}, merges=[*model["merges"], *merges])


@pytest.mark.parametrize(
    ("document", "text", "stage"),
    [
        (with_entry("zq"), "zq", "the merges"),
        (with_entry("z!", "z !"), "z!", "the pre_tokenizer ByteLevel"),
        (with_entry("ZQ", "Z Q") | {"normalizer": {"type": "Lowercase"}}, "ZQ", "the normalizer Lowercase"),
        (with_added(with_entry("zq", "z q"), "z"), "zq", "an added token"),
    ],
    ids=["merges", "split", "normalizer", "added"],
)
def test_the_stage_that_blocks_a_token_is_named(finding, document, text, stage):
    assert 384 not in loaded(document).encode(text).ids
    assert 384 in finding(RULE, "note", {"tokenizer.json": document}).evidence["stages"][stage]


def test_word_piece_punctuation_never_continues_a_word(finding):
    found = finding(RULE, "note", {"vocab.txt": BERT_LINES + "##¡\n"})
    assert found.evidence["stages"] == {"the pre_tokenizer BertPreTokenizer": [10]}


def test_pieces_that_only_follow_other_text_are_reachable(findings):
    library = loaded(example_json("base"))
    endings = {name: i for name, i in library.get_vocab().items() if name.isalpha() and len(name) > 1}
    assert any(i not in library.encode(name).ids for name, i in endings.items())
    assert findings(RULE, {"tokenizer.json": example_json("base")}) == []


@pytest.mark.parametrize("model", PUBLISHED)
def test_counts_equal_the_published_ones(corpus_db, model):
    found = corpus_db.check(model, select=[RULE])
    assert sum(finding.evidence["count"] for finding in found) == PUBLISHED[model]


def test_qwen_has_the_published_count_and_three_tokens_that_only_look_special(corpus_db):
    (found,) = corpus_db.check("qwen2.5", select=[RULE])
    looking_special = {128244, 128245, 128247}
    values = corpus_db.token_bytes("qwen2.5")
    assert {values[token_id] for token_id in looking_special} == {b"<unk>", b"<s>", b"</s>"}
    assert looking_special <= set(found.evidence["ids"])
    assert found.evidence["count"] == 1906 + 3


def lower_cased(capitals):
    """17,576 words under lower case, of which the first few are in capitals."""
    words = ["".join(letters) for letters in product(string.ascii_lowercase, repeat=3)]
    document = word_level([*(f"X{word}" for word in words[:capitals]), *words[capitals:], "<none>"])
    return {"tokenizer.json": document | {"normalizer": {"type": "Lowercase"}, "pre_tokenizer": {"type": "Whitespace"}}}


@pytest.mark.parametrize(("size", "most"), SAMPLES.items())
def test_a_sample_clears_a_vocabulary_at_the_warning_share_less_than_once_in_a_thousand(size, most):
    chances = (math.comb(size, k) * WARNING_SHARE**k * (1 - WARNING_SHARE) ** (size - k) for k in range(most + 1))
    assert sum(chances) < 1e-3


def test_a_note_from_a_sample_says_so_and_deep_lists_every_token(db, folder_of):
    folder = folder_of(lower_cased(120))
    (sampled,), (whole,) = ([f for f in db.check(folder, deep=deep) if f.rule == RULE] for deep in (False, True))
    assert (sampled.severity, whole.severity, whole.evidence["ids"]) == ("note", "note", [*range(120)])
    assert "sampled tokens" in sampled.message and [*sampled.evidence] == ["sample"]
    assert set(sampled.evidence["sample"]["ids"]) < set(range(120))


@pytest.mark.parametrize("capitals", [360, 5000])
def test_a_warning_is_never_from_a_sample_and_ingest_stores_it(db, folder_of, capitals):
    db.ingest(folder := folder_of(lower_cased(capitals)))
    (found,) = (each for each in db.check(folder) if each.rule == RULE)
    assert (found.severity, found.evidence["ids"]) == ("warning", [*range(capitals)])
    assert db.rows("SELECT message FROM findings WHERE rule = ?", [RULE]) == [{"message": found.message}]


def test_a_token_that_needs_more_of_its_word_after_it_is_reachable(findings):
    vocab = {name: i for i, name in enumerate(["o", "m", "a", "o</w>", "m</w>", "a</w>", "om"])}
    library = Tokenizer(BPE(vocab, [("o", "m")], end_of_word_suffix="</w>"))
    library.pre_tokenizer = Whitespace()
    assert (library.encode("om").tokens, library.encode("oma").tokens) == (["o", "m</w>"], ["om", "a</w>"])
    assert findings(RULE, {"tokenizer.json": library.to_str()}) == []
