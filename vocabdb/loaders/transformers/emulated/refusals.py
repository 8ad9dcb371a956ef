"""The faults that make `AutoTokenizer.from_pretrained` fail, and the cases in which the emulation declines to predict.

scripts/measure_releases.py shows that each case is needed: without it, some release gets a wrong prediction.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from packaging.version import Version

from vocabdb.loaders.protocol import RefusalError, UnknownError
from vocabdb.loaders.tokenizers.features import fails_in_transformers, needs_of
from vocabdb.text import quoted
from vocabdb_data.classes import ReleaseFacts, TokenizerClass
from vocabdb_data.readers import config_checks
from vocabdb_ingest import (
    ADDED_TOKENS,
    BYTE_ORDER_MARK,
    MODEL_CONFIG,
    SPECIAL_TOKENS_MAP,
    TOKENIZER_CONFIG,
    ParsedFile,
    SideFiles,
    Tokenizer,
)

READS_EXTRA_TOKENS = Version("4.47")  # before this release the key meant nothing, and so did no harm
ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")


def side_files_opened(sides: SideFiles, release: ReleaseFacts) -> list[str]:
    needs_type = release.major > 4 or not sides.tokenizer_config.get("tokenizer_class")
    older = [] if sides.has_added_tokens_decoder else [SPECIAL_TOKENS_MAP, ADDED_TOKENS]
    templates = [name for name in sides.texts if name.endswith(".jinja")]
    return [TOKENIZER_CONFIG, *older, *([MODEL_CONFIG] if needs_type else []), *templates]


def require_plain_files(files: Iterable[ParsedFile], release: ReleaseFacts) -> None:
    for file in files:
        mark = file.details.saved_with
        # The first line of these may hold anything; and release 4 drops that of merges.txt unread.
        is_read_past = file.format in ("vocab.txt", *(["merges"] if release.major == 4 else [])) or file.name.endswith(
            ".jinja"
        )
        if mark and not (mark == BYTE_ORDER_MARK and is_read_past):
            raise saved_wrongly(file)
        if file.details.version:
            cause = f"{file.name} has the format version {file.details.version}, which only tokenizers 1.x reads"
            raise RefusalError(cause, "expected `,` or `}`", "", file.name, "needs-newer-library")
        if file.details.refusal or (file.tokenizer and not all(file.tokenizer.charsmaps.values())):
            raise UnknownError(f"the {file.format} reader refuses {file.name}")


def saved_wrongly(file: ParsedFile) -> RefusalError:
    mark = file.details.saved_with or ""
    fix = f"Take the blank lines off the end of {file.name}."
    fix = fix if "blank" in mark else f"Save {file.name} as UTF-8 with no byte-order mark."
    return RefusalError(f"{file.name} was saved with {mark}", "", fix, file.name)


def require_known_layers(sides: SideFiles, release: ReleaseFacts) -> None:
    """Raise if transformers 5 refuses the lists of layers in config.json, which it reads before the tokenizer.

    Each release allows other names, and only one was measured.
    """
    if release.major < 5:
        return
    whole = sides.document(MODEL_CONFIG)
    nested = [each for each in whole.values() if isinstance(each, dict)]
    for config in (whole, *nested):
        refusal = _of_layers(config)
        if refusal is None:
            continue
        is_parsed = config is whole or str(whole.get("model_type")) in release.model_types
        if release.version != config_checks().release or not is_parsed:
            raise UnknownError(f"this release may refuse the lists of layers in {MODEL_CONFIG}")
        raise refusal


def _of_layers(config: dict[str, Any]) -> RefusalError | None:
    checks = config_checks()
    count = config.get("num_hidden_layers")
    if "num_hidden_layers" not in config or config.get("model_type") in checks.own_layers:
        return None
    for key, allowed in checks.allowed.items():
        layers = config.get(key)
        if not isinstance(layers, list):
            return None
        if others := [each for each in layers if each not in allowed]:
            cause = f"{MODEL_CONFIG} has the {key} {quoted(str(others[0]))}, which this release does not know"
            fix = f"Load the tokenizer with its own class, or from a folder without {MODEL_CONFIG}."
            return RefusalError(cause, f"The `{key}` entries must be in", fix, MODEL_CONFIG, kind="validated")
        if count not in (None, len(layers)):
            cause = f"{MODEL_CONFIG} has {len(layers)} {key} for {count!s:.20} layers"
            fix = f"Give {key} one entry for each layer that the weights have."
            return RefusalError(cause, f"must be equal to the number of `{key}`", fix, MODEL_CONFIG, kind="validated")
    return None


def require_sound_options(sides: SideFiles, release: ReleaseFacts, cls: TokenizerClass) -> None:
    options = sides.tokenizer_config
    for key in sorted(release.methods & {*options}):
        cause = f"its key {quoted(key)} has the name of a tokenizer method"
        raise _in_config(cause, f"{key} conflicts with the method {key}", f'Delete "{key}" from it.', {key: ...})
    for key in ("padding_side", "truncation_side"):
        if options.get(key, "left") not in ("left", "right"):
            words = "side should be selected between 'right' and 'left'"
            raise _in_config(
                f"its {key} is {quoted(str(options[key]))}", words, f'Set "{key}" to "left" or "right".', {key: ...}
            )
    if release.major == 4 and isinstance(options.get("extra_special_tokens"), list):
        cause = "it has a list in extra_special_tokens"
        raise RefusalError(cause, "'list' object has no attribute 'keys'", "", TOKENIZER_CONFIG, "needs-newer-library")
    for key in (f"{role}_token" for role in ROLES):
        _require_token(key, options.get(key), sides)
    switches = ["split_special_tokens", *(["do_lower_case", "tokenize_chinese_chars"] if cls.sets_case else [])]
    for key in (key for key in switches if not isinstance(options.get(key, False), bool)):
        raise _in_config(
            f"its {key} is neither true nor false", "", f'Delete "{key}" from it.', _as_meant(key, options)
        )
    length = options.get("model_max_length", options.get("max_len"))
    if not isinstance(length, int | float | None):
        cause = "its model_max_length is no number, so the first text fails"
        raise _in_config(
            cause,
            "'>' not supported between instances of 'int' and",
            'Delete "model_max_length" from it.',
            _as_meant("model_max_length", options),
        )
    if "<extra_id_0>" in cls.extras and release.major == 4:
        _require_extra_ids(sides)


def _require_token(key: str, value: object, sides: SideFiles) -> None:
    is_replaced = not sides.has_added_tokens_decoder and key in sides.document(SPECIAL_TOKENS_MAP)
    is_token = isinstance(value, str | None) or (isinstance(value, dict) and value.get("__type") == "AddedToken")
    if not (is_token or is_replaced):
        change = {key: value | {"__type": "AddedToken"}} if isinstance(value, dict) else None
        words = f"Special token {key} has to be either str or AddedToken"
        raise _in_config(f"its {key} is no string", words, f'Set "{key}" to the token itself, as a string.', change)


def _require_extra_ids(sides: SideFiles) -> None:
    file = next((name for name in sides.role_files if "additional_special_tokens" in sides.document(name)), "")
    listed = sum("<extra_id_" in special.content for _, special in sides.named_specials(file))
    stated = sides.tokenizer_config.get("extra_ids", 100)
    if listed and stated and listed != stated:
        cause = f"its extra_ids is {stated}, but {listed} such tokens are listed"
        raise _in_config(cause, "Both extra_ids", f'Set "extra_ids" to {listed}.', {"extra_ids": listed})


def require_unknown_token(tokenizer: Tokenizer, class_name: str) -> None:
    """Raise RefusalError if a BPE or WordPiece tokenizer's unknown token is missing from its vocabulary.

    A BPE needs none if it names none, or has a token for every byte.
    """
    model = tokenizer.algorithm
    unknown = tokenizer.unknown_token
    is_bpe = model == "BPE" and unknown is not None and not tokenizer.pipeline.find("ByteLevel", "pre_tokenizer")
    enough = pa.array([unknown or "None", *(["<0xFF>"] if is_bpe else [])])
    if (is_bpe or model == "WordPiece") and not pc.any(pc.is_in(tokenizer.model_entries["token"], enough)).as_py():
        cause = f"{class_name} builds a {model} whose unknown token is not in the vocabulary, so encoding fails"
        words = "not found in the vocabulary" if is_bpe else "Missing [UNK] token from the vocabulary"
        raise RefusalError(
            cause, words, f'Name the right class and "unk_token" in {TOKENIZER_CONFIG}.', TOKENIZER_CONFIG
        )


def _as_meant(key: str, options: dict[str, Any]) -> dict[str, Any]:
    """Return the config edit that turns a string such as "true" or "512" at `key` into a real boolean or number.

    For any other value, the edit is `{key: ...}`, which deletes the key.
    """
    text = str(options.get(key)).lower()
    return {key: {"true": True, "false": False}.get(text, int(text) if text.isdecimal() else ...)}


def _in_config(cause: str, words: str, fix: str, change: dict[str, Any] | None) -> RefusalError:
    return RefusalError(f"{TOKENIZER_CONFIG} is at fault: {cause}", words, fix, TOKENIZER_CONFIG, change=change)


def require_readable(file: ParsedFile, version: Version) -> Iterator[str]:
    """Check a tokenizer.json against the release of tokenizers that this `version` of transformers pins.

    Raise RefusalError if that release cannot load the file, and yield a sentence for each feature it silently ignores.
    """
    for need in (need for need in needs_of(file) if fails_in_transformers(need, version)) if file.tokenizer else ():
        if not need.is_silent:
            raise RefusalError(f"{file.name} has {need.feature}", "", "", file.name, "needs-newer-library")
        yield f"the tokenizers release that it pins ignores {need.feature}"


def unmodelled(release: ReleaseFacts, cls: TokenizerClass, source: ParsedFile, sides: SideFiles) -> Iterator[str]:
    """Yield each reason why vocabdb cannot predict how this `release` of transformers loads the model.

    `source` is the file from which the tokenizer class `cls` takes its vocabulary.
    """
    version = Version(release.version)
    if source.format == "sentencepiece":
        yield from _of_pieces(release, cls, source, sides)
    if source.format == "tiktoken" and version < Version("4.45"):
        yield "this release has no reader of rank files"
    if version < Version("4.48") and _depends_on_prefix(cls, source, sides.tokenizer_config):
        yield "each class of this release treats add_prefix_space in its own way"


def _has_flagged_piece(source: ParsedFile, sides: SideFiles, version: Version) -> bool:
    """Return whether transformers `version` drops an `lstrip`, `rstrip` or `single_word` set on a SentencePiece piece.

    From 4.56 on, only the unknown piece loses these flags.
    """
    assert source.tokenizer
    flagged = [each.content for each in sides.declarations() if each.lstrip or each.rstrip or each.single_word]
    pieces = source.tokenizer.ids_of(flagged)
    return bool(pieces) if version < Version("4.56") else source.tokenizer.unknown_token in pieces


def _of_pieces(release: ReleaseFacts, cls: TokenizerClass, source: ParsedFile, sides: SideFiles) -> Iterator[str]:
    version = Version(release.version)
    is_generic = cls is release.classes[release.generic]
    if not is_generic and source.name not in cls.files and (cls.offset or version < Version("4.57.3")):
        yield f"the class wants another file than {source.name}"
    if is_generic and Version("5") <= version < Version("5.24"):
        yield f"this release's generic class converts {source.name} in a way of its own"
    if release.major == 4 and _has_flagged_piece(source, sides, version):
        yield f"{TOKENIZER_CONFIG} gives flags to a piece of {source.name}, which this release keeps only in part"


def _depends_on_prefix(cls: TokenizerClass, source: ParsedFile, options: dict[str, Any]) -> bool:
    assert source.tokenizer
    if "add_prefix_space" in options and (options["add_prefix_space"] is None or cls.converts_for_prefix):
        return True
    if cls.converts_for_prefix or source.format == "sentencepiece":
        return False
    return "add_prefix_space" in cls.defaults and not source.tokenizer.pipeline.section("pre_tokenizer")
