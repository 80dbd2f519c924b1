"""Fetches a Llama-shaped model with BF16 weights and a GPT-2 tokenizer, and writes it for llama.cpp.

conda-forge's llama.cpp has no converter, and the project's own needs PyTorch.
"""

import json
import struct
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download


def tensors(path):
    with path.open("rb") as file:
        (length,) = struct.unpack("<Q", file.read(8))
        index, data = json.loads(file.read(length)), file.read()
    index.pop("__metadata__", None)
    for name, entry in index.items():
        # BF16 is the upper half of a float32.
        halves = np.frombuffer(data[slice(*entry["data_offsets"])], np.uint16)
        yield name, np.left_shift(halves, 16, dtype=np.uint32).view(np.float32).reshape(entry["shape"])


def interleave(weight, heads):
    """llama.cpp rotates neighbouring rows of a head, where Transformers pairs its two halves."""
    size = len(weight) // heads
    order = np.arange(size).reshape(2, -1).T.ravel()
    return weight[(np.arange(heads)[:, None] * size + order).ravel()]


def convert(model, target):
    folder = Path(snapshot_download(model, allow_patterns=["config.json", "tokenizer*.json", "model.safetensors"]))
    config, tokenizer = (json.loads((folder / f"{name}.json").read_text()) for name in ("config", "tokenizer"))
    writer = gguf.GGUFWriter(target, "llama")
    for setting, key in {
        "block_count": "num_hidden_layers",
        "head_count": "num_attention_heads",
        "head_count_kv": "num_key_value_heads",
        "context_length": "max_position_embeddings",
        "embedding_length": "hidden_size",
        "feed_forward_length": "intermediate_size",
        "rope_freq_base": "rope_theta",
        "layer_norm_rms_eps": "rms_norm_eps",
    }.items():
        getattr(writer, f"add_{setting}")(config[key])

    vocabulary = [token for token, _ in sorted(tokenizer["model"]["vocab"].items(), key=lambda item: item[1])]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(vocabulary)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in vocabulary]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weight in tensors(folder / "model.safetensors"):
        if (kind := name.split(".")[-2]) in heads:
            weight = interleave(weight, heads[kind])
        # Left as float32: conda-forge's build has no half-precision instructions.
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(*sys.argv[1:])
