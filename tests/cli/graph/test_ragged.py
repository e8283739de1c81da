"""Ragged batches and paged caches, beside a loop over the sequences in NumPy."""

import numpy as np
import pytest
from assay import check, compile

random = np.random.default_rng(0)
OPTIONS = [{}, {"window": 3}, {"softcap": 1.5, "scale": 0.7}]
both = pytest.mark.parametrize("backend", ["scalar", "cpu"])


def run(call, options, backend, **arrays):
    lines = [
        f"input {name}: {array.dtype.kind}{8 * array.itemsize}{list(array.shape)}"
        for name, array in arrays.items()
    ]
    named = "".join(f", {key}={str(value).lower()}" for key, value in options.items())
    text = "\n".join([*lines, f"y = {call[:-1]}{named})", "output y"])
    return compile(text, backend=backend, fallback=False)(**arrays)["y"]


def attend(q, k, v, causal=False, window=np.inf, softcap=None, scale=None):
    """One sequence: q [T, H, D], and k and v [S, G, D]."""
    k, v = (each.repeat(q.shape[1] // k.shape[1], 1) for each in (k, v))
    scores = np.einsum("thd,shd->hts", q, k) * (scale or q.shape[2] ** -0.5)
    scores = softcap * np.tanh(scores / softcap) if softcap else scores
    back = np.arange(len(q))[:, None] + len(k) - len(q) - np.arange(len(k))
    weights = np.exp(scores) * (abs(back) < window) * ((back >= 0) | (not causal))
    return np.einsum("hts,shd->thd", weights / np.maximum(weights.sum(2, keepdims=True), 1e-99), v)


@both
@pytest.mark.parametrize("options", [*OPTIONS, {"causal": True}, {"causal": True, "window": 2}])
def test_varlen_attention(options, backend):
    q, k, v = (random.normal(size=shape) for shape in [(9, 4, 5), (12, 2, 5), (12, 2, 5)])
    cq, ck = np.int32([0, 3, 3, 7, 9]), np.int32([0, 6, 7, 9, 12])
    parts = zip(np.split(q, cq[1:-1]), np.split(k, ck[1:-1]), np.split(v, ck[1:-1]), strict=True)
    expected = np.concatenate([attend(*each, **options) for each in parts])
    got = run("varlen_attention(q, k, v, cq, ck)", options, backend, q=q, k=k, v=v, cq=cq, ck=ck)
    np.testing.assert_allclose(got, expected, atol=1e-12)


@both
@pytest.mark.parametrize("options", [*OPTIONS, {"window": 2, "causal": "bottom_right"}])
def test_attention_has_a_window_and_a_cap(options, backend):
    q, k, v = (random.normal(size=(4, length, 5)) for length in (6, 6, 6))
    expected = attend(*(each.swapaxes(0, 1) for each in (q, k, v)), **options).swapaxes(0, 1)
    np.testing.assert_allclose(run("attention(q, k, v)", options, backend, q=q, k=k, v=v), expected)


@both
@pytest.mark.parametrize("options", OPTIONS)
def test_paged_attention_reads_no_unused_slot(options, backend):
    table, lengths = np.int32([[5, 0, 2], [3, 99, -1], [1, 4, 77]]), np.int32([10, 1, 8])
    k, v = np.full((2, 6, 4, 2, 5), np.nan)
    held = [random.normal(size=(2, length, 2, 5)) for length in lengths]
    for pages, (keys, values) in zip(table, held, strict=True):
        places = pages[np.arange(len(keys)) // 4], np.arange(len(keys)) % 4
        k[places], v[places] = keys, values
    given = {"k": k, "v": v, "t": table, "n": lengths}
    for call, counts in [
        ("paged_attention(q, k, v, t, n)", [1, 1, 1]),
        ("paged_varlen_attention(q, k, v, t, n, c)", [4, 0, 2]),
    ]:
        c = np.int32([0, *np.cumsum(counts)])
        q = random.normal(size=(c[-1], 4, 5))
        parts = zip(np.split(q, c[1:-1]), held, strict=True)
        expected = np.concatenate(
            [attend(own, *rest, causal=True, **options) for own, rest in parts]
        )
        np.testing.assert_allclose(run(call, options, backend, q=q, c=c, **given), expected)
    unused = run("unused_slots(k, t, n)", {}, backend, **given)
    np.testing.assert_array_equal(unused, np.isnan(k[:, :, :1, :1]))
    assert run("unused_pages(t, n, 4)", {}, backend, **given).sum(1).tolist() == [0, 2, 1]


@both
def test_grouped_matmul(backend):
    x, w, c = random.normal(size=(7, 3)), random.normal(size=(4, 3, 2)), np.int32([0, 0, 4, 4, 7])
    expected = np.concatenate([x[:4] @ w[1], x[4:] @ w[3]])
    np.testing.assert_allclose(run("grouped_matmul(x, w, c)", {}, backend, x=x, w=w, c=c), expected)
    assert run("sequence_ids(c, 7)", {}, backend, c=c).tolist() == [1, 1, 1, 1, 3, 3, 3]
    assert run("sequence_positions(c, 7)", {}, backend, c=c).tolist() == [0, 1, 2, 3, 0, 1, 2]


@pytest.mark.parametrize("values", ["take(v, [0])", "where(v < 9, take(v, [0]), 0)"])
@pytest.mark.parametrize(("bits", "verdict"), [(11, "pass"), (6, "fail")])
def test_weights_may_be_rounded_to_the_type_of_gathered_values(values, bits, verdict):
    lines = [f"input {name}: f16[1, 5, 16] in -4..4" for name in "qkv"]
    text = "\n".join([*lines, f"y = attention(q, k, {values})", "output y"])

    def kernel(q, k, v):
        scores = q.astype(np.float32) @ k.astype(np.float32).mT / 4
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        mantissa, exponent = np.frexp(weights)
        rounded = np.ldexp(np.round(mantissa * 2**bits), exponent - bits)
        return (rounded @ v / weights.sum(-1, keepdims=True)).astype(np.float16)

    assert check(text, kernel, arrays="numpy").verdict == verdict
