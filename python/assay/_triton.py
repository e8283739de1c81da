"""Stands in for Triton's GPU driver. Triton compiles each kernel, and the emulator runs its PTX."""

import contextlib
import os
import struct
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import triton
from numpy.typing import NDArray
from torch.overrides import TorchFunctionMode
from triton.backends.compiler import GPUTarget
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources

from . import _core
from ._arrays import bits_of
from ._callables import packages_behind
from ._calls import Ended, Port, strided, unsupported

_FACTORIES = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_PACKINGS = {"fp16": "<e", "fp32": "<f", "f32": "<f", "fp64": "<d"}
# Any float of these bytes is NaN.
_FILLER = 0xFF


def warm_up() -> None:
    """Triton hashes its own files before its first compile, which each child would do again."""
    triton.runtime.cache.triton_key()


def _is_cuda(value: Any) -> bool:
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


class _Tensors(TorchFunctionMode):  # type: ignore[misc]
    """Keeps a GPU's tensors on the host, and notes those that start uninitialised."""

    def __init__(self, gpu: "Gpu", pretends: bool) -> None:
        super().__init__()
        self._gpu, self._pretends = gpu, pretends

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        if (
            self._pretends
            and getattr(getattr(function, "__self__", 0), "__name__", "") == "is_cuda"
        ):
            return True
        if name == "cuda":
            return args[0]
        args = ["cpu" if name == "to" and _is_cuda(each) else each for each in args]
        kwargs = {key: "cpu" if _is_cuda(each) else each for key, each in (kwargs or {}).items()}
        result = function(*args, **kwargs)
        if name in _FACTORIES and result.device.type == "cpu":
            self._gpu.declare_fresh(result.untyped_storage())
        return result


def _flattened(kinds: Any, values: Any, name: str) -> Iterator[tuple[str, Any, str]]:
    if isinstance(kinds, tuple):
        for kind, value in zip(kinds, values, strict=True):
            yield from _flattened(kind, value, name)
    elif kinds != "constexpr":
        yield kinds, values, name


class _Properties(dict[str, int]):
    def __missing__(self, name: str) -> int:
        raise unsupported(f"assay's emulated GPU has no property {name!r}")


class _Utilities:
    def __init__(self, shared_bytes: int) -> None:
        self._shared_bytes = shared_bytes

    def load_binary(self, *_: Any) -> tuple[bool, bool, int, int, int]:
        return True, True, 0, 0, 1024

    def unload_module(self, _: Any) -> None:
        pass

    def get_device_properties(self, _: int) -> dict[str, int]:
        return _Properties(
            max_shared_mem=self._shared_bytes,
            multiprocessor_count=4,
            max_num_regs=65536,
            warpSize=32,
        )


class Gpu:
    """It is Triton's active driver, in a process that does nothing but call one kernel."""

    def __init__(self, capability: int, kernel: Callable[..., Any]) -> None:
        self._mirror = _core.Mirror(capability)
        self._capability = capability
        self.pretends = "triton" in packages_behind(kernel)
        self._storages: list[Any] = []
        self._instructions = self._candidate = 0
        self._choices: dict[str, int] = {}
        self.utils = _Utilities(self._mirror.most_shared_bytes())
        os.environ.pop("TRITON_INTERPRET", None)
        triton.runtime.driver.set_active(self)
        triton.knobs.runtime.add_stages_inspection_hook = _without_machine_code
        Autotuner.run = lambda tuner, *args, **kwargs: self._run_candidate(tuner, args, kwargs)
        if self.pretends:
            torch.cuda.device = lambda _: contextlib.nullcontext()
            torch.cuda.synchronize = lambda *_: None
            torch.cuda.current_device = self.get_current_device
            torch.cuda.get_device_capability = lambda *_: divmod(capability, 10)

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", self._capability, 32)

    def get_active_torch_device(self) -> Any:
        return torch.device("cpu")

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, _: int) -> int:
        return 0

    def launcher_cls(self, source: Any, metadata: Any) -> Callable[..., None]:
        def launch(x: int, y: int, z: int, *rest: Any) -> None:
            self._launch(source, metadata, (x, y, z), rest[6:])

        return launch

    @contextlib.contextmanager
    def calling(self, request: _core.Request, inputs: list[Port]) -> Iterator[None]:
        self._mirror.start_call(request.schedule, request.loop_budget)
        self._storages, self._choices = [], {}
        self._instructions, self._candidate = 0, request.candidate
        for port in inputs:
            place = port.memory.ctypes.data, port.memory.size, port.buffer.name
            self._mirror.declare(*place, True, port.buffer.output >= 0)
        with _Tensors(self, self.pretends):
            yield

    def declare_fresh(self, storage: Any) -> None:
        storage.fill_(_FILLER)
        self._storages.append(storage)
        if storage.nbytes():
            self._mirror.declare(storage.data_ptr(), storage.nbytes(), "", False, True)

    def tell(self, reply: _core.Reply) -> None:
        reply.instructions = self._instructions
        reply.candidates = max(self._choices.values(), default=1)
        reply.candidate = "; ".join(self._choices)
        if self._instructions:
            reply.notes = ["any GPU but the one that Triton compiled for: its PTX ran, emulated"]

    def definedness(self, tensor: Any) -> tuple[NDArray[Any], str] | None:
        """Of each byte of each element, if a kernel was the last to change the tensor."""
        if not isinstance(tensor, torch.Tensor) or not self._instructions:
            return None
        storage = tensor.untyped_storage()
        states, origin = self._mirror.definedness(storage.data_ptr(), storage.nbytes())
        if not states:
            return None
        start = tensor.data_ptr() - storage.data_ptr()
        return strided(np.frombuffer(states, np.uint8), start, bits_of(tensor)), origin

    def _run_candidate(self, tuner: Any, args: Any, kwargs: Any) -> Any:
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        configs = tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs
        for passed_over in range(len(configs)):
            config = tuner.best_config = configs[(self._candidate + passed_over) % len(configs)]
            chosen = ", ".join(f"{key}={value}" for key, value in config.kwargs.items())
            self._choices[f"{chosen}, num_warps={config.num_warps}".lstrip(", ")] = len(configs)
            if config.pre_hook is not None:
                config.pre_hook({**tuner.nargs, **kwargs, **config.all_kwargs()})
            try:
                return tuner.fn.run(*args, **kwargs, **config.all_kwargs())
            except (OutOfResources, triton.compiler.errors.CompileTimeAssertionFailure):
                # The autotuner passes over these too.
                if passed_over + 1 == len(configs):
                    raise
        raise ValueError("the autotuner has no configuration")

    def _packed(self, kind: str, value: Any, name: str) -> bytes:
        if kind.startswith("*"):
            tensor = getattr(value, "base", value)
            if not isinstance(tensor, torch.Tensor):
                raise unsupported(f"the pointer '{name}' is not a PyTorch tensor")
            self._storages.append(storage := tensor.untyped_storage())
            start = self._mirror.address_of(storage.data_ptr(), storage.nbytes(), name)
            return struct.pack("<Q", start + max(tensor.data_ptr() - storage.data_ptr(), 0))
        if kind in _PACKINGS:
            return np.array(value, _PACKINGS[kind]).tobytes()
        if kind[0] in "iu":
            return struct.pack("<Q", int(value) % 2**64)
        raise unsupported(f"the emulator cannot pass '{name}', which is a {kind}")

    def _launch(self, source: Any, metadata: Any, grid: tuple[int, int, int], values: Any) -> None:
        self._instructions += 1
        if metadata.global_scratch_size or metadata.num_ctas != 1:
            raise unsupported(f"{metadata.name} needs clusters, or scratch memory from Triton")
        if 0 in grid:
            return
        parameters = [
            self._packed(*each)
            for (name, kinds), value in zip(source.signature.items(), values, strict=True)
            for each in _flattened(kinds, value, name)
        ]
        threads = 32 * metadata.num_warps
        reply = self._mirror.launch(
            metadata.assay_ptx, metadata.name, grid, threads, metadata.shared, parameters
        )
        self._instructions += reply.instructions
        if reply.fault_kind or reply.unsupported:
            raise Ended(reply)


def _without_machine_code(*arguments: Any) -> Any:
    """Without arguments, Triton asks for a key that keeps such kernels apart in its cache."""
    if not arguments:
        return "assay", "assay"

    def keep_ptx(ptx: str, metadata: dict[str, Any]) -> bytes:
        metadata["assay_ptx"] = ptx
        return b""

    arguments[1]["cubin"] = keep_ptx
    return None
