"""Where several rules fit, the choice is by cost, forced or measured."""

import os

import assay as api
import numpy as np
import pytest

PRODUCT = "input a: f32[6, 64]\ninput b: f32[64, 80]\ny = matmul(a, b)\noutput y\n"


def step_of(assay, *words, **environment):
    (step,) = assay.record(*words, "--threads", 1, **environment)["steps"]
    return step


def costs(step):
    return {each["rule"]: each["cost"] for each in step["candidates"]}


def test_the_cheapest_rule_is_taken_unless_another_is_forced(assay):
    graph = assay.graph(PRODUCT)
    step = step_of(assay, "plan", graph)
    assert step["cost"] == min(costs(step).values())
    dearest = max(costs(step), key=costs(step).get)
    assert dearest != step["rule"]
    assert step_of(assay, "check", graph, "--rule", dearest, "--cases", 9)["rule"] == dearest
    assert "applies to no step" in assay("plan", graph, "--rule", "cpu.rows", status=2).stderr
    assert "did you mean 'cpu.rows'" in assay("plan", graph, "--rule", "cpu.row", status=2).stderr


def test_tuning_measures_once_and_only_rules_that_pass(assay):
    graph = assay.graph(PRODUCT)
    estimated = step_of(assay, "plan", graph)
    # This compiler spoils the first kernel that it sees: that of the rule which looks cheapest.
    compiler = assay.folder / "cxx"
    compiler.write_text(
        '#!/bin/sh\nfor word; do case $word in *.cpp) [ -f "$0.first" ] || cp "$word" "$0.first"\n'
        'cmp -s "$0.first" "$word" && sed -i "s/= fused(/= 2 * fused(/" "$word";; esac; done\n'
        'exec g++ "$@"\n'
    )
    compiler.chmod(0o755)
    broken = {"ASSAY_CXX": str(compiler), "ASSAY_CACHE_DIR": str(assay.folder / "cache")}
    assay("check", graph, status=1, **broken)

    tuned = step_of(assay, "check", graph, "--tune", **broken)
    assert tuned["rule"] != estimated["rule"]
    assert tuned["cost"] != costs(estimated)[tuned["rule"]]
    assert step_of(assay, "plan", graph, "--tune", **broken)["cost"] == tuned["cost"]


def test_every_schedule_is_measured_and_python_can_ask_for_that():
    text = "input x: f32[1, 40, 9, 9]\ninput w: f32[48, 40, 3, 3]\ny = conv2d(x, w)\noutput y"
    weights = {"w": np.ones((48, 40, 3, 3), np.float32)}
    program = api.compile(text, backend="cpu", weights=weights, freeze=True, tune=True, cases=3)
    (step,) = program.evidence.record.steps
    seconds = [each.cost for each in step.candidates]
    assert len(set(seconds)) == 6 and step.cost == min(seconds)
    assert (program(x=np.ones((1, 40, 9, 9), np.float32))["y"] == 360).all()


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
@pytest.mark.parametrize(
    "text",
    [
        "input x: f32[1, 1301]\ninput w: f32[1301, 203]\ny = relu(matmul(x, w))",
        "input x: f32[3, 9001]\ninput w: f32[9001, 33]\ny = matmul(x, w)",
        "input x: f32[200003] with inf, nan\ny = sum(x * x) / 3",
        "input x: i32[1, 131072]\ny = sum(x, axis=1) + min(x, axis=1)",
    ],
)
def test_one_long_sum_is_shared_between_threads_with_the_same_result(assay, text):
    graph = assay.graph(text + "\noutput y")
    forced = ["--rule", "cpu.matmul.streaming"] if "matmul" in text else []
    words = [graph, "--backend", "cpu", *forced]
    lowered = [
        assay("plan", *words, "--threads", count, "--print-after", "lower").stderr
        for count in (1, 2)
    ]
    assert "of the parts" in lowered[0] and lowered[0] == lowered[1]
    assay("check", *words, "--cases", 12)
