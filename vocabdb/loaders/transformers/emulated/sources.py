"""The choice of the files that a transformers tokenizer class reads when it does not use tokenizer.json."""

from collections.abc import Collection

from vocabdb.loaders.protocol import RefusalError
from vocabdb.loaders.transformers.emulated.choice import GENERIC_FIX, JSON, TO_GENERIC
from vocabdb.text import listed
from vocabdb_data.classes import ReleaseFacts, TokenizerClass
from vocabdb_ingest import TOKENIZER_CONFIG, is_customary

_RANKS = "tiktoken.model"
# With no tokenizer.json, a file of such a name is taken for the class's own.
_STAND_INS = {4: ("tekken.json", "tokenizer.model"), 5: ("tekken.json", "tokenizer.model", _RANKS)}


def source_names(class_name: str, release: ReleaseFacts, present: Collection[str]) -> list[str]:
    cls = release.classes[class_name]
    names = [name for name in cls.files if is_customary(name)]
    stand_ins = [name for name in _STAND_INS[release.major] if name in present and JSON not in present]
    is_complete = bool(names) and {*names} <= {*present}
    if stand_ins and not is_complete and _takes_any_file(cls, release, names):
        return stand_ins[:1]
    if absent := [name for name in names or [JSON] if name not in present]:
        is_silent = release.major > 4 and not cls.is_python and class_name != release.generic
        cause, fix = _lack(class_name, release, absent, present)
        change = TO_GENERIC if JSON in present else None
        raise RefusalError(cause, "", fix, absent[0], change=change, kind="emptied" if is_silent else "refused")
    return names


def _lack(class_name: str, release: ReleaseFacts, absent: list[str], present: Collection[str]) -> tuple[str, str]:
    """Return two messages, the cause and the fix, for a tokenizer class whose `absent` files the folder lacks."""
    cause = f"{class_name.removesuffix('Fast')} needs {listed(absent)}, which the folder lacks"
    if _RANKS in present and class_name == release.generic:
        return "it looks for a rank file only under the name tokenizer.model", f"Copy {_RANKS} to that name."
    if JSON not in present:
        return cause, f"Get {listed(absent)} from the model's source, or name the class that reads what is there."
    if release.classes[class_name].is_python:
        return cause, f"{GENERIC_FIX} Or get {listed(absent)} from the model's source."
    return f"`add_prefix_space` in {TOKENIZER_CONFIG} makes it set {JSON} aside; then {cause}", GENERIC_FIX


def _takes_any_file(cls: TokenizerClass, release: ReleaseFacts, names: list[str]) -> bool:
    """Return whether the class converts a vocabulary file of another name where its own, `names`, are absent."""
    if cls.is_python:
        return False
    return release.major > 4 or not cls.with_sources or any(name.endswith(".model") for name in names)
