"""PyTorch's ATen operators in terms of assay's. Each takes its ATen operator's arguments."""

import math
import operator
from collections.abc import Callable
from typing import Any

from . import ops
from ._aten_algebra import REFERENCE_ALGEBRA, REFERENCE_FUNCTIONS
from ._aten_indexing import INDEXING, REFERENCE_INDEXING, SCATTERS, SEARCHES
from ._aten_layers import LAYERS, REFERENCE_LAYERS
from ._aten_types import Table, arithmetic_type, converted, is_integer, is_number, require, rounded
from ._capture import Tensor, floor_quotient


def _scaled(value: Any, factor: Any) -> Any:
    return value if is_number(factor, 1) else ops.mul(value, factor)


def _axes(dim: Any) -> Any:
    return None if dim is None or dim == [] else dim


def _reduction(name: str) -> Callable[..., Any]:
    return lambda x, dim=None, keepdim=False: getattr(ops, name)(x, _axes(dim), keepdim)


def _truth(name: str) -> Callable[..., Any]:
    """Unlike the other reductions, these take no axes to mean none."""
    return lambda x, dim=None, keepdim=False: (
        x != 0 if dim == [] else getattr(ops, name)(x != 0, dim, keepdim)
    )


def _extreme(name: str) -> Callable[..., Any]:
    def extreme(x: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
        if isinstance(dim, Tensor):
            return getattr(ops, f"{name}imum")(x, dim)
        value = getattr(ops, name)(x, dim, keepdim)
        return (
            value if dim is None else (value, getattr(ops, f"arg{name}")(rounded(x), dim, keepdim))
        )

    return extreme


def _sort(x: Tensor, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    order = ops.argsort(rounded(x), dim, descending)
    return ops.gather(x, order, dim), order


def _floor_divide(a: Any, b: Any) -> Any:
    """By way of the remainder, which is exact: a / b may be rounded up to a whole number."""
    left = ops.remainder(ops.abs(a), ops.abs(b))
    quotient = ops.round((ops.abs(a) - left) / ops.abs(b))
    below = ops.where(left == 0, -quotient, -quotient - 1)
    return ops.where(
        ops.eq(b, 0), ops.div(a, b), ops.where(ops.lt(a, 0) == ops.lt(b, 0), quotient, below)
    )


def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    quotient = ops.div(a, b)
    if rounding_mode == "floor":
        return floor_quotient(a, b) if is_integer(quotient.type) else _floor_divide(a, b)
    if rounding_mode is None or is_integer(quotient.type):
        return quotient
    by_tensor = isinstance(b, Tensor) and b.ndim > 0
    quotient = ops.cast(quotient, quotient.type if by_tensor else arithmetic_type(quotient.type))
    return ops.sign(quotient) * ops.floor(abs(quotient))


def _power(a: Any, b: Any) -> Any:
    if is_number(b, 0.5, -0.5):
        return ops.sqrt(a) if b > 0 else ops.rsqrt(a)
    if is_number(b, 1, 2, 3):
        return a if b == 1 else a * a if b == 2 else a * a * a
    if not isinstance(b, Tensor) or b.type[0] != "i":
        return ops.pow(a, b)
    # A negative power of an integer is truncated to 0, unless the base is 1 or -1.
    whole = ops.pow(a, ops.where(b < 0, b & 1, b))
    return ops.where((b < 0) & ops.ne(ops.abs(a), 1), 0, whole)


def _magnitude(x: Tensor) -> Any:
    """As in C, an infinite part outweighs one that is NaN."""
    if x.type[0] != "c":
        return abs(x)
    is_infinite = (abs(ops.real(x)) == math.inf) | (abs(ops.imag(x)) == math.inf)
    return ops.where(is_infinite, math.inf, abs(x))


def _exponential(x: Tensor) -> Any:
    """As in C, a magnitude of 0 needs no angle."""
    return ops.where(ops.real(x) == -math.inf, 0, ops.exp(x)) if x.type[0] == "c" else ops.exp(x)


def _variance(x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    lost = 1 if correction is None else correction
    if lost == int(lost):
        return ops.var(x, _axes(dim), keepdim, int(lost))
    spread = ops.var(x, _axes(dim), keepdim, 0)
    count = ops.size(x) / ops.size(spread)
    return spread * count / ops.maximum(count - lost, 0)


def _add_product(c: Any, a: Any, b: Any, beta: Any = 1, alpha: Any = 1) -> Any:
    product = _scaled(a @ b, alpha)
    return product if is_number(beta, 0) else product + _scaled(c, beta)


def _expand(x: Tensor, size: list[Any], implicit: bool = False) -> Any:
    own = (1,) * (len(size) - x.ndim) + x.shape
    keeps = [isinstance(each, int) and each == -1 for each in size]
    return ops.broadcast(x, [own[axis] if keeps[axis] else each for axis, each in enumerate(size)])


def _swap(x: Tensor, first: int, second: int) -> Any:
    order = list(range(x.ndim))
    if order:
        order[first], order[second] = order[second], order[first]
    return ops.transpose(x, order)


def _slice(x: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    return ops.slice(x, start, None if isinstance(end, int) and end >= 2**48 else end, step, dim)


def _slice_scatter(
    x: Tensor, source: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Any:
    places = _slice(ops.arange(x.shape[dim]), 0, start, end, step)
    return ops.index_copy(x, places, converted(source, x.type), dim)


def _select(x: Tensor, dim: int, index: Any) -> Any:
    one = _slice(x, dim, index, None if is_number(index, -1) else index + 1)
    return ops.reshape(one, x.shape[:dim] + x.shape[dim % x.ndim + 1 :])


def _split(x: Tensor, sizes: list[Any], dim: int = 0) -> Any:
    ends = [sum(sizes[:count]) for count in range(len(sizes) + 1)]
    return [_slice(x, dim, start, end) for start, end in zip(ends, ends[1:], strict=False)]


def _concatenated(tensors: list[Tensor], dim: int = 0) -> Any:
    """An empty vector goes with any shape."""
    kept = [each for each in tensors if each.ndim > 1 or not is_number(each.shape[0], 0)]
    return ops.concat(kept, axis=dim) if kept else tensors[0]


def _round(x: Tensor, decimals: int = 0) -> Any:
    require(decimals == 0, "decimals")
    return ops.round(x)


def _pad(x: Tensor, amounts: list[Any], value: Any = 0) -> Any:
    for axis, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True), 1):
        cuts = [-min(each, 0) if isinstance(each, int) else 0 for each in (before, after)]
        x = ops.pad(x, before + cuts[0], after + cuts[1], 0, value, -axis)
        x = _slice(x, -axis, cuts[0], -cuts[1] or None) if any(cuts) else x
    return x


def _constant(value: Any, shape: Any = ()) -> Any:
    return ops.broadcast(value, list(shape))


def _arange(start: Any, end: Any = None, step: Any = 1) -> Any:
    start, end = (0, start) if end is None else (start, end)
    start, end, step = (
        int(each) if isinstance(each, bool) else each for each in (start, end, step)
    )
    if not any(isinstance(each, float) for each in (start, end, step)):
        return ops.arange(start, end, step)
    if not any(isinstance(each, Tensor) for each in (start, end, step)):
        return (
            ops.arange(math.ceil((end - start) / step))
            * ops.promote(step * 1.0, ops.cast(1, "f32"))
            + start
        )
    require(
        all(isinstance(each, Tensor) or each == int(each) for each in (start, end, step)),
        "a range of fractions that varies",
    )
    return ops.arange(
        *(each if isinstance(each, Tensor) else int(each) for each in (start, end, step))
    )


def _size_power(base: Any, exponent: Any) -> Any:
    """A product of sizes is a size, and a power is only a real number."""
    is_small = isinstance(exponent, int) and 0 < exponent < 5
    return math.prod([base] * exponent) if is_small else base**exponent


def _either(own: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: (ours if isinstance(a, Tensor) or isinstance(b, Tensor) else own)(a, b)


_ALIKE = """acos asin atan atan2 ceil clamp cos cosh cumsum erf exp2 expm1 floor leaky_relu
log log1p log2 maximum minimum mish neg reciprocal relu remainder rsqrt sigmoid sign silu sin
sinh sqrt tan tanh"""

# Their operands first take the result's type.
PROMOTING: Table = {
    **{name: getattr(ops, name) for name in _ALIKE.split()},
    **{name: _reduction(name) for name in ("sum", "mean", "prod", "logsumexp")},
    **{name: operator.matmul for name in ("mm", "bmm", "mv", "dot")},
    "add": lambda a, b, alpha=1: ops.add(a, _scaled(b, alpha)),
    "sub": lambda a, b, alpha=1: ops.sub(a, _scaled(b, alpha)),
    "rsub": lambda a, b, alpha=1: ops.sub(b, _scaled(a, alpha)),
    "round": _round,
    "mul": ops.mul,
    "where": ops.where,
    "abs": _magnitude,
    "exp": _exponential,
    "div": _divide,
    "pow": _power,
    "gelu": ops.gelu,
    "hardtanh": lambda x, min_val=-1, max_val=1: ops.clamp(x, min_val, max_val),
    "addmm": _add_product,
    "baddbmm": _add_product,
    "cat": _concatenated,
    "bitwise_and": ops.bitwise_and,
    "bitwise_or": ops.bitwise_or,
    "bitwise_xor": ops.bitwise_xor,
    "bitwise_not": ops.bitwise_not,
}

# Their operands take the type that their sum would have.
COMPARING: Table = {name: getattr(ops, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}

# Their numbers take the result's type.
FILLING: Table = {
    "scalar_tensor": _constant,
    "full": lambda shape, value: _constant(value, shape),
    "full_like": lambda x, value: _constant(value, x.shape),
    "constant_pad_nd": _pad,
    **SCATTERS,
    "index_add": lambda x, dim, index, source, alpha=1: ops.index_add(
        x, index, _scaled(source, alpha), dim
    ),
}

COPIES: Table = {
    **{name: lambda x: x for name in ("clone", "_to_copy", "lift_fresh_copy")},
    "copy": lambda x, source, _=False: ops.broadcast(source, x.shape),
}

# They are smooth in their numbers, so a bound covers the rounding of those.
ARITHMETIC = {"add", "sub", "rsub", "mul", "div", "leaky_relu", "addmm", "baddbmm"}

# They are not continuous, so they must see their operands as PyTorch has stored them.
JUMPING = {
    *COMPARING,
    *SEARCHES,
    *("trunc", "fmod", "cummax", "cummin"),
    *("floor", "ceil", "round", "sign", "remainder", "argmax", "argmin", "any", "all"),
    *("logical_not", "logical_and", "logical_or"),
}

VIEWS: Table = {
    **{name: ops.reshape for name in ("view", "_unsafe_view", "reshape")},
    **{name: lambda x: x for name in ("alias", "detach")},
    "permute": ops.transpose,
    "transpose": _swap,
    "t": lambda x: _swap(x, 0, -1),
    "expand": _expand,
    "unsqueeze": ops.unsqueeze,
    "squeeze": ops.squeeze,
    "slice": _slice,
    "select": _select,
    "split_with_sizes": _split,
}

OPERATORS: Table = {
    **PROMOTING,
    **VIEWS,
    **COMPARING,
    **FILLING,
    **COPIES,
    **{name: getattr(ops, name) for name in ("tril", "triu")},
    **{name: _reduction(name) for name in ("argmax", "argmin")},
    **{name: _truth(name) for name in ("any", "all")},
    "logical_not": lambda x: x == 0,
    "logical_and": lambda a, b: (a != 0) & (b != 0),
    "logical_or": lambda a, b: (a != 0) | (b != 0),
    "isnan": lambda x: x != x,
    "amax": _reduction("max"),
    "amin": _reduction("min"),
    "max": _extreme("max"),
    "min": _extreme("min"),
    "var": _variance,
    "_softmax": lambda x, dim, _: ops.softmax(x, dim),
    "_log_softmax": lambda x, dim, _: ops.log_softmax(x, dim),
    "sort": _sort,
    "topk": lambda x, k, dim=-1, largest=True, _=True: ops.topk(x, k, dim, largest, results=2),
    **LAYERS,
    **INDEXING,
    "slice_scatter": _slice_scatter,
    "select_scatter": lambda x, source, dim, index: _slice_scatter(
        x, ops.unsqueeze(source, dim), dim, index, None if is_number(index, -1) else index + 1
    ),
    "flip": ops.reverse,
    "arange": _arange,
    "sym_size": lambda x, dim: x.shape[dim],
    "sym_numel": lambda x: math.prod(x.shape),
}

# A reference may use these too. PyTorch's decompositions bring the rest of its operators to them.
REFERENCE_OPERATORS: Table = {
    **REFERENCE_LAYERS,
    **REFERENCE_INDEXING,
    **REFERENCE_FUNCTIONS,
    **REFERENCE_ALGEBRA,
    # What is read before it is written is a fault of the reference's.
    **dict.fromkeys(
        ("empty", "empty_strided", "empty_permuted"), lambda shape, *_: _constant(0, shape)
    ),
    "var_mean": lambda x, dim=None, *, correction=None, keepdim=False: (
        _variance(x, dim, correction=correction, keepdim=keepdim),
        ops.mean(x, _axes(dim), keepdim),
    ),
    # They only raise errors. In a graph, the operator that has no result does that.
    **dict.fromkeys(
        ("_linalg_check_errors", "_assert_async", "_assert_tensor_metadata"), lambda *_, **__: None
    ),
    "addbmm": lambda c, a, b, beta=1, alpha=1: _add_product(
        c, ops.flatten(ops.transpose(a, [1, 0, 2]), 1), ops.flatten(b, 0, 1), beta, alpha
    ),
    "logical_xor": lambda a, b: (a != 0) ^ (b != 0),
}

# What a traced function does to sizes, and to the results of an operator that has several.
PLAIN: Table = {
    **{
        name: getattr(operator, name)
        for name in ("add", "sub", "mul", "truediv", "floordiv", "neg", "getitem")
    },
    "mod": _either(operator.mod, lambda a, b: a - a // b * b),
    "pow": _size_power,
    "sym_max": _either(max, ops.maximum),
    "sym_min": _either(min, ops.minimum),
    "sym_float": lambda size: size,
    "sym_sqrt": ops.sqrt,
    "sqrt": ops.sqrt,
}
