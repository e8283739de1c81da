"""Every translated ATen operator beside eager PyTorch, on PyTorch's own OpInfo samples."""

import os
import re

import pytest

if os.environ.get("ASSAY_FULL") != "1":
    pytest.skip("./dev test --full", allow_module_level=True)

import aten_samples
from assay import ops
from assay._aten_operators import OPERATORS
from aten_samples import op_db

pytestmark = pytest.mark.filterwarnings("ignore")

TRANSLATED = [op for op in op_db if aten_samples.is_translated(op)]

WITHOUT_SAMPLES = {
    "reshape": "PyTorch makes a view or a copy of it before assay sees it",
    "lift_fresh_copy": "it needs a tensor that the function makes from a list",
    "sym_numel": "it needs a size that varies, as in test_pytorch_meaning.py",
    "sym_size": "it needs a size that varies, as in test_pytorch_meaning.py",
}

# The forms that assay does not take. Any other refusal fails the test.
REFUSALS = [
    r"axis -?\d+ is out of range for shape \[\]",
    r"concat: axis 1 is out of range for shape \[0\]",
    "is not defined for (complex numbers|c64|c128)",
    "needs a float, but got (c64|c128)",
    "would lose the imaginary part",
    "assay has no type like",
    "needs (numbers|a number), but got bool",
    "assay does not take",
    "is negative; slice removes elements",
    "must have as many axes as",
    "there is no argument 'decimals'",
    "the axis is empty",
]


@pytest.fixture(scope="module")
def calls():
    return aten_samples.sweep_calls(TRANSLATED, "scalar")


@pytest.fixture(scope="module")
def functions():
    return aten_samples.sweep_functions(op_db, "scalar")


def test_every_call_agrees_or_is_refused(calls):
    assert not calls.wrong
    assert not [each for each in calls.refused if not re.search("|".join(REFUSALS), each[1])]


def test_a_sample_of_every_function_agrees_or_is_refused(functions):
    assert not functions.wrong


def test_every_operator_has_samples_or_a_reason(calls, functions):
    assert OPERATORS.keys() - calls.reached - functions.reached == WITHOUT_SAMPLES.keys()


def test_some_calls_agree_on_the_cpu_backend():
    found = aten_samples.sweep_calls(TRANSLATED, "cpu", share=0.004)
    assert not found.wrong and len(found.reached) > 20


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("argmax", lambda x, dim=None, keepdim=False: ops.argmin(x, dim, keepdim)),
        ("tanh", lambda x: ops.tanh(x) * 1.0001),
        ("tril", lambda x, diagonal=0: ops.tril(x)),
    ],
)
def test_a_wrong_translation_is_found(monkeypatch, name, wrong):
    monkeypatch.setitem(OPERATORS, name, wrong)
    assert aten_samples.sweep_calls([op for op in op_db if op.name == name], "scalar").wrong
