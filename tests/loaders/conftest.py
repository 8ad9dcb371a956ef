import os

import pytest

import vocabdb
from tests.loaders.judges import LlamaCpp, Transformers
from tests.loaders.ollama_judge import Ollama


@pytest.fixture(scope="session")
def releases():
    """transformers 4 and 5, by their major versions."""
    if not os.environ.get("VOCABDB_TRANSFORMERS"):
        pytest.skip("need VOCABDB_TRANSFORMERS, the Pythons of releases 4 and 5")
    judges = [Transformers(python) for python in os.environ["VOCABDB_TRANSFORMERS"].split(os.pathsep)]
    yield {judge.major: judge for judge in judges}
    for judge in judges:
        judge.close()


@pytest.fixture(scope="session")
def llama():
    if not os.environ.get("VOCABDB_LLAMA_TOKENIZE"):
        pytest.skip("need VOCABDB_LLAMA_TOKENIZE")
    return LlamaCpp(os.environ["VOCABDB_LLAMA_TOKENIZE"])


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    if not os.environ.get("VOCABDB_OLLAMA"):
        pytest.skip("need VOCABDB_OLLAMA")
    judge = Ollama(os.environ["VOCABDB_OLLAMA"], tmp_path_factory.mktemp("ollama"))
    yield judge
    judge.close()


@pytest.fixture
def online(tmp_path):
    """A database that may install releases. `notices` has what it said."""
    notices = []
    with vocabdb.connect(tmp_path / "db", notify=notices.append) as database:
        database.notices = notices
        yield database
