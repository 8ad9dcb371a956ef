"""Small models to break, and the reference libraries loaded from them."""

import json

import sentencepiece
import tokenizers
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from tests.support.builders import example_json, with_added
from vocabdb_data import EXAMPLES

BERT_LINES = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n[unused0]\ncat\ndog\n##s\n!\n"
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 499723\n"
CHATML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
NORMAL, UNKNOWN, CONTROL = 1, 2, 3


def example_files(name):
    """With JSON parsed, to change at will."""
    paths = (EXAMPLES / name).iterdir()
    return {p.name: json.loads(p.read_bytes()) if p.suffix == ".json" else p.read_bytes() for p in paths}


def llama_pieces(change=None):
    """The base example's SentencePiece model, after `change` has had its way with it."""
    return changed_pieces((EXAMPLES / "base" / "tokenizer.model").read_bytes(), change)


def changed_pieces(content, change):
    model = ModelProto.FromString(content)
    if change:
        change(model)
    return model.SerializeToString()


def byte_level_files():
    model = example_json()["model"]
    return {"vocab.json": model["vocab"], "merges.txt": "\n".join(["#version: 0.2", *model["merges"], ""])}


def chat_files(template=CHATML, **config):
    """ChatML's markers have the ids 384 and 385, and the end of text has 0."""
    return {
        "tokenizer.json": with_added(example_json(), "<|im_start|>", "<|im_end|>", special=True),
        "tokenizer_config.json": {"eos_token": "<|endoftext|>", "chat_template": template, **config},
    }


def with_model(document, **options):
    return document | {"model": document["model"] | options}


def split_at(pattern):
    """A byte-level pre-tokenizer with this pattern."""
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    table = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False}
    return {"type": "Sequence", "pretokenizers": [split, table]}


def loaded(document):
    return tokenizers.Tokenizer.from_str(document if isinstance(document, str) else json.dumps(document))


def processor(content):
    return sentencepiece.SentencePieceProcessor(model_proto=content)


def round_trip(document, text):
    library = loaded(document)
    return library.decode(library.encode(text, add_special_tokens=False).ids, skip_special_tokens=False)
