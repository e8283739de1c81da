"""`assay exec` on CUDA programs that nvcc builds from programs/."""

import functools
import hashlib
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parents[1] / "programs"
TOOLKIT = os.environ.get("CUDA_HOME", "/usr/local/cuda")
NVCC = shutil.which("nvcc") or shutil.which("nvcc", path=f"{TOOLKIT}/bin")
FULL = pytest.mark.skipif(not os.environ.get("ASSAY_FULL"), reason="long; set ASSAY_FULL=1")


def ptx_for(*architectures):
    return [f"-gencode=arch=compute_{number},code=compute_{number}" for number in architectures]


# Without machine code, which the emulator never reads, nvcc is much quicker.
USUAL = (*ptx_for(80), "-lineinfo")


@functools.cache
def built(source, *flags, runtime="shared"):
    """The program's path. It is kept in the cache, under a hash of all that goes into it."""
    if NVCC is None:
        pytest.skip("needs nvcc")
    command = [NVCC, "-std=c++17", f"-cudart={runtime}", source, *(flags or USUAL)]
    key = hashlib.sha256(repr((command, os.stat(NVCC).st_mtime_ns)).encode())
    for file in sorted(PROGRAMS.iterdir()):
        if file.suffix == ".h" or file.name in command:
            key.update(file.read_bytes())
    folder = Path(os.environ["ASSAY_CACHE_DIR"]).resolve() / "programs" / key.hexdigest()[:16]
    program = folder / Path(source).stem
    if not program.exists():
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f"draft-{os.getpid()}"
        subprocess.run([*command, "-o", draft], cwd=PROGRAMS, check=True)
        draft.rename(program)
    return program


def with_driver():
    return built("driver.cu", *USUAL, "-lcuda")


def execute(assay, *command, flags=(), status=0):
    """The finished process, with its record."""
    done = assay("exec", "--json", "record.json", *flags, "--", *command, status=status)
    done.record = json.loads((assay.folder / "record.json").read_text())
    return done


def assert_right(assay, program, scenario, flags=()):
    done = execute(assay, program, scenario, flags=flags)
    assert done.stdout.endswith("done\n")
    assert done.record["verdict"] == "pass"
    assert done.record["findings"] == done.record["unsupported"] == []
    return done


def assert_wrong(assay, program, scenario, kind):
    done = execute(assay, program, scenario, status=1)
    assert done.record["verdict"] == "fail"
    assert done.record["exit_status"] == 0, done.stderr
    assert {finding["kind"] for finding in done.record["findings"]} == {kind}
    assert done.record["findings"][0]["message"] in done.stderr
    return done


def assert_unsupported(assay, *command, saying, flags=()):
    done = execute(assay, *command, flags=flags, status=3)
    assert done.record["verdict"] == "unsupported"
    assert done.record["findings"] == []
    assert saying in done.record["unsupported"][0]["message"]
    assert saying in done.stderr


def test_any_program_keeps_its_streams_and_its_status(assay):
    script = "read word; echo out $word; echo err $0 >&2; exit 7"
    command = [assay.program, "exec", "--", "sh", "-c", script, "--seed"]
    done = subprocess.run(command, input="in\n", capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (7, "out in\n")
    assert "err --seed\n" in done.stderr
    assert "no kernel ran" in done.stderr


def test_a_fatal_signal_is_the_status(assay):
    execute(assay, "sh", "-c", "kill -KILL $$", status=128 + signal.SIGKILL)


def test_a_record_on_standard_output_stands_alone(assay):
    done = assay("exec", "--json", "-", "--", "echo", "hello")
    assert json.loads(done.stdout)["kernels"] == 0
    assert "hello" in done.stderr


def test_bad_usage(assay):
    assert "absent" in assay("exec", "--", "./absent", status=2).stderr
    assert "sm_80" in assay("exec", "--target", "avx2", "--", "true", status=2).stderr


@pytest.mark.parametrize(
    ("scenario", "kernels"),
    [
        ("launches", 4),
        ("copies", 0),
        ("kinds_of_memory", 4),
        ("symbols", 2),
        ("captured_graph", 3),
        ("large_shared_memory", 1),
        ("errors_that_pass", 4),
        ("host_threads", 8),
        ("padding_and_spare_room", 2),
    ],
)
def test_right_runtime_program(assay, scenario, kernels):
    assert assert_right(assay, built("right.cu"), scenario).record["kernels"] == kernels


def test_times_are_not_claimed(assay):
    record = assert_right(assay, built("right.cu"), "streams_and_events").record
    assert record["executed_on"] == "emulator"
    for words in ["not run on a GPU", "nothing of a GPU's speed"]:
        assert any(words in claim for claim in record["non_claims"])


def test_a_kernel_prints_when_the_host_waits(assay):
    lines = assert_right(assay, built("right.cu"), "printing").stdout.splitlines()
    assert lines == ["launched", "thread 0 says hello 1.50", "thread 1 says hello 1.50", "done"]


@pytest.mark.parametrize(
    ("scenario", "kind"),
    [
        ("overrun", "out_of_bounds"),
        ("managed_overrun", "out_of_bounds"),
        ("host_pointer", "out_of_bounds"),
        ("use_after_free", "out_of_bounds"),
        ("double_free", "out_of_bounds"),
        ("long_copy", "out_of_bounds"),
        ("swapped_copy", "out_of_bounds"),
        ("shared_race", "race"),
        ("global_race", "race"),
        ("uncleared_sum", "uninitialized_read"),
        ("edge_of_tile", "uninitialized_read"),
        ("edge_of_tile_in_managed_memory", "uninitialized_read"),
        ("misaligned", "misaligned"),
        ("large_block", "invalid_launch"),
        ("destroyed_stream", "invalid_launch"),
        ("failed_assertion", "crash"),
        ("endless_loop", "timeout"),
    ],
)
def test_wrong_runtime_program(assay, scenario, kind):
    done = assert_wrong(assay, built("wrong.cu"), scenario, kind)
    for number, line in enumerate((PROGRAMS / "wrong.cu").read_text().splitlines(), 1):
        if line.endswith(f"// {scenario}"):
            assert f"wrong.cu:{number}:" in done.stderr


def test_a_repeated_fault_is_told_once(assay):
    once = assert_wrong(assay, built("wrong.cu"), "global_race", "race").record["findings"]
    often = assert_wrong(assay, built("wrong.cu"), "repeated_race", "race").record["findings"]
    assert [each["occurrences"] for each in often] == [5 * each["occurrences"] for each in once]


@pytest.mark.parametrize(
    ("scenario", "status"), [("race_then_abort", 128 + signal.SIGABRT), ("race_then_quick_exit", 0)]
)
def test_findings_outlive_the_program(assay, scenario, status):
    record = execute(assay, built("wrong.cu"), scenario, status=1).record
    assert (record["findings"][0]["kind"], record["exit_status"]) == ("race", status)


def test_child_processes_are_checked(assay):
    script = f"cd /; '{built('wrong.cu')}' shared_race & '{built('right.cu')}' launches; wait"
    record = execute(assay, "sh", "-c", script, status=1).record
    assert (record["findings"][0]["kind"], record["kernels"]) == ("race", 5)


def test_findings_are_told_when_assay_is_stopped(assay):
    script = f"'{built('wrong.cu')}' shared_race; exec sleep 600"
    command = [assay.program, "exec", "--", "sh", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"done\n"
        process.terminate()
        assert b"race" in process.communicate()[1]
    assert process.returncode == 1


@pytest.mark.parametrize(
    "scenario", ["module", "library_and_packed_arguments", "both_apis", "looked_up"]
)
def test_right_driver_program(assay, scenario):
    assert_right(assay, with_driver(), scenario)


@pytest.mark.parametrize(
    ("scenario", "kind"), [("overrun", "out_of_bounds"), ("empty_block", "invalid_launch")]
)
def test_wrong_driver_program(assay, scenario, kind):
    assert_wrong(assay, with_driver(), scenario, kind)


def test_what_is_lacking_is_unsupported(assay):
    assert_unsupported(assay, built("wrong.cu"), "texture", saying="cudaMallocArray")
    assert_unsupported(assay, with_driver(), "unknown_instruction", saying="txq")
    assert_unsupported(assay, with_driver(), "malformed_ptx", saying="module.ptx:")
    machine_code = built("small.cu", "-gencode=arch=compute_80,code=sm_80")
    assert_unsupported(assay, machine_code, saying="no PTX")
    assert_unsupported(assay, built("small.cu", runtime="static"), saying="-cudart shared")


def test_machine_code_with_line_tables_holds_its_ptx(assay):
    program = built("wrong.cu", "-gencode=arch=compute_80,code=sm_80", "-lineinfo")
    assert "wrong.cu:" in assert_wrong(assay, program, "overrun", "out_of_bounds").stderr


OVERRUN = """__global__ void k(int* p) { p[threadIdx.x] = 1; }
int main() { int* p; cudaMalloc(&p, 16); k<<<1, 5>>>(p); cudaDeviceSynchronize(); }
"""
CMAKE = """cmake_minimum_required(VERSION 3.24)
project(p CUDA)
add_executable(p p.cu)
set_target_properties(p PROPERTIES CUDA_RUNTIME_LIBRARY Static CUDA_ARCHITECTURES native)
"""


@pytest.mark.parametrize(
    "build", ["nvcc p.cu -cudart static -o p", "cmake -G Ninja . && ninja"], ids=["nvcc", "cmake"]
)
def test_a_build_gets_the_flags_that_it_needs(assay, build):
    built("small.cu")
    (assay.folder / "p.cu").write_text(OVERRUN)
    (assay.folder / "CMakeLists.txt").write_text(CMAKE)
    record = execute(assay, "sh", "-c", f"{build} && ./p", status=1).record
    assert "p.cu:1" in record["findings"][0]["message"] and not record["unsupported"]


def test_a_waiver(assay):
    lines = (PROGRAMS / "wrong.cu").read_text().splitlines()
    line = 1 + next(at for at, each in enumerate(lines) if each.endswith("// global_race"))
    waiver = f"race at wrong.cu:{line}: any will do"
    record = assert_right(assay, built("wrong.cu"), "global_race", ["--waive", waiver]).record
    assert record["waivers"] == [waiver] and any(
        "any will do" in each for each in record["non_claims"]
    )
    execute(assay, built("wrong.cu"), "shared_race", flags=["--waive", waiver], status=1)
    assert (
        "reason"
        in assay("exec", "--waive", "race at a.cu:1", "--", "true", status=2).stderr.lower()
    )


def test_the_target_picks_the_ptx(assay):
    program = built("small.cu", *ptx_for(86, "90a"), "-gencode=arch=compute_86,code=sm_86")
    for flags, device, compiled in [
        ([], "8.6", 860),
        (["--target", "sm_90"], "9.0", 900),
        (["--target", "sm_100"], "10.0", 860),
    ]:
        done = execute(assay, program, flags=flags)
        assert done.stdout == f"device {device}\ncompiled for {compiled}\n"
        assert done.record["target"] == f"sm_{device.replace('.', '')}"
    assert_unsupported(assay, program, flags=["--target", "sm_80"], saying="--target sm_")


@pytest.mark.parametrize(
    "flags",
    [
        ["--compress-mode=speed", "--default-stream=per-thread"],
        ["--no-compress", f"-Xlinker=--disable-new-dtags,-rpath,{TOOLKIT}/lib64"],
    ],
    ids=["lz4", "rpath"],
)
def test_ways_to_build(assay, flags):
    assert "compiled for 800" in execute(assay, built("small.cu", *USUAL, *flags)).stdout


def test_device_code_in_two_files(assay):
    program = built("caller.cu", "callee.cu", "-rdc=true", "-lineinfo")
    assert execute(assay, program).stdout == "callee 1\ncaller 49\n"


def test_installed_in_a_path_with_a_space(assay):
    root = assay.folder / "my tools"
    shutil.copytree(assay.build / "lib" / "assay", root / "lib" / "assay", symlinks=True)
    (root / "bin").mkdir()
    assay.program = shutil.copy(assay.program, root / "bin")
    assert_wrong(assay, built("wrong.cu"), "shared_race", "race")
    shutil.rmtree(root / "lib")
    assert "cannot find" in assay("exec", "--", "true", status=2).stderr


def builds(*others):
    """The usual build, and with ASSAY_FULL the others."""
    longer = [pytest.param(flags, marks=FULL, id=" ".join(flags)) for flags in others]
    return pytest.mark.parametrize("flags", [pytest.param(USUAL, id="usual"), *longer])


@builds(ptx_for(75), ptx_for(90), ptx_for(100), ["-G", *ptx_for(80)])
@pytest.mark.parametrize("algorithm", ["reduce", "scan", "sort"])
@pytest.mark.parametrize("library", ["cub", "thrust"])
def test_cub_and_thrust(assay, library, algorithm, flags):
    done = assert_right(assay, built("cub.cu", *flags), f"{library}_{algorithm}")
    assert done.record["kernels"] >= 2


@pytest.mark.parametrize("algorithm", ["scan", "sort"])
def test_look_back_in_a_shuffled_order(assay, algorithm):
    assert_right(assay, built("cub.cu", *USUAL), f"cub_{algorithm}", flags=["--seed", "7"])


@FULL
@pytest.mark.parametrize("architecture", [75, 80, 90])
@pytest.mark.parametrize(
    "scenario",
    [
        "largest",
        "padded_scan",
        "wide_scan",
        "selection",
        "merge_sort",
        "descending_doubles",
        "histogram",
        "runs",
        "segments",
    ],
)
def test_more_of_cub_and_thrust(assay, scenario, architecture):
    assert_right(assay, built("cub_more.cu", *ptx_for(architecture), "-lineinfo"), scenario)


@builds(ptx_for(75), ptx_for(90), ["-G", *ptx_for(80)])
@pytest.mark.parametrize(
    "scenario",
    ["cooperative_grid", "tensor_cores", "mathematics", "locks_and_fences", "virtual_calls"],
)
def test_device_libraries(assay, scenario, flags):
    assert_right(assay, built("device_libraries.cu", *flags), scenario)


@FULL
def test_relaxed_flags_order_nothing_even_in_thrust(assay):
    program = built("cub_more.cu", *ptx_for(80), "-lineinfo")
    assert_wrong(assay, program, "unique_in_place", "race")
