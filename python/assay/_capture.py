"""Tensors that compute nothing, and write each thing that is done to them as a line of a graph."""

from __future__ import annotations

import numbers
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn

from ._arrays import on_host, type_named
from ._core import Error, Reader

_RESERVED = {"inf", "nan", "pi", "true", "false", "none"}
_current: ContextVar[Capture] = ContextVar("capture")


@dataclass
class Graph:
    """A graph's text, and the arrays that it holds for some of its inputs."""

    text: str
    name: str = "graph"
    weights: dict[str, Any] = field(default_factory=dict, repr=False)
    # What a function called an output, where an input has that name already.
    aliases: dict[str, str] = field(default_factory=dict, repr=False)
    is_traced_by_pytorch: bool = field(default=False, repr=False)

    def input_names(self) -> list[str]:
        return re.findall(r"^input (\w+):", self.text, re.MULTILINE)


class NoValueError(Error, TypeError):
    """Python asked for the value of a tensor, or of a size that varies."""


class Capture:
    def __init__(self, header: Sequence[str] = ()) -> None:
        self._reader = Reader()
        self._lines: list[str] = []
        self._names = set(_RESERVED)
        self._constants: dict[int, tuple[Any, Tensor]] = {}
        self._graph = Graph("")
        # The inputs whose gradients are outputs too.
        self.differentiated: list[Tensor] = []
        self.overwritten: dict[str, Tensor] = {}
        for line in header:
            self.add(line)
            self._names.update(line.split()[1:2] if line.startswith("dim ") else ())

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def add(self, line: str) -> None:
        if set(line) & set("\r\n#"):
            raise Error(f"{line!r} holds a line break or a #")
        try:
            self._reader.add_line(line)
        except Error as error:
            # Its place is in a text that nobody has seen.
            raise Error(str(error).split(": ", 1)[-1].split("\n")[0]) from None
        self._lines.append(line)

    def _fresh(self, name: str) -> str:
        if not (name.isascii() and name.isidentifier()):
            raise Error(f"{name!r} cannot name a tensor")
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def input(self, name: str, declaration: str) -> Tensor:
        name = self._fresh(name)
        self.add(f"input {name}: {declaration}")
        return Tensor(self, name)

    def constant(self, value: Any) -> Tensor:
        if id(value) not in self._constants:
            array = on_host(value)
            tensor = self.input(f"_weight{len(self._constants)}", declaration_of(array))
            self._graph.weights[tensor.name] = array
            self._constants[id(value)] = value, tensor
        return self._constants[id(value)][1]

    def define(self, expression: str, count: int = 1) -> tuple[Tensor, ...]:
        names = [self._fresh(f"_{len(self._names)}") for _ in range(count)]
        self.add(f"{', '.join(names)} = {expression}")
        return tuple(Tensor(self, name) for name in names)

    def describe(self, name: str) -> tuple[str, list[int | None], bool]:
        """The type, the extents that are fixed, and whether only numbers and dims make it."""
        return self._reader.describe(name)

    def shape_at(self, name: str, dims: list[Any], minimum: Any, maximum: Any) -> list[Any]:
        return self._reader.shape_at(name, dims, minimum, maximum)

    def spelled(self, value: Any) -> str:
        if isinstance(value, Tensor):
            if value.capture is not self:
                raise Error("a tensor belongs to another graph")
            return value.name
        if value is None or isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, numbers.Integral):
            return f"({int(value)})"
        if isinstance(value, numbers.Real):
            return f"({float(value)!r})"
        if isinstance(value, str):
            if '"' in value:
                raise Error(f"{value!r} holds a quote")
            return f'"{value}"'
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self.spelled, value))}]"
        return self.constant(value).name

    def _gradients(self, results: Mapping[str, Any]) -> dict[str, Tensor]:
        pulled = [
            vjp(y, self.input(f"d{key}", self._reader.declaration(y.name)), self.differentiated)
            for key, y in results.items()
            if isinstance(y, Tensor) and y.is_float
        ]

        def typed_as(x: Tensor, gradient: Tensor) -> Tensor:
            return gradient if gradient.type == x.type else call("cast", gradient, x.type)[0]

        return {
            f"d{x.name}": typed_as(x, sum(parts[1:], parts[0]))
            for x, *parts in zip(self.differentiated, *pulled, strict=True)
            if parts
        }

    def finish(
        self,
        results: Any,
        name: str,
        layouts: Sequence[str] = (),
        overwritten: Mapping[str, Tensor] | None = None,
    ) -> Graph:
        """The results are a tensor, `y`; a sequence, `y0`, `y1` and so on; or a mapping.

        `overwritten` has what the function left in some of its inputs, by their names.
        """
        overwritten = {**self.overwritten, **(overwritten or {})}
        if results is None and overwritten:
            results = {}
        if isinstance(results, list | tuple):
            results = {f"y{number}": each for number, each in enumerate(results)}
        elif not isinstance(results, Mapping):
            results = {"y": results}
        if self.differentiated:
            if overwritten:
                raise Error(f"{name} overwrites an input, which then has no gradient")
            results = {**results, **self._gradients(results)}
        homes = {}
        for home, left in overwritten.items():
            free = (key for key, each in results.items() if each is left and key not in homes)
            key = next(free, f"new_{home}")
            results, homes[key] = {**results, key: left}, f" into {home}"
        for number, (wanted, value) in enumerate(results.items()):
            if not isinstance(value, Tensor):
                raise TypeError(f"{name} returned {type(value).__name__}, and not a graph's tensor")
            own = self._fresh(wanted)
            self._graph.aliases[own] = wanted
            self.add(f"{own} = {self.spelled(value)}")
            self.add(f"output {own}{layouts[number] if layouts else homes.get(wanted, '')}")
        self._graph.text, self._graph.name = "\n".join([*self._lines, ""]), name
        return self._graph


def declaration_of(array: Any) -> str:
    return f"{type_named(array.dtype)}{[int(extent) for extent in array.shape]}"


def current() -> Capture:
    capture = _current.get(None)
    if capture is None:
        raise Error("assay's operators work only inside a function that is being traced")
    return capture


def call(name: str, /, *operands: Any, results: int = 1, **attributes: Any) -> tuple[Tensor, ...]:
    capture = current()
    arguments = [capture.spelled(each) for each in operands]
    arguments += [f"{key}={capture.spelled(each)}" for key, each in attributes.items()]
    return capture.define(f"{name}({', '.join(arguments)})", results)


def _infix(pattern: str) -> Any:
    def method(self: Tensor, other: Any = None) -> Tensor:
        return self.capture.define(pattern.format(self.name, self.capture.spelled(other)))[0]

    return method


class Tensor:
    """A value of the graph that is being traced. Its operators mean what a graph file's do."""

    __array_ufunc__ = None

    def __init__(self, capture: Capture, name: str) -> None:
        self.capture = capture
        self.name = name
        self.type, self._extents, self._is_number = capture.describe(name)

    @property
    def is_float(self) -> bool:
        return self.type.startswith(("f", "bf"))

    @property
    def ndim(self) -> int:
        return len(self._extents)

    @property
    def shape(self) -> tuple[Any, ...]:
        """An extent that varies is a tensor too, and may stand wherever a number may."""
        return tuple(
            self.capture.define(f"size({self.name}, {axis})")[0] if extent is None else extent
            for axis, extent in enumerate(self._extents)
        )

    @property
    def T(self) -> Tensor:
        return call("transpose", self)[0]

    __add__, __radd__ = _infix("{0} + {1}"), _infix("{1} + {0}")
    __sub__, __rsub__ = _infix("{0} - {1}"), _infix("{1} - {0}")
    __mul__, __rmul__ = _infix("{0} * {1}"), _infix("{1} * {0}")
    __truediv__, __rtruediv__ = _infix("{0} / {1}"), _infix("{1} / {0}")
    __mod__, __rmod__ = _infix("remainder({0}, {1})"), _infix("remainder({1}, {0})")
    __pow__, __rpow__ = _infix("pow({0}, {1})"), _infix("pow({1}, {0})")
    __matmul__, __rmatmul__ = _infix("matmul({0}, {1})"), _infix("matmul({1}, {0})")
    __and__, __or__ = _infix("bitwise_and({0}, {1})"), _infix("bitwise_or({0}, {1})")
    __xor__, __invert__ = _infix("bitwise_xor({0}, {1})"), _infix("bitwise_not({0})")
    __neg__, __abs__ = _infix("-{0}"), _infix("abs({0})")
    __eq__, __ne__ = _infix("{0} == {1}"), _infix("{0} != {1}")
    __lt__, __le__ = _infix("{0} < {1}"), _infix("{0} <= {1}")
    __gt__, __ge__ = _infix("{0} > {1}"), _infix("{0} >= {1}")

    def __floordiv__(self, other: Any) -> Tensor:
        return floor_quotient(self, other)

    def __rfloordiv__(self, other: Any) -> Tensor:
        return floor_quotient(other, self)

    def __getitem__(self, key: Any) -> Tensor:
        """By numbers, slices, None and an ellipsis, or by one tensor of indices."""
        if isinstance(key, Tensor):
            return call("take", self, key)[0]
        parts = key if isinstance(key, tuple) else (key,)
        named = sum(part is not None and part is not ... for part in parts)
        value, axis = self, 0
        for part in parts:
            if part is ...:
                axis += self.ndim - named
            elif part is None:
                value, axis = call("unsqueeze", value, axis)[0], axis + 1
            elif isinstance(part, slice):
                value, axis = (
                    call("slice", value, part.start, part.stop, part.step, axis)[0],
                    axis + 1,
                )
            elif isinstance(part, Tensor):
                raise TypeError("a tensor of indices must stand alone; use assay.ops.take")
            else:
                shape = value.shape
                one = call("slice", value, part, int(part) + 1 or None, axis=axis)[0]
                value = call("reshape", one, shape[:axis] + shape[axis + 1 :])[0]
        return value

    def __iter__(self) -> Iterator[Tensor]:
        raise TypeError("a graph's tensor cannot be unpacked; results=N asks for several results")

    def _no_value(self) -> NoReturn:
        raise NoValueError(
            "a graph's tensor, or a size that varies, has no value yet; "
            "use assay.ops.where, or fix the dims"
        )

    __bool__ = __index__ = __float__ = _no_value

    def __len__(self) -> int:
        if not self._extents:
            raise TypeError("a scalar has no length")
        return self._no_value() if self._extents[0] is None else self._extents[0]

    def __hash__(self) -> int:
        # A size that is looked up in a set or a dictionary would silently never be found.
        return self._no_value() if self._is_number else id(self)

    def __repr__(self) -> str:
        extents = ", ".join("?" if each is None else str(each) for each in self._extents)
        return f"assay.Tensor({self.type}[{extents}])"


def floor_quotient(a: Any, b: Any) -> Tensor:
    capture = current()
    # As an infix, a quotient of sizes keeps its reading as a size.
    quotient = capture.define(f"{capture.spelled(a)} / {capture.spelled(b)}")[0]
    if quotient.type[0] not in "iu":
        return call("floor", quotient)[0]
    # It is truncated. Taking the remainder from `a` first could overflow.
    return quotient - (a - quotient * b != call("remainder", a, b)[0])  # type: ignore[no-any-return]


def overwrite(x: Tensor, value: Tensor) -> None:
    """Makes `value` an output that goes `into` the input `x`, whose uses still see the old one."""
    current().overwritten[current().spelled(x)] = value


def _count(values: Tensor | Sequence[Tensor]) -> int:
    return 1 if isinstance(values, Tensor) else len(values)


def vjp(y: Any, cotangent: Any, wrt: Tensor | Sequence[Tensor]) -> Any:
    """The cotangent, pulled back to a tensor, or to each of a sequence."""
    results = call("vjp", y, cotangent, wrt=wrt, results=_count(wrt))
    return results[0] if isinstance(wrt, Tensor) else results


def jvp(y: Tensor | Sequence[Tensor], tangents: Any, wrt: Any) -> Any:
    """The tangents, one for each of `wrt`, pushed on to a tensor, or to each of a sequence."""
    results = call("jvp", y, tangents, wrt=wrt, results=_count(y))
    return results[0] if isinstance(y, Tensor) else results
