"""Which results of an operator depend on its undefined inputs.

It is run again with other values in their places. An element that changes is undefined.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from .memory import COMPUTED_UNDEFINED, DEFINED

# A NaN spreads through arithmetic, and the others turn any comparison.
_FLOAT_PROBES = (float("nan"), 3e4, -3e4)


def probed(value: Any, states: Any, round_: int) -> Any:
    """A copy. Integers may be indices, which must stay in range."""
    if states is None:
        return value.clone()
    if value.is_floating_point() or value.is_complex():
        other = torch.full((), _FLOAT_PROBES[round_], device=value.device).to(value.dtype)
    else:
        other = (value == 0).to(value.dtype)
    return torch.empty_like(value).copy_(torch.where(states != DEFINED, other, value))


def rounds() -> Iterator[int]:
    return iter(range(len(_FLOAT_PROBES)))


def _differs(one: Any, other: Any) -> Any:
    if other is None or one.shape != other.shape:
        return torch.ones_like(one, dtype=torch.bool)
    return (one != other) & ((one == one) | (other == other))


def states_of(result: Any, others: Sequence[Any], before: Any, starts: Sequence[Any]) -> Any:
    """`others` are the same result from each probe. If it is made in place, `before` has its
    states and `starts` what each probe began with. An element that was left alone keeps its kind.
    """
    changed = torch.zeros_like(result, dtype=torch.bool)
    for other in others:
        changed |= _differs(result, other)
    if not changed.any():
        return None
    states = torch.full_like(result, COMPUTED_UNDEFINED, dtype=torch.uint8)
    if before is not None:
        for other, start in zip(others, starts, strict=True):
            before = before.masked_fill(_differs(start, other), COMPUTED_UNDEFINED)
        states = torch.minimum(states, before)
    return states.masked_fill_(~changed, DEFINED)
