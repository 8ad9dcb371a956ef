"""duplicate-bytes and missing-bytes."""

import pytest

from tests.rules.models import BERT_LINES, NORMAL, llama_pieces, loaded, processor, round_trip, with_model
from tests.support.builders import example_json, rank_file, with_added, write_gguf


def without_tokens(document, *names):
    """Renamed, so that no id moves."""
    vocabulary = {f"gone{i}" if t in names else t: i for t, i in document["model"]["vocab"].items()}
    return with_model(document, vocab=vocabulary)


def test_byte_fallback_duplicates_name_the_id_that_the_library_produces(finding):
    library = loaded(example_json("base"))
    found = finding("duplicate-bytes", "note", {"tokenizer.json": example_json("base")})
    example = found.evidence["examples"][0]
    letter = bytes.fromhex(example["bytes"]).decode()
    assert {library.decode([i]) for i in example["ids"]} == {letter}
    assert found.evidence["produced"] == library.encode(f"1{letter}").ids[-1]
    assert "is sound" in found.message


def test_an_added_token_that_repeats_a_base_one(finding):
    document = with_added(example_json(), " the")
    assert loaded(document).encode(" the").ids == [384]
    found = finding("duplicate-bytes", "note", {"tokenizer.json": document})
    assert found.evidence["ids"] == [document["model"]["vocab"]["Ġthe"], 384]
    assert found.evidence["produced"] == 384


@pytest.mark.parametrize("rule", ["duplicate-bytes", "missing-bytes"])
def test_plain_byte_level_has_each_byte_once(findings, rule):
    assert findings(rule, {"tokenizer.json": example_json()}) == []


def test_a_dropped_byte_is_shown_by_the_plainest_text(finding):
    document = without_tokens(example_json(), "Ą", "ñ")  # the bytes 04 and F1
    assert round_trip(document, "a\x04a") == "aa"
    found = finding("missing-bytes", "note", {"tokenizer.json": document})  # only control characters need them
    assert (found.evidence["text"], found.evidence["decoded"]) == ("a\x04a", "aa")


def test_bytes_that_utf8_never_uses_are_a_note(finding):
    found = finding("missing-bytes", "note", {"tokenizer.json": without_tokens(example_json(), "À", "ÿ")})
    assert list(found.evidence["bytes"]) == [0xC0, 0xFF]


def test_an_unknown_token_by_design_is_a_note(finding):
    assert "[UNK]" in finding("missing-bytes", "note", {"vocab.txt": BERT_LINES}).message


def test_byte_fallback_without_its_pieces(finding):
    document = without_tokens(example_json("base"), "<0xC3>")
    assert round_trip(document, "é") == "<unk>"
    assert finding("missing-bytes", "error", {"tokenizer.json": document}).evidence["bytes"] == [0xC3]


def test_a_piece_that_an_ordinary_token_covers_matters_only_to_sentencepiece(finding, findings):
    def rename(model):
        model.pieces[3 + ord("a")].piece, model.pieces[3 + ord("a")].type = "gone", NORMAL

    with pytest.raises(RuntimeError, match="256 byte pieces"):
        processor(llama_pieces(rename))
    assert finding("missing-bytes", "error", {"tokenizer.model": llama_pieces(rename)})
    assert findings("missing-bytes", {"tokenizer.json": without_tokens(example_json("base"), "<0x61>")}) == []


def test_a_llama_gguf_always_needs_byte_pieces(finding, tmp_path):
    assert finding("missing-bytes", "error", write_gguf(tmp_path / "m.gguf", ["<unk>", "▁a"], types=[2, 1]))


def test_a_rank_file_that_lacks_a_byte(finding):
    ranks = rank_file().replace("BA== 4\n", "enp6 4\n")
    assert finding("missing-bytes", "note", {"ranks.tiktoken": ranks}).evidence["text"] == "a\x04a"
