"""A chat template's marker, a stop token or an added token has a blank or untrained embedding row.

The model cannot tell such tokens apart, or write them. A fine-tune that leaves the embeddings frozen, as LoRA does,
then never learns to stop, and blank rows can make its gradients NaN. No prompt is run to confirm it. The weights in a
local folder are read by default, and `--weights` names others.

Healthy look-alike: reserved tokens that nothing uses, padding, and BERT's `[unusedN]`.
"""

from collections.abc import Iterator, Sequence

from vocabdb.check.context import EXAMPLES_KEPT, NotCheckedError, RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.text import counted, listed, quoted
from vocabdb.weights.results import SPARE_NAME, Suspect

ERROR_TEXTS = ("untrained tokens", "grad_norm nan", "never stops after fine-tuning", "glitch token")
SYMPTOMS = (
    "reserved special tokens are generated in place of the header and end of turn tokens",
    "loss or gradients become NaN",
    "LoRA fine-tune never emits the end token",
    "garbage token in place of the stop token",
    "zero embeddings",
)
NEEDS_OPTION = "--weights CHECKPOINT"
NO_REPAIR = "The embedding rows need training."


def check(context: RuleContext) -> Iterator[Finding]:
    facts = context.row_facts
    if facts is None or facts.fit.verdict == "wrong":
        return
    untrained = [suspect for suspect in facts.suspects or () if suspect.is_untrained]
    if facts.is_asked and not untrained and (facts.suspects is None or not facts.is_trained):
        raise NotCheckedError(facts.fit.reason[0].lower() + facts.fit.reason[1:].rstrip("."))
    stops = context.stop_ids if context.generates else set()
    rendered = context.conversation.text if context.conversation else ""
    used = [s for s in untrained if s.id in stops or context.in_template(s.token) or (s.token and s.token in rendered)]
    if used:
        yield _found(used, "that the template or generation uses", facts.file)
    pad = context.model_files.role("pad")
    old = context.base.model_files.role("pad") if context.base else None
    if pad and old and old.id != pad.id and (padding := [s for s in untrained if s.id == pad.id and s not in used]):
        yield _found(padding, "that replaces the base model's pad token", facts.file)
    added = {
        token.id
        for token in context.tokenizer.added_tokens
        if not (token.in_model or SPARE_NAME.fullmatch(token.token))
    }
    added -= {claim.id for claim in context.model_files.claims if claim.role in ("pad", "unk")}
    if others := [suspect for suspect in untrained if suspect.id in added and suspect not in used]:
        yield _found(
            others,
            "that were added to the vocabulary" if others[1:] else "that was added to the vocabulary",
            facts.file,
        )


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
