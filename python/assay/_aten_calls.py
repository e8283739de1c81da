"""Watches the calls that a traced function makes into PyTorch, before they become operators."""

import sys
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch._subclasses import FakeTensor
from torch.fx import traceback as fx_traceback
from torch.overrides import TorchFunctionMode

from . import _aten_recurrent
from ._aten import refusal

_NOT_THE_USERS = (str(Path(torch.__file__).parent) + "/", str(Path(__file__).parent) + "/", "<")
_NORMS = (torch.nn.functional.batch_norm, torch.nn.functional.instance_norm)


def _users_line(frame: FrameType | None) -> str:
    while frame and frame.f_code.co_filename.startswith(_NOT_THE_USERS):
        if frame.f_code.co_filename.endswith("_aten_tracing.py"):
            return ""  # The function is PyTorch's own.
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""


def _is_held(value: Any) -> bool:
    """Whether it is a tensor of the function's own, and does not come of its inputs."""
    return isinstance(value, torch.Tensor) and not isinstance(value, FakeTensor)


def _counts_batches(frame: FrameType | None) -> bool:
    while frame and frame.f_code.co_name == "__torch_function__":
        frame = frame.f_back
    return bool(frame and frame.f_code.co_filename.endswith("nn/modules/batchnorm.py"))


class Calls(TorchFunctionMode):  # type: ignore[misc]
    """Stamps each operator with the user's line, and keeps a module's statistics as they are."""

    def __init__(self) -> None:
        super().__init__()
        self.line = ""
        self.function = ""

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_dynamo_compiling():
            return function(*args, **kwargs)  # That is how `scan` reads its step.
        self.line, self.function = _users_line(sys._getframe(1)), getattr(function, "__name__", "")
        fx_traceback.set_stack_trace([f"{self.line}\n{self.function}"])
        if function in _NORMS:
            return self._norm(function, args, kwargs)
        if self.function == "add_" and _is_held(args[0]) and _counts_batches(sys._getframe(1)):
            return args[0]
        if self.function == "__float__" and _is_held(args[0]) and _counts_batches(sys._getframe(1)):
            return 1.0
        if function is torch.nn.functional.one_hot:
            classes = kwargs.get("num_classes", args[1] if args[1:] else -1)
            if not isinstance(classes, int) or classes > 0:
                # Its own check of the range would ask for the values.
                return (args[0].unsqueeze(-1) == torch.arange(classes)).long()
        blends = self.function == "interpolate" and "nearest" not in kwargs.get("mode", "nearest")
        if blends and args[0].dtype == torch.uint8:
            # Its kernel works in fixed point, and rounds otherwise than its decomposition.
            raise refusal(self.line, self.function, "assay does not take a blend of u8 values")
        if self.function == "max_pool1d":
            # The form without indices would ask for the length as a number.
            return torch.nn.functional.max_pool1d_with_indices(*args, **kwargs)[0]
        if function in _aten_recurrent.KINDS and _aten_recurrent.takes(args):
            return _aten_recurrent.layers(_aten_recurrent.KINDS[function], *args)
        return function(*args, **kwargs)

    def _norm(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """In training, the result does not depend on the running statistics."""
        named = dict(zip(function.__code__.co_varnames, args, strict=False)) | kwargs
        is_training = named.get("training", named.get("use_input_stats", function is _NORMS[1]))
        if is_training and _is_held(named.get("running_mean")):
            named |= {"running_mean": None, "running_var": None}
        return function(**named)
