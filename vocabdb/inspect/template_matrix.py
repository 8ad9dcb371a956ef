"""A report on one chat template for display: each test chat with its prompt, tokens, loss mask and faults."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from vocabdb.chat.matrix import Cell, unmarked
from vocabdb.chat.properties import Property, Violation, grid_of
from vocabdb.chat.rendering import Rendering, render, tag_at, tags_in, with_unix_lines
from vocabdb.chat.templates import closing_markers, role_tokens, studied, template_named
from vocabdb.encode.spelled import spelled
from vocabdb.errors import CannotEncodeError
from vocabdb.inspect.prompt import masked_positions
from vocabdb.loaders.default import load_default
from vocabdb_ingest import Model


@dataclass(frozen=True)
class TriedChat:
    """One test chat as a chat template rendered it, with the results of the checks on it.

    `holds` says whether each check passed, and `faults` describes the failures. `blamed` is the span of the template's
    source that is to blame. `masked` has the token positions in the loss mask.
    """

    name: str
    chat: dict[str, Any]
    text: str
    holds: dict[str, bool]
    faults: list[str]
    blamed: tuple[int, int] | None = None
    ids: list[int] = field(default_factory=list)
    tokens: list[bytes] = field(default_factory=list)
    masked: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class TemplateMatrix:
    """One chat template with its source, and the results of all the test chats that it was tried on.

    `names` lists all the model's templates. `error` says why no plain chat renders, if none does.
    """

    name: str
    file: str
    source: str
    names: list[str]
    chats: list[TriedChat]
    error: str | None = None


def matrix_of(model: Model, name: str | None) -> TemplateMatrix:
    files = model.model_files
    if (template := template_named(files, name)) is None:
        raise CannotEncodeError(f"{model.name} has no chat template")
    study = studied(files, template)
    source = with_unix_lines(template.template)
    grid = grid_of(study, closing_markers(study.conversation, files.tokenizer))
    cells = [*(trigger.cell for trigger in study.triggers), *study.cells]
    chats = [json.loads(unmarked(json.dumps(cell.chat))) for cell in cells]
    renderings = render(source, [role_tokens(files) | chat for chat in chats]) if chats else []
    tags = tags_in(source) if chats else []
    tried = []
    for cell, chat, rendering in zip(cells, chats, renderings, strict=True):
        violations = [each for each in grid[cell.name].values() if each]
        tag = tag_at(tags, violations[0].location if violations else cell.rendering.location)
        blamed = (tag.opening.start, tag.closing.end) if tag else None
        tried.append(
            TriedChat(cell.name, chat, rendering.text, _holds(grid[cell.name]), _faults(cell, violations), blamed)
        )
    with suppress(CannotEncodeError):
        tried = _with_tokens(model, tried, renderings) if files.tokenizer else tried
    names = [each.name for each in files.templates]
    error = study.failure.in_words if study.failure else None
    return TemplateMatrix(template.name, template.file, source, names, tried, error)


def _holds(row: dict[Property, Violation | None]) -> dict[str, bool]:
    return {name: violation is None for name, violation in row.items()}


def _faults(cell: Cell, violations: list[Violation]) -> list[str]:
    reasons = {"forbidden": "The template refuses it", "unrendered": "It cannot be rendered here"}
    reason = reasons.get(cell.rendering.fault or "")
    return (
        [f"{reason}: {cell.rendering.in_words}"] if reason else [f"The template {each.words}." for each in violations]
    )


def _with_tokens(model: Model, tried: list[TriedChat], renderings: list[Rendering]) -> list[TriedChat]:
    found = []
    for each, rendering, ids in zip(
        tried, renderings, load_default(model).encode([t.text for t in tried]), strict=True
    ):
        _, values, kinds = spelled(model.tokenizer, ids)
        found.append(replace(each, ids=ids, tokens=values, masked=masked_positions(rendering, values, kinds) or []))
    return found
