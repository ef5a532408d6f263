"""A Llama, Qwen2 or Qwen3 decoder on Triton kernels. torch only looks up embeddings and joins the cache."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file
from transformers import AutoConfig

import operations


def locate(model: str) -> Path:
    """The folder of a model, given that or its name on Hugging Face."""
    if Path(model).is_dir():
        return Path(model)
    return Path(snapshot_download(model, allow_patterns=["model*.safetensors", "config.json", "tokenizer*"]))


def rope_frequencies(rope: dict[str, Any], width: int) -> torch.Tensor:
    frequencies: torch.Tensor = rope["rope_theta"] ** -(torch.arange(0, width, 2) / width)
    if rope["rope_type"] == "default":
        return frequencies
    if rope["rope_type"] != "llama3":
        raise ValueError(f"the rope type {rope['rope_type']} is not supported")
    # Slow rotations are stretched, fast ones are kept, and those between are blended.
    turns = rope["original_max_position_embeddings"] * frequencies / math.tau
    kept = ((turns - rope["low_freq_factor"]) / (rope["high_freq_factor"] - rope["low_freq_factor"])).clamp(0, 1)
    frequencies *= kept + (1 - kept) / rope["factor"]
    return frequencies


class Decoder:
    def __init__(self, folder: Path) -> None:
        config = AutoConfig.from_pretrained(folder)
        if config.model_type not in ("llama", "qwen2", "qwen3") or config.hidden_act != "silu":
            raise ValueError(f"a {config.model_type} model with {config.hidden_act} is not supported")
        if getattr(config, "use_sliding_window", False):
            raise ValueError("sliding-window attention is not supported")
        files = sorted(folder.glob("*.safetensors"))
        if not files:
            raise ValueError(f"{folder} has no safetensors file")
        self.weights = {
            name.removeprefix("model."): tensor.to("cuda", torch.bfloat16)
            for file in files
            for name, tensor in load_file(file).items()
        }
        self.weights.setdefault("lm_head.weight", self.weights["embed_tokens.weight"])
        self.layers, self.epsilon = config.num_hidden_layers, config.rms_norm_eps
        self.head_width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        self.frequencies = rope_frequencies(config.rope_parameters, self.head_width).cuda()
        self.cache: dict[str, torch.Tensor] = {}
        self.position = 0

    def linear(self, name: str, x: torch.Tensor, residual: torch.Tensor | None = None) -> torch.Tensor:
        return operations.linear(x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"), residual)

    def norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return operations.norm(x, self.weights[f"{name}.weight"], self.epsilon)

    def rotated(self, name: str, x: torch.Tensor) -> torch.Tensor:
        x = self.linear(f"{name}_proj", x)
        if f"{name}_norm.weight" in self.weights:
            x = self.norm(f"{name}_norm", x)
        return operations.rope(x, self.frequencies, self.position)

    def remember(self, name: str, x: torch.Tensor) -> torch.Tensor:
        self.cache[name] = torch.cat([self.cache[name], x]) if name in self.cache else x
        return self.cache[name]

    def layer(self, name: str, x: torch.Tensor) -> torch.Tensor:
        normed, attention = self.norm(f"{name}.input_layernorm", x), f"{name}.self_attn"
        keys = self.remember(f"{name}.keys", self.rotated(f"{attention}.k", normed))
        values = self.remember(f"{name}.values", self.linear(f"{attention}.v_proj", normed))
        attended = operations.attention(self.rotated(f"{attention}.q", normed), keys, values, self.head_width)
        x = self.linear(f"{attention}.o_proj", attended, x)
        normed = self.norm(f"{name}.post_attention_layernorm", x)
        gate, up = self.linear(f"{name}.mlp.gate_proj", normed), self.linear(f"{name}.mlp.up_proj", normed)
        return self.linear(f"{name}.mlp.down_proj", operations.gated_silu(gate, up), x)

    def step(self, tokens: list[int]) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """Takes any number of tokens at once. Returns the logits after the last, and each layer's output."""
        outputs = [self.weights["embed_tokens.weight"][tokens]]
        for index in range(self.layers):
            outputs.append(self.layer(f"layers.{index}", outputs[-1]))
        self.position += len(tokens)
        return self.linear("lm_head", self.norm("norm", outputs[-1][-1:]))[0], outputs[1:]

    def greedy(self, tokens: list[int]) -> Iterator[int]:
        while True:
            tokens = [int(self.step(tokens)[0].argmax())]
            yield tokens[0]
