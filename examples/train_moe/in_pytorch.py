"""The model of step.assay in PyTorch, for the tests and the benchmark to compare with."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from train import first_state, shapes_of

Parameters = dict[str, Any]


def experts_of(p: Parameters, h: Any, routed: bool) -> Any:
    """If `routed`, each expert sees only its own tokens."""
    top, chosen = functional.linear(h, p["router"]).softmax(-1).topk(2)
    shares = torch.zeros(len(h), len(p["router"])).scatter(1, chosen, top / top.sum(-1, True))
    if not routed:
        hidden = functional.silu(h @ p["gate"].mT) * (h @ p["up"].mT)
        return (hidden @ p["down"].mT * shares.T[..., None]).sum(0)
    total = torch.zeros_like(h)
    for expert, (gate, up, down) in enumerate(zip(p["gate"], p["up"], p["down"], strict=True)):
        rows = (chosen == expert).any(1).nonzero()[:, 0]
        own = h[rows]
        result = (functional.silu(own @ gate.T) * (own @ up.T)) @ down.T
        total = total.index_add(0, rows, result * shares[rows, expert, None])
    return total


def trainer(dims: dict[str, int], routed: bool = True, wrap: Any = None) -> Callable[[Any], float]:
    """A function that takes one step on a batch of tokens, and returns the loss before it.

    `wrap` may be torch.compile.
    """
    b, t, heads, d = (dims[name] for name in "BTHD")
    shapes = shapes_of(dims)
    parts = torch.from_numpy(first_state(dims)["w"]).split(
        [int(np.prod(s)) for s in shapes.values()]
    )
    p = {
        name: part.reshape(shapes[name]).clone().requires_grad_()
        for name, part in zip(shapes, parts, strict=True)
    }
    optimiser = torch.optim.AdamW(p.values(), lr=0.003, fused=True)
    angle = torch.arange(t)[:, None] * 10000 ** (-torch.arange(0, d // heads, 2) / (d // heads))
    cos, sin = angle.cos(), angle.sin()

    def split(h: Any, name: str) -> Any:
        return functional.linear(h, p[name]).view(b, t, heads, -1).transpose(1, 2)

    def turned(x: Any) -> Any:
        first, second = x.chunk(2, -1)
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)

    def norm(x: Any, name: str) -> Any:
        return functional.rms_norm(x, (d,), p[name], 1e-5)

    def loss_of(tokens: Any) -> Any:
        x = functional.embedding(tokens[:, :-1].flatten(), p["embed"])
        h = norm(x, "gain1")
        context = functional.scaled_dot_product_attention(
            turned(split(h, "wq")), turned(split(h, "wk")), split(h, "wv"), is_causal=True
        )
        x = x + functional.linear(context.transpose(1, 2).reshape(-1, d), p["wo"])
        x = x + experts_of(p, norm(x, "gain2"), routed)
        logits = functional.linear(norm(x, "gain3"), p["head"])
        return functional.cross_entropy(logits, tokens[:, 1:].flatten())

    forward = wrap(loss_of) if wrap else loss_of

    def step(batch: Any) -> float:
        with torch.enable_grad():
            loss = forward(torch.from_numpy(batch).long())
            optimiser.zero_grad()
            loss.backward()
        optimiser.step()
        return float(loss.detach())

    return step
