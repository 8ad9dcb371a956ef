"""An emulation of how AutoTokenizer picks a tokenizer class from `tokenizer_class` and `model_type`."""

from packaging.version import Version

from vocabdb.loaders.protocol import RefusalError, UnknownError
from vocabdb.text import quoted
from vocabdb_data.classes import ReleaseFacts
from vocabdb_ingest import MODEL_CONFIG, TOKENIZER_CONFIG, SideFiles

GENERIC = "PreTrainedTokenizerFast"  # every release knows this name
GENERIC_FIX = f'Set "tokenizer_class" to "{GENERIC}" in {TOKENIZER_CONFIG}.'
TO_GENERIC = {"tokenizer_class": GENERIC}
JSON = "tokenizer.json"
NOTICES_BYTE_LEVEL = Version("5.22")  # from here on, a Llama class over a ByteLevel file is ignored
_BACKENDS = ("TokenizersBackend", "PythonBackend", "PreTrainedTokenizer", "MistralCommonBackend")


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
    name, kind = (named_class(sides) or "").removesuffix("Fast"), model_type(sides)
    registered = release.model_types.get(kind, "").removesuffix("Fast")
    is_distrusted, is_free = kind in release.distrusted_types, not sides.config().has_custom_code
    if is_free and ignores_llama and name == "LlamaTokenizer" and not is_distrusted:
        return release.generic
    if not name or (is_free and registered and (is_distrusted or registered in _BACKENDS)):
        name = registered
    return release.generic if name in _BACKENDS else release.class_named(name) or release.generic
