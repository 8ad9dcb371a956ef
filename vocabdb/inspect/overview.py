"""The summary of one model's tokenizer that `vocabdb show` and the TUI display."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from vocabdb.chat.templates import default_template
from vocabdb.chat.traits import template_in_words
from vocabdb.encode.missing import BYTE_FALLBACK, LOSSES
from vocabdb.encode.normalizers import normalizer_in_words
from vocabdb.loaders.default import load_default
from vocabdb.store import catalogue
from vocabdb.store.facts import adapted_model
from vocabdb.store.reader import Reader
from vocabdb.text import counted, id_ranges, listed
from vocabdb_ingest import Model, SpecialTokenSetting

Value = TypeVar("Value")
_CHARACTERS_SHOWN = 24
# A model's findings, and its row of the table `handlings`.
Checked = tuple[list[dict[str, Any]], dict[str, Any]]


@dataclass(frozen=True)
class Overview:
    """The summary of one model's tokenizer, as `vocabdb show` displays it.

    `kinds`, `scripts` and `lengths` count tokens by kind, by writing system and by size in bytes. In `special_tokens`,
    `disputed` marks a role such as EOS on which the files disagree. `findings` has the `severity` and `rule` of what a
    check of the files alone finds. `template_traits` is the default chat template's row in the SQL view of that name.

    `duplicate_kinds` counts the duplicate groups by their kind. `byte_effects` has the missing bytes and
    `lost_characters` the lost characters, each under its effect; both are None if the files are not enough to encode.
    """

    model: str
    revision: str | None
    format: str
    algorithm: str
    vocab_size: int
    embedding_rows: int | None
    exact_bytes: bool
    vocab_hash: str
    base_model: str | None
    kinds: dict[str, int]
    scripts: dict[str, int]
    duplicate_groups: int
    missing_bytes: list[int]
    merges: int | None
    files: list[dict[str, Any]]
    pipeline: list[dict[str, Any]]
    special_tokens: list[dict[str, Any]]
    chat_templates: list[str]
    cannot_encode: str | None
    source: str | None
    lengths: dict[int, int]
    findings: list[dict[str, str]]
    template_traits: dict[str, Any] | None
    normalizer: str
    duplicate_kinds: dict[str, int]
    byte_effects: dict[str, list[int]] | None
    lost_characters: dict[str, str] | None

    @property
    def duplicates_summary(self) -> str:
        """A one-line summary of the ids that share their bytes, the harmful ones first."""
        harmful = {kind: count for kind, count in self.duplicate_kinds.items() if kind != BYTE_FALLBACK}
        twins = self.duplicate_kinds.get(BYTE_FALLBACK)
        if not harmful and not twins:
            return counted(self.duplicate_groups, "group") if self.duplicate_groups else "none"
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in harmful.items())
        summary = f"{sum(harmful.values()):,} harmful ({kinds})" if harmful else "none harmful"
        return f"{summary}; {counted(twins, 'twin')} of byte fallback, as expected" if twins else summary

    @property
    def missing_summary(self) -> str:
        """A one-line summary of the bytes that have no token: those that cost text, and a count of the others."""
        if not self.missing_bytes:
            return "none"
        if self.byte_effects is None:
            return f"{len(self.missing_bytes)}, in hex {_in_hex(self.missing_bytes)}; their effect is not known"
        losses = {effect: values for effect, values in self.byte_effects.items() if effect in LOSSES}
        parts = [f"{len(values)} {effect} (hex {_in_hex(values)})" for effect, values in losses.items()]
        if harmless := len(self.missing_bytes) - sum(map(len, losses.values())):
            parts.append(f"{harmless} harmless")
        return "; ".join(parts)

    @property
    def lost_summary(self) -> str:
        """A one-line list of the common characters that the model loses, with the invisible ones only counted."""
        if self.lost_characters is None:
            return "not known"
        parts = []
        for effect, characters in self.lost_characters.items():
            shown = [each for each in characters if each.isprintable() and not each.isspace()]
            words = [" ".join(shown[:_CHARACTERS_SHOWN])] if shown else []
            if len(shown) > _CHARACTERS_SHOWN:
                words.append(f"{len(shown) - _CHARACTERS_SHOWN} more")
            if len(shown) < len(characters):
                words.append(f"{len(characters) - len(shown)} invisible")
            parts.append(f"{', '.join(words)} ({effect})")
        return "; ".join(parts) or "none of ASCII, Latin-1 and common punctuation"

    @property
    def health(self) -> str:
        """A one-line summary of the model's errors and warnings, such as `1 error: files-disagree`."""
        faults = [found for found in self.findings if found["severity"] != "note"]
        if not faults:
            is_partial = any(found["rule"] == "not-checked" for found in self.findings)
            return "no error or warning in the files" + (", but some rules could not run" if is_partial else "")
        counts = Counter(found["severity"] for found in faults)
        rules = listed(list(dict.fromkeys(found["rule"] for found in faults)))
        return f"{', '.join(counted(count, severity) for severity, count in counts.items())}: {rules}"

    @property
    def template_summary(self) -> str:
        """A one-line summary of the chat template: roles, tools, reasoning, and the token that ends an answer."""
        return template_in_words(self.template_traits, self.chat_templates)


def overview_of(model: Model, reader: Reader, check: Callable[[], Checked]) -> Overview:
    """Return the summary of `model` for `show`, calling `check` to run the rules only if no findings are stored."""
    model_files = model.model_files
    tokenizer = model.tokenizer
    stored = catalogue.stored_check(reader, model_files.key) if model.stored and model.file is None else None
    findings, handling = stored or check()
    templates = handling["templates"] or []
    effects, lost = handling.get("byte_effects"), handling.get("lost_characters")
    default = default_template(model_files.templates)
    return Overview(
        model=model.name,
        revision=model.stored["revision"] if model.stored else None,
        format=tokenizer.format,
        algorithm=tokenizer.algorithm,
        vocab_size=tokenizer.size,
        embedding_rows=model_files.embedding_rows,
        exact_bytes=tokenizer.scheme.is_exact,
        vocab_hash=tokenizer.vocabulary.key,
        base_model=model.base_model or adapted_model(model.model_files),
        kinds=_counts(tokenizer.used_tokens["kind"]),
        scripts=_counts(tokenizer.used_tokens["script"].fill_null("partial UTF-8")),
        duplicate_groups=len(tokenizer.duplicates),
        missing_bytes=list(tokenizer.missing_bytes),
        merges=_count_merges(model, reader),
        files=[
            {
                "file": file.name,
                "format": file.format,
                "size": file.identity.size,
                "is_primary": file.is_primary,
            }
            for file in model_files.files
        ],
        pipeline=msgspec.to_builtins(list(tokenizer.pipeline.stages)),
        special_tokens=[
            {"role": c.role, "token": c.token, "id": c.id, "claimed_by": c.claimed_by}
            | {"disputed": _is_disputed(c.role, model_files.claims)}
            for c in sorted(model_files.claims, key=lambda claim: claim.role)
        ],
        chat_templates=[template.name for template in model_files.templates],
        cannot_encode=tokenizer.settings.cannot_encode,
        source=model.stored["source"] if model.stored else None,
        lengths=dict(sorted(_counts(pc.binary_length(tokenizer.used_tokens["bytes"])).items())),
        findings=[{"severity": found["severity"], "rule": found["rule"]} for found in findings],
        template_traits=next((each for each in templates if default and each["name"] == default.name), None),
        normalizer=normalizer_in_words(load_default(model).normalizing_tokenizer),
        duplicate_kinds=dict(Counter(handling.get("duplicate_kinds") or ()).most_common()),
        byte_effects=None if effects is None else _by_effect(tokenizer.missing_bytes, effects),
        lost_characters=None if lost is None else _lost_by_effect(lost),
    )


def _by_effect(values: Sequence[Value], effects: Sequence[str]) -> dict[str, list[Value]]:
    groups: dict[str, list[Value]] = {}
    for value, effect in zip(values, effects, strict=True):
        groups.setdefault(effect, []).append(value)
    return groups


def _lost_by_effect(lost: Sequence[dict[str, str]]) -> dict[str, str]:
    groups = _by_effect([row["character"] for row in lost], [row["effect"] for row in lost])
    return {effect: "".join(characters) for effect, characters in groups.items()}


def _in_hex(values: Sequence[int]) -> str:
    return id_ranges(values, 6, "{:02X}")


def _count_merges(model: Model, reader: Reader) -> int | None:
    if (merges := model.tokenizer.merges) is None:
        return None
    return catalogue.count_merges(reader, merges.key) if model.stored else len(merges.table)


def _counts(column: pa.ChunkedArray) -> dict[Any, int]:
    return dict(Counter({row["values"]: row["counts"] for row in pc.value_counts(column).to_pylist()}).most_common())


def _is_disputed(role: str, claims: Sequence[SpecialTokenSetting]) -> bool:
    """Return whether a model's files give different ids for the special token `role`, such as "eos".

    A file may list several stop ids, so the files agree if some id is in all their lists.
    """
    ids_by_file: dict[str, set[int | None]] = {}
    for claim in claims:
        if claim.role == role and (claim.id is None or claim.id >= 0):
            ids_by_file.setdefault(claim.claimed_by, set()).add(claim.id)
    return len(ids_by_file) > 1 and not set.intersection(*ids_by_file.values())
