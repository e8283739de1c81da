"""A gate whose shards run on a Dask cluster."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import _command
from ._results import Result

__all__ = ["gate"]

_SHARDS_FOR_A_THREAD = 4


def _shard(words: list[str], folder: str) -> str:
    return _command.run(words, folder=folder).json


def gate(
    client: Any,
    file: str | os.PathLike[str] | None = None,
    *,
    flags: Sequence[str] = (),
    shards: int | None = None,
    baseline: str | os.PathLike[str] | None = None,
) -> Result:
    """As `assay gate FILE FLAGS`, on the workers of a `distributed.Client`.

    Each worker needs this build of assay, and the gate's files at the same paths. Dask runs the
    shards of a worker that dies on another.
    """
    count = shards or _SHARDS_FOR_A_THREAD * max(sum(client.nthreads().values()), 1)
    words = ["gate", *([] if file is None else [os.path.join(".", file)]), "--threads=1", *flags]
    futures = [
        client.submit(_shard, [*words, f"--shard={number}/{count}"], os.getcwd(), pure=False)
        for number in range(1, count + 1)
    ]
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder, f"{number}.json")) for number in range(count)]
        for path, record in zip(paths, client.gather(futures), strict=True):
            Path(path).write_text(record)
        held = [] if baseline is None else [f"--baseline={os.fspath(baseline)}"]
        return _command.run(["gate", "--merge", *paths, *held])
