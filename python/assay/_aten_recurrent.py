"""PyTorch's recurrent layers as scans. PyTorch itself would unroll them, a step at a time."""

from collections.abc import Sequence
from typing import Any

import torch

from . import ops
from ._capture import Tensor

KINDS = {torch.lstm: "lstm", torch.gru: "gru", torch.rnn_tanh: "tanh", torch.rnn_relu: "relu"}


@torch.library.custom_op("assay::recurrent_layer", mutates_args=())  # type: ignore[untyped-decorator]
def _layer(
    kind: str,
    inputs: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor,
    states: Sequence[torch.Tensor],
    reverse: bool,
) -> list[torch.Tensor]:
    raise NotImplementedError("it is only ever traced")


@_layer.register_fake  # type: ignore[untyped-decorator]
def _outline(kind: str, inputs: Any, weight: Any, bias: Any, states: Any, reverse: bool) -> Any:
    steps = inputs.new_empty(inputs.shape[0], *states[0].shape)
    return [*(each.new_empty(each.shape) for each in states), steps]


def _step(kind: str, given: Tensor, own: Tensor, states: Sequence[Tensor]) -> list[Any]:
    """`given` and `own` are what the input and the state add to the gates."""
    width = states[0].shape[-1]

    def gate(gates: Tensor, number: int) -> Tensor:
        return gates[..., number * width : (number + 1) * width]

    gates = given + own
    if kind == "lstm":
        enter, keep, _, leave = (ops.sigmoid(gate(gates, number)) for number in range(4))
        cell = keep * states[1] + enter * ops.tanh(gate(gates, 2))
        return [leave * ops.tanh(cell), cell]
    if kind == "gru":
        reset, keep = (ops.sigmoid(gate(gates, number)) for number in range(2))
        return [(1 - keep) * ops.tanh(gate(given, 2) + reset * gate(own, 2)) + keep * states[0]]
    return [getattr(ops, kind)(gates)]


def recurrent_layer(
    kind: str, inputs: Tensor, weight: Tensor, bias: Tensor, initial: Any, reverse: bool
) -> Any:
    states, given = [ops.scan_state(each) for each in initial], ops.scan_slice(inputs, 0, reverse)
    after = _step(kind, given, states[0] @ weight.T + bias, states)
    return ops.scan_results(states, [given], after, after[0], 0, reverse, results=len(states) + 1)


def takes(args: Sequence[Any]) -> bool:
    """Not packed sequences or projections, nor a call whose gradients may be asked for."""
    x, hidden = args[0], args[1]
    if len(args) != 9 or not isinstance(args[3], bool) or x.requires_grad:
        return False
    return isinstance(hidden, torch.Tensor) or hidden[0].shape[-1] == hidden[1].shape[-1]


def layers(kind: str, x: Any, hidden: Any, parameters: Sequence[Any], *settings: Any) -> Any:
    """Takes the arguments of `torch.lstm` and its kin, and gives their results."""
    has_biases, count, dropout, training, is_bidirectional, batch_first = settings
    initial = [hidden] if isinstance(hidden, torch.Tensor) else hidden
    x = x.transpose(0, 1) if batch_first else x
    waiting = iter(parameters)
    last: list[Any] = []
    for number in range(count):
        x = torch.nn.functional.dropout(x, dropout, training) if number and dropout else x
        sides = []
        for reverse in (False, True)[: 1 + is_bidirectional]:
            weight, own_weight = next(waiting), next(waiting)
            zeros = x.new_zeros(weight.shape[0])
            bias, own_bias = (next(waiting), next(waiting)) if has_biases else (None, zeros)
            inputs = torch.nn.functional.linear(x, weight, bias)
            states = [each[len(last)] for each in initial]
            *ends, steps = _layer(kind, inputs, own_weight, own_bias, states, reverse)
            last.append(ends)
            sides.append(steps)
        x = torch.cat(sides, -1)
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*last, strict=True))
