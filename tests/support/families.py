"""A small healthy model of each common family, as a map from file names to contents."""

import base64
import io
import json
from functools import cache

import sentencepiece
import tokenizers
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

from tests.support.builders import example_files, example_json, with_added, write_gguf
from vocabdb_data.families import split_patterns
from vocabdb_data.probes import PROBES
from vocabdb_ingest.model.spelling import BYTE_CHARACTERS

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_LINES = [text for text in PROBES.values() if text.isprintable() and text.strip()] * 4
_BERT_SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


def listing(document):
    """The added tokens of a tokenizer.json, as tokenizer_config.json lists them."""
    tokens = document["added_tokens"]
    return {str(token["id"]): {key: value for key, value in token.items() if key != "id"} for token in tokens}


def configured(files, **options):
    return files | {"tokenizer_config.json": files.get("tokenizer_config.json", {}) | options}


def without(files, *names):
    return {name: content for name, content in files.items() if name not in names}


def _with_json(document, name, **options):
    config = {"tokenizer_class": name, "added_tokens_decoder": listing(document), **options}
    return {"tokenizer.json": document, "tokenizer_config.json": config}


def llama():
    files = _with_json(example_json("base"), "LlamaTokenizer", add_bos_token=True)
    return files | {"tokenizer.model": example_files("base")["tokenizer.model"]}


@cache
def _trained_bytes(pattern):
    tokenizer = tokenizers.Tokenizer(models.BPE())
    split = pre_tokenizers.Split(tokenizers.Regex(split_patterns()[pattern]), "isolated")
    table = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=pattern == "gpt2")
    tokenizer.pre_tokenizer = table if pattern == "gpt2" else pre_tokenizers.Sequence([split, table])
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=1200, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([*_LINES, *PROBES.values()], trainer)
    return tokenizer.to_str()


def byte_level(pattern="gpt2"):
    document = json.loads(_trained_bytes(pattern))
    document["model"]["merges"] = [" ".join(pair) for pair in document["model"]["merges"]]
    return document


def gpt2():
    document = byte_level()
    vocabulary = document["model"]["vocab"]
    vocabulary["<|endoftext|>"] = len(vocabulary)
    document = with_added(document, "<|endoftext|>", special=True)
    document["added_tokens"][0]["id"] -= 1
    merges = "\n".join(["#version: 0.2", *document["model"]["merges"], ""])
    return _with_json(document, "GPT2Tokenizer") | {"vocab.json": vocabulary, "merges.txt": merges}


def chat():
    """ChatML over Llama 3's split pattern, with the configs of a model that generates."""
    document = with_added(byte_level("llama3"), "<|endoftext|>", "<|im_start|>", "<|im_end|>", special=True)
    end = document["added_tokens"][-1]["id"]
    options = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>", "chat_template": CHATML}
    config = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "vocab_size": end + 1, "eos_token_id": end}
    files = _with_json(document, "PreTrainedTokenizerFast", **options)
    return files | {"config.json": config | {"bos_token_id": None}, "generation_config.json": {"eos_token_id": end}}


def ranks():
    files = chat()
    table = {character: byte for byte, character in BYTE_CHARACTERS.items()}
    tokens = (bytes(map(table.get, token)) for token in files["tokenizer.json"]["model"]["vocab"])
    lines = "".join(f"{base64.b64encode(token).decode()} {rank}\n" for rank, token in enumerate(tokens))
    return without(files, "tokenizer.json") | {"tokenizer.model": lines}


def bert():
    words = sorted({word for line in _LINES for word in line.split() if word.isalpha()})
    letters = sorted({letter for line in _LINES for letter in line if letter.strip()})
    tokens = list(dict.fromkeys([*_BERT_SPECIALS, *letters, *(f"##{x}" for x in letters if x.isalnum()), *words]))
    tokenizer = tokenizers.Tokenizer(models.WordPiece({token: i for i, token in enumerate(tokens)}))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(_BERT_SPECIALS)
    files = _with_json(json.loads(tokenizer.to_str()), "BertTokenizer", do_lower_case=False)
    return files | {"vocab.txt": "\n".join([*tokens, ""])}


@cache
def unigram_pieces():
    model = io.BytesIO()
    options = {"vocab_size": 400, "hard_vocab_limit": False, "character_coverage": 1.0, "minloglevel": 2}
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1, "num_threads": 1}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(_LINES), model_writer=model, **options, **ids)
    return model.getvalue()


def t5():
    proto = ModelProto.FromString(unigram_pieces())
    tokenizer = tokenizers.Tokenizer(models.Unigram([(piece.piece, piece.score) for piece in proto.pieces], 2))
    tokenizer.normalizer = normalizers.Precompiled(proto.normalizer_spec.precompiled_charsmap)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    tokenizer.add_special_tokens(["<pad>", "</s>", "<unk>"])
    return _with_json(json.loads(tokenizer.to_str()), "T5Tokenizer", extra_ids=0) | {"spiece.model": unigram_pieces()}


def converted(files, path, pre="smaug-bpe", types=None, rows=None, eos=None, **keys):
    """The GGUF that llama.cpp's converter writes for one of these models. `types` and `eos` name tokens."""
    options = files["tokenizer_config.json"]
    keys = {f"ggml.{key}": value for key, value in keys.items()}
    keys |= {"chat_template": options["chat_template"]} if "chat_template" in options else {}
    if "tokenizer.model" in files:
        pieces = ModelProto.FromString(files["tokenizer.model"]).pieces
        tokens, kinds = [piece.piece for piece in pieces], {piece.piece: piece.type for piece in pieces}
        design = {"keys": {"ggml.scores": [piece.score for piece in pieces]} | keys, "bos": 1, "eos": 2}
    else:
        model, added = (files["tokenizer.json"][key] for key in ("model", "added_tokens"))
        kinds = {token["content"]: 3 for token in added}
        tokens = list(dict.fromkeys([*model["vocab"], *kinds]))
        design = {"model": "gpt2", "merges": model["merges"], "pre": pre, "keys": keys}
        design["eos"] = tokens.index(eos or options.get("eos_token", "<|endoftext|>"))
    types = [(kinds | (types or {})).get(token, 1) for token in tokens]
    return write_gguf(path, tokens, types=types, rows=rows, **design)
