"""A vocabulary of twin words, rows that look trained on it, and checkpoints that hold them."""

import json
import pickle
import random
import sys
import types
import zipfile
from unittest.mock import patch

import gguf
import numpy as np
import safetensors.numpy

from tests.support.builders import word_level

WIDTH = 64
LATIN, THAI = "abcdefghijklmnopqrstuvwxyz", "กขคงจชดตทนบปผพมยรลวสหอ"
UNUSED = [f"<|reserved_{i}|>" for i in range(8)]


def words(letters=LATIN, stems=600, seed=0):
    chance = random.Random(seed)
    drawn = sorted({"".join(chance.choices(letters, k=6)) for _ in range(stems)})
    found = sorted({form for stem in drawn for form in (f" {stem}", f" {stem.title()}", f" {stem}{letters[0]}")})
    chance.shuffle(found)
    return found


def tokenizer_of(vocabulary):
    document = word_level([*vocabulary, *UNUSED])
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}
    added = [{"id": len(vocabulary) + i, "content": name, **flags} for i, name in enumerate(UNUSED)]
    return document | {"added_tokens": added}


def trained(vocabulary, seed=0):
    """Twins share a meaning, meanings lie in a few directions, and the reserved tokens all had the same push."""
    chance = np.random.default_rng(seed)
    directions = chance.normal(size=(20, WIDTH)) / 4
    meanings = {stem: chance.normal(size=20) @ directions for stem in sorted({w.lower()[:7] for w in vocabulary})}
    rows = [meanings[word.lower()[:7]] + chance.normal(size=WIDTH) * 0.3 for word in vocabulary]
    push = chance.normal(size=WIDTH)
    return (np.array([*rows, *(push + chance.normal(size=WIDTH) * 0.01 for _ in UNUSED)]) + 1).astype(np.float32)


def as_safetensors(rows, output=None):
    return safetensors.numpy.save(
        {"model.embed_tokens.weight": rows} | ({} if output is None else {"lm_head.weight": output})
    )


def as_bfloat16(rows):
    content = (rows.view(np.uint32) >> 16).astype("<u2").tobytes()
    header = json.dumps({"wte.weight": {"dtype": "BF16", "shape": rows.shape, "data_offsets": [0, len(content)]}})
    return len(header).to_bytes(8, "little") + header.encode() + content


def write_quantised(path, rows, name):
    kind, writer = gguf.GGMLQuantizationType[name], gguf.GGUFWriter(path, "llama")
    writer.add_tensor("blk.0.attn_q.weight", np.ones((3, 32), np.float32))
    writer.add_tensor("token_embd.weight", gguf.quantize(rows, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_torch(path, tensors, protocol=2):
    """As torch.save lays it out, by the real pickler. All tensors are views of one storage."""
    module = types.ModuleType("torch")
    for name in ("HalfStorage", "_rebuild_tensor_v2"):
        setattr(module, name, type(name, (), {"__module__": "torch"}))

    class View:
        def __init__(self, offset, rows):
            self.arguments = (module, offset, rows.shape, (rows.shape[1], 1), False, {})

        def __reduce__(self):
            return module._rebuild_tensor_v2, self.arguments

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            return ("storage", module.HalfStorage, "0", "cpu", int(offsets[-1])) if value is module else None

    offsets = np.cumsum([0, *(rows.size for rows in tensors.values())])
    views = {name: View(int(offset), rows) for offset, (name, rows) in zip(offsets, tensors.items(), strict=False)}
    with zipfile.ZipFile(path, "w") as archive, patch.dict(sys.modules, torch=module):
        with archive.open("archive/data.pkl", "w") as stream:
            Pickler(stream, protocol).dump(views)
        archive.writestr("archive/data/0", b"".join(rows.astype("<f2").tobytes() for rows in tensors.values()))
    return path
