"""The commands `fix` and `convert`."""

import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import click

from vocabdb.cli.common import (
    FAULTS,
    for_option,
    open_database,
    progress_bar,
    rule_names,
    shared_options,
    use_option,
    with_option,
)
from vocabdb.cli.findings import finding_label
from vocabdb.cli.output import Output, output_options
from vocabdb.cli.settings import WithProjectUses
from vocabdb.cli.table import wrapped
from vocabdb.cli.writers import json_text
from vocabdb.errors import UsageError
from vocabdb.text import command_line, counted, listed, quoted, visible

if TYPE_CHECKING:
    from vocabdb.check.findings import Finding
    from vocabdb.repair.results import Converted, Fixed, Undone

_FORMATS = ("tokenizer.json", "sentencepiece", "tiktoken", "gguf")
_LOSSES_SHOWN = 10
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command(cls=WithProjectUses)
@click.argument("target")
@click.option("--into", metavar="DIR", help="Where the copy goes. No file there is overwritten.")
@click.option("--in-place", is_flag=True, help="Change the model's own files, and keep the old ones in a backup.")
@click.option("--undo", is_flag=True, help="Take back the latest --in-place, also one that was killed.")
@click.option("--trust", metavar="FILE|TARGET", help="The file, or the other model, to follow where they disagree.")
@use_option
@click.option("--pad-token", metavar="TOKEN", help="Pad with this token, which the model must have.")
@for_option
@with_option
@click.option("--select", multiple=True, metavar="RULE,...", help="Repair only these rules' findings, notes too.")
@click.option("--dry-run", is_flag=True, help="Show the edit as a diff, and write nothing.")
@output_options()
@shared_options
def fix(
    target: str,
    into: str | None,
    in_place: bool,
    undo: bool,
    trust: str | None,
    uses: tuple[str, ...],
    pad_token: str | None,
    libraries: tuple[str, ...],
    loaders: tuple[str, ...],
    select: tuple[str, ...],
    dry_run: bool,
    output: Output,
) -> None:
    """Repair a model's tokenizer, as a copy or in place. Nothing is written unless the result is verified.

    Exit 0: verified, and no error is left. Exit 1: a choice is needed, or an error has no repair. JSON is one object.

    \b
        vocabdb fix ./my-finetune --in-place
        vocabdb fix ./my-finetune --in-place --use training
        vocabdb fix ./my-finetune --undo
        vocabdb fix ./merge --into fixed --trust tokenizer.model --with transformers
        vocabdb fix model.gguf --into fixed --trust ./source
    """
    from vocabdb.process.heap import keep_freed_memory

    if undo:
        if into or trust or libraries or loaders or select or dry_run or pad_token:
            raise UsageError("--undo takes back a whole repair; give it only the TARGET")
        undone = open_database().undo_fix(target)
        _show(undone, _undo_lines(undone), output)
        return
    from vocabdb.chat.rendering import JINJA_SANDBOXES

    keep_freed_memory()  # as a worker does, since a repair runs the rules in this process
    JINJA_SANDBOXES.warm_up()
    with progress_bar("fixing") as progress:
        result = open_database().fix(
            target,
            into,
            in_place=in_place,
            trust=trust,
            libraries=libraries,
            loaders=loaders,
            select=rule_names(select),
            dry_run=dry_run,
            uses=uses,
            pad_token=pad_token,
            progress=progress,
        )
    _show(result, _fix_lines(result, dry_run, bool(loaders)), output)
    sys.exit(0 if result.is_done else FAULTS)


@click.command()
@click.argument("target")
@click.option("--to", required=True, type=click.Choice(_FORMATS), help="The format to write.")
@click.option("--into", required=True, metavar="DIR", help="Where the files go. No file there is overwritten.")
@click.option("--for", "library", metavar="LIBRARY==VERSION", help="Keep the ids that this release gives the source.")
@with_option
@click.option("--allow-loss", is_flag=True, help="Write it even if some texts get other ids, and list those.")
@output_options()
@shared_options
def convert(
    target: str, to: str, into: str, library: str | None, loaders: tuple[str, ...], allow_loss: bool, output: Output
) -> None:
    """Write a tokenizer in another format, with the side files that it needs, if it then gives the same ids.

    Exit 1: the format cannot express something, and nothing is written. JSON is one object.

    \b
        vocabdb convert ./tokenizer.model --to tokenizer.json --into fast
        vocabdb convert owner/model --to gguf --into vocab --with llama.cpp
    """
    result = open_database().convert(target, to, into, library=library, loaders=loaders, allow_loss=allow_loss)
    _show(result, _convert_lines(result), output)
    sys.exit(FAULTS if result.refusal else 0)


def _show(result: "Fixed | Converted | Undone", lines: Iterable[str], output: Output) -> None:
    if output.is_for_people:
        output.lines(lines)
    elif output.format in ("json", "jsonl"):
        output.lines([json_text(result)])
    else:
        output.records(type(result), [result])


def _headline(name: str, state: str, is_good: bool) -> str:
    shown = click.style(visible(state), fg="green" if is_good else "red", bold=True)
    return f"{click.style(visible(name), bold=True)}: {shown}"


def _fix_lines(result: "Fixed", dry_run: bool, has_loaders: bool) -> Iterator[str]:
    yield _headline(result.model, _state(result), result.is_done)
    yield from _finding_lines(result)
    yield from _change_lines(result, dry_run)
    yield from _fact_lines(result)
    yield from _next_steps(result, dry_run, has_loaders)


def _finding_lines(result: "Fixed") -> Iterator[str]:
    for found in result.repaired:
        yield from _entry("repaired" if result.is_written else "can repair", found)
    for choice in result.choices:
        options = " or ".join(f"--trust {command_line(file)}" for file in choice.files)
        yield from _entry("choose", choice.finding, f"Name the file that the weights were trained with: {options}")
        yield wrapped(visible(choice.advice), "  ")
    idle = "It waits for that choice." if result.choices else "It was not selected."
    for found in result.left:
        is_open = found.repair == "choice" and not result.choices
        yield from _entry(
            "left", found, found.why_none or ("It takes a choice: `check` prints the --trust." if is_open else idle)
        )
    yield from (f"\n{wrapped(visible(failure))}" for failure in result.failures)


def _change_lines(result: "Fixed", dry_run: bool) -> Iterator[str]:
    if dry_run and result.diff:
        yield ""
        yield from (click.style(visible(line), fg=_DIFF_COLOURS.get(line[:1])) for line in result.diff.split("\n"))
    elif result.is_written and result.changed_keys:
        yield ""
        yield from (wrapped(visible(str(change)), "", "  ") for change in result.changed_keys)


def _fact_lines(result: "Fixed") -> Iterator[str]:
    facts = {
        "Tokens:       ": [*map(str, result.changed_tokens)] if result.is_written else [],
        "Changed:      ": result.changed if result.is_written else [],
        "Backup:       ": [result.backup] if result.backup else [],
        "Not copied:   ": result.skipped if result.is_written else [],
        "Confirmed by: ": result.confirmed_by if result.is_verified else [],
    }
    if any(facts.values()):
        yield ""
    yield from (wrapped(visible(listed(items, 8)), title) for title, items in facts.items() if items)


def _next_steps(result: "Fixed", dry_run: bool, has_loaders: bool) -> Iterator[str]:
    if result.backup:
        yield f"To undo it:   vocabdb fix {visible(command_line(result.into))} --undo"
    if result.is_verified and result.repaired and not has_loaders:
        yield wrapped("transformers, llama.cpp and Ollama were not run on the result; --with runs a real loader.")
    if dry_run and result.is_verified and result.repaired:
        yield "To write the repair, leave out --dry-run."
    if result.repaired and not (result.is_verified or result.failures):
        yield f"\nFor these repairs alone: --select {','.join(dict.fromkeys(found.rule for found in result.repaired))}"


def _undo_lines(undone: "Undone") -> Iterator[str]:
    has_changed = undone.restored or undone.removed
    yield _headline(undone.folder, "the repair is undone" if has_changed else "the last run had changed no file", True)
    for title, names in {"Restored: ": undone.restored, "Removed:  ": undone.removed}.items():
        if names:
            yield wrapped(visible(listed(names, 8)), title)


def _state(result: "Fixed") -> str:
    if result.choices:
        return "a choice is needed, so nothing was written"
    if not result.is_verified:
        return f"{'the copy failed its check' if result.failures else 'an error has no repair'}, so nothing was written"
    count = counted(len(result.repaired), "finding")
    idle = "nothing can be repaired" if result.left else "nothing to repair"
    if not result.is_written:
        return f"{count} can be repaired; nothing was written" if result.repaired else idle
    return f"{count} repaired, in {result.into}" if result.repaired else f"{idle}; copied to {result.into}"


def _entry(verb: str, found: "Finding", more: str = "") -> Iterator[str]:
    yield f"\n{verb} {finding_label(found)}"
    yield from (wrapped(visible(text), "  ") for text in (found.message, more) if text)


def _convert_lines(result: "Converted") -> Iterator[str]:
    if result.refusal:
        yield from (_headline(result.model, "nothing was written", False), wrapped(visible(result.refusal), "  "))
        return
    yield _headline(result.model, f"wrote {listed(result.files)} in {result.into}", True)
    share = (
        f"{len(result.losses):,} of {result.texts:,} test texts get other ids than"
        if result.losses
        else f"All {result.texts:,} test texts get"
    )
    claim = f"{share} the source's{'' if result.losses else ' ids'} in {' and '.join(result.confirmed_by)}."
    yield wrapped(f"{claim} The source is {visible(result.ids_of)}.", "  ")
    for loss in result.losses[:_LOSSES_SHOWN]:
        ids, source_ids = (listed([*map(str, each)], 8) for each in (loss.ids, loss.source_ids))
        yield wrapped(f"{quoted(loss.text, 40)} gets {ids or 'no id'}; was {source_ids}", "    ", "      ")
    if more := len(result.losses[_LOSSES_SHOWN:]):
        yield f"    and {more:,} more, which --format json lists"
    yield from (click.style(wrapped(visible(note), "  "), fg="yellow") for note in result.notes)
