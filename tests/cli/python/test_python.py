"""The Python package, on NumPy: programs, captured graphs, and checks of callables."""

import json
import os
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

import assay
import ml_dtypes
import numpy as np
import onnx
import pytest
from assay import ops
from models import encoded, encoder
from records import SCHEMA

EXAMPLES = Path(__file__).parents[3] / "examples"
SOFTMAX = "dim M = 1..20\ndim N = 1..70\ninput x: f32[M, N]\ny = softmax(x)\noutput y\n"
X = np.random.default_rng(0).normal(size=(3, 5)).astype(np.float32)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(assay.__file__).parents[1]))


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


class Foreign:
    """An array that is known only by DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_a_program_takes_arrays_of_any_kind():
    program = assay.compile(SOFTMAX, backend="cpu")
    for given in [X, np.asfortranarray(X), X.astype(">f4"), X.tolist(), Foreign(X)]:
        np.testing.assert_allclose(program(x=given)["y"], softmax(X), rtol=1e-6)
    SCHEMA.validate(program.evidence.record)
    assert "<iframe" in program._repr_html_() and "<script" not in program._repr_html_()
    with pytest.raises(assay.Error, match="is f32, but its array holds f64"):
        program(X.astype(np.float64))
    with pytest.raises(TypeError, match="lacks"):
        program()


def test_bound_arrays_are_not_copied():
    weight = np.ones(2, ml_dtypes.bfloat16)
    text = "input w: bf16[2]\ninput n: i32[]\ny = w * n\noutput y\n"
    program = assay.compile(text, backend="scalar", weights={"w": weight})
    weight[0] = 2
    y = program(n=3)["y"]
    assert y.dtype == weight.dtype and y.tolist() == [6, 3] and not y.flags.owndata


def test_other_threads_run_during_a_call():
    program = assay.compile(
        "input x: f32[200000]\ny = erf(x)\noutput y\n", backend="scalar", threads=1
    )
    worker = threading.Thread(target=program, args=[np.linspace(0, 1, 200000, dtype=np.float32)])
    # Nothing then takes the GIL from the worker, so it is seen inside only if it let go.
    before = sys.getswitchinterval()
    sys.setswitchinterval(100)
    try:
        worker.start()
        places = set()
        while worker.is_alive():
            frame = sys._current_frames().get(worker.ident)
            places.add(frame and frame.f_code.co_qualname)
            time.sleep(0)
    finally:
        sys.setswitchinterval(before)
    assert "Compiled.run" in places


def test_mistakes_are_ordinary_exceptions():
    with pytest.raises(FileNotFoundError):
        assay.compile("missing.assay")
    with pytest.raises(assay.Error, match="graph:2:5: .*softmx"):
        assay.check("input x: f32[2]\ny = softmx(x)\noutput y\n")
    with pytest.raises(assay.Error, match="do not broadcast"):
        assay.trace(lambda x: ops.exp(x) + x.T, [X])
    with pytest.raises(assay.CheckError) as raised:
        assay.compile("input k: bool[2]\ny = nonzero(k)\noutput y\n", fallback=False)
    assert raised.value.result.unsupported[0].op == "nonzero"


def test_a_model_takes_any_sizes_in_its_ranges():
    onnx.save(encoder(), "m.onnx")
    program = assay.compile("m.onnx", backend="scalar")
    for ids in [np.array([[1]]), np.arange(64).reshape(2, 32) % 20]:
        np.testing.assert_allclose(program(ids)["y"], encoded(ids), rtol=1e-6)
    with pytest.raises(assay.Error, match="cannot take another"):
        program(ids=ids, table=np.zeros((20, 8), np.float32))


def test_a_captured_function_has_derivatives():
    w = X.T.copy()

    def layer(x, t):
        y = ops.tanh(x @ w)[:, 1:] / x.shape[0]
        return {"x": assay.vjp(y, ops.ones_like(y), x), "tangent": assay.jvp(y, t, x)}

    program = assay.compile(layer, backend="scalar")
    for x in [X, X[:2]]:
        got, slope = program(x, t=2 * x), (1 - np.tanh(x @ w)[:, 1:] ** 2) / len(x)
        np.testing.assert_allclose(got["x"], slope @ w.T[1:], rtol=1e-3, atol=1e-6)
        np.testing.assert_allclose(got["tangent"], slope * (2 * x @ w)[:, 1:], rtol=1e-3, atol=1e-6)
    graph = assay.trace(layer, ["f32[M, 5]"] * 2, dims={"M": (1, 9)})
    assert graph.text.startswith("dim M = 1..9")
    np.testing.assert_array_equal(assay.compile(graph, backend="scalar")(x, 2 * x)["x"], got["x"])


def test_a_right_callable_passes_and_a_wrong_one_is_shrunk_and_replayed():
    result = assay.testing.assert_correct(SOFTMAX, softmax)
    SCHEMA.validate(result.record)
    assert result.record.executed_on == "host" and result.record.cases > 100

    def stops_early(x):
        return softmax(x) * (np.arange(x.shape[1]) < 32)

    with pytest.raises(AssertionError, match=r"(?s)y\[0, 32\] is 0.*M=1, N=33"):
        assay.testing.assert_correct(SOFTMAX, stops_early)
    (case,) = Path("assay-out").iterdir()
    assert assay.replay(case, stops_early).findings[0].kind == "mismatch"
    assert assay.replay(case, softmax)


def overwrites(x):
    x -= x.max(-1, keepdims=True)
    return softmax(x)


def remembers(x, seen={}):  # noqa: B006
    return seen.setdefault(x.shape, softmax(x))


def dies(x):
    os.kill(os.getpid(), 11)


@pytest.mark.parametrize(
    ("kernel", "kind", "words"),
    [
        (lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True), "mismatch", "nan"),
        (lambda x: softmax(x.astype(np.float64)), "mismatch", "y is f64[1, 1], and not f32[1, 1]"),
        (lambda x: softmax(x) + 0 * x[0, 1], "crash", "IndexError"),
        (lambda x: np.ones_like(x)[:0].sum() or None, "unwritten_output", "returns nothing"),
        (overwrites, "input_modified", "x"),
        (remembers, "mismatch", ""),
        (dies, "crash", "Segmentation fault"),
    ],
)
def test_a_callables_faults_are_findings(kernel, kind, words):
    finding = assay.check(SOFTMAX, kernel, arrays="numpy").findings[0]
    assert finding.kind == kind and words in finding.message


def test_a_traced_spec_may_hold_weights_that_the_kernel_holds_too():
    def check(kernel):
        spec = lambda x: ops.relu(x) @ X  # noqa: E731
        return assay.check(spec, kernel, inputs=["f32[M, 3]"], dims={"M": (1, 9)}, cases=40)

    assert check(lambda x: np.maximum(x, 0) @ X)
    assert check(lambda x: np.abs(x) @ X).verdict == "fail"


def test_a_python_file_is_a_kernel_for_the_command_and_the_gate(monkeypatch):
    from assay import _command

    Path("g.assay").write_text(
        "dim N = 1..9\ninput x: i32[N] strides [-2]\ny = -x\noutput y into x\n"
    )
    Path("k.py").write_text("def launch(x):\n    x *= -1\ndef wrong(x):\n    x[1:] *= -1\n")
    Path("assay.toml").write_text('[[lowering]]\nid="a"\nspec="g.assay"\nkernel="k.py"\n')
    assert _command.run(["gate", "assay.toml"])
    assert assay.check("g.assay", "k.py", entry="wrong").verdict == "fail"
    with pytest.raises(assay.Error, match="k.py does not load: it has no function 'absent'"):
        assay.check("g.assay", "k.py", entry="absent")


def test_the_server_answers_with_its_evidence():
    Path("g.assay").write_text(SOFTMAX)
    command = [sys.executable, EXAMPLES / "models" / "serve.py", "g.assay", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def ask(path, body=None):
                data = body and json.dumps(body).encode()
                headers = {"Content-Type": "application/json"}
                return json.load(opener.open(urllib.request.Request(address + path, data, headers)))

            answer = ask("/run", {"x": [[1, 1]]})
            assert answer["outputs"] == {"y": [[0.5, 0.5]]}
            assert answer["evidence"] == ask("/evidence")["seal"]["hash"]
            with pytest.raises(urllib.error.HTTPError, match="400"):
                ask("/run", {"x": [1]})
        finally:
            server.kill()


def test_a_range_of_sizes_is_refused_where_it_would_be_ignored():
    graph = "dim N = 1..8\ninput x: f32[N]\ny = x + 1\noutput y\n"
    for use in (assay.compile, assay.check):
        with pytest.raises(assay.Error, match="only a function takes a range"):
            use(graph, dims={"N": (1, 100)})


@pytest.mark.parametrize("freeze", [False, True])
def test_one_program_follows_its_sizes_up_and_down(freeze):
    text = """dim M = 0..300
dim N = 1..200
input x: f32[M, 48]
input w: f32[48, 40]
input v: f32[N, 40]
input fixed: f32[7]
y = softmax(matmul(tanh(matmul(x, w * 2)), transpose(v)))
z = slice(v, start=-1, axis=0) + sum(cumsum(exp(fixed), axis=0))
output y
output z
"""
    random = np.random.default_rng(0)
    w, fixed = random.normal(size=(48, 40)).astype("f"), np.zeros(7, "f")
    program = assay.compile(text, backend="cpu", weights={"w": w}, freeze=freeze, cases=6)
    for rows, columns in [(1, 1), (300, 9), (0, 200), (5, 3), (290, 200), (1, 1)]:
        x, v = (random.normal(size=shape).astype("f") for shape in [(rows, 48), (columns, 40)])
        got, weights = program(x=x, v=v, fixed=fixed), np.exp(np.tanh(x @ (w * 2)) @ v.T)
        np.testing.assert_allclose(got["y"], weights / weights.sum(1, keepdims=True), atol=1e-4)
        np.testing.assert_allclose(got["z"], v[-1:] + 28)
