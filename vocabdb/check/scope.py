"""What one run of `check` examined of a model, and what it did not."""

from collections.abc import Iterator, Sequence

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import USES, Scope, Unexamined
from vocabdb.check.rules import RULE_NAMES
from vocabdb.check.rules.vocabulary.unreachable_token import SMALLEST_SAMPLED
from vocabdb.loaders.default import chat_loader
from vocabdb.loaders.llama_cpp.emulated import tested_build
from vocabdb.loaders.protocol import Loader
from vocabdb.loaders.transformers.base import is_for_transformers
from vocabdb.loaders.transformers.emulated import PINNED
from vocabdb.text import counted
from vocabdb_ingest import MODEL_CONFIG

Part = str | Unexamined


def scope_of(context: RuleContext, rules: Sequence[str]) -> Scope:
    parts = [
        *_rules(rules),
        *_tokens(context, rules),
        *_loaders(context),
        *_weights(context),
        *_base(context),
        *_uses(context),
    ]
    return Scope(
        tuple(each for each in parts if isinstance(each, str)),
        tuple(each for each in parts if isinstance(each, Unexamined)),
    )


def _rules(rules: Sequence[str]) -> Iterator[Part]:
    if left := len(RULE_NAMES) - len(rules):
        yield Unexamined(counted(left, "rule"), "no --select or --ignore")


def _tokens(context: RuleContext, rules: Sequence[str]) -> Iterator[Part]:
    is_large = context.model_files.tokenizer and context.tokenizer.size >= SMALLEST_SAMPLED
    if is_large and "unreachable-token" in rules and not context.options.is_deep:
        yield Unexamined("whether every token can be produced", "--deep", "every token")


def _loaders(context: RuleContext) -> Iterator[Part]:
    files = context.model_files
    model = context.model
    if files.tokenizer is None:
        yield "the template, as transformers renders it" if files.is_lone_template else "the files"
        if files.is_lone_template:
            yield Unexamined("a tokenizer", "name the model's folder")
        return
    named = [each for each in context.options.loaders if not each.is_real]
    default = _by_default(context) if all(each.name != "transformers" for each in context.options.loaders) else []
    own = [
        each
        for each in [chat_loader(model)]
        if each and all(each.name != other.name for other in context.options.loaders)
    ]
    emulated = dict.fromkeys(map(str, [*default, *named, *own]))
    what = "the files and the template" if files.templates else "the files"
    yield f"{what}, for {' and '.join(emulated).replace('and transformers ', 'and ')}" if emulated else what
    real: list[Part] = [f"a run of {each}" for each in context.options.loaders if each.is_real and each.reads(model)]
    yield from real or [_real_library(context)]


def _real_library(context: RuleContext) -> Unexamined:
    if MODEL_CONFIG in context.sides.texts and context.tokenizer.format != "gguf":
        return Unexamined(f"a run in the real library, which reads all of {MODEL_CONFIG}", "--with", "a real load")
    return Unexamined("a run in the real library", "--with", "a real load")


def _by_default(context: RuleContext) -> Sequence[Loader]:
    if context.tokenizer.format == "gguf":
        return [] if any(each.name == "llama.cpp" for each in context.options.loaders) else [tested_build()]
    return PINNED if is_for_transformers(context.model_files) and context.transformers.built else ()


def _weights(context: RuleContext) -> Iterator[Part]:
    facts = context.row_facts
    if facts and facts.suspects is not None:
        yield f"rows of {facts.file}" if facts.is_trained else f"{facts.file}, for blank rows"
    elif context.model_files.tokenizer:
        yield Unexamined("the embedding weights", "--weights", "weights")


def _base(context: RuleContext) -> Iterator[Part]:
    if context.options.base:
        yield f"changes from {context.options.base.name}"
        return
    if base := context.peers.base_model:
        yield f"the sizes, split pattern and template of its base model {base.name}"
    yield Unexamined("changes from a base model", "--against", "its base")


def _uses(context: RuleContext) -> Iterator[Part]:
    for use in USES:
        if use in context.options.uses:
            yield f"suitability for {use}"
        elif context.model_files.templates:
            yield Unexamined(f"suitability for {use}", f"--use {use}", use)
