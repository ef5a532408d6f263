"""The decoder against transformers on the CPU: wavetank run -- pytest examples/llm"""

import pytest
import torch
import transformers

from decoder import Decoder, locate

# One rounding to bf16 changes a value by at most this share.
ROUNDING = 2**-8


def reference(folder, dtype, tokens):
    """The logits at each position, and each layer's output."""
    model, outputs = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype), []
    for layer in model.model.layers:
        layer.register_forward_hook(lambda _layer, _inputs, output: outputs.append(output[0].float()))
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].float(), outputs


def compare(folder, prompt, count):
    """Returns the tokens that are known to be right: those before the first near-tie."""
    decoder, tokens, steps = Decoder(folder), list(prompt), []
    for _ in range(count):
        logits, outputs = decoder.step(tokens[-1:] if steps else tokens)
        steps.append([output.float().cpu() for output in outputs])
        tokens.append(int(logits.argmax()))

    # A layer is within bf16 tolerance if it is about as near to f32 as transformers' own bf16 run is.
    logits, exact = reference(folder, torch.float32, tokens[:-1])
    _, rounded = reference(folder, torch.bfloat16, tokens[:-1])
    for index, (ours, wanted, theirs) in enumerate(zip(zip(*steps, strict=True), exact, rounded, strict=True)):
        errors = [((got - wanted).norm(dim=1) / wanted.norm(dim=1)).max() for got in (torch.cat(ours), theirs)]
        assert errors[0] <= 2 * errors[1] + ROUNDING, f"layer {index}"

    for position in range(len(prompt), len(tokens)):
        (best, second), (expected, _) = logits[position - 1].topk(2)
        if tokens[position] != expected:
            assert best - second < 4 * ROUNDING * best.abs(), f"token {position}"
            return tokens[len(prompt) : position]
    return tokens[len(prompt) :]


def test_smollm2_continues_as_transformers_does():
    folder = locate("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = compare(folder, tokenizer.encode("The capital of France is"), 16)
    print(f"{len(tokens)} tokens agree: {tokenizer.decode(tokens)!r}")
    assert tokenizer.decode(tokens).startswith(" Paris")


LLAMA3 = dict(rope_type="llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, rope_theta=1e4)
LAYOUTS = {
    "qwen2": {},
    "qwen3": {"head_dim": 48},
    "llama": {"rope_parameters": {**LLAMA3, "original_max_position_embeddings": 64}},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_random_weights(layout, tmp_path):
    torch.manual_seed(1)
    sizes = dict(vocab_size=300, hidden_size=96, intermediate_size=160, num_hidden_layers=2)
    config = transformers.AutoConfig.for_model(
        layout, **sizes, num_attention_heads=4, num_key_value_heads=2, **LAYOUTS[layout]
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    # The usual start has zero biases and norms of one, which would hide a mistake in either.
    for name, weight in model.named_parameters():
        torch.nn.init.normal_(weight, mean=1.0 if "norm" in name else 0.0, std=0.2)
    model.to(torch.bfloat16).save_pretrained(tmp_path)
    assert compare(tmp_path, torch.randint(300, (21,)).tolist(), 4)
