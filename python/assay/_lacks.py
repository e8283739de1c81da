"""Tells what assay or this machine lacks from what is wrong with a Python kernel."""

import errno
import functools
import linecache
import os
import re
import struct
import sys
import traceback
from pathlib import Path
from types import FrameType
from typing import NoReturn

from . import _core

_SHORTAGES = {errno.ENOSPC, errno.EDQUOT, errno.ENOMEM, errno.EAGAIN, errno.EMFILE, errno.ENFILE}
_SHORTAGE = re.compile(
    r"can(no|')t allocate memory|bad_alloc|out of memory|no space left on device"
    r"|disk quota exceeded"
    r"|can't start new thread|resource temporarily unavailable",
    re.IGNORECASE,
)
_GPU = re.compile(
    r"\b(cuda|gpus?|nvidia|rocm)\b|\bis_cuda|\bcuda_?error|\bcuda_home|\blibcuda|active drivers"
    r"|the 'CPU' backend",
    re.IGNORECASE,
)
_TOOLS = re.compile(r"CUDA_HOME environment|Ninja is required|Failed to find C compiler")
_DEVICE_CODE = {b".nv_fatbin", b".hip_fatbin"}
# A mapping of a file's code, as Linux lists it.
_CODE = r" r-xp [^/\n]*(/.*)\n"


def is_ours(path: str) -> bool:
    return Path(path).parent == Path(__file__).parent


def _asks_for_a_gpu(frame: FrameType, number: int) -> bool:
    """Whether that line is an `assert`, or a `raise` under an `if`, about a tensor's device."""
    before, line = (linecache.getline(frame.f_code.co_filename, at) for at in (number - 1, number))
    if line.lstrip().startswith("raise") and before.lstrip().startswith(("if ", "elif ")):
        line = before
    elif not line.lstrip().startswith(("assert", "if ")):
        return False
    scope = {**frame.f_globals, **frame.f_locals}
    values = [scope.get(name) for name in re.findall(r"\w+", line)]
    devices = [str(each) for each in values if type(each).__name__ in ("str", "device")]
    return bool(_GPU.search(line.partition("#")[0])) or any(
        each.startswith("cuda") for each in devices
    )


def lack_behind(error: BaseException, has_a_gpu: bool) -> str | None:
    """What was missing, if the exception is no fault of the kernel's."""
    frames = list(traceback.walk_tb(error.__traceback__))
    packages = [str(frame.f_globals.get("__name__")) for frame, _ in frames]
    # Triton's compile errors quote the kernel's source.
    words = "" if type(error).__module__.startswith("triton.compiler") else str(error)
    if isinstance(error, _core.Error):
        return "assay lacks something"
    if (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno in _SHORTAGES)
        or _SHORTAGE.search(words)
    ):
        return "this machine is short of memory, disk space or processes"
    if _TOOLS.search(words):
        return "it needs a tool that this machine lacks"
    if not has_a_gpu and (
        _GPU.search(words)
        or any(f"{each}.".startswith("torch.cuda.") for each in packages)
        or _asks_for_a_gpu(*frames[-1])
    ):
        return "it needs a GPU's tensors, and only PyTorch's CUDA build has those"
    if isinstance(error, ImportError):
        return "it needs a module that this Python lacks"
    cause = error.__cause__
    return lack_behind(cause, has_a_gpu) if cause and cause.__traceback__ else None


def described(error: BaseException, doer: str) -> str:
    """On one line, with the last of the user's own."""
    stack = traceback.extract_tb(error.__traceback__)
    frames = [each for each in stack if not is_ours(each.filename) and each.filename[0] != "<"]
    own = [frame for frame in frames if "-packages" not in frame.filename] or frames
    place = f"{own[-1].filename}:{own[-1].lineno}: " if own else ""
    return f"{place}{doer} raised " + " ".join(f"{type(error).__name__}: {error}".split())[-600:]


def do_not_claim(text: str) -> None:
    """Adds a non-claim to the record, from a kernel's process that has the emulated device."""
    if driver := sys.modules.get("assay_device.driver"):
        driver.note(text)


def exit_with(error: Exception, is_a_lack: bool = False) -> NoReturn:
    """For a file that does not load. python_process.cpp reads the last line."""
    traceback.print_exception(error)
    is_plain = isinstance(error, _core.Error)
    print(" ".join(str(error).split()) if is_plain else described(error, "it"), file=sys.stderr)
    sys.stderr.flush()
    os._exit(3 if is_a_lack or _TOOLS.search(str(error)) else 1)


def _section_names(path: str) -> list[bytes]:
    """Of a 64-bit ELF file."""
    with open(path, "rb") as file:
        table, entry_bytes, names_entry = struct.unpack("<40xQ10xH2xH", file.read(64))
        file.seek(table + names_entry * entry_bytes)
        start, size = struct.unpack("<24xQQ", file.read(40))
        file.seek(start)
        return file.read(min(size, 1 << 20)).split(b"\0")


@functools.cache
def _holds_device_code(path: str) -> bool:
    # PyTorch's own libraries say nothing of the kernel.
    if "torch" in sys.modules:
        home = os.path.dirname(os.path.realpath(sys.modules["torch"].__path__[0]))
        if path.startswith((f"{home}/torch/", f"{home}/nvidia/")):
            return False
    try:
        return not _DEVICE_CODE.isdisjoint(_section_names(path))
    except (OSError, ValueError, struct.error):
        return False  # It has been deleted, or is no library.


def has_device_code() -> bool:
    """Whether this process has loaded a library with GPU code of its own, such as an extension."""
    mapped = re.findall(_CODE, os.fsdecode(Path("/proc/self/maps").read_bytes()))
    return any(map(_holds_device_code, mapped))
