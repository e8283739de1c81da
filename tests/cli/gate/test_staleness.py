"""No pass outlives its subject: not in the cache, in a gate, in stored evidence or in `verify`."""

import hashlib
import json
import os
import shutil
import subprocess
import sys

import pytest
from conftest import BUILD

NEEDS_NVCC = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
FULL = pytest.mark.skipif(not os.environ.get("ASSAY_FULL"), reason="in ./dev test --full")
SPEC = "dim N = 1..64\ninput x: f32[N]\ny = x * 2\noutput y\n"
BODY = """#include <stdint.h>
void launch(const float* x, float* y, int64_t N) {
  for (int64_t i = 0; i < N; i++) y[i] = x[i] * SCALE;
}
"""
CUDA = """#include <cstdint>
#include <cassert>
#ifndef SCALE
#define SCALE 2
#endif
__global__ void k(const float* x, float* y) { y[threadIdx.x] = x[threadIdx.x] * SCALE; }
extern "C" void launch(const float* x, float* y, int64_t N) { assert(N); k<<<1, N>>>(x, y); }
"""
RIGHT, WRONG = "#define SCALE 2\n", "#define SCALE 3\n"
FEW = ["--cases", "30"]


class Project:
    def __init__(self, assay):
        self.assay, self.folder = assay, assay.folder
        self.write("s.assay", SPEC)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def script(self, name, text):
        self.write(name, "#!/bin/sh\n" + text)
        (self.folder / name).chmod(0o755)
        return str(self.folder / name)

    def library(self, name, text, *flags):
        self.write(name + ".c", text)
        command = ["gcc", "-shared", "-fPIC", name + ".c", "-o", name, *flags]
        subprocess.run(command, cwd=self.folder, check=True)

    def scale(self, name, value):
        self.library(name, f"float scale(void) {{ return {value}; }}\n")

    def manifests(self, kernel, flags=""):
        entry = f'[[lowering]]\nid = "twice"\nspec = "s.assay"\nkernel = "{kernel}"\ncases = 30\n'
        entry += f"cflags = {json.dumps(flags)}\n" if flags else ""
        self.write("assay.toml", entry)
        self.write("stored.toml", entry + 'evidence = "e.json"\n')

    def passes(self, kernel, flags="", kept=True, **environment):
        """Leaves a pass in each place that keeps one."""
        self.manifests(kernel, flags)
        self.words = ["check", "s.assay", "--kernel", kernel, *FEW]
        self.words += [f"--cflags={flags}"] if flags else []
        self.assay(*self.words, "--json", "e.json", **environment)
        self.assay("gate", "assay.toml", "--json", "g.json", **environment)
        assert self.item("assay.toml", **environment)["reused"] == kept
        self.assay("gate", "stored.toml", **environment)
        assert "not compared" not in self.assay("verify", "e.json", **environment).stdout

    def fails(self, **environment):
        self.assay(*self.words, status=1, **environment)
        self.assay("gate", "assay.toml", status=1, **environment)
        self.assay("gate", "stored.toml", status=1, **environment)
        for record in ("e.json", "g.json"):
            assert "stale" in self.assay("verify", record, status=1, **environment).stdout

    def item(self, manifest, **options):
        return self.assay.record("gate", manifest, **options)["gate"]["items"][0]

    def record(self):
        return json.loads((self.folder / "e.json").read_text())

    def reseal(self, record):
        record["seal"] = {"algorithm": "blake2b-256"}
        whole = json.loads(
            json.dumps(record), parse_float=lambda t: float(t) if float(t) % 1 else int(float(t))
        )
        text = json.dumps(whole, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        record["seal"]["hash"] = hashlib.blake2b(text.encode(), digest_size=32).hexdigest()
        self.write("e.json", json.dumps(record))


@pytest.fixture
def project(assay, monkeypatch):
    monkeypatch.setenv("ASSAY_CACHE_DIR", str(assay.folder / "cache"))
    return Project(assay)


def test_a_header_that_shadows_another(project):
    project.write("k.c", '#include "lib/cfg.h"\n' + BODY)
    project.write("b/lib/cfg.h", RIGHT)
    project.passes("k.c", "-Ia -I b")
    project.write("a/lib/cfg.h", WRONG)
    project.fails()


def test_an_optional_header_that_is_never_included(project):
    choice = f'#if __has_include("wide.h")\n{WRONG}#else\n{RIGHT}#endif\n'
    project.write("k.c", choice + "const char* built = __FILE__ __TIME__;\n" + BODY)
    project.passes("k.c")
    project.write("wide.h", "")
    project.fails()


def test_a_search_path_from_the_environment(project):
    project.write("k.c", "#include <cfg.h>\n" + BODY)
    project.write("a/cfg.h", RIGHT)
    project.write("b/cfg.h", WRONG)
    project.passes("k.c", C_INCLUDE_PATH="a")
    project.fails(C_INCLUDE_PATH="b")


def test_an_option_that_changes_no_text(project):
    project.write("k.c", "#define SCALE (2147483647 + 1u > 0 && 0.1f == 0.1 ? 3 : 2)\n" + BODY)
    compiler = project.script("cxx", 'exec g++ $MORE "$@"\n')
    project.passes("k.c", ASSAY_CXX=compiler)
    project.fails(ASSAY_CXX=compiler, MORE="-fsingle-precision-constant")


@NEEDS_NVCC
def test_nvcc_flags_from_the_environment(project):
    project.write("k.cu", CUDA)
    project.passes("k.cu")
    project.fails(NVCC_APPEND_FLAGS="-DSCALE=3")


def test_a_file_that_the_assembler_includes(project):
    embed = 'asm(".section .rodata; .hidden n; n: .incbin \\"n.bin\\"; .text");\n'
    project.write("k.c", embed + "extern const char n[];\n#define SCALE (n[0] - 48)\n" + BODY)
    project.write("n.bin", "2")
    project.passes("k.c")
    project.write("n.bin", "3")
    project.fails()


CALLS = "float scale(void);\n#define SCALE scale()\n" + BODY


def test_another_source_and_a_static_library(project):
    def archive(value):
        project.write("h.c", f"float scale(void) {{ return {value}; }}\n")
        subprocess.run("gcc -c -fPIC h.c && ar r libh.a h.o", shell=True, cwd=project.folder)

    project.write("k.c", CALLS)
    archive(2)
    project.passes("k.c", "-L. -lh")
    archive(3)
    project.fails()

    project.write("h.cpp", '#include "cfg.h"\nextern "C" float scale() { return SCALE; }\n')
    project.write("cfg.h", RIGHT)
    project.passes("k.c", "h.cpp")
    project.write("cfg.h", WRONG)
    project.fails()


@pytest.mark.parametrize("change", ["rebuilt", "shadowed", "searched"])
def test_a_library_that_a_library_needs(project, change):
    project.scale("b/libinner.so", 2)
    (project.folder / "a").mkdir()
    outer = "float scale(void);\nfloat outer(void) { return scale(); }\n"
    project.library("libouter.so", outer, "-Lb", "-linner", "-Wl,-rpath,$ORIGIN/a:$ORIGIN/b")
    project.library("k.so", CALLS.replace("scale", "outer"), "-L.", "-louter", "-Wl,-rpath,$ORIGIN")
    project.passes("k.so")
    folder = {"rebuilt": "b", "shadowed": "a", "searched": "c"}[change]
    project.scale(folder + "/libinner.so", 3)
    project.fails(LD_LIBRARY_PATH="c")


def test_a_library_that_is_opened_late_and_closed(project):
    opens = """#include <dlfcn.h>
static float scale(void) {
  void* library = dlopen("./plugin.so", RTLD_NOW);
  float value = ((float (*)(void))dlsym(library, "scale"))();
  dlclose(library);
  return value;
}
#define SCALE (i == 5 ? scale() : 2)
"""
    project.write("k.c", opens + BODY)
    project.scale("plugin.so", 2)
    project.passes("k.c", kept=False)
    project.scale("plugin.so", 3)
    project.fails()


@pytest.mark.parametrize(
    "changed",
    [
        "factor.py",
        "late.py",
        *(pytest.param(n, marks=FULL) for n in ["lib/factor.py", "optional.py"]),
    ],
)
def test_a_python_module(project, changed):
    project.write(
        "k.py",
        "from factor import SCALE\ntry:\n    from optional import SCALE\nexcept ImportError:\n"
        "    pass\ndef launch(x):\n    import late\n    return x * SCALE * (late.SCALE - 1)\n",
    )
    project.write("lib/factor.py", "SCALE = 2\n")
    project.write("late.py", "SCALE = 2\n")
    python = {"ASSAY_PYTHON": sys.executable, "PYTHONPATH": f"{BUILD}/python:lib"}
    project.passes("k.py", kept=False, **python)
    project.write(changed, "SCALE = 3\n")
    project.fails(**python)


@pytest.mark.parametrize("saved", ["b/cfg.h", "a/cfg.h"])
def test_a_header_that_is_saved_during_the_build(project, saved):
    project.write("k.c", '#include "cfg.h"\n' + BODY)
    project.write("b/cfg.h", WRONG)
    project.write("a/next", RIGHT)
    save = f'case "$*" in *plain.so*) test -e a/next && mv a/next {saved};; esac\n'
    compiler = project.script("cxx", save + 'exec g++ "$@"\n')
    words = ["check", "s.assay", "--kernel", "k.c", "-Ia", "-Ib", *FEW]
    record = project.assay.record(*words, ASSAY_CXX=compiler)
    assert [each["text"] for each in record["sources"] if each["role"] == "header"] == [RIGHT]
    (project.folder / saved).unlink()
    project.write("b/cfg.h", WRONG)
    project.assay(*words, status=1, ASSAY_CXX=compiler)


def test_a_library_that_is_replaced_during_the_search(project):
    replace = 'rename("next.so", "libh.so"); for'
    project.scale("libh.so", 2)
    project.scale("next.so", 2.0)
    source = "#include <stdio.h>\n" + CALLS.replace("for", replace)
    project.library("k.so", source, "-L.", "-lh", "-Wl,-rpath,$ORIGIN")
    project.manifests("k.so")
    assert "libh.so changed while" in project.item("assay.toml", status=2)["message"]


def test_a_header_that_is_saved_during_the_search(project):
    project.write("cfg.h", RIGHT)
    save = 'FILE* f = fopen("cfg.h", "w"); fputs("#define SCALE 3\\n", f); fclose(f); for'
    project.write("k.c", '#include <stdio.h>\n#include "cfg.h"\n' + BODY.replace("for", save))
    project.assay("check", "s.assay", "--kernel", "k.c", *FEW, "--json", "e.json")
    assert "cfg.h has changed" in project.assay("verify", "e.json", status=1).stdout


def test_evidence_moves_with_its_checkout_and_nothing_is_built_twice(project):
    project.write("k.c", '#include <assert.h>\n#include "cfg.h"\n' + BODY)
    project.write("my headers/cfg.h", RIGHT + "static void f(int n) { assert(n); }\n")
    logged = {"ASSAY_CXX": project.script("cxx", 'echo "$*" >> log\nexec g++ "$@"\n')}
    project.passes("k.c", "'-Imy headers'", **logged)
    assert (project.folder / "log").read_text().count("plain.so") == 1
    shutil.copytree(project.folder, project.folder / "copy", ignore=lambda *_: ["copy", "cache"])
    shutil.rmtree(project.folder / "my headers")
    assert "k.c: unchanged" in project.assay("verify", "copy/e.json", "--sources", "copy").stdout
    item = Project(type(project.assay)(project.folder / "copy")).item("stored.toml")
    assert item["evidence"] == project.record()["seal"]["hash"]


@pytest.mark.parametrize(
    "narrowing", [["--cases", "199"], ["--dim", "N=7"], ["--input", "x=x.csv"]], ids=str
)
def test_a_narrowed_search_satisfies_no_gate(project, narrowing):
    project.write("k.c", RIGHT + BODY)
    project.write("x.csv", "1,2,3\n")
    entry = '[[lowering]]\nid = "a"\nspec = "s.assay"\nkernel = "k.c"\nevidence = "e.json"\n'
    project.write("assay.toml", entry)
    project.assay("check", "s.assay", "--kernel", "k.c", *narrowing, "--json", "e.json")
    assert "too weak" in project.item("assay.toml", status=1)["message"]


def test_a_record_that_does_not_say_what_it_consumed_is_checked_again(project):
    project.write("k.c", '#include "cfg.h"\n' + BODY)
    project.write("b/cfg.h", RIGHT)
    project.passes("k.c", "-Ia -Ib")
    record = project.record()
    del record["builds"], record["installed"], record["kernel"]["search"]
    project.reseal(record)
    assert project.item("stored.toml")["evidence"] != record["seal"]["hash"]
    project.write("a/cfg.h", WRONG)
    assert project.item("stored.toml", status=1)["findings"][0]["kind"] == "mismatch"


def test_verify_passes_no_flag_that_could_write_or_run(project):
    project.write("k.c", RIGHT + BODY)
    project.passes("k.c")
    record = project.record()
    record["builds"][0]["flags"] = ["-MD", "-MF", "written"]
    project.reseal(record)
    assert "not known to be harmless" in project.assay("verify", "e.json").stdout
    assert not (project.folder / "written").exists()
