"""Static analysis of a Jinja chat template's syntax tree, which also covers branches that no test chat runs."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from jinja2 import nodes

from vocabdb.chat.jinja.environment import is_generation
from vocabdb.chat.jinja.tracing import DUNDER

# These have no attribute that a chat needs, and each known way out of Jinja2's sandbox starts at one of them.
_GADGETS = ("self", "lipsum", "cycler", "joiner", "namespace", "range", "raise_exception", "strftime_now")
_FRAMES = ("gi_frame", "gi_code", "f_globals", "f_builtins", "f_back", "f_locals", "cr_frame", "tb_frame")
_LOOKUPS = ("attr", "map", "selectattr", "rejectattr", "groupby", "sort", "unique", "sum", "min", "max")


class Outline:
    """What a chat template's syntax tree shows without running it: the names, strings and Python internals it uses."""

    def __init__(self, tree: nodes.Template) -> None:
        self._nodes = list(walk(tree))
        self._tree = tree
        self._sources: dict[str, list[nodes.Node]] = {}  # what each variable or namespace attribute is set from
        for node in self._nodes:
            if isinstance(node, nodes.Assign | nodes.For):
                for name in filter(None, map(_name_of, walk(node.target))):
                    self._sources.setdefault(name, []).append(
                        node.node if isinstance(node, nodes.Assign) else node.iter
                    )

    @property
    def key(self) -> str:
        return key_of(self._tree)

    @property
    def has_generation_block(self) -> bool:
        return any(map(is_generation, self._nodes))

    @cached_property
    def mentions(self) -> set[str]:
        """The names and strings in the template: `$name` for a variable, `.name` for an attribute or key.

        String literals are included as they are.
        """
        found = {f"${node.name}" for node in self._nodes if isinstance(node, nodes.Name) and node.ctx == "load"}
        attributes = {node.attr for node in self._nodes if isinstance(node, nodes.Getattr)}
        keys = attributes | {text for text, _ in texts_in(self._tree)}
        return found | keys | {f".{key}" for key in keys} | {"</think>" for key in keys if "</think>" in key}

    def words_in(self, condition: nodes.Node) -> list[str]:
        """Return the string literals that `condition` uses, directly or through variables, except lookup keys."""
        found: list[str] = []
        waiting = [condition]
        seen = set()
        while waiting:
            node = waiting.pop()
            if isinstance(node, nodes.Const) and isinstance(node.value, str):
                found.append(node.value)
            elif (name := _name_of(node)) and name not in seen:
                seen.add(name)
                waiting += self._sources.get(name, ())
            waiting += [node.node] if isinstance(node, nodes.Getitem) else node.iter_child_nodes()
        return list(dict.fromkeys(reversed(found)))

    def large_numbers(self) -> Iterator[tuple[str, int]]:
        """Yield each integer literal above 2 in the template, as text and with its location.

        Such a number may be a length at which a message is cut, which no short test chat would show.
        """
        constants = (node for node in self._nodes if isinstance(node, nodes.Const))
        return (
            (str(each.value), each.lineno) for each in constants if type(each.value) is int and 2 < each.value < 2**63
        )

    def reaches(self) -> Iterator[tuple[str, int]]:
        """Yield each Python internal, such as `__class__`, that the template tries to read, with its location."""
        for node in self._nodes:
            if isinstance(node, nodes.Getattr) and (DUNDER.fullmatch(node.attr) or node.attr in _FRAMES):
                yield node.attr, node.lineno
            for key in _keys_of(node):
                yield from ((name, node.lineno) for name in DUNDER.findall(self._folded(key)))
            if isinstance(node, nodes.Filter) and node.name == "attr" and not self._folded(next(iter(node.args), node)):
                yield "an attribute with a computed name", node.lineno
            owner = node.node if isinstance(node, nodes.Getattr | nodes.Getitem) else None
            if isinstance(owner, nodes.Name) and owner.name in _GADGETS and owner.name not in self._own_names:
                yield f"an attribute of {owner.name}", node.lineno

    @cached_property
    def _own_names(self) -> set[str]:
        return {node.name for node in self._nodes if isinstance(node, nodes.Name) and node.ctx != "load"}

    def _folded(self, node: nodes.Node, depth: int = 0) -> str:
        """Constant-fold an expression to a string: `"__cl" ~ "ass__"` gives `__class__`.

        Variables that are set only once are followed. A part whose value is not known gives "".
        """
        sources = self._sources.get(_name_of(node) or "", [])
        if len(sources) == 1 and depth < 10:
            return self._folded(sources[0], depth + 1)
        with suppress(Exception):
            return str(node.as_const())  # type: ignore[attr-defined]
        is_joined = isinstance(node, nodes.Concat | nodes.Add | nodes.List | nodes.Tuple | nodes.Keyword)
        if is_joined or (isinstance(node, nodes.Filter) and node.name == "join"):
            return "".join(self._folded(child, depth + 1) for child in node.iter_child_nodes())
        return ""


def walk(node: nodes.Node) -> Iterator[nodes.Node]:
    yield node
    yield from node.find_all(nodes.Node)


def _keys_of(node: nodes.Node) -> list[nodes.Node]:
    """Return the expressions that `node` uses as attribute names, such as `k` in `x[k]` or in `x | attr(k)`."""
    if isinstance(node, nodes.Getitem):
        return [node.arg]
    if isinstance(node, nodes.Filter) and node.name in _LOOKUPS:
        return [*node.args[:1], *node.kwargs]
    return [node.node] if isinstance(node, nodes.Getattr) and node.attr in ("format", "format_map") else []


def _name_of(node: nodes.Node) -> str | None:
    if isinstance(node, nodes.Name):
        return node.name
    if isinstance(node, nodes.Getattr) and isinstance(node.node, nodes.Name):
        return f"{node.node.name}.{node.attr}"
    return f"{node.name}.{node.attr}" if isinstance(node, nodes.NSRef) else None


def texts_in(node: nodes.Node) -> Iterator[tuple[str, int]]:
    """Yield each string literal and each run of plain template text under `node`, with its location in the source."""
    for each in walk(node):
        text = each.data if isinstance(each, nodes.TemplateData) else getattr(each, "value", None)
        if isinstance(text, str):
            yield text.encode(errors="replace").decode(), each.lineno


def printable_texts(node: nodes.Node) -> Iterator[tuple[str, int]]:
    """Yield the literal strings under `node` that can end up in the prompt, each with its location in the source.

    Strings in conditions, lookup keys and `raise_exception` messages are left out.
    """
    if isinstance(node, nodes.Const | nodes.TemplateData):
        yield from texts_in(node)
    elif not (isinstance(node, nodes.Call) and _name_of(node.node) == "raise_exception"):
        for child in node.iter_child_nodes(exclude=("test", "arg")):
            yield from printable_texts(child)


def key_of(node: nodes.Node | list[nodes.Node]) -> str:
    """Return a hash of a Jinja syntax tree that ignores comments, line breaks, quote style and `x.a` vs `x["a"]`."""
    return hashlib.sha256(repr(_normal(node)).encode(errors="replace")).hexdigest()[:16]


def _normal(node: object) -> object:
    if isinstance(node, list):
        return [*map(_normal, node)]
    if isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const) and not hasattr(dict, str(node.arg.value)):
        return "Getattr", [_normal(node.node), node.arg.value, node.ctx]
    if isinstance(node, nodes.TemplateData):
        return "Const", [node.data]
    return (
        (type(node).__name__, [_normal(value) for _, value in node.iter_fields()])
        if isinstance(node, nodes.Node)
        else node
    )
