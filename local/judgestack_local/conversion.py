"""Converts a SmolLM checkpoint from safetensors to a quantized GGUF file, with NumPy alone."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from judgestack_core.errors import Invalid

_Q4, _Q8 = gguf.GGMLQuantizationType.Q4_0, gguf.GGMLQuantizationType.Q8_0
_FILE_TYPES = {_Q4: gguf.LlamaFileType.MOSTLY_Q4_0, _Q8: gguf.LlamaFileType.MOSTLY_Q8_0}


class Family(NamedTuple):
    architecture: gguf.MODEL_ARCH
    pre_tokenizer: str
    quantization: gguf.GGMLQuantizationType


# A checkpoint does not name its pre-tokenizer, so the size of its vocabulary has to identify it.
_FAMILIES = {
    ("llama", 49_152): Family(gguf.MODEL_ARCH.LLAMA, "smollm", _Q8),
    ("smollm3", 128_256): Family(gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe", _Q4),
}


def convert(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_bytes())
    family = _FAMILIES.get((config.get("model_type"), config.get("vocab_size")))
    if family is None:
        raise Invalid(
            "only SmolLM2 and SmolLM3 checkpoints are converted; name a GGUF file, as local/owner/repository/file.gguf"
        )
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[family.architecture])
    _describe_model(writer, family, config)
    _describe_tokenizer(writer, family, source, config)
    _add_weights(writer, family, source, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_weights(writer: gguf.GGUFWriter, family: Family, source: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(family.architecture, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    tensors = _bfloat16_tensors(source)
    for name, halves in track(tensors.items(), "Converting to GGUF", console=Console(stderr=True)):
        weights = (halves.astype(np.uint32) << 16).view(np.float32)
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring pairs of a head's rows, where the checkpoint pairs its two halves.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        renamed = names.get_name(name, try_suffixes=(".weight",)) or name
        if weights.ndim == 1:
            writer.add_tensor(renamed, weights)
        else:
            # The embeddings also choose each output token, so they keep more bits.
            quantization = _Q8 if "embed_tokens" in name else family.quantization
            writer.add_tensor(renamed, gguf.quantize(weights, quantization), raw_dtype=quantization)


def _bfloat16_tensors(source: Path) -> dict[str, NDArray[np.uint16]]:
    """Maps each tensor's bits into memory. NumPy has no bfloat16, so the safetensors library cannot return them."""
    tensors = {}
    for path in sorted(source.glob("*.safetensors")):
        data = np.memmap(path, np.uint8, "r")
        start = 8 + int(data[:8].view("<u8")[0])
        entries = json.loads(data[8:start].tobytes())
        entries.pop("__metadata__", None)
        for name, entry in entries.items():
            if entry["dtype"] != "BF16":
                raise Invalid(f"only bfloat16 checkpoints are converted, and this one has {entry['dtype']}")
            first, last = entry["data_offsets"]
            tensors[name] = data[start + first : start + last].view("<u2").reshape(entry["shape"])
    return tensors


def _describe_model(writer: gguf.GGUFWriter, family: Family, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_file_type(_FILE_TYPES[family.quantization])


def _describe_tokenizer(writer: gguf.GGUFWriter, family: Family, source: Path, config: dict[str, Any]) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    added_types = {
        token["content"]: gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        for token in tokenizer["added_tokens"]
    }
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(family.pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types([added_types.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges(
        [each if isinstance(each, str) else " ".join(each) for each in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_chat_template(source))


def _chat_template(source: Path) -> str:
    if (source / "chat_template.jinja").exists():
        return (source / "chat_template.jinja").read_text("utf-8")
    return str(json.loads((source / "tokenizer_config.json").read_bytes())["chat_template"])
