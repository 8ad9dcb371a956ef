"""Models of one layer, which always write the same token. Real servers can load and run them."""

import json

import gguf
import numpy as np
from safetensors.numpy import save_file

WIDTH = 64
_SQUARE = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
_NORMS = ("attn_norm", "ffn_norm")
_MORE_NORMS = {
    "qwen3": ("attn_q_norm", "attn_k_norm"),
    "gemma3": ("attn_q_norm", "attn_k_norm", "post_attention_norm", "post_ffw_norm"),
}


def _ends(rows, says):
    output = np.zeros((rows, WIDTH), np.float16)
    output[says] = 1
    return np.ones((rows, WIDTH), np.float16), output


def runnable(source, path, architecture="llama", says=0, spare_rows=0):
    """A GGUF with the tokenizer of the GGUF `source`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer, fields = gguf.GGUFWriter(path, architecture), gguf.GGUFReader(source).fields
    for name, field in fields.items():
        if name.startswith("tokenizer."):
            writer.add_key_value(name, field.contents(), field.types[0], field.types[-1])
    sizes = {"context_length": 8192, "embedding_length": WIDTH, "feed_forward_length": WIDTH, "block_count": 1}
    heads = {"head_count": 1, "head_count_kv": 1, "key_length": WIDTH, "value_length": WIDTH}
    heads |= {"sliding_window": 512} if architecture == "gemma3" else {}
    for key, value in (sizes | {f"attention.{key}": value for key, value in heads.items()}).items():
        writer.add_uint32(f"{architecture}.{key}", value)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_freq_base(1e4)
    embedding, output = _ends(len(fields["tokenizer.ggml.tokens"].data) + spare_rows, says)
    writer.add_tensor("token_embd.weight", embedding)
    writer.add_tensor("output.weight", output)
    for name in ("output_norm", *(f"blk.0.{each}" for each in (*_NORMS, *_MORE_NORMS.get(architecture, ())))):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    for name in _SQUARE:
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((WIDTH, WIDTH), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def add_checkpoint(folder, rows, architecture="LlamaForCausalLM", says=0):
    """Give a tokenizer's folder the weights and the config that a converter wants."""
    embedding, output = _ends(rows, says)
    tensors = {"model.embed_tokens": embedding, "lm_head": output}
    norms = ("norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm")
    tensors |= {f"model.{name}": np.ones(WIDTH, np.float16) for name in norms}
    names = [*(f"self_attn.{each}" for each in "qkvo"), "mlp.gate", "mlp.up", "mlp.down"]
    tensors |= {f"model.layers.0.{name}_proj": np.zeros((WIDTH, WIDTH), np.float16) for name in names}
    save_file({f"{name}.weight": tensor for name, tensor in tensors.items()}, folder / "model.safetensors")
    config = {"architectures": [architecture], "model_type": "llama", "vocab_size": rows, "rms_norm_eps": 1e-5}
    config |= {"hidden_size": WIDTH, "intermediate_size": WIDTH, "max_position_embeddings": 8192}
    config |= dict.fromkeys(("num_hidden_layers", "num_attention_heads", "num_key_value_heads"), 1)
    (folder / "config.json").write_text(json.dumps(config))
    return folder
