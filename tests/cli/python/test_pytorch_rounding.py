"""A PyTorch reference admits its own rounding and anything more precise, but no other function."""

import os
import random

import assay
import pytest
import torch
import torch.nn.functional as F

TYPES = ["f32", "f16", "bf16"]
UNARY = [
    *(F.silu, F.gelu, F.softplus, F.mish, F.elu, F.hardswish, F.logsigmoid, F.leaky_relu),
    *(torch.tanh, torch.sigmoid, torch.sin, torch.erf, torch.square, torch.round),
    lambda x: x * 3.14 + 0.1,
    lambda x: x / 7,
    lambda x: torch.where(x > 0.3, x, 0),
    lambda x: x.clamp(-0.7, 1.3),
    lambda x: torch.rsqrt(x * x + 1e-3),
    lambda x: torch.log1p(x.abs()),
    lambda x: x.float().pow(3).to(x.dtype),
    lambda x: torch.softmax(x, -1),
    lambda x: torch.log_softmax(x, -1),
    lambda x: x - torch.logsumexp(x, -1, keepdim=True),
    lambda x: x - x.mean(-1, keepdim=True),
    lambda x: x * x.var(-1, keepdim=True),
    lambda x: x.cumsum(-1),
    lambda x: F.layer_norm(x, x.shape[-1:]),
    lambda x: F.rms_norm(x, x.shape[-1:], eps=1e-6),
    lambda x: F.normalize(x + 9, dim=-1),
]
BINARY = [
    *(torch.add, torch.mul, torch.sub, torch.maximum),
    lambda a, b: a / (b.abs() + 1),
    lambda a, b: torch.lerp(a, b, 0.3),
    lambda a, b: torch.addcmul(a, a, b, value=0.1),
    lambda a, b: a @ b.T @ b / 9,
    lambda a, b: F.scaled_dot_product_attention(a[None], b[None], b[None])[0],
]


def drawn_function(seed):
    draw = random.Random(seed)
    parts = [(draw.choice(BINARY), *draw.sample(UNARY, 3)) for _ in range(5)]

    def function(a: torch.Tensor, b):
        return [after(join(left(a), right(b))) for join, left, right, after in parts]

    return function


@pytest.mark.parametrize("seed", range(20 if os.environ.get("ASSAY_FULL") else 1))
@pytest.mark.parametrize("kind", TYPES)
def test_a_function_passes_against_itself(kind, seed):
    function = drawn_function(f"{kind} {seed}")
    result = assay.check(function, function, inputs=[f"{kind}[5, 24] in -4..4"] * 2, cases=30)
    assert result.verdict == "pass", result.text


def gate(a: torch.Tensor, b):
    return F.silu(a) * b


def test_a_more_precise_kernel_passes():
    def precise(a: torch.Tensor, b):
        return gate(a.double(), b.double()).to(a.dtype)

    assert assay.check(gate, precise, inputs=["bf16[64] in -8..8"] * 2).verdict == "pass"


def test_another_function_fails_beside_the_references_own_error():
    def scaled(a: torch.Tensor, b):
        return gate(a, b) * 1.03

    result = assay.check(gate, scaled, inputs=["bf16[64] in -8..8"] * 2)
    assert result.verdict == "fail"
    assert "in PyTorch: it is off by" in result.text and "passes with" not in result.text


def test_a_backward_pass_may_round_where_pytorchs_does_not():
    class Softmax(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(y := torch.softmax(x, -1))
            return y

        @staticmethod
        def backward(context, dy):
            (y,) = context.saved_tensors
            return y * (dy - (dy * y).sum(-1, keepdim=True))

    def reference(x: torch.Tensor):
        return torch.softmax(x, -1)

    inputs = ["bf16[3, 40] in -8..8"]
    result = assay.check(reference, lambda x: Softmax.apply(x), inputs=inputs, backward=True)
    assert result.verdict == "pass", result.text


def test_a_gradient_has_the_type_of_its_input():
    def norm(x: torch.Tensor):
        wide = x.float()
        return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)

    result = assay.check(norm, norm, inputs=["bf16[3, 16] in -8..8"], backward=True, cases=20)
    assert result.verdict == "pass", result.text
