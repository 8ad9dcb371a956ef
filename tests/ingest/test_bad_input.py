"""Stubs, limits and a bounded fuzz run: only clean errors."""

import contextlib
import io
import json
import pickle
import random
import struct
import subprocess
import sys
import zipfile

import pytest

from tests.support.builders import (
    column,
    copy_example,
    example_files,
    rank_file,
    safetensors_bytes,
    word_level,
    write,
    write_gguf,
)
from tests.support.command import VOCABDB
from vocabdb.errors import InputError
from vocabdb_ingest.formats import read_vocabulary_file
from vocabdb_ingest.weights import read_embedding_rows

BASE = example_files("base")
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("tokenizer.model", LFS_POINTER, "lfs-pointer"),
        ("tokenizer.json", "<!DOCTYPE html><html></html>", "html-page"),
        ("tokenizer.json", "Entry not found", "error-page"),
        ("tokenizer.json", "", "empty"),
        ("tokenizer.json", BASE["tokenizer.json"][:3000], "cut-off"),
        ("tokenizer.model", BASE["tokenizer.model"][:3000], "cut-off"),
        ("model.gguf", b"GGUF\x03\0\0\0\0", "cut-off"),
        ("tokenizer.json", '{"model": {"vocab": {"a": "x"}}}', "malformed"),
        ("tokenizer.model", b"\x89PNG\r\n", "unknown-format"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_bad_file_is_one_line_and_stops_nothing_else(cli, db, tmp_path, name, content, reason):
    write(tmp_path / "tree" / "bad", {name: content})
    copy_example("base", tmp_path / "tree" / "good")
    ran = cli("ingest", tmp_path / "tree")
    assert ran.code == 1
    assert ran.err.count("\n") == 1 and str(tmp_path / "tree" / "bad" / name) in ran.err
    assert db.rows("SELECT file, reason FROM failures") == [{"file": name, "reason": reason}]
    assert column(db, "SELECT model FROM models") == ["good"]


def test_a_broken_side_file_is_reported_each_time_and_the_model_is_kept(db, tmp_path):
    folder = write(copy_example("base", tmp_path / "m"), {"config.json": "{"})
    first, second = db.ingest(folder), db.ingest(folder)
    assert (first.stored, second.skipped) == (["m"], ["m"])
    assert [f.file for f in first.failures] == [f.file for f in second.failures] == ["config.json"]


def gguf_claiming(count):
    name = b"tokenizer.ggml.tokens"
    return b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, len(name)) + name + struct.pack("<IIQ", 9, 8, count)


OVER_LIMIT = {
    "nesting": lambda: '{"model": {"vocab": {}}, "decoder": ' + "[" * 100_000 + "]" * 100_000 + "}",
    "modest nesting": lambda: '{"model": {"vocab": {}}, "decoder": ' + "[" * 100 + "]" * 100 + "}",
    "highest id": lambda: json.dumps({"model": {"vocab": {"a": 0, "b": 2**31 - 1}}}),
    "huge id": lambda: json.dumps({"model": {"vocab": {"a": 0, "b": 10**30}}}),
    "token length": lambda: json.dumps(word_level(["a", "b" * 100_000])),
    "lines": lambda: "[UNK]\n" + "a\n" * 5_000_001,
    "claimed count": lambda: gguf_claiming(2**60),
    "claimed length": lambda: gguf_claiming(1) + struct.pack("<Q", 2**60),
    "file size": lambda: '{"model": ',
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits")
def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(db, tmp_path):
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    for name, content in OVER_LIMIT.items():
        write(tmp_path / "tree" / name, {"tokenizer.json": content()})
    with (tmp_path / "tree" / "file size" / "tokenizer.json").open("r+b") as stream:
        stream.truncate(20 << 30)
    done = subprocess.run([*VOCABDB, "ingest", tmp_path / "tree"], preexec_fn=cap, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("past the limit")) == (2, len(OVER_LIMIT)), done.stderr
    assert column(db, "SELECT reason FROM failures") == ["over-limit"] * len(OVER_LIMIT)


def mutations(content, count):
    chance = random.Random(len(content))
    for _ in range(count):
        changed = bytearray(content)
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(min(len(changed), chance.choice([64, 512, len(content)])) or 1)
            filler = chance.choice([b"", b"\xff" * 8, b"\0", b"\n", b" ", b"-1", b"null", b"[]", chance.randbytes(2)])
            changed[at : at + chance.choice([0, 1, len(filler), 9])] = filler
        yield bytes(changed[: chance.randrange(len(changed) + 1)] if chance.random() < 0.2 else changed)


def torch_style_zip():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({"emb.weight": (0, (8, 2))}, 2))
    return stream.getvalue()


def read_rows(content):
    return read_embedding_rows(io.BytesIO(content))


FUZZED = {
    "gguf": (
        read_vocabulary_file,
        lambda p: write_gguf(p, ["a", "b", "ab"], "gpt2", merges=["a b"], rows=1, bos=0),
    ),
    "gguf rows": (read_rows, lambda path: write_gguf(path, ["a"], rows=1)),
    "safetensors": (read_rows, lambda _: safetensors_bytes(4)),
    "pytorch": (read_rows, lambda _: torch_style_zip()),
    "tiktoken": (read_vocabulary_file, lambda _: rank_file().encode()),
    "rwkv": (read_vocabulary_file, lambda _: b"1 'a' 1\n2 b'\\x80' 1\n3 '\\n' 1\n" * 3),
    "vocab.txt": (read_vocabulary_file, lambda _: b"[PAD]\n[UNK]\na\n##b\n"),
    "merges": (read_vocabulary_file, lambda _: b"#version: 0.2\na b\nab c\n"),
    "fairseq": (read_vocabulary_file, lambda _: b"a@@ 3\nb 2\n"),
    "sentencepiece": (read_vocabulary_file, lambda _: BASE["tokenizer.model"]),
    "tokenizer.json": (read_vocabulary_file, lambda _: BASE["tokenizer.json"]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FUZZED)
def test_a_damaged_file_is_read_or_cleanly_refused(tmp_path, name):
    parse, make = FUZZED[name]
    made = make(tmp_path / "sample")
    refusals = 0
    for content in mutations(made if isinstance(made, bytes) else made.read_bytes(), 400):
        refusals += 1
        with contextlib.suppress(InputError):
            parse(content)
            refusals -= 1
    assert refusals > 0


def scrambled(value, chance):
    """The JSON value with one of its parts, at any depth, replaced by another type."""
    if not isinstance(value, dict | list) or not value or chance.random() < 0.15:
        return chance.choice([None, True, -1, 1.5, 2**70, "", "x", "\ud800", [], [[]], {}, {"type": 1}])
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy = value.copy()
    copy[key] = scrambled(value[key], chance)
    return copy


@pytest.mark.slow
def test_json_of_the_wrong_shape_never_crashes_ingest_or_a_rule(db, tmp_path):
    chance = random.Random(0)
    documents = {name: json.loads(content) for name, content in BASE.items() if name.endswith(".json")}
    documents["generation_config.json"] = {"eos_token_id": [2]}
    documents["added_tokens.json"] = {"<x>": 512}
    documents["special_tokens_map.json"] = {
        "eos_token": {"content": "</s>"},
        "additional_special_tokens": ["<x>"],
    }
    for number in range(200):
        name = chance.choice(["tokenizer.json", "tokenizer.json", *documents])
        write(
            tmp_path / "tree" / str(number),
            documents | {name: json.dumps(scrambled(documents[name], chance))},
        )
    result = db.ingest(tmp_path / "tree")
    assert [failure for failure in result.failures if failure.reason == "crashed"] == []
    assert db.rows("SELECT rule, message FROM findings WHERE evidence ->> 'crashed'") == []
    assert len(result.stored) > 100
