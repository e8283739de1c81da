"""Where several rules fit, the choice is by cost, forced or measured."""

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
