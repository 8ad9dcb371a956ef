"""The commands `encode` and `decode`."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

import click

from vocabdb.cli.common import (
    CANNOT_RUN,
    FAULTS,
    notice,
    one_loader_options,
    open_database,
    read_text,
    report_error,
    shared_options,
)
from vocabdb.cli.output import Output, output_options
from vocabdb.cli.table import token_lines, wrapped
from vocabdb.errors import CannotEncodeError, InputError, TargetError, UsageError
from vocabdb.text import counted, quoted, visible

if TYPE_CHECKING:
    from vocabdb.inspect.decoding import Decoding
    from vocabdb.inspect.encoding import Encoding

Result = TypeVar("Result")


@click.command()
@click.argument("arguments", nargs=-1, required=True, metavar="[TEXT] TARGET...")
@click.option("--text", "-t", "texts", multiple=True, help="One of several texts, in place of TEXT.")
@click.option("--file", metavar="FILE", help="A text on each line that is not empty, or a JSON list, in place of TEXT.")
@click.option("--probes", is_flag=True, help="vocabdb's probe texts, in place of TEXT: test vectors for an engine.")
@click.option("--special/--no-special", default=True, help="Add BOS and EOS as the model does (the default), or not.")
@one_loader_options
@click.option("--trace", is_flag=True, help="Show the text after each stage.")
@output_options()
@shared_options
def encode(
    arguments: tuple[str, ...],
    texts: tuple[str, ...],
    file: str | None,
    probes: bool,
    special: bool,
    library: str | None,
    loader: str | None,
    trace: bool,
    output: Output,
) -> None:
    """Show how models split a text, side by side.

    A TEXT of - is read from stdin. In the tokens, · is a space. The ids are those on which transformers 4 and 5
    agree. Where they do not, or if TARGET names a file, they are the vocabulary file's.

    \b
        vocabdb encode "Hello, world" llama2 gemma
        vocabdb encode --file texts.txt llama2 --format jsonl
        vocabdb encode --probes llama2 --no-special -o vectors.jsonl
    """
    from vocabdb.inspect.encoding import Encoding

    database = open_database()
    has_many = bool(texts or file or probes)
    targets = arguments if has_many else arguments[1:]
    if not targets:
        raise UsageError("name a model after the text: vocabdb encode TEXT TARGET")
    given = [*texts, *_texts_in(file)] if has_many else [read_text("-") if arguments[0] == "-" else arguments[0]]

    def encoded(target: str) -> list[Encoding]:
        own = [*given, *(database.probes(target) if probes else ())]
        return database.encodings(target, own, special, trace, library=library, loader=loader)

    hint = " The text comes first: vocabdb encode TEXT TARGET." if not has_many and os.path.isdir(given[0]) else ""
    found, code = _for_each(targets, encoded, hint)
    encodings = [encoding for own in found for encoding in own]
    if output.is_for_people:
        output.lines(_paragraphs(_encoding_lines(encoding, has_many) for encoding in encodings))
    else:
        output.records(Encoding, encodings)
    sys.exit(code)


def _texts_in(file: str | None) -> list[str]:
    import msgspec

    content = read_text(file) if file else ""
    try:
        return msgspec.json.decode(content, type=list[str])
    except msgspec.DecodeError as error:
        if file and file.lower().endswith((".json", ".jsonl")):
            raise UsageError(f"{file} is no JSON list of texts ({error}); `vocabdb audit` reads data sets") from None
        return [text for line in content.split("\n") if (text := line.removesuffix("\r"))]


def _for_each(targets: Sequence[str], work: Callable[[str], Result], hint: str = "") -> tuple[list[Result], int]:
    """Run `work` on each model in `targets`, and return the results and the command's exit code.

    A model that fails is reported and stops no other. `hint` is added to the error for a model that is not found.
    """
    found = []
    for target in targets:
        try:
            found.append(work(target))
        except (CannotEncodeError, InputError, TargetError) as error:
            report_error(str(error) + (hint if isinstance(error, TargetError) else ""))
    return found, 0 if len(found) == len(targets) else FAULTS if found else CANNOT_RUN


def _paragraphs(paragraphs: Iterable[Iterable[str]]) -> Iterator[str]:
    return (line for n, lines in enumerate(paragraphs) for line in ["", *lines][n == 0 :])


def _encoding_lines(encoding: "Encoding", shows_text: bool) -> Iterator[str]:
    trip = click.style("decodes back to the same text", fg="green")
    if not encoding.round_trip:
        trip = click.style(f"comes back as {quoted(encoding.decoded, 200)}", fg="yellow")
    title = click.style(visible(encoding.model), bold=True) + (f" on {quoted(encoding.text)}" if shows_text else "")
    yield f"{title}: {counted(encoding.count, 'token')}, {trip}"
    for stage, pieces in encoding.trace:
        shown = " ".join(quoted(piece, 200) for piece in pieces)
        yield wrapped(shown, click.style(f"  {visible(stage)}: ", dim=True), "    ")
    yield from token_lines(encoding.ids, encoding.bytes)
    yield from _note_lines(encoding.notes)


def _note_lines(notes: Sequence[str]) -> Iterator[str]:
    return (click.style(wrapped(visible(note), "  "), fg="yellow") for note in notes)


@click.command(context_settings={"ignore_unknown_options": True})  # labels start with -100
@click.argument("arguments", nargs=-1, required=True, metavar="IDS [TARGET]...")
@one_loader_options
@output_options()
@shared_options
def decode(arguments: tuple[str, ...], library: str | None, loader: str | None, output: Output) -> None:
    """Show the text and the tokens behind ids from a log.

    IDS are as you find them: 1 2 3, [1, 2, 3] or tensor([[1, 2]]). With - they are read from stdin. With no TARGET,
    the most downloaded stored tokenizers are tried, and those that have every id come first. Special tokens are
    kept, and spaces are not cleaned up.

    \b
        vocabdb decode "[1, 15043, 29892]" llama2
        vocabdb decode "tensor([[15496, 11]])"
    """
    from vocabdb.inspect.decoding import Decoding, split_arguments

    database = open_database()
    (pasted, targets) = split_arguments(arguments)
    ids = read_text("-") if pasted == "-" else pasted
    each, code = _for_each(targets, lambda target: database.decode(ids, target, library=library, loader=loader))
    found = [own for some in each for own in some] if targets else database.decode(ids, library=library, loader=loader)
    if output.is_for_people:
        output.lines(_paragraphs(map(_decoding_lines, found)))
    else:
        output.records(Decoding, found)
        for decoding in found if targets else ():
            for note in decoding.notes:
                notice(f"{decoding.model}: {note}")
    sys.exit(code)


def _decoding_lines(decoding: "Decoding") -> Iterator[str]:
    title = f"{decoding.model}, {decoding.label}" if decoding.label else decoding.model
    yield f"{click.style(visible(title), bold=True)}: {quoted(decoding.text, len(decoding.text))}"
    values = [b"?" if kind == "missing" else value for value, kind in zip(decoding.bytes, decoding.kinds, strict=True)]
    yield from token_lines(decoding.ids, values)
    yield from _note_lines(decoding.notes)
