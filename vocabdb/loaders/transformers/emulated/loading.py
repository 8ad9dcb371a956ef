"""An emulation of the steps of `AutoTokenizer.from_pretrained` in one release of transformers."""

from dataclasses import replace
from typing import Any

from packaging.version import Version

from vocabdb.encode.engines.hugging_face import WHITE_SPACE
from vocabdb.encode.engines.merges import BY_ID, BY_SCORE, PLAIN_BY_SCORE
from vocabdb.loaders.protocol import RefusalError, UnknownError
from vocabdb.loaders.transformers.emulated import refusals, stages
from vocabdb.loaders.transformers.emulated.added import Additions
from vocabdb.loaders.transformers.emulated.choice import JSON, NOTICES_BYTE_LEVEL, choose_class, source_names
from vocabdb.loaders.transformers.emulated.refusals import ROLES
from vocabdb.text import listed, quoted
from vocabdb_data.classes import AS_IN_FILE, TEXT, ReleaseFacts, TokenizerClass
from vocabdb_data.families import split_patterns
from vocabdb_ingest import (
    TOKENIZER_CONFIG,
    ModelFiles,
    ParsedFile,
    Pipeline,
    Settings,
    SideFiles,
    Tokenizer,
    is_customary,
    rank_pipeline,
    template,
)

_FOLLOWS_OUR_READING = ("MarianTokenizer", "EsmTokenizer", "Wav2Vec2CTCTokenizer")


class Attempt:
    """One emulated call of `AutoTokenizer.from_pretrained`.

    `run` returns the tokenizer. It raises RefusalError if the real call would fail, and UnknownError if vocabdb cannot
    tell.
    """

    def __init__(self, model_files: ModelFiles, sides: SideFiles, release: ReleaseFacts) -> None:
        self.class_name = ""
        self.roles: dict[str, str] | None = None  # the token of each role, unless the class is in Python
        self.pairing: list[tuple[str, int]] | None = None  # the tokens and type ids of a pair, if the class sets them
        self._model_files = model_files
        self._sides = sides
        self._version = Version(release.version)
        self._release = release
        self._files = {file.name: file for file in model_files.files}
        self._json = self._files[JSON].tokenizer if JSON in self._files else None
        self._options = sides.tokenizer_config

    @property
    def tokenizer_class(self) -> TokenizerClass:
        return self._release.classes[self.class_name]

    @property
    def _is_generic(self) -> bool:
        return self.class_name == self._release.generic

    def run(self) -> Tokenizer:
        if self._model_files.problems:
            raise UnknownError(f"{self._model_files.problems[0].file} cannot be read")
        self._open(*refusals.side_files_opened(self._sides, self._release))
        refusals.require_known_layers(self._sides, self._release)
        is_byte_level = self._json is not None and bool(self._json.pipeline.find("ByteLevel"))
        self.class_name = choose_class(
            self._sides, self._release, is_byte_level and self._version >= NOTICES_BYTE_LEVEL
        )
        refusals.require_sound_options(self._sides, self._release, self.tokenizer_class)
        if self.tokenizer_class.is_python:
            return self._in_python()
        if self._json is not None:
            self._open(JSON)
            parts = self._parts(self.tokenizer_class.with_json, self._json)
            if parts["vocabulary"] == AS_IN_FILE:
                return self._build(self._modelled(self._files[JSON]), parts)
        return self._convert()

    def _modelled(self, file: ParsedFile) -> Tokenizer:
        ignored = list(refusals.require_readable(file, self._version)) if file.name == JSON else []
        for reason in (*ignored, *refusals.unmodelled(self._release, self.tokenizer_class, file, self._sides)):
            raise UnknownError(reason)
        assert file.tokenizer
        return file.tokenizer

    def _open(self, *names: str) -> None:
        refusals.require_plain_files((self._files[name] for name in names if name in self._files), self._release)

    def _sources(self) -> list[ParsedFile]:
        names = source_names(self.class_name, self._release, self._files)
        self._open(*names)
        return [self._files[name] for name in names]

    def _in_python(self) -> Tokenizer:
        if any(map(is_customary, self.tokenizer_class.files)):
            self._sources()
        own = self._model_files.tokenizer
        if self.class_name not in _FOLLOWS_OUR_READING or own is None or own.format == JSON:
            raise UnknownError(f"{self.class_name} tokenizes in Python code that vocabdb does not model")
        return own

    def _parts(self, recipe: dict[str, str], source: Tokenizer) -> dict[str, Any]:
        if not recipe:
            raise UnknownError(f"vocabdb does not model {self.class_name} over {source.format}")
        parts = self._release.parts(recipe, self._options | {"charsmap": any(source.charsmaps.values())})
        if parts["refusal"]:
            nulls = [
                k
                for k in (*self.tokenizer_class.defaults, "tokenize_chinese_chars")
                if self._options.get(k, True) is None
            ]
            if not nulls:
                raise UnknownError(f"vocabdb does not model {self.class_name} under this config")
            keys = listed([f'"{key}"' for key in nulls])
            change = dict.fromkeys(nulls, ...)
            cause = f"{TOKENIZER_CONFIG} sets {keys} to null, where the class wants true or false"
            raise RefusalError(cause, parts["refusal"], f"Delete {keys} from it.", TOKENIZER_CONFIG, change=change)
        return parts

    def _convert(self) -> Tokenizer:
        file = self._sources()[0]
        source = file.tokenizer and self._modelled(file)
        if source is not None and file.format == "tiktoken" and self._is_generic:
            return self._from_ranks(source)
        if file.format == "sentencepiece" and self._is_generic and self._release.major == 4:
            cause = f"the generic class reads {file.name} as a rank file, and it is SentencePiece's"
            fix = f'Name the model\'s own class, such as "LlamaTokenizer", in {TOKENIZER_CONFIG}.'
            raise RefusalError(cause, "Converting from SentencePiece and Tiktoken failed", fix, file.name)
        is_expected = (file.format == "sentencepiece") == file.name.endswith(".model")
        # Release 4's converter for Gemma puts the class's own tokens at the first ids.
        is_expected &= not (self.class_name == "GemmaTokenizerFast" and source and source.id_of("<pad>") != 0)
        if (
            source is None
            or source.scheme.raw
            or not is_expected
            or source.settings.id_offset != self.tokenizer_class.offset
        ):
            raise UnknownError(f"vocabdb does not model {self.class_name} over {file.name}")
        return self._build(source, self._parts(self.tokenizer_class.with_sources, source))

    def _additions(self, source: Tokenizer, is_rebuilt: bool) -> Additions:
        found = Additions(source, self._json, self._sides, self._release, self._version, self.class_name, is_rebuilt)
        self.roles = {role: special.content for role, special in found.roles.items()}
        return found

    def _from_ranks(self, source: Tokenizer) -> Tokenizer:
        additions = self._additions(source, is_rebuilt=True)
        pipeline = rank_pipeline(split_patterns()["llama3"])
        tokenizer = replace(source, layer=additions.layer(), pipeline=pipeline, settings=Settings("tiktoken"))
        parts = self._release.parts(self.tokenizer_class.with_sources, self._options | {"charsmap": False})
        self.pairing = _pairing(parts, additions)
        return wrapped(tokenizer, parts.get("wrapping", AS_IN_FILE), additions)

    def _build(self, source: Tokenizer, parts: dict[str, Any]) -> Tokenizer:
        additions = self._additions(source, is_rebuilt=parts["model"] != AS_IN_FILE)
        tokenizer = replace(source, layer=additions.layer(), pipeline=self._pipeline(source, parts, additions))
        if additions.is_rebuilt:
            merges = source.merges if tokenizer.algorithm == "BPE" else None
            tokenizer = replace(tokenizer, merges=merges, settings=Settings(native=self._native(source)))
            refusals.require_unknown_token(tokenizer, self.class_name)
        self.pairing = _pairing(parts, additions)
        return wrapped(tokenizer, parts["wrapping"], additions)

    def _pipeline(self, source: Tokenizer, parts: dict[str, Any], additions: Additions) -> Pipeline:
        major = self._release.major
        unknown = additions.roles.get("unk")
        if not additions.is_rebuilt:
            return (
                stages.patched_by_release_4(source, self.tokenizer_class, self._options)
                if major == 4
                else source.pipeline
            )
        if self._is_generic:
            return stages.like_sentencepiece(source, bool(self._options.get("legacy", True)))
        return stages.rebuilt(source, parts, unknown.content if unknown else None, major)

    def _native(self, source: Tokenizer) -> dict[str, Any]:
        if source.format == "sentencepiece":
            order = BY_SCORE if self._release.major == 4 else PLAIN_BY_SCORE if self._is_generic else BY_ID
            return {"implied_merges": order}
        is_trimmed = source.format == "vocab.txt" and self._release.major > 4
        names = source.vocabulary.table["token"].to_pylist() if is_trimmed else ()
        return {"trims_tokens": True} if any(name[-1:] in WHITE_SPACE for name in names if name) else {}


def wrapped(tokenizer: Tokenizer, bos_and_eos: str | list[str], additions: Additions) -> Tokenizer:
    """Return `tokenizer` with a post-processor that adds the BOS and EOS that its transformers class would add.

    `bos_and_eos` lists roles (such as "bos") and literal tokens around the text. A string in its place means that the
    class keeps the file's post-processor.
    """
    options = additions.sides.tokenizer_config
    names = {role: special.content for role, special in additions.roles.items()}
    _require_entries(tokenizer, names, additions)
    has_task = additions.json is not None and any(options.get(key) for key in ("language", "task"))
    if isinstance(bos_and_eos, str) or has_task:  # Whisper saves the tokens of its task in the file
        return tokenizer
    names["src_lang"] = _source_language(additions)
    _require_roles(bos_and_eos, names, additions)
    ids = tokenizer.ids_of([*names.values(), *bos_and_eos])
    if names.get("unk") in ids:
        ids[""] = ids[names["unk"]]  # an empty name is no token, and so is looked up as the unknown one
    middle = bos_and_eos.index(TEXT)
    ends = ([names.get(item, item) for item in end] for end in (bos_and_eos[:middle], bos_and_eos[middle + 1 :]))
    before, after = ([(name, ids[name]) for name in end if name in ids] for end in ends)
    return replace(tokenizer, pipeline=tokenizer.pipeline.replacing(post_processor=template(before, after)))


def _source_language(additions: Additions) -> str:
    return str(additions.sides.tokenizer_config.get("src_lang") or additions.cls.src_lang)


def _pairing(parts: dict[str, Any], additions: Additions) -> list[tuple[str, int]] | None:
    """Return the token and the type id of each item of a pair. Only the pinned releases were measured for it."""
    if not isinstance(items := parts.get("pairing"), list):
        return None
    names = {role: special.content for role, special in additions.roles.items()}
    names["src_lang"] = _source_language(additions)
    return [(names.get(name, name), int(kind)) for name, _, kind in (item.rpartition(":") for item in items)]


def _require_roles(bos_and_eos: list[str], names: dict[str, str], additions: Additions) -> None:
    release = additions.release
    cls = additions.cls
    is_by_keys = release.branches_on("add_eos_token", cls.with_sources or cls.with_json)
    # A class that reads add_eos_token looks up the BOS and EOS ids, whether or not it adds them.
    if is_by_keys and names.get("unk") == "" and "" in map(names.get, ("bos", "eos")):
        cause = f"its special tokens are the empty string in {TOKENIZER_CONFIG}"
        raise RefusalError(cause, "maximum recursion depth exceeded", "Name the real tokens.", TOKENIZER_CONFIG)
    lacking = [role for role in ROLES if role in bos_and_eos and role not in names]
    if lacking and (release.major == 4 or not is_by_keys):
        cause = f"it must add a {lacking[0]}_token to each text, and {TOKENIZER_CONFIG} names none"
        fix = f'Set "{lacking[0]}_token"' + (f', or set "add_{lacking[0]}_token" to false.' if is_by_keys else ".")
        raise RefusalError(cause, "", fix, TOKENIZER_CONFIG)


def _require_entries(tokenizer: Tokenizer, names: dict[str, str], additions: Additions) -> None:
    """Raise RefusalError if transformers 5's AlbertTokenizer would not find CLS or SEP in the base vocabulary.

    That class looks them up before any token is added.
    """
    added = {token.token for token in tokenizer.layer if not token.in_model}
    for role in ("cls", "sep") if additions.class_name == "AlbertTokenizer" and additions.release.major > 4 else ():
        if names.get(role) in added:
            cause = f"its class wants the {role}_token {quoted(names[role])} in the vocabulary itself"
            fix = f"Name the right class in {TOKENIZER_CONFIG}."
            raise RefusalError(cause, "Expected Union[Tuple[str, int], Tuple[int, str], dict]", fix, TOKENIZER_CONFIG)
