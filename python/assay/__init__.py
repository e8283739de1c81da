"""Compile graphs into checked kernels, and check your own. See docs/reference/python.md."""

from . import ops, testing
from ._capture import Graph, Tensor, jvp, overwrite, vjp
from ._checks import check, replay
from ._core import Error
from ._programs import Program, compile
from ._results import CheckError, Result
from ._tracing import trace

__all__ = [
    "CheckError",
    "Error",
    "Graph",
    "Program",
    "Result",
    "Tensor",
    "check",
    "compile",
    "jvp",
    "ops",
    "overwrite",
    "replay",
    "testing",
    "trace",
    "vjp",
]
