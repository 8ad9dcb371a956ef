"""The search for texts that transformers encodes differently from a model's vocabulary file, and for the cause.

The cause is a key of tokenizer_config.json, the numbering of added tokens, or the tokenizer class.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from packaging.version import Version

from vocabdb.behaviour.compare import affected_by, share_of_everyday
from vocabdb.behaviour.examples import clearest, contrast, shortened
from vocabdb.behaviour.witnesses import texts_of, witnesses
from vocabdb.encode.behaviour import Difference, behaviour_key, differences
from vocabdb.encode.probes import added_texts
from vocabdb.evidence import Evidence
from vocabdb.loaders.protocol import Loaded, Loader, Outcome, Unknown
from vocabdb.loaders.transformers.base import Options, Transformers, is_for_transformers
from vocabdb.loaders.transformers.emulated import PINNED, EmulatedTransformers
from vocabdb.loaders.transformers.emulated.choice import GENERIC, GENERIC_FIX, TO_GENERIC, does_more, named_class
from vocabdb_data.probes import ORDINARY, PROBES, everyday
from vocabdb_ingest import MODEL_CONFIG, RANK_PATTERN, TOKENIZER_CONFIG, Model, SideFiles, Tokenizer

DECODER = "added_tokens_decoder"
_BEFORE_NOTICING = EmulatedTransformers(Version("5.21.1"))  # the last to put a Llama class over a byte-level file
_SPLITS = "split_special_tokens"  # switching it on hides a difference, and cures none
_KEYS = (
    *("add_prefix_space", "do_lower_case", "strip_accents", "keep_accents"),
    *("tokenize_chinese_chars", "split_by_punct", _SPLITS),
)
NOTICEABLE = 0.01  # of everyday passages
NEARLY_ALL = 0.9
_WORD_OR_NUMBER = re.compile(r"[A-Za-z]{4,20}|[0-9]{2,}")
_FLAGS = ("normalized", "lstrip", "rstrip", "single_word")


@dataclass(frozen=True)
class Mismatch:
    """The texts that some releases of transformers encode differently from the vocabulary file, all for one `cause`.

    `loaded` has the model in each such release. `change` is an edit of tokenizer_config.json that ends the difference.
    """

    cause: Literal["key", "numbering", "class"]
    loaded: tuple[Loaded, ...]
    differences: tuple[Difference, ...]
    change: Options | None = None

    @property
    def affected(self) -> float:
        """The share of everyday passages that get other ids for this cause."""
        return affected_by(self.differences, everyday())

    @property
    def extent(self) -> str:
        """A sentence on how much everyday text changes, with a space before it, or "" if none does."""
        return f" That changes {share_of_everyday(self.affected)}." if self.affected else ""


@dataclass
class Diagnosis:
    """The analysis of where and why transformers encodes one model differently from its vocabulary file.

    It covers the releases that the user has `named`, emulated or real, or else the newest measured 4.x and 5.x.
    """

    model: Model
    named: Sequence[Transformers]
    chat: str = ""
    _outcomes: dict[object, Outcome] = field(default_factory=dict)

    @property
    def tokenizer(self) -> Tokenizer:
        return self.model.tokenizer

    @cached_property
    def sides(self) -> SideFiles:
        return SideFiles(self.model.model_files.files)

    @cached_property
    def judged(self) -> list[Outcome]:
        # A config with a rank file's split pattern is for other readers, and does not mean transformers is intended.
        has_config = TOKENIZER_CONFIG in self.sides.texts and RANK_PATTERN not in self.sides.tokenizer_config
        is_claimed = has_config or MODEL_CONFIG in self.sides.texts or bool(named_class(self.sides))
        if not is_for_transformers(self.model.model_files) or not (is_claimed or self.named):
            return []
        is_llama = (named_class(self.sides) or "").startswith("LlamaTokenizer")
        earlier = [_BEFORE_NOTICING] if is_llama and self.tokenizer.scheme.byte_level else []
        return [self.outcome(loader) for loader in self.named or (PINNED[0], *earlier, PINNED[1])]

    @property
    def built(self) -> list[tuple[Loaded, Tokenizer]]:
        """The releases of transformers that load the model, each paired with the tokenizer that it built."""
        return [(each, each.tokenizer) for each in self.judged if isinstance(each, Loaded) and each.tokenizer]

    @property
    def unknown(self) -> str | None:
        """The reason why some release of transformers cannot be diagnosed for this model, or None if all can."""
        reasons = (each.reason for each in self.judged if isinstance(each, Unknown))
        opaque = (each for each in self.judged if isinstance(each, Loaded) and each.tokenizer is None)
        return next(reasons, None) or next(
            (f"{each.class_name} tokenizes in Python code, so only its ids are compared" for each in opaque), None
        )

    def outcome(self, loader: Loader, change: Options | None = None) -> Outcome:
        assert isinstance(loader, Transformers)
        key = (id(loader) if loader.is_real else loader.version, repr(change or {}))
        if key not in self._outcomes:
            self._outcomes[key] = loader.load_with(self.model, change or {})
        return self._outcomes[key]

    def over(self, tokenizer: Tokenizer) -> "Diagnosis":
        """Return a new diagnosis of the model as if its vocabulary file had the pipeline of `tokenizer`.

        Real releases of transformers are left out, since only an emulation can load a file that does not exist.
        """
        files = [
            replace(file, tokenizer=replace(file.tokenizer, pipeline=tokenizer.pipeline))
            if file.is_primary and file.tokenizer
            else file
            for file in self.model.model_files.files
        ]
        model = replace(
            self.model, model_files=replace(self.model.model_files, files=tuple(files), tokenizer=tokenizer)
        )
        return Diagnosis(model, [loader for loader in self.named if not loader.is_real], self.chat)

    def label(self, outcomes: Sequence[Outcome]) -> str:
        loaders = [each.loader for each in outcomes]
        if self.named:
            return f"transformers {' and '.join(dict.fromkeys(str(loader.version) for loader in loaders))}"
        majors = [str(loader.version.major) for loader in PINNED if loader in loaders]
        earlier = (
            ["5.21 (and perhaps earlier ones)"] if _BEFORE_NOTICING in loaders and PINNED[-1] not in loaders else []
        )
        return f"transformers {' and '.join([*majors, *earlier])}"

    def is_ordinary(self, text: str) -> bool:
        return text in ORDINARY or text == self.chat or _WORD_OR_NUMBER.fullmatch(text) is not None

    def severity(self, mismatch: Mismatch) -> Literal["error", "warning", "note"]:
        """Return how severe `mismatch` is, by how much everyday text gets other ids.

        It is one level higher for a release that the user named. Where transformers 4 and 5 give a plain sentence
        the same ids, those may be the ids of training, and the share alone makes no error.
        """
        if mismatch.affected >= NEARLY_ALL and not self._shares(mismatch, [PROBES["plain"]]):
            return "error"
        is_common = mismatch.affected >= NOTICEABLE or any(self.is_ordinary(each.text) for each in mismatch.differences)
        if self.named and not self.is_unanimous(mismatch):
            return "error" if is_common else "warning"
        return "warning" if is_common else "note"

    def is_unanimous(self, mismatch: Mismatch) -> bool:
        """Return whether the newest measured transformers 4 and 5 both give the differing ids that `mismatch` shows."""
        return self._shares(mismatch, [found.text for found in mismatch.differences])

    def _shares(self, mismatch: Mismatch, texts: Sequence[str]) -> bool:
        own = mismatch.loaded[0].tokenizer
        others = (self.outcome(loader).tokenizer for loader in PINNED)
        return all(own and other and not differences(own, other, texts) for other in others)

    def _clearest(self, mismatch: Mismatch) -> Difference:
        example = clearest(mismatch.differences)
        if example and example.text in everyday():
            return example
        return min(mismatch.differences, key=lambda f: (not self.is_ordinary(f.text), f.text.isspace(), len(f.text)))

    def example(self, mismatch: Mismatch) -> tuple[str, Evidence]:
        """Return the clearest text on which `mismatch` shows, as a sentence and as a dict of evidence for a finding."""
        loaded = mismatch.loaded[0].tokenizer or self.tokenizer
        found = shortened(self._clearest(mismatch), self.tokenizer, loaded)
        evidence: Evidence = {"text": found.text, "file_ids": found.ids, "loader_ids": found.other_ids}
        return contrast(found, self.tokenizer, loaded), evidence | {"releases": releases_of(mismatch.loaded)}

    @cached_property
    def mismatches(self) -> list[Mismatch]:
        found: dict[str, Mismatch] = {}
        by_behaviour: dict[str, list[Mismatch]] = {}
        for release, loaded in self.built if not self.tokenizer.settings.cannot_encode else ():
            key = behaviour_key(loaded)
            if key not in by_behaviour:
                by_behaviour[key] = list(self._mismatches_of(release, loaded))
            for mismatch in by_behaviour[key]:
                # Releases share a finding if they give the same ids.
                same = repr((mismatch.cause, mismatch.change, mismatch.change or self._clearest(mismatch)))
                earlier = found.get(same)
                releases = (*(earlier.loaded if earlier else ()), release)
                found[same] = Mismatch(mismatch.cause, releases, (earlier or mismatch).differences, mismatch.change)
        return list(found.values())

    def _mismatches_of(self, release: Loaded, loaded: Tokenizer) -> Iterator[Mismatch]:
        if behaviour_key(loaded) == behaviour_key(self.tokenizer):
            return
        texts = [*PROBES.values(), *filter(None, [self.chat]), *added_texts(self.tokenizer, loaded)]
        if release.loader.is_real:  # each text on which it is reported to differ must get its cause
            texts = list(dict.fromkeys([*texts, *texts_of(self.model.model_files)]))
        left = differences(
            self.tokenizer, loaded, [*dict.fromkeys([*texts, *witnesses(self.tokenizer, loaded), *everyday()])]
        )
        settled: Options = {}
        for change in self._changes(release) if left else ():
            if cured := self._cured(left, self.outcome(release.loader, settled | change).tokenizer, loaded):
                yield Mismatch("key", (release,), tuple(cured), change)
                settled = settled | change
                left = _without(left, cured)
                loaded = self.outcome(release.loader, settled).tokenizer or loaded
        moved = [name for name, _, _ in renumbered(self.tokenizer, loaded)]
        by_numbering = [found for found in left if any(name in found.text for name in moved)]
        causes: dict[Literal["numbering", "class"], list[Difference]] = {
            "numbering": by_numbering,
            "class": _without(left, by_numbering),
        }
        yield from (Mismatch(cause, (release,), tuple(found)) for cause, found in causes.items() if found)

    def _changes(self, release: Loaded) -> Iterator[Options]:
        options = self.sides.tokenizer_config
        assert isinstance(release.loader, Transformers)
        for key in (key for key in _KEYS if key in options or release.loader.has_default_for(release.class_name, key)):
            yield from (
                {key: value}
                for value in (False, True)
                if options.get(key) is not value and (key, value) != (_SPLITS, True)
            )
        if isinstance(options.get(DECODER), dict) and self.tokenizer.states_pipeline:
            flags = {t.token: {flag: getattr(t, flag) for flag in _FLAGS} for t in self.tokenizer.added_tokens}
            yield {DECODER: self.decoder_with(flags)}

    def decoder_with(self, flags: dict[str, Options]) -> Options:
        entries = (self.sides.tokenizer_config.get(DECODER) or {}).items()
        return {
            i: entry | flags.get(entry["content"], {}) if isinstance(entry, dict) else entry for i, entry in entries
        }

    def _cured(self, left: list[Difference], changed: Tokenizer | None, loaded: Tokenizer) -> list[Difference]:
        """Return the differences in `left` that go away when a config edit turns the tokenizer `loaded` into `changed`.

        Return none if the edit only swaps them for new differences, since that key is then not their cause.
        """
        if not left or changed is None or behaviour_key(changed) == behaviour_key(loaded):
            return []
        texts = [found.text for found in left]
        still = {found.text for found in differences(self.tokenizer, changed, texts)}
        cured = [found for found in left if found.text not in still]
        others = [text for text in PROBES.values() if text not in texts]
        harmed = differences(self.tokenizer, changed, others) if cured else []
        return [] if any(found.text in ORDINARY for found in harmed) or len(harmed) * 2 > len(cured) else cured

    def cures(self, mismatch: Mismatch, change: Options) -> bool:
        """Return whether applying `change` to tokenizer_config.json gives the file's ids for `mismatch`'s texts.

        Every release of transformers that loads the model now must still load it, keep its BOS and EOS, and get no
        worse.
        """
        if change == TO_GENERIC and any(does_more(each.class_name) for each, _ in self.built):
            return False
        texts = [found.text for found in mismatch.differences]
        # A key cannot cure what the class does to unusual texts besides.
        texts = ([text for text in texts if text in ORDINARY] if mismatch.change else []) or texts
        for loader in (*PINNED, *(each.loader for each in mismatch.loaded)):
            before = self.outcome(loader).tokenizer
            after = self.outcome(loader, change).tokenizer
            if before is None:
                continue
            is_blamed = any(each.loader.version == loader.version for each in mismatch.loaded)
            if after is None or after.pipeline.bos_and_eos() not in (
                t.pipeline.bos_and_eos() for t in (before, self.tokenizer)
            ):
                return False
            left = differences(self.tokenizer, after, texts)
            if left and (is_blamed or len(left) > len(differences(self.tokenizer, before, texts))):
                return False
        return True

    def generic_fix(self, mismatch: Mismatch) -> str:
        if not self.tokenizer.states_pipeline:
            file = self.model.model_files.primary.name
            return f"No setting fixes it. Convert {file} to a tokenizer.json, and load that with {GENERIC}."
        if self.cures(mismatch, TO_GENERIC):
            is_hidden = self.tokenizer.pipeline.find("Prepend") and any(
                t.normalized and t.special for t in self.tokenizer.added_tokens
            )
            flags = ' Then set "normalized" to false on the special tokens, or they match only after a space.'
            return GENERIC_FIX + (flags if is_hidden else "")
        if any(does_more(each.class_name) for each, _ in self.built):
            return "No setting fixes it, and the class must stay, since it does more than tokenise."
        return f"Load it with {GENERIC}.from_pretrained, and not with AutoTokenizer, which goes by the model type."


def _without(found: Sequence[Difference], others: Sequence[Difference]) -> list[Difference]:
    texts = {each.text for each in others}
    return [each for each in found if each.text not in texts]


def renumbered(own: Tokenizer, loaded: Tokenizer) -> list[tuple[str, int, int | None]]:
    """Return (token, file's id, loader's id) for each added token of the file `own` that has another id in `loaded`.

    The loader's id is None if it lost the token.
    """
    theirs = {token.token: token.id for token in loaded.added_tokens}
    stated = (t for t in own.added_tokens if t.declared_id is not None and t.declared_in != "sentencepiece")
    return [(token.token, token.id, theirs.get(token.token)) for token in stated if theirs.get(token.token) != token.id]


def releases_of(outcomes: Sequence[Outcome]) -> list[str]:
    """Return the distinct releases behind `outcomes`, such as `transformers==4.57.6`, for a finding's evidence."""
    return list(dict.fromkeys(each.loader.requirement for each in outcomes))
