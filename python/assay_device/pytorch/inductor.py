"""Inductor's trees of graphs need PyTorch's caching allocator. Its plain graphs do not."""

from typing import Any


def install(config: Any) -> None:
    config.triton.cudagraph_trees = False
