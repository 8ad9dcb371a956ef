"""The `vocabdb check` command, which reports a model's tokenizer faults, and its options."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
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
from vocabdb.cli.findings import annotation_lines, fail_on_option, finding_lines, is_failing, tally
from vocabdb.cli.next_step import next_step_lines
from vocabdb.cli.output import Output, output_options
from vocabdb.cli.settings import WithProjectSettings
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
@click.option("-v", "--verbose", is_flag=True, help="Show the notes in full.")
@click.option("--by-model", is_flag=True, help="In JSON, an object for each model, with its findings and its scope.")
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
    verbose: bool,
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
    renews = bool(baseline and output.path and os.path.realpath(baseline) == os.path.realpath(output.path))
    if by_model and (renews or output.format not in ("json", "jsonl")):
        raise UsageError("--by-model needs --format json or jsonl, and writes no baseline")
    earlier = _baseline_to_renew(output) if renews else None
    checked: list[CheckResult] = []
    has_failed = False

    def each_model() -> "Iterator[CheckResult]":
        nonlocal has_failed
        for target in targets:
            models = database.check_each(
                target,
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
            try:
                for model in models:
                    if model.error is not None:
                        report_error(model.error)
                        has_failed = True
                    else:
                        checked.append(model)
                        yield model
                    if model.crashed:
                        report_error(f"{model.model}: {model.crash_message}")
                        has_failed = True
            except (InputError, TargetError) as error:
                report_error(str(error))
                has_failed = True

    models = list(each_model()) if output.path else each_model()
    if has_failed and output.path and output.path.is_file() and output.path.stat().st_size:
        notice(f"{output.path} is left as it was, since not every target could be checked")
    elif output.is_for_people:
        output.lines(_lines(models, verbose or bool(select), _reader_options(libraries, loaders)))
    elif by_model:
        keys = ("model", "findings", "not_checked", "scope")
        output.rows(keys, ([getattr(model, key) for key in keys] for model in models))
    elif output.format == "github":
        output.lines(line for model in models for line in annotation_lines(model))
    else:
        found = [finding for model in models for finding in model.findings]
        output.records(Finding, found + (earlier.unexamined(checked) if earlier else []))
    if not output.is_for_people and not by_model and len(checked) == 1:
        notice(str(checked[0].scope))
    findings = [finding for model in checked for finding in model.findings]
    if output.is_for_people and len(checked) > 1:
        notice(f"{len(checked):,} models: {tally(findings)}")
    sys.exit(CANNOT_RUN if has_failed else FAULTS if is_failing(findings, fail_on) else 0)


def _lines(models: "Iterable[CheckResult]", shows_notes_in_full: bool, options: Sequence[str]) -> Iterator[str]:
    for number, model in enumerate(models):
        if number:
            yield ""
        yield from finding_lines(model, shows_notes_in_full)
        yield from next_step_lines(model, options, shows_notes_in_full)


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
