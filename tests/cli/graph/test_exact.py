"""The exact domains, held against FLINT and Python's own integers."""

import json
import math
import os
import random
import re
from fractions import Fraction

import flint
import numpy as np
import pytest
from flint_padic import Padics

FULL = os.environ.get("ASSAY_FULL") == "1"
BACKENDS = ["scalar", "cpu"] if FULL else ["scalar"]
PRIME = 2**63 - 25
each = pytest.mark.parametrize


def table(shape, draw):
    return np.array([draw() for _ in range(math.prod(shape))], object).reshape(shape)


def mapped(function, *arrays):
    return np.frompyfunc(function, len(arrays), 1)(*arrays)


def command(assay, domain, calls, **inputs):
    """Each input is in the domain, unless it is a pair of a type and an array."""
    lines, flags = [], []
    for name, given in inputs.items():
        kind, values = given if isinstance(given, tuple) else (domain, given)
        array = np.array(values, object)
        shape = array.shape[: -1 if kind.startswith("gf") else None]
        lines.append(f"input {name}: {kind}{list(shape)}")
        (assay.folder / f"{name}.json").write_text(json.dumps(array.tolist(), default=str))
        flags += ["--input", f"{name}={name}.json"]
    lines += [f"y{i} = {call}\noutput y{i}" for i, call in enumerate(calls)]
    return ["run", assay.graph("\n".join(lines)), "--output", "out", *flags]


def computed(assay, domain, calls, backend="scalar", **inputs):
    """For each call, an array of Python integers, or of the texts of other values."""
    words = command(assay, domain, calls, **inputs)
    files = assay.record(*words, "--backend", backend, "--check")["files"]

    def result(stem):
        if f"{stem}.json" in files:
            return np.array(json.loads((assay.folder / f"{stem}.json").read_text()), object)
        return np.load(assay.folder / f"{stem}.npy").astype(object)

    return [result(f"out/y{i}") for i in range(len(calls))]


def agree(assay, domain, expected, backend="scalar", **inputs):
    results = computed(assay, domain, expected, backend, **inputs)
    for (call, wanted), got in zip(expected.items(), results, strict=True):
        texts = (np.array(mapped(str, np.array(x, object))).tolist() for x in (got, wanted))
        assert next(texts) == next(texts), call


def refusal(assay, domain, call, **inputs):
    return assay.record(*command(assay, domain, [call], **inputs), status=2)["message"]


def entries(matrix):
    return np.array(matrix.tolist(), object)


def ring_results(a, b, c, times, polynomial):
    """What every ring shares. `times` and `polynomial` are FLINT's matrix product and type."""
    whole = (polynomial(list(a[0])) * polynomial(list(c[1]))).coeffs()
    whole = np.array(whole + [0] * (2 * a.shape[1] - len(whole)), object)
    low, high = np.split(whole, 2)
    return {
        "-a * c + 3 * square(a) - c": -a * c + 3 * a * a - c,
        "pow(a, 5) + pow(c, 0)": a**5 + 1,
        "matmul(a, b)": times(a, b),
        'einsum("ik,kj,il->jl", a, b, c)': times(times(a, b).T, c),
        "sum(a, axis=0) + prod(c, axis=0)": a.sum(0) + c.prod(0),
        "cumsum(reverse(a, axis=1), axis=1)": a[:, ::-1].cumsum(1),
        "concat([transpose(a), b], axis=1)": np.hstack([a.T, b]),
        "index_select(a, arange(2) * 2, axis=1)": a[:, [0, 2]],
        "where(a == c, a + 1, c)": np.where(a == c, a + 1, c),
        "polymul(a[0], c[1])": whole[:-1],
        "polymul(a[0], c[1], wrap=cyclic)": low + high,
        "polymul(a[0], c[1], wrap=negacyclic)": low - high,
    }


def with_rows(results):
    row = r"reshape(slice(\1, axis=0, start=\2, stop=\2 + 1), shape=[-1])"
    return {re.sub(r"(\w)\[(\d)\]", row, call): value for call, value in results.items()}


def operands(draw):
    a, b, c = (table(shape, draw) for shape in [(3, 5), (5, 4), (3, 5)])
    c[0, :2] = a[0, :2]
    return a, b, c


def integer_product(a, b):
    return mapped(int, entries(flint.fmpz_mat(a.tolist()) * flint.fmpz_mat(b.tolist())))


@each("backend", BACKENDS)
@each(
    ("domain", "n"),
    [(f"mod<{n}>", n) for n in [2, 251, 2**32, 2**32 + 1, 2**63 - 1]]
    + [(f"zp<{p},{digits}>", p**digits) for p, digits in [(5, 8), (3, 39), (2, 63), (7, 100)]],
)
def test_residues_agree_with_flint(assay, domain, n, backend):
    draw = random.Random(n)
    a, b, c = operands(lambda: draw.choice([n - 1, draw.randrange(n)]))
    expected = with_rows(ring_results(a, b, c, integer_product, flint.fmpz_poly))
    units = mapped(lambda x: x if math.gcd(x, n) == 1 else n - 1, a)
    exponents = table(a.shape, lambda: draw.randrange(-(10**30), 10**30))
    inverses = mapped(lambda x: int(flint.fmpz_mod_ctx(n)(x).inverse()), units)
    expected |= {"inverse(u) + c / u": inverses * (1 + c), f"a - {10**40}": a - 10**40}
    expected["pow(u, e)"] = mapped(lambda x, e: pow(x, e, n), units, exponents)
    expected = {call: value % n for call, value in expected.items()}
    expected["cast(a, int) * 3"] = a * 3
    expected["cast(a, i8)"] = (a + 128) % 256 - 128
    expected[f"cast(e, to={domain})"] = exponents % n
    agree(assay, domain, expected, backend, a=a, b=b, c=c, u=units, e=("int", exponents))


def test_integers_agree_with_flint(assay):
    draw = random.Random(1)
    a, b, c = operands(lambda: draw.randrange(-(2**300), 2**300) >> draw.randrange(280))
    square = flint.fmpz_mat(b[:4].tolist())
    expected = with_rows(ring_results(a, b, c, integer_product, flint.fmpz_poly)) | {
        "a / c": mapped(lambda x, y: math.trunc(Fraction(x, y)), a, c),
        "remainder(a, c)": a % c,
        "sqrt(abs(a)) + log2(abs(c))": mapped(
            lambda x, y: math.isqrt(abs(x)) + y.bit_length() - 1, a, c
        ),
        "max(a, axis=1) - min(c, axis=1) + mean(a, axis=1)": a.max(1) - c.min(1) + a.sum(1) // 5,
        "argmax(a, axis=1) + 10 * argmin(a, axis=1)": a.argmax(1) + 10 * a.argmin(1),
        "sort(a, axis=1)": np.sort(a, 1),
        "a + pow(2, 200)": a + 2**200,
        "cast(a, u64)": a % 2**64,
        "det(slice(b, axis=0, stop=4))": square.det(),
        "rank(matmul(transpose(a), a))": flint.fmpz_mat((a.T @ a).tolist()).rank(),
    }
    agree(assay, "int", expected, a=a, b=b, c=c)


def test_rationals_agree_with_flint(assay):
    draw = random.Random(2)
    a, b, c = operands(lambda: flint.fmpq(draw.randrange(-(2**70), 2**70), draw.randrange(1, 999)))

    def times(x, y):
        return entries(flint.fmpq_mat(x.tolist()) * flint.fmpq_mat(y.tolist()))

    expected = with_rows(ring_results(a, b, c, times, flint.fmpq_poly)) | {
        "a / c + 1/3 + 0.1": a / c + flint.fmpq(13, 30),
        "pow(a, -3) + mean(c)": 1 / a**3 + c.sum() / 15,
        "floor(a) + ceil(c)": mapped(lambda x, y: x.floor() + y.ceil(), a, c),
        "cast(a, to=mod<1009>)": mapped(lambda x: flint.nmod(int(x.p), 1009) / int(x.q), a),
    }
    agree(assay, "rational", expected, a=a, b=b, c=c)


@each("p", [0, 2, 7, PRIME])
def test_elimination_agrees_with_flint(assay, p):
    draw = random.Random(p)

    def matrix(array):
        return flint.nmod_mat(array.tolist(), p) if p else flint.fmpq_mat(array.tolist())

    def entry():
        return draw.choice([0, draw.randrange(p or 99), draw.randrange(p or 99)])

    a, b = table((40, 5, 5), entry), table((5, 2), entry)
    a[0, 3] = a[0, 1]
    regular = np.array([m for m in a if matrix(m).det() != 0])
    expected = {
        "det(a)": [matrix(m).det() for m in a],
        "rank(a)": [matrix(m).rank() for m in a],
        "rank(slice(a, axis=1, stop=3))": [matrix(m[:3]).rank() for m in a],
        "solve(r, b)": [entries(matrix(m).solve(matrix(b))) for m in regular],
    }
    domain = f"mod<{p}>" if p else "rational"
    agree(assay, domain, expected, a=a, b=b, r=regular)
    assert "solve: at [0]: the matrix is singular" in refusal(
        assay, domain, "solve(a, b)", a=a, b=b
    )


@each("backend", BACKENDS)
@each(("p", "k", "given"), [(2, 8, 0), (3, 5, 1), (7, 1, 0), (PRIME, 3, 0), (2, 17, 1)])
def test_finite_fields_agree_with_flint(assay, p, k, given, backend):
    polynomials = flint.fmpz_mod_poly_ctx(p)
    domain = f"gf<{p},{k}>"
    if given:
        modulus = [int(x) for x in flint.fq_default_ctx(p, k).modulus().coeffs()]
        domain = f"gf<{p},{k},{modulus}>"
    else:
        graph = assay.graph(f"input x: {domain}[1]\ny = inverse(x)\noutput y")
        stated = re.search(r"gf<\d+,\d+,(\[.*?\])>", assay("plan", graph).stdout)
        assert stated
        modulus = json.loads(stated[1])
    assert (p, k) != (2, 8) or modulus == [1, 1, 0, 1, 1, 0, 0, 0, 1]
    field = flint.fq_default_ctx(modulus=polynomials(modulus))
    draw = random.Random(k)

    def element():
        value = field([draw.randrange(p) for _ in range(k)])
        return field(1) if value.is_zero() else value

    def plain(array):
        rows = [[*map(int, (field(0) + x).to_list()), *[0] * k][:k] for x in np.ravel(array)]
        return np.array(rows, object).reshape([*np.shape(array), k])

    a, b, c = operands(element)
    lower, upper = np.tril(b[:4], -1) + np.eye(4, dtype=int), np.triu(b[1:])
    m = lower @ upper
    expected = with_rows(ring_results(a, b, c, np.matmul, flint.fq_default_poly_ctx(field))) | {
        "inverse(a * c) + pow(c, -7)": 1 / (a * c) + (1 / c) ** 7,
        "det(m)": np.diag(upper).prod(),
        "solve(m, matmul(m, transpose(b)))": b.T,
        f"from_coefficients(coefficients(a) * 2, to={domain})": a + a,
    }
    expected = {call: plain(value) for call, value in expected.items()}
    agree(assay, domain, expected, backend, a=plain(a), b=plain(b), c=plain(c), m=plain(m))


def order_of(value, p):
    value = Fraction(value)
    if value.numerator % p == 0:
        return 1 + order_of(value / p, p)
    return -order_of(1 / value, p) if value.denominator % p == 0 else 0


@each(("p", "digits"), [(2, 10), (5, 40)])
def test_padic_integers_divide_and_truncate(assay, p, digits):
    draw, n, padics = random.Random(p), p**digits, Padics(p)
    y = table((30,), lambda: p ** draw.randrange(digits) * (p * draw.randrange(n) + 1) % n)
    x = y * table((30,), lambda: p ** draw.randrange(4) * draw.randrange(n)) % n
    lost = mapped(lambda value: order_of(value, p), y)
    a, b, _ = operands(lambda: p ** draw.randrange(digits) * draw.randrange(n) % n)
    expected = {
        "valuation(x)": mapped(lambda value: order_of(value, p) if value else digits, x),
        "padic_div(x, y)": mapped(lambda *v: padics.apply("div", *v), x, y, digits - lost),
        "padic_div(x, y)[1]": digits - lost,
        "precision(truncate(x, 3))": [3] * 30,
        "truncate(x, 3)": x % p**3,
        "padic_dot(x, y)": x @ y % n,
        "padic_matmul(a, b)": integer_product(a, b) % n,
        "padic_matmul_add(a, b, 7)": (integer_product(a, b) + 7) % n,
    }
    agree(assay, f"zp<{p},{digits}>", expected, x=x, y=y, a=a, b=b)


def ball(text, p):
    """A p-adic number's centre and its precision."""
    found = re.fullmatch(rf"(?:(\d+)(?:\*{p}\^(-?\d+))?\+)?O\({p}\^(-?\d+)\)", text)
    assert found, text
    return int(found[1] or 0) * Fraction(p) ** int(found[2] or 0), int(found[3])


class Balls:
    """Random values of qp, and random rationals that they stand for."""

    def __init__(self, p, digits):
        self.p, self.digits, self.draw, self.padics = p, digits, random.Random(p), Padics(p)

    def any(self):
        p, v, known = self.p, self.draw.randrange(-2, 3), self.draw.randrange(self.digits) + 1
        unit = 1 + p ** self.draw.randrange(1, 4) * self.draw.randrange(p**known)
        return f"{unit % p**known}*{p}^{v} + O({p}^{v + known})"

    def member(self, text):
        centre, precision = ball(text.replace(" ", ""), self.p)
        return centre + self.draw.randrange(self.p**3) * Fraction(self.p) ** precision

    def holds(self, text, value):
        centre, precision = ball(text, self.p)
        return self.padics.reduced(value, precision) == centre


@each(("p", "digits"), [(2, 12), (5, 6), (PRIME, 3)])
def test_padic_precision_is_right_and_no_less_than_it_could_be(assay, p, digits):
    balls = Balls(p, digits)
    a, b = (table((40,), balls.any) for _ in range(2))
    b[0] = a[0]
    names = ["add", "sub", "mul", "div"]
    results = computed(assay, f"qp<{p},{digits}>", [f"{name}(a, b)" for name in names], a=a, b=b)
    for name, texts in zip(names, results, strict=True):
        for x, y, text in zip(a, b, texts, strict=True):
            centre, precision = ball(text, p)
            pairs = [(balls.member(x), balls.member(y)) for _ in range(30)]
            assert {balls.padics.apply(name, *pair, precision) for pair in pairs} == {centre}
            assert len({balls.padics.apply(name, *pair, precision + 1) for pair in pairs}) > 1


def test_padic_matrices_claim_only_digits_that_they_know(assay):
    balls = Balls(3, 12)
    a = table((60, 3, 3), balls.any)
    a[:10, 2] = a[:10, 1]
    products, determinants = computed(assay, "qp<3,12>", ["matmul(a, a)", "det(a)"], a=a)
    regular = np.array([m for m, det in zip(a, determinants, strict=True) if det[0] != "O"])
    assert 30 < len(regular) <= 50
    b = table((3, 2), balls.any)
    (solutions,) = computed(assay, "qp<3,12>", ["solve(a, b)"], a=regular, b=b)

    def member(texts):
        return flint.fmpq_mat(mapped(lambda x: flint.fmpq(str(balls.member(x))), texts).tolist())

    for _ in range(5):
        for m, product, determinant in zip(a, products, determinants, strict=True):
            assert mapped(balls.holds, product, entries(member(m) * member(m))).all()
            assert balls.holds(determinant, member(m).det())
        for m, solution in zip(regular, solutions, strict=True):
            assert mapped(balls.holds, solution, entries(member(m).solve(member(b)))).all()


def test_cancellation_loses_digits_and_says_so(assay):
    inputs = {"a": ["126", "1/5", "2 + 3*5 + O(5^2)", "0"], "b": ["1", "1/5", "2", "0"]}
    expected = {
        "a - b": ["1*5^3+O(5^4)", "O(5^3)", "3*5^1+O(5^2)", "0"],
        "valuation(a - b)": [3, 3, 1, 2**63 - 1],
        "precision(a)": [4, 3, 2, 2**63 - 1],
        "a == b": [False, True, False, True],
        "truncate(a, 1)": ["1+O(5^1)", "1*5^-1+O(5^0)", "2+O(5^1)", "0"],
        "cast(a * 5, to=zp<5,3>)": [5, 1, 85, 0],
    }
    agree(assay, "qp<5,4>", expected, **inputs)
    said = assay(*command(assay, "qp<5,4>", ["a - b"], **inputs)).stderr
    assert "'y0' has fewer than 4 digits in 3 of 4 elements" in said


@each("backend", BACKENDS)
@each(
    ("domain", "n", "length", "root"),
    [
        ("mod<17>", 17, 1, 16),
        ("mod<8380417>", 8380417, 256, 1753),
        ("zp<13,5>", 13**5, 6, pow(2, 13**4, 13**5)),
        ("mod<85>", 85, 2, 13),
        ("mod<4099>", 4099, 683, pow(2, 3, 4099)),
        ("mod<4179340454199820289>", 29 * 2**57 + 1, 29 * 128, pow(3, 2**49, 29 * 2**57 + 1)),
    ],
)
def test_transforms_evaluate_at_the_roots_powers(assay, domain, n, length, root, backend):
    """`root` has the order 2 * length."""
    draw = random.Random(length)
    x = table((2, length), lambda: draw.randrange(n))

    def at(exponents):
        points = [pow(root, exponent, n) for exponent in exponents]
        return [[int(flint.nmod_poly(list(row), n)(point)) for point in points] for row in x]

    twisted = f"root={root}, negacyclic=true"
    expected = {
        f"ntt(x, root={root * root % n})": at(range(0, 2 * length, 2)),
        f"transpose(ntt(transpose(x), axis=0, {twisted}))": at(range(1, 2 * length, 2)),
        f"intt(ntt(x, {twisted}), {twisted})": x,
    }
    if n not in {85, 8380417}:
        expected["ntt(x)"] = at(range(0, 2 * length, 2))
    if length == 256:
        twisted += ", order=bit_reversed"
        expected[f"ntt(x, {twisted})"] = at(2 * int(f"{k:08b}"[::-1], 2) + 1 for k in range(256))
        expected[f"intt(ntt(x, {twisted}), {twisted})"] = x
    agree(assay, domain, expected, backend, x=x)


@each("backend", BACKENDS)
@each(("n", "lengths"), [(998244353, (700, 513)), (251, (700, 513)), (PRIME, (1, 99))])
def test_long_polynomial_products_agree_with_flint(assay, n, lengths, backend):
    draw = random.Random(n)
    a, b = (table((length,), lambda: draw.randrange(1, n)) for length in lengths)
    product = (flint.nmod_poly(list(a), n) * flint.nmod_poly(list(b), n)).coeffs()
    agree(assay, f"mod<{n}>", {"polymul(a, b)": product}, backend, a=a, b=b)


def test_polynomials_may_have_lengths_that_vary(assay):
    graph = assay.graph(
        "dim M = 1..99\ndim N = 1..99\ninput a: mod<97>[2, M]\ninput b: mod<97>[N]\n"
        "y = polymul(a, b)\noutput y"
    )
    for lengths in [(1, 1), (16, 3), (33, 70)]:
        a, b = np.arange(2 * lengths[0]).reshape(2, -1) + 5, 96 - np.arange(lengths[1])
        got = assay.run(graph, "--backend", "scalar", a=a, b=b)["y"]
        assert got.tolist() == [(np.convolve(row, b) % 97).tolist() for row in a]


@each(
    ("domain", "call", "values", "message"),
    [
        ("mod<12>", "inverse(x)", [5, 8], "inverse: at [1]: 8 is not a unit of mod<12>"),
        ("mod<12>", "x / 3", [5], "3 is not a unit of mod<12>"),
        ("mod<12>", "x", [5, 12], "x.json:1: at [1]: 12 is no residue of mod<12>"),
        ("mod<12>", "det(x)", [[5]], "needs an exact field"),
        ("mod<12>", "max(x)", [5], "mod<12> has no order"),
        ("mod<12>", "x * 0.5", [5], "0.5 is not a value of mod<12>"),
        ("mod<12>", "x + cast(x, i32)", [5], "mod<12> and i32 do not mix"),
        ("mod<12>", "cast(x, to=mod<5>)", [5], "mod<12> has no cast to mod<5>"),
        ("mod<12>", "index_select(x, x)", [0], "but is mod<12>"),
        ("mod<12>", "vjp(x * x, x, wrt=[x])", [5], "the exact domains have no derivatives"),
        ("mod<13>", "ntt(x)", [1] * 5, "no root of unity of order 5"),
        ("mod<15>", "ntt(x, root=4)", [1] * 2, "4 is no primitive root of unity of order 2"),
        ("mod<1>", "x", [0], "the modulus must be at least 2"),
        (f"mod<{2**63}>", "x", [0], "below 2^63"),
        ("zp<3215031751,2>", "x", [0], "3215031751 is not prime: 151 divides it"),
        ("zp<5,999999>", "x", [0], "beyond the limit of 2^65536"),
        ("zp<5,3>", "padic_div(x, 25)", [50, 5], "at [1]: the quotient is no 5-adic integer"),
        ("zp<5,3>", "padic_div(x, x)", [0], "cannot be told from zero"),
        ("zp<5,3>", "truncate(x, 4)", [0], "precision never rises"),
        ("gf<2,4,[1,0,1,0,1]>", "x", [[0] * 4], "the modulus is reducible"),
        ("gf<4,2>", "x", [[0] * 2], "4 is not prime"),
        ("gf<3,2>", "1 / x", [[1, 2], [0, 0]], "at [1]: the divisor is zero"),
        ("qp<5,3>", "1 / (x - 1)", [126], "the divisor O(5^3) cannot be told from zero"),
        ("qp<5,3>", "rank(x)", [[1, 1], [1, 1]], "the rank is at least 1"),
        ("qp<5,3>", "cast(x, to=zp<5,3>)", ["1+O(5^2)"], "too few digits"),
        ("qp<5,3>", "x", ["1+O(7^2)"], "'7^2' is not a power of 5"),
        ("int", "pow(x, 1000000000000)", [2], "more than the limit of 2^26 bits"),
        ("int", "x", ["1.23457E+20"], "may have been rounded"),
        ("rational", "cast(x, to=mod<6>)", ["1/4"], "4 is not a unit of mod<6>"),
        ("rational", "x", ["1/0"], "1/0 divides by zero"),
    ],
)
def test_what_has_no_meaning_is_refused_with_its_place(assay, domain, call, values, message):
    said = refusal(assay, domain, call, x=values)
    assert message in said
    assert re.match(r"(g\.assay|x\.json):\d", said)


def test_residues_come_in_any_integer_type(assay):
    graph = assay.graph("input x: mod<100>[2, 2]\ny = x + x\noutput y")
    x = np.array([[0, 99], [50, 7]])
    for kind in ["i1", "u2", ">u4", "u4", "i8"]:
        got = assay.run(graph, "--backend", "scalar", x=np.asfortranarray(x.astype(kind)))["y"]
        np.testing.assert_array_equal(got, (2 * x % 100).astype("u4"), strict=True)
    for wrong, message in [
        (x - 1, "x[0, 0]: -1 is no"),
        (x.astype("u4") + 1, "x[0, 1]: 100 is no"),
    ]:
        assert message in assay("check", graph, *assay.inputs(x=wrong), status=2).stderr
    assert "not integers" in assay("check", graph, *assay.inputs(x=x / 1), status=2).stderr


@each(
    ("domain", "text", "wanted"),
    [
        ("int", f'\ufeffa;b\r\n"{10**400}";\u22122\r\n\r\n+3;4.0\r\n', [10**400, -2, 3, 4]),
        ("rational", "2/4\t0,1\n-3\t1e-2\n", ["1/2", "1/10", -3, "1/100"]),
        ("qp<3,2>", "O(3^1) O(3^2)\n1 + 3 + O(3^5) 0", ["O(3^1)", "O(3^2)", "4+O(3^2)", 0]),
    ],
)
def test_tables_are_read_and_what_is_written_reads_back(assay, domain, text, wanted):
    graph = assay.graph(f"input x: {domain}[2, 2]\noutput x")
    (assay.folder / "x.csv").write_bytes(text.encode())
    for step, path in enumerate(["x.csv", "0/x.csv", "1/x.json"]):
        assay("run", graph, "--backend", "scalar", "--input", f"x={path}", "--output", step)
        got = json.loads((assay.folder / f"{step}/x.json").read_text())
        assert got[0] + got[1] == list(map(str, wanted))


def test_long_values_go_to_npy_too_as_long_as_they_fit(assay):
    def written(domain):
        graph = assay.graph(f"input x: {domain}[2]\ny = -x * x\noutput y")
        return assay("run", graph, "--output", "out", "--input", "x=x.npy").stderr

    np.save(assay.folder / "x.npy", np.array([3, 2**31], "u4"))
    for domain, wanted in [("int", [-9, -(2**62)]), ("zp<2,64>", [2**64 - 9, 3 * 2**62])]:
        assert written(domain) == ""
        assert np.load(assay.folder / "out/y.npy").tolist() == wanted
    assert "out/y.npy is not from this run" in written("zp<2,65>")


@each(
    ("text", "message"),
    [
        ("[[1, 2],\n[3]]", "x.json:2: the list at [1] has 1 item, but the first has 2"),
        ("[[1, 2], 3]", "at [1]: expected a list"),
        ("[[1, [2]]]", "at [0, 1]: expected a number"),
        ("[[1, 2], [3, null]]", "at [1, 1]: 'null' is not a plain number"),
        ("[[1, 2], [3, 4]", "a list is not closed"),
        ("[" * 99, "deeper than the limit of 8"),
        ("[[1, 2], [3, 100000000000000000000001]]", "x[1, 1] is 100000000000000000000001, outside"),
    ],
)
def test_json_that_is_no_such_tensor_is_refused(assay, text, message):
    graph = assay.graph("input x: int[2, 2] in 0..1e23\noutput x")
    (assay.folder / "x.json").write_text(text)
    assert message in assay("check", graph, "--input", "x=x.json", status=2).stderr


@each(("domain", "reason"), [("rational", "nonstandard_domain"), ("zp<5,40>", "padic_precision")])
def test_what_no_kernel_holds_falls_back_and_says_so(assay, domain, reason):
    graph = assay.graph(f"dim N = 0..9\ninput a: {domain}[N, N]\ny = matmul(a, a) + a\noutput y")
    record = assay.record("check", graph, "--backend", "cpu")
    assert [(x["reason"], x["fallback"]) for x in record["unsupported"]] == [(reason, "scalar")]
    assay("check", graph, "--backend", "cpu", "--no-fallback", status=3)
    (assay.folder / "k.c").write_text("void launch() {}")
    assert f"cannot hold {domain}" in assay("check", graph, "--kernel", "k.c", status=2).stderr


def test_a_huge_kernel_on_residues_is_judged_in_part(assay):
    graph = assay.graph(
        "dim LD = 8..2000000000\ninput x: mod<97>[4, 8] strides [LD, 1]\ny = x * x\noutput y"
    )
    kernel = (
        "#include <stdint.h>\nvoid launch(const uint32_t* x, uint32_t* y, int64_t LD) {\n"
        "  for (int i = 0; i < 32; ++i) {\n"
        "    const uint32_t own = x[(INDEX)(i / 8 * LD + i % 8)];\n"
        "    y[i] = own * own % 97;\n  }\n}\n"
    )
    (assay.folder / "k.c").write_text(kernel)
    assay("check", graph, "--kernel", "k.c", "-DINDEX=int64_t")
    record = assay.record("check", graph, "--kernel", "k.c", "-DINDEX=uint32_t", status=1)
    assert record["findings"][0]["kind"] == "mismatch"


def test_a_divisor_that_random_inputs_make_zero_does_not_stop_a_run(assay):
    graph = assay.graph("input a: i32[500]\ny = 1 / cast(a * a + 1, to=mod<5>)\noutput y")
    a = np.arange(500, dtype="i4") // 2 * 5 + 1
    assert assay.run(graph, "--backend", "cpu", a=a)["y"].tolist() == [3] * 500
