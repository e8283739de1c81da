"""A call of every operator, with its result from NumPy or mpmath, on one set of inputs."""

import itertools
import re

import mpmath as mp
import numpy as np

random = np.random.default_rng(0)
x, w, b, v, a, g, image, filters, q, cache, grid = (
    random.normal(size=shape)
    for shape in [
        *[(2, 5, 4), (4, 3), 4, (2, 5, 3), (4, 4), 5],
        *[(2, 4, 5, 4), (6, 2, 3, 2), (4, 3, 4), (2, 2, 5, 4), (5, 2, 3, 4)],
    ]
)
p = random.uniform(0.1, 0.9, 4)
points = random.uniform(-2, 5, (5, 3))
z = random.normal(size=4) + 1j * random.normal(size=4)
k = np.array([4, 0, 0, 2, 4])
j = np.array([[3, 0, 3], [1, 1, 2], [0, 2, 2], [3, 1, 0]])
n = np.array(1)
u = np.array([[7, -3, 0, 12], [-9, 4, 4, 1]], np.int32)
packed = np.array([[0x1F, 0x80], [0x07, 0xE2]], np.uint8)
INPUTS = {name: value for name, value in globals().items() if isinstance(value, np.ndarray)}
RANGES = {"k": "0..4", "j": "0..3", "n": "0..1", "u": "-20..20", "p": "0.05..0.95"}
RANGES |= {"points": "-3..6", "packed": "0..255"}

PHI = (1 + 5**0.5) / 2
m = x[0]
i4, i5 = np.arange(4), np.arange(5)
erf = np.vectorize(lambda value: float(mp.erf(value)))


def names_in(expression):
    """The inputs that an expression uses."""
    plain = re.sub(r'"[^"]*"|\w+=(?!=)', "", expression)
    return [name for name in INPUTS if re.search(rf"\b{name}\b(?!\()", plain)]


SITE = """site strip[4]
open head = strip[0..2]
open tail = strip[3, 1, 2]
cover ends of strip = head, tail
"""


def declarations(names, bits=64, ranges=False):
    lines = [SITE]
    for name in names:
        value = INPUTS[name]
        kind = value.dtype.kind
        width = {"f": bits, "c": 2 * bits}.get(kind, 8 * value.itemsize)
        limits = f" in {RANGES.get(name, '-4..4')}" if ranges else ""
        lines.append(f"input {name}: {kind}{width}{list(value.shape)}{limits}\n")
    return "".join(lines)


def graph_of(expressions, **options):
    """A graph with the outputs y0, y1, ..., and the inputs that it needs."""
    names = names_in(" ".join(expressions))
    lines = [f"y{i} = {expression}\noutput y{i}\n" for i, expression in enumerate(expressions)]
    return declarations(names, **options) + "".join(lines), {name: INPUTS[name] for name in names}


def sigmoid(values):
    return 1 / (1 + np.exp(-values))


def gelu(values):
    return values * (1 + erf(values / 2**0.5)) / 2


def softmax(values, axis=-1):
    return np.exp(values) / np.exp(values).sum(axis, keepdims=True)


def normalised(values, axis=-1):
    centred = values - values.mean(axis, keepdims=True)
    return centred / np.sqrt(values.var(axis, keepdims=True) + 1e-5)


def written(into, where, values, add=False):
    """One element at a time, so that the last duplicate wins."""
    result = np.array(into)
    for place, value in zip(where, values, strict=True):
        result[place] = value + (result[place] if add else 0)
    return result


def attention(queries=q[:2], keys=x, values=v, bias=0, times=0.5, weigh=softmax):
    if keys.ndim == 3:
        keys, values = (np.repeat(each, len(queries) // len(keys), 0) for each in [keys, values])
    return weigh(times * (queries @ keys.swapaxes(-1, -2)) + bias) @ values


def causal(rows=3, keys=5, ahead=0):
    return np.triu(np.full((rows, keys), -np.inf), 1 + ahead)


def cached(length):
    heads = QKV.reshape(2, 8, 4).swapaxes(0, 1)
    both = np.concatenate([cache[:, :, :length], heads[4:].reshape(2, 2, 2, 4)], 2)
    context = attention(heads[:4], both[0], both[1], causal(2, length + 2, length))
    return context.swapaxes(0, 1).reshape(2, 16), heads[4:6], heads[6:], both


def windows(values, kernel, stride, padding, dilation=(1, 1), filler=0.0):
    """[N, C, OH, OW, KH, KW]"""
    wide = np.pad(values, [(0, 0), (0, 0), *padding], constant_values=filler)
    spans = [(size - 1) * step + 1 for size, step in zip(kernel, dilation, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(wide, spans, (2, 3))
    return view[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def convolved(values, weight, *options):
    seen = windows(values, weight.shape[2:], *options)
    groups = values.shape[1] // weight.shape[1]
    pairs = zip(np.split(seen, groups, 1), np.split(weight, groups), strict=True)
    return np.concatenate([np.einsum("nchwij,ocij->nohw", *pair) for pair in pairs], 1)


def rotated(first, second, angle):
    turned = (first + 1j * second) * np.exp(1j * angle)
    return turned.real, turned.imag


def routed(gates, count):
    chosen = np.argsort(np.argsort(-gates, kind="stable")) < count
    return gates * chosen / (gates * chosen).sum(-1, keepdims=True)


def kept(key, count, share):
    """SplitMix64, as its authors give it."""

    def mixed(bits):
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        return bits ^ bits >> 31

    assert mixed(0x9E3779B97F4A7C15) == 0xE220A8397B1DCDAF
    states = [(mixed(key) + (i + 1) * 0x9E3779B97F4A7C15) % 2**64 for i in range(count)]
    return np.array([(mixed(state) >> 32) / 2**32 >= share for state in states])


def adamw():
    first, second = 0.9 * a[0] + 0.1 * b, 0.999 * p + 0.001 * b * b
    direction = first / (1 - 0.9**3) / (np.sqrt(second / (1 - 0.999**3)) + 1e-8)
    return a[1] - 0.1 * (direction + 0.01 * a[1]), first, second


def cell(values, position, boundary):
    for i in position:
        size = len(values)
        if boundary == "zero" and not 0 <= i < size:
            return 0
        mode = {"zero": "edge", "clamp": "edge"}.get(boundary, boundary)
        values = values[np.pad(np.arange(size), 9, mode)[i + 9]]
    return values


def sampled(values, at, boundary="clamp", weight=None):
    """A weighted mean of each point's corners; by default, the interpolating one."""
    results = []
    for point in at[:, ::-1]:
        base = np.floor(point).astype(int)
        f = point - base
        corners = np.array(list(itertools.product([0, 1], repeat=len(point))))
        weights = [weight(f, c) if weight else np.where(c, f, 1 - f).prod() for c in corners]
        found = [cell(values, base + c, boundary) for c in corners]
        results.append(np.average(found, weights=weights))
    return np.array(results)


def in_time(weights):
    """`weights` gives each frame's weight from t, its floor and its fraction."""
    results = []
    for point, t in zip(np.floor(points[:, ::-1]).astype(int), g + 2, strict=True):
        frames = weights(t, int(np.floor(t)), t % 1)
        found = [cell(grid, [frame, *point], "clamp") for frame in frames]
        results.append(np.average(found, weights=list(frames.values())))
    return np.array(results)


def entropy(shares):
    return -(shares * np.log(shares)).sum()


def centroid(rows, weights):
    weights = np.maximum(weights, 0)
    return weights @ rows / weights.sum() if weights.sum() > 0 else rows[0] * 0


def millionths(values):
    return np.rint(1e6 * values).astype(np.int64)


def fixed_layer_norm():
    centred = u - u.sum(1, keepdims=True) // 4
    root = np.sqrt((centred**2).sum(1, keepdims=True) // 4).astype(np.int64)
    return centred // np.maximum(root, 1)


def each_result(call, *results):
    return {f"{call}[{i}]": result for i, result in enumerate(results)}


M = "reshape(slice(x, stop=1), shape=[5, 4])"
Q = "slice(q, stop=2)"
ROW = "sum(slice(a, start={0}, stop={0} + 1), axis=0)"
QKV = image.ravel()[:64].reshape(2, 32)
QKV_TEXT = "reshape(slice(flatten(image), stop=64), shape=[2, 32])"
VOLUME = "sum(grid, axis=0)"
SPD = "matmul(a, transpose(a)) + embed_diagonal(p + 1)"
spd = a @ a.T + np.diag(p + 1)
behind = np.arange(3)[:, None] - i5
by_element = [(j[row, column], column) for row in range(4) for column in range(3)]

ELEMENTWISE = {
    "add(x, b) - sub(b, 2) * mul(x, 0.1) / div(3, p)": (x + b) - (b - 2) * (x * 0.1) / (3 / p),
    "-neg(abs(x)) + square(b)": abs(x) + b * b,
    "maximum(x, b) - 2 * minimum(x, b)": np.maximum(x, b) - 2 * np.minimum(x, b),
    "eq(k, 0) + 2*ne(k, 2) + 4*lt(k, 2) + 8*le(k, 2) + 16*gt(k, 2) + 32*ge(k, 2)": (
        (k == 0) + 2 * (k != 2) + 4 * (k < 2) + 8 * (k <= 2) + 16 * (k > 2) + 32 * (k >= 2)
    ),
    "where(x > b, x, 7)": np.where(x > b, x, 7),
    "cast(x * 10, to=i32) + cast_like(b * 9, u)": (x * 10).astype("i4") + (b * 9).astype("i4"),
    "cast(x, to=f16)": x.astype(np.float16),
    "promote(k, b) / 3": k / 3,
    "exp(b) + log(p) + log1p(p) * sqrt(p)": np.exp(b) + np.log(p) + np.log1p(p) * np.sqrt(p),
    "exp2(b) + 2 * expm1(b) + log2(p) + pow(p, b)": 2**b + 2 * np.expm1(b) + np.log2(p) + p**b,
    "sin(b) + 2 * cos(b) + 4 * tan(p)": np.sin(b) + 2 * np.cos(b) + 4 * np.tan(p),
    "asin(p) + 2 * acos(p) + 4 * atan(b) + atan2(b, p - 1)": (
        np.arcsin(p) + 2 * np.arccos(p) + 4 * np.arctan(b) + np.arctan2(b, p - 1)
    ),
    "sinh(b) + 2 * cosh(b)": np.sinh(b) + 2 * np.cosh(b),
    "tanh(x) + 2 * erf(x)": np.tanh(x) + 2 * erf(x),
    "floor(x) + 4 * ceil(x) + 16 * round(x) + 64 * sign(x)": (
        np.floor(x) + 4 * np.ceil(x) + 16 * np.rint(x) + 64 * np.sign(x)
    ),
    "remainder(x, p)": x % p,
    "bitwise_and(u, 5) + 3 * bitwise_or(u, 6) + 9 * bitwise_xor(bitwise_not(u), 3)": (
        (u & 5) + 3 * (u | 6) + 9 * (~u ^ 3)
    ),
    "shift_left(u, 3) + shift_right(u, 1)": (u << 3) + (u >> 1),
    "clamp(x, -p, 0.5) + clamp(x, max=b)": np.clip(x, -p, 0.5) + np.minimum(x, b),
    "reciprocal(p) + 2 * rsqrt(p) + fma(p, b, 3)": 1 / p + 2 / np.sqrt(p) + p * b + 3,
    "scalar_mul(scalar_add(mul_by_two(b), 1), 3)": (2 * b + 1) * 3,
    "scaled_residual(b, p) * golden_ratio()": (b + PHI * p) * PHI,
    "relu(x) + 2 * leaky_relu(x)": np.maximum(x, 0) + 2 * np.where(x > 0, x, x / 100),
    "sigmoid(x)": sigmoid(x),
    "silu(x)": x * sigmoid(x),
    "softplus(x)": np.logaddexp(x, 0),
    "gelu(x)": gelu(x),
    "gelu(x, approximate=tanh)": x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "mish(x)": x * np.tanh(np.logaddexp(x, 0)),
    "lisht(b) + 2 * gaussian(b) + parabolic_cone(b)": (
        b * np.tanh(b) + 2 * np.exp(-b * b) + b * (2 - b)
    ),
    "zeros_like(u) + 2 * ones_like(u) + full_like(u, 5) * u": 2 + 5 * u,
    "fixed_sigmoid(u)": millionths(sigmoid(u * 1.0)),
    "fixed_tanh(u) + 3 * fixed_gelu(u)": millionths(np.tanh(u * 1.0))
    + 3 * millionths(gelu(u * 1.0)),
    "fixed_softmax(u)": millionths(softmax(u * 1.0)),
    "fixed_layer_norm(u)": fixed_layer_norm(),
}

SHAPES = {
    "transpose(x, perm=[1, 2, 0])": x.transpose(1, 2, 0),
    "reshape(transpose(x), shape=[-1, 10])": x.swapaxes(1, 2).reshape(-1, 10),
    "squeeze(unsqueeze(flatten(image, 1, 2), -2))": image.reshape(2, 20, 4),
    "broadcast(w, shape=[3, 2, 4], dims=[2, 0])": np.stack([w.T, w.T], 1),
    "slice(x, axis=1, start=-4, stop=99, step=2)": x[:, -4:99:2],
    "slice(x, start=[1, 2, 0], stop=[2, 4, -1])": x[1:2, 2:4, :-1],
    "slice(x, axis=[1, 2], start=[9, -2], stop=[0, -9], step=[-2, -1])": x[:, 9:0:-2, -2:-9:-1],
    "concat(x, v, axis=-1)": np.concatenate([x, v], -1),
    "concat([x, x * 2])": np.concatenate([x, x * 2]),
    "stack(b, p, axis=-1)": np.stack([b, p], -1),
    "reverse(x, axis=[0, 2])": x[::-1, :, ::-1],
    "pad(w, lo=[1, 0], hi=2, value=7)": np.pad(w, [(1, 2), (0, 2)], constant_values=7),
    "pad(u, lo=1, interior=1, value=-1, axis=1)": np.insert(u, i4, -1, 1),
    "arange(9, 0, -2) + arange(size(x, 1)) * size(w)": np.arange(9, 0, -2) + i5 * 12,
    "iota(w, 1)": np.indices(w.shape)[1],
    "index_select(x, k, axis=1)": x[:, k],
    "index_add(x, k, x * x, axis=1)": (
        written(x.swapaxes(0, 1), k, (x * x).swapaxes(0, 1), add=True).swapaxes(0, 1)
    ),
    "index_copy(x, k, x * x, axis=1)": (
        written(x.swapaxes(0, 1), k, (x * x).swapaxes(0, 1)).swapaxes(0, 1)
    ),
    "take(x, j, axis=1)": x[:, j],
    "embedding(w, j)": w[j],
    "gather(a, j, axis=1)": np.take_along_axis(a, j, 1),
    "scatter(w, j, w * w)": written(w, by_element, (w * w).ravel()),
    "scatter_add(zeros_like(w), j, w)": written(w * 0, by_element, w.ravel(), add=True),
    "dynamic_slice(x, start=[n, n + 2], size=[1, 2])": x[1:2, 3:5],
    "dynamic_update_slice(a, slice(w, stop=[2, 2]), start=[n, 0], axis=[1, 0])": written(
        a, [np.s_[:2, 1:3]], [w[:2, :2]]
    ),
    "diagonal(x, offset=-2)": np.diagonal(x, -2, 1, 2),
    "embed_diagonal(b) + trace(a)": np.diag(b) + np.trace(a),
    "tril(w, -1) + 2 * triu(w, 1)": np.tril(w, -1) + 2 * np.triu(w, 1),
    "nonzero(u)": np.argwhere(u),
    "argsort(k)": np.argsort(k, kind="stable"),
    **each_result("sort(x, axis=1)", np.sort(x, 1), np.argsort(x, 1)),
    **each_result("topk(k, 4)", np.array([4, 4, 2, 0]), np.array([0, 4, 3, 1])),
    "topk(x, 2, largest=false)": np.sort(x)[..., :2],
    "golden_weights(b) + 2 * alternating_weights(b) + gaussian_weights(b) * b": (
        PHI**-i4 + 2 * (-PHI) ** -i4 + np.exp(-(i4**2) / PHI) * b
    ),
    "weighted_gather(g, k, g)": g * g[k],
    "golden_gather(g, k) + 2 * alternating_gather(g, k)": (PHI**-i5 + 2 * (-PHI) ** -i5) * g[k],
    "boosted_gather(flatten(x), k * k + k + 3)": x.ravel()[k * k + k + 3]
    * np.array([PHI**23, PHI**3, PHI**3, 1, PHI**23]),
    "boosted_gather(g, k)": g[k] * np.where(k == 4, 0.9 * PHI**4, 1),
    "periodic_gather(g, k - 9, 3)": g[(k - 9) % 3],
    "fibonacci_gather(flatten(x), k * 9, 7) + pisano_period(11)": x.ravel()[k * 9 % 16] + 10,
    "gather_sum(g, j)": g[j].sum(1),
    "weighted_scatter(g, k, g, 3)": written(g, k, 3 * g),
    "gaussian_scatter(g, k, g)": written(g, k, np.exp(-(i5**2) / PHI) * g),
    "masked_scatter(g, k, g * 2, arange(5) < 4)": written(g, k[:4], 2 * g[:4]),
    "prime_scatter(g, k, g * 2)": written(g, [2], [2 * g[3]]),
    "threshold_scatter(g, k, g * 2, 27 - arange(5))": written(g, k[:3], 2 * g[:3]),
    "prefix_scatter(flatten(x), flatten(x) * 2)": x.ravel() * np.repeat([2, 1], [36, 4]),
}

REDUCTIONS = {
    "sum(x)": x.sum(),
    "sum(x, axis=[0, 2], keepdims=true)": x.sum((0, 2), keepdims=True),
    "mean(x, axis=1)": x.mean(1),
    "prod(x, axis=1)": x.prod(1),
    "max(x, axis=0) - min(x, axis=0)": x.max(0) - x.min(0),
    "argmax(x, axis=1) + 5 * argmin(x, axis=1)": x.argmax(1) + 5 * x.argmin(1),
    "argmax(x) + 40 * argmin(k)": x.argmax() + 40 * k.argmin(),
    "any(j > 2, axis=1) + 2 * all(j, axis=1)": (j > 2).any(1) + 2 * j.all(1),
    "logsumexp(x, axis=1)": np.log(np.exp(x).sum(1)),
    "cumsum(x, axis=1)": x.cumsum(1),
    "var(x, axis=1) + std(x, axis=1, correction=0)": x.var(1, ddof=1) + x.std(1),
    "sum_squares(w, 0) + norm_l2(w, 0)": (w * w).sum(0) + np.linalg.norm(w, axis=0),
    "prefix_norm(grid, count=7)": np.linalg.norm(grid.ravel()[:7]),
    "row_sum(a) + 2 * col_sum(a) + row_max(a)": a.sum(1) + 2 * a.sum(0) + a.max(1, keepdims=True),
    "weighted_sum(a, b, axis=1) + corrected_sum(b, 7, sign=-1)": (
        a @ b + (1 - 0.02739514692 / 7) * b.sum()
    ),
    "gaussian_sum(a) + 2 * golden_sum(a, axis=0) + 4 * alternating_sum(a)": (
        a @ np.exp(-(i4**2) / PHI) + 2 * PHI**-i4 @ a + 4 * a @ (-PHI) ** -i4
    ),
    "prime_sum(flatten(x))": x.ravel()[[2, 3, 5, 7, 13]].sum(),
    "squared_deviation(b)": ((b - 1 / PHI) ** 2).sum(),
    "count_above(u * 4)": (u > 6).sum(),
    **each_result("energy_entropy(b)", entropy(b * b / (b @ b)), b @ b),
    "entropy_deviation(p)": abs(1 - entropy(p) / np.log(4) - 1 / PHI),
    "softmax(x, axis=1)": softmax(x, 1),
    "log_softmax(x)": np.log(softmax(x)),
}

PRODUCTS = {
    "matmul(x, w)": x @ w,
    "matmul(x, b)": x @ b,
    "matmul(b, transpose(x))": b @ x.swapaxes(1, 2),
    "matmul_add(a, w, 2) + linear(a, transpose(w), w)": 2 * a @ w + 2 + w,
    "add_bias(a, b)": a + b,
    "matmul_f16(a, w, alpha=3, w=p)": (3 * (a * p) @ w).astype("f2"),
    "golden_matmul_f16(a, w)": (a @ w / PHI).astype("f2"),
    "gaussian_matmul_f16(a, w)": (a * np.exp(-(i4**2) / PHI) @ w).astype("f2"),
    "dot_general(x, v, a_contracting=0, b_contracting=0, a_batch=1, b_batch=1)": np.einsum(
        "ktd,kte->tde", x, v
    ),
    'einsum("btd,de,bte,d->tb", x, w, v, b)': np.einsum("btd,de,bte,d->tb", x, w, v, b),
    'einsum("ii,ij", a, w)': np.einsum("ii,ij", a, w),
    'einsum("...d,...e->e...", unsqueeze(x, 1), v)': np.einsum("...d,...e->e...", x[:, None], v),
    'einsum("ij->jij", w)': np.einsum("ij,jk->jik", w, np.eye(3)),
    "unpack_int4(packed)": np.array([[15, 1, 0, 8], [7, 0, 2, 14]], np.uint8),
    "dequantize(u, reshape(p, shape=[2, 2]), zero=8)": (u - 8) * p.repeat(2).reshape(2, 4),
    f"cholesky({SPD})": np.linalg.cholesky(spd),
    f"triangular_solve({SPD}, w)": np.linalg.solve(np.tril(spd), w),
    f"solve({SPD} + tril(a) / 8, b)": np.linalg.solve(spd + np.tril(a) / 8, b),
    "matmul(lu(a)[1], triu(lu(a)[2])) - matmul(lu(a), a) + a": a,
    "qr(w)[0]": np.linalg.qr(w).Q * np.sign(np.diag(np.linalg.qr(w).R)),
    "qr(w)[1]": np.linalg.cholesky(w.T @ w).T,
    "svd(w)[1]": np.linalg.svd(w).S,
    "matmul(svd(w), svd(w)[2])": np.linalg.svd(w).U[:, :3] @ np.linalg.svd(w).Vh,
    "eigh(a)": np.linalg.eigvalsh(a),
    "square(eigh(a)[1])": np.linalg.eigh(a).eigenvectors ** 2,
}


def spread(values, weight, stride, padding):
    """A transposed convolution of [C, ...]: each element lays down the whole kernel."""
    sizes = [(n - 1) * stride + k for n, k in zip(values.shape[1:], weight.shape[2:], strict=True)]
    whole = np.zeros((weight.shape[1], *sizes))
    for channel, *place in np.ndindex(values.shape):
        box = [
            slice(at * stride, at * stride + k)
            for at, k in zip(place, weight.shape[2:], strict=True)
        ]
        whole[(..., *box)] += values[(channel, *place)] * weight[channel]
    return whole[(..., *(slice(padding, size - padding) for size in sizes))]


CUBES = np.lib.stride_tricks.sliding_window_view(image, (2, 2, 2), (1, 2, 3))
CUBE = "slice(unflatten(filters, 0, [2, 3]), stop=[2, 3, 2, 2])"
cube = filters.reshape(2, 3, 2, 3, 2)[:, :, :, :2]

LAYERS = {
    f"conv3d(image, transpose({CUBE}, [1, 0, 2, 3, 4]))": np.einsum(
        "cdhwijk,coijk->odhw", CUBES, cube
    ),
    "max_pool3d(image, 2, 1)": CUBES.max((4, 5, 6)),
    "avg_pool3d(image, 2, 1)": CUBES.mean((4, 5, 6)),
    "avg_pool1d(a, 3, 2, 1, ceil_mode=true, count_include_pad=false)": np.stack(
        [a[:, :2].mean(1), a[:, 1:].mean(1), a[:, 3]], 1
    ),
    "max_pool1d(a, 3, 2, ceil_mode=true, return_indices=true)[1]": np.stack(
        [a[:, :3].argmax(1), a[:, 2:].argmax(1) + 2], 1
    ),
    "conv_transpose1d(a, q, stride=2, padding=1)": spread(a, q, 2, 1),
    "conv_transpose2d(x, cache, stride=3, padding=2)": spread(x, cache, 3, 2),
    f"conv_transpose3d(image, {CUBE}, arange(3))": spread(image, cube, 1, 0)
    + i4[:3, None, None, None],
    **each_result(
        "layer_norm(x, b, p)",
        normalised(x) * b + p,
        x.mean(-1, keepdims=True),
        (x.var(-1, keepdims=True) + 1e-5) ** -0.5,
    ),
    **each_result(
        "rms_norm(x, b, eps=0.25)",
        x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.25) * b,
        ((x * x).mean(-1, keepdims=True) + 0.25) ** -0.5,
    ),
    "group_norm(q, 1) + group_norm(q, 3, 2, 1)": normalised(q, (1, 2)) + 2 * normalised(q) + 1,
    "group_norm(transpose(x), 2, b, p)": (
        normalised(x.swapaxes(1, 2).reshape(2, 2, 10)).reshape(2, 4, 5) * b[:, None] + p[:, None]
    ),
    f"batch_norm({M}, b, p, weight=p)": (m - b) / np.sqrt(p + 1e-5) * p,
    **each_result(
        "batch_norm(transpose(x), b, p, p, b, training=true)",
        (normalised(x, (0, 1)) * p + b).swapaxes(1, 2),
        0.9 * b + 0.1 * x.mean((0, 1)),
        0.9 * p + 0.1 * x.var((0, 1), ddof=1),
    ),
    "conv2d(image, filters, arange(6), stride=[2, 1], padding=1, dilation=[1, 2], groups=2)": (
        convolved(image, filters, (2, 1), [(1, 1), (1, 1)], (1, 2)) + np.arange(6)[:, None, None]
    ),
    "conv1d(transpose(x), transpose(q, perm=[1, 0, 2]), padding=same)": convolved(
        x.swapaxes(1, 2)[:, :, None], q.swapaxes(0, 1)[:, :, None], (1, 1), [(0, 0), (1, 2)]
    )[:, :, 0],
    "max_pool2d(image, [3, 2], stride=2, padding=1)": windows(
        image, (3, 2), (2, 2), [(1, 1), (1, 1)], filler=-np.inf
    ).max((4, 5)),
    "avg_pool2d(image, 2, padding=[1, 0])": (
        windows(image, (2, 2), (2, 2), [(1, 1), (0, 0)]).mean((4, 5))
    ),
    "max_pool1d(x, 2, dilation=2, stride=1) + avg_pool1d(x, 2)": (
        np.maximum(x[..., :2], x[..., 2:]) + (x[..., ::2] + x[..., 1::2]) / 2
    ),
    "rotary(x, cos(slice(b, stop=2)), sin(slice(b, stop=2)))": np.concatenate(
        rotated(x[..., :2], x[..., 2:], b[:2]), -1
    ),
    "rotary(x, cos(slice(b, stop=2)), sin(slice(b, stop=2)), interleaved=true)": np.stack(
        rotated(x[..., ::2], x[..., 1::2], b[:2]), -1
    ).reshape(x.shape),
    "swiglu(x, a, b, transpose(a), p)": (x @ a.T + b) * sigmoid(x @ a.T + b) * (x @ a + p),
    "moe_gate(x, a, b)": softmax(x @ a.T + b),
    "moe_route(promote(j + 1, p), 1)": routed(j + 1.0, 1),
    "moe(softmax(transpose(w)), q, 2)": np.einsum("te,etd->td", routed(softmax(w.T), 2), q),
    "expert_layer(x, a, b, gain=p)": gelu(normalised(x @ a.T + b) * p),
    "dropout(x, 0.3, n + 6) + dropout(x, 0.5, 1, training=false)": (
        x * kept(7, 40, 0.3).reshape(x.shape) / 0.7 + x
    ),
    "mse_loss(b, p) + 2 * mae_loss(b, p)": ((b - p) ** 2).mean() + 2 * abs(b - p).mean(),
    "cross_entropy_logits(x, p)": -(p * np.log(softmax(x))).sum() / 10,
    "cross_entropy(transpose(x), reshape(slice(flatten(j), stop=8), shape=[2, 4]))": -np.log(
        softmax(x, 1).swapaxes(1, 2).reshape(8, 5)[np.arange(8), j.ravel()[:8]]
    ).mean(),
    "kl_divergence(x, p * (arange(4) > 0))": (p * np.log(p / softmax(x)))[..., 1:].sum() / 10,
    **each_result(f"adamw_step({ROW.format(1)}, b, {ROW.format(0)}, p, n + 2, lr=0.1)", *adamw()),
}

ATTENTION = {
    "attention(x * 3, x, v)": attention(x * 3),
    "attention(q, x, v, causal=true)": attention(q, bias=causal()),
    f"flash_attention({Q}, x, v, scale=0.3)": attention(times=0.3),
    "attention(q, x, v, causal=bottom_right, bias=g)": attention(q, bias=causal(ahead=2) + g),
    f"attention({Q}, x, v, mask=unsqueeze(arange(3), 1) > arange(5))": np.concatenate(
        [np.zeros((2, 1, 3)), attention(q[:2, 1:], bias=causal(2))], 1
    ),
    f"self_attention({M}, a, transpose(a), w)": attention(m @ a, m @ a.T, m @ w),
    f"sigmoid_attention({Q}, x, v, causal=true)": attention(bias=causal(), weigh=sigmoid),
    f"relu_attention({Q}, x, v)": attention(weigh=lambda scores: np.maximum(scores, 0)),
    "alibi_attention(q, x, v)": attention(
        q, bias=causal() - 2.0 ** (-2 * (i4 + 1))[:, None, None] * behind
    ),
    f"weighted_attention({Q}, x, v, g)": attention(times=g / 2),
    "paired_attention(x, x, v, g)": attention(x, times=(g[:, None] + g) / 4),
    f"gaussian_attention({Q}, x, v)": attention(times=np.exp(-(behind**2) / PHI) / 2),
    f"golden_attention({Q}, x, v)": attention(times=PHI ** -np.maximum(-behind, 0) / 2),
    **each_result(f"cached_attention({QKV_TEXT}, cache)", *cached(5)),
    f"cached_attention({QKV_TEXT}, cache, length=n)": cached(1)[0],
    f"cached_attention({QKV_TEXT}, cache, length=n)[3]": np.concatenate(
        [cached(1)[3], cache[:, :, 3:]], 2
    ),
}

COMPLEX = {
    "complex(b, p) * conj(z) / (z + 9)": (b + 1j * p) * z.conj() / (z + 9),
    "real(z) + 2 * imag(z) + 4 * abs_squared(z) + arg(z) + abs(z)": (
        z.real + 2 * z.imag + 4 * abs(z) ** 2 + np.angle(z) + abs(z)
    ),
    "unit_phase(z) + l2_normalize(z)": z / abs(z) + z / np.linalg.norm(z),
    "rotate_phase(z, b) + golden_rotation(z) + half_turns(z, p)": (
        z * (np.exp(1j * b) + np.exp(1j * np.pi / PHI) + np.exp(1j * np.pi * p))
    ),
    "quantize_phase(z, 4)": abs(z) * np.exp(1j * np.pi / 4 * np.rint(np.angle(z) / np.pi * 4)),
    "hermitian_inner(z, z * b) + berry_phase(z, p)": np.vdot(z, z * b) - np.vdot(z, p).imag,
    "golden_sum(z) + norm_l2(z) + mean(z)": z @ PHI**-i4 + np.linalg.norm(z) + z.mean(),
    'einsum("i,ij->j", z, a)': z @ a,
}

SAMPLING = {
    **{
        f"bilinear(w, slice(points, axis=1, stop=2), boundary={boundary})": sampled(
            w, points[:, :2], boundary
        )
        for boundary in ["clamp", "zero", "wrap", "reflect"]
    },
    f"trilinear({VOLUME}, points / 2, boundary=zero)": sampled(grid.sum(0), points / 2, "zero"),
    f"corner_average({VOLUME}, points, arange(8) + 1)": sampled(
        grid.sum(0), points, weight=lambda f, c: c @ [4, 2, 1] + 1
    ),
    f"golden_corner_average({VOLUME}, points)": sampled(
        grid.sum(0), points, weight=lambda f, c: PHI ** -np.linalg.norm(c)
    ),
    f"gaussian_corner_average({VOLUME}, points)": sampled(
        grid.sum(0), points, weight=lambda f, c: np.exp(-((f - c) ** 2).sum() / PHI)
    ),
    "time_sample(grid, points, g + 2)": in_time(lambda t, n, f: {n - 1: 1 - f, n: f}),
    "time_sample(grid, points, g + 2, mode=future)": in_time(
        lambda t, n, f: {n: PHI**f, n + 1: PHI ** (f - 1)}
    ),
    "time_sample(grid, points, g + 2, mode=symmetric)": in_time(
        lambda t, n, f: {n - 1: 1 - f, n: 1, n + 1: f}
    ),
    "time_sample(grid, points, g + 2, mode=window)": in_time(
        lambda t, n, f: {
            i: np.exp(-abs(i - round(t)) / PHI) for i in range(5) if abs(i - round(t)) <= 3
        }
    ),
    **each_result(
        "memory_push(a, p, n + 5, b, 0.9)", written(a, [2], [b]), written(p, [2], [0.9]), n + 6
    ),
    "memory_push(a, p, n, b, 0.8)": a,
    "memory_decay(p / 4)": np.where(0.99 * p / 4 < 0.1, 0, 0.99 * p / 4),
    "exp_product(k, n + 1) * g": np.exp(2 * k / PHI) * g,
    "exp_gram(w)": np.exp(w @ w.T / (4 * PHI)),
    "weighted_centroid(w, b) + weighted_centroid(w, -p)": centroid(w, b),
    "listed_centroid(w, p, j - 1)": np.array([centroid(w[r], p[r] * (r >= 0)) for r in j - 1]),
    **each_result(
        "centroid_distance(a, b)",
        np.linalg.norm(a - b, axis=1),
        np.exp(-np.linalg.norm(a - b, axis=1) / PHI),
    ),
    "damped_difference(a, b)": (a - b) * np.exp(-abs(a - b) / PHI),
    "centroid_pull(a, b, p, 0.25)": 0.75 * a + 0.25 * (a + p[:, None] * (b - a)),
    "score_pull(a, b, p)": (1 - p[:, None]) ** 2 * (b - a),
    "gradient_blend(2 * a, a, b, p, 0.25, 3, 3) + gradient_blend(a, a, b, p, 0.25, 2, 3)": (
        2.5 * a + 0.25 * p[:, None] * (b - a)
    ),
}

TRANSFORMS = {
    **each_result("vjp(matmul(a, w), w, wrt=[a, w])", w @ w.T, a.T @ w),
    "jvp(exp(b) * p, p, b, wrt=[b, p])": np.exp(b) * (p * p + b),
    "grad(sum(b * detach(b * p)), wrt=[b])": b * p,
    "grad(sum(alias(b, 0) * b * alias(b, 1)), wrt=alias(b, 0))": b * b,
}

SHEAVES = {
    "restrict(w, to=tail, from=strip)": w[[3, 1, 2]],
    "glue(ends, restrict(a, head, strip), restrict(a, tail, strip))": a,
    **each_result(
        "check_compatible(ends, restrict(b, head, strip), restrict(p, tail, strip))",
        np.False_,
        np.int64(2),
    ),
}

FAMILIES = {
    "elementwise": ELEMENTWISE,
    "shapes": SHAPES,
    "reductions": REDUCTIONS,
    "products": PRODUCTS,
    "layers": LAYERS,
    "attention": ATTENTION,
    "complex": COMPLEX,
    "sampling": SAMPLING,
    "transforms": TRANSFORMS,
    "sheaves": SHEAVES,
}
EXPECTED = {call: result for family in FAMILIES.values() for call, result in family.items()}
