"""The view `readers` against the real readers, on the corpus and the folders beside it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from tokenizers import Tokenizer

import vocabdb
from tests.support.sampling import sampled
from vocabdb.loaders.readers import CONVERTER, SLOW

_CORPUS = Path(os.environ.get("VOCABDB_CORPUS", "no corpus")).resolve()
_REAL = sorted(path for root in (_CORPUS, _CORPUS.with_name("wild")) for path in root.glob("*") if path.is_dir())
_CASES = ("wordpiece-without-model-type", "embedder-without-tokenizer-json", "first-merge-lost", "layer-types")
# It reads these, and gives other ids: it takes NFKC for any character map, and 2 does not normalize added tokens.
_CUT_OTHERWISE_IN_JS = ("ort-nmt", "ft-yi-01")
_ALWAYS = ("llama2", "olmo-fixture-new", "phi3-mini")  # so that any sample has both answers for each reader
_HERE = Path(__file__).parent
_TEXT = "Unbelievably, the tokenizers disagreed"


def required(name):
    return os.environ.get(name) or pytest.skip(f"need {name}")


@pytest.fixture(scope="module")
def statuses(tmp_path_factory):
    """Each reader's status by folder, without the unknown ones."""
    required("VOCABDB_CORPUS")
    cases = [path for name in _CASES for path in (_CORPUS.parent / "field-cases" / name).glob("*/")]
    found = {}
    with vocabdb.connect(tmp_path_factory.mktemp("db"), offline=True) as db:
        for folder in [*sampled(_REAL, 10), *(_CORPUS / name for name in _ALWAYS), *cases]:
            (result,) = db.check_each(folder, select=["stub-file"])
            for row in result.summary.readers if result.summary else ():
                if row["status"] != "unknown":
                    found.setdefault(row["reader"], {})[str(folder)] = row["status"]
    return found


def last_line(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=True, **options)
    return json.loads(done.stdout.splitlines()[-1])


def assert_agreement(ours, is_read):
    assert ours == {folder: "reads" if is_read[folder] else "fails" for folder in ours}
    assert {*ours.values()} == {"reads", "fails"}


def test_the_slow_classes(statuses, releases):
    command = [releases[4].python, _HERE / "readers_program.py", "slow", *statuses[SLOW]]
    errors = last_line(command, env=os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONPATH": ""}, input="")
    assert_agreement(statuses[SLOW], {folder: error is None for folder, error in errors.items()})


def test_the_converter_of_llama_cpp(statuses):
    python, checkout = required("VOCABDB_CONVERTER").split(os.pathsep)
    path = os.pathsep.join([checkout, f"{checkout}/gguf-py"])
    command = [python, _HERE / "readers_program.py", "converter", *statuses[CONVERTER]]
    errors = last_line(command, env=os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONPATH": path}, input="")
    assert_agreement(statuses[CONVERTER], {folder: error is None for folder, error in errors.items()})


@pytest.mark.parametrize("release", ["2", "4"])
def test_transformers_js(statuses, release):
    bundle = required("VOCABDB_TRANSFORMERS_JS").split(os.pathsep)[release == "4"]
    ours = statuses[f"transformers.js {release}"]
    ours = {folder: status for folder, status in ours.items() if Path(folder).name not in _CUT_OTHERWISE_IN_JS}
    ids = last_line(["node", _HERE / "readers_program.mjs", bundle, _TEXT, *ours])

    def has_the_files_ids(folder):
        wanted = Tokenizer.from_file(f"{folder}/tokenizer.json")
        wanted.no_padding()
        known = [each for each in ids[folder] if each is not None]  # tokenizers drops what has no id
        return known == wanted.encode(_TEXT, add_special_tokens=False).ids

    assert_agreement(ours, {folder: ids[folder] is not None and has_the_files_ids(folder) for folder in ours})


@pytest.mark.parametrize("release", ["0.13.3", "0.15.2", "0.19.1"])
def test_old_releases_of_tokenizers(statuses, release):
    """Where a release silently ignores a field, it fails by our word, though one sentence need not show it."""
    packages = Path(required("VOCABDB_OLD_TOKENIZERS"), release)
    ours = statuses[f"tokenizers {release[:4]}"]
    files = {f"{folder}/tokenizer.json": [_TEXT] for folder in ours if Path(folder, "tokenizer.json").exists()}
    command = [sys.executable, "-S", "-P", _HERE.parent / "rules" / "encode_with_release.py"]
    outcomes = last_line(command, env=os.environ | {"PYTHONPATH": str(packages)}, input=json.dumps(files))["outcomes"]
    for file, outcome in outcomes.items():
        if ours[str(Path(file).parent)] == "reads":
            assert outcome == [Tokenizer.from_file(file).encode(_TEXT).ids], file
    refused = {str(Path(file).parent) for file, outcome in outcomes.items() if isinstance(outcome, str)}
    assert {ours[folder] for folder in refused} == {"fails"}
