"""What is measured: each workload as a graph, and as the rivals spell it."""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

TRAINING = Path(__file__).resolve().parents[1] / "examples" / "train_moe"
sys.path.append(str(TRAINING))
TRAINING_STEP = "training step, mixture of experts"


@dataclass(frozen=True)
class Workload:
    shapes: dict[str, tuple[int, ...]]
    assay: str
    torch: str
    numpy: str | None = None
    target: float | None = None
    """The least speed to reach, as a multiple of the fastest rival's."""

    def graph(self) -> str:
        inputs = [f"input {name}: f32{list(shape)}" for name, shape in self.shapes.items()]
        return "\n".join([*inputs, f"y = {self.assay}", "output y", ""])

    def arrays(self) -> dict[str, NDArray[np.float32]]:
        random = np.random.default_rng(0)
        return {
            name: random.uniform(-2, 2, shape).astype(np.float32)
            for name, shape in self.shapes.items()
        }


def matmul(a: tuple[int, ...], b: tuple[int, ...], target: float | None = None) -> Workload:
    return Workload({"a": a, "b": b}, "matmul(a, b)", "a @ b", "np.matmul(a, b, out=out)", target)


ROWS = {"x": (4096, 1024), "w": (1024,), "b": (1024,)}
HEADS: dict[str, tuple[int, ...]] = dict.fromkeys("qkv", (1, 12, 1024, 64))

WORKLOADS = {
    **{f"matmul {n}^3": matmul((n, n), (n, n), 0.9) for n in [256, 1024, 2048]},
    "softmax 4096x1024": Workload(ROWS, "softmax(x)", "F.softmax(x, -1)", target=1),
    "layer_norm 4096x1024": Workload(
        ROWS, "layer_norm(x, w, b)", "F.layer_norm(x, (1024,), w, b)", target=1
    ),
    "bias + GELU 4096x1024": Workload(ROWS, "gelu(x + b)", "F.gelu(x + b)", target=1),
    "matmul, transposed 1024^3": Workload(
        {"a": (1024, 1024), "b": (1024, 1024)},
        "matmul(a, transpose(b))",
        "a @ b.T",
        "np.matmul(a, b.T, out=out)",
    ),
    "matmul, 32 of 128^3": matmul((32, 128, 128), (32, 128, 128)),
    "matmul 1x768x3072": matmul((1, 768), (768, 3072)),
    "matmul 3072x768x1": matmul((3072, 768), (768, 1)),
    "causal attention 12x1024x64": Workload(
        HEADS,
        "attention(q, k, v, causal=true)",
        "F.scaled_dot_product_attention(q, k, v, is_causal=True)",
    ),
}

ATTENTIONS = {
    "causal": "y = attention(q, k, v, causal=true)\noutput y",
    "with a mask": "y = attention(q, k, v, mask=mask)\noutput y",
    "causal, backward": "y = attention(q, k, v, causal=true)\n"
    "dq, dk, dv = vjp(y, g, wrt=[q, k, v])\noutput dq\noutput dk\noutput dv",
}
