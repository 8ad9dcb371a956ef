"""The `cost` command, which counts the tokens that texts take under each of several models."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Cost:
    """The number of tokens that one text takes under one model.

    `unknown` counts unknown tokens, and `lost` the bytes that reach no token. `ratio` is `tokens` divided by the first
    text's tokens under this model. `also` names the other stored models that have this tokenizer.
    """

    text: str
    model: str
    tokens: int
    bytes: int
    unknown: int
    lost: int
    bytes_per_token: float | None
    ratio: float | None
    also: list[str] = field(default_factory=list)
