"""Turns a Python function into a graph, whether it is written with assay's operators or PyTorch."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import _core
from ._arrays import as_array, is_torch
from ._callables import name_of, packages_behind
from ._capture import Capture, Graph, Tensor, declaration_of

# A dim is one size, or (low, high), or (low, high, step).
Dims = Mapping[str, int | tuple[int, ...]]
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


def _dim_line(name: str, size: int | tuple[int, ...]) -> str:
    if not isinstance(size, tuple):
        return f"dim {name} = {size}"
    low, high, step = (*size, 1)[:3]
    return f"dim {name} = {low}..{high} step {step}"


def _declared(
    inputs: Mapping[str, Any], dims: Dims, rest: Sequence[str] = ()
) -> tuple[Capture, list[Tensor]]:
    capture = Capture([*(_dim_line(*each) for each in dims.items()), *rest])
    return capture, [
        capture.input(name, each if isinstance(each, str) else declaration_of(as_array(each)))
        for name, each in inputs.items()
    ]


def _ends(dims: Dims, at_the_top: bool) -> Dims:
    """Sizes that differ from each other where they can, and from 1, which broadcasts."""
    chosen = {}
    for number, (name, size) in enumerate(dims.items()):
        low, high, step = (*size, 1)[:3] if isinstance(size, tuple) else (size, size, 1)
        sizes = range(low, high + 1, step)
        sizes = sizes[sum(each < 2 for each in sizes[:2]) :] or sizes
        place = min(number, len(sizes) - 1)
        chosen[name] = sizes[-1 - place if at_the_top else place]
    return chosen


def _is_pytorch(function: Callable[..., Any], inputs: Mapping[str, Any]) -> bool:
    packages = packages_behind(function)
    return (
        "assay" not in packages
        and "torch" in sys.modules
        and ("torch" in packages or any(map(is_torch, inputs.values())) or not packages)
    )


def trace(
    function: Callable[..., Any],
    inputs: Inputs,
    *,
    dims: Dims | None = None,
    allow: Sequence[str] = (),
    reproducible: bool = False,
) -> Graph:
    """Each input is an example, or a declaration such as "f32[M, N] in -1..1"."""
    named, dims, name = named_inputs(function, inputs), dims or {}, name_of(function)
    contract = [f"allow {each}" for each in ([allow] if isinstance(allow, str) else allow)]
    contract += ["contract reproducible"] * reproducible
    if not _is_pytorch(function, named):
        capture, tensors = _declared(named, dims, contract)
        with capture.active():
            return capture.finish(function(*tensors), name)

    from . import _aten

    graphs = []
    for at_the_top in (False, True)[: 1 + any(isinstance(each, tuple) for each in dims.values())]:
        capture, tensors = _declared(named, dims, contract)
        with capture.active():
            examples = _declared(named, _ends(dims, at_the_top))[1]
            graphs.append(capture.finish(_aten.traced(function, tensors, examples), name))
    if graphs[0].text != graphs[-1].text:
        raise _core.Error(
            f"{name} does other things at other sizes, or makes a Python number of one; "
            "fix that dim"
        )
    return graphs[0]
