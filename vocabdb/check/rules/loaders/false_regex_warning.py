"""transformers warns of "an incorrect regex pattern", and the warning is false.

The warning is meant for Mistral's Tekken vocabulary. But it goes by config.json alone: 4.57.3 to 4.57.6 print it for
any local model of over 100,000 tokens whose `transformers_version` is absent, or is one of those releases. Following
its advice replaces a sound split pattern with Mistral's. It is a note, and a warning if tokenizer_config.json already
sets `fix_mistral_regex`.

Healthy look-alike: a Tekken vocabulary with the wrong pattern, for which it is true. `split-rule-differs` reports that.
"""

from collections.abc import Iterator
from contextlib import suppress

from packaging.version import InvalidVersion, Version

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.vocabulary.patterns import known_vocabulary
from vocabdb.edits.configs import set_options
from vocabdb.loaders.transformers.emulated import PINNED
from vocabdb_ingest import MODEL_CONFIG, TOKENIZER_CONFIG

_FLAG = "fix_mistral_regex"
_MISTRALS = (None, "mistral", "mistral3", "voxtral", "ministral", "pixtral")
_FIRST = Version("4.57.3")
_SMALLEST = 100_000


@rule(repairs=("ids",))
def false_regex_warning(context: RuleContext) -> Iterator[Finding]:
    known = known_vocabulary(context.tokenizer)
    if not context.tokenizer.states_pipeline or (known and known.pattern == "tekken"):
        return
    named = [each for each, _ in context.versions_of("transformers")]
    warning = [str(each) for each in named or PINNED if each.version and _warns(each.version, context)]
    if warning and context.sides.tokenizer_config.get(_FLAG) is True:
        yield finding(
            "warning",
            f"{TOKENIZER_CONFIG} sets {_FLAG}, so {warning[0]} puts Mistral's split pattern over another vocabulary.",
            hurts="Everyone on such a release: digits and words in mixed case get other ids, or the load fails.",
            fix=f'Delete "{_FLAG}" in {TOKENIZER_CONFIG}.',
            evidence={"file": TOKENIZER_CONFIG, "key": _FLAG},
            edit=set_options({_FLAG: ...}),
        )
    elif warning:
        stated = context.sides.document(MODEL_CONFIG).get("transformers_version")
        yield finding(
            "note",
            f'{" and ".join(warning)} will warn of "an incorrect regex pattern". That is false, so do not set {_FLAG}: '
            f"the vocabulary is not Mistral's, and the cause is {MODEL_CONFIG}, whose transformers_version is "
            f"{str(stated)[:20] if stated else 'absent'}.",
            hurts="Whoever follows the warning's advice: the flag replaces a sound split pattern.",
            fix=f"Ignore the warning, or pass {_FLAG}=False to silence it.",
            evidence={"file": MODEL_CONFIG, "key": "transformers_version"},
        )


def _warns(release: Version, context: RuleContext) -> bool:
    config = context.sides.document(MODEL_CONFIG)
    tokenizer = context.tokenizer
    is_large = tokenizer.vocabulary.summary.size > _SMALLEST and tokenizer.pipeline.section("pre_tokenizer")
    if release < _FIRST or not is_large or MODEL_CONFIG not in context.sides.texts:
        return False
    saved_by = None
    with suppress(InvalidVersion):
        saved_by = Version(str(config.get("transformers_version")))
    asks_type = release.major > 4 or (saved_by and saved_by < _FIRST)
    return not (saved_by and saved_by.major > 4) and (not asks_type or config.get("model_type") in _MISTRALS)
