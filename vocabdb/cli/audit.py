"""The `vocabdb audit` command, which checks a training set, and the layout of its report in the terminal."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vocabdb.cli.common import FAULTS, checked_output, open_database, progress_bar, rule_names, shared_options
from vocabdb.cli.data import column_option, require_apart, with_stdin
from vocabdb.cli.findings import fail_on_option, finding_label, is_failing, tally
from vocabdb.cli.output import FORMAT_BY_SUFFIX, Output, output_options
from vocabdb.cli.prompt import prompt_lines
from vocabdb.cli.table import wrapped
from vocabdb.cli.writers import json_text
from vocabdb.errors import UsageError
from vocabdb.text import bar, counted, id_ranges, visible

if TYPE_CHECKING:
    from vocabdb.datasets.audit.results import Audit, DataFinding

_TABLE = click.Path(dir_okay=False, path_type=Path)
_ROWS_SHOWN = 8


@click.command()
@click.argument("data", nargs=-1, required=True, metavar="DATA...")
@click.option("--model", "-m", required=True, metavar="TARGET", help="The model that will be trained.")
@click.option("--max-length", type=click.IntRange(1), metavar="N", help="Report what truncation at N tokens removes.")
@click.option("--response-template", metavar="TEXT", help="The text after which the trainer takes loss.")
@column_option
@click.option("--for", "library", metavar="transformers==VERSION", help="The release. Default: the newest.")
@click.option("--weights", metavar="FILE", help="The checkpoint, if it is not in the model's folder.")
@click.option("--ignore", multiple=True, metavar="RULE,...", help="Leave these rules out.")
@fail_on_option
@click.option("--row", type=click.IntRange(1), metavar="N", help="Only show this row, with its tokens and its mask.")
@click.option("--per-row", type=_TABLE, help="Write a table with the counts and findings of each row.")
@click.option("--token-counts", type=_TABLE, help="Write a table of how often each token occurs.")
@output_options()
@shared_options
def audit(
    data: tuple[str, ...],
    weights: str | None,
    ignore: tuple[str, ...],
    fail_on: str,
    row: int | None,
    per_row: Path | None,
    token_counts: Path | None,
    output: Output,
    **training: Any,
) -> None:
    """Check a training set with a model's tokenizer and template.

    DATA is JSON Lines, JSON, Parquet or CSV, a folder of them, or - for stdin. A row has messages, conversations,
    prompt and completion, instruction and output, chosen and rejected, or text. JSON output is one object.

    \b
        vocabdb audit train.jsonl --model ./my-base --max-length 4096
        vocabdb audit qa.csv -m owner/model --column prompt=question --column completion=answer
        vocabdb audit train.jsonl -m ./my-base --row 12
    """
    tables = {"per_row": per_row, "token_counts": token_counts}
    for path in (output.path, *tables.values()):
        require_apart(path, data)
    outputs = {name: _table_output(path, name) for name, path in tables.items() if path}
    if row and outputs:
        raise UsageError("--row shows one row and counts nothing; write the tables in a run without it")
    with with_stdin(data) as paths:
        if row:
            _show_row(paths, row, training, output)
            return
        with progress_bar("reading", counts_bytes=True) as progress:
            found = open_database().audit(
                *paths, weights=weights, ignore=rule_names(ignore), progress=progress, **training
            )
    for name, table_output in outputs.items():
        table_output.arrow(getattr(found, name))
    _show(found, output)
    sys.exit(FAULTS if is_failing(found.findings, fail_on) else 0)


def _table_output(path: Path, option: str) -> Output:
    if (format := FORMAT_BY_SUFFIX.get(path.suffix.lower())) is None or not path.parent.is_dir():
        raise UsageError(f"{path}: name a file that ends in {', '.join(FORMAT_BY_SUFFIX)}, in a folder that exists")
    return Output(format, checked_output(path, option), option=option)


def _show_row(paths: list[Path], row: int, training: dict[str, Any], output: Output) -> None:
    prompts = open_database().audit_row(*paths, row=row, **training)
    if output.is_for_people:
        output.lines(line for prompt in prompts for line in prompt_lines(prompt, shows_all=True))
    else:
        output.records(type(prompts[0]), prompts)


def _show(found: "Audit", output: Output) -> None:
    from vocabdb.datasets.audit.results import DataFinding

    if output.is_for_people:
        output.lines(_lines(found))
    elif output.format in ("json", "jsonl"):
        output.lines([json_text(found.summary())])
    else:
        output.records(DataFinding, found.findings)


def _lines(found: "Audit") -> Iterator[str]:
    counts = f"{counted(found.rows, 'row')}, {counted(found.tokens, 'token')}, {tally(found.findings)}"
    yield f"{click.style(visible(found.model), bold=True)}: {counts}"
    if found.sequences:
        yield from ["", *_histogram(found), ""]
        yield from map(wrapped, found.in_words())
    for finding in found.findings:
        yield from ["", *_finding_lines(finding)]
    yield from ["", click.style(wrapped(visible(str(found.scope))), dim=True)]


def _histogram(found: "Audit") -> Iterator[str]:
    """Yield a text histogram of the training sequences' lengths in tokens. Bars past `--max-length` are yellow."""
    most = max(bucket.sequences for bucket in found.histogram)
    limit = found.max_length
    width = len(f"{found.histogram[-1].first:,}-{found.histogram[-1].last:,}")
    for bucket in found.histogram:
        is_cut = limit and min(bucket.last, found.longest) > limit
        drawn = (bar(bucket.sequences / most, 40) or "▏") if bucket.sequences else ""
        span = f"{bucket.first:,}-{bucket.last:,}"
        label = f"  {span:>{width}} tokens {bucket.sequences:>{len(f'{most:,}')},}"
        yield f"{label} {click.style(drawn, fg='yellow' if is_cut else 'cyan')}".rstrip()


def _finding_lines(finding: "DataFinding") -> Iterator[str]:
    yield finding_label(finding)
    yield wrapped(finding.message, "  ")
    if finding.rows:
        parts = {"Rows": id_ranges(finding.rows, _ROWS_SHOWN), "First": f"{finding.place}: {finding.example}"}
        yield from (
            wrapped(visible(text), click.style(f"  {name}:".ljust(9), dim=True)) for name, text in parts.items()
        )
    yield wrapped(finding.fix, click.style("  Fix:   ", dim=True))
