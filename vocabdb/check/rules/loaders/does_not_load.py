"""A loader, such as transformers or llama.cpp, refuses the model's files.

The tokenizers and sentencepiece libraries are asked directly. The refusals of transformers and llama.cpp are predicted
from known causes: a class that the release lacks, a class whose file is absent, a config key with a method's name, a
byte-order mark, UTF-16, a GGUF with no merges, an unknown `pre` or a key of the wrong type. So are a Modelfile that
does not parse, a `vocab_size` that the weights do not have, and `layer_types` that transformers 5 does not know. The
rest of config.json is not judged. It is a warning where only some releases or builds refuse, and an error if
`--for` or `--with` names one of them.

Healthy look-alike: a class that is the model's own code, and a bare vocabulary file with no config for transformers.
"""

import re
from collections.abc import Iterator
from typing import Unpack

from vocabdb.behaviour.diagnose import releases_of
from vocabdb.check.context import RuleContext
from vocabdb.check.facts import NotCheckedError
from vocabdb.check.findings import Finding, Severity, finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.loaders.needs_newer_library import refusal_of
from vocabdb.check.rules.vocabulary.patterns import reference_for
from vocabdb.edits.configs import set_options
from vocabdb.edits.draft import Draft, Edit, edit, retype_keys, save_plainly, set_keys, set_values
from vocabdb.edits.stages import change_stages
from vocabdb.errors import suggestion
from vocabdb.evidence import Evidence
from vocabdb.loaders.llama_cpp.emulated import refusal_by_all
from vocabdb.loaders.llama_cpp.vocabulary import pre_for
from vocabdb.loaders.protocol import Cause, Loaded, Refused, Unknown
from vocabdb.loaders.transformers.emulated.refusals import saved_wrongly
from vocabdb.loaders.transformers.installed import InTransformers
from vocabdb.text import quoted
from vocabdb_data.classes import sized_by_config
from vocabdb_data.llama_cpp import llama_cpp
from vocabdb_ingest import (
    BYTE_ORDER_MARK,
    GENERATION_CONFIG,
    MODEL_CONFIG,
    MODELFILE,
    TOKENIZER_CONFIG,
    ParsedFile,
    Tokenizer,
    is_template_file,
)

# `repeated-token`, `missing-bytes` and `missing-unk` name these causes.
_NAMED_ELSEWHERE = re.compile("is already defined|not 256 byte pieces|unk is not defined")
_OWN_WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors|pytorch_model(-\d+-of-\d+)?\.bin")
_ALWAYS_OPENED = (TOKENIZER_CONFIG, MODEL_CONFIG, GENERATION_CONFIG, "tokenizer.json")


@rule(
    no_repair="The files do not hold what is missing. `fix --trust MODEL` copies it from an intact model.",
    needs_vocabulary=False,
    hides={"error": ["encoding-fails"]},
    repairs=("loads", "ids", "chat"),
)
def does_not_load(context: RuleContext) -> Iterator[Finding]:
    if context.model_files.is_lone_template:
        yield from _saved_wrongly(context.model_files.files[0], context)
        return
    found = list(_by_transformers(context))
    blamed = {each.file for each in found}
    of_files = [each for file in context.model_files.files for each in _of_file(file, file.name in blamed, context)]
    yield from (*of_files, *found)
    yield from _by_other_loaders({each.file for each in of_files if each.severity == "error"}, context)
    yield from _by_real_loaders(context)
    yield from _by_embedding_size(context)
    if reason := next(_doubts(context), None):
        raise NotCheckedError(reason)


def _of_file(file: ParsedFile, is_blamed: bool, context: RuleContext) -> Iterator[Finding]:
    yield from _by_library(file)
    yield from () if is_blamed else _saved_wrongly(file, context)
    yield from _by_llama_cpp(file, file.tokenizer, context) if file.tokenizer and file.format == "gguf" else ()


def _doubts(context: RuleContext) -> Iterator[str]:
    diagnosis = context.transformers
    yield from (file.details.unnoted for file in context.model_files.files if file.details.unnoted)
    causes = (each.cause for each in diagnosis.judged if isinstance(each, Refused))
    if diagnosis.named and any(cause and cause.kind == "unclaimed" for cause in causes):
        yield (
            "no config names a class, so AutoTokenizer in release 4 guesses one from the folder's path, "
            'or stops with "Unrecognized model"'
        )
    yield from (each.reason for each in (*context.outcomes, *diagnosis.judged) if isinstance(each, Unknown))


def _refusal(
    severity: Severity, message: str, who: str, fix: str, repair: Edit | None = None, **evidence: Unpack[Evidence]
) -> Finding:
    return finding(severity, message, f"Everyone who loads it with {who}.", fix, evidence, repair)


def _by_library(file: ParsedFile) -> Iterator[Finding]:
    tokenizer = file.tokenizer
    words = file.details.refusal
    if tokenizer is None or tokenizer.library not in ("tokenizers", "sentencepiece"):
        return
    library = str(tokenizer.library)
    fix, repair = "Correct that part, or get the file again from the model's source.", None
    if library == "tokenizers" and not all(tokenizer.charsmaps.values()):
        words, fix = "its Precompiled normalizer has no character map", "Take the Precompiled stage out."
        repair = change_stages(file.name, lambda _, stage: None if stage.get("type") == "Precompiled" else stage)
    elif words and (_NAMED_ELSEWHERE.search(words) or (library == "tokenizers" and refusal_of(tokenizer))):
        return
    if words:
        yield _refusal("error", f"{library} refuses {file.name}: {words}.", library, fix, repair, file=file.name)


def _saved_wrongly(file: ParsedFile, context: RuleContext) -> Iterator[Finding]:
    mark = file.details.saved_with
    if mark is None or file.format == "tiktoken" or file.name == MODELFILE:  # their readers skip the mark
        return
    cause = saved_wrongly(file).cause
    repair = save_plainly(file.name)
    if mark == BYTE_ORDER_MARK and (file.format == "vocab.txt" or is_template_file(file.name)):
        place = "first token" if file.tokenizer else "prompt"
        message = f"{cause.text}, which loaders keep as a part of the {place}."
        yield finding(
            "warning", message, f"Everyone: the {place} is not the one meant.", cause.fix, {"file": file.name}, repair
        )
        return
    is_paired = file.format == "merges" and context.tokenizer.format == "vocab.json"
    is_opened = file.name in (*_ALWAYS_OPENED, "chat_template.json") or is_template_file(file.name)
    if is_opened or ((file.is_primary or is_paired) and not context.transformers.built):
        yield _refusal(
            "error", f"{cause.text}, and loaders refuse that.", "any loader", cause.fix, repair, file=file.name
        )
    else:
        message = f"{cause.text}. AutoTokenizer still loads the model, but other readers of this file refuse it."
        yield finding(
            "note", message, "Converters and slow tokenizers that open it.", cause.fix, {"file": file.name}, repair
        )


def _by_llama_cpp(parsed: ParsedFile, tokenizer: Tokenizer, context: RuleContext) -> Iterator[Finding]:
    facts = llama_cpp()
    model = tokenizer.settings.native["model"]
    pre = tokenizer.settings.native["pre"]
    file = parsed.name
    again = "Convert the model again."
    is_old = any(version.major <= facts.tested_build for _, version in context.versions_of("llama.cpp"))
    if any(each.loader.is_real and each.loader.name == "llama.cpp" for each in context.loaded):
        return
    if (cause := refusal_by_all(parsed)) and cause.rule == "does-not-load":
        repair = retype_keys(file) if "has the type" in cause.text else None
        yield _refusal("error", f"{cause.text}.", "llama.cpp", cause.fix, repair, file=file)
    elif model not in facts.models:
        message = f'{file} has the tokenizer model {quoted(model)}, which llama.cpp refuses as an "unknown tokenizer".'
        yield _refusal(
            "error" if is_old else "warning",
            message,
            "a build that lacks it",
            f"Use the llama.cpp build that converted it. Failing that: {again}",
            file=file,
        )
    elif model == "gpt2" and pre and (pre not in facts.pre or pre in facts.recent):
        is_known = pre in facts.pre
        who = f"builds up to b{facts.tested_build}" if is_known else "builds that lack the name"
        yield _refusal(
            "error" if is_old else "warning",
            f'{file} names the pre-tokenizer {quoted(pre)}: llama.cpp {who} stop with "unknown pre-tokenizer type".',
            "such a build",
            f"Use a llama.cpp as new as the converter.{'' if is_known else suggestion(pre, facts.pre)}",
            _with_known_pre(file, tokenizer, context),
            file=file,
            pre=pre,
        )


def _by_transformers(context: RuleContext) -> Iterator[Finding]:
    diagnosis = context.transformers
    by_cause: dict[str, list[tuple[Refused, Cause]]] = {}
    for each in diagnosis.judged:
        if isinstance(each, Refused) and each.cause and each.cause.rule == "does-not-load":
            by_cause.setdefault(each.cause.text, []).append((each, each.cause))
    for group in by_cause.values():
        cause = group[0][1]
        refused = [each for each, _ in group]
        if (severity := _severity(cause, context)) is None:
            continue
        emptied = [each for each, own in group if own.kind == "emptied"]
        label = diagnosis.label(refused)
        words = f' It stops with "{cause.words}".' if cause.words else ""
        words += (
            f" In {diagnosis.label(emptied)} there is no error: it goes on with an empty vocabulary." if emptied else ""
        )
        message = f"AutoTokenizer in {label} cannot load the model: {cause.text}.{words}"
        evidence: Evidence = {"file": cause.file, "releases": releases_of(refused), "is_silent": bool(emptied)}
        yield _refusal(severity, message, label, cause.fix, _repair(cause, context), **evidence)


def _by_other_loaders(blamed: set[str | None], context: RuleContext) -> Iterator[Finding]:
    for each in (
        each for each in context.outcomes if isinstance(each, Refused) and each not in context.transformers.judged
    ):
        if (cause := each.cause) and cause.rule == "does-not-load" and cause.file not in blamed:
            message = f"{each.loader} cannot load the model: {cause.text}." + (
                f' It stops with "{cause.words}".' if cause.words else ""
            )
            repair = set_values(cause.changed_file, cause.change) if cause.change else None
            yield _refusal(
                "error", message, str(each.loader), cause.fix, repair, file=cause.file, releases=releases_of([each])
            )


def _with_known_pre(file: str, tokenizer: Tokenizer, context: RuleContext) -> Edit | None:
    facts = llama_cpp()
    own = facts.pre.get(tokenizer.settings.native["pre"])
    reference = reference_for(tokenizer, context)
    alike = next((name for name, pre in facts.pre.items() if pre == own), None)
    name = alike or (pre_for(reference[1], tokenizer) if reference else None)
    return set_keys(file, {"ggml.pre": name}) if name and name not in facts.recent else None


def _repair(refusal: Cause, context: RuleContext) -> Edit | None:
    files = {file.name: file for file in context.model_files.files}
    if refusal.change:
        return set_options(refusal.change)
    if refusal.file in files and files[refusal.file].details.saved_with:
        return save_plainly(refusal.file)
    return _copy_ranks() if "tiktoken.model" in files and "tokenizer.model" not in files else None


@edit
def _copy_ranks(draft: Draft) -> None:
    draft.contents["tokenizer.model"] = draft.contents["tiktoken.model"]


def _severity(refusal: Cause, context: RuleContext) -> Severity | None:
    diagnosis = context.transformers
    if refusal.kind == "unclaimed":
        return None
    is_claimed = not {TOKENIZER_CONFIG, MODEL_CONFIG}.isdisjoint(context.sides.texts)
    if (
        not is_claimed and not diagnosis.named and not refusal.text.startswith(refusal.file)
    ):  # the class is then only a fallback
        return "note"
    is_fatal = refusal.file == MODEL_CONFIG and refusal.kind != "validated"  # the weights do not load either
    return (
        "error"
        if is_fatal or diagnosis.named or all(isinstance(each, Refused) for each in diagnosis.judged)
        else "warning"
    )


def _by_embedding_size(context: RuleContext) -> Iterator[Finding]:
    """Yield an error if config.json's `vocab_size` is not the number of rows of the embedding in the folder's weights.

    Only the model types are judged that transformers was measured to build with exactly that many rows.
    """
    files = context.model_files
    config = context.sides.document(MODEL_CONFIG)
    stated = context.sides.configured_rows()
    if not (stated and files.embedding_rows and _OWN_WEIGHTS.fullmatch(files.rows_source or "")):
        return
    if stated == files.embedding_rows or "auto_map" in config or config.get("model_type") not in sized_by_config():
        return
    yield _refusal(
        "error",
        f"{MODEL_CONFIG} says vocab_size is {stated:,}, and the embedding in {files.rows_source} has "
        f"{files.embedding_rows:,} rows, so `from_pretrained` raises on the size mismatch.",
        "transformers",
        f"Set vocab_size to {files.embedding_rows}, or resize the embedding with `resize_token_embeddings`.",
        file=MODEL_CONFIG,
        key="vocab_size",
        rows=files.embedding_rows,
    )


def _by_real_loaders(context: RuleContext) -> Iterator[Finding]:
    fix = "Correct what the other findings name, or paste the message into `vocabdb explain`."
    for each in context.outcomes:
        file = context.model_files.primary.name
        error = each.error if isinstance(each, Refused) else None
        if isinstance(each, InTransformers):
            file = GENERATION_CONFIG
            error = each.generation_error
        if error:
            what = GENERATION_CONFIG if isinstance(each, Loaded) else "the model"
            message = f"{each.loader} was run, and refused {what}: {error.rstrip('.')}."
            yield _refusal("error", message, str(each.loader), fix, file=file, loader=str(each.loader), error=error)
