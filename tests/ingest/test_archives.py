"""A .zip or .whl on disk, as a source and as a target."""

import random
import stat
import struct
import tracemalloc
import zipfile

import pytest

from tests.support.builders import contents_of, example_files, rank_file, safetensors_bytes, tuples, write
from tests.support.mock_index import write_zip
from vocabdb.errors import InputError
from vocabdb_ingest import limits, members_of

BASE = example_files("base")
JSON = example_files("byte-level")["tokenizer.json"]


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def declaring(path, size):
    """Make the archive's list give its only member another size."""
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 24, size)
    path.write_bytes(content)
    return path


def test_an_archive_gives_what_its_unpacked_tree_does(db, tmp_path):
    files = under("a", BASE) | {"a/model.safetensors": safetensors_bytes(520), "b/c/ranks.dat": rank_file()}
    files |= {"tokenizer.json": JSON, "__MACOSX/a/vocab.txt": "x", ".git/tokenizer.json": JSON, "a/code.py": "1 / 0"}
    archive = write_zip(tmp_path / "models.zip", files)
    result = db.ingest(archive)
    assert (result.stored, result.failures) == (["models", "a", "b/c"], [])
    assert tuples(db, "SELECT source, embedding_rows FROM models WHERE model = 'a'") == [("archive", 520)]
    assert db.ingest(archive, write(tmp_path / "models", files)).skipped == ["models", "a", "b/c"] * 2


def test_names_written_on_windows_or_from_a_dot_are_paths(db, tmp_path):
    files = {"a\\b\\tokenizer.json": JSON, "./c/": "", "./c/tokenizer.json": JSON}
    assert db.ingest(write_zip(tmp_path / "m.ZIP", files), name="mine").stored == ["mine/a/b", "mine/c"]


def test_two_archives_keep_their_models_apart_and_a_changed_one_adds_a_revision(db, tmp_path):
    db.ingest(write_zip(tmp_path / "one.zip", {"final/tokenizer.json": JSON}))
    assert db.ingest(write_zip(tmp_path / "two.zip", under("final", BASE))).stored == ["two.zip/final"]
    assert db.ingest(write_zip(tmp_path / "one.zip", under("final", example_files("no-spaces")))).stored == ["final"]
    assert len(db.rows("FROM revisions WHERE model = 'final'")) == 2


def test_an_archive_is_a_target_and_is_never_changed(cli, tmp_path):
    archive = write_zip(tmp_path / "in" / "m.zip", under("m", example_files("no-spaces")))
    before = contents_of(archive.parent)
    assert "leading-space-mismatch" in cli("check", archive).out
    assert cli("fix", archive, "--in-place", "--trust", "tokenizer.model").code == 2
    cli("ingest", archive)
    assert cli("fix", "m", "--into", tmp_path / "fixed", "--trust", "tokenizer.model").code == 0
    assert (cli("check", tmp_path / "fixed").code, contents_of(archive.parent)) == (0, before)
    archive.unlink()
    assert "no longer has them" in cli("fix", "m", "--into", tmp_path / "again", "--trust", "tokenizer.model").err


def test_one_of_several_models_in_an_archive_is_named_by_its_path(cli, db, tmp_path):
    files = under("a", BASE) | {"b/one.tiktoken": rank_file(), "b/two.tiktoken": rank_file(extra=())}
    archive = write_zip(tmp_path / "m.zip", files)
    assert str(archive / "b" / "one.tiktoken") in cli("show", archive).err
    assert [len(db.token_bytes(archive / path)) for path in ("a", "b/one.tiktoken", "b/two.tiktoken")] == [
        512,
        258,
        256,
    ]
    assert "holds no tokenizer file" in cli("show", archive / "c").err


@pytest.mark.parametrize("name", ["../tokenizer.json", "a/../../x", "/tokenizer.json", "C:/x", "a\\..\\..\\x"])
def test_a_name_that_leads_outside_refuses_the_archive(cli, tmp_path, name):
    archive = write_zip(tmp_path / "m.zip", {"tokenizer.json": JSON, name: JSON})
    for command in ("ingest", "show"):
        ran = cli(command, archive)
        assert (ran.code, f"{archive}: the member" in ran.err, "leads out of the archive" in ran.err) == (2, True, True)


def test_a_name_given_twice_refuses_the_archive(db, tmp_path):
    [failure] = db.ingest(write_zip(tmp_path / "m.zip", {"vocab.txt": "a", "./vocab.txt": "b"})).failures
    assert "holds 'vocab.txt' twice" in failure.message


def test_a_link_or_an_unbounded_method_fails_alone(db, tmp_path):
    link = zipfile.ZipInfo("link/tokenizer.json")
    link.external_attr = stat.S_IFLNK << 16
    packed = zipfile.ZipInfo("bzip/tokenizer.json")
    packed.compress_type = zipfile.ZIP_BZIP2
    outside = write(tmp_path, {"outside.json": JSON}) / "outside.json"
    result = db.ingest(write_zip(tmp_path / "m.zip", {link: str(outside), packed: JSON, "good/tokenizer.json": JSON}))
    assert result.stored == ["good"]
    assert [str(failure).removeprefix(str(tmp_path))[1:].replace("\\", "/")[:54] for failure in result.failures] == [
        "m.zip/bzip/tokenizer.json: this file is compressed by ",
        "m.zip/link/tokenizer.json: this is a link, which is no",
    ]


@pytest.mark.parametrize(
    ("size", "subject"), [(limits.FILE_BYTES.maximum + 1, "a vocabulary file"), ((1 << 30) + 1, "it is unpacked")]
)
def test_a_declared_size_past_a_limit_is_refused(db, tmp_path, size, subject):
    [failure] = db.ingest(declaring(write_zip(tmp_path / "m.zip", {"tokenizer.json": JSON}), size)).failures
    assert (failure.reason, f"{subject} is {size:,}" in failure.message) == ("over-limit", True)


def test_a_member_that_understates_its_size_is_not_inflated(tmp_path):
    [member] = members_of(declaring(write_zip(tmp_path / "m.zip", {"vocab.txt": bytes(50 << 20)}), 100))
    tracemalloc.start()
    with pytest.raises(InputError, match="damaged"):
        member.read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 << 20


@pytest.mark.parametrize(
    ("count", "length", "subject"), [(50_001, 5, "number of members"), (300, 60_000, "list of members")]
)
def test_too_many_members_are_refused(db, tmp_path, count, length, subject):
    archive = write_zip(tmp_path / "m.zip", {f"{n:0{length}}": "" for n in range(count)}, zipfile.ZIP_STORED)
    [failure] = db.ingest(archive).failures
    assert (failure.reason, subject in failure.message) == ("over-limit", True)


def test_a_damaged_archive_is_read_right_or_refused(tmp_path):
    content = write_zip(tmp_path / "m.zip", {"é/ranks": rank_file()[:200]}).read_bytes()
    chance = random.Random(0)
    variants = [content[:length] for length in range(0, len(content), 7)]
    variants += [content[:at] + chance.randbytes(1) + content[at + 1 :] for at in range(len(content)) for _ in "123"]
    refused = 0
    for number, variant in enumerate(variants):
        try:
            path = write(tmp_path, {f"{number}.zip": variant}) / f"{number}.zip"
            assert [member.read().decode() for member in members_of(path)] in ([], [rank_file()[:200]])
        except InputError as error:
            assert "; " in error.message
            refused += 1
    assert refused > len(variants) / 2


def test_an_empty_a_false_and_a_missing_archive_are_named(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"page.whl": "<html>"}))
    write_zip(tmp_path / "empty.zip", {})
    ran = cli("ingest", "page.whl", "empty.zip", "absent.whl", "-f", "json")
    assert {each["source"]: each["reason"] for each in ran.json[0]["failures"]} == {
        "page.whl": "malformed",
        "empty.zip": "no-tokenizer",
        "absent.whl": "not-found",
    }
