"""Writing a tokenizer as GGUF metadata. Keys are named here without their `tokenizer.` prefix, as in `ggml.tokens`."""

from collections.abc import Iterator
from typing import Any

from vocabdb.chat.templates import conversation_of, turn_ends
from vocabdb.edits.writers import InexpressibleError
from vocabdb.edits.writers.ranks import require_plain_bytes
from vocabdb.edits.writers.sentencepiece import (
    CONTROL,
    NORMAL,
    TYPES,
    UNUSED,
    USER_DEFINED,
    flags_of,
    pieces_of,
    scores_of,
)
from vocabdb.edits.writers.side_files import role_ids
from vocabdb.edits.writers.tokenizer_json import merges_of, spelled
from vocabdb.encode.engines.splitting import patterns_of
from vocabdb.loaders.default import default_stops
from vocabdb.loaders.llama_cpp.vocabulary import pre_for
from vocabdb_ingest import METASPACE, Model, ModelFiles, Tokenizer, new_gguf

__all__ = ["CONTROL", "NORMAL", "TYPES", "UNUSED", "content_of", "cutting_keys", "key_sets", "role_key", "role_keys"]

Keys = dict[str, Any]
_ROLE_NAMES = {"unk": "unknown", "pad": "padding", "sep": "seperator"}  # as llama.cpp spells it


def role_key(role: str) -> str:
    return f"ggml.{_ROLE_NAMES.get(role, role)}_token_id"


def key_sets(model_files: ModelFiles, tokenizer: Tokenizer) -> Iterator[Keys]:
    """Yield candidate sets of GGUF keys that describe `tokenizer`, starting with the likeliest to give the same ids."""
    if tokenizer.algorithm == "BPE" and not tokenizer.scheme.space:
        require_plain_bytes(tokenizer, "A GGUF")
    templates = {f"chat_template.{each.name}".removesuffix(".default"): each.template for each in model_files.templates}
    if names := [each.name for each in model_files.templates if each.name != "default"]:
        templates |= {"chat_templates": names}  # type: ignore[dict-item]
    rest = role_keys(model_files, tokenizer) | _bos_and_eos_keys(tokenizer) | templates
    for cutting in cutting_keys(tokenizer):
        for pieces in _token_lists(tokenizer):
            tokens = {"ggml.tokens": [name for name, _ in pieces], "ggml.token_type": [kind for _, kind in pieces]}
            yield cutting | tokens | rest


def cutting_keys(tokenizer: Tokenizer) -> Iterator[Keys]:
    """Yield candidates for the GGUF keys that decide how text is split: `ggml.model`, `ggml.pre`, merges or scores.

    The token list itself is not included.
    """
    if tokenizer.settings.engine == "rwkv":
        yield {"ggml.model": "rwkv"}
    elif tokenizer.algorithm == "WordPiece":
        if not all(stage.config.get("lowercase") for stage in tokenizer.pipeline.find("BertNormalizer")):
            raise InexpressibleError("Builds of llama.cpp lower-case all text for WordPiece, and this model is cased.")
        yield {"ggml.model": "bert"}
    elif tokenizer.scheme.byte_level or tokenizer.scheme.raw:
        pre = pre_for(patterns_of(tokenizer), tokenizer)
        if pre is None:
            raise InexpressibleError("A GGUF can only name a split pattern that llama.cpp has, and it lacks this one.")
        merges = [" ".join(pair) for pair in merges_of(tokenizer, spelled(tokenizer))]
        yield {"ggml.model": "gpt2", "ggml.pre": pre, "ggml.merges": merges}
    else:
        keys = _spacing_keys(tokenizer)
        for scores in scores_of(tokenizer):
            yield keys | {"ggml.scores": [scores.get(i, 0.0) for i in range(tokenizer.highest_id + 1)]}


def _spacing_keys(tokenizer: Tokenizer) -> Keys:
    flags = flags_of(tokenizer, "A GGUF")
    charsmap = next(iter(tokenizer.charsmaps.values()), b"")
    is_bpe = tokenizer.algorithm == "BPE"
    if is_bpe != tokenizer.scheme.byte_fallback:
        raise InexpressibleError(
            "A GGUF has byte fallback for a SentencePiece BPE and not for a Unigram, unlike this model."
        )
    if is_bpe and (charsmap or flags["remove_extra_whitespaces"]):
        what = "the normalizer's character map" if charsmap else "a normalizer that removes extra spaces"
        raise InexpressibleError(f"A GGUF of a BPE cannot express {what}.")
    keys: Keys = {"ggml.model": "llama" if is_bpe else "t5", "ggml.add_space_prefix": flags["add_dummy_prefix"]}
    keys |= {} if is_bpe else {"ggml.remove_extra_whitespaces": flags["remove_extra_whitespaces"]}
    return keys | ({"ggml.precompiled_charsmap": bytearray(charsmap)} if charsmap else {})


def _token_lists(tokenizer: Tokenizer) -> Iterator[list[tuple[str, int]]]:
    names = _names(tokenizer)
    ids = tokenizer.tokens["id"].to_pylist()
    kinds = dict(zip(ids, map(TYPES.__getitem__, tokenizer.tokens["kind"].to_pylist()), strict=True))
    if tokenizer.scheme.space:
        kinds = {i: kind for i, (_, kind) in enumerate(pieces_of(tokenizer)) if i in names}
    pieces = [(names.get(i, f"[PAD{i}]"), kinds.get(i, UNUSED)) for i in range(tokenizer.highest_id + 1)]
    # llama.cpp looks for a user-defined token in the text as it was given.
    yield [
        (name.replace(METASPACE, " ") if k == USER_DEFINED and tokenizer.scheme.space else name, k)
        for name, k in pieces
    ]
    own = {token.id for token in tokenizer.layer if token.declared_in == "sentencepiece"}
    if own:  # as plain pieces, they get no prefix after them
        yield [(name, NORMAL if token_id in own else kind) for token_id, (name, kind) in enumerate(pieces)]


def _names(tokenizer: Tokenizer) -> dict[int, str]:
    tokens = spelled(tokenizer)
    ids, names = tokens["id"].to_pylist(), tokens["token"].to_pylist()
    if tokenizer.settings.engine == "rwkv":
        names = [repr(value)[2:-1] for value in tokens["bytes"].to_pylist()]
    elif tokenizer.algorithm == "WordPiece" and tokenizer.format != "gguf":
        rows = zip(names, tokens["kind"].to_pylist(), strict=True)
        names = [n if kind != "normal" else n[2:] if n.startswith("##") else METASPACE + n for n, kind in rows]
    return dict(zip(ids, names, strict=True))


def role_keys(model_files: ModelFiles, tokenizer: Tokenizer) -> Keys:
    """Return the GGUF keys for the special tokens' ids, such as `ggml.bos_token_id`.

    A GGUF has room for three stop ids: EOS, EOT and EOM. After the EOS, a token that ends the assistant's turn has
    priority.
    """
    ids = role_ids(model_files, tokenizer)
    ends = [token.id for token in turn_ends(conversation_of(model_files), tokenizer)]
    stops = default_stops(Model("", model_files, ""))[0].ids or []
    others = sorted({*stops} - {ids.get("eos")}, key=lambda token_id: (token_id not in ends, token_id))
    further = dict(zip(("eot", "eom"), others if tokenizer.format != "gguf" else (), strict=False))
    roles = {role: ids[role] for role in ("bos", "eos", "unk", "sep", "pad", "mask", "eot", "eom") if role in ids}
    return {role_key(role): token_id for role, token_id in (roles | further).items()}


def _bos_and_eos_keys(tokenizer: Tokenizer) -> Keys:
    keys: Keys = {}
    for role, ids in zip(("bos", "eos"), tokenizer.pipeline.bos_and_eos(), strict=True):
        if ids[1:]:
            raise InexpressibleError(
                f"A GGUF can put one token on each side of a text, and this model puts {len(ids)}."
            )
        keys |= {f"ggml.add_{role}_token": bool(ids)} | {role_key(role): token_id for token_id in ids}
    return keys


def content_of(keys: Keys) -> bytes:
    """Return the bytes of a vocabulary-only GGUF file, with the tokenizer metadata `keys` and no tensors."""
    values = {f"tokenizer.{key}": value for key, value in keys.items() if value not in ("", [])}
    return new_gguf({"general.architecture": "llama"} | values)
