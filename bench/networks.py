"""The whole models that are measured. assay runs the examples' own graphs."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from measuring import ROOT
from workloads import Arrays, Workload

TRAINING_GRAPH = ROOT / "examples" / "train_moe" / "step.assay"
PROMPT = 256


def exported(name: str, function: Callable[[], Any], inputs: Callable[[], Arrays]) -> str:
    """The path of a PyTorch function's ONNX file."""
    import torch

    class Whole(torch.nn.Module):  # type: ignore[misc]
        def forward(self, *given: Any) -> Any:
            return network(*given)

    path = ROOT / "build" / "bench" / f"{name}.onnx"
    if not path.exists():
        network = function()
        given = tuple(map(torch.from_numpy, inputs().values()))
        program = torch.onnx.export(Whole().eval(), given, verbose=False)
        assert program is not None
        program.save(path.with_suffix(".partial"))
        path.with_suffix(".partial").replace(path)
    return str(path)


def minilm_inputs() -> Arrays:
    import minilm

    return minilm.inputs_for("A false pass is the worst bug that a checker can have. " * 12)


def minilm_file() -> str:
    import minilm

    return minilm.model_file()


def minilm_in_torch() -> Any:
    from transformers import AutoModel

    model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()
    model.pooler = None
    return lambda ids, mask, kinds: model(ids, mask, kinds).last_hidden_state


def gpt2_inputs(used: int, fresh: int) -> Arrays:
    random = np.random.default_rng(0)
    caches = random.normal(size=(12, 2, 12, used + fresh, 64)).astype(np.float32)
    return {
        "tokens": random.integers(0, 50257, fresh),
        **{f"x{layer + 1}": cache for layer, cache in enumerate(caches) if used},
    }


def gpt2_graph(used: int, fresh: int) -> Any:
    import assay
    import gpt2

    return assay.trace(gpt2.network(), list(gpt2_inputs(used, fresh).values()))


def gpt2_in_torch(used: int, fresh: int, in_place: bool = True) -> Any:
    import gpt2
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from torch.nn import functional

    weights = load_file(hf_hub_download(gpt2.MODEL, "model.safetensors"))
    weights = {name: torch.nn.Parameter(each.clone(), False) for name, each in weights.items()}

    def norm(x: Any, name: str) -> Any:
        return functional.layer_norm(x, (768,), weights[f"{name}.weight"], weights[f"{name}.bias"])

    def linear(x: Any, name: str) -> Any:
        return torch.addmm(weights[f"{name}.bias"], x, weights[f"{name}.weight"])

    def network(tokens: Any, *caches: Any) -> Any:
        x = weights["wte.weight"][tokens] + weights["wpe.weight"][used : used + fresh]
        made = []
        for layer in range(gpt2.LAYERS):
            name = f"h.{layer}"
            qkv = linear(norm(x, f"{name}.ln_1"), f"{name}.attn.c_attn")
            heads = qkv.view(fresh, 3, gpt2.HEADS, -1).permute(1, 2, 0, 3)
            made.append(seen := heads[1:])
            if caches and in_place:
                seen = caches[layer]
                seen[:, :, used:] = heads[1:]
            elif caches:
                seen = torch.cat([caches[layer][:, :, :used], seen], 2)
            context = functional.scaled_dot_product_attention(
                heads[:1], seen[:1], seen[1:], is_causal=not caches
            )
            x = x + linear(context[0].transpose(0, 1).flatten(1), f"{name}.attn.c_proj")
            hidden = linear(norm(x, f"{name}.ln_2"), f"{name}.mlp.c_fc")
            x = x + linear(functional.gelu(hidden, approximate="tanh"), f"{name}.mlp.c_proj")
        return functional.linear(norm(x[-1:], "ln_f"), weights["wte.weight"]), *made

    return network


def gpt2_step(used: int, fresh: int) -> Workload:
    inputs = functools.partial(gpt2_inputs, used, fresh)
    return Workload(
        "models",
        inputs,
        lambda: gpt2_graph(used, fresh),
        lambda: gpt2_in_torch(used, fresh),
        lambda: exported(f"gpt2_{used}", lambda: gpt2_in_torch(used, fresh, False), inputs),
    )


def resnet_inputs(batch: int = 1) -> Arrays:
    images = np.random.default_rng(0).normal(size=(batch, 3, 224, 224))
    return {"images": images.astype(np.float32)}


def resnet_in_torch() -> Any:
    import resnet18

    return resnet18.network()


def resnet_graph() -> Any:
    import assay

    return assay.trace(resnet_in_torch(), resnet_inputs())


def from_library(kind: str, inputs: Callable[[], Arrays], **settings: Any) -> Workload:
    """A network of the `transformers` package, with seeded weights. assay gets its ONNX file."""

    def in_torch() -> Any:
        import torch
        import transformers

        torch.manual_seed(0)
        config = getattr(transformers, f"{kind}Config")(**settings)
        model = getattr(transformers, f"{kind}Model")(config).eval().requires_grad_(False)
        # Without statistics that suit the weights, activations shrink until they are subnormal.
        for norm in model.modules():
            if isinstance(norm, torch.nn.BatchNorm2d):
                norm.reset_parameters()
                norm.train().momentum = 1.0
        model(*map(torch.from_numpy, inputs().values()))
        model.eval()
        return lambda *given: model(*given).last_hidden_state

    batch = len(next(iter(inputs().values())))
    name = kind.lower() + (f"_{batch}" if batch > 1 else "")
    file = functools.partial(exported, name, in_torch, inputs)
    return Workload("models", inputs, file, in_torch, file)


def token_inputs() -> Arrays:
    return {"tokens": np.random.default_rng(0).integers(0, 30000, (1, 128))}


def training_inputs() -> Arrays:
    import train

    dims = train.dims_of(TRAINING_GRAPH)
    return train.first_state(dims) | {"tokens": train.batch(dims, 1)}


def training_in_torch(routed: bool = False, wrap: Any = None) -> Any:
    import in_pytorch
    import train

    step = in_pytorch.trainer(train.dims_of(TRAINING_GRAPH), routed, wrap)
    return lambda *given: step(given[-1].numpy())


#: No target speaks of these, so they count in no mean.
BATCHES = {
    "MobileNetV2, 16 images": from_library(
        "MobileNetV2", lambda: resnet_inputs(16), tf_padding=False
    ),
}
MINILM = "MiniLM, 128 tokens"
NETWORKS = {
    MINILM: Workload("models", minilm_inputs, minilm_file, minilm_in_torch, minilm_file),
    f"GPT-2, a prompt of {PROMPT}": gpt2_step(0, PROMPT),
    f"GPT-2, a token after {PROMPT}": gpt2_step(PROMPT, 1),
    "ResNet-18, one image": Workload(
        "models",
        resnet_inputs,
        resnet_graph,
        resnet_in_torch,
        lambda: exported("resnet18", resnet_in_torch, resnet_inputs),
    ),
    "ResNet-50, one image": from_library("ResNet", resnet_inputs),
    "MobileNetV2, one image": from_library("MobileNetV2", resnet_inputs, tf_padding=False),
    "EfficientNet-B0, one image": from_library(
        "EfficientNet", resnet_inputs, width_coefficient=1.0, depth_coefficient=1.0, hidden_dim=1280
    ),
    "ConvNeXt-T, one image": from_library("ConvNext", resnet_inputs),
    "ViT-S, one image": from_library(
        "ViT", resnet_inputs, hidden_size=384, num_attention_heads=6, intermediate_size=1536
    ),
    "DistilBERT, 128 tokens": from_library("DistilBert", token_inputs),
    **BATCHES,
    "a training step": Workload(
        "training", training_inputs, lambda: TRAINING_GRAPH, training_in_torch
    ),
}
