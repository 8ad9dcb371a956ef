"""saved-truncation, lossy-cleanup, class-contradicts-file and split-rule-differs."""

import base64

import pytest
from transformers import LlamaTokenizer, PreTrainedTokenizerFast

from tests.rules.models import BERT_LINES, example_files, loaded, split_at
from tests.support.builders import example_json, write_gguf
from vocabdb.check.context import Peers, RuleContext
from vocabdb.check.rules import rule_named
from vocabdb_data.families import split_patterns
from vocabdb_ingest import Model, read_folder
from vocabdb_ingest.sources.folder import folders_at

SPLIT = "split-rule-differs"
MODEL = example_json()["model"]


def configured(**config):
    return {"tokenizer.json": example_json(), "tokenizer_config.json": config}


def test_saved_truncation_and_padding(finding, findings):
    library = loaded(example_json())
    library.enable_truncation(4)
    library.enable_padding(length=4)
    assert [len(loaded(library.to_str()).encode(text)) for text in ("a", "1 2 3 4 5")] == [4, 4]
    found = finding("saved-truncation", "warning", {"tokenizer.json": library.to_str()})
    assert found.message == "tokenizer.json cuts every text at 4 tokens and pads to 4 tokens."
    assert findings("saved-truncation", configured(model_max_length=4)) == []


def test_cleanup_on_a_model_that_keeps_spaces(finding, folder_of):
    folder = folder_of(configured(clean_up_tokenization_spaces=True))
    evidence = finding("lossy-cleanup", "note", folder).evidence
    assert finding("lossy-cleanup", "warning", folder, libraries=["transformers==4.57.6"])
    library = PreTrainedTokenizerFast.from_pretrained(folder)
    assert library.clean_up_tokenization(evidence["text"]) == evidence["decoded"] != evidence["text"]


def test_cleanup_that_is_off_or_for_word_piece(findings):
    config = {"clean_up_tokenization_spaces": True}
    assert findings("lossy-cleanup", {"vocab.txt": BERT_LINES, "tokenizer_config.json": config}) == []
    assert findings("lossy-cleanup", configured(clean_up_tokenization_spaces=False)) == []


def test_a_llama_class_over_byte_level(finding, findings, folder_of):
    folder = folder_of(configured(tokenizer_class="LlamaTokenizerFast", bos_token=None, eos_token=None, unk_token=None))
    library = LlamaTokenizer.from_pretrained(folder)
    assert library.decode(library.encode("the model", add_special_tokens=False)) == "themodel"
    assert "transformers 5.21 " in finding("class-contradicts-file", "error", folder).message
    assert finding("class-contradicts-file", "error", folder, libraries=["transformers==5.21.0"])
    assert (
        "--with transformers==5.7.0"
        in finding("not-checked", "note", folder, libraries=["transformers==5.7.0"]).message
    )
    assert findings("class-contradicts-file", folder, libraries=["transformers==5.27.1"]) == []


def test_classes_that_match_their_files(findings):
    assert findings("class-contradicts-file", example_files("base")) == []
    assert findings("class-contradicts-file", configured(tokenizer_class="PreTrainedTokenizerFast")) == []


def tekken(pattern):
    config = {"pattern": pattern, "default_vocab_size": 1, "default_num_special_tokens": 0}
    return {"config": config, "vocab": [{"rank": 0, "token_bytes": base64.b64encode(b"a").decode()}]}


def test_another_pattern_than_tekken_json(finding):
    documents = [example_json() | {"pre_tokenizer": split_at(split_patterns()[n])} for n in ("llama3", "tekken")]
    files = {"tokenizer.json": documents[0], "tekken.json": tekken(split_patterns()["tekken"])}
    text = finding(SPLIT, "warning", files).evidence["text"]
    wrong, right = (loaded(document).pre_tokenizer.pre_tokenize_str(text) for document in documents)
    assert wrong != right


def test_another_spelling_of_the_same_pattern(findings):
    files = {"tokenizer.json": example_json(), "tekken.json": tekken(f"(?:{split_patterns()['gpt2']})")}
    assert findings(SPLIT, files) == []


def test_another_pattern_than_the_base_model(folder_of):
    def model_files(document):
        (folder,) = folders_at(folder_of({"tokenizer.json": document}))
        return read_folder(folder)[0]

    peers = Peers(base_model=Model("owner/base", model_files(example_json()), ""))
    changed = model_files(example_json() | {"pre_tokenizer": split_at(r"\S+")})
    (report,) = rule_named(SPLIT).check(RuleContext(changed, peers=peers))
    assert "its base model owner/base" in report.message
    assert list(rule_named(SPLIT).check(RuleContext(model_files(example_json()), peers=peers))) == []


@pytest.mark.parametrize(("pre", "count"), [(None, 1), ("default", 1), ("qwen2", 1), ("gpt-2", 0)])
def test_the_pre_of_a_gguf_beside_its_source(findings, folder_of, pre, count):
    folder = folder_of({"tokenizer.json": example_json()})
    write_gguf(folder / "m.gguf", list(MODEL["vocab"]), "gpt2", merges=MODEL["merges"], pre=pre)
    assert [finding.severity for finding in findings(SPLIT, folder)] == ["warning"] * count


def test_a_sentencepiece_gguf_needs_no_pre(findings, tmp_path):
    assert findings(SPLIT, write_gguf(tmp_path / "m.gguf", ["a", "b"], pre="default")) == []
