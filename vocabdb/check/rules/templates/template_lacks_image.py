"""A vision model's chat template does not render a message that has an image.

Its processor, and servers such as vLLM, pass a list of parts. A text-only template, which a copy or a fine-tune often
takes from the language model, crashes on that list or leaves the image out. The processor's template is judged, where
it has one of its own.

Healthy look-alike: a model whose own code builds the prompt, and a GGUF, for which llama-server puts a marker into the
text before it renders.
"""

from collections.abc import Iterator
from typing import Any

from vocabdb.chat.matrix import QUESTION, Cell, in_parts, marked
from vocabdb.chat.properties import Violation, text_violations
from vocabdb.chat.rendering import render
from vocabdb.chat.templates import default_template, role_tokens, studied
from vocabdb.check.context import RuleContext
from vocabdb.check.facts import NotCheckedError
from vocabdb.check.findings import Finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.templates.studied import Studied, from_base
from vocabdb_ingest import MODEL_CONFIG, ChatTemplate

# As a processor gives it to the template, and as some templates look for it.
_IMAGES = ({"type": "image"}, {"type": "image", "image": "a.png", "image_url": {"url": "a.png"}})
_OF_A_PROCESSOR = ("processor_config.json", "chat_template.json", "chat_template.jinja")


@rule(
    no_repair="The files do not hold the template for images. `fix --trust MODEL` copies it from an intact model.",
    hides={"error": ["template-crashes", "template-garbles-shape"]},
    repairs=("chat",),
)
def template_lacks_image(context: RuleContext) -> Iterator[Finding]:
    has_own_code = "auto_map" in context.sides.document(MODEL_CONFIG)
    template = _of_the_processor(context)
    if not context.kind.reads_images or has_own_code or context.is_embedder or template is None:
        return
    each = Studied(template, studied(context.model_files, template))
    if not any(cell.shows("text") for cell in each.study.rendered("a question")):
        return  # the rules on plain chats report that
    faults = [_fault(image, template, context) for image in _IMAGES]
    if faults[0] and all(faults):
        yield each.finding(
            "error",
            faults[0],
            hurts="Everyone who sends this vision model an image: the request fails, or the model never sees it.",
            fix="Copy the template of the vision model that this one was made from.",
            edit=from_base(context, each),
        )


def _of_the_processor(context: RuleContext) -> ChatTemplate | None:
    copies = [*filter(None, map(default_template, context.sides.template_copies()))]
    own = (copy for file in _OF_A_PROCESSOR for copy in copies if copy.file == file)
    return next(own, copies[0] if copies else None)


def _fault(image: dict[str, Any], template: ChatTemplate, context: RuleContext) -> Violation | None:
    """Return what is wrong with the prompt for a question about `image`, or None if both come out."""
    question = in_parts(QUESTION)
    messages = (question | {"content": [image, *question["content"]]}, question)
    (chat, fields), (without, _) = (marked({"messages": [each], "add_generation_prompt": True}) for each in messages)
    variables = role_tokens(context.model_files)
    found, plain = render(template.template, [variables | chat, variables | without])
    cell = Cell("an image", "shape", chat, fields, found)
    if found.fault == "unrendered":
        raise NotCheckedError(f"a chat with an image cannot be rendered here ({found.in_words})")
    if found.fault:
        return Violation("crash", f"fails ({found.message})", cell)
    if found.text == plain.text:
        return Violation("dropped", "leaves out the image", cell)
    if "'type': 'image'" in found.text or '"type": "image"' in found.text:
        return Violation("garbled", "prints the list of parts as text", cell)
    return next(text_violations(cell), None)
