"""added-beyond-sentencepiece, leading-space-mismatch and lone-token-loses-space."""

import pytest

from tests.rules.models import example_files, llama_pieces, loaded, processor, with_model
from tests.support.builders import example_json, with_added, write_gguf

BEYOND, MISMATCH, LONE = "added-beyond-sentencepiece", "leading-space-mismatch", "lone-token-loses-space"
BASE = example_json("base")


def metaspace(scheme):
    stage = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": False}
    return BASE | {"normalizer": None, "pre_tokenizer": stage}


def test_added_words_past_the_pieces(finding):
    files = example_files("added-words")
    with pytest.raises(IndexError, match="out of range"):
        processor(files["tokenizer.model"]).id_to_piece(512)
    assert finding(BEYOND, "warning", files).evidence["ids"] == [512, 513, 514]


def test_words_put_into_the_vocabulary_of_tokenizer_json_count_too(finding):
    document = with_model(BASE, vocab=BASE["model"]["vocab"] | {"zq": 512})
    assert finding(BEYOND, "warning", example_files("base") | {"tokenizer.json": document})


def test_special_tokens_past_the_pieces_are_a_note(finding):
    document = with_added(BASE, "<pad>", special=True)
    assert finding(BEYOND, "note", example_files("base") | {"tokenizer.json": document})


def test_the_extra_ids_of_t5_are_healthy(findings):
    config = {"tokenizer_class": "T5Tokenizer", "added_tokens_decoder": {"611": {"content": "<extra_id_0>"}}}
    assert findings(BEYOND, {"spiece.model": llama_pieces(), "tokenizer_config.json": config}) == []


def test_a_prefix_that_only_tokenizer_json_adds(finding):
    files = example_files("no-spaces")
    source, converted = processor(files["tokenizer.model"]), loaded(files["tokenizer.json"])
    assert source.encode("it") != converted.encode("it", add_special_tokens=False).ids
    evidence = finding(MISMATCH, "error", files).evidence
    ids = evidence["ids"]
    assert evidence["decoded"] == {
        "tokenizer.model": source.decode(ids),
        "tokenizer.json": converted.decode(ids),
    }


def test_a_prefix_that_only_sentencepiece_adds(finding):
    assert loaded(metaspace("never")).encode("it").ids[1:] != processor(llama_pieces()).encode("it")
    found = finding(MISMATCH, "error", example_files("base") | {"tokenizer.json": metaspace("never")})
    assert found.message == (
        "tokenizer.model puts a space before the text and tokenizer.json does not: it encodes 'it' as ' it'."
    )


def test_a_gguf_against_tokenizer_json(finding, folder_of):
    folder = folder_of({"tokenizer.json": metaspace("never")})
    write_gguf(folder / "m.gguf", list(BASE["model"]["vocab"]), types=[2, 3, 3] + [6] * 256 + [1] * 253)
    assert "add_space_prefix" in finding(MISMATCH, "error", folder).fix


@pytest.mark.parametrize("document", [BASE, metaspace("first")], ids=["Prepend", "Metaspace"])
def test_a_prefix_in_both_files_is_healthy(findings, document):
    assert findings(MISMATCH, example_files("base") | {"tokenizer.json": document}) == []


def test_a_lone_token_loses_its_space_in_both_libraries(finding):
    evidence = finding(LONE, "note", example_files("base")).evidence
    assert loaded(BASE).decode(evidence["ids"]) == processor(llama_pieces()).decode(evidence["ids"]) == "it"
    assert (evidence["text"], evidence["decoded"]) == (" it", "it")


def test_a_lone_token_keeps_its_space_without_a_prefix(findings):
    assert findings(LONE, {"tokenizer.json": example_json()}) == []
    assert findings(LONE, {"tokenizer.model": example_files("no-spaces")["tokenizer.model"]}) == []
