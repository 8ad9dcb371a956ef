"""The command `weights`: the tests of a model's embedding, with the findings that follow, stored if the model is."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field, replace

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding
from vocabdb.check.running import choose_rules, run_rules
from vocabdb.errors import StoreError
from vocabdb.store.save import save_embedding_check
from vocabdb.store.writer import Writer
from vocabdb.weights.embeddings import Measured
from vocabdb.weights.results import Band, Suspect, Verdict
from vocabdb_ingest import Model


@dataclass(frozen=True)
class Weighing:
    """The result of `vocabdb weights`: whether the weights match the tokenizer, and which tokens seem untrained.

    If they do not match, `fitting` names vocabularies that do. `tokens` are judged by their embedding rows alone, with
    no prompt to confirm it, and `compared_with` says which rows served as the examples of unused tokens.
    """

    model: str
    file: str
    rows: int
    verdict: Verdict
    fit: float | None
    reason: str
    breaks_at: int | None
    bands: list[Band]
    fitting: list[str]
    is_scanned: bool = False
    compared_with: str = ""
    tokens: list[Suspect] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    is_stored: bool = False


def weighing_of(model: Model, measured: Measured) -> Weighing:
    facts = measured.facts
    findings: list[Finding] = []
    if measured.tokens is not None:
        context = RuleContext(model.model_files, row_facts=facts)
        findings += run_rules(context, choose_rules(["untrained-token"]), model.name).findings
    return Weighing(
        model=model.name,
        file=facts.file,
        rows=measured.rows,
        verdict=facts.fit.verdict,
        fit=facts.fit.fit,
        reason=facts.fit.reason,
        breaks_at=facts.fit.breaks_at,
        bands=facts.fit.bands,
        fitting=[*facts.fitting],
        is_scanned=measured.tokens is not None,
        compared_with=measured.compared_with,
        tokens=measured.tokens or [],
        findings=findings,
    )


def stored(
    model: Model,
    weighing: Weighing,
    open_writer: Callable[[], AbstractContextManager[Writer]],
    notify: Callable[[str], None],
) -> Weighing:
    """Store `weighing` beside `model` if that is stored as a whole, and return it with `is_stored` set."""
    if model.stored is None or model.file is not None:
        return weighing
    try:
        with open_writer() as writer:
            save_embedding_check(writer, model.stored, asdict(weighing))
    except StoreError as error:  # the answer may have taken long, and must not be lost with it
        notify(f"the result is not stored: {error}")
        return weighing
    return replace(weighing, is_stored=True)
