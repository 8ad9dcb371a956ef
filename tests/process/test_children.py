"""A child process gets no secret, stays within its bounds on any system, and ends when vocabdb does."""

import json
import os
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import closing

import psutil
import pytest
import uv

from tests.support import families
from tests.support.builders import script, write
from tests.support.command import VOCABDB
from tests.support.mock_servers import serving
from vocabdb.errors import LoaderError

SECRETS = dict.fromkeys(("HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "OPENAI_API_KEY", "LLAMA_API_KEY", "MY_OWN"), "SECRET")


@pytest.fixture
def secrets(monkeypatch):
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def sandboxes():
    from vocabdb.process.sandboxes import Sandboxes

    with closing(Sandboxes("tests.support.sandboxed")) as pool:
        yield lambda task, **arguments: json.loads(pool.ask(json.dumps([task, arguments])))


def test_the_sandbox_has_an_empty_environment(secrets, sandboxes):
    variables = sandboxes("environment")
    assert "SECRET" not in variables.values()
    assert {"PATH", "HOME", "PYTHONPATH"}.isdisjoint(variables) or sys.platform == "win32"  # conda's Python sets PATH


@pytest.mark.skipif(sys.platform == "win32", reason="need a system that limits open files")
def test_the_sandbox_can_open_no_file(sandboxes):
    assert sandboxes("read", path=__file__) == "Too many open files"


def test_a_worker_gets_no_secret(secrets):
    from vocabdb.database import WORKER_TASKS
    from vocabdb.process.pool import IsolatedExecutor

    with IsolatedExecutor(WORKER_TASKS, 1) as workers:
        assert workers.submit(os.getenv, "HF_TOKEN").result() is None


def test_a_loader_gets_only_what_it_needs(cli, secrets, tmp_path):
    log = tmp_path / "environment.json"
    loader = script(tmp_path, "mine", f"import json, os; json.dump(dict(os.environ), open({str(log)!r}, 'w'))")
    cli("check", write(tmp_path / "model", families.chat()), "--with", loader)
    variables = json.loads(log.read_text())
    assert "SECRET" not in variables.values()
    assert (variables["HF_HUB_OFFLINE"], "PATH" in variables) == ("1", True)


@pytest.mark.parametrize(
    ("task", "by_kernel"), [("take_memory", sys.platform == "linux"), ("take_memory", False), ("take_time", False)]
)
def test_the_sandbox_is_bounded_with_and_without_the_kernel(monkeypatch, sandboxes, task, by_kernel):
    from vocabdb.process.sandboxes import PastTheBoundsError

    monkeypatch.setattr("vocabdb.process.sandboxes.KERNEL_BOUNDS", by_kernel)
    monkeypatch.setattr("vocabdb.process.sandbox.PROCESSOR_SECONDS", 10 if task == "take_memory" else 1)
    with pytest.raises(PastTheBoundsError):
        sandboxes(task)
    assert isinstance(sandboxes("environment"), dict)


def has_ended(pid):
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.02)
    psutil.Process(pid).kill()
    return False


@pytest.mark.parametrize("name", [name for name in ("SIGTERM", "SIGHUP", "SIGKILL") if hasattr(signal, name)])
def test_a_loader_ends_with_vocabdb(tmp_path, name):
    noted = tmp_path / "pid"
    source = f"import os, time; open({str(noted)!r}, 'w').write(str(os.getpid())); time.sleep(600)"
    command = [*VOCABDB, "encode", "a", write(tmp_path / "m", families.chat()), "--with", script(tmp_path, "x", source)]
    with subprocess.Popen(command) as vocabdb:
        while not (noted.exists() and noted.read_text()):
            assert vocabdb.poll() is None
            time.sleep(0.02)
        vocabdb.send_signal(getattr(signal, name))
    assert has_ended(int(noted.read_text()))


def test_a_program_in_the_working_folder_is_not_taken_from_path(tmp_path, monkeypatch):
    from vocabdb.loaders.process import find_program

    for name in ("here/llama-tokenize.exe", "venv/Scripts/python.exe"):
        (write(tmp_path, {name: "a"}) / name).chmod(0o755)
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_program("llama-tokenize") is None
    assert find_program(str(tmp_path / "venv")) == str(tmp_path / "venv" / "Scripts" / "python.exe")


def test_uv_asks_the_index_that_pip_would(tmp_path, monkeypatch):
    from vocabdb.loaders.environments import _install

    if subprocess.run([uv.find_uv_bin(), "--version"], capture_output=True).returncode:
        pytest.skip("need a uv that starts, as it does not under Wine")
    with zipfile.ZipFile(tmp_path / "a.whl", "w") as wheel:
        wheel.writestr("mine.py", "")
        wheel.writestr("mine-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
        wheel.writestr("mine-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("mine-1.0.dist-info/RECORD", "")
    write(tmp_path, {"wheels/mine-1.0-py3-none-any.whl": (tmp_path / "a.whl").read_bytes()})
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    with serving(lambda *_: (404, b"")) as index:
        write(tmp_path, {"pip.conf": f"[global]\nindex_url = {index.url}/simple\nextra-index-url = {index.url}/more\n"})
        with pytest.raises(LoaderError, match="uv cannot install"):
            _install(["mine==1.0"], tmp_path / "first", tmp_path)
        assert {path for path, *_ in index.calls} == {"/simple/mine/", "/more/mine/"}
        monkeypatch.setenv("PIP_FIND_LINKS", f"{(tmp_path / 'wheels').as_uri()} {tmp_path / 'absent'}")
        _install(["mine==1.0"], tmp_path / "second", tmp_path)
    assert (tmp_path / "second" / "mine.py").exists()


def test_only_one_module_starts_processes():
    import re
    from pathlib import Path

    root = Path(__file__).parents[2]
    files = (file for package in ("vocabdb", "ingest", "tui", "data") for file in (root / package).rglob("*.py"))
    starting = re.compile(r"import subprocess|multiprocessing|os\.(fork|system|popen|spawn|exec)\w*\(")
    found = {file.relative_to(root).as_posix() for file in files if starting.search(file.read_text(encoding="utf-8"))}
    assert found == {"vocabdb/process/children.py"}
