"""Ordinary PyTorch references trace, and what does not is named with the user's line."""

import copy

import assay
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._higher_order_ops import scan

torch.manual_seed(0)
IMAGE, VOLUME, STEPS = torch.randn(2, 4, 7, 9), torch.randn(2, 4, 5, 6, 5), torch.randn(6, 2, 4)
ROWS, COLUMNS = torch.tensor([1, 0, 1]), torch.tensor([[3], [-1]])


def agree(function, *inputs, graph=None):
    expected = torch.utils._pytree.tree_leaves(copy.deepcopy(function)(*map(torch.clone, inputs)))
    got = assay.compile(graph or assay.trace(function, inputs), backend="scalar")(*inputs)
    torch.testing.assert_close(
        list(got.values()), [each.detach() for each in expected], atol=1e-4, rtol=1e-4
    )


def pulled_back(function):
    def both(x):
        y, pull = torch.func.vjp(function, x)
        return y, pull(y.cos())[0]

    return both


def written(x):
    x = x.clone()
    x[ROWS[:2], :, COLUMNS] = 5
    x[x > 1] = 0
    return x.index_put((ROWS, ROWS), x[0, 0], accumulate=True)


def built_from_a_constant(x):
    total = IMAGE.clone()
    total += x
    return total


LAYERS = {
    "transposed": (nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2, dilation=2), IMAGE),
    "transposed in 3": (nn.ConvTranspose3d(4, 2, 2, stride=2), VOLUME),
    "convolution in 3": (nn.Conv3d(4, 2, 3, padding=1, padding_mode="reflect"), VOLUME),
    "max pool": (nn.MaxPool3d(3, 2, 1, ceil_mode=True), VOLUME),
    "average pool": (nn.AvgPool3d((4, 5, 4), (2, 3, 2), 2, ceil_mode=True), VOLUME),
    "adaptive average": (nn.AdaptiveAvgPool2d((3, 4)), IMAGE),
    "adaptive max": (nn.AdaptiveMaxPool2d((3, 4)), IMAGE),
    "batch norm": (lambda x: F.batch_norm(x, None, None, training=True), IMAGE),
    "instance norm": (nn.InstanceNorm2d(4, affine=True), IMAGE),
    "group norm": (nn.GroupNorm(2, 4), IMAGE),
    "attention": (lambda x: F.scaled_dot_product_attention(x, x, x * 2, is_causal=True), IMAGE),
    "indexing": (lambda x: x[ROWS, :, COLUMNS], IMAGE),
    "index_put": (written, IMAGE),
    "resize": (lambda x: F.interpolate(x, scale_factor=1.5, mode="bilinear"), IMAGE),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_and_its_backward_pass(name):
    function, x = LAYERS[name]
    agree(pulled_back(function), x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.cumprod(x, 1),
        lambda x: torch.cummax(x.round(), 2).indices,
        lambda x: x.view(torch.int16).view(torch.float32) * x.view(torch.uint8)[..., ::4],
        lambda x: x.exp().to(torch.float8_e8m0fnu).float(),
        lambda x: F.one_hot(x.argmax(1), 4),
        lambda x: torch.fft.irfft(torch.fft.rfft(x) * 2, 9),
        lambda x: torch.linalg.solve(x[..., :7] + 9 * torch.eye(7), x),
        built_from_a_constant,
    ],
)
def test_a_function(function):
    agree(function, IMAGE)


@pytest.mark.parametrize("momentum", [0.1, None])
def test_a_modules_statistics_stay_as_they_are(momentum):
    module = nn.BatchNorm2d(4, momentum=momentum)
    agree(module, IMAGE)
    assert module.num_batches_tracked == 0 and not module.running_mean.any()


def test_statistics_that_are_inputs_are_updated():
    def function(x, mean, variance):
        return F.batch_norm(x, mean, variance, training=True)

    mean, variance = torch.zeros(4), torch.ones(4)
    got = assay.compile(function, backend="scalar")(IMAGE, mean.clone(), variance.clone())
    torch.testing.assert_close(
        list(got.values()), [function(IMAGE, mean, variance), mean, variance]
    )


@pytest.mark.parametrize(
    "module",
    [
        nn.LSTM(4, 3, 2, bidirectional=True),
        nn.GRU(4, 3, batch_first=True),
        nn.RNN(4, 3, bias=False),
    ],
    ids=lambda module: type(module).__name__,
)
def test_a_recurrent_layer_is_a_scan(module):
    def function(x):
        return torch.utils._pytree.tree_leaves(module(x))

    graph = assay.trace(function, ["f32[T, 2, 4]"], dims={"T": (2, 4096)})
    assert "scan_results" in graph.text
    agree(function, STEPS, graph=graph)


def test_pytorchs_scan():
    weight = torch.randn(4, 4)

    def function(x):
        def step(state, row):
            state = torch.tanh(state @ weight + row)
            return state, state.sum(1)

        return scan(step, torch.zeros(2, 4), x, reverse=True)

    agree(function, STEPS)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6),
        lambda x: F.layer_norm(x, x.shape[-1:]),
        lambda x: F.softmax(x, -1) * F.gelu(x),
        lambda x: x / (x.var(1, keepdim=True) + 1),
        lambda x: F.cross_entropy(x, x.argmax(1)),
        lambda x: x[:, 1:] * x[:, :-1],
        lambda x: F.max_pool1d(x[None], 2),
        lambda x: F.scaled_dot_product_attention(*[x[None, None]] * 3),
    ],
)
def test_a_gradient_over_free_dims(function):
    both = pulled_back(function)
    graph = assay.trace(both, ["f32[M, N]"], dims={"M": (1, 16), "N": (3, 64)})
    for shape in [(1, 3), (5, 17)]:
        agree(both, torch.randn(shape), graph=graph)


def test_dropout_in_a_reference_is_the_kernels_to_draw():
    def reference(x):
        return F.dropout(x, 0.3) + x

    def verdict(p):
        return assay.check(
            reference,
            lambda x: F.dropout(x, p) * ((1 - p) / 0.7) + x,
            inputs=["f32[64, 64]"],
            cases=30,
        ).verdict

    assert (verdict(0.3), verdict(0.5)) == ("pass", "fail")


def branching(x):
    return x if x.sum() > 0 else -x


@pytest.mark.parametrize(
    ("function", "lines_in", "words"),
    [
        (lambda x: torch.special.zeta(x, x), 0, "prims.zeta.default, in special_zeta,"),
        (lambda x: x + torch.randn_like(x), 0, "aten.randn_like.* draws random numbers"),
        (lambda x: x[x > 0], 0, "aten.index.* a mask"),
        (branching, 1, "__bool__ .* depends on a tensor's values"),
    ],
)
def test_what_does_not_trace_is_named_with_its_line(function, lines_in, words):
    line = function.__code__.co_firstlineno + lines_in
    with pytest.raises(assay.Error, match=rf"test_pytorch_references.py:{line}: {words}"):
        assay.trace(function, [IMAGE])


@pytest.mark.parametrize("dilation", [1, 2])
def test_padding_is_never_the_index_of_a_maximum(dilation):
    def pool(x):
        return F.max_pool2d(x, 3, 2, 1, dilation, return_indices=True)

    agree(pool, torch.full((1, 1, 6, 6), -torch.inf))


def test_a_cotangents_size_may_be_a_quotient():
    graph = assay.trace(
        lambda x: F.max_pool2d(x, 2), ["f32[1, 2, N, N]"], dims={"N": (4, 20)}, backward=True
    )
    x, dy = torch.randn(1, 2, 7, 7), torch.randn(1, 2, 3, 3)
    expected = torch.func.vjp(lambda x: F.max_pool2d(x, 2), x)[1](dy)[0]
    got = assay.compile(graph, backend="scalar")(x, dy)
    torch.testing.assert_close(list(got.values())[-1], expected)


def test_a_range_of_integers_from_fractions_is_refused():
    agree(lambda x: x + torch.arange(0, 2, 0.5), torch.ones(4))
    with pytest.raises(assay.Error, match="given by fractions"):
        assay.trace(lambda x: x + torch.arange(0, 2, 0.5, dtype=torch.int32), ["f32[4]"])
