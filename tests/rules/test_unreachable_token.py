import pytest

from tests.rules.models import BERT_LINES, loaded, with_model
from tests.support.builders import example_json, with_added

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
