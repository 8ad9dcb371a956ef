"""Two files of one model disagree on whether a text starts with a space.

SentencePiece's `add_dummy_prefix` puts a space before the text and takes one off when decoding. A converter that
assumes Llama writes the same into tokenizer.json (Prepend or Metaspace) or a GGUF (`add_space_prefix`), even where
the source has it off. The first word then gets another id, and streaming decoders lose every space.

Healthy look-alike: Llama 2 has the prefix in both files.
"""

from collections.abc import Iterator

from vocabdb.display import quoted
from vocabdb.engines import Encoder, build_skeleton, sample_word
from vocabdb.rules._subject import Report, Subject

ERROR_TEXTS = ("no spaces", "missing spaces", "without spaces", "spaces are missing")


def check(subject: Subject) -> Iterator[Report]:
    others = subject.vocabulary_files("tokenizer.json", "gguf")
    for source_file, source in subject.vocabulary_files("sentencepiece")[:1]:
        word = sample_word(source)
        for file, converted in others if word and source.scheme.space else ():
            if word and converted.scheme.space and converted.scheme.is_exact:
                pair = {source_file.name: build_skeleton(source), file.name: build_skeleton(converted)}
                yield from _compare(pair, *word)


def _compare(encoders: dict[str, Encoder], word_id: int, word: str) -> Iterator[Report]:
    text = word.strip()
    read_as = {file: encoder.joined_bytes(encoder.encode(text)) for file, encoder in encoders.items()}
    adding = [file for file, value in read_as.items() if value.startswith(b" ")]
    if len(adding) != 1:
        return
    source, converted = encoders
    alone = {file: encoder.decode([word_id]) for file, encoder in encoders.items()}
    contrast = f"{converted} puts a space before the text and {source} does not"
    fix = f"Use {source}, or remove the prefix from {converted}: its Prepend normalizer and Strip decoder, "
    fix += 'or set Metaspace\'s "prepend_scheme" to "never", or GGUF\'s add_space_prefix to false.'
    if adding == [source]:
        contrast = f"{source} puts a space before the text and {converted} does not"
        fix = f"Use {source}, or convert it again with the prefix space on."
    yield Report(
        "error",
        f"{contrast}. Id {word_id} alone decodes as {quoted(alone[converted])} with {converted}, "
        f"but as {quoted(alone[source])} with {source}.",
        hurts="Everyone: the first word gets ids that training never saw there, "
        "and engines that decode a token at a time can lose every space.",
        fix=fix,
        evidence={
            "files": list(encoders),
            "ids": [word_id],
            "decoded": alone,
            "text": text,
            "encoded_as": {file: value.decode(errors="replace") for file, value in read_as.items()},
        },
    )
