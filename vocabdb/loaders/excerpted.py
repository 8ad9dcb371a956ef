"""Many stored models at once, each cut down to the tokens and merges that some short texts can use."""

from collections.abc import Callable, Sequence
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
    outlines: dict[str, list[Outline]] = {}
    for row in (row for row in rows if row["model"] in recipes):
        layer = layers[row["tokenizer_hash"]]
        with suppress(CannotEncodeError, InputError, KeyError):  # loading it whole then says what is wrong
            own = recipes[row["model"]].tokenizers
            outlines[row["model"]] = [Outline(each, layer, charsmaps, texts(each.letter)) for each in own]
    fill = _filler(reader, [outline for own in outlines.values() for outline in own])
    filled = {model: [*map(fill, own)] for model, own in outlines.items()}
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


def _filler(reader: Reader, outlines: Sequence[Outline]) -> Callable[[Outline], Tokenizer | None]:
    """Fetch the tokens and merges for all of `outlines`, and return the function that gives one of them its own."""
    tokens = {}
    merges: dict[str, pa.Table] = {}
    for is_raw in (False, True):
        alike = [outline for outline in outlines if outline.recipe.scheme.raw == is_raw]
        starts = frozenset[str]().union(*{outline.starts for outline in alike})
        ids = {token_id for outline in alike for token_id in outline.recipe.kept_ids}
        keys = {outline.recipe.vocab_hash for outline in alike}
        tokens[is_raw] = excerpts.tokens_starting(reader, keys, starts, START_LENGTH, ids, is_raw)
        keys = {outline.recipe.merges_hash for outline in alike if outline.recipe.merges_hash}
        merges |= excerpts.merges_starting(reader, keys, starts, START_LENGTH)

    def fill(outline: Outline) -> Tokenizer | None:
        recipe = outline.recipe
        return outline.filled(tokens[recipe.scheme.raw][recipe.vocab_hash], merges.get(recipe.merges_hash or ""))

    return fill
