"""`--with PROGRAM`: anyone's own loader, by the protocol of docs/loaders.md."""

import json
import os
import subprocess

import pytest

from tests.support import families
from tests.support.builders import script, write
from tests.support.families import without
from tests.support.sampling import sampled

_PROGRAM = """
import json, os, sys, tokenizers
open({log!r}, "a").write(os.environ.get("HF_TOKEN", "start") + " ")
for line in sys.stdin:
    request, answer = json.loads(line), {{}}
    if request["op"] == "hello":
        answer = {{"name": "mine", "version": "1.2"}}
    elif request["op"] == "load":
        library = tokenizers.Tokenizer.from_file(os.path.join(request["folder"], request["file"]))
    elif request["op"] == "encode":
        texts = [{text} for text in request["texts"]]
        answer = {{"ids": [library.encode(text, add_special_tokens=request["special"]).ids for text in texts]}}
    {twist}
    print(json.dumps(answer), flush=True)
"""


def program(folder, text="text", twist="", name="my-tokenizer"):
    return script(folder, name, _PROGRAM.format(log=str(folder / "log"), text=text, twist=twist))


def on(op, answer):
    return f"answer = {answer} if request['op'] == {op!r} else answer"


def test_a_right_loader_is_started_once_for_all_stored_models(cli, db, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    names = ["gpt2", "bert", "t5"]
    for name in names:
        db.ingest(write(tmp_path / name, getattr(families, name)()), name=f"stored/{name}")
    ran = cli("check", *(f"stored/{name}" for name in names), "--with", program(tmp_path))
    assert (ran.code, ran.out.count("run in mine 1.2): no faults found\n")) == (0, 3)
    assert (tmp_path / "log").read_text() == "start start "  # the greeting, and then the work


@pytest.mark.parametrize(
    ("text", "twist", "expected"),
    [
        ("text.replace('\\t', ' ')", "", ("loaders-disagree", "warning")),
        ("text.lower()", "", ("loaders-disagree", "error")),
        ("text", on("load", {"error": "no such model"}), ("does-not-load", "error")),
        ("text", on("load", {"unknown": "not mine"}), ("not-checked", "note")),
        ("text", on("load", {"warnings": ["careful"]}), ("loader-warns", "note")),
        ("text", on("render", {"text": "bare"}), ("prompt-differs", "warning")),
        ("text", on("render", {"error": "no filter"}), ("prompt-differs", "error")),
        ("text", on("stops", {"ids": [1]}), ("stop-token-undeclared", "warning")),
        ("text", on("encode", {"error": "out of range"}), ("does-not-load", "error")),
    ],
)
def test_each_answer_becomes_its_finding(db, tmp_path, text, twist, expected):
    folder = write(tmp_path / "model", families.chat())
    findings = db.check(folder, loaders=[program(tmp_path, text, twist)])
    assert expected in [(found.rule, found.severity) for found in findings]
    assert [found.rule for found in findings if found.severity != "note"] in ([], [expected[0]])


@pytest.mark.parametrize(
    ("twist", "words"),
    [
        (on("encode", {"ids": [[1]] * 500}), "a list for each text"),
        (on("encode", {"ids": "many"}), "misshapen"),
        ("if request['op'] == 'load': print('loading...')", "logs on stderr"),
        ("if request['op'] == 'encode': sys.exit('out of memory')", "out of memory"),
    ],
)
def test_a_broken_loader_is_a_clear_error(cli, tmp_path, twist, words):
    ran = cli("check", write(tmp_path / "model", families.chat()), "--with", program(tmp_path, twist=twist))
    assert (ran.code, words in ran.err, "Traceback" in ran.err) == (2, True, False)


@pytest.fixture(scope="module")
def example():
    if not os.environ.get("VOCABDB_JS_LOADER"):
        pytest.skip("need VOCABDB_JS_LOADER, a copy of examples/loader.mjs with its package beside it")
    return os.environ["VOCABDB_JS_LOADER"]


def test_the_example_differs_on_one_text_and_declines_other_files(db, example, tmp_path):
    files = families.gpt2()
    (found,) = db.check(write(tmp_path / "whole", files), loaders=[example], select=["loaders-disagree"])
    assert "1 text of" in found.message and "\ufeff" in found.evidence["text"]  # which JavaScript takes for a space
    (found,) = db.check(
        write(tmp_path / "bare", without(files, "tokenizer.json")), loaders=[example], select=["not-checked"]
    )
    assert "only tokenizer.json" in found.message


@pytest.mark.parametrize(
    "name", sampled(["t5-small", "llama2", "deepseek-v3", "olmo-dolma2", "clip", "llm-jp-v2.2"], 3)
)
def test_what_is_reported_of_the_example_is_what_it_gives(corpus, db, example, name):
    findings = db.check(corpus / name, loaders=[example], select=["loaders-disagree"])
    texts = [*(found.evidence["text"] for found in findings), "The quick brown fox"]
    requests = [{"op": "load", "folder": str(corpus / name)}, {"op": "encode", "texts": texts, "special": False}]
    printed = subprocess.run(
        [example], input="\n".join(map(json.dumps, requests)), text=True, capture_output=True
    ).stdout
    *odd, plain = json.loads(printed.splitlines()[1])["ids"]
    assert odd == [found.evidence["loader_ids"] for found in findings]
    assert plain == db.encode(corpus / name, texts[-1], False, loader=example)
