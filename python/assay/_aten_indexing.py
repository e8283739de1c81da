"""ATen's operators that index, scatter and search, in terms of assay's."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from . import ops
from ._aten_types import Table, converted, is_float, require
from ._capture import Tensor

_MASKS = ("bool", "u8")


def _from_the_front(index: Tensor, extent: Any) -> Any:
    return ops.where(index < 0, index + extent, index)


def _checked(index: Tensor, extent: Any) -> Any:
    """Once several indices are one, an error in any of them would no longer show."""
    return ops.take(ops.arange(extent), _from_the_front(index, extent))


class _Indexed:
    """A tensor with its indexed axes first and made one, and the index into that axis."""

    def __init__(self, x: Tensor, indices: Sequence[Any]) -> None:
        given = [axis for axis, each in enumerate(indices) if each is not None]
        require(all(indices[at].type not in _MASKS for at in given), "a mask among indices")
        others = [axis for axis in range(x.ndim) if axis not in given]
        self.order, self.moved = given + others, ops.transpose(x, given + others)
        self.flat = ops.flatten(self.moved, 0, len(given) - 1)
        index: Any = functools.reduce(
            lambda total, at: total * x.shape[at] + _checked(indices[at], x.shape[at]), given, 0
        )
        self.index = index
        # As in NumPy, neighbouring indices keep their place, and others go to the front.
        before = given[0] if given[-1] - given[0] == len(given) - 1 else 0
        own, count = index.ndim, index.ndim + len(others)
        self.result_order = [*range(own, own + before), *range(own), *range(own + before, count)]

    def picked(self) -> Any:
        return ops.transpose(ops.take(self.flat, self.index), self.result_order)

    def written(self, values: Tensor, write: Callable[..., Any]) -> Any:
        rest = self.flat.shape[1:]
        shape = [(*self.index.shape, *rest)[axis] for axis in self.result_order]
        laid = ops.transpose(_expanded(values, shape), _inverse(self.result_order))
        source = ops.reshape(laid, [math.prod(self.index.shape), *rest])
        flat = write(self.flat, ops.flatten(self.index), source)
        return ops.transpose(ops.reshape(flat, self.moved.shape), _inverse(self.order))


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _expanded(values: Tensor, shape: Sequence[Any]) -> Any:
    extra = max(values.ndim - len(shape), 0)
    return ops.broadcast(ops.reshape(values, values.shape[extra:]), list(shape))


def _index(x: Tensor, indices: list[Any]) -> Any:
    given = [axis for axis, each in enumerate(indices) if each is not None]
    index = indices[given[0]]
    if len(given) > 1 or index.type in _MASKS:
        return _Indexed(x, indices).picked()
    return ops.take(x, _from_the_front(index, x.shape[given[0]]), given[0])


def _index_put(x: Tensor, indices: list[Any], values: Tensor, accumulate: bool = False) -> Any:
    values = converted(values, x.type)
    given = [(axis, each) for axis, each in enumerate(indices) if each is not None]
    if len(given) == 1 and given[0][1].type in _MASKS:
        axis, mask = given[0]
        after = x.ndim - axis - mask.ndim
        require(values.ndim <= after or values.shape == (1,), "a value for each true element")
        wanted = ops.reshape(mask != 0, mask.shape + (1,) * after)
        return ops.where(wanted, x + values if accumulate else values, x)
    if len(given) == 1 and given[0][1].ndim == 1 and not accumulate:
        # With no axis moved, the planner can write it in place.
        axis, index = given[0]
        shape = [*x.shape[:axis], index.shape[0], *x.shape[axis + 1 :]]
        return ops.index_copy(
            x, _from_the_front(index, x.shape[axis]), _expanded(values, shape), axis
        )
    return _Indexed(x, indices).written(values, _index_add if accumulate else ops.index_copy)


def _index_add(x: Tensor, index: Tensor, source: Tensor) -> Any:
    if x.type != "bool":
        return ops.index_add(x, index, source)
    return ops.index_add(ops.cast(x, "i64"), index, ops.cast(source, "i64")) != 0


def _scatter_reduce(
    x: Tensor, dim: int, index: Tensor, source: Any, reduce: str, *, include_self: bool = True
) -> Any:
    dim %= x.ndim
    source = (
        source if isinstance(source, Tensor) and source.ndim else ops.broadcast(source, index.shape)
    )
    zeros = ops.broadcast(ops.cast(0, "i64"), x.shape)
    counts = ops.scatter_add(zeros, index, 1, dim)
    takes_own = (counts == 0) | ops.cast(int(include_self), "bool")
    if reduce in ("sum", "add", "mean"):
        total = ops.scatter_add(ops.where(takes_own, x, 0), index, source, dim)
        divide = operator.truediv if is_float(x.type) else operator.floordiv
        return divide(total, counts + takes_own) if reduce == "mean" else total
    # Each element of x looks at its whole line of the source.
    longer = [0 if axis == dim else x.shape[axis] - index.shape[axis] for axis in range(x.ndim)]
    source = ops.slice(source, [0] * x.ndim, index.shape)
    index, source = (
        ops.unsqueeze(ops.pad(each, 0, longer, 0, value), dim)
        for each, value in ((index, -1), (source, 0))
    )
    hits = index == ops.unsqueeze(ops.iota(x, dim), dim + 1)
    if reduce in ("prod", "multiply"):
        return ops.prod(ops.where(hits, source, 1), dim + 1) * ops.where(takes_own, x, 1)
    own, other = ("max", "min") if reduce == "amax" else ("min", "max")
    idle = getattr(ops, other)(source, dim + 1, True)
    if is_float(x.type):
        idle = -math.inf if reduce == "amax" else math.inf
    found = getattr(ops, own)(ops.where(hits, source, idle), dim + 1)
    both = getattr(ops, f"{own}imum")(found, x) if include_self else found
    return ops.where(counts == 0, x, both)


def _scatter(x: Tensor, dim: int, index: Tensor, source: Any, reduce: str | None = None) -> Any:
    if reduce is None:
        return ops.scatter(x, index, source, dim)
    return _scatter_reduce(x, dim, index, source, reduce)


def _index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, *rest: Any, **named: Any
) -> Any:
    spread = ops.broadcast(ops.flatten(index), source.shape, [dim % x.ndim])
    return _scatter_reduce(x, dim, spread, source, *rest, **named)


def _embedding_backward(grad: Tensor, ids: Tensor, count: Any, padding: int, scales: bool) -> Any:
    require(not scales, "scale_grad_by_freq")
    flat, width = ops.flatten(ids), grad.shape[-1]
    rows = ops.where((flat == padding)[:, None], 0, ops.reshape(grad, [-1, width]))
    return ops.index_add(ops.broadcast(ops.cast(0, grad.type), [count, width]), flat, rows)


def _embedding_bag(
    weight: Tensor, ids: Tensor, offsets: Tensor, _: bool = False, *rest: Any
) -> Any:
    defaults: list[Any] = [0, False, None, False, -1]
    mode, _, factors, has_last, padding = [*rest, *defaults[len(rest) :]]
    starts = offsets[:-1] if has_last else offsets
    bags = ops.sum(ops.unsqueeze(ops.arange(ids.shape[0]), 1) >= starts, 1) - 1
    counts = (ids != padding) & (bags >= 0)
    rows = ops.take(weight, ids) if factors is None else ops.take(weight, ids) * factors[:, None]
    zeros = ops.broadcast(ops.cast(0, weight.type), [starts.shape[0], weight.shape[1]])
    bags = ops.maximum(bags, 0)
    sizes = ops.index_add(ops.cast(zeros[:, 0], "i64"), bags, ops.cast(counts, "i64"))[:, None]
    if mode == 2:
        rows = ops.where(counts[:, None], rows, -math.inf)
        y = ops.where(
            sizes == 0, 0, _index_reduce(zeros, 0, bags, rows, "amax", include_self=False)
        )
    else:
        y = ops.index_add(zeros, bags, ops.where(counts[:, None], rows, 0))
    return y / ops.maximum(sizes, 1) if mode == 1 else y, None, None, None


def _repeated_places(counts: Tensor, *, output_size: Any = None) -> Any:
    require(output_size is not None, "repeats without an output_size")
    return ops.sum(ops.cumsum(counts) <= ops.unsqueeze(ops.arange(output_size), 1), 1)


def _histogram(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Any:
    require(min < max, "a histogram whose range follows from the data")
    x = ops.flatten(ops.promote(x, ops.cast(1, "f32")))
    places = ops.clamp(ops.cast((x - min) * bins / (max - min), "i64"), 0, bins - 1)
    zeros = ops.broadcast(ops.cast(0, "i64"), [bins])
    return ops.index_add(zeros, places, ops.cast((x >= min) & (x <= max), "i64"))


def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Any:
    shape = (x + mask).shape
    wanted = ops.flatten(ops.broadcast(mask, shape))
    values = ops.take(ops.flatten(source), ops.where(wanted, ops.cumsum(wanted) - 1, 0))
    return ops.where(mask, ops.reshape(values, shape), x)


def _search(edges: Tensor, x: Any, *, right: bool = False, side: Any = None, **rest: Any) -> Any:
    if rest.get("sorter") is not None:
        edges = ops.gather(edges, rest["sorter"], -1)
    edges, x = edges if edges.ndim == 1 else ops.unsqueeze(edges, -2), ops.unsqueeze(x, -1)
    # NaN comes after every number.
    after = edges > x if right or side == "right" else edges >= x
    return ops.sum(~after, -1)


def _unfold(x: Tensor, dim: int, size: Any, step: Any) -> Any:
    dim %= x.ndim
    starts = ops.arange((x.shape[dim] - size) // step + 1) * step
    windows = ops.take(x, ops.unsqueeze(starts, 1) + ops.arange(size), dim)
    return ops.transpose(windows, [*range(dim + 1), *range(dim + 2, x.ndim + 1), dim + 1])


def _diagonal_scatter(x: Tensor, source: Tensor, *which: int) -> Any:
    places = ops.diagonal(
        ops.reshape(ops.arange(math.prod(x.shape)), x.shape), *_diagonal_of(*which)
    )
    flat = ops.index_copy(
        ops.flatten(x), ops.flatten(places), ops.flatten(converted(source, x.type))
    )
    return ops.reshape(flat, x.shape)


def _diagonal_of(offset: int = 0, first: int = 0, second: int = 1) -> tuple[int, int, int]:
    return offset, first, second


def _repeat(x: Tensor, counts: Sequence[Any]) -> Any:
    for axis, count in enumerate(counts, -len(counts)):
        x = x if -axis <= x.ndim else ops.reshape(x, (1,) * (-axis - x.ndim) + x.shape)
        if not isinstance(count, int) or count != 1:
            shape = [*x.shape[:axis], count, *x.shape[axis:]]
            x = ops.flatten(ops.broadcast(ops.unsqueeze(x, axis - 1), shape), axis - 1, axis)
    return x


def as_strided(traced: Any, x: Tensor, shape: Any, strides: Any, offset: Any = None) -> Any:
    """`traced` is x as PyTorch has laid it out. Only x's own elements may be read."""
    layout = (*traced.shape, *traced.stride(), traced.storage_offset(), *shape, *strides)
    require(all(isinstance(each, int) for each in layout), "strides of sizes that vary")
    order = sorted(range(x.ndim), key=lambda axis: -traced.stride(axis))
    require(traced.permute(order).is_contiguous(), "strides into a tensor that has gaps")
    flat = ops.flatten(ops.transpose(x, order))
    start = 0 if offset is None else offset - traced.storage_offset()
    reach = sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
    require(0 in shape or 0 <= start < traced.numel() - reach, "strides that leave their tensor")
    is_same = all(
        own == theirs or n == 1
        for n, own, theirs in zip(shape, strides, traced.stride(), strict=False)
    )
    if is_same and start == 0 and tuple(shape) == x.shape:
        return x
    places = ops.cast(start, "i64")
    for extent, stride in zip(shape, strides, strict=True):
        places = ops.unsqueeze(places, -1) + ops.arange(extent) * stride
    return ops.take(flat, places)


def _order_statistic(x: Tensor, k: Any, dim: int, keepdim: bool, heeds_nan: bool = False) -> Any:
    order = ops.argsort(x, dim)
    place = ops.slice(order, k - 1, k, axis=dim)
    if heeds_nan:
        place = ops.where(ops.any(x != x, dim, True), ops.argmax(x != x, dim, True), place)
    found = ops.gather(x, place, dim), place
    return found if keepdim else tuple(ops.squeeze(each, dim) for each in found)


def _median(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return _median(ops.flatten(x), 0)[0]
    return _order_statistic(x, (x.shape[dim] + 1) // 2, dim, keepdim, heeds_nan=True)


# Their numbers take the result's type.
SCATTERS: Table = {"scatter": _scatter}

INDEXING: Table = {
    "embedding": lambda weight, ids, *_: ops.take(weight, ids),
    "embedding_dense_backward": _embedding_backward,
    "index": _index,
    **dict.fromkeys(("index_put", "_unsafe_index_put"), _index_put),
    "index_select": lambda x, dim, index: ops.index_select(x, ops.flatten(index), dim),
    "gather": lambda x, dim, index, sparse_grad=False: ops.gather(x, index, dim),
    "scatter_add": lambda x, dim, index, source: ops.scatter_add(x, index, source, dim),
}

# They are not continuous.
SEARCHES: Table = {
    "searchsorted": _search,
    "bucketize": lambda x, edges, **named: _search(edges, x, **named),
    "kthvalue": lambda x, k, dim=-1, keepdim=False: _order_statistic(x, k, dim, keepdim),
    "median": _median,
    "histc": _histogram,
}

REFERENCE_INDEXING: Table = {
    **SEARCHES,
    "_unsafe_index": _index,
    "scatter_reduce": _scatter_reduce,
    "index_reduce": _index_reduce,
    "masked_scatter": _masked_scatter,
    "unfold": _unfold,
    "diagonal": lambda x, *which: ops.diagonal(x, *_diagonal_of(*which)),
    "diagonal_scatter": _diagonal_scatter,
    "repeat": _repeat,
    "repeat_interleave": _repeated_places,
    "put": lambda x, index, source, accumulate=False: ops.reshape(
        _index_put(ops.flatten(x), [ops.flatten(index)], ops.flatten(source), accumulate), x.shape
    ),
    **dict.fromkeys(("_embedding_bag", "_embedding_bag_forward_only"), _embedding_bag),
}
