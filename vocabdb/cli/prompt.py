"""The `vocabdb prompt` command, which shows a chat as the model gets it, and its layout in the terminal."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import click

from vocabdb.cli.common import (
    one_loader_options,
    open_database,
    read_text,
    shared_options,
)
from vocabdb.cli.output import Output, output_options
from vocabdb.cli.table import token_lines, wrapped
from vocabdb.cli.writers import json_text
from vocabdb.errors import UsageError
from vocabdb.text import counted, listed, quoted, visible

if TYPE_CHECKING:
    from vocabdb.inspect.prompt import Prompt

_LINES_KEPT, _CHARACTERS_KEPT = 10, 200  # at each end of what is folded


@click.command()
@click.argument("target")
@click.option("--messages", metavar="FILE", help='JSON: a list of messages, or an object with "messages" and "tools".')
@click.option("--template", metavar="NAME", help="One of the model's named templates.")
@click.option("--all", "shows_all", is_flag=True, help="Show all of a long prompt, and not only its ends.")
@one_loader_options
@output_options()
@shared_options
def prompt(
    target: str,
    messages: str | None,
    template: str | None,
    shows_all: bool,
    library: str | None,
    loader: str | None,
    output: Output,
) -> None:
    """Show a chat as the model gets it, and where each loader would stop.

    The generation prompt is added unless the last message is the assistant's. Further keys of the object, such as
    add_generation_prompt, reach the template. A model of Ollama's store, or a GGUF with a Modelfile, is shown as
    Ollama sends it. Notes say where the template drops or changes a message. JSON output is one object.

    \b
        vocabdb prompt ./my-finetune
        vocabdb prompt model.gguf --messages chat.json
    """
    found = open_database().prompt(
        target, None if messages is None else _chat_in(messages), template=template, library=library, loader=loader
    )
    if output.is_for_people:
        output.lines(prompt_lines(found, shows_all))
    elif output.format in ("json", "jsonl"):
        output.lines([json_text(found)])
    else:
        output.records(type(found), [found])


def _chat_in(path: str) -> dict[str, Any]:
    from vocabdb.inspect.prompt import variables_of

    try:
        return variables_of(json.loads(read_text(path)) or [])
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply; give a plain list of messages") from None
    except json.JSONDecodeError as error:
        raise UsageError(f"{path} is not JSON ({error}); give one list of messages, not JSON Lines") from None
    except UsageError as error:
        raise UsageError(str(error) if path in str(error) else f"{path}: {error}") from None


def prompt_lines(found: "Prompt", shows_all: bool) -> Iterator[str]:
    name = click.style(visible(found.model), bold=True)
    count = f"{counted(found.count, 'token')}, " if found.ids else ""
    source = f"by the template in {visible(found.template)}" if found.template else "as plain text"
    yield f"{name}: {count}{source}\n"
    yield from _folded(list(_text_lines(found, shows_all)), 1, shows_all)
    if found.ids:
        tokens = list(token_lines(found.ids, found.bytes, found.masked))
        yield from ["", *_folded(tokens, 3 if found.masked else 2, shows_all)]
    yield ""
    if found.masked:
        yield f"The loss mask (^) covers {len(found.masked):,} of {counted(found.count, 'token')}."
    elif found.mask:
        yield f"The loss mask covers {listed([quoted(found.text[start:end]) for start, end in found.mask])}."
    yield from (click.style(wrapped(visible(note)), fg="yellow") for note in found.notes)
    if found.double_bos:
        doubled = (
            "Warning: the text starts with BOS, and encoding it with the defaults adds a second; "
            "pass add_special_tokens=False."
        )
        yield click.style(wrapped(doubled), fg="yellow")
    yield from _stop_lines(found) if found.stops else ()


def _text_lines(found: "Prompt", shows_all: bool) -> Iterator[str]:
    """Yield the lines of the rendered prompt, with the text that the training loss mask covers underlined."""
    for line in re.finditer(r".*\n|.+", found.text):
        start, end = line.span()
        left_out = 0 if shows_all else max(0, end - start - 2 * _CHARACTERS_KEPT)
        spans = [(start, start + _CHARACTERS_KEPT), (end - _CHARACTERS_KEPT, end)] if left_out else [(start, end)]
        gap = click.style(f" … {counted(left_out, 'character')} … ", dim=True)
        yield "  " + gap.join(_underlined(found, *span) for span in spans)


def _underlined(found: "Prompt", start: int, end: int) -> str:
    cuts = sorted({start, end, *(place for span in found.mask for place in span if start < place < end)})
    pieces = ((visible(found.text[a:b]), any(x <= a < y for x, y in found.mask)) for a, b in pairwise(cuts))
    return "".join(click.style(text, underline=True) if is_masked else text for text, is_masked in pieces)


def _folded(lines: list[str], per_row: int, shows_all: bool) -> list[str]:
    """Return the first and last `lines` of a long prompt, with a count of those left out between them.

    Lines come in groups of `per_row`, such as tokens over their ids, and no group is split.
    """
    kept = _LINES_KEPT // per_row * per_row
    if shows_all or len(lines) <= 3 * kept:
        return lines
    gap = f"  … {counted((len(lines) - 2 * kept) // per_row, 'more line')} (--all shows them) …"
    return [*lines[:kept], click.style(gap, dim=True), *lines[-kept:]]


def _stop_lines(found: "Prompt") -> Iterator[str]:
    def named(token_id: int) -> str:
        return f"{quoted(found.names.get(token_id) or '')} ({token_id})"

    if found.turn_end is not None:
        yield f"An answer ends with {named(found.turn_end)}."
    yield "Generation stops at:"
    for loader, ids in found.stops.items():
        stops = "unknown, as no config file here sets it" if ids is None else ", ".join(map(named, ids)) or "no id"
        runs_on = _runs_on(found, loader)
        yield click.style(
            wrapped(stops + (", so generation runs on past the answer" if runs_on else ""), f"  {loader}: "),
            fg="yellow" if runs_on else None,
        )
    if any(_runs_on(found, loader) for loader in found.stops):
        warning = "Warning: the token that ends an answer is not a stop token there. `vocabdb check` says what to do."
        yield click.style(wrapped(warning), fg="yellow")


def _runs_on(found: "Prompt", loader: str) -> bool:
    """Return whether `loader` would go on generating past the token that ends an answer."""
    from vocabdb.loaders.transformers.base import TOKENIZER, TRANSFORMERS

    ids = found.stops[loader]
    is_deciding = loader != TOKENIZER or found.stops.get(TRANSFORMERS) is None  # as in `check`
    return is_deciding and ids is not None and found.turn_end not in (None, *ids)
