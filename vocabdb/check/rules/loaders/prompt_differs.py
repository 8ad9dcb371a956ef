"""A loader builds another prompt than the model's chat template does.

llama-server has a Jinja engine of its own, which refuses some templates and turns thinking on. Ollama takes the Go
template of the Modelfile, if that has one. A running server may have been started with another template. Two short
chats are compared, one of them with a system message.

Healthy look-alike: a Go template that has the same special tokens but different words, such as no default system text,
or that has no place for a system message while the Modelfile sets none. That is a note, unless `--for` or `--with`
names the loader.
"""

import re
from collections.abc import Callable, Iterator
from datetime import datetime

from vocabdb.behaviour.compare import parting, prompt_text
from vocabdb.chat.conversation import OPEN_CHATS
from vocabdb.chat.matrix import SYSTEM, in_parts
from vocabdb.chat.rendering import FIXED_DAY, Chat, Rendering
from vocabdb.chat.templates import default_template
from vocabdb.check.context import RuleContext
from vocabdb.check.facts import NotCheckedError
from vocabdb.check.findings import Finding, Severity, finding
from vocabdb.check.rule import rule
from vocabdb.loaders.file import File
from vocabdb.loaders.ollama.emulated import REMOVE_TEMPLATE, InOllama
from vocabdb.loaders.protocol import Loaded
from vocabdb.text import quoted


@rule(
    needs_option="--with LOADER",
    no_repair="The loader itself renders this template differently, or the Modelfile has a template of its own.",
)
def prompt_differs(context: RuleContext) -> Iterator[Finding]:
    reasons = []
    for loaded in context.loaded:
        try:
            yield from _compare(loaded, context)
        except NotCheckedError as error:
            reasons.append(str(error))
    if reasons:
        raise NotCheckedError(reasons[0])


def _compare(loaded: Loaded, context: RuleContext) -> Iterator[Finding]:
    files = File().load(loaded.model if loaded.model.model_files.templates else context.model)
    has_template = bool(files.model.model_files.templates)
    if not (has_template or isinstance(loaded, InOllama)) or not (loaded.own_template or loaded.loader.is_real):
        return
    chats = list(OPEN_CHATS.values())
    now = datetime.now() if loaded.loader.is_real else FIXED_DAY
    found = loaded.render(chats, now)
    wanted = files.render(chats, now)
    if found[0].fault == "unrendered":
        if has_template or not context.turn_ends:
            raise NotCheckedError(found[0].message)
    elif found[0].fault and (not wanted[0].fault or not has_template):
        yield _failure(loaded, found[0], context)
    elif has_template:
        context.require_conversation()
        texts = _prompts(chats, loaded, found, files, wanted)
        if differing := [(chat, own, theirs) for chat, own, theirs in texts if own != theirs]:
            yield _difference(loaded, files, differing, len(texts), now, context)


def _prompts(
    chats: list[Chat], loaded: Loaded, found: list[Rendering], files: Loaded, wanted: list[Rendering]
) -> list[tuple[Chat, str, str]]:
    """Return each chat that both sides render, with the loader's prompt and the template's."""
    texts = []
    for chat, own, theirs in zip(chats, found, wanted, strict=True):
        if not (own.fault or theirs.fault):
            texts.append((chat, prompt_text(loaded, own), prompt_text(files, theirs, loaded)))
    return texts


def _failure(loaded: Loaded, failed: Rendering, context: RuleContext) -> Finding:
    where = "was run, and fails" if loaded.loader.is_real else f"fails, with the template in {loaded.own_template},"
    return finding(
        "error",
        f"{loaded.loader} {where} on a plain chat: {failed.in_words.rstrip('.')}.",
        hurts=f"Everyone who chats through {loaded.loader}.",
        fix="Correct that part of the template, or give the loader a plainer one.",
        evidence={"file": _file_of(loaded, context), "loader": str(loaded.loader), "error": failed.message},
    )


def _difference(
    loaded: Loaded,
    files: Loaded,
    differing: list[tuple[Chat, str, str]],
    compared: int,
    now: datetime,
    context: RuleContext,
) -> Finding:
    """Build the finding for test chats from which a loader makes another prompt than the model's chat template does.

    `differing` holds (chat, loader's prompt, template's prompt), out of `compared` chats. Different special tokens
    raise it to a warning only if every chat has them, since in a single chat they come from its system message.
    """
    dropping = [row for row in differing if SYSTEM["content"] in row[2] and SYSTEM["content"] not in row[1]]
    chat, own, wanted = (dropping or differing)[0]
    has_other_markers = sum(_markers(a, context) != _markers(b, context) for _, a, b in differing) == compared
    severity: Severity = "warning" if loaded.loader in context.options.loaders or has_other_markers else "note"
    cause, fix = "", "Give the loader the model's own template, or report the difference to its makers."
    if isinstance(loaded, InOllama):
        cause = _ollama_cause(loaded, own)
        fix = REMOVE_TEMPLATE
        severity = "warning" if cause or (dropping and loaded.settings.system) else severity
        cause = cause or (" Its template drops the system message." if dropping else "")
    elif habit := _habit_of(loaded, files, differing, now):
        severity = "note"
        cause = f" {habit[0]}"
        fix = habit[1]
    start = parting(own, wanted)
    sends = "was run, and sends" if loaded.loader.is_real else "sends"
    lead = "…" if start else ""
    source = default_template(files.model.model_files.templates)
    return finding(
        severity,
        f"{loaded.loader} {sends} {lead}{quoted(own[start:], 50)}, "
        f"where the template in {source and source.file} gives {lead}{quoted(wanted[start:], 50)}.{cause}",
        hurts=f"Everyone who chats through {loaded.loader}, if the model was trained with the Jinja template.",
        fix=fix,
        evidence={
            "file": _file_of(loaded, context),
            "loader": str(loaded.loader),
            "messages": list(chat["messages"]),
            "prompts": {"template": wanted, "loader": own},
        },
    )


def _habit_of(
    loaded: Loaded, files: Loaded, differing: list[tuple[Chat, str, str]], now: datetime
) -> tuple[str, str] | None:
    """Return (cause, advice) if a server changes prompts only on purpose, such as by turning thinking on; else None.

    `differing` holds the test chats for which the server's prompt is not the chat template's.
    """
    habits: dict[tuple[str, str], Callable[[Chat], Chat]] = {
        (
            "It turns thinking on, which transformers leaves to the template.",
            'To have it off, send "chat_template_kwargs": {"enable_thinking": false}.',
        ): lambda _: {"enable_thinking": True},
        (
            "It gives the template today's date.",
            'For another, send "chat_template_kwargs": {"date_string": ...}.',
        ): lambda _: {"date_string": f"{now:%d %b %Y}"},
        (
            "It gives each text as a list of parts, which this template needs.",
            "In transformers, give each content as such a list too.",
        ): lambda chat: {"messages": [*map(in_parts, chat["messages"])]},
    }
    for words, added in habits.items():
        found = files.render([{**chat, **added(chat)} for chat, _, _ in differing], now)
        if [prompt_text(files, each, loaded) for each in found] == [text for _, text, _ in differing]:
            return words
    return None


def _markers(prompt: str, context: RuleContext) -> list[str]:
    names = [
        re.escape(t.token) for t in context.tokenizer.layer if t.kind == "special" and t.token and t.token in prompt
    ]
    return re.findall("|".join(sorted(names, key=len, reverse=True)), prompt) if names else []


def _ollama_cause(loaded: InOllama, prompt: str) -> str:
    if loaded.settings.template == "{{ .Prompt }}":
        return " Its Go template sends the bare messages."
    return " The template has Windows line ends, which Ollama keeps." if "\r\n" in prompt else ""


def _file_of(loaded: Loaded, context: RuleContext) -> str:
    names = [file.name for file in context.model_files.files]
    template = default_template(context.model_files.templates)
    return str(loaded.own_template) if loaded.own_template in names else template.file if template else names[0]
