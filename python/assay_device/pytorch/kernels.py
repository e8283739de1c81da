"""For each CUDA kernel of PyTorch's, a function of host tensors that does the same.

Most are PyTorch's own for the CPU. All take their arguments by name.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from .. import driver

_HOST_KEYS = (
    "CPU",
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
    "CompositeImplicitAutograd",
)
# A GPU sums these in f32. The host's narrow kernels for them are slow, or sum in the narrow type.
_SUMMING = re.compile(
    r"(add|addb|b|baddb)?mm|(add)?mv|v?dot|_addmm_activation|.*(convolution|avg_pool|upsample|_loss"
    r"|_norm|embedding_dense|grid_sampler|col2im).*"
)
# A GPU gives the statistics of these in f32.
_NORMS = re.compile(r"_?(native|fused)_(layer|batch|rms)_norm(_legit)?|_batch_norm_with_update")


def refuse(cause: str) -> NoReturn:
    driver.lack(cause)
    raise NotImplementedError(f"assay: {cause}")


def _is_narrow(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point() and value.itemsize < 4


def _widened(operator: Any, /, **values: Any) -> Any:
    """In f32, with the results rounded once."""
    narrow = [each.dtype for each in values.values() if _is_narrow(each)]
    if not narrow or values.get("dtype") is not None:
        return operator(**values)
    wide = {name: each.float() if _is_narrow(each) else each for name, each in values.items()}
    result = operator(**wide)
    for each in operator._schema.arguments:
        if (each.is_write or each.name.startswith("running_")) and _is_narrow(
            values.get(each.name)
        ):
            values[each.name].resize_(wide[each.name].shape).copy_(wide[each.name])

    def rounded(value: Any, dtype: Any) -> Any:
        return value.to(dtype) if getattr(value, "dtype", None) == torch.float32 else value

    if not isinstance(result, tuple):
        return rounded(result, narrow[0])
    # The others are statistics, or the gradients of the weights.
    later = getattr(values.get("weight"), "dtype", narrow[0])
    if _NORMS.fullmatch(operator.overloadpacket.__name__):
        later = torch.float32
    return rounded(result[0], narrow[0]), *(rounded(each, later) for each in result[1:])


def _in_any_type(operator: Any, /, **values: Any) -> Any:
    try:
        return operator(**values)
    except (NotImplementedError, RuntimeError) as error:
        if "MKL FFT doesn't support" in str(error):
            refuse(f"PyTorch's {operator} has no kernel for the host in this type")
        if "not implemented for" not in str(error) or not any(map(_is_narrow, values.values())):
            raise
    return _widened(operator, **values)


def _softmax(operator: Any, /, self: Any, dim: int, half_to_float: bool) -> Any:
    result = operator(self.float() if _is_narrow(self) else self, dim, False)
    return result if half_to_float else result.to(self.dtype)


def _softmax_backward(operator: Any, /, input_dtype: Any, **values: Any) -> Any:
    wide = {name: each.float() if _is_narrow(each) else each for name, each in values.items()}
    return operator(**wide, input_dtype=wide["grad_output"].dtype).to(input_dtype)


def _product_in(operator: Any, /, out_dtype: Any, **values: Any) -> Any:
    wide = {name: each.float() if _is_narrow(each) else each for name, each in values.items()}
    return operator.overloadpacket.default(**wide).to(out_dtype)


def _biased(gates: Any, bias: Any) -> Any:
    return gates if bias is None else gates + bias


def _lstm_cell(
    _: Any,
    /,
    input_gates: Any,
    hidden_gates: Any,
    cx: Any,
    input_bias: Any = None,
    hidden_bias: Any = None,
) -> Any:
    sums = _biased(input_gates, input_bias) + _biased(hidden_gates, hidden_bias)
    enter, forget, cell, leave = sums.chunk(4, 1)
    gates = enter.sigmoid(), forget.sigmoid(), cell.tanh(), leave.sigmoid()
    cy = gates[1] * cx + gates[0] * gates[2]
    return gates[3] * cy.tanh(), cy, torch.cat(gates, 1)


def _lstm_cell_backward(
    _: Any, /, grad_hy: Any, grad_cy: Any, cx: Any, cy: Any, workspace: Any, has_bias: bool
) -> Any:
    enter, forget, cell, leave = workspace.chunk(4, 1)
    grad_hy = torch.zeros_like(cy) if grad_hy is None else grad_hy
    total = _biased(grad_hy * leave * (1 - cy.tanh() ** 2), grad_cy)
    parts = [
        total * cell * enter * (1 - enter),
        total * cx * forget * (1 - forget),
        total * enter * (1 - cell**2),
        grad_hy * cy.tanh() * leave * (1 - leave),
    ]
    gates = torch.cat(parts, 1)
    return gates, total * forget, gates.sum(0) if has_bias else None


def _gru_cell(
    _: Any,
    /,
    input_gates: Any,
    hidden_gates: Any,
    hx: Any,
    input_bias: Any = None,
    hidden_bias: Any = None,
) -> Any:
    given = _biased(input_gates, input_bias).chunk(3, 1)
    hidden = _biased(hidden_gates, hidden_bias).chunk(3, 1)
    reset, update = (given[0] + hidden[0]).sigmoid(), (given[1] + hidden[1]).sigmoid()
    new = (given[2] + reset * hidden[2]).tanh()
    return new + update * (hx - new), torch.cat([reset, update, new, hx, hidden[2]], 1)


def _gru_cell_backward(_: Any, /, grad_hy: Any, workspace: Any, has_bias: bool) -> Any:
    reset, update, new, hx, hidden = workspace.chunk(5, 1)
    last = grad_hy * (1 - update) * (1 - new**2)
    first = [last * hidden * reset * (1 - reset), grad_hy * (hx - new) * update * (1 - update)]
    gates = torch.cat([*first, last], 1), torch.cat([*first, last * reset], 1)
    return *gates, grad_hy * update, *(each.sum(0) if has_bias else None for each in gates)


def _decomposed(operator: Any, /, **values: Any) -> Any:
    from torch._decomp import decomposition_table

    if operator not in decomposition_table:
        refuse(f"PyTorch's {operator} has no kernel for the host")
    schema = operator._schema.arguments
    keywords = {
        each.name: values.pop(each.name)
        for each in schema
        if each.kwarg_only and each.name in values
    }
    return decomposition_table[operator](*values.values(), **keywords)


_OWN: dict[str, Callable[..., Any]] = {
    "_softmax": _softmax,
    "_log_softmax": _softmax,
    "_softmax_backward_data": _softmax_backward,
    "_log_softmax_backward_data": _softmax_backward,
    **{f"{name}.dtype": _product_in for name in ("mm", "bmm", "addmm", "baddbmm")},
    "_use_cudnn_ctc_loss": lambda _, **__: False,
    "_use_cudnn_ctc_loss.Tensor": lambda _, **__: False,
    "_thnn_fused_lstm_cell": _lstm_cell,
    "_thnn_fused_lstm_cell_backward_impl": _lstm_cell_backward,
    "_thnn_fused_gru_cell": _gru_cell,
    "_thnn_fused_gru_cell_backward": _gru_cell_backward,
}


def host_kernel(operator: Any) -> Callable[..., Any]:
    name = operator.name()
    way = _OWN.get(name.removeprefix("aten::"), _in_any_type)
    if way is _in_any_type:
        if not any(torch._C._dispatch_has_kernel_for_dispatch_key(name, key) for key in _HOST_KEYS):
            way = _decomposed
        elif _SUMMING.fullmatch(operator.overloadpacket.__name__):
            way = _widened
    return functools.partial(way, operator)
