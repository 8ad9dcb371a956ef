"""Many stored models at once, each cut down to the tokens and merges that some short texts can use."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import msgspec
import pyarrow as pa

from vocabdb.encode.behaviour import behaviour_key
from vocabdb.encode.engines import build_encoder
from vocabdb.encode.recipes import START_LENGTH, Outline, Recipe, recipe_of
from vocabdb.errors import CannotEncodeError, InputError
from vocabdb.loaders.default import DefaultLoaded, standing_for
from vocabdb.rules_version import RULES_VERSION
from vocabdb.store import excerpts
from vocabdb.store.reader import Reader
from vocabdb_ingest import Tokenizer

FEWEST_MODELS = 3  # fewer are as quick to load whole
MOST_CHARACTERS = 15_000
Texts = Callable[[str], Sequence[str]]  # the texts for a tokenizer, given its first letter


def recipe_for(loaded: DefaultLoaded) -> str | None:
    """Return the JSON of the recipe for a model that the default loader has loaded, or None if it can have none."""
    tokenizers = [loaded.built, *(release.built for release in loaded.releases)]
    try:
        recipes = [recipe_of(tokenizer, loaded.model.model_files) for tokenizer in tokenizers]
        default = standing_for(loaded)
    except CannotEncodeError:
        return None
    if None in recipes:
        return None
    position = next(position for position, tokenizer in enumerate(tokenizers) if tokenizer is default)
    recipe = Recipe(RULES_VERSION, [*filter(None, recipes)], position, behaviour_key(default))
    return msgspec.json.encode(recipe).decode()


@dataclass(frozen=True)
class Excerpted:
    """A model's tokenizers, in the order of its `recipe`, cut down for some texts."""

    recipe: Recipe
    tokenizers: list[Tokenizer]

    @property
    def default(self) -> Tokenizer:
        return self.tokenizers[self.recipe.default]

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the ids on which transformers 4 and 5 agree, and else the file's, as the default loader does."""
        own, *releases = self.tokenizers
        found = [build_encoder(release).encode_each(texts) for release in releases]
        if found and found[0] == found[-1]:
            return found[0]
        by_file = build_encoder(own).encode_each(texts)
        if not found:
            return by_file
        return [first if first == last else ids for first, last, ids in zip(found[0], found[-1], by_file, strict=True)]


def excerpted(reader: Reader, models: Sequence[str], texts: Texts) -> dict[str, Excerpted]:
    """Return those of the stored `models` that can be cut down for `texts`, by name. The others must load whole."""
    if len(models) < FEWEST_MODELS or any(excerpts.SEPARATOR in text for text in texts("a")):
        return {}
    rows = excerpts.recipes_of(reader, models)
    recipes = {row["model"]: recipe for row in rows if (recipe := _decoded(row["recipe"]))}
    layers = excerpts.layers_of(reader, {row["tokenizer_hash"] for row in rows})
    maps = {key for recipe in recipes.values() for each in recipe.tokenizers for key in each.charsmap_hashes}
    charsmaps = excerpts.charsmaps_of(reader, maps)
    layer_of = {row["model"]: layers[row["tokenizer_hash"]] for row in rows}

    def outlines_of(is_raw: bool) -> Iterator[tuple[tuple[str, int], Outline]]:
        for model, recipe in recipes.items():
            for position, each in enumerate(recipe.tokenizers):
                with suppress(CannotEncodeError, InputError, KeyError):  # loading it whole then says what is wrong
                    if each.scheme.raw == is_raw:
                        yield (model, position), Outline(each, layer_of[model], charsmaps, texts(each.letter))

    filled: dict[str, list[Tokenizer | None]] = {
        model: [None] * len(each.tokenizers) for model, each in recipes.items()
    }
    with ThreadPoolExecutor(1) as pool:  # the query for one kind runs while the other kind is worked on
        kinds = []
        for is_raw in (True, False):
            outlines = dict(outlines_of(is_raw))
            kinds.append((outlines, pool.submit(_fetch, reader, [*outlines.values()], is_raw)))
        for outlines, fetching in kinds:
            tokens, merges = fetching.result()
            for (model, position), outline in outlines.items():
                own = outline.recipe
                filled[model][position] = outline.filled(tokens[own.vocab_hash], merges.get(own.merges_hash or ""))
    return {model: Excerpted(recipes[model], [*filter(None, own)]) for model, own in filled.items() if all(own)}


@cache
def _decoder() -> msgspec.json.Decoder[Recipe]:
    return msgspec.json.Decoder(Recipe)


def _decoded(text: str) -> Recipe | None:
    """Return the recipe in `text`, or None if another release of vocabdb made it."""
    with suppress(msgspec.DecodeError):
        recipe = _decoder().decode(text)
        if recipe.rules_version == RULES_VERSION and 0 <= recipe.default < len(recipe.tokenizers):
            return recipe
    return None


def _fetch(
    reader: Reader, outlines: Sequence[Outline], is_raw: bool
) -> tuple[dict[str, pa.Table], dict[str, pa.Table]]:
    """Return the tokens and the merges that any of `outlines` can use, by the keys of their stored parts."""
    starts = frozenset[str]().union(*{outline.starts for outline in outlines})
    ids = {token_id for outline in outlines for token_id in outline.recipe.kept_ids}
    vocabularies = {outline.recipe.vocab_hash for outline in outlines}
    merge_lists = {outline.recipe.merges_hash for outline in outlines if outline.recipe.merges_hash}
    return (
        excerpts.tokens_starting(reader, vocabularies, starts, START_LENGTH, ids, is_raw),
        excerpts.merges_starting(reader, merge_lists, starts, START_LENGTH),
    )
