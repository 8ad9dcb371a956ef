"""A vision model's chat template does not render a message that has an image.

Its processor, and servers such as vLLM, pass a list of parts. A text-only template, which a copy or a fine-tune often
takes from the language model, crashes on that list or leaves the image out. An image must give a token, if the config
names one for images. A second image that is left out is a warning. The processor's template is judged, where it has one
of its own.

Healthy look-alike: a model whose own code builds the prompt, and a GGUF, for which llama-server puts a marker into the
text before it renders.
"""

from collections.abc import Iterator
from typing import Any

from vocabdb.chat.matrix import QUESTION, Cell, in_parts, marked
from vocabdb.chat.properties import Violation, text_violations
from vocabdb.chat.rendering import render
from vocabdb.chat.templates import default_template, markers_in, role_tokens, studied
from vocabdb.check.context import RuleContext
from vocabdb.check.facts import NotCheckedError
from vocabdb.check.findings import Finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.templates.studied import Studied, from_base
from vocabdb.text import quoted
from vocabdb_ingest import MODEL_CONFIG, ChatTemplate

# As a processor gives it to the template, and as some templates look for it.
_IMAGES = ({"type": "image"}, {"type": "image", "image": "a.png", "image_url": {"url": "a.png"}})
_TWO_IMAGES = "two images"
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
        is_second = faults[0].cell.name == _TWO_IMAGES
        yield each.finding(
            "warning" if is_second else "error",
            faults[0],
            hurts=f"Everyone who sends this vision model {faults[0].cell.name}: the request fails, or one goes unseen.",
            fix="Copy the template of the vision model that this one was made from.",
            edit=from_base(context, each),
        )


def _of_the_processor(context: RuleContext) -> ChatTemplate | None:
    copies = [*filter(None, map(default_template, context.sides.template_copies()))]
    own = (copy for file in _OF_A_PROCESSOR for copy in copies if copy.file == file)
    return next(own, copies[0] if copies else None)


def _fault(image: dict[str, Any], template: ChatTemplate, context: RuleContext) -> Violation | None:
    """Return what is wrong with the prompt for a question about one `image` or two, or None if all comes out."""
    plain, one, two = (_cell([image] * count, template, context) for count in range(3))
    text = one.rendering.text
    if one.rendering.fault == "unrendered":
        raise NotCheckedError(f"a chat with an image cannot be rendered here ({one.rendering.in_words})")
    if one.rendering.fault:
        return Violation("crash", f"fails ({one.rendering.message})", one)
    if text == plain.rendering.text:
        return Violation("dropped", "leaves out the image", one)
    if "'type': 'image'" in text or '"type": "image"' in text:
        return Violation("garbled", "prints the list of parts as text", one)
    name = _image_token(context)
    markers = [markers_in(cell.rendering.text, context.tokenizer) for cell in (plain, one)]
    if name and name not in text and markers[0] == markers[1]:
        return Violation("marker", f"writes no token for the image, such as {quoted(name)}", one)
    if two.rendering.text == text:
        return Violation("dropped", "leaves out the second image", two)
    return next(text_violations(one), None)


def _cell(images: list[dict[str, Any]], template: ChatTemplate, context: RuleContext) -> Cell:
    question = in_parts(QUESTION)
    message = question | {"content": [*images, *question["content"]]}
    chat, fields = marked({"messages": [message], "add_generation_prompt": True})
    (rendering,) = render(template.template, [role_tokens(context.model_files) | chat])
    return Cell(_TWO_IMAGES if images[1:] else "an image", "shape", chat, fields, rendering)


def _image_token(context: RuleContext) -> str | None:
    """Return the added token that config.json names for images, or None."""
    config = context.sides.document(MODEL_CONFIG)
    token_id = config.get("image_token_id", config.get("image_token_index"))
    return next((token.token for token in context.tokenizer.layer if token.id == token_id), None)
