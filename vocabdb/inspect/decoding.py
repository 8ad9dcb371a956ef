"""The implementation of `vocabdb decode`: it finds token ids in pasted text, such as a log line, and decodes them."""

import builtins
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from vocabdb.encode.spelled import spelled
from vocabdb.errors import UsageError
from vocabdb.loaders.emulation import Emulated
from vocabdb.loaders.protocol import Loaded
from vocabdb.store.catalogue import models_by_vocabulary
from vocabdb.store.reader import Reader
from vocabdb.text import id_ranges, listed, quoted
from vocabdb_ingest import Tokenizer

IGNORED_LABEL = -100
_MODELS_TRIED = 50
_IDS = re.compile(r"[\s,;]*(?:-?\d{1,18}(?:\.0*)?(?![\d.-])[\s,;]*)+", re.ASCII)
_ID = re.compile(r"(-?\d+)(?:\.0*)?")
_LIST = re.compile(r"\[([^\[\]]*)\]")
_NUMPY_SCALAR = re.compile(r"\b(?:np|numpy)\.u?int\d+\((-?\d+)\)")
# A shape, the wrapper of a TensorFlow tensor, and a number glued to a word, as in `ids[0]` or `python[4711]`.
_NO_IDS = re.compile(r"\b(?:Size|TensorShape)\(\[[^\[\]]*\]\)|<tf\.Tensor:[^\[\]]*?numpy=|(?<=\w)\[\d+\]")
_CUT_OFF = re.compile(r"\[\s*-?\d[\d\s,.-]*\Z")
_NAMED_TUPLE = re.compile(r"""([:=]\s*)\(([\d\s,-]+)\)""")
_NAME = re.compile(r"""(\w+)["']?(?: is| of)?\s*([:=]?)(?:\s|\[|[\w.]+\()*$""")
_NAME_OF_OTHER_NUMBERS = re.compile(
    r"(?i)(.*_)?(masks?|shapes?|sizes?|dims?|len|lengths?|offsets?|mapping|positions?|ranks?|pids?|(log)?probs|scores"
    r"|(position|type|stop_token|device|block|seq|request|word)_ids|(max|min|num|n)_\w+)"
)


@dataclass(frozen=True)
class Decoding:
    """The result of decoding a list of token ids with one model.

    `label` is the name that the list had in the pasted text, if there were several.
    `text` keeps the special tokens. `missing` are the ids that have no token; their entry in `kinds` is `missing`.
    """

    model: str
    text: str
    ids: list[int]
    tokens: list[str]
    bytes: list[builtins.bytes]
    kinds: list[str]
    missing: list[int]
    notes: list[str]
    label: str = ""


def split_arguments(arguments: Sequence[str]) -> tuple[str, Sequence[str]]:
    """Split the arguments of `vocabdb decode` into the pasted ids, as one string, and the models to decode with.

    Ids that were pasted without quotes arrive as several arguments.
    """
    more = [*takewhile(re.compile(r"[\d\s,\[\]()-]+").fullmatch, arguments[1:])]
    for option in (each for each in arguments if re.match(r"--?[a-z]", each)):
        raise UsageError(f"decode has no option {option}; see `vocabdb decode --help`")
    return " ".join([arguments[0], *more]), arguments[1 + len(more) :]


def ids_in(pasted: str) -> list[tuple[str, list[int]]]:
    """Parse lists of token ids from `pasted` text: bare numbers, a list, the rows of a tensor, or a line of a log.

    Each comes with its name, if the text has several named lists. Shapes, masks and the like are left out.
    """
    if re.search(r"(\d,?|\],)\s*(\.\.\.|…),?\s*[\[\d-]", pasted.replace(", ...", " ...")) and "[" in pasted:
        raise UsageError("the ids were printed with a gap (...); print them whole, as with .tolist()")
    text = _NO_IDS.sub(" ", _NUMPY_SCALAR.sub(r"\1", pasted))
    if _IDS.fullmatch(bare := pasted.strip().strip("(){}")):
        return [("", _numbers(bare))]
    if _CUT_OFF.search(text):
        raise UsageError("the last list has no end; paste it whole, or close it with ]")
    text = _NAMED_TUPLE.sub(r"\1[\2]", text)
    tensors = [each for each in _tensors(text) if not _is_other_numbers(each, text)]
    has_id_name = any(re.search("(?i)ids|tokens|labels", tensor.name) for tensor in tensors)
    if not tensors or (len(tensors) > 1 and not (has_id_name and all(tensor.name for tensor in tensors))):
        cause = "holds several lists" if tensors else "holds no ids"
        raise UsageError(f"{quoted(pasted)} {cause}; give one, as in: vocabdb decode '[1, 2, 3]' TARGET")
    return [(tensor.name if tensors[1:] else "", _numbers(row[1])) for tensor in tensors for row in tensor.rows]


def _numbers(text: str) -> list[int]:
    return [*map(int, _ID.findall(text))]


@dataclass(frozen=True)
class _Tensor:
    """Lists of numbers that belong together. The `word` before them is their `name` if `:` or `=` follows it."""

    rows: list[re.Match[str]]
    word: str
    name: str


def _tensors(text: str) -> list[_Tensor]:
    """Group the lists of numbers in `text`: those with only commas, brackets or line breaks between are rows."""
    tensors: list[_Tensor] = []
    is_nested = False
    for found in _LIST.finditer(text):
        if not _IDS.fullmatch(found[1]):
            continue
        gap = text[tensors[-1].rows[-1].end() if tensors else 0 : found.start()]
        if tensors and not gap.strip(" \t\r\n,[]") and (is_nested or gap.strip(" ")):
            tensors[-1].rows.append(found)
            continue
        is_nested = gap.rstrip().endswith("[")
        word, sign = named.groups() if (named := _NAME.search(gap[-100:])) else ("", "")
        tensors.append(_Tensor([found], word, word if sign else ""))
    return tensors


def _is_other_numbers(tensor: _Tensor, text: str) -> bool:
    """Return whether `tensor` is a mask, a shape or the like, or a lone number in a log's line, as a process id is."""
    if _NAME_OF_OTHER_NUMBERS.fullmatch(tensor.word):
        return True
    (first, *others) = tensor.rows
    if others or tensor.name or len(_numbers(first[1])) > 1:
        return False
    before = text[: first.start()].rpartition("\n")[2].rstrip()
    after = text[first.end() :].partition("\n")[0].strip()
    return bool(after) and not before.endswith(("(", "["))


def likely_models(reader: Reader, sequences: Sequence[Sequence[int]], notify: Callable[[str], None]) -> list[str]:
    """Return the names of the stored models to decode `sequences` with, when the user names no model."""
    names = models_by_vocabulary(reader, max((each for ids in sequences for each in ids), default=0))
    if not names:
        raise UsageError("no model is stored; name one after the ids, or run `vocabdb sync --landmarks`")
    if len(names) > _MODELS_TRIED:
        notify(f"cut to {_MODELS_TRIED} of {len(names):,} stored vocabularies; name a model after the ids to try it")
    return names[:_MODELS_TRIED]


def decoding_of(name: str, loaded: Loaded, ids: Sequence[int], label: str = "") -> Decoding:
    tokenizer = tokenizer_of(loaded)
    rows = tokenizer.rows_at(ids)
    missing = sorted({*ids} - rows.keys())
    tokens, values, kinds = spelled(tokenizer, ids)
    text = decoded(loaded, [each for each in ids if each in rows])
    kinds = [kind if each in rows else "missing" for each, kind in zip(ids, kinds, strict=True)]
    return Decoding(name, text, [*ids], tokens, values, kinds, missing, _notes(missing, tokenizer), label)


def tokenizer_of(loaded: Loaded) -> Tokenizer:
    return loaded.decoding_tokenizer if isinstance(loaded, Emulated) else loaded.tokenizer or loaded.model.tokenizer


def decoded(loaded: Loaded, ids: Sequence[int]) -> str:
    """Decode `ids` with the loader's decoder, or by joining the tokens' bytes if the loader cannot decode."""
    if (text := loaded.decode(ids)) is not None:
        return text
    tokenizer = loaded.tokenizer or loaded.model.model_files.tokenizer
    text = b"".join(spelled(tokenizer, ids)[1]).decode(errors="replace")
    return text.removeprefix(" ") if tokenizer and tokenizer.settings.native.get("add_dummy_prefix") else text


def _notes(missing: Sequence[int], tokenizer: Tokenizer) -> list[str]:
    notes = ["-100 marks a label that carries no loss, and is left out."] if IGNORED_LABEL in missing else []
    if others := [each for each in missing if each != IGNORED_LABEL]:
        shown = listed([*map(str, others)], 6) if others[0] < 0 else id_ranges(others, 6)
        notes.append(
            f"No token has {'these ids, which are' if others[1:] else 'this id, which is'} left out: {shown}. "
            f"The highest id is {tokenizer.highest_id}, so this may be the wrong tokenizer."
        )
    return notes
