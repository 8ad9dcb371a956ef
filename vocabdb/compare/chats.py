"""Comparison of two models' chat templates, by rendering the same test conversations with both."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from vocabdb.chat.conversation import OPEN_CHATS
from vocabdb.chat.matrix import unmarked
from vocabdb.chat.rendering import Chat, Renderer, Rendering, line_of
from vocabdb.chat.study import Study
from vocabdb.chat.templates import TEMPLATES_TRIED, studied, template_named
from vocabdb.compare.results import Change
from vocabdb.loaders.emulation import TEMPLATE, render_chats
from vocabdb.text import quoted
from vocabdb_ingest import ModelFiles

REACHES = "the Python internals that it accesses"


@dataclass
class ChatChanges:
    """The differences between the prompts that two models' chat templates produce.

    `prompts` has each test conversation that renders differently. `unknown` says why the comparison is incomplete, if
    it is.
    """

    prompts: list[Change] = field(default_factory=list)
    unknown: str | None = None
    compared: int = 0

    def compare(self, chats: dict[str, Chat], first: Renderer, second: Renderer) -> None:
        listed = list(chats.values())
        for name, one, other in zip(chats, first(listed), second(listed), strict=True):
            self.compared += 1
            if "unrendered" in (one.fault, other.fault):
                self.unknown = self.unknown or f"{name} cannot be rendered here ({one.message or other.message})"
            elif one.text != other.text:
                self.prompts.append(Change(name, _shown(one), _shown(other)))


def _shown(rendering: Rendering) -> str:
    return f"(fails: {rendering.message})" if rendering.fault else rendering.text


def with_one_tokenizer(a: ModelFiles, b: ModelFiles) -> tuple[ModelFiles, ModelFiles]:
    """Return `a` and `b`, where one that is only a chat template file is given the other's tokenizer to render with."""
    if a.is_lone_template == b.is_lone_template:
        return a, b
    lone, model = (a, b) if a.is_lone_template else (b, a)
    placed = replace(model, templates=lone.templates, files=(*model.files, *lone.files))
    return (placed, b) if lone is a else (a, placed)


def template_changes(a: ModelFiles, b: ModelFiles, renderers: tuple[Renderer, Renderer] | None = None) -> ChatChanges:
    """Render test conversations with the chat templates of `a` and `b`, and return how the prompts differ.

    Both models must have a template. If one lacks a named template, its default is used instead, as in transformers.
    """
    first, second = renderers or (partial(render_chats, a), partial(render_chats, b))
    names = list(dict.fromkeys(["default", *(each.name for side in (a, b) for each in side.templates)]))
    found = ChatChanges(unknown="there are too many templates" if names[TEMPLATES_TRIED:] else None)
    for name in names[:TEMPLATES_TRIED]:
        old, new = (studied(side, template) for side in (a, b) if (template := template_named(side, name)))
        suffix = "" if name == "default" else f", by the template {name}"
        unknown = found.unknown
        found.compare({key + suffix: {**chat, TEMPLATE: name} for key, chat in _chats(old, new).items()}, first, second)
        if old.reaches.keys() != new.reaches.keys():
            found.prompts.append(
                Change(REACHES + suffix, *(", ".join(each.reaches) or "nothing" for each in (old, new)))
            )
        is_one_template = template_named(a, name).template == template_named(b, name).template  # type: ignore[union-attr]
        found.unknown = unknown if is_one_template else found.unknown or next(_untried(old, new), None)
    return found


def _chats(old: Study, new: Study) -> dict[str, Chat]:
    """Return the test chats, by name, on which to compare two chat templates, given the analyses `old` and `new`.

    Plain chats come first, then those that contain a word on which either template branches, then all the others.
    """
    chats = dict(OPEN_CHATS)
    for cell in (*(trigger.cell for each in (new, old) for trigger in each.triggers), *old.cells, *new.cells):
        name = f"a chat with {cell.name}"
        chat = json.loads(unmarked(json.dumps(cell.chat)))
        if all(json.dumps(chat, sort_keys=True) != json.dumps(each, sort_keys=True) for each in chats.values()):
            chats[f"{name}, in another shape" if name in chats else name] = chat
    return chats


def _untried(old: Study, new: Study) -> Iterator[str]:
    """Yield a message for each branch or literal text that only one of two templates has and no test chat reached."""
    for side, own, other in (("second", new, old), ("first", old, new)):
        for text, location in own.unseen.items():
            if text not in other.unseen:
                yield f"line {line_of(location)} of the {side} template has {quoted(text.strip())}, which no chat shows"
        known = {branch.key for branch in other.untried}
        for branch in (each for each in own.untried if each.key not in known):
            yield f"line {line_of(branch.location)} of the {side} template has a branch that no chat took"
