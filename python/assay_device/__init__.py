"""Makes Python's GPU libraries work on assay's emulated device, each as it is imported.

It lies beside the emulator's libraries, and needs no part of the package `assay`.
docs/internals/python-device.md explains it.
"""

from __future__ import annotations

import importlib
import os
import sys
from types import ModuleType

# After each of these is imported, `install` of that module of ours is called with it.
_INSTALLERS = {
    "torch": "pytorch.setup",
    "torch._inductor.config": "pytorch.inductor",
    "triton.compiler.compiler": "triton",
    "numba.cuda.dispatcher": "numba",
    "_pytest.config": "pytest_plugin",
}


def _before_pytorch() -> None:
    # With this allocator each tensor has bounds of its own, and a free is ordered by its stream.
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "backend:cudaMallocAsync"
    for name in ("PYTORCH_ALLOC_CONF", "PYTORCH_NO_CUDA_MEMORY_CACHING"):
        os.environ.pop(name, None)


class _Watcher:
    def find_spec(self, name: str, path: object, target: object = None) -> object:
        if name not in _INSTALLERS:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]  # type: ignore[arg-type]
        specs = (each.find_spec(name, path) for each in later if hasattr(each, "find_spec"))  # type: ignore[arg-type]
        spec = next(filter(None, specs), None)
        # A finder that redirects comes back here.
        if spec is None or spec.loader is None or "exec_module" in vars(spec.loader):
            return spec
        execute = spec.loader.exec_module

        def execute_and_install(module: ModuleType) -> None:
            if name == "torch":
                _before_pytorch()
            execute(module)
            importlib.import_module(f"{__name__}.{_INSTALLERS[name]}").install(module)

        spec.loader.exec_module = execute_and_install  # type: ignore[method-assign]
        return spec


def watch_imports() -> None:
    sys.meta_path.insert(0, _Watcher())  # type: ignore[arg-type]
