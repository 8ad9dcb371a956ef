"""A loader gives other ids than the files say, or ends up with other settings.

The loader that `--with` names is run on built-in test texts, texts around the added tokens and a rendered chat. Its ids
are compared with those of `vocabdb encode` and of the vocabulary file. The finding reports what really happened; where
another rule knows the cause, its finding is listed too. It is an error if a plain sentence changes.

Where `--for` or `--with` names only transformers 5, what has changed since release 4 is reported too.

Healthy look-alike: a loader that follows the file where transformers overrules it, or the other way round.
"""

from collections.abc import Iterator

from vocabdb.behaviour.compare import OF_IDS, Aspect, Comparison, compare, compare_ids, in_words, share_of_everyday
from vocabdb.behaviour.diagnose import NOTICEABLE
from vocabdb.behaviour.examples import contrast
from vocabdb.behaviour.witnesses import texts_of
from vocabdb.check.context import RuleContext
from vocabdb.check.facts import NotCheckedError
from vocabdb.check.findings import Finding, Severity, finding
from vocabdb.check.rule import rule
from vocabdb.loaders.default import references
from vocabdb.loaders.protocol import Loaded, Loader
from vocabdb.loaders.transformers.emulated import PINNED
from vocabdb.loaders.transformers.installed import InTransformers
from vocabdb.text import listed
from vocabdb_data.probes import ORDINARY, PROBES
from vocabdb_ingest import TOKENIZER_CONFIG


@rule(
    needs_option="--with LOADER",
    no_repair="It is what a loader does; its cause in the files, if there is one, is another finding.",
)
def loaders_disagree(context: RuleContext) -> Iterator[Finding]:
    for loaded in context.loaded if context.model_files.tokenizer else ():
        if isinstance(loaded, InTransformers):
            yield from _other_settings(loaded)
        if loaded.loader.is_real or loaded.remarks:
            meant, *also_right = references(loaded)
            found = compare_ids(meant, loaded, texts_of(context.model_files), also_right=also_right)
            yield from _other_ids(loaded, found)
    yield from _since_release_4(context)
    if reason := next((reason for loaded in context.loaded for reason in loaded.unexamined), None):
        raise NotCheckedError(reason)


def _severity(found: Comparison, loaded: Loaded) -> Severity:
    """Return how severe it is that a loader gives other ids than the model's files, by which test texts differ.

    If the loader was only predicted and not run, a difference on unusual texts alone is a note.
    """
    texts = {each.text for each in found.differences}
    added = {token.id for token in loaded.model.tokenizer.added_tokens}
    if PROBES["plain"] in texts:
        return "error"
    loses_token = any(added.intersection(each.ids).difference(each.other_ids) for each in found.differences)
    return "warning" if loaded.loader.is_real or found.bos_and_eos or texts & ORDINARY or loses_token else "note"


def _other_ids(loaded: Loaded, found: Comparison) -> Iterator[Finding]:
    if (example := found.clearest) is None:
        return
    loader = loaded.loader
    own = loaded.model.tokenizer
    fix = "Correct what the other findings name. If none does, use a release that agrees, and report this one."
    if loader.is_server:
        fix = "Check that the server has this model, and its newest files. `vocabdb diff` compares them with these."
    yield finding(
        _severity(found, loaded),
        f"{loader} {'was run, and departs' if loader.is_real else 'departs'} from the files {found.extent}: "
        f"{contrast(example, own, loaded.tokenizer or own)}. {' '.join(loaded.remarks)}".strip(),
        hurts=f"Everyone who gives such a text to {loader}.",
        fix=fix,
        evidence={
            "file": loaded.model.model_files.primary.name,
            "loader": str(loader),
            "text": example.text,
            "special": example is found.bos_and_eos,
            "file_ids": example.ids,
            "loader_ids": example.other_ids,
        },
    )


def _other_settings(loaded: InTransformers) -> Iterator[Finding]:
    """Yield a note if transformers, when really run, ends up with other settings than tokenizer_config.json declares.

    Other rules say whether that changes any id.
    """
    if unheeded := list(loaded.unheeded()):
        yield finding(
            "note",
            f"{loaded.loader} was run, and does not end up with what {TOKENIZER_CONFIG} declares: "
            f"{listed([words for _, words in unheeded])}.",
            hurts="Anyone who reads the config, and takes it for what transformers does.",
            fix="Make the config say what is meant, and correct what the other findings name.",
            evidence={"file": TOKENIZER_CONFIG, "loader": str(loaded.loader), "keys": [*dict(unheeded)]},
        )


def _since_release_4(context: RuleContext) -> Iterator[Finding]:
    """Yield a finding for what changes from transformers 4 to a named release 5, unless 4 is named as well.

    Where the new release departs from the files, another rule has said so.
    """
    diagnosis = context.transformers
    if not diagnosis.named or any(loader.version.major < 5 for loader in diagnosis.named):
        return
    old = diagnosis.outcome(PINNED[0])
    for new, built in diagnosis.built:
        aspects: list[Aspect] = ["pair", "special-ids", "padding", "decode"]
        if not diagnosis.mismatches and built.pipeline.bos_and_eos() == context.tokenizer.pipeline.bos_and_eos():
            aspects += OF_IDS
        found = compare(old, new, aspects) if isinstance(old, Loaded) else Comparison()
        if found.witnesses:
            yield _change_of_release(found, old.loader, new.loader)


def _change_of_release(found: Comparison, old: Loader, new: Loader) -> Finding:
    first = found.witnesses[0]
    is_felt = "bos-eos" in found.changes or "padding" in found.changes or (found.affected or 0) >= NOTICEABLE
    size = f" That changes {share_of_everyday(found.affected)}." if found.affected else ""
    what = "the ids around a text" if first.aspect == "bos-eos" else first.aspect
    return finding(
        "warning" if is_felt else "note",
        f"From {old} to {new.version}, there is a change in {listed(found.changes, 6)}. "
        f"In {what}, {in_words(first)}.{size}",
        hurts=f"Everyone who moves to {new} with a model that was trained under release 4.",
        fix=f"`vocabdb diff MODEL --for {old.requirement} --for {new.requirement}` gives the cure.",
        evidence={"file": TOKENIZER_CONFIG, "loader": str(new), "releases": [old.requirement, new.requirement]},
    )
