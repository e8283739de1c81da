"""`check --kernel` on .hip files: the language, the evidence, and what is missing or refused."""

import shutil

import pytest
from test_exec import FULL, PROGRAMS

HAS_CLANG = any(shutil.which(f"clang++-{version}") for version in range(17, 41))
NEEDS_CLANG = pytest.mark.skipif(not HAS_CLANG, reason="needs Clang 17 or later")
NEEDS_HIPCC = pytest.mark.skipif(not shutil.which("hipcc"), reason="needs hipcc")
COPY = "input x: f32[8]\ny = x * 1\noutput y"


def kernel(assay, statement="", parameters="const float* x, float* y"):
    (assay.folder / "k.hip").write_text(
        "#include <hip/hip_runtime.h>\n"
        f"__global__ void copy(const float* x, float* y) {{\n{statement}\n"
        "y[threadIdx.x] = x[threadIdx.x]; }\n"
        f'extern "C" void launch({parameters}) {{ copy<<<1, 8>>>((float*)x, y); }}\n'
    )
    return ["check", assay.graph(COPY), "--kernel", "k.hip", "--cases", "3"]


def about_machine_code(record):
    (claim,) = (claim for claim in record["non_claims"] if claim.startswith("AMD's machine code"))
    return claim


def waves(assay, target, lanes, *flags, **environment):
    graph = assay.graph(COPY.replace("f32", "f16"))
    words = ["check", graph, "--kernel", PROGRAMS / "waves.hip", "--cases", "3", f"-DWAVE={lanes}"]
    record = assay.record(*words, *(["--target", target] if target else []), *flags, **environment)
    assert (record["backend"], record["executed_on"]) == ("hip", "emulator")
    assert record["target"] == (target or "gfx90a")
    assert f"waves of {lanes}" in about_machine_code(record)
    return record


@NEEDS_CLANG
@pytest.mark.parametrize(
    ("target", "lanes"),
    [("", 64), ("gfx1100", 32), ("gfx942", 64), pytest.param("gfx950", 64, marks=FULL)],
)
def test_the_language_without_amds_compiler(assay, target, lanes):
    record = waves(assay, target, lanes, "-DNEWER", ASSAY_HIPCC="absent")
    assert "not compiled" in about_machine_code(record)


@FULL
@NEEDS_CLANG
@NEEDS_HIPCC
@pytest.mark.parametrize(("target", "lanes"), [("gfx90a", 64), ("gfx1030", 32)])
def test_amds_compiler_takes_the_same_language(assay, target, lanes):
    assert f"compiled the source for {target}" in about_machine_code(waves(assay, target, lanes))


@FULL
@NEEDS_CLANG
@NEEDS_HIPCC
def test_an_old_release_of_hip_is_not_the_sources_fault(assay):
    claim = about_machine_code(waves(assay, "gfx1030", 32, "-DNEWER"))
    assert "too old" in claim or "compiled the source" in claim


@NEEDS_CLANG
@NEEDS_HIPCC
def test_what_only_amds_compiler_takes_is_unsupported(assay):
    words = kernel(assay, 'int v; asm volatile("v_mov_b32 %0, 0" : "=v"(v));')
    (lack,) = assay.record(*words, status=3)["unsupported"]
    assert (lack["backend"], lack["reason"]) == ("hip", "instruction")


@FULL
@NEEDS_CLANG
@NEEDS_HIPCC
def test_what_amds_compiler_refuses_is_an_error(assay):
    words = kernel(assay, "__shared__ volatile float wide[20000]; wide[threadIdx.x] = 0;")
    assert "local memory" in assay(*words, status=2).stderr


@FULL
@NEEDS_CLANG
@pytest.mark.parametrize(
    ("statement", "status", "saying"),
    [
        ("y[0] = nothing;", 2, "k.hip:3:8: error"),
        ("__shfl_down_sync(0xffffffff, x[0], 1);", 2, "64 bits"),
        ("__builtin_amdgcn_s_getpc();", 3, "s_getpc"),
        ('asm volatile("s_waitcnt lgkmcnt(0)");', 3, "unsupported"),
    ],
)
def test_errors_without_amds_compiler(assay, statement, status, saying):
    done = assay(*kernel(assay, statement), status=status, ASSAY_HIPCC="absent")
    assert saying in done.stdout + done.stderr


@FULL
@NEEDS_CLANG
def test_a_wrong_signature_and_a_skeleton(assay):
    words = kernel(assay, parameters="const double* x, float* y")
    assert "launch(const float* x, float* y)" in assay(*words, status=2).stderr
    graph, source = assay.record("init", "add", "--language", "hip")["files"]
    (found,) = assay.record("check", graph, "--kernel", source, status=1)["findings"]
    assert found["kind"] == "unwritten_output"


def test_missing_tools_and_bad_targets(assay):
    words = kernel(assay)
    (lack,) = assay.record(*words, status=3, ASSAY_CLANG="absent")["unsupported"]
    assert (lack["backend"], lack["reason"]) == ("hip", "no_toolchain")
    assert "gfx1030" in assay(*words, "--target", "sm_80", status=2).stderr
    assert "kernel for hip" in assay(*words, "--backend=cuda", status=2, ASSAY_CLANG="no").stderr
