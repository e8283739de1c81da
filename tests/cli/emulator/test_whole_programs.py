"""What test programs do around their kernels: cuBLAS, graphs and timing loops."""

import pytest
from test_exec import USUAL, assert_right, assert_wrong, built


def program():
    return built("whole.cu", *USUAL, "-lcublas", "-lcublasLt")


@pytest.mark.parametrize(
    "scenario", ["products", "vectors", "light_product", "nodes", "repeats_see_every_change"]
)
def test_right_program(assay, scenario):
    assert_right(assay, program(), scenario)


def test_every_launch_of_a_timing_loop_counts(assay):
    assert assert_right(assay, program(), "timing_loop").record["kernels"] == 12000


@pytest.mark.parametrize(
    ("scenario", "kind"),
    [
        ("product_past_its_matrix", "out_of_bounds"),
        ("product_of_unwritten_data", "uninitialized_read"),
        ("nodes_without_an_edge", "race"),
        ("repeat_on_another_stream", "race"),
        ("repeat_after_a_free", "out_of_bounds"),
    ],
)
def test_wrong_program(assay, scenario, kind):
    assert_wrong(assay, program(), scenario, kind)
