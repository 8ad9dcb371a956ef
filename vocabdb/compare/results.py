"""The result types of `diff`, `log` and `similar`. Their fields are the keys of those commands' JSON output."""

import builtins
import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from vocabdb.behaviour.compare import Aspect, Witness
    from vocabdb_ingest import Scheme

BehaviourVerdict = Literal["same", "differs", "unknown"]
_IN_FORCE = re.compile(
    r"tokenizer_config.json: (padding_side|truncation_side|model_max_length)|1_Pooling/config.json: .*"
    r"|generation_config.json: (?!transformers_version|_|\w+_token_id).*"
)
_OF_THE_TOKENIZER = re.compile(
    r"config.json: (.*\.)?(\w*token_(id|index)|\w*vocab_size|tokenizer_class|model_type)"
    r"|generation_config.json: \w+_token_id"
    r"|(?!config.json: |generation_config.json: |.*: (transformers_version|_|name_or_path|(.*\.)?__version__)).*"
)
NO_CHANGE = "no change to the tokenizer"


@dataclass(frozen=True, slots=True)
class TokenChange:
    """One token that differs between two models, a and b.

    `change` is moved, added, removed, relabelled or merged. A relabelled id has `bytes` in a and `bytes_b` in b. Merged
    means that a had the token at several ids: `id_a` is gone, and b has the token at `id_b`.
    """

    change: str
    bytes: builtins.bytes  # from Python 3.14 on, a bare `bytes` would mean this field
    id_a: int | None
    id_b: int | None
    token_a: str | None
    token_b: str | None
    kind_a: str | None
    kind_b: str | None
    bytes_b: builtins.bytes | None = None


@dataclass(frozen=True)
class Shift:
    """A group of tokens whose ids all moved by `offset`, from the range `first_id` to `last_id` of the old model."""

    offset: int
    count: int
    first_id: int
    last_id: int


@dataclass(frozen=True)
class Change:
    """One difference between two models in something other than a token, such as a merge or a config key.

    `a` and `b` are the two models' values, or None for a model that lacks the item.
    """

    name: str
    a: Any
    b: Any


@dataclass(frozen=True)
class Diff:
    """The result of `diff`: all the differences between the tokenizers of the models `a` and `b`.

    `shared` counts the tokens that both have, at any id, and `moved` those of them whose id changed. The other counts
    are those of the rows in `tokens`, and `scripts` splits three of them by script. `overview` is the table that leads
    the printed diff. `configs` has each config key that differs, as `FILE: KEY`. `not_recorded` maps each section that
    could not be compared to the reason.

    `behaviour` lists the texts that get other ids, `prompts` the chats that render differently, and `inexpressible` the
    texts that differ because of a setting that a GGUF cannot store; `behaviour_verdict` sums up all three. `spellings`
    has each model's tokens for the ids of those texts, and `schemes` how each model spells the tokens in `merges`.

    `changes` names the aspects of behaviour that differ, and `unknown` those that were not compared. `witnesses` shows
    the aspects that have no list above. `affected` is the share of everyday passages that get other ids.
    """

    a: str
    b: str
    verdict: str
    summary: str
    shared: int
    moved: int
    added: int
    removed: int
    relabelled: int
    shifts: list[Shift] = field(default_factory=list)
    tokens: list[TokenChange] = field(default_factory=list)
    merges: list[Change] = field(default_factory=list)
    pipeline: list[Change] = field(default_factory=list)
    normalizer_rules: list[Change] = field(default_factory=list)
    roles: list[Change] = field(default_factory=list)
    flags: list[Change] = field(default_factory=list)
    chat_templates: list[Change] = field(default_factory=list)
    template_diff: str = ""
    findings: list[Change] = field(default_factory=list)
    behaviour: list[Change] = field(default_factory=list)
    not_recorded: dict[str, str] = field(default_factory=dict)
    prompts: list[Change] = field(default_factory=list)
    behaviour_verdict: BehaviourVerdict = "unknown"
    inexpressible: list[Change] = field(default_factory=list)
    configs: list[Change] = field(default_factory=list)
    lost_stops: list[int] = field(default_factory=list)
    spellings: dict[str, dict[int, str]] = field(default_factory=dict)
    merged: int = 0
    scripts: dict[str, dict[str, int]] = field(default_factory=dict)
    overview: list[Change] = field(default_factory=list)
    schemes: "dict[str, Scheme]" = field(default_factory=dict)
    affected: float | None = None
    changes: "list[Aspect]" = field(default_factory=list)
    unknown: "list[Aspect]" = field(default_factory=list)
    witnesses: "list[Witness]" = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        """The number of rows in `tokens` for each kind of change, without the rare kinds that have none."""
        rare = {"relabelled": self.relabelled, "merged": self.merged}
        usual = {"moved": self.moved, "added": self.added, "removed": self.removed}
        return usual | {name: count for name, count in rare.items() if count}

    @property
    def sections(self) -> dict[str, list[Change]]:
        names = ("merges", "pipeline", "normalizer_rules", "roles", "flags", "chat_templates", "findings")
        return {name: getattr(self, name) for name in (*names, "behaviour", "prompts")}

    @property
    def tokenizer_configs(self) -> list[Change]:
        """The changed config keys that concern the tokenizer or generation, and not the network or the saving."""
        return [
            each for each in self.configs if _OF_THE_TOKENIZER.fullmatch(each.name) or _IN_FORCE.fullmatch(each.name)
        ]

    @property
    def differs(self) -> bool:
        """Whether the two models differ enough for `diff --exit-code` to fail.

        Check findings do not count, nor do config keys that change no id and no answer: they only reflect how a file
        was saved.
        """
        has_changes = any(changes for name, changes in self.sections.items() if name != "findings")
        has_settings = any(_IN_FORCE.fullmatch(change.name) for change in self.configs)
        has_other_ids = self.verdict not in ("same", "unknown")
        return has_other_ids or self.behaviour_verdict == "differs" or has_changes or has_settings


@dataclass(frozen=True)
class LogEntry:
    """One stored revision of a model, as `vocabdb log` lists it.

    `verdict` and `change` compare its tokenizer with the previous revision's; the first revision has no verdict.
    """

    model: str
    revision: str
    modified_at: datetime | None
    ingested_at: datetime
    title: str | None
    is_latest: bool
    vocab_size: int
    verdict: str | None
    change: str

    @property
    def shown_verdict(self) -> str | None:
        """The verdict, which speaks only of ids, but `changed` where the ids are the same and something else is not."""
        return "changed" if self.verdict == "same" and self.change != NO_CHANGE else self.verdict


@dataclass(frozen=True)
class Match:
    """A stored model whose vocabulary `similar` found to resemble the target's.

    `verdict` is that of diff(target, model), and `overlap` is the number of shared tokens divided by the size of the
    union. `vocabulary` is a hash that groups matches: it is equal where the ordinary tokens have the same ids and
    bytes, in any format.
    """

    model: str
    verdict: str
    overlap: float
    shared: int
    vocab_size: int
    vocabulary: str
    vocab_hash: str
    downloads: int | None
    rejected: str | None = None  # why llama.cpp would not take it as a draft model
