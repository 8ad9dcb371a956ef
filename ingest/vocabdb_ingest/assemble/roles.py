"""The choice of a model's BOS, EOS, PAD and other special tokens from its files, and their effect on encoding."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from vocabdb_ingest.assemble.classes import CLASS_DEFAULT, Profile
from vocabdb_ingest.assemble.overlay import with_kinds, with_named
from vocabdb_ingest.assemble.side_files import SideFiles
from vocabdb_ingest.model.pipeline import template
from vocabdb_ingest.model.records import Declaration, SpecialTokenSetting
from vocabdb_ingest.model.tokenizer import Kind, Tokenizer


def apply_roles(
    tokenizer: Tokenizer, sides: SideFiles, profile: Profile
) -> tuple[Tokenizer, list[SpecialTokenSetting]]:
    """Add the special tokens that config files or class defaults name (`bos_token` and so on) to `tokenizer`.

    Return the new tokenizer, and every file's settings of those tokens, with the settings that take precedence first.
    """
    by_file = [sides.named_specials(file) for file in sides.role_files]
    in_force = by_file[0] if sides.has_added_tokens_decoder else [*by_file[0], *by_file[1]]
    defaults = _class_defaults(tokenizer, sides, profile)
    winners: dict[str, Declaration] = {}
    for role, special in [*in_force, *defaults]:
        if role is not None:
            winners.setdefault(role, special)
    unnamed = [special for role, special in in_force if role is None]
    is_alphabet = profile.is_speech_alphabet and tokenizer.format == "vocab.json"
    tokenizer = with_named(tokenizer, [*winners.values(), *unnamed], by_count=is_alphabet)
    tokenizer = with_kinds(tokenizer, _kinds(tokenizer, winners, unnamed))
    if "unk" in winners and (tokenizer.format == "vocab.txt" or is_alphabet):
        tokenizer = _with_unknown(tokenizer, winners["unk"].content)
    everything = [*by_file[0], *by_file[1], *defaults]
    return tokenizer, [
        SpecialTokenSetting(role, special.content, None, special.file) for role, special in everything if role
    ]


def _with_unknown(tokenizer: Tokenizer, name: str) -> Tokenizer:
    """Return `tokenizer` with `name` as its unknown token, for a format such as vocab.txt that cannot state one."""
    model = tokenizer.pipeline.model.component() | {"unk_token": name}
    return replace(tokenizer, pipeline=tokenizer.pipeline.replacing(model=model))


def _class_defaults(tokenizer: Tokenizer, sides: SideFiles, profile: Profile) -> list[tuple[str, Declaration]]:
    present = tokenizer.ids_of(profile.roles.values())
    return [
        (role, Declaration(name, None, CLASS_DEFAULT, special=True))
        for role, name in profile.roles.items()
        if name in present and not sides.mentions_role(role)
    ]


def _kinds(tokenizer: Tokenizer, winners: dict[str, Declaration], unnamed: list[Declaration]) -> dict[str, Kind]:
    kinds: dict[str, Kind] = dict.fromkeys((s.content for s in [*winners.values(), *unnamed]), "special")
    ends = {winners[role].content for role in ("bos", "eos") if role in winners}
    for name in (tokenizer.unknown_token, winners["unk"].content if "unk" in winners else None):
        # GPT-2 calls its end of text "unknown" too, and never emits it for that.
        if name is not None and name not in ends:
            kinds[name] = "unknown"
    return kinds


def resolve(claims: Sequence[SpecialTokenSetting], tokenizer: Tokenizer) -> tuple[SpecialTokenSetting, ...]:
    """Return the special-token settings `claims` with the missing id or token of each looked up in `tokenizer`."""
    ids = tokenizer.ids_of(claim.token for claim in claims if claim.token)
    return tuple(
        msgspec.structs.replace(claim, token=tokenizer.name_at(claim.id))
        if claim.by_id and claim.id is not None
        else msgspec.structs.replace(claim, id=ids.get(claim.token or "", claim.id))
        for claim in claims
    )


def with_bos_and_eos(
    tokenizer: Tokenizer, claims: Sequence[SpecialTokenSetting], profile: Profile, sides: SideFiles
) -> Tokenizer:
    """Return `tokenizer` with a post-processor that adds the BOS and EOS which its class and config call for.

    A tokenizer.json or a GGUF states its own, and is returned unchanged.
    """
    if tokenizer.format in ("tokenizer.json", "gguf"):
        return tokenizer
    holders: dict[str, tuple[str, int]] = {}
    for claim in claims:
        if claim.token and claim.id is not None:
            holders.setdefault(claim.role, (claim.token, claim.id))
    options = sides.tokenizer_config
    names = {name: name for name in profile.before if name[0] in "<["}
    names["src_lang"] = str(options.get("src_lang") or profile.src_lang)
    ids = tokenizer.ids_of(names.values()) if {*names} & {*profile.before, *profile.after} else {}
    holders |= {role: (name, ids[name]) for role, name in names.items() if name in ids}
    ends = (
        _side(profile.before, "bos", options.get("add_bos_token")),
        _side(profile.after, "eos", options.get("add_eos_token")),
    )
    before, after = ([holders[role] for role in end if role in holders] for end in ends)
    if not (before or after or profile.roles):
        return tokenizer
    return replace(tokenizer, pipeline=tokenizer.pipeline.replacing(post_processor=template(before, after)))


def _side(by_class: tuple[str, ...], role: str, is_added: object) -> tuple[str, ...]:
    if not isinstance(is_added, bool) or by_class not in ((), (role,)):
        return by_class
    return (role,) if is_added else ()
