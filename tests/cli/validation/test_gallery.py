"""Right kernels pass and wrong ones fail. Without ASSAY_FULL, only some of each class run."""

import os
from pathlib import Path

import pytest
from gallery import all_kernels
from test_exec import NVCC
from test_hip_kernels import HAS_CLANG

KERNELS = all_kernels()
QUICK_RIGHT = {"matmul_mma", "total_last_block", "total_openmp", "softmax_online", "matmul_avx2"}
QUICK_RIGHT |= {"ntt_butterflies", "matmul_wgmma", "matmul_tcgen05"}
QUICK_WRONG = {
    *{kernel.fault: kernel.name for kernel in reversed(KERNELS) if kernel.fault}.values(),
    *["unsigned_thread_index", "pitch_overflows", "aligned_host_load", "host_scatter_races"],
    *["works_in_its_input", "packing_cached_by_pointer", "malloc_one_short"],
    *["host_reads_too_early", "ballot_kept_in_32_bits", "reduction_one_term_too_late"],
} - {"signed_row_offset", "rows_in_the_grids_y"} | {"empty_grid"}
HAS_AVX2 = "avx2" in Path("/proc/cpuinfo").read_text()


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_the_gallery(assay, kernel):
    if kernel.name not in QUICK_RIGHT | QUICK_WRONG and not os.environ.get("ASSAY_FULL"):
        pytest.skip("long; set ASSAY_FULL=1")
    if (NVCC is None and kernel.file.endswith(".cu")) or ("avx2" in kernel.file and not HAS_AVX2):
        pytest.skip("needs nvcc, or AVX2")
    if kernel.file.endswith(".hip") and not HAS_CLANG:
        pytest.skip("needs Clang 17 or later")
    record = kernel.check("--output", str(assay.folder))
    assert record["verdict"] == ("fail" if kernel.fault else "pass"), record["log"]
    if not kernel.fault:
        return
    claims = [each for step in record["steps"] for each in step["obligations"]]
    assert "proved" not in {each["status"] for each in claims}
    (finding,) = record["findings"]
    assert finding["kind"] in kernel.kinds, record["log"]
    assert not kernel.allow or finding["permissions"] == [kernel.allow]
    (again,) = assay.record("replay", finding["counterexample"], status=1)["findings"]
    assert again["kind"] in kernel.kinds
    assert again["dims"] == finding["dims"]
