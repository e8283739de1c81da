"""`check --kernel`, `replay` and `init`, on host kernels."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

DOUBLE = "dim M = 1..40\ndim N = 1..70\ninput x: f32[M, N]\ny = x * 2\noutput y"
HEAD = "#include <assert.h>\n#include <math.h>\n#include <stdint.h>\n#include <stdlib.h>\n"
SIGNATURE = "void launch(const float* x, float* y, int64_t M, int64_t N)"
RIGHT = "for (int64_t i = 0; i < M * N; ++i) y[i] = 2 * x[i];"
FEW = ["--cases", "20"]


def kernel(assay, body=RIGHT, name="k.c", signature=SIGNATURE, graph=DOUBLE):
    linkage = "" if name.endswith(".c") else 'extern "C" '
    (assay.folder / name).write_text(f"{HEAD}{linkage}{signature} {{\n{body}\n}}\n")
    return ["check", assay.graph(graph), "--kernel", name]


def finding(assay, *words, **options):
    (found,) = assay.record(*words, status=1, **options)["findings"]
    return found


def test_a_pass_says_what_it_covered(assay):
    words = kernel(assay, RIGHT + "\nif (N > 70) {\n  y[0] = 0;\n}")
    record = assay.record(*words)
    assert (record["backend"], record["executed_on"]) == ("cpu", "host")
    assert record["dims_checked"] == {"least": {"M": 1, "N": 1}, "greatest": {"M": 40, "N": 70}}
    assert record["kernel"]["lines_never_run"] == {"k.c": [8]}
    assert record["exhaustive"] == ["every size of M and N"]
    assert record["kernel"]["sanitizers"] == {"AddressSanitizer": record["cases"] - 40 * 70}
    assert record["kernel"]["elements_without_tolerance"] > 0
    assert "never ran: k.c:8\n" in assay(*words).stdout


def test_the_seed_decides_the_cases(assay):
    log = 'FILE* f = fopen("calls", "a"); fprintf(f, "%ld %ld %a\\n", M, N, x[0]); fclose(f);'
    words = [*kernel(assay, RIGHT + log), "--cflags=-include stdio.h", "--cases", "60"]

    def calls(*flags):
        assay(*words, *flags)
        text = (assay.folder / "calls").read_text()
        (assay.folder / "calls").unlink()
        return text

    assert calls("--seed", "5") == calls("--seed", "5", "--threads", "1") != calls("--seed", "6")


def test_a_failure_is_shrunk_explained_saved_and_replayed(assay):
    words = kernel(
        assay, RIGHT + " if (M > 2 && N > 32) for (int i = 1; i <= M; ++i) ++y[i*N - 1];"
    )
    found = finding(assay, *words)
    assert (found["kind"], found["dims"]) == ("mismatch", {"M": 3, "N": 33})
    assert found["pattern"] == "the last column (3 of 99 elements)"
    assert [found["element"][key] for key in ["indices", "got", "expected"]] == [[0, 32], "1", "0"]
    saved = assay.folder / found["counterexample"]
    assert not np.load(saved / "x.npy").any()
    assert np.load(saved / "y.got.npy").sum(axis=0)[32] == 3
    assert np.load(saved / "y.expected.npy").shape == (3, 33)
    assert finding(assay, "replay", saved)["message"] == found["message"]

    kernel(assay)
    assert "does not fail" in assay("replay", saved).stdout
    (assay.folder / "k.c").unlink()
    assert finding(assay, "replay", saved / "case.json")["dims"] == found["dims"]


@pytest.mark.parametrize(
    ("condition", "pattern"),
    [
        ("row >= 32", "rows from 32 on"),
        ("row / 8 == 1 && column / 16 == 2", "one tile, rows 8 to 15 and columns 32 to 47"),
        ("column % 4 == 1", "columns 1, 5, ... 69"),
        ("(row * 7 + column * 3) % 11 == 0", "scattered places"),
    ],
)
def test_the_wrong_elements_have_a_pattern(assay, condition, pattern):
    body = "for (int row = 0; row < M; ++row) for (int column = 0; column < N; ++column)"
    body += " y[row * N + column] = 2 * x[row * N + column] + (CONDITION);"
    words = [*kernel(assay, body), f"-DCONDITION={condition}", "--dim", "M=40", "--dim", "N=70"]
    assert finding(assay, *words)["pattern"].startswith(pattern)


@pytest.mark.parametrize(
    ("statement", "kind", "saying"),
    [
        ("abort();", "crash", "Aborted"),
        ("assert(N < 5);", "crash", "N < 5"),
        ("exit(0);", "crash", "status 0"),
        ("*(volatile int*)0 = 1;", "crash", "segmentation fault"),
        ("for (;;) {}", "timeout", "did not return"),
        ("y[M * N] = 0;", "out_of_bounds", "k.c:6: the kernel writes y[5]"),
        ("*(volatile float*)(x - 2);", "out_of_bounds", "reads x[-2]"),
    ],
)
def test_any_end_of_the_process_is_a_finding(assay, statement, kind, saying):
    found = finding(assay, *kernel(assay, f"{RIGHT} if (N >= 5) {statement}"), "--timeout", "1")
    assert found["kind"] == kind
    assert saying in found["message"]
    assert kind == "timeout" or found["dims"] == {"M": 1, "N": 5}


@pytest.mark.parametrize("name", ["k.c", "k.cpp"])
@pytest.mark.parametrize(
    "parameters",
    [
        "const float* x, float* y, int M, int N",
        "const float* x, float* y, int64_t M",
        "const double* x, float* y, int64_t M, int64_t N",
    ],
)
def test_a_wrong_signature_prints_the_right_one(assay, name, parameters):
    words = kernel(assay, "", name, f"void launch({parameters})")
    assert SIGNATURE in assay(*words, status=2).stderr


def test_a_crash_during_another_threads_report_does_not_replace_it(assay):
    body = """int __asan_report_present(void) __attribute__((weak)), omp_get_thread_num(void);
volatile float* own = malloc(8);
#pragma omp parallel num_threads(2)
if (omp_get_thread_num() == 0) own[2] = 1;
else if (__asan_report_present) { while (!__asan_report_present()) {} *(volatile int*)16 = 0; }
"""
    found = finding(assay, *kernel(assay, body + RIGHT))
    assert found["kind"] == "out_of_bounds"
    assert "k.c:9: heap-buffer-overflow on a write" in found["message"]


def test_a_wrong_result_is_traced_to_its_race(assay):
    racing = "\n#pragma omp parallel num_threads(2)\ny[0] = 2 * x[0] + 1;"
    found = finding(assay, *kernel(assay, RIGHT + racing))
    assert found["kind"] == "race"
    assert finding(assay, "replay", found["counterexample"])["kind"] == "race"


def test_a_replay_repeats_a_threaded_kernel(assay):
    wrong = "\n#pragma omp parallel for\n" + RIGHT.replace("2 *", "3 *")
    found = finding(assay, *kernel(assay, wrong))
    second_run = 'FILE* f = fopen("ran", "wx"); if (f) { fclose(f); ' + RIGHT + " return; }"
    kernel(assay, second_run + wrong)
    again = finding(assay, "replay", found["counterexample"], "--cflags=-include stdio.h")
    assert again["kind"] == "mismatch"


def test_bad_kernels_and_flags_are_errors(assay):
    message = assay(*kernel(assay, "y[0] = nothing;"), status=2).stderr
    assert "k.c:6:8: error" in message
    words = kernel(assay)
    for flags, saying in [
        (["--entry", "other"], SIGNATURE.replace("launch", "other")),
        (["--entry", "a b"], "not the name of a C function"),
        (["--backend", "cuda"], "is a kernel for cpu"),
        (["--cflags='-O1"], "not closed"),
        (["--timeout", "0"], "--timeout"),
    ]:
        assert saying in assay(*words, *flags, status=2).stderr
    for name, saying in [("gone.c", "cannot read"), ("g.assay", ".cpp, .py or .so")]:
        assert saying in assay(*words[:3], name, status=2).stderr
    assert "--kernel" in assay(*words[:2], "-DX", status=2).stderr


def test_a_missing_compiler_is_unsupported(assay):
    record = assay.record(*kernel(assay, name="k.cu"), status=3, ASSAY_NVCC="absent")
    assert record["unsupported"][0]["reason"] == "no_toolchain"


def test_a_changed_header_is_compiled_again(assay):
    (assay.folder / "my headers").mkdir()
    header = assay.folder / "my headers" / "factor.h"
    words = kernel(assay, '#include "factor.h"\n' + RIGHT.replace("2", "FACTOR"))
    for factor, status in [(2, 0), (3, 1)]:
        header.write_text(f"#define FACTOR {factor}\n")
        assay(*words, "-I", header.parent, *FEW, status=status)


def test_a_library_has_guard_pages_and_non_claims(assay):
    def library(body):
        words = kernel(assay, body, graph=DOUBLE.replace("N]", "N] align 4"))
        subprocess.run(
            ["gcc", "-shared", "-fPIC", "k.c", "-o", "k.so"], cwd=assay.folder, check=True
        )
        return [*words[:3], "k.so"]

    assert any("race" in claim for claim in assay.record(*library(RIGHT))["non_claims"])
    found = finding(assay, *library(RIGHT + " *(volatile float*)(x + M * N);"))
    assert found["kind"] == "out_of_bounds"


def test_an_undefined_result_may_be_anything_but_a_nan_must_spread(assay):
    graph = DOUBLE.replace("x * 2", "sqrt(x)")
    body = RIGHT.replace("2 * x[i]", "x[i] >= 0 ? sqrtf(x[i]) : 7")
    assay(*kernel(assay, body, graph=graph), *FEW)
    found = finding(assay, *kernel(assay, body, graph=graph.replace("N]", "N] with nan")))
    assert found["element"]["expected"] == "nan"


OPENMP = """
float* twice = malloc(M * N * sizeof(float));
int64_t count = 0, shared;
#pragma omp parallel
{
#pragma omp single
  shared = M * N;
#pragma omp for schedule(guided) reduction(+ : count) WAIT
  for (int64_t i = 0; i < shared; ++i) twice[i] = 2 * x[i], ++count;
#pragma omp sections
  {
#pragma omp section
    for (int64_t i = 0; i < M * N; i += 2) y[i] = twice[i];
#pragma omp section
    for (int64_t i = 1; i < M * N; i += 2) y[i] = twice[i];
  }
}
assert(count == M * N);
free(twice);
"""


def test_openmp_orders_its_threads_unless_told_not_to(assay):
    words = kernel(assay, OPENMP)
    assert assay.record(*words, "-DWAIT=", *FEW)["kernel"]["sanitizers"]["ThreadSanitizer"] > 0
    assay(*words, "-DWAIT=nowait", status=1)


ROWS = """
for (int row = 0; row < M; ++row) {
  const OFFSET from = row * N;
  const int64_t to = row * N;
  memcpy(y + TO, x + from, N);
}
"""


@pytest.mark.parametrize(
    ("offset", "target", "rows", "kind"),
    [
        ("int", "to", 2_200_000, "out_of_bounds"),
        ("unsigned", "to", 4_400_000, "mismatch"),
        ("unsigned", "from", 4_400_000, "unwritten_output"),
        ("int64_t", "to", 2_200_000, None),
    ],
)
def test_an_offset_that_overflows_only_at_the_end(assay, offset, target, rows, kind):
    """With all sizes fixed, only the vast cases run."""
    graph = f"dim M = {rows}\ndim N = 1001\ninput x: i8[M, N]\ny = x * 1\noutput y"
    words = kernel(assay, ROWS, signature=SIGNATURE.replace("float", "int8_t"), graph=graph)
    words += [f"-DOFFSET={offset}", f"-DTO={target}", "--cflags=-include string.h"]
    if kind:
        assert finding(assay, *words)["kind"] == kind
        return
    *_, streamed = assay.record(*words, status=3)["kernel"]["partial_cases"]
    assert streamed["extent"].startswith("all of it ran")
    assert streamed["elements_checked"] > 0


def test_given_inputs_are_the_first_case(assay):
    words = kernel(assay, RIGHT + " if (x[0] == 123.5f) y[0] = 0;")
    found = finding(assay, *words, *assay.inputs(x=np.full((2, 2), 123.5, np.float32)))
    assert found["dims"] == {"M": 2, "N": 2}


def test_a_damaged_counterexample_is_an_error(assay):
    saved = assay.folder / finding(assay, *kernel(assay, ""))["counterexample"]
    text = (saved / "case.json").read_text()
    case = json.loads(text)
    call = case["calls"][0]
    for damaged, saying in [
        (text[:50], "parse error"),
        ("[" * 1000, "nested"),
        (json.dumps(case | {"format": 3}), "formats 1 and 2"),
        (json.dumps(case | {"format": 2}), "'plan' not found"),
        (json.dumps(case | {"calls": []}), "no calls"),
        (json.dumps(case | {"calls": [call | {"dims": {"M": 2, "N": 1}}]}), "shape [2, 1]"),
        (json.dumps(case | {"calls": [call | {"offsets": [3]}]}), "multiple of 256"),
        (json.dumps(case | {"calls": [call | {"seed": 1e30}]}), "1e+30 is not written as"),
    ]:
        (saved / "case.json").write_text(damaged)
        assert saying in assay("replay", saved, status=2).stderr
    (saved / "case.json").write_text("\ufeff" + text.replace("\n", "\r\n"))
    assay("replay", saved, status=1)


def test_every_skeleton_compiles_and_none_overwrites(assay):
    names = assay("init", "nothing", status=2).stderr.split("there are ")[1].strip().split(", ")
    assert len(names) > 10
    for name in names:
        graph, source = assay.record("init", name, "--language", "c", "--output", "new")["files"]
        assert assay.record("plan", graph)["verdict"] == "pass"
        subprocess.run(["gcc", "-fsyntax-only", Path(assay.folder, source)], check=True)
    assert finding(assay, "check", graph, "--kernel", source)["kind"] == "unwritten_output"
    assert "exists already" in assay("init", name, "--output", "new", status=2).stderr
