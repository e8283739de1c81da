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

from . import _core

_SHORTAGES = {errno.ENOSPC, errno.EDQUOT, errno.ENOMEM, errno.EAGAIN, errno.EMFILE, errno.ENFILE}
_SHORTAGE = re.compile(
    r"can(no|')t allocate memory|bad_alloc|no space left on device|disk quota exceeded"
    r"|can't start new thread|resource temporarily unavailable",
    re.IGNORECASE,
)
_GPU = re.compile(
    r"\b(cuda|gpus?|nvidia|rocm)\b|\bis_cuda|\bcuda_?error|\bcuda_home|\blibcuda|active drivers"
    r"|the 'CPU' backend",
    re.IGNORECASE,
)
_DEVICE_CODE = {b".nv_fatbin", b".hip_fatbin"}
# A mapping of a file's code, as Linux lists it.
_CODE = r" r-xp [^/\n]*(/.*)\n"


def is_ours(path: str) -> bool:
    return Path(path).parent == Path(__file__).parent


def _asks_for_a_gpu(frame: FrameType, number: int, pretends: bool) -> bool:
    """Whether that line is an `assert`, or a `raise` under an `if`, about a tensor's device."""
    before, line = (linecache.getline(frame.f_code.co_filename, at) for at in (number - 1, number))
    if line.lstrip().startswith("raise") and before.lstrip().startswith(("if ", "elif ")):
        line = before
    elif not line.lstrip().startswith(("assert", "if ")):
        return False
    scope = {**frame.f_globals, **frame.f_locals}
    values = [scope.get(name) for name in re.findall(r"\w+", line)]
    devices = [str(each) for each in values if type(each).__name__ in ("str", "device")]
    # Where `is_cuda` is true, some other part of the condition has failed.
    line = line.partition("#")[0].replace("is_cuda", "" if pretends else "is_cuda")
    return bool(_GPU.search(line)) or any(each.startswith("cuda") for each in devices)


def lack_behind(error: BaseException, pretends: bool) -> str | None:
    """What was missing, if the exception is no fault of the kernel's.

    `pretends` says that its tensors claimed to be a GPU's.
    """
    frames = list(traceback.walk_tb(error.__traceback__))
    packages = [str(frame.f_globals.get("__name__")) for frame, _ in frames]
    # Triton's compile errors quote the kernel's source.
    words = "" if type(error).__module__.startswith("triton.compiler") else str(error)
    if isinstance(error, _core.Error) or (
        isinstance(error, AttributeError) and type(error.obj).__module__ == "assay._triton"
    ):
        return "assay's emulated GPU lacks something"
    if (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno in _SHORTAGES)
        or _SHORTAGE.search(words)
    ):
        return "this machine is short of memory, disk space or processes"
    if (
        _GPU.search(words)
        or any(f"{each}.".startswith("torch.cuda.") for each in packages)
        or _asks_for_a_gpu(*frames[-1], pretends)
    ):
        return "it needs a real GPU's driver, and from Python assay emulates only Triton's launches"
    if isinstance(error, ImportError):
        return "it needs a module that this Python lacks"
    cause = error.__cause__
    return lack_behind(cause, pretends) if cause and cause.__traceback__ else None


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
    # PyTorch's own libraries hold the host's operators too, and raise an error for a GPU's.
    if "torch" in sys.modules:
        home = os.path.dirname(os.path.realpath(sys.modules["torch"].__path__[0]))
        if path.startswith((f"{home}/torch/", f"{home}/nvidia/")):
            return False
    try:
        return not _DEVICE_CODE.isdisjoint(_section_names(path))
    except (OSError, ValueError, struct.error):
        return False  # It has been deleted, or is no library.


def gpu_library_that_ran() -> str | None:
    """A library with GPU code of its own, such as an extension, that this process has entered.

    Its launches go to the real runtime, where they fail without a word. A fork starts with no page
    of a library's code mapped, so a resident page shows that it ran here, and not in the parent.
    """
    # Counting pages is slow, so that is left until there is such a library.
    mapped = re.findall(_CODE, os.fsdecode(Path("/proc/self/maps").read_bytes()))
    if not any(map(_holds_device_code, mapped)):
        return None
    usage = os.fsdecode(Path("/proc/self/smaps").read_bytes())
    for path, kilobytes in re.findall(_CODE + r"(?:.*\n)*?Rss: *(\d+)", usage):
        if int(kilobytes) > 0 and _holds_device_code(path):
            return str(path)
    return None
