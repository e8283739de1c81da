"""The programs behind `./dev gpu`, with the emulator's libcuda.so.1 where a GPU's would be."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from test_exec import FULL, NVCC


def compare(assay, *words, status=0, target="sm_90"):
    program = assay.build / "bin" / "assay_compare_instructions"
    return assay("exec", "--target", target, "--", program, *words, status=status)


def test_the_emulator_is_not_taken_for_a_gpu(assay):
    assert "no GPU" in compare(assay, status=3).stderr
    done = assay("exec", "--", assay.root / "bench" / "gpu" / "run.sh", assay.build, status=3)
    assert done.stdout.endswith("Nothing was run.\n")


@pytest.mark.parametrize(
    ("target", "only", "least"), [("sm_90", "", 1000), ("sm_100", "tcgen05", 30)]
)
def test_every_form_runs(assay, target, only, least):
    output = compare(assay, "--self-test", "--cases", "32", "--only", only, target=target).stdout
    summary = re.fullmatch(r"(\d+) forms .*: \1 agree, 0 do not, \d+ need another GPU\n", output)
    assert summary and int(summary[1]) > least, output


@pytest.mark.parametrize(
    ("form", "instead"),
    [
        ("fma.rn.f32", "fma.rz.f32"),
        ("add.rn.f16x2", "add.rn.ftz.f16x2"),
        ("cvt.rzi.s32.f64", "cvt.rmi.s32.f64"),
        ("shf.l.wrap.b32", "shf.l.clamp.b32"),
        ("vote.sync.all.pred", "vote.sync.uni.pred"),
        ("sqrt.approx.f32", "sqrt.approx.ftz.f32"),
        ("x4.trans.shared", "x4.shared"),
        ("m16n8k32.row.col.s32.s8.s8", "m16n8k32.row.col.s32.s8.u8"),
        ("m64n16k32.s32.s8.s8", "m64n16k32.s32.s8.u8"),
        ("bulk_group.min.s32", "bulk_group.min.u32"),
    ],
)
def test_a_planted_difference_is_reported(assay, form, instead):
    done = compare(assay, "--self-test", "--only", form, "--plant", form, instead, status=1)
    assert re.match(rf"FAIL \S*{form}.*results differ.*the device gave 0x", done.stdout)


def test_the_forms_after_a_fault_still_run(assay):
    plant = ["--plant", "fma.rn.f32", "trap; fma.rn.f32"]
    output = compare(assay, "--self-test", "--only", "fma.r", *plant, status=1).stdout
    assert re.search(r"^FAIL fma.rn.f32: on the device", output, re.M)
    assert re.search(r": [1-9]\d* agree, 1 do not", output), output


def test_saved_results_stand_in_for_the_gpu(assay):
    only = ["--only", "fma.rn.f32"]
    compare(assay, "--self-test", *only, "--save", "saved")
    assert "1 agree" in compare(assay, *only, "--load", "saved").stdout
    (results,) = (path for path in (assay.folder / "saved").iterdir() if path.name != "device")
    results.write_bytes(bytes(results.stat().st_size))
    assert compare(assay, *only, "--load", "saved", status=1).stdout.startswith("FAIL fma.rn.f32")


def test_a_modelled_form_may_differ_within_its_error(assay):
    form = "rcp.approx.f32"
    done = compare(assay, "--self-test", "--only", form, "--plant", form, "rcp.rp.f32")
    assert re.match(rf"ok   {form} .* at most 0\.\d+ of the allowed error", done.stdout)


@pytest.mark.skipif(NVCC is None, reason="needs ptxas")
@pytest.mark.parametrize(("capability", "only"), [("90", ""), ("100", "tcgen05")])
def test_ptxas_accepts_every_form(assay, capability, only):
    ptx = compare(assay, "--print-ptx", capability, "--only", only).stdout
    (assay.folder / "forms.ptx").write_text(ptx)
    ptxas = Path(NVCC).resolve().with_name("ptxas")
    subprocess.run(
        [ptxas, "-O0", f"-arch=sm_{capability}a", "forms.ptx"], cwd=assay.folder, check=True
    )


def test_the_emulators_time_is_never_set_beside_blas(assay):
    command = [assay.build / "bin" / "assay_beside_blas", assay.program, "--self-test"]
    done = assay("exec", "--", *command, "--size", "16", status=3, ASSAY_CUBLAS="absent")
    assert "| f32 16^3 | not run | not run |" in done.stdout
    assert "assay did not run on the device" in done.stderr


@FULL
@pytest.mark.skipif(NVCC is None, reason="needs NVRTC")
def test_the_bundle_runs_with_an_empty_environment(assay):
    run = {"cwd": assay.folder, "capture_output": True, "text": True}
    subprocess.run([assay.root / "bench/gpu/bundle.sh", assay.build, "b.tar"], check=True, **run)
    subprocess.run(["tar", "xf", "b.tar"], check=True, **run)
    bare = {"PATH": os.defpath, "LD_LIBRARY_PATH": str(assay.build / "lib/assay/emulator")}
    done = subprocess.run(["assay-gpu/run", "--self-test"], env=bare, check=False, **run)
    assert done.returncode == 3, done.stdout + done.stderr
    assert "instructions: passed" in done.stdout
    assert "FAILED" not in done.stdout
