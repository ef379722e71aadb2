"""Writes IBM's Granite 4.0 350M (Apache-2.0) as the GGUF file named by the argument.

Its publisher calls the architecture a hybrid, but every layer of this size is plain attention,
so it is stored as llama.cpp's dense `granite`.
"""

import json
import sys
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
from gguf import GGMLQuantizationType, GGUFWriter, LlamaFileType, TokenType, quantize
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

MODEL = "ibm-granite/granite-4.0-350m"
FILES = ["config.json", "tokenizer.json", "chat_template.jinja", "model.safetensors"]

# GGUF's keys, with the keys of config.json that fill them.
COUNTS = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "shared_intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
}
FACTORS = {
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "attention.scale": "attention_multiplier",
    "embedding_scale": "embedding_multiplier",
    "logit_scale": "logits_scaling",
    "residual_scale": "residual_multiplier",
    "rope.freq_base": "rope_theta",
}

Config = dict[str, Any]
Tensors = dict[str, np.ndarray]


def describe(writer: GGUFWriter, config: Config) -> None:
    writer.add_file_type(LlamaFileType.MOSTLY_Q8_0)
    for key, source in COUNTS.items():
        writer.add_uint32(f"granite.{key}", config[source])
    for key, source in FACTORS.items():
        writer.add_float32(f"granite.{key}", config[source])


def add_vocabulary(writer: GGUFWriter, folder: Path, config: Config) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    pieces = [""] * config["vocab_size"]
    types = [TokenType.NORMAL] * len(pieces)
    for piece, number in tokenizer["model"]["vocab"].items():
        pieces[number] = piece
    for extra in tokenizer["added_tokens"]:
        pieces[extra["id"]] = extra["content"]
        # A server prints no control token, and must see the tags around a call.
        is_control = extra["special"]
        types[extra["id"]] = TokenType.CONTROL if is_control else TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list(pieces)
    writer.add_token_types(types)
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_add_bos_token(False)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template((folder / "chat_template.jinja").read_text("utf-8"))


def paired(projection: np.ndarray, head_size: int) -> np.ndarray:
    """llama.cpp rotates neighbouring rows, where the checkpoint pairs a head's two halves."""
    rows = np.arange(len(projection))
    within = rows % head_size
    return projection[rows - within + within // 2 + within % 2 * (head_size // 2)]


def layer(stored: Tensors, number: int, head_size: int) -> Tensors:
    def own(name: str) -> np.ndarray:
        return stored[f"model.layers.{number}.{name}.weight"]

    gate, up = np.vsplit(own("shared_mlp.input_linear"), 2)
    return {
        "attn_norm": own("input_layernorm"),
        "attn_q": paired(own("self_attn.q_proj"), head_size),
        "attn_k": paired(own("self_attn.k_proj"), head_size),
        "attn_v": own("self_attn.v_proj"),
        "attn_output": own("self_attn.o_proj"),
        "ffn_norm": own("post_attention_layernorm"),
        "ffn_gate": gate,
        "ffn_up": up,
        "ffn_down": own("shared_mlp.output_linear"),
    }


def add_weights(writer: GGUFWriter, stored: Tensors, config: Config) -> None:
    head_size = config["hidden_size"] // config["num_attention_heads"]
    tensors = {
        "token_embd": stored["model.embed_tokens.weight"],
        "output_norm": stored["model.norm.weight"],
    }
    for number in range(config["num_hidden_layers"]):
        for name, tensor in layer(stored, number, head_size).items():
            tensors[f"blk.{number}.{name}"] = tensor
    for name, tensor in tensors.items():
        is_norm = name.endswith("_norm")
        form = GGMLQuantizationType.F32 if is_norm else GGMLQuantizationType.Q8_0
        packed = quantize(tensor.astype(np.float32), form)
        writer.add_tensor(f"{name}.weight", packed, raw_dtype=form)


def main(target: str) -> None:
    folder = Path(snapshot_download(MODEL, allow_patterns=FILES))
    config = json.loads((folder / "config.json").read_bytes())
    writer = GGUFWriter(target, arch="granite")
    describe(writer, config)
    add_vocabulary(writer, folder, config)
    add_weights(writer, load_file(folder / "model.safetensors"), config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1])
