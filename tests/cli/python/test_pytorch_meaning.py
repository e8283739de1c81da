"""A graph that PyTorch traces means what eager PyTorch computes, for any scalar and at any size."""

import math
import os
import subprocess
import sys
from pathlib import Path

import assay
import pytest
import torch
from assay import torch_backend
from torch.nn import functional

FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
INTEGERS = [torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8]


def assert_equal(got, expected):
    torch.testing.assert_close(list(got), list(expected), rtol=0, atol=0, equal_nan=True)


def traced(function, *inputs, backend="scalar"):
    return assay.compile(function, backend=backend)(*inputs).values()


def compiled(function, *inputs):
    torch.compiler.reset()
    torch_backend.unsupported.clear()
    results = torch.compile(function, backend=torch_backend.backend)(*inputs)
    assert not torch_backend.unsupported
    return results


def around_tenths(dtype):
    tenths = (torch.arange(-12, 31, dtype=torch.float64) / 10).to(dtype)
    return torch.cat([tenths, tenths.nextafter(tenths + 1), tenths.nextafter(tenths - 1)])


def with_float_scalars(x):
    return (
        *(compare(x, 0.9) for compare in (torch.eq, torch.ne, torch.lt, torch.le, torch.ge)),
        x == torch.tensor(0.7, dtype=torch.float64),
        x < 1e39,
        x.abs() > 1e-50,
        x // 0.1,
        x // -0.3,
        torch.div(x, 0.1, rounding_mode="trunc"),
        x % 0.1,
        x.clamp(-0.3, 0.9).double(),
        torch.where(x > 0.3, x, 0.7).double(),
        x.masked_fill(x < 0.1, 0.3).double(),
        torch.full_like(x, 0.1).double(),
        functional.pad(x, (1, 0), value=0.1).double(),
        functional.hardshrink(x, 0.5),
        x - 0.3 > 0,
        x * 3 + 0.1 >= 2.8,
        (x * 10).floor(),
        (x / 0.1).long(),
        (x * 100).to(torch.int8),
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_scalar_is_rounded_where_the_result_jumps(dtype):
    x = around_tenths(dtype)
    x = x[(x == 0) | (x.abs() > 0.01)]
    assert_equal(traced(with_float_scalars, x), with_float_scalars(x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_compiled_kernels_round_scalars_as_eager_does(dtype):
    def function(x):
        return x >= 0.9, x // 0.1, x - 0.9, torch.where(x == 0.7, x.double(), 0.0)

    x = around_tenths(dtype)
    x = x[x.abs() > 0.01]
    assert_equal(compiled(function, x), function(x))


def with_integer_scalars(x):
    limits = torch.iinfo(x.dtype)
    large = min(10**18 + 9, limits.max - 6)
    return (
        x + torch.full_like(x, large),
        x * 1000003 - (2**53 + 1),
        torch.add(x, 100, alpha=3),
        torch.where(x > 0, x, large),
        x.masked_fill(x == 3, large),
        functional.pad(x, (1, 0), value=large),
        x.clamp(-(2**40) - 1, large),
        x.scatter(0, torch.tensor([1]), large),
        x // 3,
        x // -7,
        x % 7,
        x < 300,
        x == -1,
        x >= 2.5,
        x == 16777217.0,
        x + True,
        torch.linspace(4.7, 1.9, len(x), dtype=x.dtype),
        x ** (x % 5 - (2 if limits.min else 0)),
    )


@pytest.mark.parametrize("dtype", INTEGERS)
def test_an_integer_scalar_is_exact_and_wraps(dtype):
    limits = torch.iinfo(dtype)
    x = torch.tensor([limits.min, limits.max, -1, 0, 1, 2, 3, 44, 2**24, 2**24 + 1]).to(dtype)
    assert_equal(traced(with_integer_scalars, x), with_integer_scalars(x))


def test_large_integers_stay_exact_in_compiled_kernels():
    def function(x):
        return x + torch.full_like(x, 10**9 + 7), torch.where(x > 1, 2**53 + 1, -(10**18) - 9)

    x = torch.tensor([1, 2])
    assert_equal(compiled(function, x), function(x))


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_interpolation_picks_pytorchs_elements(mode):
    def function(x):
        return [functional.interpolate(x, size, mode=mode) for size in range(1, 50, 3)]

    for length in [2, 6, 14, 26, 30]:
        x = torch.arange(float(length))[None, None]
        assert_equal(traced(function, x), function(x))


WEIGHTS = torch.ones(1), torch.zeros(1)


def checked(x):
    assert x.shape[0] != 50
    return torch.relu(x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.relu(x) * (2 if x.shape[0] % 8 == 0 else 3),
        lambda x: torch.relu(x) * (2 if x.shape[0] == 1 else 3),
        lambda x: torch.relu(x) if x.shape[0] else x.sum(0, keepdim=True),
        lambda x: torch.relu(x) * (1 if 40 < x.shape[0] < 43 else 2),
        lambda x: torch.relu(x) * (2 if x.shape[0] == x.shape[1] else 3),
        lambda x: torch.relu(x) * (2 if x.numel() == 77 * 3001 else 3),
        lambda x: x.t().contiguous() * torch.tensor(2 if x.shape[0] == 1 else 3),
        lambda x: x * WEIGHTS[0 if x.shape[0] == 7 else 1] + torch.relu(x),
        lambda x: torch.relu(x) * min(len(x), 2),
        lambda x: torch.relu(x) / math.sqrt(x.shape[0]),
        lambda x: torch.relu(x).squeeze(),
        lambda x: torch.stack([each.sum(0) for each in x.split(64)]),
        checked,
    ],
)
def test_a_branch_on_a_size_is_refused(function):
    with pytest.raises(assay.Error, match="dims|squeeze"):
        assay.trace(function, ["f32[M, N]"], dims={"M": (0, 100), "N": (2, 4000)})


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.relu(x) * (2 if x.shape[1] % 4 == 0 else 3),
        lambda x: torch.relu(x) * (2 if x.shape[0] > 500 else 3),
        lambda x: torch.relu(x) if x.shape[0] % 2 else x.relu(),
        lambda x: x[:2] / x[:2].shape[0] + x[:2].sum() * (x.shape[0] % 3) / x.numel(),
        lambda x: torch.einsum("ij,kj->ik", x, x).t().reshape(-1),
        lambda x: functional.scaled_dot_product_attention(*[x[None, None]] * 3, is_causal=True),
        lambda x: x[None].expand(3, -1, -1) @ torch.t(x),
        lambda x: functional.linear(x[..., None], WEIGHTS[0][None], WEIGHTS[0]),
        lambda x: torch.mul(*x.chunk(2, -1)),
        lambda x: functional.conv1d(x.t()[:, None], torch.ones(2, 1, 3), padding=1),
        lambda x: torch.full_like(x, x.shape[0] + 2**24, dtype=torch.int64) * x.shape[0] ** 2,
    ],
)
def test_one_graph_holds_at_every_size(function):
    graph = assay.trace(function, ["f32[M, 2 * N]"], dims={"M": (1, 300), "N": (2, 64, 2)})
    program = assay.compile(graph, backend="scalar")
    for shape in [(1, 4), (2, 8), (5, 12)]:
        x = torch.randn(shape)
        torch.testing.assert_close(program(x)["y"], function(x))


def test_a_transformers_layer_has_one_graph_for_all_lengths():
    layer = torch.nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).eval()
    graph = assay.trace(lambda x: layer(x), ["f32[B, T, 4]"], dims={"B": (1, 8), "T": (1, 512)})
    program = assay.compile(graph, backend="scalar")
    for x in [torch.randn(1, 1, 4), torch.randn(2, 3, 4)]:
        torch.testing.assert_close(program(x)["y"], layer(x))


def test_sizes_at_which_neither_has_a_meaning_are_no_branch():
    graph = assay.trace(lambda x: torch.topk(x, 3).values, ["f32[N]"], dims={"N": (1, 50)})
    assert assay.compile(graph, backend="scalar")(torch.arange(4.0))["y"].tolist() == [3, 2, 1]


def test_one_check_serves_every_length():
    def attend(query, keys, fresh, offset):
        keys = torch.cat([keys, fresh], 1)
        places = torch.arange(offset, offset + keys.shape[1]).float()
        return (query @ keys.mT + places / 64).softmax(-1) @ keys, keys.mT * 2

    torch.compiler.reset()
    dynamic = torch.compile(attend, backend=torch_backend.backend, dynamic=True)
    before = len(torch_backend.evidence)
    for length in (5, 6, 7, 40, 333):
        given = (
            torch.randn(3, 2, 16),
            torch.randn(3, length, 16),
            torch.randn(3, 1, 16),
            length + 4,
        )
        for ours, theirs in zip(dynamic(*given), attend(*given), strict=True):
            torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
            assert ours.stride() == theirs.stride()
    assert len(torch_backend.evidence) == before + 1


def test_an_operator_that_only_references_have_costs_no_other_its_part():
    def step(cache, place, fresh):
        cache[:, place] = fresh.exp()
        return cache.sum(1), torch.searchsorted(place, place)

    before = len(torch_backend.evidence)
    ours, theirs = torch.zeros(2, 9), torch.zeros(2, 9)
    given = torch.tensor([3, 4]), torch.zeros(2, 2)
    results = torch.compile(step, backend=torch_backend.backend)(ours, *given)
    assert all(map(torch.equal, (ours, *results), (theirs, *step(theirs, *given))))
    (program,) = torch_backend.evidence[before:]
    assert "cpu.scatter" in [each.rule for each in program.record.steps]


def test_torch_compile_follows_a_branch_on_a_dynamic_size():
    def function(x, scale):
        return torch.relu(x) * (2 if x.shape[0] % 8 == 0 else 3) + x.shape[0] * scale

    torch.compiler.reset()
    dynamic = torch.compile(function, backend=torch_backend.backend, dynamic=True)
    for length, scale in [(5, 2), (8, 2), (5, 4), (1, 4)]:
        assert torch.equal(dynamic(torch.ones(length), scale), function(torch.ones(length), scale))


@pytest.mark.parametrize("line", ["", "import torch"])
def test_what_is_imported_changes_no_meaning(line):
    script = f"""import assay, numpy
{line}
k = numpy.array([1, 3, -7])
print(assay.compile(lambda x: x / 2, backend="scalar")(k)["y"].tolist())
print(assay.compile(lambda x: x.abs() / 2, backend="scalar")(k)["y"].tolist())"""
    environment = os.environ | {"PYTHONPATH": str(Path(assay.__file__).parents[1])}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.splitlines() == ["[0, 1, -3]", "[0.5, 1.5, 3.5]"]


def test_pytorchs_tensors_bring_its_arithmetic():
    program, k = assay.compile(lambda x: x / 2, backend="scalar"), torch.tensor([1, 3])
    assert program(k.numpy())["y"].tolist() == [0, 1]
    assert program(k)["y"].tolist() == [0.5, 1.5]
