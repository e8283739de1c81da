"""Turns a Python function into a graph, whether it is written with assay's operators or PyTorch."""

import importlib.util
import inspect
import math
import numbers
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._arrays import is_torch, on_host
from ._callables import name_of, packages_behind
from ._capture import Capture, Graph, Tensor, declaration_of
from ._core import Error

# One size, or (low, high), or (low, high, step), or a list of sizes.
Dim = int | tuple[int, ...] | list[int]
Dims = Mapping[str, Dim]
Inputs = Mapping[str, Any] | Sequence[Any]


def named_inputs(function: Callable[..., Any], inputs: Inputs) -> dict[str, Any]:
    """In the order of the function's parameters."""
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except ValueError:
        parameters = {}.values()
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    if not isinstance(inputs, Mapping):
        names += [f"x{number}" for number in range(len(names), len(inputs))]
        return dict(zip(names, inputs, strict=False))
    if not names:
        return dict(inputs)
    if set(inputs) != set(names[: len(inputs)]):
        raise TypeError(f"{name_of(function)} takes {names}, but the inputs are {list(inputs)}")
    return {name: inputs[name] for name in names[: len(inputs)]}


def _dim_line(name: str, size: Dim) -> str:
    if not isinstance(size, tuple):
        return f"dim {name} = {size}"
    low, high, step = (*size, 1)[:3]
    return f"dim {name} = {low}..{high} step {step}"


def _declared(
    inputs: Mapping[str, Any], dims: Dims, rest: Sequence[str], backward: bool
) -> tuple[Capture, list[Tensor]]:
    capture = Capture([*(_dim_line(*each) for each in dims.items()), *rest])
    tensors = [
        capture.input(name, each if isinstance(each, str) else declaration_of(on_host(each)))
        for name, each in inputs.items()
    ]
    capture.differentiated = [each for each in tensors if backward and each.is_float]
    return capture, tensors


def _sizes_of(dim: Dim) -> range:
    if isinstance(dim, list):
        return range(min(dim), max(dim) + 1, math.gcd(*(each - dim[0] for each in dim)) or 1)
    low, high, step = (*dim, 1)[:3] if isinstance(dim, tuple) else (dim, dim, 1)
    if not isinstance(low, numbers.Integral) or not isinstance(high, numbers.Integral):
        raise Error(f"PyTorch traces only dims whose ends are numbers, and not {dim}")
    return range(low, high + 1, step)


def _takes_tensors(function: Callable[..., Any]) -> bool:
    """Whether it is annotated with PyTorch's."""
    return "torch.Tensor" in str(getattr(function, "__annotations__", ""))


def _is_beyond_our_tensors(error: Exception) -> bool:
    """Whether it comes of doing to one of them what only PyTorch's can do, as `x.softmax(0)`."""
    if isinstance(error, AttributeError):
        return isinstance(error.obj, Tensor)
    return not isinstance(error, Error)


def traced_by_pytorch(
    function: Callable[..., Any],
    named: Mapping[str, Any],
    dims: Dims,
    contract: Sequence[str] = (),
    backward: bool = False,
) -> Graph:
    from ._aten_tracing import traced

    def declare(fixed: Mapping[str, int]) -> tuple[Capture, list[Tensor]]:
        return _declared(named, {**dims, **fixed}, contract, backward)

    declare({})  # Mistakes in the dims are reported in the words of a graph file.
    sizes = {key: _sizes_of(dim) for key, dim in dims.items()}
    graph = traced(function, name_of(function), declare, sizes)
    graph.is_traced_by_pytorch = True
    # PyTorch rounds each result to its type, so a kernel may too.
    if re.search(r"\bb?f16\b", graph.text) and "allow eager" not in contract:
        graph.text += "allow eager\n"
    return graph


def trace(
    function: Callable[..., Any],
    inputs: Inputs,
    *,
    dims: Dims | None = None,
    allow: Sequence[str] = (),
    reproducible: bool = False,
    backward: bool = False,
) -> Graph:
    """Each input is an example, or a declaration such as "f32[M, N] in -1..1".

    With `backward` the graph also takes a cotangent for each float result, and gives the gradient
    of each float input.
    """
    named, dims, name = named_inputs(function, inputs), dims or {}, name_of(function)
    contract = [f"allow {each}" for each in ([allow] if isinstance(allow, str) else allow)]
    contract += ["contract reproducible"] * reproducible
    packages = packages_behind(function)
    packages |= (
        {"torch"} if any(map(is_torch, named.values())) or _takes_tensors(function) else set()
    )
    if "assay" in packages or "torch" not in packages:
        capture, tensors = _declared(named, dims, contract, backward)
        try:
            with capture.active():
                return capture.finish(function(*tensors), name)
        except (AttributeError, TypeError) as error:
            if (
                packages
                or not _is_beyond_our_tensors(error)
                or not importlib.util.find_spec("torch")
            ):
                raise
    return traced_by_pytorch(function, named, dims, contract, backward)
