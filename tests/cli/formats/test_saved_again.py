"""A program keeps the weights that its files held when it was compiled."""

import assay as package
import numpy as np
import onnx
import pytest
import safetensors.numpy
from models import saved

ONES = np.ones(4096, "f")


def save_again(folder):
    """In place, as `open(path, "wb")` does: first with other values, and then shorter."""
    for length in (None, 8):
        for path in folder.iterdir():
            path.write_bytes(bytes(length or path.stat().st_size))
        yield


def test_safetensors(tmp_path):
    (tmp_path / "w.safetensors").write_bytes(safetensors.numpy.save({"w": 2 * ONES}))
    graph = "input x: f32[4096]\ninput w: f32[4096]\ny = x * w\noutput y"
    program = package.compile(graph, weights=tmp_path / "w.safetensors")
    for _ in save_again(tmp_path):
        assert np.array_equal(program(ONES)["y"], 2 * ONES)


@pytest.mark.parametrize("external", [False, True])
def test_a_model(assay, external):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]> m (float[4096] x) => (float[4096] y) '
        "{ y = Mul(x, w) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(2 * ONES, "w"))
    path = assay.folder / saved(assay, model, save_as_external_data=external)
    assert len(list(assay.folder.iterdir())) == 1 + external
    program = package.compile(path)
    for _ in save_again(assay.folder):
        assert np.array_equal(program(ONES)["y"], 2 * ONES)
