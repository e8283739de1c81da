"""Runs the built program as a user would. ASSAY_BUILD names the build directory."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ASSAY_BUILD", ROOT / "build"))
os.environ.setdefault("ASSAY_CACHE_DIR", str(BUILD / "test-cache"))
# So that `auto` means the same on every machine. `./dev gpu` tests a GPU.
os.environ["ASSAY_LIBCUDA"] = os.environ["ASSAY_LIBAMDHIP"] = "none"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI, a test that is skipped because it "needs" some tool fails."""
    report = yield
    if report.skipped and os.environ.get("ASSAY_REQUIRE_TOOLS") and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if reason.startswith("needs "):
            report.outcome, report.longrepr = "failed", reason
    return report


class Assay:
    root = ROOT
    build = BUILD
    program = BUILD / "bin" / "assay"

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *words, status=0, **environment):
        done = subprocess.run(
            [self.program, *map(str, words)],
            cwd=self.folder,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            check=False,
            timeout=float(os.environ.get("ASSAY_TEST_SECONDS", 1200)),
        )
        assert status in {None, done.returncode}, done.stdout + done.stderr
        return done

    def record(self, *words, **options):
        return json.loads(self(*words, "--json", "-", **options).stdout)

    def graph(self, text):
        (self.folder / "g.assay").write_text(text)
        return "g.assay"

    def inputs(self, **arrays):
        words = []
        for name, array in arrays.items():
            np.save(self.folder / f"{name}.npy", array)
            words += ["--input", f"{name}={name}.npy"]
        return words

    def run(self, graph, *flags, **arrays):
        record = self.record("run", graph, "--output", "out", *flags, *self.inputs(**arrays))
        return {Path(path).stem: np.load(self.folder / path) for path in record["files"]}


@pytest.fixture
def assay(tmp_path):
    return Assay(tmp_path)
