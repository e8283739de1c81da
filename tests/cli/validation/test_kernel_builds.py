"""What a build of a user's kernel decides: whose fault a failure is, threads, and machine code."""

import shutil
import subprocess

import pytest
from test_staleness import BODY, CUDA, FEW, FULL, NEEDS_NVCC, RIGHT, Project


@pytest.fixture
def project(assay):
    return Project(assay)


@pytest.mark.parametrize(
    ("script", "verdict", "status"),
    [
        (None, "unsupported", 3),
        ("echo \"g++: fatal error: cannot execute 'cc1'\"; exit 1", "unsupported", 3),
        ("echo 'fatal error: error writing to a.s: No space left on device'; exit 1", "error", 2),
    ],
)
def test_what_the_machine_lacks_is_no_failure(project, script, verdict, status):
    project.write("k.c", RIGHT + BODY)
    project.manifests("k.c")
    compiler = project.script("cxx", script) if script else "absent"
    for words in (["check", "s.assay", "--kernel", "k.c"], ["gate", "assay.toml"]):
        assert project.assay.record(*words, status=status, ASSAY_CXX=compiler)["verdict"] == verdict
    project.write("k.c", 'void f(void) { puts("out of memory") }')
    assert "does not compile" in project.item("assay.toml", status=1)["message"]


def test_a_missing_python_is_no_failure(project):
    project.write("k.py", "def launch(x):\n    return x * 2\n")
    project.manifests("k.py")
    project.assay("gate", "assay.toml", status=3, ASSAY_PYTHON="absent")
    project.assay("gate", "assay.toml", status=3, ASSAY_PYTHON=shutil.which("false"))


@pytest.mark.parametrize(("threads", "status"), [(True, "not_run"), (False, "tested")])
def test_threads_of_a_library_are_not_taken_for_none(project, threads, status):
    start = "pthread_t t; pthread_create(&t, 0, f, 0); pthread_join(t, 0);" if threads else "f(0);"
    project.library(
        "libpool.so", f"#include <pthread.h>\nvoid pool(void* (*f)(void*)) {{ {start} }}\n"
    )
    helpers = 'void pool(void* (*)(void*));\nconst char* word = "pthread_create";\n'
    helpers += "static void* task(void* p) { return p; }\n"
    project.write("k.c", helpers + RIGHT + BODY.replace("for", "pool(task); for"))
    flags = f"--cflags=-L. -lpool -Wl,-rpath,{project.folder}"
    record = project.assay.record("check", "s.assay", "--kernel", "k.c", flags, *FEW)
    found = {each["name"]: each["status"] for each in record["steps"][0]["obligations"]}
    assert found["race_free"] == status


ASYNC_COPY = CUDA.replace("{ y[", '{ asm volatile("cp.async.wait_all;"); y[')


@NEEDS_NVCC
def test_ptxas_refuses_what_the_target_lacks(project):
    project.write("k.cu", ASYNC_COPY)
    words = ["check", "s.assay", *FEW, "--kernel"]
    assert (
        "requires .target sm_80" in project.assay(*words, "k.cu", "--target=sm_75", status=2).stderr
    )
    project.assay(*words, "k.cu")
    build = "nvcc -gencode=arch=compute_75,code=compute_75 -shared -Xcompiler=-fPIC -cudart=none"
    subprocess.run([*build.split(), "k.cu", "-o", "k.so"], cwd=project.folder, check=True)
    assert "cannot be built for sm_80" in project.assay(*words, "k.so", status=2).stderr


MANY_REGISTERS = """#include <cstdint>
__global__ void k(const float* x, float* y, int n) {
  if (threadIdx.x >= n) return;
  float held[100];
#pragma unroll
  for (float& each : held) each = *(const volatile float*)(x + threadIdx.x);
#pragma unroll
  for (int i = 99; i >= 0; --i) *(volatile float*)(y + threadIdx.x) = held[i] * 2;
}
extern "C" void launch(const float* x, float* y, int64_t N) { k<<<1, 1024>>>(x, y, N); }
"""


@NEEDS_NVCC
@pytest.mark.parametrize(
    ("flags", "kinds"),
    [
        ("-O2", ["invalid_launch"]),
        pytest.param("-maxrregcount=64", [], marks=FULL),
        pytest.param("-arch=compute_75", ["invalid_launch"], marks=FULL),
    ],
)
def test_a_block_must_fit_its_registers(project, flags, kinds):
    project.write("k.cu", MANY_REGISTERS)
    words = ["check", "s.assay", "--kernel", "k.cu", f"--cflags={flags}", *FEW]
    record = project.assay.record(*words, status=len(kinds))
    assert [each["kind"] for each in record["findings"]] == kinds


@pytest.mark.parametrize("ending", ["", "} stray"])
def test_a_source_that_ends_too_early_gets_a_cause(assay, ending):
    graph = assay.graph("input x: f32[1]\ny = x + 1\noutput y\n")
    (assay.folder / "k.c").write_text("void launch(const float* x, float* y) { *y = *x;" + ending)
    assert "error" in assay("check", graph, "--kernel", "k.c", status=2).stderr.partition("\n")[2]


SCALED = "dim N = 1..64\ninput x: f32[N]\ninput by: f32[]\ninput shift: i32[]\n"
SCALED += "y = x * by + cast(shift, f32)\noutput y\n"


@pytest.mark.parametrize("file", ["k.cpp", pytest.param("k.cu", marks=NEEDS_NVCC)])
def test_scalars_by_value_and_host_code_that_does_not_link(project, file):
    project.write("s.assay", SCALED)
    for sign, status in (("+", 0), ("-", 1)):
        work = f"for (int i = 0; i < N; ++i) y[i] = x[i] * by {sign} (float)shift;"
        declared = "(const float* x, float by, int32_t shift, float* y, int64_t N)"
        text = "#include <cstdint>\nvoid absent();\nvoid benchmark() { absent(); }\n"
        if file == "k.cu":
            text += f"__global__ void k{declared} {{ {work} }}\n"
            work = "k<<<1, 1>>>(x, by, shift, y, N);"
        project.write(file, f'{text}extern "C" void launch{declared} {{ {work} }}\n')
        project.assay("check", "s.assay", "--kernel", file, *FEW, status=status)


def test_a_build_with_a_library_is_kept_until_that_changes(project):
    project.scale("libscale.so", 2)
    project.write("k.c", "float scale(void);\n#define SCALE scale()\n" + BODY)
    compiler = project.script("cxx", 'echo "$@" >> calls; exec g++ "$@"')
    words = ["check", "s.assay", "--kernel", "k.c", *FEW]
    words.append(f"--cflags=-L. -lscale -Wl,-rpath,{project.folder}")
    compilations = []
    for _ in range(2):
        project.assay(*words, ASSAY_CXX=compiler)
        calls = (project.folder / "calls").read_text().splitlines()
        compilations.append(sum("/plain.so" in each for each in calls))
    assert compilations[0] == compilations[1] > 0
    project.scale("libscale.so", 3)
    project.assay(*words, status=1, ASSAY_CXX=compiler)
