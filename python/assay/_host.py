"""Holds a Python kernel, and forks whenever assay wants a fresh process to call it in.

validation/executors/python_host.h is the other end. As a program, it takes a file and a
function's name.
"""

import contextlib
import importlib.util
import os
import signal
import socket
import struct
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn

from . import _core
from ._callables import takes_torch
from ._calls import Caller
from ._imports import Imports

_MESSAGE = struct.Struct("q")


class Host:
    def __init__(
        self,
        kernel: Callable[..., Any],
        as_torch: bool,
        held: Mapping[str, Any],
        imports: Imports | None = None,
    ) -> None:
        """`held` has the inputs that the kernel holds itself, and so is not given."""
        self._kernel, self._as_torch, self._held = kernel, as_torch, held
        self._imports = imports or Imports()

    def serve(self, control: socket.socket) -> None:
        if self._as_torch:
            import torch  # noqa: F401  Once here, and not in each child.
        if "triton" in sys.modules:
            from . import _triton

            _triton.warm_up()
        children = set()
        try:
            control.sendall(_MESSAGE.pack("triton" in sys.modules))
            while True:
                message, descriptors, _, _ = socket.recv_fds(control, _MESSAGE.size, 3)
                if not message:
                    return
                (number,) = _MESSAGE.unpack(message)
                if descriptors:
                    children.add(answer := self._fork(descriptors, -number))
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

    def _fork(self, descriptors: list[int], capability: int) -> int:
        output, channel, log = descriptors
        self._imports.report(log)
        child = os.fork()
        if child == 0:
            self._be_the_child(output, channel, log, capability)
        with contextlib.suppress(OSError):
            os.setpgid(child, child)
        for descriptor in descriptors:
            os.close(descriptor)
        return child

    def _be_the_child(self, output: int, channel: int, log: int, capability: int) -> NoReturn:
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
            if "torch" in sys.modules:
                # OpenMP's threads do not survive a fork.
                sys.modules["torch"].set_num_threads(1)
            self._imports.watch()
            caller = Caller(self._kernel, self._as_torch, self._held, capability)
            _core.send_reply(_core.Reply(), channel)
            while not (request := _core.next_request(channel)).finish:
                reply = caller.answer(request)
                self._imports.report(log)
                _core.send_reply(reply, channel)
            _core.send_reply(_core.Reply(), channel)
            status = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)


def _main(path: str, entry: str) -> None:
    sys.path.insert(0, str(Path(path).resolve().parent))
    imports = Imports()
    imports.before_the_kernel()
    spec = importlib.util.spec_from_file_location("assay_kernel", Path(path).absolute())
    if spec is None or spec.loader is None:
        sys.exit("Python cannot import it")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    kernel: Any = getattr(module, entry, None)
    if not callable(kernel):
        sys.exit(f"it has no function '{entry}'; name another with --entry, or `entry`")
    Host(kernel, takes_torch(kernel), {}, imports).serve(socket.socket(fileno=3))


if __name__ == "__main__":
    _main(*sys.argv[1:])
