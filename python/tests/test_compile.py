"""Programs under `torch.compile`, whose kernels Inductor writes in Triton. Each must give what the CPU does uncompiled.

Those in `ALWAYS` run, and a few more by the seed, unless WAVETANK_TEST_FULL is set.
"""

import copy
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from sample_kernels import add
from torch import nn
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.utils.checkpoint import checkpoint

from wavetank import _library

ALWAYS = ["training_a_decoder", "dynamic_shapes", "reduce_overhead"]
SAMPLED = 2
PROGRAMS = {}


def program(function):
    """It takes a device, and what to call in place of `torch.compile`. Its inputs come from the CPU's generator."""
    PROGRAMS[function.__name__] = function
    return function


def randn(device, *shape, dtype=torch.float32):
    return torch.randn(shape).to(device, dtype)


def randint(device, limit, *shape):
    return torch.randint(limit, shape).to(device)


def gradients(model, result):
    result.float().sin().sum().backward()
    return [result, *(parameter.grad for parameter in model.parameters())]


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(50, 32)
        self.norm = nn.RMSNorm(32)
        self.projection = nn.Linear(32, 96)
        self.feed_forward = nn.Sequential(nn.Linear(32, 64), nn.SiLU(), nn.Linear(64, 32))

    def forward(self, tokens):
        state = self.embedding(tokens)
        query, key, value = self.projection(self.norm(state)).unflatten(-1, (3, 4, 8)).permute(2, 0, 3, 1, 4)
        state = state + F.scaled_dot_product_attention(query, key, value, is_causal=True).transpose(1, 2).flatten(2)
        return state + self.feed_forward(state)


@program
def pointwise(device, build):
    return build(lambda x, y: F.gelu(x) * y.tanh() + x.abs().sqrt().erf())(randn(device, 1000), randn(device, 1000))


@program
def broadcast_and_transpose(device, build):
    return build(lambda x, y: (x.t() + y).contiguous())(randn(device, 70, 130), randn(device, 130, 1))


@program
def integers(device, build):
    return build(lambda x, y: (x // y, x % y, x << 3 ^ y))(
        randint(device, 2000, 300) - 999, randint(device, 9, 300) + 1
    )


@program
def doubles(device, build):
    return build(lambda x: (x.exp() + 1).log().sum(0))(randn(device, 40, 33, dtype=torch.float64))


@program
def narrow_floats(device, build):
    narrowed = build(lambda x: (x.bfloat16(), x.half(), x.to(torch.float8_e4m3fn)))(randn(device, 999))
    return [tensor.float() for tensor in narrowed]


@program
def softmax(device, build):
    return build(lambda x: (x.softmax(-1), x.log_softmax(0)))(randn(device, 37, 3000))


@program
def split_reduction(device, build):
    return build(lambda x: (x.mean(), x.amax()))(randn(device, 1 << 19))


@program
def variance(device, build):
    return build(lambda x: torch.var_mean(x, 1))(randn(device, 5, 9000))


@program
def arg_reductions(device, build):
    return build(lambda x: (x.argmax(1), x.min(0), (x > 3).any(1)))(randn(device, 50, 700))


@program
def scans(device, build):
    return build(lambda x: (x.cumsum(1), x.logcumsumexp(1)))(randn(device, 9, 300))


@program
def sorting(device, build):
    return build(lambda x: (x.sort(-1), (x + 1).topk(3)))(randn(device, 3, 14))


@program
def gathering(device, build):
    table = randn(device, 50, 20)
    return build(lambda x, at: (x[at] + 1, x.gather(0, at.view(2, 20))))(table, randint(device, 50, 40))


@program
def scattering(device, build):
    values = randn(device, 300, 8)
    return build(lambda x, at: x.new_zeros(10, 8).index_add(0, at, x * 2))(values, randint(device, 10, 300))


@program
def padding_and_joining(device, build):
    return build(lambda x: torch.cat([F.pad(x, (1, 2)), x.flip(1).roll(3, 0)], 1).triu(2))(randn(device, 17, 23))


@program
def pooling_and_resizing(device, build):
    def resize(x):
        return F.max_pool2d(x, 3, 2), F.interpolate(x, scale_factor=1.5, mode="bilinear")

    return build(resize)(randn(device, 2, 3, 14, 14))


@program
def bucketing(device, build):
    edges = torch.linspace(-2, 2, 9).to(device)
    return build(lambda x: F.one_hot(torch.bucketize(x, edges), 10).sum(0))(randn(device, 500))


@program
def mutating_inputs(device, build):
    cache = randn(device, 6, 16)
    build(lambda x, row: x[2:4].add_(row.cos()))(cache, randn(device, 16))
    return cache


@program
def graph_break(device, build):
    return build(lambda x: x.sin() if x.square().sum().item() > 0 else x)(randn(device, 100))


@program
def dynamic_shapes(device, build):
    function = build(lambda x: (x.sin() + 1).softmax(-1), dynamic=True)
    return [function(randn(device, 5, length)) for length in (33, 70)]


@program
def reduce_overhead(device, build):
    function = build(lambda x: (x @ x).sin() + 1, mode="reduce-overhead")
    return [function(randn(device, 8, 8)).clone() for _ in range(4)]


@program
def tuned_products(device, build):
    options = {"max_autotune_gemm": True, "max_autotune_gemm_backends": "TRITON"}
    return build(lambda x, y: (x @ y).relu(), options=options)(randn(device, 16, 32), randn(device, 32, 16))


@program
def own_triton_kernel(device, build):
    plus = add if device == "cuda" else torch.add
    return build(lambda x: plus(x.sin(), x).cos())(randn(device, 700))


@program
def random_numbers(device, build):
    kept = build(lambda x: F.dropout(x, 0.25) != 0)(torch.ones(200_000, device=device))
    return kept.float().mean().round(decimals=2)


@program
def training_a_decoder(device, build):
    model = Decoder().to(device)
    return gradients(model, build(model)(randint(device, 50, 2, 8)))


@program
def training_convolutions(device, build):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.AdaptiveAvgPool2d(2)).to(device)
    return [*gradients(model, build(model)(randn(device, 2, 3, 8, 8))), model[1].running_var]


@program
def training_with_checkpoints(device, build):
    model = nn.Sequential(nn.Linear(16, 16), nn.LayerNorm(16), nn.GELU()).to(device)
    return gradients(model, build(lambda x: checkpoint(model, x, use_reentrant=False))(randn(device, 5, 16)))


@program
def cross_entropy(device, build):
    model = nn.Linear(16, 1000).to(device)
    loss = build(lambda x, targets: F.cross_entropy(model(x), targets, label_smoothing=0.1))
    return gradients(model, loss(randn(device, 12, 16), randint(device, 1000, 12)))


@program
def optimiser_step(device, build):
    model = nn.Linear(8, 8).to(device)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
    gradients(model, model(randn(device, 4, 8)))
    build(lambda: optimiser.step())()
    return list(model.parameters())


@program
def flex_attention_with_a_score(device, build):
    def attend(query, key, value):
        return flex_attention(
            query, key, value, score_mod=lambda score, _b, _h, row, column: score + (column - row) / 64
        )

    return build(attend)(*(randn(device, 1, 2, 128, 16) for _ in range(3)))


@program
def training_flex_attention(device, build):
    inputs = nn.ParameterList(randn(device, 1, 1, 128, 16) for _ in range(3))
    if device == "cpu":
        return gradients(inputs, F.scaled_dot_product_attention(*inputs, is_causal=True))
    causal = create_block_mask(lambda _b, _h, row, column: row >= column, None, None, 128, 128, device)
    return gradients(inputs, build(flex_attention)(*inputs, block_mask=causal))


def chosen():
    if os.environ.get("WAVETANK_TEST_FULL"):
        return list(PROGRAMS)
    others = [name for name in PROGRAMS if name not in ALWAYS]
    return ALWAYS + random.Random(os.environ.get("WAVETANK_TEST_SEED", "1")).sample(others, SAMPLED)


@pytest.mark.parametrize("name", chosen())
@pytest.mark.filterwarnings("ignore")
def test_a_compiled_program_agrees_with_the_cpu(name):
    torch.manual_seed(0)
    expected = PROGRAMS[name]("cpu", lambda function, **_options: function)
    torch.manual_seed(0)
    launches = _library.launch_count()
    ours = PROGRAMS[name]("cuda", torch.compile)
    assert _library.launch_count() > launches
    torch.testing.assert_close(ours, expected, check_device=False, atol=1e-4, rtol=1e-3)


def test_another_thread_can_compile():
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(torch.compile(lambda x: x * 3 + 1), torch.ones(5, device="cuda")).result()
    assert result.tolist() == [4] * 5


def test_export():
    host = Decoder()
    tokens = torch.randint(50, (2, 8))
    exported = torch.export.export(copy.deepcopy(host).cuda(), (tokens.cuda(),))
    torch.testing.assert_close(exported.module()(tokens.cuda()).cpu(), host(tokens))
