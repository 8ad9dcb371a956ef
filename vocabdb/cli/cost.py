"""The `vocabdb cost` command, which counts a text's tokens under each model, and its tables."""

import sys
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import click

from vocabdb.cli.common import notice, open_database, progress_bar, shared_options
from vocabdb.cli.data import column_option, require_apart, with_stdin
from vocabdb.cli.output import Output, output_options
from vocabdb.cli.table import table_lines
from vocabdb.datasets.cost import Cost
from vocabdb.text import bar, counted, visible


@click.command()
@click.argument("sources", nargs=-1, metavar="[FILE|DIR]...")
@click.option("--model", "-m", "models", multiple=True, metavar="TARGET", help="Default: every stored tokenizer.")
@column_option
@click.option("--raw", is_flag=True, help="Count a JSON or CSV file as it is, with its syntax.")
@output_options()
@shared_options
def cost(sources: tuple[str, ...], models: tuple[str, ...], columns: dict[str, str], raw: bool, output: Output) -> None:
    """Count the tokens of files, folders or stdin under many models. With no input, it counts a multilingual sample.

    Of a data set, what the rows say is counted. No template, BOS or EOS is. A model that drops text or gives unknown
    tokens ranks below those that keep it.

    \b
        vocabdb cost
        vocabdb cost english.txt thai.txt --model openai-community/gpt2 --model ./my-model
        vocabdb cost train.jsonl
        cat prompt.txt | vocabdb cost
    """
    require_apart(output.path, sources)
    for folder in (each for each in sources if not models and Path(each, "tokenizer_config.json").is_file()):
        notice(f"{folder} is counted as text. To count with its tokenizer, name it after --model.")
    given = sources or (() if sys.stdin.isatty() else ("-",))
    with with_stdin(given) as paths, progress_bar("counting tokens") as progress:
        paths = [path for path in paths if sources or path.stat().st_size]
        early = _show_early if sys.stderr.isatty() and len(models) != 1 else None
        rows = open_database().cost(*paths, models=models, columns=columns, raw=raw, progress=progress, on_model=early)
    if output.is_for_people:
        output.lines(_lines(rows))
    else:
        output.records(Cost, rows)


def _show_early(rows: Sequence[Cost]) -> None:
    """Print one model's token count to stderr as soon as it is known, while the other models are still counting."""
    total = f"{sum(row.tokens for row in rows):>13,} tokens  {visible(rows[0].model)}"
    click.echo(click.style(total, dim=True), file=sys.stderr)


def _lines(rows: Sequence[Cost]) -> Iterator[str]:
    """Yield the tables that `cost` prints: one for each text, or a single one if there is only one model."""
    is_one_model = len({row.model for row in rows}) == 1
    has_ratios = len({row.text for row in rows}) > 1  # a ratio is to the first text
    most = max((row.tokens for row in rows), default=0) or 1
    for position, (_, group) in enumerate(groupby(rows, lambda row: is_one_model or row.text)):
        own = list(group)
        title = _model(own[0]) if is_one_model else f"{own[0].text}, {counted(own[0].bytes, 'byte')}"
        yield ("\n" if position else "") + click.style(visible(title), bold=True)
        names = [
            "text" if is_one_model else "model",
            "tokens",
            None,
            "bytes/token",
            "ratio" if has_ratios else None,
            None,
        ]
        cells = (
            [
                r.text if is_one_model else _model(r),
                r.tokens,
                bar(r.tokens / most) or None,
                r.bytes_per_token,
                r.ratio if has_ratios else None,
                _harm(r),
            ]
            for r in own
        )
        yield from table_lines(names, cells, sys.stdout.isatty())


def _model(row: Cost) -> str:
    return row.model + (f" (and {len(row.also):,} more)" if row.also else "")


def _harm(row: Cost) -> str | None:
    harms = ([f"{row.unknown:,} unknown"] if row.unknown else []) + (
        [f"{counted(row.lost, 'byte')} lost"] if row.lost else []
    )
    return ", ".join(harms) or None
