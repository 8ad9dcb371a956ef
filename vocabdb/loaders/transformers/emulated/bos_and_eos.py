"""An emulation of the BOS and EOS tokens that a transformers tokenizer class puts around a text."""

from dataclasses import replace

from vocabdb.loaders.protocol import RefusalError
from vocabdb.loaders.transformers.emulated.added import Additions
from vocabdb.loaders.transformers.emulated.refusals import ROLES
from vocabdb.text import quoted
from vocabdb_data.classes import TEXT
from vocabdb_ingest import TOKENIZER_CONFIG, Tokenizer, template


def wrapped(tokenizer: Tokenizer, bos_and_eos: str | list[str], additions: Additions) -> Tokenizer:
    """Return `tokenizer` with a post-processor that adds the BOS and EOS that its transformers class would add.

    `bos_and_eos` lists roles (such as "bos") and literal tokens around the text. A string in its place means that the
    class keeps the file's post-processor.
    """
    options = additions.sides.tokenizer_config
    names = {role: special.content for role, special in additions.roles.items()}
    _require_entries(tokenizer, names, additions)
    has_task = additions.json is not None and any(options.get(key) for key in ("language", "task"))
    if isinstance(bos_and_eos, str) or has_task:  # Whisper saves the tokens of its task in the file
        return tokenizer
    names["src_lang"] = str(options.get("src_lang") or additions.cls.src_lang)
    _require_roles(bos_and_eos, names, additions)
    ids = tokenizer.ids_of([*names.values(), *bos_and_eos])
    if names.get("unk") in ids:
        ids[""] = ids[names["unk"]]  # an empty name is no token, and so is looked up as the unknown one
    middle = bos_and_eos.index(TEXT)
    ends = ([names.get(item, item) for item in end] for end in (bos_and_eos[:middle], bos_and_eos[middle + 1 :]))
    before, after = ([(name, ids[name]) for name in end if name in ids] for end in ends)
    return replace(tokenizer, pipeline=tokenizer.pipeline.replacing(post_processor=template(before, after)))


def _require_roles(bos_and_eos: list[str], names: dict[str, str], additions: Additions) -> None:
    release, cls = additions.release, additions.cls
    is_by_keys = release.branches_on("add_eos_token", cls.with_sources or cls.with_json)
    # A class that reads add_eos_token looks up the BOS and EOS ids, whether or not it adds them.
    if is_by_keys and names.get("unk") == "" and "" in map(names.get, ("bos", "eos")):
        cause = f"its special tokens are the empty string in {TOKENIZER_CONFIG}"
        raise RefusalError(cause, "maximum recursion depth exceeded", "Name the real tokens.", TOKENIZER_CONFIG)
    lacking = [role for role in ROLES if role in bos_and_eos and role not in names]
    if lacking and (release.major == 4 or not is_by_keys):
        cause = f"it must add a {lacking[0]}_token to each text, and {TOKENIZER_CONFIG} names none"
        fix = f'Set "{lacking[0]}_token"' + (f', or set "add_{lacking[0]}_token" to false.' if is_by_keys else ".")
        raise RefusalError(cause, "", fix, TOKENIZER_CONFIG)


def _require_entries(tokenizer: Tokenizer, names: dict[str, str], additions: Additions) -> None:
    """Raise RefusalError if transformers 5's AlbertTokenizer would not find CLS or SEP in the base vocabulary.

    That class looks them up before any token is added.
    """
    added = {token.token for token in tokenizer.layer if not token.in_model}
    for role in ("cls", "sep") if additions.class_name == "AlbertTokenizer" and additions.release.major > 4 else ():
        if names.get(role) in added:
            cause = f"its class wants the {role}_token {quoted(names[role])} in the vocabulary itself"
            fix = f"Name the right class in {TOKENIZER_CONFIG}."
            raise RefusalError(cause, "Expected Union[Tuple[str, int], Tuple[int, str], dict]", fix, TOKENIZER_CONFIG)
