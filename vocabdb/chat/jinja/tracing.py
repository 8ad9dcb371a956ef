"""The tracing of a chat template: a copy of its syntax tree that reports each step, and the environments that listen.

A report is a call of a filter whose name has a space in it, so that no template can spell it. Each takes the context,
or Jinja2 would run it on constants while it compiles.
"""

import copy
import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.runtime import Context

from vocabdb.chat.jinja.environment import Environment, is_generation
from vocabdb.chat.matrix import MARK
from vocabdb.chat.rendering import line_of

Conditional = nodes.If | nodes.CondExpr | nodes.For
DUNDER = re.compile(r"__[a-z_]+__")
_SEARCHES = (
    *("startswith", "endswith", "find", "rfind", "index", "rindex", "count", "replace"),
    *("split", "rsplit", "partition", "rpartition", "removeprefix", "removesuffix"),
)
_OF_DICT = frozenset(dir(dict))
_COMPARING_TESTS = ("eq", "equalto", "==", "ne", "!=", "in")


class OutOfStepsError(Exception):
    """The error for a template that has taken more steps on one chat than it may."""


class Tracer(Environment):
    """An environment that knows the `location` at which its template is, and counts its steps.

    Call `start` before each rendering, and `add_output` with each piece of it. `locations`, `mask` and `read_at` are
    then those of the `Rendering`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.start([], steps=0)
        self.generation = self._add_to_mask
        self.filters["trace at"] = self._at
        self.filters["trace print"] = self._print
        self._generations = 0  # around the node that is being traced

    def start(self, messages: Any, steps: int) -> None:
        self._positions = {}
        if isinstance(messages, list):
            self._positions = {id(message): position for position, message in enumerate(messages)}
        self._steps = steps
        self._length = 0
        self._printed: list[tuple[int, int]] = []  # by the latest `{% generation %}` block: lengths and locations
        self.location = 0
        self.locations: list[tuple[int, int]] = []
        self.mask: list[tuple[int, int]] = []
        self.read_at: dict[int, int] = {}

    def add_output(self, piece: str) -> None:
        parts = [(len(piece), self.location)]
        if self._printed and sum(length for length, _ in self._printed) == len(piece):
            parts = self._printed  # Jinja2 gives a `{% generation %}` block as one piece
        self._printed = []
        for length, location in parts:
            if length and (not self.locations or self.locations[-1][1] != location):
                self.locations.append((self._length, location))
            self._length += length

    def traced(self, node: nodes.Node) -> Any:
        """Return a copy of the syntax tree `node` that reports to this environment as it runs."""
        twin = copy.copy(node)
        self._generations += is_generation(node)
        for name, value in node.iter_fields():
            if name in ("body", "else_"):
                setattr(twin, name, self._traced_block(value))
            elif isinstance(value, list):
                setattr(twin, name, [self.traced(each) if isinstance(each, nodes.Node) else each for each in value])
            elif isinstance(value, nodes.Node):
                setattr(twin, name, self.traced(value))
        self._generations -= is_generation(node)
        if isinstance(twin, nodes.For) and not twin.body:  # each turn of a loop must count as a step
            twin.body = [self._step(node)]
        if isinstance(twin, Conditional) and twin.test:
            twin.test = self._traced_test(node, twin.test)
        if isinstance(twin, nodes.CondExpr):  # Jinja2 prints its line in an error
            twin.lineno = line_of(node.lineno) or 1
        return twin

    def _traced_block(self, statements: list[nodes.Node]) -> list[nodes.Node]:
        block: list[nodes.Node] = []
        for statement in statements:
            if isinstance(statement, nodes.Output):
                for value in statement.nodes:
                    printed = self._report("print", self.traced(value)) if self._generations else self.traced(value)
                    block += [self._step(value), nodes.Output([printed], lineno=value.lineno)]
            else:
                block += [self._step(statement), self.traced(statement)]
        return block

    def _traced_test(self, owner: Any, test: nodes.Node) -> nodes.Expr:
        return nodes.Or(self._report("at", nodes.Const(owner.test.lineno)), test, lineno=test.lineno)

    def _step(self, node: nodes.Node) -> nodes.Node:
        return nodes.ExprStmt(self._report("at", nodes.Const(node.lineno)), lineno=node.lineno)

    def _report(self, name: str, value: nodes.Node, *arguments: Any) -> nodes.Filter:
        constants = [nodes.Const(argument) for argument in arguments]
        return nodes.Filter(value, f"trace {name}", constants, [], None, None, lineno=value.lineno or 1)

    def call_filter(self, name: str, *arguments: Any, **options: Any) -> Any:
        if isinstance(name, str) and name.startswith("trace "):  # as `map` could ask for
            raise jinja2.TemplateRuntimeError(f"No filter named {name!r}.")
        return super().call_filter(name, *arguments, **options)

    @jinja2.pass_context
    def _at(self, _: Context, location: int) -> None:
        self.location = location
        self._steps -= 1
        if self._steps < 0:
            raise OutOfStepsError

    @jinja2.pass_context
    def _print(self, _: Context, value: Any) -> Any:
        self._printed.append((len(str(value)), self.location))
        return value

    def _add_to_mask(self, caller: Callable[[], str]) -> str:
        """Render a `{% generation %}` block, and add its span of the output to the mask.

        Within a macro, transformers takes the block to start where the outermost output has got to.
        """
        text = caller()
        self.mask.append((self._length, self._length + len(text)))
        return text

    def call(self, context: Context, function: Any, /, *arguments: Any, **options: Any) -> Any:
        location = self.location
        result = super().call(context, function, *arguments, **options)
        self.location = location  # what a macro returns is printed by its caller
        return result

    def getattr(self, obj: Any, attribute: str) -> Any:
        self._note_read(obj, attribute)
        if type(obj) is dict and attribute in obj and attribute not in _OF_DICT:  # Jinja2 would catch an error first
            return obj[attribute]
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        self._note_read(obj, argument)
        return super().getitem(obj, argument)

    def _note_read(self, value: Any, name: Any) -> None:
        if name == "role" and id(value) in self._positions:
            self.read_at[self._positions[id(value)]] = self.location


class Observer(Tracer):
    """A tracer that also records what its template did, over all the chats that it rendered.

    `words` are the strings that it searched messages for, and `reaches` the Python internals (such as `__class__`) that
    it asked for, each with its location. `decisions` pairs each index in `conditions` with each outcome that it had.
    """

    def __init__(self) -> None:
        super().__init__()
        self.conditions: list[tuple[Conditional, nodes.Node]] = []
        self.decisions: set[tuple[int, bool]] = set()
        self.words: dict[str, int] = {}
        self.reaches: dict[str, int] = {}
        self._operands: dict[int, Any] = {}  # the latest of each comparison
        self.filters["trace decision"] = self._decide
        self.filters["trace operand"] = self._note_operand
        self.filters["replace"] = self._observed(self.filters["replace"], first=1)
        for name in _COMPARING_TESTS:
            self.tests[name] = self._observed(self.tests[name], first=0)

    def traced(self, node: nodes.Node) -> Any:
        twin = super().traced(node)
        if isinstance(twin, nodes.Compare):
            twin.expr = self._report("operand", twin.expr, id(node), True)
            for operand in twin.ops:
                operand.expr = self._report("operand", operand.expr, id(node), False)
        return twin

    def _traced_test(self, owner: Any, test: nodes.Node) -> nodes.Expr:
        self.conditions.append((owner, owner.test))
        return self._report("decision", super()._traced_test(owner, test), len(self.conditions) - 1)

    @jinja2.pass_context
    def _decide(self, _: Context, value: Any, condition: int) -> bool:
        self.decisions.add((condition, bool(value)))
        return bool(value)

    @jinja2.pass_context
    def _note_operand(self, _: Context, value: Any, comparison: int, is_first: bool) -> Any:
        if not is_first:
            self._note_compared(self._operands[comparison], value)
        self._operands[comparison] = value
        return value

    def _observed(self, function: Any, first: int) -> Callable[..., Any]:
        """Wrap a filter or a test that compares its argument number `first` with the next one."""

        @wraps(function)
        def observed(*arguments: Any, **options: Any) -> Any:
            if len(arguments) > first + 1:
                self._note_compared(arguments[first], arguments[first + 1])
            return function(*arguments, **options)

        return observed

    def call(self, context: Context, function: Any, /, *arguments: Any, **options: Any) -> Any:
        if arguments and getattr(function, "__name__", None) in _SEARCHES:
            self._note_words(getattr(function, "__self__", None), arguments[0])
        return super().call(context, function, *arguments, **options)

    def _note_read(self, value: Any, name: Any) -> None:
        super()._note_read(value, name)
        if isinstance(name, str) and DUNDER.fullmatch(name) and not (isinstance(value, dict) and name in value):
            self.reaches.setdefault(name, self.location)

    def _note_compared(self, left: Any, right: Any) -> None:
        self._note_words(left, right)
        self._note_words(right, left)

    def _note_words(self, text: Any, sought: Any) -> None:
        if not isinstance(text, str) or not MARK.search(text):
            return
        words = sought if isinstance(sought, list | tuple | dict) else [sought]
        for word in words:
            if isinstance(word, str) and not MARK.search(word):
                self.words.setdefault(str(word), self.location)
