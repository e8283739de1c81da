"""Under `assay exec`, the host's calls get the answers that CUDA's documents give."""

import pytest
from test_exec import assert_right, assert_unsupported, assert_wrong, built, ptx_for


def program():
    # With machine code, which says how many registers each kernel takes.
    return built("host_api.cu", "-arch=sm_80", "-lineinfo")


@pytest.mark.parametrize(
    "scenario",
    [
        "modes_that_allow_it",
        "beside_a_capture",
        "unfinished_events",
        "limits",
        "flags_that_are_wrong",
    ],
)
def test_right_program(assay, scenario):
    assert_right(assay, program(), scenario)


@pytest.mark.parametrize(
    ("scenario", "kind", "saying"),
    [
        ("refused_in_a_capture", "invalid_launch", "an allocation is made while stream"),
        ("refused_in_other_threads", "invalid_launch", "another thread ends it"),
        ("refused_even_if_relaxed", "invalid_launch", "a wait for the device"),
        ("refused_merge", "invalid_launch", "another capture"),
        ("refused_unjoined", "invalid_launch", "forked"),
        ("refused_legacy_capture", "invalid_launch", "legacy default stream"),
        ("refused_in_a_callback", "invalid_launch", "a function that a stream runs"),
        ("refused_for_its_registers", "invalid_launch", "registers"),
        ("time_taken_for_a_wait", "race", "with the host"),
        ("stack_overflow", "crash", "stack"),
        ("store_to_read_only_memory", "input_modified", "registered range"),
        ("transfers_after_a_fault", "out_of_bounds", "host_api.cu"),
    ],
)
def test_wrong_program(assay, scenario, kind, saying):
    assert saying in assert_wrong(assay, program(), scenario, kind).stderr


def test_an_unknown_attribute_is_not_skipped(assay):
    assert_unsupported(assay, program(), "unknown_attribute", saying="launch attribute 15")


@pytest.mark.parametrize(
    "scenario",
    [
        "reads_too_early",
        "no_trigger_flushes_nothing",
        "overwrites_what_is_being_read",
        "overtakes_two",
        "a_fill_between",
        "in_a_graph",
    ],
)
def test_a_dependent_launch(assay, monkeypatch, scenario):
    overlap = built("overlap.cu", *ptx_for(90), "-lineinfo")
    claims = assert_right(assay, overlap, scenario).record["non_claims"]
    assert any("never triggers" in claim for claim in claims) == scenario.startswith("no_trigger")
    monkeypatch.setenv("FORGET", "1")
    assert "race in a dependent launch" in assert_wrong(assay, overlap, scenario, "race").stderr
