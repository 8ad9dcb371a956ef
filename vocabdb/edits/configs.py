"""Edits to a model's configuration: tokenizer options, special tokens, stop ids and chat templates."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vocabdb.edits.draft import Draft, edit
from vocabdb.edits.writers.gguf import role_key
from vocabdb.edits.writers.side_files import class_settings
from vocabdb.loaders.default import default_stops
from vocabdb.loaders.protocol import Loaded
from vocabdb.loaders.transformers.emulated import PINNED
from vocabdb.loaders.transformers.emulated.choice import GENERIC
from vocabdb_data.classes import newest
from vocabdb_ingest import (
    CLASS_DEFAULT,
    GENAI_CONFIG,
    GENERATION_CONFIG,
    MODEL_CONFIG,
    SPECIAL_TOKENS_MAP,
    TOKENIZER_CONFIG,
    ChatTemplate,
    Model,
    SideFiles,
    SpecialTokenSetting,
    is_template_file,
)

# generate() takes these from config.json only while there is no generation_config.json.
_GENERATION_KEYS = (
    *("bos_token_id", "pad_token_id", "decoder_start_token_id", "forced_bos_token_id", "forced_eos_token_id"),
    *("max_length", "min_length", "do_sample", "num_beams", "temperature", "top_k", "top_p", "repetition_penalty"),
    *("early_stopping", "length_penalty", "no_repeat_ngram_size", "encoder_no_repeat_ngram_size", "typical_p"),
    *("bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "num_return_sequences", "use_cache"),
    *("eos_token_id", "forced_decoder_ids"),
    *("num_beam_groups", "diversity_penalty", "remove_invalid_values", "exponential_decay_length_penalty"),
)


@edit
def set_options(draft: Draft, change: Mapping[str, Any]) -> None:
    """Set the keys of `change` in tokenizer_config.json; a value of `...` deletes the key."""
    is_leaving = change.get("tokenizer_class") == GENERIC and draft.model_files.config.tokenizer_class != GENERIC
    defaults = _class_defaults(draft) if is_leaving else {}
    with draft.document(TOKENIZER_CONFIG) as options:
        options |= change
        options |= {key: value for key, value in defaults.items() if key not in options}
        for key in [key for key in change if change[key] is ...]:
            del options[key]


def _class_defaults(draft: Draft) -> dict[str, Any]:
    """Return the defaults of the model's tokenizer class, such as `bos_token`, that the generic fast class lacks."""
    claims = (claim for claim in draft.model_files.claims if claim.claimed_by == CLASS_DEFAULT)
    roles = {f"{claim.role}_token": claim.token for claim in claims}
    settings = class_settings(draft.model_files, draft.tokenizer)
    if _inputs_as_in_generic_class(draft):
        del settings["model_input_names"]
    return roles | {key: value for key, value in settings.items() if value != "right"}


def _inputs_as_in_generic_class(draft: Draft) -> bool:
    """Return whether a pair gets type ids in transformers 4 and none in 5, which no value of the key can say."""
    outcomes = [loader.load(Model("", draft.model_files, "")) for loader in PINNED]
    pairs = [each.pair() or {} for each in outcomes if isinstance(each, Loaded)]
    return ["token_type_ids" in pair.get("inputs", ()) for pair in pairs] == [True, False]


@edit
def set_role_id(draft: Draft, claim: SpecialTokenSetting, token_id: int) -> None:
    """Change a special token's id, such as `eos_token_id`, to `token_id` in the file where `claim` was read."""
    if claim.claimed_by in draft.vocabularies("gguf"):
        draft.set_keys(claim.claimed_by, {role_key(claim.role): token_id})
        return
    with draft.document(claim.claimed_by) as document:
        for config in _configs_in(document):
            for key in (key for key in config if key.startswith(f"{claim.role}_") and "token" in key):
                value = config[key]
                if isinstance(value, list):
                    config[key] = list(dict.fromkeys(token_id if each == claim.id else each for each in value))
                elif type(value) is int and value == claim.id:
                    config[key] = token_id


def _configs_in(config: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield config
    for value in config.values():
        yield from _configs_in(value) if isinstance(value, dict) else ()


@edit
def set_role_token(draft: Draft, role: str, token: str) -> None:
    for file in (TOKENIZER_CONFIG, SPECIAL_TOKENS_MAP):
        with draft.document(file) as document:
            old = document.get(f"{role}_token")
            if old is not None or file == TOKENIZER_CONFIG:
                document[f"{role}_token"] = old | {"content": token} if isinstance(old, dict) else token


@edit
def add_stops(draft: Draft, ids: Sequence[int]) -> None:
    """Make generation stop at `ids`, the full list of stop ids, in the file that the model's own library reads.

    A newly made generation_config.json also takes over the stop ids that applied without it. A GGUF gains only the last
    of `ids`.
    """
    primary = draft.model_files.primary
    if primary.format == "gguf":
        keys = draft.keys(primary.name)
        free = [key for key in map(role_key, ("eos", "eot", "eom")) if key not in keys] or [role_key("eot")]
        draft.set_keys(primary.name, {free[0]: ids[-1]})
        return
    if default_stops(Model("", draft.model_files, ""))[0].source == GENAI_CONFIG:
        with draft.document(GENAI_CONFIG) as document:
            document["model"]["eos_token_id"] = list(ids)
        return
    if GENERATION_CONFIG not in draft.contents:
        ids = list(dict.fromkeys([*_stops_without_file(draft), *ids]))
    set_generation_keys({"eos_token_id": list(ids) if ids[1:] else ids[0]})(draft)


@edit
def set_generation_keys(draft: Draft, change: Mapping[str, Any]) -> None:
    """Set the keys of `change` in generation_config.json. A new file also takes over those of config.json."""
    sides = SideFiles(draft.model_files.files)
    is_new = GENERATION_CONFIG not in draft.contents
    config = sides.text_config | {
        key: value for key, value in sides.document(MODEL_CONFIG).items() if value is not None
    }
    with draft.document(GENERATION_CONFIG) as document:
        document |= {key: config[key] for key in _GENERATION_KEYS if is_new and config.get(key) is not None}
        document |= change


def _stops_without_file(draft: Draft) -> list[int]:
    """Return the ids at which a model stops when it has no generation_config.json, which are those of config.json.

    If config.json states none, they are the defaults of the model type, provided those are special or added tokens in
    this vocabulary.
    """
    stated = default_stops(Model("", draft.model_files, ""))[0].ids
    by_type = newest().default_stops.get(draft.model_files.config.model_type or "", [])
    controls = {token.id for token in draft.tokenizer.layer}
    return [token_id for token_id in by_type if token_id in controls] if stated is None else stated


@edit
def set_template(draft: Draft, template: str, files: Sequence[str], name: str = "default") -> None:
    """Write `template` as the chat template called `name` into each of `files`: JSON configs, .jinja files or GGUFs."""
    for file in files:
        if file in draft.vocabularies("gguf"):
            draft.set_keys(file, {"chat_template" if name == "default" else f"chat_template.{name}": template})
        elif is_template_file(file):
            draft.set_text(file, template.replace("\n", "\r\n") if "\r\n" in draft.text(file) else template)
        else:
            with draft.document(file) as document:
                document["chat_template"] = _with_named(document.get("chat_template"), name, template)


@edit
def replace_template(draft: Draft, old: ChatTemplate, new: str) -> None:
    """Replace the chat template `old` with the text `new` in every file that has a copy of it."""
    copies = [each for copy in SideFiles(draft.model_files.files).template_copies() for each in copy]
    for each in dict.fromkeys([old, *(each for each in copies if each.template.strip() == old.template.strip())]):
        ending = "\n" if is_template_file(each.file) and draft.text(each.file).endswith("\n") else ""
        set_template(new + ending, [each.file], each.name)(draft)


def _with_named(templates: Any, name: str, template: str) -> Any:
    if isinstance(templates, list):
        return [entry | {"template": template} if entry.get("name") == name else entry for entry in templates]
    return templates | {name: template} if isinstance(templates, dict) else template
