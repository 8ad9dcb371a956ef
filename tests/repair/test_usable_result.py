"""What `fix` leaves on disk: in place, or as a copy that has all its parts and is no more open than its source."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest

from tests.rules.injections import TRUNCATION
from tests.support import families
from tests.support.builders import (
    contents_of,
    copy_example,
    example_files,
    example_json,
    needs_posix,
    tensors_of,
    write,
)
from tests.support.mock_hub import Blob
from vocabdb.errors import SourceError
from vocabdb_data import EXAMPLES

TRUNCATING = {"tokenizer.json": example_json() | {"truncation": TRUNCATION}}
TWO_FAULTS = families.configured(
    example_files("base") | {"tokenizer_config.json": {}}, tokenizer_class="TokenizersBackendd"
) | {"tokenizer.json": example_json("base") | {"truncation": TRUNCATION}}
POOLING = {
    "modules.json": [{"path": ""}, {"path": "1_Pooling"}, {"path": "2_Dense"}],
    "1_Pooling/config.json": {"a": 1},
    "2_Dense/model.safetensors": b"dense",
}


def mode_of(path):
    return path.stat().st_mode & 0o777


def test_in_place_keeps_the_weights_and_names_a_backup(cli, tmp_path):
    folder = write(copy_example("no-spaces", tmp_path / "m"), {"weights.onnx": b"weights"})
    (folder / "tokenizer.json").chmod(0o640)
    mode = mode_of(folder / "tokenizer.json")
    before = contents_of(folder)
    ran = cli("fix", folder, "--in-place", "--trust", "tokenizer.model", "-f", "json")
    assert ran.code == 0 and ran.json["changed"] and cli("check", folder).code == 0
    assert contents_of(Path(ran.json["backup"])) == {name: before[name] for name in ran.json["changed"]}
    assert (folder / "weights.onnx").read_bytes() == b"weights" and mode_of(folder / "tokenizer.json") == mode
    again = cli("fix", folder, "--in-place", "-f", "json")
    assert (again.code, again.json["backup"], again.json["is_written"]) == (0, None, False)


def test_in_place_is_all_or_nothing(db, tmp_path, monkeypatch):
    folder = write(tmp_path / "m", TWO_FAULTS)
    before, real = contents_of(folder), os.replace

    def fail_on_second(source, target):
        if Path(target) == folder / "tokenizer.json" and ".part" in str(source):
            raise OSError(5, "Input/output error")
        real(source, target)

    assert len(db.fix(folder, in_place=True, dry_run=True).changed) == 2
    monkeypatch.setattr(os, "replace", fail_on_second)
    with pytest.raises(OSError, match="Input/output"):
        db.fix(folder, in_place=True)
    assert {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()} == before


def test_in_place_does_not_write_through_a_link(db, tmp_path, links):
    shared = write(tmp_path / "shared", TRUNCATING)
    before = contents_of(shared)
    (tmp_path / "m").mkdir()
    (tmp_path / "m" / "tokenizer.json").symlink_to("../shared/tokenizer.json")
    result = db.fix(tmp_path / "m", in_place=True)
    assert contents_of(shared) == before == contents_of(Path(result.backup))


def test_in_place_refuses_the_cache_and_stored_names(cli, demo_db, tmp_path):
    cached = write(tmp_path / "hub" / "models--org--m" / "snapshots" / "abc", TRUNCATING)
    assert "Hub's cache" in cli("fix", cached, "--in-place").err
    assert "stored name" in cli("fix", "example/base", "--in-place", db=demo_db).err
    assert cli("fix", cached, "--in-place", "--into", tmp_path / "x").code == 2


@needs_posix("file modes")
def test_a_copy_has_the_parts_and_the_modes_of_its_source(db, tmp_path):
    extras = {".env": "KEY=1", "run.sh": "true", "__init__.py": "", "checkpoint-5/tokenizer.json": example_json()}
    folder = write(tmp_path / "m", TRUNCATING | POOLING | extras)
    modes = {".env": 0o600, "run.sh": 0o755, "tokenizer.json": 0o600, "1_Pooling": 0o700, "": 0o750}
    for name, mode in modes.items():
        (folder / name).chmod(mode)
    (folder / "notes.txt").symlink_to(write(tmp_path / "home", {"key": "secret"}) / "key")
    (folder / "checkpoint-5" / "tokenizer.json").rename(folder / "checkpoint-5" / "optimizer.pt")
    result = db.fix(folder, copy := tmp_path / "copy")
    assert result.skipped == ["checkpoint-5/", "notes.txt"] and (copy / "__init__.py").exists()
    assert (copy / "2_Dense" / "model.safetensors").read_bytes() == b"dense"
    assert {name: mode_of(copy / name) for name in modes} == modes


def split_gguf(folder):
    """Two shards, whose tokenizer has a `pre` that llama.cpp lacks."""
    whole = families.converted(families.chat(), folder.with_name(f"{folder.name}-whole.gguf"), pre="")
    folder.mkdir(exist_ok=True)
    writer = gguf.GGUFWriter(folder / "m.gguf", "llama", split_max_tensors=1)
    for name, field in gguf.GGUFReader(whole).fields.items():
        if name.startswith("tokenizer."):
            writer.add_key_value(name, field.contents(), field.types[0], sub_type=field.types[-1])
    for name in ("output_norm.weight", "blk.0.attn_norm.weight"):
        writer.add_tensor(name, np.arange(4096, dtype=np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return folder / "m-00001-of-00002.gguf", folder / "m-00002-of-00002.gguf"


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_copy_has_every_shard(hub, hub_db, tmp_path, monkeypatch, is_remote):
    first, second = split_gguf(tmp_path / "m")
    hub.push("org/m", contents_of(first.parent))
    monkeypatch.setattr("vocabdb_ingest.sources.hub.file._CHUNK_BYTES", 5000, raising=False)
    result = hub_db.fix(
        "org/m" if is_remote else first, tmp_path / "copy", trust=write(tmp_path / "source", families.chat())
    )
    assert result.changed == [first.name] and tensors_of(tmp_path / "copy" / first.name) == tensors_of(first)
    assert (tmp_path / "copy" / second.name).read_bytes() == second.read_bytes()


@pytest.mark.parametrize("harm", ["first", "second", "absent"])
def test_a_gguf_that_is_cut_off_is_an_error(db, tmp_path, harm):
    first, second = split_gguf(tmp_path)
    assert db.check(first, select=["stub-file"]) == []
    harmed = first if harm == "first" else second
    harmed.unlink() if harm == "absent" else harmed.write_bytes(harmed.read_bytes()[:-1])
    for target in (first, tmp_path):
        assert [(f.severity, f.evidence["file"]) for f in db.check(target, select=["stub-file"])] == [
            ("error", harmed.name)
        ]


@pytest.mark.slow
def test_a_hub_gguf_may_be_larger_than_any_header(hub, hub_db, tmp_path):
    file = families.converted(families.chat(), tmp_path / "m.gguf", pre="", rows=903)
    hub.push("org/m", {"m.gguf": file.read_bytes() + bytes(130 << 20)})
    assert hub_db.fix("org/m", tmp_path / "copy").is_written
    assert (tmp_path / "copy" / "m.gguf").stat().st_size > 130 << 20


def test_files_from_the_hub_are_whole_and_checked(hub, hub_db, tmp_path):
    hub.push("org/m", TRUNCATING | POOLING | {"README.md": "true"})
    assert (
        hub_db.fix("org/m", tmp_path / "copy").is_written and (tmp_path / "copy" / "1_Pooling" / "config.json").exists()
    )
    hub.blobs[Blob(b"true").sha256] = Blob(b"fake")
    with pytest.raises(SourceError, match="wrong hash"):
        hub_db.fix("org/m", tmp_path / "second")
    assert not (tmp_path / "second").exists()


_ENDS_WHILE_WRITING = """
import os, signal, sys
from vocabdb.cli import main
def sync(descriptor):
    if os.readlink(f"/proc/self/fd/{descriptor}").startswith(sys.argv[1]):
        signal.raise_signal(signal.SIGTERM)
os.fsync = sync
main(sys.argv[2:])
"""


@needs_posix("signals")
def test_sigterm_leaves_no_part(tmp_path):
    (out := tmp_path / "out").mkdir()
    arguments = ["--offline", "fix", write(tmp_path / "m", TRUNCATING), "--into", out / "copy"]
    assert subprocess.run([sys.executable, "-c", _ENDS_WHILE_WRITING, out, *arguments]).returncode == -signal.SIGTERM
    assert list(out.iterdir()) == []


@pytest.mark.parametrize("command", [["fix"], ["convert", "--to", "tokenizer.json"]])
def test_old_side_files_in_the_destination_are_not_confirmed(cli, tmp_path, command):
    into = write(
        tmp_path / "into", {"added_tokens.json": {"<old>": 5}, "generation_config.json": {"eos_token_id": 9000}}
    )
    ran = cli(*command, EXAMPLES / "base", "--into", into)
    assert ran.code == 2 and "added_tokens.json" in ran.err and len(contents_of(into)) == 2
    beside = write(tmp_path / "beside", {"generation_config.json": {"eos_token_id": 2}, "README.md": "mine"})
    assert cli(*command, EXAMPLES / "base", "--into", beside).code == 0 == cli("check", beside).code
    assert json.loads((beside / "generation_config.json").read_text()) == {"eos_token_id": 2}


def test_a_folder_with_checkpoints_is_its_own_model(db, tmp_path):
    files = example_files("base") | TRUNCATING
    folder = write(tmp_path / "model", files | {f"checkpoint-1/{name}": content for name, content in files.items()})
    assert db.fix(folder, in_place=True, select=["saved-truncation"]).changed == ["tokenizer.json"]
    left = [json.loads((each / "tokenizer.json").read_text()) for each in (folder, folder / "checkpoint-1")]
    assert [document["truncation"] for document in left] == [None, TRUNCATION]


def test_a_named_file_is_copied_with_the_parts_that_its_configs_name(db, tmp_path):
    folder = write(tmp_path / "model", example_files("base") | TRUNCATING | POOLING)
    db.fix(folder / "tokenizer.json", tmp_path / "copy", select=["saved-truncation"])
    assert (tmp_path / "copy/1_Pooling/config.json").exists()


@needs_posix("file modes")
def test_files_of_a_closed_folder_stay_closed_in_an_open_one(db, tmp_path):
    folder = write(tmp_path / "model", example_files("base") | TRUNCATING)
    folder.chmod(0o700)
    (tmp_path / "open").mkdir(0o755)
    db.fix(folder, tmp_path / "open", select=["saved-truncation"])
    assert (tmp_path / "open/tokenizer.json").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("cls", "has_types"), [("BertTokenizer", True), ("DistilBertTokenizer", False)])
def test_a_converted_model_keeps_the_inputs_of_its_class(db, tmp_path, cls, has_types):
    folder = write(tmp_path / "model", families.configured(families.bert(), tokenizer_class=cls))
    db.convert(folder, "tokenizer.json", tmp_path / "copy")
    config = json.loads((tmp_path / "copy/tokenizer_config.json").read_text())
    assert ("token_type_ids" in config["model_input_names"], config["padding_side"]) == (has_types, "right")


def test_a_stop_id_that_a_gguf_has_no_room_for_is_named(db, tmp_path):
    files = families.chat() | {"generation_config.json": {"eos_token_id": [5, 6, 7]}}
    result = db.convert(write(tmp_path / "model", files), "gguf", tmp_path / "copy")
    assert any(note.startswith("llama.cpp will not stop at 7:") for note in result.notes)
