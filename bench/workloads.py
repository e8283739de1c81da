"""The operators that are measured, as assay and each rival spell them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Shape = tuple[int, ...]

# Each type in NumPy and in ONNX's text.
TYPES: dict[str, tuple[Any, str]] = {
    "f32": (np.float32, "float"),
    "f64": (np.float64, "double"),
    "f16": (np.float16, "float16"),
    "bf16": (ml_dtypes.bfloat16, "bfloat16"),
    "i8": (np.int8, "int8"),
    "i32": (np.int32, "int32"),
    "i64": (np.int64, "int64"),
}
# The least speed to reach, as a multiple of the fastest rival's.
TARGETS = {
    "f32 matmul": 1.05,
    "f64 matmul": 1.05,
    "bf16 matmul": 1.0,
    "i8 matmul": 1.0,
    "streaming": 1.2,
    "attention": 1.2,
    "models": 1.1,
    "training": 1.2,
}


@dataclass(frozen=True)
class Workload:
    """Every spelling is a function of the same inputs. None stands for no fast path."""

    group: str
    inputs: Callable[[], Arrays]
    assay: Callable[[], Any]
    torch: Callable[[], Callable[..., Any]]
    onnx: Callable[[], bytes | str] | None = None
    numpy: str | None = None
    products: int = 0
    """The multiply-adds that it needs, for its share of the peak."""


def operator(
    group: str,
    inputs: Mapping[str, tuple[str, Shape]],
    result: str,
    spellings: Sequence[str | None],
    products: int = 0,
) -> Workload:
    """The spellings are assay's, PyTorch's, ONNX's and NumPy's."""
    ours, in_torch, in_onnx, in_numpy = spellings

    def arrays() -> Arrays:
        random = np.random.default_rng(0)
        ranges = {"i8": (-128, 128), "i64": (0, next(iter(inputs.values()))[1][-1])}
        return {
            name: random.uniform(*ranges.get(held, (-2, 2)), shape).astype(TYPES[held][0])
            for name, (held, shape) in inputs.items()
        }

    def graph() -> str:
        lines = [f"input {name}: {held}{list(shape)}" for name, (held, shape) in inputs.items()]
        return "\n".join([*lines, f"y = {ours}", f"output y: {result}", ""])

    def function() -> Any:
        import torch

        names = {"torch": torch, "F": torch.nn.functional}
        return eval(f"lambda {', '.join(inputs)}: {in_torch}", names)

    def model() -> bytes:
        import onnx.parser

        ends = [f"{TYPES[held][1]}{list(shape)} {name}" for name, (held, shape) in inputs.items()]
        made = onnx.parser.parse_model(
            f'<ir_version: 10, opset_import: ["": 23]> work ({", ".join(ends)}) '
            f"=> ({TYPES[result][1]}[] y) {{ {in_onnx} }}"
        )
        return bytes(made.SerializeToString())

    return Workload(group, arrays, graph, function, model if in_onnx else None, in_numpy, products)


def matmul(held: str, shape: Shape, transposed: str = "") -> tuple[str, Workload]:
    """The shape ends in M, K and N. `transposed` names the operands that are stored transposed."""
    *batch, m, k, n = shape
    sides = {"a": (m, k), "b": (k, n)}
    inputs = {x: (held, (*batch, *sides[x][:: -1 if x in transposed else 1])) for x in sides}
    left, right = (f"transpose({x})" if x in transposed else x for x in sides)
    a, b = (f"{x}.mT" if x in transposed else x for x in sides)
    turns = " ".join(f"{x}t = Transpose({x})" for x in transposed)
    operands = ", ".join(f"{x}t" if x in transposed else x for x in sides)
    spellings = [
        f"matmul({left}, {right})",
        f"{a} @ {b}",
        f"{turns} y = MatMul({operands})",
        f"np.matmul({a}, {b}, out=out)",
    ]
    if held == "i8":
        spellings[:3] = [
            f"matmul(cast({left}, i32), cast({right}, i32))",
            f"torch._int_mm({a}, {b})",
            f"{turns} y = MatMulInteger({operands})",
        ]
    rivals = {"bf16": 2, "i8": 3}.get(held, 4)
    name = " of ".join([*map(str, batch), f"{m}×{k}×{n}"])
    return f"{held} {name}{''.join(f', {x}ᵀ' for x in transposed)}", operator(
        f"{held} matmul",
        inputs,
        "i32" if held == "i8" else held,
        [*spellings[:rivals], None, None][:4],
        math.prod(shape),
    )


SHAPES: list[tuple[Shape, str]] = [
    *[((side,) * 3, "") for side in (128, 256, 512, 1024, 2048)],
    *[(odd, "") for odd in [(127, 255, 129), (333, 777, 555), (1001, 503, 997)]],
    *[(layer, "") for layer in [(128, 384, 1536), (256, 3072, 768)]],
    *[(thin, "") for thin in [(8, 1024, 1024), (32, 768, 3072), (4096, 512, 16), (2048, 32, 2048)]],
    *[(many, "") for many in [(32, 128, 128, 128), (12, 512, 64, 512), (256, 32, 32, 32)]],
    ((1024, 1024, 1024), "b"),
    ((512, 2048, 512), "a"),
    ((1, 768, 3072), ""),
    ((1, 4096, 1024), "b"),
    ((3072, 768, 1), ""),
]
NARROW_SHAPES = [SHAPES[number] for number in (1, 3, 6, 8, 11, 17)]


def streaming(rows: int, width: int, held: str = "f32") -> dict[str, Workload]:
    x, line = (held, (rows, width)), (held, (width,))
    forms: dict[str, tuple[dict[str, tuple[str, Shape]], list[str]]] = {
        "softmax": ({"x": x}, ["softmax(x)", "F.softmax(x, -1)", "y = Softmax(x)"]),
        "layer_norm": (
            {"x": x, "w": line, "b": line},
            [
                "layer_norm(x, w, b)",
                "F.layer_norm(x, w.shape, w, b)",
                "y = LayerNormalization(x, w, b)",
            ],
        ),
        "rms_norm": (
            {"x": x, "w": line},
            ["rms_norm(x, w)", "F.rms_norm(x, w.shape, w, 1e-5)", "y = RMSNormalization(x, w)"],
        ),
        "bias + GELU": (
            {"x": x, "b": line},
            ["gelu(x + b)", "F.gelu(x + b)", "s = Add(x, b) y = Gelu(s)"],
        ),
        "SwiGLU's gate": (
            {"x": x, "u": x},
            ["silu(x) * u", "F.silu(x) * u", "s = Sigmoid(x) t = Mul(x, s) y = Mul(t, u)"],
        ),
        "cross-entropy": (
            {"x": x, "t": ("i64", (rows,))},
            ["cross_entropy(x, t)", "F.cross_entropy(x, t)", "y = SoftmaxCrossEntropyLoss(x, t)"],
        ),
    }
    return {
        f"{name} {rows}×{width}": operator("streaming", inputs, held, [*spellings, None])
        for name, (inputs, spellings) in forms.items()
    }


def attention(tokens: int) -> tuple[str, Workload]:
    return f"causal attention 12×{tokens}×64", operator(
        "attention",
        dict.fromkeys("qkv", ("f32", (1, 12, tokens, 64))),
        "f32",
        [
            "attention(q, k, v, causal=true)",
            "F.scaled_dot_product_attention(q, k, v, is_causal=True)",
            "y = Attention<is_causal=1>(q, k, v)",
            None,
        ],
        12 * tokens * (tokens + 1) * 64,
    )


OPERATORS = {
    **dict(matmul(held, *each) for held in ("f32", "f64") for each in SHAPES),
    **dict(matmul(held, *each) for held in ("bf16", "i8") for each in NARROW_SHAPES),
    **streaming(512, 768),
    **streaming(4096, 4096),
    **dict(map(attention, (512, 4096))),
}
