"""What each kind of model needs, and what is no fault in it."""

import json
import random

import gguf
import numpy as np
import pytest
import safetensors.numpy

from tests.ingest.test_bad_input import scrambled
from tests.rules.models import chat_files
from tests.support.builders import example_json, with_added, write, write_gguf
from tests.support.templates import chatml

PARTS = "{% if m.content is string %}{{ m.content }}{% else %}{% for p in m.content %}IMAGE{% endfor %}{% endif %}"
WITH_IMAGES = chatml(PARTS.replace("IMAGE", "{{ '<image>' if p.type == 'image' else p.text }}"))
VISION = {"model_type": "llava", "architectures": ["LlavaForConditionalGeneration"], "vision_config": {}}
WHISPER_TOKENS = ("<|startoftranscript|>", "<|en|>", "<|haw|>", "<|translate|>", "<|transcribe|>", "<|notimestamps|>")
WHISPER_IDS = {
    "no_timestamps_token_id": 389,
    "is_multilingual": True,
    "lang_to_id": {"<|en|>": 385, "<|haw|>": 386},
    "task_to_id": {"translate": 387, "transcribe": 388},
}
TRUNCATION = {"direction": "Right", "strategy": "LongestFirst", "stride": 0}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("{{ '' + m.content }}", 'fails (TypeError: can only concatenate str (not "list") to str)'),
        ("{{ m.content }}", "prints the list of parts as text"),
        (PARTS.replace("IMAGE", "{{ p.text }}"), "leaves out the image"),
    ],
)
def test_a_vision_model_needs_a_template_that_renders_an_image(finding, findings, body, words):
    files = chat_files(chatml(body))
    assert words in finding("template-lacks-image", "error", files | {"config.json": VISION}).message
    sound = [
        files,
        files | {"config.json": VISION | {"auto_map": {"AutoModel": "own.Model"}}},
        files | {"config.json": VISION, "chat_template.json": {"chat_template": WITH_IMAGES}},
        chat_files(WITH_IMAGES) | {"config.json": VISION},
    ]
    assert [findings("template-lacks-image", each) for each in sound] == [[]] * 4


def test_each_image_needs_its_token(finding, findings):
    def model(part):
        files = chat_files(chatml(PARTS.replace("IMAGE", f"{{{{ {part} if p.type == 'image' else p.text }}}}")))
        files["tokenizer.json"] = with_added(files["tokenizer.json"], "<image>", special=True)
        return files | {"config.json": VISION | {"image_token_index": 386}}

    assert "such as '<image>'" in finding("template-lacks-image", "error", model("'<img>'")).message
    assert "second image" in finding("template-lacks-image", "warning", model("('<image>' if loop.first)")).message
    assert findings("template-lacks-image", model("'<image>'")) == []


def test_an_exports_stop_id_must_be_a_token(finding):
    files = chat_files(chatml()) | {"genai_config.json": {"model": {"eos_token_id": [385, 151643]}}}
    assert finding("special-id-mismatch", "error", files).ids == [151643]


def whisper(generation=None, **config):
    files = {
        "tokenizer.json": with_added(example_json(), *WHISPER_TOKENS, special=True),
        "config.json": {"model_type": "whisper", "vocab_size": 390, "eos_token_id": 0, "num_mel_bins": 80} | config,
    }
    return files | ({} if generation is None else {"generation_config.json": generation})


@pytest.mark.parametrize(
    ("generation", "severity"),
    [
        (None, "warning"),
        ({"eos_token_id": 0}, "warning"),
        (WHISPER_IDS | {"eos_token_id": 0, "_from_model_config": True}, "warning"),
        (WHISPER_IDS | {"eos_token_id": 0, "task_to_id": {"translate": 386, "transcribe": 387}}, "error"),
    ],
)
def test_whisper_gets_its_ids_from_the_vocabulary(db, finding, folder_of, tmp_path, generation, severity):
    folder = folder_of(whisper(generation))
    finding("generation-ids-missing", severity, folder)
    assert db.fix(folder, into=tmp_path / "copy", select=["generation-ids-missing"]).is_written
    written = (tmp_path / "copy" / "generation_config.json").read_text(encoding="utf-8")
    assert json.loads(written) == WHISPER_IDS | {"eos_token_id": 0}


def test_an_english_whisper_and_a_classifier_need_no_language(findings):
    english = whisper({"no_timestamps_token_id": 389, "is_multilingual": False})
    classifier = whisper(architectures=["WhisperForAudioClassification"])
    assert [findings("generation-ids-missing", each) for each in (english, classifier, whisper(WHISPER_IDS))] == [
        []
    ] * 3


def test_the_rows_of_whispers_timestamps_are_not_spare(db, folder_of):
    def rules(rows):
        found = db.check(folder_of(whisper(WHISPER_IDS, vocab_size=rows)))
        return {each.rule for each in found} & {"wrong-tokenizer", "rows-without-tokens"}

    assert (rules(390 + 1501), rules(390 + 1502)) == (set(), {"wrong-tokenizer"})


def test_a_classifier_needs_its_first_token_and_a_bare_encoder_may_not(finding, findings):
    files = {"tokenizer.json": with_added(example_json(), "[CLS]", special=True)}
    classifier = {"model_type": "bert", "architectures": ["BertForSequenceClassification"]}
    assert finding("pooled-token-missing", "warning", files | {"config.json": classifier}).ids == [384]
    assert findings("pooled-token-missing", files | {"config.json": {"model_type": "bert"}}) == []


@pytest.mark.parametrize(("pooling", "role"), [(gguf.PoolingType.CLS, "bos"), (gguf.PoolingType.LAST, "eos")])
def test_a_gguf_needs_its_pooled_token(db, finding, findings, tmp_path, pooling, role):
    def embedder(name, kind, is_added):
        model = example_json()["model"]
        keys = {f"ggml.add_{role}_token": is_added, "x.pooling_type": int(kind)}
        tokens = list(model["vocab"])
        return write_gguf(tmp_path / name, tokens, "gpt2", None, model["merges"], "gpt-2", keys=keys, bos=0, eos=0)

    faulty = embedder("a.gguf", pooling, False)
    assert f"add_{role}_token" in finding("pooled-token-missing", "warning", faulty).fix
    sound = [embedder("b.gguf", pooling, True), embedder("c.gguf", gguf.PoolingType.MEAN, False)]
    assert [findings("pooled-token-missing", each) for each in sound] == [[], []]
    assert db.fix(faulty, into=tmp_path / "copy").is_written
    assert db.encode(tmp_path / "copy" / "a.gguf", "a").count(0) == 1


@pytest.mark.parametrize("stated", [385, [0, 385]])
def test_an_export_stops_at_its_own_ids(findings, stated):
    files = chat_files(chatml()) | {"config.json": {}, "genai_config.json": {"model": {"eos_token_id": stated}}}
    assert findings("stop-token-undeclared", files) == []


def test_an_exports_damaged_config_is_the_only_fault(db, folder_of):
    folder = folder_of(chat_files(chatml(), tokenizer_class="GPT2Tokenizer") | {"genai_config.json": '{"model": {"eos'})
    assert [each.rule for each in db.check(folder) if each.severity != "note"] == ["stub-file"]


def test_an_export_that_runs_on_is_repaired_in_its_own_file(db, finding, folder_of, tmp_path):
    own = {"model": {"eos_token_id": 0, "type": "phi"}}
    folder = folder_of(
        chat_files(chatml()) | {"generation_config.json": {"eos_token_id": 385}, "genai_config.json": own}
    )
    assert "genai_config.json" in finding("stop-token-undeclared", "warning", folder).fix
    assert db.fix(folder, into=tmp_path / "copy").is_written
    written = json.loads((tmp_path / "copy" / "genai_config.json").read_text(encoding="utf-8"))
    assert written == {"model": {"eos_token_id": [0, 385], "type": "phi"}}


def test_every_embedding_table_counts_once(db, folder_of):
    def rows(config, **tables):
        tensors = {f"model.wte.{name}": np.zeros((count, 2), np.float16) for name, count in tables.items()}
        weights = {"model.safetensors": safetensors.numpy.save(tensors)} if tables else {}
        return db.overview(folder_of(chat_files() | {"config.json": config} | weights)).embedding_rows

    molmo = {"model_type": "molmo", "vocab_size": 380, "embedding_size": 384}
    assert [rows(molmo), rows(molmo, embedding=384), rows(molmo, embedding=384, new_embedding=128)] == [512] * 3
    assert rows({"model_type": "mine", "vocab_size": 384}, embedding=384, new_embedding=2) == 386
    assert rows({"model_type": "mllama", "text_config": {"vocab_size": 384}}) == 392


@pytest.mark.parametrize(
    ("length", "files", "severity"),
    [
        (512, {"config.json": {"model_type": "roberta", "max_position_embeddings": 514}}, "note"),
        (511, {"config.json": {"model_type": "roberta", "max_position_embeddings": 514}}, "warning"),
        (128, {"config.json": {"n_positions": 512}, "sentence_bert_config.json": {"max_seq_length": 128}}, "note"),
        (128, {"config.json": {"n_positions": 512}, "tokenizer_config.json": {"model_max_length": 128}}, "warning"),
        (512, {"config.json": {"model_type": "t5"}, "tokenizer_config.json": {"model_max_length": 512}}, "note"),
    ],
)
def test_truncation_at_the_models_own_limit_is_a_note(finding, length, files, severity):
    document = example_json() | {"truncation": TRUNCATION | {"max_length": length}}
    finding("saved-truncation", severity, files | {"tokenizer.json": document})


@pytest.mark.parametrize(("rows", "severity"), [(300, "note"), (384, "error")])
def test_a_cut_vocabulary_is_no_fault_if_its_embedding_was_cut_too(findings, folder_of, rows, severity):
    document = example_json()
    model = document["model"]
    model["merges"] = model["merges"][:43]
    kept = [name for name, token_id in model["vocab"].items() if token_id < 300]
    model["vocab"] = {name: token_id for token_id, name in enumerate([kept[0], *reversed(kept[1:])])}
    cut = {"tokenizer.json": document, "config.json": {"vocab_size": rows}}
    found = findings("differs-from-base", cut, against=folder_of({"tokenizer.json": example_json()}))
    assert [each.severity for each in found] == [severity]


def test_a_speech_alphabet_is_numbered_as_its_class_does(db, folder_of):
    config = {"tokenizer_class": "Wav2Vec2CTCTokenizer", "word_delimiter_token": "|", "unk_token": "[UNK]"}
    folder = folder_of({"vocab.json": {"x": 1, "y": 2, "z": 3}, "tokenizer_config.json": config | {"bos_token": "<s>"}})
    assert db.encode(folder, "xy") == [1, 2]
    assert [each.message for each in db.check(folder) if each.severity != "note"] == [
        "vocab.json has no entry for its unknown token, '[UNK]'.",
        "vocab.json hides 1 token behind another's id: 'z' shares id 3 with '<s>'.",
        "vocab.json has no entry for its word delimiter, '|'.",
    ]


@pytest.mark.slow
def test_a_config_of_the_wrong_shape_crashes_no_rule_and_no_fact(db, tmp_path):
    layers = {"model_type": "llama", "num_hidden_layers": 1, "layer_types": ["ema"], "architectures": ["LlamaModel"]}
    vision = {"config.json": VISION | {"image_token_index": 384, "text_config": layers, "n_positions": 8}}
    others = {"genai_config.json": {"model": {"eos_token_id": [0]}}, "sentence_bert_config.json": {"max_seq_length": 8}}
    cut = {"tokenizer.json": chat_files()["tokenizer.json"] | {"truncation": TRUNCATION | {"max_length": 8}}}
    chance = random.Random(0)
    for number in range(80):
        files = chance.choice([whisper(WHISPER_IDS), chat_files(WITH_IMAGES) | cut | vision | others])
        name = chance.choice([name for name in files if name != "tokenizer.json"])
        write(tmp_path / "tree" / str(number), files | {name: json.dumps(scrambled(files[name], chance))})
    assert [(each.model, each.crashed) for each in db.check_each(tmp_path / "tree") if each.crashed] == []
