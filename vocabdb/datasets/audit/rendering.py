"""The rendering of training samples into the texts that transformers would encode, with the spans that carry loss."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import cached_property
from itertools import chain, groupby

import msgspec

from vocabdb.chat.rendering import Chat, Rendering
from vocabdb.chat.templates import closing_markers, conversation_of, role_tokens
from vocabdb.datasets.audit.answers import Turns, marked
from vocabdb.datasets.shapes import Sample
from vocabdb.encode.alignment import Span
from vocabdb.errors import CannotEncodeError
from vocabdb.loaders.emulation import render_chats, template_for
from vocabdb.loaders.protocol import Loaded
from vocabdb.process.pool import usable_cores

_CHATS_A_REQUEST = 100
_NO_TEMPLATE = (
    "{} has no chat template, and the data holds chats; name the model whose template you will train with, "
    "or put that template into the folder as chat_template.jinja"
)


class Rendered(msgspec.Struct):
    """A training sample rendered as `text`, with the character `spans` that carry loss.

    `dropped` has the indexes of the messages that the chat template left out. If rendering failed, `fault` says why and
    there is no text; `is_ours` then means that vocabdb's renderer could not follow the template.
    """

    text: str = ""
    spans: list[Span] = []
    dropped: list[int] = []
    fault: str = ""
    is_ours: bool = False


class Renderer:
    """The renderer that applies a model's chat template to a data set's samples, and finds the spans that carry loss.

    `has_blocks` becomes True once a loss mask comes from `{% generation %}` blocks, and not from a search for the
    answers.
    """

    def __init__(self, loaded: Loaded) -> None:
        self._model = loaded.model
        self._release = loaded.loader.version
        self._now = datetime.now()
        self._eos = role_tokens(loaded.model.model_files).get("eos_token", "")
        self.has_blocks = False

    @cached_property
    def turns(self) -> Turns:
        plain = conversation_of(self._model.model_files)
        return Turns.of(plain, closing_markers(plain, self._model.tokenizer)) if plain else Turns("", ())

    def render(self, samples: Sequence[Sample]) -> list[Rendered]:
        chats = [sample.chat for sample in samples if sample.chat is not None]
        if chats and not self._model.model_files.templates:
            raise CannotEncodeError(_NO_TEMPLATE.format(self._model.name))
        found = self._in_sandbox([*chats, *map(marked, chats)])
        pairs = zip(found[: len(chats)], found[len(chats) :], strict=True)
        return [self._plain(sample) if sample.chat is None else self._read(sample, *next(pairs)) for sample in samples]

    def _in_sandbox(self, chats: Sequence[Chat]) -> list[Rendering]:
        """Run the chat template on `chats` in sandboxes, on all cores, and return the results in order.

        The chats are grouped by template, because a model may have a separate one for tools and a request to a
        sandbox takes only one.
        """
        files = self._model.model_files
        names = [getattr(template_for(files, chat), "name", "") for chat in chats]
        order = sorted(range(len(chats)), key=names.__getitem__)
        runs = [[*run] for _, run in groupby(order, names.__getitem__)]
        requests = [run[n : n + _CHATS_A_REQUEST] for run in runs for n in range(0, len(run), _CHATS_A_REQUEST)]

        def answer(request: list[int]) -> list[Rendering]:
            return render_chats(files, [chats[n] for n in request], self._now, self._release, is_cached=False)

        with ThreadPoolExecutor(usable_cores()) as pool:
            found = dict(zip(order, chain.from_iterable(pool.map(answer, requests)), strict=True))
        return [found[n] for n in range(len(chats))]

    def _read(self, sample: Sample, found: Rendering, with_marks: Rendering) -> Rendered:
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
        answers, dropped = self.turns.located(sample.chat["messages"], found.text, with_marks.text)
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
