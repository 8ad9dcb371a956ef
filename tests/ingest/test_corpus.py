"""Real files against results that were made with each format's own library."""

import csv
import hashlib
import os
from collections import Counter
from pathlib import Path

import pytest

import vocabdb
from tests.support.builders import column


def expected_rows():
    corpus = os.environ.get("VOCABDB_CORPUS")
    if not corpus:
        return []
    with (Path(corpus).parent / "reference" / "corpus-expected.tsv").open(newline="") as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


def is_partial(value):
    return len(value) > 1 and value.decode(errors="ignore").encode() != value


def assert_reproduced(database, model, file, expected):
    rows = database.rows("SELECT id, bytes FROM file_tokens WHERE model = ? AND file = ? ORDER BY id", [model, file])
    ends = [[int(end) for end in run.split("-")] for run in expected["ordinary_ids"].split(",")]
    rows = [row for row in rows if any(run[0] <= row["id"] <= run[-1] for run in ends)]
    values = [row["bytes"] for row in rows]
    lines = "".join(f"{row['id']} {row['bytes'].hex()}\n" for row in rows)
    measured = {
        "ordinary_tokens": len(rows),
        "single_byte_tokens": sum(len(value) == 1 for value in values),
        "partial_utf8_multibyte": sum(map(is_partial, values)),
        "duplicate_groups": sum(count > 1 for count in Counter(values).values()),
        "bytes_without_token": 256 - len({value for value in values if len(value) == 1}),
        "sha256": hashlib.sha256(lines.encode()).hexdigest(),
    }
    assert {name: str(value) for name, value in measured.items()} == {name: expected[name] for name in measured}


@pytest.mark.parametrize("expected", [r for r in expected_rows() if "hub:" not in r["file"]], ids=lambda r: r["file"])
def test_corpus_file_has_the_expected_bytes(corpus_db, expected):
    assert_reproduced(corpus_db, *expected["file"].split("/"), expected)


@pytest.mark.parametrize("expected", [r for r in expected_rows() if "hub:" in r["file"]], ids=lambda r: r["file"])
def test_hub_model_has_the_expected_bytes_offline(real_hub, tmp_path, expected):
    repo, _, file = expected["file"].removeprefix("hub:").rpartition("/")
    with vocabdb.connect(tmp_path) as online:
        assert online.ingest(repo).stored == [repo]
    with vocabdb.connect(tmp_path, offline=True) as offline:
        assert_reproduced(offline, repo, file, expected)
        assert offline.rows("SELECT embedding_rows >= vocab_size AS fits FROM models") == [{"fits": True}]


def test_every_folder_is_one_model(corpus, corpus_db):
    assert column(corpus_db, "SELECT model FROM models ORDER BY model") == sorted(p.name for p in corpus.iterdir())


@pytest.mark.parametrize(
    ("view", "model", "count"),
    [("duplicates", "gemma", 125), ("duplicates", "rwkv-20b", 23), ("missing_bytes", "rwkv-20b", 13)],
)
def test_known_counts(corpus_db, view, model, count):
    assert len(corpus_db.sql(f"SELECT * FROM {view} WHERE model = ?", [model])) == count


def test_stored_duplicates_equal_a_recount(corpus_db):
    recount = "SELECT model, bytes, list(id ORDER BY id) FROM tokens GROUP BY ALL HAVING count(*) > 1"
    stored = "SELECT model, bytes, ids FROM duplicates"
    assert corpus_db.rows(f"({stored} EXCEPT {recount}) UNION ALL ({recount} EXCEPT {stored})") == []


def test_a_character_map_is_decompiled(corpus_db):
    assert column(corpus_db, "SELECT target FROM normalizer_rules WHERE model = 't5-small' AND source = 'ﬁ'") == ["fi"]


def test_the_index_agrees_with_a_scan(corpus_db):
    for text in (" the", "<s>", "\n", "<|endoftext|>"):
        found = corpus_db.rows("SELECT model, id FROM find_token(?) ORDER BY ALL", [text])
        assert found and found == corpus_db.rows("SELECT model, id FROM tokens WHERE text = ? ORDER BY ALL", [text])


def test_gguf_filler_is_not_counted(corpus_db):
    assert column(corpus_db, "SELECT vocab_size FROM models WHERE model = 'gguf-phi-3'") == [32011]
    assert column(corpus_db, "SELECT kind FROM tokens WHERE model = 'gguf-phi-3' AND id = 32063") == ["unused"]


def test_a_pytorch_checkpoint_gives_its_rows(corpus):
    from vocabdb_ingest.weights import read_embedding_rows

    with (corpus.parent / "weights" / "checkpoint-65536-rows.pth").open("rb") as stream:
        assert read_embedding_rows(stream) == 65536
