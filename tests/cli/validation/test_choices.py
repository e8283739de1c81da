"""A user's factors are judged by their residuals, and a dropout by the mask that it shows."""

import numpy as np
import pytest
from assay import Error, check, compile

MATRIX = "dim M = 1..12\ndim N = 1..12\ninput a: f32[M, N]\n"
SQUARE = "dim N = 1..12\ninput a: f32[N, N] symmetric dominant\n"
random = np.random.default_rng(0)


def checked(head, body, kernel, **options):
    names = body.splitlines()[-1].split(" = ")[0].split(", ")
    text = "\n".join([head + body, *(f"output {name}" for name in names)])
    return check(text, kernel, arrays="numpy", **options)


def lu(a):
    u, order = a.astype(np.float64), np.arange(len(a))
    for k in range(min(a.shape)):
        best = k + abs(u[k:, k]).argmax()
        u[[k, best]], order[[k, best]] = u[[best, k]], order[[best, k]]
        u[k + 1 :, k] /= u[k, k] or 1
        u[k + 1 :, k + 1 :] -= np.outer(u[k + 1 :, k], u[k, k + 1 :])
    rank = min(a.shape)
    parts = (
        np.eye(len(a))[order],
        np.tril(u, -1)[:, :rank] + np.eye(len(a), rank),
        np.triu(u)[:rank],
    )
    return tuple(each.astype(np.float32) for each in parts)


def by_index(a):
    p, lower, upper = lu(a)
    return p.argmax(1), lower, upper


KERNELS = {
    "l = cholesky(a)": (SQUARE, lambda a: (np.linalg.cholesky(a),)),
    "u = transpose(cholesky(a))": (SQUARE, lambda a: (np.linalg.cholesky(a).T,)),
    "w, v = eigh(a)": (SQUARE, lambda a: tuple(np.linalg.eigh(a))),
    "w = eigh(a)": (SQUARE, lambda a: (np.linalg.eigvalsh(a),)),
    "x = solve(a, promote(iota(a, 0) == iota(a, 1), a))": (SQUARE, lambda a: (np.linalg.inv(a),)),
    "x = triangular_solve(a, a * a, upper=true)": (
        SQUARE,
        lambda a: (np.linalg.solve(np.triu(a), a * a),),
    ),
    "q, r = qr(a)": (MATRIX, lambda a: tuple(np.linalg.qr(a))),
    "u, s, v = svd(a)": (MATRIX, lambda a: tuple(np.linalg.svd(a, full_matrices=False))),
    "s = svd(a)[1]": (MATRIX, lambda a: (np.linalg.svdvals(a),)),
    "p, l, u = lu(a)": (MATRIX, lu),
    "p, l, u = argmax(lu(a), axis=1), lu(a)[1], lu(a)[2]": (MATRIX, by_index),
}


@pytest.mark.parametrize("body", KERNELS)
def test_factors(body):
    head, kernel = KERNELS[body]
    result = checked(head, body, kernel, cases=60)
    assert result.verdict == "pass", result

    def off(a):
        *rest, last = kernel(a)
        return *rest, last * np.float32(1.001)

    assert checked(head, body, off, cases=60).verdict == "fail"


def test_what_lies_outside_the_triangles_counts_too():
    def kernel(a):
        p, lower, upper = lu(a)
        return p, lower + np.triu(lower * 0 + 1, 1), upper

    assert "l[0, 1] is 1" in checked(MATRIX, "p, l, u = lu(a)", kernel).findings[0].message


def test_a_value_made_of_the_factors_is_judged_on_the_kernels_own():
    body = "f = cholesky(a)\nl, d = f, sum(log(diagonal(f)))"

    def kernel(a, scale=1):
        lower = np.linalg.cholesky(a)
        return lower, np.log(lower.diagonal()).sum() * scale

    assert checked(SQUARE, body, kernel, cases=60).verdict == "pass"
    assert checked(SQUARE, body, lambda a: kernel(a, 2), cases=60).verdict == "fail"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("r = qr(a)[1]", "all the results must be outputs"),
        ("l = 2 * cholesky(a)", "all the results must be outputs"),
        ("l = cholesky(matmul(a, a))", "no room for the rounding of a matmul"),
        ("y = softmax(dropout(a, 0.5))", "no output shows the mask"),
    ],
)
def test_a_choice_that_cannot_be_read_is_an_error(body, cause):
    with pytest.raises(Error, match=cause):
        checked(SQUARE, body, lambda a: a)


ROWS = "dim M = 1..64\ndim N = 1..256\ninput x: f32[M, N]\ninput dy: f32[M, N]\n"
BOTH_PASSES = "z = dropout(x, 0.2) + 1\ny, dx = z, vjp(z, dy, wrt=x)"


def drawn(shape, p=0.2):
    return random.random(shape) >= p


def whole_vectors(n):
    return np.arange(n) < (n // 4 * 4 if n > 128 else n)


def passes(x, dy, mask, again=None, scale=1 / 0.8):
    return x * mask * np.float32(scale) + 1, dy * (mask if again is None else again) * np.float32(
        scale
    )


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (lambda x, dy: passes(x, dy, drawn(x.shape)), None),
        (lambda x, dy: passes(x, dy, drawn(x.shape), scale=1), "but should be"),
        (lambda x, dy: passes(x, dy, drawn(x.shape), drawn(x.shape)), "not come of one mask"),
        (lambda x, dy: passes(x, dy, drawn(x.shape, 0.25)), "should drop 20%"),
        (lambda x, dy: passes(x, dy, drawn(x.shape, 0)), "dropout: "),
        (lambda x, dy: passes(x, dy, drawn(x.shape, 0.8)), "should drop 20%"),
        (lambda x, dy: passes(x, dy, np.resize(drawn(1024), x.shape)), "repeats itself after 1024"),
        (lambda x, dy: passes(x, dy, drawn(x.shape) & whole_vectors(x.shape[1])), "of axis 1"),
    ],
)
def test_dropout(kernel, cause):
    result = checked(ROWS, BOTH_PASSES, kernel)
    assert result.verdict == ("fail" if cause else "pass"), result
    assert not cause or cause in result.findings[0].message


def test_a_mask_that_is_an_output_serves_any_result():
    body = "d, kept = dropout(x, 0.2)\ny, mask = softmax(d) + dy, kept"

    def kernel(x, dy, honest=True):
        mask = drawn(x.shape)
        weights = np.exp((d := x.astype("f8") * mask / 0.8) - d.max(1, keepdims=True))
        y = (weights / weights.sum(1, keepdims=True) + dy).astype("f4")
        return y, mask if honest else drawn(x.shape)

    assert checked(ROWS, body, kernel, cases=60).verdict == "pass"
    assert checked(ROWS, body, lambda x, dy: kernel(x, dy, False), cases=60).verdict == "fail"


def test_too_few_elements_cannot_show_a_rate():
    result = checked("input x: f32[8]\n", "y = dropout(x, 0.2)", lambda x: x / np.float32(0.8))
    assert result.verdict == "inconclusive"


def test_assays_own_kernels_need_a_key():
    with pytest.raises(Error, match="need an 'rng_key'"):
        compile("input x: f32[8]\ny = dropout(x, 0.2)\noutput y")(np.ones(8, np.float32))


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda n: (drawn(n), drawn(n)), None),
        (lambda n: [drawn(n)] * 2, "an earlier one"),
        (lambda n: (drawn(n), drawn(n, np.resize([0.1, 0.3], n))), "in lane"),
    ],
)
def test_masks_are_independent_and_even(draw, cause):
    head = "dim N = 1..30000\ninput x: f32[N] in 1..2\ninput z: f32[N] in 1..2\n"

    def kernel(x, z):
        return tuple(
            v * mask * np.float32(1.25) for v, mask in zip((x, z), draw(len(x)), strict=True)
        )

    result = checked(head, "y, w = dropout(x, 0.2), dropout(z, 0.2)", kernel)
    assert result.verdict == ("fail" if cause else "pass"), result
    assert not cause or cause in result.findings[0].message


@pytest.mark.parametrize(
    ("solve", "verdict"),
    [
        (np.linalg.solve, "pass"),
        (lambda a, b: -np.linalg.solve(a, b), "fail"),
        (lambda a, b: np.linalg.solve(a.T, b), "fail"),
        (lambda a, b: b / np.diag(a)[:, None], "fail"),
    ],
)
def test_a_narrow_result_is_rounded_once(solve, verdict):
    head = "dim N = 16..32\ninput a: f16[N, N] dominant\ninput b: f16[N, 2]\n"

    def kernel(a, b):
        return solve(a.astype(np.float32), b.astype(np.float32)).astype(np.float16)

    result = check(head + "x = solve(a, b)\noutput x: f16", kernel, arrays="numpy", cases=60)
    assert result.verdict == verdict, result
    assert verdict == "pass" or "A X - B" in result.findings[0].message
