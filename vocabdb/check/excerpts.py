"""The lines of a model's configs, tokenizer pipeline and chat templates that are shown beside a finding.

Only what the database stores of those files can be shown.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from vocabdb.check.findings import Finding
from vocabdb.compare.settings import template_lines
from vocabdb.text import stage_text
from vocabdb_ingest import Model, ParsedFile, SideFiles, Tokenizer

_ABOUT_TEMPLATES = re.compile(r"\btemplate\b")
_WHOLE_LINES = 30
_CONTEXT = 2
_MOST_MARKED = 40
_WRITTEN_DIFFERENTLY = ("model", "post_processor")  # formats state these steps differently, even if they act alike
_CUT = "…"


@dataclass(frozen=True)
class Excerpt:
    """Some lines of a model's config, tokenizer pipeline or chat template, to show beside a finding.

    `marked` has the indexes of the lines to highlight. A line of `…` stands for lines that are left out.
    """

    title: str
    lines: list[str]
    marked: list[int]


def excerpts_of(model: Model, finding: Finding) -> list[Excerpt]:
    """Return the relevant lines of each config, tokenizer pipeline and chat template that `finding` mentions.

    If it mentions none, the result is the pipeline of the model's main vocabulary file.
    """
    files = model.model_files.files
    said = f"{finding.message} {finding.fix} {json.dumps(finding.evidence, ensure_ascii=False)}"
    named = [file for file in files if re.search(rf"(?<![\w.]){re.escape(file.name)}", said)]
    words = _words_of(finding, said)
    sides = SideFiles(files)
    vocabularies = {file.name: file.tokenizer for file in named if file.tokenizer}
    found = [*_templates(model, finding, words), *_pipelines(vocabularies, finding, words)]
    found += [_side_file(file, sides, words) for file in named if file.details.text and file.name.endswith(".json")]
    return found or list(_pipelines({model.model_files.primary.name: model.tokenizer}, finding, words))


def _words_of(finding: Finding, said: str) -> set[str]:
    """Return the config keys, tokens and pipeline steps that `finding` mentions, to highlight in the model's files.

    `said` is the finding's message, fix and evidence as one text.
    """
    keys = re.findall(
        r"(?<![\w.])(?:[a-z]+(?:_[a-z]+)+|[A-Z][a-z]+[A-Z]\w+|truncation|padding|dropout|post-processor)(?!\.?\w)", said
    )
    tokens = [token for token in finding.evidence.get("tokens", ()) if isinstance(token, str) and token.strip()]
    roles = [f"{claim.get('role')}_token" for claim in finding.claims]
    keys = [key.replace("-", "_") for key in keys] + (["vocab_size"] if finding.rows else [])
    return {*keys, *tokens[:_MOST_MARKED], *roles}


def _marks(lines: list[str], words: set[str]) -> list[int]:
    return [number for number, line in enumerate(lines) if any(word in line for word in words)]


def _templates(model: Model, finding: Finding, words: set[str]) -> Iterator[Excerpt]:
    if not _ABOUT_TEMPLATES.search(f"{finding.rule} {finding.message}"):
        return
    for template in model.model_files.templates:
        if finding.evidence.get("template", template.name) == template.name:
            line = finding.evidence.get("line")
            lines = template.template.split("\n") if line else template_lines(template.template)
            marked = [line - 1] if line else _marks(lines, words)
            yield Excerpt(f"{template.file}: the {template.name} template", lines, marked)


def _pipelines(tokenizers: dict[str, Tokenizer], finding: Finding, words: set[str]) -> Iterator[Excerpt]:
    """Yield a listing of each tokenizer's pipeline (normalizer, pre-tokenizer and so on), one step to a line.

    Lines that hold one of `words` are highlighted. If `finding` compares files, so are the steps in which they differ.
    """
    stages = {
        name: [f"{stage.stage:15}{stage_text(stage.type, stage.config)}" for stage in tokenizer.pipeline.stages]
        for name, tokenizer in tokenizers.items()
    }
    ids = finding.ids[:3]
    for name, tokenizer in tokenizers.items():
        stages[name] += [f"{f'id {i}':15}{tokenizer.name_at(i) or '(no token)'}" for i in ids]
    for name, lines in stages.items():
        own = [n for n, line in enumerate(lines) if any(line not in other for other in stages.values())]
        telling = [n for n in own if not lines[n].startswith(_WRITTEN_DIFFERENTLY)] if finding.files else []
        yield Excerpt(f"{name}: its stages", lines, sorted({*telling, *_marks(lines, words)}))


def _side_file(file: ParsedFile, sides: SideFiles, words: set[str]) -> Excerpt:
    document = sides.document(file.name)
    text = json.dumps(document, indent=2, ensure_ascii=False) if document else file.details.text or ""
    lines = text.split("\n")
    marked = _marks(lines, words)[:_MOST_MARKED]
    near = {number + step for number in marked for step in range(-_CONTEXT, _CONTEXT + 1)}
    kept = near if near and len(lines) > _WHOLE_LINES else set(range(_WHOLE_LINES))
    shown = [number for number in range(len(lines)) if number in kept or number == 0 or number - 1 in kept]
    return Excerpt(
        file.name,
        [lines[number] if number in kept else _CUT for number in shown],
        [position for position, number in enumerate(shown) if number in marked],
    )
