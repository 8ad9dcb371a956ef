"""The `convert` command: write a tokenizer in another format, and keep the result only if it gives the same ids."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from vocabdb.behaviour.compare import between, compare_ids
from vocabdb.behaviour.examples import clearest, contrast, shortened_by
from vocabdb.chat.templates import conversation_of
from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding
from vocabdb.check.running import choose_rules, run_rules
from vocabdb.edits.draft import Draft
from vocabdb.edits.writers import InexpressibleError
from vocabdb.encode.behaviour import Difference
from vocabdb.encode.probes import texts_around
from vocabdb.errors import CannotEncodeError, UsageError, suggestion
from vocabdb.loaders.default import default_stops
from vocabdb.loaders.emulation import Emulated
from vocabdb.loaders.file import LIBRARY_OF, File, OwnLibrary
from vocabdb.loaders.llama_cpp.emulated import tested_build
from vocabdb.loaders.llama_cpp.vocabulary import with_stand_in
from vocabdb.loaders.protocol import Loaded, Loader
from vocabdb.repair.destination import deliver, holding, on_trial, require_free
from vocabdb.repair.neighbours import require_harmless
from vocabdb.repair.original import loaded_by_releases, mismatch, original_of
from vocabdb.repair.outputs import WRITERS, Files
from vocabdb.repair.results import Converted, Loss, Verdict, failure_of, require_readers_of_files
from vocabdb.text import listed, quoted
from vocabdb_data.probes import PROBES
from vocabdb_ingest import LayerToken, Model, ModelFiles, Tokenizer

_ALONE = 5000  # tokens whose texts are tried by themselves; every token is tried among others
_IN_A_TEXT = 8
_ALLOW_LOSS = " --allow-loss writes the file anyway, and lists the texts that get other ids."
_MARKER = re.compile(r"<.+>|\[.+\]")


def convert(
    model: Model, format: str, into: Path, library: Loader | None, loaders: Sequence[Loader], allow_loss: bool
) -> Converted:
    if format not in WRITERS:
        raise UsageError(
            f"cannot convert to {format}.{suggestion(format, WRITERS) or f' Choose {listed([*WRITERS], 4)}.'}"
        )
    require_readers_of_files(loaders)
    result = Converted(model.name, format, str(into))
    way_out = ""
    try:
        original = original_of(model, library)
        file = model.model_files.primary.name
        if original.name != file:
            way_out = f" The source is {original.name}; to keep the ids of {file} itself, name it as the target."
        conversion = _Conversion(original.model_files, original.tokenizer, format, loaders, allow_loss)
        attempt = conversion.best(into)
    except InexpressibleError as error:
        return replace(result, refusal=f"{error}{way_out}")
    except CannotEncodeError as error:
        return replace(result, refusal=f"The source cannot be encoded exactly, so nothing could be verified: {error}.")
    files = attempt.files
    require_harmless(into, Draft(files))
    deliver(into, {name: holding(content, _mode_of(model)) for name, content in files.items()}, model.folder)
    losses = [
        Loss(each.text, each.ids, each.other_ids) for each in sorted(attempt.losses, key=lambda each: len(each.text))
    ]
    result = replace(result, files=list(files), confirmed_by=attempt.confirmed_by, texts=len(conversion.texts))
    return replace(result, ids_of=original.name, notes=[*original.notes, *attempt.notes], losses=losses)


def _mode_of(model: Model) -> int | None:
    files = model.source.files if model.source else ()
    return next(
        (file.mode & 0o666 for file in files if file.name == model.model_files.primary.name and file.mode), None
    )


@dataclass
class _Attempt(Verdict):
    """One candidate set of converted files, with the outcome of its verification.

    `losses` are the texts whose ids differ from the source's; it is filled only under `--allow-loss`.
    """

    files: Files = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    losses: list[Difference] = field(default_factory=list)
    is_only_inexact: bool = False  # its only failure is that some texts get other ids


@dataclass
class _Conversion:
    model_files: ModelFiles
    source: Tokenizer
    format: str
    loaders: Sequence[Loader]
    allows_loss: bool

    @cached_property
    def _meant(self) -> Emulated:
        loaded = Emulated(File(), Model("", self.model_files, ""), self.source)
        loaded.warm_up()
        return loaded

    @cached_property
    def texts(self) -> list[str]:
        """The test texts that the source and the converted tokenizer must encode to the same ids.

        No text contains a control token such as `<s>`, since formats differ in whether the library or its caller
        matches those.
        """
        table = self.source.vocabulary.table
        words = table.filter(pc.field("kind") == "normal")["text"].drop_null().to_pylist()
        words += [token.bytes.decode() for token in self.source.layer if token.declared_in == "sentencepiece"]
        random.Random(0).shuffle(words)
        joined = ("".join(words[start : start + _IN_A_TEXT]) for start in range(0, len(words), _IN_A_TEXT))
        runs = (f"a{letter * count}b" for letter in " \n\t-0" for count in (2, 3, 5, 9, 17, 40))
        texts = pa.array(list(dict.fromkeys([*PROBES.values(), *runs, *words[:_ALONE], *joined])), pa.string())
        controls = [token.token for token in self.source.layer if self._is_control(token)]
        if controls:
            texts = texts.filter(pc.invert(pc.match_substring_regex(texts, "|".join(map(_literal, controls)))))
        return list(texts.to_pylist())

    def _is_control(self, token: LayerToken) -> bool:
        """Return whether the target format treats `token` as a control token, to be kept out of the test texts.

        For a GGUF this includes user-defined pieces shaped like `<x>` or `[x]`, which llama.cpp cuts out of the text as
        it does control tokens.
        """
        is_marker = self.format == "gguf" and token.declared_in == "sentencepiece" and _MARKER.fullmatch(token.token)
        return bool(token.token and (token.kind in ("special", "unknown") or is_marker))

    @cached_property
    def _wanted(self) -> list[list[int]]:
        return self._meant.encode(self.texts)

    def best(self, into: Path) -> _Attempt:
        """Return the first candidate conversion that gives exactly the source's ids.

        Under `--allow-loss`, fall back on the candidate that differs on the fewest texts. Raise InexpressibleError if
        no candidate passes.
        """
        if self.source.settings.cannot_encode:
            raise CannotEncodeError(self.source.settings.cannot_encode)
        attempts = []
        for files in self._ways():
            require_free(into, files)
            attempts.append(self._verify(files))
            if not (attempts[-1].failures or attempts[-1].losses):
                return attempts[-1]
        if lossy := [attempt for attempt in attempts if not attempt.failures]:
            return min(lossy, key=lambda attempt: len(attempt.losses))
        hint = _ALLOW_LOSS if attempts[0].is_only_inexact else ""
        raise InexpressibleError(f"As {self.format} it would not be exact. {attempts[0].failures[0]}{hint}")

    def _ways(self) -> Iterator[Files]:
        """Yield each candidate set of files that represents the source tokenizer in the target format.

        Under `--allow-loss`, a normalizer that the format cannot express is dropped, which changes the ids of some
        texts.
        """
        write = partial(WRITERS[self.format], self.model_files)
        try:
            yield from write(self.source)
        except InexpressibleError as error:
            plain = replace(self.source, pipeline=self.source.pipeline.replacing(normalizer=None), charsmaps={})
            try:
                ways = list(write(plain))
            except InexpressibleError:
                raise error from None
            if not self.allows_loss:
                raise InexpressibleError(f"{error}{_ALLOW_LOSS}") from None
            yield from ways

    def _verify(self, files: Files) -> _Attempt:
        written = Draft(files).model_files
        attempt = _Attempt(files=files)
        if written.tokenizer is None:
            return _Attempt(failures=[f"The file cannot be read back: {written.problems[:1]}."])
        attempt.failures += self._lost_tokens(written.tokenizer)
        try:
            with on_trial({file: holding(content) for file, content in files.items()}) as folder:
                self._compare_ids(Model("", written, "", folder=folder), attempt)
        except CannotEncodeError as error:
            attempt.failures.append(f"It cannot be run: {error}.")
        if not attempt.failures:
            self._in_transformers(written, attempt)
        findings = () if attempt.failures else run_rules(RuleContext(written), choose_rules()).findings
        attempt.failures += [found.message for found in findings if found.severity == "error"]
        attempt.notes += [*_warnings_on_loading(findings), *self._lost_stops(written)]
        if written.tokenizer.format == "sentencepiece" and not written.config.tokenizer_class:
            attempt.notes.append(
                "No class of transformers reads this model as it stands; for that, convert to tokenizer.json."
            )
        return attempt

    def _lost_stops(self, written: ModelFiles) -> list[str]:
        before, after = (default_stops(Model("", files, ""))[0] for files in (self.model_files, written))
        lost = [str(i) for i in before.ids or () if after.ids is not None and i not in after.ids]
        return (
            [f"{after.loader} will not stop at {listed(lost)}: the format has no room for more stop ids."]
            if lost
            else []
        )

    def _in_transformers(self, written: ModelFiles, attempt: _Attempt) -> None:
        """Record in `attempt` where AutoTokenizer would give the converted files other ids than intended.

        A tokenizer class need not follow the vocabulary file. The attempt fails if every emulated release differs on
        ordinary text or in BOS and EOS; any other difference is only a note.
        """
        meant = written.tokenizer if attempt.losses and written.tokenizer else self.source
        found = {release: mismatch(meant, each, written) for release, each in loaded_by_releases(written).items()}
        examples = [f"In {release}, {each[0]}." for release, each in found.items() if each]
        if found and all(each and each[1] for each in found.values()):
            attempt.failures += examples[:1]
        else:
            attempt.notes += [
                f"AutoTokenizer does not follow the result on every text. {each}" for each in examples[-1:]
            ]

    def _lost_tokens(self, written: Tokenizer) -> list[str]:
        old = self.source.used_tokens
        kept = written.tokens.take(pc.index_in(old["id"], written.tokens["id"]))
        differs = pc.and_(*(pc.not_equal(old[column], kept[column]) for column in ("bytes", "token"))).fill_null(True)
        lost = [
            f"The token {quoted(row['bytes'])} ({row['id']}) is lost." for row in old.filter(differs)[:1].to_pylist()
        ]
        is_unwrapped = written.pipeline.bos_and_eos() != self.source.pipeline.bos_and_eos()
        return lost + (["The tokens that go around a text are lost."] if is_unwrapped else [])

    def _compare_ids(self, written: Model, attempt: _Attempt) -> None:
        """Compare the ids that the converted files give with the source's, and record the outcome in `attempt`.

        Each loader named by `--with` must give the source's ids too, or under `--allow-loss` the ids listed as losses.
        """
        own = Emulated(File(), written, with_stand_in(written.tokenizer, in_tested_build=True))
        own.warm_up()
        who, ids = self._ids_of(own)
        found = between(self.texts, self._wanted, ids)
        attempt.is_only_inexact = bool(found) and not attempt.failures
        attempt.losses = found if self.allows_loss else []
        attempt.judge(who, [] if self.allows_loss else self._shortest(found, own), self.source)
        attempt.notes += self._around_added_tokens(own)
        for loader in () if attempt.failures else self.loaders:
            if not loader.reads(written):
                raise UsageError(f"{loader} does not read {written.model_files.primary.name}; name another with --with")
            if isinstance(loaded := loader.load(written), Loaded):
                attempt.judge(
                    loader, compare_ids(own if found else self._meant, loaded, self.texts).differences, self.source
                )
            else:
                attempt.failures.append(failure_of(loaded, "it"))

    def _shortest(self, found: Sequence[Difference], own: Loaded) -> list[Difference]:
        def differ(texts: Sequence[str]) -> list[Difference]:
            return between(texts, self._meant.encode(texts), own.encode(texts))

        return [shortened_by(example, differ)] if (example := clearest(found)) else []

    def _ids_of(self, own: Emulated) -> tuple[str, list[list[int]]]:
        """Encode the test texts with the converted files, and return (the name of the library used, each text's ids).

        If a text has an added token that the format's library leaves to its caller to match, `own` (vocabdb's encoder
        for those files) encodes that text instead.
        """
        format = own.built.format
        if format not in LIBRARY_OF:
            return f"an emulation of {tested_build()}", own.encode(self.texts)
        library = OwnLibrary(format)
        found = library.load(own.model).encode(self.texts)
        added = {
            t.id for t in own.built.added_tokens if t.declared_in != "sentencepiece" and format != "tokenizer.json"
        }
        rows = zip(self.texts, self._wanted, found, strict=True)
        return str(library), [ids if added.isdisjoint(wanted) else own.encode([text])[0] for text, wanted, ids in rows]

    def _around_added_tokens(self, own: Loaded) -> list[str]:
        chat = conversation_of(self.model_files)
        added = self.source.added_tokens
        texts = [*([chat.prompt] if chat else ()), *texts_around(token.token for token in (*added[:3], *added[-3:]))]
        found = clearest(between(texts, self._meant.encode(texts), own.encode(texts)))
        words = "The test texts hold no special token. Beside an added token, this format treats whitespace differently"
        return [f"{words}: {contrast(found, self.source, self.source)}."] if found else []


def _literal(text: str) -> str:
    return "".join(f"\\x{{{ord(character):x}}}" for character in text)


def _warnings_on_loading(findings: Sequence[Finding]) -> list[str]:
    return [found.message for found in findings if found.rule == "does-not-load" and found.severity == "warning"]
