"""Work on frozen weights is done once, and other arrays are read at each call."""

import assay
import numpy as np
import pytest
from safetensors.numpy import save_file

GRAPH = """dim M = 0..70
input x: f32[M, 200] in -4..4
input q: i8[200, 90]
input scale: f32[90] in 0..2
input w: f16[50, 90] in -4..4
h = relu(matmul(x, q * scale))
y = matmul(h, transpose(w))
output y
"""


def weights():
    random = np.random.default_rng(0)
    return {
        "q": random.integers(-3, 4, (200, 90)).astype(np.int8),
        "scale": random.integers(1, 3, 90).astype(np.float32),
        "w": random.integers(-3, 4, (50, 90)).astype(np.float16),
    }


def expected(x, q, scale, w):
    return np.maximum(x @ (q * scale), 0) @ w.T.astype(np.float32)


def rows(count):
    return np.random.default_rng(count).integers(-3, 4, (count, 200)).astype(np.float32)


@pytest.mark.parametrize("backend", ["cpu", "scalar"])
@pytest.mark.parametrize("source", ["arrays", "file"])
def test_one_preparation_serves_every_size(tmp_path, source, backend):
    given = weights()
    save_file(given, tmp_path / "w.safetensors")
    held = {"weights": given, "freeze": True}
    held = held if source == "arrays" else {"weights": tmp_path / "w.safetensors"}
    program = assay.compile(GRAPH, backend=backend, cases=6, **held)
    for count in (0, 7, 1, 70, 7):
        assert np.array_equal(program(x=rows(count))["y"], expected(rows(count), **given))
    with pytest.raises(assay.Error, match="'q' is a frozen weight"):
        program(x=rows(1), q=given["q"])


@pytest.mark.parametrize("freeze", [False, True])
def test_only_what_is_not_frozen_is_read_again(freeze):
    given = weights()
    program = assay.compile(GRAPH, backend="cpu", weights=given, freeze=freeze, cases=6)
    before = expected(rows(9), **given)
    given["q"][:] = 1
    given["w"][:] = 2
    after = expected(rows(9), **given)
    assert np.array_equal(program(x=rows(9))["y"], before if freeze else after)


def test_an_input_that_is_overwritten_or_has_a_dim_is_not_frozen():
    text = (
        "dim N = 1..4\ninput s: f32[3]\ninput t: f32[N]\ny = exp(s) + sum(exp(t))\noutput y into s"
    )
    state = {"s": np.zeros(3, np.float32), "t": np.zeros(2, np.float32)}
    program = assay.compile(text, backend="cpu", weights=state, freeze=True, cases=4)
    state["s"][:], state["t"][:] = -200, -200
    assert program()["y"].tolist() == [0, 0, 0]


def test_the_least_sizes_need_not_have_a_meaning():
    text = "dim L = 1..40\ninput x: f32[1, 2, L]\ninput w: f32[4, 2, 9]\ny = conv1d(x, w)\noutput y"
    program = assay.compile(text, weights={"w": np.ones((4, 2, 9), np.float32)}, freeze=True)
    assert program(x=np.ones((1, 2, 10), np.float32))["y"].tolist() == [[[18, 18]] * 4]


def test_a_constant_output_is_made_at_every_call():
    text = "input w: f32[4]\ninput x: f32[4]\nc = w * 2\ny = c + x\noutput c\noutput y"
    program = assay.compile(text, weights={"w": np.ones(4, np.float32)}, freeze=True, cases=4)
    for _ in range(3):
        results = program(x=np.ones(4, np.float32))
        assert (results["c"].tolist(), results["y"].tolist()) == ([2] * 4, [3] * 4)
        results["c"][:] = 0


def test_a_frozen_weight_is_held_to_its_range():
    given = weights() | {"scale": np.full(90, 3, np.float32)}
    with pytest.raises(assay.Error, match="scale"):
        assay.compile(GRAPH, backend="cpu", weights=given, freeze=True, cases=6)
