"""Verification that a repaired chat template renders the same in real transformers as in vocabdb's own renderer.

Edits to a template are first tested only in vocabdb's renderer.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime

from vocabdb.chat.matrix import Cell
from vocabdb.chat.rendering import Rendering
from vocabdb.chat.templates import studied, template_named
from vocabdb.encode.spelled import spelled
from vocabdb.inspect.prompt import masked_positions
from vocabdb.loaders.emulation import TEMPLATE, render_chats
from vocabdb.loaders.protocol import Loaded, Loader
from vocabdb.loaders.transformers.base import Transformers
from vocabdb.repair.verdict import Verdict
from vocabdb.text import counted
from vocabdb_ingest import Model


def prove_chats(source: Model, copy: Model, loaders: Sequence[Loader], verdict: Verdict) -> None:
    for new in copy.model_files.templates:
        old = template_named(source.model_files, new.name)
        if old is None or old.template == new.template:
            continue
        rendered = [cell for cell in studied(source.model_files, old).cells if not cell.rendering.fault]
        study = studied(copy.model_files, new)
        if rendered and all(_text_of(study.cell(cell.name)) == cell.rendering.text for cell in rendered):
            which = "" if new.name == "default" else f" of {new.name}"
            verdict.confirmed_by.append(
                f"{counted(len(rendered), 'conversation')}{which} with the prompts that they had"
            )
        for loader in (each for each in loaders if isinstance(each, Transformers)):
            for model in (source, copy):
                verdict.failures += [*_mismatches(loader, model, new.name, study.cells)][:1]


def _text_of(cell: Cell | None) -> str | None:
    return cell.rendering.text if cell else None


def _mismatches(loader: Transformers, model: Model, name: str, cells: Sequence[Cell]) -> Iterator[str]:
    """Yield a message for each test chat in `cells` that real transformers renders differently from vocabdb.

    The prompt, whether rendering fails, and the assistant mask are compared. `name` selects the chat template.
    """
    loaded, chats = loader.load(model), [cell.chat | {TEMPLATE: name} for cell in cells]
    if not isinstance(loaded, Loaded) or not chats:
        return
    expected = render_chats(model.model_files, chats, datetime.now(), loader.version)
    for cell, ours, theirs in zip(cells, expected, loaded.render(chats), strict=True):
        if (ours.text, bool(ours.fault)) != (theirs.text, bool(theirs.fault)):
            yield f"In {loader}, a chat with {cell.name} does not render as it did in vocabdb. {theirs.message}".strip()
        elif not _has_mask(model, ours, theirs):
            yield f"In {loader}, a chat with {cell.name} gets another assistant mask than it did in vocabdb."


def _has_mask(model: Model, ours: Rendering, theirs: Rendering) -> bool:
    if not (ours.mask and theirs.ids):
        return True
    return masked_positions(ours, *spelled(model.tokenizer, theirs.ids)[1:]) == theirs.masked
