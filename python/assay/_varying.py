"""The sizes that `torch.compile` leaves symbolic, as the dims of one graph for every length."""

from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch.utils._sympy.functions import FloorDiv, Max, Min

# A dim ranges up to the first of 4096, 32768 and so on that holds its value.
_LEAST_TOP, _GROWTH = 4096, 8

# For each symbol, the number of its dim and that dim's greatest value.
Ranges = tuple[tuple[int, int], ...]


def expression_of(size: Any) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)


class Symbols:
    """Those in the traced values of some arguments. Each must be one argument or one extent."""

    def __init__(self, traced: Sequence[Any]) -> None:
        self._places: dict[Any, tuple[int, int | None]] = {}
        self._bounds: dict[Any, Any] = {}
        self._names: dict[Any, str] = {}
        self._ranges: list[Ranges] = []
        # The arguments that are numbers come last, since an extent gives its dim by itself.
        sizes: list[tuple[Any, int, int | None]] = [
            (size, number, axis)
            for number, each in enumerate(traced)
            if isinstance(each, torch.Tensor)
            for axis, size in enumerate(each.shape)
        ]
        sizes += [
            (each, at, None) for at, each in enumerate(traced) if isinstance(each, torch.SymInt)
        ]
        for size, number, axis in sizes:
            if (symbol := expression_of(size)).is_Symbol and symbol not in self._places:
                self._places[symbol] = number, axis
                self._bounds[symbol] = size.node.shape_env.bound_sympy(symbol)

    def __bool__(self) -> bool:
        return bool(self._places)

    def values(self, arguments: Sequence[Any]) -> list[int]:
        return [
            arguments[number] if axis is None else arguments[number].shape[axis]
            for number, axis in self._places.values()
        ]

    def ranges(self, values: Sequence[int]) -> Ranges:
        """Earlier ones that hold these values, or else new ones. In those, symbols of one value
        share a dim, as the lengths of a model's caches do.
        """
        for known in self._ranges:
            pairs = zip(values, known, strict=True)
            if all(value == values[dim] and value <= top for value, (dim, top) in pairs):
                return known

        def top_for(value: int) -> int:
            top = _LEAST_TOP
            while top < value:
                top *= _GROWTH
            return top

        self._ranges.append(tuple((values.index(value), top_for(value)) for value in values))
        return self._ranges[-1]

    def lines(self, ranges: Ranges) -> list[str]:
        """They declare the dims, which `spelled` uses from then on."""
        self._names = {each: f"n{dim}" for each, (dim, _) in zip(self._places, ranges, strict=True)}
        ends: dict[int, tuple[int, int]] = {}
        for bounds, (dim, top) in zip(self._bounds.values(), ranges, strict=True):
            low, high = ends.get(dim, (1, top))
            ends[dim] = int(max(low, bounds.lower)), int(min(high, bounds.upper))
        return [f"dim n{dim} = {low}..{high}" for dim, (low, high) in ends.items()]

    def bare_dims(self, ranges: Ranges) -> list[int]:
        """Those that are no tensor's extent."""
        places = list(self._places.values())
        return sorted({dim for dim, _ in ranges if places[dim][1] is None})

    def spelled(self, size: Any) -> str:
        size = size if isinstance(size, sympy.Expr) else expression_of(size)
        if size.is_Integer:
            return str(size)
        if size in self._names:
            return self._names[size]
        if size.is_Pow and size.exp.is_Integer and size.exp > 0:
            return f"({' * '.join([self.spelled(size.base)] * int(size.exp))})"
        parts = [self.spelled(each) for each in size.args]
        if isinstance(size, Max | Min) and len(parts) == 2:
            # PyTorch's strides take each extent for at least 1, which a dim is.
            if isinstance(size, Max) and size.args[0] == 1 and size.args[1].is_positive:
                return parts[1]
            return f"{'maximum' if isinstance(size, Max) else 'minimum'}({', '.join(parts)})"
        if size.is_Add or size.is_Mul:
            return f"({(' + ' if size.is_Add else ' * ').join(parts)})"
        # As a value, a graph's quotient is truncated.
        if isinstance(size, FloorDiv) and all(each.is_nonnegative for each in size.args):
            return f"({' / '.join(parts)})"
        raise NotImplementedError(f"a graph cannot spell the size {size}")
