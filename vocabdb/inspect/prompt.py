"""The implementation of `vocabdb prompt`: it renders a chat to the text and ids that the model would receive."""

import builtins
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any

import msgspec

from vocabdb.chat.matrix import MESSAGES, Cell, marked
from vocabdb.chat.properties import Violation, left_open, parted, printed_null, text_violations, violation_in
from vocabdb.chat.rendering import Chat, Renderer, Rendering
from vocabdb.chat.study import Study
from vocabdb.chat.templates import closing_markers, conversation_of, has_byte_order_mark, studied
from vocabdb.encode.alignment import covering
from vocabdb.encode.spelled import spelled
from vocabdb.errors import CannotEncodeError, UsageError, suggestion
from vocabdb.inspect.encoding import LoadedModels
from vocabdb.loaders.default import DefaultLoaded, answer_ends, chat_loader, default_stops
from vocabdb.loaders.emulation import TEMPLATE, render_chats, template_for
from vocabdb.loaders.protocol import Loaded, Loader, require_no_loader
from vocabdb.text import listed, quoted
from vocabdb_ingest import Model

Messages = Sequence[Mapping[str, Any]] | Mapping[str, Any]
_FAULTS = {
    "syntax": "does not parse",
    "endless": "does not end",
    "forbidden": "refuses this chat",
    "crash": "crashes on this chat",
    "unrendered": "cannot be rendered here with this chat",
}
_ANSWERS_TRIED = 4  # only the last few, since each needs a rendering of the chat up to it


@dataclass(frozen=True)
class Prompt:
    """A chat rendered to the text and token ids that the model receives.

    - `template` names the template's file.
    - `double_bos` is true if encoding `text` with the default options would add a second BOS.
    - `stops` has each loader's stop ids, or None where the files do not tell. `turn_end` is the id that ends an answer.
      `names` maps all those ids to their tokens.
    - `notes` say where the prompt may not be what was meant.
    - `mask` has the spans of `text` in the loss mask, and `masked` the positions of `ids` in it.
    """

    model: str
    template: str
    text: str
    count: int = 0
    ids: list[int] = field(default_factory=list)
    tokens: list[str] = field(default_factory=list)
    bytes: list[builtins.bytes] = field(default_factory=list)
    double_bos: bool = False
    stops: dict[str, list[int] | None] = field(default_factory=dict)
    turn_end: int | None = None
    names: dict[int, str | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    kinds: list[str] = field(default_factory=list)
    mask: list[tuple[int, int]] = field(default_factory=list)
    masked: list[int] | None = None


def prompt_for(
    model: Model, messages: Messages | None, template: str | None, loader: Loader | None, models: LoadedModels
) -> Prompt:
    """Render `messages` in `loader`, or else in the program that the model is made for, unless `template` is named."""
    chat = variables_of(messages)
    if model.model_files.is_lone_template:
        require_no_loader(loader)
        return prompt_of_template(model, chat)
    if loader is None and template is None:
        loader = chat_loader(model)
    with models.opened(model, loader) as loaded:
        return prompt_of(model, loaded, chat, template)


def prompt_of(model: Model, loaded: Loaded, chat: dict[str, Any], template: str | None) -> Prompt:
    """Render and tokenize `chat` as the loader in `loaded` does. `chat` must come from `variables_of`."""
    found, rendering = _untokenized(model, loaded, chat | ({TEMPLATE: template} if template else {}))
    ids = loaded.prompt_ids(found.text) if rendering.ids is None else rendering.ids
    before = (loaded.bos_and_eos() or ([], []))[0]
    own = loaded.stops()
    stops = {each.loader: each.ids for each in (*default_stops(model), *own)}
    doubts = filter(None, (*loaded.unexamined, *(each.doubt for each in own)))
    end = next((token.id for token in reversed(answer_ends(model))), None)
    named = sorted({*(i for each in stops.values() for i in each or ()), *([] if end is None else [end])})
    tokens, values, kinds = spelled(model.tokenizer, ids)
    disputes = loaded.notes_on(found.text) if isinstance(loaded, DefaultLoaded) else []
    given = {*ids}
    specials = [
        each.token for each in model.tokenizer.added_tokens if each.special and each.id in given and each.token.strip()
    ]
    return replace(
        found,
        count=len(ids),
        ids=ids,
        tokens=tokens,
        bytes=values,
        kinds=kinds,
        double_bos=bool(before) and found.text.startswith(model.tokenizer.name_at(before[-1]) or "\0"),
        stops=stops,
        turn_end=end,
        names={token_id: model.tokenizer.name_at(token_id) for token_id in named},
        notes=[
            *found.notes,
            *markers_within(chat, specials),
            *disputes,
            *(f"{each[0].upper()}{each[1:]}." for each in doubts),
        ],
        masked=masked_positions(rendering, values, kinds),
    )


def prompt_of_template(model: Model, chat: dict[str, Any]) -> Prompt:
    """Render `chat` to a `Prompt` with text but no ids, for a chat template that comes without a tokenizer."""
    found, _ = _untokenized(model, None, chat)
    return replace(found, notes=[*found.notes, "There is no tokenizer, so special tokens stand as their names."])


def masked_positions(rendering: Rendering, values: Sequence[builtins.bytes], kinds: Sequence[str]) -> list[int] | None:
    """Return the positions of the tokens that overlap a `{% generation %}` block, or None if there is no such block."""
    if rendering.masked is not None or not rendering.mask:
        return rendering.masked
    return sorted({n for span in covering(rendering.text, rendering.mask, values, kinds) for n in range(*span)})


def _untokenized(model: Model, loaded: Loaded | None, chat: dict[str, Any]) -> tuple[Prompt, Rendering]:
    files = model.model_files
    own = loaded.own_template if loaded else None
    source, notes = _source(model, own, chat)
    renderer = partial(loaded.render if loaded else partial(render_chats, files), now=datetime.now())
    found = renderer([chat])[0]
    if found.fault and loaded and own and found.fault in ("unrendered", "forbidden"):
        verdict = "is not known" if found.fault == "unrendered" else "fails"
        raise CannotEncodeError(f"{model.name}: this chat's prompt in {loaded.loader} {verdict}: {found.message}")
    if found.fault:
        raise CannotEncodeError(f"{model.name}: the template in {source} {_FAULTS[found.fault]} ({found.in_words})")
    notes += notes_on(chat, renderer, closing_markers(conversation_of(files), files.tokenizer))
    if (template := template_for(files, chat)) and not own:
        notes += triggered(chat, studied(files, template))
    return Prompt(model.name, source, found.text, notes=notes, mask=found.mask), found


def _source(model: Model, own_template: str | None, chat: dict[str, Any]) -> tuple[str, list[str]]:
    """Return the name of the file or loader whose template renders `chat`, and any notes for the user on that file."""
    names = [template.name for template in model.model_files.templates]
    name = chat.get(TEMPLATE)
    if name and names and name not in names:
        hint = suggestion(name, names) or f" It has {', '.join(names)}."
        raise UsageError(f"{model.name} has no template named {name}.{hint}")
    if own_template:
        return own_template, []
    if (template := template_for(model.model_files, chat)) is None:
        raise CannotEncodeError(f"{model.name} has no chat template; `vocabdb encode` shows how it splits plain text")
    marked = f"{template.file} was saved with a byte-order mark, which loaders keep as a part of the prompt."
    return template.file, [marked] if has_byte_order_mark(model.model_files, template) else []


def variables_of(chat: Messages | None) -> dict[str, Any]:
    variables = dict(chat) if isinstance(chat, Mapping) else {"messages": MESSAGES[:3] if chat is None else chat}
    messages = variables.get("messages")
    is_list = isinstance(messages, list | tuple) and all(isinstance(m, Mapping) and "role" in m for m in messages)
    if not (messages and is_list):
        raise UsageError('a chat is a list of messages, each with a "role", or an object with "messages" and "tools"')
    try:
        msgspec.json.encode(variables)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"a chat holds only valid Unicode and plain JSON values ({error})") from None
    is_open = messages[-1]["role"] != "assistant" and not variables.get("continue_final_message")
    return {"add_generation_prompt": is_open} | variables


def notes_on(chat: Chat, renderer: Renderer, ends: Sequence[str]) -> list[str]:
    """Return a sentence for each fault that the template shows on `chat`, such as a dropped message.

    `ends` are the special tokens that close an answer.
    """
    whole, fields = marked(chat)
    answers = [n for n, message in enumerate(whole["messages"]) if n and message["role"] == "assistant"]
    prompts = [
        whole | {"messages": whole["messages"][:n], "add_generation_prompt": True, "continue_final_message": False}
        for n in answers[-_ANSWERS_TRIED:]
    ]
    rendering, *earlier = renderer([whole, *prompts])
    if rendering.fault:
        return []
    cell = Cell("", "plain", whole, fields, rendering)
    partings = (parted(each.text, cell) for each in earlier if not each.fault)
    found = [
        *text_violations(cell),
        printed_null(cell),
        next(filter(None, partings), None),
        left_open(cell) if chat.get("add_generation_prompt") else None,
        violation_in(cell, ends) if rendering.mask and not chat.get("add_generation_prompt") else None,
    ]
    return list(_sentences([each for each in found if each]))


def _sentences(violations: list[Violation]) -> Iterator[str]:
    for words in dict.fromkeys(each.words for each in violations):
        alike = [each for each in violations if each.words == words]
        positions = [each.field.position for each in alike if each.field and each.field.position is not None]
        numbers = [str(position + 1) for position in dict.fromkeys(positions)]
        place = f" (message {listed(numbers, 5)})" if numbers else ""
        yield f"The template {words}{place}{f', at line {line}' if (line := alike[0].line) else ''}."


def triggered(chat: Chat, study: Study) -> Iterator[str]:
    """Yield a warning for each of the template's triggers (words that make it add or drop text) found in `chat`."""
    written = " ".join(part.text for part in marked(chat)[1]).lower()
    for trigger in (each for each in study.triggers if all(word.lower() in written for word in each.words)):
        effect = f"add {quoted(trigger.added, 120)}" if trigger.added else "leave out a message"
        yield f"A message holds {quoted(trigger.words[0])}, which can make the template {effect}."


def markers_within(chat: Chat, specials: Sequence[str]) -> Iterator[str]:
    """Yield a warning for each message or tool definition in `chat` that contains the text of a special token."""
    for part in marked(chat)[1]:
        if held := [quoted(token) for token in specials if token in part.text]:
            where = "A tool's definition" if part.position is None else f"Message {part.position + 1}"
            yield f"{where} holds {listed(held)}, which the model gets as a special token, and not as text."
