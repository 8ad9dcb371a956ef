"""Train the small tokenizers in data/vocabdb_data/examples. Run it from anywhere, with no arguments."""

import io
import json
import random
import shutil
import string

import sentencepiece
from tokenizers import (
    AddedToken,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from vocabdb_data import EXAMPLES

SUBJECTS = [
    "the model",
    "a token",
    "the reader",
    "my script",
    "the engine",
    "this file",
    "our team",
    "the sampler",
    "it",
    "someone",
]
VERBS = [
    "reads",
    "writes",
    "splits",
    "merges",
    "loses",
    "keeps",
    "counts",
    "decodes",
    "checks",
    "finds",
    "loads",
    "trains on",
]
OBJECTS = [
    "the text",
    "every byte",
    "a space",
    "it",
    "the world",
    "new words",
    "the weights",
    "long lines",
    "the answer",
    "hello",
]
ENDINGS = [". ", " again.", " today.", " with care.", " in order.", " at 10:45.", " for 2 days.", "!", "?"]
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)
ROLES = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}


def sentences():
    chance = random.Random(0)
    for _ in range(3000):
        yield " ".join(chance.choice(words) for words in (SUBJECTS, VERBS, OBJECTS)) + chance.choice(ENDINGS)
    yield from ["Hello, world", string.ascii_letters, string.digits, string.punctuation] * 20


def train_pieces(add_dummy_prefix):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=sentences(),
        model_writer=model,
        model_type="bpe",
        vocab_size=512,
        byte_fallback=True,
        character_coverage=1.0,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        add_dummy_prefix=add_dummy_prefix,
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()


def converted_as_llama(model, renames=None):
    """What a converter writes that takes every SentencePiece model for Llama's."""
    processor = sentencepiece.SentencePieceProcessor(model_proto=model)
    names = [(renames or {}).get(i, processor.id_to_piece(i)) for i in range(processor.get_piece_size())]
    ids = {name: i for i, name in enumerate(names)}
    merges = [(n[:i], n[i:]) for n in names[259:] for i in range(1, len(n)) if n[:i] in ids and n[i:] in ids]
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    tokenizer.add_special_tokens([*names[:3], "<s>", "</s>"])
    bos = ("<s>", tokenizer.token_to_id("<s>"))
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[bos])
    return tokenizer


def train_byte_level(alphabet):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    options = {"special_tokens": ["<|endoftext|>"], "initial_alphabet": alphabet, "show_progress": False}
    tokenizer.train_from_iterator(sentences(), trainers.BpeTrainer(vocab_size=384, **options))
    return tokenizer


def document(tokenizer, merges_as_pairs=False):
    saved = json.loads(tokenizer.to_str())
    if not merges_as_pairs:
        saved["model"]["merges"] = [" ".join(pair) for pair in saved["model"]["merges"]]
    return saved


def save(name, files):
    (EXAMPLES / name).mkdir(parents=True)
    for file, content in files.items():
        data = content if isinstance(content, bytes) else (json.dumps(content, ensure_ascii=False) + "\n").encode()
        (EXAMPLES / name / file).write_bytes(data)


def save_sentencepiece(name, model, tokenizer):
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "add_bos_token": True, **ROLES, "chat_template": TEMPLATE}
    files = {"tokenizer.model": model, "tokenizer.json": document(tokenizer), "tokenizer_config.json": config}
    save(name, files | {"config.json": {"vocab_size": tokenizer.get_vocab_size()}})


def main():
    shutil.rmtree(EXAMPLES, ignore_errors=True)
    base, unprefixed = train_pieces(add_dummy_prefix=True), train_pieces(add_dummy_prefix=False)
    save_sentencepiece("base", base, converted_as_llama(base))
    extended = converted_as_llama(base)
    extended.add_tokens([AddedToken(word, normalized=False) for word in ("<think>", "</think>", "<tool>")])
    save_sentencepiece("added-words", base, extended)
    save_sentencepiece("no-spaces", unprefixed, converted_as_llama(unprefixed, {1: "<|start|>", 2: "<|end|>"}))
    whole = train_byte_level(sorted(pre_tokenizers.ByteLevel.alphabet()))
    save("byte-level", {"tokenizer.json": document(whole)})
    save("merges-as-pairs", {"tokenizer.json": document(whole, merges_as_pairs=True)})
    save("wrong-weights", {"tokenizer.json": document(whole), "config.json": {"vocab_size": 65536}})
    save("dropped-bytes", {"tokenizer.json": document(train_byte_level(["Ċ"]))})


if __name__ == "__main__":
    main()
