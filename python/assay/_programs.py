"""Checked programs, and what they are compiled from."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import _core
from ._arrays import BITS, admit_write, as_array, for_core, from_bits, is_torch
from ._capture import Graph, declaration_of
from ._results import CheckError, Result
from ._tracing import Dims, Inputs, named_inputs, trace

# A path, a graph's text, a graph, or a function to trace.
Source = str | os.PathLike[str] | Graph | Callable[..., Any]
Weights = str | os.PathLike[str] | Mapping[str, Any] | None


def is_path(source: Source) -> bool:
    return isinstance(source, os.PathLike) or (isinstance(source, str) and "\n" not in source)


def graph_of(
    source: Source,
    inputs: Inputs | None,
    dims: Dims | None,
    allow: Sequence[str] = (),
    backward: bool = False,
) -> Graph:
    """A model's has no text, and its name is its path."""
    ranges = [name for name, size in (dims or {}).items() if isinstance(size, tuple | list)]
    if ranges and not callable(source):
        raise _core.Error(
            f"dims: only a function takes a range; give {ranges[0]!r} one size, "
            "or change its range in the graph's text"
        )
    if (allow or backward) and not callable(source):
        raise _core.Error("only a function takes `allow` or `backward`; a graph says those itself")
    if isinstance(source, Graph):
        return source
    if callable(source):
        if inputs is None:
            raise TypeError("a function needs `inputs`: an example or a declaration for each")
        return trace(source, inputs, dims=dims, allow=allow, backward=backward)
    path = os.fspath(source)
    if not is_path(source):
        return Graph(path)
    with open(path, "rb") as file:
        is_model = path.lower().endswith((".onnx", ".mlir"))
        return Graph("" if is_model else file.read().decode(errors="replace") or "\n", path)


def options_of(dims: Dims | None, **chosen: Any) -> _core.Options:
    options = _core.Options()
    options.dims = {
        name: size for name, size in (dims or {}).items() if not isinstance(size, tuple | list)
    }
    for name, value in chosen.items():
        if value is not None:
            setattr(options, name, value)
    return options


def split_weights(graph: Graph, weights: Weights) -> tuple[dict[str, Any], str]:
    if weights is None or isinstance(weights, Mapping):
        return {**graph.weights, **(weights or {})}, ""
    return graph.weights, os.fspath(weights)


class Compiled:
    def __init__(
        self,
        graph: Graph,
        weights: Weights,
        options: _core.Options,
        freeze: bool = False,
        tune: bool = False,
        in_place: bool = False,
    ) -> None:
        arrays, path = split_weights(graph, weights)
        self._core = _core.Program(
            graph.text, graph.name, for_core(arrays), path, options, freeze, tune, in_place
        )
        self.evidence = Result(*self._core.evidence())
        if not self.evidence:
            raise CheckError(self.evidence)
        self.inputs = dict(self._core.inputs())
        self._outputs = dict(self._core.outputs())
        self._overwritten = self._core.overwritten()
        self._aliases = graph.aliases
        self._gives_plain = not self._aliases and not BITS.keys() & self._outputs.values()

    def run(self, given: dict[str, Any], as_torch: bool = False) -> dict[str, Any]:
        if not given.keys() >= self.inputs.keys():
            missing = [name for name in self.inputs if name not in given]
            raise TypeError(f"the program takes {list(self.inputs)}, and lacks {missing}")
        for name in given.keys() & self._overwritten:
            admit_write(name, given[name])
        plain = self._core.run_if_plain(given) if self._gives_plain and not as_torch else None
        if plain is not None:
            return plain
        as_torch = as_torch or any(map(is_torch, given.values()))
        return {
            self._aliases.get(name, name): from_bits(array, self._outputs[name], as_torch)
            for name, array in self._core.run(for_core(given, self.inputs)).items()
        }


class Program:
    """A graph whose kernels have passed their check. Calling it gives the outputs by name."""

    def __init__(
        self, source: Graph | Callable[..., Any], build: Callable[[Graph], Compiled]
    ) -> None:
        self._source, self._build = source, build
        self._by_declarations: dict[tuple[tuple[str, bool], ...], Compiled] = {}
        self._last = build(source) if isinstance(source, Graph) else None

    def _compiled(self) -> Compiled:
        if self._last is None:
            raise _core.Error("a function is compiled when it is first called")
        return self._last

    @property
    def evidence(self) -> Result:
        """For a function, that of the latest call's shapes."""
        return self._compiled().evidence

    @property
    def inputs(self) -> dict[str, str]:
        """The type of each input that a call must give."""
        return dict(self._compiled().inputs)

    def __call__(self, /, *positional: Any, **named: Any) -> dict[str, Any]:
        source = self._source
        if not positional and isinstance(source, Graph):
            return self._compiled().run(named)
        names = list(named_inputs(source, positional) if callable(source) else self.inputs)
        given = dict(zip(names, positional, strict=False))
        if len(positional) > len(names) or set(given) & set(named):
            raise TypeError(f"the program takes {names}, each once")
        given |= named
        if not callable(source):
            return self._compiled().run(given)
        given = named_inputs(source, given)
        # Whose arrays they are says whose arithmetic the function means.
        key = tuple((declaration_of(as_array(each)), is_torch(each)) for each in given.values())
        if key not in self._by_declarations:
            self._by_declarations[key] = self._build(trace(source, given))
        self._last = compiled = self._by_declarations[key]
        return compiled.run(dict(zip(compiled.inputs, given.values(), strict=True)))

    def _repr_html_(self) -> str | None:
        return None if self._last is None else self.evidence._repr_html_()


def compile(
    graph: Source,
    *,
    backend: str = "auto",
    target: str | None = None,
    fallback: bool = True,
    dims: Dims | None = None,
    inputs: Inputs | None = None,
    weights: Weights = None,
    freeze: bool = False,
    tune: bool = False,
    in_place: bool = False,
    seed: int = 0,
    cases: int | None = None,
    threads: int | None = None,
) -> Program:
    """Checks the graph over its sizes, unless the cache has that evidence.

    It raises CheckError unless the verdict is `pass`. A function without `inputs` is traced,
    compiled and checked at its first call with each set of shapes. `freeze` promises that the
    arrays in `weights`, and a traced module's parameters, will not change. `tune` is `--tune`.
    With `in_place`, an output that goes `into` an input overwrites the caller's array, and is not
    returned.
    """
    options = options_of(
        dims,
        backend=backend,
        target=target,
        fallback=fallback,
        seed=seed,
        cases=cases,
        threads=threads,
    )
    source = graph if callable(graph) and inputs is None else graph_of(graph, inputs, dims)
    return Program(
        source, lambda traced: Compiled(traced, weights, options, freeze, tune, in_place)
    )
