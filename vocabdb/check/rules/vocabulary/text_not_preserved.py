"""A tokenizer that should keep every byte changes a text when it encodes and decodes it.

Byte-level and byte-fallback models are trusted with code and whitespace. A stray Strip, a Whitespace
pre-tokenizer, a missing decoder or an added token that swallows spaces breaks that, with no error. The rule
takes away one stage or token at a time to find the one to blame.

Healthy look-alike: declared normalisation (NFC, lower case) and the prefix space. Bytes that have no token
belong to `missing-bytes`, and tokens that decode wrongly to `added-token-garbled`.
"""

from collections.abc import Iterator
from dataclasses import replace

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.vocabulary.added_token_garbled import garbled_tokens
from vocabdb.encode.engines import Encoder, build_skeleton
from vocabdb.encode.engines.hugging_face import HuggingFaceEncoder
from vocabdb.errors import CannotEncodeError
from vocabdb.text import quoted
from vocabdb_data.probes import PROBES
from vocabdb_ingest import METASPACE, Pipeline, Tokenizer

_DECLARED = (
    "NFC",
    "NFD",
    "NFKC",
    "NFKD",
    "Lowercase",
    "StripAccents",
    "Precompiled",
    "Nmt",
    "BertNormalizer",
)
_OWN_TEXTS = 20


@rule(no_repair="The model may have been trained on text that was changed this way.")
def text_not_preserved(context: RuleContext) -> Iterator[Finding]:
    tokenizer = context.tokenizer
    if not (tokenizer.scheme.covers_bytes and tokenizer.scheme.is_exact):
        return
    skeleton = context.skeleton
    for text in _texts(tokenizer):
        try:
            # The quick single-character encoder finds suspects, and the full encoder must confirm them.
            is_suspect = not _survives(text, skeleton)
        except CannotEncodeError as error:
            yield _failure(text, error)
            return
        if is_suspect and not _survives(text, context.encoder):
            yield _change(text, context)
            return


def _texts(tokenizer: Tokenizer) -> list[str]:
    """Return the texts for the encode-decode round trip: built-in ones, and some aimed at this tokenizer's settings.

    Texts that `missing-bytes` or `added-token-garbled` would account for are left out.
    """
    stripping = [t for t in tokenizer.added_tokens if (t.lstrip or t.rstrip) and t.kind == "added"]
    replaced = [stage.config["pattern"].get("String") for stage in tokenizer.pipeline.find("Replace", "normalizer")]
    own = [f"a  {token.token}  b" for token in stripping if not token.in_model]
    own += [f"a{source}b" for source in replaced if source and METASPACE not in source]
    garbled = [token.token for token, _ in garbled_tokens(tokenizer)]
    missing = set(tokenizer.missing_bytes)
    return [
        text
        for text in (*PROBES.values(), *own[:_OWN_TEXTS])
        if missing.isdisjoint(text.encode()) and not any(token in text for token in garbled)
    ]


def _failure(text: str, error: CannotEncodeError) -> Finding:
    return finding(
        "warning",
        f"{quoted(text)} cannot be encoded: {error}.",
        hurts="Anyone whose text is like it: encoding fails, or takes very long.",
        fix="Look first at the regular expressions in the normalizer and pre-tokenizer.",
        evidence={"text": text, "error": str(error)},
    )


def _change(text: str, context: RuleContext) -> Finding:
    decoded = _round_trip(text, context.encoder)
    culprit = _culprit(text, context)
    return finding(
        "warning",
        f"{quoted(text, 90)} comes back as {quoted(decoded, 90)}, because of {culprit}.",
        hurts="Anyone who needs the text exactly: code, diffs, offsets and constrained decoding.",
        fix=f"Unless the model was trained that way, correct {culprit}.",
        evidence={"text": text, "decoded": decoded, "culprit": culprit},
    )


def _round_trip(text: str, encoder: Encoder) -> str:
    return encoder.decode(encoder.encode(text))


def _survives(text: str, encoder: Encoder) -> bool:
    decoded = _round_trip(text, encoder)
    return _equal_but_for_prefix(decoded, text) or _equal_but_for_prefix(decoded, _as_declared(text, encoder))


def _equal_but_for_prefix(decoded: str, expected: str) -> bool:
    return decoded in (expected, " " + expected, expected.removeprefix(" "))


def _as_declared(text: str, encoder: Encoder) -> str:
    declared = [stage for stage in encoder.tokenizer.pipeline.section("normalizer") if stage.type in _DECLARED]
    if declared and isinstance(encoder, HuggingFaceEncoder):
        return encoder.normalize(text, declared)
    return encoder.steps(text)[0][1][0].replace(METASPACE, " ").removeprefix(" ") if declared else text


def _culprit(text: str, context: RuleContext) -> str:
    tokenizer = context.tokenizer
    if tokenizer.settings.native.get("remove_extra_whitespaces"):
        return "SentencePiece's remove_extra_whitespaces"
    for name, variant in _variants(tokenizer, set(context.encoder.encode(text))):
        try:
            if _survives(text, build_skeleton(variant)):
                return name
        except CannotEncodeError:
            continue
    return "the decoder" if tokenizer.pipeline.section("decoder") else "the missing decoder"


def _variants(tokenizer: Tokenizer, used_ids: set[int]) -> Iterator[tuple[str, Tokenizer]]:
    """Yield copies of `tokenizer` that each lack a pipeline step or added tokens, with the name of what was removed.

    They serve to find the part that changes a text. Only added tokens in `used_ids` are tried.
    """
    used = [token for token in tokenizer.added_tokens if token.id in used_ids]
    for suspects in [[token] for token in used[:5]] + ([used] if len(used) > 1 else []):
        layer = tuple(token for token in tokenizer.layer if token not in suspects)
        yield (
            f"the added token {quoted(suspects[0].token)} ({suspects[0].id})",
            replace(tokenizer, layer=layer),
        )
    stages = tokenizer.pipeline.stages
    for stage in stages:
        if stage.stage in ("normalizer", "pre_tokenizer", "decoder"):
            pipeline = Pipeline(tuple(other for other in stages if other is not stage))
            yield f"the {stage.type} {stage.stage}", replace(tokenizer, pipeline=pipeline)
