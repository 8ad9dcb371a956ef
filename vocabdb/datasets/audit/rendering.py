"""The rendering of training samples into the texts that transformers would encode, with the spans that carry loss."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import cached_property
from itertools import groupby

from cachetools import LRUCache

from vocabdb.chat.rendering import Mode, Rendering
from vocabdb.chat.stops import closing_markers
from vocabdb.chat.templates import conversation_of, role_tokens
from vocabdb.datasets.audit.answers import Turns
from vocabdb.datasets.audit.stencils import Blank, Rendered, Stencil, blank_of, slotted
from vocabdb.datasets.shapes import Sample
from vocabdb.errors import CannotEncodeError
from vocabdb.loaders.emulation import render_chats, template_for
from vocabdb.loaders.protocol import Loaded
from vocabdb.process.pool import usable_cores

_SEEN_BEFORE_A_STENCIL = 3
_CHATS_A_REQUEST = 100
_KEPT = 2000
_NO_TEMPLATE = (
    "{} has no chat template, and the data holds chats; name the model whose template you will train with, "
    "or put that template into the folder as chat_template.jinja"
)


class Renderer:
    """The renderer that applies a model's chat template to a data set's samples, and finds the spans that carry loss.

    `has_blocks` becomes True once a loss mask comes from `{% generation %}` blocks, and not from a search for the
    answers.
    """

    def __init__(self, loaded: Loaded) -> None:
        self._model, self._release, self._now = loaded.model, loaded.loader.version, datetime.now()
        self._seen: LRUCache[int, int] = LRUCache(_KEPT * 10)
        self._stencils: LRUCache[object, Stencil | None] = LRUCache(_KEPT)
        self._eos = role_tokens(loaded.model.model_files).get("eos_token", "")
        self.has_blocks = False

    @cached_property
    def turns(self) -> Turns:
        plain = conversation_of(self._model.model_files)
        return Turns.of(plain, closing_markers(plain, self._model.tokenizer)) if plain else Turns("", ())

    def render(self, samples: Sequence[Sample]) -> list[Rendered]:
        blanks = {n: blank_of(sample) for n, sample in enumerate(samples) if sample.chat is not None}
        if blanks and not self._model.model_files.templates:
            raise CannotEncodeError(_NO_TEMPLATE.format(self._model.name))
        self._cut_stencils(samples, blanks)
        found = [self._filled(blanks[n]) if n in blanks else self._plain(sample) for n, sample in enumerate(samples)]
        left = [sample for sample, each in zip(samples, found, strict=True) if each is None]
        rest = map(self._read, left, self._in_sandbox(left, "rows"))
        return [each or next(rest) for each in found]

    def _filled(self, blank: Blank) -> Rendered | None:
        stencil = self._stencils.get(blank.key)
        return stencil.filled(blank.texts) if stencil else None

    def _cut_stencils(self, samples: Sequence[Sample], blanks: dict[int, Blank]) -> None:
        due = {}
        for n, blank in blanks.items():
            if blank.key not in self._stencils:
                seen = self._seen[hash(blank.key)] = self._seen.get(hash(blank.key), 0) + 1
                if seen >= _SEEN_BEFORE_A_STENCIL:
                    self._stencils[blank.key] = None
                    due[n] = slotted(samples[n], blank)
        cut = {n: sample for n, sample in due.items() if sample}
        for (n, sample), found in zip(cut.items(), self._in_sandbox([*cut.values()], "slots"), strict=True):
            if found.sought is not None:
                self._stencils[blanks[n].key] = Stencil.of(
                    self._read(sample, found), found.sought, len(blanks[n].texts)
                )

    def _in_sandbox(self, samples: Sequence[Sample], mode: Mode) -> list[Rendering]:
        """Run the chat template on `samples` in sandboxes, on all cores, and return the results in order.

        The samples are grouped by template, because a model may have a separate one for tools and a request to a
        sandbox takes only one.
        """
        files, chats = self._model.model_files, [sample.chat or {} for sample in samples]
        names = [getattr(template_for(files, chat), "name", "") for chat in chats]
        order = sorted(range(len(chats)), key=names.__getitem__)
        runs = [[*run] for _, run in groupby(order, names.__getitem__)]
        requests = [run[n : n + _CHATS_A_REQUEST] for run in runs for n in range(0, len(run), _CHATS_A_REQUEST)]
        with ThreadPoolExecutor(usable_cores()) as pool:
            answers = pool.map(
                lambda some: render_chats(files, [chats[n] for n in some], self._now, self._release, mode), requests
            )
            found = dict(zip(order, (each for answer in answers for each in answer), strict=True))
        return [found[n] for n in range(len(chats))]

    def _read(self, sample: Sample, found: Rendering) -> Rendered:
        if found.fault == "syntax":
            raise CannotEncodeError(
                f"{self._model.name}: its template does not parse ({found.in_words}); see `vocabdb check`"
            )
        if found.fault:
            return Rendered(
                fault=found.message + (f" (line {found.line} of the template)" if found.line else ""),
                is_ours=found.fault in ("unrendered", "endless"),
            )
        assert sample.chat is not None
        answers, dropped = self.turns.located(sample.chat["messages"], found.text)
        spans = [span for position, span in answers.items() if position >= sample.start]
        if found.mask:
            self.has_blocks = True
            prompt_end = max((end for position, (_, end) in answers.items() if position < sample.start), default=0)
            spans = [(start, end) for start, end in found.mask if start >= prompt_end]
        return Rendered(found.text, spans, dropped)

    def _plain(self, sample: Sample) -> Rendered:
        """Return a plain text as trl's SFTTrainer has it: with the EOS appended, unless it already ends in one."""
        if sample.is_prompt:
            return Rendered(sample.text)
        text = sample.text if sample.text[sample.start :].endswith(self._eos) else sample.text + self._eos
        return Rendered(text, [(sample.start, len(text))])
