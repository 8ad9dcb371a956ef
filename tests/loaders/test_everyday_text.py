"""The size of a difference on everyday text sets its severity, and both real releases confirm that size."""

import json

import pytest
import tokenizers

from tests.support import families
from tests.support.builders import column, example_json, with_added, write
from tests.support.downloads import download
from tests.support.families import configured
from vocabdb_data.probes import everyday

NEW = "transformers==5.27.1"
LIST = "Steps:\n\n1. Mix"


@pytest.fixture
def smollm2(real_hub, tmp_path):
    files = ["*.json", "merges.txt"]
    return download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", tmp_path / "m", allow_patterns=files, ignore_patterns=["*/*"]
    )


def overruled(folder, judge):
    """The numbers of the everyday passages to which the release gives other ids than the file."""
    file = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    real = judge.ask(folder=folder, texts=everyday())["ids"]
    return [n for n, text in enumerate(everyday()) if file.encode(text, add_special_tokens=False).ids != real[n]]


def test_smollm2_has_a_warning_with_a_list_and_its_true_share(db, releases, smollm2):
    (found,) = db.check(smollm2, select=["class-contradicts-file"])
    share = len(overruled(smollm2, releases[5])) / len(everyday())
    assert (found.severity, found.repair, f" {share:.0%} of everyday" in found.message) == ("warning", "choice", True)
    assert "\n\n1" in found.evidence["text"]


def test_audit_counts_the_rows_on_which_the_class_and_the_file_disagree(db, releases, smollm2, tmp_path):
    write(tmp_path, {"rows.jsonl": "".join(json.dumps({"text": text}) + "\n" for text in everyday())})
    (audit,) = [
        f for f in db.audit(tmp_path / "rows.jsonl", model=smollm2).findings if f.rule == "class-contradicts-file"
    ]
    assert audit.rows == [n + 1 for n in overruled(smollm2, releases[5])]


@pytest.mark.parametrize("command", ["encode", "prompt"])
def test_a_command_says_when_the_releases_disagree_on_its_text(cli, smollm2, tmp_path, command):
    def said(text):
        chat = write(tmp_path, {"chat.json": [{"role": "user", "content": text}]}) / "chat.json"
        ran = cli("encode", text, smollm2) if command == "encode" else cli("prompt", smollm2, "--messages", chat)
        assert ran.code == 0, ran.err
        return "disagree with each other" in ran.err + ran.out

    assert (said(LIST), said("Mix")) == (True, False)


def test_smollm2_pads_with_one_of_its_spare_tokens(db, releases, smollm2, tmp_path):
    db.ingest(smollm2, name="smol")
    spare = column(db, "SELECT id FROM spare_tokens")
    assert (len(spare), db.fix(smollm2, tmp_path / "copy", uses=["training"]).is_done) == (
        14,
        True,
    )
    for judge in releases.values():
        assert judge.ask(folder=tmp_path / "copy", texts=["a"], aspects=True)["special-ids"][0][3] in [0, *spare]


def test_the_pad_token_that_is_asked_for_is_set_or_refused(cli, tmp_path):
    files = families.chat()
    files["tokenizer.json"] = with_added(files["tokenizer.json"], "<idle>", special=True)
    folder = write(tmp_path / "m", files | {"config.json": {"model_type": "llama"}})
    assert cli("fix", folder, "--into", tmp_path / "copy", "--pad-token", "<idle>").code == 0
    assert json.loads((tmp_path / "copy/tokenizer_config.json").read_bytes())["pad_token"] == "<idle>"
    for token, reason in {"<absent>": "has no such token", "<|im_end|>": "generation stops at it"}.items():
        ran = cli("fix", folder, "--into", tmp_path / "other", "--pad-token", token)
        assert (ran.code, reason in ran.err, (tmp_path / "other").exists()) == (2, True, False)


def test_a_bos_that_release_5_drops_is_reported_when_only_that_is_named(db, releases, tmp_path):
    document = with_added(example_json(), "<bos>", "<eos>", special=True)
    options = {
        "tokenizer_class": "LlamaTokenizerFast",
        "add_bos_token": True,
        "bos_token": "<bos>",
        "eos_token": "<eos>",
    }
    folder = write(tmp_path / "m", configured({"tokenizer.json": document, "tokenizer_config.json": {}}, **options))
    added = [len(releases[major].ask(folder=folder, texts=["a"])["wrapped"]) - 1 for major in (4, 5)]
    faults = [found.message for found in db.check(folder, libraries=[NEW]) if found.severity != "note"]
    assert (added, any("round a text" in message for message in faults)) == ([1, 0], True)
