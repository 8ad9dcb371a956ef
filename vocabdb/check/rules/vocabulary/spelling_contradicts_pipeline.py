"""The tokens are spelled for one scheme, such as byte-level, but the pipeline is that of another.

A word starts with `Ġ` in a byte-level vocabulary and with `▁` in SentencePiece's, and goes on with `##` in WordPiece.
Saving through the wrong class, or converting with the wrong script, keeps the tokens and swaps the pipeline. Most
tokens can then never be produced, and spaces vanish or come out as glyphs.

Healthy look-alike: a vocabulary that has a few tokens with another scheme's mark.
"""

from collections.abc import Iterator
from contextlib import suppress

import pyarrow.compute as pc

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import FAULT, rule
from vocabdb.encode.engines import build_excerpt
from vocabdb.errors import CannotEncodeError
from vocabdb.text import quoted
from vocabdb_ingest import METASPACE, Tokenizer

_SCHEMES = {"Ġ": "byte-level", METASPACE: "SentencePiece", "##": "WordPiece"}
_COMMON, _RARE = 0.05, 0.01  # shares of the vocabulary
_TEXT = "the cat sat"


@rule(
    no_repair="The right pipeline is not in the files. `fix --trust MODEL` copies from the source model.",
    hides={
        FAULT: (
            *(
                "missing-bytes",
                "text-not-preserved",
                "unreachable-token",
                "class-contradicts-file",
                "config-overrides-file",
            ),
            *(
                "duplicate-bytes",
                "lone-token-loses-space",
                "split-rule-differs",
                "lossy-cleanup",
                "added-token-garbled",
            ),
            *("wrapping-mismatch", "tokens-without-rows", "encoding-fails"),
        )
    },
)
def spelling_contradicts_pipeline(context: RuleContext) -> Iterator[Finding]:
    for file, tokenizer in context.vocabulary_files("tokenizer.json", "gguf", "vocab.txt"):
        names = tokenizer.vocabulary.table["token"]
        shares = {mark: pc.mean(pc.starts_with(names, mark)).as_py() or 0 for mark in _SCHEMES}
        spelled = max(shares, key=lambda mark: shares[mark])
        written, read = _marks(tokenizer)
        expected = next((mark for mark in (written, read) if mark and mark != spelled and shares[mark] < _RARE), None)
        if expected is None or shares[spelled] < _COMMON:
            continue
        decoded = _round_trip(context) if file.is_primary else None
        effect = f" {quoted(_TEXT)} comes back as {quoted(decoded)}." if decoded not in (None, _TEXT) else ""
        part = "pipeline" if expected == written else "decoder"
        yield finding(
            "error",
            f"{shares[spelled]:.0%} of the tokens in {file.name} start with {spelled}, as in a {_SCHEMES[spelled]} "
            f"vocabulary, but its {part} is {_SCHEMES[expected]}'s.{effect}",
            hurts="Everyone: words get ids that training never saw, or lose their spaces on the way back.",
            fix=f"Restore the source model's tokenizer, and convert or save it with a {_SCHEMES[spelled]} class.",
            evidence={"file": file.name, "spelling": spelled, "pipeline": expected, "text": _TEXT, "decoded": decoded},
        )


def _marks(tokenizer: Tokenizer) -> tuple[str | None, str | None]:
    """Return the word-boundary mark (`Ġ`, `▁` or `##`) that encoding writes, and the mark that the decoder expects.

    Either is None if the pipeline has no such mark.
    """
    if not tokenizer.states_pipeline:
        scheme = tokenizer.scheme
        return "Ġ" if scheme.byte_level else scheme.space or scheme.continuing_prefix or None, None
    found: dict[bool, str] = {False: "##"} if tokenizer.algorithm == "WordPiece" else {}
    for stage in tokenizer.pipeline.stages:
        names_space = METASPACE in (stage.config.get("replacement"), stage.config.get("content"), stage.pattern)
        mark = {"ByteLevel": "Ġ", "WordPiece": "##"}.get(stage.type) or (METASPACE if names_space else None)
        if mark and stage.stage in ("normalizer", "pre_tokenizer", "decoder"):
            found[stage.stage == "decoder"] = mark
    return found.get(False), found.get(True)


def _round_trip(context: RuleContext) -> str | None:
    with suppress(CannotEncodeError):
        encoder = build_excerpt(context.tokenizer, [_TEXT])
        return encoder.decode(encoder.encode(_TEXT))
    return None
