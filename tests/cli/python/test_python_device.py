"""PyTorch and Triton under `assay exec`."""

import ast
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

SUITE = Path(__file__).parents[1] / "programs" / "gpu_suite.py"


def test_a_suite_that_was_written_for_a_gpu(assay):
    has_nvcc = any(
        each["name"] == "nvcc" and each["found"] for each in assay.record("backends")["tools"]
    )
    (assay.folder / "test_suite.py").write_text(SUITE.read_text())
    done = assay(
        *(
            "exec",
            "--json",
            "record.json",
            "--",
            sys.executable,
            "-m",
            "pytest",
            "--junitxml=r.xml",
        ),
        status=1,
        HAS_NVCC="1" * has_nvcc,
        PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        TORCH_EXTENSIONS_DIR=str(Path(os.environ["ASSAY_CACHE_DIR"]).resolve() / "extensions"),
    )
    tree, lines = ast.parse(SUITE.read_text()), SUITE.read_text().splitlines()
    wanted = {
        each.name: ast.get_docstring(each)
        for each in tree.body
        if isinstance(each, ast.FunctionDef)
    }
    cases = list(ElementTree.parse(assay.folder / "r.xml").iter("testcase"))
    assert len(cases) >= sum(name.startswith("test_") for name in wanted)
    for case in cases:
        name, told = case.get("name").partition("[")[0], " ".join(case.itertext())
        if "needs nvcc" in told:
            continue
        if wanted[name] is None:
            assert len(case) == 0, done.stdout
            continue
        assert wanted[name] in told, done.stdout
        assert case[0].tag == ("skipped" if wanted[name] == "unsupported" else "failure")
        if case[0].tag == "failure" and "with the host" not in told:
            places = re.findall(r"test_suite.py:(\d+)", told)
            assert any(lines[int(each) - 1].endswith("# here") for each in places), told
            assert "called from test_suite.py:" in told
    record = json.loads((assay.folder / "record.json").read_text())
    assert {each["kind"] for each in record["findings"]} == {
        "out_of_bounds",
        "race",
        "uninitialized_read",
    }
    assert any("its operators ran on the host" in each for each in record["non_claims"])
    if not has_nvcc:
        pytest.skip("needs nvcc")


def test_the_installations_sitecustomize_still_runs(assay):
    (assay.folder / "sitecustomize.py").write_text("print('ours')")
    assert (
        assay("exec", "--", sys.executable, "-c", "", PYTHONPATH=str(assay.folder)).stdout
        == "ours\n"
    )


def test_an_interrupted_run_is_no_pass(assay):
    command = [assay.program, "exec", "--", sys.executable, "-uc", "print(); input()"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        process.stdout.readline()
        process.terminate()
        assert b"inconclusive" in process.stderr.read()
    assert process.returncode != 0
