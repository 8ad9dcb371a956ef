"""The assembly of one model's tokenizer: its vocabulary file, plus the tokens and settings from its config files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from vocabdb_ingest.assemble import class_pipelines, roles
from vocabdb_ingest.assemble.classes import CLASSES_WITHOUT_VOCABULARY, Profile, bert, profile_of
from vocabdb_ingest.assemble.fetching import FetchedFolder
from vocabdb_ingest.assemble.offsets import apply_layout, layout_of_class, layout_of_sibling
from vocabdb_ingest.assemble.overlay import with_declared, with_llama_cpp_markers
from vocabdb_ingest.assemble.side_files import SideFiles
from vocabdb_ingest.errors import UNKNOWN_VERSION, InputError
from vocabdb_ingest.model.file_names import MODEL_CONFIG, TOKENIZER_CONFIG
from vocabdb_ingest.model.records import Config, ModelFiles, ParsedFile, Problem, SpecialTokenSetting
from vocabdb_ingest.model.tokenizer import Tokenizer
from vocabdb_ingest.sources.base import Folder


@dataclass(frozen=True)
class Model:
    """A model that the user named by a path, a stored name or a Hub id: its parsed files, and where they came from."""

    name: str
    model_files: ModelFiles
    place: str  # equal for two files of one model
    file: str | None = None  # the file that the target named
    stored: dict[str, Any] | None = None  # its row of `revisions`
    base_model: str | None = None
    folder: Path | None = None
    source: Folder | None = None  # its files, unless it is stored

    @property
    def tokenizer(self) -> Tokenizer:
        if self.model_files.tokenizer is None:
            raise self.unreadable()
        return self.model_files.tokenizer

    @property
    def needs_no_vocabulary(self) -> str | None:
        """A sentence saying that the tokenizer class needs no vocabulary file, as for ByT5 or CANINE; else None."""
        name = self.model_files.config.tokenizer_class or ""
        if self.model_files.tokenizer is None and name in CLASSES_WITHOUT_VOCABULARY:
            return f"{name} needs no vocabulary file: its ids are {CLASSES_WITHOUT_VOCABULARY[name]}"
        return None

    def unreadable(self) -> InputError:
        if self.needs_no_vocabulary:
            return InputError("no-tokenizer", f"{self.name}: {self.needs_no_vocabulary}, so there is nothing to read")
        if self.model_files.is_lone_template:
            return InputError("no-tokenizer", f"{self.name} is a chat template, with no vocabulary; name a model")
        problem = self.model_files.problems[0]
        where = self.name if problem.file in ("", self.file) else f"{self.name}/{problem.file}"
        return InputError(problem.reason, f"{where}: {problem.message}")

    def file_alone(self) -> "Model":
        return replace(self, model_files=file_alone(self.model_files, self.file))


def assemble(parsed: Sequence[ParsedFile], folder: FetchedFolder) -> ModelFiles:
    sides = SideFiles(parsed)
    config = sides.config()
    profile = profile_of(config)
    primary = None if _is_too_new(folder) else _primary(parsed, folder.named, profile)
    files = tuple(
        replace(f, tokenizer=_own_tokenizer(f, parsed, sides, profile), is_primary=f is primary) for f in parsed
    )
    own = next((file.tokenizer for file in files if file.is_primary), None)
    if primary is None or own is None:
        return ModelFiles(folder.key_of(parsed), files, None, config, problems=(*folder.problems, *sides.problems))
    if own.format == "vocab.txt" and not profile.roles:
        profile = bert()
    declarations = sides.declarations()
    in_force = [d for d in declarations if (d.file == TOKENIZER_CONFIG) == sides.has_added_tokens_decoder]
    tokenizer = with_declared(own, in_force, trusts_ids=_trusts_declared_ids(own, config))
    tokenizer, named = roles.apply_roles(tokenizer, sides, profile)
    claims = roles.resolve([*named, *_own_claims(primary, own), *sides.id_claims()], tokenizer)
    tokenizer = roles.with_bos_and_eos(_with_legacy(tokenizer, sides), claims, profile, sides)
    tokenizer = with_llama_cpp_markers(tokenizer, primary.name)
    templates = sides.templates() or [
        msgspec.structs.replace(template, file=primary.name) for template in primary.details.templates
    ]
    rows, rows_source = _embedding_rows(parsed, folder, sides)
    return ModelFiles(
        folder.key_of(parsed),
        files,
        tokenizer,
        config,
        claims,
        tuple(declarations),
        tuple(templates),
        (*folder.problems, *dict.fromkeys(sides.problems), *_absent_merges(folder, primary, own)),
        rows,
        rows_source,
    )


def file_alone(model_files: ModelFiles, name: str | None) -> ModelFiles:
    """Return `model_files` with the vocabulary file `name` as its tokenizer, without the tokens that config files add.

    If no vocabulary file has that name, `model_files` is returned unchanged.
    """
    own = next((file.tokenizer for file in model_files.files if file.name == name), None)
    if own is None:
        return model_files
    claims = roles.resolve(model_files.claims, own)
    tokenizer = roles.with_bos_and_eos(own, claims, profile_of(model_files.config), SideFiles(model_files.files))
    files = tuple(replace(file, is_primary=file.name == name) for file in model_files.files)
    return replace(model_files, files=files, tokenizer=tokenizer, claims=claims)


def _is_too_new(folder: FetchedFolder) -> bool:
    """Return whether the folder's tokenizer.json has an unknown format version, and the user named no file to use.

    Loaders prefer tokenizer.json, so no other vocabulary file may then stand in for it.
    """
    unread = [problem.file for problem in folder.problems if problem.reason == UNKNOWN_VERSION]
    return folder.named is None and "tokenizer.json" in unread


def _primary(parsed: Sequence[ParsedFile], named: str | None, profile: Profile) -> ParsedFile | None:
    """Return the vocabulary file to use: the `named` one, else tokenizer.json, else the one that transformers loads.

    Return None if `parsed` holds no vocabulary.
    """
    vocabularies = [file for file in parsed if file.tokenizer is not None]
    # Marian and M2M100 take their ids from vocab.json; their SentencePiece files only cut the text.
    order = ["tokenizer.json", "sentencepiece", "tekken", "tiktoken", "vocab.json", "vocab.txt"]
    if profile.name in ("marian", "m2m100", "speech2text") or any(f.name == "source.spm" for f in vocabularies):
        order.insert(1, "vocab.json")

    def preference(file: ParsedFile) -> tuple[bool, int]:
        return file.name != named, ([*order, file.format]).index(file.format)

    return min(vocabularies, key=preference, default=None)


def _own_tokenizer(
    file: ParsedFile, parsed: Sequence[ParsedFile], sides: SideFiles, profile: Profile
) -> Tokenizer | None:
    tokenizer = file.tokenizer
    if tokenizer is None:
        return None
    if tokenizer.format != "sentencepiece":
        merges = next((f.merges for f in parsed if f.merges is not None), None)
        source = next((f.tokenizer for f in parsed if f.name == "source.spm"), None)
        if tokenizer.format == "vocab.json" and source is not None and source.format == "sentencepiece":
            return class_pipelines.with_source_pieces(tokenizer, source)
        return class_pipelines.complete(tokenizer, merges, profile, sides.tokenizer_config)
    sibling = next((f.tokenizer for f in parsed if f.format == "tokenizer.json"), None)
    layout = layout_of_class(profile.name, sides.tokenizer_config)
    if layout is None and sibling is not None:
        layout = layout_of_sibling(tokenizer, sibling)
    return tokenizer if layout is None else apply_layout(tokenizer, layout)


def _trusts_declared_ids(tokenizer: Tokenizer, config: Config) -> bool:
    return tokenizer.format != "tokenizer.json" and (config.has_custom_code or tokenizer.scheme.raw)


def _own_claims(primary: ParsedFile, own: Tokenizer) -> list[SpecialTokenSetting]:
    claims = primary.details.claims
    # If the class shifts the ids, the positions that the SentencePiece file states are no longer token ids.
    kept = [msgspec.structs.replace(c, id=None) for c in claims] if own.settings.id_offset else claims
    return [msgspec.structs.replace(claim, claimed_by=claim.claimed_by or primary.name) for claim in kept]


def _with_legacy(tokenizer: Tokenizer, sides: SideFiles) -> Tokenizer:
    """Return `tokenizer` with the effect of `legacy: false`, if it is SentencePiece and tokenizer_config.json says so.

    The leading space is then put only before the text, and not after each added token.
    """
    if tokenizer.format != "sentencepiece" or sides.tokenizer_config.get("legacy") is not False:
        return tokenizer
    native = tokenizer.settings.native | {"prefix_first_only": True}
    return replace(tokenizer, settings=msgspec.structs.replace(tokenizer.settings, native=native))


def _embedding_rows(
    parsed: Sequence[ParsedFile], folder: FetchedFolder, sides: SideFiles
) -> tuple[int | None, str | None]:
    candidates = [
        (_with_second_table(folder.weights[0], sides), folder.weights[1]) if folder.weights else (None, None),
        *((file.details.embedding_rows, file.name) for file in parsed),
        (sides.configured_rows(), MODEL_CONFIG),
    ]
    return next((candidate for candidate in candidates if candidate[0] is not None), (None, None))


def _with_second_table(rows: int, sides: SideFiles) -> int:
    """Return the `rows` of one file of weights, and those of a second table if that lies in another file."""
    is_counted = rows > (sides.configured_rows() or 0) - sides.additional_rows()
    return rows if is_counted else rows + sides.additional_rows()


def _absent_merges(folder: FetchedFolder, primary: ParsedFile, own: Tokenizer) -> list[Problem]:
    needs_merges = own.format == "vocab.json" and own.scheme.byte_level and own.merges is None
    if not needs_merges or folder.is_partial or any("merges" in problem.file for problem in folder.problems):
        return []
    message = f"{primary.name} is a BPE vocabulary, and its merges are not beside it; download merges.txt too"
    return [Problem("merges.txt", "absent", message)]
