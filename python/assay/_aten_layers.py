"""Convolutions, pools, norms, attention and dropout, as ATen's operators take them.

A result that costs something, and that few callers use, is given as a function that makes it.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from . import ops
from ._aten_types import Table, is_number, require, rounded
from ._capture import Tensor, vjp


def pulled_back(function: Callable[..., Any], operands: Sequence[Any], grad: Tensor) -> Any:
    """One gradient for each operand, even where two of them are one value."""
    apart = [ops.alias(each, label) for label, each in enumerate(operands)]
    y = function(*apart)
    return tuple(lambda each=each: vjp(y, grad, each) for each in apart)


def _convolution(x: Tensor, weight: Tensor, bias: Any, *rest: Any) -> Any:
    stride, padding, dilation, transposed, extra, groups = rest
    if not transposed:
        convolve = getattr(ops, f"conv{x.ndim - 2}d")
        return convolve(x, weight, bias, stride, padding, dilation, groups)
    convolve = getattr(ops, f"conv_transpose{x.ndim - 2}d")
    return convolve(x, weight, bias, stride, padding, extra, groups, dilation)


def _plain_convolution(x: Tensor, weight: Tensor, bias: Any, *rest: Any) -> Any:
    require(not rest[3], "a transposed convolution in a compiled model")
    return _convolution(x, weight, bias, *rest)


def _convolution_backward(grad: Tensor, x: Tensor, weight: Tensor, _: Any, *rest: Any) -> Any:
    found = pulled_back(lambda *both: _convolution(*both, None, *rest[:-1]), [x, weight], grad)
    return *found, lambda: ops.sum(grad, [0, *range(2, grad.ndim)])


def _max_pool(spatial: int) -> Callable[..., Any]:
    def pool(x: Tensor, kernel: Any, stride: Any = (), *rest: Any) -> Any:
        settings = (kernel, stride or None, *rest)
        own = getattr(ops, f"max_pool{spatial}d")
        return own(x, *settings), lambda: own(
            rounded(x), *settings, return_indices=True, results=2
        )[1]

    return pool


def _unpooled(values: Tensor, places: Tensor, plane: Sequence[Any], scatter: Any) -> Any:
    start = values.ndim - len(plane)
    leading = values.shape[:start]
    zeros = ops.broadcast(ops.cast(0, values.type), [*leading, math.prod(plane)])
    flat = scatter(zeros, ops.flatten(places, start), ops.flatten(values, start), -1)
    return ops.reshape(flat, [*leading, *plane])


def _max_pool_backward(spatial: int) -> Callable[..., Any]:
    return lambda grad, x, *rest: _unpooled(grad, rest[-1], x.shape[-spatial:], ops.scatter_add)


def _average_pool(spatial: int) -> Callable[..., Any]:
    return lambda x, kernel, stride=(), *rest: getattr(ops, f"avg_pool{spatial}d")(
        x, kernel, stride or None, *rest
    )


def _adaptive_windows(x: Tensor, axis: int, count: Any) -> tuple[Tensor, Any, Any]:
    """The windows along a new axis after `axis`, the places in them, and which of those count."""
    length = x.shape[axis]
    if is_number(count, 1) or (
        isinstance(length, int) and isinstance(count, int) and length % count == 0
    ):
        shape = [count, length if is_number(count, 1) else length // count]
        return ops.unflatten(x, axis, shape), ops.reshape(ops.arange(length), shape), None
    window = ops.unsqueeze(ops.arange(count), 1)
    ends = ((window + 1) * length + (count - 1)) / count
    places = window * length / count + ops.arange(length // count + 2)
    inside = ops.reshape(places < ends, places.shape + (1,) * (x.ndim - axis - 1))
    places = ops.minimum(places, ends - 1)
    return ops.take(x, places, axis), places, inside


def _adaptive_average(x: Tensor, sizes: Sequence[Any]) -> Any:
    for axis, count in enumerate(sizes, x.ndim - len(sizes)):
        windows, _, inside = _adaptive_windows(x, axis, count)
        if inside is None:
            x = ops.mean(windows, axis + 1)
        else:
            x = ops.sum(ops.where(inside, windows, 0), axis + 1) / ops.sum(inside, 1)
    return x


def _adaptive_max(x: Tensor, sizes: Sequence[Any]) -> Any:
    """The last axis goes first, so that a tie goes to the first element in row-major order."""
    axes = list(enumerate(sizes, x.ndim - len(sizes)))[::-1]

    def places() -> Any:
        values, plane = rounded(x), x.shape[-len(sizes) :]
        found = ops.broadcast(ops.reshape(ops.arange(math.prod(plane)), plane), x.shape)
        for axis, count in axes:
            windows, found = (_adaptive_windows(each, axis, count)[0] for each in (values, found))
            best = ops.argmax(windows, axis + 1, True)
            values, found = (
                ops.squeeze(ops.gather(each, best, axis + 1), axis + 1) for each in (windows, found)
            )
        return found

    y = x
    for axis, count in axes:
        y = ops.max(_adaptive_windows(y, axis, count)[0], axis + 1)
    return y, places


def _layer_norm(x: Tensor, shape: list[Any], weight: Any, bias: Any, eps: float) -> Any:
    flat = [None if each is None else ops.flatten(each, -len(shape)) for each in (x, weight, bias)]
    y, *statistics = ops.layer_norm(*flat, eps, results=3)
    kept = x.shape[: x.ndim - len(shape)] + (1,) * len(shape)
    return ops.reshape(y, x.shape), *(ops.reshape(each, kept) for each in statistics)


def _batch_norm(
    x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, *rest: Any
) -> Any:
    """The results are y, the batch's mean and scale, and the running statistics afterwards."""
    momentum, eps = rest
    count = 1 if mean is None else 3
    y, *running = ops.batch_norm(
        x, mean, variance, weight, bias, training, momentum, eps, results=count
    )
    if not training:
        return y, None, None, *running
    others = [0, *range(2, x.ndim)]
    return (
        y,
        lambda: ops.mean(x, others),
        lambda: ops.rsqrt(ops.var(x, others, correction=0) + eps),
        *running,
    )


def _batch_norm_without_updates(x: Tensor, weight: Any, bias: Any, *rest: Any) -> Any:
    mean, variance = rest[:2] if len(rest) == 5 else (None, None)
    training, *numbers = rest[-3:]
    require(mean is None or not training, "running statistics that change in place")
    return _batch_norm(x, weight, bias, mean, variance, training, *numbers)[:3]


def _attend(q: Tensor, k: Tensor, v: Tensor, dropout_p: float, causal: bool, rest: Any) -> Any:
    require(dropout_p == 0, "dropout in attention")
    return ops.attention(q, k, v, causal, rest.get("scale"), rest.get("attn_mask"))


def _log_totals(q: Tensor, k: Tensor, causal: bool, rest: Any) -> Any:
    heads, shared = q.shape[1], k.shape[1]
    k = k if heads == shared else ops.take(k, ops.arange(heads) * shared / heads, 1)
    scale = rest.get("scale")
    scores = (q @ k.T) * (q.shape[-1] ** -0.5 if scale is None else scale)
    if rest.get("attn_mask") is not None:
        scores = scores + rest["attn_mask"]
    if causal:
        scores = ops.where(ops.iota(scores, -1) <= ops.iota(scores, -2), scores, -math.inf)
    return ops.logsumexp(scores, -1)


def _attention(
    q: Tensor, k: Tensor, v: Tensor, dropout_p: float = 0, is_causal: bool = False, **rest: Any
) -> Any:
    """Its second result serves PyTorch's backward operator, so in training both stay there."""
    return _attend(q, k, v, dropout_p, is_causal, rest), None


def _attention_with_totals(
    q: Tensor, k: Tensor, v: Tensor, dropout_p: float = 0, is_causal: bool = False, **rest: Any
) -> Any:
    return _attend(q, k, v, dropout_p, is_causal, rest), lambda: _log_totals(q, k, is_causal, rest)


def _attention_backward(grad: Tensor, *given: Any, **rest: Any) -> Any:
    *heads, _, _, dropout_p, is_causal = given
    return pulled_back(lambda q, k, v: _attend(q, k, v, dropout_p, is_causal, rest), heads, grad)


def _dropout(x: Tensor, p: float, train: bool | None) -> Any:
    if p == 1 and train is not False:
        return ops.full_like(x, 0), ops.broadcast(ops.cast(0, "bool"), x.shape)
    return ops.dropout(x, p, training=train is not False, results=2)


def _bernoulli(x: Tensor, p: Any = None, generator: Any = None) -> Any:
    require(isinstance(p, int | float), "a tensor of probabilities")
    return _dropout(ops.broadcast(ops.cast(1, "f32"), x.shape), 1 - p, True)[1]


def _backward_of(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda grad, x, *rest: pulled_back(lambda own: function(own, *rest), [x], grad)[0]()


def _adaptive_average_backward(spatial: int) -> Callable[..., Any]:
    return lambda grad, x: _backward_of(_adaptive_average)(grad, x, grad.shape[-spatial:])


LAYERS: Table = {
    "native_layer_norm": _layer_norm,
    "native_group_norm": lambda x, weight, bias, *rest: ops.group_norm(
        x, rest[3], weight, bias, rest[4], results=3
    ),
    "_native_batch_norm_legit_no_training": lambda x, weight, bias, mean, variance, *rest: (
        _batch_norm(x, weight, bias, mean, variance, False, *rest)[:3]
    ),
    "convolution": _plain_convolution,
    "max_pool2d_with_indices": lambda *given: (_max_pool(2)(*given)[0], None),
    "_scaled_dot_product_flash_attention_for_cpu": _attention,
}

# For references only. In a compiled model, PyTorch's own kernels are the faster.
REFERENCE_LAYERS: Table = {
    "convolution": _convolution,
    "convolution_backward": _convolution_backward,
    **{f"max_pool{n}d_with_indices": _max_pool(n) for n in (2, 3)},
    **{f"max_pool{n}d_with_indices_backward": _max_pool_backward(n) for n in (2, 3)},
    **{
        f"max_unpool{n}d": lambda x, places, plane, *_: _unpooled(x, places, plane, ops.scatter)
        for n in (2, 3)
    },
    **{f"avg_pool{n}d": _average_pool(n) for n in (2, 3)},
    **{f"avg_pool{n}d_backward": _backward_of(_average_pool(n)) for n in (2, 3)},
    **{f"_adaptive_avg_pool{n}d": _adaptive_average for n in (2, 3)},
    **{f"_adaptive_avg_pool{n}d_backward": _adaptive_average_backward(n) for n in (2, 3)},
    **{f"adaptive_max_pool{n}d": _adaptive_max for n in (2, 3)},
    **{f"adaptive_max_pool{n}d_backward": _max_pool_backward(n) for n in (2, 3)},
    "native_batch_norm": _batch_norm_without_updates,
    "_native_batch_norm_legit": _batch_norm_without_updates,
    "_native_batch_norm_legit_functional": _batch_norm,
    "_scaled_dot_product_flash_attention_for_cpu": _attention_with_totals,
    "_scaled_dot_product_flash_attention_for_cpu_backward": _attention_backward,
    "native_dropout": _dropout,
    "bernoulli": _bernoulli,
}
