"""A finding's example happens in the real loader, and its fix, followed to the letter, cures it."""

import json
import re
import shutil

import pytest
import sentencepiece
import tokenizers

from tests.loaders.judges import faults_of_verdict
from tests.support.builders import write
from tests.support.families import configured
from tests.support.faults import faults
from vocabdb.check.explain import explain
from vocabdb_data.probes import ORDINARY

FAULTS = faults()
CHAT = {"messages": [{"role": "user", "content": "Hi"}], "add_generation_prompt": True}


def edited(folder, name, change):
    document = json.loads((folder / name).read_bytes()) if (folder / name).exists() else {}
    write(folder, {name: change(document)})


def follow(fix, folder):
    """Do what the first sentence of a fix says of tokenizer_config.json."""
    sentence = fix.partition(". ")[0]
    settings = {
        key: json.loads(value) for key, value in re.findall(r'"(\w+)"(?:, [^,]*,)? to ("\w+"|true|false)', sentence)
    }
    deleted = re.findall(r'Delete "(\w+)"', sentence)
    assert settings or deleted, fix
    edited(folder, "tokenizer_config.json", lambda old: {k: v for k, v in (old | settings).items() if k not in deleted})


def only(db, folder, rule):
    return next(found for found in db.check(folder, select=[rule]) if found.severity != "note")


def copy_of(source, tmp_path):
    return shutil.copytree(source, tmp_path / "copy", copy_function=shutil.copyfile)


@pytest.mark.parametrize("name", FAULTS)
def test_the_verdict_on_a_fault_and_its_twin_holds(db, releases, tmp_path, name):
    for twin in ("faulty", "healthy"):
        folder = write(tmp_path / twin, getattr(FAULTS[name], twin))
        assert [fault for judge in releases.values() for fault in faults_of_verdict(db, folder, judge)] == []


@pytest.mark.parametrize(
    "name",
    [
        "cased vocabulary",
        "class drops the pattern",
        "class misspelt",
        "key is a method",
        "key adds a space",
        "key lower-cases",
        "key takes bos away",
    ],
)
def test_a_fix_in_the_config_gives_the_healthy_twins_ids(db, releases, tmp_path, name):
    folder, healthy = (write(tmp_path / twin, getattr(FAULTS[name], twin)) for twin in ("faulty", "healthy"))

    def answers(path):
        found = [judge.ask(folder=path, texts=sorted(ORDINARY)) for judge in releases.values()]
        return [(each.get("ids"), each.get("wrapped")) for each in found]

    assert answers(folder) != answers(healthy)
    follow(only(db, folder, FAULTS[name].rule).fix, folder)
    assert answers(folder) == answers(healthy)


@pytest.mark.parametrize(
    "model",
    ["wild/vila1.5", "corpus/yi-6b-chat", "wild/lora-phi3", "corpus/phi3-mini", "corpus/llama2", "wild/coedit-t5"],
)
def test_a_fix_gives_the_files_ids_on_real_models(corpus, db, releases, tmp_path, model):
    folder = copy_of(corpus.parent / model, tmp_path)
    found = db.check(folder, select=["config-overrides-file", "class-contradicts-file"])[0]
    text, expected = found.evidence["text"], found.evidence["file_ids"]
    assert found.evidence["loader_ids"] in [judge.ids(folder, text) for judge in releases.values()]
    follow(found.fix, folder)
    assert [judge.ids(folder, text) for judge in releases.values()] == [expected] * 2


def test_the_yi_fix_gives_the_ids_of_tokenizer_model(corpus, db, releases, tmp_path):
    folder = copy_of(corpus / "ft-yi-01", tmp_path)
    fix, text = only(db, folder, "leading-space-mismatch").fix, "it is a cat"
    expected = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model")).encode(text)
    assert expected not in [judge.ids(folder, text) for judge in releases.values()]
    assert "remove the Prepend normalizer and the Strip decoder" in fix
    blank = int(re.search(r"\((\d+)\) a placeholder name in every file", fix)[1])

    def mended(document):
        document["normalizer"]["normalizers"].pop(0)
        document["decoder"]["decoders"].pop()
        next(token for token in document["added_tokens"] if token["id"] == blank)["content"] = "<spare>"
        return document

    def renamed(config):
        config["added_tokens_decoder"][str(blank)]["content"] = "<spare>"
        return config

    edited(folder, "tokenizer.json", mended)
    edited(folder, "tokenizer_config.json", renamed)
    edited(folder, "added_tokens.json", lambda ids: {"<spare>" if i == blank else name: i for name, i in ids.items()})
    follow(fix, folder)
    assert [judge.ids(folder, text) for judge in releases.values()] == [expected] * 2
    assert tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids == expected


def test_respelling_cures_tokens_that_normalized_false_does_not(corpus, db, releases, tmp_path):
    folder = copy_of(corpus / "ft-llama-01", tmp_path)
    found = only(db, folder, "added-token-unmatched")
    text, token_id = found.evidence["text"], found.evidence["ids"][0]
    for spaces, is_cured in (("▁", False), (" ", True)):
        for name in ("tokenizer.json", "tokenizer_config.json"):
            content = (corpus / "ft-llama-01" / name).read_text().replace('"normalized": true', '"normalized": false')
            write(folder, {name: content.replace('"content": "▁no_acute', f'"content": "{spaces}no_acute')})
        assert [token_id in judge.ids(folder, text) for judge in releases.values()] == [is_cured] * 2
        assert (token_id in db.check(folder, select=[found.rule])[0].evidence["ids"]) != is_cured
    assert "space in place of each ▁" in found.fix


@pytest.mark.parametrize("name", ["stop omitted", "no stop at all"])
def test_generate_has_the_stop_ids_that_are_claimed(db, releases, tmp_path, name):
    folder = write(tmp_path / "model", FAULTS[name].faulty)
    evidence = only(db, folder, "stop-token-undeclared").evidence
    assert [judge.ask(folder=folder, stops=True)["ids"] for judge in releases.values()] == [evidence["stop_ids"]] * 2


@pytest.mark.parametrize("model", ["gemma", "llama3"])
def test_real_models_run_past_the_end_of_a_turn(corpus, db, releases, model):
    evidence = only(db, corpus / model, "stop-token-undeclared").evidence
    assert releases[5].ask(folder=corpus / model, stops=True)["ids"] == evidence["stop_ids"] != evidence["ids"]


def test_the_template_faults_and_their_fix(db, releases, tmp_path):
    broken = write(tmp_path / "broken", FAULTS["template does not parse"].faulty)
    files = FAULTS["no generation prompt"].faulty
    lacking = write(tmp_path / "lacking", files)
    ending = only(db, lacking, "template-lacks-prompt").fix.partition(": ")[2]
    mended = write(
        tmp_path / "mended", configured(files, chat_template=files["tokenizer_config.json"]["chat_template"] + ending)
    )
    for judge in releases.values():
        assert (
            only(db, broken, "template-fails").evidence["error"][:60] in judge.ask(folder=broken, chat=CHAT)["refusal"]
        )
        texts = [judge.ask(folder=folder, chat=CHAT)["text"] for folder in (lacking, mended)]
        assert texts[1] == texts[0] + "<|im_start|>assistant\n"


def test_only_release_4_cleans_up_spaces(db, releases, tmp_path):
    folder = write(tmp_path / "model", configured(FAULTS["dropout"].healthy, clean_up_tokenization_spaces=True))
    evidence = db.check(folder, select=["lossy-cleanup"])[0].evidence
    decoded = [releases[major].ask(folder=folder, texts=[evidence["text"]])["decoded"] for major in (4, 5)]
    assert decoded == [evidence["decoded"], evidence["text"]]


@pytest.mark.parametrize(
    ("file", "change"),
    [
        (name, change)
        for name in ("tokenizer_config.json", "vocab.json", "merges.txt", "chat_template.jinja")
        for change in ("mark", "utf-16", "blank", "crlf")
    ],
)
def test_files_as_editors_save_them(db, releases, tmp_path, file, change):
    folder = write(
        tmp_path / "model", {k: v for k, v in FAULTS["key adds a space"].healthy.items() if k != "tokenizer.json"}
    )
    text = (folder / file).read_text() if (folder / file).exists() else "{{ messages[0].content }}"
    saved = {
        "mark": "\ufeff" + text,
        "utf-16": text.encode("utf-16"),
        "blank": text + "\n\n",
        "crlf": text.replace("\n", "\r\n"),
    }
    write(folder, {file: saved[change]})
    assert [fault for judge in releases.values() for fault in faults_of_verdict(db, folder, judge)] == []


@pytest.mark.parametrize("name", ["class misspelt", "key is a method", "template does not parse"])
def test_explain_knows_the_loaders_own_words(releases, tmp_path, name):
    refusal = releases[4].ask(folder=write(tmp_path, FAULTS[name].faulty), chat=CHAT)["refusal"]
    assert explain(refusal)[0].rule == FAULTS[name].rule
