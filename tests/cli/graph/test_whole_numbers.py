"""Integers and indices never pass through a float: in casts, in Python, and in ONNX's models."""

import itertools
import math
import os
from fractions import Fraction

import assay
import numpy as np
import onnx
import pytest
from assay import ops

FULL = os.environ.get("ASSAY_FULL") == "1"
LARGE = 2**24 + 1
HALF = Fraction(1, 2)

CASTS = {
    "broadcast(1000000007, shape=[2]), i64": [10**9 + 7] * 2,
    "where(k > 1, 9007199254740993, -1000000007), i64": [-(10**9) - 7, 2**53 + 1],
    "take(stack(5, 16777217, 1e9 + 7), k), i32": [LARGE, 10**9 + 7],
    "stack(123456789.5, -123456789.5, 1e10, -1e30), i32": [
        123456789,
        -123456789,
        2**31 - 1,
        -(2**31),
    ],
    "stack(pow(2, 64) - 59, -1, remainder(pow(10, 30), 1000000007)), u64": [
        2**64 - 59,
        0,
        10**30 % (10**9 + 7),
    ],
    "stack(round(16777218.5), round(-16777219.5), floor(-50331652 / 3), 0.1 * 30), i64": [
        16777218,
        -16777220,
        -16777218,
        3,
    ],
    "stack(N + 16777215, (N - 100000001) / 3, remainder(1000000007 * N, 16777259)), i64": [
        LARGE,
        -33333333,
        (10**9 + 7) * 2 % 16777259,
    ],
    "stack(N * 200, -N), u8": [255, 0],
}


@pytest.mark.parametrize("backend", ["scalar", "cpu"])
def test_a_number_is_cast_to_an_integer_exactly(backend):
    lines = [f"y{number} = cast({term})\noutput y{number}\n" for number, term in enumerate(CASTS)]
    text = "dim N = 2..3\ninput k: i32[N] in 0..2\n" + "".join(lines).replace("[2]", "[N]")
    got = assay.compile(text, backend=backend)(np.int32([1, 2]))
    assert [each.tolist() for each in got.values()] == list(CASTS.values())


def test_floor_division_of_integers_does_not_overflow():
    k = np.int8([-128, -7, 7, 127])
    got = assay.compile(lambda x: [x // 3, x // -3, 100 // x], backend="scalar")(k)
    np.testing.assert_array_equal(list(got.values()), [k // 3, k // -3, 100 // k])


@pytest.mark.parametrize(
    "factor",
    [lambda n: 2 if n % 8 == 0 else 3, lambda n: {8: 2}.get(n, 3), lambda n: len(range(n)), float],
)
def test_a_size_that_varies_has_no_value_in_python(factor):
    with pytest.raises(assay.Error, match="fix the dims"):
        assay.trace(lambda x: ops.relu(x) * factor(x.shape[0]), ["f32[N]"], dims={"N": (1, 99)})


def outputs_of(folder, body, x, count=1, opset=19):
    names = ", ".join(f"float[?] y{number}" for number in range(count))
    header = f'<ir_version: 9, opset_import: ["" : {opset}]> g (float[{len(x)}] x) => ({names})'
    onnx.save(onnx.parser.parse_model(f"{header} {{ {body} }}"), folder / "m.onnx")
    program = assay.compile(folder / "m.onnx", backend="scalar")
    return [each.tolist() for each in program(np.float32(x)).values()]


# As ONNX's specification has them, over the rationals.
SOURCES = {
    "asymmetric": lambda i, n, m, s: i / s,
    "half_pixel": lambda i, n, m, s: (i + HALF) / s - HALF,
    "pytorch_half_pixel": lambda i, n, m, s: (i + HALF) / s - HALF if m > 1 else 0,
    "half_pixel_symmetric": lambda i, n, m, s: n * HALF * (1 - m / (s * n)) + (i + HALF) / s - HALF,
    "align_corners": lambda i, n, m, s: Fraction(i * (n - 1), max(m - 1, 1)),
}
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda place: math.ceil(place - HALF),
    "round_prefer_ceil": lambda place: math.floor(place + HALF),
}


@pytest.mark.parametrize(("source", "rounding"), list(itertools.product(SOURCES, ROUNDINGS)))
def test_nearest_resize_is_exact_at_boundaries(tmp_path, source, rounding):
    modes = f'coordinate_transformation_mode = "{source}", nearest_mode = "{rounding}"'
    for n in range(2, 41) if FULL else [14, 18]:
        scales = [Fraction(m, n) for m in range(1, 50)]
        given = [f"s{m} = Constant <value_ints = [{m}]> ()" for m in range(1, 50)]
        lines = [f"y{m - 1} = Resize <{modes}> (x, , , s{m})" for m in range(1, 50)]
        for scale in [0.6, 0.7, 1.2, 1.5, 2.5]:
            given.append(f"f{len(lines)} = Constant <value_floats = [{scale}]> ()")
            lines.append(f"y{len(lines)} = Resize <{modes}> (x, , f{len(lines)})")
            scales.append(Fraction(float(np.float32(scale))))
        got = outputs_of(tmp_path, "\n".join(given + lines), range(n), len(lines))
        for ours, scale in zip(got, scales, strict=True):
            m = math.floor(n * scale)
            places = [ROUNDINGS[rounding](SOURCES[source](i, n, m, scale)) for i in range(m)]
            assert ours == np.clip(places, 0, n - 1).tolist(), (n, scale)


def test_resize_of_opset_10_rounds_up_as_it_shrinks(tmp_path):
    body = "s = Constant <value = float[1] {0.6}> () y0 = Resize (x, s)"
    assert outputs_of(tmp_path, body, [1, 2, 3, 4], opset=10) == [[1, 3]]


def test_a_model_rounds_a_float_before_it_makes_an_index_of_it(tmp_path):
    body = """zero = Constant <value_float = 0.0> () one = Constant <value_float = 1.0> ()
        n = Constant <value_float = 100.0> () tenth = Constant <value_float = 0.1> ()
        i = Range (zero, n, one) share = Div (i, n) place = Mul (share, n) y0 = Floor (place)
        q = Div (x, tenth) y1 = Floor (q) k = Cast <to = 7> (q) y2 = Cast <to = 1> (k)"""
    i, x = np.arange(100, dtype=np.float32), np.float32([1, 2, 3])
    places, quotients = np.floor(i / 100 * 100).tolist(), np.floor(x / np.float32(0.1)).tolist()
    assert places != i.tolist() and quotients == [10, 20, 30]
    assert outputs_of(tmp_path, body, x, 3) == [places, quotients, quotients]
