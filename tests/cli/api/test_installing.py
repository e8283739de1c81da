"""The Python package, installed away from the checkout. Each way builds all of assay again."""

import os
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


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_package_runs_the_main_job(assay, way):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}

    def run(*words):
        subprocess.run(words, cwd=assay.folder, env=environment, check=True)

    run(sys.executable, "-m", "venv", "venv")
    if way == "wheel":
        run("venv/bin/pip", "wheel", "--quiet", "--no-deps", assay.root)
    wheels = assay.folder.glob("assay_kernels-*.whl")
    run("venv/bin/pip", "install", "--quiet", next(wheels, f"git+{assay.root.as_uri()}"))
    (assay.folder / "k.py").write_text("def launch(x):\n    return x / 3\n")
    run("venv/bin/assay", "check", assay.graph(GRAPH), "--kernel", "k.py")
    run("venv/bin/python", "-c", JOB)
