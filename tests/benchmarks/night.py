"""A night of 3,000 repos over 30 distinct tokenizers, on the mock Hub."""

import os
import random
import shutil
from datetime import timedelta

import vocabdb
from tests.benchmarks.measuring import VOCABDB, Figure, run_with_peak
from tests.support.builders import safetensors_bytes
from tests.support.mock_hub import Blob, MockHub
from vocabdb_ingest.sources.selection import should_be_vocabulary

REPOS, TOKENIZERS = 3000, 30


def fill(hub, corpus):
    """One repo in five has a config and weights of its own. Returns the bytes of all tokenizer and config files."""
    folders = [f for f in sorted(corpus.iterdir()) if not f.name.startswith("gguf")]
    usable = [f for f in folders if any(should_be_vocabulary(path.name) for path in f.iterdir())]
    contents = [{path.name: Blob(path.read_bytes()) for path in folder.iterdir()} for folder in usable[:TOKENIZERS]]
    chance, total = random.Random(0), 0
    for number in range(REPOS):
        files = dict(contents[number % TOKENIZERS])
        is_own = chance.random() < 0.2
        if is_own:
            files["generation_config.json"] = Blob(b'{"seed": %d}' % number)
        total += sum(len(blob.content) for blob in files.values())
        if is_own:
            files["model.safetensors"] = safetensors_bytes(8, f"layer{number}.weight")
        hub.push(
            f"user{number % 97}/model-{number}",
            files,
            timedelta(seconds=number),
            downloads=chance.randrange(999),
        )
    return total


def figures(scratch, corpus):
    hub = MockHub()
    try:
        total = fill(hub, corpus)
        os.environ |= {"HF_ENDPOINT": hub.url, "NO_PROXY": "127.0.0.1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        shutil.rmtree(scratch / "db", ignore_errors=True)
        seconds, peak = run_with_peak(VOCABDB, "--db", scratch / "db", "sync")
        quiet_seconds, _ = run_with_peak(VOCABDB, "--db", scratch / "db", "sync")
    finally:
        hub.close()
    with vocabdb.connect(scratch / "db") as database:
        first, second = database.rows("FROM runs ORDER BY run")
    stored = f"{first['stored']:,} stored"
    for name, column in (("API", "api_requests"), ("File", "file_requests")):
        yield Figure(f"{name} requests a repo", first[column] / REPOS, f"{first[column]:,}; {stored}", unit="")
    raw = f"{first['bytes'] / 1e6:,.0f} MB against {total / 1e6:,.0f} MB"
    yield Figure("Bytes against downloading each repo's tokenizer files", first["bytes"] / total, raw)
    yield Figure("Time, with no rate limit", seconds, f"{REPOS / seconds:.0f} repos a second", unit=" s")
    yield Figure("Peak memory", peak, "with the workers", at_most=1500, unit=" MB")
    raw = f"{second['file_requests']} for files; {quiet_seconds:.1f} s"
    yield Figure(
        "Requests of a second night with no change",
        second["api_requests"] + second["file_requests"],
        raw,
        unit="",
    )
