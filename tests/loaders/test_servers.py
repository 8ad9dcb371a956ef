"""`--with URL`: a running server. llama-server is real, and vLLM and SGLang are mocks."""

import pytest

from tests.loaders.judges import llama_server
from tests.loaders.ollama_judge import free_port
from tests.support import families
from tests.support.builders import write
from tests.support.families import CHATML, configured, converted
from tests.support.mock_servers import engine, serving
from tests.support.tiny_models import runnable

OTHER_TEMPLATE = CHATML.replace("<|im_end|>", "")
ASKING = "loaders-disagree,prompt-differs,not-checked"
OWNERS = pytest.mark.parametrize("owner", ["vllm", "sglang"])


def serious(findings):
    return [(found.rule, found.severity) for found in findings if found.severity != "note"]


@OWNERS
@pytest.mark.parametrize("family", ["chat", "llama"])
def test_a_deployment_of_the_same_files_agrees(cli, db, tmp_path, monkeypatch, owner, family):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_port()}")
    folder = write(
        tmp_path / "model",
        configured(
            getattr(families, family)(),
            tokenizer_class="PreTrainedTokenizerFast",
            chat_template="{{ eos_token }}" + CHATML,
        ),
    )
    with engine(owner, folder) as server:
        assert cli("check", folder, "--with", f"{server.url}/v1", "--select", ASKING, "-f", "json").json == []
        assert db.encode(folder, "it reads", loader=server.url) == db.encode(folder, "it reads")
        assert db.diff(folder, folder, loader=server.url).prompts == []
    assert "secret" not in str(server.calls) and str(tmp_path) not in str(server.calls)


@OWNERS
def test_another_template_or_tokenizer_is_found(db, tmp_path, owner):
    folder = write(tmp_path / "model", families.chat())
    with engine(owner, write(tmp_path / "edited", configured(families.chat(), chat_template=OTHER_TEMPLATE))) as server:
        assert serious(db.check(folder, loaders=[server.url])) == [("prompt-differs", "warning")]
        assert db.prompt(folder, loader=server.url).ids == db.prompt(tmp_path / "edited").ids
        assert db.diff(folder, folder, loader=server.url).prompts
    with engine(owner, write(tmp_path / "other", families.llama())) as server:
        assert serious(db.check(folder, loaders=[server.url]))[0] == ("loaders-disagree", "error")


def test_a_server_that_shows_no_prompt_is_not_cleared(cli, tmp_path):
    folder = write(tmp_path / "model", families.chat())
    with engine("sglang", folder, takes_chats=False) as server:
        ran = cli("check", folder, "--with", server.url)
    assert (ran.code, "could not run" in ran.out, "tokenizes no chats" in ran.out) == (0, True, True)


@pytest.mark.parametrize(
    ("owner", "options"),
    [("vllm", {"has_key": True}), ("vllm", {"is_built_in": True}), ("sglang", {"is_built_in": True})],
)
def test_what_a_server_does_by_design_is_not_the_models_fault(db, tmp_path, owner, options):
    folder = write(
        tmp_path / "model",
        configured(families.chat(), tokenizer_class="PreTrainedTokenizerFast")
        | {"config.json": {"model_type": "mistral"}},
    )
    with engine(owner, folder, **options) as server:
        assert serious(db.check(folder, loaders=[server.url], select=["loaders-disagree", "prompt-differs"])) == []
        assert db.prompt(folder, loader=server.url).ids == db.prompt(folder).ids


@pytest.mark.parametrize("has_sockets", [True, False])
def test_our_own_llama_server_ignores_the_users_key(db, llama, tmp_path, monkeypatch, has_sockets):
    monkeypatch.setenv("LLAMA_API_KEY", "the user's")
    if not has_sockets:
        monkeypatch.delattr("socket.AF_UNIX")
    path = converted(families.chat(), tmp_path / "model.gguf")
    assert db.prompt(path, loader=llama.program).ids == db.prompt(path).ids


def _misshapen(path, _):
    return (200, {"data": [{"id": "m", "owned_by": "vllm"}]}) if path == "/v1/models" else (200, {"tokens": "many"})


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda *_: (200, b"<html>"), "not as llama-server"),
        (lambda *_: (200, {"data": 1, "version": []}), "not as llama-server"),
        (lambda *_: (302, {}), "not as llama-server"),
        (lambda *_: (401, {}), "wants a key"),
        (lambda *_: (503, {"error": {"message": "Loading model"}}), "still loading"),
        (_misshapen, "misshapen"),
    ],
)
def test_a_foreign_server_is_a_clear_error(cli, tmp_path, answer, words):
    folder = write(tmp_path / "model", families.chat())
    with serving(answer) as server:
        for command in (["check"], ["prompt"], ["encode", "a"]):
            ran = cli(*command, folder, "--with", server.url)
            assert (ran.code, words in ran.err, server.url in ran.err, "Traceback" in ran.err) == (2, True, True, False)
    assert all(path != "/elsewhere" for path, *_ in server.calls)


@pytest.mark.parametrize(
    ("url", "words"),
    [("http://127.0.0.1:{}", "no answer"), ("http://me:secret@127.0.0.1:{}", "no password"), ("http://[", "URL")],
)
def test_a_dead_server_or_a_bad_address_is_a_clear_error(cli, tmp_path, url, words):
    ran = cli("check", write(tmp_path / "model", families.chat()), "--with", url.format(free_port()))
    assert (ran.code, words in ran.err, "secret" in ran.err) == (2, True, False)


def test_a_server_cannot_confirm_a_new_file(cli, tmp_path):
    folder = write(tmp_path / "model", families.chat())
    with engine("vllm", folder) as server:
        for command in (["fix"], ["convert", "--to", "gguf"]):
            assert "its own copy" in cli(*command, folder, "--into", tmp_path / "new", "--with", server.url).err


@pytest.mark.parametrize("family", ["chat", "llama"])
def test_llama_server_is_compared_with_the_files(db, llama, tmp_path, family):
    template = ("{{ bos_token }}" if family == "llama" else "") + CHATML
    path = runnable(
        converted(configured(getattr(families, family)(), chat_template=template), tmp_path / "v.gguf"),
        tmp_path / "m/m.gguf",
    )
    select = ["loaders-disagree", "prompt-differs", "not-checked"]
    with llama_server(llama, path) as url:
        assert db.check(path, loaders=[url], select=select) == []
        assert db.prompt(path, loader=url).ids == db.prompt(path).ids
        other = write(tmp_path / "other", families.bert())
        assert serious(db.check(other, loaders=[url], select=select)) == [("loaders-disagree", "error")]
    with llama_server(llama, path, "--chat-template", "phi3") as url:
        assert serious(db.check(path, loaders=[url], select=select)) == [("prompt-differs", "warning")]
