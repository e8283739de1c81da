"""Reads the graphs of ATen operators that PyTorch traces, as assay's."""

import functools
import operator
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, decomposition_table
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

from . import _core, ops
from ._arrays import type_named
from ._aten_algebra import REFERENCE_FUNCTIONS
from ._aten_indexing import as_strided
from ._aten_operators import (
    ARITHMETIC,
    COMPARING,
    COPIES,
    FILLING,
    JUMPING,
    OPERATORS,
    PLAIN,
    PROMOTING,
    REFERENCE_OPERATORS,
    VIEWS,
)
from ._aten_recurrent import recurrent_layer
from ._aten_types import arithmetic_type, converted, promoted, require, rounded, scalar
from ._capture import Tensor, current

# These say where a result is kept. Its type comes from the trace.
_PLACING = {"device", "dtype", "layout", "memory_format", "non_blocking", "pin_memory"}
# The kinds of parameter that an operator computes with, as a schema spells them.
_OPERANDS = {"Tensor", "number", "Optional[Tensor]", "Optional[number]", "List[Tensor]"}
# Their decompositions only give them other names.
_RANDOM = ("normal", "randn", "uniform")


class Rounding(Enum):
    """How much of what eager PyTorch rounds in smooth arithmetic is rounded in the graph."""

    NOTHING = auto()
    SCALARS = auto()
    EVERYTHING = auto()


def aten_name(target: Any) -> str:
    is_aten = getattr(target, "namespace", "") == "aten"
    return str(getattr(target, "overloadpacket", target).__name__) if is_aten else ""


def _linspace(own: Callable[..., Any], start: Any, end: Any, steps: Any, **rest: Any) -> Any:
    """Eager PyTorch truncates the ends of a range of integers, and its decomposition does not."""
    dtype = rest.get("dtype")
    if dtype is not None and not dtype.is_floating_point and not dtype.is_complex:
        start, end = (
            each.to(dtype) if isinstance(each, torch.Tensor) else torch.sym_int(each)
            for each in (start, end)
        )
    return own(start, end, steps, **rest)


@functools.cache
def decompositions(is_reference: bool = False) -> dict[Any, Any]:
    """PyTorch's own, for the operators that assay lacks.

    For a reference, they are also those of operators that have kernels of their own in PyTorch.
    """
    others = {
        target: own
        for target, own in decomposition_table.items()
        if is_reference and aten_name(target) and not target._schema.is_mutable
    }
    table = {
        target: functools.partial(_linspace, own) if aten_name(target) == "linspace" else own
        for target, own in (others | dict(core_aten_decompositions().items())).items()
    }
    kept = OPERATORS | (REFERENCE_OPERATORS if is_reference else {})
    whole = {"as_strided", *(_RANDOM if is_reference else ())}
    return {
        target: own for target, own in table.items() if aten_name(target) not in {*kept, *whole}
    }


def _traced_value(argument: Any) -> Any:
    return argument.meta.get("val") if isinstance(argument, torch.fx.Node) else argument


def _holds_floats(node: Any) -> bool:
    traced = _traced_value(node)
    return isinstance(traced, torch.Tensor) and traced.is_floating_point()


def _jumps(node: Any) -> bool:
    """Whether rounding an operand may change the result by any amount."""
    name = aten_name(node.target)
    return (
        name in JUMPING
        or node.kwargs.get("rounding_mode") is not None
        or (name in COPIES and not _holds_floats(node) and not node.meta["val"].is_complex())
    )


def _is_stored(node: Any) -> bool:
    while aten_name(node.target) in VIEWS:
        node = node.args[0]
    return node.op in ("placeholder", "get_attr")


def _deciding(graph: Any) -> set[Any]:
    """The floats that serve only to decide a jump, as those in the arithmetic of an index do."""
    found: set[Any] = set()

    def decides(user: Any) -> bool:
        name = aten_name(user.target)
        passes_on = (
            name in VIEWS or name in COPIES or (name and torch.Tag.pointwise in user.target.tags)
        )
        return _jumps(user) or bool(passes_on and user in found)

    for node in reversed(graph.nodes):
        if _holds_floats(node) and node.users and all(map(decides, node.users)):
            found.add(node)
    return found


def _common_type(node: Any) -> str:
    if aten_name(node.target) not in COMPARING:
        return type_named(node.meta["val"].dtype)
    kind = ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
    return type_named(
        elementwise_dtypes(*map(_traced_value, node.args), type_promotion_kind=kind)[1]
    )


def _operand(node: Any, parameter: str, given: Any, value: Any, rounding: Rounding) -> Any:
    """`given` is an argument as the node has it, and `value` is the same in assay's graph."""
    if isinstance(given, list | tuple):
        pairs = zip(given, value, strict=True)
        return [_operand(node, parameter, *pair, rounding) for pair in pairs]
    name, traced = aten_name(node.target), _traced_value(given)
    is_tensor = isinstance(traced, torch.Tensor)
    if is_tensor and _jumps(node) and not _is_stored(given):
        value = rounded(value)
    is_typed = name in PROMOTING or name in REFERENCE_FUNCTIONS or name in COMPARING
    is_typed = is_typed or (name in FILLING and not is_tensor)
    if value is None or parameter == "condition" or not is_typed:
        return value
    is_rounded = name not in ARITHMETIC or _jumps(node) or rounding is not Rounding.NOTHING
    # A factor or a divisor that is one number is not narrowed.
    scales = name in ARITHMETIC and name not in ("add", "sub", "rsub") and parameter != "self"
    wanted = _common_type(node)
    if (scales and not traced.ndim) if is_tensor else (scales or not is_rounded):
        wanted = arithmetic_type(wanted)
    if is_tensor:
        return promoted(value, wanted)
    return scalar(value, wanted, is_rounded=is_rounded, saturates=name in ("clamp", "hardtanh"))


def _arguments(
    node: Any, value_of: Callable[[Any], Any], rounding: Rounding
) -> tuple[list[Any], dict[str, Any]]:
    kinds = {each.name: str(each.type) for each in node.target._schema.arguments}

    def argument(parameter: str, given: Any) -> Any:
        value = torch.fx.node.map_arg(given, value_of)
        is_operand = kinds[parameter] in _OPERANDS
        return _operand(node, parameter, given, value, rounding) if is_operand else value

    return (
        [argument(*pair) for pair in zip(kinds, node.args, strict=False)],
        {key: argument(key, each) for key, each in node.kwargs.items() if key not in _PLACING},
    )


def _as_traced(result: Any, traced: Any) -> Any:
    if isinstance(traced, list | tuple):
        return [_as_traced(*pair) for pair in zip(result, traced, strict=True)]
    if result is None or not isinstance(traced, torch.Tensor):
        return result
    shape = result.capture.describe(result.name)[1]
    if len(shape) != traced.ndim or any(
        ours is not None and isinstance(theirs, int) and ours != theirs
        for ours, theirs in zip(shape, traced.shape, strict=False)
    ):
        raise NotImplementedError(f"its result is {list(traced.shape)}, and assay's is {shape}")
    return converted(result, type_named(traced.dtype))


def _scanned(step: Any, initial: Any, sequences: Any, others: Any, rounding: Rounding) -> Any:
    states = [ops.scan_state(each) for each in initial]
    slices = [ops.scan_slice(each) for each in sequences]
    made = list(interpreted(step, [*states, *slices, *others], rounding))
    after, outputs = made[: len(states)], made[len(states) :]
    return ops.scan_results(states, slices, after, outputs or None, results=len(made))


def _function_for(node: Any, rounding: Rounding) -> Callable[..., Any] | None:
    """Only a compiled model has its scalars rounded, and not everything."""
    target, name = node.target, aten_name(node.target)
    if not hasattr(target, "namespace"):
        return PLAIN.get(getattr(target, "__name__", ""))
    if target is torch.ops.prims.convert_element_type.default:
        return lambda x, dtype: converted(x, type_named(dtype))
    if rounding is Rounding.SCALARS:
        return OPERATORS.get(name)
    if target is torch.ops.aten.view.dtype:
        return lambda x, _: ops.bitcast(x, type_named(node.meta["val"].dtype))
    if name == "as_strided":
        return functools.partial(as_strided, _traced_value(node.args[0]))
    if target is torch.ops.higher_order.scan:
        return functools.partial(_scanned, rounding=rounding)
    if target is torch.ops.assay.recurrent_layer.default:
        return recurrent_layer
    return REFERENCE_OPERATORS.get(name) or OPERATORS.get(name)


def _used_results(node: Any, results: Sequence[Any]) -> list[Any]:
    """Makes those that are given as functions, if they are used."""
    used = {user.args[1] for user in node.users if user.target is operator.getitem and user.users}
    made = [
        (each() if at in used else None) if callable(each) else each
        for at, each in enumerate(results)
    ]
    if any(made[at] is None for at in used):
        raise NotImplementedError("assay does not give all of its results that are used")
    return made


def _on_a_scalar(function: Callable[..., Any], args: list[Any], kwargs: Any, traced: Any) -> Any:
    """PyTorch lets a scalar have one axis, where an operator names one."""
    vectors = [ops.unsqueeze(x, 0) if isinstance(x, Tensor) and not x.ndim else x for x in args]
    result = function(*vectors, **kwargs)
    if isinstance(traced, torch.Tensor):
        return ops.reshape(result, list(traced.shape))
    return tuple(ops.reshape(x, list(own.shape)) for x, own in zip(result, traced, strict=True))


def _names_an_axis_of_a_scalar(node: Any, args: Sequence[Any]) -> bool:
    is_scalar = bool(args) and isinstance(args[0], Tensor) and not args[0].ndim
    axes = {each.name for each in node.target._schema.arguments} & {"dim", "dims", "dimension"}
    return is_scalar and bool(axes) and aten_name(node.target) not in ("unsqueeze", "permute")


def translated(
    node: Any, value_of: Callable[[Any], Any], rounding: Rounding = Rounding.NOTHING
) -> Any:
    """Adds one call to the graph that is being captured. It raises NotImplementedError if not."""
    name, function = aten_name(node.target), _function_for(node, rounding)
    if function is None:
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        raise NotImplementedError(
            "it draws random numbers; make them an input"
            if is_random
            else "assay has no such operator"
        )
    try:
        if not name:
            result = function(*torch.fx.node.map_arg(node.args, value_of))
        else:
            args, kwargs = _arguments(node, value_of, rounding)
            if name == "arange" and not _holds_floats(node):
                # PyTorch truncates the start and the step, but counts the elements without that.
                fractions = [each for each in args if isinstance(each, float) and each % 1]
                require(not fractions, "a range of integers that is given by fractions")
            if _names_an_axis_of_a_scalar(node, args):
                result = _on_a_scalar(function, args, kwargs, node.meta["val"])
            else:
                result = function(*args, **kwargs)
        if isinstance(result, tuple):
            result = _used_results(node, result)
        if result is None and node.users:
            raise NotImplementedError("assay does not give all of its results that are used")
        result = _as_traced(result, node.meta.get("val"))
    except (_core.Error, TypeError, ValueError) as error:
        raise NotImplementedError(str(error)) from None
    if rounding is not Rounding.EVERYTHING or name in VIEWS or not _holds_floats(node):
        return result
    return ops.cast(ops.cast(result, arithmetic_type(result.type)), result.type)


def refusal(line: str, called: str, cause: object) -> Exception:
    return _core.Error(f"{f'{line}: ' if line else ''}{called} cannot be traced: {cause}")


def _place_of(node: Any) -> tuple[str, str]:
    """The user's line; and the operator, with the function that it is a part of."""
    line, _, function = (node.meta.get("stack_trace") or "").partition("\n")
    is_plain = function.strip("_") in str(node.target) or "\n" in function
    return line, str(node.target) if is_plain else f"{node.target}, in {function},"


def interpreted(module: Any, inputs: Sequence[Any], rounding: Rounding = Rounding.NOTHING) -> Any:
    values: dict[Any, Any] = {}
    waiting = iter(inputs)
    deciding = _deciding(module.graph)
    for node in module.graph.nodes:
        if node.op == "placeholder":
            values[node] = next(waiting)
        elif node.op == "get_attr":
            held = functools.reduce(getattr, node.target.split("."), module)
            is_body = isinstance(held, torch.fx.GraphModule)
            values[node] = held if is_body else current().constant(held)
        elif node.op == "output":
            return torch.fx.node.map_arg(node.args[0], values.__getitem__)
        else:
            own = Rounding.EVERYTHING if node in deciding else rounding
            try:
                values[node] = translated(node, values.__getitem__, own)
            except NotImplementedError as error:
                raise refusal(*_place_of(node), error) from None
    raise _core.Error("the traced function returns nothing")
