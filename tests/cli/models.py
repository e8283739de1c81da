"""Small ONNX and StableHLO models for the tests."""

import numpy as np
import onnx
from onnx import numpy_helper, parser

RANDOM = np.random.default_rng(0)
TABLE = RANDOM.normal(size=(20, 8)).astype(np.float32)
POSITIONS = RANDOM.normal(size=(32, 8)).astype(np.float32)

# As exporters write it: shapes are computed as tensors, and positions are cut from a table.
ENCODER = """
<ir_version: 10, opset_import: ["": 21, "local": 1]>
encoder (int64[batch, length] ids) => (float[batch, length, 2, 4] y) {
  zero = Constant<value_ints = [0]>()
  heads = Constant<value_ints = [2, -1]>()
  shape = Shape(ids)
  length = Shape<start = 1>(ids)
  rows = Gather(table, ids)
  places = Slice(positions, zero, length, zero)
  sum = Add(rows, places)
  active = local.Leaky<slope = 0.25>(sum)
  wanted = Concat<axis = 0>(shape, heads)
  split = Reshape(active, wanted)
  y = Softmax(split)
}
<domain: "local", opset_import: ["": 21]>
Leaky <slope> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }
"""

HLO = """#loc1 = loc("x")
module @jit_f attributes {mhlo.num_partitions = 1 : i32} {
  func.func public @main(%arg0: tensor<2x3xf32> loc("x"), %arg1: tensor<2xi32>) -> (tensor<2x2xf32> {jax.result_info = "result[0]"}, tensor<2xf32> {jax.result_info = "result['top']"}) {
    %cst = stablehlo.constant dense<[[1.000000e+00, 0.5], [2.0, -1.0], [0.0, 3.0]]> : tensor<3x2xf32> loc(#loc1)
    %cst_0 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %0 = stablehlo.broadcast_in_dim %arg1, dims = [0] : (tensor<2xi32>) -> tensor<2x1xi32>
    %1 = "stablehlo.gather"(%arg0, %0) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 3>}> : (tensor<2x3xf32>, tensor<2x1xi32>) -> tensor<2x3xf32>
    %2 = stablehlo.dot_general %1, %cst, contracting_dims = [1] x [0] : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<2x2xf32>
    %3 = call @twice(%2) : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %4 = stablehlo.reduce(%3 init: %cst_0) applies stablehlo.maximum across dimensions = [1] : (tensor<2x2xf32>, tensor<f32>) -> tensor<2xf32>
    return %3, %4 : tensor<2x2xf32>, tensor<2xf32>
  }
  func.func private @twice(%arg0: tensor<2x2xf32> loc(unknown)) -> tensor<2x2xf32> {
    %0 = stablehlo.add %arg0, %arg0 : tensor<2x2xf32>  // A comment.
    return %0 : tensor<2x2xf32>
  }
}
"""  # noqa: E501


def encoder():
    model = parser.parse_model(ENCODER)
    for name, array in {"table": TABLE, "positions": POSITIONS}.items():
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def encoded(ids):
    x = TABLE[ids].astype(np.float64) + POSITIONS[: ids.shape[1]]
    x = np.exp(np.where(x < 0, x / 4, x)).reshape(*ids.shape, 2, 4)
    return x / x.sum(-1, keepdims=True)


def saved(assay, model, **options):
    if isinstance(model, str):
        model = parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> m {model}')
    onnx.save(model, assay.folder / "m.onnx", **options)
    return "m.onnx"
