"""The `vocabdb check` command, which reports a model's tokenizer faults, and its options."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from vocabdb.check.findings import Finding
from vocabdb.cli.common import (
    CANNOT_RUN,
    FAULTS,
    deep_option,
    for_option,
    notice,
    open_database,
    report_error,
    rule_names,
    shared_options,
    use_option,
    with_option,
)
from vocabdb.cli.findings import (
    annotation_lines,
    fail_on_option,
    finding_lines,
    is_failing,
    next_step_lines,
    scope_lines,
    tally,
    verdict_of,
)
from vocabdb.cli.output import Output, output_options
from vocabdb.cli.settings import WithProjectSettings
from vocabdb.cli.table import table_lines
from vocabdb.errors import InputError, TargetError, UsageError

if TYPE_CHECKING:
    from vocabdb.check.baseline import Baseline
    from vocabdb.check.findings import CheckResult


@click.command(cls=WithProjectSettings)
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@click.option("--weights", metavar="FILE", help="The checkpoint that it is paired with. A few of its rows are read.")
@click.option("--rows", type=click.IntRange(1), metavar="N", help="The rows of that model's embedding.")
@use_option
@for_option
@with_option
@click.option("--against", metavar="TARGET", help="Its base or last release. Accidental changes are findings.")
@click.option("--baseline", metavar="FILE", help="The JSON of an earlier check. Only new findings are reported.")
@click.option("--select", multiple=True, metavar="RULE,...", help="Run only these rules.")
@click.option("--ignore", multiple=True, metavar="RULE,...", help="Leave these rules out.")
@deep_option
@fail_on_option
@click.option("--notes", "-v", "--verbose", "notes", is_flag=True, help="Print the notes, and all that was examined.")
@click.option("--by-model", is_flag=True, help="In JSON, an object for each model, with its findings, facts and scope.")
@output_options("github")
@shared_options
def check(
    targets: tuple[str, ...],
    weights: str | None,
    rows: int | None,
    uses: tuple[str, ...],
    libraries: tuple[str, ...],
    loaders: tuple[str, ...],
    against: str | None,
    baseline: str | None,
    select: tuple[str, ...],
    ignore: tuple[str, ...],
    deep: bool,
    fail_on: str,
    notes: bool,
    by_model: bool,
    output: Output,
) -> None:
    """Name the cause of a tokenizer fault. No ingest is needed.

    Defaults come from [tool.vocabdb] in the nearest pyproject.toml.

    \b
        vocabdb check ./my-finetune
        vocabdb check ./my-finetune --use training
        vocabdb check chat_template.jinja --use tools
        vocabdb check ./tokenizer.json --weights model.pth
        vocabdb check owner/model --for transformers==4.57.6
        vocabdb check owner/model --with transformers==5.12.1
        vocabdb check model.gguf --with llama.cpp
        vocabdb check owner/model --with http://127.0.0.1:8080
        vocabdb check ./my-finetune --against owner/base
    """

    database = open_database()
    renews = _is_same_file(baseline, output.path)
    if by_model and (renews or output.format not in ("json", "jsonl")):
        raise UsageError("--by-model needs --format json or jsonl, and writes no baseline")
    earlier = _baseline_to_renew(output) if renews else None
    check_each = partial(
        database.check_each,
        weights=weights,
        rows=rows,
        libraries=libraries,
        loaders=loaders,
        uses=uses,
        deep=deep,
        against=against,
        baseline=None if renews else baseline,
        select=rule_names(select),
        ignore=rule_names(ignore),
    )
    run = _Run()
    models: Iterable[CheckResult] = run.results(map(check_each, targets))
    if output.path:
        models = list(models)
    if run.has_failed and _holds_something(output.path):
        notice(f"{output.path} is left as it was, since not every target could be checked")
    elif output.is_for_people:
        output.lines(_lines(models, notes or bool(select), notes, _reader_options(libraries, loaders)))
    else:
        _write_for_programs(models, by_model, earlier, output)
    findings = [finding for model in run.checked for finding in model.findings]
    if not output.is_for_people and not by_model and len(run.checked) == 1:
        notice(str(run.checked[0].scope))
    if run.has_failed:
        sys.exit(CANNOT_RUN)
    sys.exit(FAULTS if is_failing(findings, fail_on) else 0)


def _is_same_file(baseline: str | None, output: Path | None) -> bool:
    return baseline is not None and output is not None and os.path.realpath(baseline) == os.path.realpath(output)


def _holds_something(path: Path | None) -> bool:
    return path is not None and path.is_file() and path.stat().st_size > 0


class _Run:
    """The models that one `check` has examined so far, and whether any target could not be checked."""

    def __init__(self) -> None:
        self.checked: list[CheckResult] = []
        self.has_failed = False

    def results(self, targets: "Iterable[Iterator[CheckResult]]") -> "Iterator[CheckResult]":
        for models in targets:
            try:
                for model in models:
                    if model.error is not None:
                        self._fail(model.error)
                        continue
                    self.checked.append(model)
                    yield model
                    if model.crashed:
                        self._fail(f"{model.model}: {model.crash_message}")
            except (InputError, TargetError) as error:
                self._fail(str(error))

    def _fail(self, message: str) -> None:
        report_error(message)
        self.has_failed = True


def _write_for_programs(
    models: "Iterable[CheckResult]", by_model: bool, earlier: "Baseline | None", output: Output
) -> None:
    """Write the findings as data. Those of an `earlier` baseline that this run did not test again are kept."""
    if by_model:
        keys = ("model", "findings", "not_checked", "scope", "summary")
        output.rows(keys, ([getattr(model, key) for key in keys] for model in models))
    elif output.format == "github":
        output.lines(line for model in models for line in annotation_lines(model))
    else:
        checked = list(models)
        found = [finding for model in checked for finding in model.findings]
        output.records(Finding, found + (earlier.unexamined(checked) if earlier else []))


def _lines(
    models: "Iterable[CheckResult]", shows_notes: bool, shows_scope: bool, options: Sequence[str]
) -> Iterator[str]:
    shown: dict[str, str] = {}
    checked: list[CheckResult] = []
    for model in models:
        if checked:
            yield ""
        yield from finding_lines(model, shows_notes, shown)
        yield from scope_lines(model, shows_scope)
        yield from next_step_lines(model, options, shows_notes)
        checked.append(model)
    if checked[1:]:
        yield from ["", *_closing_table(checked)]


def _closing_table(models: Sequence["CheckResult"]) -> Iterator[str]:
    rows = []
    for model in models:
        rules = dict.fromkeys(finding.rule for finding in model.faults)
        rows.append((model.model, click.unstyle(verdict_of(model)), ", ".join(rules) or None))
    yield from table_lines(("model", "verdict", "rules"), rows)
    faults = [finding for model in models for finding in model.faults]
    yield f"{len(models):,} models: {tally(faults) if faults else 'no faults found'}"


def _reader_options(libraries: Sequence[str], loaders: Sequence[str]) -> list[str]:
    """Return the `--for` and `--with` arguments to repeat in the `fix` command that `check` suggests.

    A server's URL is left out, since a running server cannot load the repaired copy.
    """
    programs = [loader for loader in loaders if not loader.lower().startswith(("http://", "https://"))]
    pairs = [*(("--for", library) for library in libraries), *(("--with", program) for program in programs)]
    return [word for pair in pairs for word in pair]


def _baseline_to_renew(output: Output) -> "Baseline | None":
    from vocabdb.check.baseline import Baseline

    if output.format not in ("json", "jsonl"):
        raise UsageError(f"{output.path} is the baseline, which is JSON; add --format json, or name another --output")
    return Baseline.read(output.path) if output.path and output.path.exists() else None
