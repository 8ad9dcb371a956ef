"""Runs a model's normalizer on a text, and retraces which of its rules fired."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

from vocabdb.encode.normalizers import normalized, rules_of_stage, stage_runner
from vocabdb.inspect.encoding import require_unicode
from vocabdb.loaders.default import load_default
from vocabdb_ingest import Model, Stage


@dataclass(frozen=True)
class Rewrite:
    """One rule that changed a text: `source` became `target`. If `is_regex`, the source is a pattern."""

    source: str
    target: str
    is_regex: bool = False


@dataclass(frozen=True)
class NormalizerStep:
    """One stage of a normalizer that changed a text, with the rules that fired."""

    type: str
    rules: list[Rewrite]


@dataclass(frozen=True)
class Normalization:
    """What a model's normalizer makes of `text`. `normalized` is what the SQL function `normalize` gives.

    `steps` are the stages that changed the text, in order. They are None if running them one by one gives another
    result than the model's own library, so that the rules which fired are not known.
    """

    text: str
    normalized: str
    steps: list[NormalizerStep] | None


def normalization_of(model: Model, text: str) -> Normalization:
    require_unicode(text)
    tokenizer = load_default(model).normalizing_tokenizer
    (result,) = normalized(tokenizer, [text])
    steps = []
    current = text
    for stage in tokenizer.pipeline.section("normalizer"):
        run = cache(stage_runner(tokenizer, stage))
        if run(current) != current:
            steps.append(NormalizerStep(stage.type, _fired(stage, run, current)))
            current = run(current)
    return Normalization(text, result, steps if current == result else None)


def _fired(stage: Stage, run: Callable[[str], str], text: str) -> list[Rewrite]:
    """Return the rules by which `stage`, which changes `text`, does so."""
    stated = rules_of_stage(stage)
    if stage.type == "Strip":
        # A letter at one end shields that end, so that each side is tried alone.
        trials = {r"\A\s+": f"{text}a", r"\s+\z": f"a{text}"}
        return [Rewrite(source, "", True) for source in stated if run(trials[source]) != trials[source]]
    if stated:
        is_regex = stage.type != "Replace" or "Regex" in stage.config.get("pattern", {})
        return [Rewrite(source, target, is_regex) for source, target in stated.items()]
    pieces = list(_independent_pieces(run, text))
    if "".join(map(run, pieces)) != run(text):
        return [Rewrite(text, run(text))]
    return [Rewrite(piece, run(piece)) for piece in dict.fromkeys(pieces) if run(piece) != piece]


def _independent_pieces(run: Callable[[str], str], text: str) -> Iterator[str]:
    """Cut `text` into characters, but keep together those that `run` treats as one, such as a letter and its accent."""
    piece = ""
    for character in text:
        if piece and run(piece + character) == run(piece) + run(character):
            yield piece
            piece = ""
        piece += character
    yield piece
