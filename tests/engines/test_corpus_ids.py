"""`encode`, from the tables alone, against each format's own library on the real files."""

import ast
import base64
import json
from functools import partial

import pytest
import sentencepiece
import tiktoken
import tokenizers
import transformers
from tiktoken_ext import openai_public
from transformers.convert_slow_tokenizer import TikTokenConverter
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX
from transformers.tokenization_utils_sentencepiece import SentencePieceBackend

from tests.engines.texts import differences, sample_texts

TOKENIZER_JSON = [
    *(
        f"{model}:tokenizer.json"
        for model in (
            *("clip", "deepseek-v3", "ft-llama-01", "ft-yi-01", "llama2", "llm-jp-v2.2", "mistral-7b-v0.2"),
            *("mistral-nemo", "olmo-dolma2", "olmo-fixture-new", "olmo-fixture-old", "olmo-pii-special"),
            *("olmo-v1_5", "phi3-mini", "protein-progen2", "roberta-base", "rwkv-midi", "t5-small"),
            "whisper-large-v3",
        )
    ),
    "rwkv-20b:20B_tokenizer.json",
]
# With the ids that the class and config put before a text, which the library leaves to its caller.
SENTENCEPIECE = {
    **dict.fromkeys(("chatglm3:tokenizer.model", "ft-yi-01:tokenizer.model", "yi-6b-chat:tokenizer.model"), ()),
    **{
        f"{model}:tokenizer.model": (1,)
        for model in ("ft-llama-01", "ft-phi3-02", "internlm2-internvl2", "llama1-7b", "llama2")
    },
    "mistral-7b-v0.2:tokenizer.model": (1,),
    "gemma:tokenizer.model": (2,),
    "llm-jp-v2.2:tokenizer.model": (),
    "mistral-v1:tokenizer.model.v1": (),
    "mistral-v2:mistral_instruct_tokenizer_240216.model.v2": (),
    "mistral-v3:mistral_instruct_tokenizer_240323.model.v3": (),
    "mistral-v7:mistral_instruct_tokenizer_241114.model.v7": (),
}
OPENAI = {f"tiktoken-{name}:{name}_base.tiktoken": f"{name}_base" for name in ("r50k", "cl100k", "o200k")}
OTHER_RANKS = {
    "llama3:tokenizer.model": (
        TikTokenConverter().pattern,
        {"<|begin_of_text|>": 128000, "<|end_of_text|>": 128001, "<|eot_id|>": 128009},
    ),
    "qwen1:qwen.tiktoken": (
        PRETOKENIZE_REGEX,
        {"<|endoftext|>": 151643, "<|im_end|>": 151645, "<|extra_204|>": 151850},
    ),
    "whisper-tiktoken:multilingual.tiktoken": (
        openai_public.r50k_pat_str,
        {"<|endoftext|>": 50257, "<|en|>": 50259, "<|notimestamps|>": 50364, "<|30.00|>": 51865},
    ),
}
TEKKEN = "mistral-tekken:tekken.json"
LLAMA_CPP = ["bert-bge", "deepseek-coder", "gpt-2", "llama-spm", "mpt", "phi-3"]


def path_of(corpus, target):
    return corpus / target.replace(":", "/")


def assert_same_ids(db, target, reference, texts, with_special=(False, True)):
    """`reference` takes the text and whether to add special tokens, which no text bears on much."""
    for adds in with_special:
        ours = partial(db.encode, target, add_special_tokens=adds)
        chosen = texts[::8] if adds else texts
        assert differences(ours, lambda text, adds=adds: reference(text, adds), chosen) == []


def test_every_file_of_these_formats_is_compared(corpus_db):
    query = """SELECT model || ':' || file AS target FROM files
        WHERE format IN ('tokenizer.json', 'sentencepiece', 'tiktoken', 'tekken')"""
    stored = corpus_db.sql(query)["target"].to_pylist()
    assert sorted(stored) == sorted([*TOKENIZER_JSON, *SENTENCEPIECE, *OPENAI, *OTHER_RANKS, TEKKEN])


@pytest.mark.parametrize("target", TOKENIZER_JSON)
def test_tokenizer_json(corpus, corpus_db, target):
    library = tokenizers.Tokenizer.from_file(str(path_of(corpus, target)))
    library.no_truncation()
    library.no_padding()
    added = [token.content for token in library.get_added_tokens_decoder().values()]

    def reference(text, adds):
        return library.encode(text, add_special_tokens=adds).ids

    assert_same_ids(corpus_db, target, reference, sample_texts(added))


@pytest.mark.parametrize("target", SENTENCEPIECE)
def test_sentencepiece(corpus, corpus_db, target):
    library = sentencepiece.SentencePieceProcessor(str(path_of(corpus, target)))
    model = target.partition(":")[0]
    query = "SELECT token FROM added_tokens WHERE model = ? AND declared_in = 'sentencepiece'"
    user_defined = corpus_db.sql(query, [model])["token"].to_pylist()

    def reference(text, adds):
        return [*(SENTENCEPIECE[target] if adds else ()), *library.encode(text)]

    assert_same_ids(corpus_db, target, reference, sample_texts(user_defined))


@pytest.mark.parametrize("model", ["gemma", "yi-6b-chat"])
def test_sentencepiece_with_the_added_tokens_of_its_config(corpus, corpus_db, model):
    library = SentencePieceBackend.from_pretrained(corpus / model)

    def reference(text, adds):
        return library.encode(text, add_special_tokens=adds)

    assert_same_ids(corpus_db, f"{model}:tokenizer.model", reference, sample_texts(library.get_added_vocab()), [False])


def read_ranks(path):
    lines = (line.split() for line in path.read_bytes().splitlines())
    return {base64.b64decode(token): int(rank) for token, rank in lines}


def assert_same_as_tiktoken(db, target, settings):
    library = tiktoken.Encoding(**settings)
    texts = sample_texts(settings["special_tokens"])
    assert_same_ids(db, target, lambda text, _: library.encode(text, allowed_special="all"), texts)


@pytest.mark.parametrize("target", OPENAI)
def test_openai_rank_files(corpus, corpus_db, monkeypatch, target):
    ranks = read_ranks(path_of(corpus, target))
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: ranks)
    assert_same_as_tiktoken(corpus_db, target, getattr(openai_public, OPENAI[target])())


@pytest.mark.parametrize("target", OTHER_RANKS)
def test_other_rank_files(corpus, corpus_db, target):
    pattern, specials = OTHER_RANKS[target]
    ranks = read_ranks(path_of(corpus, target))
    settings = {"name": target, "pat_str": pattern, "mergeable_ranks": ranks, "special_tokens": specials}
    assert_same_as_tiktoken(corpus_db, target, settings)


def test_tekken_shifts_ranks_and_leaves_control_tokens_in_text_alone(corpus, corpus_db):
    document = json.loads(path_of(corpus, TEKKEN).read_bytes())
    config = document["config"]
    shift = config["default_num_special_tokens"]
    used = document["vocab"][: config["default_vocab_size"] - shift]
    ranks = {base64.b64decode(entry["token_bytes"]): entry["rank"] for entry in used}
    library = tiktoken.Encoding("tekken", pat_str=config["pattern"], mergeable_ranks=ranks, special_tokens={})

    def reference(text, _):
        return [rank + shift for rank in library.encode(text)]

    assert_same_ids(corpus_db, TEKKEN, reference, sample_texts(["<s>", "[INST]"]))


@pytest.mark.parametrize("name", LLAMA_CPP)
def test_gguf_gives_the_ids_of_llama_cpp(corpus, corpus_db, name):
    stem = corpus / f"gguf-{name}" / f"ggml-vocab-{name}.gguf"
    texts = stem.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    lines = stem.with_suffix(".gguf.out").read_text().splitlines()
    expected = dict(zip(texts, ([*map(int, line.split())] for line in lines), strict=True))
    assert len(expected) > 40
    assert_same_ids(corpus_db, f"gguf-{name}", lambda text, _: expected[text], texts, [False])


def test_every_file_of_llama_cpp_ids_is_compared(corpus):
    assert sorted(path.parent.name for path in corpus.glob("*/*.inp")) == [f"gguf-{n}" for n in LLAMA_CPP]


@pytest.mark.parametrize(
    ("model", "class_name"),
    [
        ("ft-gpt2-01", "GPT2Tokenizer"),
        ("qwen2.5", "Qwen2Tokenizer"),
        ("bert-chinese", "BertTokenizer"),
        ("chem-rxnfp", "BertTokenizer"),
    ],
)
def test_plain_vocabularies_against_transformers(corpus, corpus_db, model, class_name):
    library = getattr(transformers, class_name).from_pretrained(corpus / model)

    def reference(text, adds):
        return library.encode(text, add_special_tokens=adds)

    assert_same_ids(corpus_db, model, reference, sample_texts(library.get_added_vocab()))


@pytest.mark.parametrize("model", ["roberta-base", "whisper-large-v3"])
def test_vocab_json_beside_a_tokenizer_json(corpus, corpus_db, model):
    library = tokenizers.ByteLevelBPETokenizer(*(str(corpus / model / n) for n in ("vocab.json", "merges.txt")))
    target = f"{model}:vocab.json"
    assert_same_ids(corpus_db, target, lambda text, _: library.encode(text).ids, sample_texts(), [False])


def test_rwkv_takes_the_longest_token_each_time(corpus, corpus_db):
    lines = (corpus / "rwkv-world" / "rwkv_vocab_v20230424.txt").read_bytes().decode().split("\n")[:-1]
    values = (ast.literal_eval(line[line.index(" ") + 1 : line.rindex(" ")]) for line in lines)
    ids = {value.encode() if isinstance(value, str) else value: i for i, value in enumerate(values, 1)}

    def reference(text, _):
        rest, found = text.encode(), []
        while rest:
            token = next(rest[:length] for length in range(128, 0, -1) if rest[:length] in ids)
            rest, found = rest[len(token) :], [*found, ids[token]]
        return found

    assert_same_ids(corpus_db, "rwkv-world", reference, sample_texts())


def test_kimi_and_glm_4_are_encoded_by_their_published_patterns(corpus, db):
    """The reference has Kimi's pattern with the set operations of its own code, and ours has none."""
    upper, lower = (
        rf"[\p{{{case}}}{more}\p{{Lm}}\p{{Lo}}\p{{M}}&&[^\p{{Han}}]]" for case, more in (("Lu", r"\p{Lt}"), ("Ll", ""))
    )
    ends, start = "(?i:'s|'t|'re|'ve|'m|'ll|'d)", r"[^\r\n\p{L}\p{N}]?"
    rest = r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    patterns = {
        "kimi-k2/tiktoken.model": rf"[\p{{Han}}]+|{start}{upper}*{lower}+{ends}?|{start}{upper}+{lower}*{ends}?|{rest}",
        "glm4/tokenizer.model": rf"{ends}|{start}\p{{L}}+|{rest}",
    }
    for name, pattern in patterns.items():
        path = corpus.parent / "wild" / name
        listed = json.loads(path.with_name("tokenizer_config.json").read_bytes())["added_tokens_decoder"]
        specials = {token["content"]: int(token_id) for token_id, token in listed.items()}
        library = tiktoken.Encoding(name, pat_str=pattern, mergeable_ranks=read_ranks(path), special_tokens=specials)
        text = "\n".join(sample_texts(specials))
        assert db.encode(path.parent, text, False) == library.encode(text, allowed_special="all")
    assert db.encode(path.parent, "") == [specials["[gMASK]"], specials["<sop>"]]
