"""What a Python callable is written with, which says what kind of array it expects."""

import dis
import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

_MOST_OBJECTS = 2000
_KNOWN = {"assay", "numpy", "torch", "triton"}
_GPU_NAMES = {"cuda", "cuda:0", "is_cuda"}


def name_of(function: Callable[..., Any]) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    return re.sub(r"\W|^\d", "", name, flags=re.ASCII) or "kernel"


def _names_in(code: CodeType, *operations: str) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in operations:
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant, *operations)


def _package_of(thing: Any) -> str:
    if isinstance(thing, ModuleType):
        return thing.__name__.partition(".")[0]
    own = inspect.isroutine(thing) or inspect.isclass(thing)
    return str(getattr(thing if own else type(thing), "__module__", "")).partition(".")[0]


def _behind(function: Callable[..., Any], through_modules: bool) -> Iterator[Any]:
    """It, and all that its code refers to, up to the things of the packages that we know."""
    seen: dict[int, Any] = {}
    waiting: list[Any] = [function]
    attributes: set[str] = set()
    while waiting and len(seen) < _MOST_OBJECTS:
        thing = waiting.pop()
        if id(thing) in seen:
            continue
        seen[id(thing)] = thing
        yield thing
        if _package_of(thing) in _KNOWN:
            waiting.append(getattr(thing, "__self__", None))
            waiting.append(getattr(thing, "_init_fn", None))
        elif isinstance(thing, FunctionType):
            for name in _names_in(thing.__code__, "LOAD_GLOBAL", "LOAD_NAME"):
                waiting.append(thing.__globals__.get(name))
            attributes |= set(_names_in(thing.__code__, "LOAD_ATTR", "LOAD_METHOD"))
            waiting += inspect.getclosurevars(thing).nonlocals.values()
        elif isinstance(thing, ModuleType) and through_modules:
            waiting += [each for name, each in vars(thing).items() if name in attributes]
        elif isinstance(thing, functools.partial):
            waiting += [thing.func, *thing.args, *thing.keywords.values()]
        elif inspect.ismethod(thing):
            waiting += [thing.__func__, thing.__self__]
        elif inspect.isclass(thing):
            waiting += [*thing.__bases__, *filter(callable, vars(thing).values())]
        elif isinstance(thing, staticmethod):
            waiting.append(thing.__func__)
        elif callable(thing):
            waiting.append(type(thing))


def _own_code(things: Iterable[Any]) -> Iterator[CodeType]:
    for thing in things:
        if isinstance(thing, FunctionType) and _package_of(thing) not in _KNOWN:
            yield thing.__code__


def packages_behind(function: Callable[..., Any], through_modules: bool = False) -> set[str]:
    """Those of assay, NumPy, PyTorch and Triton that its code names, or that of its helpers."""
    things = list(_behind(function, through_modules))
    imports = (name for code in _own_code(things) for name in _names_in(code, "IMPORT_NAME"))
    return _KNOWN & {*map(_package_of, things), *(name.partition(".")[0] for name in imports)}


def names_behind(function: Callable[..., Any]) -> set[str]:
    """The attributes and the strings in its code, and in that of its helpers."""
    codes = _own_code(_behind(function, True))
    named = (
        name for code in codes for name in _names_in(code, "LOAD_ATTR", "LOAD_METHOD", "LOAD_CONST")
    )
    return {name for name in named if isinstance(name, str)}


def numbers_behind(function: Callable[..., Any]) -> set[float]:
    """Those in its compiled code and its helpers', and those that their names stand for."""
    things = list(_behind(function, True))
    constants = (each for code in _own_code(things) for each in _names_in(code, "LOAD_CONST"))
    found = (
        each
        for thing in (*things, *constants)
        for each in (thing if type(thing) in (tuple, frozenset) else [thing])
    )
    return {float(each) for each in found if isinstance(each, int | float) and abs(each) < 2**127}


def _takes_torch(function: Callable[..., Any]) -> bool:
    annotations = str(getattr(function, "__annotations__", "")).lower()
    if "ndarray" in annotations:
        return False
    packages = packages_behind(function)
    if packages & {"torch", "triton"}:
        return True
    return "torch" in sys.modules and ("tensor" in annotations or not packages)


@dataclass(frozen=True)
class Subject:
    """A Python kernel, and what its code shows of it."""

    kernel: Callable[..., Any]
    takes_torch: bool
    names_a_gpu: bool
    # Those of its own that belong on the GPU, if it is given a GPU's.
    tensors: Sequence[Any] = ()
    # The PyTorch function that its graph was traced from.
    reference: Callable[..., Any] | None = None


def subject_of(kernel: Callable[..., Any], arrays: str | None = None) -> Subject:
    names_a_gpu = "triton" in packages_behind(kernel, True) or not _GPU_NAMES.isdisjoint(
        names_behind(kernel)
    )
    return Subject(
        kernel, _takes_torch(kernel) if arrays is None else arrays == "torch", names_a_gpu
    )
