"""The token that ends an assistant's turn in the chat template is not a stop token in any file.

The model finishes its answer, nothing stops it, and it goes on to write the user's next turn.

Healthy look-alike: a list of stop ids that covers it. A base model that ships a template cannot be told
from a chat model, so this is never an error.
"""

from collections.abc import Iterator

from vocabdb.check.context import NOT_FILES, RuleContext, token_list
from vocabdb.check.findings import Finding, finding
from vocabdb.output.display import listed, quoted

ERROR_TEXTS = (
    "never stops generating",
    "does not stop",
    "doesn't stop",
    "keeps generating",
    "special_eos_id is not in",
)
# llama.cpp stops at these by name, whatever the GGUF says.
_LLAMA_CPP_STOPS = (
    "<|eot_id|>",
    "<|im_end|>",
    "<|end|>",
    "<end_of_turn>",
    "<|endoftext|>",
    "<|eom_id|>",
    "<EOT>",
)


def check(context: RuleContext) -> Iterator[Finding]:
    ends = context.turn_ends
    if not ends or context.stop_ids.intersection(token.id for token in ends):
        return
    marker = ends[-1]
    if _opens_user_turn(marker.token, context):
        return
    stops = [claim for claim in context.model_files.claims if claim.role == "eos"]
    fixed = [*NOT_FILES, *(file.name for file, _ in context.vocabulary_files("sentencepiece"))]
    files = [name for name in dict.fromkeys(claim.claimed_by for claim in stops) if name not in fixed]
    names = dict.fromkeys(quoted(c.token) for c in stops if c.token and c.id in context.stop_ids)
    where = f"in {listed(files, 5)}" if files else "in any file"
    instead = f" Generation stops only at {listed(list(names))}." if names else ""
    is_gguf = context.tokenizer.format == "gguf"
    yield finding(
        "warning",
        f"The template ends an assistant's turn with {token_list([marker])}, "
        f"which is not a stop token {where}.{instead}",
        hurts="GGUF readers other than llama.cpp, which knows this token by name."
        if is_gguf and marker.token in _LLAMA_CPP_STOPS
        else "Chat users: generation runs on past the answer. A base model is not affected.",
        fix=f"Set tokenizer.ggml.eot_token_id to {marker.id}."
        if is_gguf
        else f"Add {marker.id} to eos_token_id in generation_config.json.",
        evidence={"ids": [marker.id], "tokens": [marker.token], "files": files},
    )


def _opens_user_turn(token: str, context: RuleContext) -> bool:
    """Some templates have no closing marker, so what follows an answer is what also opens the chat."""
    text = context.conversation.text if context.conversation else ""
    bos = context.model_files.role("bos")
    return any(start.lstrip().startswith(token) for start in (text, text.removeprefix((bos and bos.token) or "")))
