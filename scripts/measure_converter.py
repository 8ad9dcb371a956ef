"""Records what llama.cpp's convert_hf_to_gguf.py needs of a tokenizer, in data/vocabdb_data/converter.json.

Run it with torch and transformers installed, and give it a checkout of llama.cpp and the name of that commit.
"""

import ast
import importlib
import json
import re
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

_TARGET = Path(__file__).parent.parent / "data" / "vocabdb_data" / "converter.json"
_ROUTES = {"_set_vocab_sentencepiece": "pieces", "_set_vocab_llama_hf": "fallback", "_set_vocab_gpt2": "fingerprint"}


class _LastRouteError(Exception):
    """Raised in place of the route by fingerprint, after which the converter tries no other."""


def _tried(model_class: Any, folder: Path) -> list[str]:
    """Return the routes that a class of the converter tries if each fails, or none if it takes one of its own."""
    tried = []

    def stand_in(route: str) -> Any:
        def attempt(*_: object, **__: object) -> None:
            tried.append(route)
            raise _LastRouteError if route == "fingerprint" else FileNotFoundError("stand-in")

        return attempt

    model = object.__new__(model_class)
    vars(model).update({name: stand_in(route) for name, route in _ROUTES.items()})
    vars(model).update(dir_model=folder, hparams={}, gguf_writer=MagicMock(), origin_hf_arch=None)
    try:
        model.set_vocab()
    except (Exception, SystemExit) as error:
        return tried if isinstance(error, _LastRouteError) or str(error) == "stand-in" else []
    return []


def routes_of(model_class: Any) -> str:
    """Return the routes by which a class of the converter reads a vocabulary, in order, or `own`.

    A class that names more routes than it was seen to try chooses among them by some setting, and so is `own` too.
    """
    with tempfile.TemporaryDirectory() as name:
        without_pieces = _tried(model_class, Path(name))
        Path(name, "tokenizer.model").touch()
        routes = list(dict.fromkeys([*_tried(model_class, Path(name)), *without_pieces]))
    names = {*model_class.set_vocab.__code__.co_names} - {"_set_vocab_hybriddna"}  # only for that class of tokenizer
    named = sum(name.startswith(("_set_vocab", "set_vocab")) for name in names)
    overrides = [base for base in model_class.__mro__ if {"get_vocab_base", "get_vocab_base_pre"} & {*vars(base)}]
    is_whole = len(routes) in (named, len(_ROUTES)) and len(overrides) == 1
    return " ".join(routes) if without_pieces and is_whole else "own"


def main(checkout: Path, commit: str) -> None:
    sys.path[:0] = [str(checkout), str(checkout / "gguf-py")]
    conversion = importlib.import_module("conversion")
    by_routes = defaultdict(list)
    for name in sorted(conversion.TEXT_MODEL_MAP):
        with suppress(KeyError):  # it lists a few architectures for which it has no class
            routes = routes_of(conversion.get_model_class(name))
            by_routes[routes].append(name)
    source = (checkout / "conversion" / "base.py").read_text(encoding="utf-8")
    (text,) = re.findall(r"(?m)^ +chktxt = (.*)$", source)
    facts = {
        "source": f"conversion/ of ggml-org/llama.cpp at {commit}",
        "text": ast.literal_eval(text),
        "fingerprints": " ".join(sorted({digest[:16] for digest in re.findall(r'chkhsh == "(\w{64})"', source)})),
        "architectures": {routes: " ".join(names) for routes, names in by_routes.items()},
    }
    _TARGET.write_text(json.dumps(facts, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
