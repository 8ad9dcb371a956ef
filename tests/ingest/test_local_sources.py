"""Names, revisions, trees, the Hub cache and Ollama."""

import hashlib
import os
import shutil
import sys

import pytest

from tests.support.builders import (
    column,
    copy_example,
    example_files,
    example_json,
    with_added,
    write,
    write_gguf,
)
from vocabdb.errors import TargetError


def models(database):
    return column(database, "SELECT model FROM models ORDER BY model")


def test_names_under_a_tree(db, tmp_path):
    tree = tmp_path / "tree"
    copy_example("base", tree / "llama")
    write(
        tree / "sd3",
        {"tokenizer_2/tokenizer.json": example_json(), "text_encoder_2/config.json": {"vocab_size": 384}},
    )
    write(tree / "notes", {"README.md": "nothing here", "results.json": {"loss": 1.5}})
    write_gguf(tree / "pile" / "a.gguf", ["a", "b"])
    write_gguf(tree / "pile" / "b.gguf", ["c", "d"])
    assert db.ingest(tree).failures == []
    assert models(db) == ["llama", "pile/a.gguf", "pile/b.gguf", "sd3/tokenizer_2"]
    assert column(db, "SELECT embedding_rows FROM models WHERE model = 'sd3/tokenizer_2'") == [384]


def test_a_named_file_is_primary_and_the_others_are_stored_too(db, tmp_path):
    db.ingest(copy_example("base", tmp_path / "m") / "tokenizer.model")
    assert column(db, "SELECT file FROM files WHERE is_primary") == models(db) == ["tokenizer.model"]
    assert column(db, "SELECT count(*) FROM file_tokens WHERE file = 'tokenizer.json'") == [512]


def test_ingest_is_idempotent(db, tmp_path):
    folder = copy_example("base", tmp_path / "m")
    db.ingest(folder)
    before = db.rows("FROM revisions")
    assert (db.ingest(folder, folder).skipped, db.rows("FROM revisions")) == (["m", "m"], before)


def test_two_sources_never_share_a_name(cli, db, tmp_path):
    first, second = (
        copy_example("base", tmp_path / "a" / "final"),
        copy_example("byte-level", tmp_path / "b" / "final"),
    )
    assert "is stored as b/final" in cli("ingest", first, second).err
    assert db.ingest(second, first).skipped == ["b/final", "final"]
    assert models(db) == ["b/final", "final"]


def test_new_content_is_a_new_revision_and_so_is_a_return(db, tmp_path):
    for example in ("base", "added-words", "base"):
        db.ingest(copy_example(example, tmp_path / f"v{db.generation}"), name="mine")
    assert [entry.verdict for entry in db.log("mine")] == ["reduced", "extended", None]
    middle = db.log("mine")[1].revision
    assert (len(db.token_bytes("mine")), len(db.token_bytes(f"mine@{middle[:6]}"))) == (512, 515)


def test_a_target_can_name_a_file_and_a_whole_name_matches_first(db, tmp_path):
    db.ingest(copy_example("no-spaces", tmp_path / "m"))
    assert (db.token_bytes("m")[1], db.token_bytes("m:tokenizer.model")[1]) == (b"<|start|>", b"<s>")
    db.ingest(copy_example("byte-level", tmp_path / "other"), name="m:tokenizer.model")
    assert len(db.token_bytes("m:tokenizer.model")) == 384
    with pytest.raises(TargetError, match=r"it has tokenizer\.json, tokenizer\.model"):
        db.token_bytes("m:vocab.txt")


@pytest.mark.parametrize("source", ["empty", "absent/path/here", "absent.json", "owner/model"])
def test_a_source_with_no_model_fails(db, tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    assert [failure.source for failure in db.ingest(source).failures] == [source]


@pytest.mark.skipif(sys.platform != "linux", reason="need Linux, where a name may be any bytes")
def test_a_loop_of_links_a_pipe_and_a_name_that_is_not_utf8(db, tmp_path):
    tree = tmp_path / "tree"
    copy_example("base", tree / os.fsdecode(b"caf\xe9"))
    (tree / "loop").symlink_to(tree)
    (tree / "piped").mkdir()
    os.mkfifo(tree / "piped" / "tokenizer.json")
    result = db.ingest(tree)
    assert (result.stored, [failure.reason for failure in result.failures]) == (["caf\\xe9"], ["unreadable"])


def test_every_revision_in_the_hub_cache(db, tmp_path, monkeypatch, links):
    repo = tmp_path / "cache" / "models--org--name"
    for commit, document in (("b" * 40, with_added(example_json(), "<new>")), ("a" * 40, example_json())):
        write(repo, {f"blobs/{commit}": document, "refs/main": "b" * 40})
        (repo / "snapshots" / commit).mkdir(parents=True)
        (repo / "snapshots" / commit / "tokenizer.json").symlink_to(f"../../blobs/{commit}")
    shutil.copytree(repo, tmp_path / "cache" / "datasets--org--data", symlinks=True)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
    db.ingest(hf_cache=True)
    assert db.rows("SELECT model, revision, vocab_size FROM models") == [
        {"model": "org/name", "revision": "b" * 40, "vocab_size": 385}
    ]
    assert column(db, "SELECT count(*) FROM revisions") == [2]


def test_an_ollama_store(db, tmp_path, monkeypatch):
    content = write_gguf(tmp_path / "m.gguf", ["a", "b"]).read_bytes()
    digest = hashlib.sha256(content).hexdigest()
    layer = {"mediaType": "application/vnd.ollama.image.model", "digest": f"sha256:{digest}"}
    files = {
        f"blobs/sha256-{digest}": content,
        "manifests/models.ollama.ai/library/tiny/8b": {"layers": [layer]},
        "manifests/models.ollama.ai/library/bad/1b": "{",
    }
    monkeypatch.setenv("OLLAMA_MODELS", str(write(tmp_path / "ollama", files)))
    result = db.ingest(ollama=True)
    assert (result.stored, [failure.source for failure in result.failures]) == (["tiny:8b"], ["bad:1b"])
    assert db.token_bytes("tiny:8b") == [b"a", b"b"]


def test_copies_are_stored_once(db, tmp_path):
    for number in range(20):
        write(tmp_path / "tree" / f"copy-{number}", example_files("base"))
    db.ingest(tmp_path / "tree")
    assert column(db, "SELECT count(*) FROM models") == [20]
    assert column(db, "SELECT count(*) FROM vocab_tokens") == [2 * 509]  # one for each of the two files


def test_deep_rules_are_recorded_and_can_be_added_without_the_files(db, tmp_path):
    folder = copy_example("base", tmp_path / "m")
    db.ingest(folder)
    ran = "SELECT is_deep FROM checks"
    assert column(db, ran) == [False]
    shutil.rmtree(folder)
    assert (db.recheck().stored, db.recheck(deep=True).stored, column(db, ran)) == ([], ["m"], [True])


def test_findings_of_older_rules_are_recomputed(db, tmp_path, monkeypatch):
    from vocabdb.store.save import Saver

    save = Saver.check
    with monkeypatch.context() as patch:
        patch.setattr(Saver, "check", lambda self, facts, *_: save(self, facts, (), (), 0, False))
        db.ingest(copy_example("no-spaces", tmp_path / "m"))
    assert column(db, "SELECT errors FROM models") == [0]
    db.recheck()
    assert column(db, "SELECT errors FROM models") == [2]
