"""The functions that add the added and special tokens of a model's config files to its vocabulary file's tokenizer."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from vocabdb_data.llama_cpp import llama_cpp
from vocabdb_ingest.formats.added import added_token, number_in_order
from vocabdb_ingest.model.records import Declaration
from vocabdb_ingest.model.tokenizer import Kind, LayerToken, Tokenizer


def with_declared(tokenizer: Tokenizer, declarations: Sequence[Declaration], trusts_ids: bool) -> Tokenizer:
    """Return `tokenizer` with the added tokens that config files list with ids, as in `added_tokens_decoder`.

    transformers closes gaps between the ids, while a model's custom code (`trusts_ids`) takes them as stated. Unless
    the vocabulary is a tokenizer.json, a new token on an id in use replaces the token there.
    """
    known = tokenizer.ids_of(declaration.content for declaration in declarations)
    in_use = tokenizer.rows_at(declaration.id or 0 for declaration in declarations)
    for declaration in declarations:
        renames = declaration.id in in_use and tokenizer.format != "tokenizer.json"
        is_placed = trusts_ids or (renames and declaration.content not in known)
        if declaration.id is not None and is_placed:
            known[declaration.content] = declaration.id
    next_id = max([tokenizer.highest_id, *known.values()]) + 1
    return _with_numbered(tokenizer, number_in_order(declarations, known, next_id))


def with_named(tokenizer: Tokenizer, specials: Sequence[Declaration], by_count: bool = False) -> Tokenizer:
    """Return `tokenizer` with the special tokens that config files name without an id, such as `pad_token`.

    A token that is not in the vocabulary gets the next free id, as in transformers. With `by_count`, it gets the number
    of tokens as its id, which is one in use if the ids have a gap.
    """
    known = tokenizer.ids_of(special.content for special in specials)
    added = {token.token for token in tokenizer.added_tokens}
    fresh = [special for special in specials if special.content not in added]
    next_id = len(tokenizer.tokens) if by_count else tokenizer.highest_id + 1
    return _with_numbered(tokenizer, number_in_order(fresh, known, next_id))


def _with_numbered(tokenizer: Tokenizer, numbered: Sequence[tuple[Declaration, int]]) -> Tokenizer:
    if not numbered:
        return tokenizer
    layer = {token.id: token for token in tokenizer.layer}
    rows = tokenizer.rows_at(token_id for _, token_id in numbered)
    for declaration, token_id in numbered:
        old, row = layer.get(token_id), rows.get(token_id)
        is_same = old is not None and old.token == declaration.content
        if old is not None and is_same and old.declared_in == "tokenizer.json":
            continue  # that file is what the library loads
        token = added_token(
            declaration,
            token_id,
            tokenizer.scheme,
            score=row and row["score"],
            in_model=old.in_model and is_same if old else row is not None and row["token"] == declaration.content,
            is_appended=old.is_appended if old else row is None,
        )
        layer[token_id] = _keeping_kind(token, old) if old and is_same else token
    return replace(tokenizer, layer=tuple(sorted(layer.values(), key=lambda token: token.id)))


def _keeping_kind(token: LayerToken, old: LayerToken) -> LayerToken:
    """Return the added `token` with the kind and bytes of the `old` token at its id, if `old` is special or unknown.

    Listing a SentencePiece control or unknown piece as an added token does not turn it into text.
    """
    if old.kind in ("special", "unknown"):
        return msgspec.structs.replace(token, kind=old.kind, bytes=old.bytes)
    return token


def with_kinds(tokenizer: Tokenizer, kinds: dict[str, Kind]) -> Tokenizer:
    """Return `tokenizer` with each non-ordinary token named in `kinds` set to that kind, such as `special`."""
    layer = tuple(
        msgspec.structs.replace(token, kind=kinds[token.token], bytes=token.token.encode())
        if token.token in kinds
        else token
        for token in tokenizer.layer
    )
    return tokenizer if layer == tokenizer.layer else replace(tokenizer, layer=layer)


def with_llama_cpp_markers(tokenizer: Tokenizer, file: str) -> Tokenizer:
    """Return a GGUF's `tokenizer` with the tokens that llama.cpp knows by name, such as `<|im_end|>`, made special.

    llama.cpp treats them as control tokens whatever their type in the GGUF.
    """
    if tokenizer.format != "gguf":
        return tokenizer
    present = tokenizer.ids_of([*llama_cpp().stops, *llama_cpp().markers])
    return with_named(tokenizer, [Declaration(name, None, file, special=True) for name in present])
