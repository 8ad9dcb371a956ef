"""Data sets in each shape and format, and the ids that transformers gives their rows."""

import csv
import gzip
import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq

from vocabdb_data.probes import PROBES

TEXTS = [text for text in PROBES.values() if text.strip() and "\0" not in text]


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def chats(count, seed=0, texts=TEXTS):
    chance = random.Random(seed)
    return [
        [role(chance.choice(texts)) for _ in range(chance.randint(1, 2)) for role in (user, assistant)]
        for _ in range(count)
    ]


def _call(messages):
    function = {"name": "look_up", "arguments": {"word": messages[0]["content"]}}
    call = {"role": "assistant", "content": "", "tool_calls": [{"type": "function", "function": function}]}
    return [messages[0], call, {"role": "tool", "content": "42"}, messages[1]]


def _texts(messages):
    return messages[0]["content"], messages[1]["content"]


_TOOLS = [{"type": "function", "function": {"name": "look_up", "description": "Look a word up"}}]
_FROM = {"user": "human", "assistant": "gpt"}
# For a chat: the row, and the sequences that it stands for. Each of those is a text, or the arguments of a chat.
SHAPES = {
    "messages": lambda m: ({"id": 7, "messages": m}, [{"conversation": m}]),
    "tools": lambda m: ({"messages": _call(m), "tools": _TOOLS}, [{"conversation": _call(m), "tools": _TOOLS}]),
    "sharegpt": lambda m: (
        {"conversations": [{"from": _FROM[each["role"]], "value": each["content"]} for each in m]},
        [{"conversation": m}],
    ),
    "alpaca": lambda m: (
        {"instruction": _texts(m)[0], "input": "Go on" * (len(m) > 2), "output": _texts(m)[1]},
        [{"conversation": [user(_texts(m)[0] + "\n\nGo on" * (len(m) > 2)), m[1]]}],
    ),
    "completion": lambda m: (dict(zip(("prompt", "completion"), _texts(m), strict=True)), ["".join(_texts(m))]),
    "chat completion": lambda m: ({"prompt": m[:-1], "completion": m[-1:]}, [{"conversation": m}]),
    "preference": lambda m: (
        {"prompt": _texts(m)[0], "chosen": _texts(m)[1], "rejected": "No"},
        ["".join(_texts(m)), _texts(m)[0] + "No"],
    ),
    "chat preference": lambda m: (
        {"prompt": m[0]["content"], "chosen": m, "rejected": [*m[:-1], assistant("No")]},
        [{"conversation": m}, {"conversation": [*m[:-1], assistant("No")]}],
    ),
    "text": lambda m: ({"id": 7, "text": m[0]["content"]}, [m[0]["content"]]),
}


def ids_in(library, sequence):
    if isinstance(sequence, str):
        return library(sequence.removesuffix(library.eos_token) + library.eos_token)["input_ids"]  # as trl has it
    return library.apply_chat_template(**sequence, return_dict=False)


def as_jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def as_csv(rows, delimiter=","):
    stream = io.StringIO()
    writer = csv.DictWriter(stream, list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows({k: v if isinstance(v, str) else json.dumps(v) for k, v in row.items()} for row in rows)
    return stream.getvalue().encode()


def as_parquet(rows):
    stream = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), stream, row_group_size=7)
    return stream.getvalue()


def from_windows(content):
    return b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n") + b"\r\n"


# By the name of its file.
FORMATS = {
    "a.jsonl": as_jsonl,
    "windows.jsonl": lambda rows: from_windows(as_jsonl(rows)),
    "lines.json": as_jsonl,
    "a.jsonl.gz": lambda rows: gzip.compress(as_jsonl(rows)),
    "minified.json": lambda rows: json.dumps(rows, separators=(",", ":")).encode(),
    "windows.json": lambda rows: from_windows(json.dumps(rows, indent=2, ensure_ascii=False).encode()),
    "a[1].parquet": as_parquet,
    "a.csv": as_csv,
    "excel.csv": lambda rows: b"\xef\xbb\xbf" + as_csv(rows, ";") + b"\r\n",
    "a.tsv": lambda rows: as_csv(rows, "\t"),
    "download": as_parquet,
}


def saved(folder, rows, name="a.jsonl"):
    (folder / name).write_bytes(FORMATS[name](rows))
    return folder / name
