"""Severities that follow from what a fault does, and three properties of chats and decoding."""

import json

import pytest
import tokenizers

from tests.rules.models import byte_level_files, chat_files
from tests.support.builders import example_json, with_added, write_gguf
from tests.support.templates import chat_model, chatml, with_tools

GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast"}
RELEASES = ("transformers==4.57.6", "transformers==5.27.1")
ONE_CALL = "{{ raise_exception('One call') if m.tool_calls and m.tool_calls[1:] }}{{ m.content or '' }}"
EACH_ARGUMENT = (
    "{% if given is string %}{{ given }}{% else %}{% for k, v in given.items() %}{{ k }}=VALUE{% endfor %}{% endif %}"
)


def severities(findings, rule, files):
    """Those by default, and those for each release."""
    return [[each.severity for each in findings(rule, files, libraries=named)] for named in ([], *zip(RELEASES))]


@pytest.mark.parametrize("saved", [{"extra_special_tokens": ["a"]}, {"tokenizer_class": "TokenizersBackend"}])
def test_what_only_release_5_loads_is_a_warning(findings, saved):
    files = {"tokenizer.json": example_json(), "tokenizer_config.json": GENERIC | saved}
    assert severities(findings, "needs-newer-library", files) == [["warning"], ["error"], []]


@pytest.mark.parametrize(("layers", "is_refused"), [(["ema"], True), (["conv", "conv"], True), (["mamba"], False)])
def test_layers_that_release_5_does_not_know_are_a_warning(findings, layers, is_refused):
    config = {"model_type": "mine", "num_hidden_layers": 1, "layer_types": layers}
    files = {"tokenizer.json": example_json(), "tokenizer_config.json": GENERIC, "config.json": config}
    assert severities(findings, "does-not-load", files) == ([["warning"], [], ["error"]] if is_refused else [[]] * 3)


def test_a_gguf_needs_a_token_for_each_row_of_its_tensor(finding, tmp_path):
    tokens = [f"t{number}" for number in range(120)]
    assert (
        "refuses" in finding("rows-without-tokens", "error", write_gguf(tmp_path / "a.gguf", tokens, rows=128)).message
    )
    filled = [*tokens, *(f"[PAD{number}]" for number in range(120, 128))]
    finding("rows-without-tokens", "note", write_gguf(tmp_path / "c.gguf", filled, types=[1] * 120 + [5] * 8, rows=128))
    finding("rows-without-tokens", "note", write_gguf(tmp_path / "b.gguf", tokens, keys={"x.vocab_size": 128}))


def test_an_eos_that_the_class_appends_past_the_last_row_is_an_error(finding):
    files = byte_level_files()
    files["vocab.json"]["<|other|>"] = files["vocab.json"].pop("<|endoftext|>")
    found = finding("tokens-without-rows", "error", files | {"config.json": {"model_type": "gpt2", "vocab_size": 384}})
    assert found.ids == [384]


def test_a_lost_merge_is_named(finding, findings):
    document = example_json()
    whole = tokenizers.Tokenizer.from_str(json.dumps(document))
    lost = document["model"]["merges"].pop(0)
    text = whole.decode([whole.token_to_id(lost.replace(" ", ""))])
    assert len(tokenizers.Tokenizer.from_str(json.dumps(document)).encode(text)) == 2
    assert f"the merge '{lost}' is lost" in finding("broken-merge", "warning", {"tokenizer.json": document}).message
    assert findings("broken-merge", {"tokenizer.json": example_json()}) == []


def test_a_list_of_merges_that_was_cut_short_is_a_warning(finding, findings):
    document = example_json()
    del document["model"]["merges"][60:]
    assert finding("broken-merge", "warning", {"tokenizer.json": document}).evidence["count"] > 30
    document["model"]["ignore_merges"] = True
    assert findings("broken-merge", {"tokenizer.json": document}) == []


def test_a_model_with_no_type_gets_one(db, finding, folder_of, tmp_path):
    document = example_json()
    del document["model"]["type"]
    folder = folder_of({"tokenizer.json": document, "tokenizer_config.json": GENERIC})
    finding("needs-newer-library", "note", folder)
    assert db.fix(folder, into=tmp_path / "copy", select=["needs-newer-library"]).is_written
    assert json.loads((tmp_path / "copy" / "tokenizer.json").read_bytes()) == example_json()


def test_a_refusal_of_parallel_calls_is_a_result(finding, findings):
    files = chat_model(with_tools(ONE_CALL))
    finding("template-refuses", "note", files)
    assert finding("template-refuses", "warning", files, uses=["tools"]).evidence["shapes"] == ["parallel calls"]
    strict = chatml("{{ raise_exception('No') if m.role == 'developer' }}{{ m.content }}")
    assert findings("template-refuses", chat_model(strict), uses=["tools"]) == []


def test_a_result_must_come_out_also_as_a_list_of_parts(finding, findings):
    dropping = chat_model(with_tools("{{ m.content if m.content is string }}"))
    assert finding("template-garbles-shape", "warning", dropping, uses=["tools"]).evidence["shape"].endswith("of parts")
    for content in (
        "{{ m.content or '' }}",
        "{{ m.content | tojson if m.content is sequence and m.content is not string else m.content or '' }}",
    ):
        assert findings("template-garbles-shape", chat_model(with_tools(content)), uses=["tools"]) == []


@pytest.mark.parametrize(
    ("value", "is_broken"),
    [
        ("'{{ v }}'", True),
        ('"{{ v }}"', True),
        ("'{{ (v | tojson)[1:-1] }}'", True),
        ("{{ v | tojson }}", False),
        ("""'{{ v | replace("'", "\\\\'") }}'""", False),
        ('"""{{ v }}"""', False),
        ("<value>{{ v }}</value>", False),
    ],
)
def test_a_call_keeps_the_quoting_of_its_arguments(findings, value, is_broken):
    files = chat_model(with_tools(arguments=EACH_ARGUMENT.replace("VALUE", value)))
    found = findings("tool-text-garbled", files, uses=["tools"])
    assert [(each.severity, "does not escape" in each.message) for each in found] == [("warning", True)] * is_broken


@pytest.mark.parametrize(("header", "found"), [("<|im_start|>assistant\n", ["warning"]), (" [/INST]", [])])
def test_add_generation_prompt_must_change_a_text_that_has_a_header(findings, header, found):
    turn = "{{ m.content }}{% if m.role == 'user' %}HEADER{% else %}<|im_end|>{% endif %}".replace("HEADER", header)
    files = chat_model(f"{{% for m in messages %}}{turn}{{% endfor %}}")
    assert [each.severity for each in findings("template-lacks-prompt", files, uses=["training"])] == found


@pytest.mark.parametrize("is_listed", [True, False])
def test_words_survive_decoding_with_special_tokens_skipped(db, finding, folder_of, tmp_path, is_listed):
    words = ["ledger", "net profit", "资产", "COVID-19"]
    markers = ["<|x|>", "[SEP]", "en_XX", "madeupword0000", "PAD", "sop", "assistant"]
    files = chat_files(chatml(), additional_special_tokens=[*words, *markers], **GENERIC)
    files["tokenizer.json"] = with_added(files["tokenizer.json"], *markers, *words * is_listed, special=True)
    folder = folder_of(files)
    found = finding("word-marked-special", "warning", folder)
    assert found.evidence["tokens"] == words
    assert db.fix(folder, into=tmp_path / "copy", select=["word-marked-special"]).is_written
    decoded = [
        tokenizers.Tokenizer.from_file(str(each / "tokenizer.json")).decode(found.ids)
        for each in (folder, tmp_path / "copy")
    ]
    assert decoded[0] == ""
    assert decoded[1].startswith("ledger")
    config = json.loads((tmp_path / "copy" / "tokenizer_config.json").read_bytes())
    assert config["additional_special_tokens"] == markers


def test_an_added_token_that_is_normalized_to_nothing_is_named_and_never_run(db, finding, folder_of):
    document = with_added(example_json(), "  ", normalized=True)
    document["normalizer"] = {"type": "Strip", "strip_left": True, "strip_right": True}
    assert len(tokenizers.Tokenizer.from_str(json.dumps(document)).encode("the")) == 3
    folder = folder_of({"tokenizer.json": document})
    assert "turns the added token '  ' into nothing" in finding("encoding-fails", "error", folder).message
    assert db.ingest(folder).failures == []
