"""Cases keep what a graph promises of its inputs, as they are generated and as they shrink."""

import sys

import numpy as np
import pytest
from assay import Error, check, compile
from test_exec import FULL


def checked(declarations, kernel, body="y = x + 1", **options):
    return check(f"{declarations}\n{body}\noutput y", kernel, arrays="numpy", **options)


def rows(x):
    return x.reshape(-1, x.shape[-1]) if x.size else []


def is_distinct(x):
    return len(np.unique(x)) == x.size


PROMISES = {
    "i32[M, N] in 0..40 distinct": lambda x: all(map(is_distinct, rows(x))),
    "i32[M, N] in 0..400 distinct everywhere": is_distinct,
    "f16[M, N] in 1..2 distinct sorted": lambda x: (np.diff(x) > 0).all() and (x <= 2).all(),
    "i64[M, N] in 0..N-1 with -1 distinct": lambda x: all(is_distinct(r[r >= 0]) for r in rows(x)),
    "i8[M, N] sorted": lambda x: (np.diff(x.astype(int)) >= 0).all(),
    "i32[N + 1] in 0..M offsets": lambda x: x[0] == 0 and (np.diff(x) >= 0).all(),
    "i32[M + 1] in 0..N offsets distinct": lambda x: x[0] == 0 and (np.diff(x) > 0).all(),
    "f32[N, N] symmetric dominant": lambda x: (
        (x == x.T).all() and (2 * x.diagonal() > abs(x).sum(1)).all()
    ),
}
DIMS = "dim M = 1..6\ndim N = 1..50\n"


@pytest.mark.parametrize(
    "declaration",
    [pytest.param(each, marks=[FULL] * (at not in (2, 5, 7))) for at, each in enumerate(PROMISES)],
)
def test_every_case_keeps_the_promise(declaration, tmp_path):
    def kernel(x, longest=99):
        assert PROMISES[declaration](x), x
        return x + x.dtype.type(1 if x.shape[-1] <= longest else 2)

    assert checked(f"{DIMS}input x: {declaration}", kernel).verdict == "pass"
    # A shrunk case that broke the promise would end as a crash, and not get this far.
    result = checked(f"{DIMS}input x: {declaration}", lambda x: kernel(x, 3), output=tmp_path)
    (saved,) = tmp_path.rglob("x.npy")
    assert result.findings[0].kind == "mismatch" and np.load(saved).shape[-1] == 4
    assert PROMISES[declaration](np.load(saved))


@pytest.mark.parametrize(
    ("declaration", "values", "cause"),
    [
        ("i32[3] distinct", [1, 2, 1], "holds 1 twice"),
        ("i32[3] sorted", [1, 3, 2], "falls from 3 to 2"),
        ("i32[3] in 0..5 offsets", [0, 2, 4], "from 0 to 4, and not from 0 to 5"),
        ("i32[3] in 0..5 with -100", [0, -100, -1], "outside the declared"),
        ("f32[2, 2] symmetric", [[1, 2], [3, 4]], "differ"),
        ("f32[2, 2] dominant", [[3, 2], [2, 2]], r"\[1, 1\] does not exceed"),
    ],
)
def test_a_given_tensor_must_keep_it(declaration, values, cause):
    with pytest.raises(Error, match=cause):
        compile(f"input x: {declaration}\ny = x + 1\noutput y")(values)


@pytest.mark.parametrize(
    ("declarations", "cause"),
    [
        ("input x: i32[9] in 0..3 distinct", "fewer than 9 distinct values"),
        ("input x: i32[9] offsets", "integers with a range"),
        ("input x: f32[] sorted", "a scalar cannot be sorted"),
        ("input x: f32[2, 3] symmetric", "only a square matrix"),
        ("input x: u8[2] with -1", "does not fit in u8"),
        ("dim N = []\ninput x: f32[N]", "one or more sizes"),
        ("input x: f32[2]\ngarbage x where x > 0", "depends on 'x' itself"),
        ("input x: f32[2]\ngarbage x where arange(3) > 0", "do not broadcast"),
        (
            "input x: f32[2]\ngarbage x where arange(2) > 0",
            "in the graph itself, garbage changes 'y'",
        ),
    ],
)
def test_mistakes_are_named(declarations, cause):
    with pytest.raises(Error, match=cause):
        checked(declarations, lambda x: x + 1)


def test_each_size_of_a_set_is_tried_and_no_other():
    declarations = "dim N = [3, 64, 80, 1000]\ninput x: f32[N]"
    assert checked(declarations, lambda x: x + (len(x) in (3, 64, 80, 1000))).verdict == "pass"
    assert checked(declarations, lambda x: x + (len(x) != 80)).findings[0].dims == {"N": 80}
    with pytest.raises(Error, match=r"N=65 is outside its range \[3, 64, 80, 1000\]"):
        compile(f"{declarations}\noutput x")(np.zeros(65, np.float32))


def test_a_sentinel_is_tried():
    declarations, body = "input x: i64[8] in 0..9 with -100", "y = maximum(x, 0)"
    assert checked(declarations, lambda x: np.where(x == -100, 0, x), body).verdict == "pass"
    assert checked(declarations, lambda x: x, body).verdict == "fail"


def test_garbage_must_not_reach_an_output():
    declarations = (
        "dim N = 1..40\ninput x: f32[N]\ninput n: i32[] in 0..N\ngarbage x where arange(N) >= n"
    )
    body = "y = sum(where(arange(N) < n, x, 0))"
    assert checked(declarations, lambda x, n: x[:n].sum(), body).verdict == "pass"
    result = checked(declarations, lambda x, n: (x * (np.arange(len(x)) < n)).sum(), body)
    assert "y is nan" in result.findings[0].message and result.findings[0].dims == {"N": 1}


@pytest.mark.parametrize(
    ("kind", "name", "fill", "whole"),
    [("f32", "max", "-inf", np.fmax), ("i32", "min", "100", np.minimum)],
)
def test_garbage_that_an_extremum_would_drop(kind, name, fill, whole):
    declarations = f"dim N = 1..40\ninput x: {kind}[N] in -9..9\ninput n: i32[] in 1..N\n"
    declarations += "garbage x where arange(N) >= n"
    body = f"y = {name}(where(arange(N) < n, x, {fill}))"
    assert checked(declarations, lambda x, n: whole.reduce(x[:n]), body).verdict == "pass"
    assert checked(declarations, lambda x, n: whole.reduce(x), body).verdict == "fail"


@pytest.mark.parametrize(
    "is_handled",
    [
        lambda x: x.strides[0] >= x.strides[1],
        lambda x: 0 not in x.strides,
        lambda x: 4 in x.strides,
        lambda x: x.strides[1] != 4 or x.strides[0] <= 4 * x.shape[1],
    ],
    ids=["transposed", "broadcast", "stepped", "sliced"],
)
def test_any_strides(is_handled, tmp_path):
    declarations = "dim M = 2..9\ndim N = 2..9\ninput x: f32[M, N]"
    assert checked(declarations, lambda x: x + is_handled(x)).verdict == "pass"
    result = checked(f"{declarations} strides any", lambda x: x + is_handled(x), output=tmp_path)
    assert any("as `strides any` allows" in line for line in result.findings[0].details)


def test_any_strides_are_replayed_and_are_for_python(assay):
    graph = assay.graph("dim N = 2..9\ninput x: f32[N, N] strides any\ny = -x\noutput y")
    (assay.folder / "right.py").write_text("import numpy\ndef launch(x): return -x")
    (assay.folder / "k.py").write_text(
        "import numpy\ndef launch(x):\n    x = numpy.asarray(x)\n"
        "    return -x.ravel('K').reshape(x.shape)"
    )
    (assay.folder / "k.c").write_text("void launch(const float* x, float* y, long N) {}")
    python = {"ASSAY_PYTHON": sys.executable, "PYTHONPATH": str(assay.build / "python")}
    assay("check", graph, "--kernel", "right.py", **python)
    (finding,) = assay.record("check", graph, "--kernel", "k.py", status=1, **python)["findings"]
    assay("replay", finding["counterexample"], status=1, **python)
    assert "only a Python kernel" in assay("check", graph, "--kernel", "k.c", status=2).stderr
