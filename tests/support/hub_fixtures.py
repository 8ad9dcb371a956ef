import pytest

import vocabdb
from tests.support.mock_hub import MockHub
from vocabdb_ingest.sources import hub as hub_source

HUB_MODELS = (
    "openai-community/gpt2",
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-multilingual-cased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
    "facebook/bart-large-cnn",
    "openai/whisper-tiny",
    "facebook/wav2vec2-base-960h",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The mock Hub, which the real client reaches through HF_ENDPOINT."""
    mock = MockHub()
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_TOKEN_PATH", str(tmp_path / "no-token"))
    monkeypatch.setattr(hub_source, "DEFAULT_RETRIES", hub_source.RetryPolicy(3, first_wait=0.01, timeout=10))
    monkeypatch.setenv("HF_ENDPOINT", mock.url)  # last: huggingface_hub keeps the one that it was imported with
    yield mock
    mock.close()


@pytest.fixture
def hub_db(hub, tmp_path):
    """An empty database that may contact the mock Hub."""
    with vocabdb.connect(tmp_path / "db") as database:
        yield database
