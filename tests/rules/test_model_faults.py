"""broken-merge and missing-unk."""

import pytest
import tokenizers

from tests.rules.models import (
    BERT_LINES,
    CONTROL,
    byte_level_files,
    llama_pieces,
    loaded,
    processor,
    with_model,
)
from tests.support.builders import example_json, with_added, write_gguf


def with_merges(*merges, **entries):
    model = example_json()["model"]
    return with_model(example_json(), merges=[*model["merges"], *merges], vocab=model["vocab"] | entries)


def unigram(unk_id):
    return {"model": {"type": "Unigram", "vocab": [["<unk>", 0.0], ["a", -1.0]], "unk_id": unk_id}}


@pytest.mark.parametrize(("merge", "missing"), [("zq z", "zq"), ("z q", "zq"), ("z q z", None)])
def test_a_broken_merge_is_the_only_error(db, folder_of, merge, missing):
    with pytest.raises(BaseException, match=r"out of vocabulary|Merges text file invalid|out of range"):
        loaded(with_merges(merge))
    found, note = db.check(folder_of({"tokenizer.json": with_merges(merge)}))
    assert (found.rule, found.severity, note.rule) == ("broken-merge", "error", "not-checked")
    assert found.evidence["merges"][0]["missing"] == missing


def test_the_file_that_holds_the_merge_is_named(finding, tmp_path):
    files = byte_level_files()
    files["merges.txt"] += "z q\n"
    assert finding("broken-merge", "error", files).evidence["file"] == "merges.txt"
    gguf = write_gguf(tmp_path / "m.gguf", ["a", "b"], "gpt2", merges=["a b"], pre="gpt-2")
    assert finding("broken-merge", "error", gguf).evidence["file"] == "m.gguf"


def test_the_version_line_and_two_ways_to_one_token_are_healthy(findings):
    document = with_merges("z q", "q j", "zq j", "z qj", zq=384, qj=385, zqj=386)
    assert loaded(document).encode("zqj").ids == [386]
    assert findings("broken-merge", {"tokenizer.json": document}) == []
    assert findings("broken-merge", byte_level_files()) == []


def test_a_vocabulary_that_spells_word_ends_unlike_its_merges_is_healthy(findings):
    files = {"vocab.json": {"a@@": 0, "b": 1, "ab": 2}, "merges.txt": "#version: 0.2\na b</w>\n"}
    assert findings("broken-merge", files) == []


def test_an_added_token_does_not_stand_in_for_the_unknown_entry(finding):
    document = with_added(with_model(example_json("dropped-bytes"), unk_token="<unk>"), "<unk>")
    with pytest.raises(Exception, match="Unk token `<unk>` not found"):
        loaded(document).encode("é")
    assert finding("missing-unk", "error", {"tokenizer.json": document}).evidence["unk_token"] == "<unk>"


@pytest.mark.parametrize("unk_id", [None, 5])
def test_a_unigram_model_without_its_unknown_piece(db, folder_of, unk_id):
    with pytest.raises(Exception, match=r"`unk_id` is missing|UnkIdNotInVocabulary"):
        loaded(unigram(unk_id)).encode("b")
    found = db.check(folder_of({"tokenizer.json": unigram(unk_id)}))
    assert [finding.rule for finding in found if finding.severity != "note"] == ["missing-unk"]


def test_vocab_txt_without_it(finding, folder_of):
    folder = folder_of({"vocab.txt": BERT_LINES.replace("[UNK]", "[OTHER]")})
    with pytest.raises(Exception, match=r"Missing \[UNK\] token"):
        tokenizers.BertWordPieceTokenizer(str(folder / "vocab.txt")).encode("bird")
    assert finding("missing-unk", "error", folder)
    assert finding("missing-unk", "error", {"vocab.txt": BERT_LINES, "tokenizer_config.json": {"unk_token": "?"}})


def test_sentencepiece_without_it(finding):
    def drop_unknown_and_bytes(model):
        model.pieces[0].type = CONTROL
        model.trainer_spec.byte_fallback = False
        del model.pieces[3:259]

    pieces = llama_pieces(drop_unknown_and_bytes)
    with pytest.raises((RuntimeError, IndexError)):
        processor(pieces).decode(processor(pieces).encode("é"))
    assert finding("missing-unk", "error", {"tokenizer.model": pieces})


def test_it_is_no_error_where_bytes_cover_all_text(finding):
    document = with_model(example_json(), unk_token="<unk>")
    assert len(loaded(document).encode("\x00é").ids) == 3
    assert finding("missing-unk", "warning", {"tokenizer.json": document})


@pytest.mark.parametrize("document", [example_json(), with_model(example_json(), unk_token=""), unigram(0)])
def test_models_that_name_none_or_have_it(findings, document):
    assert findings("missing-unk", {"tokenizer.json": document}) == []
