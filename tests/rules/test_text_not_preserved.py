import pytest

from tests.rules.models import llama_pieces, processor, round_trip
from tests.support.builders import example_json, with_added

RULE = "text-not-preserved"
BYTE_LEVEL = example_json()


def replacing(source, target):
    return BYTE_LEVEL | {"normalizer": {"type": "Replace", "pattern": {"String": source}, "content": target}}


CULPRITS = {
    "the Strip normalizer": BYTE_LEVEL | {"normalizer": {"type": "Strip", "strip_left": True, "strip_right": True}},
    "the Replace normalizer": replacing("«", '"'),
    "the WhitespaceSplit pre_tokenizer": BYTE_LEVEL
    | {
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [{"type": "WhitespaceSplit"}, BYTE_LEVEL["pre_tokenizer"]],
        }
    },
    "the missing decoder": BYTE_LEVEL | {"decoder": None},
    "the added token '<tool>' (384)": with_added(BYTE_LEVEL, "<tool>", rstrip=True),
}


@pytest.mark.parametrize("culprit", CULPRITS)
def test_the_culprit_is_named_with_a_text_that_the_library_changes(finding, culprit):
    evidence = finding(RULE, "warning", {"tokenizer.json": CULPRITS[culprit]}).evidence
    assert round_trip(CULPRITS[culprit], evidence["text"]) == evidence["decoded"] != evidence["text"]
    assert evidence["culprit"] == culprit


def test_sentencepiece_that_squeezes_spaces(finding):
    pieces = llama_pieces(lambda model: setattr(model.normalizer_spec, "remove_extra_whitespaces", True))
    evidence = finding(RULE, "warning", {"tokenizer.model": pieces}).evidence
    library = processor(pieces)
    assert library.decode(library.encode(evidence["text"])) == evidence["decoded"] != evidence["text"]


@pytest.mark.parametrize(
    "document",
    [
        BYTE_LEVEL | {"normalizer": {"type": "NFC"}},
        BYTE_LEVEL | {"normalizer": {"type": "Lowercase"}},
        BYTE_LEVEL | {"pre_tokenizer": BYTE_LEVEL["pre_tokenizer"] | {"add_prefix_space": True}},
        with_added(BYTE_LEVEL, "<mask>", lstrip=True, special=True),
        with_added(BYTE_LEVEL, "café"),
        example_json("dropped-bytes"),
        example_json("base"),
    ],
    ids=["NFC", "lower case", "prefix space", "mask", "garbled", "dropped bytes", "llama"],
)
def test_what_is_declared_or_has_another_rule(findings, document):
    assert findings(RULE, {"tokenizer.json": document}) == []
