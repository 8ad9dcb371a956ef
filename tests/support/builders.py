"""Small model files, written with each format's own library where it has one."""

import base64
import json
import shutil
import sys

import gguf
import numpy as np
import pytest
import safetensors.numpy

from vocabdb_data import EXAMPLES


def write(folder, files):
    """`files` maps names to bytes, text, or values to save as JSON."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
    return folder


def copy_example(name, folder):
    return shutil.copytree(EXAMPLES / name, folder)


def example_json(name="byte-level"):
    """A fresh copy of an example's tokenizer.json, to change at will."""
    return json.loads((EXAMPLES / name / "tokenizer.json").read_bytes())


def with_added(document, *contents, **flags):
    first = len({*document["model"]["vocab"], *(token["content"] for token in document["added_tokens"])})
    defaults = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    added = [{"id": first + i, "content": content, **defaults, **flags} for i, content in enumerate(contents)]
    return document | {"added_tokens": document["added_tokens"] + added}


def word_level(words):
    """A tokenizer.json whose tokens are exactly these texts, in this order."""
    model = {"type": "WordLevel", "vocab": {word: i for i, word in enumerate(words)}, "unk_token": "<none>"}
    return {"version": "1.0", "added_tokens": [], "model": model, "decoder": {"type": "Fuse"}}


def rank_file(extra=(b"ab", b"abc")):
    tokens = [bytes([byte]) for byte in range(256)] + list(extra)
    return "".join(f"{base64.b64encode(token).decode()} {rank}\n" for rank, token in enumerate(tokens))


def safetensors_bytes(rows, name="model.embed_tokens.weight"):
    return safetensors.numpy.save({name: np.zeros((rows, 2), np.float16)})


def write_gguf(path, tokens, model="llama", types=None, merges=None, pre=None, rows=None, keys=None, **ids):
    """`ids` are roles, as in `bos=1`. `keys` are further ones, without `tokenizer.`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model(model)
    writer.add_token_list(tokens)
    writer.add_token_types(types or [1] * len(tokens))
    if merges:
        writer.add_token_merges(merges)
    if pre:
        writer.add_tokenizer_pre(pre)
    for role, token_id in ids.items():
        getattr(writer, f"add_{role}_token_id")(token_id)
    for key, value in (keys or {}).items():
        kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(f"tokenizer.{key}", value, kind)
    if rows:
        writer.add_tensor("token_embd.weight", np.arange(rows * 32, dtype=np.float32).reshape(rows, 32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def example_files(name):
    return {path.name: path.read_bytes() for path in sorted((EXAMPLES / name).iterdir())}


def column(database, query, params=None):
    return database.sql(query, params).column(0).to_pylist()


def tuples(database, query):
    return [tuple(row.values()) for row in database.rows(query)]


def contents_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def tensors_of(path):
    return [(each.name, each.tensor_type, each.data.tobytes()) for each in gguf.GGUFReader(path).tensors]


def script(folder, name, source):
    """Write Python `source` as a program that this system can run, and return its path."""
    if sys.platform == "win32":
        write(folder, {f"{name}.py": source, f"{name}.cmd": f'@"{sys.executable}" "%~dp0{name}.py" %*\r\n'})
        return folder / f"{name}.cmd"
    path = write(folder, {name: f"#!{sys.executable}\n{source}"}) / name
    path.chmod(0o755)
    return path


def needs_posix(what):
    """Return the mark for a test of something that Windows lacks."""
    return pytest.mark.skipif(sys.platform == "win32", reason=f"need {what}, which Windows lacks")
