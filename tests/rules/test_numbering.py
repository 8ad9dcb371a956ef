"""repeated-token, id-gap and added-token-renumbered."""

import json

import pytest

from tests.rules.models import BERT_LINES, byte_level_files, llama_pieces, loaded, processor, with_model
from tests.support.builders import example_json, rank_file, with_added, write_gguf

VOCABULARY = example_json()["model"]["vocab"]


def with_entries(**entries):
    return with_model(example_json(), vocab=VOCABULARY | entries)


def rwkv_lines(*skipped):
    return "".join(f"{byte + 1} {bytes([byte])!r} 1\n" for byte in range(256) if byte + 1 not in skipped)


def test_a_repeated_json_key_is_one_finding_and_no_gap(finding, findings):
    text = json.dumps(with_entries(zq=384, twin=385)).replace('"twin"', '"zq"')
    assert loaded(text).id_to_token(384) is None
    assert finding("repeated-token", "warning", {"tokenizer.json": text}).evidence["ids"] == [384, 385]
    assert findings("id-gap", {"tokenizer.json": text}) == []


def test_a_repeated_line_or_gguf_entry(finding, tmp_path):
    assert finding("repeated-token", "warning", {"vocab.txt": BERT_LINES + "cat\n"}).evidence["ids"] == [
        6,
        10,
    ]
    gguf = write_gguf(tmp_path / "m.gguf", ["a", "b", "a"])
    assert finding("repeated-token", "error", gguf).evidence["ids"] == [0, 2]


def test_a_repeated_piece_stops_sentencepiece(finding):
    pieces = llama_pieces(lambda model: model.pieces.add(piece="▁it"))
    with pytest.raises(RuntimeError, match="already defined"):
        processor(pieces)
    assert finding("repeated-token", "error", {"tokenizer.model": pieces}).evidence["tokens"] == ["▁it"]


def test_one_id_for_two_tokens(finding):
    document = with_entries(zq=384, qz=384)
    assert loaded(document).token_to_id("zq") == loaded(document).token_to_id("qz")
    assert finding("repeated-token", "error", {"tokenizer.json": document}).evidence["ids"] == [384]


def test_an_added_token_that_falls_on_an_entry(finding):
    document = with_added(with_entries(zq=385), "<new>")
    assert loaded(document).id_to_token(385) == "<new>"
    assert finding("repeated-token", "error", {"tokenizer.json": document}).evidence["tokens"] == ["zq"]


@pytest.mark.parametrize("rule", ["repeated-token", "id-gap", "added-token-renumbered"])
def test_tokens_that_are_both_base_and_added_are_healthy(findings, rule):
    assert findings(rule, {"tokenizer.json": example_json("added-words")}) == []


def test_a_gap(finding):
    document = with_entries(zq=390)
    assert loaded(document).get_vocab_size() == 385
    assert finding("id-gap", "warning", {"tokenizer.json": document}).evidence["ids"] == [*range(384, 390)]


def test_custom_code_excuses_only_gaps_past_the_vocabulary(finding, findings):
    config = {"auto_map": {"AutoTokenizer": ["own.Own", None]}, "added_tokens_decoder": {"400": "<x>"}}
    files = byte_level_files() | {"tokenizer_config.json": config}
    assert findings("id-gap", files) == []
    assert finding("id-gap", "warning", files | {"vocab.json": VOCABULARY | {"zq": 385}}).evidence["ids"] == [384]


def test_rwkv_starts_at_one_and_rank_files_have_gaps(finding, findings):
    assert findings("id-gap", {"rwkv_vocab.txt": rwkv_lines()}) == []
    assert findings("id-gap", {"ranks.tiktoken": rank_file() + "enp6 300\n"}) == []
    assert finding("id-gap", "warning", {"rwkv_vocab.txt": rwkv_lines(200)}).evidence["ids"] == [200]


def test_renumbering_is_not_also_blamed_on_a_config_that_agrees(db, folder_of):
    document = with_added(example_json(), "<new>", id=390)
    assert loaded(document).token_to_id("<new>") == 384
    config = {"added_tokens_decoder": {"390": {"content": "<new>"}}}
    (found,) = db.check(folder_of({"tokenizer.json": document, "tokenizer_config.json": config}))
    assert (found.rule, found.severity) == ("added-token-renumbered", "error")
    assert (found.evidence["ids"], found.evidence["declared_ids"]) == ([384], [390])


def test_a_gap_in_added_tokens_json(finding, folder_of):
    from transformers import GPT2Tokenizer

    folder = folder_of(byte_level_files() | {"added_tokens.json": {"<new>": 390}})
    assert GPT2Tokenizer.from_pretrained(folder).encode("<new>") == [384]
    assert finding("added-token-renumbered", "error", folder).evidence["ids"] == [384]
