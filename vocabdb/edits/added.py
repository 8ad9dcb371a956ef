"""Edits to a model's added tokens, as listed in tokenizer.json, tokenizer_config.json and added_tokens.json."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from vocabdb.edits.draft import CannotRepairError, Draft, edit
from vocabdb.edits.writers.side_files import listing, placeholder
from vocabdb_ingest import ADDED_TOKENS, SPECIAL_TOKENS_MAP, TOKENIZER_CONFIG, LayerToken

Listed = dict[int, dict[str, Any]]  # by id: the content and the flags
DECODER = "added_tokens_decoder"
MOST_PLACEHOLDERS = 100_000


@edit
def change_lists(draft: Draft, change: Callable[[Listed], Listed], keep: str = "") -> None:
    """Apply `change` to the list of added tokens in every file that has one, except the file named `keep`."""
    for file in [*draft.names_of("tokenizer.json"), TOKENIZER_CONFIG, ADDED_TOKENS]:
        if file in draft.contents and file != keep:
            with draft.document(file, keeping="model") as document:
                old = _read(file, document)
                if old is not None and (new := change(dict(old))) != old:
                    _write(file, document, dict(sorted(new.items())))


def _read(file: str, document: dict[str, Any]) -> Listed | None:
    if file == ADDED_TOKENS:
        return {token_id: {"content": content} for content, token_id in document.items()}
    if file == TOKENIZER_CONFIG:
        return {int(key): entry for key, entry in (document[DECODER] or {}).items()} if DECODER in document else None
    entries = document.get("added_tokens") or ()
    return {entry["id"]: {key: value for key, value in entry.items() if key != "id"} for entry in entries}


def _write(file: str, document: dict[str, Any], listed: Listed) -> None:
    if file == ADDED_TOKENS:
        ids = {entry["content"]: token_id for token_id, entry in listed.items()}
        kept = {content: ids[content] for content in document if content in ids}
        document.clear()
        document |= kept | ids
    elif file == TOKENIZER_CONFIG:
        document[DECODER] = {str(token_id): entry for token_id, entry in listed.items()}
    else:
        document["added_tokens"] = [{"id": token_id, **entry} for token_id, entry in listed.items()]


def spare_entry(token_id: int) -> dict[str, Any]:
    return listing(LayerToken(token_id, placeholder(token_id), b"", "special", special=True))


def require_few(count: int) -> None:
    if count > MOST_PLACEHOLDERS:
        raise CannotRepairError(f"It would take {count:,} placeholders, so an id is more likely wrong.")


@edit
def declare(draft: Draft, tokens: Iterable[LayerToken]) -> None:
    """Add `tokens` to each file's list of added tokens that lacks them.

    Gaps in the ids are filled with placeholder tokens, since loaders would otherwise renumber the tokens after a gap.
    """
    entries = {token.declared_id or token.id: listing(token) for token in tokens}
    known = {token.declared_id or token.id: listing(token) for token in draft.tokenizer.added_tokens}
    own = draft.model_files.primary.tokenizer or draft.tokenizer
    first_free = own.model_entries["id"][-1].as_py() + 1

    def declared(listed: Listed) -> Listed:
        listed = entries | listed
        require_few(max([first_free, *listed]) - first_free - len(listed))
        gaps = (i for i in range(first_free, max(listed, default=0)) if i not in listed)
        return listed | {token_id: known.get(token_id) or spare_entry(token_id) for token_id in gaps}

    change_lists(declared)(draft)


@edit
def set_flags(draft: Draft, changes: Mapping[str, Mapping[str, Any]]) -> None:
    """Change the flags of added tokens in every file; `changes` is, for example, {"<s>": {"lstrip": False}}.

    A change may also set `content`, which renames the token. Entries such as `bos_token` in the configs repeat the
    flags, and are updated too.
    """

    def changed(entry: dict[str, Any]) -> dict[str, Any]:
        return entry | {key: value for key, value in changes.get(entry["content"], {}).items() if key in entry}

    change_lists(lambda listed: {token_id: changed(entry) for token_id, entry in listed.items()})(draft)
    change_named(draft, changed)


def change_named(draft: Draft, change: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    """Apply `change` to each token named under a key such as `eos_token` or `additional_special_tokens`.

    Both tokenizer_config.json and special_tokens_map.json are edited.
    """

    def changed(value: Any) -> Any:
        if isinstance(value, str):
            return change({"content": value})["content"]
        if isinstance(value, dict):
            return change(value) if "content" in value else {key: changed(each) for key, each in value.items()}
        return [*map(changed, value)] if isinstance(value, list) else value

    for file in (TOKENIZER_CONFIG, SPECIAL_TOKENS_MAP):
        with draft.document(file) as document:
            document |= {key: changed(v) for key, v in document.items() if key.endswith(("_token", "_special_tokens"))}
