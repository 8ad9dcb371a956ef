"""`diff MODELS --for OLD --for NEW` says of each aspect what the two real releases do, or "unknown"."""

import json
import shlex

import pytest

from tests.loaders.judges import OBSERVED, observed_pair
from tests.loaders.test_real_folders import FOLDERS, each
from tests.support import families
from tests.support.builders import write
from tests.support.faults import faults
from tests.support.sampling import sampled
from vocabdb.behaviour.compare import SKIPPED
from vocabdb_data.probes import PROBES, everyday

BOTH = ("--for", "transformers==4.57.6", "--for", "transformers==5.27.1")
DECODED = ("plain", "punctuation", "contractions", "leading space", "newlines", "accents", "emoji", "python")


def faults_of_row(row, folder, releases):
    shown = [each.name for each in row.witnesses if each.aspect == "ids"]
    decoded = [each.name.removesuffix(SKIPPED) for each in row.witnesses if each.aspect == "decode"]
    texts = [*decoded, *(PROBES[name] for name in DECODED), *"abcd", *PROBES.values(), *shown, *everyday()]
    old, new = observed_pair((releases[4], folder), (releases[5], folder), texts)
    loads = ["refusal" not in side for side in (old, new)]
    if "loads" not in row.unknown and ("loads" in row.changes) != (loads[0] != loads[1]):
        yield f"loads: {old.get('refusal')}, then {new.get('refusal')}"
    if not all(loads):
        yield from (f"{aspect} is claimed" for aspect in OBSERVED if aspect not in row.unknown)
        return
    for aspect in OBSERVED:
        if aspect not in row.unknown and (aspect in row.changes) != (old[aspect] != new[aspect]):
            apart = [pair for pair in zip(old[aspect], new[aspect], strict=False) if pair[0] != pair[1]][:1]
            yield f"{aspect}: {apart or old[aspect] == new[aspect]} {[w for w in row.witnesses if w.aspect == aspect]}"
    changed = sum([one != other for one, other in zip(old["ids"], new["ids"], strict=True)][-len(everyday()) :])
    if row.affected is not None and row.affected != pytest.approx(changed / len(everyday()), abs=1e-4):
        yield f"affected is {row.affected}, for {changed} passages"


@each(sampled([path for path in FOLDERS if path.parent.name in ("corpus", "wild")], 10))
def test_both_releases_confirm_the_row(corpus, db, releases, path, record_property):
    for row in db.upgrades(path, libraries=[judge.library for judge in releases.values()]):
        assert [*faults_of_row(row, path, releases)] == []
        verdict = "changing" if row.changes else "unknown" if "ids" in row.unknown else "unchanged"
        record_property("transformers 4 to 5", verdict)


@pytest.fixture
def models(tmp_path):
    write(tmp_path / "models/changing", faults()["class drops the pattern"].faulty)
    write(tmp_path / "models/steady", families.chat())
    return tmp_path / "models"


def test_a_tree_gets_a_row_for_each_model_with_its_cure(cli, models):
    rows = {row["model"].rpartition("models")[2][1:]: row for row in cli("diff", models, *BOTH, "-f", "json").json}
    assert ("ids" in rows["changing"]["changes"], "ids" in rows["steady"]["changes"]) == (True, False)
    assert (rows["changing"]["affected"] > 0, rows["steady"]["affected"]) == (True, 0)
    assert '"tokenizer_class" to "PreTrainedTokenizerFast"' in rows["changing"]["cure"]


def test_one_model_named_twice_is_compared_under_both_releases(cli, models):
    folder = models / "changing"
    assert cli("diff", folder, folder, *BOTH, "--exit-code").code == 1
    assert cli("diff", folder, folder, *BOTH[:2], "--exit-code").code == 0


def test_two_real_loaders_give_the_row_of_their_emulations(cli, models, releases):
    real = cli("diff", models, "--with", releases[4].python, "--with", releases[5].python, "-f", "json").json
    ours = cli("diff", models, *BOTH, "-f", "json").json
    assert [(row["affected"], row["changes"]) for row in real] == [(row["affected"], row["changes"]) for row in ours]


def test_the_users_own_text_gives_the_share(cli, db, models, tmp_path):
    (row,) = db.upgrades(models / "changing", libraries=BOTH[1::2])
    texts = [row.witnesses[0].name, "a", "b", "c"]
    write(tmp_path, {"rows.jsonl": "".join(json.dumps({"text": text}) + "\n" for text in texts)})
    (own,) = cli("diff", models / "changing", *BOTH, "--data", tmp_path / "rows.jsonl", "-f", "json").json
    assert own["affected"] == 0.25


@pytest.mark.parametrize(
    "arguments",
    [
        ("encode", "a", "m", *BOTH),
        ("convert", "m", "--to", "gguf", "--to", "tiktoken", "--into", "x"),
        ("fix", "m", "--into", "x", "--trust", "a", "--trust", "b"),
    ],
)
def test_a_repeated_option_is_refused_where_only_one_counts(cli, arguments):
    ran = cli(*arguments)
    assert (ran.code, "given twice" in ran.err) == (2, True)


def test_chats_are_measured_in_the_models_template(corpus, db, releases, tmp_path):
    folder = corpus / "phi3-mini"
    chat = {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]}
    assert releases[4].ask(folder=folder, chat=chat)["ids"] != releases[5].ask(folder=folder, chat=chat)["ids"]
    (row,) = db.upgrades(folder, libraries=BOTH[1::2], data=write(tmp_path, {"rows.jsonl": chat}) / "rows.jsonl")
    assert row.affected == 1


@pytest.mark.parametrize(
    "name", sampled(["corpus/llama2", "corpus/phi3-mini", "wild/deberta-v3-onnx", "wild/coedit-t5"], 2)
)
def test_the_cure_makes_both_releases_agree_on_ids(corpus, cli, releases, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (row,) = cli("diff", corpus.parent / name, *BOTH, "-f", "json").json
    assert cli(*shlex.split(row["cure"].partition(": vocabdb ")[2]), "-f", "json").json["is_written"]
    (copy,) = tmp_path.glob("*-fixed")
    old, new = observed_pair((releases[4], copy), (releases[5], copy), [*PROBES.values()])
    assert [aspect for aspect in ("ids", "bos-eos", "special-ids", "decode") if old[aspect] != new[aspect]] == []


def test_a_fault_that_both_releases_have_is_not_given_as_the_cause(corpus, db):
    (row,) = db.upgrades(corpus.parent / "wild/vila1.5", libraries=BOTH[1::2])
    assert ("add_prefix_space" in row.cure, "--select class-contradicts-file" in row.cure) == (False, True)
