import os

import pytest

from tests.loaders.judges import LlamaCpp, Transformers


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
