"""Puts a kernel of ours in the place of each CUDA kernel in PyTorch's dispatcher.

That serves every thread and every caller, autograd and extensions in C++ among them.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import torch

from .. import driver
from .operators import run_on_host

# These launch nothing, or only call the runtime.
_NATIVE = {
    *("empty", "empty_strided", "_efficientzerotensor", "resize_", "set_", "is_set_to"),
    *("as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex"),
    *("_nested_view_from_buffer", "record_stream", "_local_scalar_dense", "zero_"),
    "_fused_sdp_choice",
}
# These have one kernel for all devices, which launches without asking the dispatcher again.
_LAUNCHING = ("convolution", "_convolution", "convolution_backward")

# Its registrations last as long as it does.
_libraries: list[Any] = []


def _hidden_from_dynamo(function: Callable[..., Any]) -> Callable[..., Any]:
    """It would otherwise compile whatever Python an operator calls, between two graphs."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


def _kernel_for(name: str) -> Callable[..., Any]:
    return _hidden_from_dynamo(lambda *args, **kwargs: run_on_host(name, args, kwargs))


def _copying(native: Any) -> Callable[..., Any]:
    def copy(keys: Any, to: Any, source: Any, non_blocking: bool = False) -> Any:
        if not isinstance(source, torch.Tensor):
            return to.fill_(source)
        if to.is_cuda and source.is_cuda and not source._is_zerotensor():
            return run_on_host("copy_", (to, source), {})
        return native.call_boxed(keys, to, source, non_blocking)

    return _hidden_from_dynamo(copy)


def _attention(*args: Any, **kwargs: Any) -> Any:
    """By its definition, whichever backend was asked for."""
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        operator = torch.ops.aten.scaled_dot_product_attention.default
        return operator._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


def _register() -> None:
    library = torch.library.Library("aten", "IMPL")
    _libraries.append(library)
    names = torch._C._dispatch_get_registrations_for_dispatch_key("CUDA")
    own = [name.removeprefix("aten::") for name in names if name.startswith("aten::")]
    for name in {*own, *_LAUNCHING}:
        if name.partition(".")[0] not in _NATIVE:
            library.impl(name, _kernel_for(name), "CUDA", allow_override=True)
    native = torch.library.get_kernel("aten::copy_", "CUDA")
    library.impl("copy_", _copying(native), "CUDA", with_keyset=True, allow_override=True)
    for key in ("AutogradCUDA", "CUDA"):
        library.impl("scaled_dot_product_attention", _hidden_from_dynamo(_attention), key)


def _host_only(start: Callable[..., Any]) -> Callable[..., Any]:
    """NVIDIA's profiling library crashes on any other driver than its own."""

    def without_the_device(config: Any, activities: Any, *rest: Any, **options: Any) -> Any:
        return start(config, {torch.profiler.ProfilerActivity.CPU}, *rest, **options)

    return without_the_device


def install(_: Any) -> None:
    if torch.version.cuda is None:
        return
    driver.attach()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            _register()
    except (AttributeError, TypeError) as error:
        driver.lack(f"PyTorch {torch.__version__} cannot be given the device: {error}")
    for name in ("_prepare_profiler", "_enable_profiler"):
        setattr(torch.autograd.profiler, name, _host_only(getattr(torch.autograd.profiler, name)))
    torch._C._set_cudnn_enabled(False)
    # The machine's real GPUs are out of reach, and the emulated one survives a fork.
    torch.cuda._device_count_nvml = lambda: -1
    torch.cuda._is_in_bad_fork = lambda: False
