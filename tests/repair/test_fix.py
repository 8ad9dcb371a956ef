import errno
import json
import os
import signal
import subprocess
import sys

import pytest
import sentencepiece
import tokenizers

from tests.support import families
from tests.support.builders import contents_of, copy_example, tensors_of, with_added, write
from tests.support.families import CHATML, configured, converted
from tests.support.faults import faults, trust_for
from vocabdb.errors import TargetError
from vocabdb_data import EXAMPLES

FAULTS = faults()


def harms(db, target):
    return [found for found in db.check(target) if found.severity != "note"]


@pytest.fixture
def faulty(tmp_path):
    return write(tmp_path / "faulty", FAULTS["stop omitted"].faulty)


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_cured_and_a_second_fix_changes_nothing(db, tmp_path, name):
    faulty, healthy = (write(tmp_path / twin, getattr(FAULTS[name], twin)) for twin in ("faulty", "healthy"))
    before, trust = contents_of(faulty), trust_for(db, faulty, healthy)
    result = db.fix(faulty, tmp_path / "once", trust=trust)
    assert result.is_done and result.changed and harms(db, tmp_path / "once") == []
    assert db.fix(tmp_path / "once", tmp_path / "twice", trust=trust).repaired == []
    assert contents_of(tmp_path / "twice") == contents_of(tmp_path / "once")
    assert contents_of(faulty) == before


@pytest.mark.parametrize("family", ["llama", "gpt2", "bert"])
def test_a_healthy_model_is_copied_without_its_weights(db, tmp_path, family):
    folder = write(tmp_path / "model", getattr(families, family)() | {"README.md": "Hello"})
    files = contents_of(folder)
    write(folder, {"optimizer.pt": b"weights", "pooling/config.json": {}})
    result = db.fix(folder, tmp_path / "copy")
    assert (result.is_done, result.changed, result.skipped) == (True, [], ["optimizer.pt", "pooling/"])
    assert contents_of(tmp_path / "copy") == files


def test_each_finding_has_a_repair_or_says_why_not(demo_db):
    findings = [found for path in EXAMPLES.iterdir() for found in harms(demo_db, f"example/{path.name}")]
    assert {found.repair for found in findings} == {"automatic", "choice", "none"}
    assert [found for found in findings if bool(found.why_none) != (found.repair == "none")] == []


def test_a_dry_run_shows_the_smallest_edit_and_writes_nothing(cli, faulty, tmp_path):
    old, new = (
        getattr(FAULTS["stop omitted"], t)["generation_config.json"]["eos_token_id"] for t in ("faulty", "healthy")
    )
    write(faulty, {"generation_config.json": f'{{\n    "top_k": 9,\n    "eos_token_id": {old},\n    "a": 1.50\n}}\n'})
    ran = cli("fix", faulty, "--into", tmp_path / "copy", "--dry-run")
    assert ran.code == 0 and not (tmp_path / "copy").exists()
    changed = [line for line in ran.out.splitlines() if line.startswith(("- ", "+ "))]
    assert "".join("".join(changed).split()) == f'-"eos_token_id":{old},+"eos_token_id":[+{old},+{new}+],'


def test_files_that_disagree_wait_for_a_choice(cli, tmp_path):
    folder = copy_example("no-spaces", tmp_path / "model")
    ran = cli("fix", folder, "--into", tmp_path / "copy")
    assert ran.code == 1 and "--trust tokenizer.model" in " ".join(ran.out.split())
    assert not (tmp_path / "copy").exists()


@pytest.mark.parametrize("file", ["tokenizer.model", "tokenizer.json"])
def test_both_files_then_give_the_ids_of_the_trusted_one(db, tmp_path, file):
    def ids(folder):
        return {
            "tokenizer.model": sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model")).encode("it is"),
            "tokenizer.json": tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
            .encode("it is", None, False, False)
            .ids,
        }

    folder = copy_example("no-spaces", tmp_path / "model")
    result = db.fix(folder, tmp_path / "copy", trust=file)
    assert result.is_done and [who.split()[0] for who in result.confirmed_by] == ["tokenizers", "sentencepiece"]
    assert ids(folder)["tokenizer.json"] != ids(folder)["tokenizer.model"]
    assert list(ids(tmp_path / "copy").values()) == [ids(folder)[file]] * 2


def test_a_mistyped_file_to_trust_is_refused(db, faulty, tmp_path):
    with pytest.raises(TargetError, match="has no such file; it has"):
        db.fix(faulty, tmp_path / "copy", trust="tokenizer.jsn")


def test_an_error_without_a_repair_writes_nothing(db, tmp_path):
    folder = write(tmp_path / "model", FAULTS["template does not parse"].faulty)
    result = db.fix(folder, tmp_path / "copy")
    assert [(found.rule, bool(found.why_none)) for found in result.left] == [("template-fails", True)]
    assert not result.is_done and not (tmp_path / "copy").exists()


def test_a_copy_that_would_lose_a_marker_is_not_written(db, tmp_path):
    files = families.without(families.llama(), "tokenizer.json")
    listed = files["tokenizer_config.json"]["added_tokens_decoder"]
    listed["2"] |= {"content": "<|im_end|>"}
    code = {"AutoTokenizer": ["own.Own", None]}
    files = configured(files, chat_template=CHATML, tokenizer_class="Own", auto_map=code)
    result = db.fix(write(tmp_path / "model", files), tmp_path / "copy", trust="tokenizer.model")
    assert [choice.files for choice in result.choices] == [["tokenizer_config.json"]]
    files = families.llama()
    document = with_added(files["tokenizer.json"], "<|im_end|>", special=True)
    document["added_tokens"][-1]["id"] = 300
    files = configured(files | {"tokenizer.json": document}, chat_template=CHATML)
    result = db.fix(write(tmp_path / "collides", files), tmp_path / "copy", trust="tokenizer.model")
    assert result.failures == ["The template's marker '<|im_end|>' would no longer be a token."]
    assert not (tmp_path / "copy").exists()


@pytest.mark.slow
def test_a_gguf_is_restored_from_its_source_with_its_tensors(db, tmp_path):
    files = families.chat()
    source, rows = write(tmp_path / "source", files), files["config.json"]["vocab_size"]
    broken = configured(files, chat_template="{{ messages[0].content }}")
    path = converted(
        broken, tmp_path / "model.gguf", None, {"<|im_start|>": 1}, rows, "<|endoftext|>", add_bos_token=True
    )
    assert db.fix(path, tmp_path / "copy", trust=source).is_done
    assert db.diff(source, tmp_path / "copy" / "model.gguf").behaviour_verdict == "same"
    assert tensors_of(tmp_path / "copy" / "model.gguf") == tensors_of(path) != []


@pytest.mark.parametrize("command", [("fix",), ("convert", "--to", "tokenizer.json")])
def test_no_file_is_overwritten(cli, faulty, tmp_path, command):
    for into in (write(tmp_path / "taken", {"tokenizer_config.json": "mine"}), faulty):
        before = contents_of(into)
        ran = cli(*command, faulty, "--into", into)
        assert ran.code == 2 and "no file is overwritten" in ran.err and contents_of(into) == before


def test_a_full_disk_leaves_no_copy(cli, faulty, tmp_path, monkeypatch):
    def sync(descriptor):
        if any(os.path.samestat(os.fstat(descriptor), path.stat()) for path in tmp_path.glob("out/**/*")):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    ran = cli("fix", faulty, "--into", tmp_path / "out" / "copy")
    assert ran.code == 2 and "No space left" in ran.err and list((tmp_path / "out").iterdir()) == []


@pytest.mark.slow
def test_a_kill_leaves_nothing_that_looks_finished(db, faulty, tmp_path):
    script = (
        "import os, pathlib, vocabdb.cli; pathlib.Path.rename = lambda *_: os.kill(os.getpid(), 9); vocabdb.cli.main()"
    )
    done = subprocess.run([sys.executable, "-c", script, "fix", faulty, "--into", tmp_path / "out" / "copy"])
    assert done.returncode == -signal.SIGKILL
    assert [path.name[0] + path.suffix for path in (tmp_path / "out").iterdir()] == ["..part"]
    assert db.fix(faulty, tmp_path / "out" / "copy").is_done


def test_a_stored_name_is_repaired_from_its_files(cli, db, faulty, tmp_path):
    db.ingest(faulty, name="mine")
    result = cli("fix", "mine", "--into", tmp_path / "copy", "--format", "json").json
    assert (result["is_written"], result["changed"]) == (True, ["generation_config.json"])
    assert len(json.loads((tmp_path / "copy" / "generation_config.json").read_bytes())["eos_token_id"]) == 2


def test_a_wrong_stop_id_is_replaced_and_never_hidden(db, tmp_path):
    files = families.chat()
    base, right = write(tmp_path / "base", files), files["generation_config.json"]
    folder = write(tmp_path / "model", files | {"generation_config.json": {"eos_token_id": 0}})
    waiting = db.fix(folder, tmp_path / "copy")
    assert ([choice.finding.rule for choice in waiting.choices], waiting.repaired) == (["special-id-mismatch"], [])
    assert db.fix(folder, tmp_path / "copy", trust=base).is_done
    assert json.loads((tmp_path / "copy" / "generation_config.json").read_bytes()) == right


def test_a_model_that_loses_its_class_keeps_its_padding_side(db, tmp_path):
    folder = write(tmp_path / "model", configured(families.chat(), tokenizer_class="LlamaTokenizer"))
    assert db.fix(folder, tmp_path / "copy").choices  # the ids of everyday text change
    assert db.fix(folder, tmp_path / "copy", trust="tokenizer.json").is_done
    options = json.loads((tmp_path / "copy" / "tokenizer_config.json").read_bytes())
    assert (options["tokenizer_class"], options["padding_side"]) == ("PreTrainedTokenizerFast", "left")


def test_a_plan_writes_what_fix_writes_without_checking_again(db, tmp_path, monkeypatch):
    source = copy_example("no-spaces", tmp_path / "model")
    db.fix(source, tmp_path / "fixed", trust="tokenizer.model")
    plan = db.plan_fix(source, trust="tokenizer.model")
    monkeypatch.delattr("vocabdb.repair.steps.plan_repairs")
    assert (plan.result.is_written, plan.write(tmp_path / "planned").is_written) == (False, True)
    assert contents_of(tmp_path / "planned") == contents_of(tmp_path / "fixed")
