"""Building the tokenizer_config.json, and the added-token entries, that accompany a newly written vocabulary file."""

from typing import Any

from vocabdb.loaders.transformers.emulated.choice import model_type, named_class
from vocabdb_data.classes import newest
from vocabdb_ingest import LayerToken, ModelFiles, SideFiles, Tokenizer

ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
_CARRIED = (
    *("model_max_length", "padding_side", "truncation_side", "clean_up_tokenization_spaces"),
    *("model_input_names", "split_special_tokens"),
)


def placeholder(token_id: int) -> str:
    return f"<|placeholder_{token_id}|>"


def listing(token: LayerToken) -> dict[str, Any]:
    return {"content": token.token, **{flag: getattr(token, flag) for flag in _FLAGS}}


def class_settings(model_files: ModelFiles, tokenizer: Tokenizer) -> dict[str, Any]:
    """Return the `padding_side` and `model_input_names` that the model's tokenizer class uses by default.

    They must be written out when the class changes, since the new class has defaults of its own.
    """
    sides = SideFiles(model_files.files)
    known = newest()
    name = known.class_named(named_class(sides) or known.model_types.get(model_type(sides), ""))
    has_types = (
        known.classes[name].gives_types if name and name != known.generic else tokenizer.algorithm == "WordPiece"
    )
    return {
        "padding_side": "left" if name and known.classes[name].pads_left else "right",
        "model_input_names": ["input_ids", *(["token_type_ids"] if has_types else []), "attention_mask"],
    }


def role_ids(model_files: ModelFiles, tokenizer: Tokenizer) -> dict[str, int]:
    claims = (claim for claim in reversed(model_files.claims) if claim.token)
    return {claim.role: claim.id for claim in claims if claim.id is not None and tokenizer.name_at(claim.id)}


def tokenizer_config(model_files: ModelFiles, tokenizer: Tokenizer, added: dict[int, Any]) -> dict[str, Any]:
    """Return the tokenizer_config.json for a converted tokenizer, without `tokenizer_class` and its options.

    `added` maps ids to the entries for `added_tokens_decoder`: the tokens that loaders must match whole in a text.
    """
    own = SideFiles(model_files.files).tokenizer_config
    roles = {role: i for role, i in role_ids(model_files, tokenizer).items() if role in ROLES and i in added}
    config = {f"{role}_token": added[roles[role]]["content"] for role in ROLES if role in roles}
    config |= {"clean_up_tokenization_spaces": False} | class_settings(model_files, tokenizer)
    config |= {key: own[key] for key in _CARRIED if key in own}
    config |= _further_specials(model_files, {entry["content"] for entry in added.values()})
    templates = [{"name": each.name, "template": each.template} for each in model_files.templates]
    if templates:
        is_one = [each["name"] for each in templates] == ["default"]
        config["chat_template"] = templates[0]["template"] if is_one else templates
    return config | {"added_tokens_decoder": {str(token_id): added[token_id] for token_id in sorted(added)}}


def _further_specials(model_files: ModelFiles, listed: set[str]) -> dict[str, Any]:
    """Return the config keys for special tokens other than BOS, EOS, UNK and the like, limited to those in `listed`.

    They go under `additional_special_tokens` and `extra_special_tokens`, which transformers 4 and 5 both read.
    """
    sides = SideFiles(model_files.files)
    named = [each for file in sides.role_files for each in sides.named_specials(file) if each[1].content in listed]
    unnamed = list(dict.fromkeys(special.content for role, special in named if role is None))
    roles = {f"{role}_token": special.content for role, special in reversed(named) if role and role not in ROLES}
    keys = {"additional_special_tokens": unnamed, "extra_special_tokens": roles}
    return {key: value for key, value in keys.items() if value}


def cut_out(tokenizer: Tokenizer) -> dict[int, dict[str, Any]]:
    """Return the added-token entries, by id, for the tokens that a loader must match whole before splitting a text.

    Besides the added tokens, they include the control tokens of a SentencePiece or tekken file, whose own library never
    matches them in text.
    """
    declared = {t.id: listing(t) for t in tokenizer.added_tokens if t.declared_in != "sentencepiece"}
    controls = (t for t in tokenizer.layer if t.kind in ("special", "unknown") and t.token)
    has_own = tokenizer.format in ("sentencepiece", "tekken")
    return dict(sorted(({t.id: listing(t) | {"special": True} for t in controls if has_own} | declared).items()))
