"""The guides do what they say, and the manual's links and sizes are right. See CONTRIBUTING.md."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BUILD, ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^```(\S*)(?: file=(\S+))?\n(.*?)^```", re.DOTALL | re.MULTILINE)


def run_console(block, folder):
    environment = os.environ | {
        "PATH": f"{BUILD / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(BUILD / "python"),
        "ASSAY_PYTHON": sys.executable,
    }
    for command, shown, status in re.findall(
        r"^\$ (.*)\n((?:[^$].*\n)*)(?:\$ echo \$\?\n(\d+)\n)?", block, re.MULTILINE
    ):
        done = subprocess.run(
            ["bash", "-c", command],
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert done.returncode == int(status or 0), f"{command}\n{done.stdout}"
        printed = iter(done.stdout.splitlines())
        for line in shown.splitlines():
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert any(re.fullmatch(pattern, x) for x in printed), f"no {line!r} in\n{done.stdout}"


def follow(page, folder):
    for language, name, block in BLOCK.findall(page):
        if language == "console":
            run_console(block, folder)
        elif language == "diff":
            lines = block.splitlines(keepends=True)
            old, new = ("".join(x[1:] for x in lines if x[0] == sign) for sign in "-+")
            text = (folder / name).read_text()
            assert text.count(old) == 1, old
            (folder / name).write_text(text.replace(old, new))
        elif name:
            (folder / name).write_text(block)


@pytest.mark.parametrize("guide", sorted(ROOT.glob("docs/guide/*.md")), ids=lambda path: path.stem)
def test_a_guide_can_be_followed(guide, tmp_path):
    page = guide.read_text()
    assert "```console" in page
    if "cuda" in page and shutil.which("nvcc") is None:
        pytest.skip("needs nvcc")
    if "import torch" in page:
        pytest.importorskip("torch", reason="needs PyTorch")
    follow(page, tmp_path)


@pytest.mark.parametrize("block", ["$ echo a\nb\n", "$ false\n", "$ true\n$ echo $?\n1\n"])
def test_a_guide_that_is_wrong_fails(block, tmp_path):
    with pytest.raises(AssertionError):
        follow(f"```console\n{block}```\n", tmp_path)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    headings = [re.sub(r"\]\(.*?\)", "", heading) for heading in headings]
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_trusted_base_has_the_stated_size():
    page = (ROOT / "docs/trust.md").read_text()
    rows = re.findall(r"\| (`[^|]+`) \| ([\d,]+) \|", page[page.index("## The trusted base") :])
    assert rows
    for globs, stated in rows:
        files = [file for glob in re.findall(r"`(.+?)`", globs) for file in ROOT.glob(glob)]
        lines = sum(len(file.read_text().splitlines()) for file in files)
        assert lines == pytest.approx(int(stated.replace(",", "")), rel=0.1), globs
