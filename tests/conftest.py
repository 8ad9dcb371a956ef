import gc
import os
import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

import vocabdb
from vocabdb.database import WORKER_TASKS
from vocabdb.process.pool import IsolatedExecutor

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
_START = Path.cwd()  # a test may have left it by the time that it asks for the corpus
pytest_plugins = ["tests.support.command", "tests.support.hub_fixtures", "tests.support.mock_index"]


@pytest.fixture(autouse=True)
def _no_user_state(monkeypatch, tmp_path, tmp_path_factory):
    monkeypatch.setenv("VOCABDB_DB", str(tmp_path / "db"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))
    monkeypatch.delenv("HF_TOKEN", raising=False)


@pytest.fixture(scope="session", autouse=True)
def _shared_workers():
    """One pool of worker processes for the whole run: starting one for each test would take most of its time."""
    workers = IsolatedExecutor(WORKER_TASKS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vocabdb.Database, "_executor", property(lambda _: workers), raising=False)
        yield
    workers.shutdown()


def pytest_terminal_summary(terminalreporter):
    if skipped := terminalreporter.stats.get("skipped"):
        reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
        listed = "; ".join(f"{count} {reason}" for reason, count in reasons.most_common())
        terminalreporter.write_line(f"Skipped: {listed}. docs/architecture.md says how to turn them on.")
    if not os.environ.get("VOCABDB_WHOLE"):
        terminalreporter.write_line("Of each long sweep, only a seeded sample is run. VOCABDB_WHOLE=1 runs all.")
    reports = (report for outcome in ("passed", "failed") for report in terminalreporter.stats.get(outcome, ()))
    verdicts = Counter((report.location[0], *pair) for report in reports for pair in report.user_properties)
    for (file, loader, verdict), count in sorted(verdicts.items()):
        terminalreporter.write_line(f"{file}, {loader}: {count} {verdict}")


@pytest.fixture
def db(tmp_path):
    """An empty database that never contacts the Hub."""
    with vocabdb.connect(tmp_path / "db", offline=True) as database:
        yield database


@pytest.fixture
def links(tmp_path_factory):
    """The test makes symbolic links, for which Windows wants a privilege."""
    link = tmp_path_factory.mktemp("links") / "link"
    with suppress(OSError):
        link.symlink_to(link.parent)
    if not link.is_symlink():
        pytest.skip("need symbolic links")


@pytest.fixture(scope="session")
def demo_db(tmp_path_factory):
    """The built-in examples. Tests share it, so they only read."""
    with vocabdb.connect(tmp_path_factory.mktemp("demo"), offline=True) as database:
        database.demo()
        yield database


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("VOCABDB_CORPUS"):
        pytest.skip("need VOCABDB_CORPUS, a folder of real tokenizers")
    return (_START / os.environ["VOCABDB_CORPUS"]).resolve()


@pytest.fixture(scope="session")
def corpus_db(corpus, tmp_path_factory, worker_id):
    """The corpus, ingested once for all workers, through links that are then removed. So no test can read its files."""
    own = tmp_path_factory.getbasetemp()
    root = (own if worker_id == "master" else own.parent) / "corpus"
    with FileLock(f"{root}.lock"), vocabdb.connect(root / "db", offline=True) as database:
        if not root.exists():
            for file in corpus.glob("*/*"):
                link = root / "links" / file.relative_to(corpus)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(file)
            assert database.ingest(root / "links").failures == []
            shutil.rmtree(root / "links")
    with vocabdb.connect(root / "db", offline=True) as database:
        yield database


@pytest.fixture(scope="session")
def real_hub():
    from vocabdb.hub import open_client
    from vocabdb_ingest.sources.hub.client import RetryPolicy

    if not os.environ.get("VOCABDB_HUB"):
        pytest.skip("need VOCABDB_HUB=1, which lets them fetch from huggingface.co")
    try:
        open_client(retries=RetryPolicy(attempts=1, timeout=5)).api("models/openai-community/gpt2")
    except vocabdb.VocabdbError as error:
        pytest.skip(f"cannot reach the Hub ({error})")


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks through all of transformers


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not os.environ.get("VOCABDB_SLOW"):
        pytest.skip("need VOCABDB_SLOW=1, as they take seconds each")
