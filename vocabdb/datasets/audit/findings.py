"""The collector of the rows of a data set that break each rule of `audit`."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from vocabdb.check.findings import SEVERITIES
from vocabdb.check.rules.in_data import IN_DATA
from vocabdb.datasets.audit.results import DataFinding
from vocabdb.datasets.rows import Row
from vocabdb.text import counted, listed


@dataclass
class _Found:
    place: str
    example: str
    rows: "array[int]" = field(default_factory=partial(array, "q"))
    names: dict[str, None] = field(default_factory=dict)


class Findings:
    """The collector of the data set rows that break each rule of `audit`.

    Rows must be recorded in order. Only a rule's first row gets an example.
    """

    def __init__(self) -> None:
        self._found: dict[str, _Found] = {}

    def note(self, rule: str, row: Row, example: Callable[..., str], *arguments: Any) -> None:
        """Record that `row` breaks `rule`. For the rule's first row only, `example(*arguments)` gives its example."""
        if rule not in self._found:
            self._found[rule] = _Found(row.place, example(*arguments))
        if (rows := self._found[rule].rows)[-1:] != array("q", [row.number]):
            rows.append(row.number)

    def name(self, rule: str, names: Sequence[str]) -> None:
        """Add `names`, such as the offending tokens, to the list that fills `{names}` in the message of `rule`."""
        if names:
            self._found.setdefault(rule, _Found("", "")).names |= dict.fromkeys(names)

    def all(self, ignored: set[str]) -> list[DataFinding]:
        return sorted(self._each(ignored), key=lambda found: SEVERITIES.index(found.severity))

    def _each(self, ignored: set[str]) -> Iterator[DataFinding]:
        for name, rule in IN_DATA.items():
            if name not in ignored and (found := self._found.get(name)):
                message = rule.message.format(rows=counted(len(found.rows), "row"), names=listed([*found.names], 5))
                yield DataFinding(name, rule.severity, message, rule.fix, [*found.rows], found.place, found.example)
