"""How PyTorch brings an operator's operands, tensors and Python's numbers alike, to one type."""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import ml_dtypes
import numpy as np

from . import ops
from ._arrays import BITS, DTYPES
from ._capture import Tensor, current

# By the names of ATen's operators. Each function takes its operator's arguments.
Table = dict[str, Callable[..., Any]]

_PARTS = {"c64": "f32", "c128": "f64"}
_LONGEST_LITERAL = 200


def require(holds: bool, what: str) -> None:
    if not holds:
        raise NotImplementedError(f"assay does not take {what}")


def is_number(value: Any, *numbers: float) -> bool:
    """Whether it is one of these, and no tensor or size that varies."""
    return not isinstance(value, Tensor) and value in numbers


def is_integer(name: str) -> bool:
    return name[0] in "iu"


def is_float(name: str) -> bool:
    return name[0] == "f" or name == "bf16"


def arithmetic_type(name: str) -> str:
    """PyTorch's `opmath`: a narrow float is computed in f32."""
    return "f32" if is_float(name) and name != "f64" else name


def rounded(value: Tensor) -> Tensor:
    """A computed float is a real number in a graph. This is what PyTorch would have stored."""
    return ops.cast(value, value.type) if is_float(_PARTS.get(value.type, value.type)) else value


def converted(value: Tensor, wanted: str) -> Tensor:
    """As `Tensor.to`, which wraps a narrow integer, and reaches a narrow float by way of f32."""
    if value.type == wanted:
        return value
    if is_integer(wanted) or wanted == "bool":
        value = rounded(value)
    if is_float(value.type) and wanted in ("i8", "u8", "i16", "u16"):
        value = ops.cast(value, "i64")
    elif value.type in ("f64", "i32", "i64", "u32", "u64") and arithmetic_type(wanted) != wanted:
        value = ops.cast(value, "f32")
    return ops.cast(value, wanted)  # type: ignore[no-any-return]


def promoted(value: Tensor, wanted: str) -> Tensor:
    """A float that only grows wider stays the real number that it is."""
    own, part = _PARTS.get(value.type, value.type), _PARTS.get(wanted, wanted)
    if is_float(own) and part in (own, "f64", arithmetic_type(own)):
        return value
    return converted(value, wanted if value.type in _PARTS else part)


def _nearest(number: float, name: str) -> float:
    dtype = getattr(ml_dtypes if name in BITS else np, DTYPES[name])
    if name == "f8e4m3":
        number = min(max(number, -448), 448)
    with np.errstate(over="ignore"):
        return float(np.array(number).astype(DTYPES[arithmetic_type(name)]).astype(dtype))


def _real_scalar(number: float, wanted: str, is_rounded: bool) -> Any:
    nearest = _nearest(number, wanted)
    if not is_rounded and np.finfo(DTYPES[wanted]).tiny <= abs(nearest) < math.inf:
        return number
    # A literal is exact, so it needs every digit.
    digits = Decimal(nearest)
    if not math.isfinite(nearest) or digits == Decimal(repr(nearest)):
        return nearest
    if len(str(digits)) > _LONGEST_LITERAL:
        return ops.cast(nearest, wanted)
    return current().define(str(digits))[0]


def _integer_scalar(number: Any, wanted: str, saturates: bool) -> Any:
    limits = np.iinfo(DTYPES[wanted])
    if isinstance(number, Tensor):
        return ops.cast(number if saturates else ops.cast(number, "i64"), wanted)
    whole = min(max(int(number), limits.min), limits.max) if saturates else int(number)
    whole = (whole - limits.min) % 2**limits.bits + limits.min
    return whole if whole in (0, 1) else ops.cast(whole, wanted)


def scalar(number: Any, wanted: str, *, is_rounded: bool = True, saturates: bool = False) -> Any:
    """A Python number or a size, as that type holds it.

    Unless `is_rounded`, an ordinary float keeps the value that it was written with.
    """
    if wanted == "bool":
        return ops.cast(number if isinstance(number, Tensor) else int(bool(number)), "bool")
    if is_integer(wanted):
        return _integer_scalar(number, wanted, saturates)
    part = _PARTS.get(wanted, wanted)
    if isinstance(number, Tensor):
        return ops.cast(number, part) if is_rounded else number
    if isinstance(number, complex):
        return ops.complex(*(_real_scalar(x, part, is_rounded) for x in (number.real, number.imag)))
    return _real_scalar(int(number) if isinstance(number, bool) else number, part, is_rounded)
