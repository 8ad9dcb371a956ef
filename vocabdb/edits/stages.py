"""Edits to a tokenizer's pipeline: normalizer, pre-tokenizer, post-processor, decoder, leading space, BOS and EOS."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from vocabdb.edits.added import set_flags
from vocabdb.edits.configs import set_options
from vocabdb.edits.draft import CannotRepairError, Draft, Edit, edit, set_keys, together
from vocabdb.edits.vocabulary import remake
from vocabdb.edits.writers.gguf import cutting_keys, role_key
from vocabdb.edits.writers.tokenizer_json import documents, post_processor, section_of
from vocabdb.errors import CannotEncodeError
from vocabdb.loaders.default import DefaultLoader
from vocabdb.loaders.file import File
from vocabdb.loaders.protocol import BosAndEos
from vocabdb.loaders.transformers.emulated.choice import JSON, TO_GENERIC
from vocabdb_data.probes import PROBES
from vocabdb_ingest import METASPACE, SEQUENCE_KEYS, Model, SideFiles, Tokenizer

Component = dict[str, Any]
CUTTING_OPTIONS = (
    *("tokenizer_class", "legacy", "add_prefix_space", "do_lower_case", "strip_accents"),
    *("tokenize_chinese_chars", "split_special_tokens"),
)


@edit
def set_fields(draft: Draft, file: str, fields: Mapping[str, Any], within: str | None = None) -> None:
    with draft.document(file, keeping="model.vocab" if within == "model" else "model") as document:
        (document[within] if within else document).update(fields)


@edit
def copy_sections(draft: Draft, file: str, source: Tokenizer, *sections: str) -> None:
    """Copy `sections` such as "normalizer" from `source` into the tokenizer.json `file`, where they differ."""
    own = draft.vocabularies()[file].pipeline
    differing = [name for name in sections if own.section(name) != source.pipeline.section(name)]
    set_fields(file, {name: section_of(source, name) for name in differing})(draft)


@edit
def change_stages(draft: Draft, file: str, change: Callable[[str, Component], Component | None]) -> None:
    """Replace each pipeline step in a tokenizer.json with `change(section, step)`, or remove it if that returns None.

    `section` is a key such as "normalizer" or "decoder"; the steps inside a Sequence are visited one by one.
    """
    with draft.document(file, keeping="model") as document:
        for section in SEQUENCE_KEYS.keys() & document.keys():
            document[section] = _changed(document[section], section, change)


def _changed(stage: Any, section: str, change: Callable[[str, Component], Component | None]) -> Component | None:
    key = SEQUENCE_KEYS[section]
    if stage and key in stage:
        return dict(stage) | {key: [*filter(None, (_changed(child, section, change) for child in stage[key]))]}
    return change(section, stage) if stage else None


@edit
def set_prefix(draft: Draft, file: str, has_prefix: bool) -> None:
    """Set whether the tokenizer in `file` puts a space before the text (SentencePiece's `add_dummy_prefix`)."""
    if file in draft.names_of("gguf"):
        draft.set_keys(file, {"ggml.add_space_prefix": has_prefix})
    elif file in draft.names_of("sentencepiece"):
        with draft.pieces(file) as model:
            model.normalizer_spec.add_dummy_prefix = has_prefix
    else:
        needs_stages = has_prefix and not draft.vocabularies()[file].pipeline.find("Metaspace", "pre_tokenizer")
        change_stages(file, lambda section, stage: _with_prefix(section, stage, has_prefix))(draft)
        if needs_stages:
            with draft.document(file, keeping="model") as document:
                prepend = {"type": "Prepend", "prepend": METASPACE}
                strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
                document["normalizer"] = _sequence("normalizer", prepend, document.get("normalizer"))
                document["decoder"] = _sequence("decoder", document.get("decoder"), strip)
            _keep_matched(draft)


def _with_prefix(section: str, stage: Component, has_prefix: bool) -> Component | None:
    if stage.get("type") == "Metaspace":
        keys = {"prepend_scheme": "always" if has_prefix else "never"}
        return stage | keys | ({"add_prefix_space": has_prefix} if "add_prefix_space" in stage else {})
    return None if (section, stage.get("type")) in (("normalizer", "Prepend"), ("decoder", "Strip")) else stage


def _sequence(section: str, *stages: Component | None) -> Component | None:
    flat = list(_flattened(section, stages))
    return {"type": "Sequence", SEQUENCE_KEYS[section]: flat} if flat[1:] else next(iter(flat), None)


def _flattened(section: str, stages: tuple[Component | None, ...]) -> Iterator[Component]:
    for stage in filter(None, stages):
        yield from stage.get(SEQUENCE_KEYS[section], [stage])


@edit
def set_bos_and_eos(draft: Draft, file: str, bos_and_eos: BosAndEos) -> None:
    """Set the ids added before and after every text, in `file` and in the config's `add_bos_token`/`add_eos_token`."""
    tokenizer = draft.vocabularies().get(file)
    ends = dict(zip(("bos", "eos"), bos_and_eos, strict=True))
    if tokenizer and tokenizer.format == "gguf":
        _wrap_gguf(draft, file, tokenizer, ends)
        return
    is_json = tokenizer is not None and tokenizer.format == "tokenizer.json"
    if tokenizer and is_json and tokenizer.pipeline.bos_and_eos() != bos_and_eos:
        wrapper = post_processor(draft.tokenizer, bos_and_eos)
        with draft.document(file, keeping="model") as document:
            others = [s for s in _flattened("post_processor", (document.get("post_processor"),)) if _only_trims(s)]
            document["post_processor"] = _sequence("post_processor", *others, wrapper)
    options = SideFiles(draft.model_files.files).tokenizer_config
    has_keys = not is_json or "Llama" in str(options.get("tokenizer_class"))
    keys = {f"add_{role}_token": bool(ids) for role, ids in ends.items()}
    set_options({key: value for key, value in keys.items() if key in options or has_keys})(draft)


def _only_trims(stage: Component) -> bool:
    return stage.get("type") == "ByteLevel"


def _wrap_gguf(draft: Draft, file: str, tokenizer: Tokenizer, ends: dict[str, list[int]]) -> None:
    for (role, ids), old in zip(ends.items(), tokenizer.pipeline.bos_and_eos(), strict=True):
        if ids[1:]:
            raise CannotRepairError("A GGUF can put only one token on each side of a text.")
        if ids != old:
            draft.set_keys(file, {f"ggml.add_{role}_token": bool(ids)} | {role_key(role): i for i in ids})


@edit
def follow_file(draft: Draft) -> None:
    """Make transformers use tokenizer.json as written, by naming the generic class; create the file if missing."""
    is_new = JSON not in draft.contents
    if is_new:
        remake(JSON, draft.tokenizer)(draft)
    _keep_matched(draft, only_special=not is_new)
    set_options(TO_GENERIC)(draft)


def _keep_matched(draft: Draft, only_special: bool = False) -> None:
    """Keep the added tokens from a normalizer that prepends a space, or they would match only after a space."""
    tokenizer = draft.vocabularies().get(JSON)
    added = [token for token in draft.tokenizer.added_tokens if token.special or not only_special]
    normalized = [token.token for token in added if token.normalized]
    if normalized and tokenizer and tokenizer.pipeline.find("Prepend"):
        set_flags({name: {"normalized": False} for name in normalized})(draft)


@edit
def restore_cutting(draft: Draft, base: Model, texts: Sequence[str]) -> None:
    """Copy tokenization settings from the model `base`, a group at a time, until `texts` get `base`'s ids."""
    texts = texts or [PROBES["plain"]]
    is_gguf = draft.tokenizer.format == "gguf"
    wanted = DefaultLoader().load(base).encode(texts)
    for step in _gguf_steps(draft, base) if is_gguf else _folder_steps(draft, base):
        step(draft)
        with suppress(CannotEncodeError):
            if (File() if is_gguf else DefaultLoader()).load(Model("", draft.model_files, "")).encode(texts) == wanted:
                return


def _gguf_steps(draft: Draft, base: Model) -> Iterator[Edit]:
    file = draft.model_files.primary.name
    pieces = (each.tokenizer for each in base.model_files.files if each.format == "sentencepiece")
    keys = next(cutting_keys(base.tokenizer))
    if "ggml.scores" in keys:
        # The real scores are better than those that merges imply, and a converter pads the list to the embedding.
        scores = next(cutting_keys(next(pieces, None) or base.tokenizer))["ggml.scores"]
        count = len(draft.keys(file)["ggml.tokens"])
        keys["ggml.scores"] = (scores + [0.0] * count)[:count]
    yield set_keys(file, {key: value for key, value in keys.items() if not isinstance(value, list | bytes)})
    yield set_keys(file, {key: value for key, value in keys.items() if isinstance(value, list)})


def _folder_steps(draft: Draft, base: Model) -> Iterator[Edit]:
    own, theirs = (SideFiles(each.files).tokenizer_config for each in (draft.model_files, base.model_files))
    change = {key: theirs.get(key, ...) for key in CUTTING_OPTIONS if own.get(key) != theirs.get(key) and theirs}
    if draft.tokenizer.format != "tokenizer.json":
        yield set_options(change)
        return
    file = draft.model_files.primary.name
    made = next(documents(base.tokenizer))
    merges = {"merges": made["model"].pop("merges")} if "merges" in made["model"] else {}
    options = {key: value for key, value in made["model"].items() if key != "vocab"}
    sections = {name: made[name] for name in ("normalizer", "pre_tokenizer", "decoder")}
    yield together(set_fields(file, sections), set_fields(file, options, within="model"))
    yield set_options(change)
    yield set_fields(file, merges, within="model")
