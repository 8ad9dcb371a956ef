"""The token that ends an assistant's turn in the chat template is not a stop token in any file.

The model finishes its answer, nothing stops it, and it goes on to write the user's next turn.

Healthy look-alike: a list of stop ids that covers it. A base model that ships a template cannot be told from a
chat model, so this is never an error.
"""

from collections.abc import Iterator

from vocabdb.display import listed, quoted
from vocabdb.rules._subject import Report, Subject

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


def check(subject: Subject) -> Iterator[Report]:
    if subject.conversation is None:
        return
    tail = subject.conversation.after_answer.lstrip()
    candidates = [
        token for token in subject.tokenizer.layer if token.token.strip() and tail.startswith(token.token)
    ]
    marker = max(candidates, key=lambda token: len(token.token), default=None)
    if marker is None or marker.id in subject.stop_ids or _opens_user_turn(marker.token, subject):
        return
    stops = [claim for claim in subject.bundle.claims if claim.role == "eos"]
    files = list(dict.fromkeys(claim.claimed_by for claim in stops))
    names = list(dict.fromkeys(quoted(claim.token) for claim in stops if claim.token))
    is_known_to_llama_cpp = subject.tokenizer.format == "gguf" and marker.token in _LLAMA_CPP_STOPS
    yield Report(
        "note" if is_known_to_llama_cpp else "warning",
        f"The template ends an assistant's turn with {quoted(marker.token)} ({marker.id}), which is no stop token"
        + (f" in {listed(files, 5)}: they stop at {listed(names)}." if names else ": no file names one."),
        hurts="GGUF readers other than llama.cpp, which knows this token by name."
        if is_known_to_llama_cpp
        else "Chat users: generation runs on past the answer. A base model is not affected.",
        fix=f"Add {marker.id} to eos_token_id in generation_config.json, or set eot_token_id in a GGUF.",
        evidence={"ids": [marker.id], "tokens": [marker.token], "files": files, "text": tail},
    )


def _opens_user_turn(token: str, subject: Subject) -> bool:
    """Some templates have no closing marker, so what follows an answer is what also opens the chat."""
    text = subject.conversation.text if subject.conversation else ""
    bos = subject.bundle.role("bos")
    return text.removeprefix((bos and bos.token) or "").lstrip().startswith(token)
