"""The handlers of vocabdb's `load`, `encode`, `render` and other requests for a real release of transformers.

`host.py` runs this file in another Python, which has none of vocabdb's packages.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import logging
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from typing import Any

_CONFIG = "tokenizer_config.json"
_SETTINGS = ("padding_side", "truncation_side", "model_max_length", "split_special_tokens")
_OFFLINE = {"trust_remote_code": False, "local_files_only": True}
_COPIED_BYTES = 256 << 20  # larger files are weights
_opened: dict[str, Any] = {}


def _transformers() -> Any:
    return importlib.import_module("transformers")


def hello(_: dict[str, Any]) -> dict[str, Any]:
    return {"name": "transformers", "version": _transformers().__version__}


@contextlib.contextmanager
def _collected_warnings() -> Iterator[list[str]]:
    found: list[str] = []
    handler = logging.Handler(logging.WARNING)
    logger = logging.getLogger("transformers")
    handler.emit = lambda record: found.append(record.getMessage())  # type: ignore[method-assign]
    getattr(getattr(logging.Logger, "warning_once", None), "cache_clear", lambda: None)()
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield found
    finally:
        logger.removeHandler(handler)
    found += [str(each.message) for each in caught if issubclass(each.category, (UserWarning, FutureWarning))]


@contextlib.contextmanager
def _working_in_scratch() -> Iterator[None]:
    before = os.getcwd()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        try:
            yield
        finally:
            os.chdir(before)


def _new_folder_like(folder: str, parent: str) -> str:
    """Create a folder under `parent` whose relative path repeats the path of `folder`, and return that path.

    It has no random part: where no config names the model type, older releases of transformers take it from words in
    the path, such as "bert" or "t5".
    """
    parts = os.path.splitdrive(folder)[1].split(os.sep)
    path = os.path.join(parent, *(part for part in parts if part != os.pardir))
    os.makedirs(path)
    return path


def _link(source: str, target: str) -> None:
    """Make `target` a symbolic link to `source`, or a copy where that needs a privilege, as on Windows."""
    with contextlib.suppress(OSError):
        os.symlink(source, target)
    if os.path.exists(target):
        return
    if os.path.basename(source) == "additional_chat_templates":
        shutil.copytree(source, target)
    elif os.path.isfile(source) and os.path.getsize(source) <= _COPIED_BYTES:
        shutil.copyfile(source, target)


def _with_change(folder: str, change: dict[str, Any]) -> str:
    """Return a new folder of links to the model's files, with `change` applied to its tokenizer_config.json."""
    changed = _new_folder_like(folder, "changed")
    options = {}
    for name in os.listdir(folder):
        if name == _CONFIG:
            with open(os.path.join(folder, name), "rb") as file:
                options = json.load(file)
        else:
            _link(os.path.join(folder, name), os.path.join(changed, name))
    with open(os.path.join(changed, _CONFIG), "w") as config:
        json.dump({**options, **change}, config)
    return changed


def load(request: dict[str, Any]) -> dict[str, Any]:
    """Load the requested folder with AutoTokenizer, and return its warnings and a description of the tokenizer.

    The request may have two keys beyond the loader protocol: `change` edits tokenizer_config.json first, and `resaved`
    loads what `save_pretrained` then writes.
    """
    _opened.clear()
    auto = _transformers().AutoTokenizer
    folder = request["folder"]
    with _working_in_scratch(), _collected_warnings() as warned:
        source = _with_change(folder, request["change"]) if request.get("change") else folder
        tokenizer = auto.from_pretrained(source, **_OFFLINE)
        if request.get("resaved"):
            saved = _new_folder_like(folder, "saved")
            tokenizer.save_pretrained(saved)
            if os.path.exists(os.path.join(folder, "config.json")):  # the model would be saved beside it
                _link(os.path.join(folder, "config.json"), os.path.join(saved, "config.json"))
            tokenizer = auto.from_pretrained(saved, **_OFFLINE)
    _opened.update(tokenizer=tokenizer, folder=folder)
    return {"warnings": [each.replace(folder, ".") for each in warned], **_described(tokenizer)}


def _described(tokenizer: Any) -> dict[str, Any]:
    built = None
    with contextlib.suppress(Exception):  # a class in Python has none, and a custom stage cannot be written
        built = tokenizer.backend_tokenizer.to_str()
    added = getattr(tokenizer, "added_tokens_decoder", {})
    settings = {key: getattr(tokenizer, key) for key in _SETTINGS if hasattr(tokenizer, key)}
    settings.update(getattr(tokenizer, "special_tokens_map", {}))
    ids = {str(token): token_id for token_id, token in added.items()} if isinstance(added, dict) else {}
    return {"class": type(tokenizer).__name__, "tokenizer": built, "settings": settings, "added": ids}


def encode(request: dict[str, Any]) -> dict[str, Any]:
    tokenizer = _opened["tokenizer"]
    return {"ids": [tokenizer.encode(text, add_special_tokens=request["special"]) for text in request["texts"]]}


def decode(request: dict[str, Any]) -> dict[str, Any]:
    return {
        "text": _opened["tokenizer"].decode(request["ids"], skip_special_tokens=request.get("skips_special", False))
    }


def conduct(request: dict[str, Any]) -> dict[str, Any]:
    """Return how the tokenizer encodes the two texts of `pair`, the ids of the `roles`, and how it pads."""
    tokenizer = _opened["tokenizer"]
    special_ids = {f"{role}_token": getattr(tokenizer, f"{role}_token_id", None) for role in request["roles"]}
    padding = {key: getattr(tokenizer, key) for key in ("padding_side", "truncation_side", "model_max_length")}
    answer = {"special_ids": {**special_ids, "length": len(tokenizer)}, "padding": padding}
    with contextlib.suppress(Exception):  # some classes take no pair
        found = tokenizer(*request["pair"])
        answer["pair"] = {"inputs": sorted(found), "ids": found["input_ids"], "type_ids": found.get("token_type_ids")}
    return answer


def render(request: dict[str, Any]) -> dict[str, Any]:
    tokenizer = _opened["tokenizer"]
    chat = dict(request["chat"])
    if not hasattr(tokenizer, "apply_chat_template"):
        return {}
    messages = chat.pop("messages")
    name = chat.pop("chat_template_name", None)
    chat.update({"chat_template": name} if name and isinstance(tokenizer.chat_template, dict) else {})
    for key in ("tokenize", "return_dict", "return_tensors", "return_assistant_tokens_mask"):
        chat.pop(key, None)
    answer = {
        "text": tokenizer.apply_chat_template(messages, tokenize=False, **chat),
        "ids": tokenizer.apply_chat_template(messages, tokenize=True, return_dict=False, **chat),
    }
    if "endgeneration" in str(tokenizer.chat_template):
        with contextlib.suppress(Exception):  # a class in Python has no offsets
            found = tokenizer.apply_chat_template(messages, return_dict=True, return_assistant_tokens_mask=True, **chat)
            answer["masked"] = [position for position, is_masked in enumerate(found["assistant_masks"]) if is_masked]
    return answer


def stops(_: dict[str, Any]) -> dict[str, Any]:
    """Return the `eos_token_id` list of generation_config.json as `ids`, or `{}` if there is no such file.

    An extra key beyond the loader protocol, `unsaved`, has the error if transformers cannot save that config again.
    """
    folder = _opened["folder"]
    answer = {}
    generation = getattr(_transformers(), "GenerationConfig", None)
    if generation is None or not os.path.exists(os.path.join(folder, "generation_config.json")):
        return {}
    with _collected_warnings() as warned:
        config = generation.from_pretrained(folder, local_files_only=True)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            config.save_pretrained(scratch)
    except ValueError as error:
        answer["unsaved"] = str(error)
    ids = config.eos_token_id
    return {"ids": ids if isinstance(ids, list) else [] if ids is None else [ids], "warnings": warned, **answer}
