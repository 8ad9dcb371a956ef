"""A special token in the chat template takes away the white space that the template writes beside it.

A marker that is an added token with `rstrip` or `lstrip` swallows spaces and line breaks, so the model never sees the
newline that the rendered text shows. An engine that lacks those flags gives the model more tokens. Phi-3 was trained
that way, so this is a note.

Healthy look-alike: such a flag on a token that the template puts no white space next to.
"""

import re
from collections.abc import Iterator

from vocabdb.check.context import RuleContext, token_evidence, token_list
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb_ingest import LayerToken


@rule()
def marker_swallows_space(context: RuleContext) -> Iterator[Finding]:
    text = context.conversation.text if context.conversation else ""
    if tokens := [token for token in context.tokenizer.added_tokens if _swallows(token, text)]:
        yield finding(
            "note",
            f"The template writes white space beside {token_list(tokens)}, which is swallowed: the flag "
            f"{'rstrip' if tokens[0].rstrip else 'lstrip'} is on.",
            hurts="Anyone who expects those line breaks in the ids, and engines that lack the flag.",
            fix="Leave it if the model was trained so. Otherwise turn the flag off in every file.",
            evidence=token_evidence(tokens) | {"file": tokens[0].declared_in},
        )


def _swallows(token: LayerToken, text: str) -> bool:
    name = re.escape(token.token) if token.token.strip() and token.token in text else None
    return bool(
        name and ((token.rstrip and re.search(rf"{name}\s", text)) or (token.lstrip and re.search(rf"\s{name}", text)))
    )
