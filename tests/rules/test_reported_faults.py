"""The five faults that users reported, on their real files and on their examples."""

import pytest
import sentencepiece
import tokenizers

from vocabdb_data.faults import FAULTS


def pieces_of(folder):
    return sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.example)
def test_each_example_shows_its_fault_and_no_other_error(demo_db, fault):
    found = demo_db.check(fault.example)
    assert set(fault.rules) <= {finding.rule for finding in found}
    assert {finding.rule for finding in found if finding.severity != "note"} <= set(fault.rules)


def test_olmo_does_not_load_in_an_older_release(corpus, finding, findings):
    reader = ["tokenizers==0.19.1"]
    found = finding("needs-newer-library", "error", corpus / "olmo-fixture-new", libraries=reader)
    assert "merges saved as pairs" in found.message
    assert "vocabdb diff" in found.fix
    assert findings("needs-newer-library", corpus / "olmo-fixture-old", libraries=reader) == []


def test_gemma_has_two_ids_for_a_newline(corpus, finding):
    library = pieces_of(corpus / "gemma")
    assert (library.decode([108]), library.decode([227]), library.encode("\n")) == ("\n", "\n", [108])
    found = finding("duplicate-bytes", "note", corpus / "gemma")
    assert found.message == (
        r"125 byte strings have more than one id: '\n' is 108 ('\n') and 227 ('<0x0A>'); "
        "the encoder produces 108. The vocabulary is sound: it uses byte fallback, "
        "and is not GPT-2 byte-level."
    )
    assert "Duplicate word in vocabulary" in found.hurts
    assert "Byte decoder is missing bytes" in found.hurts


def test_a_llama_fine_tune_has_words_past_the_pieces(corpus, finding):
    with pytest.raises(IndexError, match="out of range"):
        pieces_of(corpus / "ft-llama-01").decode([32002])
    found = finding("added-beyond-sentencepiece", "warning", corpus / "ft-llama-01")
    assert found.evidence["ids"] == [*range(32002, 32102)]


def test_a_yi_merge_was_converted_as_llama(corpus, db):
    folder = corpus / "ft-yi-01"
    converted = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert (converted.decode([648]), pieces_of(folder).decode([648])) == ("it", " it")
    assert converted.token_to_id("<|startoftext|>") == 64000
    spaces, ids = (f for f in db.check(folder, ignore=["unreachable-token"]) if f.severity == "error")
    assert (spaces.rule, spaces.evidence["ids"]) == ("leading-space-mismatch", [648])
    assert (ids.rule, ids.evidence["ids"]) == ("files-disagree", [1, 2])
    assert "64000 is '<|startoftext|>', 64001 is '<|endoftext|>'" in ids.message


def test_rwkv_world_is_named_with_an_empty_database(corpus, cli):
    weights = corpus.parent / "weights" / "checkpoint-65536-rows.pth"
    wrong, right = (
        cli("check", corpus / model, "--weights", weights, "--ignore", "unreachable-token")
        for model in ("rwkv-20b", "rwkv-world")
    )
    assert (wrong.code, right.code) == (1, 0)
    assert "error wrong-tokenizer" in wrong.out
    assert "most likely RWKV World" in " ".join(wrong.out.split())
