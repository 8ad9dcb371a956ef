"""The commands that compare models: `diff`, `log` and `similar`."""

import sys
import textwrap
from collections.abc import Iterator
from itertools import groupby, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import click

from vocabdb.cli.common import (
    CANNOT_RUN,
    FAULTS,
    checked_output,
    notice,
    open_database,
    read_text,
    report_error,
    shared_options,
)
from vocabdb.cli.output import FORMAT_BY_SUFFIX, Output, output_options
from vocabdb.cli.table import prose_width, table_lines, wrapped
from vocabdb.cli.upgrade import show_upgrades
from vocabdb.cli.writers import json_text
from vocabdb.errors import UsageError
from vocabdb.text import counted, listed, markdown_lines, markdown_text, percent, visible, without_empty_columns

if TYPE_CHECKING:
    from vocabdb.behaviour.compare import Aspect
    from vocabdb.compare.results import Diff, Match

_LINES_SHOWN = 5
_FOLDED = {"prompts": 1, "chat_templates": 0, "configs": 15}  # the items that these sections show
# Between two different vocabularies nearly everything differs, so only these sections show any items.
_BRIEF = {"shifts": 3, "added": 2, "removed": 2, "pipeline": 3, "roles": 3, "behaviour": 1}
_ASPECTS: "dict[Aspect, str]" = {
    "ids": "texts encode",
    "bos-eos": "texts encode",
    "pair": "pairs encode",
    "special-ids": "special tokens are matched",
    "padding": "texts are padded",
    "decode": "ids decode",
    "chat": "chats render",
    "stops": "generation stops",
}
_MANY_TOKENS = 1000
_MODELS_SHOWN = 10
_MEANINGS = {
    "same": "every id has the same token",
    "extended": "the same ids, and more",
    "reduced": "the same ids, but it lacks some",
    "relabelled": "special or added tokens differ",
    "incompatible": "ordinary tokens have other ids",
}
_VERDICT_COLOURS = {"same": "green", "incompatible": "red"}


@click.command()
@click.argument("targets", nargs=-1, required=True, metavar="A B | TARGET...")
@click.option("--all", "shows_all", is_flag=True, help="List every change, not the first few of each kind.")
@click.option(
    "--text-file",
    "text_files",
    multiple=True,
    metavar="FILE",
    help="Also compare how this file's text, and each of its lines, encodes.",
)
@click.option(
    "--map",
    "map_file",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the table of old and new ids: .csv, .json, .jsonl or .parquet.",
)
@click.option(
    "--exit-code",
    is_flag=True,
    help="Exit 1 if anything differs, and 2 if that is unknown.",
)
@click.option("--data", metavar="FILE", help="Size a difference on this data set's rows, and not on everyday passages.")
@click.option("--for", "libraries", multiple=True, metavar="LIBRARY==VERSION", help="Answer as this release would.")
@click.option("--with", "loaders", multiple=True, metavar="LOADER", help="Ask this real loader, as `check` takes it.")
@output_options()
@shared_options
def diff(
    targets: tuple[str, ...],
    shows_all: bool,
    text_files: tuple[str, ...],
    map_file: Path | None,
    exit_code: bool,
    data: str | None,
    libraries: tuple[str, ...],
    loaders: tuple[str, ...],
    output: Output,
) -> None:
    """Say whether weights trained with A work with B, and what changed.

    A and B are targets in any two formats. JSON is one object with every list in full;
    CSV and Parquet hold the token changes. A loader answers for each side that it reads, and a server for B.
    Of two loaders, the first is A's, and a --for comes before a --with.

    With two loaders and a tree, one model or more than two, each model gets a row: what changes from the first loader
    to the second.

    \b
        vocabdb diff owner/model model.gguf --exit-code
        vocabdb diff mine:tokenizer.json mine:tokenizer.model
        vocabdb diff ./models --for transformers==4.57.6 --for transformers==5.27.1
    """
    from vocabdb.compare.results import TokenChange

    database = open_database()
    has_two_loaders = len(libraries) + len(loaders) == 2
    if len(targets) != 2 or (has_two_loaders and any(map(database.holds_several, targets))):
        if text_files or map_file:
            raise UsageError("--text-file and --map compare two models, A and B; for a table, give --data")
        show_upgrades(database.upgrades(*targets, libraries=libraries, loaders=loaders, data=data), exit_code, output)
        return
    a, b = targets
    contents = [read_text(path) for path in text_files]
    texts = [text for content in contents for text in (*content.splitlines(), content) if text]
    if map_file:
        checked_output(map_file, "map_file")
    result = database.diff(a, b, texts=texts, data=data, library=libraries, loader=loaders)
    if map_file:
        format = FORMAT_BY_SUFFIX.get(map_file.suffix.lower(), "csv")
        Output(format, map_file, option="map").arrow(database.id_map(a, b))
    limit = None if shows_all else _LINES_SHOWN
    if output.format in ("json", "jsonl"):
        output.lines([json_text(result)])
    elif output.format in ("table", "markdown"):
        output.lines((_diff_lines if output.is_for_people else _markdown_lines)(result, limit))
    else:
        output.records(TokenChange, result.tokens)
    if exit_code and result.differs:
        sys.exit(FAULTS)
    if exit_code and result.behaviour_verdict == "unknown":
        report_error("nothing is seen to differ, but how the two behave could not be compared")
        sys.exit(CANNOT_RUN)


def _sections(result: "Diff", limit: int | None) -> Iterator[tuple[str, list[str]]]:
    from vocabdb.compare.wording import sections_of

    sections = sections_of(result)
    if limit and result.verdict == "incompatible" and len(result.tokens) > _MANY_TOKENS:
        for section in (each for each in sections if each.name in _BRIEF):
            yield section.title, [section.describe(item) for item in section.items[: _BRIEF[section.name]]]
        titles = [section.title for section in sections if section.name not in _BRIEF]
        yield "--all lists these in full, and also", [wrapped("; ".join(titles))]
        return
    for section in sections:
        lines = [section.describe(item) for item in section.items[: limit and _FOLDED.get(section.name, limit)]]
        rest = section.items[len(lines) :]
        if rest and section.name == "prompts":
            lines.append(wrapped(f"Also in {listed([visible(each.name) for each in rest], 6)} (--all shows them)"))
        elif rest and section.name == "chat_templates":
            lines.append(f"The Jinja source differs in {counted(len(rest), 'place')} (--all shows how)")
        elif rest:
            lines.append(f"... and {len(rest):,} more (--all lists them)")
        yield section.title, lines


def _verdicts(result: "Diff") -> Iterator[tuple[str, str, str]]:
    """Yield the two summary lines of `diff` as (label, verdict, details): one on the tokens, one on behaviour.

    Equal tokens are called "unchanged", and "same" only if the two models also encode and render chats alike.
    """
    counts = ", ".join(f"{count:,} {name}" for name, count in result.counts.items())
    details = f" ({result.shared:,} tokens in both; {counts})"
    if result.verdict == "same" and result.behaviour_verdict != "same":
        yield "Tokens", "unchanged", details
    elif result.verdict != "unknown":
        yield "Verdict", result.verdict, details
    is_unknown = result.behaviour_verdict == "unknown"
    aspects = result.changes or [aspect for aspect in _ASPECTS if (aspect in result.unknown) == is_unknown]
    aspects = aspects or ["ids", "chat"]
    *first, last = dict.fromkeys(_ASPECTS[aspect] for aspect in aspects)
    size = f"; {percent(result.affected)} of the passages get other ids" if result.affected else ""
    yield "Behaviour", result.behaviour_verdict, f" (in how {', '.join(first)}{' and ' if first else ''}{last}{size})"


def _diff_lines(result: "Diff", limit: int | None) -> Iterator[str]:
    yield click.style(wrapped(visible(result.summary)), bold=True)
    yield ""
    if result.differs and result.overview:
        yield from [*_overview_lines(result), ""]
    for label, verdict, rest in _verdicts(result):
        yield f"{label}: {click.style(verdict, fg=_VERDICT_COLOURS.get(verdict, 'yellow'), bold=True)}{rest}"
    if sections := list(_sections(result, limit)):
        yield click.style(visible(f"Below, - is {result.a} and + is {result.b}."), dim=True)
    for title, lines in sections:
        yield "\n" + click.style(title, bold=True)
        for line in "\n".join(lines).split("\n") if lines else ():
            yield click.style(f"  {line}", fg={"+": "green", "-": "red"}.get(line[:1]))


def _overview_lines(result: "Diff") -> Iterator[str]:
    """Yield the leading table. In a terminal, a cell that is too wide runs on in the next line."""
    width = (prose_width() - max(len(row.name) for row in result.overview)) // 2 - 2 if sys.stdout.isatty() else 1000
    rows: list[tuple[str | None, ...]] = []
    for row in result.overview:
        a, b = (textwrap.wrap(text, max(width, 10), break_on_hyphens=False) for text in (row.a, row.b))
        rows += zip_longest([row.name], a, b)
    names = (name if len(name) <= width else "…" + name[1 - width :] for name in (result.a, result.b))
    return table_lines([None, *names], rows)


def _markdown_lines(result: "Diff", limit: int | None) -> Iterator[str]:
    yield markdown_text(result.summary)
    if result.differs and result.overview:
        yield ""
        yield from markdown_lines([None, result.a, result.b], ([row.name, row.a, row.b] for row in result.overview))
    yield from (f"\n{label}: **{verdict}**{rest}" for label, verdict, rest in _verdicts(result))
    for title, lines in _sections(result, limit):
        yield f"\n### {markdown_text(title)}\n"
        yield from (f"    {line}" for line in "\n".join(lines).split("\n"))


@click.command()
@click.argument("model")
@output_options()
@shared_options
def log(model: str, output: Output) -> None:
    """List a model's stored revisions, and what each did to the tokenizer.

    `ingest --history` takes in a Hub repo's past. Folders ingested under one --name form a history too.
    """
    entries = open_database().log(model)
    if not output.is_for_people:
        output.records(type(entries[0]), entries)
        return
    rows = [
        (e.revision[:12], (e.modified_at or e.ingested_at).date(), e.shown_verdict, e.change, e.title) for e in entries
    ]
    output.rows(*without_empty_columns(["revision", "date", "verdict", "change", "title"], rows))


@click.command()
@click.argument("target")
@click.argument("other", required=False)
@click.option("--draft", is_flag=True, help="List the models that llama.cpp accepts as its draft model.")
@click.option(
    "--limit",
    type=click.IntRange(0),
    default=12,
    show_default=True,
    metavar="N",
    help="Compare the nearest N vocabularies; 0 for all.",
)
@output_options()
@shared_options
def similar(target: str, other: str | None, draft: bool, limit: int, output: Output) -> None:
    """Find stored models with the same, an extended or a near vocabulary.

    This identifies an unlabelled file. Each verdict is that of `diff TARGET MODEL`. With OTHER, only that pair is
    compared, and --draft exits 1 if it is rejected.
    """
    from vocabdb.compare.results import Match

    matches = open_database().similar(target, other, draft=draft, limit=limit)
    if output.is_for_people and other and draft:
        why = matches[0].rejected
        output.lines(
            [visible(f"{other} cannot draft for {target}: {why}." if why else f"{other} can draft for {target}.")]
        )
    elif output.is_for_people:
        output.lines(_match_lines(target, matches) if matches else ())
    else:
        output.records(Match, matches)
    if any(match.rejected for match in matches):
        sys.exit(FAULTS)
    if not matches:
        notice(
            f"no stored model {'can draft for' if draft else 'is near'} {target}; `vocabdb sync --landmarks` adds some"
        )


def _match_lines(target: str, matches: "list[Match]") -> Iterator[str]:
    """Yield the table that `similar` prints, with at most ten models for each distinct vocabulary, and its legend."""
    groups = [list(members) for _, members in groupby(matches, key=lambda match: match.vocabulary)]
    shown = [match for group in groups for match in group[:_MODELS_SHOWN]]
    rows = [
        (
            m.model,
            f"{min(m.overlap, 0.999) if m.overlap < 1 else 1:.1%}",
            m.vocab_size,
            f"{m.verdict}: {_MEANINGS[m.verdict]}",
        )
        for m in shown
    ]
    yield from table_lines(["model", "overlap", "vocab_size", "verdict"], rows)
    if len(shown) < len(matches):
        yield f"... and {len(matches) - len(shown):,} more with these vocabularies (--format csv lists them)"
    yield wrapped(
        visible(f"overlap: the tokens shared with {target}, whatever their ids, out of all the tokens of both")
    )
