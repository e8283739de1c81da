"""KernelBench's form: a task with `Model`, and a solution with `ModelNew`.

As a program, it writes a task's graph and constants into a folder, for
validation/toolchains/task.cpp. It takes the folder, the task's file, and NAME=N for each size.
"""

import ast
import contextlib
import fcntl
import functools
import hashlib
import inspect
import json
import math
import os
import random
import sys
import tokenize
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ._arrays import bits_of, type_named
from ._capture import declaration_of
from ._core import Error
from ._lacks import do_not_claim, exit_with
from ._tracing import traced_by_pytorch

_SEED = 42
# Larger inputs are never made. Their ranges are those that they have at this size.
_MOST_ELEMENTS = 1 << 28
_SMALL_SIZE = 16
_DRAWING = {"rand", "randn", "randint", "rand_like", "randn_like", "normal", "normal_", "uniform_"}
# Of one tensor, these leave its elements independent of each other.
_SHAPING = {"_to_copy", "abs", "add", "clone", "detach", "div", "mul", "neg", "rsub", "sub", "view"}


def _seed() -> None:
    random.seed(_SEED)
    torch.manual_seed(_SEED)


class _Draws(TorchDispatchMode):  # type: ignore[misc]
    """Tells tensors of independent random numbers from those with a structure, as `triu` gives."""

    def __init__(self) -> None:
        super().__init__()
        self.drawn: dict[int, Any] = {}

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = operator(*args, **(kwargs or {})), operator.overloadpacket.__name__
        operands = [each for each in tree_leaves(args) if isinstance(each, torch.Tensor)]
        keeps = name.rstrip("_") in _SHAPING and all(id(each) in self.drawn for each in operands)
        keeps = keeps and len(operands) == 1
        # Whole numbers in a float type, such as a mask, are no range of floats.
        if name in _DRAWING or (
            keeps and result.is_floating_point() == operands[0].is_floating_point()
        ):
            self.drawn[id(result)] = result
        elif operator._schema.is_mutable or operator.is_view:
            for each in operands[:1]:
                self.drawn.pop(id(each), None)
        return result


class Task:
    def __init__(self, path: str, dims: Mapping[str, int]) -> None:
        """Each of `dims` takes the place of an integer, as soon as the file has set that."""
        self._path = path
        self._module = sys.modules["assay_task"] = ModuleType("assay_task")
        self._module.__file__ = path
        self._scope = vars(self._module)
        with tokenize.open(path) as file:
            tree = ast.parse(file.read(), path)
        sys.path.append(str(Path(path).resolve().parent))
        for statement in tree.body:
            exec(compile(ast.Module([statement], []), path, "exec"), self._scope)
            self._scope |= {name: size for name, size in dims.items() if name in self.sizes()}
        if missing := {"Model", "get_inputs", "get_init_inputs"} - self._scope.keys():
            raise Error(f"it is no task, since it lacks {' and '.join(sorted(missing))}")
        if unknown := dims.keys() - self.sizes().keys():
            raise Error(f"it sets no integer '{min(unknown)}'; it has {', '.join(self.sizes())}")

    def names(self) -> dict[str, Any]:
        """KernelBench runs a solution in its task's scope, so it may use these."""
        return {name: each for name, each in self._scope.items() if not name.startswith("__")}

    def sizes(self) -> dict[str, int]:
        return {name: value for name, value in self._scope.items() if type(value) is int}

    def built(self, model: Callable[..., Any] | None = None) -> Any:
        """From one seed, so that modules which draw their parameters alike get the same."""
        _seed()
        arguments = self._scope["get_init_inputs"]()
        _seed()
        return (model or self._scope["Model"])(*arguments)

    def inputs(self) -> list[Any]:
        _seed()
        return list(self._scope["get_inputs"]())

    def outlines(self) -> list[Any]:
        """The inputs, with tensors that take no memory."""
        try:
            with FakeTensorMode(allow_non_fake_inputs=True):
                return self.inputs()
        except RuntimeError:
            return self.inputs()  # It asks for their values.

    def at_small_sizes(self) -> "Task":
        return Task(self._path, {key: min(n, _SMALL_SIZE) for key, n in self.sizes().items()})


def _filled(outlines: Sequence[Any], tensors: Sequence[Any]) -> list[Any]:
    given = iter(tensors)
    return [next(given) if isinstance(each, torch.Tensor) else each for each in outlines]


def _first_call_of(model: Any, outlines: Sequence[Any]) -> Callable[..., Any]:
    """A function of the tensors. A module may keep state, and each call starts from the same."""
    scopes = [scope for each in model.modules() for scope in (vars(each), each._buffers)]
    kept = [
        (scope, name, each)
        for scope in scopes
        for name, each in scope.items()
        if isinstance(each, torch.Tensor)
    ]

    def call(*given: Any) -> Any:
        if kept:
            do_not_claim("later calls of a module with state: each started as it was built")
        if next(model.parameters(), None) is not None:
            do_not_claim("other values of the parameters than those that the task starts with")
        with torch.no_grad():
            for scope, name, each in kept:
                scope[name] = each.clone()
            return model(*_filled(outlines, given))

    call.__name__ = type(model).__name__
    return call


def _range_of(example: Any) -> str:
    if example.dtype == torch.bool or not example.numel():
        return ""
    low, high = (each.item() for each in torch.aminmax(example))
    if not example.is_floating_point():
        return f" in {low}..{high}"
    reach = 2.0 ** math.ceil(math.log2(max(-low, high, 2.0**-20)))
    if low < 0:
        return f" in {-reach!r}..{reach!r}"
    # A task may rely on its values' staying clear of zero.
    return f" in {low if low > high / 64 else 0.0!r}..{reach!r}"


def _write_weights(path: Path, tensors: Mapping[str, Any]) -> None:
    """In the safetensors format."""
    header, parts, end = {}, [], 0
    for name, tensor in tensors.items():
        parts.append(bits_of(tensor.cpu().contiguous()).tobytes())
        start, end = end, end + len(parts[-1])
        kind = type_named(tensor.dtype).upper().replace("F8E", "F8_E")
        header[name] = {"dtype": kind, "shape": list(tensor.shape), "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(b"".join([len(text).to_bytes(8, "little"), text, *parts]))


def _describe(task: Task, folder: Path) -> None:
    model, outlines = task.built().cpu(), task.outlines()
    tensors = [each for each in outlines if isinstance(each, torch.Tensor)]
    is_small = sum(each.numel() for each in tensors) <= _MOST_ELEMENTS
    source = task if is_small else task.at_small_sizes()
    with _Draws() as draws:
        examples = source.inputs()
    names = list(inspect.signature(model.forward).parameters)
    declared, constants = {}, {}
    for number, (outline, example) in enumerate(zip(outlines, examples, strict=True)):
        if not isinstance(outline, torch.Tensor):
            continue
        name = names[number] if len(names) >= len(outlines) else f"x{number}"
        declared[name] = declaration_of(outline)
        if id(example) in draws.drawn:
            declared[name] += _range_of(example)
        elif example.shape != outline.shape:
            exit_with(Error(f"'{name}' has a structure, and is too large to keep"), is_a_lack=True)
        else:
            constants[name] = example
        if not outline.is_contiguous():
            declared[name] += f" strides {list(outline.stride())}"
        # PyTorch's allocator gives no less.
        declared[name] += " align 256"

    try:
        graph = traced_by_pytorch(_first_call_of(model, outlines), declared, {})
    except Exception as error:
        exit_with(error, is_a_lack=True)
    renamed = dict(zip(declared, graph.input_names(), strict=False))
    (folder / "graph.assay").write_text(graph.text)
    constants = {renamed[name]: each for name, each in constants.items()}
    _write_weights(folder / "constants.safetensors", graph.weights | constants)


def _pairs(ours: dict[str, Any], theirs: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    """By name, and then in order among those of one shape."""
    for name in list(ours):
        if name in theirs and theirs[name].shape == ours[name].shape:
            yield ours.pop(name), theirs.pop(name)
    for tensor in ours.values():
        alike = [name for name, each in theirs.items() if each.shape == tensor.shape]
        if len(alike) == sum(each.shape == tensor.shape for each in ours.values()) == 1:
            yield tensor, theirs[alike[0]]


def _has_the_values(ours: Any, theirs: Any) -> bool:
    """In any order: a solution may have drawn the same weight, and then transposed it."""
    sums = [each.cpu().sum(dtype=torch.float64).item() for each in (ours, theirs)]
    return sums[0] != 0 and math.isclose(*sums, rel_tol=1e-12)


def solution_of(task: Task, model_new: Callable[..., Any]) -> Callable[..., Any]:
    """A function of the task's tensors, with the parameters that its `Model` has."""
    reference, model, outlines = task.built(), task.built(model_new), task.outlines()
    with torch.no_grad():
        for ours, theirs in _pairs(
            dict(model.named_parameters()), dict(reference.named_parameters())
        ):
            if not _has_the_values(ours, theirs):
                ours.copy_(theirs)
    return _first_call_of(model.cuda(), outlines)


def reference_of(task: Task) -> Callable[..., Any]:
    """Its `Model` on the host, which is built only if it is called."""
    built = functools.cache(lambda: _first_call_of(task.built().cpu(), task.outlines()))
    return lambda *given: built()(*given)


@contextlib.contextmanager
def own_build_folder(solution: str) -> Iterator[None]:
    """Solutions give their extensions the same few names, and PyTorch keeps a build by its name."""
    from torch.utils.cpp_extension import get_default_build_root

    root = os.environ.get("TORCH_EXTENSIONS_DIR") or get_default_build_root()
    folder = Path(root, "assay-" + hashlib.sha256(Path(solution).read_bytes()).hexdigest()[:16])
    folder.mkdir(parents=True, exist_ok=True)
    os.environ["TORCH_EXTENSIONS_DIR"] = str(folder)
    with open(folder / "in-use", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        # PyTorch would wait for ever for a build that was killed.
        for stale in folder.glob("*/lock"):
            stale.unlink()
        yield


def dims_in(words: Sequence[str]) -> dict[str, int]:
    return {name: int(size) for name, _, size in (word.partition("=") for word in words)}


if __name__ == "__main__":
    try:
        _describe(Task(sys.argv[2], dims_in(sys.argv[3:])), Path(sys.argv[1]))
    except Exception as error:
        exit_with(error)
