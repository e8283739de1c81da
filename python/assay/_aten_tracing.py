"""Traces a function with PyTorch, and shows that one graph holds at every size of its dims."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

import sympy
import torch
import torch.fx.experimental._config as tracing_config
from torch._subclasses import FakeTensorMode, fake_tensor
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from ._arrays import bits_of, torch_dtype
from ._aten import aten_name, decompositions, interpreted, refusal
from ._aten_calls import Calls
from ._capture import Capture, Graph, Tensor
from ._core import Error
from ._guards import Sizes, is_at, uncovered

# Declares the inputs in a new graph, with some of the dims fixed.
Declare = Callable[[Mapping[str, int]], tuple[Capture, list[Tensor]]]

_MOST_TRACES = 24
_BEYOND_TRACING = (
    GuardOnDataDependentSymNode,
    fake_tensor.DataDependentOutputException,
    fake_tensor.DynamicOutputShapeException,
    fake_tensor.UnsupportedOperatorException,
)


def _squeezed_extents(module: Any) -> Iterator[Any]:
    for node in module.graph.nodes:
        if aten_name(node.target) in ("squeeze", "squeeze_copy"):
            shape = node.args[0].meta["val"].shape
            named = node.args[1] if node.args[1:] else range(len(shape))
            axes = [named] if isinstance(named, int) else named
            yield from (shape[axis] for axis in axes if shape)


def _return_overwrites(module: Any) -> None:
    """A functionalised graph ends in a copy into each input that was changed. Without those, it
    returns its results, and the new values by the inputs' positions.
    """
    inputs = module.graph.find_nodes(op="placeholder")
    left = {}
    for copy in module.graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default):
        if copy.args[0] not in inputs:
            raise Error("it changes a tensor that is none of its inputs")
        left[inputs.index(copy.args[0])] = copy.args[1]
        copy.replace_all_uses_with(copy.args[1])
        module.graph.erase_node(copy)
    (end,) = module.graph.find_nodes(op="output")
    end.args = ((end.args[0], left),)


class _Replay(torch.fx.Interpreter):  # type: ignore[misc]
    """Under `functionalize`, lets a value that comes of constants alone be changed in place."""

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.extra_traceback = False

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        result = super().call_function(target, args, kwargs)
        is_new = aten_name(target) and not target.is_view and not target._schema.is_mutable
        if is_new and isinstance(result, torch.Tensor) and not torch._is_functional_tensor(result):
            functorch = torch._C._functorch
            return functorch._wrap_functional_tensor(result, functorch.current_level())
        return result


def _with_host_parameters(function: Callable[..., Any]) -> Callable[..., Any]:
    is_module = isinstance(function, torch.nn.Module)
    on_gpu = is_module and any(each.is_cuda for each in function.state_dict().values())  # type: ignore[attr-defined]
    return deepcopy(function).cpu() if on_gpu else function  # type: ignore[attr-defined]


def _is_same(first: Graph, second: Graph) -> bool:
    return first.text == second.text and all(
        bits_of(weight).tobytes() == bits_of(second.weights[name]).tobytes()
        for name, weight in first.weights.items()
    )


class _Tracer:
    def __init__(
        self, function: Callable[..., Any], name: str, declare: Declare, dims: Mapping[str, range]
    ) -> None:
        self._function, self._name, self._declare = function, name, declare
        self._names, self._ranges = list(dims), list(dims.values())

    def _place(self, example: Sequence[int]) -> str:
        return ", ".join(f"{name}={size}" for name, size in zip(self._names, example, strict=True))

    def _failure(self, example: Sequence[int], error: Exception) -> Error:
        return Error(f"{self._name} fails at the dims {self._place(example)}: {error!r}")

    def _refuse_squeezing(self, module: Any, sizes: Sizes) -> None:
        """PyTorch takes an extent that varies for one that is never 1, and records no guard."""
        for extent in _squeezed_extents(module):
            if not isinstance(extent, torch.SymInt) or extent.node.expr.is_number:
                continue
            stays = sizes.condition(sympy.Ne(extent.node.expr, 1))
            if (example := uncovered([[stays]], self._ranges)) is not None:
                raise Error(
                    f"{self._name} squeezes an axis away at {self._place(example)}, and not at "
                    "other sizes; name the axes to squeeze"
                )

    def _watched(self, *given: Any) -> Any:
        calls = Calls()
        try:
            with calls:
                return self._function(*given)
        except _BEYOND_TRACING as error:
            cause = "its result, or the way that the function takes, depends on a tensor's values"
            is_lack = isinstance(error, fake_tensor.UnsupportedOperatorException)
            raise refusal(
                calls.line, calls.function, "PyTorch cannot tell its shapes" if is_lack else cause
            ) from None

    def _module(self, sizes: Sizes) -> Any:
        """No tensor of these sizes is made."""

        def as_graph(body: Callable[..., Any]) -> Any:
            table = decompositions(is_reference=True)
            with torch.fx.traceback.preserve_node_meta():
                return make_fx(body, table, "symbolic", _allow_non_fake_inputs=True)(*fakes)

        capture, tensors = self._declare({})
        with torch.enable_grad(), tracing_config.patch(backed_size_oblivious=True):
            with FakeTensorMode(shape_env=sizes, allow_non_fake_inputs=True):
                fakes = [
                    torch.empty(
                        capture.shape_at(each.name, sizes.dims, torch.sym_min, torch.sym_max),
                        dtype=torch_dtype(each.type),
                    )
                    for each in tensors
                ]
            # Operators are expanded first: some then work in place, and functionalising
            # `linear` as a whole would make numbers of its sizes.
            expanded = as_graph(self._watched)
            module = as_graph(
                torch.func.functionalize(lambda *given: _Replay(expanded).run(*given))
            )
        self._refuse_squeezing(module, sizes)
        _return_overwrites(module)
        module.graph.eliminate_dead_code()
        return module

    def _graph(self, module: Any, fixed: Mapping[str, int]) -> Graph:
        capture, tensors = self._declare(fixed)
        with capture.active():
            results, left = interpreted(module, tensors)
            overwritten = {tensors[at].name: value for at, value in left.items()}
            return capture.finish(
                module.graph.process_outputs(results), self._name, (), overwritten
            )

    def _graph_if_any(self, module: Any, fixed: Mapping[str, int]) -> Graph | None:
        try:
            return self._graph(module, fixed)
        except Error:
            return None

    def _conditions_around(self, example: Sequence[int], module: Any) -> list[Any]:
        """Traces again, and refuses unless the function does there what `module` does."""
        sizes = Sizes(self._ranges, example)
        named = dict(zip(self._names, example, strict=True))
        try:
            other = self._module(sizes)
        except Exception as error:
            # Where neither has a meaning, they do not differ.
            if self._graph_if_any(module, named) is None:
                return sizes.conditions()
            raise self._failure(example, error) from error
        # PyTorch may also rely on a 0 or a 1 without having made a number of it.
        for pinned in [sizes.specialised(), sizes.specialised(up_to=1)]:
            fixed = {self._names[at]: example[at] for at in pinned}
            first, second = (self._graph_if_any(each, fixed) for each in (module, other))
            if first is not None and second is not None and _is_same(first, second):
                return [*sizes.conditions(), *(is_at(at, example[at]) for at in pinned)]
        self._graph(other, fixed)  # An operator that assay lacks is the plainer cause.
        raise Error(
            f"{self._name} does one thing at {self._place(example)} and another at other sizes, "
            "or makes a Python number of a size; fix or narrow the dims"
        )

    def graph(self) -> Graph:
        # Large sizes that differ from each other are the least likely to be special.
        example = [sizes[-1 - min(at, len(sizes) // 2)] for at, sizes in enumerate(self._ranges)]
        sizes = Sizes(self._ranges, example)
        try:
            module = self._module(sizes)
        except Exception as error:
            if isinstance(error, Error) or all(len(each) == 1 for each in self._ranges):
                raise
            raise self._failure(example, error) from error
        traces = [sizes.conditions()]
        while (other := uncovered(traces, self._ranges)) is not None:
            if len(traces) == _MOST_TRACES:
                raise Error(
                    f"{self._name} tells over {_MOST_TRACES} kinds of sizes apart, as `len` and "
                    "`int` of a size do; use `shape`, or fix the dims"
                )
            traces.append(self._conditions_around(other, module))
        return self._graph(module, {})


def traced(
    function: Callable[..., Any], name: str, declare: Declare, dims: Mapping[str, range]
) -> Graph:
    return _Tracer(_with_host_parameters(function), name, declare, dims).graph()
