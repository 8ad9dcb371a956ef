"""A summary of what each of a model's chat templates supports and gets wrong, for the SQL view `template_traits`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from vocabdb.chat.conversation import MARKER, prose_in
from vocabdb.chat.matrix import Cell, unmarked
from vocabdb.chat.properties import grid_of, mask_violations, pairs_of, prefix_violations
from vocabdb.chat.study import Study
from vocabdb.chat.templates import TEMPLATES_TRIED, closing_markers, studied
from vocabdb.text import listed, quoted
from vocabdb_ingest import ChatTemplate, ModelFiles, value_key

_ROLES = ("system", "developer", "user", "assistant", "tool")


@dataclass(frozen=True)
class TemplateTraits:
    """What one chat template supports and gets wrong: a row of the SQL view `template_traits`.

    That view documents the fields. A field is None if the template fails so that its value cannot be found.
    """

    name: str
    template_hash: str
    error: str | None = None
    roles: list[str] | None = None
    tools: bool | None = None
    reasoning: bool | None = None
    default_system_prompt: str | None = None
    turn_end: str | None = None
    loss_mask: str | None = None
    prefix_stable: bool | None = None
    failing_shapes: list[str] | None = None
    crashing_shapes: list[str] | None = None
    trigger_words: list[str] = field(default_factory=list)


def template_traits(model_files: ModelFiles) -> list[TemplateTraits]:
    return [_traits(model_files, template) for template in model_files.templates[:TEMPLATES_TRIED]]


def template_in_words(traits: Mapping[str, Any] | None, names: Sequence[str]) -> str:
    """Sum up the default template from its `traits`: roles, tools, reasoning, and the token that ends an answer."""
    if not traits:
        return ", ".join(names) or "none"
    if traits["roles"] is None:
        return f"renders no chat: {traits['error']}"
    parts = [f"roles {', '.join(traits['roles'])}", *(name for name in ("tools", "reasoning") if traits[name])]
    if traits["turn_end"]:
        parts.append(f"an answer ends with {quoted(traits['turn_end'])}")
    if others := [name for name in names if name != traits["name"]]:
        parts.append(f"other templates: {listed(others)}")
    return "; ".join(parts)


def _traits(model_files: ModelFiles, template: ChatTemplate) -> TemplateTraits:
    study = studied(model_files, template)
    key = study.key or value_key(template.template)[:16]
    if all(cell.rendering.fault for cell in study.cells):
        return TemplateTraits(template.name, key, study.failure.in_words if study.failure else None)
    ends = closing_markers(study.conversation, model_files.tokenizer)
    grid = grid_of(study, ends)
    return TemplateTraits(
        template.name,
        key,
        roles=_roles(study),
        tools=_shows_tools(study),
        reasoning=any(cell.topic == "reasoning" for cell in study.cells),
        default_system_prompt=_default_system_prompt(study),
        turn_end=ends[-1] if ends else None,
        loss_mask=_loss_mask(study, ends),
        prefix_stable=not any(prefix_violations(study)) if any(pairs_of(study)) else None,
        failing_shapes=[
            cell.name for cell in study.cells if grid[cell.name].get("renders") or grid[cell.name].get("texts")
        ],
        crashing_shapes=[name for name, row in grid.items() if row.get("renders")],
        trigger_words=[word for trigger in study.triggers for word in trigger.words],
    )


def _loss_mask(study: Study, ends: list[str]) -> str:
    if not study.has_generation_block:
        return "none"
    return "wrong" if any(mask_violations(study, ends)) else "right"


def _default_system_prompt(study: Study) -> str | None:
    """Return the system prompt that the template inserts when a chat has no system message, or None if it has none.

    That is the prose that stands before a lone question, and that disappears once a system message is given.
    """
    alone, replaced = (
        _before_first_text(study.cell(name)) for name in ("a question", "a question after a system message")
    )
    given = study.cell("a question after a system message")
    after = unmarked(given.rendering.text) if given else ""
    lines = [line.strip() for line in MARKER.sub("\n", alone.removeprefix(replaced)).split("\n")]
    own = [line for line in lines if line not in after and prose_in(line, "system user")]
    return "\n".join(own) or None


def _before_first_text(cell: Cell | None) -> str:
    span = cell and cell.span_of(next(field for field in cell.fields if field.kind == "text"))
    return cell.rendering.text[: span[0]] if cell and span else ""


def _roles(study: Study) -> list[str]:
    shown = set()
    for cell in study.cells:
        shown |= {each.role for each in cell.fields if each.position is not None and each.mark in cell.rendering.text}
    return [role for role in _ROLES if role in shown]


def _shows_tools(study: Study) -> bool:
    shows_definition = any(cell.shows("tool") for cell in study.rendered("a tool"))
    return shows_definition or any(cell.shows("name") for cell in study.rendered("a call"))
