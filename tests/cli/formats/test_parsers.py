"""Seeded damage to ONNX, TensorProto and StableHLO files. The tests run this under ASan too."""

import os
import random
import re

import numpy as np
import pytest
from models import HLO, encoder
from onnx import numpy_helper

MUTANTS = 2000 if os.environ.get("ASSAY_FULL") == "1" else 60
NUMBERS = [b"0", b"1", b"-1", b"7", b"99", b"2147483648", b"9223372036854775807", b""]


def damaged_bytes(data, draw):
    data = bytearray(data)
    for _ in range(draw.choice([1, 1, 2, 5])):
        at = draw.randrange(len(data))
        other = draw.randrange(len(data))
        data[at : at + draw.choice([0, 1, 1, 1, 1, 4])] = draw.choice(
            [draw.randbytes(1), bytes([draw.randrange(12)]), data[other : other + 3], b"\xff" * 9]
        )
    return bytes(data[: draw.choice([None] * 9 + [draw.randrange(len(data))])])


def damaged_text(data, draw):
    words = re.findall(rb"\d+|[%\w.]+|\s+|.", data)
    for _ in range(draw.choice([1, 1, 2])):
        at = draw.choice([at for at, word in enumerate(words) if word.strip()])
        words[at] = draw.choice(NUMBERS if words[at].isdigit() else [b"", *draw.sample(words, 3)])
    return b"".join(words)


def hollow_encoder():
    """With few bytes of weights, so that the damage falls on its structure."""
    model = encoder()
    for tensor in model.graph.initializer:
        tensor.CopyFrom(numpy_helper.from_array(np.ones((32, 1), np.float32), tensor.name))
    model.graph.node[1].attribute[0].ints[0] = 1
    return model.SerializeToString()


@pytest.mark.parametrize("name", ["m.onnx", "m.mlir", "x.pb"])
def test_damage_gives_a_result_or_an_error_that_names_the_file(assay, name):
    whole, damaged = {
        "m.onnx": (hollow_encoder(), damaged_bytes),
        "m.mlir": (HLO.encode(), damaged_text),
        "x.pb": (numpy_helper.from_array(np.int32([1, 2])).SerializeToString(), damaged_bytes),
    }[name]
    words = [name]
    if name == "x.pb":
        words = [assay.graph("input x: i32[2]\noutput x\n"), "--input", "x=x.pb"]
    draw, statuses = random.Random(1), set()
    for number in range(MUTANTS):
        (assay.folder / name).write_bytes(damaged(whole, draw) if number else whole)
        done = assay("plan", *words, "--backend", "scalar", status=None)
        assert done.returncode in ({0, 2, 3} if number else {0}), done.stderr
        assert done.returncode != 2 or done.stderr.startswith((name, "g.assay")), done.stderr
        statuses.add(done.returncode)
    assert 2 in statuses
