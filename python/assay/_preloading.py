"""Libraries import much of themselves only when they are first called, which takes seconds.

A process that forks a child for each case learns from its children what to import beforehand.
"""

import contextlib
import importlib
import os
import sys
import warnings

# Only these: a user's own module may have state, which each child must meet afresh.
_LIBRARIES = ("numpy", "sympy", "torch", "triton")


class Preloader:
    def __init__(self) -> None:
        self._names = os.memfd_create("imported")
        self._read = 0
        self._known = set(sys.modules)

    def tell(self) -> None:
        """In a child, after it has run something."""
        if len(sys.modules) == len(self._known):
            return
        fresh = [name for name in list(sys.modules) if name not in self._known]
        self._known.update(fresh)
        wanted = [name for name in fresh if name.partition(".")[0] in _LIBRARIES]
        os.write(self._names, "".join(f"{name}\n" for name in wanted).encode())

    def catch_up(self) -> None:
        """In the parent, before it forks."""
        told = os.pread(self._names, os.fstat(self._names).st_size - self._read, self._read)
        self._read += len(told)
        for name in told.decode().split():
            # Some are made by other modules, and cannot be imported by name.
            with contextlib.suppress(ImportError), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                importlib.import_module(name)
        self._known = set(sys.modules)
