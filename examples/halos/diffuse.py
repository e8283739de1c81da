"""Diffuses heat on the four shards of shards.assay, and saves them as a.npy to d.npy.

With --forget-corners, the halo exchange has a classic fault: it leaves out diagonal neighbours.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np

HEIGHT, WIDTH, STEPS = 48, 64, 5
PLACES = {"a": (0, 0), "b": (0, 1), "c": (1, 0), "d": (1, 1)}


def cells(place, halo):
    """Which cells of the grid a shard holds, with a halo of this width."""
    rows, columns = np.indices((HEIGHT, WIDTH))
    top, left = place[0] * HEIGHT // 2, place[1] * WIDTH // 2
    within_rows = (top - halo <= rows) & (rows < top + HEIGHT // 2 + halo)
    return within_rows & (left - halo <= columns) & (columns < left + WIDTH // 2 + halo)


def smoothed(field):
    """The mean of each cell's 3 x 3 neighbourhood. The rim stays as it is."""
    height, width = field.shape
    near = [field[i : height - 2 + i, j : width - 2 + j] for i in range(3) for j in range(3)]
    result = field.copy()
    result[1:-1, 1:-1] = sum(near) / np.float32(9)
    return result


def start():
    return np.random.default_rng(0).uniform(0, 100, (HEIGHT, WIDTH)).astype(np.float32)


def diffuse(forget_corners):
    held = {name: cells(place, 1) for name, place in PLACES.items()}
    shards = {name: start()[held[name]].reshape(HEIGHT // 2 + 1, -1) for name in PLACES}
    for _ in range(STEPS):
        shards = {name: smoothed(shard) for name, shard in shards.items()}
        for owner, reader in itertools.permutations(PLACES, 2):
            if forget_corners and {owner, reader} in ({"a", "d"}, {"b", "c"}):
                continue
            sent = cells(PLACES[owner], 0) & held[reader]
            shards[reader].flat[sent[held[reader]]] = shards[owner].flat[sent[held[owner]]]
    return shards


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--forget-corners", action="store_true")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name, shard in diffuse(arguments.forget_corners).items():
        np.save(arguments.folder / f"{name}.npy", shard)


if __name__ == "__main__":
    main()
