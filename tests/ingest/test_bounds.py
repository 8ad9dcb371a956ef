"""Small files that would take a great deal of memory or time."""

import io
import pickle
import subprocess
import sys
import zipfile

import pytest

from tests.support import weights
from tests.support.builders import example_files, example_json, write
from tests.support.command import VOCABDB
from tests.support.mock_hub import Refusal


def replacing(source, target, syntax="String"):
    return {"type": "Replace", "pattern": {syntax: source}, "content": target}


def with_stages(section, *stages):
    key = {"normalizer": "normalizers", "decoder": "decoders"}[section]
    return {"tokenizer.json": example_json() | {section: {"type": "Sequence", key: stages}}}


def cap_memory():
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))


@pytest.mark.parametrize(
    "files",
    [
        with_stages("normalizer", *[replacing("e", "e" * 1000)] * 3),
        pytest.param(with_stages("normalizer", *[replacing(r"\w", "ab", "Regex")] * 40), marks=pytest.mark.slow),
        pytest.param(with_stages("normalizer", *[{"type": "ByteLevel"}] * 40), marks=pytest.mark.slow),
        pytest.param(with_stages("decoder", *[replacing("e", "e" * 1000)] * 3), marks=pytest.mark.slow),
    ],
    ids=["replace", "regex", "byte-level", "decoder"],
)
def test_stages_that_feed_each_other_are_refused(tmp_path, files):
    command = [*VOCABDB, "--offline", "encode", "the end", write(tmp_path / "model", files)]
    done = subprocess.run(
        command, capture_output=True, text=True, preexec_fn=cap_memory if sys.platform == "linux" else None
    )
    assert done.returncode == 2 and "past the limit of 1,000" in done.stderr


def test_many_stages_that_each_lengthen_a_little_are_taken(db, tmp_path):
    masks = [
        replacing(pattern, f" <{name}> ", "Regex")
        for name, pattern in {
            "URL": r"http\S+",
            "USER": r"@\w+",
            "NUM": r"\d+",
            "TAG": r"#\w+",
            "MAIL": r"\S+@\S+",
        }.items()
    ]
    folds = [replacing(chr(0xFB00 + i), "ffi") for i in range(200)]
    folder = write(tmp_path / "model", with_stages("normalizer", *masks, *folds))
    assert db.encoding(folder, "a 12").decoded == "a  <NUM> "


def checkpoint(content, method):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        archive.writestr("archive/data.pkl", content)
    return stream.getvalue()


def test_a_checkpoint_that_unpacks_a_thousandfold_is_refused(cli, tmp_path):
    bomb = checkpoint(b"\x80\x02" + pickle.NONE * (8 << 20) + pickle.STOP, zipfile.ZIP_DEFLATED)
    folder = write(tmp_path / "model", example_files("base") | {"pytorch_model.bin": bomb})
    ran = cli("check", folder)
    assert ran.code == 1 and "pytorch_model.bin" in ran.out and "past the limit" in " ".join(ran.out.split())
    assert "past the limit" in cli("weights", folder).err


def test_a_long_pickle_that_is_stored_plainly_is_no_fault(cli, tmp_path):
    content = checkpoint(pickle.dumps(["x" * 1000 + str(i) for i in range(5000)], 2), zipfile.ZIP_STORED)
    assert cli("check", write(tmp_path / "model", example_files("base") | {"pytorch_model.bin": content})).code == 0


def test_a_count_of_special_tokens_is_bounded(cli, tmp_path):
    config = {"pattern": ".", "default_num_special_tokens": 200_000, "default_vocab_size": 200_001, "version": "v3"}
    folder = write(tmp_path, {"tekken.json": {"config": config, "vocab": [{"rank": 0, "token_bytes": "YQ=="}]}})
    assert "past the limit" in cli("show", folder).err


@pytest.mark.parametrize("expires", [False, True])
def test_the_rows_of_a_hub_model_take_few_requests_to_the_resolver(hub, hub_db, expires):
    vocabulary = weights.words()
    files = {
        "tokenizer.json": weights.tokenizer_of(vocabulary),
        "model.safetensors": weights.as_safetensors(weights.trained(vocabulary)),
    }
    hub.push("org/model", files)
    hub.fail("^/cdn/.*safetensors", *[0, 0, 0, 0, Refusal(403)] * expires)
    assert hub_db.weights("org/model", verdict_only=True).verdict == "fits"
    assert hub.count("^/cdn/") > 20 and hub.count("/resolve/") <= 3 + expires
