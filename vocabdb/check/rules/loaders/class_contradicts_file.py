"""The tokenizer class gives some text other ids than the vocabulary file does.

transformers 5 takes only the vocabulary and merges from tokenizer.json, and builds the rest from the class: GPT-2's
split pattern in place of the file's, or no space after a special token. Release 4 does much the same when it converts
tokenizer.model. It is a note while only unusual texts change, a warning once 1% of everyday passages or the chat prompt
do, and an error at 90%. The severity is one step higher if `--for` names such a release.

Healthy look-alike: a class that builds what the file has, and a wrong class that AutoTokenizer ignores.
"""

import json
from collections.abc import Iterator

from vocabdb.behaviour.diagnose import DECODER, Diagnosis, Mismatch
from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.configs import set_options
from vocabdb.edits.draft import Edit
from vocabdb.edits.stages import follow_file
from vocabdb.loaders.transformers.emulated.choice import TO_GENERIC, does_more, named_class


@rule(
    no_repair="No setting in tokenizer_config.json makes that release follow the vocabulary file.",
    repairs=("ids", "decode", "special-ids"),
)
def class_contradicts_file(context: RuleContext) -> Iterator[Finding]:
    diagnosis = context.transformers
    file = context.model_files.primary.name
    for mismatch in diagnosis.mismatches:
        if mismatch.cause == "class":
            name = mismatch.loaded[0].class_name.removesuffix("Fast")
            label = diagnosis.label(mismatch.loaded)
            is_named = name == (named_class(context.sides) or "").removesuffix("Fast")
            example, evidence = diagnosis.example(mismatch)
            fix, repair = _fix(mismatch, diagnosis)
            is_chat = any(found.text == diagnosis.chat for found in mismatch.differences)
            yield finding(
                diagnosis.severity(mismatch),
                f"In {label}, the class {name}{'' if is_named else ', which it picks for this model,'} "
                f"does not follow {file}: {example}.{mismatch.extent}"
                f"{' The chat prompt changes too.' if is_chat else ''}",
                hurts=f"Anyone on {label} with such a text, if the model was trained with {file}.",
                fix=fix,
                evidence={"files": ["tokenizer_config.json", file], "tokenizer_class": name, **evidence},
                edit=None if mismatch.affected or diagnosis.is_unanimous(mismatch) else repair,
                by_trust={file: repair} if repair else None,
            )
    context.require_known_loaders()


def _fix(mismatch: Mismatch, diagnosis: Diagnosis) -> tuple[str, Edit | None]:
    if diagnosis.tokenizer.states_pipeline:
        return diagnosis.generic_fix(mismatch), follow_file() if diagnosis.cures(mismatch, TO_GENERIC) else None
    for value in (True, False):
        if diagnosis.cures(mismatch, {"legacy": value}):
            return f'Set "legacy" to {json.dumps(value)} in tokenizer_config.json.', set_options({"legacy": value})
    plain = {
        DECODER: diagnosis.decoder_with({t.token: {"normalized": False} for t in diagnosis.tokenizer.added_tokens})
    }
    if diagnosis.sides.has_added_tokens_decoder and diagnosis.cures(mismatch, plain):
        return f'Set "normalized" to false on each token in {DECODER}.', set_options(plain)
    has_to_stay = any(does_more(each.class_name) for each, _ in diagnosis.built)
    return diagnosis.generic_fix(mismatch), None if has_to_stay else follow_file()
