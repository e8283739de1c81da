"""Times one contender, in a process of its own: contender.py NAME.

For each line of JSON on standard input, [workload, threads], it prints a line of JSON.
"""

import ctypes
import json
import os
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from measuring import ROOT, median_seconds
from networks import NETWORKS, training_in_torch
from workloads import OPERATORS, Arrays, Workload

Run = Callable[[], Any]
# The forms that a contender has for a workload, of which the fastest counts, and its version.
Prepared = tuple[list[Run], str]


def by_names(arrays: Arrays, names: list[str]) -> Arrays:
    """An exported model has names of its own for its inputs."""
    return arrays if set(names) == set(arrays) else dict(zip(names, arrays.values(), strict=True))


def with_assay(workload: Workload, threads: int) -> Prepared:
    import assay

    inputs, graph = workload.inputs(), workload.assay()
    dims = {"batch_size": 1, "sequence_length": 128} if "input_ids" in inputs else None
    is_model = workload.group == "models"
    program = assay.compile(
        graph,
        backend="cpu",
        dims=dims,
        cases=3,
        threads=threads,
        freeze=is_model,
        in_place=is_model,
    )
    record = program.evidence.record
    about = f"assay {record.assay.version}, {record.target}, {record.toolchain}"
    given = by_names(inputs, list(program.inputs))
    return [lambda: next(iter(program(**given).values()))], about


def with_numpy(workload: Workload, threads: int) -> Prepared:
    from threadpoolctl import threadpool_info, threadpool_limits

    threadpool_limits(threads)
    blas = next(each for each in threadpool_info() if each["user_api"] == "blas")
    about = f"NumPy {np.__version__}, OpenBLAS {blas['version']} for {blas['architecture']}"
    if not workload.numpy:
        return [], about
    names = {"np": np, "out": None, **workload.inputs()}
    run: Run = eval(f"lambda: {workload.numpy}", names)
    names["out"] = run()
    return [run], about


def with_torch(workload: Workload, threads: int, compiles: bool = False) -> Prepared:
    import torch
    import torch._inductor.config
    from assay._arrays import bits_of, from_bits, type_named

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    torch.compiler.reset()
    torch._inductor.config.freezing = workload.group == "models"
    given = [
        from_bits(bits_of(each), type_named(each.dtype), as_torch=True).clone()
        for each in workload.inputs().values()
    ]
    if workload.group == "training" and compiles:
        forms = [training_in_torch(wrap=torch.compile)]
    elif workload.group == "training":
        forms = [training_in_torch(routed) for routed in (False, True)]
    else:
        forms = [torch.compile(workload.torch(), dynamic=False) if compiles else workload.torch()]
    about = f"PyTorch {torch.__version__}, {torch.backends.cpu.get_cpu_capability()}"
    return [lambda form=form: form(*given) for form in forms], about  # type: ignore[misc]


def with_onnx_runtime(workload: Workload, threads: int) -> Prepared:
    import onnxruntime

    about = f"ONNX Runtime {onnxruntime.__version__}"
    if not workload.onnx:
        return [], about
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(workload.onnx(), options)
    given = by_names(workload.inputs(), [each.name for each in session.get_inputs()])
    return [lambda: session.run(None, given)], about


def with_openvino(workload: Workload, threads: int) -> Prepared:
    import openvino

    about = f"OpenVINO {openvino.__version__}"
    if workload.group != "models" or not workload.onnx:
        return [], about
    core = openvino.Core()
    model = core.read_model(workload.onnx())
    given = by_names(workload.inputs(), [each.any_name for each in model.inputs])
    model.reshape({name: list(array.shape) for name, array in given.items()})
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return [lambda: request.infer(given, share_inputs=True, share_outputs=True).to_tuple()], about


def counted_products(workload: Workload) -> int:
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    network = workload.torch()
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network(*map(torch.from_numpy, workload.inputs().values()))
    return int(counter.get_total_flops()) // 2


def with_bare_loops(workload: Workload, threads: int) -> Prepared:
    """Only the workload's multiply-adds, or only its reads and writes."""
    library = ctypes.CDLL(str(ROOT / "build" / "bench" / "peaks.so"))
    if workload.group == "models":
        count = ctypes.c_int64(counted_products(workload))
        return [lambda: library.multiply(4, count, threads)], ""
    if workload.products:
        size = next(iter(workload.inputs().values())).itemsize
        count = ctypes.c_int64(workload.products)
        return [lambda: library.multiply(size, count, threads)], ""
    if workload.group != "streaming":
        return [], ""
    large = [each for each in workload.inputs().values() if each.ndim == 2]
    written = None if "t" in workload.inputs() else np.ones(large[0].size + 16, np.float32)

    def move(bypass: bool) -> None:
        arrays = [large[0], large[1] if large[1:] else None, written]
        addresses = [None if each is None else ctypes.c_void_p(each.ctypes.data) for each in arrays]
        library.move(*addresses, ctypes.c_int64(large[0].size), bypass, threads)

    return [lambda: move(False), lambda: move(True)], ""


CONTENDERS: dict[str, Callable[[Workload, int], Prepared]] = {
    "assay": with_assay,
    "NumPy": with_numpy,
    "PyTorch": with_torch,
    "Inductor": lambda workload, threads: with_torch(workload, threads, compiles=True),
    "ONNX Runtime": with_onnx_runtime,
    "OpenVINO": with_openvino,
    "peak": with_bare_loops,
}


def settle_memory(run: Run) -> None:
    """Runs until the allocator has stopped faulting in fresh pages, or two seconds have passed."""
    end = time.perf_counter() + 2
    quiet_runs = 0
    while quiet_runs < 2 and time.perf_counter() < end:
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        run()
        faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
        quiet_runs = quiet_runs + 1 if faults < 16 else 0


def wait_until_idle() -> None:
    """Threads spin for a while before they sleep, and would slow the next contender down."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def fingerprint(result: Any) -> float:
    """A weighted sum of the first result's magnitudes, to show that all compute the same."""
    first = result[0] if isinstance(result, list | tuple) else result
    values = np.asarray(first.double() if hasattr(first, "double") else first, np.float64).ravel()
    return float(np.sum(np.abs(values) * (1 + np.arange(values.size) % 7)))


def main() -> None:
    name = sys.argv[1]
    # What the libraries print must not reach the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    current = None
    for line in sys.stdin:
        answer: dict[str, Any] = {}
        if line != current:
            current = line
            work, threads = json.loads(line)
            forms, answer["about"] = CONTENDERS[name]((OPERATORS | NETWORKS)[work], threads)
            if forms and name != "peak":
                answer["fingerprint"] = fingerprint(forms[0]())
            for run in forms:
                settle_memory(run)
        answer["seconds"] = min((median_seconds(run, 0.12, 3) for run in forms), default=None)
        wait_until_idle()
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
