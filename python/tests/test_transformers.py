"""Unmodified transformers models on the device, compiled. They must give the tokens that they give on the CPU."""

import copy
import os

import pytest
import torch

from wavetank import _library

# On a GPU, transformers would download kernels.
os.environ["USE_HUB_KERNELS"] = "0"
from transformers import AutoModelForCausalLM, AutoTokenizer, Qwen3Config  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
GREEDY = {"max_new_tokens": 8, "do_sample": False}


def compiled_tokens(model, prompt):
    """With a static cache on a GPU, transformers calls `torch.compile` itself, in the mode that reduces overhead."""
    launches = _library.launch_count()
    tokens = model.generate(prompt.cuda(), **GREEDY, cache_implementation="static")
    assert _library.launch_count() > launches
    return tokens.tolist()


def test_qwens_layout():
    torch.manual_seed(0)
    sizes = {"vocab_size": 200, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
    host = AutoModelForCausalLM.from_config(Qwen3Config(**sizes, **heads, initializer_range=0.3)).eval()
    prompt = torch.randint(200, (1, 5))
    expected = host.generate(prompt, **GREEDY).tolist()
    assert len(set(expected[0][5:])) > 3, "tokens that hardly vary would show little"
    assert compiled_tokens(copy.deepcopy(host).cuda(), prompt) == expected


@pytest.mark.skipif(not os.environ.get("WAVETANK_TEST_FULL"), reason="compiling 30 layers takes minutes")
def test_smollm2():
    prompt = AutoTokenizer.from_pretrained(SMOLLM2)("The capital of France is", return_tensors="pt").input_ids
    expected = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32).generate(prompt, **GREEDY).tolist()
    model = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32, device_map="cuda")
    assert model.generate(prompt.cuda(), **GREEDY).tolist() == expected
    assert compiled_tokens(model, prompt) == expected
