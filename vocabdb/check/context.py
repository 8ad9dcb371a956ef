"""`RuleContext`, the input of every rule of `check`, and helpers that name tokens in a finding."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.version import Version

from vocabdb.behaviour.diagnose import Diagnosis
from vocabdb.chat.templates import Stops
from vocabdb.check.facts import ModelFacts, NotCheckedError
from vocabdb.check.findings import Use
from vocabdb.evidence import Evidence
from vocabdb.loaders.default import chat_loader, default_stops
from vocabdb.loaders.protocol import Loaded, Loader, Outcome
from vocabdb.loaders.transformers.base import Transformers
from vocabdb.text import listed, quoted
from vocabdb.weights.results import RowFacts
from vocabdb_ingest import (
    CLASS_DEFAULT,
    KNOWN_FAMILY,
    LayerToken,
    Model,
    Pipeline,
    Problem,
    SpecialTokenSetting,
)

EXAMPLES_KEPT = 20  # the most examples in each list of a finding's evidence; lists of ids are kept whole
NOT_FILES = (CLASS_DEFAULT, KNOWN_FAMILY)  # sources of facts that no file of the model states


@dataclass(frozen=True)
class Peers:
    """Facts about other models that rules may use: the checked model's base, and similar models in the database.

    Only `check` gathers them. The findings that `ingest` stores go without, so they depend on the model's files alone.
    """

    fitting: tuple[str, ...] = ()  # stored models whose ids nearly fill the embedding's rows
    base_model: Model | None = None
    base_stops: Stops | None = None  # of an adapter's base model
    adapter_rows: tuple[int | None, str] | None = None  # of the embedding that an adapter saved, and its file
    lacks_base: str = ""  # why an adapter's base is not at hand
    broken_weights: tuple[Problem, ...] = ()  # the checkpoints in the model's folder that are cut off or missing
    patterns: tuple[tuple[str, Pipeline], ...] = ()  # of the stored models that have the same merges


@dataclass(frozen=True)
class CheckOptions:
    """What the user asked of one run of the rules."""

    loaders: Sequence[Loader] = ()  # those that `--for` and `--with` name
    base: Model | None = None  # the model that `--against` names
    uses: Sequence[Use] = ()  # the jobs that `--use` names
    is_deep: bool = False  # `--deep`: try every token for reachability, even where a sample would do
    pad_token: str | None = None  # the one that `fix --pad-token` asks for
    observes: bool = True  # whether to report what `--with` loaders did, as well as the causes in the files


@dataclass(frozen=True)
class RuleContext(ModelFacts):
    """The input of every rule of `check`: the facts of one model, the user's options, and what follows from both."""

    options: CheckOptions = CheckOptions()
    peers: Peers = Peers()
    row_facts: RowFacts | None = None  # of the weights in the folder, or those that `--weights` names
    folder: Path | None = None  # where real loaders find the files

    @cached_property
    def model(self) -> Model:
        return Model("the model", self.model_files, "", folder=self.folder)

    @cached_property
    def transformers(self) -> Diagnosis:
        chat = (self.conversation.prompt or self.conversation.text)[-2000:] if self.conversation else ""
        return Diagnosis(self.model, [each for each in self.options.loaders if isinstance(each, Transformers)], chat)

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """The result of loading the model in each loader that `--for` or `--with` names: loaded, refused or unknown.

        A model that is made for Ollama also gets Ollama's result.
        """
        own = chat_loader(self.model)
        unnamed = [own] if own and all(each.name != own.name for each in self.options.loaders) else []
        return [
            self.transformers.outcome(each) if isinstance(each, Transformers) else each.load(self.model)
            for each in (*self.options.loaders, *unnamed)
            if self.options.observes or not each.is_real
        ]

    @property
    def loaded(self) -> list[Loaded]:
        return [each for each in self.outcomes if isinstance(each, Loaded)]

    def versions_of(self, *libraries: str) -> list[tuple[Loader, Version]]:
        """Return each loader of `libraries` that `--for` or `--with` names, with its version, if that is known."""
        return [(each, each.version) for each in self.options.loaders if each.name in libraries and each.version]

    def require_known_loaders(self) -> None:
        if self.transformers.unknown:
            raise NotCheckedError(self.transformers.unknown)

    @cached_property
    def stops(self) -> list[Stops]:
        own = default_stops(self.model)
        return [self.peers.base_stops or own[0], *own[1:]]

    @property
    def stop_ids(self) -> set[int]:
        """The token ids at which at least one of the model's usual loaders, such as transformers, stops generating."""
        return {token_id for stops in self.stops for token_id in stops.ids or ()}


def source_of(claim: SpecialTokenSetting) -> str:
    return "by default" if claim.claimed_by in NOT_FILES else f"in {claim.claimed_by}"


def token_list(tokens: Sequence[LayerToken]) -> str:
    return listed([f"{quoted(token.token)} ({token.id})" for token in tokens])


def token_evidence(tokens: Sequence[LayerToken]) -> Evidence:
    return {
        "ids": [token.id for token in tokens],
        "tokens": [token.token for token in tokens[:EXAMPLES_KEPT]],
    }
