"""What assay or the machine lacks is never held against a kernel."""

import shutil
import subprocess

import pytest
from test_exec import FULL, NVCC
from test_kernels import DOUBLE, RIGHT, kernel

NO_MORE_MEMORY = "struct rlimit none = {4096, 4096}; setrlimit(RLIMIT_DATA, &none);"
HEADERS = "--cflags=-include sys/resource.h -include stdio.h -include signal.h -include dlfcn.h"
LAUNCHER = """#include <cstdint>
__global__ void twice(const float* x, float* y) { y[blockIdx.x] = 2 * x[blockIdx.x]; }
extern "C" void ENTRY(const float* x, float* y, int64_t M, int64_t N) { twice<<<M * N, 1>>>(x, y); }
"""


def lack(assay, *words):
    record = assay.record(*words, status=3)
    assert record["verdict"] == "unsupported" and not record["findings"]
    return record["unsupported"][0]["message"]


def library(assay, body):
    words = kernel(assay, body, "k.cpp")
    flags = HEADERS.removeprefix("--cflags=").split()
    command = ["g++", "-shared", "-fPIC", "-fopenmp", *flags, "k.cpp", "-o", "k.so"]
    subprocess.run(command, cwd=assay.folder, check=True)
    return [*words[:3], "k.so"]


@pytest.mark.parametrize(
    ("body", "saying"),
    [
        (NO_MORE_MEMORY + RIGHT, "out of memory"),
        (NO_MORE_MEMORY + "*(volatile char*)malloc(1 << 24) = 0;", "out of memory"),
        (NO_MORE_MEMORY + "*(volatile char*)new char[1 << 24] = 0;", "out of memory"),
        (NO_MORE_MEMORY + "\n#pragma omp parallel for\n" + RIGHT, "no more threads"),
        ("raise(SIGKILL);", "killed from outside"),
        ('FILE* f = fopen("/dev/full", "w"); fputc(0, f); fflush(f); perror(0); exit(1);', "disk"),
    ],
    ids=["harness", "malloc", "new", "threads", "killed", "disk"],
)
def test_a_shortage_is_unsupported(assay, body, saying):
    assert saying in lack(assay, *library(assay, body))


def test_a_harness_that_does_not_start_is_an_error(assay):
    words = library(assay, RIGHT)
    copy = assay.folder / "installed"
    (copy / "lib/assay/emulator").mkdir(parents=True)
    (copy / "bin").mkdir()
    assay.program = shutil.copy(assay.program, copy / "bin")
    harness = copy / "lib/assay/assay_host_harness"
    for library_file in (assay.build / "lib/assay/emulator").glob("*.so*"):
        (copy / "lib/assay/emulator" / library_file.name).symlink_to(library_file)
    harness.write_text("#!/bin/sh\necho a library is missing\nexit 127\n")
    harness.chmod(0o755)
    assert "a library is missing" in assay(*words, status=2).stderr


@pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="this machine has a driver")
def test_a_host_kernel_that_finds_no_driver(assay):
    probe = 'if (dlopen("libcuda.so.1", RTLD_NOW)) abort();'
    assert "no driver" in lack(assay, *library(assay, probe))
    assay(*library(assay, probe + RIGHT), "--cases", 5)


@FULL
@pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="this machine has a driver")
@pytest.mark.skipif(NVCC is None, reason="needs nvcc")
def test_launches_that_go_to_the_real_runtime(assay):
    (assay.folder / "k.cu").write_text(LAUNCHER)
    for entry in ("launch", "inner"):
        command = [NVCC, "-shared", "-Xcompiler=-fPIC", f"-DENTRY={entry}", "k.cu"]
        subprocess.run([*command, "-o", f"lib{entry}.so"], cwd=assay.folder, check=True)
    words = ["check", assay.graph(DOUBLE), "--kernel"]
    assert "-cudart shared" in lack(assay, *words, "liblaunch.so")
    call = "void inner(const float*, float*, int64_t, int64_t); inner(x, y, M, N);"
    flags = f"--cflags=-Wl,--no-as-needed,-rpath,{assay.folder} -L. -linner"
    assert "no driver" in lack(assay, *kernel(assay, call), flags)
