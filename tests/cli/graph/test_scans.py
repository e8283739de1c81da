"""Scans with a body: their values beside loops in NumPy, their derivatives, and their bound."""

import numpy as np
import onnx
import pytest
from assay import Error, check, compile
from onnx import helper
from onnx.reference import ReferenceEvaluator
from test_exec import FULL

random = np.random.default_rng(0)


def run(body, **arrays):
    lines = [f"input {name}: f64{list(array.shape)}" for name, array in arrays.items()]
    names = body.splitlines()[-1].split(" = ")[0].split(", ")
    results = compile("\n".join([*lines, body, *(f"output {name}" for name in names)]))(**arrays)
    return [results[name] for name in names]


def looped(step, state, *sequences):
    outputs = []
    for slices in zip(*sequences, strict=True):
        state, output = step(state, *slices)
        outputs.append(output)
    return np.stack(outputs), state


def agree(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-10)


def test_a_def_is_the_step():
    x, w = random.normal(size=(2, 6, 3)), random.normal(size=(3, 3))
    body = "def step(h, n, x, w) = tanh(matmul(h, w) + x), n + 1, sum(h * x, axis=1) * n\n"
    body += "h, n, y = scan(step, [broadcast(0, shape=[2, 3]), cast(0, to=i32)], x, 1, true, w=w)"
    steps = x.swapaxes(0, 1)[::-1]
    y, h = looped(
        lambda h, x, n: (np.tanh(h @ w + x), (h * x).sum(1) * n), 0 * x[:, 0], steps, range(6)
    )
    agree(run(body, x=x, w=w), [h, 6, y[::-1].T])


def test_a_body_may_take_several_lines():
    x = random.normal(size=5)
    body = "h = scan_state(1)\nt = scan_slice(x)\nnext = h * t\nlast, y = scan_results(h, t, next)"
    agree(run(body, x=x), [x.prod(), x.cumprod()])


def test_running_values():
    x = np.round(random.normal(size=(3, 9)))
    agree(run("y = cumprod(x + 0.5, axis=0)", x=x), [(x + 0.5).cumprod(0)])
    agree(run("y = logcumsumexp(x)", x=x), [np.logaddexp.accumulate(x, 1)])
    for name, best in [
        ("cummax(x)", np.maximum.accumulate(x, 1)),
        ("cummin(x)", np.minimum.accumulate(x, 1)),
    ]:
        agree(
            run(f"y, k = {name}", x=x), [best, np.maximum.accumulate((x == best) * np.arange(9), 1)]
        )
    expected, _ = looped(lambda h, a, b: (a * h + b,) * 2, 2, x.T, x.T + 1)
    agree(run("y = linear_scan(x, x + 1, state=2)", x=x), [expected.T])


def test_mambas_scan_at_8192_steps():
    u, B, C = (random.normal(size=(1, rows, 8192)) for rows in (3, 4, 4))
    delta, A, D = random.random((1, 3, 8192)), -random.random((3, 4)), random.normal(size=3)

    def step(h, u, delta, B, C):
        h = np.exp(delta[:, None] * A) * h + np.outer(delta * u, B)
        return h, h @ C + D * u

    y, h = looped(step, 0, u[0].T, delta[0].T, B[0].T, C[0].T)
    got = run("y, h = selective_scan(u, delta, A, B, C, D)", u=u, delta=delta, A=A, B=B, C=C, D=D)
    agree(got, [y.T[None], h[None]])


@pytest.mark.parametrize(
    ("call", "update"),
    [
        pytest.param(
            "gated_linear_attention(q, k, v, g)",
            lambda S, k, v, g, b: np.exp(g)[:, None] * S + np.outer(k, v),
            marks=FULL,
        ),
        pytest.param(
            "delta_rule(q, k, v, b)",
            lambda S, k, v, g, b: S + b * np.outer(k, v - k @ S),
            marks=FULL,
        ),
        (
            "gated_delta_rule(q, k, v, sum(g, axis=3), b)",
            lambda S, k, v, g, b: (T := np.exp(g.sum()) * S) + b * np.outer(k, v - k @ T),
        ),
    ],
)
def test_linear_attention_at_8192_steps(call, update):
    q, k, g, v = (random.normal(size=(1, 8192, 1, width)) for width in (4, 4, 4, 3))
    k, g, b = (
        k / np.linalg.norm(k, axis=3, keepdims=True),
        -abs(g) / 50,
        random.random((1, 8192, 1)),
    )

    def step(S, q, *rest):
        return (S := update(S, *rest)), q @ S / 2

    y, S = looped(step, np.zeros((4, 3)), *(each[0, :, 0] for each in (q, k, v, g, b)))
    agree(run(f"y, S = {call}", q=q, k=k, v=v, g=g, b=b), [y[None, :, None], S[None, None]])


def test_derivatives_agree_with_differences():
    given = {"h": (2,), "x": (5, 2), "w": (2, 2)}
    given = {name: random.normal(size=shape) for name, shape in given.items()}
    moves = {f"t{name}": random.normal(size=value.shape) for name, value in given.items()}
    # The body reads both w and a value made of it, and h both as a state and from outside.
    loss = "v = sin(w)\ndef step(s, x) = tanh(matmul(s, w) + matmul(x, v)) * h, s * x\n"
    loss += "last, y = scan(step, h, x)\nloss = sum(last) + sum(y * y)\n"
    slope = loss + "dh, dx, dw = grad(loss, wrt=[h, x, w])\n"
    slope += "back = sum(dh * th) + sum(dx * tx) + sum(dw * tw)\n"

    def difference(body, name):
        ends = [
            {key: value + e * moves[f"t{key}"] for key, value in given.items()}
            for e in (1e-6, -1e-6)
        ]
        high, low = (run(f"{body}z = {name}", **end, **moves)[0] for end in ends)
        return (high - low) / 2e-6

    def along(name):
        return f"jvp({name}, th, tx, tw, wrt=[h, x, w])"

    got = run(f"{slope}a, b, c = back, {along('loss')}, {along('back')}", **given, **moves)
    expected = [difference(loss, "loss")] * 2 + [difference(slope, "back")]
    np.testing.assert_allclose(got, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = scan(relu, 0, x)", "the step must be a def"),
        (
            "def f(h, t) = h + x\ny = scan(f, 0, x)",
            r"starts as f32\[\], but a step makes it f64\[3\]",
        ),
        ("def f(h, t) = h + sum(cumprod(x * t))\ny = scan(f, 0, x)", "in the body of another"),
        ("def f(h, s, t) = h + s\ny = scan(f, 0, [x, arange(4)])", "have 3 and 4 steps"),
        ("y = scan_state(x)", "only inside a scan"),
    ],
)
def test_mistakes_are_named(body, cause):
    with pytest.raises(Error, match=cause):
        run(body, x=np.ones(3))


def doubling(a, b):
    """Hillis and Steele's scan over the whole length."""
    a, b, gap = a.copy(), b.copy(), 1
    while gap < len(a):
        a[gap:], b[gap:], gap = a[gap:] * a[:-gap], a[gap:] * b[:-gap] + b[gap:], 2 * gap
    return b


def in_logarithms(g, b, chunk=256):
    h, parts = np.float32(0), []
    for first in range(0, len(g), chunk):
        sums = np.cumsum(g[first : first + chunk])
        weights = np.tril(np.exp(np.minimum(sums[:, None] - sums, 0)))
        parts.append(weights @ b[first : first + chunk] + np.exp(sums) * h)
        h = parts[-1][-1]
    return np.concatenate(parts)


def in_halves(a, b):
    return looped(lambda h, a, b: (np.float32(np.float16(a * h + b)),) * 2, np.float32(0), a, b)[0]


@pytest.mark.parametrize(
    ("kernel", "verdict"),
    [
        (lambda g, b: doubling(np.exp(g), b), "pass"),
        (in_logarithms, "pass"),
        (lambda g, b: in_halves(np.exp(g), b), "fail"),
        (lambda g, b: doubling(np.exp(g * np.float32(1.01)), b), "fail"),
    ],
)
def test_the_bound_admits_regrouping_and_little_else(kernel, verdict):
    text = "dim T = 1..2000\ninput g: f32[T] in -30..0\ninput b: f32[T]\n"
    text += "y = linear_scan(exp(g), b)\noutput y"
    assert check(text, kernel, arrays="numpy", cases=60).verdict == verdict


def test_a_state_that_is_used_twice_keeps_a_tight_bound():
    """In intervals, the error of h + (x - h)/2 would grow by half at each step."""
    text = "input x: f32[400]\ndef step(h, x) = h + (x - h) / 2\ny = scan(step, 0, x)\noutput y"

    def kernel(x, error=1):
        return doubling(np.full_like(x, 0.5), x / 2)[-1] * np.float32(error)

    assert check(text, kernel, arrays="numpy", cases=30).verdict == "pass"
    assert check(text, lambda x: kernel(x, 1.001), arrays="numpy", cases=30).verdict == "fail"


def test_onnxs_scan(assay):
    def port(name, *shape):
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    nodes = [
        helper.make_node(*each)
        for each in [
            ("Mul", ["h", "w"], ["p"]),
            ("Add", ["p", "t"], ["next"]),
            ("Neg", ["next"], ["out"]),
        ]
    ]
    body = helper.make_graph(
        nodes, "body", [port("h", 2), port("t", 2)], [port("next", 2), port("out", 2)]
    )
    w = onnx.numpy_helper.from_array(np.float32([0.5, -0.25]), "w")
    x, start = random.normal(size=(5, 2)).astype(np.float32), np.float32([1, 2])

    def saved(shape, result, **attributes):
        node = helper.make_node(
            "Scan", ["start", "x"], ["last", "y"], body=body, num_scan_inputs=1, **attributes
        )
        graph = helper.make_graph(
            [node],
            "g",
            [port("start", 2), port("x", *shape)],
            [port("last", 2), port("y", *result)],
            [w],
        )
        onnx.save(model := helper.make_model(graph), assay.folder / "m.onnx")
        return model

    last, y = ReferenceEvaluator(saved((5, 2), (5, 2))).run(None, {"start": start, "x": x})
    got = assay.run("m.onnx", start=start, x=x)
    np.testing.assert_allclose(np.vstack([got["y"], got["last"]]), np.vstack([y, last]), rtol=1e-5)
    saved(
        (2, "T"),
        ("T", 2),
        scan_input_axes=[-1],
        scan_input_directions=[1],
        scan_output_directions=[1],
    )
    got = assay.run("m.onnx", start=start, x=x[::-1].T)
    np.testing.assert_allclose(got["y"], y[::-1], rtol=1e-5)


def test_an_exact_infinity_leaves_a_state_its_bound():
    text = "dim T = 1..40\ninput x: f32[T, 8] in -30..30 with -inf\n"
    text += "y = logcumsumexp(x, 0)\noutput y"

    def wrong(x):
        y = np.logaddexp.accumulate(x)
        return y + np.float32(x[0] == -np.inf)

    assert check(text, lambda x: np.logaddexp.accumulate(x), arrays="numpy").verdict == "pass"
    assert check(text, wrong, arrays="numpy").verdict == "fail"


def test_some_state_lasts_through_two_chunks():
    text = "dim T = 1..1024\ninput a: f32[T] in 0..1\ninput b: f32[T] in -4..4\n"

    def forgetful(a, b):
        starts = range(0, len(a), 256)
        return np.concatenate(
            [
                doubling(a[max(at - 256, 0) : at + 256], b[max(at - 256, 0) : at + 256])[
                    min(at, 256) :
                ]
                for at in starts
            ]
        )

    assert (
        check(text + "y = linear_scan(a, b)\noutput y", forgetful, arrays="numpy").verdict == "fail"
    )


@pytest.mark.parametrize(("permission", "verdict"), [("", "fail"), ("allow tf32", "pass")])
def test_an_outer_product_may_run_on_tensor_cores(permission, verdict):
    lines = [f"input {name}: f32[1, 1, 1, 4] in -4..0" for name in "qkvg"]
    lines += ["y, last = gated_linear_attention(q, k, v, g)", "output last", permission]

    def kernel(q, k, v, g):
        cut = (k.view(np.uint32) & 0xFFFFE000).view(np.float32)
        return cut[:, 0, :, :, None] * v[:, 0, :, None, :]

    assert check("\n".join(lines), kernel, arrays="numpy").verdict == verdict


@pytest.mark.parametrize(("error", "verdict"), [(0, "pass"), (2**-12, "fail")])
def test_an_operand_of_a_chunks_product_may_underflow(error, verdict):
    lines = [f"input {name}: f16[1, 2, 1, 4] in -4..4" for name in "qkv"]
    lines += ["input g: f32[1, 2, 1, 4] in -20..0"]
    lines += ["y, last = gated_linear_attention(q, k, v, g)", "output last"]

    def kernel(q, k, v, g):
        decayed = np.stack([k[0, 0, 0] * np.exp(g[0, 1, 0]), k[0, 1, 0]]).astype(np.float16)
        return (decayed.T @ v[0, :, 0].astype(np.float32) + np.float32(error))[None, None]

    assert check("\n".join(lines), kernel, arrays="numpy").verdict == verdict
