"""GGUFs and Modelfiles, with a real Ollama as the judge."""

from itertools import product

import pytest

from tests.engines.texts import sample_texts
from tests.support import families
from tests.support.builders import with_added, write
from tests.support.families import CHATML
from tests.support.go_templates import CHATML_GO, CHATS, TEMPLATES
from tests.support.ollama_models import END, UNKNOWN_JINJA, go, model
from tests.support.sampling import sampled
from vocabdb.errors import CannotEncodeError
from vocabdb_data.llama_cpp import llama_cpp

ENGINES = ("llama", "qwen3")
TEXT = "\n".join([*sample_texts(["<|im_end|>", "<s>"]), "a" * 9 + " " * 11 + "=" * 13])


def serious(db, target, ignore=(), **options):
    """The models of one layer have blank rows, which is true and beside the point."""
    findings = db.check(target, ignore=[*ignore, "untrained-token"], **options)
    return [found.rule for found in findings if found.severity != "note"]


@pytest.mark.parametrize("architecture", [*ENGINES, *sampled(["gemma3", "mistral3"], 1)])
@pytest.mark.parametrize(
    ("modelfile", "says", "keys"),
    [
        ("", 900, {}),
        ("", END, {}),
        ("", 106, {}),
        ("", 901, {"eos_token_ids": [901]}),
        ("", 901, {"eot_token_id": 901}),
        ("PARAMETER stop <|im_start|>", 901, {}),
        ('PARAMETER stop "im_start"', 901, {}),
        ("", 901, {"template": CHATML}),
        ("PARAMETER stop other", 901, {"template": CHATML}),
    ],
)
def test_it_stops_where_we_say(db, ollama, tmp_path, architecture, modelfile, says, keys):
    folder = model(tmp_path / "model", go(CHATML_GO) + modelfile, architecture, says, **keys)
    found = db.prompt(folder, library=ollama.library)
    if keys.get("template") == CHATML and not modelfile:  # it has stop words for this template
        assert (says in found.stops["Ollama"], ollama.stops(ollama.create(folder))) == (False, True)
        assert "may add stop words" in " ".join(found.notes)
    else:
        assert (says in found.stops["Ollama"]) == ollama.stops(ollama.create(folder))


@pytest.mark.parametrize("name", sampled(llama_cpp().stops, 8))
def test_its_llama_cpp_knows_the_stop_names_that_we_list(db, ollama, tmp_path, name):
    files = families.chat()
    files["tokenizer.json"] = with_added(
        files["tokenizer.json"], *{"<zz>", name} - {"<|im_end|>", "<|endoftext|>"}, special=True
    )
    says = next(token["id"] for token in files["tokenizer.json"]["added_tokens"] if token["content"] == name)
    folder = model(tmp_path / "model", go(CHATML_GO), says=says, files=files, eos="<zz>")
    assert (says in db.prompt(folder, library=ollama.library).stops["Ollama"]) == ollama.stops(ollama.create(folder))


_PRE = [name for name, pre in llama_cpp().pre.items() if pre.patterns and not pre.marks_spaces and name != "pixtral"]


@pytest.mark.parametrize(
    ("architecture", "family", "keys"),
    [
        *(("llama", "chat", {"pre": pre, "bos_token_id": 900}) for pre in [*sampled(_PRE, 8), "novel", "qwen35"]),
        *(("llama", "llama", keys) for keys in ({}, {"add_bos_token": False})),
    ],
)
def test_a_prompt_has_its_ids(db, ollama, tmp_path, architecture, family, keys):
    folder = model(tmp_path / "model", go(CHATML_GO), architecture, says=300, files=getattr(families, family)(), **keys)
    name, chat = ollama.create(folder), [{"role": "user", "content": TEXT.replace("\0", "")}]
    assert db.encode(folder, chat[0]["content"], False, library=ollama.library) == ollama.ids(name, chat[0]["content"])
    assert db.prompt(folder, chat, library=ollama.library).count == ollama.answer(name, chat)["prompt_eval_count"]


@pytest.mark.parametrize("architecture", ENGINES)
@pytest.mark.parametrize("extra", ["", 'SYSTEM "Be kind"\nMESSAGE user Hi\nMESSAGE assistant """Hello\nthere"""'])
@pytest.mark.parametrize("template", TEMPLATES)
def test_a_go_template_gives_its_prompts(db, ollama, tmp_path, template, extra, architecture):
    folder = model(tmp_path / "model", go(TEMPLATES[template]) + extra, architecture)
    name = ollama.create(folder)
    for chat in CHATS:
        if isinstance(theirs := ollama.prompt(name, **chat), str):
            assert db.prompt(folder, chat).text == theirs
        else:
            with pytest.raises(CannotEncodeError):
                db.prompt(folder, chat)


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff# a comment\r\nfrom model.gguf\r\n\r\ntemplate """a\r\n{{ .Prompt }}"""  \r\n',
        'FROM ./model.gguf\n  TEMPLATE "say "{{ .Prompt }}"\u00a0now "',
        "FROM ./model.gguf\nTEMPLATE first\nTEMPLATE   [{{ .System }}] {{ .Prompt }} # kept\nSYSTEM a\tb",
        'FROM ./model.gguf\nTEMPLATE """{{ .Prompt }}',
        "FROM ./model.gguf\nTEMPLATE {{ .Prompt",
        "FROM ./model.gguf\nTEMPLATE {{ upper .Prompt }}",
        "FROM ./model.gguf\nTEMPLATES x",
        "FROM ./model.gguf\nMESSAGE tool x",
        "TEMPLATE {{ .Prompt }}",
    ],
)
def test_a_modelfile_is_read_or_refused_as_it_does(db, ollama, tmp_path, text):
    folder = write(model(tmp_path / "model"), {"Modelfile": text.encode()})
    name = ollama.create(folder)
    assert any(found.severity == "error" for found in db.check(folder)) == (name is None)
    if name:
        assert db.prompt(folder, CHATS[0]).text == ollama.prompt(name, **CHATS[0])


@pytest.mark.parametrize(("architecture", "kind"), [("llama", "bare GGUF"), *product(ENGINES, ["Modelfile", "stored"])])
def test_a_repaired_model_stops(db, ollama, tmp_path, monkeypatch, architecture, kind):
    files = families.chat()
    files["tokenizer.json"] = with_added(files["tokenizer.json"], "<|done|>", special=True)
    template, modelfile = (text.replace("<|im_end|>", "<|done|>") for text in (UNKNOWN_JINJA, go(CHATML_GO)))
    target = folder = model(tmp_path / "model", modelfile + "PARAMETER top_k 1", architecture, 903, template, files)
    name = ollama.create(folder)
    assert not ollama.stops(name)
    if kind == "stored":
        monkeypatch.setenv("OLLAMA_MODELS", str(ollama.store))
        db.ingest(ollama=True)
        target = f"{name}:latest"
    elif "GGUF" in kind:
        (folder / "Modelfile").unlink()
    result = db.fix(target, tmp_path / "fixed", select=["stop-token-undeclared"])
    assert [found.rule for found in result.repaired] == ["stop-token-undeclared"]
    if kind == "stored":
        assert [(each.key, each.old, each.new) for each in result.changed_keys] == [
            ("PARAMETER stop", None, '"<|done|>"')
        ]
    if "GGUF" in kind:
        write(tmp_path / "fixed", {"Modelfile": f"FROM ./model.gguf\n{modelfile}"})
    repaired = ollama.create(tmp_path / "fixed")
    assert ollama.stops(repaired) and ollama.prompt(repaired, **CHATS[1]) == ollama.prompt(name, **CHATS[1])


def test_a_running_ollama_is_compared_with_the_files(cli, db, ollama, tmp_path):
    keys = {"says": 300, "pre": "qwen2", "bos_token_id": 900, "add_bos_token": True}
    folder = model(tmp_path / "model", go(CHATML_GO), **keys)
    other = model(tmp_path / "other", go(TEMPLATES["no response"]), files=families.llama(), says=300)
    right, wrong = (f"{ollama.url}#{ollama.create(each)}" for each in (folder, other))
    assert db.prompt(folder, loader=right).ids == db.prompt(folder).ids
    assert db.encode(folder, TEXT, loader=right) == db.encode(folder, TEXT)
    assert {"prompt-differs"}.isdisjoint(serious(db, folder, loaders=[right]))
    assert serious(db, folder, loaders=[wrong], select=["loaders-disagree", "prompt-differs"]) == [
        "loaders-disagree",
        "prompt-differs",
    ]
    assert "#NAME" in cli("check", folder, "--with", ollama.url).err


def test_a_renderer_is_declined(db, ollama, tmp_path):
    folder = model(tmp_path / "model", "RENDERER qwen3-coder")
    assert "RENDERER" in ollama.post("show", model=ollama.create(folder))["modelfile"]
    with pytest.raises(CannotEncodeError, match="renderer"):
        db.prompt(folder)
