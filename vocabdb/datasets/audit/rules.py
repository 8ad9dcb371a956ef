"""The rules of `audit`, with their messages and fixes, and the collector of the rows that break each rule."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from vocabdb.check.findings import SEVERITIES, Severity
from vocabdb.datasets.audit.results import DataFinding
from vocabdb.datasets.rows import Row
from vocabdb.errors import UsageError, suggestion
from vocabdb.text import counted, listed


@dataclass(frozen=True)
class Rule:
    """One rule of `audit`: the severity, the message and the fix for one kind of fault in a data set.

    In `message`, `{rows}` stands for the count of rows and `{names}` for the tokens or characters that were found.
    """

    severity: Severity
    message: str
    fix: str


RULES = {
    "bad-row": Rule("error", "{rows} cannot be used.", "Correct or remove each. A trainer stops at the first."),
    "template-refuses-row": Rule(
        "error", "The template fails on {rows}.", "Put the messages into the order and the shape that it asks for."
    ),
    "template-drops-message": Rule(
        "error",
        "The template leaves a message out of {rows}: {names}.",
        "Use only the roles that it knows, or move that text into a question.",
    ),
    "response-template-split": Rule(
        "error",
        "The response template gets other ids in context than alone, so it is not found in {rows}.",
        "Give the trainer the ids that it has in context, or let it start and end at a special token.",
    ),
    "response-template-missing": Rule(
        "error",
        "The response template is not in {rows}.",
        "Copy the header of an answer from `vocabdb prompt`. In a shell, write a line break as $'\\n'.",
    ),
    "no-loss": Rule("error", "No token carries loss in {rows}.", "Remove them, or give each an answer."),
    "answer-cut-off": Rule(
        "error",
        "Truncation removes every token that carries loss from {rows}.",
        "Raise the maximum length, or remove those rows.",
    ),
    "sharegpt-roles": Rule(
        "warning",
        "ShareGPT's roles, such as human and gpt, are in {rows}. They are counted as user and assistant, as "
        "LLaMA-Factory and Axolotl map them. trl does not, and most templates then drop or mislabel those messages.",
        "For trl, rename the roles to user and assistant.",
    ),
    "prompt-beside-messages": Rule(
        "warning",
        "A prompt column lies beside the messages or the text of {rows}, so trl stops with KeyError: 'completion'.",
        "For trl, remove that column.",
    ),
    "prompt-alone": Rule(
        "warning",
        "There is a prompt and no answer in {rows}. GRPO takes that; trl's SFTTrainer stops with KeyError.",
        "For supervised training, add a completion, or name its column with --column completion=COLUMN.",
    ),
    "system-column": Rule(
        "warning",
        "A system prompt is in a column of its own in {rows}. trl ignores that column.",
        "For trl, make it the first message.",
    ),
    "weight-ignored": Rule(
        "warning",
        "A message has the weight 0 in {rows}. trl ignores that and trains on it, and it is counted so here.",
        "For trl, put the earlier turns into prompt and the last answer into completion.",
    ),
    "trl-prefers-column": Rule(
        "warning",
        "A text or an input_ids column lies beside what is counted in {rows}, and changes what trl trains on.",
        "Remove that column, or count it with --column text=text.",
    ),
    "empty-answer": Rule(
        "warning", "An answer is empty in {rows}.", "Remove them, or the model learns to say nothing."
    ),
    "stop-token-cut-off": Rule(
        "warning",
        "Truncation removes the last stop token from {rows}, which teaches the model not to stop.",
        "Raise the maximum length, or remove those rows.",
    ),
    "row-cut": Rule(
        "warning", "Truncation shortens {rows}.", "Raise the maximum length, or split or remove those rows."
    ),
    "special-token-in-message": Rule(
        "warning",
        "A message holds the text of a special token in {rows}, and the model gets that token: {names}.",
        "Take it out of the messages. The template adds its own.",
    ),
    "arguments-escaped-twice": Rule(
        "warning",
        "A call's arguments are JSON text in {rows}, and the template quotes that text again.",
        "Parse the arguments into a mapping.",
    ),
    "null-in-tool": Rule(
        "warning",
        "Parquet has filled the keys of other rows into a tool or a call in {rows}, and the model gets them as nulls.",
        "Keep the data as JSON Lines, or store the tools and the arguments as JSON text and parse them on loading.",
    ),
    "column-not-read": Rule(
        "warning",
        "The column {names} is not counted, though it may be a part of the prompt.",
        "Name it, as in --column prompt=question or --column input=context.",
    ),
    "double-bos": Rule(
        "warning",
        "Two BOS tokens open {rows}.",
        "Take BOS out of the text, or encode it with add_special_tokens=False.",
    ),
    "text-lost": Rule(
        "warning", "The tokenizer drops characters in {rows}: {names}.", "Replace them, or take another tokenizer."
    ),
    "unknown-token": Rule(
        "warning", "Text becomes the unknown token in {rows}.", "Replace that text, or add tokens for it."
    ),
    "untrained-token": Rule(
        "warning",
        "Tokens that the weights seem never to have trained are used in {rows}: {names}.",
        "Fine-tune with the embedding and the output layer unfrozen. LoRA leaves both as they are.",
    ),
    "row-not-rendered": Rule(
        "warning",
        "vocabdb's renderer cannot finish {rows}, so they are neither checked nor counted.",
        "`vocabdb prompt --with` asks transformers itself.",
    ),
    "trl-needs-conversion": Rule(
        "note",
        "The chat in {rows} is counted as it is meant. As it stands, trl drops such a row or stops at it.",
        "For trl, make it a column of messages: a list, in which each has a role and a content.",
    ),
    "spaces-squeezed": Rule(
        "note", "A run of white space becomes one space in {rows}.", "If indents matter, take another tokenizer."
    ),
    "added-token-unused": Rule(
        "note",
        "No row uses these added tokens: {names}.",
        "None is needed, unless you added them to train them: then check their spelling.",
    ),
}


def rules_named(names: Sequence[str]) -> set[str]:
    for name in sorted({*names} - RULES.keys()):
        raise UsageError(f"audit has no rule named {name}.{suggestion(name, RULES)}")
    return {*names}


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
        for name, rule in RULES.items():
            if name not in ignored and (found := self._found.get(name)):
                message = rule.message.format(rows=counted(len(found.rows), "row"), names=listed([*found.names], 5))
                yield DataFinding(name, rule.severity, message, rule.fix, [*found.rows], found.place, found.example)
