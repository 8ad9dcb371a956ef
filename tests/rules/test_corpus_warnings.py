"""The warnings on real models, each shown to be true with the reference library."""

import json

import pytest
import sentencepiece
import tokenizers
from huggingface_hub import hf_hub_download
from transformers import GPT2Tokenizer
from transformers.utils.chat_template_utils import render_jinja_template

import vocabdb

CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}]


def evidence_of(db, model, rule):
    query = "SELECT evidence FROM findings WHERE model = ? AND rule = ? AND severity = 'warning'"
    (row,) = db.sql(query, [model, rule]).to_pylist()
    return json.loads(row["evidence"])


def library_of(folder):
    return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))


def pieces_of(folder):
    return sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))


@pytest.mark.parametrize("model", ["ft-llama-01", "ft-yi-01"])
def test_added_tokens_are_missed_and_past_the_pieces(corpus, corpus_db, model):
    unmatched = evidence_of(corpus_db, model, "added-token-unmatched")
    assert set(unmatched["ids"]).isdisjoint(library_of(corpus / model).encode(unmatched["text"]).ids[1:])
    with pytest.raises(IndexError):
        pieces_of(corpus / model).decode(evidence_of(corpus_db, model, "added-beyond-sentencepiece")["ids"][:1])


@pytest.mark.parametrize("model", ["internlm2-internvl2", "llm-jp-v2.2"])
def test_sentencepiece_does_not_know_the_new_names(corpus, corpus_db, model):
    evidence, library = evidence_of(corpus_db, model, "files-disagree"), pieces_of(corpus / model)
    (other,) = set(evidence["files"]) - {"tokenizer.model"}
    for token in evidence["tokens"]:
        assert library.id_to_piece(token["id"]) == token["tokenizer.model"] != token[other]


def test_progen_drops_text(corpus, corpus_db):
    evidence = evidence_of(corpus_db, "protein-progen2", "missing-bytes")
    library = library_of(corpus / "protein-progen2")
    assert library.decode(library.encode(evidence["text"]).ids) == evidence["decoded"] != evidence["text"]


def test_smollm2_drops_a_control_character(real_hub, tmp_path):
    repo = "HuggingFaceTB/SmolLM2-135M-Instruct"
    library = tokenizers.Tokenizer.from_file(hf_hub_download(repo, "tokenizer.json"))
    with vocabdb.connect(tmp_path / "db") as database:
        (found,) = database.check(repo, select=["missing-bytes"])
    assert found.evidence["text"] == "a\x04a"
    assert library.decode(library.encode("a\x04a").ids) == found.evidence["decoded"] == "aa"


def test_config_ids_are_not_those_of_the_roles(corpus, corpus_db):
    claims = evidence_of(corpus_db, "ft-gpt2-01", "special-id-mismatch")["claims"]
    library = GPT2Tokenizer.from_pretrained(corpus / "ft-gpt2-01")
    assert [claim["id"] for claim in claims] == [50256, 50256]
    assert (library.bos_token_id, library.eos_token_id) == (50257, 50258)
    assert evidence_of(corpus_db, "whisper-large-v3", "special-id-mismatch")["ids"] == [50256]
    assert library_of(corpus / "whisper-large-v3").token_to_id("<|endoftext|>") == 50257
    assert evidence_of(corpus_db, "ft-phi3-02", "special-id-mismatch")["ids"] == [32000, 32000]
    assert pieces_of(corpus / "ft-phi3-02").piece_to_id("</s>") == 2


@pytest.mark.parametrize("model", ["ft-phi3-02", "ft-yi-01", "gemma", "internlm2-internvl2", "llama3", "phi3-mini"])
def test_turns_end_on_a_token_that_is_not_eos(corpus, corpus_db, model):
    config = json.loads((corpus / model / "tokenizer_config.json").read_bytes())
    roles = {name: config[name] for name in ("bos_token", "eos_token")}
    (text,), _ = render_jinja_template([CHAT], chat_template=config["chat_template"], **roles)
    (marker,) = evidence_of(corpus_db, model, "stop-token-undeclared")["tokens"]
    assert text.partition("Yes")[2].startswith(marker)
    assert marker != config["eos_token"]
