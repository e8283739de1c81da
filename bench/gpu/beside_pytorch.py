"""Times assay's CUDA kernels beside eager PyTorch's on one GPU, and prints Markdown.

PyTorch's calls are queued ahead of the GPU, so its times hold no launch. assay's hold one.
"""

import argparse
import contextlib
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from measuring import heading, row
from workloads import Workload, matmul, operator, streaming

SECONDS = 0.4
"""For which each side is timed, so that both meet the GPU's power limit alike."""
ROWS, WIDTH = 16384, 4096
"""Five times an H100's cache in f32."""
TARGETS = {"bf16 linear + GELU 4096³": 1.0, "bf16 causal attention 32×4096×128": 0.8}
"""The least speeds on an H100, as multiples of PyTorch's."""


def with_permission(workload: Workload, permission: str) -> Workload:
    graph = f"allow {permission}\n{workload.assay()}"
    return Workload(
        permission, workload.inputs, lambda: graph, workload.torch, None, None, workload.products
    )


def attention(held: str, heads: int, tokens: int, depth: int) -> tuple[str, Workload]:
    spellings = [
        "attention(q, k, v, causal=true)",
        "F.scaled_dot_product_attention(q, k, v, is_causal=True)",
        None,
        None,
    ]
    inputs = dict.fromkeys("qkv", (held, (1, heads, tokens, depth)))
    products = heads * tokens * (tokens + 1) * depth
    name = f"{held} causal attention {heads}×{tokens}×{depth}"
    return name, operator("attention", inputs, held, spellings, products)


def linear_gelu(held: str, side: int) -> tuple[str, Workload]:
    inputs = {"x": (held, (side, side)), "w": (held, (side, side)), "b": (held, (side,))}
    spellings = ["gelu(matmul(x, transpose(w)) + b)", "F.gelu(F.linear(x, w, b))", None, None]
    return f"{held} linear + GELU {side}³", operator("fused", inputs, held, spellings, side**3)


def workloads() -> dict[str, Workload]:
    cube = (4096,) * 3
    square = {"x": ("f32", (8192, 8192))}
    others = {
        "transpose": ("transpose(x)", "x.mT.contiguous()"),
        "sum of each column": ("sum(x, axis=0)", "x.sum(0)"),
        "sum of everything": ("sum(x)", "x.sum()"),
        "cumsum": ("cumsum(x, axis=1)", "x.cumsum(1)"),
    }
    return {
        **dict(matmul(held, cube) for held in ("f32", "f64", "f16", "bf16")),
        "tf32 4096×4096×4096": with_permission(matmul("f32", cube)[1], "tf32"),
        **dict(matmul(held, cube, "b") for held in ("f32", "bf16", "i8")),
        **dict(matmul("bf16", shape) for shape in [(1024,) * 3, (8192,) * 3]),
        **dict(matmul("bf16", (rows, 8192, 8192), "b") for rows in (1, 16)),
        **dict([linear_gelu("bf16", 4096)]),
        **dict(attention("bf16", 32, 4096, depth) for depth in (64, 128)),
        **dict([attention("f32", 32, 4096, 64)]),
        **{
            f"{held} {name}": workload
            for held in ("f32", "bf16")
            for name, workload in streaming(ROWS, WIDTH, held).items()
        },
        **{
            f"f32 {name} 8192×8192": operator("streaming", square, "f32", [*both, None, None])
            for name, both in others.items()
        },
    }


def queued_seconds(call: Callable[[], object]) -> float:
    """The median, over batches of calls, of a call's time."""
    calls_in_a_batch = 20
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    times: list[float] = []
    call()
    while sum(times) * calls_in_a_batch < SECONDS:
        call()
        start.record()
        for _ in range(calls_in_a_batch):
            call()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1e3 / calls_in_a_batch)
    return statistics.median(times)


def fastest_seconds(workload: Workload, call: Callable[[], object]) -> float:
    """PyTorch's own choice of attention is not always its fastest."""
    times = [queued_seconds(call)]
    kernels = [
        SDPBackend.FLASH_ATTENTION,
        SDPBackend.CUDNN_ATTENTION,
        SDPBackend.EFFICIENT_ATTENTION,
    ]
    for kernel in kernels if workload.group == "attention" else []:
        # One that does not take these tensors refuses them.
        with contextlib.suppress(RuntimeError), sdpa_kernel(kernel):
            times.append(queued_seconds(call))
    return min(times)


def on_gpu(array: Any) -> torch.Tensor:
    kind = getattr(torch, array.dtype.name)
    return torch.from_numpy(array.view("uint8")).view(kind).cuda()


def assay_record(program: str, graph: str, tunes: bool) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "graph.assay"
        path.write_text(graph)
        flags = ["--backend=cuda", "--on=device", "--no-fallback", "--json=-"]
        flags += ["--tune"] if tunes else []
        done = subprocess.run([program, "bench", path, *flags], capture_output=True, check=False)
    record: dict[str, Any] = json.loads(done.stdout)
    return record


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f} µs"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("assay", help="the path of assay")
    parser.add_argument("--only", nargs="*", default=[""], help="the rows whose names hold one")
    parser.add_argument("--targets", action="store_true", help="only the rows that have one")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        print("this PyTorch sees no GPU", file=sys.stderr)
        return 3
    wanted = list(TARGETS) if options.targets else options.only
    chosen = {name: each for name, each in workloads().items() if any(x in name for x in wanted)}

    def prepare(workload: Workload) -> list[torch.Tensor]:
        # The first run proves, compiles and checks the kernels, which mostly takes the host.
        assay_record(options.assay, workload.assay(), False)
        return [on_gpu(array) for array in workload.inputs().values()]

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        prepared = list(pool.map(prepare, chosen.values()))

    source = torch.rand(ROWS, WIDTH, device="cuda")
    copy = torch.empty_like(source)
    bandwidth = 2 * source.nbytes / queued_seconds(lambda: copy.copy_(source))
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}.", end=" ")
    print(f"A copy moves {bandwidth / 1e12:.2f} TB/s.\n")
    heading("kernel", "assay", "PyTorch", "speed", "target", "assay's rate")
    status = 0
    for (name, workload), inputs in zip(chosen.items(), prepared, strict=True):
        record = assay_record(options.assay, workload.assay(), True)
        if record["verdict"] != "pass":
            row(name, f"{record['verdict']}: {record.get('message')}", "", "", "", "")
            status = 1
            continue
        torch.backends.cuda.matmul.allow_tf32 = workload.group == "tf32"
        function = functools.partial(workload.torch(), *inputs)
        ours, theirs = record["median_seconds"], fastest_seconds(workload, function)
        moved = sum(each.nbytes for each in [*inputs, function()])
        is_bound_by_memory = workload.products < 16 * moved
        rate = (
            f"{moved / ours / bandwidth:.0%} of a copy's"
            if is_bound_by_memory
            else f"{2e-12 * workload.products / ours:.0f} TFLOP/s"
        )
        speed, target = theirs / ours, TARGETS.get(name)
        row(name, microseconds(ours), microseconds(theirs), f"{speed:.2f}", target or "", rate)
        status |= speed < (target or 0)
    return status


if __name__ == "__main__":
    sys.exit(main())
