"""The `diff` and `log` commands: every kind of difference between two models, and a one-sentence summary."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from vocabdb.behaviour.compare import in_words
from vocabdb.compare import settings
from vocabdb.compare.chats import REACHES, template_changes, with_one_tokenizer
from vocabdb.compare.overview import counts_by_script, overview_of
from vocabdb.compare.results import NO_CHANGE, Change, Diff, LogEntry, TokenChange
from vocabdb.compare.settings import NotRecordedError, config_changes
from vocabdb.compare.sides import BOS_AND_EOS, NO_TEMPLATE, Behaviour, Side, behaviour_of
from vocabdb.compare.tokens import paired_changes, shifts_of
from vocabdb.compare.verdicts import Reference, verdict_of
from vocabdb.compare.wording import settings_in_words
from vocabdb.errors import UsageError
from vocabdb.loaders.protocol import Loader, require_no_loader
from vocabdb.targets import Resolver, on_disk
from vocabdb.text import counted, listed, percent, quoted
from vocabdb_ingest import SECTIONS, Model


def diff_records(a: Model, b: Model) -> Diff:
    """Return the differences between two models' tokens, merges, pipelines, special tokens and chat templates.

    Nothing is encoded or checked, so the result's `behaviour` and `findings` stay empty; `full_diff` adds those.
    """
    first, second = a.tokenizer.used_tokens, b.tokenizer.used_tokens
    reference = Reference(first)
    verdict = verdict_of(reference.own, reference.map_of(second))
    changes = [] if verdict == "same" else paired_changes(first, second)
    counts = Counter(change.change for change in changes)
    diff = Diff(
        a.name,
        b.name,
        verdict,
        summary="",
        shared=len(first) - counts["removed"] - counts["relabelled"] - counts["merged"],
        moved=counts["moved"],
        added=counts["added"],
        removed=counts["removed"],
        relabelled=counts["relabelled"],
        merged=counts["merged"],
        shifts=shifts_of(changes),
        tokens=changes,
        schemes={"a": a.tokenizer.scheme, "b": b.tokenizer.scheme},
    )
    _fill(diff, "merges", partial(settings.merge_changes, a, b))
    for section in SECTIONS:
        _fill(diff, "pipeline", partial(settings.stage_changes, a, b, section), section)
    _fill(diff, "normalizer_rules", partial(settings.normalizer_rule_changes, a, b))
    _fill(diff, "roles", partial(settings.role_changes, a, b))
    _fill(diff, "flags", partial(settings.flag_changes, a, b))
    _fill(diff, "chat_templates", partial(settings.source_changes, a, b))
    return replace(diff, template_diff=settings.text_diff(diff.chat_templates))


def diff_of(
    models: tuple[Model, Model],
    loaders: Sequence[Loader],
    texts: Sequence[str],
    passages: Sequence[str] | None,
    resolver: Resolver,
    findings_of: Callable[[Model], dict[str, str]],
) -> Diff:
    """Compare two models. One of the `loaders` is asked for both, and of two the first is the first model's.

    A server holds one model, so alone it is asked only for the second.
    """
    if any(model.model_files.is_lone_template for model in models):
        require_no_loader(next(iter(loaders), None))
        return template_diff(*models)
    for_a, for_b = _loaders_for(models, loaders)
    with on_disk(models[0], [for_a], resolver) as first, on_disk(models[1], [for_b], resolver) as second:
        sides = Side.of(first, for_a), Side.of(second, for_b)
        return full_diff(*sides, [findings_of(model) for model in models], texts, passages)


def _loaders_for(models: tuple[Model, Model], loaders: Sequence[Loader]) -> tuple[Loader | None, Loader | None]:
    if not loaders:
        return None, None
    if len(loaders) == 1:
        if not any(map(loaders[0].reads, models)):
            raise UsageError(f"{loaders[0]} reads neither {models[0].name} nor {models[1].name}; name another loader")
        return None if loaders[0].is_server else loaders[0], loaders[0]
    if len(loaders) > 2:
        raise UsageError("diff takes at most two of --for and --with: the old loader, and then the new one")
    for loader, model in zip(loaders, models, strict=True):
        if not loader.reads(model):
            raise UsageError(f"{loader} does not read {model.name}; name another loader")
    return loaders[0], loaders[1]


def full_diff(
    a: Side, b: Side, findings: Sequence[dict[str, str]], texts: Sequence[str], passages: Sequence[str] | None
) -> Diff:
    """Return every difference between two models, including how they encode test texts and render chats.

    `findings` has one dict for each model, with the messages of its check keyed by severity and rule. `texts` are
    encoded in addition to the built-in test texts.
    """
    diff = diff_records(a.model, b.model)
    gained_and_lost = settings.changed(*findings)
    diff.findings.extend(change for change in gained_and_lost if change.a is None or change.b is None)
    behaviour = behaviour_of(a, b, texts, passages)
    diff.not_recorded.update({"behaviour": behaviour.unknown} if behaviour.unknown else {})
    diff.inexpressible.extend([*behaviour.inexpressible, *behaviour.tolerated])
    if behaviour.lost_stops and not diff.roles:  # such as a stop word, which is no role's id
        diff.roles.append(Change("stop ids", a.stop_ids(), b.stop_ids()))
    diff = replace(diff, behaviour=behaviour.texts, prompts=behaviour.prompts, behaviour_verdict=behaviour.verdict)
    diff.scripts.update(counts_by_script(diff, a.model, b.model))
    texts_apart = [*behaviour.texts, *diff.inexpressible]
    return replace(
        diff,
        summary=_summary(diff, behaviour),
        overview=overview_of(diff, a, b),
        configs=config_changes(a.model, b.model),
        lost_stops=behaviour.lost_stops,
        affected=behaviour.affected,
        changes=behaviour.changes,
        unknown=behaviour.not_compared,
        witnesses=behaviour.others,
        spellings={
            "a": _spellings(a.model, (c.a for c in texts_apart)),
            "b": _spellings(b.model, (c.b for c in texts_apart)),
        },
    )


def _spellings(model: Model, encodings: Iterable[list[int]]) -> dict[int, str]:
    rows = model.tokenizer.rows_at({token_id for ids in encodings for token_id in ids})
    return {token_id: row["bytes"].decode(errors="backslashreplace") for token_id, row in rows.items()}


def template_diff(a: Model, b: Model) -> Diff:
    """Compare only the chat templates of `a` and `b`, for when at least one is a template file with no tokenizer."""
    for model in (each for each in (a, b) if not each.model_files.templates):
        raise UsageError(f"{model.name} has no chat template to compare; name a model that has one")
    found = template_changes(*with_one_tokenizer(a.model_files, b.model_files))
    sources = settings.source_changes(a, b)
    behaviour = Behaviour(prompts=found.prompts, unknown=found.unknown)
    summaries = {
        "differs": f"Under {b.name}, {_behaviour_summary(behaviour)}.",
        "unknown": f"Whether {b.name} gives the prompts of {a.name} is not known: {found.unknown}.",
        "same": f"{b.name} gives the prompts of {a.name} in all {found.compared} conversations that were tried.",
    }
    return Diff(
        *(a.name, b.name, "unknown", summaries[behaviour.verdict], 0, 0, 0, 0, 0),
        chat_templates=sources,
        template_diff=settings.text_diff(sources),
        not_recorded={"tokens": "a template alone has no vocabulary"},
        prompts=found.prompts,
        behaviour_verdict=behaviour.verdict,
        changes=behaviour.changes,
    )


def _fill(diff: Diff, section: str, compare: Callable[[], list[Change]], part: str | None = None) -> None:
    try:
        diff.sections[section].extend(compare())
    except NotRecordedError as error:
        diff.not_recorded[part or section] = str(error)


def _summary(diff: Diff, behaviour: Behaviour) -> str:
    """Return the headline of a diff, which says whether weights trained with the first tokenizer suit the second.

    It says "work with" only if the old ids keep their meaning and texts keep their ids.
    """
    weights = f"Weights trained with {diff.a}"
    if diff.verdict == "incompatible":
        return f"{weights} do not work with {diff.b}: {token_summary(diff)}."
    new = counted(diff.added, "new token needs a trained row", "new tokens need trained rows")
    caveats = {
        "extended": f"its {new}",
        "reduced": f"it lacks {counted(diff.removed + diff.merged, 'token')} that the model can generate",
    }
    caveat = _relabelling(diff) if diff.verdict == "relabelled" else caveats.get(diff.verdict)
    ids = f"Also, {caveat.removeprefix('beware: ')}." if caveat else "Every id has the same bytes."
    stops = listed([str(token_id) for token_id in behaviour.lost_stops])
    if behaviour.has_other_input:
        also = f" Generation no longer stops at {stops}." if stops else ""
        return f"{weights} get other input from {diff.b}: {_behaviour_summary(behaviour)}.{also} {ids}"
    if stops:
        return f"Under {diff.b}, generation no longer stops at {stops}, as it does under {diff.a}. {ids}"
    if behaviour.others and not caveat:
        other = behaviour.others[0]
        return f"{weights} get the same ids from {diff.b} for a text, but {other.aspect} differs ({in_words(other)})."
    if behaviour.verdict == "unknown":
        return f"Whether {diff.b} behaves as {diff.a} does is not known: {behaviour.unknown}. {ids}"
    if diff.verdict == "relabelled":
        return f"{weights} get the same ids from {diff.b} for ordinary text, but {caveat}."
    if caveat:
        return f"{weights} work with {diff.b}{' on every old id' if diff.verdict == 'extended' else ''}, but {caveat}."
    spaced = ", but for a text that starts with a space or holds a special token" if behaviour.tolerated else ""
    return f"{weights} work with {diff.b}: every id has the same bytes, and every test text the same ids{spaced}."


def _behaviour_summary(behaviour: Behaviour) -> str:
    count = sum(change.name != BOS_AND_EOS for change in behaviour.texts)
    chats = [change.name for change in behaviour.prompts if not change.name.startswith(REACHES)]
    lacking = [
        side for c in behaviour.prompts for side, text in (("second", c.a), ("first", c.b)) if text == NO_TEMPLATE
    ]
    extent = counted(count, "test text gets", "test texts get")
    if behaviour.affected:
        extent = f"{percent(behaviour.affected)} of the passages and {extent}"
    rendering = counted(len(chats), "conversation renders", "conversations render")
    parts = {
        f"the {BOS_AND_EOS} differ": count < len(behaviour.texts),
        f"{extent} other ids": count > 0,
        f"{rendering} differently, such as {''.join(chats[:1])}": bool(chats and not lacking),
        f"only the {''.join(lacking)} has a chat template": bool(lacking),
        "the templates access different Python internals": len(chats) < len(behaviour.prompts),
        "some texts get other ids because a GGUF cannot record a stage": bool(behaviour.inexpressible),
        "one side has BPE dropout on": behaviour.is_random,
    }
    return ", and ".join(part for part, holds in parts.items() if holds)


def _relabelling(diff: Diff) -> str:
    moved = [change for change in diff.tokens if change.change == "moved"]
    # A token that ends texts matters most, and a reserved slot least.
    moved.sort(key=lambda c: (not any(word in c.bytes for word in (b"end", b"eos", b"</s>")), c.kind_a != "special"))
    if moved:
        return "beware: " + listed([f"{quoted(c.bytes)} changed its id from {c.id_a} to {c.id_b}" for c in moved], 2)
    renamed = [change for change in diff.tokens if change.change == "relabelled"]
    new = f", and {counted(diff.added, 'id is', 'ids are')} new" if diff.added else ""
    return f"{counted(len(renamed), 'id has', 'ids have')} another name, such as {_renaming(renamed[0])}{new}"


def _renaming(change: TokenChange) -> str:
    return f"{change.id_a} ({quoted(change.bytes)} is now {quoted(change.bytes_b or b'')})"


def token_summary(diff: Diff) -> str:
    """Return the token changes of `diff` in words, such as `31,997 tokens moved by +768, 768 added`."""
    is_one_shift = len(diff.shifts) == 1 and diff.shifts[0].count == diff.moved
    counts = {
        f"moved by {diff.shifts[0].offset:+,}" if is_one_shift else "moved": diff.moved,
        "relabelled": diff.relabelled,
        "added": diff.added,
        "removed": diff.removed,
        "merged": diff.merged,
    }
    parts = [(count, word) for word, count in counts.items() if count]
    return ", ".join(f"{f'{n:,}' if i else counted(n, 'token')} {word}" for i, (n, word) in enumerate(parts))


def change_line(diff: Diff) -> str:
    """Return a one-line summary of `diff` for a model's log, with the old and new value of each setting."""
    return "; ".join(filter(None, [token_summary(diff), *settings_in_words(diff)])) or NO_CHANGE


def log_entry(resolver: Resolver, previous: dict[str, Any] | None, row: dict[str, Any]) -> LogEntry:
    verdict: str | None = None
    change = f"first stored revision: {row['vocab_size']:,} tokens"
    if previous is not None and previous["bundle_hash"] == row["bundle_hash"]:
        verdict, change = "same", NO_CHANGE
    elif previous is not None:
        diff = diff_records(*(resolver.model_at(side, side["revision"]) for side in (previous, row)))
        verdict = diff.verdict
        change = change_line(diff)
    facts = ("model", "revision", "modified_at", "ingested_at", "title", "is_latest", "vocab_size")
    return LogEntry(**{name: row[name] for name in facts}, verdict=verdict, change=change)
