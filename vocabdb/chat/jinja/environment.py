"""The Jinja2 environment of transformers' chat templates, narrowed so that no lookup leads to Python's own objects."""

import json
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from jinja2 import nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream
from jinja2.parser import Parser
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Cycler, Namespace

from vocabdb.chat.rendering import PRIVATE_NAME, TAG_SHIFT


class ForbiddenError(Exception):
    """The error that a chat template raises on purpose, by calling `raise_exception`."""


class UnfollowedError(Exception):
    """The error for a template that does what vocabdb's sandbox does not allow, though transformers' may."""


class _Generation(Extension):
    """The Jinja2 extension for transformers' `{% generation %}` tag, which marks the assistant's text for training."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        call = nodes.Call(nodes.EnvironmentAttribute("generation"), [], [], None, None)
        return nodes.CallBlock(call, [], [], body).set_lineno(line)


def is_generation(node: nodes.Node) -> bool:
    return isinstance(node, nodes.CallBlock) and isinstance(node.call.node, nodes.EnvironmentAttribute)


class _Locations(Extension):
    """A Jinja2 extension that packs the number of each node's tag into the upper bits of its `lineno`.

    That locates a node even in a template that is saved as one long line.
    """

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        tags = 0
        for token in stream:
            if token.type in ("block_begin", "variable_begin"):
                tags += 1
            yield Token(token.lineno + (tags << TAG_SHIFT), token.type, token.value)


class _Namespace(Namespace):
    """Jinja's `namespace()` object, which rejects names that start with `_`, as it does in transformers."""

    def __setitem__(self, name: str, value: Any) -> None:
        if isinstance(name, str) and name.startswith("_"):
            raise SecurityError(f"{PRIVATE_NAME}, but got {name!r}. Please rename the attribute.")
        super().__setitem__(name, value)


def _namespace(*arguments: Any, **values: Any) -> Namespace:
    namespace = _Namespace()
    for name, value in dict(*arguments, **values).items():
        namespace[name] = value
    return namespace


def _raise_exception(message: str) -> NoReturn:
    raise ForbiddenError(message)


def tojson(
    x: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: Any = False
) -> str:
    return json.dumps(x, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


_PLAIN = (str, bytes, int, float, list, tuple, dict, range, _Namespace, Cycler, LoopContext)


class Environment(ImmutableSandboxedEnvironment):
    """A Jinja2 environment with the syntax, filters and globals that transformers gives a chat template."""

    generation: Callable[..., str]  # called with the body of each `{% generation %}` block, as `caller`

    def __init__(self) -> None:
        extensions: list[str | type[Extension]] = [_Generation, _Locations, "jinja2.ext.loopcontrols"]
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
        self._allowed: set[tuple[type, str]] = set()  # Jinja2's own test takes as long as the rest of a rendering
        self.filters["tojson"] = tojson
        self.globals |= {"raise_exception": _raise_exception, "namespace": _namespace}

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        if (type(obj), attr) in self._allowed:
            return True
        if not super().is_safe_attribute(obj, attr, value):
            return False
        if not isinstance(obj, _PLAIN):
            raise UnfollowedError(f"it reads {attr!r} of a value that is not plain data")
        self._allowed.add((type(obj), attr))
        return True

    def handle_exception(self, source: str | None = None) -> NoReturn:
        """Raise the current error as it is. Jinja2's own would make a file with as many lines as a packed `lineno`."""
        raise
