"""The keys of a finding's evidence. They are those of its JSON and of the view `findings`, so scripts rely on them."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

BosAndEos = tuple[list[int], list[int]]


class Claim(TypedDict):
    """A file's statement that the special token for a `role`, such as `eos`, has an `id`."""

    file: str
    role: str
    id: int | None


class Evidence(TypedDict, total=False):
    """What a finding rests on. A rule gives the keys that apply, and mypy holds rules and readers to them."""

    # Where the fault lies.
    file: str | None
    files: Sequence[str]
    key: str
    keys: Sequence[str]
    claims: Sequence[Claim]
    template: str
    line: int | None
    source: str

    # The tokens that it is about.
    ids: Sequence[int]
    tokens: Sequence[Any]
    bytes: Sequence[int]
    count: int
    groups: int
    ranges: Sequence[Sequence[int]]
    new_ids: Sequence[int | None]
    declared_ids: Sequence[int | None]
    stop_ids: Sequence[int] | None
    flags: Sequence[Any]
    merges: Sequence[Any]
    roles: Sequence[str]
    examples: Sequence[Any]
    stages: Mapping[str, Sequence[int]]
    sample: Mapping[str, Any]

    # A text that shows it, and what it gives.
    text: str | None
    special: bool
    decoded: str | Mapping[str, str] | None
    encoded_as: Mapping[str, Any]
    produced: int | None
    file_ids: Sequence[int]
    loader_ids: Sequence[int]
    other_ids: Sequence[int]
    base_ids: Sequence[int]
    expected_ids: Sequence[int]
    file_wrapping: BosAndEos
    loader_wrapping: BosAndEos
    culprit: str

    # A chat that shows it.
    chat: dict[str, Any]
    messages: Sequence[Any]
    shape: str
    shapes: Sequence[str]
    fault: str
    rendered: str
    prompts: Mapping[str, str]
    header: str
    words: Sequence[str]
    added: str
    reaches: Sequence[str]
    template_hash: str | None

    # The loaders that have it.
    loader: str
    releases: Sequence[str]
    tokenizer_class: str
    error: str
    warning: str
    is_silent: bool
    needs: str
    features: Sequence[str]
    effect: str

    # The settings at fault.
    stated: Sequence[str]
    cut_by: Sequence[str]
    pre: str | None
    right_pre: str | None
    patterns: Sequence[str]
    expected_patterns: Sequence[str] | None
    spelling: str
    pipeline: str
    dropout: float
    truncation: Mapping[str, Any]
    padding: Mapping[str, Any]
    unk_token: Any
    unk_id: Any
    limit: int
    positions: int
    pieces: int
    sizes: Any

    # The weights.
    rows: int | None
    base_rows: int
    highest_id: int
    fits: Sequence[str]
    fit: float | None
    breaks_at: int | None

    # Why a file cannot be read, or why rules did not run.
    reason: str
    rules: Sequence[str]
    crashed: bool
