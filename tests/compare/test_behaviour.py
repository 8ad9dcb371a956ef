"""`diff` on how two models encode, and as a gate for a conversion."""

import unicodedata

import pytest

from tests.support import families
from tests.support.builders import write
from tests.support.families import CHATML, configured, converted
from tests.support.faults import faults, with_json
from vocabdb_data.probes import PROBES

FAULTS = faults()
CHANGED = ["bos never added", "eos after every prompt", "cased vocabulary", "key adds a space", "dropout"]
CHANGED += ["regex as a string", "pattern cuts tokens", "word regex on pieces", "no generation prompt"]


@pytest.mark.slow
@pytest.mark.parametrize("name", CHANGED)
def test_the_same_ids_with_another_behaviour_do_not_work_with_the_weights(db, tmp_path, name):
    a, b = (write(tmp_path / twin, getattr(FAULTS[name], twin)) for twin in ("healthy", "faulty"))
    diff = db.diff(a, b)
    assert (diff.verdict, diff.behaviour_verdict, diff.differs, "work with" in diff.summary) == (
        "same",
        "differs",
        True,
        False,
    )
    assert (db.diff(a, a).behaviour_verdict, "work with" in db.diff(a, a).summary) == ("same", True)


def test_cl100k_does_not_work_with_llama_3(corpus, db):
    diff = db.diff(corpus / "tiktoken-cl100k", corpus / "llama3")
    assert (diff.behaviour_verdict, "work with" in diff.summary) == ("differs", False)


def test_a_changed_template_is_shown_as_the_change_in_the_prompt(cli, db, tmp_path):
    files = families.chat()
    templates = (CHATML, "Be kind.\n" + CHATML, "{# tidy #}" + CHATML)
    a, b, c = (write(tmp_path / str(i), configured(files, chat_template=t)) for i, t in enumerate(templates))
    assert "Conversations that change (15)\n  In a chat:\n  + Be kind.\\n\n" in cli("diff", a, b).out
    assert (db.diff(a, c).behaviour_verdict, db.diff(a, c).prompts) == ("same", [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "behaviour"),
    [
        ({}, "same"),
        ({"pre": "dbrx"}, "same"),
        ({"normalizer": {"type": "NFC"}}, "differs"),
        ({"pre": "qwen2"}, "differs"),
        ({"pre": "gpt-2"}, "differs"),
        ({"pre": None}, "differs"),
        ({"pre": "novel"}, "unknown"),
        ({"add_bos_token": True}, "differs"),
        ({"types": {"<|im_start|>": 1}}, "differs"),
    ],
    ids=str,
)
def test_the_gate_passes_only_a_right_conversion(cli, tmp_path, options, behaviour):
    options = dict(options)
    files = with_json(families.chat(), normalizer=options.pop("normalizer", None))  # which no GGUF records
    for token in files["tokenizer.json"]["added_tokens"]:
        token["rstrip"] = True
    source = write(tmp_path / "source", files)
    ran = cli("diff", source, converted(files, tmp_path / "model.gguf", **options), "--exit-code", "-f", "json")
    assert (ran.code, ran.json["behaviour_verdict"]) == (int(behaviour != "same"), behaviour)


def test_the_gate_on_sentencepiece(cli, tmp_path):
    source = write(tmp_path / "source", families.llama())
    for options, code in (
        ({}, 0),
        ({"add_space_prefix": False}, 1),
        ({"add_bos_token": False}, 1),
        ({"scores": [0.0] * 512}, 1),
    ):
        assert (
            cli("diff", source, converted(families.llama(), tmp_path / "m.gguf", **options), "--exit-code").code == code
        )


@pytest.mark.parametrize(("source", "gguf"), [("llama2", "gguf-llama-spm"), ("tiktoken-r50k", "gguf-gpt-2")])
def test_real_conversions_behave_as_their_sources(corpus, db, source, gguf):
    diff = db.diff(corpus / source, corpus / gguf)
    assert (diff.verdict, diff.behaviour, diff.behaviour_verdict, diff.differs) == ("same", [], "same", False)


def test_a_real_conversion_differs_only_for_the_normalizer_that_it_lost(corpus, db):
    diff = db.diff(corpus / "rwkv-20b", corpus / "gguf-mpt")
    assert (diff.verdict, diff.behaviour, diff.behaviour_verdict) == ("same", [], "differs")
    texts = [change.name for change in diff.inexpressible]
    assert (PROBES["combining marks"] in texts, any(unicodedata.is_normalized("NFC", t) for t in texts)) == (
        True,
        False,
    )


def test_a_prompt_that_no_gguf_could_get_right_is_shown_and_fails_the_gate(db, tmp_path):
    files = configured(families.llama(), legacy=False, chat_template="{{ messages[0].content }}</s>it is")
    diff = db.diff(
        write(tmp_path / "source", families.without(files, "tokenizer.json")), converted(files, tmp_path / "m.gguf")
    )
    assert [change.name for change in diff.inexpressible] == ["Name a colour</s>it is", " indented by one", "  "]
    assert (diff.differs, diff.behaviour_verdict, "work with" in diff.summary) == (True, "differs", False)


@pytest.mark.parametrize(
    ("changed", "words"),
    [(FAULTS["stop omitted"].faulty, "no longer stops"), (configured(families.chat(), chat_template=None), "a chat")],
    ids=["stop", "template"],
)
def test_a_lost_stop_or_template_is_in_the_headline(db, tmp_path, changed, words):
    summary = db.diff(write(tmp_path / "a", families.chat()), write(tmp_path / "b", changed)).summary
    assert (words in summary, "work with" in summary) == (True, False)
