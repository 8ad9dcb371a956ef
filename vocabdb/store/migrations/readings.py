"""Marks what the file parsers of older releases left out of a stored model, or got wrong."""

from dataclasses import replace

import msgspec

from vocabdb_ingest import (
    ADAPTER_CONFIG,
    GENAI_CONFIG,
    MODELFILE,
    OLLAMA_CONFIG,
    OLLAMA_MESSAGES,
    OLLAMA_PARAMS,
    OLLAMA_SYSTEM,
    OLLAMA_TEMPLATE,
    POOLING_CONFIG,
    SENTENCE_CONFIG,
    SENTENCE_MODULES,
    Details,
    Tokenizer,
)

_UNKNOWN_TO_READER_3 = (GENAI_CONFIG, SENTENCE_CONFIG)
_UNKNOWN_TO_READER_2 = (*_UNKNOWN_TO_READER_3, MODELFILE, OLLAMA_SYSTEM, OLLAMA_MESSAGES, OLLAMA_CONFIG, POOLING_CONFIG)
_UNKNOWN_TO_READER_1 = (*_UNKNOWN_TO_READER_2, ADAPTER_CONFIG, SENTENCE_MODULES, OLLAMA_PARAMS, OLLAMA_TEMPLATE)


def migrated_details(details: Details, format: str, reader_version: int) -> Details:
    if reader_version > (2 if format == "gguf" else 1):
        return details
    lacking = "how its files were saved" if reader_version == 1 else "its GGUF's architecture and types"
    return msgspec.structs.replace(details, unnoted=f"an older release stored the model, and did not note {lacking}")


def migrated_tokenizer(tokenizer: Tokenizer) -> Tokenizer:
    """Return a stored tokenizer, marked as unable to encode if an older release misread its file.

    Parser versions 1 and 2 read a tokenizer.json of any `version` as 1.0, and only noted that the library refuses it.
    """
    native = dict(tokenizer.settings.native)
    if "$.version" not in native.pop("shape_fault", ""):
        return tokenizer
    reason = "an older release misread this version of tokenizer.json, so the model must be ingested again"
    settings = msgspec.structs.replace(tokenizer.settings, cannot_encode=reason, native=native)
    return replace(tokenizer, settings=settings)


def files_passed_over(reader_version: int) -> tuple[str, ...]:
    """Return the names of the config files that the parser version `reader_version` ignored.

    Finding such a file now does not mean that the model has changed.
    """
    return {1: _UNKNOWN_TO_READER_1, 2: _UNKNOWN_TO_READER_2, 3: _UNKNOWN_TO_READER_3}.get(reader_version, ())
