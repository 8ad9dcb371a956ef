"""Releases that were not measured: `--for` declines, and `--with` installs them and names the cause."""

import shutil

import pytest

from tests.loaders.judges import Transformers, hard_texts
from tests.support import families
from tests.support.builders import example_json, write
from tests.support.sampling import sampled
from vocabdb.loaders.environments import cache_folder
from vocabdb_data.classes import MAJORS, described, measured

UNMEASURED = ("5.0.0", "5.3.0", "5.5.4", "5.12.1", "5.16.1")
CAUSES = {"class-contradicts-file", "config-overrides-file", "files-disagree", "wrapping-mismatch"}
# A corpus folder, and the class and model type that its makers gave it.
MODELS = {
    "olmo-dolma2": ("GPT2Tokenizer", "olmo2"),
    "deepseek-v3": ("LlamaTokenizerFast", "deepseek_v3"),
    **dict.fromkeys(["ft-phi3-02", "llama2", "yi-6b-chat", "qwen2.5", "t5-small", "phi3-mini", "ft-llama-01", "clip"]),
}


@pytest.mark.parametrize(
    ("library", "real"),
    [
        *((f"transformers=={each}",) * 2 for each in (*UNMEASURED, "4.30.0", "4.57.2", "6.0.0")),
        ("tokenizers==0.10.3", "tokenizers==0.10.3"),
        ("llama.cpp==b8000", "llama.cpp"),
        ("ollama==0.33.0", "http://127.0.0.1:11434"),
    ],
)
def test_for_does_not_guess(cli, tmp_path, library, real):
    folder = families.converted(families.chat(), write(tmp_path / "model", families.chat()) / "model.gguf").parent
    checked, encoded = cli("check", folder, "--for", library, "-v"), cli("encode", "a", folder, "--for", library)
    assert ("could not run" in checked.out, f"--with {real}" in " ".join(checked.out.split())) == (True, True)
    assert (encoded.code, encoded.out, f"--with {real}" in " ".join(encoded.err.split())) == (2, "", True)


def test_a_measured_release_has_its_own_facts():
    assert {"4.44.2", "4.51.3", "4.57.6", "5.21.1", "5.27.1"} <= {each for major in MAJORS for each in measured(major)}
    assert ["qwen3" in described(each)["model_types"] for each in ("4.44.2", "4.51.3")] == [False, True]


def test_offline_only_a_cached_release_is_used(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    ran = cli("--offline", "check", write(tmp_path / "model", families.chat()), "--with", "transformers==5.12.1")
    assert (ran.code, "--offline installs nothing" in ran.err, (tmp_path / "cache").exists()) == (2, True, False)


@pytest.mark.parametrize("text", ["transformers==5.*", "transformers==5 --index-url=x", "torch==2.0", "tokenizers>=1"])
def test_only_one_release_of_a_known_library_is_installed(cli, tmp_path, monkeypatch, text):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    ran = cli("check", write(tmp_path / "model", families.chat()), "--with", text)
    assert (ran.code, text in ran.err, (tmp_path / "cache").exists()) == (2, True, False)


def test_a_release_is_installed_once_and_a_failure_leaves_nothing(may_install, online, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    document = example_json("merges-as-pairs")
    folder = write(tmp_path / "model", {"tokenizer.json": document})
    (found,) = online.check(folder, loaders=["tokenizers==0.19.1"], select=["does-not-load"])
    assert "untagged enum ModelWrapper" in found.message and "delete that folder" in online.notices[0]
    with pytest.raises(Exception, match="uv cannot install it"):
        online.check(folder, loaders=["tokenizers==0.0.999"])
    assert [path.name.partition("-cp")[0] for path in cache_folder().glob("*/")] in (
        ["downloads", "tokenizers-0.19.1"],
        ["tokenizers-0.19.1", "downloads"],
    )
    online.close()
    assert online.check(folder, loaders=["tokenizers==0.19.1"], select=["does-not-load"]) == [found]
    assert len(online.notices) == 2


def test_tokenizers_1_is_asked_through_its_own_api(may_install, online, tmp_path):
    folder = write(tmp_path / "model", families.llama())
    assert online.check(folder, loaders=["tokenizers==1.0.1"], select=["loaders-disagree", "does-not-load"]) == []
    assert online.encoding(folder, "it reads", loader="tokenizers==1.0.1").round_trip


@pytest.mark.parametrize("version", sampled(UNMEASURED, 2))
def test_with_names_the_cause_of_each_difference(may_install, corpus, online, tmp_path, version):
    loader = f"transformers=={version}"
    online.encode(corpus / "t5-small", "a", loader=loader)
    judge = Transformers.installed_in(next(cache_folder().glob(f"transformers-{version}-*[0-9]")))
    assert not list(cache_folder().glob("*/torch"))
    for name in dict.fromkeys(["olmo-dolma2", *sampled(MODELS, 2)]):
        folder = _as_published(corpus, name, tmp_path)
        findings = online.check(folder, loaders=[loader], select=[*CAUSES, "does-not-load"])
        texts = hard_texts(online, folder)
        real = judge.ask(folder=folder, texts=[*texts, *(found.evidence.get("text", "") for found in findings)])
        if "refusal" in real:
            assert "does-not-load" in [found.rule for found in findings]
            continue
        file = next(
            folder / each for each in ("tokenizer.json", "tokenizer.model", "vocab.json") if (folder / each).exists()
        )
        differs = any(online.encode(file, text, False) != ids for text, ids in zip(texts, real["ids"], strict=False))
        blaming = [
            (f, ids)
            for f, ids in zip(findings, real["ids"][len(texts) :], strict=True)
            if loader in f.evidence.get("releases", ())
        ]
        assert bool(blaming) >= differs, name
        assert all(ids == found.evidence.get("loader_ids", ids) for found, ids in blaming), name
    judge.close()


def _as_published(corpus, name, tmp_path):
    if MODELS[name] is None:
        return corpus / name
    folder = write(
        tmp_path / name,
        {"tokenizer_config.json": {"tokenizer_class": MODELS[name][0]}, "config.json": {"model_type": MODELS[name][1]}},
    )
    shutil.copyfile(corpus / name / "tokenizer.json", folder / "tokenizer.json")
    return folder


def test_olmo_2_is_wrong_in_one_release_and_is_repaired_for_it(may_install, corpus, online, tmp_path):
    folder = _as_published(corpus, "olmo-dolma2", tmp_path)
    found = {
        each: online.check(folder, loaders=[f"transformers=={each}"], select=list(CAUSES))
        for each in ("5.5.4", "5.12.1")
    }
    assert [[(f.rule, f.severity) for f in each] for each in found.values()] == [
        [],
        [("class-contradicts-file", "error")],
    ]
    result = online.fix(folder, tmp_path / "fixed", trust="tokenizer.json", loaders=["transformers==5.12.1"])
    assert (result.is_written, result.confirmed_by[-1]) == (True, "transformers 5.12.1")
