"""`torch.compile(model, backend="assay")`. What assay cannot take stays with PyTorch."""

import functools
import logging
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner
from torch.fx.passes.operator_support import create_op_support

from . import _aten, _core
from ._arrays import can_be_lent, type_named
from ._aten_operators import VIEWS
from ._capture import Capture, declaration_of
from ._programs import Compiled, options_of
from ._results import CheckError, Entry, Result
from ._varying import Ranges, Symbols, expression_of

__all__ = ["backend", "evidence", "unsupported"]

_NO_WORK = (operator.getitem, torch.ops.aten.copy_.default)
_log = logging.getLogger("assay")

#: What has stayed with PyTorch in this process, as a record's `unsupported` lists it.
unsupported: list[Entry] = []
#: That of each program that has been compiled in this process.
evidence: list[Result] = []


def _report(op: str, message: str) -> None:
    entry = Entry(op=op, backend="cpu", reason="no_kernel", fallback="pytorch", message=message)
    if entry not in unsupported:
        unsupported.append(entry)
        _log.warning("%s stays with PyTorch: %s", op, message)


def _seen(size: Any) -> Any:
    """The value that a size had when it was traced."""
    seen = size.node.hint if isinstance(size, torch.SymInt | torch.SymFloat) else size
    if not isinstance(seen, int | float):
        raise NotImplementedError("a size depends on the data")
    return seen


def _stand_in(capture: Capture, traced: Any) -> Any:
    if not isinstance(traced, torch.Tensor):
        return _seen(traced)
    if traced.device.type != "cpu" or traced.layout != torch.strided:
        raise NotImplementedError("assay takes dense tensors in the host's memory")
    shape = [_seen(size) for size in traced.shape]
    return capture.input("x", declaration_of(torch.empty(shape, dtype=traced.dtype, device="meta")))


def _is_supported(node: Any) -> bool:
    capture = Capture()
    try:
        with capture.active():
            _aten.translated(
                node,
                lambda operand: _stand_in(capture, operand.meta.get("val")),
                _aten.Rounding.SCALARS,
            )
        traced = node.meta["val"]
        for result in traced if isinstance(traced, list | tuple) else [traced]:
            _stand_in(capture, result)
    except (NotImplementedError, TypeError, _core.Error) as error:
        _report(str(node.target), str(error))
        return False
    return True


def _signature(node: Any) -> str:
    """All that `_is_supported` looks at. A model's layers repeat theirs."""

    def described(traced: Any) -> Any:
        if isinstance(traced, list | tuple):
            return list(map(described, traced))
        if isinstance(traced, torch.Tensor):
            return traced.dtype, traced.device, traced.layout, described(traced.shape)
        return traced.node.hint if isinstance(traced, torch.SymInt | torch.SymFloat) else traced

    given = torch.fx.node.map_arg((node.args, node.kwargs), lambda x: described(x.meta.get("val")))
    used = [user.args[1] for user in node.users if user.target is operator.getitem and user.users]
    return repr((node.target, given, described(node.meta["val"]), used, bool(node.users)))


def _on_python_floats(graph: Any) -> set[Any]:
    """With `dynamic=True` those arrive as f64 scalars, of which one would make a whole part compute
    in f64. So PyTorch works on them until they are rounded, unless the graph has f64 of its own.
    """
    floats: set[Any] = set()
    users: set[Any] = set()
    has_arrays = False
    for node in graph.nodes:
        traced = node.meta.get("val")
        if not isinstance(traced, torch.Tensor):
            continue
        has_arrays = has_arrays or traced.ndim > 0
        follows = traced.ndim == 0 and floats.issuperset(node.all_input_nodes)
        if follows and node.all_input_nodes:
            users.add(node)
        if traced.dtype == torch.float64 and not follows:
            return set()
        if traced.dtype == torch.float64:
            floats.add(node)
    return users | floats if has_arrays else set()


def _ours(graph: Any) -> set[Any]:
    """A view that PyTorch uses stays there, where it shares its operand's memory."""
    ours: set[Any] = set()
    supported: dict[str, bool] = {}
    scalars = _on_python_floats(graph)
    for node in reversed(graph.nodes):
        if node.op != "call_function" or node.target in _NO_WORK or node in scalars:
            continue
        if not isinstance(node.meta.get("val"), torch.Tensor | list | tuple):
            continue
        parts = [user for user in node.users if user.target is operator.getitem]
        users = [user for part in parts or [node] for user in part.users]
        is_a_view = _aten.aten_name(node.target) in VIEWS
        if is_a_view and not ours.issuperset(users):
            continue
        if (signature := _signature(node)) not in supported:
            supported[signature] = _is_supported(node)
        if supported[signature]:
            ours.update([node, *parts])
    return ours


def _strides_like(traced: Any, shape: Sequence[str]) -> str:
    """Dense, with the axes in the order that PyTorch's result would have them."""
    strides, inner = [""] * len(shape), ["1"]
    for axis in sorted(reversed(range(len(shape))), key=lambda axis: _seen(traced.stride(axis))):
        strides[axis] = " * ".join(inner)
        inner.append("1" if shape[axis] == "0" else shape[axis])
    return f" strides [{', '.join(strides)}]"


class _Part(torch.nn.Module):  # type: ignore[misc]
    """Operators that assay takes together. They are compiled once for all the sizes that PyTorch
    has left symbolic, or failing that for each layout that they meet.
    """

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module = module
        self._programs: dict[Any, Compiled | None] = {}
        returned = module.graph.output_node().args[0]
        self._is_single = isinstance(returned, torch.fx.Node)
        self.traced = [node.meta["val"] for node in ([returned] if self._is_single else returned)]
        self._given = [node.meta.get("val") for node in module.graph.find_nodes(op="placeholder")]
        self._symbols = Symbols(self._given)
        #: For each result that overwrites an argument, the place of that.
        self.homes: dict[int, int] = {}

    def _program(
        self, capture: Capture, inputs: Sequence[Any], shape_of: Callable[[Any, Any], list[str]]
    ) -> Compiled:
        """`shape_of` takes a result as PyTorch traced it and as assay has it."""
        with capture.active():
            results = _aten.interpreted(self.module, inputs, _aten.Rounding.SCALARS)
            results = [results] if self._is_single else list(results)
            layouts = [
                f" into {inputs[self.homes[at]].name}"
                if at in self.homes
                else _strides_like(traced, shape_of(traced, result))
                for at, (traced, result) in enumerate(zip(self.traced, results, strict=True))
            ]
        graph = capture.finish(results, "torch.compile", layouts)
        program = Compiled(graph, None, options_of(None, backend="cpu"), in_place=True)
        evidence.append(program.evidence)
        return program

    def _for_one_layout(self, arguments: Sequence[Any]) -> Compiled:
        capture = Capture()
        inputs = [
            capture.input(f"x{number}", f"{declaration_of(each)} strides {list(each.stride())}")
            if isinstance(each, torch.Tensor)
            else each
            for number, each in enumerate(arguments)
        ]
        return self._program(capture, inputs, lambda _, result: list(map(str, result.shape)))

    def _for_all_sizes(self, arguments: Sequence[Any], ranges: Ranges) -> Compiled:
        capture = Capture(self._symbols.lines(ranges))

        def listed(sizes: Sequence[Any]) -> list[str]:
            return list(map(self._symbols.spelled, sizes))

        def declared(number: int, traced: Any) -> Any:
            if isinstance(traced, torch.SymInt) and not expression_of(traced).is_Integer:
                return capture.define(self._symbols.spelled(traced))[0]
            if not isinstance(traced, torch.Tensor):
                return arguments[number]
            shape = listed(traced.shape)
            try:
                layout = f" strides [{', '.join(listed(traced.stride()))}]"
            except NotImplementedError:
                layout = _strides_like(traced, shape)
            kind = type_named(traced.dtype)
            return capture.input(f"x{number}", f"{kind}[{', '.join(shape)}]{layout}")

        inputs = [declared(*each) for each in enumerate(self._given)]
        for dim in self._symbols.bare_dims(ranges):
            capture.input(f"length{dim}", f"u8[n{dim}] strides [0]")
        return self._program(capture, inputs, lambda traced, _: listed(traced.shape))

    def _cached(self, key: Any, build: Callable[[], Compiled], is_last: bool) -> Compiled | None:
        """Only the last attempt's refusal is reported."""
        if key in self._programs:
            return self._programs[key]
        try:
            self._programs[key] = build()
        except (_core.Error, NotImplementedError) as error:
            if isinstance(error, CheckError) and error.result.verdict == "fail":
                raise
            cause = str(error).splitlines()[-1 if isinstance(error, CheckError) else 0]
            if is_last:
                nodes = self.module.graph.nodes
                called = {str(node.target) for node in nodes if _aten.aten_name(node.target)}
                _report(", ".join(sorted(called)), cause)
            else:
                _log.info("each size is checked by itself: %s", cause)
            self._programs[key] = None
        return self._programs[key]

    def _run(self, program: Compiled, tensors: Sequence[Any]) -> Any:
        given = dict(zip(program.inputs, tensors, strict=True))
        try:
            outputs = program.run(given, True)
        except (_core.Error, TypeError) as error:
            # Such an input is refused before any step runs. Asking first would slow every call.
            names = (f"x{home}" for home in self.homes.values())
            copies = {name: given[name].clone() for name in names if not can_be_lent(name, given)}
            if not copies or isinstance(error, _core.DomainError):
                raise
            outputs = program.run(given | copies, True)
            for name, copy in copies.items():
                given[name].copy_(copy)
        made = iter(outputs.values())
        results = tuple(None if at in self.homes else next(made) for at in range(len(self.traced)))
        return results[0] if self._is_single else results

    def _run_in_pytorch(self, arguments: Sequence[Any]) -> Any:
        results = self.module(*arguments)
        for at, home in self.homes.items():
            arguments[home].copy_(results if self._is_single else results[at])
        return results

    def forward(self, *arguments: Any) -> Any:
        tensors = [each for each in arguments if isinstance(each, torch.Tensor)]
        if self._symbols and min(values := self._symbols.values(arguments)) > 0:
            ranges = self._symbols.ranges(values)
            numbers = tuple(
                each
                for each, traced in zip(arguments, self._given, strict=True)
                if not isinstance(traced, torch.Tensor | torch.SymInt)
                and not isinstance(each, torch.Tensor)
            )
            build = functools.partial(self._for_all_sizes, arguments, ranges)
            if program := self._cached((ranges, numbers), build, False):
                lengths = [
                    torch.zeros((), dtype=torch.uint8).expand(values[dim])
                    for dim in self._symbols.bare_dims(ranges)
                ]
                try:
                    return self._run(program, tensors + lengths)
                except _core.DomainError:
                    raise  # Steps have run, and may have overwritten inputs.
                except _core.Error:
                    pass  # The graph may have no meaning at these sizes. Other errors come again.
        key = tuple(
            (each.dtype, each.shape, each.stride()) if isinstance(each, torch.Tensor) else each
            for each in arguments
        )
        program = self._cached(key, functools.partial(self._for_one_layout, arguments), True)
        return self._run_in_pytorch(arguments) if program is None else self._run(program, tensors)


def _write_in_place(parted: Any) -> None:
    """A graph that changes an input ends in a copy into it. The part that makes the new value
    writes it there instead, where nothing else could see the difference.
    """
    for copy in parted.graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default):
        # The partitioner may have moved it before a reader of the old value.
        parted.graph.output_node().prepend(copy)
        home, value = copy.args[:2]
        call, at = value.args if value.target is operator.getitem else (value, 0)
        part = getattr(parted, call.target) if call.op == "call_module" else None
        if not isinstance(part, _Part) or home.op != "placeholder" or copy.users:
            continue
        old, new = home.meta["val"], part.traced[at]
        is_alike = old.dtype == new.dtype and str(old.shape) == str(new.shape)
        if (
            is_alike
            and old.is_contiguous()
            and set(home.users) == {call, copy}
            and len(value.users) == 1
        ):
            part.homes[at] = call.args.index(home)
            parted.graph.erase_node(copy)
    parted.recompile()


def _compile(module: Any, _: Sequence[Any]) -> Any:
    ours = _ours(module.graph)
    support = create_op_support(lambda _, node: node in ours)
    parted = CapabilityBasedPartitioner(module, support, True).partition_and_fuse()
    for node in parted.graph.nodes:
        if node.op == "call_module" and node.target.startswith("fused_"):
            setattr(parted, node.target, _Part(getattr(parted, node.target)))
    _write_in_place(parted)
    return make_boxed_func(parted)


def backend(module: Any, examples: Sequence[Any]) -> Any:
    """Installing the package gives it the name "assay". It may also be passed as it is."""
    return aot_autograd(
        fw_compiler=_compile,
        decompositions=_aten.decompositions(),
        keep_inference_input_mutations=True,
    )(module, examples)
