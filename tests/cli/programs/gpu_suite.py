"""A test suite that was written for a real GPU. test_python_device.py runs it under `assay exec`.

A test with a docstring must fail, or be skipped, with those words. `# here` marks the lines that
its message names.
"""

import os

import pytest
import torch
import triton
import triton.language as tl
from torch.testing import assert_close
from torch.utils.cpp_extension import load_inline

pytestmark = pytest.mark.filterwarnings("ignore")


@triton.jit
def doubling(x, y, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at, at < count), at < count)  # here


def doubled(x, count=None):
    y = torch.empty_like(x)
    doubling[(triton.cdiv(x.numel(), 128),)](x, y, count or x.numel(), 128)
    return y


def test_queries():
    assert torch.cuda.is_available() and torch.cuda.device_count() == 1
    assert torch.cuda.get_device_capability() == (8, 0) and torch.cuda.is_bf16_supported()
    assert torch.cuda.get_device_properties(0).multi_processor_count > 1
    before, (free, total) = torch.cuda.memory_allocated(), torch.cuda.mem_get_info()
    x = torch.ones(1 << 18, device="cuda")
    assert x.is_cuda and torch.cuda.memory_allocated() - before == 1 << 20 and 0 < free <= total


def test_devices_do_not_mix():
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(2, device="cuda") + torch.ones(2)


@pytest.mark.parametrize("layer", [torch.nn.Linear, torch.nn.LSTM, torch.nn.GRU])
def test_training_goes_as_on_the_host(layer):
    def trained(device):
        torch.manual_seed(0)
        net, x = layer(4, 3).to(device), torch.randn(5, 2, 4).to(device)
        optimiser = torch.optim.AdamW(net.parameters(), 0.1)
        for _ in range(3):
            optimiser.zero_grad()
            net(x)[0].square().sum().backward()
            optimiser.step()
        return [each.cpu() for each in net.parameters()]

    assert_close(trained("cuda"), trained("cpu"), atol=1e-4, rtol=1e-4)


def test_autocast():
    x = torch.ones(4, 4, device="cuda")
    with torch.autocast("cuda"):
        assert (x @ x).dtype == torch.float16 and (x @ x).softmax(1).dtype == torch.float32


def test_random_numbers_follow_the_devices_seed():
    host = torch.get_rng_state()
    torch.cuda.manual_seed(5)
    first, second = torch.rand(99, device="cuda"), torch.rand(99, device="cuda")
    torch.cuda.manual_seed(5)
    assert torch.equal(torch.rand(99, device="cuda"), first) and not torch.equal(first, second)
    assert torch.equal(torch.get_rng_state(), host)


def test_an_overrun():
    """out of bounds"""
    doubled(torch.ones(100, device="cuda"), 101)  # here


def test_the_next_test_starts_afresh():
    assert doubled(torch.ones(100, device="cuda")).sum() == 200


@pytest.mark.xfail
def test_an_expected_failure_hides_no_finding():
    """out of bounds"""
    doubled(torch.ones(100, device="cuda"), 102).cpu()  # here


def test_an_unwritten_element_through_operators():
    """uninitiali"""
    (doubled(torch.ones(100, device="cuda"), 99).relu() + 1).sum().item()  # here


def test_a_sum_that_starts_from_nothing():
    """uninitiali"""
    torch.empty(4, device="cuda").add_(1).cpu()  # here


def test_a_buffer_that_is_filled_in_part():
    part = torch.tensor([True, False], device="cuda")
    assert torch.empty(2, device="cuda").masked_fill_(part, 3).cpu()[0] == 3


def test_a_copy_that_is_not_waited_for():
    """race"""
    torch.ones(4096, device="cuda").to("cpu", non_blocking=True).sum()


def test_the_profiler():
    with torch.profiler.profile() as profile:
        doubled(torch.ones(100, device="cuda"))
    assert profile.events()


def test_an_unwritten_element_that_is_dropped():
    y = doubled(torch.ones(100, device="cuda"), 99)
    assert torch.where(torch.arange(100, device="cuda") < 99, y, 0).sum() == 198


def on_two_streams(waits):
    x, side = torch.ones(100, device="cuda"), torch.cuda.Stream()
    if waits:
        side.wait_event(torch.cuda.current_stream().record_event())
    with torch.cuda.stream(side):
        assert doubled(x).sum() == 200  # here


def test_streams_that_wait():
    on_two_streams(True)


def test_streams_that_do_not():
    """race"""
    on_two_streams(False)


def test_a_graph():
    x, graph = torch.ones(100, device="cuda"), torch.cuda.CUDAGraph()
    doubled(x)
    with torch.cuda.graph(graph):
        y = doubled(x + 1).sum()
    for value in (2, 4):
        x.fill_(value)
        graph.replay()
        assert y == 200 * (value + 1)


def test_an_autotuner():
    choices = [triton.Config({"BLOCK": size}) for size in (64, 256)]
    x, y = torch.ones(300, device="cuda"), torch.empty(300, device="cuda")
    tuned = triton.autotune(choices, ["count"])(doubling)
    tuned[lambda meta: (triton.cdiv(300, meta["BLOCK"]),)](x, y, 300)
    assert y.sum() == 600


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_inductor(mode):
    def function(x):
        return torch.softmax(x.relu() * 2, -1)

    x = torch.randn(5, 300, device="cuda")
    for _ in range(3):
        assert_close(torch.compile(function, mode=mode)(x.add_(1)), function(x))


def test_a_sparse_tensor():
    """unsupported"""
    torch.eye(3, device="cuda").to_sparse()


EXTENSION = """#include <ATen/core/Tensor.h>
#include <torch/library.h>
__global__ void shift(float* x, int by) { x[threadIdx.x + by] += 1; }
TORCH_LIBRARY(suite, library) {
  library.def("shift", [](at::Tensor x, int64_t by) {
    at::Tensor y = x.clone();
    shift<<<1, x.numel()>>>(y.data_ptr<float>(), by);
    return y;
  });
}"""


@pytest.fixture(scope="module")
def shift():
    if not os.environ.get("HAS_NVCC"):
        pytest.skip("needs nvcc")
    load_inline("suite", "", EXTENSION, is_python_module=False, no_implicit_headers=True)
    return torch.ops.suite.shift


def test_an_extension(shift):
    assert shift(torch.ones(8, device="cuda"), 0).tolist() == [2] * 8


def test_an_extension_that_overruns(shift):
    """cuda.cu:3"""
    shift(torch.ones(8, device="cuda"), 1)  # here


def test_a_mask_wraps_into_a_signed_type():
    x = torch.tensor([-1, 1], dtype=torch.int32, device="cuda")
    assert (x & 0x80000000).tolist() == [-(2**31), 0]
