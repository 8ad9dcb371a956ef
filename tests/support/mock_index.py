"""Small wheels, and a package index on loopback from which the real pip fetches them."""

import os
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest


def write_zip(path, members, method=zipfile.ZIP_DEFLATED):
    """`members` maps names, or `ZipInfo`s, to their content."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


class MockIndex:
    def __init__(self, folder):
        self.folder = folder
        self.requests = requests = []

        class Handler(SimpleHTTPRequestHandler):
            def log_message(self, *_):
                requests.append(self.path)

        folder.mkdir()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def push(self, name, version, files, metadata=""):
        stem = f"{name.replace('-', '_')}-{version}"
        own = {
            f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}",
            f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        return write_zip(self.folder / name / f"{stem}-py3-none-any.whl", files | own)

    def close(self):
        self._server.shutdown()
        self._server.server_close()


@pytest.fixture
def index(monkeypatch, tmp_path):
    """The mock index, as the only one that pip knows, and an empty cache of wheels."""
    mock = MockIndex(tmp_path / "index")
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", mock.url)
    monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "cache")
    yield mock
    mock.close()


@pytest.fixture(scope="session")
def may_install():
    if not os.environ.get("VOCABDB_INSTALL"):
        pytest.skip("need VOCABDB_INSTALL=1, which lets them install releases into the user's cache")
