"""Each reported fault gets one finding, and its healthy twin none. tests/loaders confirms them in the real loaders."""

import codecs
import hashlib
import json

import pytest

from tests.support import families
from tests.support.builders import write_gguf
from tests.support.families import configured, converted, without
from tests.support.faults import bos_and_eos, faults, with_json

FAULTS = faults()
# What the about.txt of each shared case asks for.
CASES = {
    "wrapping-mismatch warning": "bos-never-added eos-after-every-prompt gguf-embedding-lost-eos",
    "unreachable-token warning": "cased-vocabulary-lowercased resave-lost-marks",
    "class-contradicts-file warning": "class-drops-split-pattern",
    "does-not-load warning": "class-misspelt gguf-unknown-pre",
    "does-not-load error": "config-key-is-method",
    "saved-dropout warning": "dropout-left-on",
    "files-disagree warning": "gaps-between-added-ids special-only-in-config",
    "stop-token-undeclared warning": "generation-config-omits-stop",
    "template-marker-split error": "gguf-marker-typed-normal",
    "repeated-token error": "gguf-repeated-token",
    "special-id-mismatch error": "media-id-names-other-token",
    "spelling-contradicts-pipeline error": "piece-decoder-on-byte-level",
    "split-rule-differs warning": "regex-saved-as-string word-regex-on-pieces",
    "template-copies-differ warning": "template-copies-differ",
    "template-fails error": "template-does-not-parse",
    "template-lacks-prompt warning": "template-lacks-generation-prompt",
}


def serious(db, target, **options):
    return [f"{found.rule} {found.severity}" for found in db.check(target, **options) if found.severity != "note"]


@pytest.mark.parametrize("name", FAULTS)
def test_one_cause_gives_one_finding(db, folder_of, name):
    fault = FAULTS[name]
    assert serious(db, folder_of(fault.faulty)) == [f"{fault.rule} {fault.severity}"]
    (healthy,) = db.check_each(folder_of(fault.healthy))
    assert ([found for found in healthy.findings if found.severity != "note"], healthy.not_checked) == ([], {})


@pytest.mark.parametrize(("case", "answer"), [(case, answer) for answer in CASES for case in CASES[answer].split()])
def test_a_shared_case_gets_its_answer(db, corpus, case, answer):
    folder = corpus.parent / "cases" / case
    assert (serious(db, folder / "faulty"), serious(db, folder / "healthy")) == ([answer], [])


@pytest.mark.parametrize(
    ("name", "release", "other"), [("class drops the pattern", 5, 4), ("class misspelt", 4, 5), ("gaps", 4, 5)]
)
def test_naming_the_release_decides(db, folder_of, name, release, other):
    folder, versions = folder_of(FAULTS[name].faulty), {4: "transformers==4.57.6", 5: "transformers==5.27.1"}
    assert serious(db, folder, libraries=[versions[release]]) == [f"{FAULTS[name].rule} error"]
    assert serious(db, folder, libraries=[versions[other]]) == []


def test_the_line_of_a_syntax_error_is_given(finding):
    found = finding("template-fails", "error", configured(families.chat(), chat_template="a\nb\n{{ x | nope }}"))
    assert (found.evidence["line"], found.evidence["error"]) == (3, "No filter named 'nope'.")


def test_a_forbidden_chat_is_no_fault_and_what_only_our_renderer_lacks_is_not_checked(db, folder_of):
    for template in (
        "{{ raise_exception('system first') }}",
        "{{ dict.fromkeys(messages | map(attribute='content')) | join }}",
    ):
        found = db.check(folder_of(configured(families.chat(), chat_template=template)))
        assert [each.rule for each in found] == ["not-checked"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("file", ["tokenizer.json", "tokenizer_config.json", "config.json"])
def test_a_mark_or_utf_16_is_read_and_named(db, folder_of, file, encoding):
    files = families.chat()
    folder = folder_of(files | {file: json.dumps(files[file]).encode(encoding)})
    (found,) = [each for each in db.check(folder) if each.severity != "note"]
    assert (found.rule, found.severity, found.evidence["file"]) == ("does-not-load", "error", file)
    assert db.encode(folder, "it reads") == db.encode(folder_of(files), "it reads")


def test_a_mark_in_vocab_txt_is_named(finding):
    files = without(families.bert(), "tokenizer.json")
    files["vocab.txt"] = codecs.BOM_UTF8 + files["vocab.txt"].encode()
    assert "first token" in finding("does-not-load", "warning", files).message


@pytest.mark.parametrize(
    "change",
    [{"comment": "mine"}, {"model": families.byte_level()["model"] | {"dropout": float("nan")}}],
    ids=["key", "nan"],
)
def test_what_only_the_source_bytes_show_is_an_error(db, folder_of, change):
    found = db.check(folder_of({"tokenizer.json": families.byte_level() | change}))
    assert [each.severity for each in found if each.severity != "note"] == ["error"]


def test_the_answer_says_which_rules_did_not_run(cli, folder_of):
    files = families.chat()
    own_code = configured(files, tokenizer_class="Mine", auto_map={"AutoTokenizer": ["mine.Mine", None]})
    assert ": no faults found\n" in cli("check", folder_of(files)).out
    assert "Not examined: 1 rule" in cli("check", folder_of(files), "--ignore", "id-gap").out
    ran = cli("check", folder_of(own_code))
    assert (ran.code, "could not run" in ran.out, "model's own code" in ran.out) == (0, True, True)
    assert cli("check", folder_of(own_code), "--select", "not-checked", "-f", "json").json[0]["rule"] == "not-checked"


def test_a_model_that_needs_no_vocabulary_is_named_as_such(cli, folder_of):
    folder = folder_of({"tokenizer_config.json": {"tokenizer_class": "ByT5Tokenizer"}})
    checked, encoded = cli("check", folder), cli("encode", "a", folder)
    assert (checked.code, encoded.code) == (0, 2)
    assert "needs no vocabulary file" in checked.out and "needs no vocabulary file" in encoded.err


def test_an_adapter_stops_where_its_stored_base_does(db, folder_of):
    adapter = without(families.chat(), "config.json", "generation_config.json")
    folder = folder_of(
        configured(adapter, eos_token="<|endoftext|>") | {"adapter_config.json": {"base_model_name_or_path": "base"}}
    )
    assert "not-checked" in [found.rule for found in db.check(folder)] and serious(db, folder) == []
    db.ingest(folder_of(FAULTS["stop omitted"].faulty), name="base")
    assert serious(db, folder) == ["stop-token-undeclared warning"]
    db.ingest(folder_of(families.chat()), name="base")
    assert serious(db, folder) == []


def test_a_stored_model_names_the_right_pre_and_a_faulty_one_blames_nobody(db, finding, folder_of, tmp_path):
    files = families.chat()
    db.ingest(folder_of(FAULTS["pattern cuts tokens"].faulty), name="broken")
    assert serious(db, folder_of(files)) == []
    db.ingest(folder_of(files), name="source")
    for pre in (None, "deepseek-coder"):
        evidence = finding("split-rule-differs", "warning", converted(files, tmp_path / f"{pre}.gguf", pre)).evidence
        assert evidence["right_pre"] == "dbrx"


def test_a_gguf_that_lost_eos_or_a_type_or_its_scores(db, folder_of, tmp_path):
    files = bos_and_eos(without(families.chat(), "generation_config.json"), "A", "<|im_end|>")
    files["config.json"] |= {"architectures": ["LlamaModel"]}
    for adds, expected in ((True, []), (False, ["wrapping-mismatch warning"])):
        folder = converted(files, folder_of(files) / "model.gguf", add_eos_token=adds).parent
        assert serious(db, folder) == expected
    assert serious(db, converted(files, tmp_path / "a.gguf", types={"<|im_start|>": 1})) == [
        "template-marker-split error"
    ]
    assert serious(db, converted(files, tmp_path / "b.gguf", types={"<|im_end|>": 1})) == []
    assert serious(db, converted(families.llama(), tmp_path / "c.gguf", scores=[-1000.0] * 512)) == [
        "split-rule-differs warning"
    ]


def test_a_larger_sibling_and_other_merges(finding):
    files = families.gpt2()
    larger = files["vocab.json"] | {f"w{i}": len(files["vocab.json"]) + i for i in range(2000)}
    assert "ordinary tokens" in finding("files-disagree", "warning", files | {"vocab.json": larger}).message
    model = files["tokenizer.json"]["model"]
    reordered = with_json(files, model=model | {"merges": model["merges"][::-1]})
    assert "cut ordinary words differently" in finding("files-disagree", "warning", reordered).message


def test_tokens_that_a_class_adds_and_a_second_table_of_rows_count(finding, findings):
    files = families.chat()
    assert (
        finding("tokens-without-rows", "warning", configured(files, tokenizer_class="LlamaTokenizer")).evidence[
            "tokens"
        ][0]
        == "<s>"
    )
    rows = {"vocab_size": files["config.json"]["vocab_size"] - 3, "additional_vocab_size": 3}
    assert findings("tokens-without-rows", files | {"config.json": rows}) == []
    assert findings("tokens-without-rows", files | {"config.json": {"vocab_size": 9, "text_vocab_size": 1000}}) == []


def test_ollama_stops_by_its_params_and_renders_its_own_template(db, folder_of, tmp_path, monkeypatch):
    tokens, types = ["<unk>", "<s>", "</s>", "<|done|>", "a"], [2, 3, 3, 3, 1]
    layers = {
        "model": write_gguf(tmp_path / "m.gguf", tokens, types=types).read_bytes(),
        "template": b"{{ .Response }}<|done|>",
    }
    files = {}
    for tag, stops in (("right", ["<|done|>"]), ("wrong", ["</s>"])):
        blobs = layers | {"params": json.dumps({"stop": stops}).encode()}
        digests = {kind: hashlib.sha256(content).hexdigest() for kind, content in blobs.items()}
        listed = [
            {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digests[kind]}"} for kind in blobs
        ]
        files |= {f"blobs/sha256-{digests[kind]}": blobs[kind] for kind in blobs}
        files[f"manifests/models.ollama.ai/library/tiny/{tag}"] = {"layers": listed}
    monkeypatch.setenv("OLLAMA_MODELS", str(folder_of(files)))
    db.ingest(ollama=True)
    rows = db.rows("SELECT model, fix FROM findings WHERE rule = 'stop-token-undeclared'")
    assert rows == [{"model": "tiny:wrong", "fix": "Add `PARAMETER stop <|done|>` to the Modelfile."}]
