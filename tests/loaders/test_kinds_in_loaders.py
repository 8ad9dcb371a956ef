"""What a kind of model needs, and what a fault does, as the real loaders show it."""

import json
import os
import subprocess
import urllib.request

import pytest

from tests.loaders.judges import llama_server
from tests.rules.test_kinds import WHISPER_IDS, whisper
from tests.support.builders import example_json, write, write_gguf
from tests.support.tiny_models import runnable

GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast"}
TRANSCRIBE = """
import sys, torch
from transformers import GenerationConfig, WhisperConfig, WhisperForConditionalGeneration
for folder in sys.argv[1:]:
    model = WhisperForConditionalGeneration(WhisperConfig.from_pretrained(folder)).eval()
    try:
        model.generation_config = GenerationConfig.from_pretrained(folder)
    except OSError:
        pass
    try:
        model.generate(torch.zeros(1, 80, 20), language="en", task="translate", return_timestamps=True, max_length=6)
        print("runs")
    except ValueError:
        print("raises")
"""


def test_whisper_raises_without_its_ids_and_runs_after_the_repair(db, tmp_path):
    python = os.environ.get("VOCABDB_TRL") or pytest.skip("need VOCABDB_TRL, a Python that has torch")
    sizes = dict.fromkeys(("encoder_layers", "decoder_layers", "encoder_attention_heads", "decoder_attention_heads"), 1)
    config = sizes | {"d_model": 8, "max_source_positions": 10, "vocab_size": 390 + 1501}
    config |= {"bos_token_id": 0, "pad_token_id": 0, "decoder_start_token_id": 384, "begin_suppress_tokens": [0]}
    dropped = WHISPER_IDS | {"_from_model_config": True, "decoder_start_token_id": 384, "eos_token_id": 0}
    folders = []
    for name, generation in {"none": None, "dropped": dropped}.items():
        folder = write(tmp_path / name, whisper(generation, **config))
        assert db.fix(folder, into=tmp_path / f"{name}-fixed", select=["generation-ids-missing"]).is_written
        folders += [folder, tmp_path / f"{name}-fixed"]
    done = subprocess.run([python, "-P", "-c", TRANSCRIBE, *folders], capture_output=True, text=True)
    assert done.stdout.split() == ["raises", "runs"] * 2, done.stderr[-2000:]


@pytest.mark.parametrize("model_type", ["mine", "qwen2", "llava"])
@pytest.mark.parametrize(
    "layers",
    [
        {"layer_types": ["ema"]},
        {"layer_types": ["mamba"]},
        {"layer_types": ["full_attention"] * 2},
        {"layer_types": ["full_attention"], "mlp_layer_types": ["wide"]},
    ],
    ids=["unknown", "legacy", "too many", "mlp"],
)
def test_the_lists_of_layers_are_refused_as_predicted(db, releases, tmp_path, model_type, layers):
    config = {"model_type": model_type, "num_hidden_layers": 1, **layers}
    if model_type == "llava":
        config = {"model_type": "llava", "text_config": config | {"model_type": "qwen2"}}
    files = {"tokenizer.json": example_json(), "tokenizer_config.json": GENERIC, "config.json": config}
    folder = write(tmp_path / "model", files)
    for judge in releases.values():
        is_predicted = bool(db.check(folder, libraries=[judge.library], select=["does-not-load"]))
        assert is_predicted == ("ids" not in judge.ask(folder=folder, texts=["a"])), judge.library


def test_a_speech_alphabet_that_starts_at_1_has_the_ids_of_transformers(db, releases, tmp_path):
    config = {"tokenizer_class": "Wav2Vec2CTCTokenizer", "bos_token": "<s>", "eos_token": "</s>", "unk_token": "[UNK]"}
    folder = write(tmp_path / "model", {"vocab.json": {"a": 1, "d": 2, "e": 3}, "tokenizer_config.json": config})
    text = "ade<s></s>[UNK]"
    assert [judge.ids(folder, text) for judge in releases.values()] == [db.encode(folder, text)] * 2


def gguf_of(path, word_type, word="ledger"):
    """The example's vocabulary and a `word`, as id 384."""
    model = example_json()["model"]
    types = [3, *[1] * 383, word_type]
    return write_gguf(path, [*model["vocab"], word], "gpt2", types, model["merges"], "gpt-2", eos=0)


def test_llama_server_prints_a_word_only_after_the_repair(db, llama, tmp_path):
    def answer(file):
        with llama_server(llama, file) as url:
            body = json.dumps({"prompt": "the", "n_predict": 1, "temperature": 0}).encode()
            with urllib.request.urlopen(f"{url}/completion", body) as response:
                return json.load(response)["content"]

    faulty = runnable(gguf_of(tmp_path / "source.gguf", 3), tmp_path / "model" / "a.gguf", says=384)
    assert db.fix(faulty, into=tmp_path / "copy", select=["word-marked-special"]).is_written
    assert (answer(faulty), answer(tmp_path / "copy" / "a.gguf")) == ("", "ledger")


@pytest.mark.parametrize("spare_rows", [0, 7])
def test_llama_server_refuses_a_row_with_no_token(db, llama, tmp_path, spare_rows):
    file = runnable(
        gguf_of(tmp_path / "source.gguf", 5, "[PAD384]"), tmp_path / "model" / "a.gguf", spare_rows=spare_rows
    )
    is_error = [each.severity for each in db.check(file, select=["rows-without-tokens"])] == ["error"]
    with llama_server(llama, file) as url:
        assert (is_error, url is None) == (bool(spare_rows), bool(spare_rows))
