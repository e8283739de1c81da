"""Runs ONNX's own node tests, from the installed package. As a program, it takes a backend."""

import collections
import sys
import tempfile
import warnings
from pathlib import Path

import assay
import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

NUMPY_TYPES = {*range(1, 16)} - {TensorProto.STRING}


def all_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def is_plain(model):
    """On tensors of NumPy's own numbers, and without control flow."""
    graph = model.graph
    return all(
        port.type.tensor_type.elem_type in NUMPY_TYPES for port in [*graph.input, *graph.output]
    ) and not any(node.op_type in {"If", "Loop", "Scan", "SequenceMap"} for node in graph.node)


def as_arrays(values):
    return [
        numpy_helper.to_array(each) if isinstance(each, TensorProto) else each for each in values
    ]


def holds(array):
    return isinstance(array, np.ndarray | np.generic) and array.dtype.name in assay._arrays.TYPES


def assert_close(got, expected, case):
    expected = np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if got.dtype.kind in "iub":
        return np.testing.assert_array_equal(got, expected)
    # ONNX's own runner allows bfloat16 two units in the last place.
    rtol = max(case.rtol, 2**-6) if got.dtype.name == "bfloat16" else case.rtol
    wide = np.complex128 if got.dtype.kind == "c" else np.float64
    np.testing.assert_allclose(got.astype(wide), expected.astype(wide), rtol, case.atol)


def outcome(case, backend, folder):
    """It is "pass", "unsupported", or what went wrong."""
    path = Path(folder, "model.onnx")
    onnx.save(case.model, path)
    graph = case.model.graph
    try:
        for inputs, outputs in case.data_sets:
            pairs = zip(graph.input, as_arrays(inputs), strict=False)
            given = {port.name: array for port, array in pairs if holds(array)}
            got = assay.compile(path, backend=backend, weights=given, threads=1)()
            for port, expected in zip(graph.output, as_arrays(outputs), strict=True):
                assert_close(got[port.name], expected, case)
    except assay.CheckError as error:
        named = {entry.op.rpartition(".")[2] for entry in error.result.unsupported}
        if named and named <= {node.op_type for node in graph.node}:
            return "unsupported"
        return str(error)
    except (assay.Error, AssertionError) as error:
        return f"{type(error).__name__}: {error}"
    return "pass"


def sweep(cases, backend):
    """The outcomes of the plain cases, and what went wrong in any."""
    counts, wrong = collections.Counter(), {}
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            found = outcome(case, backend, folder)
            if found not in {"pass", "unsupported"}:
                wrong[case.name], found = found, "wrong"
            counts[found] += is_plain(case.model)
    return counts, wrong


if __name__ == "__main__":
    print(*sweep(all_cases(), sys.argv[1]), sep="\n")
