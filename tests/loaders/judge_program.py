"""Runs under a release of transformers, and answers a JSON request on each line of stdin."""

import json
import logging
import os
import sys
import tempfile
import warnings

import transformers


def or_error(call):
    try:
        return call()
    except Exception:
        return "error"


def aspects(tokenizer, ids, request):
    """What a user can observe, by aspect. `decoded` are the ids to decode, by default those of the first texts."""
    wrapped = tokenizer.encode("a")
    bare = tokenizer.encode("a", add_special_tokens=False)
    at = next((n for n in range(len(wrapped)) if wrapped[n : n + len(bare)] == bare), 0)
    decoded = request.get("decoded") or [tokenizer.encode(text) for text in request["texts"][:12]]
    roles = ("bos", "eos", "unk", "pad", "sep", "cls", "mask")
    added = {name: n for name, n in tokenizer.get_added_vocab().items() if name.strip()}
    names = request.get("names") or sorted(added, key=added.get)[:20] + sorted(added, key=added.get)[-20:]
    matched = [
        [added[name] if added.get(name) in tokenizer.encode(text, add_special_tokens=False) else None for text in texts]
        for name in names
        for texts in [(name, f"end.{name}", f"one {name} two")]
    ]
    chat = [{"role": "user", "content": "Hello there"}]
    prompt = or_error(lambda: tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True))
    return {
        "decoded": decoded,
        "names": names,
        "class": type(tokenizer).__name__,
        "ids": ids,
        "bos-eos": [wrapped[:at], wrapped[at + len(bare) :]],
        "pair": or_error(lambda: dict(tokenizer("a cat", "it is"))),
        "special-ids": [[getattr(tokenizer, f"{role}_token_id") for role in roles], len(tokenizer), matched],
        "padding": [tokenizer.padding_side, tokenizer.truncation_side],
        "decode": [
            or_error(lambda each=each, skips=skips: tokenizer.decode(each, skip_special_tokens=skips))
            for each in decoded
            for skips in (False, True)
        ],
        "chat": [prompt, prompt != "error" and tokenizer.encode(prompt, add_special_tokens=False)],
    }


def answer(request):
    if "template" in request:
        from transformers.utils.chat_template_utils import _compile_jinja_template

        return {"text": _compile_jinja_template(request["template"]).render(**request["variables"])}
    folder = request["folder"]
    if request.get("stops") == "saved":
        with tempfile.TemporaryDirectory() as scratch:
            transformers.GenerationConfig.from_pretrained(folder).save_pretrained(scratch)
    if request.get("stops"):
        try:
            ids = transformers.GenerationConfig.from_pretrained(folder).eos_token_id
        except OSError:
            ids = transformers.GenerationConfig.from_model_config(
                transformers.AutoConfig.from_pretrained(folder)
            ).eos_token_id
        return {"ids": ids if isinstance(ids, list) else [] if ids is None else [ids]}
    loader = getattr(transformers, request.get("loader", "AutoTokenizer"))
    tokenizer = loader.from_pretrained(folder, trust_remote_code=False)
    if request.get("resaved"):
        with tempfile.TemporaryDirectory() as scratch:
            tokenizer.save_pretrained(scratch)
            tokenizer = loader.from_pretrained(scratch)
    if "chat" in request:
        chat = request["chat"]
        text = tokenizer.apply_chat_template(chat.pop("messages"), tokenize=False, **chat)
        return {"text": text, "ids": tokenizer.encode(text, add_special_tokens=False)}
    ids = [tokenizer.encode(text, add_special_tokens=False) for text in request["texts"]]
    if request.get("aspects"):
        return aspects(tokenizer, ids, request)
    if request.get("facts"):
        normalizer = getattr(getattr(tokenizer, "backend_tokenizer", None), "normalizer", None)
        return {
            "ids": ids,
            "unknown_id": tokenizer.unk_token_id,
            "normalized": [*map(normalizer.normalize_str, request["texts"])] if normalizer else None,
            "class": type(tokenizer).__name__,
            "max_length": tokenizer.model_max_length,
            "added": tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"],
        }
    return {"ids": ids, "wrapped": tokenizer.encode("a"), "decoded": tokenizer.decode(ids[0]), "size": len(tokenizer)}


if __name__ == "__main__":
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    out = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # tokenizers prints from native code
    print(transformers.__version__, file=out, flush=True)
    for line in sys.stdin:
        try:
            found = answer(json.loads(line))
        except BaseException as error:
            found = {"refusal": f"{type(error).__name__}: {error}"[:300]}
        print(json.dumps(found), file=out, flush=True)
