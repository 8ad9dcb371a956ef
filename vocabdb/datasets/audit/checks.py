"""The checks that `audit` runs on each batch of encoded training sequences."""

import json
import re
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from vocabdb.behaviour.examples import contrast
from vocabdb.check.findings import SEVERITIES
from vocabdb.check.rules.in_data import IN_DATA
from vocabdb.datasets.audit.batch import Batch, BatchEncoder, Flags, places_after
from vocabdb.datasets.audit.results import DataFinding
from vocabdb.datasets.losses import Losses
from vocabdb.datasets.rows import Row
from vocabdb.datasets.shapes import calls_of, texts_of
from vocabdb.encode.behaviour import Difference
from vocabdb.encode.engines import Encoder
from vocabdb.encode.engines.base import characters_in, holding
from vocabdb.encode.spelled import spelled
from vocabdb.errors import CannotEncodeError
from vocabdb.text import counted, listed, quoted

_CONTEXT, _TOKENS_SHOWN = 30, 8  # characters and tokens, on each side
# Special tokens that a message holds on purpose: they mark reasoning, a tool call, or the place of an image.
_PART_OF_A_MESSAGE = re.compile(r"(?i)think|thought|tool|im(a|)g|vision|video|audio|box|quad|object_ref|mask|extra_id")
_NULL_KEY = re.compile(r'"([^"\\]+)": null')


@dataclass
class _Found:
    place: str
    example: str
    rows: "array[int]" = field(default_factory=partial(array, "q"))
    names: dict[str, None] = field(default_factory=dict)


class Findings:
    """The collector of the data set rows that break each rule of `audit`.

    Rows must be recorded in order. Only a rule's first row gets an example.
    """

    def __init__(self) -> None:
        self._found: dict[str, _Found] = {}

    def note(self, rule: str, row: Row, example: Callable[..., str], *arguments: Any) -> None:
        """Record that `row` breaks `rule`. For the rule's first row only, `example(*arguments)` gives its example."""
        if rule not in self._found:
            self._found[rule] = _Found(row.place, example(*arguments))
        if (rows := self._found[rule].rows)[-1:] != array("q", [row.number]):
            rows.append(row.number)

    def name(self, rule: str, names: Sequence[str]) -> None:
        """Add `names`, such as the offending tokens, to the list that fills `{names}` in the message of `rule`."""
        if names:
            self._found.setdefault(rule, _Found("", "")).names |= dict.fromkeys(names)

    def all(self, ignored: set[str]) -> list[DataFinding]:
        return sorted(self._each(ignored), key=lambda found: SEVERITIES.index(found.severity))

    def _each(self, ignored: set[str]) -> Iterator[DataFinding]:
        for name, rule in IN_DATA.items():
            if name not in ignored and (found := self._found.get(name)):
                message = rule.message.format(rows=counted(len(found.rows), "row"), names=listed([*found.names], 5))
                yield DataFinding(name, rule.severity, message, rule.fix, [*found.rows], found.place, found.example)


@dataclass
class Checks:
    """The checks that `audit` runs on each encoded batch. They record the rows that fail in `findings`.

    `stop_ids` are the tokens that end an answer or a text. `untrained` maps ids to the tokens that look untrained.
    """

    findings: Findings
    encoder: BatchEncoder
    max_length: int | None
    response_template: str | None
    stop_ids: Collection[int]
    bos_id: int | None
    untrained: dict[int, str]
    of_file: Encoder | None = None  # the vocabulary file's own encoder, if the class does not follow that

    def run(self, batch: Batch) -> None:
        for check in (
            self._dropped,
            self._empty,
            self._calls,
            self._loss,
            self._cuts,
            self._specials,
            self._double_bos,
            self._lost,
            self._ids,
            self._against_file,
        ):
            check(batch)

    def _note(self, rule: str, batch: Batch, samples: Iterable[int], example: Callable[..., str], *more: Any) -> None:
        for n in samples:
            self.findings.note(rule, batch.rows[n], example, batch, n, *more)

    def _dropped(self, batch: Batch) -> None:
        def example(batch: Batch, n: int) -> str:
            message = _messages(batch, n)[position := batch.rendered[n].dropped[0]]
            return f"message {position + 1}, {quoted(' '.join(texts_of(message)) or 'a call of a tool')}"

        found = [n for n, each in enumerate(batch.rendered) if each.dropped]
        self._note("template-drops-message", batch, found, example)
        roles = {_messages(batch, n)[position]["role"] for n in found for position in batch.rendered[n].dropped}
        self.findings.name("template-drops-message", [f"the role {quoted(role)}" for role in sorted(roles)[:20]])

    def _empty(self, batch: Batch) -> None:
        for n, sample in enumerate(batch.samples):
            if sample.chat is None and not sample.is_prompt and not sample.text[sample.start :].strip():
                self.findings.note("empty-answer", batch.rows[n], _ending, batch, n)
            for number, message in enumerate(sample.chat["messages"] if sample.chat else (), 1):
                if message["role"] == "assistant" and not ("".join(texts_of(message)).strip() or calls_of(message)):
                    self.findings.note("empty-answer", batch.rows[n], "message {}".format, number)

    def _calls(self, batch: Batch) -> None:
        for row, sample, text in zip(batch.rows, batch.samples, batch.texts, strict=True):
            if sample.chat is None:
                continue
            calling = (message for message in sample.chat["messages"] if "tool_calls" in message)
            given = [call.get("arguments") for message in calling for call in calls_of(message)]
            if shown := [form for form in _escaped_again(given) if form in text]:
                self.findings.note("arguments-escaped-twice", row, _around, text, shown[:1])
            if row.is_padded and (shown := _nulls_in(text, [given, sample.chat.get("tools")])):
                self.findings.note("null-in-tool", row, _around, text, shown)

    def _loss(self, batch: Batch) -> None:
        is_found = np.ones(len(batch.samples), np.bool_)
        if wanted := self.response_template:
            is_found[:] = False
            is_found[
                np.searchsorted(batch.offsets, places_after(self.encoder.response_ids, batch.ids, batch.offsets)) - 1
            ] = True
            absent = np.flatnonzero(~is_found).tolist()
            self._note(
                "response-template-split", batch, (n for n in absent if wanted in batch.texts[n]), self._in_context
            )
            self._note("response-template-missing", batch, (n for n in absent if wanted not in batch.texts[n]), _ending)
        without_loss = np.flatnonzero(is_found & (batch.loss_counts == 0)).tolist()
        self._note("no-loss", batch, (n for n in without_loss if not batch.samples[n].is_prompt), _ending)

    def _in_context(self, batch: Batch, n: int) -> str:
        text = batch.texts[n]
        wanted = self.response_template or ""
        ids = np.array(self.encoder.encoder.encode(text), np.int32)
        start = text.rfind(wanted)
        ((first, last),) = self.encoder.aligner.token_spans(
            [text], [[(start, start + len(wanted))]], ids, [0, len(ids)]
        )
        alone = self.encoder.response_ids
        within = ids[first:last].tolist()
        return f"alone {self._spelled(alone)} {alone}, in context {self._spelled(within)} {within}"

    def _cuts(self, batch: Batch) -> None:
        if not (limit := self.max_length) or not (is_cut := batch.lengths > limit).any():
            return

        def example(batch: Batch, n: int) -> str:
            ids = batch.ids_of(n)
            bytes_of = self.encoder.encoder.joined_bytes
            kept, lost = (bytes_of(part[-_CONTEXT:]).decode(errors="ignore") for part in (ids[:limit], ids[limit:]))
            gap = "…" if len(lost) > _CONTEXT else ""
            return f"{len(ids):,} tokens; keeps …{quoted(kept[-_CONTEXT:])}, loses {gap}{quoted(lost[-_CONTEXT:])}"

        is_stop = np.isin(batch.ids, [*self.stop_ids]) & (batch.loss | np.roll(batch.loss, 1))
        loses_stop = batch.counts_of(is_stop) > batch.counts_of(is_stop, limit)
        loses_answer = (batch.loss_counts > 0) & (batch.counts_of(batch.loss, limit) == 0)
        for rule, flags in (("row-cut", is_cut), ("stop-token-cut-off", loses_stop), ("answer-cut-off", loses_answer)):
            self._note(rule, batch, np.flatnonzero(flags), example)

    @cached_property
    def _special_tokens(self) -> list[str]:
        added = self.encoder.encoder.tokenizer.added_tokens
        return [t.token for t in added if t.special and t.token.strip() and not _PART_OF_A_MESSAGE.search(t.token)]

    def _specials(self, batch: Batch) -> None:
        """Record the rows that have the text of a special token inside a chat message.

        Plain texts are not searched, since one may be a chat that was rendered beforehand.
        """
        said = [" | ".join(sample.texts()) if sample.chat else "" for sample in batch.samples]
        self._note_words("special-token-in-message", batch, said, self._special_tokens)

    def _note_words(self, rule: str, batch: Batch, texts: Sequence[str], words: Sequence[str]) -> None:
        found = holding(texts, words).tolist()
        held = [word for word in words if any(word in texts[n] for n in found[:50])]
        self._note(rule, batch, found, lambda _, n: _around(texts[n], held))
        self.findings.name(rule, [*map(quoted, held[:50])])

    def _double_bos(self, batch: Batch) -> None:
        if self.bos_id is not None:
            is_doubled = batch.counts_of(batch.ids == self.bos_id, 2) == 2
            self._note("double-bos", batch, np.flatnonzero(is_doubled), self._at_first, batch.ids == self.bos_id)

    @cached_property
    def _losses(self) -> Losses:
        return Losses(self.encoder.encoder)

    def _lost(self, batch: Batch) -> None:
        characters = characters_in(batch.texts)
        try:
            dropped = self._losses.having("dropped", characters)
            spaces = self._losses.squeezed(filter(str.isspace, characters))
        except CannotEncodeError:  # a tokenizer that raises on unknown text would have raised on these rows
            return
        self._note_words("text-lost", batch, batch.texts, dropped)
        self._note_words("spaces-squeezed", batch, batch.texts, [a + b for a in spaces for b in spaces])

    def _ids(self, batch: Batch) -> None:
        unknown = self._losses.unknown_id
        if unknown is not None and unknown != self.bos_id and unknown not in self.stop_ids:
            self._note_ids("unknown-token", batch, batch.ids == unknown)
        if self.untrained:
            is_untrained = np.isin(batch.ids, [*self.untrained])
            self._note_ids("untrained-token", batch, is_untrained)
            used = np.unique(batch.ids[is_untrained]).tolist()
            self.findings.name("untrained-token", [f"{quoted(self.untrained[each])} ({each})" for each in used])

    def _against_file(self, batch: Batch) -> None:
        if self.of_file is None:
            return
        own = self.of_file.tokenizer
        built = self.encoder.encoder.tokenizer
        before, after = self.encoder.bos_and_eos
        wanted = self.of_file.encode_batch(batch.texts)
        for n, text in enumerate(batch.texts):
            ids = batch.ids[batch.offsets[n] : batch.offsets[n + 1]]
            if batch.samples[n].chat is None:
                ids = ids[len(before) : len(ids) - len(after)]
            if not np.array_equal(ids, meant := wanted[n].values.to_numpy()):
                found = Difference(text, meant.tolist(), ids.tolist())
                self.findings.note("class-contradicts-file", batch.rows[n], contrast, found, own, built)

    def _note_ids(self, rule: str, batch: Batch, flags: Flags) -> None:
        self._note(rule, batch, np.flatnonzero(batch.counts_of(flags)) if flags.any() else (), self._at_first, flags)

    def _at_first(self, batch: Batch, n: int, flags: Flags) -> str:
        first = int(flags[batch.offsets[n] : batch.offsets[n + 1]].argmax())
        return self._spelled(batch.ids_of(n)[max(0, first - _TOKENS_SHOWN // 2) : first + _TOKENS_SHOWN // 2 + 1])

    def _spelled(self, ids: Sequence[int]) -> str:
        return " ".join(map(quoted, spelled(self.encoder.encoder.tokenizer, ids)[1]))


def _messages(batch: Batch, n: int) -> list[dict[str, Any]]:
    return list((batch.samples[n].chat or {})["messages"])


def _ending(batch: Batch, n: int) -> str:
    text = batch.texts[n]
    return ("…" if len(text) > 3 * _CONTEXT else "") + quoted(text[-3 * _CONTEXT :], 3 * _CONTEXT)


def _around(text: str, words: Sequence[str]) -> str:
    start, word = min((text.find(word), word) for word in words if word in text)
    first = max(0, start - _CONTEXT)
    return ("…" if first else "") + quoted(text[first:], start - first + len(word) + _CONTEXT)


def _escaped_again(arguments: list[Any]) -> list[str]:
    """Return the ways in which a template may quote those of a chat's `arguments` that are JSON text already."""
    texts = [each for each in arguments if isinstance(each, str) and '"' in each]
    return [json.dumps(text, ensure_ascii=is_ascii) for text in texts for is_ascii in (False, True)]


def _nulls_in(text: str, values: list[Any]) -> list[str]:
    """Return the places where the rendered `text` shows a key that is null in `values`. A null default may be meant."""
    keys = [key for key in _NULL_KEY.findall(json.dumps(values, ensure_ascii=False)) if key != "default"]
    return [form for key in keys for form in (f'"{key}": null', f"{key}>\nNone") if form in text]
