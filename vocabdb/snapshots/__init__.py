"""The `publish` and `pull` commands: write a database as static files (a snapshot), and merge one into a store."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Published:
    """The result of `publish`. `withheld` counts the models that are left out, by reason."""

    models: int
    files: int
    bytes: int
    new_files: int
    new_bytes: int
    withheld: dict[str, int]


@dataclass
class Pulled:
    """The result of `pull`. `added` names the new models, and `updated` those that got a new revision.

    `renamed` maps each name that was already taken to the name that the snapshot's model got instead. `withdrawn` names
    the Hub models that an earlier pull brought and that the snapshot no longer has. `is_older` means that a later
    snapshot of this publisher was pulled before, so this pull only added what was lacking.
    """

    run: int
    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    unchanged: int = 0
    renamed: dict[str, str] = field(default_factory=dict)
    bytes: int = 0
    withdrawn: list[str] = field(default_factory=list)
    is_older: bool = False
