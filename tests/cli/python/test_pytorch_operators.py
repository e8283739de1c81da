"""Operators that are defined as PyTorch's, and their vjps, beside PyTorch itself."""

import os

import numpy as np
import pytest
from catalogue import INPUTS, declarations, names_in

pytestmark = pytest.mark.skipif(os.environ.get("ASSAY_FULL") != "1", reason="./dev test --full")

SAME = {
    "conv2d(image, filters, stride=[2, 1], padding=1, dilation=[1, 2], groups=2)": (
        "F.conv2d(image, filters, None, (2, 1), 1, (1, 2), 2)"
    ),
    "conv2d(sum(image, 0), filters, padding=same, groups=2)": (
        "F.conv2d(image.sum(0), filters, padding='same', groups=2)"
    ),
    "conv1d(transpose(x), transpose(q, [1, 0, 2]), padding=2, stride=3)": (
        "F.conv1d(x.mT, q.transpose(0, 1), padding=2, stride=3)"
    ),
    "max_pool2d(image, [3, 2], 2, 1)": "F.max_pool2d(image, (3, 2), 2, 1)",
    "avg_pool2d(image, 3, 2, 1)": "F.avg_pool2d(image, 3, 2, 1)",
    "batch_norm(image, weight=b, bias=p, training=true)": (
        "F.batch_norm(image, None, None, b, p, training=True)"
    ),
    "group_norm(image, 2, b, p)": "F.group_norm(image, 2, b, p)",
    "layer_norm(x, b, p) * rms_norm(x, b)": (
        "F.layer_norm(x, (4,), b, p) * F.rms_norm(x, (4,), b, 1e-5)"
    ),
    "attention(q, x, v, causal=true, scale=0.7)": (
        "F.scaled_dot_product_attention(q, x, v, is_causal=True, scale=0.7, enable_gqa=True)"
    ),
    "var(x, axis=[0, 2]) + prod(x, axis=[0, 2])": "x.var((0, 2)) + x.prod(2).prod(0)",
    "topk(x, 2, axis=1) * max(x)": "x.topk(2, 1).values * x.amax()",
    "cross_entropy(w, bitwise_and(sum(j, 1), 1))": "F.cross_entropy(w, j.sum(1) & 1)",
    "kl_divergence(a, softmax(transpose(a)))": (
        "F.kl_div(a.log_softmax(-1), a.T.softmax(-1), reduction='batchmean')"
    ),
    "remainder(x, p) * mish(x) * leaky_relu(x)": "x % p * F.mish(x) * F.leaky_relu(x)",
    "exp(z) * conj(z) * b": "z.exp() * z.conj() * b",
    "solve(a, w) * svd(w)[1]": "torch.linalg.solve(a, w) * torch.linalg.svdvals(w)",
}


@pytest.mark.parametrize("ours", SAME)
def test_values_and_gradients_agree(assay, ours):
    import torch

    names = names_in(ours)
    tensors = {name: torch.tensor(INPUTS[name]) for name in names}
    wrt = [name for name in names if INPUTS[name].dtype.kind in "fc"]
    leaves = [tensors[name].requires_grad_() for name in wrt]
    y = eval(SAME[ours], {"torch": torch, "F": torch.nn.functional}, tensors)
    expected = [y, *torch.autograd.grad(y, leaves, y.detach().exp())]
    gradients = [f"d{name}" for name in wrt]
    graph = assay.graph(
        f"{declarations(names)}y = {ours}\n"
        f"{', '.join(gradients)} = vjp(y, exp(y), wrt=[{', '.join(wrt)}])\n"
        + "".join(f"output {name}\n" for name in ["y", *gradients])
    )
    got = assay.run(graph, "--backend", "cpu", **{name: INPUTS[name] for name in names})
    for name, each in zip(["y", *gradients], expected, strict=True):
        np.testing.assert_allclose(got[name], each.detach().numpy(), 1e-8, 1e-10, err_msg=name)
