"""A loader gives other ids than the files say, or ends up with other settings.

The loader that `--with` names is run on built-in test texts, texts around the added tokens and a rendered chat. Its ids
are compared with those of `vocabdb encode` and of the vocabulary file. The finding reports what really happened; where
another rule knows the cause, its finding is listed too. It is an error if a plain sentence changes.

Healthy look-alike: a loader that follows the file where transformers overrules it, or the other way round.
"""

from collections.abc import Iterator

from vocabdb.behaviour.compare import Comparison, compare, texts_of
from vocabdb.behaviour.examples import contrast
from vocabdb.check.context import RuleContext
from vocabdb.check.facts import NotCheckedError
from vocabdb.check.findings import Finding, Severity, finding
from vocabdb.check.rule import rule
from vocabdb.loaders.default import references
from vocabdb.loaders.protocol import Loaded
from vocabdb.loaders.transformers.installed import InTransformers
from vocabdb.text import listed
from vocabdb_data.probes import ORDINARY, PROBES
from vocabdb_ingest import TOKENIZER_CONFIG


@rule(
    error_texts=("different token ids", "tokenization mismatch", "tokenizes differently", "Invalid regular expression"),
    symptoms=(
        "invalid identity escape in a browser",
        "my server, engine or JavaScript port gives other ids",
        "token counts differ between libraries",
    ),
    needs_option="--with LOADER",
    no_repair="It is what a loader does; its cause in the files, if there is one, is another finding.",
)
def loaders_disagree(context: RuleContext) -> Iterator[Finding]:
    for loaded in context.loaded if context.model_files.tokenizer else ():
        if isinstance(loaded, InTransformers):
            yield from _other_settings(loaded)
        if loaded.loader.is_real or loaded.remarks:
            yield from _other_ids(loaded, compare(loaded, references(loaded), texts_of(context.model_files)))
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
