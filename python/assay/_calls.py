"""One call of a Python kernel: arrays made from assay's buffers, and buffers from its results."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import (
    BITS,
    DTYPES,
    SUB_BYTE,
    as_array,
    bits_of,
    from_bits,
    is_torch,
    on_host,
    type_named,
)
from ._callables import Subject, name_of, numbers_behind
from ._lacks import described, lack_behind

_PAGE = 4096

Server = _core.Server | _core.DeviceServer


class Ended(BaseException):
    """Ends the call with this reply. No `except Exception` in a kernel stops it."""

    def __init__(self, reply: _core.Reply) -> None:
        self.reply = reply


def fault(kind: str, message: str) -> Ended:
    reply = _core.Reply()
    reply.fault_kind, reply.fault = kind, message
    return Ended(reply)


def unsupported(message: str) -> Ended:
    reply = _core.Reply()
    reply.unsupported = message
    return Ended(reply)


def abandoned() -> Ended:
    reply = _core.Reply()
    reply.abandon()
    return Ended(reply)


class Port:
    """A buffer, at an address that is as misaligned as assay asked."""

    def __init__(self, buffer: _core.Buffer) -> None:
        self.buffer, self.content = buffer, buffer.content
        room = np.empty(len(self.content) + _PAGE, np.uint8)
        start = (buffer.offset - buffer.origin - room.ctypes.data) % _PAGE
        self.memory = room[start : start + len(self.content)]
        self.memory[:] = np.frombuffer(self.content, np.uint8)
        self.dtype = np.dtype(BITS.get(buffer.type, DTYPES[buffer.type]))
        self.elements: NDArray[Any] = np.lib.stride_tricks.as_strided(
            self.memory[buffer.origin :].view(self.dtype),
            buffer.shape,
            [stride * buffer.element_bytes for stride in buffer.strides],
        )

    def argument(self, as_torch: bool) -> Any:
        buffer = self.buffer
        if not as_torch:
            return from_bits(self.elements, buffer.type, False)
        if min(buffer.strides, default=0) < 0:
            raise unsupported(f"PyTorch cannot take the negative strides of '{buffer.name}'")
        whole = from_bits(self.memory.view(self.dtype), buffer.type, True)
        return whole.as_strided(buffer.shape, buffer.strides)


def _checked(buffer: _core.Buffer, result: Any) -> Any:
    try:
        array = result if is_torch(result) else as_array(result, buffer.type)
        got = f"{type_named(array.dtype)}{list(array.shape)}"
    except (TypeError, ValueError) as error:
        raise fault("mismatch", f"it returns no array for {buffer.name}: {error}") from None
    is_bytes = buffer.type in SUB_BYTE and got == f"u8{buffer.shape}"
    if got != f"{buffer.type}{buffer.shape}" and not is_bytes:
        raise fault("mismatch", f"{buffer.name} is {got}, and not {buffer.type}{buffer.shape}")
    return array


class Caller:
    """With arrays in the host's memory. Whatever the kernel launches is watched all the same."""

    has_a_gpu = False

    def __init__(self, subject: Subject, server: Server) -> None:
        self._subject, self._server = subject, server
        # Overflow and NaN are among the values that it is given.
        warnings.simplefilter("ignore")
        np.seterr(all="ignore")

    def answer(self, request: _core.Request) -> _core.Reply:
        try:
            ports = self._begin(request)
            reply = self._end(ports, self._call(ports, request.calls_reference))
            for number in numbers_behind(self._subject.kernel) if request.traces else ():
                reply.add_literal(number)
            return reply
        except MemoryError:
            return unsupported("this machine has too little memory for the call's arrays").reply
        except Ended as ended:
            reply = self._server.end(False)
            reply.take_ending(ended.reply)
            return reply

    def _begin(self, request: _core.Request) -> list[Port]:
        self._server.begin(request, False)
        if request.sparse:
            raise abandoned()
        return [Port(buffer) for buffer in request.buffers]

    def _call(self, ports: list[Port], calls_reference: bool) -> Any:
        inputs = [port for port in ports if port.buffer.is_input and not port.buffer.is_held]
        reference = self._subject.reference if calls_reference else None
        as_torch = self._subject.takes_torch or calls_reference
        arguments = [port.argument(as_torch) for port in inputs]
        try:
            return (self._subject.kernel if reference is None else reference)(*arguments)
        except (Exception, SystemExit) as error:
            what = described(error, name_of(self._subject.kernel))
            if lack := lack_behind(error, self.has_a_gpu):
                raise unsupported(f"{lack}: {what}") from None
            raise fault("crash", what) from None

    def _results(self, ports: list[Port], returned: Any) -> Iterator[tuple[Port, Any]]:
        """Each with its port. An output that was left in its input is not among them."""
        outputs = sorted((p for p in ports if p.buffer.output >= 0), key=lambda p: p.buffer.output)
        if isinstance(returned, Mapping):
            returned = [returned.get(port.buffer.name) for port in outputs]
        results = list(returned) if isinstance(returned, list | tuple) else [returned]
        fresh = [port for port in outputs if not port.buffer.is_input]
        if returned is None or len(results) == len(fresh):
            given = iter([] if returned is None else results)
            results = [None if port.buffer.is_input else next(given, None) for port in outputs]
        if len(results) > len(outputs) or set(fresh) & set(outputs[len(results) :]):
            raise fault("mismatch", f"it returns {len(results)} results, and not {len(outputs)}")
        for port, result in zip(outputs, results, strict=False):
            if result is not None:
                yield port, _checked(port.buffer, result)
            elif not port.buffer.is_input:
                raise fault("unwritten_output", f"it returns nothing for {port.buffer.name}")

    def _end(self, ports: list[Port], returned: Any) -> _core.Reply:
        for port in ports:
            if port.buffer.output < 0 and port.memory.tobytes() != port.content:
                raise fault("input_modified", f"it writes {port.buffer.name}, which is an input")
        for port, result in self._results(ports, returned):
            port.elements[...] = bits_of(on_host(result))
        reply = self._server.end(False)
        for port in ports:
            reply.add_buffer(port.memory.tobytes() if port.buffer.output >= 0 else b"")
        return reply
