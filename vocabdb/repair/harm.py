"""The search for harm in a repair: any difference between the original and the copy that no repaired finding named."""

from collections.abc import Iterator, Sequence

from vocabdb.behaviour.compare import ASPECTS, SKIPPED, Aspect, Witness, compare, in_words
from vocabdb.check.findings import Finding
from vocabdb.check.rules import rule_named
from vocabdb.loaders.file import File
from vocabdb.loaders.llama_cpp.emulated import tested_build
from vocabdb.loaders.protocol import Loaded, Loader, Outcome
from vocabdb.loaders.transformers.emulated import PINNED
from vocabdb.loaders.transformers.emulated.choice import GENERIC, does_more
from vocabdb_data.classes import newest
from vocabdb_ingest import Model


def harms(original: Model, copy: Model, named: Sequence[Loader], repaired: Sequence[Finding]) -> Iterator[str]:
    """Yield a message for each loader that took the `original`, and that treats the `copy` otherwise than was meant.

    The loaders are those that the user `named`, and those that `check` judges unasked.
    """
    meant = {aspect for found in repaired for aspect in rule_named(found.rule).repairs}
    named_ids = {token_id for found in repaired for token_id in found.ids}
    kept = {token.token for token in original.tokenizer.added_tokens if token.id not in named_ids}
    kept |= {token.token for token in copy.tokenizer.added_tokens}
    outcomes = [loader.load(original) for loader in _loaders(original, copy, named)]
    taken = [outcome for outcome in outcomes if isinstance(outcome, Loaded)]
    for before in taken:
        if harm := _harm_in(before, before.loader.load(copy), meant, kept, taken):
            yield f"In {before.loader}, {harm}."


def _harm_in(before: Loaded, after: Outcome, meant: set[Aspect], kept: set[str], taken: Sequence[Loaded]) -> str | None:
    """Return the first harm in one loader. `kept` are the added tokens that must still be matched."""
    if isinstance(after, Loaded):
        if does_more(before.class_name) and not does_more(after.class_name):
            return f"the copy would lose the class {before.class_name}, which does more than tokenise"
        if "loads" in meant and _is_generic(before) and not _is_generic(after):
            return None  # it took the original only by falling back from the class that is now named rightly
    kept_ids = {*(before.tokenizer or before.model.tokenizer).ids_of(kept).values()}
    aspects = [aspect for aspect in ASPECTS if aspect not in meant or aspect in ("loads", "pair", "special-ids")]
    for witness in compare(before, after, aspects).witnesses:
        if not (_is_meant(witness, meant, kept_ids) or _sides_with_another(witness, taken)):
            return f"the repair would also change {witness.aspect} ({in_words(witness)})"
    return None


def _is_generic(loaded: Loaded) -> bool:
    return loaded.class_name in (GENERIC, newest().generic)


def _loaders(original: Model, copy: Model, named: Sequence[Loader]) -> list[Loader]:
    unasked: list[Loader] = [*PINNED, tested_build()]
    if original.model_files.primary.name == copy.model_files.primary.name and original.tokenizer.states_pipeline:
        unasked.append(File())
    asked = {loader.requirement for loader in named}
    loaders = [*named, *(loader for loader in unasked if loader.requirement not in asked)]
    return [loader for loader in loaders if loader.reads(original)]


def _is_meant(witness: Witness, meant: set[Aspect], kept: set[int]) -> bool:
    """Return whether `witness` belongs to, or follows from, the aspects that the findings named.

    `kept` are the ids of the added tokens that must still be matched.
    """
    if witness.aspect == "loads":
        return False
    if witness.aspect == "special-ids" and witness.b is None and not witness.name.endswith("_token"):
        return witness.a not in kept
    if witness.aspect == "pair" and "loads" in meant and (witness.a is None or {*witness.a} < set(witness.b or ())):
        return True  # a loader that had fallen back from a misspelt class now returns that class's type ids
    if witness.aspect == "pair" and witness.name != "inputs":
        return not meant.isdisjoint(("pair", "ids", "bos-eos"))
    if witness.aspect == "chat" and isinstance(witness.a, list):  # the same text, with other ids
        return not meant.isdisjoint(("ids", "special-ids", "bos-eos"))
    if witness.aspect == "decode" and witness.name.endswith(SKIPPED):
        return not meant.isdisjoint(("decode", "special-ids"))
    return witness.aspect in meant


def _sides_with_another(witness: Witness, taken: Sequence[Loaded]) -> bool:
    """Return whether the copy pads as another loader padded the original. One file cannot keep both of two sides."""
    return witness.aspect == "padding" and any(
        (loaded.padding() or {}).get(witness.name, witness.a) == witness.b for loaded in taken
    )
