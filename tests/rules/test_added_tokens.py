"""added-token-unmatched and added-token-garbled."""

import pytest

from tests.rules.models import example_files, loaded, round_trip
from tests.support.builders import example_json, with_added

UNMATCHED, GARBLED = "added-token-unmatched", "added-token-garbled"


def test_a_normalized_token_after_a_prepend(finding):
    document = with_added(example_json("base"), "<|end|>", normalized=True)
    evidence = finding(UNMATCHED, "warning", {"tokenizer.json": document}).evidence
    assert evidence["ids"] == [512]
    assert 512 not in loaded(document).encode(evidence["text"]).ids


def test_a_base_models_controls_matter_only_if_a_template_spells_them(finding):
    files = example_files("base")
    for token in files["tokenizer.json"]["added_tokens"]:
        token["normalized"] = True
    assert 2 not in loaded(files["tokenizer.json"]).encode("done</s>").ids
    assert finding(UNMATCHED, "warning", files).evidence["ids"] == [2]
    del files["tokenizer_config.json"]["chat_template"]
    assert finding(UNMATCHED, "note", files)


@pytest.mark.parametrize(("normalizer", "token"), [("NFC", "   "), ("Lowercase", "COVID")])
def test_a_token_that_still_matches(findings, normalizer, token):
    document = with_added(example_json(), token, normalized=True) | {"normalizer": {"type": normalizer}}
    assert 384 in loaded(document).encode(f"a{token}b").ids
    assert findings(UNMATCHED, {"tokenizer.json": document}) == []


@pytest.mark.parametrize(("token", "decoded"), [("café", "caf\ufffd"), ("Ġx", " x")])
def test_a_token_that_decodes_through_the_byte_table(finding, token, decoded):
    document = with_added(example_json(), token)
    assert round_trip(document, token) == decoded
    assert finding(GARBLED, "warning", {"tokenizer.json": document}).evidence["decoded"] == decoded


@pytest.mark.parametrize(("name", "token"), [("byte-level", "é x"), ("byte-level", "<｜a｜>"), ("base", "café")])
def test_a_token_that_survives(findings, name, token):
    document = with_added(example_json(name), token)
    assert round_trip(document, token) == token
    assert findings(GARBLED, {"tokenizer.json": document}) == []
