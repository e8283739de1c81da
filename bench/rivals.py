"""Times one rival, in a process of its own: rivals.py numpy|torch.

For each line of JSON on standard input, [workload, threads], it prints a line of JSON.
"""

import json
import resource
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
from workloads import TRAINING, TRAINING_STEP, WORKLOADS, Workload

Run = Callable[[], object]


def settle_memory(run: Run) -> None:
    """Runs until the allocator has stopped faulting in fresh pages, or five seconds have passed."""
    end = time.perf_counter() + 5
    quiet_runs = 0
    while quiet_runs < 3 and time.perf_counter() < end:
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        run()
        faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
        quiet_runs = quiet_runs + 1 if faults < 16 else 0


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
    return lambda: eval(code, names), about_torch()


def about_torch() -> str:
    import torch

    return f"PyTorch {torch.__version__}, eager, {torch.backends.cpu.get_cpu_capability()}"


def training_step(routed: bool, threads: int) -> tuple[Run, str]:
    import torch
    from in_pytorch import trainer
    from train import batch, dims_of

    torch.set_num_threads(threads)
    dims = dims_of(TRAINING / "step.assay")
    step, tokens = trainer(dims, routed), batch(dims, 1)
    return lambda: step(tokens), about_torch()


def main() -> None:
    prepare = with_numpy if sys.argv[1] == "numpy" else with_torch
    for line in sys.stdin:
        name, threads = json.loads(line)
        if name.startswith(TRAINING_STEP):
            run, about = training_step(name.endswith("routed"), threads)
        else:
            run, about = prepare(WORKLOADS[name], threads)
        settle_memory(run)
        print(json.dumps({"median_seconds": median_seconds(run), "about": about}), flush=True)


if __name__ == "__main__":
    main()
