"""The standard names of a model's files, such as tokenizer_config.json, and tests that classify a file by name."""

import re

TOKENIZER_CONFIG = "tokenizer_config.json"
SPECIAL_TOKENS_MAP = "special_tokens_map.json"
ADDED_TOKENS = "added_tokens.json"
MODEL_CONFIG = "config.json"
GENERATION_CONFIG = "generation_config.json"
ADAPTER_CONFIG = "adapter_config.json"
PROCESSOR_CONFIG = "processor_config.json"
SENTENCE_MODULES = "modules.json"  # the mark of a sentence-embedding model
SENTENCE_CONFIG = "sentence_bert_config.json"
GENAI_CONFIG = "genai_config.json"  # of an export for onnxruntime-genai
OLLAMA_PARAMS = "ollama/params"
OLLAMA_TEMPLATE = "ollama/template"
OLLAMA_SYSTEM = "ollama/system"
OLLAMA_MESSAGES = "ollama/messages"
OLLAMA_CONFIG = "ollama/config"
OLLAMA_LAYERS = (OLLAMA_PARAMS, OLLAMA_TEMPLATE, OLLAMA_SYSTEM, OLLAMA_MESSAGES, OLLAMA_CONFIG)
MODELFILE = "Modelfile"
RANK_PATTERN = "pat_str"  # the key of tokenizer_config.json that holds a rank file's split pattern
TEMPLATE_FOLDER = "additional_chat_templates"
_NAMES = (
    *(TOKENIZER_CONFIG, SPECIAL_TOKENS_MAP, ADDED_TOKENS, MODEL_CONFIG, GENERATION_CONFIG),
    *(ADAPTER_CONFIG, PROCESSOR_CONFIG, SENTENCE_MODULES, SENTENCE_CONFIG, GENAI_CONFIG, MODELFILE, *OLLAMA_LAYERS),
)
POOLING_FOLDER = "1_Pooling"
POOLING_CONFIG = f"{POOLING_FOLDER}/config.json"
SIDE_FOLDERS = (TEMPLATE_FOLDER, POOLING_FOLDER)  # their files belong to the model of the folder above
_TEMPLATE_NAME = re.compile(rf"chat_template\.(jinja|json)|{TEMPLATE_FOLDER}/[^/]+\.jinja")
# Files with these standard names belong to the folder's main model, however much their contents disagree.
_CUSTOMARY = re.compile(
    r"(tokenizer|vocab|tekken|encoder)\.json|(vocab|merges|dict)\.txt|vocab\.bpe|bpe\.codes|(source|target)\.spm"
    r"|(tokenizer|spiece|spm|sentencepiece|sentencepiece\.bpe|tiktoken)\.model"
)
_BACKUP = re.compile(r"(^|[._ -])(bak|backup|orig|original|old|copy|tmp|save|part)\d*($|[._ -])|~$|\(\d+\)", re.I)


def is_side_file(name: str) -> bool:
    return name in (*_NAMES, POOLING_CONFIG) or _TEMPLATE_NAME.fullmatch(name) is not None


def is_template_file(name: str) -> bool:
    """Return whether `name` has a Jinja extension, so that the file is read as a chat template if the user names it."""
    return name.lower().endswith((".jinja", ".jinja2", ".j2"))


def is_customary(name: str) -> bool:
    return _CUSTOMARY.fullmatch(name) is not None


def is_backup(name: str) -> bool:
    """Return whether a file name looks like that of a backup copy, such as `tokenizer.json.bak` or `vocab (1).txt`."""
    return _BACKUP.search(name) is not None


def later_shards(name: str) -> list[str]:
    """Return the names of a split GGUF's other shards, given the `name` of the first. Any other name gives [].

    `m-00001-of-00002.gguf` gives `m-00002-of-00002.gguf`.
    """
    match = re.fullmatch(r"(.*)-00001-of-(00\d{3})\.gguf", name)
    return [f"{match[1]}-{n:05}-of-{match[2]}.gguf" for n in range(2, int(match[2]) + 1)] if match else []
