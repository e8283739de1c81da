"""NVRTC beside a driver, with mocks of both that play any version."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from test_exec import PROGRAMS, TOOLKIT

GRAPH = "input x: f32[8]\ny = x * 2\noutput y"
EMULATED = ["--backend", "cuda", "--on", "emulator", "--no-fallback", "--cases", 2]
REAL = next(Path(TOOLKIT).glob("lib64/libnvrtc.so.1[3-9]"), None)

pytestmark = pytest.mark.skipif(REAL is None, reason="needs the NVRTC of CUDA 13")


def build(source, library, *flags):
    command = ["c++", "-shared", "-fPIC", PROGRAMS / source, "-o", library, *flags]
    subprocess.run(command, check=True)
    return str(library)


def build_nvrtc(library, edition=1):
    linked = ["-Wl,--no-as-needed", REAL, f"-Wl,-rpath,{REAL.parent}", "-ldl"]
    return build("fake_nvrtc.cpp", library, f'-DREAL="{REAL}"', f"-DEDITION={edition}", *linked)


@pytest.fixture(scope="module")
def fakes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fakes")
    return {
        "ASSAY_NVRTC": build_nvrtc(folder / "nvrtc.so"),
        "ASSAY_LIBCUDA": build("fake_driver.cpp", folder / "driver.so"),
    }


def check(assay, library, version=13000, **environment):
    """The record, and how many kernels have been compiled so far."""
    environment |= {"ASSAY_NVRTC": library, "FAKE_NVRTC": str(version), "ASSAY_CACHE_DIR": "cache"}
    record = assay.record("check", assay.graph(GRAPH), *EMULATED, **environment)
    return record, len((assay.folder / "compiled").read_text().splitlines())


@pytest.mark.parametrize("version", [12080, 12090, 13000])
def test_the_drivers_cache_does_not_swallow_the_report(assay, fakes, version):
    record, _ = check(assay, fakes["ASSAY_NVRTC"], version)
    assert record["steps"][0]["kernels"][0]["registers"] > 0


def test_the_cache_follows_the_library_and_its_variables(assay):
    library = build_nvrtc(assay.folder / "nvrtc.so")
    assert [check(assay, library)[1] for _ in range(2)] == [1, 1]
    before = os.stat(library)
    build_nvrtc(library, edition=2)
    os.utime(library, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert os.stat(library).st_size == before.st_size
    assert check(assay, library)[1] == 2
    assert check(assay, library, NVRTC_APPEND_FLAGS="--ftz=false")[1] == 3
    assert check(assay, library)[1] == 3


def test_the_builtins_beside_the_library_are_the_ones_used(assay):
    library = assay.folder / REAL.name
    shutil.copy(REAL, library)
    builtins = next(REAL.parent.glob("libnvrtc-builtins.so.*.*"))
    shutil.copy(builtins, assay.folder)
    words = ["check", assay.graph(GRAPH), *EMULATED]
    done = assay(*words, ASSAY_NVRTC=str(library), ASSAY_CACHE_DIR="cache", LD_DEBUG="libs")
    library.unlink()
    started = [line for line in done.stderr.splitlines() if "calling init" in line]
    assert [line.split()[-1] for line in started if builtins.name in line] == [
        str(assay.folder.resolve() / builtins.name)
    ]


@pytest.mark.parametrize(
    ("nvrtc", "driver", "gpu", "needs"),
    [
        (13000, 13000, 80, None),
        (12090, 13000, 80, None),
        (12090, 12020, 86, None),
        (13000, 12080, 80, "machine code that NVRTC 13.0 makes needs a driver for CUDA 13.0"),
        (12080, 12080, 90, None),
        (12090, 12080, 90, "PTX that NVRTC 12.9 makes needs a driver for CUDA 12.9"),
        (12090, 12060, 87, "PTX that NVRTC 12.9"),
    ],
)
def test_the_driver_must_load_what_nvrtc_makes(assay, fakes, nvrtc, driver, gpu, needs):
    machine = fakes | {"FAKE_NVRTC": str(nvrtc), "FAKE_DRIVER": str(driver), "FAKE_GPU": str(gpu)}
    words = ["plan", assay.graph(GRAPH), "--backend", "cuda", "--target", "sm_80"]
    done = assay(*words, status=3 if needs else 0, **machine)
    assert needs is None or needs in done.stdout + done.stderr
    assay(*words, "--on", "emulator", **machine)


@pytest.mark.parametrize(("gpu", "unit"), [("90", "wgmma"), ("100", "mma")])
def test_only_hopper_gets_its_own_instructions(assay, fakes, gpu, unit):
    machine = fakes | {"FAKE_NVRTC": "13000", "FAKE_DRIVER": "13000", "FAKE_GPU": gpu}
    graph = assay.graph("input a: f16[2048, 2048]\ny = matmul(a, a)\noutput y")
    record = assay.record("plan", graph, "--backend", "cuda", "--target", "sm_90", **machine)
    assert record["steps"][0]["rule"].split(".")[2] == unit


def test_auto_passes_over_a_gpu_that_cannot_be_served(assay, fakes):
    machine = fakes | {"FAKE_NVRTC": "13000", "FAKE_GPU": "80"}
    for driver, backend in [("13000", "cuda"), ("12080", "cpu")]:
        record = assay.record("plan", assay.graph(GRAPH), FAKE_DRIVER=driver, **machine)
        assert record["backend"] == backend
