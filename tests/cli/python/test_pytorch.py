"""PyTorch: functions as specs, custom operators and Triton as kernels, and torch.compile."""

import copy
import math
import runpy
from pathlib import Path
from unittest.mock import Mock

import assay
import pytest
import torch
from assay import torch_backend
from test_exec import FULL
from torch.nn import functional

TRITON = Path(__file__).parents[3] / "examples" / "triton"


@pytest.fixture(autouse=True)
def afresh(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    torch.compiler.reset()
    torch_backend.unsupported.clear()
    torch_backend.evidence.clear()


def test_a_traced_function_gives_pytorchs_results():
    weight = torch.randn(6, 6)

    def f(x, k):
        heads = x.view(x.shape[0], 2, 3).transpose(0, 1)[None]
        first, rest = x.split([2, 4], 1)
        kept = x.clone()
        kept[:, 1] += 2
        return (
            functional.scaled_dot_product_attention(heads, heads * 2, heads, is_causal=True),
            functional.layer_norm(functional.linear(x, weight), (6,), weight[0]) / math.sqrt(6),
            functional.rms_norm(functional.silu(x), (6,), eps=1e-6) * x.shape[0] ** -0.5,
            torch.cat([rest.softmax(0), first.max(1, keepdim=True).values], 1).masked_fill(
                x[:, 1:] > 1, 9
            ),
            functional.cross_entropy(x, k) + functional.embedding(k, weight).std(0).sum(),
            (k // 2 + k.cumsum(0) + x.argmax(1)) / 3,
            functional.pad(kept.tril().flip(1), (1, 2)).topk(2).values,
            functional.gelu(x, approximate="tanh").bfloat16(),
        )

    graph = assay.trace(f, ["f32[T, 6]", "i64[T] in 0..5"], dims={"T": (2, 40)})
    program = assay.compile(graph, backend="scalar")
    for rows in [2, 7]:
        inputs = torch.randn(rows, 6), torch.randint(6, (rows,))
        torch.testing.assert_close(tuple(program(*inputs).values()), f(*inputs))


def test_a_tensor_may_lie_at_any_address():
    x = torch.frombuffer(bytearray(17), dtype=torch.float32, offset=1)
    x += 3
    program = assay.compile(assay.trace(lambda x: x * 2, [x]), backend="scalar")
    assert program(x)["y"].tolist() == [6] * 4


def test_a_function_that_branches_on_a_size_is_refused():
    with pytest.raises(assay.Error, match="other sizes"):
        assay.trace(
            lambda x: x.exp() if len(x) > 9 else torch.sin(x), ["f32[N]"], dims={"N": (1, 99)}
        )
    with pytest.raises(assay.Error, match="lgamma"):
        assay.trace(torch.lgamma, [torch.ones(2)])


def test_a_custom_operator_is_checked_against_a_pytorch_function():
    @torch.library.custom_op("tests::norm", mutates_args=())
    def norm(x: torch.Tensor, one_pass: bool) -> torch.Tensor:
        mean = x.mean(-1, keepdim=True)
        squares = x.square() - mean.square() if one_pass else (x - mean).square()
        return (x - mean) * (squares.mean(-1, keepdim=True) + 1e-5).rsqrt()

    def check(one_pass):
        return assay.check(
            lambda x: functional.layer_norm(x, x.shape[-1:]),
            lambda x: torch.ops.tests.norm(x, one_pass),
            inputs=["f32[M, N]"],
            dims={"M": (1, 9), "N": (1, 300)},
        )

    assert check(False)
    assert check(True).findings[0].kind == "mismatch"


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(11, 16)
        self.norm = torch.nn.LayerNorm(16)
        self.up, self.down = torch.nn.Linear(16, 32), torch.nn.Linear(32, 11)

    def forward(self, ids):
        x = self.norm(self.table(ids))
        x = (x @ x.transpose(1, 2)).softmax(-1) @ x
        hidden = torch.lgamma(functional.gelu(self.up(x)) + 2)
        return functional.cross_entropy(self.down(hidden).flatten(0, 1), ids.flatten())


def test_torch_compile_gives_pytorchs_loss_and_gradients():
    eager = Block()
    model = copy.deepcopy(eager)
    compiled = torch.compile(model, backend=torch_backend.backend)
    ids = torch.randint(11, (2, 5))
    losses = compiled(ids), eager(ids)
    forward = len(torch_backend.evidence)
    for loss in losses:
        loss.backward()
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*([each.grad for each in m.parameters()] for m in (model, eager)))
    assert 0 < forward < len(torch_backend.evidence) and all(torch_backend.evidence)
    left = {entry.op for entry in torch_backend.unsupported}
    assert left == {"aten.lgamma.default", "aten.digamma.default"}


def test_torch_compile_keeps_layouts_and_aliases_as_shapes_change():
    def f(x):
        x.mul_(2)
        return x.t().exp(), x[1:]

    compiled = torch.compile(f, backend=torch_backend.backend)
    for rows in [3, 4, 5]:
        x = torch.randn(rows, 2)
        expected, got = f(x.clone()), compiled(x)
        torch.testing.assert_close(got, expected, check_stride=True)
        assert got[1].data_ptr() == x[1:].data_ptr()
    # The second shape makes the rows symbolic, and that check serves the third.
    assert len(torch_backend.evidence) == 2


def test_a_symbolic_python_float_does_not_make_a_part_compute_in_f64(monkeypatch):
    def f(x, scale):
        return (x * scale).softmax(-1)

    monkeypatch.setattr(torch_backend, "Compiled", spy := Mock(wraps=torch_backend.Compiled))
    compiled = torch.compile(f, backend=torch_backend.backend, dynamic=True)
    x = torch.randn(3, 5)
    for scale in (0.3, 1.7):
        torch.testing.assert_close(compiled(x, scale), f(x, scale))
    (call,) = spy.call_args_list
    assert "f64" not in call.args[0].text and not torch_backend.unsupported


def check_triton(name, old="", new=""):
    text = (TRITON / "kernels.py").read_text()
    assert old in text
    Path("kernels.py").write_text(text.replace(old, new))
    return assay.check(TRITON / f"{name}.assay", runpy.run_path("kernels.py")[name])


@pytest.mark.parametrize("name", ["softmax", "layer_norm", "matmul", "attention"])
def test_a_right_triton_kernel_passes(name):
    result = check_triton(name)
    assert result, result
    assert (result.record.backend, result.record.executed_on) == ("cuda", "emulator")


@pytest.mark.parametrize(
    ("name", "old", "new", "kind", "words"),
    [
        ("softmax", 'other=-float("inf")', "other=0.0", "mismatch", ""),
        (
            "softmax",
            "mask=columns < N, other",
            "mask=columns <= N, other",
            "out_of_bounds",
            "kernels.py:",
        ),
        (
            "softmax",
            "sum(weights), mask=columns < N",
            "sum(weights), mask=columns < N - 1",
            "unwritten_output",
            "",
        ),
        (
            "layer_norm",
            "tl.where(inside, row - tl.sum(row) / N, 0.0)",
            "row - tl.sum(row) / N",
            "mismatch",
            "",
        ),
        pytest.param(
            "matmul", "range(0, K, DEPTH)", "range(0, K, 16)", "mismatch", "DEPTH=32", marks=FULL
        ),
        pytest.param("attention", "mixed * fade[:, None]", "mixed", "mismatch", "", marks=FULL),
    ],
)
def test_a_wrong_triton_kernel_is_caught(name, old, new, kind, words):
    finding = check_triton(name, old, new).findings[0]
    assert finding.kind == kind and words in finding.message
