"""Quantised products, on the processor's integer dot products."""

import assay as api
import gguf
import numpy as np
import pytest

BLOCKS = "cpu.matmul.blocks"
KINDS = {"q4_0": gguf.GGMLQuantizationType.Q4_0, "q8_0": gguf.GGMLQuantizationType.Q8_0}


def rules(result):
    return [step.rule for step in result.record.steps]


@pytest.mark.parametrize(("freeze", "tokens"), [(True, 1), (True, 5), (False, 5)])
@pytest.mark.parametrize("name", KINDS)
def test_a_dot_is_the_product_of_what_gguf_stores(name, freeze, tokens):
    random = np.random.default_rng(0)
    x, w = (random.normal(size=(rows, 96)).astype(np.float32) for rows in (tokens, 37))
    blocks = gguf.quantize(w, KINDS[name])
    dot = getattr(api.ops, f"{name}_dot")
    program = api.compile(lambda x: dot(x, blocks), backend="cpu", fallback=False, freeze=freeze)
    rounded = gguf.dequantize(gguf.quantize(x, KINDS["q8_0"]), KINDS["q8_0"])
    expected = rounded @ gguf.dequantize(blocks, KINDS[name]).T
    np.testing.assert_allclose(program(x)["y"], expected, atol=2e-5)
    assert rules(program.evidence)[-1] == BLOCKS


@pytest.mark.parametrize("target", [None, "portable"])
@pytest.mark.parametrize(("right", "value"), [("i8", -128), ("u8", 255), ("i4", -8), ("u4", 15)])
def test_the_greatest_products_neither_wrap_nor_saturate(right, value, target):
    text = f"""input a: i8[2, 256]
input wide: i16[3, 256]
input s: f32[2, 2]
input t: f32[3, 2]
y = block_matmul(a, s, cast(wide, to={right}), t)
output y
"""
    program = api.compile(text, backend="cpu", target=target, cases=3)
    a = np.array([[-128], [127]], np.int8).repeat(256, 1)
    ones = np.ones((3, 2), np.float32)
    y = program(a=a, wide=np.full((3, 256), value, np.int16), s=ones[:2], t=ones)["y"]
    assert y.tolist() == [[-128 * 256 * value] * 3, [127 * 256 * value] * 3]
    assert rules(program.evidence)[-1] == BLOCKS


@pytest.mark.parametrize(
    ("left", "depth", "summand", "fuses"),
    [
        ("i8", 20, "p * s - z * s", True),
        ("i4", 24, "relu(p * z) + s", True),
        ("u8", 32, "p * s", False),
        ("i8", 30, "p * s", False),
    ],
)
def test_any_function_of_a_blocks_product_is_fused(left, depth, summand, fuses):
    text = f"""dim M = 0..9
dim N = 0..70
dim B = 0..5
input a: {left}[B, {depth}, M]
input b: u4[B, {depth}, N]
input s: f32[B, M, 1]
input z: f16[B, 1, N]
p = matmul(cast(transpose(a), to=i32), cast(b, to=i32))
y = tanh(sum({summand}, axis=0) / 1000)
output y
"""
    result = api.check(text, backend="cpu", fallback=False, cases=12)
    assert result, result
    assert (rules(result) == [BLOCKS]) == fuses


@pytest.mark.parametrize(
    "left", ["A", "reshape(cast(flatten(a), to=i32), shape=[3, 2, 8])"], ids=["stored", "view"]
)
def test_an_operand_that_is_stored_wide_is_multiplied_wide(left):
    text = f"""input a: i8[3, 2, 8]
input b: i8[2, 8, 5]
input s: f32[2, 3, 1]
A = cast(a, to=i32)
y = sum(matmul(transpose({left}, perm=[1, 0, 2]), cast(b, to=i32)) * s, axis=0)
z = sort(A)
output y
output z
"""
    result = api.check(text, backend="cpu", fallback=False, cases=8)
    assert result and BLOCKS not in rules(result), result
