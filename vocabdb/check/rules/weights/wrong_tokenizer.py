"""The weights were trained with another tokenizer.

Nothing fails: every id is in range, and means something else to the model. The output is nonsense. The rule fires when
more than a tenth of the embedding's rows have no token, and names the vocabularies that would fill them. Give the
weights with `--weights FILE` or `--rows N` if they are not beside the tokenizer. If the weights are on disk, it also
reads a sample of the rows, as `vocabdb weights` does, and that verdict overrules the sizes.

Healthy look-alike: models that keep rows for audio or image codes, which their config shows.
"""

from collections.abc import Iterator

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.weights import is_mostly_another_vocabulary, rows_evidence, spare_rows
from vocabdb.text import listed
from vocabdb.weights.results import RowFacts
from vocabdb_data.families import known_vocabularies
from vocabdb_ingest import MODEL_CONFIG

FILLED_SHARE = 0.975  # how much of the rows a vocabulary must fill to be offered
_HURTS = "Everyone: the ids mean other tokens to the model, which writes nonsense and raises no error."


@rule(
    needs_option="--weights CHECKPOINT",
    no_repair="It takes another tokenizer, which no edit of this one gives.",
    hides={"by-rows": ["untrained-token", "rows-without-tokens"]},
)
def wrong_tokenizer(context: RuleContext) -> Iterator[Finding]:
    facts = context.row_facts
    if facts and facts.fit.verdict == "wrong":
        yield _by_rows(facts, context)
    elif is_mostly_another_vocabulary(context) and not (facts and facts.fit.verdict == "fits"):
        yield _by_size(context)


def _by_rows(facts: RowFacts, context: RuleContext) -> Finding:
    fits = f" {listed(facts.fitting)} fits them." if facts.fitting else ""
    return finding(
        "error",
        f"{facts.file} was not trained with this tokenizer. {facts.fit.reason}{fits}",
        hurts=_HURTS,
        fix=f"Use the tokenizer that came with the weights{f', which is that of {facts.fitting[0]}' if fits else ''}.",
        evidence=rows_evidence(context)
        | {"fits": [*facts.fitting], "fit": facts.fit.fit, "breaks_at": facts.fit.breaks_at},
        kind="by-rows",
    )


def _by_size(context: RuleContext) -> Finding:
    rows = context.model_files.embedding_rows or 0
    spare = spare_rows(context)
    near = [known for known in known_vocabularies() if rows * FILLED_SHARE <= known.ids <= rows]
    known = [entry.name for entry in near if entry.rows == rows] or [entry.name for entry in near]
    if (
        context.sides.document(MODEL_CONFIG).get("is_encoder_decoder")
        or context.model_files.config.model_type == "marian"
    ):
        known = []  # each such model has a vocabulary of its own, so a size that fits is chance
    stored = context.peers.fitting
    fits = f" {listed(known)} would fit." if known else ""
    fits += f" Stored models that would fit: {listed(stored)}." if stored else ""
    return finding(
        "error",
        f"The tokenizer has {rows - spare:,} ids, but the embedding has {rows:,} rows "
        f"({context.model_files.rows_source}). {spare / rows:.0%} of the rows have no token, "
        f"so the model was trained with another tokenizer.{fits}",
        hurts=_HURTS,
        fix=f"Use the tokenizer that came with the weights{f', most likely {known[0]}' if known else ''}.",
        evidence=rows_evidence(context) | {"fits": [*known, *stored]},
    )
