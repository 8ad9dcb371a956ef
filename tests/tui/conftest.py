from functools import partial

import pytest

import vocabdb
from tests.support.builders import copy_example, example_json, rank_file, with_added, word_level, write
from tests.tui.driver import AWKWARD_MODEL, AWKWARD_TOKENS, exploring
from vocabdb_data import EXAMPLES


@pytest.fixture
def explore(tmp_path, monkeypatch):
    """`async with explore(db) as user`. The app remembers nothing from other tests."""
    monkeypatch.setattr("vocabdb_tui.app._CATCH_UP_SECONDS", 60)  # keys keep their order on a busy machine
    return partial(exploring, state_path=tmp_path / "state.json")


@pytest.fixture(scope="session")
def varied_db(tmp_path_factory):
    """What the examples lack: awkward text, two revisions, ranks, scores, disputed roles and a failure."""
    root = tmp_path_factory.mktemp("varied")
    tree = root / "tree"
    numbers = [f"word{number}" for number in range(3000)]
    write(tree / "numbers", {"tokenizer.json": word_level([*numbers, "<none>"])})
    write(tree / "ranks", {"ranks.tiktoken": rank_file()})
    write(tree / "scores", {"tokenizer.model": (EXAMPLES / "base" / "tokenizer.model").read_bytes()})
    write(tree / "pointer", {"tokenizer.json": "version https://git-lfs.github.com/spec/v1\nsize 1\n"})
    write(copy_example("base", tree / "disputed"), {"config.json": {"bos_token_id": 5, "eos_token_id": [2, 6]}})
    stranded = example_json()
    stranded["model"]["vocab"]["zqzq"] = 384
    write(tree / "stranded", {"tokenizer.json": stranded})
    awkward = write(root / "awkward", {"tokenizer.json": word_level([*AWKWARD_TOKENS, "<none>"])})
    with vocabdb.connect(root / "db", offline=True) as database:
        database.ingest(awkward, name=AWKWARD_MODEL)
        for document in (example_json(), with_added(example_json(), "<new>")):
            write(tree / "revised", {"tokenizer.json": document})
            database.ingest(tree)
        yield database
