"""An emulation of which added tokens a transformers tokenizer class ends up with, and of the ids that it gives them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
from packaging.version import Version

from vocabdb.loaders.protocol import UnknownError
from vocabdb.loaders.transformers.emulated.refusals import ROLES
from vocabdb_data.classes import ReleaseFacts, TokenizerClass
from vocabdb_ingest import (
    ADDED_TOKENS,
    CLASS_DEFAULT,
    IMPLIED_TOKENS,
    TOKENIZER_CONFIG,
    Declaration,
    LayerToken,
    SideFiles,
    Tokenizer,
    added_token,
)

_FILLS_GAPS = Version("5.17")  # from this release on, id gaps between a rank file's added tokens are filled
_FLAGS = ("special", "normalized", "lstrip", "rstrip", "single_word")


@dataclass
class Additions:
    """The calculation of the added tokens that one transformers tokenizer class gives one model.

    `source` is the tokenizer of the file that gives the vocabulary. A class that rebuilds the tokenizer from that
    vocabulary (`is_rebuilt`) starts with no added tokens.
    """

    source: Tokenizer
    json: Tokenizer | None
    sides: SideFiles
    release: ReleaseFacts
    version: Version
    class_name: str
    is_rebuilt: bool

    @property
    def cls(self) -> TokenizerClass:
        return self.release.classes[self.class_name]

    @cached_property
    def _named(self) -> list[tuple[str | None, Declaration]]:
        files = self.sides.role_files[: 1 if self.sides.has_added_tokens_decoder else 2]
        return [named for file in files for named in self.sides.named_specials(file)]

    @cached_property
    def roles(self) -> dict[str, Declaration]:
        defaults = self.cls.roles
        if self.class_name == self.release.generic and self.source.format == "sentencepiece":
            names = self.source.ids_of(["<s>", "</s>", "<unk>"])
            defaults = {
                role: name for role, name in {"bos": "<s>", "eos": "</s>", "unk": "<unk>"}.items() if name in names
            }
        files = self.sides.role_files[: 1 if self.sides.has_added_tokens_decoder else 2]
        roles = {
            role: Declaration(name, None, CLASS_DEFAULT, special=True)
            for role, name in defaults.items()
            if not any(f"{role}_token" in self.sides.document(file) for file in files)
        }
        roles |= {role: special for role, special in reversed(self._named) if role and self._is_role(role)}
        if "mask" in roles and self.cls.strips_before_mask:
            roles["mask"] = msgspec.structs.replace(roles["mask"], lstrip=True)
        if "mask" in roles and self.cls.normalizes_mask and roles["mask"].file == CLASS_DEFAULT:
            roles["mask"] = msgspec.structs.replace(roles["mask"], normalized=True)
        return dict(sorted(roles.items(), key=lambda item: [*ROLES, item[0]].index(item[0])))

    def _is_role(self, role: str) -> bool:
        """Return whether this release of transformers treats the config key `<role>_token` as a special token.

        transformers 4 knows only the standard ones, such as `bos_token`, and those in `extra_special_tokens`.
        """
        extra = self.sides.tokenizer_config.get("extra_special_tokens")
        return self.release.major > 4 or role in ROLES or (isinstance(extra, dict) and f"{role}_token" in extra)

    @cached_property
    def _listed(self) -> list[Declaration]:
        """The added tokens that the files list, in id order: what transformers calls `added_tokens_decoder`."""
        file = TOKENIZER_CONFIG if self.sides.has_added_tokens_decoder else ADDED_TOKENS
        by_id = {d.id or 0: d for d in self.sides.declarations() if d.file == file}
        if file == ADDED_TOKENS:
            specials = {special.content for _, special in self._named}
            by_id = {i: _as_special(d) if d.content in specials else d for i, d in by_id.items()}
            by_id |= {t.declared_id or t.id: _declared(t) for t in (self.json.added_tokens if self.json else ())}
        return [by_id[token_id] for token_id in sorted(by_id)]

    def layer(self) -> tuple[LayerToken, ...]:
        layer = {token.id: token for token in self._entries()}
        declarations = self._by_content()
        ids = self._known_ids(declarations, layer)
        next_id = self._next_id(layer)
        scores = {token.id: token.score for token in self.source.layer}
        scores |= {i: row["score"] for i, row in self.source.rows_at({*ids.values()} - scores.keys()).items()}
        splits_specials = self.sides.tokenizer_config.get("split_special_tokens")
        for name, declaration in declarations.items():
            token_id = ids.get(name, next_id)
            next_id += name not in ids
            old = layer.get(token_id)
            in_model = old.in_model if old and old.token == name else name in ids
            token = added_token(
                declaration, token_id, self.source.scheme, in_model=in_model, score=scores.get(token_id)
            )
            is_split = splits_specials and self._is_special(declaration)
            layer[token_id] = msgspec.structs.replace(token, declared_in=None) if is_split else token
        return tuple(sorted(layer.values(), key=lambda token: token.id))

    def _known_ids(self, names: Iterable[str], layer: dict[int, LayerToken]) -> dict[str, int]:
        """Return the ids of the added tokens in `layer`, and of those `names` that the base vocabulary holds.

        The added tokens that the source file itself had are ignored.
        """
        held = {token.token: token.id for token in layer.values()}
        return replace(self.source, layer=()).ids_of(name for name in names if name not in held) | held

    def _next_id(self, layer: dict[int, LayerToken]) -> int:
        """Return the id that transformers gives the next new added token, given the added tokens so far in `layer`.

        The library counts on from the number of vocabulary entries, whatever their ids.
        """
        hidden = set(self.source.hidden_ids)
        count = self.source.vocabulary.summary.size + sum(t.in_model and t.id not in hidden for t in layer.values())
        return max([count, *(token.id + 1 for token in layer.values() if not token.in_model)])

    def _by_content(self) -> dict[str, Declaration]:
        """Return the declarations of added tokens, keyed by each token's text.

        If a token is declared twice, the later sets its flags. But in transformers 4, `normalized: false` sticks.
        """
        found: dict[str, Declaration] = {}
        plain = {token.token for token in self.source.added_tokens if not (token.normalized or self.is_rebuilt)}
        is_plain_for_good = self.release.major == 4
        for declaration in filter(lambda each: each.content, self._declarations()):
            if not declaration.normalized:
                plain.add(declaration.content)
            elif is_plain_for_good and declaration.content in plain:
                declaration = msgspec.structs.replace(declaration, normalized=False)
            found[declaration.content] = declaration
        return found

    def _is_special(self, declaration: Declaration) -> bool:
        return declaration.special or any(declaration.content == role.content for role in self.roles.values())

    def _entries(self) -> Iterator[LayerToken]:
        """Yield the vocabulary file's added and special tokens that the tokenizer class keeps, before it adds any."""
        is_pieces = self.source.format == "sentencepiece"
        names = {d.id: d.content for d in self._listed if is_pieces and self._is_renamed(d.id or 0)}
        taken = self.source.ids_of(names.values())
        for token in self.source.layer:
            name = names.get(token.id, token.token)
            if not self.is_rebuilt:
                yield token
            elif token.in_model or is_pieces:
                name = token.token if name in taken else name
                yield msgspec.structs.replace(token, token=name, declared_in=None, in_model=True)

    def _is_renamed(self, token_id: int) -> bool:
        if self.release.major == 4:
            return token_id < 3 and self.json is None and self.class_name.startswith(("Llama", "CodeLlama"))
        return self.class_name == self.release.generic

    def _declarations(self) -> Iterator[Declaration]:
        """Yield the declarations of added tokens, in the order in which transformers gives them ids."""
        early = [*self._from_converter(), *self._listed]
        yield from early
        present = {declaration.content for declaration in early}
        present |= set() if self.is_rebuilt else {token.token for token in self.source.added_tokens}
        for special in self.roles.values():
            # Release 4's classes give their default tokens flags of their own, which win over the listed ones.
            has_own_flags = special.lstrip or (self.is_rebuilt and self.source.format == "vocab.json")
            overrides = self.release.major == 4 and special.file == CLASS_DEFAULT and has_own_flags
            if overrides or special.content not in present:
                present.add(special.content)
                yield special
        yield from (special for special in self._extras() if special.content not in present)

    def _from_converter(self) -> list[Declaration]:
        if self.source.format == "tiktoken" and self.release.major == 4:
            return [_as_special(special) for role, special in self._named if role is None]
        if self.source.format == "tiktoken" and self.version >= _FILLS_GAPS:
            listed = {declaration.id: declaration.content for declaration in self._listed}
            ids = range(self.source.vocabulary.summary.size, max([0, *filter(None, listed)]) + 1)
            if len(ids) > IMPLIED_TOKENS.maximum:
                raise UnknownError(f"it would fill a gap of {len(ids):,} ids with tokens of its own")
            return [Declaration(listed.get(i, f"<|reserved_token_{i}|>"), i, CLASS_DEFAULT, True) for i in ids]
        return self._pieces("special", "added") if self.release.major == 4 else []

    def _pieces(self, *kinds: str) -> list[Declaration]:
        own = self._entries() if self.source.format == "sentencepiece" else ()
        pieces = (token for token in own if token.kind in kinds and token.score is not None)
        return [Declaration(token.token, token.id, CLASS_DEFAULT, token.kind == "special") for token in pieces]

    def _extras(self) -> list[Declaration]:
        named = [special for role, special in self._named if role is None]
        count = self.sides.tokenizer_config.get("extra_ids")
        is_counted = "<extra_id_0>" in self.cls.extras and type(count) is int
        by_class = self.cls.extras[:count] if is_counted else self.cls.extras
        own = [Declaration(name, None, CLASS_DEFAULT, special=True) for name in by_class]
        if self.release.major == 4:
            return own + named
        has_user_pieces = self.source.algorithm == "BPE" and self.class_name != self.release.generic
        options = self.sides.tokenizer_config
        if "additional_special_tokens" in options or isinstance(options.get("extra_special_tokens"), list):
            return [special for special in named if special.file == TOKENIZER_CONFIG]  # null too hides other files'
        if "extra_special_tokens" in options:
            return named
        return (self._pieces("special", *(["added"] if has_user_pieces else [])) or named) + own


def _as_special(declaration: Declaration) -> Declaration:
    return msgspec.structs.replace(declaration, special=True, normalized=False)


def _declared(token: LayerToken) -> Declaration:
    flags = {flag: getattr(token, flag) for flag in _FLAGS}
    return Declaration(token.token, token.declared_id, token.declared_in or "", **flags)
