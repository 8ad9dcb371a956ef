"""The `vocabdb weights` command, which tests a model's embeddings against its tokenizer, and its output."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from vocabdb.cli.common import FAULTS, open_database, shared_options, wait_option
from vocabdb.cli.findings import finding_label
from vocabdb.cli.output import Output, output_options
from vocabdb.cli.table import table_lines, wrapped
from vocabdb.cli.writers import json_text
from vocabdb.text import bar, counted, listed, quoted, unspelled, visible

if TYPE_CHECKING:
    from vocabdb.check.weights import Weighing

_HEADLINES = {
    "fits": ("green", "{} was trained with this tokenizer"),
    "wrong": ("red", "{} was not trained with this tokenizer"),
    "unknown": ("yellow", "the rows of {} do not tell"),
}
_SUSPECTS_SHOWN = 20


@click.command()
@click.argument("target")
@click.option("--weights", "file", metavar="FILE", help="The checkpoint, index or folder, if not the model's own.")
@click.option("--verdict-only", is_flag=True, help="Read only a sample of the rows, and list no tokens.")
@output_options()
@wait_option
@shared_options
def weights(target: str, file: str | None, verdict_only: bool, output: Output) -> None:
    """Say whether weights were trained with a tokenizer, and which tokens were not. No model is run.

    Exit 1: the tokenizer is wrong. JSON is one object; CSV, Markdown and Parquet list the suspect tokens.

    \b
        vocabdb weights openai-community/gpt2 --verdict-only
        vocabdb weights ./tokenizer.json --weights ./model.gguf
    """
    from vocabdb.weights.results import Suspect

    result = open_database().weights(target, weights=file, verdict_only=verdict_only)
    if output.is_for_people:
        output.lines([*_verdict_lines(result), *_suspect_lines(result)])
    elif output.format in ("json", "jsonl"):
        output.lines([json_text(result)])
    else:
        output.records(Suspect, result.tokens)
    sys.exit(FAULTS if result.verdict == "wrong" else 0)


def _verdict_lines(result: "Weighing") -> Iterator[str]:
    colour, sentence = _HEADLINES[result.verdict]
    verdict = click.style(result.verdict, fg=colour, bold=True)
    yield f"{click.style(visible(result.model), bold=True)}: {verdict}; {sentence.format(visible(result.file))}"
    yield wrapped(visible(result.reason), "  ")
    if result.verdict == "wrong":
        search = "No stored vocabulary fits; `vocabdb ingest` the likely ones, and ask again."
        yield wrapped(visible(f"{listed(result.fitting)} fits.") if result.fitting else search, "  ")
    if len({band.verdict for band in result.bands if band.fit is not None}) > 1:
        yield ""
        rows = ([f"{b.first:,}-{b.last:,}", b.verdict, b.fit, bar(b.fit or 0) or None] for b in result.bands)
        yield from table_lines(["ids", "verdict", "fit", None], rows)


def _suspect_lines(result: "Weighing") -> Iterator[str]:
    if not result.is_scanned:
        return
    for found in result.findings:
        yield from ("", finding_label(found), wrapped(visible(found.message), "  "))
        yield wrapped(visible(found.fix), click.style("  Fix:   ", dim=True))
    method = (
        f"Rows are compared with those of {result.compared_with}, which no text can train."
        if result.compared_with
        else ""
    )
    method = method or "No row is known to be unused, so only blank, average and random rows can be found."
    count = counted(len(result.tokens), "token looks", "tokens look")
    caveat = ", judged by the rows alone" if result.tokens else ""
    yield from ("", wrapped(f"{count} untrained{caveat}. {method}"))
    if result.tokens:
        rows = (
            [each.id, _readable(each.token), each.indicator, each.reason] for each in result.tokens[:_SUSPECTS_SHOWN]
        )
        yield from table_lines(["id", "token", "indicator", "reason"], rows, sys.stdout.isatty())
    if result.tokens[_SUSPECTS_SHOWN:]:
        yield f"and {len(result.tokens) - _SUSPECTS_SHOWN:,} more; --format csv lists all"
    stored = "Stored; see the views `weights` and `suspect_tokens`."
    yield click.style(
        stored if result.is_stored else "To keep this for SQL, ingest the model and give its name.", dim=True
    )


def _readable(token: str) -> str:
    """Return a byte-level token such as `Ġthe` as its quoted text, ' the'. Any other token is returned unchanged."""
    text = unspelled(token)
    return token if text is None else quoted(text)
