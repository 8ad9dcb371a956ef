"""Each `fix` line that `check` prints writes a copy that repairs something, and both real releases find no harm."""

import json
import shlex
import shutil
from types import SimpleNamespace

import pytest

from tests.loaders.judges import OBSERVED, observed_pair
from tests.loaders.test_real_folders import FOLDERS, each
from tests.support import families
from tests.support.builders import example_files, example_json, write
from tests.support.families import configured
from tests.support.sampling import sampled
from vocabdb.check.rules import rule_named
from vocabdb.repair import harm
from vocabdb_data.probes import everyday

_SHARED = FOLDERS[0].parents[1] if FOLDERS else None
CASES = [path for path in sorted(_SHARED.glob("*-cases/*/*")) if path.is_dir()] if _SHARED else []
TRUNCATION = {"direction": "Right", "max_length": 8, "strategy": "LongestFirst", "stride": 0}
# What is bound to change with an aspect.
_FOLLOWING = {"ids": ("pair", "chat"), "bos-eos": ("pair", "chat"), "special-ids": ("chat",)}


def printed_commands(cli, folder, *options):
    lines = cli("check", folder, *options).out.splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith("  vocabdb fix ")]


def harms(judge, releases, folder, copy, rules):
    before, after = observed_pair((judge, folder), (judge, copy), list(everyday()[::4]))
    if "refusal" in before or "refusal" in after:
        return [after["refusal"]] if "refusal" not in before else []
    if "does-not-load" in rules and before["class"] == "TokenizersBackend" != after["class"]:
        return []  # it had fallen back from a misspelt class
    named = {aspect for rule in rules for aspect in rule_named(rule).repairs}
    allowed = named | {other for aspect in named for other in _FOLLOWING.get(aspect, ())}
    found = [aspect for aspect in OBSERVED if before[aspect] != after[aspect] and aspect not in allowed]
    if "padding" in found and after["padding"] in [observed(each, folder).get("padding") for each in releases.values()]:
        found.remove("padding")  # the releases padded the original on two sides, and one file cannot keep both
    if "pair" not in named and "error" not in (before["pair"], after["pair"]):
        found += ["inputs"] * (before["pair"].keys() != after["pair"].keys())
    return found


@each([*sampled(FOLDERS, 5), *sampled(CASES, 12)])
def test_each_printed_command_repairs_and_does_no_harm(corpus, cli, releases, path, tmp_path, record_property):
    for command in [*printed_commands(cli, path), *printed_commands(cli, path, "--for", releases[5].library)]:
        command[command.index("--into") + 1] = copy = tmp_path / "copy"
        result = cli(*command, "-f", "json").json
        assert (result["is_written"], bool(result["repaired"])) == (True, True), (command, result["failures"])
        rules = [found["rule"] for found in result["repaired"]]
        assert [harms(releases[major], releases, path, copy, rules) for major in (4, 5)] == [[], []]
        record_property("printed commands", "confirmed")
        shutil.rmtree(copy)


@pytest.fixture
def repaired(corpus, cli, tmp_path):
    """`repaired(name)` runs the first command that `check` prints for a field case, and returns both folders."""

    def run(name):
        folder = corpus.parent / "field-cases" / name / "faulty"
        command = printed_commands(cli, folder)[0]
        command[command.index("--into") + 1] = tmp_path / "copy"
        assert cli(*command).code == 0
        return folder, tmp_path / "copy"

    return run


def observed(judge, folder, *texts):
    return judge.ask(folder=folder, texts=texts or ["a"], aspects=True)


def test_whisper_keeps_its_class_and_gets_its_language(repaired, releases):
    _, copy = repaired("whisper-language")
    for judge in releases.values():
        found = observed(judge, copy)
        assert (found["class"].removesuffix("Fast"), found["bos-eos"][0]) == ("WhisperTokenizer", [258, 260, 262, 266])


def test_a_pair_keeps_its_type_ids(repaired, releases):
    folder, copy = repaired("albert-pairs")
    assert "token_type_ids" in observed(releases[4], copy)["pair"]
    for judge in releases.values():
        assert observed(judge, copy)["pair"] == observed(judge, folder)["pair"]


def test_a_stale_post_processor_takes_its_ids_from_the_vocabulary(repaired, releases):
    _, copy = repaired("stale-post-processor")
    assert [observed(judge, copy)["bos-eos"] for judge in releases.values()] == [[[2], [3]]] * 2


def test_blank_special_tokens_get_their_names_back(repaired, releases):
    _, copy = repaired("blank-special-tokens-old-llama")
    assert [observed(judge, copy)["special-ids"][0][:3] for judge in releases.values()] == [[1, 2, 0]] * 2


def test_an_unknown_token_that_exists_is_wired(repaired, releases):
    folder, copy = repaired("unk-not-wired")
    for judge in releases.values():
        before, after = observed(judge, folder, "é"), observed(judge, copy, "é")
        assert (before["ids"], after["ids"]) == ([[]], [[after["special-ids"][0][2]]])


@pytest.mark.parametrize("name", ["marian-stray-json", "clip-pipeline"])
def test_no_command_is_printed_that_follows_a_wrong_file_or_does_nothing(corpus, cli, name):
    assert printed_commands(cli, corpus.parent / "field-cases" / name / "faulty") == []


def test_both_vocabulary_files_of_yi_are_offered(corpus, cli):
    commands = printed_commands(cli, corpus / "ft-yi-01")
    assert sorted(command[-1] for command in commands) == ["tokenizer.json", "tokenizer.model"]


def test_an_eos_after_a_word_is_still_matched_once_the_class_is_gone(corpus, db, releases, tmp_path):
    folder = shutil.copytree(corpus / "ft-phi3-02", tmp_path / "m", copy_function=shutil.copyfile)
    options = json.loads((folder / "tokenizer_config.json").read_bytes())
    for token in options["added_tokens_decoder"].values():
        token["normalized"] = True
    write(folder, {"tokenizer_config.json": options})
    assert db.fix(folder, tmp_path / "copy", trust="tokenizer.model").is_written
    for judge in releases.values():
        found = observed(judge, tmp_path / "copy", f"The end.{options['eos_token']}")
        assert found["ids"][0][-1] == found["special-ids"][0][1]


def test_a_repair_with_a_side_effect_writes_nothing(db, tmp_path, monkeypatch):
    files = example_files("base") | {"tokenizer.json": example_json("base") | {"truncation": TRUNCATION}}
    monkeypatch.setattr(harm, "rule_named", lambda _: SimpleNamespace(repairs=()))
    result = db.fix(write(tmp_path / "m", files), tmp_path / "copy")
    assert ("would also change padding" in result.failures[0], (tmp_path / "copy").exists()) == (True, False)


def test_a_restored_leading_space_hides_no_special_token(corpus, db, releases, tmp_path):
    folder = shutil.copytree(corpus / "llama2", tmp_path / "m", copy_function=shutil.copyfile)
    document = json.loads((folder / "tokenizer.json").read_bytes())
    write(folder, {"tokenizer.json": document | {"normalizer": document["normalizer"]["normalizers"][1]}})
    assert db.fix(folder, tmp_path / "copy", trust="tokenizer.model").is_written
    assert [judge.ids(tmp_path / "copy", "it</s>") for judge in releases.values()] == [[372, 2]] * 2


def test_a_misspelt_bert_class_gets_its_type_ids_back(db, releases, tmp_path):
    folder = write(tmp_path / "m", configured(families.bert(), tokenizer_class="BertTokeniser"))
    assert db.fix(folder, tmp_path / "copy").is_written
    assert ["token_type_ids" in observed(judge, tmp_path / "copy")["pair"] for judge in releases.values()] == [True] * 2
