"""Numba-CUDA loads cubins, which hold their PTX only if they are built with source lines."""

from __future__ import annotations

from typing import Any

from . import driver


def _always(owner: Any, **forced: bool) -> None:
    initialise = owner.__init__

    def with_forced(self: Any, *args: Any, **kwargs: Any) -> None:
        initialise(self, *args, **(kwargs | forced))

    owner.__init__ = with_forced


def install(dispatcher: Any) -> None:
    # The older module of this name, which is part of Numba, has another linker.
    if hasattr(dispatcher.driver, "_Linker"):
        driver.attach()
        _always(dispatcher._Kernel, lineinfo=True, lto=False)
        _always(dispatcher.driver._Linker, lineinfo=True)
