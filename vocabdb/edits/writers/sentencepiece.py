"""Writing a tokenizer as a SentencePiece model."""

from collections.abc import Iterator, Sequence
from typing import Any

from vocabdb.edits.writers import InexpressibleError
from vocabdb.edits.writers.side_files import placeholder
from vocabdb.encode.engines.hugging_face import words_of
from vocabdb_ingest import ALGORITHMS, METASPACE, SpecialTokenSetting, Tokenizer

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)  # GGUF has the same numbers
TYPES = {
    "normal": NORMAL,
    "unknown": UNKNOWN,
    "special": CONTROL,
    "added": USER_DEFINED,
    "unused": UNUSED,
    "byte": BYTE,
}
_SPACING = ("Precompiled", "Prepend", "Replace", "Strip")


def models(tokenizer: Tokenizer, claims: Sequence[SpecialTokenSetting]) -> Iterator[Any]:
    """Yield candidate SentencePiece ModelProtos for `tokenizer`, starting with the likeliest to give the same ids."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    flags = flags_of(tokenizer, "SentencePiece")
    unknown = tokenizer.id_of(tokenizer.unknown_token or "")
    if unknown is None:
        raise InexpressibleError("SentencePiece insists on an unknown token, and this vocabulary has none.")
    for scores in scores_of(tokenizer):
        model = ModelProto()
        for token_id, (name, piece_type) in enumerate(marked(pieces_of(tokenizer))):
            piece_type = UNKNOWN if token_id == unknown else CONTROL if piece_type == UNKNOWN else piece_type
            model.pieces.add(piece=name, score=scores.get(token_id, 0.0), type=piece_type)
        _describe(model, tokenizer, claims, unknown)
        for flag, value in flags.items():
            setattr(model.normalizer_spec, flag, value)
        yield model


def _describe(model: Any, tokenizer: Tokenizer, claims: Sequence[SpecialTokenSetting], unknown: int) -> None:
    trainer = model.trainer_spec
    charsmap = next(iter(tokenizer.charsmaps.values()), b"")
    trainer.model_type = next(number for number, name in ALGORITHMS.items() if name == tokenizer.algorithm)
    trainer.vocab_size = len(model.pieces)
    trainer.byte_fallback = tokenizer.scheme.byte_fallback
    trainer.treat_whitespace_as_suffix = tokenizer.settings.native.get("treat_whitespace_as_suffix", False)
    ids = {claim.role: claim.id for claim in reversed(claims) if claim.token} | {"unk": unknown}
    for role in ("unk", "bos", "eos", "pad"):
        token_id = ids.get(role)
        is_held = token_id is not None and token_id < len(model.pieces) and (role == "unk" or token_id != unknown)
        setattr(trainer, f"{role}_id", token_id if is_held else -1)
        if is_held:
            setattr(trainer, f"{role}_piece", model.pieces[token_id].piece)
    model.normalizer_spec.name = "user_defined" if charsmap else "identity"
    model.normalizer_spec.precompiled_charsmap = charsmap


def flags_of(tokenizer: Tokenizer, format: str) -> dict[str, bool]:
    """Return how `tokenizer` treats spaces, as SentencePiece normalizer flags such as `add_dummy_prefix`.

    Raise InexpressibleError, naming the target `format`, if such flags cannot describe the tokenizer.
    """
    if tokenizer.settings.engine == "sentencepiece":
        flags = ("add_dummy_prefix", "remove_extra_whitespaces", "escape_whitespaces")
        return {flag: tokenizer.settings.native.get(flag, True) for flag in flags}
    is_fit = tokenizer.settings.engine == "tokenizers" and tokenizer.algorithm in ("BPE", "Unigram")
    if not is_fit or tokenizer.scheme.space != METASPACE:
        raise InexpressibleError(f"{format} cannot express {described(tokenizer)}.")
    for stage in tokenizer.pipeline.section("normalizer"):
        if stage.type not in _SPACING and not (stage.type == "NFC" and tokenizer.charsmaps):  # a charsmap does NFC too
            raise InexpressibleError(f"{format} cannot express the normalizer {stage.type}.")
    seen = "".join(map(str, words_of(tokenizer, ["a  b"])[0]))
    return {"add_dummy_prefix": seen.startswith(METASPACE), "remove_extra_whitespaces": f"a{METASPACE}b" in seen}


def described(tokenizer: Tokenizer) -> str:
    scheme = tokenizer.scheme
    if tokenizer.algorithm != "BPE":
        return f"{'a Marian' if tokenizer.settings.engine == 'marian' else 'this'} {tokenizer.algorithm} model"
    spelling = "marks for word ends" if not scheme.is_exact else "bytes" if scheme.byte_level or scheme.raw else None
    return f"a BPE over {spelling or 'characters'}"


def pieces_of(tokenizer: Tokenizer) -> list[tuple[str, int]]:
    """Return (token, SentencePiece piece type) for every id up to the highest; gaps get unused placeholder pieces."""
    rows = zip(*(tokenizer.tokens[column].to_pylist() for column in ("id", "token", "kind")), strict=True)
    pieces = {token_id: (name, TYPES[kind]) for token_id, name, kind in rows}
    if tokenizer.settings.engine == "tokenizers" and tokenizer.pipeline.model.config.get("ignore_merges"):
        made = _first_merges(tokenizer)  # a token that no merge makes is found whole, as a user-defined piece is
        whole = {i: name for i, (name, kind) in pieces.items() if kind == NORMAL and name[1:] and name not in made}
        pieces |= {token_id: (name, USER_DEFINED) for token_id, name in whole.items()}
    return [pieces.get(i, (placeholder(i), UNUSED)) for i in range(tokenizer.highest_id + 1)]


def marked(pieces: list[tuple[str, int]]) -> list[tuple[str, int]]:
    """Return `pieces` with each space replaced by `▁`, as SentencePiece spells them.

    A piece keeps its spaces if the new spelling already exists, since SentencePiece refuses duplicates.
    """
    names = {name for name, _ in pieces}
    return [(name if (new := name.replace(" ", METASPACE)) in names else new, kind) for name, kind in pieces]


def scores_of(tokenizer: Tokenizer) -> Iterator[dict[int, float]]:
    """Yield candidate SentencePiece scores for `tokenizer`, each as a dict from id to score.

    For a BPE with a merge list, the scores are derived from the merge order: an earlier merge scores higher.
    """
    tokens = tokenizer.tokens
    ids = tokens["id"].to_pylist()
    if tokenizer.merges is None or tokenizer.settings.engine == "sentencepiece":
        yield dict(zip(ids, tokens["score"].fill_null(0.0).to_pylist(), strict=True))
        return
    ranks = _first_merges(tokenizer)
    names = dict(zip(ids, tokens["token"].to_pylist(), strict=True))
    scores = {i: -float(ranks.get(name, len(ranks) + i)) for i, name in names.items()}
    yield scores
    # Runs of spaces often shared one score, under which they are joined from the left.
    runs = [i for i, name in names.items() if name in ranks and not name.strip(METASPACE)]
    if runs:
        yield scores | dict.fromkeys(runs, min(scores[i] for i in runs))


def _first_merges(tokenizer: Tokenizer) -> dict[str, int]:
    columns = tokenizer.merges.table.columns if tokenizer.merges else ()
    made = (left + (right or "") for left, right in zip(*(column.to_pylist() for column in columns), strict=True))
    return {name: rank for rank, name in enumerate(dict.fromkeys(made))}
