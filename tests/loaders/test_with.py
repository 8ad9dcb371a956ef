"""`--with`: the user's own loader."""

import re
import sys

import pytest

from tests.support import families
from tests.support.builders import needs_posix, write, write_gguf
from tests.support.families import configured, converted
from tests.support.faults import faults
from vocabdb.disk.scratch import scratch_folder
from vocabdb.loaders import real
from vocabdb.loaders.protocol import Setup

FAULTS = faults()


def program(folder, name, body):
    path = write(folder, {name: f"#!/bin/sh\n{body}\n"}) / name
    path.chmod(0o755)
    return path


def serious(ran):
    return [(found["rule"], found["severity"]) for found in ran.json if found["severity"] != "note"]


def test_what_the_loader_did_is_listed_beside_its_cause(cli, releases, tmp_path):
    folder = write(tmp_path / "model", FAULTS["class drops the pattern"].faulty)
    old, new = (cli("check", folder, "--with", releases[major].python, "-f", "json") for major in (4, 5))
    assert (serious(old), serious(new)) == ([], [("class-contradicts-file", "error"), ("loaders-disagree", "warning")])
    evidence = new.json[1]["evidence"]
    assert releases[5].ids(folder, evidence["text"]) == evidence["loader_ids"] != evidence["file_ids"]


def test_a_key_is_tried_in_the_class_that_the_path_chose(releases, tmp_path):
    files = {"tokenizer.json": families.chat()["tokenizer.json"], "config.json": {}, "tokenizer_config.json": {}}
    folder = write(tmp_path / "phi3" / "model", files)
    loader = real(releases[4].python, Setup(False, print))
    answers = [
        loader.ask({"op": "load", "folder": str(folder), **more})
        for more in ({}, {"change": {"padding_side": "left"}}, {"resaved": True})
    ]
    loader.close()
    assert [answer.get("class") or answer for answer in answers] == ["LlamaTokenizerFast"] * 3


@needs_posix("file modes")
def test_a_scratch_folder_spells_no_model_type_by_chance():
    with scratch_folder() as folder:
        assert re.fullmatch(r"\.vocabdb-\d+\.part", folder.name)
        assert folder.stat().st_mode & 0o777 == 0o700


def test_a_refusal_is_an_error_with_the_loaders_words(cli, releases, tmp_path):
    ran = cli(
        "check", write(tmp_path / "model", FAULTS["class misspelt"].faulty), "--with", releases[4].python, "-f", "json"
    )
    assert (ran.code, serious(ran)) == (1, [("does-not-load", "error")] * 2)
    assert "LLaMATokenizer does not exist" in ran.json[1]["evidence"]["error"]


@pytest.mark.slow
def test_the_models_own_code_is_never_run(cli, tmp_path):
    files = configured(families.chat(), tokenizer_class="Mine", auto_map={"AutoTokenizer": ["mine.Mine", None]})
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    folder = write(
        tmp_path / "model", families.without(files, "config.json") | {"mine.py": code, "transformers.py": code}
    )
    ran = cli("check", folder, "--with", "transformers", "-f", "json")
    assert (serious(ran), "own code" in ran.json[-1]["message"], (tmp_path / "ran").exists()) == ([], True, False)


def test_a_stored_model_is_asked_at_its_source(db, releases, tmp_path):
    folder = write(tmp_path / "model", FAULTS["class drops the pattern"].faulty)
    db.ingest(folder, name="stored")
    text = db.check("stored", select=["class-contradicts-file"])[0].evidence["text"]
    assert (
        db.encode("stored", text, loader=releases[5].python)
        == releases[5].ids(folder, text)
        != db.encode("stored", text)
    )


def test_a_hub_model_and_the_header_of_its_gguf_are_laid_out_for_the_loader(hub, hub_db, llama, tmp_path):
    path = write_gguf(tmp_path / "model.gguf", ["<unk>", "<s>", "</s>", "▁", "a"], rows=40_000)
    hub.push("someone/tiny", {"model.gguf": path.read_bytes()})
    assert hub_db.encode("someone/tiny", "a", loader=llama.program) == llama.ids(path, "a", special=True)


def test_llama_tokenize_agrees_refuses_or_disagrees(cli, llama, tmp_path):
    outcomes = {
        "dbrx": [],
        "tekken": [("loaders-disagree", "warning")],
        "novel": [("does-not-load", "error"), ("does-not-load", "warning")],
    }
    files = families.chat() | {
        "tokenizer.json": families.chat()["tokenizer.json"] | {"model": families.byte_level("tekken")["model"]}
    }
    for pre, expected in outcomes.items():
        path = converted(files, tmp_path / f"{pre}.gguf", pre)
        ran = cli("check", path, "--with", llama.program, "--select", "does-not-load,loaders-disagree", "-f", "json")
        assert serious(ran) == expected


@pytest.mark.parametrize(
    ("name", "body", "words"),
    [
        ("absent", None, "no program that can be run"),
        ("python", "kill -SEGV $$", "signal 11"),
        ("python", "echo hello", "exit code 0 and no answer"),
        ("python", f'exec {sys.executable} -S "$@"', "No module named 'transformers'"),
        ("python", "sleep 60 & wait", "no answer in"),
        ("llama-tokenize", "echo 'no libggml' >&2; exit 127", "no libggml"),
    ],
)
@needs_posix("a shell")
def test_a_missing_or_crashing_loader_is_a_clear_error(cli, tmp_path, monkeypatch, name, body, words):
    monkeypatch.setattr("vocabdb.loaders.process.SECONDS", 0.3 if "sleep" in (body or "") else 60)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    loader = program(tmp_path, name, body) if body else tmp_path / name
    folder = converted(families.chat(), write(tmp_path / "model", families.chat()) / "model.gguf").parent
    for command in (["check"], ["encode", "a"]):
        ran = cli(*command, folder, "--with", loader)
        assert (ran.code, words in ran.err, str(loader) in ran.err) == (2, True, True)


def test_a_loader_with_no_file_to_read_clears_nothing(cli, tmp_path):
    ran = cli(
        "check", write(tmp_path / "model", families.chat()), "--with", program(tmp_path, "llama-tokenize", "exit 1")
    )
    assert (ran.code, "could not run" in ran.out, "has no file that" in ran.out) == (0, True, True)


def rules(db, folder, judge, *select):
    return [(found.rule, found.severity) for found in db.check(folder, loaders=[judge.python], select=select)]


def test_a_generation_config_that_does_not_load_or_save_is_reported(db, releases, tmp_path):
    unsaved = write(
        tmp_path / "unsaved", families.chat() | {"generation_config.json": {"do_sample": False, "temperature": 0.5}}
    )
    unread = write(tmp_path / "unread", families.chat() | {"generation_config.json": {"max_new_tokens": -1}})
    for judge in releases.values():
        expected = [("changed-by-saving", "warning")] if "refusal" in judge.ask(folder=unsaved, stops="saved") else []
        assert rules(db, unsaved, judge, "changed-by-saving", "does-not-load") == expected
        assert expected or judge.major == 5
        assert rules(db, unread, judge, "does-not-load") == [("does-not-load", "error")]
        assert "refusal" in judge.ask(folder=unread, stops=True)


def test_what_saving_changes_is_reported(db, releases, tmp_path):
    folder = write(
        tmp_path / "model",
        configured(families.without(families.llama(), "tokenizer.json"), legacy=False, add_eos_token=True),
    )
    for judge in releases.values():
        before, after = (judge.ask(folder=folder, texts=["a <s> b"], resaved=each) for each in (False, True))
        assert bool(rules(db, folder, judge, "changed-by-saving")) == (before != after)
    folder = write(
        tmp_path / "lost",
        configured(families.chat(), split_special_tokens=True, chat_template=[{"name": "other", "template": "a"}]),
    )
    assert rules(db, folder, releases[5], "changed-by-saving") == []


def test_a_setting_that_is_ignored_and_a_warning_are_handed_on(db, releases, tmp_path):
    ignored = write(tmp_path / "ignored", configured(families.chat(), bos_token="<|endoftext|>", add_bos_token=True))
    (found,) = db.check(ignored, loaders=[releases[4].python], select=["loaders-disagree"])
    assert found.evidence["keys"] == ["add_bos_token"]
    warned = write(tmp_path / "warned", configured(families.chat(), tokenizer_class="LlamaTokenizer"))
    for _ in range(2):  # transformers gives this warning only once in a process
        (found,) = db.check(warned, loaders=[releases[5].python], select=["loader-warns"])
        assert "is ByteLevel" in found.message


def test_a_chat_is_rendered_by_the_release_itself(db, releases, tmp_path):
    template = "{% for m in messages %}{{ m.content }}|{{ m.reasoning_content }}|{{ 'extra' in m }}{% endfor %}"
    folder = write(tmp_path / "model", configured(families.chat(), chat_template=template))
    messages = [
        {"role": "assistant", "content": None, "reasoning": "hm", "extra": None},
        {"role": "user", "content": "a"},
    ]
    found = [db.prompt(folder, messages, loader=judge.python) for judge in releases.values()]
    assert [each.text for each in found] == ["None||Truea||False", "|hm|Falsea||False"]
    assert [db.prompt(folder, messages, library=judge.library).ids for judge in releases.values()] == [
        each.ids for each in found
    ]


def test_diff_asks_the_loader_about_both_sides(db, releases, tmp_path):
    fault = FAULTS["class drops the pattern"]
    sides = [write(tmp_path / name, getattr(fault, name)) for name in ("healthy", "faulty")]
    assert ["ids" in db.diff(*sides, loader=judge.python).changes for judge in releases.values()] == [False, True]
