"""Modelfiles and Go templates, with the values that test_ollama.py confirms in the real Ollama."""

import msgspec
import pytest

from tests.support import families
from tests.support.builders import with_added, write
from tests.support.go_templates import CHATML_GO, TEMPLATES
from tests.support.ollama_models import END, go, model
from vocabdb.errors import CannotEncodeError
from vocabdb.store.migrations.readings import migrated_details

CHAT = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi"}]
SENT = "<|im_start|>system\nBe brief<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
NO_SYSTEM = "<|im_start|>user\n{{ .Prompt }}<|im_end|>\n<|im_start|>assistant\n{{ .Response }}<|im_end|>\n"
STOP = "PARAMETER stop <|im_end|>\n"


def prompt_findings(db, folder, **options):
    return [(found.severity, found.message) for found in db.check(folder, select=["prompt-differs"], **options)]


@pytest.mark.parametrize("template", [CHATML_GO, TEMPLATES["turns"]])
def test_a_prompt_comes_from_the_go_template_on_disk_and_in_the_store(db, tmp_path, template):
    folder = model(tmp_path / "model", go(template))
    db.ingest(folder)
    assert [db.prompt(target, CHAT).text for target in (folder, "model")] == [SENT, SENT]
    assert prompt_findings(db, folder) == []


def test_a_dropped_system_message_is_a_warning_where_the_modelfile_sets_one(db, tmp_path):
    unset, lost = (model(tmp_path / name, go(NO_SYSTEM) + line) for name, line in {"a": "", "b": "SYSTEM Kind"}.items())
    found = [*prompt_findings(db, unset), *prompt_findings(db, lost)]
    found += prompt_findings(db, unset, libraries=["ollama==0.24.0"])
    assert [severity for severity, _ in found] == ["note", "warning", "warning"]
    assert all(message.endswith("drops the system message.") for _, message in found)


def test_fix_adds_a_stop_word_and_leaves_the_template(cli, tmp_path):
    files = families.chat()
    files["tokenizer.json"] = with_added(files["tokenizer.json"], "<|done|>", special=True)
    template, modelfile = (text.replace("<|im_end|>", "<|done|>") for text in (families.CHATML, go(CHATML_GO)))
    folder = model(tmp_path / "model", modelfile, template=template, files=files, pre="qwen2", add_bos_token=False)
    before = (folder / "Modelfile").read_text()
    assert 'PARAMETER stop: (absent) → "<|done|>"' in " ".join(cli("fix", folder, "--in-place").out.split())
    assert (folder / "Modelfile").read_text() == before + 'PARAMETER stop "<|done|>"\n'


def test_another_familys_template_is_named_and_none_is_written(db, tmp_path):
    folder = model(tmp_path / "model", go("<|user|>{{ .Prompt }}<|eot_id|>{{ .Response }}"), pre="qwen2")
    (found,) = db.check(folder, select=["template-marker-split", "prompt-differs"])
    assert (found.severity, found.repair, "remove it" in found.fix) == ("warning", "none", True)


@pytest.mark.parametrize("architecture", ["llama", "qwen3"])
@pytest.mark.parametrize("lines", ["", "DRAFT ./small.gguf\nPARAMETER top_k 1"])
def test_a_modelfile_with_no_template_changes_nothing_of_the_gguf(db, tmp_path, architecture, lines):
    folder = model(tmp_path / "model", lines, architecture, pre="qwen2")
    alone = model(tmp_path / "alone", "", architecture, pre="qwen2")
    (alone / "Modelfile").unlink()
    findings = [[(found.severity, found.message) for found in db.check(each)] for each in (folder, alone)]
    assert findings[0] == findings[1]
    found = db.prompt(folder, CHAT)
    assert (found.text, found.ids, found.stops["Ollama"]) == (
        SENT,
        db.prompt(alone, CHAT).ids,
        found.stops["llama.cpp"],
    )
    assert db.diff(alone, folder).behaviour_verdict == "same"


def test_what_the_old_release_does_in_its_own_way_is_unknown(cli, tmp_path):
    folder = write(tmp_path / "folder", families.chat())
    own_engine = model(tmp_path / "qwen3", go(CHATML_GO), "qwen3")
    no_template = model(tmp_path / "llama")
    for command in (("encode", "a", folder), ("encode", "a", own_engine), ("prompt", no_template)):
        ran = cli(*command, "--for", "ollama==0.24.0")
        assert (ran.code, "--with http://127.0.0.1:11434" in ran.err) == (2, True)
        assert "--with http://127.0.0.1:11434" in " ".join(
            cli("check", command[-1], "--for", "ollama==0.24.0").out.split()
        )


def test_windows_line_ends_in_a_template_are_named(db, tmp_path):
    folder = model(tmp_path / "model", go(CHATML_GO))
    write(folder, {"Modelfile": (folder / "Modelfile").read_bytes().replace(b"\n", b"\r\n")})
    assert db.prompt(folder, CHAT).text == SENT.replace("\n", "\r\n")
    assert [(severity, "Windows line ends" in text) for severity, text in prompt_findings(db, folder)] == [
        ("warning", True)
    ]


def test_diff_compares_what_ollama_sends_and_where_it_stops(cli, db, tmp_path):
    lines = {
        "a": go(CHATML_GO) + STOP,
        "b": go(TEMPLATES["turns"]) + STOP,
        "c": go(NO_SYSTEM) + STOP,
        "d": go(CHATML_GO),
    }
    lines["a"] += "PARAMETER stop <|im_start|>\n"
    lines["b"] += "PARAMETER stop <|im_start|>\n"
    a, b, c, d = (model(tmp_path / name, text, "qwen3") for name, text in lines.items())
    assert [db.diff(a, other).behaviour_verdict for other in (b, c, d)] == ["same", "differs", "differs"]
    assert [db.diff(a, other).differs for other in (b, c, d)] == [False, True, True]
    assert f"no longer stops at {END - 1}" in db.diff(a, d).summary


@pytest.mark.parametrize(
    "template",
    [
        "{{ range 1000000000 }}{{ end }}{{ .Prompt }}",
        '{{ define "a" }}{{ template "a" . }}{{ template "a" . }}{{ end }}{{ template "a" . }}{{ .Prompt }}',
        '{{ $a := "xx" }}{{ range 64 }}{{ $a = print $a $a }}{{ end }}{{ $a }}{{ .Prompt }}',
        "{{ .Prompt.__class__ }}",
    ],
)
def test_a_go_template_without_end_or_reaching_outside_is_refused(db, tmp_path, template):
    with pytest.raises(CannotEncodeError):
        db.prompt(model(tmp_path / "model", go(template)), CHAT)
    assert db.prompt(model(tmp_path / "next", go(CHATML_GO)), CHAT).text == SENT


def test_a_gguf_that_an_older_release_stored_has_a_prompt_and_no_guessed_engine(db, tmp_path, monkeypatch):
    monkeypatch.setattr("vocabdb.store.load.migrated_details", _as_of_reader_2)
    db.ingest(model(tmp_path / "model", go(CHATML_GO), "qwen3"))
    assert db.prompt("model", CHAT).text == SENT
    with pytest.raises(CannotEncodeError, match="ingest it again"):
        db.encode("model", "a", library="ollama==0.24.0")


def _as_of_reader_2(details, format, _):
    return migrated_details(msgspec.structs.replace(details, architecture=None), format, 2)


def test_a_modelfile_that_is_not_read_is_never_passed_over_in_silence(cli, db, tmp_path, links):
    folder = write(model(tmp_path / "model"), {"Modelfile": "", "qwen.Modelfile": "FROM ./model.gguf"})
    apart = write(tmp_path / "apart", {"Modelfile": "FROM ../model/model.gguf\n" + go(NO_SYSTEM)})
    for target in (folder, folder / "model.gguf"):
        assert [found.message for found in db.check(target, select=["stub-file"])] == ["Modelfile: the file is empty."]
    assert "only under the name Modelfile" in cli("prompt", folder / "qwen.Modelfile").err
    assert "link the GGUF into the folder" in cli("prompt", apart / "Modelfile").err
    (apart / "model.gguf").symlink_to(folder / "model.gguf")
    assert db.prompt(apart / "Modelfile", CHAT).text == db.prompt(apart, CHAT).text != SENT
