"""Running the command line in this process."""

import io
import json
import sys
from dataclasses import dataclass

import pytest

from vocabdb.cli import main

VOCABDB = (sys.executable, "-m", "vocabdb")


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch):
    """`cli("ls", db=demo_db)`. Without `db` it uses the test's own, which the `db` fixture opens too."""

    def run(*arguments, db=None, stdin="", online=False):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        settings = ([] if online else ["--offline"]) + (["--db", str(db.path)] if db else [])
        with pytest.raises(SystemExit) as ended:
            main([*settings, *map(str, arguments)])
        return Ran(ended.value.code, *capsys.readouterr())

    return run
