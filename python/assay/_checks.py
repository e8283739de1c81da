"""Checks a graph's own kernels, a kernel in a file, or a Python callable."""

import contextlib
import inspect
import os
import re
import socket
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

from . import _core
from ._arrays import for_core
from ._callables import name_of, takes_torch
from ._capture import Graph
from ._programs import Source, Weights, graph_of, options_of, split_weights
from ._results import Result
from ._tracing import Dims, Inputs, named_inputs

Kernel = str | os.PathLike[str] | Callable[..., Any]


def _examples(graph: Source, spec: Graph, inputs: Inputs | None) -> dict[str, Any]:
    """Those of a function's inputs that are values, by their names in its graph."""
    if inputs is None or not callable(graph):
        return {}
    names = re.findall(r"^input (\w+):", spec.text, re.MULTILINE)
    pairs = zip(names, named_inputs(graph, inputs).values(), strict=False)
    return {name: value for name, value in pairs if not isinstance(value, str)}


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


def _with_kernel(
    work: Callable[[_core.Kernel], tuple[str, str]],
    kernel: Kernel | None,
    arrays: str | None,
    held: Mapping[str, Any],
    entry: str = "",
    cflags: str = "",
    timeout: float = 10,
    output: str = "",
) -> Result:
    rest = (cflags, timeout, output, sys.executable)
    if not callable(kernel):
        return Result(*work(_core.Kernel(os.fspath(kernel or ""), entry, *rest, -1)))
    from ._host import Host

    if arrays not in (None, "numpy", "torch"):
        raise ValueError(f"arrays is 'numpy' or 'torch', and not {arrays!r}")
    host = Host(kernel, takes_torch(kernel) if arrays is None else arrays == "torch", held)
    ours, theirs = socket.socketpair()
    # The kernel's processes are forks of this thread, so the check takes another.
    with tempfile.TemporaryDirectory() as folder, theirs, ThreadPoolExecutor(1) as pool, ours:
        named = _core.Kernel(_file_of(kernel, folder), name_of(kernel), *rest, theirs.fileno())
        checking = pool.submit(work, named)
        checking.add_done_callback(lambda _: theirs.shutdown(socket.SHUT_RDWR))
        try:
            host.serve(ours)
        finally:
            ours.shutdown(socket.SHUT_RDWR)
        return Result(*checking.result())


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
) -> Result:
    """As `assay check`. A verdict other than `pass` is returned, and bad input raises Error.

    For a function, `inputs` says the types and shapes, and any examples among them are the first
    case. For any other graph it gives values.
    """
    spec = graph_of(graph, inputs, dims)
    given, path = split_weights(spec, weights)
    if inputs is not None and not callable(graph):
        if isinstance(inputs, Sequence):
            raise TypeError("a graph's inputs are given by name")
        given = {**given, **inputs}
    shared = {
        "backend": backend,
        "target": target,
        "seed": seed,
        "cases": cases,
        "threads": threads,
    }
    options = options_of(dims, fallback=fallback, **shared)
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
        spec.weights,
        entry or "launch",
        cflags or "",
        10 if timeout is None else timeout,
        os.fspath(output or ""),
    )


def replay(
    counterexample: str | os.PathLike[str],
    kernel: Kernel | None = None,
    *,
    arrays: Literal["numpy", "torch"] | None = None,
) -> Result:
    """As `assay replay`. `kernel` takes the place of the one that was checked."""
    path = os.path.abspath(counterexample)
    return _with_kernel(lambda own: _core.replay(path, own), kernel, arrays, {})
