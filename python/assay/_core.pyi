"""The native module, which python/module.cpp defines."""

from typing import Any

# By name: a NumPy array, and the type that its bits are of where NumPy lacks it.
_Arrays = dict[str, tuple[Any, str]]

class Error(Exception): ...
class DomainError(Error): ...

class Options:
    backend: str
    target: str
    on: str
    fallback: bool
    dims: dict[str, int]
    seed: int
    cases: int | None
    prove: bool
    threads: int | None

class Program:
    def __init__(
        self,
        text: str,
        name: str,
        bound: _Arrays,
        weights: str,
        options: Options,
        freezes: bool,
        tunes: bool,
        overwrites: bool,
        /,
    ) -> None: ...
    def evidence(self) -> tuple[str, str]: ...
    def inputs(self) -> list[tuple[str, str]]: ...
    def outputs(self) -> list[tuple[str, str]]: ...
    def overwritten(self) -> list[str]: ...
    def run(self, arrays: _Arrays, /) -> dict[str, Any]: ...
    def run_if_plain(self, arrays: dict[str, Any], /) -> dict[str, Any] | None: ...

def check(
    text: str, name: str, given: _Arrays, weights: str, options: Options, /
) -> tuple[str, str]: ...

class Caller:
    def __init__(self, interpreter: str, packages: str, function: str, /) -> None: ...

class Kernel:
    def __init__(
        self,
        path: str,
        entry: str,
        flags: str,
        timeout: float,
        output: str,
        python: Caller,
        waivers: list[str],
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
def replay(counterexample: str, kernel: Kernel, on: str) -> tuple[str, str]: ...
def end_with_parent() -> None: ...
def html(record: str, /) -> str: ...

class Reader:
    def add_line(self, line: str, /) -> None: ...
    def describe(self, name: str, /) -> tuple[str, list[int | None], bool]: ...
    def declaration(self, name: str, /) -> str: ...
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
    size: int
    is_input: bool
    is_held: bool
    content: bytes

class Request:
    finish: bool
    buffers: list[Buffer]
    sparse: bool
    traces: bool
    calls_reference: bool
    candidate: int

class Reply:
    fault_kind: str
    fault: str
    unsupported: str
    candidates: int
    candidate: str
    def take_ending(self, other: Reply, /) -> None: ...
    def abandon(self) -> None: ...
    def add_literal(self, value: float) -> None: ...
    def add_buffer(self, content: bytes, /) -> None: ...

def next_request(channel: int, /) -> Request: ...
def send_reply(reply: Reply, channel: int, /) -> None: ...

class DeviceServer:
    def reply_to(self, channel: int, /) -> None: ...
    def begin(self, request: Request, places_buffers: bool, /) -> list[int]: ...
    def adopt(self, buffer: int, address: int, /) -> None: ...
    def end(self, has_results: bool, /) -> Reply: ...
    def reply(self) -> Reply: ...

class Server:
    def __init__(self, directory: str, target: str, /) -> None: ...
    def reply_to(self, channel: int, /) -> None: ...
    def begin(self, request: Request, places_buffers: bool, /) -> list[int]: ...
    def adopt(self, buffer: int, address: int, /) -> None: ...
    def end(self, has_results: bool, /) -> Reply: ...
    def reply(self) -> Reply: ...
    @staticmethod
    def idle_lines() -> Reply: ...
