"""For pytest and unittest."""

from typing import Any

from ._checks import Kernel, check
from ._programs import Source
from ._results import Result

__all__ = ["assert_correct"]


def assert_correct(graph: Source, kernel: Kernel | None = None, **options: Any) -> Result:
    """Fails with the report unless `assay.check` passes. An inconclusive check fails too."""
    __tracebackhide__ = True
    result = check(graph, kernel, **options)
    if not result:
        raise AssertionError(f"assay's verdict is {result.verdict}\n{result}")
    return result
