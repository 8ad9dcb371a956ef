"""The results of analysing a Jinja chat template in one sandbox run, which `check`, `diff` and `ingest` share."""

import re
from collections.abc import Iterator, Mapping

import msgspec

from vocabdb.chat.conversation import Conversation
from vocabdb.chat.matrix import Cell
from vocabdb.chat.rendering import JINJA_SANDBOXES, Rendering, in_sandbox


class Branch(msgspec.Struct, frozen=True):
    """A branch of a chat template's condition that no test chat ever took.

    `key` is a hash of the condition and the branch, and `texts` are the literal strings that the branch can print.
    `words` are what the condition searches messages for.
    """

    key: str
    location: int
    texts: list[str]
    words: list[str]


class Trigger(msgspec.Struct, frozen=True):
    """Words that, when a message contains them, make a chat template inject text or drop a message.

    `added` is the injected prose, and is empty if a message is dropped instead. `cell` is a test chat that shows it.
    """

    words: list[str]
    cell: Cell
    added: str


class Study(msgspec.Struct, frozen=True):
    """The results of analysing one Jinja chat template: its rendered test chats (`cells`) and its suspicious parts.

    If no plain chat renders, `conversation` is None and `failure` says why. `key` is a hash of the syntax tree.
    `reaches` locates each attempt to read Python's internals, and `unseen` each string or large number that no test
    chat printed.
    """

    conversation: Conversation | None
    failure: Rendering | None = None
    key: str = ""
    cells: list[Cell] = []
    triggers: list[Trigger] = []
    reaches: dict[str, int] = {}
    untried: list[Branch] = []
    unseen: dict[str, int] = {}
    has_generation_block: bool = False

    def cell(self, name: str) -> Cell | None:
        return next((each for each in self.cells if each.name == name), None)

    def rendered(self, *names: str) -> Iterator[Cell]:
        """Yield the test chats with these `names` that the template rendered without an error."""
        return (cell for name in names if (cell := self.cell(name)) and not cell.rendering.fault)


def study_of(template: str, roles: Mapping[str, str]) -> Study:
    """Analyse a Jinja chat template in the sandbox process, by reading its syntax tree and rendering the test chats.

    `roles` has variables such as `bos_token`. Only those that the template mentions are passed on, so that models with
    the same template can share one cached result.
    """
    named = {key: roles[key] for key in sorted(roles) if re.search(rf"\b{re.escape(key)}\b", template)}
    found = in_sandbox(JINJA_SANDBOXES, "study", {"template": template, "variables": named}, Study)
    return Study(None, found) if isinstance(found, Rendering) else found
