"""Python kernels: their examples are run, and they are blamed only for their own faults."""

import ctypes
from pathlib import Path

import assay
import assay.testing
import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from assay import ops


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


def test_a_function_of_a_c_library():
    fmaxf = ctypes.CDLL("libm.so.6").fmaxf
    fmaxf.argtypes, fmaxf.restype = [ctypes.c_float] * 2, ctypes.c_float
    assert check(lambda x: np.float32([each if np.isnan(each) else fmaxf(each, 0) for each in x]))


def test_a_kernel_has_a_gpu_in_a_process_of_its_own():
    gpu, calls = torch.device("cuda", 0), []

    def asks(x):
        calls.append(x)
        assert x.device == gpu and torch.cuda.get_device_properties(0).total_memory
        return x.relu()

    def is_picky(x):
        assert x.shape[0] % 3 == 0

    assert check(asks, "torch") and not calls and not torch.cuda.is_available()
    assert check(is_picky, "torch").verdict == "fail"


def test_references_as_people_write_them():
    def gradient(x: torch.Tensor, dy):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(x * x, x, dy)[0]

    def in_place(x: torch.Tensor, y):
        return x.mul_(2).mul_(y)

    for reference in (gradient, in_place):
        for factor, verdict in ((2, "pass"), (3, "fail")):

            def kernel(x: torch.Tensor, y, factor=factor):
                return factor * x * y

            assert assay.check(reference, kernel, inputs=["f32[8]"] * 2, cases=4).verdict == verdict


def squaring(factor):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(context, dy):
            return factor * context.saved_tensors[0] * dy

    return Square.apply


def test_a_backward_pass():
    def square(x: torch.Tensor):
        return x * x

    options = {"inputs": ["f32[9]"], "cases": 6, "arrays": "torch"}
    assert assay.check(square, squaring(1), **options)
    assert assay.check(square, squaring(2), backward=True, **options)
    (found,) = assay.check(square, squaring(1), backward=True, **options).findings
    for factor, verdict in ((1, "fail"), (2, "pass")):
        again = assay.replay(found.counterexample, squaring(factor), backward=True, arrays="torch")
        assert again.verdict == verdict


@triton.jit
def negating(x, y, N: tl.constexpr, BLOCK: tl.constexpr, WIDE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) if WIDE else tl.program_id(0)
    at, inside = row * N + tl.arange(0, BLOCK), tl.arange(0, BLOCK) < N
    if tl.num_programs(1) == 7:
        tl.store(y, 1)
    tl.store(y + at, -tl.load(x + at, inside), inside)


@pytest.mark.parametrize("wide", [False, True])
def test_large_cases_and_lines_that_never_ran(wide):
    def kernel(x: torch.Tensor):
        y = torch.empty_like(x)
        negating[(len(x),)](x, y, 14336, 16384, wide, num_warps=16)
        return y

    options = {"inputs": ["f32[M, 14336]"], "dims": {"M": (1, 262144)}}
    result = assay.check(lambda x: ops.neg(x), kernel, **options)
    assert result.verdict == ("pass" if wide else "fail")
    line = Path(__file__).read_text().splitlines().index("        tl.store(y, 1)") + 1
    assert not wide or f"never ran: {__file__}:{line}\n" in str(result)


@triton.jit
def marking(x, y, flag):
    tl.store(flag, tl.program_id(0))
    tl.store(y + tl.program_id(0), tl.load(x + tl.program_id(0)))


def test_a_waiver_is_recorded_and_the_check_goes_on():
    def kernel(x: torch.Tensor):
        y = torch.empty_like(x)
        marking[(8,)](x, y, x.new_empty(1, dtype=torch.int32))
        return y

    def verdict(reference, *waive):
        return assay.check(reference, kernel, inputs=["i32[8]"], cases=3, waive=waive)

    line = Path(__file__).read_text().splitlines().index("    tl.store(flag, tl.program_id(0))") + 1
    waiver = f"race at test_python_kernels.py:{line}: any block will do"
    assert verdict(lambda x: x + 0).findings[0].kind == "race"
    waived = verdict(lambda x: x + 0, waiver)
    assert waived and any("any block will do" in each for each in waived.record["non_claims"])
    assert verdict(lambda x: x * 0, waiver).findings[0].kind == "mismatch"


def test_a_module_goes_as_the_program_has_left_it(monkeypatch):
    text = "options = {'floor': 0}\nclass Settings:\n    factor = 1\ndef last(x):\n    return x\n"
    text += "def relu(x):\n    return last(x.clip(options['floor'])) * Settings.factor\n"
    Path("changing.py").write_text(text)
    monkeypatch.syspath_prepend(".")
    import changing

    assert check(lambda x: changing.relu(x))
    for change in (
        lambda patch: patch.setitem(changing.options, "floor", 1),
        lambda patch: patch.setattr(changing.Settings, "factor", 2),
        lambda patch: patch.setattr(changing, "last", lambda x: -x),
    ):
        with monkeypatch.context() as patch:
            change(patch)
            assert check(lambda x: changing.relu(x)).findings[0].kind == "mismatch"


@triton.jit
def adding(x, y, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.atomic_add(y + at, tl.load(x + at, at < 8), at < 8)


@pytest.mark.parametrize(("reset", "verdict"), [(["y"], "pass"), (None, "fail")])
def test_an_autotuners_timing_launches_count(reset, verdict):
    choices = [triton.Config({"BLOCK": size}) for size in (8, 16)]
    tuned = triton.autotune(choices, [], reset_to_zero=reset)(adding)

    def kernel(x: torch.Tensor):
        y = torch.zeros_like(x)
        tuned[(1,)](x, y)
        return y

    assert assay.check(lambda x: x + 0, kernel, inputs=["i32[8]"], cases=4).verdict == verdict


def test_compiled_functions_and_custom_operators():
    @torch.library.custom_op("assay_tests::relu", mutates_args=())
    def custom(x: torch.Tensor) -> torch.Tensor:
        return x.relu()

    assert check(custom, "torch")
    assert check(torch.compile(lambda x: x.relu()), "torch").record["executed_on"] == "emulator"


@triton.jit
def outer_products(rows, out, N, SHIFT: tl.constexpr):
    tile = tl.make_tensor_descriptor(rows, [N, 64], [64, 1], [64, 64]).load([0, SHIFT])
    at = tl.arange(0, 64)
    inside = (at[:, None] < N) & (at[None, :] < N)
    tl.store(out + at[:, None] * N + at[None, :], tl.dot(tile, tile.T), inside)


@pytest.mark.parametrize(
    ("target", "shift", "verdict"),
    [("sm_90", 0, "pass"), ("sm_90", 8, "fail"), ("sm_100", 0, "pass")],
)
def test_tritons_tensor_copies_and_asynchronous_products(target, shift, verdict):
    def kernel(x: torch.Tensor):
        triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
        y = x.new_empty(len(x), len(x))
        outer_products[(1,)](x, y, len(x), shift)
        return y

    result = assay.check(
        lambda x: torch.mm(x, x.T), kernel, inputs=["f16[40, 64] in -2..2"], target=target, cases=12
    )
    assert result.verdict == verdict, result.text
