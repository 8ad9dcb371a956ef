import pytest

from tests.rules.models import loaded, with_model
from tests.support.builders import example_json, with_added

RULE = "needs-newer-library"
PAIRS = {"tokenizer.json": example_json("merges-as-pairs")}


def test_pairs_are_a_note_until_an_old_reader_is_named(finding):
    assert finding(RULE, "note", PAIRS).evidence["needs"] == "tokenizers>=0.20.0"
    assert finding(RULE, "note", PAIRS, libraries=["tokenizers==0.20.0"])
    assert finding(RULE, "note", PAIRS, libraries=["transformers==4.45.0"])


@pytest.mark.parametrize("library", ["tokenizers==0.19.1", "transformers==4.44.2"])
def test_pairs_are_an_error_for_an_old_reader(finding, library):
    found = finding(RULE, "error", PAIRS, libraries=[library])
    assert found.evidence["effect"] == "load error"
    assert "untagged enum ModelWrapper" in found.message


def test_an_ignored_key_is_called_silent(finding):
    vocab = example_json()["model"]["vocab"] | {"zq": 384}
    files = {"tokenizer.json": with_model(example_json(), ignore_merges=True, vocab=vocab)}
    assert finding(RULE, "error", files, libraries=["tokenizers==0.15.2"]).evidence["effect"] == "silent"


def test_ignore_merges_is_harmless_where_the_merges_make_every_token(findings):
    files = {"tokenizer.json": with_model(example_json(), ignore_merges=True)}
    assert findings(RULE, files, libraries=["tokenizers==0.15.2"]) == []


def test_an_entry_that_is_added_again_matters_only_to_a_named_old_reader(finding, findings):
    files = {"tokenizer.json": with_added(example_json(), "a")}
    assert finding(RULE, "warning", files, libraries=["tokenizers==0.13.3"]).evidence["tokens"] == ["a"]
    assert findings(RULE, files, libraries=["tokenizers==0.14.0"]) == []


def test_keys_at_their_defaults_need_nothing(findings):
    assert example_json()["model"]["ignore_merges"] is False
    assert findings(RULE, {"tokenizer.json": example_json()}, libraries=["tokenizers==0.13.3"]) == []


def test_the_one_upper_bound(finding):
    metaspace = {"type": "Metaspace", "replacement": "▁", "add_prefix_space": False}
    document = example_json("base") | {"pre_tokenizer": metaspace}
    with pytest.raises(Exception, match="add_prefix_space does not match"):
        loaded(document)
    found = finding(RULE, "error", {"tokenizer.json": document}, libraries=["tokenizers==0.19.1"])
    assert found.evidence["needs"] == "tokenizers<0.19.0"


def test_a_file_that_the_installed_release_refuses(finding):
    document = example_json() | {"normalizer": {"type": "FromTheFuture"}}
    with pytest.raises(Exception, match=r"variant|FromTheFuture"):
        loaded(document)
    assert "does not load in tokenizers" in finding(RULE, "error", {"tokenizer.json": document}).message


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"added_tokens": [{"id": 384, "content": "<new>"}]}, "`single_word` - at `$.added_tokens[0]`"),
        ({"added_tokens": None}, "`$.added_tokens`"),
        ({"version": "2.0"}, "format version 2.0"),
        ({"model": {"type": "BPE", "vocab": example_json()["model"]["vocab"]}}, "needs `merges`"),
    ],
    ids=["flags", "null", "version", "merges"],
)
def test_a_field_that_the_library_insists_on(finding, change, named):
    document = example_json() | change
    with pytest.raises(Exception, match=r"missing field|invalid type|version|Missing vocab/merges"):
        loaded(document)
    assert named in finding(RULE, "error", {"tokenizer.json": document}).message


ONLY_SINGLE = {"type": "TemplateProcessing", "single": [{"Sequence": {"id": "A", "type_id": 0}}], "special_tokens": {}}


@pytest.mark.parametrize(
    ("stage", "cause"),
    [
        ({"post_processor": ONLY_SINGLE}, "data did not match any variant of untagged enum PostProcessorWrapper"),
        ({"truncation": {"max_length": 9, "strategy": "LongestFirst"}}, "missing field `stride`"),
    ],
    ids=["post_processor", "truncation"],
)
def test_a_refused_stage_that_encoding_leaves_out(finding, stage, cause):
    document = example_json() | stage
    with pytest.raises(Exception, match=cause):
        loaded(document)
    assert finding(RULE, "error", {"tokenizer.json": document}).message.endswith(f": {cause}.")


@pytest.mark.parametrize(
    "config", [{"tokenizer_class": "TokenizersBackend"}, {"extra_special_tokens": ["<|endoftext|>"]}]
)
def test_configs_of_transformers_5(finding, findings, config):
    files = {"tokenizer.json": example_json(), "tokenizer_config.json": config}
    assert findings(RULE, files, libraries=["transformers==5.0.0"]) == []
    found = finding(RULE, "error", files, libraries=["transformers==4.57.1"])
    assert found.evidence["needs"] == "transformers>=5"
