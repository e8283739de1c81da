"""Ctrl-C and its kin leave no temporary file, no process and no verdict."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

# It never ends, and neither does its child, which has a session of its own and ignores SIGTERM.
COMPILER = """#!/bin/sh
case "$*" in *--version*) exec g++ "$@";; esac
touch "$TMPDIR/left"
setsid sh -c 'trap "$2" TERM; echo $$ $PPID > "$1.part"; mv "$1.part" "$1"; exec sleep 600' \\
  sh "$PIDS" "$ON_TERM" &
wait
"""
KERNEL = "void launch(const float* x, float* y) { *y = *x; }\n"


@pytest.mark.parametrize(
    ("command", "number", "on_term"),
    [
        ("check g.assay --backend cpu", signal.SIGINT, ""),
        ("check g.assay --kernel k.c", signal.SIGTERM, "-"),
        ("gate assay.toml", signal.SIGHUP, "-"),
    ],
)
def test_an_interrupt_leaves_nothing_behind(assay, command, number, on_term):
    folder = assay.folder
    assay.graph("input x: f32[1]\ny = x * 1\noutput y\n")
    (folder / "k.c").write_text(KERNEL)
    (folder / "assay.toml").write_text('[[lowering]]\nid = "a"\nspec = "g.assay"\nkernel = "k.c"\n')
    (folder / "cc").write_text(COMPILER)
    (folder / "cc").chmod(0o755)
    (folder / "tmp").mkdir()
    places = {"ASSAY_CXX": "cc", "TMPDIR": "tmp", "ASSAY_CACHE_DIR": "cache", "PIDS": "pids"}
    with subprocess.Popen(
        ["env", "--default-signal", assay.program, *command.split(), "--json=e.json"],
        cwd=folder,
        env=os.environ
        | {name: str(folder / path) for name, path in places.items()}
        | {"ON_TERM": on_term},
        stdout=subprocess.PIPE,
    ) as process:
        while not (folder / "pids").exists():
            assert process.poll() is None
            time.sleep(0.02)
        assert [*folder.glob("tmp/*"), *folder.glob("cache/work/*")]
        process.send_signal(number)
        assert process.communicate()[0] == b""
    assert process.returncode == -number
    assert [*folder.glob("tmp/*"), *folder.glob("cache/work/*"), *folder.glob("e.json")] == []
    for pid in (folder / "pids").read_text().split():
        assert not Path("/proc", pid).exists()
