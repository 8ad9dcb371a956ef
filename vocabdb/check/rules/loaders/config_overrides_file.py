"""A key of tokenizer_config.json changes the ids that the vocabulary file alone gives.

transformers obeys `add_prefix_space`, `do_lower_case`, `split_special_tokens` and the flags in `added_tokens_decoder`,
or its class's defaults for them. tokenizers, sentencepiece and most engines read the file alone, so one prompt
reaches the model as two sequences.

Healthy look-alike: a key that agrees with the file.
"""

import json
from collections.abc import Iterator

from vocabdb.behaviour.diagnose import DECODER, Diagnosis, Mismatch
from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.added import set_flags
from vocabdb.edits.configs import set_options
from vocabdb.edits.draft import Edit
from vocabdb.edits.stages import copy_sections, follow_file, set_prefix
from vocabdb.edits.writers.side_files import listing
from vocabdb.loaders.transformers.emulated.choice import does_more
from vocabdb_ingest import TOKENIZER_CONFIG


@rule(repairs=("ids", "decode", "special-ids"))
def config_overrides_file(context: RuleContext) -> Iterator[Finding]:
    diagnosis = context.transformers
    file = context.model_files.primary.name
    for mismatch in diagnosis.mismatches:
        if mismatch.change is None:
            continue
        ((key, value),) = mismatch.change.items()
        example, evidence = diagnosis.example(mismatch)
        severity = "warning" if diagnosis.is_unanimous(mismatch) else diagnosis.severity(mismatch)
        yield finding(
            severity,
            f"{_stated(key, diagnosis)}, and {diagnosis.label(mismatch.loaded)} "
            f"{'go' if len(mismatch.loaded) > 1 else 'goes'} by that and not by {file}: {example}.{mismatch.extent}",
            hurts=f"Anyone who trains with transformers and serves from {file} alone, or the other way round.",
            fix=f"{_remedy(key, value, mismatch, diagnosis)} But if training went by the config, change {file}.",
            evidence={"files": ["tokenizer_config.json", file], "key": key, **evidence},
            by_trust=_choices(key, value, mismatch, diagnosis),
        )
    context.require_known_loaders()


def _stated(key: str, diagnosis: Diagnosis) -> str:
    options = diagnosis.sides.tokenizer_config
    if key == DECODER:
        return f"tokenizer_config.json gives added tokens other flags in {DECODER}"
    if options.get(key) is None:
        return f"tokenizer_config.json leaves {key} to the class's default"
    return f"tokenizer_config.json sets {key} to {json.dumps(options[key])}"


def _remedy(key: str, value: object, mismatch: Mismatch, diagnosis: Diagnosis) -> str:
    if not diagnosis.cures(mismatch, {key: value}):
        return diagnosis.generic_fix(mismatch)
    if key == DECODER:
        return f"Copy each token's lstrip, rstrip, single_word and normalized from tokenizer.json into {DECODER}."
    return f'Set "{key}" to {json.dumps(value)} in tokenizer_config.json.'


def _choices(key: str, value: object, mismatch: Mismatch, diagnosis: Diagnosis) -> dict[str, Edit]:
    file = diagnosis.model.model_files.primary.name
    loaded = mismatch.loaded[0].tokenizer or diagnosis.tokenizer
    choices = {}
    if diagnosis.cures(mismatch, {key: value}):
        choices[file] = set_options({key: value})
    elif not any(does_more(each.class_name) for each, _ in diagnosis.built):
        choices[file] = follow_file()
    if key == DECODER:
        choices[TOKENIZER_CONFIG] = set_flags({token.token: listing(token) for token in loaded.added_tokens})
    elif diagnosis.tokenizer.states_pipeline:
        choices[TOKENIZER_CONFIG] = copy_sections(file, loaded, "normalizer", "pre_tokenizer")
    elif diagnosis.tokenizer.format == "sentencepiece" and key == "add_prefix_space":
        choices[TOKENIZER_CONFIG] = set_prefix(file, not value)
    return choices
