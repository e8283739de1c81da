"""Reads the graphs of ATen operators that PyTorch traces, as assay's."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._decomp import core_aten_decompositions
from torch._dynamo.source import ConstantSource
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

from . import _core, ops
from ._arrays import DTYPES, type_named
from ._aten_operators import OPERATORS, PLAIN, PROMOTING
from ._capture import Tensor, current

# These say where a result is kept. Its type comes from the trace.
_PLACING = {"device", "dtype", "layout", "memory_format", "non_blocking", "pin_memory"}


def aten_name(target: Any) -> str:
    is_aten = getattr(target, "namespace", "") == "aten"
    return str(getattr(target, "overloadpacket", target).__name__) if is_aten else ""


@functools.cache
def decompositions() -> dict[Any, Any]:
    """PyTorch's own, for the operators that assay lacks."""
    table = core_aten_decompositions()
    return {target: table[target] for target in table if aten_name(target) not in OPERATORS}


def _is_real(name: str) -> bool:
    return name[0] in "fc" or name == "bf16"


def _promoted(value: Any, node: Any, wanted: str) -> Any:
    if isinstance(value, list | tuple):
        return [_promoted(each, own, wanted) for each, own in zip(value, node, strict=True)]
    if not isinstance(value, Tensor) or not isinstance(node.meta.get("val"), torch.Tensor):
        return value
    is_kept = value.type == wanted or (_is_real(value.type) and _is_real(wanted))
    return value if is_kept else ops.cast(value, wanted)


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
    wanted = type_named(traced.dtype)
    return result if result.type == wanted else ops.cast(result, wanted)


def translated(node: Any, value_of: Callable[[Any], Any]) -> Any:
    """Adds one call to the graph that is being captured. It raises NotImplementedError if not."""
    name, traced = aten_name(node.target), node.meta.get("val")
    is_plain = not hasattr(node.target, "namespace")
    function = PLAIN.get(getattr(node.target, "__name__", "")) if is_plain else OPERATORS.get(name)
    if function is None:
        raise NotImplementedError("assay has no such operator")
    args = torch.fx.node.map_arg(node.args, value_of)
    kwargs = {key: each for key, each in node.kwargs.items() if key not in _PLACING}
    try:
        if name in PROMOTING and not is_plain:
            args = _promoted(args, node.args, type_named(traced.dtype))
        result = function(*args, **torch.fx.node.map_arg(kwargs, value_of))
        if result is None or any(
            user.args[1:] == (number,) and user.users
            for number, each in enumerate(result if isinstance(result, tuple) else ())
            for user in (node.users if each is None else ())
        ):
            raise NotImplementedError("assay does not give all of its results that are used")
        return _as_traced(result, traced)
    except (_core.Error, TypeError, ValueError) as error:
        raise NotImplementedError(str(error)) from None


def interpreted(module: Any, inputs: Sequence[Any]) -> Any:
    values: dict[Any, Any] = {}
    waiting = iter(inputs)
    for node in module.graph.nodes:
        if node.op == "placeholder":
            values[node] = next(waiting)
        elif node.op == "get_attr":
            values[node] = current().constant(
                functools.reduce(getattr, node.target.split("."), module)
            )
        elif node.op == "output":
            return torch.fx.node.map_arg(node.args[0], values.__getitem__)
        else:
            try:
                values[node] = translated(node, values.__getitem__)
            except NotImplementedError as error:
                raise _core.Error(f"{node.target} cannot be traced: {error}") from None
    raise _core.Error("the traced function returns nothing")


def traced(function: Callable[..., Any], inputs: list[Tensor], examples: list[Tensor]) -> Any:
    """`examples` are the inputs at one set of sizes. No tensor of those sizes is made."""
    sizes = ShapeEnv()

    @functools.cache
    def symbol(extent: int) -> Any:
        made = sizes.create_symbol(extent, ConstantSource(f"size{extent}"), DimDynamic.DYNAMIC)
        return sizes.create_symintnode(made, hint=extent)

    with FakeTensorMode(shape_env=sizes, allow_non_fake_inputs=True):
        fakes = []
        for tensor, example in zip(inputs, examples, strict=True):
            extents = zip(tensor.capture.describe(tensor.name)[1], example.shape, strict=True)
            shape = [symbol(seen) if fixed is None else fixed for fixed, seen in extents]
            fakes.append(torch.empty(shape, dtype=getattr(torch, DTYPES[tensor.type])))

    def as_graph(body: Callable[..., Any]) -> Any:
        pure = torch.func.functionalize(lambda *tensors: body(*tensors))
        return make_fx(pure, decompositions(), "symbolic", _allow_non_fake_inputs=True)(*fakes)

    # Some of PyTorch's own operators expand into ones that work in place, hence the second pass.
    with torch.no_grad():
        module = as_graph(as_graph(function))
    module.graph.eliminate_dead_code()
    results = interpreted(module, inputs)
    return module.graph.process_outputs(results)
