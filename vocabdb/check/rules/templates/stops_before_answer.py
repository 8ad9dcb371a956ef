"""A stop token stands between the prompt and the answer, so generation ends before the answer begins.

Some templates close the reasoning with a marker that also follows the answer. Whoever takes that marker for the end of
the turn, and makes it a stop token, gets the reasoning and then nothing. The same happens with a stop word that is a
part of the answer's header.

Healthy look-alike: a stop token that comes after the answer's text, and one that ends a tool call.
"""

from collections.abc import Iterator

from vocabdb.chat.templates import markers_in, tokens_named
from vocabdb.check.context import RuleContext, token_evidence, token_list
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.loaders.default import own_conversation
from vocabdb.text import quoted


@rule(no_repair="The files do not tell whether the model writes that marker. Try one chat with reasoning.")
def stops_before_answer(context: RuleContext) -> Iterator[Finding]:
    own = [(found, stops) for each in context.loaded if (found := own_conversation(each)) for stops in each.stops()[:1]]
    if not own:
        context.require_conversation()
    for chat, stops in own or ([(context.conversation, context.stops[0])] if context.conversation else []):
        between = chat.lead_in + chat.after_reasoning
        markers = tokens_named(dict.fromkeys(markers_in(between, context.tokenizer)), context.tokenizer)
        if early := [token for token in markers if token.id in (stops.ids or ())]:
            yield finding(
                "warning",
                f"The model must write {token_list(early)} before the text of its answer, "
                f"and {stops.subject} stops there.",
                hurts="Everyone who chats, or lets the model reason: they get no answer.",
                fix=f"Take {quoted(early[0].token)} out of the stops in {stops.source}.",
                evidence=token_evidence(early) | {"files": [stops.source], "key": "eos_token_id", "rendered": between},
            )
            return
