"""The tokenizer cannot encode a plain sentence.

Its library stops with an error, or gives no token, or only the unknown one. The cause is mostly a regular expression
that does not compile or does not end, a pipeline stage that removes the text, or stages that write what the vocabulary
lacks.

Healthy look-alike: a vocabulary of proteins, music or another script, which has no tokens for English but encodes text
made of its own tokens.
"""

from collections.abc import Iterator
from typing import Unpack

import pyarrow.compute as pc

from vocabdb.check.context import RuleContext
from vocabdb.check.facts import NotCheckedError
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import FAULT, rule
from vocabdb.edits.configs import set_options
from vocabdb.encode.engines.hugging_face import HuggingFaceEncoder
from vocabdb.encode.probes import sampled_tokens
from vocabdb.errors import CannotEncodeError
from vocabdb.evidence import Evidence
from vocabdb.text import listed, quoted
from vocabdb_data.probes import PROBES

_SENTENCE = PROBES["plain"]
_OWN_TOKENS, _LETTERS = 20, 60


@rule(
    no_repair=(
        "The files do not tell what the stage at fault was meant to be. "
        "`fix --trust MODEL` copies it from an intact model."
    ),
    hides={FAULT: ("text-not-preserved", "unreachable-token")},
    repairs=("ids", "decode"),
)
def encoding_fails(context: RuleContext) -> Iterator[Finding]:
    tokenizer = context.tokenizer
    if tokenizer.settings.cannot_encode:
        raise NotCheckedError(tokenizer.settings.cannot_encode)
    if tokenizer.settings.engine == "tokenizers" and not tokenizer.states_pipeline:
        HuggingFaceEncoder.without_vocabulary(tokenizer)  # the stages are our own, so a refusal is not the model's
    try:
        (ids,) = context.encode(_SENTENCE)
    except CannotEncodeError as error:
        yield _failure(f"cannot be encoded: {str(error).rstrip('.')}", context, error=str(error))
        return
    if not _says_something(ids, context) and not _encodes_own_tokens(context) and not _is_upper_cased(context):
        result = "only unknown tokens" if ids else "no token at all"
        yield _failure(f"is tokenised as {result}, and so does the text of the vocabulary's own tokens", context)
    elif lost := _unknown_letters(context):
        yield finding(
            "error",
            f"The vocabulary's own letters are tokenised as the unknown token: {listed([*map(quoted, lost)], 5)}."
            + ' With "do_lower_case", a speech tokenizer upper-cases the text.'
            * (is_raised := _is_upper_cased(context)),
            hurts="Everyone who encodes text, such as the labels for training.",
            fix='Set "do_lower_case" to false.'
            if is_raised
            else "Compare the normalizer with that of the model's source.",
            evidence={"file": context.model_files.primary.name, "text": "".join(lost[:5]), "tokens": lost[:20]},
            edit=set_options({"do_lower_case": False}) if is_raised else None,
        )


def _unknown_letters(context: RuleContext) -> list[str]:
    """Return the letters that are in the vocabulary and yet encode to the unknown token.

    The list is empty unless more than 70% of the sampled letters do so.
    """
    unknown = context.tokenizer.id_of(context.tokenizer.unknown_token or "")
    texts = context.tokenizer.vocabulary.table["text"]
    texts = texts.drop_null()
    single = [] if unknown is None else texts.filter(pc.equal(pc.utf8_length(texts), 1))[: 4 * _LETTERS].to_pylist()
    letters = [text for text in single if text.isalpha()][:_LETTERS]
    lost = (
        [letter for letter, ids in zip(letters, context.encode(*letters), strict=True) if unknown in ids]
        if letters
        else []
    )
    return lost if len(lost) > 0.7 * len(letters) else []


def _is_upper_cased(context: RuleContext) -> bool:
    return not context.embeds_tokens and context.sides.tokenizer_config.get("do_lower_case") is True


def _says_something(ids: list[int], context: RuleContext) -> bool:
    rows = context.tokenizer.rows_at(ids).values()
    return any(row["kind"] != "unknown" and row["bytes"].strip() for row in rows)


def _encodes_own_tokens(context: RuleContext) -> bool:
    tokenizer = context.tokenizer
    letters = tokenizer.vocabulary.table["text"].drop_null()[:_OWN_TOKENS].to_pylist()
    texts = [*sampled_tokens(tokenizer, _OWN_TOKENS), *letters] or [
        t.token for t in tokenizer.added_tokens[-_OWN_TOKENS:]
    ]
    return any(_says_something(ids, context) for ids in context.encode(*texts))


def _failure(result: str, context: RuleContext, **evidence: Unpack[Evidence]) -> Finding:
    return finding(
        "error",
        f"{quoted(_SENTENCE)} {result}.",
        hurts="Everyone: no ordinary text reaches the model.",
        fix="Look first at the normalizer and the pre-tokenizer, and compare them with those of the model's source.",
        evidence={"file": context.model_files.primary.name, "text": _SENTENCE, **evidence},
    )
