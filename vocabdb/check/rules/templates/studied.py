"""Helpers for the rules on chat templates: choosing which templates to test, and turning a fault into a finding."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Unpack

from vocabdb.chat.matrix import unmarked
from vocabdb.chat.properties import Violation
from vocabdb.chat.rendering import line_of, text_at
from vocabdb.chat.study import Study
from vocabdb.chat.templates import TEMPLATES_TRIED, studied, template_named
from vocabdb.check.context import RuleContext
from vocabdb.check.facts import NotCheckedError
from vocabdb.check.findings import Edit, Finding, Severity, Use, finding
from vocabdb.edits.configs import replace_template
from vocabdb.evidence import Evidence
from vocabdb.text import quoted
from vocabdb_ingest import ChatTemplate

_CAUSES_SHOWN = 3


@dataclass(frozen=True)
class Studied:
    """One of a model's chat templates, with its `study`: the results of rendering test chats and parsing its source."""

    template: ChatTemplate
    study: Study

    @property
    def subject(self) -> str:
        name = "" if self.template.name == "default" else f" {quoted(self.template.name)}"
        return f"The template{name} in {self.template.file}"

    def evidence(self, location: int | None) -> Evidence:
        source: Evidence = {"source": text_at(self.template.template, location)} if location else {}
        return {"file": self.template.file, "template": self.template.name, "line": line_of(location), **source}

    def finding(
        self,
        severity: Severity,
        violation: Violation,
        hurts: str,
        fix: str,
        edit: Edit | None = None,
        **more: Unpack[Evidence],
    ) -> Finding:
        """Build the finding for `violation`, a fault that this chat template shows on one test chat.

        `more` is added to the evidence. The evidence's `chat` can be passed to `vocabdb prompt --messages`.
        """
        cell = violation.cell
        given = (
            "" if cell.topic in ("plain", "role") and violation.kind != "refused" else f"In a chat with {cell.name}, "
        )
        subject = given + self.subject[0].lower() + self.subject[1:] if given else self.subject
        evidence = self.evidence(violation.location) | {
            "fault": " ".join(
                [violation.kind, *([violation.field.role, violation.field.kind] if violation.field else ())]
            ),
            "shape": cell.name,
            "chat": json.loads(unmarked(json.dumps(cell.chat))),
            "rendered": violation.excerpt,
        }
        return finding(severity, f"{subject} {violation.words}.", hurts, fix, evidence | more, edit)


def for_chats(context: RuleContext) -> Iterator[Studied]:
    """Yield the model's default chat template with its test results, or nothing if the model has no template.

    `NotCheckedError` is raised if the template renders no plain chat.
    """
    context.require_conversation()
    if context.template:
        yield Studied(context.template, context.study)


def for_tools(context: RuleContext) -> Iterator[Studied]:
    """Yield the chat template that transformers picks when given tools, if there is one, with its test results."""
    template = template_named(context.model_files, "tool_use")
    if template is None or template == context.template:
        yield from for_chats(context)
        return
    study = studied(context.model_files, template)
    if study.failure and not study.cells:
        raise NotCheckedError(f"the template for tools renders no chat here ({study.failure.in_words})")
    yield Studied(template, study)


def every_template(context: RuleContext) -> Iterator[Studied]:
    """Yield each distinct chat template in any of the model's files, with its test results.

    Every copy counts, since each is run by some loader.
    """
    copies = [each for copy in context.sides.template_copies() for each in copy]
    for file, _ in context.vocabulary_files("gguf"):
        copies += [ChatTemplate(each.name, each.template, file.name) for each in file.details.templates]
    distinct: dict[str, ChatTemplate] = {}
    for template in (*context.model_files.templates, *copies):
        distinct.setdefault(template.template.strip(), template)
    for template in [*distinct.values()][:TEMPLATES_TRIED]:
        yield Studied(template, studied(context.model_files, template))
    if len(distinct) > TEMPLATES_TRIED:
        raise NotCheckedError(f"only {TEMPLATES_TRIED} of its templates were tried")


def require_followed(study: Study, *topics: str) -> None:
    """Raise `NotCheckedError` if vocabdb's Jinja renderer gave up on a test chat of these `topics` (default: any).

    A rule cannot call a template sound on a chat that was never rendered.
    """
    for cell in study.cells:
        if cell.rendering.fault == "unrendered" and (cell.topic in topics or not topics):
            raise NotCheckedError(f"a chat with {cell.name} cannot be rendered here ({cell.rendering.in_words})")


def causes(violations: Iterable[Violation]) -> list[Violation]:
    """Return up to three of a chat template's faults, skipping any that repeats an earlier wording or location."""
    found: list[Violation] = []
    for violation in violations:
        if all(violation.words != other.words and violation.location != other.location for other in found):
            found.append(violation)
    return found[:_CAUSES_SHOWN]


def raised(context: RuleContext, use: Use, severity: Severity = "warning") -> Severity:
    """Return `severity` if the user passed `--use` with this `use` (`tools` or `training`), and otherwise "note"."""
    return severity if use in context.options.uses else "note"


def from_base(context: RuleContext, each: Studied) -> Edit | None:
    """Return the edit that replaces the chat template `each` with that of the base model which `--against` names.

    The result is None if there is no such template, or if it has a hidden instruction or reads Python's internals.
    """
    theirs = template_named(context.options.base.model_files, each.template.name) if context.options.base else None
    if context.options.base is None or theirs is None:
        return None
    study = studied(context.options.base.model_files, theirs)
    return None if study.triggers or study.reaches else replace_template(each.template, theirs.template)
