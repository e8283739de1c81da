"""ATen's factorisations, complex numbers and rarer functions, for references."""

import math
from typing import Any

from . import ops
from ._aten_types import Table, is_float, is_integer, require
from ._capture import Tensor


def _no_failure(a: Tensor) -> Any:
    """LAPACK's `info`. In a graph, a matrix that has no answer is an error."""
    return lambda: ops.broadcast(ops.cast(0, "i32"), a.shape[:-2])


def _identity(a: Tensor) -> Any:
    return ops.cast(ops.iota(a, -1) == ops.iota(a, -2), a.type)


def _cholesky(a: Tensor, *, upper: bool = False, check_errors: bool = False) -> Any:
    return ops.cholesky(a.T).T if upper else ops.cholesky(a), _no_failure(a)


def _solve(a: Tensor, b: Tensor, *, left: bool = True, check_errors: bool = False) -> Any:
    is_batch_of_vectors = b.ndim == a.ndim - 1 > 1 and all(
        not isinstance(theirs, int) or not isinstance(own, int) or own == theirs
        for own, theirs in zip(a.shape, b.shape, strict=False)
    )
    if is_batch_of_vectors:
        x = ops.squeeze(ops.solve(a, ops.unsqueeze(b, -1)), -1)
    else:
        x = ops.solve(a, b) if left else ops.solve(a.T, b.T).T
    return x, None, None, _no_failure(a)


def _solve_triangular(
    a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Any:
    a = ops.where(_identity(a) != 0, 1, a) if unitriangular else a
    return (
        ops.triangular_solve(a, b, upper) if left else ops.triangular_solve(a.T, b.T, not upper).T
    )


def _cholesky_solve(b: Tensor, factor: Tensor, upper: bool = False) -> Any:
    lower = factor.T if upper else factor
    return ops.triangular_solve(lower.T, ops.triangular_solve(lower, b), True)


def _qr(a: Tensor, mode: str = "reduced") -> Any:
    require(mode == "reduced", f"the mode {mode}")
    return ops.qr(a, results=2)


def _svd(
    a: Tensor, full_matrices: bool = False, compute_uv: bool = True, driver: Any = None
) -> Any:
    u, s, v = ops.svd(a, results=3)
    return (u, s, v) if compute_uv else (None, s, None)


def _eigh(a: Tensor, triangle: str = "L", compute_v: bool = True) -> Any:
    values, vectors = ops.eigh(a if triangle.upper() == "L" else a.T, results=2)
    return values, vectors if compute_v else None


def _lu(a: Tensor, *, pivot: bool = True) -> Any:
    require(pivot, "an LU without pivoting")
    permutation, lower, upper = ops.lu(a, results=3)
    return permutation.T, lower, upper


def _truncated(x: Tensor) -> Any:
    return ops.where(x < 0, ops.ceil(x), ops.floor(x)) if is_float(x.type) else x


def _fmod(a: Any, b: Any) -> Any:
    left = ops.remainder(a, b)
    if is_integer(left.type):
        return ops.where((left != 0) & ops.ne(ops.lt(a, 0), ops.lt(b, 0)), left - b, left)
    size = ops.remainder(ops.abs(a), ops.abs(b))
    return ops.where(ops.lt(a, 0), -size, size)


def _sign_bit(x: Any) -> Any:
    if not isinstance(x, Tensor):
        return ops.cast(int(math.copysign(1, x) < 0), "bool")
    widths = {"f64": "i64", "f32": "i32", "f16": "i16", "bf16": "i16"}
    return ops.bitcast(x, widths[x.type]) < 0 if x.type in widths else x < 0


def _asinh(x: Tensor) -> Any:
    size = abs(x)
    moderate = ops.log1p(size + size * size / (1 + ops.sqrt(1 + size * size)))
    return ops.sign(x) * ops.where(size == math.inf, math.inf, moderate)


def _distances(a: Tensor, b: Tensor, p: float, _: Any) -> Any:
    gaps = abs(ops.unsqueeze(a, -2) - ops.unsqueeze(b, -3))
    if p in (0, 1, math.inf):
        return ops.max(gaps, -1) if p == math.inf else ops.sum(gaps if p else gaps != 0, -1)
    return ops.norm_l2(gaps, -1) if p == 2 else ops.sum(gaps**p, -1) ** (1 / p)


def _fourier(x: Tensor, axis: int, count: Any, sign: int, normalisation: int) -> Any:
    """By its definition, so its bound is that of a matrix product."""
    length = x.shape[axis]
    turns = ops.unsqueeze(ops.arange(length), 1) * ops.arange(count) % length
    angles = ops.promote(turns, ops.real(x)) * (2 * sign * x.capture.define("pi")[0] / length)
    order = [*(each for each in range(x.ndim) if each != axis), axis]
    y = ops.transpose(x, order) @ ops.complex(ops.cos(angles), ops.sin(angles))
    y = y / (ops.sqrt(length) if normalisation == 1 else length) if normalisation else y
    return ops.transpose(y, sorted(range(x.ndim), key=order.__getitem__))


def _complex_fourier(x: Tensor, axes: list[int], normalisation: int, forward: bool) -> Any:
    for axis in axes:
        x = _fourier(x, axis, x.shape[axis], -1 if forward else 1, normalisation)
    return x


def _fourier_of_reals(x: Tensor, axes: list[int], normalisation: int, is_half: bool) -> Any:
    length = x.shape[axes[-1]]
    x = _fourier(x, axes[-1], length // 2 + 1 if is_half else length, -1, normalisation)
    return _complex_fourier(x, axes[:-1], normalisation, True)


def _fourier_to_reals(x: Tensor, axes: list[int], normalisation: int, length: Any) -> Any:
    """The second half of the spectrum mirrors the first."""
    x, last = _complex_fourier(x, axes[:-1], normalisation, False), axes[-1]
    mirrored = ops.conj(ops.reverse(ops.slice(x, 1, (length + 1) // 2, axis=last), last))
    whole = ops.concat(ops.slice(x, 0, length // 2 + 1, axis=last), mirrored, axis=last)
    return ops.real(_fourier(whole, last, length, 1, normalisation))


def _complex_parts(x: Tensor) -> Any:
    return ops.stack(ops.real(x), ops.imag(x), axis=-1)


def _scaled_product(
    a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, *rest: Any, **named: Any
) -> Any:
    bias = rest[0] if rest else named.get("bias")
    require(a_scale.type == "f32" and a_scale.shape[1:] in ((), (1,)), "scales for blocks")
    y = (a @ b) * a_scale * b_scale
    return y if bias is None else y + bias


# Their operands first take the result's type.
REFERENCE_FUNCTIONS: Table = {
    "trunc": _truncated,
    "fmod": _fmod,
    "asinh": _asinh,
    "acosh": lambda x: ops.log1p(x - 1 + ops.sqrt(x - 1) * ops.sqrt(x + 1)),
    "atanh": lambda x: (ops.log1p(x) - ops.log1p(-x)) / 2,
    "erfc": lambda x: 1 - ops.erf(x),
    "copysign": lambda a, b: ops.where(_sign_bit(b), -abs(a), abs(a)),
    "log10": lambda x: ops.log(x) / ops.log(10),
    "hypot": lambda a, b: ops.where(
        (abs(a) == math.inf) | (abs(b) == math.inf), math.inf, ops.sqrt(a * a + b * b)
    ),
    "fmax": lambda a, b: ops.where(a != a, b, ops.where(b != b, a, ops.maximum(a, b))),
    "fmin": lambda a, b: ops.where(a != a, b, ops.where(b != b, a, ops.minimum(a, b))),
    **dict.fromkeys(("bitwise_left_shift", "__lshift__"), ops.shift_left),
    **dict.fromkeys(("bitwise_right_shift", "__rshift__"), ops.shift_right),
    "cumprod": ops.cumprod,
    "logcumsumexp": ops.logcumsumexp,
}

REFERENCE_ALGEBRA: Table = {
    "linalg_cholesky_ex": _cholesky,
    "_linalg_solve_ex": _solve,
    "linalg_solve_triangular": _solve_triangular,
    "cholesky_solve": _cholesky_solve,
    "linalg_inv_ex": lambda a, check_errors=False: (ops.solve(a, _identity(a)), _no_failure(a)),
    "cholesky_inverse": lambda a, upper=False: _cholesky_solve(_identity(a), a, upper),
    "triangular_solve": lambda b, a, upper=True, transpose=False, unitriangular=False: (
        _solve_triangular(
            a.T if transpose else a, b, upper=upper != transpose, unitriangular=unitriangular
        ),
        lambda: ops.broadcast(a, (*(a @ b).shape[:-1], a.shape[-1])),
    ),
    "_cdist_forward": _distances,
    "_fft_c2c": _complex_fourier,
    "_fft_r2c": _fourier_of_reals,
    "_fft_c2r": _fourier_to_reals,
    "signbit": _sign_bit,
    "angle": ops.arg,
    "linalg_qr": _qr,
    "_linalg_svd": _svd,
    "_linalg_eigh": _eigh,
    "linalg_lu": _lu,
    "complex": ops.complex,
    "polar": lambda size, angle: ops.complex(size * ops.cos(angle), size * ops.sin(angle)),
    "view_as_real": _complex_parts,
    "view_as_complex": lambda x: ops.complex(x[..., 0], x[..., 1]),
    **dict.fromkeys(("_conj", "conj_physical", "_conj_physical"), ops.conj),
    "_int_mm": lambda a, b: ops.cast(a, "i32") @ ops.cast(b, "i32"),
    "_scaled_mm": _scaled_product,
    "cummax": lambda x, dim: ops.cummax(x, dim, results=2),
    "cummin": lambda x, dim: ops.cummin(x, dim, results=2),
}
