"""Checks a graph's own kernels, a kernel in a file, or a Python callable."""

import contextlib
import inspect
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from . import _core
from ._arrays import for_core, is_torch, on_host
from ._callables import name_of, subject_of
from ._capture import Graph
from ._lacks import do_not_claim
from ._programs import Source, Weights, graph_of, options_of, split_weights
from ._results import Result
from ._tracing import Dims, Inputs, named_inputs

Kernel = str | os.PathLike[str] | Callable[..., Any]


def _examples(graph: Source, spec: Graph, inputs: Inputs | None) -> dict[str, Any]:
    """Those of a function's inputs that are values, by their names in its graph."""
    if inputs is None or not callable(graph):
        return {}
    pairs = zip(spec.input_names(), named_inputs(graph, inputs).values(), strict=False)
    return {name: on_host(value) for name, value in pairs if not isinstance(value, str)}


def _file_of(kernel: Callable[..., Any], folder: str) -> str:
    """The evidence names a kernel by a file, and a notebook's cell is none."""
    try:
        path = inspect.getsourcefile(inspect.unwrap(kernel)) or ""
        if path.endswith(".py") and os.path.isfile(path):
            return path
        text = inspect.getsource(kernel)
    except (OSError, TypeError):
        text = f"# {name_of(kernel)} has no source.\n"
    Path(folder, f"{name_of(kernel)}.py").write_text(text)
    return str(Path(folder, f"{name_of(kernel)}.py"))


def _with_backward(kernel: Callable[..., Any], count: int) -> Callable[..., Any]:
    """It takes `count` inputs and then the cotangents, and gives the results and the gradients."""

    def with_backward(*given: Any) -> list[Any]:
        import torch

        inputs = [each.detach().requires_grad_(each.is_floating_point()) for each in given[:count]]
        returned = kernel(*inputs)
        if isinstance(returned, Mapping):
            returned = list(returned.values())
        results = list(returned) if isinstance(returned, list | tuple) else [returned]
        do_not_claim("the gradients of parameters that are not inputs, or strided cotangents")
        # A backward pass may work in the place of its cotangents, or of the results that it saved.
        kept = [each.detach().clone() for each in results]
        cotangents = [each.clone() for each in given[count:]]
        floats = [each for each in results if each.is_floating_point()]
        wanted = [each for each in inputs if each.requires_grad]
        return [*kept, *torch.autograd.grad(floats, wanted, cotangents, materialize_grads=True)]

    with_backward.__name__ = name_of(kernel)
    return with_backward


def _with_kernel(
    work: Callable[[_core.Kernel], tuple[str, str]],
    kernel: Kernel | None,
    arrays: str | None,
    waive: Sequence[str],
    backward_inputs: int = 0,
    entry: str = "",
    rest: tuple[str, float, str] = ("", 10, ""),
    reference: Callable[..., Any] | None = None,
) -> Result:
    """`rest` has the compiler's flags, the time limit and the folder for a counterexample."""
    waivers = [waive] if isinstance(waive, str) else list(waive)
    if not callable(kernel):
        if backward_inputs:
            raise TypeError("`backward` needs a kernel that is a Python function")
        caller = _core.Caller(sys.executable, "", "")
        return Result(*work(_core.Kernel(os.fspath(kernel or ""), entry, *rest, caller, waivers)))
    from ._transport import send

    if arrays not in (None, "numpy", "torch"):
        raise ValueError(f"arrays is 'numpy' or 'torch', and not {arrays!r}")
    subject = subject_of(kernel, "torch" if backward_inputs else arrays)
    if backward_inputs:
        subject = replace(subject, kernel=_with_backward(kernel, backward_inputs))
        reference = None if reference is None else _with_backward(reference, backward_inputs)
    with tempfile.TemporaryDirectory() as folder:
        pickled = os.path.join(folder, "kernel.pickle")
        try:
            send(replace(subject, reference=reference), pickled)
        except _core.Error:
            send(subject, pickled)  # The graph alone then judges it.
        caller = _core.Caller(sys.executable, str(Path(__file__).parents[1]), pickled)
        path = _file_of(kernel, folder)
        return Result(*work(_core.Kernel(path, name_of(kernel), *rest, caller, waivers)))


def check(
    graph: Source,
    kernel: Kernel | None = None,
    *,
    inputs: Inputs | None = None,
    weights: Weights = None,
    dims: Dims | None = None,
    backend: str = "auto",
    target: str | None = None,
    fallback: bool = True,
    seed: int = 0,
    cases: int | None = None,
    threads: int | None = None,
    entry: str | None = None,
    cflags: str | None = None,
    timeout: float | None = None,
    output: str | os.PathLike[str] | None = None,
    arrays: Literal["numpy", "torch"] | None = None,
    allow: Sequence[str] = (),
    backward: bool = False,
    waive: Sequence[str] = (),
    on: Literal["device", "emulator"] | None = None,
    prove: bool = False,
) -> Result:
    """As `assay check`. A verdict other than `pass` is returned, and bad input raises Error.

    For a function, `inputs` says the types and shapes, and any examples among them are the first
    case. For any other graph it gives values.
    """
    spec = graph_of(graph, inputs, dims, allow, backward)
    given, path = split_weights(spec, weights)
    if inputs is not None and not callable(graph):
        if isinstance(inputs, Sequence):
            raise TypeError("a graph's inputs are given by name")
        given = {**given} | {
            name: on_host(each) if is_torch(each) else each for name, each in inputs.items()
        }
    shared = {
        "backend": backend,
        "target": target,
        "on": on,
        "seed": seed,
        "cases": cases,
        "threads": threads,
    }
    options = options_of(dims, fallback=fallback, prove=prove, **shared)
    examples = _examples(graph, spec, inputs)
    if kernel is None:
        if examples:
            once = options_of(dims, fallback=fallback, **(shared | {"cases": 1}))
            values = for_core(examples | given)
            # An example may leave an operator without a result. Any other error comes again below.
            with contextlib.suppress(_core.Error):
                first = Result(*_core.check(spec.text, spec.name, values, path, once))
                if first.verdict == "fail":
                    return first
        return Result(*_core.check(spec.text, spec.name, for_core(given), path, options))
    values, firsts = for_core(given), for_core(examples)
    return _with_kernel(
        lambda own: _core.check_kernel(spec.text, spec.name, values, path, options, own, firsts),
        kernel,
        arrays,
        waive,
        len(inputs or ()) if backward else 0,
        entry or "launch",
        (cflags or "", 10 if timeout is None else timeout, os.fspath(output or "")),
        graph if callable(graph) and spec.is_traced_by_pytorch else None,
    )


def _forward_inputs(counterexample: str) -> int:
    """Of a traced graph: they are declared before anything is computed."""
    folder = Path(counterexample.removesuffix("case.json"))
    start = (folder / "graph.assay").read_text().partition("\n_")[0]
    return sum(not name.startswith("_weight") for name in Graph(start).input_names())


def replay(
    counterexample: str | os.PathLike[str],
    kernel: Kernel | None = None,
    *,
    arrays: Literal["numpy", "torch"] | None = None,
    backward: bool = False,
    waive: Sequence[str] = (),
    on: Literal["device", "emulator"] | None = None,
) -> Result:
    """As `assay replay`. `kernel` takes the place of the one that was checked."""
    path = os.path.abspath(counterexample)
    count = _forward_inputs(path) if backward else 0
    return _with_kernel(lambda own: _core.replay(path, own, on or ""), kernel, arrays, waive, count)
