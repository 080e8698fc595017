"""Convert a SmolLM2 checkpoint to a Q8_0 GGUF file, for llama-server and the GGUF tests.

Usage: to_gguf.py CHECKPOINT_FOLDER OUTPUT_FILE
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Json = dict[str, Any]
Floats = NDArray[np.float32]


def read_json(path: Path) -> Json:
    document: Json = json.loads(path.read_bytes())
    return document


def describe_network(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def describe_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    settings = read_json(folder / "tokenizer_config.json")
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.__getitem__)
    control = {
        added["content"] for added in tokenizer["added_tokens"] if added["special"]
    }
    merges = tokenizer["model"]["merges"]

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [
            gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL
            for token in tokens
        ]
    )
    writer.add_token_merges(
        [" ".join(pair) if isinstance(pair, list) else pair for pair in merges]
    )
    writer.add_bos_token_id(ids[settings["bos_token"]])
    writer.add_eos_token_id(ids[settings["eos_token"]])
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])


def read_tensors(path: Path) -> Iterator[tuple[str, Floats]]:
    """Yield each tensor of a BF16 safetensors file, widened to 32 bits."""
    with path.open("rb") as file:
        header: Json = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_start = file.tell()
        header.pop("__metadata__", None)
        for name, entry in header.items():
            if entry["dtype"] != "BF16":
                sys.exit(f"{path}: {name} is {entry['dtype']}; only BF16 is converted")
            start, end = entry["data_offsets"]
            file.seek(data_start + start)
            upper_halves = np.frombuffer(file.read(end - start), dtype="<u2")
            bits = np.left_shift(upper_halves.astype(np.uint32), 16)
            yield name, bits.view(np.float32).reshape(entry["shape"])


def pair_rotary_rows(weights: Floats, head_size: int) -> Floats:
    """Put rows i and i + head_size / 2 of each head side by side, as GGUF has them."""
    rows = np.arange(len(weights)).reshape(-1, 2, head_size // 2)
    return weights[rows.transpose(0, 2, 1).ravel()]


def convert(folder: Path, output: Path) -> None:
    config = read_json(folder / "config.json")
    head_size = config["hidden_size"] // config["num_attention_heads"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    q8_0 = gguf.GGMLQuantizationType.Q8_0

    writer = gguf.GGUFWriter(output, "llama")
    describe_network(writer, config)
    describe_tokenizer(writer, folder)
    for source_name, weights in read_tensors(folder / "model.safetensors"):
        name = names.get_name(source_name, try_suffixes=[".weight"])
        if name is None:
            sys.exit(f"{folder}: {source_name} is no tensor of a Llama model")
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            weights = pair_rotary_rows(weights, head_size)
        if weights.ndim == 2:
            writer.add_tensor(name, gguf.quantize(weights, q8_0), raw_dtype=q8_0)
        else:
            writer.add_tensor(name, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
