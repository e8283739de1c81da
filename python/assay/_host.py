"""A fresh process that holds a Python kernel, and forks whenever assay wants another to call it in.

validation/executors/python_host.h is the other end, and validation/toolchains/python.cpp gives the
arguments. With the shims' folder among them, the process sees the emulated GPU, whose driver is the
one in this package's module. Otherwise it sees the real one.
"""

import contextlib
import ctypes
import importlib.util
import os
import signal
import socket
import struct
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from . import _core
from ._callables import Subject, subject_of
from ._calls import Caller, Server
from ._imports import Imports
from ._lacks import exit_with, has_device_code
from ._preloading import Preloader

_MESSAGE = struct.Struct("q")


def _has_cuda_tensors(subject: Subject) -> bool:
    if not subject.takes_torch:
        return False
    import torch

    return bool(torch.version.cuda is not None and torch.cuda.is_available())


class Host:
    """Each child gets its server and its caller from `start`, by whether it takes CUDA tensors."""

    def __init__(self, start: Callable[[bool], tuple[Server, Caller]], imports: Imports) -> None:
        self._start, self._imports = start, imports
        self._preloader = Preloader()

    def serve(self, control: socket.socket, greeting: int) -> None:
        children = set()
        try:
            control.sendall(_MESSAGE.pack(greeting))
            while True:
                message, descriptors, _, _ = socket.recv_fds(control, _MESSAGE.size, 3)
                if not message:
                    return
                (number,) = _MESSAGE.unpack(message)
                if descriptors:
                    children.add(answer := self._fork(descriptors, bool(number)))
                else:
                    children.discard(number)
                    status = os.waitstatus_to_exitcode(os.waitpid(number, 0)[1])
                    answer = status if status >= 0 else 128 - status
                control.sendall(_MESSAGE.pack(answer))
        except ConnectionError:
            return  # The check's record says why it has ended.
        finally:
            for child in children:
                os.killpg(child, signal.SIGKILL)
                os.waitpid(child, 0)

    def _fork(self, descriptors: list[int], on_device: bool) -> int:
        output, channel, log = descriptors
        self._preloader.catch_up()
        self._imports.report(log)
        child = os.fork()
        if child == 0:
            self._be_the_child(output, channel, log, on_device)
        with contextlib.suppress(OSError):
            os.setpgid(child, child)
        for descriptor in descriptors:
            os.close(descriptor)
        return child

    def _be_the_child(self, output: int, channel: int, log: int, on_device: bool) -> NoReturn:
        status = 1
        try:
            os.setpgid(0, 0)
            # It holds both ends of its channel, so it would never see the other close.
            _core.end_with_parent()
            os.dup2(output, 1)
            os.dup2(output, 2)
            sys.stdout = sys.stderr = os.fdopen(output, "w", buffering=1)
            for fatal in (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGABRT):
                signal.signal(fatal, signal.SIG_DFL)
            server, caller = self._start(on_device)
            server.reply_to(channel)
            _core.send_reply(_core.Reply(), channel)
            while not (request := _core.next_request(channel)).finish:
                reply = caller.answer(request)
                self._imports.report(log)
                self._preloader.tell()
                _core.send_reply(reply, channel)
            is_emulated = isinstance(server, _core.Server)
            _core.send_reply(_core.Server.idle_lines() if is_emulated else _core.Reply(), channel)
            status = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)


def _from_file(path: str, entry: str, names: Mapping[str, Any]) -> Any:
    sys.path.insert(0, str(Path(path).resolve().parent))
    spec = importlib.util.spec_from_file_location("assay_kernel", Path(path).absolute())
    if spec is None or spec.loader is None:
        raise _core.Error("Python cannot import it")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    vars(module).update(names)
    spec.loader.exec_module(module)
    if not callable(kernel := getattr(module, entry, None)):
        raise _core.Error(f"it has no function '{entry}'; name another with --entry, or `entry`")
    return kernel


def _load(pickled: str, path: str, entry: str, task: str, dims: Sequence[str]) -> Subject:
    if pickled:
        from ._transport import receive

        return receive(pickled)
    if not task:
        return subject_of(_from_file(path, entry, {}))
    from . import _task

    with _task.own_build_folder(path):
        given = _task.Task(task, _task.dims_in(dims))
        solution = _task.solution_of(given, _from_file(path, entry, given.names()))
    return Subject(
        solution, takes_torch=True, names_a_gpu=True, reference=_task.reference_of(given)
    )


def _caller(subject: Subject, server: Server, on_device: bool) -> tuple[Server, Caller]:
    if not on_device:
        return server, Caller(subject, server)
    from ._device_calls import DeviceCaller

    return server, DeviceCaller(subject, server)


def _serve_the_emulator(
    control: socket.socket, load: Callable[[], Subject], shims: str, target: str
) -> None:
    ctypes.CDLL(_core.__file__, ctypes.RTLD_GLOBAL)
    server = _core.Server(shims, target)
    imports = Imports()
    imports.before_the_kernel()
    try:
        subject = load()
        if has_cuda_tensors := _has_cuda_tensors(subject):
            from . import _device_calls

            _device_calls.warm_up()
    except Exception as error:
        exit_with(error)
    names_a_gpu = subject.names_a_gpu or has_device_code()
    greeting = has_cuda_tensors + 2 * names_a_gpu + 4 * (subject.reference is not None)
    Host(partial(_caller, subject, server), imports).serve(control, greeting)


def _serve_a_gpu(control: socket.socket, load: Callable[[], Subject]) -> None:
    """A real driver does not survive a fork, and a kernel's file may start it as it loads."""
    imports = Imports()
    imports.before_the_kernel()
    importlib.import_module("torch")
    Host(lambda _: _caller(load(), _core.DeviceServer(), True), imports).serve(control, 1)


def _main(
    shims: str, target: str, pickled: str, path: str, entry: str, task: str, *dims: str
) -> None:
    control = socket.socket(fileno=3)
    control.set_inheritable(False)
    load = partial(_load, pickled, path, entry, task, dims)
    if shims:
        _serve_the_emulator(control, load, shims, target)
    else:
        _serve_a_gpu(control, load)
    os._exit(0)


if __name__ == "__main__":
    _main(*sys.argv[1:])
