"""Thirty seeded nights of changes, faults and kills. What the store must hold is worked out from the mock alone."""

import json
import random
import subprocess
import time
from contextlib import suppress

import pytest

import vocabdb
from tests.support.builders import example_json, with_added, write_gguf
from tests.support.command import VOCABDB
from tests.support.mock_hub import GOOD_TOKEN, Refusal
from tests.sync.test_nights import DAY
from tests.sync.test_nothing_lost import move_clock
from vocabdb import Scope

FAULTS = [
    ("^/api/models/", Refusal(401, message="OAuth token has expired")),
    (r"^/api/models\?", Refusal(429)),
    ("^/api/models/", Refusal(503)),
    ("/resolve/", Refusal(403)),
    ("^/api/resolve-cache/", b"not the file"),
]
BARE_GGUF = b"GGUF\3\0\0\0" + bytes(16)


class Authors:
    """Each method is one thing that happens on the Hub. Every tokenizer ends in a token of its own."""

    def __init__(self, hub, chance, scratch):
        self.hub, self.chance, self.scratch, self.count = hub, chance, scratch, 0
        self.last_tokens, self.bases = {}, {}

    def fresh(self):
        self.count += 1
        return f"n{self.count}"

    def tokenizer(self):
        return {"tokenizer.json": with_added(example_json(), f"<{self.fresh()}>")}

    def some(self):
        plain = [r for r in self.hub.repos.values() if r.id.startswith("org/") and r not in self.bases.values()]
        return self.chance.choice(plain)

    def create(self):
        self.hub.push(f"org/{self.fresh()}", self.tokenizer(), downloads=self.chance.randrange(99))

    def quantise(self):
        token = f"<{self.fresh()}>"
        content = write_gguf(self.scratch / "m.gguf", ["<unk>", "a", token]).read_bytes()
        self.last_tokens[content] = token
        files = {f"{size}/m-{size}-imatrix.gguf": content for size in ("Q4_0", "Q8_0")}
        self.hub.push(f"quant/{self.fresh()}.gguf", files | {"imatrix_x.gguf": BARE_GGUF})

    def adapt(self):
        base, adapter = f"old/{self.fresh()}", f"lora/{self.fresh()}"
        self.hub.push(base, self.tokenizer(), age=400 * DAY)
        self.hub.redirects[former := self.fresh()] = base
        self.hub.push(adapter, {"README.md": ""}, base_model=self.chance.choice([base, base.upper(), former]))
        self.bases[adapter] = self.hub.repos[base]

    def open_up(self):
        self.hub.push(f"org/{self.fresh()}", self.tokenizer(), age=400 * DAY)

    def edit(self):
        self.hub.push(self.some().id, self.tokenizer())

    def describe(self):
        self.hub.push(self.some().id, {"README.md": self.fresh()})

    def empty(self):
        self.hub.push(self.some().id, {"tokenizer.json": None, "README.md": ""})

    def spoil(self):
        self.hub.push(self.some().id, {"tokenizer.json": '{"model": '})

    def rename(self):
        self.hub.rename(self.some().id, f"org/{self.fresh()}")

    def delete(self):
        del self.hub.repos[self.some().id]

    def download(self):
        self.some().downloads += 1000

    def last_token(self, repo):
        files = self.bases.get(repo.id, repo).commits[-1].files
        if "imatrix_x.gguf" in files:
            return self.last_tokens[files["Q4_0/m-Q4_0-imatrix.gguf"].content]
        with suppress(KeyError, ValueError):
            return json.loads(files["tokenizer.json"].content)["added_tokens"][-1]["content"]
        return None


def killed_sync(hub, database, chance):
    stop_at = len(hub.requests) + chance.randint(1, 8)
    with subprocess.Popen([*VOCABDB, "--db", database.path, "sync"], stderr=subprocess.DEVNULL) as process:
        while len(hub.requests) < stop_at and process.poll() is None:
            time.sleep(0.002)
        time.sleep(chance.random() * 0.1)
        process.kill()
    return process.returncode < 0


@pytest.mark.slow
def test_after_thirty_nights_the_store_equals_the_hub(hub, hub_db, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_TOKEN", GOOD_TOKEN)
    chance, kills, bad_nights = random.Random(14), 0, 0
    authors, hub.page_size = Authors(hub, chance, tmp_path), 7
    deeds = [
        "create",
        "create",
        "quantise",
        "adapt",
        "open_up",
        "edit",
        "edit",
        "describe",
        "empty",
        "spoil",
        "rename",
        "delete",
        "download",
    ]
    for _ in range(8):
        authors.create()
    for night in range(30):
        move_clock(monkeypatch, night * DAY)
        for deed in ["create", *chance.sample(deeds, 4)]:
            getattr(authors, deed)()
        if night % 5 == 2:
            kills += killed_sync(hub, hub_db, chance)
            continue
        if night % 3 == 1:
            pattern, fault = FAULTS[night // 3 % len(FAULTS)]
            hub.fail(pattern, *[fault] * 999)
        if night == 20:
            max((hub_db.path / "data").glob("layers-*"), key=lambda path: path.stat().st_mtime).unlink()
            hub_db.verify(repair=True)
        try:
            hub_db.sync(Scope(top=10) if night % 7 == 6 else Scope(), limit=chance.choice([3, None]))
        except vocabdb.VocabdbError:
            assert hub.faults
            bad_nights += 1
        hub.faults.clear()
    move_clock(monkeypatch, 34 * DAY)
    hub_db.sync()
    hub_db.sync(Scope(reconcile=True))

    query = """SELECT model, revision, downloads, (SELECT arg_max(token, id) FROM tokens WHERE model = m.model)
        FROM models m WHERE status = 'current'"""
    stored = {model: tuple(facts) for model, *facts in map(dict.values, hub_db.rows(query))}
    expected = {
        repo.id: (repo.commits[-1].sha, repo.downloads, token)
        for repo in hub.repos.values()
        if (token := authors.last_token(repo))
    }
    assert stored == expected
    assert (hub_db.rows("FROM repos WHERE state = 'queued'"), hub_db.verify()) == ([], [])
    assert kills >= 3 and bad_nights >= 5
