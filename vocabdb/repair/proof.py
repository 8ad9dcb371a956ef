"""The final verification of `fix`: the repaired files must give the intended ids in the programs that read them.

Edits to a template are first tested only in vocabdb's renderer.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import islice
from pathlib import Path

import pyarrow.compute as pc

from vocabdb.behaviour.compare import between, compare_ids
from vocabdb.behaviour.witnesses import texts_of
from vocabdb.chat.matrix import Cell
from vocabdb.chat.rendering import Rendering
from vocabdb.chat.templates import studied, template_named
from vocabdb.check.findings import Finding
from vocabdb.edits.draft import Draft
from vocabdb.encode.behaviour import Difference
from vocabdb.encode.engines import build_excerpt
from vocabdb.encode.spelled import spelled
from vocabdb.errors import CannotEncodeError
from vocabdb.inspect.prompt import masked_positions
from vocabdb.loaders.default import DefaultLoader, references
from vocabdb.loaders.emulation import TEMPLATE, render_chats
from vocabdb.loaders.file import File, OwnLibrary
from vocabdb.loaders.llama_cpp.emulated import tested_build
from vocabdb.loaders.protocol import Loaded, Loader
from vocabdb.loaders.transformers.base import Transformers
from vocabdb.repair.harm import harms
from vocabdb.repair.results import Verdict, failure_of
from vocabdb.repair.trust import Trust
from vocabdb.text import counted, quoted
from vocabdb_data.probes import ORDINARY
from vocabdb_ingest import Model, Tokenizer, drop_ids


@dataclass
class Proof:
    """The verification of a repaired model (`draft`, written to `folder`) against the original (`source`).

    Tokens must keep their ids, and real libraries must encode as intended. With `is_partial` only selected findings
    were repaired, so the result need not match the file named by `--trust`.
    """

    source: Model
    draft: Draft
    trust: Trust
    folder: Path
    is_partial: bool
    _verdict: Verdict = field(default_factory=Verdict)

    @property
    def _copy(self) -> Model:
        return Model(self.source.name, self.draft.model_files, "", folder=self.folder)

    def run(self, named: Sequence[Loader], repaired: Sequence[Finding]) -> Verdict:
        loaders = [loader for loader in named if loader.is_real]
        prove_chats(self.source, self._copy, loaders, self._verdict)
        if self.draft.model_files.tokenizer is None:
            return self._verdict
        self._require_unmoved()
        self._require_markers()
        texts = texts_of(self.draft.model_files)
        try:
            for file, tokenizer in self.draft.vocabularies("tokenizer.json", "sentencepiece").items():
                self._in_library(file, tokenizer, texts)
            self._as_trusted()
        except CannotEncodeError as error:
            self._verdict.failures.append(f"The copy cannot be run: {error}.")
        for loader in loaders:
            self._in_loader(loader, texts)
        if repaired and not self._verdict.failures:
            self._verdict.failures += islice(harms(self.source, self._copy, named, repaired), 1)
        return self._verdict

    @property
    def _trusted(self) -> Tokenizer | None:
        own = (self.draft.vocabularies().get(file) for file in self.trust.files)
        return self.trust.model.model_files.tokenizer if self.trust.model else next(filter(None, own), None)

    def _require_unmoved(self) -> None:
        old = self.source.tokenizer
        new = self.draft.tokenizer
        rows = drop_ids(old.vocabulary.table, old.hidden_ids)
        kept = new.tokens["bytes"].take(pc.index_in(rows["id"], new.tokens["id"]))
        moved = rows.filter(pc.not_equal(rows["bytes"], kept).fill_null(True))
        twins = {token_id for group in old.duplicates for token_id in group.ids}
        held, said = (each.rows_at(moved["id"].to_pylist()) for each in (new, self._trusted or old))
        respelled = old.scheme != new.scheme  # the bytes then change with the pipeline, so compare the spellings
        for row in moved.to_pylist():
            now, wanted = (side.get(row["id"], {}).get("token") for side in (held, said))
            if row["id"] not in twins and now != wanted and not (respelled and now == row["token"]):
                self._verdict.failures.append(f"The token {quoted(row['token'])} would lose its id, {row['id']}.")
                return

    def _require_markers(self) -> None:
        templates = "".join(each.template for each in self.draft.model_files.templates)
        used = [token.token for token in self.source.tokenizer.added_tokens if token.token in templates]
        if lost := [name for name in used if name.strip()[1:] and self.draft.tokenizer.id_of(name) is None]:
            self._verdict.failures.append(f"The template's marker {quoted(lost[0])} would no longer be a token.")

    def _in_library(self, file: str, tokenizer: Tokenizer, texts: Sequence[str]) -> None:
        if tokenizer.settings.id_offset:  # the class, and not the library, gives such a file its ids
            return
        if tokenizer.format == "sentencepiece":  # it leaves control tokens to the class
            names = [token.token for token in tokenizer.layer if token.declared_in != "sentencepiece" and token.token]
            texts = [text for text in texts if not any(name in text for name in names)]
        own = replace(self._copy, file=file).file_alone()
        library = OwnLibrary(tokenizer.format)
        self._verdict.judge(library, compare_ids(File().load(own), library.load(own), texts).differences, tokenizer)

    def _as_trusted(self) -> None:
        """Record a failure if the repaired model encodes ordinary texts differently from what `--trust` names.

        Texts that encode to an added token are skipped, since the trusted file may lack that token.
        """
        trusted = self._trusted
        own = self.draft.tokenizer
        texts = sorted(ORDINARY)
        if trusted is None or self.is_partial or trusted.settings.cannot_encode or own.settings.cannot_encode:
            return
        found = (File() if own.format == "gguf" else DefaultLoader()).load(self._copy).encode(texts)
        wanted = (
            DefaultLoader().load(self.trust.model).encode(texts)
            if self.trust.model
            else build_excerpt(trusted, texts).encode_each(texts)
        )
        added = {token.id for token in own.added_tokens}
        found = [ids if added.isdisjoint(ids) else theirs for ids, theirs in zip(found, wanted, strict=True)]
        if differing := between(texts, wanted, found):
            self._verdict.judge("the copy, compared with what --trust names", differing, own)

    def _in_loader(self, loader: Loader, texts: Sequence[str]) -> None:
        loaded = loader.load(self._copy)
        if not isinstance(loaded, Loaded):
            self._verdict.failures.append(failure_of(loaded, "the copy"))
            return
        meant = references(loaded)
        if loaded.model.tokenizer.format == "gguf" and isinstance(build := tested_build().load(self._copy), Loaded):
            meant.append(build)  # llama.cpp may split by its own approximation of the pattern
        with suppress(CannotEncodeError):  # it loads, and we cannot say which ids it should give
            found = compare_ids(meant[0], loaded, texts, also_right=meant[1:])
            new = self._new(found.differences, loader)
            self._verdict.judge(loader, [*new, *filter(None, [found.bos_and_eos])], loaded.model.tokenizer)

    def _new(self, found: list[Difference], loader: Loader) -> list[Difference]:
        """Return the differences in `found` that count against the repair.

        A difference on an unusual text is excused if `loader` gave that text the same ids before the repair.
        """
        before = loader.load(self.source) if found else None
        if not isinstance(before, Loaded):
            return found
        old = before.encode([each.text for each in found])
        return [each for each, ids in zip(found, old, strict=True) if each.text in ORDINARY or ids != each.other_ids]


def prove_chats(source: Model, copy: Model, loaders: Sequence[Loader], verdict: Verdict) -> None:
    for new in copy.model_files.templates:
        old = template_named(source.model_files, new.name)
        if old is None or old.template == new.template:
            continue
        rendered = [cell for cell in studied(source.model_files, old).cells if not cell.rendering.fault]
        study = studied(copy.model_files, new)
        if rendered and all(_text_of(study.cell(cell.name)) == cell.rendering.text for cell in rendered):
            which = "" if new.name == "default" else f" of {new.name}"
            verdict.confirmed_by.append(
                f"{counted(len(rendered), 'conversation')}{which} with the prompts that they had"
            )
        for loader in (each for each in loaders if isinstance(each, Transformers)):
            for model in (source, copy):
                verdict.failures += [*_mismatches(loader, model, new.name, study.cells)][:1]


def _text_of(cell: Cell | None) -> str | None:
    return cell.rendering.text if cell else None


def _mismatches(loader: Transformers, model: Model, name: str, cells: Sequence[Cell]) -> Iterator[str]:
    """Yield a message for each test chat in `cells` that real transformers renders differently from vocabdb.

    The prompt, whether rendering fails, and the assistant mask are compared. `name` selects the chat template.
    """
    loaded = loader.load(model)
    chats = [cell.chat | {TEMPLATE: name} for cell in cells]
    if not isinstance(loaded, Loaded) or not chats:
        return
    expected = render_chats(model.model_files, chats, datetime.now(), loader.version)
    for cell, ours, theirs in zip(cells, expected, loaded.render(chats), strict=True):
        if (ours.text, bool(ours.fault)) != (theirs.text, bool(theirs.fault)):
            yield f"In {loader}, a chat with {cell.name} does not render as it did in vocabdb. {theirs.message}".strip()
        elif not _has_mask(model, ours, theirs):
            yield f"In {loader}, a chat with {cell.name} gets another assistant mask than it did in vocabdb."


def _has_mask(model: Model, ours: Rendering, theirs: Rendering) -> bool:
    if not (ours.mask and theirs.ids):
        return True
    return masked_positions(ours, *spelled(model.tokenizer, theirs.ids)[1:]) == theirs.masked
