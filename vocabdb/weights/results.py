"""The result types of the tests on a model's embedding weights. Their fields are the keys of the JSON output."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

Verdict = Literal["fits", "wrong", "unknown"]
BLANK, NOT_A_NUMBER = "its row is blank", "its row holds NaN or infinity"
SPARE_NAME = re.compile(r"[<\[].*(unused|reserved|placeholder|dummy|extra_|control_\d|pad).*[>\]]", re.IGNORECASE)


@dataclass(frozen=True)
class Band:
    """A range of token ids, with how well the tokenizer matches the embedding weights in that range.

    `fit` is the share of sampled tokens whose nearest embedding row is that of a similar word, as ` Cat` is for ` cat`.
    """

    first: int
    last: int
    verdict: Verdict
    pairs: int
    fit: float | None = None
    is_trained: bool = False


@dataclass(frozen=True)
class Fit:
    """The verdict on whether embedding weights were trained with a tokenizer.

    If only the lower ids match, `breaks_at` estimates the first wrong id. `bands` has the result for each range of ids.
    """

    verdict: Verdict
    reason: str
    fit: float | None = None
    breaks_at: int | None = None
    bands: list[Band] = field(default_factory=list)


@dataclass(frozen=True)
class Suspect:
    """A token whose embedding row may be untrained.

    `indicator` is the row's distance from the rows of tokens known to be unused: about 1 if trained, and 0 if it is
    like them or blank. `is_untrained` is false for a row that is only near them.
    """

    id: int
    token: str
    indicator: float
    reason: str
    is_untrained: bool

    @property
    def is_blank(self) -> bool:
        return self.reason in (BLANK, NOT_A_NUMBER)


@dataclass(frozen=True)
class RowFacts:
    """What the embedding weights in `file` show: whether they match the tokenizer, and which tokens seem untrained.

    `fitting` names vocabularies that match instead. `suspects` covers only added and special tokens, and is None if
    none can be judged. If `is_trained` is false, only blank rows could be detected. `is_asked` means that the user
    named the weights with `--weights`.
    """

    file: str
    fit: Fit
    fitting: Sequence[str] = ()
    suspects: Sequence[Suspect] | None = None
    is_trained: bool = True
    is_asked: bool = True
