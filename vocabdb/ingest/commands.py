"""The main loops of the commands `ingest`, `recheck` and `verify --repair`."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from vocabdb.check.rules import RULE_NAMES
from vocabdb.errors import HubAccountError, InputError
from vocabdb.ingest.results import Failure, Job
from vocabdb.ingest.run import Run
from vocabdb.ingest.tasks import Prepared
from vocabdb.process.pool import usable_cores
from vocabdb.progress import Progress
from vocabdb.rules_version import RULES_VERSION
from vocabdb.store.catalogue import stale_models
from vocabdb.store.repair import repair
from vocabdb_ingest import printable

_NO_TOKENIZER = "no tokenizer file was found there; `vocabdb ingest --help` lists the formats"


def ingest(run: Run, jobs_by_source: Sequence[tuple[str, list[Job]]], progress: Progress | None) -> None:
    jobs = [job for _, own in jobs_by_source for job in own]
    fruitful: set[int] = set()
    try:
        for done, outcome in enumerate(run.process(jobs, spare_threads=2), 1):
            run.record(outcome)
            for reason in outcome.passed_over:
                run.notify(reason)
            if outcome.models or outcome.failures:
                fruitful.add(id(outcome.job))
            if progress is not None:
                progress(done, len(jobs), outcome.job.source)
    except HubAccountError as error:
        run.finish(stopped=str(error))
        raise
    # Most folders of a tree hold no model. That is a failure only if none of them does.
    for source, own in jobs_by_source:
        if fruitful.isdisjoint(map(id, own)):
            run.fail(Failure(printable(source), None, "no-tokenizer", _NO_TOKENIZER))
    run.finish()


def recheck(run: Run, deep: bool, progress: Progress | None) -> None:
    """Run the rules again on every stored revision whose findings are out of date, without the original files."""
    stale = stale_models(run.writer.reader, RULES_VERSION, RULE_NAMES, deep)

    def examine(key: str) -> Prepared | Failure | None:
        try:
            return run.examiner.known(key)
        except InputError as error:
            return Failure(stale[key], None, error.reason, error.message)

    pool = ThreadPoolExecutor(usable_cores())
    try:
        for done, (model, result) in enumerate(zip(stale.values(), pool.map(examine, stale), strict=True), 1):
            if isinstance(result, Failure):
                run.fail(result)
            elif result is not None:
                run.report_crash(result, model)
                run.save(result)
                run.result.stored.append(model)
                run.counts["stored"] += 1
            run.commit_if_due()
            if progress is not None:
                progress(done, len(stale), model)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    run.finish()


def repair_store(run: Run) -> None:
    repair(run.writer, lambda key, charsmap: run.start_rules(key, charsmap)())
    recheck(run, deep=False, progress=None)
