"""Two files of one model disagree on whether a text starts with a space.

SentencePiece's `add_dummy_prefix` puts a space before the text and takes one off when decoding. A converter
that assumes Llama writes the same into tokenizer.json (Prepend or Metaspace) or a GGUF
(`add_space_prefix`), even where the source has it off. The first word then gets another id, and streaming
decoders lose every space.

The files cannot tell which of the two the model was trained with. It is only a warning where tokenizer_config.json sets
`add_prefix_space` to false, and the converted file agrees: no converter does that by default.

Healthy look-alike: Llama 2 has the prefix in both files.
"""

from collections.abc import Iterator

from vocabdb.check.context import RuleContext, token_list
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.configs import set_options
from vocabdb.edits.draft import Edit, together
from vocabdb.edits.stages import set_prefix
from vocabdb.edits.vocabulary import set_names
from vocabdb.edits.writers.side_files import placeholder
from vocabdb.encode.engines import Encoder, build_skeleton, sample_word
from vocabdb.text import quoted
from vocabdb_ingest import LayerToken, Tokenizer


@rule(repairs=("ids", "decode", "special-ids"))
def leading_space_mismatch(context: RuleContext) -> Iterator[Finding]:
    # In the order of conversion.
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
            yield from _compare({source_name: build_skeleton(source), name: build_skeleton(converted)}, *word, context)


def _compare(encoders: dict[str, Encoder], word_id: int, word: str, context: RuleContext) -> Iterator[Finding]:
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
        message += f" It also strips a space when decoding: id {word_id} alone is {quoted(alone[adding])} "
        message += f"with {adding}, but {quoted(alone[plain])} with {plain}."
    stated = context.model_files.config.add_prefix_space
    is_meant = stated is False and plain == converted
    if stated is not None:
        message += f" add_prefix_space in tokenizer_config.json sides with {adding if stated else plain}."
    remedy = _remedy(converted, encoders[converted].tokenizer, adding == converted, context)
    yield finding(
        "warning" if is_meant else "error",
        message,
        hurts=f"Engines that read {source} alone: the first word gets other ids."
        if is_meant
        else "Everyone who loads the file that was not used in training: the first word gets other ids, "
        "and engines that decode a token at a time can print no spaces at all.",
        fix=f"If the model was trained with {source}: {remedy}. If with {converted}: use only that file.",
        evidence={
            "files": list(encoders),
            "ids": [word_id],
            "decoded": alone,
            "text": text,
            "encoded_as": {file: value.decode(errors="replace") for file, value in read_as.items()},
        },
        by_trust={adding: _following(adding, plain, True, context), plain: _following(plain, adding, False, context)},
    )


def _remedy(file: str, tokenizer: Tokenizer, has_prefix: bool, context: RuleContext) -> str:
    steps = [f"in {file}, {_prefix_setting(tokenizer)}" if has_prefix else f"convert {file} again with the prefix on"]
    if tokenizer.format == "tokenizer.json" and "Llama" in (context.model_files.config.tokenizer_class or ""):
        steps.append(f'set "add_prefix_space" to {str(not has_prefix).lower()} in tokenizer_config.json')
    blanks = _blanks(tokenizer)
    if has_prefix and blanks:
        steps.append(
            f"give the added token {token_list(blanks)} a placeholder name in every file, or it cuts each word"
        )
    return "; ".join(steps)


def _prefix_setting(tokenizer: Tokenizer) -> str:
    if tokenizer.format == "gguf":
        return "set tokenizer.ggml.add_space_prefix to false"
    if tokenizer.pipeline.find("Metaspace", "pre_tokenizer"):
        return 'set "prepend_scheme" to "never" in each Metaspace'
    return "remove the Prepend normalizer and the Strip decoder"


def _blanks(tokenizer: Tokenizer) -> list[LayerToken]:
    """Return the added tokens that are a single space and have `normalized` on.

    A normalizer that prepends a space does so to such a token too, which then matches only two spaces.
    """
    return [token for token in tokenizer.added_tokens if token.bytes == b" " and token.normalized]


def _following(trusted: str, other: str, has_prefix: bool, context: RuleContext) -> Edit:
    config = context.model_files.config
    is_keyed = config.add_prefix_space is not None or ("Llama" in (config.tokenizer_class or "") and not has_prefix)
    blanks = {token.id: placeholder(token.id) for token in _blanks(context.tokenizer) if not has_prefix}
    return together(
        set_names(blanks, keep=trusted) if blanks else None,
        set_prefix(other, has_prefix),
        set_options({"add_prefix_space": has_prefix}) if is_keyed else None,
    )
