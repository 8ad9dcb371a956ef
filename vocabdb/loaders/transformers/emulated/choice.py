"""An emulation of how AutoTokenizer picks a tokenizer class, and of which files that class reads."""

from collections.abc import Collection

from packaging.version import Version

from vocabdb.loaders.protocol import RefusalError, UnknownError
from vocabdb.text import listed, quoted
from vocabdb_data.classes import ReleaseFacts, TokenizerClass
from vocabdb_ingest import MODEL_CONFIG, TOKENIZER_CONFIG, SideFiles, is_customary

GENERIC = "PreTrainedTokenizerFast"  # every release knows this name
GENERIC_FIX = f'Set "tokenizer_class" to "{GENERIC}" in {TOKENIZER_CONFIG}.'
TO_GENERIC = {"tokenizer_class": GENERIC}
# These have methods that pipelines and processors call, or take more than text. The generic class has none of that.
_DOING_MORE = (
    *("CodeLlama", "Cohere", "LayoutLMv2", "LayoutLMv3", "LayoutXLM", "Luke", "MLuke", "MarkupLM", "MBart", "Nllb"),
    *("Nougat", "Realm", "SeamlessM4T", "Udop", "Whisper", "M2M100", "Marian", "Tapas", "Wav2Vec2"),
)
JSON = "tokenizer.json"
NOTICES_BYTE_LEVEL = Version("5.22")  # from here on, a Llama class over a ByteLevel file is ignored
_BACKENDS = ("TokenizersBackend", "PythonBackend", "PreTrainedTokenizer", "MistralCommonBackend")
_RANKS = "tiktoken.model"
# With no tokenizer.json, a file of such a name is taken for the class's own.
_STAND_INS = {4: ("tekken.json", "tokenizer.model"), 5: ("tekken.json", "tokenizer.model", _RANKS)}


def named_class(sides: SideFiles) -> str | None:
    names = (sides.document(file).get("tokenizer_class") for file in (TOKENIZER_CONFIG, MODEL_CONFIG))
    return next((name for name in names if isinstance(name, str)), None)


def model_type(sides: SideFiles) -> str:
    return str(sides.document(MODEL_CONFIG).get("model_type") or "")


def choose_class(sides: SideFiles, release: ReleaseFacts, ignores_llama: bool) -> str:
    named = named_class(sides)
    if sides.config().has_custom_code and not release.class_named(named or ""):
        raise UnknownError(f"the class {named or 'in auto_map'} is the model's own code, which vocabdb never runs")
    return _in_release_4(sides, release, named) if release.major == 4 else _in_release_5(sides, release, ignores_llama)


def _in_release_4(sides: SideFiles, release: ReleaseFacts, named: str | None) -> str:
    name = named or release.model_types.get(model_type(sides))
    if name is None:
        cause = "no config names a tokenizer class, or a model type that it knows"
        kind = "unclaimed" if not model_type(sides) or "auto_map" in sides.document(MODEL_CONFIG) else "refused"
        fix = f'Set "tokenizer_class" in {TOKENIZER_CONFIG}.'
        raise RefusalError(cause, "Unrecognized model", fix, TOKENIZER_CONFIG, kind=kind)
    if found := release.class_named(name):
        return found
    spelling = next((known for known in release.names if known.lower() == name.removesuffix("Fast").lower()), None)
    raise RefusalError(
        f"the class {quoted(name)} " + (f"is spelled {spelling}" if spelling else "does not exist there"),
        f"Tokenizer class {name.removesuffix('Fast') if named is None else name} does not exist",
        f'Set "tokenizer_class" to "{spelling or GENERIC}" in {TOKENIZER_CONFIG}.',
        TOKENIZER_CONFIG,
        "needs-newer-library" if name == "TokenizersBackend" else "does-not-load",
        {"tokenizer_class": spelling or GENERIC},
    )


def _in_release_5(sides: SideFiles, release: ReleaseFacts, ignores_llama: bool) -> str:
    name = (named_class(sides) or "").removesuffix("Fast")
    kind = model_type(sides)
    registered = release.model_types.get(kind, "").removesuffix("Fast")
    is_distrusted = kind in release.distrusted_types
    is_free = not sides.config().has_custom_code
    if is_free and ignores_llama and name == "LlamaTokenizer" and not is_distrusted:
        return release.generic
    if not name or (is_free and registered and (is_distrusted or registered in _BACKENDS)):
        name = registered
    return release.generic if name in _BACKENDS else release.class_named(name) or release.generic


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


def does_more(class_name: str) -> bool:
    """Return whether a tokenizer class does more than tokenise, so that the generic class cannot take its place."""
    return class_name.startswith(_DOING_MORE)
