"""ResNet-18 with timm's weights: a plain PyTorch function, traced and then checked step by step."""

from collections.abc import Callable

import assay
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.nn import functional

MODEL = "timm/resnet18.a1_in1k"


def network() -> Callable[[torch.Tensor], torch.Tensor]:
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))

    def layer(x: torch.Tensor, conv: str, norm: str, stride: int = 1) -> torch.Tensor:
        kernel = weights[f"{conv}.weight"]
        names = ["running_mean", "running_var", "weight", "bias"]
        x = functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        return functional.batch_norm(x, *(weights[f"{norm}.{name}"] for name in names))

    def block(x: torch.Tensor, name: str) -> torch.Tensor:
        shrinks = f"{name}.downsample.0.weight" in weights
        y = layer(x, f"{name}.conv1", f"{name}.bn1", 2 if shrinks else 1).relu()
        if shrinks:
            x = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", 2)
        return (layer(y, f"{name}.conv2", f"{name}.bn2") + x).relu()

    def resnet18(images: torch.Tensor) -> torch.Tensor:
        x = functional.max_pool2d(layer(images, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for stage in range(1, 5):
            x = block(block(x, f"layer{stage}.0"), f"layer{stage}.1")
        return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])

    return resnet18


def main() -> None:
    resnet18 = network()
    images = torch.randn(1, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    graph = assay.trace(resnet18, [images])
    print(assay.testing.assert_correct(graph, inputs={"images": images}))
    scores = assay.compile(graph)(images)["y"]
    print(f"PyTorch's scores differ by at most {(scores - resnet18(images)).abs().max():.1e}")


if __name__ == "__main__":
    main()
