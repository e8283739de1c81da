"""Triton loads cubins. Each holds its PTX, but Triton's own copy has more exact source lines."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from . import driver


def _offer(_module: Any, _function: Any, _name: str, files: dict[str, str], _hash: str) -> None:
    for name, path in files.items():
        if name.endswith(".ptx"):
            driver.offer_ptx(Path(path).read_text())


def install(compiler: Any) -> None:
    driver.attach()
    hashed = compiler.ASTSource.hash
    # A cached kernel would otherwise name the first file that had the same text.
    compiler.ASTSource.hash = lambda source: hashed(source) + source.fn.fn.__code__.co_filename
    compiler.knobs.runtime.kernel_load_start_hook.add(_offer)
