"""PyTorch's ATen operators in terms of assay's. Each takes its ATen operator's arguments."""

import math
import operator
from collections.abc import Callable
from typing import Any

from . import ops
from ._capture import Tensor

Table = dict[str, Callable[..., Any]]


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise NotImplementedError(f"assay does not take {what}")


def _scaled(value: Any, factor: Any) -> Any:
    return value if factor == 1 else value * factor


def _axes(dim: Any) -> Any:
    return None if dim is None or dim == [] else dim


def _reduction(name: str) -> Callable[..., Any]:
    return lambda x, dim=None, keepdim=False: getattr(ops, name)(x, _axes(dim), keepdim)


def _extreme(name: str) -> Callable[..., Any]:
    def extreme(x: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
        if isinstance(dim, Tensor):
            return getattr(ops, f"{name}imum")(x, dim)
        value = getattr(ops, name)(x, dim, keepdim)
        return value if dim is None else (value, getattr(ops, f"arg{name}")(x, dim, keepdim))

    return extreme


def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode == "floor":
        return a // b
    quotient = a / b
    if rounding_mode is None or quotient.type[0] in "iu":
        return quotient
    return ops.sign(quotient) * ops.floor(abs(quotient))


def _power(a: Any, b: Any) -> Any:
    if isinstance(b, Tensor) or b not in (0.5, 1, 2, 3):
        return ops.pow(a, b)
    return ops.sqrt(a) if b == 0.5 else a if b == 1 else a * a if b == 2 else a * a * a


def _variance(x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    lost = 1 if correction is None else correction
    _require(lost == int(lost), "a correction that is no whole number")
    return ops.var(x, _axes(dim), keepdim, int(lost))


def _add_product(c: Any, a: Any, b: Any, beta: Any = 1, alpha: Any = 1) -> Any:
    product = _scaled(a @ b, alpha)
    return product if beta == 0 else product + _scaled(c, beta)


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
    return ops.index_copy(x, _slice(ops.arange(x.shape[dim]), 0, start, end, step), source, dim)


def _split(x: Tensor, sizes: list[Any], dim: int = 0) -> Any:
    ends = [sum(sizes[:count]) for count in range(len(sizes) + 1)]
    return [_slice(x, dim, start, end) for start, end in zip(ends, ends[1:], strict=False)]


def _pad(x: Tensor, amounts: list[Any], value: Any = 0) -> Any:
    return ops.pad(
        x, amounts[::2], amounts[1::2], 0, value, list(range(-1, -1 - len(amounts) // 2, -1))
    )


def _index(x: Tensor, indices: list[Any]) -> Any:
    given = [axis for axis, each in enumerate(indices) if each is not None]
    _require(len(given) == 1 and indices[given[0]].type != "bool", "a mask, or several indices")
    index = indices[given[0]]
    return ops.take(x, ops.where(index < 0, index + x.shape[given[0]], index), given[0])


def _embedding_backward(grad: Tensor, ids: Tensor, count: Any, padding: int, scales: bool) -> Any:
    _require(not scales, "scale_grad_by_freq")
    flat, width = ops.flatten(ids), grad.shape[-1]
    rows = ops.where((flat == padding)[:, None], 0, ops.reshape(grad, [-1, width]))
    return ops.index_add(ops.broadcast(ops.cast(0, grad.type), [count, width]), flat, rows)


def _layer_norm(x: Tensor, shape: list[Any], weight: Any, bias: Any, eps: float) -> Any:
    flat = [None if each is None else ops.flatten(each, -len(shape)) for each in (x, weight, bias)]
    y, *statistics = ops.layer_norm(*flat, eps, results=3)
    kept = x.shape[: x.ndim - len(shape)] + (1,) * len(shape)
    return ops.reshape(y, x.shape), *(ops.reshape(each, kept) for each in statistics)


def _convolution(x: Tensor, weight: Tensor, bias: Any, *rest: Any) -> Any:
    stride, padding, dilation, transposed, _, groups = rest
    _require(
        not transposed and x.ndim in (3, 4), "a transposed convolution, or one in 3 dimensions"
    )
    return getattr(ops, f"conv{x.ndim - 2}d")(x, weight, bias, stride, padding, dilation, groups)


def _max_pool(
    x: Tensor,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil: bool = False,
) -> Any:
    _require(not ceil, "ceil_mode")
    return ops.max_pool2d(x, kernel, stride or None, padding, dilation), None


def _attention(
    q: Tensor, k: Tensor, v: Tensor, dropout_p: float = 0, is_causal: bool = False, **rest: Any
) -> Any:
    """Its second result serves only PyTorch's backward operator, so in training both stay there."""
    _require(dropout_p == 0, "dropout in attention")
    return ops.attention(q, k, v, is_causal, rest.get("scale"), rest.get("attn_mask")), None


def _constant(value: Any, shape: Any = ()) -> Any:
    """A graph's numbers are exact, so this is rounded only when it takes its traced type."""
    return ops.broadcast(int(value) if isinstance(value, bool) else value, list(shape))


def _arange(start: Any, end: Any = None, step: Any = 1) -> Any:
    _require(not any(isinstance(each, float) for each in (start, end, step)), "a range of floats")
    return ops.arange(start, end, step)


_ALIKE = """abs acos asin atan atan2 ceil clamp cos cosh cumsum erf exp exp2 expm1 floor leaky_relu
log log1p log2 maximum minimum mish neg reciprocal relu remainder round rsqrt sigmoid sign silu sin
sinh sqrt tan tanh"""

# Their tensors first take the result's type, unless both are floats.
PROMOTING: Table = {
    **{name: getattr(ops, name) for name in _ALIKE.split()},
    **{name: _reduction(name) for name in ("sum", "mean", "prod", "logsumexp")},
    **{name: operator.matmul for name in ("mm", "bmm", "mv", "dot")},
    "add": lambda a, b, alpha=1: a + _scaled(b, alpha),
    "sub": lambda a, b, alpha=1: a - _scaled(b, alpha),
    "rsub": lambda a, b, alpha=1: b - _scaled(a, alpha),
    "mul": operator.mul,
    "div": _divide,
    "pow": _power,
    "gelu": ops.gelu,
    "hardtanh": lambda x, min_val=-1, max_val=1: ops.clamp(x, min_val, max_val),
    "addmm": _add_product,
    "baddbmm": _add_product,
    "cat": lambda tensors, dim=0: ops.concat(tensors, axis=dim),
    "bitwise_and": ops.bitwise_and,
    "bitwise_or": ops.bitwise_or,
    "bitwise_xor": ops.bitwise_xor,
    "bitwise_not": ops.bitwise_not,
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
    "select": lambda x, dim, index: x[(slice(None),) * (dim % x.ndim) + (index,)],
    "split_with_sizes": _split,
}

OPERATORS: Table = {
    **PROMOTING,
    **VIEWS,
    **{
        name: getattr(ops, name)
        for name in ("eq", "ne", "lt", "le", "gt", "ge", "where", "tril", "triu")
    },
    **{name: _reduction(name) for name in ("any", "all", "argmax", "argmin")},
    **{name: lambda x: x for name in ("clone", "_to_copy", "lift_fresh_copy")},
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
    "sort": lambda x, dim=-1, descending=False, stable=None: ops.sort(
        x, dim, descending, results=2
    ),
    "topk": lambda x, k, dim=-1, largest=True, _=True: ops.topk(x, k, dim, largest, results=2),
    "native_layer_norm": _layer_norm,
    "native_group_norm": lambda x, weight, bias, *rest: ops.group_norm(
        x, rest[3], weight, bias, rest[4], results=3
    ),
    "_native_batch_norm_legit_no_training": lambda x, weight, bias, mean, variance, _, eps: (
        ops.batch_norm(x, mean, variance, weight, bias, eps=eps),
        None,
        None,
    ),
    "convolution": _convolution,
    "max_pool2d_with_indices": _max_pool,
    "_scaled_dot_product_flash_attention_for_cpu": _attention,
    "embedding": lambda weight, ids, *_: ops.take(weight, ids),
    "embedding_dense_backward": _embedding_backward,
    "index": _index,
    "index_select": lambda x, dim, index: ops.index_select(x, index, dim),
    "index_add": lambda x, dim, index, source, alpha=1: ops.index_add(
        x, index, _scaled(source, alpha), dim
    ),
    "gather": lambda x, dim, index, sparse_grad=False: ops.gather(x, index, dim),
    "scatter": lambda x, dim, index, source: ops.scatter(x, index, source, dim),
    "scatter_add": lambda x, dim, index, source: ops.scatter_add(x, index, source, dim),
    "slice_scatter": _slice_scatter,
    "select_scatter": lambda x, source, dim, index: _slice_scatter(
        x, ops.unsqueeze(source, dim), dim, index, index + 1 or None
    ),
    "copy": lambda x, source, _=False: ops.broadcast(source, x.shape),
    "flip": ops.reverse,
    "constant_pad_nd": _pad,
    "scalar_tensor": _constant,
    "full": lambda shape, value: _constant(value, shape),
    "full_like": lambda x, value: _constant(value, x.shape),
    "arange": _arange,
    "sym_size": lambda x, dim: x.shape[dim],
    "sym_numel": lambda x: math.prod(x.shape),
}

# What a traced function does to sizes, and to the results of an operator that has several.
PLAIN: Table = {
    **{
        name: getattr(operator, name)
        for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "neg", "pow", "getitem")
    },
    "sym_float": lambda size: size,
    "sym_sqrt": ops.sqrt,
    "sqrt": ops.sqrt,
}
