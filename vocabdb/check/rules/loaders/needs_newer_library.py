"""The files use a feature that only some releases of tokenizers, transformers or transformers.js read.

From 0.20.0, tokenizers saves merges as pairs, which 0.19.1 cannot load. Other features are worse: an old
release loads the file, ignores the key and gives other ids. The enum in a load error names the section at
fault.

tokenizers 1.x saves `"version": "2.0"`, which no earlier release reads. transformers does not accept 1.x, so that is an
error, unless `--for` names only tokenizers 1.x.

Any other feature is a note, since most recent files need 0.20. It is an error when `--for` names a release that cannot
read it, or when the installed tokenizers refuses the file, as it does when an added token lacks a flag. What
transformers 5 saves and the current release 4 refuses is a warning, unless `--for` names only release 5.
"""

import re
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from packaging.version import Version

from vocabdb.check.context import RuleContext, token_evidence, token_list
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.configs import set_options, set_role_token
from vocabdb.edits.draft import Draft, edit
from vocabdb.edits.stages import change_stages, set_fields
from vocabdb.encode.engines.hugging_face import HuggingFaceEncoder, merges_make_every_token, require_outer_stages_load
from vocabdb.errors import CannotEncodeError
from vocabdb.evidence import Evidence
from vocabdb.loaders.protocol import Loader
from vocabdb.loaders.tokenizers.features import (
    ADDED_AGAIN,
    IGNORE_MERGES,
    TRANSFORMERS_JS,
    UNTYPED,
    VERSION_2,
    Need,
    entries_added_again,
    fails_in_transformers,
    needs_of,
)
from vocabdb.loaders.transformers.emulated.choice import TO_GENERIC
from vocabdb.loaders.transformers.emulated.refusals import READS_EXTRA_TOKENS
from vocabdb_ingest import ParsedFile, Tokenizer, as_version_1

_RESPELLED = ("merges saved as pairs", "dropout: 0.0", "Metaspace with no", "Metaspace add_prefix_space")
_TOO_OLD_TO_MENTION = Version("0.13.3")


@rule(
    needs_option="--for tokenizers==YOUR_VERSION",
    no_repair="This feature cannot be rewritten so that the release gives the same ids.",
    hides={"error": ["encoding-fails"]},
    repairs=("loads", "special-ids"),
)
def needs_newer_library(context: RuleContext) -> Iterator[Finding]:
    for file, tokenizer in context.vocabulary_files("tokenizer.json"):
        if file.details.version:
            yield _version_2(file, context)
            continue
        needs = [need for need in needs_of(file) if not _is_harmless(need, tokenizer, context)]
        errors = [
            _error(file.name, library, failing)
            for library in context.options.loaders
            if (failing := [need for need in needs if _fails(need, library)])
        ]
        yield from errors or _note(file.name, needs)
        if not errors:
            yield from _ignored_added_tokens(file.name, tokenizer, context)
        if fault := tokenizer.settings.native.get("shape_fault"):
            yield _misshapen(file.name, fault)
        elif file.is_primary and not errors:
            yield from _refused_here(context, file.name)
        yield from _untyped(file, tokenizer)
    yield from _needs_transformers_5(context)


def _untyped(file: ParsedFile, tokenizer: Tokenizer) -> Iterator[Finding]:
    for need in needs_of(file, TRANSFORMERS_JS):
        if need.feature == UNTYPED:
            yield finding(
                "note",
                f"{file.name} has {UNTYPED}, so {TRANSFORMERS_JS} 2 takes it for a list of whole words, "
                "and gives undefined as the id of any other word.",
                hurts=f"Anyone on an old {TRANSFORMERS_JS}. {need.release} tells the type from the other fields.",
                fix=f'Add "type": "{tokenizer.algorithm}" to its model.',
                evidence={"file": file.name, "needs": f"{TRANSFORMERS_JS}>={need.release}", "features": [UNTYPED]},
                edit=set_fields(file.name, {"type": tokenizer.algorithm}, "model"),
            )


def _version_2(file: ParsedFile, context: RuleContext) -> Finding:
    readers = context.versions_of("tokenizers", "transformers")
    is_read = readers and all(each.name == "tokenizers" and not VERSION_2.fails_under(own) for each, own in readers)
    return finding(
        "note" if is_read else "error",
        f"{file.name} has {VERSION_2.feature}, which tokenizers 1.x saves. "
        f"Every earlier release, and so transformers, {VERSION_2.symptom}.",
        hurts="Everyone who loads it with transformers, or with tokenizers 0.x. The vocabulary itself is sound.",
        fix="Write it as version 1.0, which keeps every id and which every release reads.",
        evidence=_evidence(file.name, [VERSION_2]) | {"effect": "load error"},
        edit=_save_as_version_1(file.name),
    )


def _is_harmless(need: Need, tokenizer: Tokenizer, context: RuleContext) -> bool:
    """Return whether `need` is the `ignore_merges` flag and changes no id, so that an old release may ignore it.

    Finding out takes the full encoder, so it is done only if a release that the user named would get an error.
    """
    if need != IGNORE_MERGES or not any(_fails(need, library) for library in context.options.loaders):
        return False
    try:
        return merges_make_every_token(tokenizer)
    except CannotEncodeError:
        return False


def _fails(need: Need, library: Loader) -> bool:
    if library.version is None:
        return False
    if library.name == "tokenizers":
        return need.fails_under(library.version)
    return library.name == "transformers" and fails_in_transformers(need, library.version)


def _error(file: str, library: Loader, failing: list[Need]) -> Finding:
    # A load error comes first, and hides whatever would have been silent.
    need = next((need for need in failing if not need.is_silent), failing[0])
    reader = str(library) if library.name == "tokenizers" else f"the tokenizers release that {library} pins"
    return finding(
        "error",
        f"{file} has {need.feature}, so it needs {_requirement(need)}: {reader} {need.symptom}.",
        hurts=f"Everyone on {library}. The vocabulary itself is sound.",
        fix=_fix(failing[0]),
        evidence=_evidence(file, failing) | {"effect": "silent" if need.is_silent else "load error"},
        edit=_respell(file, failing) if all(map(_has_other_spelling, failing)) else None,
    )


def _ignored_added_tokens(file: str, tokenizer: Tokenizer, context: RuleContext) -> Iterator[Finding]:
    """Yield a warning for added tokens that an old release, named by the user, splits like ordinary text.

    It is no error, since only texts that hold one of the tokens change.
    """
    old = next((library for library in context.options.loaders if _fails(ADDED_AGAIN, library)), None)
    if old and (tokens := entries_added_again(tokenizer)):
        yield finding(
            "warning",
            f"{file} has {ADDED_AGAIN.feature}, {token_list(tokens)}. "
            f"Under {old} they are silently split like ordinary text.",
            hurts=f"Anyone on {old} whose text holds one: it gets other ids.",
            fix=_fix(ADDED_AGAIN),
            evidence=_evidence(file, [ADDED_AGAIN]) | token_evidence(tokens) | {"effect": "silent"},
        )


def _note(file: str, needs: list[Need]) -> Iterator[Finding]:
    notable = [need for need in needs if Version(need.release) > _TOO_OLD_TO_MENTION]
    for need in {need.is_upper_bound: need for need in reversed(notable)}.values():
        other = "a later" if need.is_upper_bound else "an older"
        yield finding(
            "note",
            f"{file} has {need.feature}, so it needs {_requirement(need)}: {other} release {need.symptom}.",
            hurts="Anyone pinned to such a release. `--for tokenizers==VERSION` checks yours.",
            fix=_fix(need),
            evidence=_evidence(file, [need, *(other for other in notable if other is not need)]),
            edit=_respell(file, notable) if _has_other_spelling(need) else None,
        )


def _requirement(need: Need) -> str:
    return f"tokenizers{'<' if need.is_upper_bound else '>='}{need.release}"


def _fix(need: Need) -> str:
    if need.is_upper_bound:
        return 'Add "prepend_scheme": "never" to each Metaspace.'
    upgrade = f"Install {_requirement(need)}."
    if need.feature == "merges saved as pairs":
        return (
            f'{upgrade} Or rewrite each merge ["a", "b"] as "a b", which keeps every id. '
            "Do not borrow a look-alike tokenizer unless `vocabdb diff` calls it `same`."
        )
    return upgrade


def _evidence(file: str, needs: list[Need]) -> Evidence:
    return {"file": file, "needs": _requirement(needs[0]), "features": [need.feature for need in needs]}


def _misshapen(file: str, fault: str) -> Finding:
    return finding(
        "error",
        f"{file} does not load in tokenizers: {fault}.",
        hurts="Everyone who loads it with tokenizers or transformers.",
        fix="Correct it. An added token needs id, content, single_word, lstrip, rstrip, normalized and special.",
        evidence={"file": file},
        edit=_complete_flags(file) if "added_tokens" in fault else None,
    )


def refusal_of(tokenizer: Tokenizer) -> str | None:
    """Return the error with which the installed tokenizers library refuses a pipeline step or field, or None."""
    if fault := tokenizer.settings.native.get("shape_fault"):
        return str(fault)
    try:
        require_outer_stages_load(tokenizer)
        HuggingFaceEncoder.without_vocabulary(tokenizer)
    except CannotEncodeError as error:
        if not re.search("is broken|UnkId", str(error)):  # merges and unknown tokens have their own rules
            # The line and column are those of the rebuilt document, and would mislead.
            return re.sub(r"^Cannot instantiate .*?: | at line \d+ column \d+", "", str(error.__cause__ or error))
    return None


def _refused_here(context: RuleContext, file: str) -> Iterator[Finding]:
    if cause := refusal_of(context.tokenizer):
        yield finding(
            "error",
            f"{file} does not load in tokenizers {version('tokenizers')}: {cause}.",
            hurts="Everyone on this release.",
            fix="Try the newest tokenizers. If that fails, the file was edited or is for another tool.",
            evidence={"file": file},
        )


def _needs_transformers_5(context: RuleContext) -> Iterator[Finding]:
    config = context.model_files.config
    features = ["the class TokenizersBackend"] if config.tokenizer_class == "TokenizersBackend" else []
    named = [each for _, each in context.versions_of("transformers")]
    reads_key = not named or any(version >= READS_EXTRA_TOKENS for version in named)
    features += ["a list in extra_special_tokens"] if config.lists_extra_special_tokens and reads_key else []
    is_too_old = any(version.major < 5 for version in named)
    if features and (is_too_old or not named):
        yield finding(
            "error" if is_too_old else "warning",
            f"tokenizer_config.json needs transformers>=5, for {' and '.join(features)}; release 4 fails to load it.",
            hurts="Everyone on transformers 4.",
            fix="Upgrade, or set tokenizer_class to PreTrainedTokenizerFast, "
            "and rename extra_special_tokens to additional_special_tokens.",
            evidence={"file": "tokenizer_config.json", "needs": "transformers>=5", "features": features},
            edit=set_options(_for_release_4(context.sides.tokenizer_config)),
        )


def _for_release_4(options: dict[str, Any]) -> dict[str, Any]:
    change: dict[str, Any] = dict(TO_GENERIC) if options.get("tokenizer_class") == "TokenizersBackend" else {}
    if isinstance(extra := options.get("extra_special_tokens"), list):
        listed = [*(options.get("additional_special_tokens") or ()), *extra]
        change |= {"extra_special_tokens": ...} | ({"additional_special_tokens": listed} if listed else {})
    return change


def _has_other_spelling(need: Need) -> bool:
    return need.feature.startswith(_RESPELLED)


@edit
def _save_as_version_1(draft: Draft, file: str) -> None:
    """Rewrite a tokenizer.json of version 2.0 as 1.0.

    Version 1.0 has no `role_to_token`, so special tokens that only this key names go into tokenizer_config.json.
    """
    roles = {claim.role: claim for claim in reversed(draft.model_files.claims) if not claim.by_id}
    with draft.document(file) as document:
        restated = as_version_1(document)
        document.clear()
        document |= restated
    for role, claim in roles.items():
        if claim.claimed_by == file and claim.token:
            set_role_token(role, claim.token)(draft)


@edit
def _respell(draft: Draft, file: str, needs: list[Need]) -> None:
    """Rewrite the features in `needs` so that old and new tokenizers releases both read `file`.

    For example, the merge `["a", "b"]` becomes `"a b"`.
    """
    features = " ".join(need.feature for need in needs)
    with draft.document(file) as document:
        model = document["model"]
        if "pairs" in features and not any(" " in part for pair in model["merges"] for part in pair):
            model["merges"] = [" ".join(pair) for pair in model["merges"]]
        model |= {"dropout": None} if "dropout" in features else {}
    if "Metaspace" in features:
        change_stages(file, _with_both_keys)(draft)


def _with_both_keys(section: str, stage: dict[str, Any]) -> dict[str, Any]:
    if stage.get("type") != "Metaspace":
        return stage
    has_prefix = stage.get("add_prefix_space", True) and stage.get("prepend_scheme") != "never"
    return stage | {"add_prefix_space": has_prefix} | ({} if has_prefix else {"prepend_scheme": "never"})


@edit
def _complete_flags(draft: Draft, file: str) -> None:
    with draft.document(file) as document:
        for token in document["added_tokens"]:
            defaults = dict.fromkeys(("single_word", "lstrip", "rstrip", "special"), False)
            token |= {k: v for k, v in (defaults | {"normalized": not token.get("special")}).items() if k not in token}
