"""special-id-mismatch and pad-is-eos."""

import pytest

from tests.rules.models import chat_files, example_files, llama_pieces, loaded
from tests.support.builders import example_json, write_gguf

RULE = "special-id-mismatch"


def llama(**ids):
    return example_files("base") | {"generation_config.json": ids}


@pytest.mark.parametrize("token_id", [512, -7])
def test_an_id_out_of_range(finding, token_id):
    assert finding(RULE, "error", llama(eos_token_id=token_id)).evidence["ids"] == [token_id]


def test_an_id_that_names_another_token(finding):
    assert finding(RULE, "warning", llama(eos_token_id=1)).message == (
        "generation_config.json sets eos_token_id to 1 ('<s>'), "
        "but the eos token is '</s>' (2) in tokenizer_config.json."
    )


def test_a_default_is_not_called_a_file(finding):
    files = {"tokenizer.json": example_json(), "config.json": {"model_type": "gpt2", "eos_token_id": 2}}
    assert finding(RULE, "warning", files).message.endswith("'<|endoftext|>' (0) by default.")


def test_a_gguf_that_stops_at_a_word(finding, findings, tmp_path):
    assert finding(RULE, "error", write_gguf(tmp_path / "a.gguf", ["</s>", "▁it"], eos=1))
    assert findings(RULE, write_gguf(tmp_path / "b.gguf", ["</s>", "▁it"], eos=0)) == []


def test_an_empty_role(finding):
    files = {"tokenizer.model": llama_pieces(), "tokenizer_config.json": {"eos_token": ""}}
    assert "eos_token to the empty string" in finding(RULE, "warning", files).message


@pytest.mark.parametrize("token_id", [2, 900])
def test_a_post_processor_with_a_stale_id(finding, token_id):
    document = example_json("base")
    document["post_processor"]["special_tokens"]["<s>"]["ids"] = [token_id]
    assert loaded(document).encode("").ids == [token_id]
    assert finding(RULE, "error", {"tokenizer.json": document}).evidence["ids"] == [token_id]


def test_only_the_marker_that_ends_a_turn_may_stand_for_eos(finding, findings):
    assert findings(RULE, chat_files() | {"config.json": {"bos_token_id": 384, "eos_token_id": 385}}) == []
    assert finding(RULE, "warning", chat_files() | {"config.json": {"eos_token_id": 384}})


@pytest.mark.parametrize(
    "files",
    [
        llama(pad_token_id=-1, bos_token_id=1, eos_token_id=2),
        llama(eos_token_id=[0, 2]) | {"config.json": {"eos_token_id": 0}},
        chat_files(bos_token=None) | {"config.json": {"bos_token_id": 0}},
    ],
    ids=["no pad", "listed together", "no BOS token"],
)
def test_healthy_ids(findings, files):
    assert findings(RULE, files) == []


def test_pad_is_the_only_stop_token(finding, findings):
    files = chat_files(pad_token="<|endoftext|>")
    assert finding("pad-is-eos", "note", files).evidence["ids"] == [0]
    assert findings("pad-is-eos", files | {"generation_config.json": {"eos_token_id": [0, 385]}}) == []


def test_an_eos_that_the_config_replaces_stops_nothing(finding):
    config = {"eos_token": "<|end|>", "pad_token": "<|end|>"}
    assert finding("pad-is-eos", "note", {"tokenizer.model": llama_pieces(), "tokenizer_config.json": config})
