"""Carries a callable, and all that it refers to, into the fresh process that is to hold it.

The user's functions go by value, with their globals as they are now. Installed code goes by name.
"""

import copyreg
import ctypes
import functools
import gc
import importlib
import importlib.util
import inspect
import io
import itertools
import linecache
import marshal
import pickle
import pkgutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from enum import Enum
from importlib.machinery import ExtensionFileLoader, PathFinder
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any, NoReturn

import cloudpickle

from ._arrays import is_torch
from ._callables import Subject, names_behind
from ._core import Error
from ._imports import is_users

_LOCKS = {type(threading.Lock()): "Lock", type(threading.RLock()): "RLock"}


class _LeftBehind:
    """Stands for what no other process can have. That matters only if the kernel uses it."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise Error(f"a {self._kind} cannot go to the kernel's process; make it inside the kernel")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    __call__ = __iter__ = __next__ = __enter__ = __getitem__ = _refuse


def _file_of(module: Any) -> str:
    """An attribute's lookup would wake a lazy module."""
    is_module = issubclass(type(module), ModuleType)
    path = object.__getattribute__(module, "__dict__").get("__file__") if is_module else None
    return path if isinstance(path, str) else ""


def _is_importable(module: ModuleType) -> bool:
    """Whether its name would give it again, and without running this very check."""
    spec, top = module.__spec__, sys.modules.get(module.__name__.partition(".")[0])
    if spec is None or top is None or top.__name__ == "__main__":
        return False
    if getattr(spec, "_initializing", False) or sys.modules.get(module.__name__) is not module:
        return False
    finders: list[Any] = [
        PathFinder,
        *(each for each in sys.meta_path if "editable" in repr(each).lower()),
    ]
    found = (each.find_spec(top.__name__, None) for each in finders)
    return any(each is not None and (each.origin or "") == _file_of(top) for each in found)


@functools.cache
def _extension(name: str, path: str) -> ModuleType:
    loader = ExtensionFileLoader(name, path)
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _jitted(kind: Any, function: Any, start: int, source: list[str], *rest: Any) -> Any:
    """Triton reads a function's source, which a file may no longer hold, or never have held."""
    modules, options = rest
    function.__globals__.update(modules)
    path = function.__code__.co_filename
    linecache.cache[path] = 0, None, ["\n"] * (start - 1) + source, path
    try:
        return kind(function, **options)
    finally:
        del linecache.cache[path]


def _jit_parts(jitted: Any) -> tuple[Any, ...]:
    names = inspect.signature(type(jitted)).parameters.keys() - {"fn"}
    options = {name: getattr(jitted, "_repr" if name == "repr" else name) for name in names}
    # Its annotations may name them, though its code does not.
    scope = jitted.fn.__globals__.items()
    modules = {
        name: each
        for name, each in scope
        if "triton" in _file_of(each) and not is_users(_file_of(each))
    }
    return type(jitted), jitted.fn, jitted.starting_line_number, jitted.raw_src, modules, options


def _custom_operator(name: str, schema: str, function: Any, kernels: Any, rest: Any) -> Any:
    import torch

    if (known := torch._library.custom_ops.OPDEFS.get(name)) is not None:
        return known
    arguments = torch._C.parse_schema(name + schema).arguments
    written = [each.name for each in arguments if each.is_write]
    made = torch.library.custom_op(name, function, mutates_args=written, schema=schema)
    for device, kernel in kernels.items():
        made.register_kernel(device, kernel)
    vars(made).update(rest)
    return made


def _operator_parts(operator: Any) -> tuple[Any, ...]:
    kernels = {
        device: each.__closure__ and inspect.getclosurevars(each).nonlocals.get("fn", each)
        for device, each in operator._backend_fns.items()
        if device
    }
    rest = {
        name: vars(operator)[name] for name in ("_abstract_fn", "_backward_fn", "_setup_context_fn")
    }
    return operator._qualname, operator._schema, operator._init_fn, kernels, rest


def _is_compiled(function: Any) -> bool:
    """A wrapper of such a function has its attributes too."""
    marks = vars(function)
    return marks.get("_torchdynamo_wrapper_id") == id(function) and "get_compiler_config" in marks


def _compiled(function: Any, backend: Any, options: dict[str, Any]) -> Any:
    import torch

    return torch.compile(function, backend=backend, **options)


def _compiled_parts(compiled: Any) -> tuple[Any, ...]:
    context = inspect.getclosurevars(compiled).nonlocals["self"]
    backend = context.callback
    while hasattr(backend, "_torchdynamo_orig_backend"):
        backend = backend._torchdynamo_orig_backend
    options = {"fullgraph": context.fullgraph, "dynamic": context._dynamic}
    return compiled._torchdynamo_orig_callable, backend, options


def _is_a(value: Any, name: str) -> bool:
    return any(each.__name__ == name for each in type(value).__mro__)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: Any, importable: dict[str, ModuleType]) -> None:
        super().__init__(file)
        self.tensors: list[Any] = []
        self.imported: set[str] = set()  # Of the user's modules, those that the receiver will.
        self.leaves_behind = False
        self._importable = importable

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return self._reduced_module(value)
        if isinstance(value, type):
            is_named = "<locals>" not in value.__qualname__ and value.__module__ in self._importable
            self.imported |= {value.__module__} if is_named else set()
            return NotImplemented if is_named else super().reducer_override(value)
        if isinstance(value, CodeType):
            # cloudpickle would drop its file's name.
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, FunctionType) and _is_compiled(value):
            return _compiled, _compiled_parts(value)
        if isinstance(value, FunctionType):
            return super().reducer_override(value)
        if is_torch(value):
            self.tensors.append(value)
            return NotImplemented
        return self._reduced_object(value)

    def _reduced_module(self, module: ModuleType) -> Any:
        path = _file_of(module)
        if self._importable.get(module.__name__) is module:
            self.imported.add(module.__name__)
            return importlib.import_module, (module.__name__,)
        if path.endswith(".so") and is_users(path):
            return _extension, (module.__name__, path)
        if type(module) is not ModuleType:
            return pkgutil.resolve_name, (module.__name__,)  # Such as `torch.ops`.
        return NotImplemented

    def _reduced_object(self, value: Any) -> Any:
        if _is_a(value, "JITCallable"):
            home: Any = sys.modules.get(value.__module__)
            name = vars(value).get("__name__", "")
            if not is_users(_file_of(home) or ".") and getattr(home, name, None) is value:
                return getattr, (home, name)
            return _jitted, _jit_parts(value)
        if _is_a(value, "CustomOpDef"):
            return _custom_operator, _operator_parts(value)
        if type(value) in _LOCKS:
            return _lock, (_LOCKS[type(value)],)
        if isinstance(value, ctypes.CDLL):
            named = {name: each for name, each in vars(value).items() if name[0] != "_"}
            return type(value), (value._name,), named, None, None, _keep_attributes
        if _is_a(value, "CFuncPtr") and isinstance((value._objects or {}).get("0"), ctypes.CDLL):
            return _symbol, (
                value._objects["0"]._name,
                value.__name__,
                value.argtypes,
                value.restype,
            )
        if isinstance(value, BuiltinFunctionType) and (home := _extension_of(value)):
            return getattr, (home, value.__name__)
        if type(value) in self.dispatch_table or type(value) in copyreg.dispatch_table:
            return NotImplemented
        try:
            return value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        except Exception:
            self.leaves_behind = True
            return _LeftBehind, (type(value).__name__,)


def _lock(kind: str) -> Any:
    return getattr(threading, kind)()


def _symbol(library: str, name: str, parameters: Any, result: Any) -> Any:
    function = ctypes.CDLL(library)[name]
    function.argtypes, function.restype = parameters, result
    return function


def _keep_attributes(library: Any, functions: dict[str, Any]) -> None:
    vars(library).update(functions)


def _extension_of(function: Any) -> ModuleType | None:
    """The user's own that defines it. One that `load_inline` built may be in no `sys.modules`."""
    known = sys.modules.get(function.__module__ or "builtins")
    candidates = gc.get_objects() if known is None else [known]
    homes = (
        each for each in candidates if _file_of(each).endswith(".so") and is_users(_file_of(each))
    )
    return next((each for each in homes if vars(each).get(function.__name__) is function), None)


def _users_modules() -> Iterator[ModuleType]:
    for name, module in sys.modules.copy().items():
        if (
            _file_of(module).endswith(".py")
            and is_users(_file_of(module))
            and module.__name__ == name
        ):
            yield module


def _registrations(kernel: Callable[..., Any], importable: dict[str, ModuleType]) -> list[Any]:
    """What must have happened before the kernel can find its operators in `torch.ops`."""
    torch = sys.modules.get("torch")
    names = names_behind(kernel)
    if torch is None or "ops" not in names:
        return []
    wanted = {name for name in torch.ops if name in names} - {"aten", "prims"}
    defined = torch._library.custom_ops.OPDEFS.values()
    operators = [each for each in defined if each._namespace in wanted]
    if wanted <= {each._namespace for each in operators}:
        return operators
    # Others were registered as some module was imported, or some library loaded.
    home = importable.get(getattr(kernel, "__module__", ""))
    scope = getattr(kernel, "__globals__", {}).values()
    modules = [home] if home else [each for each in scope if isinstance(each, ModuleType)]
    return [*modules, *map(_Library, torch.ops.loaded_libraries), *operators]


class _Library:
    def __init__(self, path: str) -> None:
        self._path = path

    def __reduce__(self) -> Any:
        return _load_library, (self._path,)


def _load_library(path: str) -> None:
    import torch

    torch.ops.load_library(path)


def _is_as_written(value: Any, module: ModuleType, name: str) -> bool:
    """Whether importing the module would give it again under that name."""
    function = value.__func__ if isinstance(value, staticmethod | classmethod) else value
    if isinstance(function, FunctionType):
        return function.__code__.co_filename == module.__file__ and function.__name__ == name
    return isinstance(value, property) or (isinstance(value, type) and value.__name__ == name)


def _can_go(value: Any, importable: dict[str, ModuleType]) -> bool:
    trial = _Pickler(io.BytesIO(), importable)
    with suppress(Exception):
        trial.dump(value)
        return not trial.leaves_behind
    return False


def _attributes(module: ModuleType, importable: dict[str, ModuleType]) -> Iterator[tuple[Any, ...]]:
    """What the program may have changed in a module or its classes, since it was imported."""
    classes = [
        each
        for each in vars(module).values()
        if isinstance(each, type) and not issubclass(each, Enum)
    ]
    for owner in [module, *(each for each in classes if each.__module__ == module.__name__)]:
        for name, value in list(vars(owner).items()):
            is_own = name.isidentifier() and not name.startswith("__")
            if is_own and not _is_as_written(value, module, name) and _can_go(value, importable):
                yield owner, name, value


def send(subject: Subject, path: str) -> None:
    modules = list(_users_modules())
    importable = {each.__name__: each for each in modules if _is_importable(each)}
    torch = sys.modules.get("torch")
    with ExitStack() as stack, open(path, "wb") as file:
        for module in modules:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        pickle.dump((sys.path, subject.takes_torch), file)
        pickler = _Pickler(file, importable)
        try:
            pickler.dump((_registrations(subject.kernel, importable), subject))
        except (pickle.PicklingError, RecursionError, TypeError) as error:
            raise Error(f"the kernel cannot go to a process of its own: {error}") from None
        sent: set[str] = set()
        while left := pickler.imported - sent:
            sent |= left
            pickler.dump([list(_attributes(importable[name], importable)) for name in sorted(left)])
        pickler.dump([])
        has_no_gpu = torch is not None and not torch.cuda.is_available()
        pickler.dump(pickler.tensors.copy() if has_no_gpu else [])


def receive(path: str) -> Subject:
    with open(path, "rb") as file:
        sys.path[:], takes_torch = pickle.load(file)
        if takes_torch:
            importlib.import_module("torch")  # Extensions need its libraries.
        unpickler = pickle.Unpickler(file)
        subject: Subject = unpickler.load()[1]
        while modules := unpickler.load():
            for owner, name, value in itertools.chain(*modules):
                setattr(owner, name, value)
        return replace(subject, tensors=unpickler.load())
