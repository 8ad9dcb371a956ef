"""The short table that leads a diff: what a reader of release notes wants to know about two tokenizers."""

from collections import Counter, defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from vocabdb.chat.templates import default_template
from vocabdb.chat.traits import template_in_words, template_traits
from vocabdb.compare.results import Change, Diff
from vocabdb.compare.settings import recorded_stages
from vocabdb.compare.sides import Side
from vocabdb.encode.normalizers import normalizer_in_words
from vocabdb.errors import CannotEncodeError
from vocabdb.loaders.default import load_default
from vocabdb.text import quoted, script_name
from vocabdb_data import SAMPLE_TEXTS
from vocabdb_ingest import ORDINARY_KINDS, Model

SPECIAL_TOKENS = "special tokens"
_SCRIPTS_SHOWN = 5
_UNKNOWN = "not known"
_NUMBERS = {"single": "single digits", "learned": "as the vocabulary happens to", None: _UNKNOWN}
_MARKERS = "special and added"


def counts_by_script(diff: Diff, a: Model, b: Model) -> dict[str, dict[str, int]]:
    """Count the tokens that are `kept`, `added` and `removed` in each script, the most changed script first."""
    first = a.tokenizer.used_tokens
    gone = _ids_in(first, [change.id_a for change in diff.tokens if change.change != "moved"])
    removed = _ids_in(first, [change.id_a for change in diff.tokens if change.change == "removed"])
    second = b.tokenizer.used_tokens
    added = _ids_in(second, [change.id_b for change in diff.tokens if change.change == "added"])
    tables = {"kept": first.filter(pc.invert(gone)), "added": second.filter(added), "removed": first.filter(removed)}
    counts: dict[str, dict[str, int]] = defaultdict(lambda: dict.fromkeys(tables, 0))
    for name, tokens in tables.items():
        scripts = pc.if_else(pc.is_in(tokens["kind"], pa.array(ORDINARY_KINDS)), tokens["script"], _MARKERS)
        for row in pc.value_counts(scripts).to_pylist():
            counts[script_name(row["values"])][name] = row["counts"]
    return dict(sorted(counts.items(), key=lambda item: (-item[1]["added"] - item[1]["removed"], item[0])))


def _ids_in(tokens: pa.Table, ids: list[int | None]) -> pa.ChunkedArray:
    return pc.is_in(tokens["id"], pa.array(ids, pa.int32()))


def overview_of(diff: Diff, a: Side, b: Side) -> list[Change]:
    """Return the table's rows, each with the words for both models. `diff` must have its `scripts`."""
    first = _facts(a)
    second = _facts(b)
    if diff.normalizer_rules and first["normalizer"] == second["normalizer"]:
        second["normalizer"] += " (other rules)"
    if diff.chat_templates and first["template"] == second["template"]:
        second["template"] += " (other source)"
    size, algorithm, *rest = (Change(name, first[name], second[name]) for name in first)
    return [size, algorithm, *_token_rows(diff), *rest]


def is_about_tokens(row: Change) -> bool:
    """Return whether a row of the table counts kept, added and removed tokens, in all or in one script."""
    return row.name == "tokens" or row.name.startswith("· ")


def leading_scripts(diff: Diff, most: int) -> dict[str, dict[str, int]]:
    """Return the counts of the `most` scripts that changed most and, if more changed, the sum of all the others."""
    totals = {"kept": diff.shared, "added": diff.added, "removed": diff.removed}
    changed = {script: counts for script, counts in diff.scripts.items() if counts["added"] or counts["removed"]}
    shown = dict([*changed.items()][:most])
    if len(changed) > most:
        shown["other scripts"] = {name: totals[name] - sum(own[name] for own in shown.values()) for name in totals}
    return shown


def _token_rows(diff: Diff) -> list[Change]:
    total = Change(
        "tokens",
        _counts(kept=diff.shared, removed=diff.removed, merged=diff.merged),
        _counts(kept=diff.shared, added=diff.added, relabelled=diff.relabelled),
    )
    rows = [
        Change(
            f"· {script}",
            _counts(kept=own["kept"], removed=own["removed"]),
            _counts(kept=own["kept"], added=own["added"]),
        )
        for script, own in leading_scripts(diff, _SCRIPTS_SHOWN).items()
    ]
    return [total, *rows]


def _counts(**counts: int) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "none"


def _facts(side: Side) -> dict[str, str]:
    model = side.model
    tokenizer = model.tokenizer
    loaded = load_default(model)
    traits = loaded.traits()
    has_normalizer = tokenizer.pipeline.section("normalizer") or "normalizer" in recorded_stages(tokenizer)
    return {
        "size": f"{len(tokenizer.used_tokens):,}",
        "algorithm": _algorithm(model),
        "numbers": _NUMBERS.get(traits.digits) or f"in {traits.digits}",
        "white space": traits.white_space or _UNKNOWN,
        "normalizer": normalizer_in_words(loaded.normalizing_tokenizer) if has_normalizer else "none recorded",
        SPECIAL_TOKENS: _special_tokens(model),
        "template": _template(model),
        "tokens for the same text": _cost(side),
    }


def _algorithm(model: Model) -> str:
    tokenizer = model.tokenizer
    if tokenizer.scheme.byte_level or tokenizer.scheme.raw:
        return f"{tokenizer.algorithm} on bytes"
    has_fallback = pc.any(pc.equal(tokenizer.tokens["kind"], "byte")).as_py()
    return f"{tokenizer.algorithm} with byte fallback" if has_fallback else tokenizer.algorithm


def _special_tokens(model: Model) -> str:
    kinds = Counter(token.kind for token in model.tokenizer.layer)
    claims = [claim for claim in model.model_files.claims if not claim.by_id or model.tokenizer.is_self_contained]
    roles = {claim.role: claim.token for claim in reversed(claims)}
    named = [f"{role} {quoted(token, 30)}" for role in ("bos", "eos") if (token := roles.get(role))]
    return ", ".join([f"{kinds['special'] + kinds['unknown']:,}", *named])


def _template(model: Model) -> str:
    default = default_template(model.model_files.templates)
    if default is None:
        return "none"
    traits = next((vars(each) for each in template_traits(model.model_files) if each.name == default.name), None)
    return template_in_words(traits, [template.name for template in model.model_files.templates])


def _cost(side: Side) -> str:
    """Count the tokens of the passage that `cost` uses, in English and in all of its languages."""
    texts = [path.read_text(encoding="utf-8") for path in sorted(SAMPLE_TEXTS.iterdir())]
    try:
        encodings = side.loaded.encode(texts)
    except CannotEncodeError:
        return _UNKNOWN
    tokenizer = side.model.tokenizer
    unknown_id = None if tokenizer.unknown_token is None else tokenizer.id_of(tokenizer.unknown_token)
    unknown = sum(token_id == unknown_id for ids in encodings for token_id in ids)
    counts = f"{len(encodings[0]):,} in English, {sum(map(len, encodings)):,} in {len(texts)} languages"
    return f"{counts} ({unknown:,} unknown)" if unknown else counts
