"""Python kernels: their examples are run, and they are blamed only for their own faults."""

import ctypes
import subprocess
from pathlib import Path

import assay
import assay.testing
import numpy as np
import pytest
from assay import ops

# What nvcc makes, as it seems without a driver: device code, and a launcher that does nothing.
EXTENSION = '__attribute__((section(".nv_fatbin"), used)) int code = 1; void launch(void) {}'


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check(kernel, arrays="numpy"):
    return assay.check(lambda x: ops.relu(x), kernel, inputs=["f32[8]"], cases=5, arrays=arrays)


def test_the_examples_are_the_first_case():
    def spec(x, inf):
        return ops.relu(x) + inf

    def saturates(x, inf):
        return np.clip(x, 0, 1e6) + inf

    assay.testing.assert_correct(spec, saturates, inputs=["f32[3]", "f32[3]"], cases=20)
    inputs = [np.float32([1, 2e6, 3]), np.ones(3, np.float32)]
    for given in (inputs, {"inf": "f32[3]", "x": inputs[0]}):
        (found,) = assay.check(spec, saturates, inputs=given, cases=20).findings
        assert assay.replay(found.counterexample, saturates).verdict == "fail"
    assay.testing.assert_correct(spec, lambda x, y: np.maximum(x, 0) + y, inputs=inputs, cases=20)


def test_an_example_without_a_result_is_passed_over():
    def spec(x, y):
        return ops.remainder(x, y)

    inputs = [np.ones(2, np.int32), np.zeros(2, np.int32)]
    assert assay.check(spec, np.remainder, inputs=inputs, arrays="numpy")
    assert assay.check(spec, inputs=inputs, backend="scalar")


def fills_a_disk(x):
    Path("/dev/full").write_text("x")


def lacks_a_module(x):
    import a_module_that_nobody_has  # noqa: F401


def lacks_memory(x):
    return np.empty(1 << 60, np.uint8)


def lacks_a_driver(x):
    ctypes.CDLL("libcuda.so.0")


@pytest.mark.parametrize("kernel", [fills_a_disk, lacks_a_module, lacks_memory, lacks_a_driver])
def test_a_lack_is_unsupported(kernel):
    result = check(kernel)
    assert result.verdict == "unsupported" and kernel.__name__ in str(result)


def test_only_a_kernel_that_enters_an_extension_is_unsupported():
    Path("extension.c").write_text(EXTENSION)
    subprocess.run(["gcc", "-shared", "-fPIC", "extension.c", "-o", "extension.so"], check=True)
    extension = ctypes.CDLL("./extension.so")

    def launches(x):
        extension.launch()
        return np.zeros_like(x)

    result = check(launches)
    assert result.verdict == "unsupported" and "extension.so" in str(result)
    assert check(np.zeros_like).verdict == "fail"
    assert check(lambda x: np.maximum(x, 0))


def test_a_kernel_that_asks_for_a_real_gpu():
    import torch

    gpu = torch.device("cuda")

    def queries(x):
        return x.relu() * bool(torch.cuda.get_device_properties(0))

    def asserts(x):
        assert x.device == gpu

    def refuses(x):
        if not x.is_cuda:
            raise ValueError("wrong place")

    def is_picky(x):
        assert x.shape[0] % 3 == 0

    for kernel in (queries, asserts, refuses):
        assert check(kernel, "torch").verdict == "unsupported", kernel
    assert check(is_picky, "torch").verdict == "fail"
