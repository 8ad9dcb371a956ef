"""A model's files, as one release of transformers loads them."""

from dataclasses import dataclass, replace
from typing import Any

from packaging.version import Version

from vocabdb.encode.auto import refusals, stages
from vocabdb.encode.auto.added import Additions
from vocabdb.encode.auto.choice import NOTICES_BYTE_LEVEL, choose_class
from vocabdb.encode.auto.outcomes import EmptiedError, RefusedError, UnknownError
from vocabdb.encode.engines.hugging_face import WHITE_SPACE
from vocabdb.encode.engines.merges import BY_ID, BY_SCORE, PLAIN_BY_SCORE
from vocabdb.output.display import listed
from vocabdb_data.classes import AS_IN_FILE, MAJORS, TEXT, TokenizerClass, release
from vocabdb_data.families import split_patterns
from vocabdb_ingest import (
    TOKENIZER_CONFIG,
    ModelFiles,
    ParsedFile,
    Settings,
    SideFiles,
    Tokenizer,
    is_customary,
    rank_pipeline,
    template,
)

TESTED = tuple(Version(release(major).version) for major in MAJORS)
_JSON = "tokenizer.json"
# With no tokenizer.json, a file of such a name is taken for the class's own.
_STAND_INS = {4: ("tekken.json", "tokenizer.model"), 5: ("tekken.json", "tokenizer.model", "tiktoken.model")}
_FOLLOWS_OUR_READING = ("MarianTokenizer", "EsmTokenizer", "Wav2Vec2CTCTokenizer")


@dataclass(frozen=True)
class Loading:
    """One of `tokenizer`, `refusal` and `unknown` is set. `file` is the one that gives the vocabulary."""

    version: Version
    class_name: str = ""
    file: str = ""
    tokenizer: Tokenizer | None = None
    refusal: RefusedError | None = None
    unknown: str | None = None


def load(model_files: ModelFiles, sides: SideFiles, version: Version) -> Loading:
    """A release that was not tested is taken to act as the tested one of its major version."""
    attempt = _Attempt(model_files, sides, version)
    try:
        tokenizer = attempt.run()
    except RefusedError as refusal:
        return Loading(version, attempt.class_name, refusal=refusal)
    except UnknownError as error:
        return Loading(version, attempt.class_name, unknown=str(error))
    return Loading(version, attempt.class_name, attempt.file, tokenizer)


def is_for_transformers(model_files: ModelFiles) -> bool:
    """False if the tokenizer is that of a file which transformers would pass over."""
    if model_files.tokenizer is None or model_files.tokenizer.format == "gguf":
        return False
    return model_files.primary.name == _JSON or all(file.name != _JSON for file in model_files.files)


class _Attempt:
    def __init__(self, model_files: ModelFiles, sides: SideFiles, version: Version) -> None:
        self.class_name = self.file = ""
        self._model_files, self._sides, self._version = model_files, sides, version
        self._release = release(min(max(version.major, MAJORS[0]), MAJORS[-1]))
        self._files = {file.name: file for file in model_files.files}
        self._json = self._files[_JSON].tokenizer if _JSON in self._files else None
        self._options = sides.tokenizer_config

    @property
    def _class(self) -> TokenizerClass:
        return self._release.classes[self.class_name]

    @property
    def _is_generic(self) -> bool:
        return self.class_name == self._release.generic

    def run(self) -> Tokenizer:
        for problem in self._model_files.problems:
            raise UnknownError(f"{problem.file} cannot be read")
        self._open(*refusals.side_files_opened(self._sides, self._release))
        is_byte_level = self._json is not None and self._json.scheme.byte_level
        self.class_name = choose_class(
            self._sides, self._release, is_byte_level and self._version >= NOTICES_BYTE_LEVEL
        )
        refusals.require_sound_options(self._sides, self._release, self._class)
        if self._class.is_python:
            return self._in_python()
        if self._json is not None:
            self._open(_JSON)
            parts = self._parts(self._class.with_json, self._json)
            if parts["vocabulary"] == AS_IN_FILE:
                self.file = _JSON
                return self._build(self._json, parts)
        return self._convert()

    def _open(self, *names: str) -> None:
        refusals.require_plain_files((self._files[name] for name in names if name in self._files), self._release)

    def _sources(self) -> list[ParsedFile]:
        """The class's own files."""
        names = [name for name in self._class.files if is_customary(name)]
        takes_any = not self._class.is_python and (self._release.major > 4 or any(".model" in name for name in names))
        stand_ins = [name for name in _STAND_INS[self._release.major] if name in self._files and self._json is None]
        if takes_any and stand_ins and not (names and {*names} <= self._files.keys()):
            names = stand_ins[:1]
        if absent := [name for name in names or [_JSON] if name not in self._files]:
            raise self._lacking(absent)
        self._open(*names)
        self.file = names[0]
        return [self._files[name] for name in names]

    def _lacking(self, absent: list[str]) -> RefusedError:
        cause = f"{self.class_name.removesuffix('Fast')} needs {listed(absent)}, which the folder lacks"
        fix = f"Get {listed(absent)} from the model's source, or give the vocabulary that name."
        if "tiktoken.model" in self._files and self._is_generic:
            cause, fix = (
                "it looks for a rank file only under the name tokenizer.model",
                "Copy tiktoken.model to that name.",
            )
        elif self._json is not None and self._class.is_python:
            fix = f'Set "tokenizer_class" to "PreTrainedTokenizerFast", which reads {_JSON}; or get {listed(absent)}.'
        elif self._json is not None:
            cause = f"`add_prefix_space` in {TOKENIZER_CONFIG} makes it set {_JSON} aside; then {cause}"
            fix = f'Set "tokenizer_class" to "PreTrainedTokenizerFast" in {TOKENIZER_CONFIG}.'
        is_silent = self._release.major > 4 and not (self._class.is_python or self._is_generic)
        return (EmptiedError if is_silent else RefusedError)(cause, "", fix, absent[0])

    def _in_python(self) -> Tokenizer:
        if any(map(is_customary, self._class.files)):
            self._sources()
        own = self._model_files.tokenizer
        if self.class_name not in _FOLLOWS_OUR_READING or own is None or own.format == _JSON:
            raise UnknownError(f"{self.class_name} cuts text in code that vocabdb does not model")
        return own

    def _parts(self, recipe: dict[str, int], source: Tokenizer) -> dict[str, Any]:
        if not recipe:
            raise UnknownError(f"vocabdb does not model {self.class_name} over {source.format}")
        parts = self._release.parts(recipe, self._options | {"charsmap": any(source.charsmaps.values())})
        if parts["refusal"]:
            keys = listed([f'"{key}"' for key in self._class_keys() if self._options.get(key, True) is None])
            cause = f"{TOKENIZER_CONFIG} sets {keys} to null, where the class wants true or false"
            raise RefusedError(cause, parts["refusal"], f"Delete {keys} from it.", TOKENIZER_CONFIG)
        return parts

    def _class_keys(self) -> list[str]:
        return [*self._class.defaults, "tokenize_chinese_chars"]

    def _convert(self) -> Tokenizer:
        source = next((file.tokenizer for file in self._sources() if file.tokenizer), None)
        if source is not None and source.format == "tiktoken" and self._is_generic:
            return self._from_ranks(source)
        if source is not None and source.format == "sentencepiece" and self._is_generic and self._release.major == 4:
            cause = f"the generic class reads {self.file} as a rank file, and it is SentencePiece's"
            fix = f'Name the model\'s own class, such as "LlamaTokenizer", in {TOKENIZER_CONFIG}.'
            raise RefusedError(cause, "Converting from SentencePiece and Tiktoken failed", fix, self.file)
        is_expected = source is not None and (source.format == "sentencepiece") == self.file.endswith(".model")
        if source is None or source.scheme.raw or not is_expected or source.settings.id_offset != self._class.offset:
            raise UnknownError(f"vocabdb does not model {self.class_name} over {self.file}")
        return self._build(source, self._parts(self._class.with_sources, source))

    def _from_ranks(self, source: Tokenizer) -> Tokenizer:
        additions = Additions(source, None, self._sides, self._release, self._version, self.class_name, is_rebuilt=True)
        pipeline = rank_pipeline(split_patterns()["llama3"])
        tokenizer = replace(source, layer=additions.layer(), pipeline=pipeline, settings=Settings("tiktoken"))
        parts = self._release.parts(self._class.with_sources, self._options | {"charsmap": False})
        return self._wrapped(tokenizer, parts.get("wrapping", AS_IN_FILE), additions)

    def _build(self, source: Tokenizer, parts: dict[str, Any]) -> Tokenizer:
        major, is_rebuilt = self._release.major, parts["model"] != AS_IN_FILE
        additions = Additions(
            source, self._json, self._sides, self._release, self._version, self.class_name, is_rebuilt
        )
        if not is_rebuilt:
            pipeline = (
                stages.patched_by_release_4(source, self._class, self._options) if major == 4 else source.pipeline
            )
        elif self._is_generic:
            pipeline = stages.like_sentencepiece(source, bool(self._options.get("legacy", True)))
        else:
            unknown = additions.roles.get("unk")
            pipeline = stages.rebuilt(source, parts, unknown.content if unknown else None, major)
        settings = Settings(native=self._native(source)) if is_rebuilt else source.settings
        tokenizer = replace(source, layer=additions.layer(), pipeline=pipeline, settings=settings)
        tokenizer = tokenizer if tokenizer.algorithm == "BPE" else replace(tokenizer, merges=None)
        if is_rebuilt and tokenizer.algorithm == "WordPiece":
            refusals.require_unknown_token(tokenizer, self.class_name)
        return self._wrapped(tokenizer, parts["wrapping"], additions)

    def _native(self, source: Tokenizer) -> dict[str, Any]:
        if source.format == "sentencepiece":
            order = BY_SCORE if self._release.major == 4 else PLAIN_BY_SCORE if self._is_generic else BY_ID
            return {"implied_merges": order}
        is_trimmed = source.format == "vocab.txt" and self._release.major > 4
        names = source.vocabulary.table["token"].to_pylist() if is_trimmed else ()
        return {"trims_tokens": True} if any(name[-1:] in WHITE_SPACE for name in names if name) else {}

    def _wrapped(self, tokenizer: Tokenizer, wrapping: str | list[str], additions: Additions) -> Tokenizer:
        has_task = self._json is not None and any(self._options.get(key) for key in ("language", "task"))
        if isinstance(wrapping, str) or has_task:  # Whisper saves the tokens of its task in the file
            return tokenizer
        names = {role: special.content for role, special in additions.roles.items()}
        names["src_lang"] = str(self._options.get("src_lang") or self._class.src_lang)
        ids = tokenizer.ids_of([*names.values(), *wrapping])
        is_by_keys = self._release.branches_on("add_eos_token", self._class.with_sources or self._class.with_json)
        # Both ids are looked up, added or not; and the id of a name that is no token is the unknown token's.
        if self._release.major == 4 and is_by_keys and names.get("unk") == "" and "" in map(names.get, ("bos", "eos")):
            cause = f"its special tokens are the empty string in {TOKENIZER_CONFIG}"
            raise RefusedError(cause, "maximum recursion depth exceeded", "Name the real tokens.", TOKENIZER_CONFIG)
        ids |= {"": ids[names["unk"]]} if names.get("unk") in ids else {}
        for role in (role for role in refusals.ROLES if role in wrapping and role not in names):
            if self._release.major == 4 or not is_by_keys:
                fix = f'Name it, or set "add_{role}_token" to false.' if is_by_keys else "Name it."
                raise RefusedError(
                    f"it is to add a {role}_token, and {TOKENIZER_CONFIG} has none", "", fix, TOKENIZER_CONFIG
                )
        middle = wrapping.index(TEXT)
        ends = ([names.get(item, item) for item in end] for end in (wrapping[:middle], wrapping[middle + 1 :]))
        before, after = ([(name, ids[name]) for name in end if name in ids] for end in ends)
        return replace(tokenizer, pipeline=tokenizer.pipeline.replacing(post_processor=template(before, after)))
