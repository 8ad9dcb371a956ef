"""A chat template's marker, a stop token or an added token has a blank or untrained embedding row.

The model cannot tell such tokens apart, or write them. A fine-tune that leaves the embeddings frozen, as LoRA does,
then never learns to stop, and blank rows can make its gradients NaN. No prompt is run to confirm it. The weights in a
local folder are read by default, and `--weights` names others.

Healthy look-alike: reserved tokens that nothing uses, the pad token, padding rows, and BERT's `[unusedN]`.
"""

from collections.abc import Iterator, Sequence

from vocabdb.check.context import EXAMPLES_KEPT, RuleContext
from vocabdb.check.facts import NotCheckedError
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.text import counted, listed, quoted
from vocabdb.weights.results import SPARE_NAME, Suspect


@rule(
    needs_option="--weights CHECKPOINT",
    no_repair="The embedding rows need training.",
)
def untrained_token(context: RuleContext) -> Iterator[Finding]:
    facts = context.row_facts
    if facts is None or facts.fit.verdict == "wrong":
        return
    untrained = [suspect for suspect in facts.suspects or () if suspect.is_untrained]
    if facts.is_asked and not untrained and (facts.suspects is None or not facts.is_trained):
        raise NotCheckedError(facts.fit.reason[0].lower() + facts.fit.reason[1:].rstrip("."))
    used = [suspect for suspect in untrained if _is_used(suspect, context)]
    if used:
        yield _found(used, "that the template or generation uses", facts.file)
    unused = [suspect for suspect in untrained if suspect not in used]
    yield from _among_unused(unused, facts.file, context)


def _is_used(suspect: Suspect, context: RuleContext) -> bool:
    rendered = context.conversation.text if context.conversation else ""
    pad = context.model_files.role("pad")
    if pad and pad.id == suspect.id and context.stop_ids != {pad.id}:  # attention never reaches the padding
        return suspect.token != "" and suspect.token in rendered
    if context.generates and suspect.id in context.stop_ids:
        return True
    return context.in_template(suspect.token) or (suspect.token != "" and suspect.token in rendered)


def _among_unused(unused: list[Suspect], file: str, context: RuleContext) -> Iterator[Finding]:
    added = {
        token.id
        for token in context.tokenizer.added_tokens
        if not (token.in_model or SPARE_NAME.fullmatch(token.token))
    }
    added -= {claim.id for claim in context.model_files.claims if claim.role in ("pad", "unk")}
    if others := [suspect for suspect in unused if suspect.id in added]:
        yield _found(others, f"that {'were' if len(others) > 1 else 'was'} added to the vocabulary", file)


def _found(suspects: Sequence[Suspect], which: str, file: str) -> Finding:
    examples = [f"{quoted(suspect.token)} ({suspect.id}: {suspect.reason})" for suspect in suspects]
    start = " First set each blank row to the mean of the trained rows." if any(s.is_blank for s in suspects) else ""
    return finding(
        "warning",
        f"{file} seems never to have trained {counted(len(suspects), 'token')} {which}: {listed(examples)}.",
        hurts="Fine-tuners with frozen embeddings, and everyone whose text holds one.",
        fix=f"Fine-tune with the embedding and the output layer unfrozen.{start}",
        evidence={"file": file, "ids": [s.id for s in suspects], "tokens": [s.token for s in suspects[:EXAMPLES_KEPT]]},
    )
