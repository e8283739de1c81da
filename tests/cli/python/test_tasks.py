"""KernelBench's form: a task with `Model`, and a solution with `ModelNew`."""

import sys

import pytest
from test_exec import FULL

TASK = """import torch
rows, columns = 4, 128
class Model(torch.nn.Module):
    def __init__(self, columns):
        super().__init__()
        self.bias = torch.nn.Parameter(torch.randn(columns))
    def forward(self, x):
        return torch.relu(x + self.bias)
def get_inputs(): return [torch.randn(rows, columns)]
def get_init_inputs(): return [columns]
"""
SOLUTION = """import torch, triton, triton.language as tl
@triton.jit
def fused(x, bias, y, COLUMNS: tl.constexpr):
    row, column = tl.program_id(0), tl.arange(0, 128)
    at, inside = row * COLUMNS + column, column < COLUMNS
    total = tl.load(x + at, inside) + tl.load(bias + column, inside)
    tl.store(y + at, {value}, inside)
class ModelNew(torch.nn.Module):
    def __init__(self, columns):
        super().__init__()
        self.offset = torch.nn.Parameter(torch.zeros(columns))
    def forward(self, x):
        y = torch.empty_like(x)
        fused[(len(x),)](x, self.offset, y, {columns})
        return y
"""
IDLE = SOLUTION[: SOLUTION.index("        y = ")] + "        return torch.relu(x + self.offset)\n"


def solution(value="tl.maximum(total, 0)", columns="x.shape[1]"):
    return SOLUTION.format(value=value, columns=columns)


@pytest.fixture(autouse=True)
def in_this_python(assay, monkeypatch):
    monkeypatch.setenv("ASSAY_PYTHON", sys.executable)
    monkeypatch.setenv("PYTHONPATH", str(assay.build / "python"))


@pytest.fixture
def check(assay):
    def check(text, *flags, status=0):
        (assay.folder / "task.py").write_text(TASK)
        (assay.folder / "solution.py").write_text(text)
        words = ("check", "task.py", "--kernel", "solution.py", "--cases", 4, *flags)
        return assay.record(*words, status=status)

    return check


def test_a_solution_may_hard_code_the_tasks_sizes(assay, check):
    check(solution(columns=128))
    (found,) = check(solution(columns=128), "--dim", "columns=100", status=1)["findings"]
    assert found["kind"] == "out_of_bounds" and "solution.py:6" in found["message"]
    assay("replay", found["counterexample"], status=1)
    (assay.folder / "solution.py").write_text(solution())
    assay("replay", found["counterexample"])


@FULL
def test_sizes_too_large_to_run_are_sampled(check):
    large = ("--dim", f"rows={1 << 21}")
    assert any("sampl" in each for each in check(solution(), *large)["non_claims"])
    wrong = solution("tl.where(row < tl.num_programs(0) - 1, tl.maximum(total, 0), 7)")
    assert check(wrong, *large, status=1)["findings"][0]["kind"] == "mismatch"


def test_a_sample_hides_no_short_grid_and_no_stale_result(check):
    large = ("--dim", f"rows={1 << 17}")
    short = solution().replace("(len(x),)", "(len(x) - 1,)")
    assert check(short, *large, status=1)["findings"][0]["kind"] == "unwritten_output"
    stale = solution().replace("return y", "return vars(self).setdefault('first', y)")
    assert "second call" in check(stale, *large, status=1)["findings"][0]["message"]


def test_a_solution_may_keep_state_and_use_the_tasks_names(assay, check):
    keeping = "        self.total = torch.zeros(rows, 1)\n    def forward(self, x):\n"
    keeping += "        x = x + self.total.to(x.device)\n        self.total += 1\n"
    record = check(solution().replace("    def forward(self, x):\n", keeping))
    assert any("with state" in each for each in record["non_claims"])


def test_a_solution_without_a_kernel_is_no_pass(check):
    record = check(IDLE, status=None)
    assert record["verdict"] == "inconclusive" and "no kernel of its own" in str(record)


def test_a_gate_takes_a_folder_of_them(assay):
    folder = assay.folder / "tasks" / "relu"
    folder.mkdir(parents=True)
    for name, text in {
        "task": TASK,
        "solution": solution(),
        "solution_2": solution("total"),
    }.items():
        (folder / f"{name}.py").write_text(text)
    (assay.folder / "gate.toml").write_text(
        '[[lowering]]\nid = "kb"\nfolder = "tasks"\ncases = 3\n'
    )
    told = assay("gate", "gate.toml", status=1).stdout
    assert "1 of 2 items failed: kb/relu/solution_2; 1 of 2 items passed" in told


def test_what_is_no_task(assay):
    (assay.folder / "task.py").write_text(TASK.replace("get_inputs", "inputs"))
    (assay.folder / "solution.py").write_text(IDLE)
    assert "get_inputs" in assay("check", "task.py", "--kernel", "solution.py", status=2).stderr
