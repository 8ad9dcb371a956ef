"""The encoder for much text gives the ids of the format's own library."""

import random

import pytest

from tests.engines.texts import sample_texts
from tests.support import families
from tests.support.builders import write
from tests.support.sampling import sampled
from vocabdb.encode.bulk import WORTH_A_TRIAL, bulk_encoder
from vocabdb.encode.engines import build_encoder
from vocabdb.encode.engines.gigatoken import GigatokenEncoder
from vocabdb.loaders.default import default_tokenizer

# gigatoken knows these marks, digits and letters, and tokenizers does not.
RECENT = ["a\u089a\u0301", "e\u1df8\u0323", "1\U00011de1a", "a\U00016ff5b", "A\u0295A"]
TAKEN = "qwen2.5 llama2 deepseek-v3 roberta-base phi3-mini mistral-v3 tiktoken-cl100k qwen1 yi-6b-chat gguf-llama-spm"


def texts_for(tokenizer):
    parts, chance = sample_texts([token.token for token in tokenizer.added_tokens[-4:]]), random.Random(0)
    words = [word for part in parts for word in part.split(" ")] + [" ", "  ", "\n", *RECENT] * 9
    return [*parts, *RECENT, *("".join(chance.choices(words, k=chance.randrange(9))) for _ in range(500))]


@pytest.mark.parametrize("name", ["olmo-v1_5", "mistral-nemo", *sampled(TAKEN.split(), 4)])
def test_gigatoken_serves_and_agrees(corpus_db, monkeypatch, name):
    monkeypatch.setattr("vocabdb.encode.engines.gigatoken._RENEWED_AFTER", 25_000)
    tokenizer = default_tokenizer(corpus_db._resolver.one(name))
    encoder, texts = bulk_encoder(tokenizer, ["A sample."], WORTH_A_TRIAL), texts_for(tokenizer)
    assert isinstance(encoder, GigatokenEncoder)
    assert encoder.encode_each(texts) == build_encoder(tokenizer).encode_each(texts)


@pytest.mark.parametrize("name", ["internlm2-internvl2", "t5-small", "llama3", "clip"])
def test_the_reference_serves_what_gigatoken_refuses_or_gets_wrong(corpus_db, capfd, name):
    """InternLM2 has a piece for the null character, which gigatoken passes over."""
    encoder = bulk_encoder(default_tokenizer(corpus_db._resolver.one(name)), ["A sample."], WORTH_A_TRIAL)
    assert not isinstance(encoder, GigatokenEncoder) and capfd.readouterr().err == ""


def test_a_difference_on_the_sample_rules_gigatoken_out(db, tmp_path, monkeypatch):
    tokenizer = db._resolver.one(write(tmp_path, families.chat())).tokenizer
    right = GigatokenEncoder._in_gigatoken
    monkeypatch.setattr(
        GigatokenEncoder, "_in_gigatoken", lambda self, texts: right(self, [t.replace("ꙮꙮ", "") for t in texts])
    )
    served = [bulk_encoder(tokenizer, [sample], WORTH_A_TRIAL) for sample in ("A sample.", "A ꙮꙮ sample.")]
    assert [isinstance(each, GigatokenEncoder) for each in served] == [True, False]
