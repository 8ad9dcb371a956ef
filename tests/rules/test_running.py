"""What holds for every rule, and for a check as a whole."""

import base64
from dataclasses import replace

import pytest

from tests.rules.models import chat_files, split_at
from tests.support.builders import example_json
from vocabdb.chat.rendering import render
from vocabdb.check.context import RuleContext
from vocabdb.check.rules import RULE_NAMES, all_rules, rule_named
from vocabdb.check.running import run_rules
from vocabdb.encode.engines.splitting import split_by
from vocabdb.errors import CannotEncodeError
from vocabdb_data import EXAMPLES
from vocabdb_data.phrases import causes, phrases_of
from vocabdb_ingest import read_folder
from vocabdb_ingest.sources.folder import folders_at

HOSTILE_TEMPLATES = {
    "endless loop": "{% for a in range(9999) %}{% for b in range(9999) %}{% for c in range(9999) %}"
    "{% endfor %}{% endfor %}{% endfor %}",
    "recursion": "{% macro f() %}{{ f() }}{{ f() }}{% endmacro %}{{ f() }}",
    "doubling": "{% set n = namespace(s='x') %}{% for i in range(64) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
    "huge output": "{% for i in range(9999) %}{{ 'x' * 9999999 }}{% endfor %}",
    "python": "{{ messages.__class__.__mro__[1].__subclasses__() }}",
    "file": "{% include 'tokenizer.json' %}",
}


@pytest.mark.parametrize("rule", all_rules(), ids=RULE_NAMES)
def test_every_rule_explains_itself(rule):
    assert rule.summary.endswith(".")
    assert "\n" not in rule.summary
    assert len(rule.explanation.split()) >= 20
    errors, symptoms = phrases_of(rule.name)
    assert [*errors, *symptoms] or any(rule.name in cause.rules for cause in causes() if cause.generic)


def test_a_crashing_rule_is_reported_and_the_rest_run():
    (folder,) = folders_at(EXAMPLES / "no-spaces")
    context = RuleContext(read_folder(folder)[0])
    crashing = replace(rule_named("stub-file"), check=lambda _: [1 / 0])
    error, crash = run_rules(context, [crashing, rule_named("files-disagree")]).findings
    assert (error.rule, crash.rule, crash.evidence) == ("files-disagree", "stub-file", {"crashed": True})
    assert "ZeroDivisionError" in crash.message


def test_a_change_in_the_librarys_api_is_not_blamed_on_the_model(monkeypatch):
    (folder,) = folders_at(EXAMPLES / "byte-level")
    context = RuleContext(read_folder(folder)[0])
    monkeypatch.setattr("tokenizers.Tokenizer", object)
    (found,) = run_rules(context, [rule_named("needs-newer-library")]).findings
    assert (found.severity, found.evidence) == ("note", {"crashed": True})


@pytest.mark.slow
@pytest.mark.parametrize("name", HOSTILE_TEMPLATES)
def test_a_hostile_template_is_named_and_the_other_rules_run(db, folder_of, name):
    folder = folder_of(chat_files(HOSTILE_TEMPLATES[name], pad_token="<|endoftext|>"))
    reaching = ["reaches-into-python"] if name == "python" else []
    assert [finding.rule for finding in db.check(folder)] == [*reaching, "template-fails", "pad-is-eos", "not-checked"]


def test_long_output_is_refused_and_never_cut():
    (found,) = render("{{ 'x' * 5000000 }}", [{}])
    assert (found.fault, found.text) == ("endless", "")


CATASTROPHIC = r"(.|.|.)*[^\s\S]"


@pytest.mark.parametrize(
    "stage",
    [
        {"pre_tokenizer": split_at(CATASTROPHIC)},
        {"normalizer": {"type": "Replace", "pattern": {"Regex": CATASTROPHIC}, "content": ""}},
    ],
    ids=["split", "replace"],
)
def test_a_catastrophic_regex_is_a_finding(db, folder_of, stage):
    found = db.check(folder_of({"tokenizer.json": example_json() | stage}))
    assert [finding.rule for finding in found if "cannot be encoded" in finding.message] == ["encoding-fails"]


def test_a_catastrophic_regex_in_tekken_json_is_a_finding(db, folder_of):
    ranks = [{"rank": byte, "token_bytes": base64.b64encode(bytes([byte])).decode()} for byte in range(256)]
    config = {"pattern": r"(?:.(?=.)|..(?=.)|.)*(?!.)\x00", "default_num_special_tokens": 0}
    tekken = {"config": config | {"default_vocab_size": 256}, "vocab": ranks}
    found = db.check(folder_of({"tekken.json": tekken}))
    assert [finding.rule for finding in found if "cannot be encoded" in finding.message] == ["encoding-fails"]


@pytest.mark.slow
def test_comparing_a_catastrophic_regex_gives_up():
    with pytest.raises(CannotEncodeError, match="cannot be run"):
        split_by([r"(.|..|...)*\1[^\s\S]"], "x" * 200)
