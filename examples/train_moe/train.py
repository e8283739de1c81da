"""Trains the transformer in step.assay to predict a text's next byte.

Each step is one `assay run`. The state is a safetensors file: run again to go on from it.
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
Arrays = dict[str, NDArray[Any]]


def dims_of(graph: Path) -> dict[str, int]:
    found = re.findall(r"^dim (\w) = (\d+)\b(?!\*)", graph.read_text(), re.MULTILINE)
    return {name: int(size) for name, size in found}


def shapes_of(dims: dict[str, int]) -> dict[str, tuple[int, ...]]:
    """The parameters, in the order in which step.assay cuts them out."""
    v, d, e, f = (dims[name] for name in "VDEF")
    return {
        **dict.fromkeys(["embed", "head"], (v, d)),
        **dict.fromkeys(["wq", "wk", "wv", "wo"], (d, d)),
        **dict.fromkeys(["gain1", "gain2", "gain3"], (d,)),
        "router": (e, d),
        **dict.fromkeys(["gate", "up"], (e, f, d)),
        "down": (e, d, f),
    }


def first_state(dims: dict[str, int]) -> Arrays:
    random = np.random.default_rng(0)
    parts = [
        np.ones(shape) if len(shape) == 1 else random.normal(0, shape[-1] ** -0.5, shape)
        for shape in shapes_of(dims).values()
    ]
    w = np.concatenate([part.ravel() for part in parts]).astype(np.float32)
    return {"w": w, "m": np.zeros_like(w), "v": np.zeros_like(w), "step": np.array(1)}


def batch(dims: dict[str, int], step: int, text: Path = ROOT / "LICENSE") -> NDArray[np.int32]:
    """It depends on the step alone, so a run that resumes sees the same batches."""
    tokens = np.frombuffer(b" ".join(text.read_bytes().split()), np.uint8) % np.int32(dims["V"])
    if len(tokens) <= dims["T"]:
        raise SystemExit(f"{text} must hold more than {dims['T']} bytes")
    starts = np.random.default_rng(step).integers(0, len(tokens) - dims["T"], (dims["B"], 1))
    return np.asarray(tokens[starts + np.arange(dims["T"] + 1)], np.int32)


def save(state: Arrays, path: Path) -> None:
    partial = path.with_name(path.name + ".partial")
    save_file(state, partial)
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100, help="stop after this step")
    parser.add_argument("--checkpoint", type=Path, default=Path("moe.safetensors"))
    parser.add_argument("--text", type=Path, default=ROOT / "LICENSE")
    parser.add_argument("--graph", type=Path, default=HERE / "step.assay")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--assay", default=ROOT / "build" / "bin" / "assay", help="the program")
    options = parser.parse_args()
    dims = dims_of(options.graph)
    if not options.checkpoint.exists():
        save(first_state(dims), options.checkpoint)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        command = [options.assay, "run", options.graph, "--backend", options.backend]
        command += ["--weights", options.checkpoint, "--input", f"tokens={folder}/tokens.npy"]
        for step in range(int(load_file(options.checkpoint)["step"]), options.steps + 1):
            np.save(folder / "tokens.npy", batch(dims, step, options.text))
            done = subprocess.run([*command, "--output", folder], capture_output=True, text=True)
            if done.returncode != 0:
                raise SystemExit(done.stdout + done.stderr)
            state = {name: np.load(folder / f"next_{name}.npy") for name in "wmv"}
            save(state | {"step": np.array(step + 1)}, options.checkpoint)
            print(f"step {step}: loss {np.load(folder / 'loss.npy'):.6f}", flush=True)


if __name__ == "__main__":
    main()
