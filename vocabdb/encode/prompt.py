"""`prompt`: a chat as the model gets it."""

import builtins
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from vocabdb.encode.chat import MESSAGES, conversation_of, default_template, render, role_tokens
from vocabdb.encode.encoding import Encoders
from vocabdb.encode.library import Library
from vocabdb.encode.stops import stops_of, turn_ends
from vocabdb.errors import CannotEncodeError, UsageError, suggestion
from vocabdb.targets import Model
from vocabdb_ingest import OLLAMA_TEMPLATE, ChatTemplate, SideFiles

Chat = Sequence[Mapping[str, Any]] | Mapping[str, Any]
_FAULTS = {
    "syntax": "does not parse",
    "endless": "does not end",
    "forbidden": "refuses this chat",
    "unrendered": "cannot be rendered here with this chat",
}


@dataclass(frozen=True)
class Prompt:
    """`template` is its file. `double_bos`: encoding `text` with the defaults would add a second BOS.

    `stops` gives each loader's stop ids, or None where the files do not tell. `names` spells those and `turn_end`,
    the id that ends an answer.
    """

    model: str
    template: str
    text: str
    count: int
    ids: list[int]
    tokens: list[str]
    bytes: list[builtins.bytes]
    double_bos: bool
    stops: dict[str, list[int] | None]
    turn_end: int | None
    names: dict[int, str | None]


def prompt_of(model: Model, chat: Chat | None, name: str | None, library: Library | None, encoders: Encoders) -> Prompt:
    tokenizer, sides, variables = model.tokenizer, SideFiles(model.model_files.files), variables_of(chat)
    template = _template(model, name or ("tool_use" if variables.get("tools") else None), is_required=bool(name))
    (found,) = render(template.template, [role_tokens(model.model_files) | variables], datetime.now())
    if found.fault:
        raise CannotEncodeError(
            f"{model.name}: the template in {template.file} {_FAULTS[found.fault]} ({found.in_words})"
        )
    before = encoders.wrapping(model, library)[0]
    ids = encoders.ids(model, found.text, False, library)
    is_doubled = bool(before) and ids[:1] == before[-1:]
    if tokenizer.format == "gguf" and not is_doubled:  # llama.cpp adds its BOS to a chat too, and only once
        ids = before + ids
    stops = {stop.loader: stop.ids for stop in stops_of(model.model_files, tokenizer, sides)}
    end = next((token.id for token in reversed(turn_ends(conversation_of(model.model_files), tokenizer))), None)
    named = sorted({*(i for each in stops.values() for i in each or ()), *([] if end is None else [end])})
    names = {token_id: tokenizer.name_at(token_id) for token_id in named}
    tokens, values = encoders.spelled(model, ids)
    return Prompt(model.name, template.file, found.text, len(ids), ids, tokens, values, is_doubled, stops, end, names)


def variables_of(chat: Chat | None) -> dict[str, Any]:
    variables = dict(chat) if isinstance(chat, Mapping) else {"messages": MESSAGES[:3] if chat is None else chat}
    messages = variables.get("messages")
    is_list = isinstance(messages, list | tuple) and all(isinstance(m, Mapping) and "role" in m for m in messages)
    if not (messages and is_list):
        raise UsageError('a chat is a list of messages, each with a "role", or an object with "messages" and "tools"')
    try:
        msgspec.json.encode(variables)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"a chat holds only valid Unicode and plain JSON values ({error})") from None
    return {"add_generation_prompt": messages[-1]["role"] != "assistant"} | variables


def _template(model: Model, name: str | None, is_required: bool) -> ChatTemplate:
    templates = {template.name: template for template in model.model_files.templates}
    if is_required and templates and name not in templates:
        hint = suggestion(name or "", templates) or f" It has {', '.join(templates)}."
        raise UsageError(f"{model.name} has no template named {name}.{hint}")
    template = templates.get(name or "") or default_template(model.model_files.templates)
    if template is None:
        has_go = any(file.name == OLLAMA_TEMPLATE for file in model.model_files.files)
        hint = "only a Go template, which `ollama show --template` prints" if has_go else "no chat template"
        raise CannotEncodeError(f"{model.name} has {hint}; `vocabdb encode` shows how it splits plain text")
    return template
