"""`cost` and `audit` on much data, beside the libraries' own ways."""

import json
import random
import subprocess
import sys
import time
from functools import partial
from itertools import count, islice

from tests.benchmarks.measuring import VOCABDB, Figure, best_of, ratio, run, run_with_peak

BATCH_SCRIPT = """
import sys, tokenizers
library = tokenizers.Tokenizer.from_file(sys.argv[1])
with open(sys.argv[2], encoding="utf-8") as stream:
    while lines := stream.readlines(4 << 20):
        sum(map(len, library.encode_batch_fast(lines, add_special_tokens=False)))
"""
LOOP_SCRIPT = """
import json, sys
from transformers import AutoTokenizer
library = AutoTokenizer.from_pretrained(sys.argv[1])
with open(sys.argv[2], encoding="utf-8") as stream:
    print(sum(len(library.apply_chat_template(json.loads(line)["messages"], return_dict=False)) for line in stream))
"""
CHATS = 100_000


def _text_of(size, corpus, path):
    text = b"".join(file.read_bytes() for file in sorted((corpus.parent / "texts").iterdir()))
    with path.open("wb") as stream:
        stream.writelines([text] * -(-size // len(text)))
    return path


def _chats(corpus):
    """Lines of JSON without end: one to three turns in one language, and a system message in three of ten."""
    chance, files = random.Random(0), sorted((corpus.parent / "texts").iterdir())
    languages = [file.read_text(encoding="utf-8").strip().split("\n") for file in files]
    for _ in count():
        lines = chance.choice(languages)
        roles = ["system"] * (chance.random() < 0.3) + ["user", "assistant"] * chance.choice([1, 1, 2, 3])
        sentences = (chance.choices(lines, k=chance.choice([1, 2, 5]) if role == "assistant" else 1) for role in roles)
        messages = [{"role": role, "content": " ".join(own)} for role, own in zip(roles, sentences, strict=True)]
        yield (json.dumps({"messages": messages}, ensure_ascii=False) + "\n").encode()


def _chats_of(size, corpus, path):
    with path.open("wb") as stream:
        for line in _chats(corpus):
            if stream.write(line) and stream.tell() >= size:
                break
    return path


def _timed_output(*command):
    started = time.perf_counter()
    output = subprocess.run([*map(str, command)], capture_output=True, check=True).stdout
    return time.perf_counter() - started, json.loads(output)


def figures(scratch, corpus):
    vocabdb, path = (VOCABDB, "--db", scratch / "db"), scratch / "data"
    model = corpus / "olmo-dolma2" / "tokenizer.json"
    for name, size in (("the texts once", 1), ("the texts repeated to 100 MB", 100_000_000)):
        text = _text_of(size, corpus, path)
        ours, theirs = (*vocabdb, "cost", text, "--model", model), (sys.executable, "-c", BATCH_SCRIPT, model, text)
        times = best_of(3 if size == 1 else 1, partial(run, *theirs), partial(run, *ours))
        yield ratio(f"The batch encoder of tokenizers against `cost`, on {name}", *times, at_least=3)
    path.write_bytes(b"".join(islice(_chats(corpus), CHATS)))
    theirs, tokens = _timed_output(sys.executable, "-c", LOOP_SCRIPT, corpus / "qwen2.5", path)
    ours, found = _timed_output(*vocabdb, "audit", path, "--model", corpus / "qwen2.5", "--format", "json")
    assert (found["rows"], found["tokens"]) == (CHATS, tokens)
    yield ratio(f"A loop over `apply_chat_template` against `audit`, on {CHATS:,} chats", theirs, ours, at_least=2)


def memory_figures(scratch, corpus):
    for command, make in (("cost", _text_of), ("audit", _chats_of)):
        for name, size in (("100 MB", 100_000_000), ("1 GB", 1_000_000_000)):
            path = make(size, corpus, scratch / "data")
            seconds, peak = run_with_peak(VOCABDB, "--db", scratch / "db", command, path, "--model", corpus / "qwen2.5")
            yield Figure(f"Peak memory of `{command}` on {name}", peak, f"{seconds:.0f} s", at_most=500, unit=" MB")
    path.unlink()
