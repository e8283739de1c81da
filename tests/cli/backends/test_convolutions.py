"""Convolutions and poolings as one step each, with their channels last."""

import random

import assay as api
import numpy as np
import pytest
from test_exec import FULL

DIRECT, DEPTHWISE = "cpu.convolution.direct", "cpu.convolution.depthwise"
BLOCK = """input w: f32[24, 3, 3, 3]
input b: f32[24]
input v: f32[24] in 1..2
input d: f32[24, 1, 3, 3]
input p: f32[40, 24, 1, 1]
input q: f32[40, 40, 3, 3]
h = relu(conv2d(x, w, b, stride=2, padding=1))
n, _mean, _variance = batch_norm(conv2d(h, d, padding=1, groups=24), b, v, b, b)
g = conv2d(relu(n), p)
r = relu(conv2d(g, q, padding=1) + g)
y = max_pool2d(r, 3, stride=2, padding=1)
output y
"""
ANY_SIZE = "dim N = 0..3\ndim H = 1..30\ndim W = 1..70\ninput x: f32[N, 3, H, W]\n"


def rules(result):
    return [step.rule for step in result.record.steps]


@pytest.mark.parametrize("images", ["input x: f32[1, 3, 20, 20]\n", ANY_SIZE], ids=["fixed", "any"])
def test_each_layer_is_one_step(images):
    result = api.check(images + BLOCK, backend="cpu", fallback=False, cases=12)
    assert result, result
    assert rules(result) == [DIRECT, DEPTHWISE, DIRECT, DIRECT, DEPTHWISE]


def test_a_gate_on_a_stored_layer_is_computed_once_for_each_channel():
    text = """input x: f32[1, 3, 8, 8]
input w: f32[16, 3, 1, 1]
input v: f32[16, 16, 1, 1]
h = relu(conv2d(x, w))
y = h * sigmoid(conv2d(mean(h, axis=[2, 3], keepdims=true), v))
output y
"""
    result = api.check(text, backend="cpu", cases=3)
    assert result, result
    assert result.record.steps[-1].operators == ["mul"]


@pytest.mark.parametrize("target", ["avx2", "avx512"])
def test_a_tile_that_is_wider_than_a_group_is_proved(assay, target):
    graph = assay.graph("""input x: f32[1, 9, 19, 21]
input w: f32[12, 3, 3, 3]
input v: f32[12] in 1..2
y, _mean, _variance = batch_norm(conv2d(x, w, groups=3), v, v)
output y
""")
    record = assay.record(
        "plan", graph, "--backend", "cpu", "--target", target, "--rule", DIRECT + ".wide"
    )
    (step,) = record["steps"]
    assert {each["name"]: each["status"] for each in step["obligations"]}[
        "written_once"
    ] == "proved"


def drawn_layer(seed):
    """A graph, and arrays for its weights."""
    draw = random.Random(seed)
    kind = draw.choice(["dense", "dense", "grouped", "depthwise", "max", "mean"])
    axes = draw.choice([1, 2, 2, 2])
    kernel = [draw.choice([1, 1, 2, 3, 3, 5, 11]) for _ in range(axes)]
    stride = [draw.choice([1, 1, 2, 3]) for _ in range(axes)]
    dilation = [1 if kind == "mean" else draw.choice([1, 1, 2]) for _ in range(axes)]
    padding = [draw.randint(0, each // 2) for each in kernel]
    least = [(each - 1) * gap + 1 for each, gap in zip(kernel, dilation, strict=True)]
    groups = {"dense": 1, "grouped": 3}.get(kind, draw.choice([4, 19, 32]))
    alone = kind not in ("dense", "grouped")
    taken, made = (1, 1) if alone else (draw.choice([1, 3, 16, 70]), draw.choice([4, 16, 27]))
    lines, sizes = [], [each + draw.choice([0, 1, 6, 25]) for each in least]
    if draw.random() < 0.4:
        lines = [f"dim S{axis} = {low}..{low + 40}" for axis, low in enumerate(least)]
        sizes = [f"S{axis}" for axis in range(axes)]
    shape = ", ".join(map(str, sizes))
    kind_of_float = draw.choice(["f32", "f32", "f32", "f16", "f64"])
    if alone or draw.random() < 0.5:
        lines += [f"input t: {kind_of_float}[2, {shape}, {groups * taken}] with inf, nan"]
        lines += [f"x = transpose(t, perm={[0, axes + 1, *range(1, axes + 1)]})"]
    else:
        lines += [f"input x: {kind_of_float}[2, {groups * taken}, {shape}] with inf, nan"]
    window = f"stride={stride}, padding={padding}"
    if kind in ("max", "mean"):
        pool = f"max_pool{axes}d(x, {kernel}, dilation={dilation}," if kind == "max" else ""
        lines += [f"y = {pool or f'avg_pool{axes}d(x, {kernel},'} {window})", "output y"]
        return "\n".join(lines), {}, DEPTHWISE
    filters = [groups * made, taken, *kernel]
    lines += [f"input w: f32{filters} with inf", f"input b: f32[{groups * made}]"]
    lines += [f"c = conv{axes}d(x, w, b, {window}, dilation={dilation}, groups={groups})"]
    lines += [f"y = {draw.choice(['c', 'relu(c)', 'silu(c)', 'c * c - c'])}", "output y: f32"]
    weights = {"w": np.ones(filters, np.float32), "b": np.ones(groups * made, np.float32)}
    return "\n".join(lines), weights, DEPTHWISE if alone else DIRECT


@pytest.mark.parametrize(
    "seed", [*range(14), *(pytest.param(n, marks=FULL) for n in range(14, 120))]
)
def test_drawn_layers_pass(seed):
    text, weights, rule = drawn_layer(seed)
    program = api.compile(
        text, backend="cpu", fallback=False, weights=weights, freeze=seed % 2 == 0, cases=12
    )
    assert rules(program.evidence) == [rule], text


def test_what_is_joined_or_resized_keeps_its_channels_last():
    text = """input x: f32[1, 3, 9, 9]
input w: f32[8, 3, 3, 3]
input u: f32[16, 1, 3, 3]
a = conv2d(x, w, padding=1)
both = concat(a, relu(a), axis=1)
large = index_select(index_select(both, arange(18) / 2, axis=2), arange(18) / 2, axis=3)
y = conv2d(large, u, groups=16)
output y
"""
    result = api.check(text, backend="cpu", fallback=False, cases=6)
    assert result and rules(result)[-1] == DEPTHWISE, result


def test_a_convolution_may_overwrite_its_input():
    text = "input x: f32[1, 8, 5, 5]\ninput w: f32[8, 8, 1, 1]\ny = conv2d(x, w)\noutput y into x"
    assert api.check(text, backend="cpu", fallback=False, cases=6)


def test_emitted_source_runs_the_packing_too(assay):
    graph = assay.graph("input x: f32[1, 3, 9, 9]\n" + BLOCK)
    assay("emit", graph, "--backend", "cpu", "--output", ".", "--cases", 2)
    words = ["check", graph, "--kernel", "g.cpp", "--cflags=-march=native", "--cases", 4]
    assert assay.record(*words, status=None)["findings"] == []
