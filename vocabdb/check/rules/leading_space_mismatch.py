"""Two files of one model disagree on whether a text starts with a space.

SentencePiece's `add_dummy_prefix` puts a space before the text and takes one off when decoding. A converter
that assumes Llama writes the same into tokenizer.json (Prepend or Metaspace) or a GGUF
(`add_space_prefix`), even where the source has it off. The first word then gets another id, and streaming
decoders lose every space.

Healthy look-alike: Llama 2 has the prefix in both files.
"""

from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.encode.engines import Encoder, build_skeleton, sample_word
from vocabdb.output.display import quoted
from vocabdb_ingest import Tokenizer

ERROR_TEXTS = ("no spaces", "missing spaces", "without spaces", "spaces are missing")


def check(context: RuleContext) -> Iterator[Finding]:
    # In the order of conversion, so the first is the one that the weights were most likely trained with.
    files = [
        (file.name, tokenizer)
        for format in ("sentencepiece", "tokenizer.json", "gguf")
        for file, tokenizer in context.vocabulary_files(format)
        if tokenizer.scheme.space and tokenizer.scheme.is_exact and not tokenizer.settings.cannot_encode
    ]
    if len(files) < 2 or (word := sample_word(files[0][1])) is None:
        return
    source_name, source = files[0]
    for name, converted in files[1:]:
        if converted.format != source.format:
            yield from _compare({source_name: build_skeleton(source), name: build_skeleton(converted)}, *word)


def _compare(encoders: dict[str, Encoder], word_id: int, word: str) -> Iterator[Finding]:
    text = word.strip()
    read_as = {file: encoder.joined_bytes(encoder.encode(text)) for file, encoder in encoders.items()}
    source, converted = encoders
    if read_as[source].startswith(b" ") == read_as[converted].startswith(b" "):
        return
    adding, plain = (source, converted) if read_as[source].startswith(b" ") else (converted, source)
    alone = {file: encoder.decode([word_id]) for file, encoder in encoders.items()}
    message = f"{adding} puts a space before the text and {plain} does not: "
    message += f"it encodes {quoted(text)} as {quoted(read_as[adding])}."
    if alone[adding] != alone[plain]:
        message += f" It also takes one off when decoding: id {word_id} alone is {quoted(alone[adding])} "
        message += f"with {adding}, but {quoted(alone[plain])} with {plain}."
    remedy = f"convert {converted} again with the prefix space on"
    if adding == converted:
        remedy = f"take the prefix out of {converted}: {_prefix_setting(encoders[converted].tokenizer)}"
    yield finding(
        "error",
        message,
        hurts="Everyone: the first word gets ids that training never saw there, "
        "and engines that decode a token at a time can print no spaces at all.",
        fix=f"Use {source}, or {remedy}.",
        evidence={
            "files": list(encoders),
            "ids": [word_id],
            "decoded": alone,
            "text": text,
            "encoded_as": {file: value.decode(errors="replace") for file, value in read_as.items()},
        },
    )


def _prefix_setting(tokenizer: Tokenizer) -> str:
    if tokenizer.format == "gguf":
        return "set tokenizer.ggml.add_space_prefix to false"
    if tokenizer.pipeline.find("Metaspace", "pre_tokenizer"):
        return 'set "prepend_scheme" to "never" in each Metaspace'
    return "remove its Prepend normalizer and its Strip decoder"
