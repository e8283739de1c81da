"""Tests one kernel as people do: normal random inputs, an f64 reference, and allclose.

Arguments: the kernel's library, its graph file, and `one` or `random` shapes. It prints which
tolerances rejected it. Buffers are parts of one zeroed pool, as under a caching allocator.
"""

import ctypes
import random
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from gallery import BUILD

TYPES: dict[str, Any] = {"f32": np.float32, "f16": np.float16, "i32": np.int32, "i8": np.int8}
# Those of torch.testing.assert_close, as (rtol, atol).
DEFAULTS = {"float32": (1.3e-6, 1e-5), "float16": (1e-3, 1e-5)}
TOLERANCES = ["1e-2", "1e-4", "default"]
POOL_BYTES = 1 << 26
RANDOM_SHAPES = 20


def softmax(x: Any, axis: int = -1) -> Any:
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def attention(q: Any, k: Any, v: Any, causal: bool = False) -> Any:
    scores = q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    return softmax(np.where(np.tri(q.shape[-2]) >= causal, scores, -np.inf)) @ v


def rms_norm(x: Any, weight: Any, eps: float) -> Any:
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * weight


def index_add(x: Any, index: Any, source: Any, axis: int) -> Any:
    y = x.copy()
    np.add.at(y, index, source)
    return y


OPERATORS: dict[str, Any] = {
    name: getattr(np, name) for name in ["matmul", "sum", "mean", "max", "argmax", "cumsum"]
} | {
    "transpose": np.transpose,
    "softmax": softmax,
    "log_softmax": lambda x, axis: np.log(softmax(x, axis)),
    "attention": attention,
    "rms_norm": rms_norm,
    "layer_norm": lambda x, w, b, eps: rms_norm(x - x.mean(-1, keepdims=True), w, eps) + b,
    "index_add": index_add,
    "index_select": np.take,
    "gelu": lambda x, approximate: (
        x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))
    ),
    "relu": lambda x: np.maximum(x, 0),
    "cast": lambda x, to: x,
    "true": True,
    "tanh": None,
    "i32": None,
}


def dims_of(graph: str, draw: random.Random | None) -> dict[str, int]:
    """Round sizes, or any up to those. Rows are dense."""
    ranges = re.findall(r"dim (\w+) = (\w+)(?:\.\.(\S+))?(?: step (\d+))?", graph)
    free = sum(low.isdigit() and bool(high) for _, low, high, _ in ranges)
    dims: dict[str, int] = {}
    for name, low, high, step in ranges:
        if not (low.isdigit() and high):
            dims[name] = dims.get(low) or int(low)
            continue
        usual = min({1: 65536, 2: 256}.get(free, 128), int(high))
        dims[name] = int(step or 1) * draw.randint(1, usual // int(step or 1)) if draw else usual
    return dims


class Memory:
    def __init__(self, on_device: bool) -> None:
        self.host = np.zeros(POOL_BYTES + 4096, np.uint8)
        self.base = (self.host.ctypes.data + 4095) // 4096 * 4096
        self.cuda = None
        if on_device:
            library = BUILD / "lib/assay/emulator/libcudart.so.13"
            self.cuda = ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
            pointer = ctypes.c_void_p()
            self.cuda.cudaMalloc(ctypes.byref(pointer), ctypes.c_size_t(POOL_BYTES))
            self.cuda.cudaMemset(pointer, 0, ctypes.c_size_t(POOL_BYTES))
            self.base = pointer.value or 0

    def copy(self, to: int, source: int, size: int) -> None:
        if self.cuda is None:
            ctypes.memmove(to, source, size)
            return
        words = map(ctypes.c_uint64, [to, source, size])
        if self.cuda.cudaMemcpy(*words, 4) or self.cuda.cudaGetLastError():
            sys.exit("a CUDA error")


def rejections(launch: Any, memory: Memory, graph: str, dims: dict[str, int]) -> set[str]:
    generator = np.random.default_rng(list(dims.values()))
    arrays = {}
    for name, type_name, extents in re.findall(r"input (\w+): (\w+)\[(.*?)\]", graph):
        shape = [dims[extent] for extent in extents.split(", ")]
        low, high = (0, dims["V"]) if name == "index" else (-100, 100)
        is_float = type_name.startswith("f")
        values = generator.normal(size=shape) if is_float else generator.integers(low, high, shape)
        arrays[name] = values.astype(TYPES[type_name])
    wide = {n: a.astype(float if a.dtype.kind == "f" else np.int64) for n, a in arrays.items()}
    (expression,) = re.findall(r"^y = (.*)", graph, re.MULTILINE)
    expected = np.asarray(eval(expression, OPERATORS | wide))
    declared = re.findall(r"output y: (\w+)", graph)
    kept: Any = next(iter(arrays.values())).dtype
    kept = np.int64 if "argmax" in graph else np.int32 if kept == np.int8 else kept
    got = np.zeros(expected.shape, TYPES[declared[0]] if declared else kept)
    in_place = " into " in graph
    pointers: list[int] = []
    for array in [*arrays.values(), *([] if in_place else [got])]:
        pointers.append(memory.base + (len(pointers) + 1) * (POOL_BYTES // 8))
        memory.copy(pointers[-1], array.ctypes.data, array.nbytes)
    launch(*map(ctypes.c_uint64, [*pointers, *dims.values()]))
    memory.copy(got.ctypes.data, pointers[0 if in_place else -1], got.nbytes)
    limits = [(1e-2, 1e-2), (1e-4, 1e-4), DEFAULTS.get(got.dtype.name, (0, 0))]
    return {
        name
        for name, (rtol, atol) in zip(TOLERANCES, limits, strict=True)
        if not np.allclose(got, expected, rtol, atol)
    }


def compiled(source: Path) -> Path:
    library = source.with_suffix(".so")
    if source.suffix == ".cu":
        command = ["nvcc", "-gencode=arch=compute_80,code=compute_80", "-cudart=none", "-w"]
        command += ["-Xcompiler=-fPIC"]
    else:
        command = ["gcc"] if source.suffix == ".c" else ["g++", "-std=c++20"]
        command += ["-O2", "-march=native", "-fopenmp", "-fPIC"]
    subprocess.run([*command, "-shared", source, "-o", library, "-lm"], check=True)
    return library


def main() -> None:
    library, graph = sys.argv[1], Path(sys.argv[2]).read_text()
    memory = Memory(Path(library).with_suffix(".cu").exists())
    launch = ctypes.CDLL(library).launch
    draw = random.Random(0) if sys.argv[3] == "random" else None
    rejected: set[str] = set()
    for _ in range(RANDOM_SHAPES if draw else 1):
        rejected |= rejections(launch, memory, graph, dims_of(graph, draw))
    print("rejected:", *rejected)


if __name__ == "__main__":
    main()
