"""No text encodes to some tokens.

The model never saw them in training, so their rows are close to random, and forcing one through constrained
decoding or a logit bias gives erratic output. Each token's text is tried alone and between other characters,
and the stage that blocks it is named. This is a search, not a proof: a rarer context may still reach one.

Healthy look-alike: partial UTF-8, single bytes and special tokens, which are not counted. Llama 2 has none,
though encoding each piece alone would suggest about 12,800.
"""

from collections import defaultdict
from collections.abc import Iterator

import pyarrow.compute as pc

from vocabdb.check.context import EXAMPLES_KEPT, RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.encode.engines import Encoder
from vocabdb.output.display import counted, quoted
from vocabdb_data.probes import PROBES
from vocabdb_ingest import METASPACE

ERROR_TEXTS = ("glitch token", "under-trained", "SolidGoldMagikarp")
IS_COSTLY = True

# Likely contexts first: each round tries only the tokens that the earlier ones did not reach.
_BEFORE = ("", "\n", "1", "a", ".", " ", "qz", "ж", "一", "'", "A", "ξ", "ա", "ক", "ก", "ا", "ᄀ", "の")
_AFTER = ("", " a", "a", "\n", "1", ".", " ", "ж", "一", "A", "§")
_BLAMED = 200  # tracing is slow, so the stages are counted over this many


def check(context: RuleContext) -> Iterator[Finding]:
    # A pattern that runs away fails here, once, and not for each of the tokens in turn.
    context.encoder.encode(PROBES["plain"])
    tokens = context.tokenizer.tokens
    is_text = (pc.field("kind") == "normal") & pc.field("text").is_valid()
    # Without exact bytes, a space in a token only marks the edge of a word.
    core = pc.field("text") if context.tokenizer.scheme.is_exact else pc.utf8_trim(pc.field("text"), " ")
    candidates = tokens.filter(is_text & (pc.binary_length(core) > 1))
    texts = dict(zip(candidates["id"].to_pylist(), candidates["text"].to_pylist(), strict=True))
    unreachable = _unreached(texts, context.encoder)
    if not unreachable:
        return
    by_stage: dict[str, list[int]] = defaultdict(list)
    sample = list(unreachable)[:: max(1, len(unreachable) // _BLAMED)]
    for token_id in sample:
        by_stage[_blocking_stage(unreachable[token_id], context)].append(token_id)
    stages = sorted(by_stage.items(), key=lambda item: -len(item[1]))
    causes = [f"{quoted(unreachable[ids[0]], 24)} ({ids[0]}) is blocked by {stage}" for stage, ids in stages]
    yield finding(
        "note",
        f"No text was found that encodes to {counted(len(unreachable), 'token')}: {'; '.join(causes[:2])}.",
        hurts="Constrained decoders and logit biases that force them: the model has never seen them.",
        fix="Leave them out of what a sampler may force.",
        evidence={
            "count": len(unreachable),
            "ids": list(unreachable),
            "tokens": list(unreachable.values())[:EXAMPLES_KEPT],
            "stages": {stage: ids[:EXAMPLES_KEPT] for stage, ids in stages},
        },
    )


def _unreached(texts: dict[int, str], encoder: Encoder) -> dict[int, str]:
    frames = [(before, "") for before in _BEFORE]
    frames += [(before, after) for after in _AFTER[1:] for before in _BEFORE[:5]]
    for before, after in frames:
        if not texts:
            break
        encoded = encoder.encode_each([before + text + after for text in texts.values()])
        reached = {token_id for ids in encoded for token_id in ids}
        texts = {token_id: text for token_id, text in texts.items() if token_id not in reached}
    return texts


def _blocking_stage(text: str, context: RuleContext) -> str:
    added = {token.id for token in context.tokenizer.added_tokens if token.kind != "unknown"}
    if added.intersection(context.encoder.encode(text)):
        return "an added token"
    scheme = context.tokenizer.scheme
    continues_word = not (scheme.is_exact or scheme.word_suffix or text.startswith(" "))
    plain = f"a{text}" if continues_word else text if scheme.is_exact else text.strip(" ")
    for stage, pieces in context.encoder.steps(plain):
        if len([piece for piece in pieces if piece != METASPACE]) != 1:
            return f"the {stage}"
        if stage.startswith("normalizer") and plain not in pieces[0].replace(METASPACE, " "):
            return f"the {stage}"
    return "the merges" if context.tokenizer.algorithm == "BPE" else "other tokens, which the model prefers"
