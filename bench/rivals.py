"""Times one rival on one workload, in a process of its own, and prints JSON.

usage: rivals.py numpy|torch WORKLOAD THREADS
"""

import json
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
from workloads import WORKLOADS, Workload

Run = Callable[[], object]


def median_seconds(run: Run) -> float:
    """As `assay bench` does: 0.1 s to warm up, then 0.4 s and at least five runs."""
    times: list[float] = []
    for seconds, least in [(0.1, 1), (0.4, 5)]:
        times = []
        end = time.perf_counter() + seconds
        while time.perf_counter() < end or len(times) < least:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def with_numpy(workload: Workload, threads: int) -> tuple[Run, str]:
    from threadpoolctl import threadpool_info, threadpool_limits

    threadpool_limits(threads)
    blas = threadpool_info()[0]
    arrays = workload.arrays()
    code = compile(workload.numpy or "", "workload", "eval")
    names = {"np": np, "out": np.matmul(*arrays.values()), **arrays}
    about = (
        f"NumPy {np.__version__}, OpenBLAS {blas['version']} with {blas['architecture']} kernels"
    )
    return lambda: eval(code, names), about


def with_torch(workload: Workload, threads: int) -> tuple[Run, str]:
    import torch

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    tensors = {name: torch.from_numpy(array).clone() for name, array in workload.arrays().items()}
    code = compile(workload.torch, "workload", "eval")
    names = {"F": torch.nn.functional, **tensors}
    about = f"PyTorch {torch.__version__}, eager, {torch.backends.cpu.get_cpu_capability()}"
    return lambda: eval(code, names), about


def main() -> None:
    rival, name, threads = sys.argv[1:]
    prepare = with_numpy if rival == "numpy" else with_torch
    run, about = prepare(WORKLOADS[name], int(threads))
    print(json.dumps({"median_seconds": median_seconds(run), "about": about}))


if __name__ == "__main__":
    main()
