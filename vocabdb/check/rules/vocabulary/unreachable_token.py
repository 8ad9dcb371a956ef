"""Some tokens are unreachable: no text encodes to them.

The model never saw them in training, so their rows are close to random, and forcing one through constrained
decoding or a logit bias gives erratic output. Each token's text is tried alone and between other characters,
and the stage that blocks it is named. This is a search, not a proof: a rarer context may still reach one.

It is a warning when one stage or added token blocks over 2% of the tokens that are tried: lower-casing with a cased
vocabulary, or a split pattern that cuts what the merges make. Qwen 2.5, which is sound, has 1.3%.

A large vocabulary is first tried on seeded samples of 500 and 4,000 tokens. A sample ends the search only if so few of
its tokens are blocked that a vocabulary at 2% would give that result less than once in 1,000 times. Otherwise, and
under `--deep` or `--select`, every token is tried, and `ids` in the evidence lists them all.

Healthy look-alike: partial UTF-8, single bytes and special tokens, which are not counted. Llama 2 has none,
though encoding each piece alone would suggest about 12,800.
"""

from collections import defaultdict
from collections.abc import Iterator
from threading import Lock
from typing import Any

import regex
from cachetools import LRUCache, cached

from vocabdb.check.context import EXAMPLES_KEPT, RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.vocabulary.patterns import with_patterns
from vocabdb.edits.configs import set_options
from vocabdb.edits.draft import Edit, together
from vocabdb.edits.stages import change_stages, copy_sections
from vocabdb.encode.reachability import (
    ADDED_TOKEN,
    MERGES,
    OTHER_TOKENS,
    Search,
    candidates_of,
    search_all,
    search_sample,
)
from vocabdb.evidence import Evidence
from vocabdb.text import counted, quoted
from vocabdb_ingest import Tokenizer

WARNING_SHARE = 0.02
# The size of each sample, and the most tokens of it that one stage may block for it to end the search.
SAMPLES = {500: 1, 4000: 53}
SMALLEST_SAMPLED = 4000  # a vocabulary under this size is as quick to try whole
_FEWEST = 3
# BERT's own vocabularies have `##` before these, though it always puts them in a word of their own.
_ISOLATED = regex.compile(r"\p{Han}|\p{P}")


@rule(
    no_repair="The files do not hold the stage that training had. `fix --trust MODEL` copies from the source model.",
    repairs=("ids",),
)
def unreachable_token(context: RuleContext) -> Iterator[Finding]:
    if context.tokenizer.settings.engine == "marian":  # half of its vocabulary is for the decoder alone
        return
    search, is_sample = _search(context.tokenizer, context.options.is_deep)
    if not search.unreachable:
        return
    stages = _ids_by_stage(search)
    causes = "; ".join(
        f"{quoted(search.unreachable[ids[0]], 24)} ({ids[0]}) is blocked by {stage}" for stage, ids in stages[:2]
    )
    count = len(search.unreachable)
    which = f"{count:,} of {search.tried:,} sampled tokens" if is_sample else counted(count, "token")
    facts = f"{which} never came out of any text that was tried: {causes}."
    evidence: Evidence = {
        "count": count,
        "ids": list(search.unreachable),
        "tokens": list(search.unreachable.values())[:EXAMPLES_KEPT],
        "stages": {stage: ids[:EXAMPLES_KEPT] for stage, ids in stages},
    }
    blocker, blocked, estimate = _main_blocker(search)
    if estimate >= max(_FEWEST, WARNING_SHARE * search.tried):
        cause, fix = _cause_and_fix(blocker, blocked, estimate / search.tried, context)
        hurts = "Everyone whose text should use them."
        if _is_cased(blocker, blocked, context):  # the weights may have been trained on lower-cased text
            choices = {context.model_files.primary.name: _keeping_case(context)}
            yield finding("warning", f"{cause} {facts}", hurts, fix, evidence, by_trust=choices)
        else:
            yield finding("warning", f"{cause} {facts}", hurts, fix, evidence, _stated_pattern(blocker, context))
        return
    hurts = "Constrained decoders and logit biases that force them: the model has never seen them."
    fix = "Leave them out of what a sampler may force."
    if is_sample:  # under a key of its own, so that no script takes these ids for the whole list
        fix = f"{fix} `vocabdb check --deep` lists them all."
        evidence = {"sample": evidence | {"size": search.tried}}
    yield finding("note", facts, hurts, fix, evidence)


# Fine-tunes share a tokenizer, and most edits of `fix` leave it as it was.
@cached(LRUCache(32), lambda tokenizer, is_deep: (tokenizer.key, is_deep), Lock())
def _search(tokenizer: Tokenizer, is_deep: bool) -> tuple[Search, bool]:
    """Search for tokens that no text encodes to, and return the result and whether only a sample was tried.

    A sample is enough if it shows that too few tokens are blocked for a warning. With `is_deep`, every token is tried.
    """
    candidates = candidates_of(tokenizer)
    for size, most in SAMPLES.items():
        if is_deep or len(candidates) < max(SMALLEST_SAMPLED, 2 * size):
            break
        search = search_sample(tokenizer, candidates, size)
        if _main_blocker(search)[2] <= most:
            return search, True
    return search_all(tokenizer, candidates), False


def _ids_by_stage(search: Search) -> list[tuple[str, list[int]]]:
    """Group the ids of unreachable tokens by the pipeline step that blocks them, the largest group first."""
    by_stage: dict[str, list[int]] = defaultdict(list)
    for token_id, blocker in search.blockers.items():
        by_stage["an added token" if blocker.startswith(ADDED_TOKEN) else blocker].append(token_id)
    return sorted(by_stage.items(), key=lambda item: -len(item[1]))


def _main_blocker(search: Search) -> tuple[str, list[str], int]:
    """Return the pipeline step or added token that makes most tokens unreachable, their texts, and an estimated total.

    The total is scaled up, since only some of the unreachable tokens are traced to a cause.
    """
    blocked: dict[str, list[str]] = defaultdict(list)
    for token_id, blocker in search.blockers.items():
        if blocker not in (MERGES, OTHER_TOKENS) and not _ISOLATED.fullmatch(search.unreachable[token_id]):
            blocked[blocker].append(search.unreachable[token_id])
    blocker, texts = max(blocked.items(), key=lambda item: len(item[1]), default=("", []))
    return blocker, texts, round(len(texts) * len(search.unreachable) / max(1, len(search.blockers)))


def _cause_and_fix(blocker: str, blocked: list[str], share: float, context: RuleContext) -> tuple[str, str]:
    if _is_cased(blocker, blocked, context):
        in_file = ", and turn lower-casing off in tokenizer.json" if context.tokenizer.states_pipeline else ""
        return (
            f"The vocabulary is cased, and {blocker} lower-cases the text.",
            f'Set "do_lower_case", which defaults to true, to false in tokenizer_config.json{in_file}.',
        )
    cause = f"T{blocker[1:]} keeps {share:.0%} of the tokens from ever being produced."
    if blocker.startswith(ADDED_TOKEN):
        return cause, f"Give {blocker} a placeholder name in every file."
    return cause, f"Restore {blocker} as the vocabulary's source has it; `vocabdb similar` finds that model."


def _is_cased(blocker: str, blocked: list[str], context: RuleContext) -> bool:
    has_capitals = sum(text != text.lower() for text in blocked) > len(blocked) / 4
    return "normalizer" in blocker and has_capitals and not context.tokenizer.is_self_contained


def _keeping_case(context: RuleContext) -> Edit:
    def cased(section: str, stage: dict[str, Any]) -> dict[str, Any] | None:
        return (
            None
            if stage.get("type") == "Lowercase"
            else stage | {"lowercase": False}
            if "lowercase" in stage
            else stage
        )

    files = (change_stages(file.name, cased) for file, _ in context.vocabulary_files("tokenizer.json"))
    return together(set_options({"do_lower_case": False}), *files)


def _stated_pattern(blocker: str, context: RuleContext) -> Edit | None:
    """Return the edit that copies `pretokenize_regex` from tokenizer_config.json into tokenizer.json, or None.

    Qwen's config keeps the original regex even when saving through a tokenizer class rewrites tokenizer.json. The edit
    applies only if `blocker`, the step that makes tokens unreachable, is the pre-tokenizer.
    """
    pattern = context.sides.tokenizer_config.get("pretokenize_regex")
    tokenizer = context.tokenizer
    if not (isinstance(pattern, str) and "pre_tokenizer" in blocker and tokenizer.states_pipeline):
        return None
    return copy_sections(context.model_files.primary.name, with_patterns(tokenizer, [pattern]), "pre_tokenizer")
