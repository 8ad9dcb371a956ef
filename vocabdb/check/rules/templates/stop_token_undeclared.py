"""The token that ends an assistant's turn is not among a loader's stop ids, or there are none at all.

The model finishes its answer, nothing stops it, and it goes on to write the user's next turn. Each loader has its own
set, which `vocabdb prompt` shows. With no config that states one, the tokenizer's EOS is judged.

A turn ends at its last marker (a special token), and not at one that also closes the reasoning. With no closing marker,
it ends at the next role's header. A tool call may end at a marker of its own.

Healthy look-alike: a list of stop ids that covers it, and an adapter, which uses its base model's. A base model that
ships a template is a note where its weights or its generation defaults show that it is a base model. It is an error
only where the base model ends turns otherwise, or under `--use training`.
"""

from collections.abc import Iterator

from vocabdb.chat.properties import Violation
from vocabdb.chat.templates import Stops, closing_markers, conversation_of, markers_in, tokens_named
from vocabdb.check.context import RuleContext, token_list
from vocabdb.check.facts import NotCheckedError
from vocabdb.check.findings import Finding, Severity, finding
from vocabdb.check.rule import rule
from vocabdb.check.rules.templates.studied import for_tools, raised
from vocabdb.edits.configs import add_stops
from vocabdb.edits.modelfile import add_stop_word
from vocabdb.loaders.default import answer_ends, chat_loader
from vocabdb.loaders.llama_cpp.emulated import LLAMA_CPP
from vocabdb.loaders.ollama.emulated import OLLAMA
from vocabdb.loaders.protocol import Loaded
from vocabdb.loaders.transformers.base import TOKENIZER, TRANSFORMERS
from vocabdb.text import listed, quoted
from vocabdb_ingest import ADAPTER_CONFIG, GENERATION_CONFIG, SENTENCE_MODULES, LayerToken


@rule(
    no_repair="A cure would change prompts that render today, and the model may have been trained on those.",
    repairs=("stops",),
)
def stop_token_undeclared(context: RuleContext) -> Iterator[Finding]:
    if SENTENCE_MODULES in context.sides.texts:
        return
    judged = _judged(context)
    doubts = []
    for position, (stops, loaded) in enumerate(judged):
        ends = answer_ends(context.model, loaded) if loaded else context.turn_ends
        if not ends or any(token.id in (stops.ids or ()) for token in ends):
            continue
        if stops.ids is not None and not stops.doubt:
            yield _runs_on(_severity(ends[-1], context), ends[-1], stops, context)
            return
        if loaded or position == 0:
            doubts.append(stops.doubt or stops.source)
    yield from _lesser_faults(judged[0][0], context)
    if doubts:
        raise NotCheckedError(doubts[0])
    if not any(loaded and loaded.own_template for _, loaded in judged):
        context.require_conversation()


def _lesser_faults(stops: Stops, context: RuleContext) -> Iterator[Finding]:
    """Yield the faults of a model that no loader is known to run on with after a plain answer."""
    native = context.stops[0]
    if native.loader == LLAMA_CPP and any(end.id in (native.ids or ()) for end in context.turn_ends):
        yield from _only_by_name(context.turn_ends, context)
    elif stops.ids == [] and stops.loader == TRANSFORMERS and context.generates:
        yield from _never_stops(stops, context)
    if stops.ids and not stops.doubt:
        yield from _past_a_call(stops, context)


def _judged(context: RuleContext) -> list[tuple[Stops, Loaded | None]]:
    """Return, for each loader to check, its stop token ids and the model as it loaded it (None if not loaded).

    The loaders that the user named come first, then those that the files are meant for. A model that is made for Ollama
    is checked in Ollama alone.
    """
    found: dict[str, tuple[Stops, Loaded | None]] = {}
    for loaded in context.loaded:
        if own := loaded.stops():
            stops = _deciding(context.stops if own[0].ids is None else own, context)[0]
            found.setdefault(stops.loader, (stops, loaded))
    for stops in () if chat_loader(context.model) and found else _deciding(context.stops, context):
        found.setdefault(stops.loader, (stops, None))
    return list(found.values())


def _deciding(stops: list[Stops], context: RuleContext) -> list[Stops]:
    """Return `stops` without the entry that does not apply: either the tokenizer's EOS or the ids of `generate()`.

    The tokenizer's EOS counts only if no config says where `generate()` stops.
    """
    is_stated = stops[0].ids is not None or ADAPTER_CONFIG in context.sides.texts
    return [each for each in stops if each.loader != (TOKENIZER if is_stated else TRANSFORMERS)]


def _severity(end: LayerToken, context: RuleContext) -> Severity:
    """Return how severe it is that `end`, the token that ends an assistant's turn, is not a stop token.

    It is an error under `--use training`, or if the base model does not end turns with `end`, which proves this a chat
    model. It is a note for a base model, and otherwise a warning.
    """
    base = context.options.base or context.peers.base_model
    is_new = base and end.token not in closing_markers(conversation_of(base.model_files), base.model_files.tokenizer)
    if is_new or "training" in context.options.uses:
        return "error"
    return "note" if _is_base_model(end, context) else "warning"


def _is_base_model(end: LayerToken, context: RuleContext) -> bool:
    """Return whether the model seems to be a base model, though its chat template ends turns with the token `end`.

    The signs are an untrained embedding row for `end`, or the defaults that makers give a base model: greedy decoding
    with `max_new_tokens`.
    """
    config = context.sides.document(GENERATION_CONFIG)
    eos = context.model_files.role("eos")
    is_untrained = context.row_facts and any(
        s.id == end.id and s.is_untrained for s in context.row_facts.suspects or ()
    )
    is_capped = config.get("max_new_tokens") and not config.get("do_sample")
    return bool((is_untrained or is_capped) and eos and eos.id != end.id)


def _runs_on(severity: Severity, marker: LayerToken, stops: Stops, context: RuleContext) -> Finding:
    names = [quoted(name) for token_id in stops.ids or () if (name := context.tokenizer.name_at(token_id))]
    files = [stops.source] if stops.source in [file.name for file in context.model_files.files] else []
    return finding(
        severity,
        f"The template ends an assistant's turn with {token_list([marker])}, which is not a stop token, so generation "
        f"does not stop there: {stops.subject} "
        + (f"stops only at {listed(names)}." if names else "has no stop id at all."),
        hurts="Chat users: generation runs on past the answer. A base model is not affected.",
        fix=stops.remedy.format(id=marker.id, token=marker.token),
        evidence={
            "ids": [marker.id],
            "tokens": [marker.token],
            "files": files,
            "loader": stops.loader,
            "stop_ids": stops.ids,
        },
        edit=add_stop_word(marker.token) if stops.loader == OLLAMA else add_stops([*(stops.ids or ()), marker.id]),
    )


def _past_a_call(stops: Stops, context: RuleContext) -> Iterator[Finding]:
    for each in for_tools(context) if context.turn_ends and _has_turn_marker(context) else ():
        for call in (cell for cell in each.study.rendered("a call") if cell.shows("name", "argument")):
            place = call.rendering.text.rfind(call.fields[-1].mark)
            markers = tokens_named(markers_in(call.rendering.text[place:], context.tokenizer), context.tokenizer)
            if context.turn_ends[-1] in markers or any(token.id in (stops.ids or ()) for token in markers):
                continue
            ends = [token for token in markers[-1:] if token.special]
            words = (
                f"ends a tool call with {token_list(ends)}, where {stops.subject} goes on"
                if ends
                else "ends a tool call with no stop token"
            )
            yield each.finding(
                "error" if "training" in context.options.uses else raised(context, "tools"),
                Violation("call", words, call, place),
                hurts="Everyone who uses tools: the model goes on to make up the result.",
                fix=stops.remedy.format(id=ends[0].id, token=ends[0].token)
                if ends
                else "End a tool call with the token that ends an answer.",
                edit=add_stops([*(stops.ids or ()), ends[0].id]) if ends else None,
                ids=[token.id for token in ends],
            )


def _has_turn_marker(context: RuleContext) -> bool:
    """Return whether the chat template writes an end-of-turn token, such as `<|im_end|>`, after the last answer.

    A template that ends a turn only with the next role's header ends a tool call in that way too.
    """
    return bool(context.conversation and context.turn_ends[-1].token in context.conversation.after_answers[1])


def _only_by_name(ends: list[LayerToken], context: RuleContext) -> Iterator[Finding]:
    stated = {claim.id for claim in context.model_files.claims if claim.role in ("eos", "eot", "eom")}
    if stated.isdisjoint(token.id for token in ends):
        yield finding(
            "note",
            f"The template ends an assistant's turn with {token_list(ends[-1:])}. llama.cpp stops there, "
            "but only because it knows the name: no key of the GGUF says so.",
            hurts="GGUF readers other than llama.cpp.",
            fix=f"Set tokenizer.ggml.eot_token_id to {ends[-1].id}.",
            evidence={"ids": [ends[-1].id], "tokens": [ends[-1].token], "files": [context.model_files.primary.name]},
            edit=add_stops([ends[-1].id]),
        )


def _never_stops(stops: Stops, context: RuleContext) -> Iterator[Finding]:
    for eos in context.stops[-1].ids or ():
        yield finding(
            "warning",
            f"{stops.source} sets no eos_token_id, and generate() asks no other file, so generation does not stop.",
            hurts="Everyone who generates with transformers: each output runs to the limit of tokens.",
            fix=f"Set eos_token_id to {eos} in generation_config.json.",
            evidence={"ids": [eos], "files": [stops.source], "loader": stops.loader, "stop_ids": []},
            edit=add_stops([eos]),
        )
        return
