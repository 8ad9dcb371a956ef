"""The playground's explanation of how one token came about: normalizer, pre-tokenizer, then merges or scores."""

from collections.abc import Iterator, Sequence

from textual.content import Content

from vocabdb import Database, Why
from vocabdb.text import quoted
from vocabdb_tui.cuts import Cutting, label_of
from vocabdb_tui.rows import stored_target
from vocabdb_tui.text import HEADING, MUTED, fitted, lines, steady, styled

_LABEL_WIDTH = 11
_OWN = "bold reverse $text-primary"
_PARTS_BEFORE = 3
_WRAPPED = "This token is not in the text. The tokenizer adds it to every text."


def why_text(db: Database, cutting: Cutting, position: int, width: int, is_brief: bool) -> Content:
    """Draw the steps by which a model arrived at the token at `position` of its tokenization `cutting`.

    Each merge gets a line of its own, unless `is_brief` runs them together.
    """
    target = stored_target(db, cutting.model)
    ids = list(cutting.ids)
    title = styled(cutting.model, HEADING) + styled(f" {steady(quoted(cutting.values[position]))}", "bold")
    title += styled(f" id {ids[position]}, {cutting.kinds[position]}", MUTED)
    own = db.encode(target, cutting.text, add_special_tokens=False)
    lead = next((n for n in range(len(ids) - len(own) + 1) if ids[n : n + len(own)] == own), 0)
    if not lead <= position < lead + len(own):
        return lines([title, styled(_WRAPPED)])
    why = db.why(target, cutting.text, position - lead)
    share = cutting.ends[position] / (len(cutting.text) or 1)
    steps = [*_stages(why, width - _LABEL_WIDTH, share), *(_merges_in_brief if is_brief else _merges)(why)]
    return lines([title, *steps, styled(why.reason, "italic")])


def _step(label: str, body: Content) -> Content:
    return styled(f"{label:{_LABEL_WIDTH}}", MUTED) + body


def _pieces(values: Sequence[bytes], own: int | None = None) -> Content:
    labels = (styled(label_of(value), _OWN if number == own else "") for number, value in enumerate(values))
    return styled("│", "$foreground 40%").join(labels)


def _stages(why: Why, room: int, share: float) -> Iterator[Content]:
    """Yield the lines that show a token's normalized text, its pre-tokens and, without merges, its word's tokens.

    `share` is the token's place in the text, from 0 to 1, on which a long normalized text is centred.
    """
    if why.kind in ("special", "added"):
        return
    if (text := why.normalized) is None:
        yield _step("normalized", styled("as it is: there is no normalizer", MUTED))
    else:
        start = max(0, min(round(len(text) * share) - room // 2, len(text) - room + 4))
        yield _step("normalized", styled(fitted(("…" if start else "") + label_of(text[start:][:room].encode()), room)))
    if why.pre_token is None:
        yield _step("pre-tokens", styled("none: only added tokens cut the text", MUTED))
    else:
        first = max(0, why.pre_token - _PARTS_BEFORE)
        parts = _pieces([part[:room].encode() for part in why.pre_tokens[first:][:room]], why.pre_token - first)
        yield _step("pre-tokens", (styled("…" if first else "") + parts).truncate(room, ellipsis=True))
    if why.scores:
        scored = (f"{label_of(value)} {score:.2f}" for value, score in zip(why.word, why.scores, strict=True))
        yield _step("scores", styled(f"{' + '.join(scored)} = {sum(why.scores):.2f}"))
    elif why.word and not why.merges:
        yield _step("tokens", _pieces(why.word))


def _merges(why: Why) -> Iterator[Content]:
    for merge in why.merges[:1]:
        before = [*merge.pieces[: merge.place], merge.left, merge.right, *merge.pieces[merge.place + 1 :]]
        yield _step("merges", _pieces(before))
    for merge in why.merges:
        yield _step(f"{merge.label:>{_LABEL_WIDTH - 1}}", _pieces(merge.pieces, merge.place))


def _merges_in_brief(why: Why) -> Iterator[Content]:
    if why.merges:
        plus = styled("+", "$text-accent")
        comma = styled(", ", MUTED)
        joins = (styled(label_of(merge.left)) + plus + styled(label_of(merge.right)) for merge in why.merges)
        yield _step("merges", comma.join(joins))
        yield _step("tokens", _pieces(why.merges[-1].pieces))
