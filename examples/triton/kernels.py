"""Triton kernels, and the graph files beside them. They are checked with no GPU:

assay check softmax.assay --kernel kernels.py --entry softmax
"""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_rows(x, y, N, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places = tl.program_id(0) * N + columns
    row = tl.load(x + places, mask=columns < N, other=-float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(y + places, weights / tl.sum(weights), mask=columns < N)


def softmax(x):
    assert x.is_cuda
    y = torch.empty_like(x)
    softmax_rows[(x.shape[0],)](x, y, x.shape[1], triton.next_power_of_2(x.shape[1]))
    return y


@triton.jit
def normalise_rows(x, weight, bias, y, N, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside = columns < N
    places = tl.program_id(0) * N + columns
    row = tl.load(x + places, mask=inside, other=0.0)
    centred = tl.where(inside, row - tl.sum(row) / N, 0.0)
    scale = 1 / tl.sqrt(tl.sum(centred * centred) / N + 1e-5)
    scaled = centred * scale * tl.load(weight + columns, mask=inside)
    tl.store(y + places, scaled + tl.load(bias + columns, mask=inside), mask=inside)


def layer_norm(x, weight, bias):
    y = torch.empty(x.shape, device="cuda")
    normalise_rows[(x.shape[0],)](
        x, weight, bias, y, x.shape[1], triton.next_power_of_2(x.shape[1])
    )
    return y


TILES = [
    triton.Config({"ROWS": 32, "COLUMNS": 32, "DEPTH": 16}, num_warps=2, num_stages=1),
    triton.Config({"ROWS": 64, "COLUMNS": 32, "DEPTH": 32}, num_warps=4, num_stages=3),
]


@triton.autotune(TILES, key=["M", "N", "K"])
@triton.jit(do_not_specialize=["M"])
def multiply_tiles(
    a, b, c, M, N, K, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr
):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, K, DEPTH):
        k = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * K + k[None, :], mask=(rows < M) & (k[None, :] < K), other=0.0)
        right = tl.load(
            b + k[:, None] * N + columns, mask=(k[:, None] < K) & (columns < N), other=0.0
        )
        total = tl.dot(left, right, total)
    tl.store(c + rows * N + columns, total.to(tl.float16), mask=(rows < M) & (columns < N))


def matmul(a, b):
    (M, K), N = a.shape, b.shape[1]
    c = a.new_empty(M, N)

    def grid(tile):
        return triton.cdiv(M, tile["ROWS"]), triton.cdiv(N, tile["COLUMNS"])

    multiply_tiles[grid](a, b, c, M, N, K)
    return c


@triton.jit(do_not_specialize=["T"])
def attend_blocks(q, k, v, y, T, D: tl.constexpr, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    features = tl.program_id(1) * T * D + tl.arange(0, D)[None, :]
    queries = tl.load(q + rows[:, None] * D + features, mask=rows[:, None] < T, other=0.0)
    greatest = tl.full((BLOCK,), -float("inf"), tl.float32)
    total = tl.zeros((BLOCK,), tl.float32)
    mixed = tl.zeros((BLOCK, D), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * BLOCK, BLOCK):
        keys = start + tl.arange(0, BLOCK)
        places, inside = keys[:, None] * D + features, keys[:, None] < T
        scores = tl.dot(queries, tl.trans(tl.load(k + places, mask=inside, other=0.0))) * D**-0.5
        scores = tl.where(keys[None, :] <= rows[:, None], scores, -float("inf"))
        raised = tl.maximum(greatest, tl.max(scores, 1))
        weights, fade = tl.exp(scores - raised[:, None]), tl.exp(greatest - raised)
        total = total * fade + tl.sum(weights, 1)
        values = tl.load(v + places, mask=inside, other=0.0)
        mixed = tl.dot(weights.to(tl.float16), values, mixed * fade[:, None])
        greatest = raised
    result = (mixed / total[:, None]).to(tl.float16)
    tl.store(y + rows[:, None] * D + features, result, mask=rows[:, None] < T)


def attention(q, k, v):
    heads, T, D = q.shape
    y = torch.empty_like(q)
    attend_blocks[(triton.cdiv(T, 32), heads)](q, k, v, y, T, D, 32, num_warps=2)
    return y
