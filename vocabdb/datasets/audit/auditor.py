"""The main loop of `audit`, which renders, encodes, checks and counts a data set's rows in batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from vocabdb.chat.templates import role_tokens, tokens_named
from vocabdb.check.findings import Scope, Unexamined
from vocabdb.datasets.audit.batch import Batch, BatchEncoder
from vocabdb.datasets.audit.checks import Checks, Findings
from vocabdb.datasets.audit.rendering import Renderer
from vocabdb.datasets.audit.results import Audit
from vocabdb.datasets.audit.tally import Tally
from vocabdb.datasets.files import DataFile
from vocabdb.datasets.rows import Row, batches_of, of_content, rows_of
from vocabdb.datasets.selection import data_sets
from vocabdb.datasets.shapes import Sample, Shapes
from vocabdb.encode.behaviour import behaviour_key
from vocabdb.encode.bulk import bulk_encoder
from vocabdb.encode.engines import Encoder
from vocabdb.encode.spelled import spelled
from vocabdb.errors import CannotEncodeError, UsageError
from vocabdb.inspect.prompt import Prompt
from vocabdb.loaders.default import load_default
from vocabdb.loaders.emulation import Emulated, template_for
from vocabdb.loaders.protocol import Loader, Refused
from vocabdb.loaders.transformers.emulated import PINNED
from vocabdb.progress import Progress
from vocabdb.text import counted, listed, quoted
from vocabdb.weights.results import SPARE_NAME
from vocabdb_ingest import Model

_GZIP_RATIO = 3
_MEDIA_COLUMNS = {"image", "images", "video", "videos", "audio", "audios"}


@dataclass(frozen=True)
class Training:
    """The trainer's settings that an audit assumes. `columns` maps a field such as "prompt" to the user's column."""

    max_length: int | None = None
    response_template: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.max_length is not None and self.max_length < 1:
            raise UsageError("--max-length is a number of tokens, at least 1")
        if self.response_template == "":
            raise UsageError("--response-template is empty; give the text that opens an answer")


def loaded_for_training(model: Model, loader: Loader | None, notify: Callable[[str], None]) -> Emulated:
    """Load the tokenizer of `model` as the transformers release `loader` would, by default the newest.

    With no `loader`, the tokenizer is taken as its files state it if the newest release refuses the model or cannot be
    predicted, or if the user named one file of the model.
    """
    if loader and loader.name != "transformers":
        raise UsageError(
            f"{loader} trains nothing; name a release of transformers, as in --for {PINNED[0].requirement}"
        )
    found = loader.load(model).require(model) if loader else PINNED[-1].load(model) if model.file is None else None
    if isinstance(found, Refused) and found.cause and found.cause.kind != "unclaimed":
        notify(f"{found.loader} refuses {model.name}, so the ids are the file's; `vocabdb check` says why")
    return found if isinstance(found, Emulated) else load_default(model)


class Auditor:
    """The audit of some data files for one model: it renders, encodes, checks and counts their rows."""

    def __init__(self, files: Sequence[DataFile], loaded: Emulated, training: Training) -> None:
        self._loaded = loaded
        self._model = loaded.model
        self._training = training
        self._shapes = Shapes(training.columns, bool(self._model.model_files.templates))
        self._files, self._left_out = data_sets(files, self._shapes)
        self._has_media = False
        self._renderer = Renderer(loaded)
        self._encoder: BatchEncoder | None = None
        self._findings = Findings()

    def audit(self, untrained: dict[int, str] | None, ignored: set[str], progress: Progress | None) -> Audit:
        """Check and count every row of the data set, and return the report.

        `untrained` maps ids to the tokens that look untrained, and is None if no weights were read.
        """
        tally = Tally(self._loaded.built)
        checks = None
        has_chats = False
        size = sum(file.path.stat().st_size for file in self._files)
        for rows in batches_of(rows_of(self._files, self._shapes)):
            batch = self._encoded(rows, size * (_GZIP_RATIO if self._files[0].is_gzip else 1))
            checks = checks or self._checks(batch, untrained or {})
            checks.run(batch)
            self._note_quirks(rows)
            tally.add(rows, batch)
            has_chats = has_chats or any(sample.chat for sample in batch.samples)
            if progress:
                progress(min(rows[-1].read, size), size, rows[-1].file)
        if not tally.first_rows:
            raise UsageError(f"{listed([file.name for file in self._files])} holds no rows; check the path")
        self._note_unused(tally)
        self._findings.name("column-not-read", [*map(quoted, of_content(self._shapes.unread))])
        return self._result(tally, ignored, has_chats, self._scope(untrained is not None, {*tally.shapes}))

    def row(self, number: int) -> list[Prompt]:
        """Return the training sequences of the row `number`, counted from 1, each with its tokens and its loss mask."""
        row = next((row for row in rows_of(self._files, self._shapes) if row.number == number), None)
        if row is None:
            raise UsageError(f"the data has no row {number:,}; rows count from 1")
        batch = self._encoded([row], 0)
        for found in self._findings.all(set()):
            raise CannotEncodeError(f"row {number:,} ({found.place}) has no tokens: {found.example}")
        return [self._prompt(batch, n) for n in range(len(batch.samples))]

    def _prompt(self, batch: Batch, n: int) -> Prompt:
        ids = batch.ids_of(n)
        chat = batch.samples[n].chat
        limit = self._training.max_length
        tokens, values, kinds = spelled(self._loaded.built, ids)
        template = chat and template_for(self._model.model_files, chat)
        return Prompt(
            self._model.name,
            template.file if template else "",
            batch.texts[n],
            len(ids),
            ids,
            tokens,
            values,
            notes=[f"The last {counted(len(ids) - limit, 'token')} would be cut."]
            if limit and limit < len(ids)
            else [],
            kinds=kinds,
            mask=[] if self._training.response_template else batch.rendered[n].spans,
            masked=np.flatnonzero(batch.loss[batch.offsets[n] : batch.offsets[n + 1]]).tolist(),
        )

    def _encoded(self, rows: Sequence[Row], size: int) -> Batch:
        """Render and encode a batch of rows. Those that do not render are recorded as findings, and left out.

        The first batch also builds the encoder, which is verified on that batch's texts.
        """
        owners, samples = [row for row in rows for _ in row.samples], [each for row in rows for each in row.samples]
        rendered = self._renderer.render(samples)
        for row in (row for row in rows if row.problem):
            self._findings.note("bad-row", row, str, row.problem)
        for row, each in ((row, each) for row, each in zip(owners, rendered, strict=True) if each.fault):
            self._findings.note("row-not-rendered" if each.is_ours else "template-refuses-row", row, str, each.fault)
        kept = [n for n, each in enumerate(rendered) if not each.fault]
        try:
            self._encoder = self._encoder or self._encoder_for([rendered[n].text for n in kept], size)
            return self._encoder.encode(
                [owners[n] for n in kept], [samples[n] for n in kept], [rendered[n] for n in kept]
            )
        except CannotEncodeError as error:
            where = f"rows {rows[0].number:,} to {rows[-1].number:,}"
            raise CannotEncodeError(
                f"{self._model.name} cannot encode {where}: {error}; see `vocabdb check`"
            ) from error

    def _encoder_for(self, texts: Sequence[str], size: int) -> BatchEncoder:
        wanted = self._training.response_template
        encoder = BatchEncoder(bulk_encoder(self._loaded.built, texts, size), self._loaded.bos_and_eos(), wanted)
        if wanted and not encoder.response_ids:
            raise UsageError(f"--response-template {quoted(wanted)} has no tokens; give the text that opens an answer")
        return encoder

    def _checks(self, batch: Batch, untrained: dict[int, str]) -> Checks:
        assert self._encoder
        tokenizer = self._loaded.built
        roles = role_tokens(self._model.model_files)
        training = self._training
        closers = tokens_named(self._renderer.turns.closers, self._model.tokenizer)
        stops = {*(token.id for token in closers), *tokenizer.ids_of([roles.get("eos_token", "")]).values()}
        bos = next(iter(self._loaded.bos_and_eos()[0]), tokenizer.id_of(roles.get("bos_token", "")))
        return Checks(
            self._findings,
            self._encoder,
            training.max_length,
            training.response_template,
            stops,
            bos,
            untrained,
            self._of_file(batch),
        )

    def _of_file(self, batch: Batch) -> Encoder | None:
        """Return the encoder of the vocabulary file, unless it is sure to give the ids that the class gives."""
        own = self._model.tokenizer
        if own.settings.cannot_encode or not self._loaded.loader.version:
            return None
        if behaviour_key(own) == behaviour_key(self._loaded.built):
            return None
        return bulk_encoder(own, batch.texts, sum(file.path.stat().st_size for file in self._files))

    def _note_quirks(self, rows: Sequence[Row]) -> None:
        for row in rows:
            for rule in row.quirks:
                self._findings.note(rule, row, "it has the format {}".format, row.shape)
        has_column = not _MEDIA_COLUMNS.isdisjoint(self._shapes.unread)
        self._has_media = self._has_media or has_column or any(_has_media(each) for row in rows for each in row.samples)

    def _note_unused(self, tally: Tally) -> None:
        """Record a finding for added tokens that no row uses, except reserved ones and those with a role (EOS)."""
        roles = {claim.id for claim in self._model.model_files.claims}
        added = (
            each for each in reversed(self._loaded.built.added_tokens) if not each.in_model and each.id not in roles
        )
        unused = (each.token for each in added if not tally.by_id[each.id] and not SPARE_NAME.fullmatch(each.token))
        self._findings.name("added-token-unused", [*map(quoted, unused)])

    def _result(self, tally: Tally, ignored: set[str], has_chats: bool, scope: Scope) -> Audit:
        findings = self._findings.all(ignored)
        tokens = int(tally.by_id.sum())
        limit = self._training.max_length
        per_row = tally.per_row(findings)
        return Audit(
            model=self._model.name,
            rows=len(per_row),
            tokens=tokens,
            longest=max(tally.by_length, default=0),
            is_lower_bound=self._has_media,
            findings=findings,
            sequences=tally.by_length.total(),
            percentiles=tally.percentiles(),
            histogram=tally.histogram(),
            loss_tokens=tally.loss_tokens,
            loss_share=round(tally.loss_tokens / tokens, 4) if tokens else None,
            loss_on=self._loss_on(has_chats, {*tally.shapes}),
            max_length=limit,
            cut_tokens=tally.tokens_past(limit),
            shapes=dict(tally.shapes.most_common()),
            files=tally.first_rows,
            scope=scope,
            per_row=per_row,
            token_counts=tally.token_counts(),
        )

    def _loss_on(self, has_chats: bool, shapes: set[str]) -> str:
        if self._training.response_template:
            return "all that follows the last response template"
        if has_chats:
            return "the template's generation blocks" if self._renderer.has_blocks else "each answer and its stop token"
        return "the whole text" if shapes <= {"text"} else "all but the prompt"

    def _scope(self, has_weights: bool, shapes: set[str]) -> Scope:
        parts = [*self._examined(has_weights, shapes)]
        return Scope(
            tuple(each for each in parts if isinstance(each, str)),
            tuple(each for each in parts if isinstance(each, Unexamined)),
        )

    def _examined(self, has_weights: bool, shapes: set[str]) -> Iterator[str | Unexamined]:
        loader = self._loaded.loader
        yield f"each row, as {loader} encodes it" if loader.version else "each row, by the tokenizer's own files"
        if not shapes.isdisjoint(("messages", "conversations")) and not self._training.response_template:
            yield "the loss mask of trl's assistant_only_loss (by default, trl trains on every token)"
        if self._left_out:
            yield Unexamined(f"{listed(self._left_out, 5)}, taken for no rows", "name it")
        if unread := [*map(quoted, self._shapes.unread)]:
            yield Unexamined(f"the column{'s' if unread[1:] else ''} {listed(unread)}", "--column")
        limit = self._training.max_length
        if self._has_media:
            yield Unexamined("truncation, and the tokens of images and sound", "the model's processor makes them")
        else:
            unset = Unexamined("truncation, which trl does at 1,024 by default", "--max-length")
            yield f"truncation at {counted(limit, 'token')}" if limit else unset
        yield "the weights' rows" if has_weights else Unexamined("untrained tokens", "--weights")
        yield Unexamined("the model's own faults", "vocabdb check --use training")


def _has_media(sample: Sample) -> bool:
    """Return whether a message of `sample` has a part that is no text, such as an image."""
    for message in sample.chat["messages"] if sample.chat else ():
        content = message.get("content")
        if isinstance(content, list) and any(isinstance(part, dict) and part.get("text") is None for part in content):
            return True
    return False
