"""What a publisher runs before a release."""

import csv
import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support import families
from tests.support.builders import with_added, write
from tests.support.families import configured, listing, without
from tests.support.faults import bos_and_eos, faults, with_json

ROOT = Path(__file__).parents[2]
FAULTS = faults()
CHAT = families.chat()


def swapped(files):
    model = files["tokenizer.json"]["model"]
    vocab = model["vocab"]
    return with_json(files, model=model | {"vocab": vocab | {"a": vocab["b"], "b": vocab["a"]}})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "severity", "words"),
    [
        (swapped(CHAT), "error", "is now"),
        (bos_and_eos(CHAT, "<|endoftext|>", "A"), "error", "Around a text"),
        (with_json(CHAT, normalizer={"type": "Lowercase"}), "error", "does not cut text"),
        (configured(CHAT, chat_template=None), "warning", "has none"),
    ],
)
def test_an_accident_is_found_against_the_base_and_undone(db, tmp_path, files, severity, words):
    base, tuned = write(tmp_path / "base", CHAT), write(tmp_path / "tuned", files)
    (found,) = db.check(tuned, against=base, select=["differs-from-base"])
    assert found.severity == severity and words in found.message
    assert db.fix(tuned, tmp_path / "copy", trust=base).is_done
    assert db.diff(base, tmp_path / "copy").behaviour_verdict == "same"


def extended():
    document = with_added(CHAT["tokenizer.json"], "<tool>", special=True)
    files = without(CHAT, "config.json") | {"tokenizer.json": document}
    return configured(files, added_tokens_decoder=listing(document))


def test_added_tokens_are_no_accident(cli, tmp_path):
    base, tuned = write(tmp_path / "base", CHAT), write(tmp_path / "tuned", extended())
    assert cli("check", tuned, "--against", base, "--fail-on", "warning").code == 0


def test_the_map_has_a_row_for_each_id(cli, tmp_path):
    base, tuned = write(tmp_path / "base", CHAT), write(tmp_path / "tuned", swapped(extended()))
    cli("diff", base, tuned, "--map", tmp_path / "map.csv")
    rows = [
        tuple(row.values()) for row in csv.DictReader((tmp_path / "map.csv").read_text(encoding="utf-8").splitlines())
    ]
    a, b = (str(CHAT["tokenizer.json"]["model"]["vocab"][letter]) for letter in "ab")
    size = CHAT["config.json"]["vocab_size"]
    assert [row[0] for row in rows] == [*map(str, range(size)), ""]
    changed = [
        (a, b, "a", "moved", "61"),
        (b, a, "b", "moved", "62"),
        ("", str(size), "<tool>", "added", b"<tool>".hex()),
    ]
    assert [row[:5] for row in rows if row[0] != row[1]] == changed


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_only_what_the_baseline_lacks_fails(cli, tmp_path, encoding):
    folder, baseline = write(tmp_path / "model", FAULTS["stop omitted"].faulty), tmp_path / "known.json"
    baseline.write_text(cli("check", folder, "--format", "json").out, encoding)
    gate = ("check", folder, "--fail-on", "warning", "--format", "json")
    assert (cli(*gate).code, cli(*gate, "--baseline", baseline).code) == (1, 0)
    write(folder, {"tokenizer.json": FAULTS["dropout"].faulty["tokenizer.json"]})
    ran = cli(*gate, "--baseline", baseline)
    assert (ran.code, [found["rule"] for found in ran.json]) == (1, ["saved-dropout"])


@pytest.mark.parametrize("content", ["{", '[{"model": 1}]', "[" * 100_000])
def test_a_bad_baseline_is_named(cli, tmp_path, content):
    write(tmp_path, {"known.json": content})
    ran = cli("check", write(tmp_path / "model", CHAT), "--baseline", tmp_path / "known.json")
    assert ran.code == 2 and "known.json is not the JSON of a check" in ran.err


def test_settings_are_defaults_that_options_override(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "model", FAULTS["stop omitted"].faulty))
    write(tmp_path, {"pyproject.toml": '[tool.vocabdb]\nfail-on = "warning"'})
    assert (cli("check", ".").code, cli("check", ".", "--fail-on", "error").code) == (1, 0)
    write(tmp_path, {"pyproject.toml": '[tool.vocabdb]\nwith = ["./program"]'})
    ran = cli("check", ".")
    assert ran.code == 2 and "has no setting with" in ran.err


@pytest.mark.parametrize(
    ("name", "file", "key"),
    [
        ("dropout", "tokenizer.json", "dropout"),
        ("stop omitted", "generation_config.json", "eos_token_id"),
        ("key is a method", "tokenizer_config.json", "add_special_tokens"),
        ("template does not parse", "tokenizer_config.json", "chat_template"),
    ],
)
def test_an_annotation_points_at_the_key(cli, tmp_path, monkeypatch, name, file, key):
    write(tmp_path / "model", {each: json.dumps(content, indent=2) for each, content in FAULTS[name].faulty.items()})
    monkeypatch.chdir(tmp_path)
    printed = cli("check", "model", "--select", FAULTS[name].rule, "--format", "github").out
    path, line = re.search(r"file=([^,]+),line=(\d+)", printed).groups()
    assert path == f"model/{file}" and f'"{key}"' in Path(path).read_text().split("\n")[int(line) - 1]


@pytest.mark.parametrize(("twin", "code"), [("healthy", 0), ("faulty", 1)])
def test_the_hooks_command_fails_on_an_error(cli, tmp_path, monkeypatch, twin, code):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_bytes())
    files = getattr(FAULTS["key is a method"], twin)
    monkeypatch.chdir(write(tmp_path / "model", files))
    assert all(re.search(hook["files"], name) for name in files) and not re.search(hook["files"], "README.md")
    assert cli(*shlex.split(hook["entry"])[1:], *hook["args"]).code == code


@pytest.mark.parametrize("page", ["docs/recipes.md", "docs/nightly.md", ".github/workflows/tests.yml"])
def test_actionlint_accepts_the_recipe(page):
    if not os.environ.get("VOCABDB_ACTIONLINT"):
        pytest.skip("need VOCABDB_ACTIONLINT")
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL) or [text]
    (recipe,) = (block for block in blocks if "jobs:" in block)
    done = subprocess.run([os.environ["VOCABDB_ACTIONLINT"], "-"], input=recipe, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_a_baseline_can_be_renewed_in_place(cli, tmp_path):
    folder, baseline = write(tmp_path / "model", FAULTS["stop omitted"].faulty), tmp_path / "known.json"
    cli("check", folder, "--output", baseline)
    known = json.loads(baseline.read_bytes())
    cli("check", folder, "--baseline", baseline, "--output", baseline)
    assert json.loads(baseline.read_bytes()) == known != []
