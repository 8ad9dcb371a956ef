"""The settings that Ollama keeps beside a model's GGUF, such as its Go template, system prompt and stop words.

They are read from Ollama's store, or from a Modelfile.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from vocabdb.errors import InputError
from vocabdb.loaders.protocol import RefusalError
from vocabdb_ingest import (
    MODELFILE,
    OLLAMA_CONFIG,
    OLLAMA_LAYERS,
    OLLAMA_MESSAGES,
    OLLAMA_PARAMS,
    OLLAMA_SYSTEM,
    OLLAMA_TEMPLATE,
    Command,
    ModelFiles,
    SideFiles,
    commands_in,
)

_QUANTISATION = re.compile(r"(?i)[._-](i?q\d\w*|b?f(p)?(16|32))(?=\.gguf$)")


@dataclass(frozen=True)
class Settings:
    """A model's Go template, system prompt, stop words and other settings, as `file` states them."""

    file: str | None = None
    template: str | None = None
    system: str = ""
    messages: tuple[dict[str, str], ...] = ()
    stop_words: tuple[str, ...] = ()
    renderer: str = ""


def is_stored(model_files: ModelFiles) -> bool:
    """Return whether the model's files come from Ollama's own store of manifests and blobs."""
    return any(file.name in OLLAMA_LAYERS for file in model_files.files)


def modelfile_for(model_files: ModelFiles) -> list[Command] | None:
    """Return the parsed commands of the model's Modelfile, or None if there is none or its FROM names another model.

    Raise RefusalError if Ollama could not parse the Modelfile.
    """
    text = next((file.details.text for file in model_files.files if file.name == MODELFILE), None)
    try:
        commands = None if text is None else commands_in(text)
    except InputError as error:
        cause = f"`ollama create` refuses the Modelfile: {error.message}"
        raise RefusalError(cause, "", "Correct that line.", MODELFILE) from None
    sources = (re.split(r"[/\\]", each.value)[-1] for each in commands or () if each.name == "from")
    own = {_QUANTISATION.sub("", file.name) for file in model_files.files if file.format == "gguf"}
    is_for_it = any(name in ("", ".") or not own or _QUANTISATION.sub("", name) in own for name in sources)
    return commands if is_for_it else None


def settings_of(model_files: ModelFiles) -> Settings:
    if is_stored(model_files):
        return _of_store(SideFiles(model_files.files))
    return _of_modelfile(modelfile_for(model_files) or [])


def _of_modelfile(commands: list[Command]) -> Settings:
    last = {command.name: command.value for command in commands}
    return Settings(
        MODELFILE if commands else None,
        last.get("template") or None,
        last.get("system", ""),
        tuple({"role": each.key, "content": each.value} for each in commands if each.name == "message"),
        tuple(each.value for each in commands if (each.name, each.key) == ("parameter", "stop")),
        last.get("renderer", ""),
    )


def _of_store(sides: SideFiles) -> Settings:
    words = sides.document(OLLAMA_PARAMS).get("stop")
    messages = []
    with suppress(ValueError, RecursionError, TypeError, KeyError):
        listed = json.loads(sides.texts.get(OLLAMA_MESSAGES, "[]"))
        messages = [{key: str(each[key]) for key in ("role", "content")} for each in listed]
    return Settings(
        OLLAMA_TEMPLATE,
        sides.texts.get(OLLAMA_TEMPLATE),
        sides.texts.get(OLLAMA_SYSTEM, ""),
        tuple(messages),
        tuple(word for word in words if isinstance(word, str)) if isinstance(words, list) else (),
        str(sides.document(OLLAMA_CONFIG).get("renderer") or ""),
    )


def commands_of_store(model_files: ModelFiles) -> Iterator[Command]:
    """Yield the commands of a Modelfile that would recreate a model from Ollama's store."""
    sides = SideFiles(model_files.files)
    settings = _of_store(sides)
    texts = {
        "from": f"./{model_files.primary.name}",
        "template": settings.template,
        "system": settings.system,
        "renderer": settings.renderer,
        "parser": str(sides.document(OLLAMA_CONFIG).get("parser") or ""),
    }
    for name, text in texts.items():
        if text:
            yield Command(name, text)
    for key, value in sides.document(OLLAMA_PARAMS).items():
        for each in value if isinstance(value, list) else [value]:
            yield Command("parameter", each if isinstance(each, str) else json.dumps(each), key)
    yield from (Command("message", message["content"], message["role"]) for message in settings.messages)
