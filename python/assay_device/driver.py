"""The emulator's own entry points, which emulator/cuda/api/frameworks.cpp defines."""

from __future__ import annotations

import atexit
import ctypes
import functools
import os
import sys
import sysconfig
import threading
from collections.abc import Callable, Sequence
from ctypes import byref, c_bool, c_char_p, c_size_t, c_uint64, c_void_p
from types import FrameType
from typing import Any

_LIBRARY = ctypes.CDLL("libcuda.so.1")
_Listener = ctypes.CFUNCTYPE(None, c_bool, c_char_p, c_void_p, c_size_t)
_Replay = ctypes.CFUNCTYPE(None)
_FOREIGN = (os.path.dirname(os.path.dirname(__file__)), sysconfig.get_path("stdlib"), "<")

# Since the last call of `forgive`.
findings: list[str] = []
lacks: list[str] = []
# A graph may call these for as long as the process lives.
_replays: list[Any] = []


class Access(ctypes.Structure):
    _fields_ = (("start", c_uint64), ("bytes", c_size_t), ("writes", c_bool), ("exact", c_bool))


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_LIBRARY, name)(*arguments):
        text = c_char_p()
        _LIBRARY.cuGetErrorString(status, byref(text))
        raise RuntimeError(f"CUDA error: {(text.value or b'').decode()}")


def _users_line(frame: FrameType | None) -> str:
    while frame is not None:
        path = frame.f_code.co_filename
        package = str(frame.f_globals.get("__package__"))
        is_generated = "torchinductor_" in path
        if not (
            path.startswith(_FOREIGN) or "-packages" in path or package == "assay" or is_generated
        ):
            near = os.path.relpath(path)
            return f"{path if near.startswith('..') else near}:{frame.f_lineno}"
        frame = frame.f_back
    return ""


def _listen(is_finding: bool, message: bytes, place: int, room: int) -> None:
    # Autograd's threads work for a line of the main one.
    main = sys._current_frames().get(threading.main_thread().ident or 0)
    line = _users_line(sys._getframe()) or _users_line(main)
    suffix = f"; called from {line}" if line else ""
    (findings if is_finding else lacks).append(message.decode(errors="replace") + suffix)
    encoded = os.fsencode(suffix)[: room - 1]
    ctypes.memmove(place, encoded, len(encoded))


@functools.cache
def attach() -> Any:
    """From now on a fault fails only the next wait, and is told with its Python line."""
    listener = _Listener(_listen)
    _call("assayAttach", listener)
    atexit.register(_call, "assayAttach", None)
    return listener


def forgive() -> None:
    """After a fault or a lack, findings are held back as its consequences, until this is called."""
    _call("assayForgive")
    findings.clear()
    lacks.clear()


def catch_up() -> None:
    """The host's own races are told at the next call, whichever that is."""
    _call("cuDriverGetVersion", byref(ctypes.c_int()))


def data_at(address: int, size: int, writes: bool) -> int:
    """Where the host finds those bytes."""
    found = c_void_p()
    _call("assayGetData", c_uint64(address), c_size_t(size), c_bool(writes), byref(found))
    return found.value or 0


def is_defined(address: int, size: int) -> bool:
    answer = c_bool()
    _call("assayIsDefined", c_uint64(address), c_size_t(size), byref(answer))
    return answer.value


def get_definedness(address: int, size: int, states: int) -> None:
    _call("assayGetDefinedness", c_uint64(address), c_size_t(size), c_void_p(states))


def set_definedness(address: int, size: int, states: int | None, source: int = 0) -> None:
    """Without `states`, all are defined. Any that are not come from the allocation at `source`."""
    _call(
        "assaySetDefinedness", c_uint64(address), c_size_t(size), c_void_p(states), c_uint64(source)
    )


def submit(
    name: str, accesses: Sequence[Access], stream: int, replay: Callable[[], None] | None = None
) -> None:
    """Counts as work in the stream. If that is being captured, its graph will call `replay`."""
    if replay is not None:
        _replays.append(_Replay(replay))
    listed = (Access * len(accesses))(*accesses)
    callback = None if replay is None else _replays[-1]
    _call("assaySubmit", name.encode(), listed, c_size_t(len(listed)), c_void_p(stream), callback)


@functools.cache
def note(text: str) -> None:
    _call("assayNote", text.encode())


def lack(text: str) -> None:
    _call("assayLack", text.encode(errors="replace"))


def offer_ptx(ptx: str) -> None:
    """Of the cubin that this thread loads next."""
    _call("assayOfferPtx", ptx.encode())
