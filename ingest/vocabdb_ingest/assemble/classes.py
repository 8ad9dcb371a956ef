"""What transformers' tokenizer classes supply in code, and no file states."""

from dataclasses import dataclass, field

from vocabdb_ingest.model.records import Config

CLASS_DEFAULT = "class default"
# What their ids are.
CLASSES_WITHOUT_VOCABULARY = {
    "CanineTokenizer": "Unicode code points",
    "ByT5Tokenizer": "UTF-8 bytes plus 3",
    "PerceiverTokenizer": "UTF-8 bytes plus 6",
    "DiaTokenizer": "UTF-8 bytes",
}


@dataclass(frozen=True)
class Profile:
    name: str = ""
    roles: dict[str, str] = field(default_factory=dict)
    before: tuple[str, ...] = ()  # the roles, or the tokens, that go before a text
    after: tuple[str, ...] = ()


_END_OF_TEXT = dict.fromkeys(("bos", "eos", "unk"), "<|endoftext|>")
_LLAMA = {"bos": "<s>", "eos": "</s>", "unk": "<unk>"}
_FAIRSEQ = _LLAMA | {"cls": "<s>", "sep": "</s>", "pad": "<pad>", "mask": "<mask>"}
_BERT = {"unk": "[UNK]", "sep": "[SEP]", "pad": "[PAD]", "cls": "[CLS]", "mask": "[MASK]"}
_T5 = {"eos": "</s>", "unk": "<unk>", "pad": "<pad>"}

BERT = Profile("bert", _BERT, ("cls",), ("sep",))
_PROFILES = (
    BERT,
    Profile("gpt2", _END_OF_TEXT),
    Profile("gptneox", _END_OF_TEXT),
    Profile("whisper", _END_OF_TEXT),
    Profile("qwen2", {"eos": "<|endoftext|>", "pad": "<|endoftext|>", "unk": "<|endoftext|>"}),
    Profile("clip", _END_OF_TEXT | {"bos": "<|startoftext|>", "pad": "<|endoftext|>"}, ("bos",), ("eos",)),
    Profile("llama", _LLAMA, ("bos",)),
    Profile("gemma", {"bos": "<bos>", "eos": "<eos>", "unk": "<unk>", "pad": "<pad>"}, ("bos",)),
    Profile("albert", _BERT | {"unk": "<unk>", "pad": "<pad>"}, ("cls",), ("sep",)),
    *(Profile(name, _BERT, ("cls",), ("sep",)) for name in ("deberta", "debertav2")),
    *(Profile(name, _T5, (), ("eos",)) for name in ("t5", "mt5", "pegasus", "marian", "byt5")),
    Profile("mbart", _FAIRSEQ, (), ("eos", "src_lang")),
    *(Profile(name, _FAIRSEQ, ("src_lang",), ("eos",)) for name in ("mbart50", "nllb")),
    Profile("m2m100", _FAIRSEQ, (), ("eos",)),
    Profile("esm", {role: f"<{role}>" for role in ("cls", "eos", "unk", "pad", "mask")}, ("cls",), ("eos",)),
    Profile("chatglm4", {}, ("[gMASK]", "<sop>")),
    *(Profile(name, _FAIRSEQ, ("cls",), ("sep",)) for name in ("roberta", "xlmroberta", "camembert", "phobert")),
    Profile("mpnet", _FAIRSEQ | {"unk": "[UNK]"}, ("cls",), ("sep",)),
)
_ALIASES = {
    **dict.fromkeys(("distilbert", "electra", "mobilebert", "squeezebert", "convbert", "layoutlm"), "bert"),
    **dict.fromkeys(("bart", "longformer", "led", "mvp"), "roberta"),
    **dict.fromkeys(("gptneo", "gptj", "codegen", "gptbigcode"), "gpt2"),
    **dict.fromkeys(("codellama", "mistral", "mixtral", "internlm2"), "llama"),
    **dict.fromkeys(("gemma2", "gemma3", "gemma3text"), "gemma"),
    **dict.fromkeys(("qwen2moe", "qwen3", "qwen3moe"), "qwen2"),
    "cliptextmodel": "clip",
}
_BY_NAME = {profile.name: profile for profile in _PROFILES}


def profile_of(config: Config) -> Profile:
    """By `tokenizer_class`, or by `model_type` where no class is named."""
    stated = config.tokenizer_class or config.model_type or ""
    name = stated.removesuffix("Fast").removesuffix("Tokenizer").lower().replace("-", "").replace("_", "")
    name = _ALIASES.get(name, name)
    return _BY_NAME.get(name, Profile(name))
