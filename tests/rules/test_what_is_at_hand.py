"""Evidence beside the tokenizer: an adapter's base, the weights, the pooling config and generation_config.json."""

import json

import numpy as np
import pytest
import safetensors.numpy
from transformers import AutoTokenizer, GenerationConfig

from tests.support import families
from tests.support.builders import example_json, write, write_gguf
from tests.support.families import configured, converted, without
from tests.support.templates import chat_model, chatml
from vocabdb_data import EXAMPLES

EMBEDDING = "base_model.model.model.embed_tokens"


def adapter(*new, base="../base", **tensors):
    weights = {name: np.ones(shape, np.float32) for name, shape in tensors.items()} or {
        "q.lora_A.weight": np.ones((2, 8))
    }
    files = without(chat_model(chatml(), *new), "config.json", "generation_config.json")
    saved = {"adapter_model.safetensors": safetensors.numpy.save(weights)}
    return files | saved | {"adapter_config.json": {"base_model_name_or_path": base}}


def serious(found):
    return [each.rule for each in found if each.severity != "note"]


@pytest.mark.parametrize(
    ("files", "rules"),
    [
        (adapter(), []),
        (adapter("<a>", "<b>"), ["tokens-without-rows"]),
        (adapter("<a>", **{f"{EMBEDDING}.weight": (904, 8)}), ["adapter-rows-differ"]),
        (adapter("<a>", **{f"{EMBEDDING}.modules_to_save.weight": (904, 8)}), ["adapter-rows-differ"]),
        (adapter("<a>", **{f"{EMBEDDING}.lora_embedding_A": (2, 904)}), ["adapter-rows-differ"]),
        (adapter(**{f"{EMBEDDING}.weight": (903, 8)}), []),
    ],
    ids=["plain", "unsaved", "saved", "module", "lora", "equal"],
)
def test_an_adapter_is_judged_with_its_base(db, tmp_path, files, rules):
    write(tmp_path / "base", families.chat())
    (checked,) = db.check_each(write(tmp_path / "adapter", files))
    assert (serious(checked.findings), checked.is_whole) == (rules, True)


def test_a_base_is_found_by_name_or_named_and_else_nothing_is_cleared(db, tmp_path):
    base, folder = write(tmp_path / "b", families.chat()), write(tmp_path / "a", adapter("<a>", base="owner/base"))
    (checked,) = db.check_each(folder)
    assert (checked.is_whole, "--against" in checked.not_checked["adapter-rows-differ"]) == (False, True)
    assert serious(db.check(folder, against=base)) == ["tokens-without-rows"]
    db.ingest(base, name="owner/base")
    assert serious(db.check(folder)) == ["tokens-without-rows"]


def rows_with_blank(blank, count=903):
    rows = np.random.default_rng(0).normal(size=(count, 16)).astype(np.float32)
    rows[blank] = 0
    return rows


@pytest.mark.parametrize(("blank", "rules"), [([902], ["untrained-token"]), ([900], []), (slice(None), [])])
def test_blank_rows_of_the_folders_weights_need_no_option_and_no_twins(db, folder_of, blank, rules):
    weights = safetensors.numpy.save({"model.embed_tokens.weight": rows_with_blank(blank)})
    assert serious(db.check(folder_of(families.chat() | {"model.safetensors": weights}))) == rules


def test_a_pad_token_needs_no_training(findings, folder_of):
    weights = {"model.safetensors": safetensors.numpy.save({"model.embed_tokens.weight": rows_with_blank([900])})}
    also_a_stop = families.chat() | weights | {"generation_config.json": {"eos_token_id": [902, 900]}}
    base = folder_of(configured(families.chat(), pad_token="<|im_end|>"))
    assert findings("untrained-token", also_a_stop) == []
    assert findings("untrained-token", families.chat() | weights, against=base) == []


def test_a_second_table_of_rows_counts(finding):
    tables = {"wte.embedding": rows_with_blank([], 900), "wte.new_embedding": rows_with_blank([1], 3)}
    files = families.chat() | {"model.safetensors": safetensors.numpy.save(tables)}
    files["config.json"] |= {"vocab_size": 900, "additional_vocab_size": 3}
    assert finding("untrained-token", "warning", files).evidence["ids"] == [901]


def embedder(mode, **options):
    files = configured(families.llama(), **options) | {"modules.json": [{"path": "1_Pooling"}]}
    return files | {"1_Pooling/config.json": {f"pooling_mode_{mode}": True}}


def test_the_eos_that_is_pooled_is_kept(db, folder_of, tmp_path):
    result = db.fix(folder_of(embedder("lasttoken", add_eos_token=True)), tmp_path / "fixed")
    assert ("Keep the EOS" in result.repaired[0].fix, (tmp_path / "fixed" / "1_Pooling").is_dir()) == (True, True)
    assert AutoTokenizer.from_pretrained(tmp_path / "fixed").encode("it")[-1] == 2
    assert db.fix(folder_of(embedder("mean_tokens", add_eos_token=True)), dry_run=True).choices


def test_left_padding_takes_the_pooled_first_position(finding, findings, folder_of):
    folder = folder_of(embedder("cls_token", padding_side="left", pad_token="<unk>"))
    assert AutoTokenizer.from_pretrained(folder)(["it", "it is here"], padding=True)["input_ids"][0][0] == 0
    finding("pooled-token-missing", "error", folder)
    assert findings("pooled-token-missing", embedder("mean_tokens", padding_side="left")) == []


GENERATION = [
    {"temperature": 0.3},
    {"do_sample": True, "temperature": 0.3},
    {"top_k": 50, "top_p": 1.0, "temperature": None},
    {"length_penalty": 2.0},
    {"length_penalty": 2.0, "num_beams": 4},
    {"pad_token_id": -1},
    {"max_new_tokens": 0},
    {"num_return_sequences": 2},
    {"num_return_sequences": 2, "do_sample": True},
    {"early_stopping": "soon"},
]


def with_generation(keys):
    return families.chat() | {"generation_config.json": {"eos_token_id": 902, **keys}}


@pytest.mark.parametrize("keys", GENERATION, ids=json.dumps)
def test_generation_config_is_an_error_where_transformers_cannot_load_it(findings, folder_of, keys):
    folder = folder_of(with_generation(keys))
    try:
        refuses = not GenerationConfig.from_pretrained(folder)
    except ValueError:
        refuses = True
    assert bool(findings("generation-config-refused", folder, libraries=["transformers==5.27.1"])) == refuses


def test_a_limit_on_answers_is_stated(finding, findings):
    assert "2,048" in finding("generation-limited", "note", with_generation({"max_new_tokens": 2048})).message
    finding("generation-limited", "warning", with_generation({"suppress_tokens": [5, 902]}))
    assert findings("generation-limited", with_generation({"max_length": 4096, "suppress_tokens": [5]})) == []


@pytest.mark.parametrize(("letters", "is_faulty"), [("abcß", True), ("ABCS", False)])
def test_a_speech_alphabet_is_upper_cased_as_in_its_class(db, findings, folder_of, letters, is_faulty):
    vocabulary = {name: n for n, name in enumerate(["<pad>", "<s>", "</s>", "<unk>", "|", *letters])}
    options = {"tokenizer_class": "Wav2Vec2CTCTokenizer", "do_lower_case": True}
    folder, text = folder_of({"vocab.json": vocabulary, "tokenizer_config.json": options}), "aB cß <unk>é"
    assert db.encode(folder, text) == AutoTokenizer.from_pretrained(folder).encode(text)
    assert bool(findings("encoding-fails", folder)) == is_faulty


def test_a_gguf_with_several_faults_is_still_known_by_its_vocabulary(corpus, db, tmp_path):
    tokens = db.tokens(corpus / "qwen2.5")["token"].to_pylist()
    merges = [
        line for line in (corpus / "qwen2.5" / "merges.txt").read_text().split("\n") if line[:4] not in ("", "#ver")
    ]
    path = write_gguf(tmp_path / "qwen-instruct.gguf", tokens, "gpt2", merges=merges, pre="llama-bpe", eos=0)
    found = {each.rule: each for each in db.check(path, ignore=["unreachable-token"]) if each.severity != "note"}
    assert [*found] == ["special-id-mismatch", "template-marker-split", "template-missing", "split-rule-differs"]
    assert (found["special-id-mismatch"].severity, found["split-rule-differs"].evidence["right_pre"]) == (
        "error",
        "qwen2",
    )


def test_what_a_rule_finds_in_a_folder_it_finds_in_a_gguf(finding, findings, tmp_path):
    files = families.chat()
    finding("wrapping-mismatch", "warning", converted(files, tmp_path / "eos.gguf", add_eos_token=True))
    finding("tokens-without-rows", "error", converted(chat_model(chatml(), "<a>"), tmp_path / "rows.gguf", rows=903))
    bare = files | {"tokenizer_config.json": without(files["tokenizer_config.json"], "chat_template")}
    for model in (bare, converted(bare, tmp_path / "bare.gguf")):
        finding("template-missing", "warning", model)
    assert findings("template-missing", converted(bare, tmp_path / "base.gguf", eos="<|endoftext|>")) == []


def test_sampling_in_sentencepiece_is_dropout_too(finding):
    finding("saved-dropout", "warning", configured(families.llama(), sp_model_kwargs={"enable_sampling": True}))


def test_two_vocabulary_files_must_agree_on_white_space(findings):
    files = families.llama()
    stages = files["tokenizer.json"]["normalizer"]["normalizers"]
    assert findings("files-disagree", files) == []
    stages.insert(0, {"type": "Replace", "pattern": {"String": "\t"}, "content": " "})
    assert "white space" in findings("files-disagree", files)[0].message


@pytest.mark.parametrize(("length", "severities"), [(512, []), (1024, ["warning"]), (1e30, ["note"])])
def test_the_tokenizers_length_is_held_against_the_positions(findings, length, severities):
    config = {"model_type": "bert", "max_position_embeddings": 512}
    files = {
        "tokenizer.json": example_json(),
        "config.json": config,
        "tokenizer_config.json": {"model_max_length": length},
    }
    assert [each.severity for each in findings("max-length-past-positions", files)] == severities


def test_the_last_line_says_what_was_examined(cli, db, folder_of):
    folder = folder_of(families.chat())
    short = "Not examined: a real load (--with), weights (--weights), its base (--against), tools and training (--use)"
    assert cli("check", folder).out.splitlines()[-1] == short
    (last,) = (line for line in cli("check", folder, "--notes").out.splitlines() if line.startswith("Examined"))
    for part in ("transformers 4.57.6 and 5.27.1", "all of config.json (--with)", "(--weights)", "(--use training)"):
        assert part in last
    write(folder, {"model.safetensors": safetensors.numpy.save({"wte.weight": rows_with_blank([])})})
    (checked,) = db.check_each(folder, uses=["training"], against=folder)
    assert [each.option for each in checked.scope.not_examined] == ["--with", "--use tools"]
    (row,) = cli("check", folder, "--use", "training", "--against", folder, "-f", "json", "--by-model").json
    assert row["scope"]["examined"] == list(checked.scope.examined)
    assert "Examined:" in cli("check", folder, "-f", "json").err


def test_moot_findings_are_notes(db, finding, folder_of):
    padding = {"strategy": "BatchLongest", "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "a"}
    finding("saved-truncation", "note", {"tokenizer.json": example_json() | {"padding": padding}})
    base = configured(families.chat(), eos_token="<|endoftext|>")
    for keys, severity in (({"max_new_tokens": 2048}, "note"), ({"do_sample": True}, "warning")):
        finding("stop-token-undeclared", severity, base | {"generation_config.json": {"eos_token_id": 900, **keys}})


def test_what_is_inherited_is_a_note_but_a_refusal_is_not(finding, folder_of):
    document = example_json()
    files = {"tokenizer.json": document | {"model": document["model"] | {"dropout": 0.1}}}
    assert "has this too" in finding("saved-dropout", "note", files, against=folder_of(files)).message
    refused = configured(families.chat(), padding_side="up")
    finding("does-not-load", "error", refused, against=folder_of(refused))


def test_a_choice_names_the_file_that_the_base_or_the_family_favours(db, tmp_path):
    (first, *_) = db.fix(EXAMPLES / "no-spaces", dry_run=True).choices
    assert (first.favoured, "only a hint" in first.why) == ("tokenizer.model", True)
    assert db.fix(EXAMPLES / "no-spaces", tmp_path / "mended", trust="tokenizer.model").is_done
    db.ingest(tmp_path / "mended")
    result = db.fix(EXAMPLES / "no-spaces", dry_run=True)
    assert [(each.files[0], "family" in each.why) for each in result.choices] == [("tokenizer.model", True)] * 2
    assert result.repaired == []


@pytest.mark.parametrize(
    ("case", "target", "rule", "severity", "options"),
    [
        ("adapter-outgrew-base", "adapter", "adapter-rows-differ", "warning", {}),
        ("embedder-eos-only-in-config", "", "wrapping-mismatch", "warning", {}),
        ("false-regex-warning", "", "false-regex-warning", "note", {}),
        ("modelfile-of-other-family", "", "template-marker-split", "warning", {}),
        (
            "sampling-keys-without-sampling",
            "",
            "generation-config-refused",
            "warning",
            {"libraries": ["transformers==4.57.6"]},
        ),
        ("speech-alphabet-upper-cased", "", "encoding-fails", "error", {}),
    ],
)
def test_a_reported_fault_is_named_and_its_twin_is_clean(
    corpus, finding, findings, case, target, rule, severity, options
):
    folder = corpus.parent / "more-cases" / case
    finding(rule, severity, folder / "faulty" / target, **options)
    assert findings(rule, folder / "healthy" / target, **options) == []


def test_each_key_of_generation_config_gets_its_own_reason(findings, folder_of):
    (found,) = findings("generation-config-refused", folder_of(with_generation({"top_p": 0.6, "length_penalty": 2})))
    assert "top_p to 0.6 with sampling off, length_penalty to 2 with no beams" in found.message
    assert found.fix == "Delete top_p, length_penalty."
