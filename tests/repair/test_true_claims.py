"""What `fix`, `convert` and `check` say of a repair is true, also of the files that the user trusts."""

import json
import random

import pytest

from tests.rules.injections import TRUNCATION
from tests.support import families
from tests.support.builders import example_files, example_json, with_added, write
from tests.support.families import CHATML, configured, without
from tests.support.faults import CAUSAL
from vocabdb_data import EXAMPLES


def read(path):
    return json.loads(path.read_bytes())


def base():
    return {name: json.loads(each) if name.endswith(".json") else each for name, each in example_files("base").items()}


def test_the_trusted_file_keeps_its_word_and_each_changed_key_is_listed(cli, tmp_path):
    folder = write(tmp_path / "m", configured(base(), add_eos_token=True) | {"config.json": CAUSAL})
    ran = cli("fix", folder, "--trust", "tokenizer_config.json", "--into", tmp_path / "copy", "-f", "json")
    assert read(tmp_path / "copy" / "tokenizer_config.json")["add_eos_token"] is True
    assert [found["rule"] for found in ran.json["left"]] == ["wrapping-mismatch"]
    assert {(each["file"], each["key"].partition(".")[0]) for each in ran.json["changed_keys"]} == {
        ("tokenizer.json", "post_processor")
    }
    told = cli("fix", folder, "--trust", "tokenizer.json", "--into", tmp_path / "other").out
    assert "tokenizer_config.json: add_eos_token: true → false" in told


@pytest.mark.parametrize("config", [{"eos_token_id": 0}, {"text_config": {"eos_token_id": [0], "length_penalty": 2}}])
def test_a_new_generation_config_keeps_what_applied(db, tmp_path, config):
    files = without(families.chat(), "generation_config.json") | {"config.json": config}
    assert db.fix(write(tmp_path / "m", files), tmp_path / "copy", select=["stop-token-undeclared"]).is_written
    written = read(tmp_path / "copy" / "generation_config.json")
    assert 0 in written["eos_token_id"] and written.get("length_penalty") == config.get("text_config", {}).get(
        "length_penalty"
    )


def shuffled(document):
    ids = list(document["model"]["vocab"].values())
    random.Random(0).shuffle(ids)
    vocabulary = dict(zip(document["model"]["vocab"], ids, strict=True))
    added = [token | {"id": vocabulary[token["content"]]} for token in document["added_tokens"]]
    return document | {"model": document["model"] | {"vocab": vocabulary}, "added_tokens": added}


def added_before_training(document):
    vocabulary = {name: token_id - 3 for name, token_id in document["model"]["vocab"].items() if token_id >= 3}
    return document | {"model": document["model"] | {"vocab": vocabulary, "unk_token": None}}


def colliding(document):
    document = with_added(document, "<new>")
    document["added_tokens"][-1]["id"] = 300
    return document


@pytest.mark.parametrize(
    ("harm", "changes"),
    [(shuffled, []), (added_before_training, []), (colliding, []), (lambda _: example_json(), ["pair"])],
)
def test_tokenizer_json_is_rebuilt_from_the_trusted_pieces(db, tmp_path, harm, changes):
    """Where the file was another model's, nothing is left that tells how a pair is joined."""
    folder = write(tmp_path / "m", base() | {"tokenizer.json": harm(example_json("base"))})
    assert db.fix(folder, tmp_path / "copy", trust="tokenizer.model").is_done
    diff = db.diff(EXAMPLES / "base", tmp_path / "copy")
    assert (diff.verdict, diff.changes, "ids" in diff.unknown) == ("same", changes, False)


def test_check_promises_no_repair_where_added_tokens_collide(db, tmp_path):
    folder = write(tmp_path / "m", {"tokenizer.json": added_before_training(example_json("base"))})
    assert [(f.rule, f.repair) for f in db.check(folder) if f.severity != "note"] == [
        ("added-token-renumbered", "none")
    ]


def test_the_command_that_check_names_gets_past_an_error_with_no_repair(cli, tmp_path):
    files = configured(base(), chat_template="{% if") | {
        "tokenizer.json": example_json("base") | {"truncation": TRUNCATION}
    }
    folder = write(tmp_path / "m", files)
    assert cli("check", folder).out.endswith(f"vocabdb fix {folder} --select saved-truncation --into m-fixed\n")
    assert cli("fix", folder, "--select", "saved-truncation", "--into", tmp_path / "copy", "-f", "json").json[
        "is_written"
    ]


def test_convert_keeps_the_ids_of_encode(db, tmp_path):
    folder = write(tmp_path / "m", configured(families.gpt2(), add_prefix_space=True))
    result = db.convert(folder, "tokenizer.json", tmp_path / "out")
    assert result.refusal is None and "transformers" in result.ids_of
    assert db.encode(tmp_path / "out", "the") == db.encode(folder, "the") != db.encode(folder / "tokenizer.json", "the")


def test_convert_keeps_the_further_special_tokens(db, tmp_path):
    keys = {"additional_special_tokens": ["<|im_start|>"], "extra_special_tokens": {"turn_token": "<|im_end|>"}}
    folder = write(tmp_path / "m", configured(families.chat(), chat_template=CHATML, **keys))
    db.convert(folder, "tokenizer.json", tmp_path / "out")
    assert read(tmp_path / "out" / "tokenizer_config.json").items() >= keys.items()


def test_a_new_generation_config_keeps_the_default_of_the_model_type(db, tmp_path):
    document = with_added(example_json("base"), "<|im_start|>", "<|im_end|>", special=True)
    files = configured(base() | {"tokenizer.json": document}, chat_template=CHATML, eos_token="<|im_start|>")
    folder = write(tmp_path / "m", files | {"config.json": {"model_type": "llama"}})
    db.fix(folder, tmp_path / "copy", select=["stop-token-undeclared"])
    assert read(tmp_path / "copy" / "generation_config.json")["eos_token_id"] == [2, 512, 513]
