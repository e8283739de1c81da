"""Every operator of the graph language, for functions that are traced: `ops.softmax(x, axis=0)`.

A call gives its first result. With `results=N` it gives a tuple of the first N.
"""

from collections.abc import Callable
from typing import Any

from ._capture import call


def __getattr__(name: str) -> Callable[..., Any]:
    if name.startswith("_") or not name.isidentifier():
        raise AttributeError(name)

    def operator(*operands: Any, **attributes: Any) -> Any:
        results = call(name, *operands, **attributes)
        return results if "results" in attributes else results[0]

    operator.__name__ = operator.__qualname__ = name
    return operator
