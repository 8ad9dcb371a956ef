"""The defaults that transformers' tokenizer classes have in code and no file states, such as their special tokens.

They come from vocabdb's recorded measurements of transformers releases.
"""

from dataclasses import dataclass, field

from vocabdb_data.classes import MAJORS, TEXT, ReleaseFacts, TokenizerClass, newest
from vocabdb_ingest.model.records import Config

CLASS_DEFAULT = "class default"
# The classes that need no vocabulary file, and what their ids stand for.
CLASSES_WITHOUT_VOCABULARY = {
    "CanineTokenizer": "Unicode code points",
    "ByT5Tokenizer": "UTF-8 bytes plus 3",
    "PerceiverTokenizer": "UTF-8 bytes plus 6",
    "DiaTokenizer": "UTF-8 bytes",
}


@dataclass(frozen=True)
class Profile:
    """The defaults of one transformers tokenizer class: its special tokens, and which of them it puts around a text.

    `name` is the class name in lower case and without `Tokenizer`, such as `xlmroberta`. `roles` maps `bos`, `eos` and
    so on to tokens.
    """

    name: str = ""
    roles: dict[str, str] = field(default_factory=dict)
    before: tuple[str, ...] = ()  # the roles, or the tokens, that go before a text
    after: tuple[str, ...] = ()
    src_lang: str = ""
    is_bert: bool = False

    @property
    def is_speech_alphabet(self) -> bool:
        return self.name in ("wav2vec2", "wav2vec2ctc", "hubert", "wavlm")


# The special tokens before and after a text, for unmeasured classes: those that split in Python, and custom code.
_AROUND = {
    **dict.fromkeys(("marian", "byt5", "m2m100"), ((), ("eos",))),
    "esm": (("cls",), ("eos",)),
    "phobert": (("cls",), ("sep",)),
    "chatglm4": (("[gMASK]", "<sop>"), ()),
    "whisper": ((), ()),  # its tokens depend on the task
}
_ALIKE = {"InternLM2Tokenizer": "LlamaTokenizer", "internlm2": "LlamaTokenizer", "clip_text_model": "CLIPTokenizer"}


def profile_of(config: Config) -> Profile:
    """Return the defaults of a model's transformers tokenizer class, found by `tokenizer_class` or else `model_type`.

    The class is looked up in transformers 4 first, then in 5.
    """
    stated = (config.tokenizer_class or config.model_type or "").removesuffix("Fast")
    for release in map(newest, MAJORS):
        named = _ALIKE.get(stated) or (stated if config.tokenizer_class else release.model_types.get(stated, ""))
        spelled = next((name for name in release.names if name.lower() == named.removesuffix("Fast").lower()), None)
        if spelled:
            return _measured(_short(spelled), release, release.classes[release.names[spelled]])
    return Profile(_short(stated), {}, *_AROUND.get(_short(stated), ((), ())))


def bert() -> Profile:
    return profile_of(Config(tokenizer_class="BertTokenizer"))


def _short(name: str) -> str:
    return name.removesuffix("Tokenizer").lower().replace("-", "").replace("_", "")


def _measured(name: str, release: ReleaseFacts, cls: TokenizerClass) -> Profile:
    if name in _AROUND:
        return Profile(name, cls.roles, *_AROUND[name])
    bos_and_eos = release.parts(cls.with_sources or cls.with_json, {"charsmap": True}).get("wrapping")
    if not isinstance(bos_and_eos, list) or not cls.roles:
        return Profile(name)
    # A class may write its own token into the template, where a config means its role.
    role_of: dict[str, str] = {cls.roles[role]: role for role in ("bos", "eos", "cls", "sep") if role in cls.roles}
    items = tuple(role_of.get(item, str(item)) for item in bos_and_eos)
    middle = bos_and_eos.index(TEXT)
    is_bert = cls.sets_case and cls.roles.get("cls") == "[CLS]"
    return Profile(name, cls.roles, items[:middle], items[middle + 1 :], cls.src_lang or "", is_bert)
