"""The list of the config keys that vocabdb reads, in tokenizer_config.json, config.json and the like.

A published database keeps no other keys, so code that reads a new key must list it here.
"""

from typing import Any

from vocabdb_data.classes import MAJORS, newest
from vocabdb_ingest.assemble.side_files import OTHER_MODALITY, TEXT_CONFIG_KEYS, is_role_key
from vocabdb_ingest.model.file_names import RANK_PATTERN

_KEYS = frozenset(
    (
        *("tokenizer_class", "model_type", "architectures", "chat_template", "stop", RANK_PATTERN, "pretokenize_regex"),
        *("vocab_size", "text_vocab_size", "padded_vocab_size", "additional_vocab_size"),
        *("added_tokens_decoder", "additional_special_tokens", "extra_special_tokens", "extra_ids"),
        *("add_bos_token", "add_eos_token", "add_prefix_space", "legacy", "legacy_behaviour", "split_special_tokens"),
        *("do_lower_case", "strip_accents", "keep_accents", "tokenize_chinese_chars", "split_by_punct"),
        *("clean_up_tokenization_spaces", "model_max_length", "max_len", "padding_side", "truncation_side"),
        *("src_lang", "language", "task", "model_input_names", "renderer", "sp_model_kwargs"),
        *("transformers_version", "fix_mistral_regex", "max_position_embeddings", "max_target_positions"),
        *("pooling_mode", "pooling_mode_cls_token", "pooling_mode_lasttoken"),
        *("do_sample", "temperature", "top_p", "top_k", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff"),
        *("num_beams", "early_stopping", "length_penalty", "num_return_sequences", "use_cache", "cache_implementation"),
        *("max_new_tokens", "max_length", "suppress_tokens", "bad_words_ids"),
        *("lang_to_id", "task_to_id", "is_multilingual", "_from_model_config", "is_encoder_decoder"),
        "image_token_index",
        *("layer_types", "mlp_layer_types", "num_hidden_layers", "embedding_size", "n_positions", "max_seq_length"),
    )
)
_NESTED = (*TEXT_CONFIG_KEYS, "model")  # the last is in genai_config.json
_TOKEN_FIELDS = ("__type", "content", "special", "normalized", "lstrip", "rstrip", "single_word")


def keys_in_use(document: dict[str, Any]) -> dict[str, Any]:
    """Return the config `document` reduced to the keys that affect vocabdb's results."""
    named = {key: None for key in document if _only_its_name_counts(key)}
    kept = {key: value for key, value in document.items() if key in _KEYS or key.endswith("_token_id")}
    roles = {key: _token(value) for key, value in document.items() if is_role_key(key)}
    nested = {key: keys_in_use(document[key]) for key in _NESTED if isinstance(document.get(key), dict)}
    code = {"auto_map": _auto_map(document["auto_map"])} if "auto_map" in document else {}
    used = named | roles | kept | nested | code
    return {key: used[key] for key in document if key in used}


def _only_its_name_counts(key: str) -> bool:
    is_method = any(key in newest(major).methods for major in MAJORS)
    return key.isidentifier() and (is_method or key == "vision_config" or OTHER_MODALITY.search(key) is not None)


def _token(value: Any) -> Any:
    return {key: each for key, each in value.items() if key in _TOKEN_FIELDS} if isinstance(value, dict) else value


def _auto_map(value: Any) -> Any:
    """Return a config's `auto_map` with only its keys, such as `AutoTokenizer`, and not the repos or files it names."""
    return dict.fromkeys(value) if isinstance(value, dict) else [] if isinstance(value, list) else None
