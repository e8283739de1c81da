"""Missing waits, under `assay exec`: each program is right with its wait, and wrong without."""

import signal

import pytest
from test_exec import FULL, USUAL, assert_right, assert_wrong, built, execute

BETWEEN_STREAMS = [
    "events_in_a_chain",
    "through_the_default_stream",
    "before_any_stream_was_made",
    "copy_beside_a_non_blocking_stream",
    "copy_within_the_device",
    "overwritten_while_it_is_read",
    "interleaved",
    "constant_memory",
    "stream_ordered_allocation",
    "branches_of_a_graph",
    "each_threads_own_stream",
    "flag_between_kernels",
]
WITH_THE_HOST = [
    "host_reads_a_copy",
    "host_refills_a_source",
    "host_reads_a_managed_variable",
    "host_shares_a_page",
    "host_writes_registered_memory",
    "double_buffering",
    "callback_tells_the_host",
    "flag_tells_the_host",
    "own_handler_of_faults",
]
UNSEEN = {
    "flag_between_kernels": "wait for the other's flag",
    "callback_tells_the_host": "a callback",
    "flag_tells_the_host": "a flag in host memory",
    "double_buffering": "shares with other data",
}


@pytest.mark.parametrize("scenario", BETWEEN_STREAMS + WITH_THE_HOST)
def test_a_wait_that_is_needed(assay, monkeypatch, scenario):
    claims = assert_right(assay, built("streams.cu"), scenario).record["non_claims"]
    assert any(UNSEEN.get(scenario, "not run on a GPU") in claim for claim in claims)
    monkeypatch.setenv("FORGET", "1")
    said = assert_wrong(assay, built("streams.cu"), scenario, "race").stderr
    assert ("between streams" if scenario in BETWEEN_STREAMS else "with the host") in said


def test_a_crash_is_still_the_programs_own(assay):
    execute(assay, built("streams.cu"), "crash_beside_watched_memory", status=128 + signal.SIGSEGV)


@FULL
def test_the_build_decides_what_stream_zero_is(assay):
    assert_right(assay, built("streams.cu"), "two_threads_on_stream_zero")
    program = built("streams.cu", *USUAL, "--default-stream=per-thread")
    assert_wrong(assay, program, "two_threads_on_stream_zero", "race")
