"""The Python package, installed away from the checkout. Each way builds all of assay again."""

import os
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(os.environ.get("ASSAY_FULL") != "1", reason="./dev test --full")
GRAPH = "dim N = 1..40\ninput x: f32[N]\ny = x / 3\noutput y\n"
JOB = """
import importlib.metadata, numpy, assay
assert "site-packages" in assay.__file__
assert assay.compile("g.assay")(x=numpy.float32([6]))["y"] == 2
assert assay.check("g.assay", lambda x: x / 3) and not assay.check("g.assay", lambda x: x / 4)
assert assay.check("g.assay", backend="cuda").verdict in ("pass", "unsupported")
assert importlib.metadata.entry_points(group="torch_dynamo_backends", name="assay")
"""
KERNEL = """#include <cstdint>
__global__ void k(const float* x, float* y) { y[threadIdx.x] = x[threadIdx.x] / 3; }
extern "C" void launch(const float* x, float* y, int64_t N) { k<<<1, N>>>(x, y); }
"""


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_package_runs_the_main_job(assay, way):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}

    def run(*words):
        subprocess.run(words, cwd=assay.folder, env=environment, check=True)

    run(sys.executable, "-m", "venv", "venv")
    if way == "wheel":
        run(assay.root / "dev", "wheel")
        (wheel,) = (assay.root / "dist").glob("assay_kernels-*manylinux*.whl")
        run("venv/bin/pip", "install", "--quiet", f"{wheel}[cuda]")
        # A compiler, and neither Z3 nor a toolkit.
        (assay.folder / "bin").mkdir()
        for name in ("g++", "gcc", "as", "ld", "gcov"):
            (assay.folder / "bin" / name).symlink_to(shutil.which(name))
        environment |= {"PATH": str(assay.folder / "bin"), "CUDA_HOME": str(assay.folder)}
        (assay.folder / "k.cu").write_text(KERNEL)
        run("venv/bin/assay", "check", assay.graph(GRAPH), "--kernel", "k.cu")
    else:
        run("venv/bin/pip", "install", "--quiet", f"git+{assay.root.as_uri()}")
    (assay.folder / "k.py").write_text("def launch(x):\n    return x / 3\n")
    run("venv/bin/assay", "check", assay.graph(GRAPH), "--kernel", "k.py")
    run("venv/bin/python", "-c", JOB)
