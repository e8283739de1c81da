"""The native module, which python/module.cpp defines."""

from typing import Any

# By name: a NumPy array, and the type that its bits are of where NumPy lacks it.
_Arrays = dict[str, tuple[Any, str]]

class Error(Exception): ...

class Options:
    backend: str
    target: str
    fallback: bool
    dims: dict[str, int]
    seed: int
    cases: int | None
    threads: int | None

class Program:
    def __init__(
        self, text: str, name: str, bound: _Arrays, weights: str, options: Options, /
    ) -> None: ...
    def evidence(self) -> tuple[str, str]: ...
    def inputs(self) -> list[tuple[str, str]]: ...
    def outputs(self) -> list[tuple[str, str]]: ...
    def run(self, arrays: _Arrays, /) -> dict[str, Any]: ...
    def run_if_plain(self, arrays: dict[str, Any], /) -> dict[str, Any] | None: ...

def check(
    text: str, name: str, given: _Arrays, weights: str, options: Options, /
) -> tuple[str, str]: ...

class Kernel:
    def __init__(
        self, path: str, entry: str, flags: str, timeout: float, output: str, python: str, host: int
    ) -> None: ...

def check_kernel(
    text: str,
    name: str,
    arrays: Any,
    weights: str,
    options: Options,
    kernel: Kernel,
    examples: Any,
) -> tuple[str, str]: ...
def replay(counterexample: str, kernel: Kernel) -> tuple[str, str]: ...
def end_with_parent() -> None: ...
def html(record: str, /) -> str: ...

class Reader:
    def add_line(self, line: str, /) -> None: ...
    def describe(self, name: str, /) -> tuple[str, list[int | None], bool]: ...
    def shape_at(self, name: str, dims: list[Any], minimum: Any, maximum: Any, /) -> list[Any]: ...

class Buffer:
    name: str
    type: str
    shape: list[int]
    strides: list[int]
    element_bytes: int
    origin: int
    offset: int
    output: int
    is_input: bool
    content: bytes

class Request:
    finish: bool
    buffers: list[Buffer]
    schedule: int
    sparse: bool
    loop_budget: int
    candidate: int

class Reply:
    fault_kind: str
    fault: str
    unsupported: str
    notes: list[str]
    instructions: int
    candidates: int
    candidate: str
    def abandon(self) -> None: ...
    def add_buffer(self, content: bytes, definedness: bytes, origin: str, /) -> None: ...

def next_request(channel: int, /) -> Request: ...
def send_reply(reply: Reply, channel: int, /) -> None: ...

class Mirror:
    def __init__(self, capability: int, /) -> None: ...
    def start_call(self, schedule: int, loop_budget: int, /) -> None: ...
    def most_shared_bytes(self) -> int: ...
    def declare(
        self, address: int, size: int, name: str, is_readable: bool, is_writable: bool, /
    ) -> None: ...
    def address_of(self, address: int, size: int, name: str, /) -> int: ...
    def launch(
        self,
        ptx: str,
        name: str,
        grid: tuple[int, int, int],
        threads: int,
        shared_bytes: int,
        parameters: list[bytes],
        /,
    ) -> Reply: ...
    def definedness(self, address: int, size: int, /) -> tuple[bytes, str]: ...
