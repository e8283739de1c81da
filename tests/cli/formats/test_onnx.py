"""ONNX models: their dims, weights and files, what cannot be translated, and ONNX's node tests."""

import os

import numpy as np
import onnx
import onnx_nodes
import pytest
from models import encoded, encoder, saved
from onnx import numpy_helper
from records import SCHEMA

FULL = os.environ.get("ASSAY_FULL") == "1"
IDS = np.array([[3, -1, 0], [19, 7, 7]])


def with_external_data(assay, location="weights.bin"):
    saved(assay, encoder(), save_as_external_data=True, location="weights.bin", size_threshold=0)
    model = onnx.load(assay.folder / "m.onnx", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    (assay.folder / "m.onnx").write_bytes(model.SerializeToString())
    return "m.onnx"


def test_a_model_runs_on_a_tensor_proto_and_its_evidence_covers_its_files(assay):
    (assay.folder / "ids.pb").write_bytes(numpy_helper.from_array(IDS).SerializeToString())
    model = with_external_data(assay)
    assay("run", model, "--input", "ids=ids.pb", "--output", ".", "--json", "e.json")
    np.testing.assert_allclose(np.load(assay.folder / "y.npy"), encoded(IDS), rtol=1e-5)
    assay("verify", "e.json")
    with open(assay.folder / "weights.bin", "r+b") as weights:
        weights.write(b"\1\1")
    assert "weights.bin: changed" in assay("verify", "e.json", status=1).stdout


def test_free_dims_reach_as_far_as_the_shapes_agree(assay):
    model = saved(assay, encoder())
    assay("export", model, "--output", "m.assay")
    text = (assay.folder / "m.assay").read_text()
    assert "dim length = 1..32\n" in text and "[batch, length] in (-20)..19\n" in text
    record = assay.record("check", model, "--backend", "scalar", "--cases", "6")
    assert record["verdict"] == "pass"
    assert (
        assay.record("plan", "m.assay", "--backend", "scalar")["graph"]["hash"]
        == record["graph"]["hash"]
    )
    assert "(Add)" in assay("plan", model, "--dim", "length=33", status=2).stderr


def test_a_shape_that_is_an_input_must_be_given(assay):
    model = saved(
        assay, "(float[6] x, int64[2] shape) => (float[?, ?] y) { y = Reshape(x, shape) }"
    )
    entry = assay.record("plan", model, status=3)["unsupported"][0]
    assert entry["op"] == "Reshape" and "'shape'" in entry["message"]
    x = np.arange(6, dtype=np.float32)
    assert assay.run(model, "--backend", "scalar", x=x, shape=np.array([-1, 2]))["y"].shape == (
        3,
        2,
    )


def test_the_logarithm_of_a_sum_of_exponentials_neither_overflows_nor_cancels(assay):
    model = saved(
        assay,
        """(float[5, 2] x) => (float[5] y, float[5, 2] z) <int64[1] axes = {1}> {
            powers = Exp(x)
            total = ReduceSum<keepdims = 0>(powers, axes)
            y = Log(total)
            z = LogSoftmax(x)
        }""",
    )
    x = np.float32([[0, -30], [500, 500], [-np.inf, -np.inf], [np.inf, 1], [-np.inf, 2]])
    got = assay.run(model, "--backend", "cpu", x=x)
    np.testing.assert_allclose(got["y"], np.logaddexp(*x.T), rtol=1e-6)
    np.testing.assert_allclose(got["z"][[0, 4]], [[-np.exp(-30), -30], [-np.inf, 0]], rtol=1e-6)


def test_each_operator_that_assay_lacks_is_named(assay):
    model = saved(assay, "(float[2, 2] x) => (float y) { a = Det(x)  b = Unique(a)  y = Det(b) }")
    record = assay.record("check", model, status=3)
    SCHEMA.validate(record)
    assert [(each["op"], each["reason"]) for each in record["unsupported"]] == [
        ("Det", "no_kernel"),
        ("Unique", "no_kernel"),
    ]
    model = saved(assay, "(float[2] x) => (float[2] y) { y = Relu<leak = 0.5>(x) }")
    assert "'leak'" in assay("check", model, status=3).stdout


def test_a_models_names_stay_text(assay):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]> m (float[1] x) => (float[1] y, float[1] z) '
        "{ y = Neg(x)  z = Abs(x) }"
    )
    graph = model.graph
    graph.input[0].name = graph.node[0].input[0] = graph.node[1].input[0] = "input.1"
    graph.output[0].name = graph.node[0].output[0] = "../y"
    graph.output[1].name = graph.node[1].output[0] = "out.1"
    graph.node[0].name = "a\noutput x"
    got = assay.run(saved(assay, model), "--backend", "scalar", **{"input.1": np.float32([-2])})
    assert got == {"___y": 2, "out.1": 2}


@pytest.mark.parametrize("location", ["../outside.bin", "ABSOLUTE", "link.bin", ""])
def test_external_data_stays_in_the_models_folder(assay, location):
    outside = assay.folder / "outside.bin"
    assay.folder /= "model"
    assay.folder.mkdir()
    model = with_external_data(assay, location.replace("ABSOLUTE", str(outside)))
    outside.write_bytes((assay.folder / "weights.bin").read_bytes())
    (assay.folder / "link.bin").symlink_to(outside)
    assert "is not in the model's folder" in assay("plan", model, status=2).stderr


def test_a_download_caches_links_are_followed(assay):
    with_external_data(assay)
    (assay.folder / "snapshot").mkdir()
    for name in ["m.onnx", "weights.bin"]:
        (assay.folder / "snapshot" / name).symlink_to(f"../{name}")
    assay("plan", "snapshot/m.onnx", "--backend", "scalar")


def test_a_damaged_model_is_an_error_that_says_where(assay):
    def error(model):
        return assay("plan", saved(assay, model), status=2).stderr

    model = encoder()
    model.graph.initializer[0].dims[0] = 21
    assert "the tensor 'table': f32[21, 8] takes 672 bytes, but there are 640" in error(model)
    assert "node 0 (Neg): nothing before it makes 'w'" in error(
        "(float x) => (float y) { y = Neg(w) }"
    )
    assert "declared as i32" in error("(float x) => (int32 y) { y = Neg(x) }")
    assert "differ in type" in error("(float x, double w) => (float y) { y = Add(x, w) }")
    whole = encoder().SerializeToString()
    (assay.folder / "m.onnx").write_bytes(whole[: len(whole) // 2])
    assert "m.onnx: it is truncated" in assay("plan", "m.onnx", status=2).stderr
    with_external_data(assay)
    os.truncate(assay.folder / "weights.bin", 100)
    assert "weights.bin is truncated" in assay("plan", "m.onnx", status=2).stderr


@pytest.fixture(scope="module")
def node_cases():
    return onnx_nodes.all_cases()


@pytest.mark.parametrize("backend", ["scalar", "cpu"] if FULL else ["scalar"])
def test_onnxs_node_tests(node_cases, backend):
    counts, wrong = onnx_nodes.sweep(node_cases, backend)
    assert wrong == {}
    assert counts["pass"] >= 0.85 * counts.total() > 1500


def test_a_wrong_answer_fails_a_node_test(node_cases, tmp_path):
    case = next(case for case in node_cases if case.name == "test_neg")
    case.model.graph.node[0].op_type = "Abs"
    assert "Mismatched" in onnx_nodes.outcome(case, "scalar", tmp_path)
    case.model.graph.node[0].op_type = "Neg"
