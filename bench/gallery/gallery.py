"""The gallery's kernels, right and wrong, and `assay check` on one of them."""

import json
import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomllib

ROOT = Path(__file__).resolve().parents[2]
GALLERY = ROOT / "examples" / "gallery"
BUILD = Path(os.environ.get("ASSAY_BUILD", ROOT / "build"))
HEADERS = ["reduce.cuh", "pipeline.cuh"]


@dataclass
class Kernel:
    name: str
    file: str
    spec: Path
    texts: dict[str, str]  # By file name: the kernel, and the headers that it may include.
    target: str = ""
    fault: str = ""  # Empty for a right kernel.
    kinds: list[str] = field(default_factory=list)
    allow: str = ""

    def written(self) -> Path:
        """Always to the same place, so that its compilation is cached."""
        folder = BUILD / "gallery" / self.name
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in self.texts.items():
            (folder / name).write_text(text)
        return folder / self.file

    def check(self, *flags: str) -> dict[str, Any]:
        """The evidence record, with the process's peak memory as `peak_bytes`."""
        folder = self.written().parent
        words = ["check", str(self.spec), "--kernel", self.file, "--json", "record.json", *flags]
        words += ["--target", self.target] if self.target else []
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(
                [BUILD.resolve() / "bin" / "assay", *words], cwd=folder, stdout=log, stderr=log
            )
            _, process.returncode, usage = os.wait4(process.pid, 0)
        record: dict[str, Any] = json.loads((folder / "record.json").read_text())
        (folder / "record.json").unlink()
        return record | {"peak_bytes": usage.ru_maxrss * 1024, "log": (folder / "log").read_text()}


def edited(text: str, old: str, new: str) -> str:
    pattern = r"\s*".join(map(re.escape, old.split()))
    result, count = re.subn(pattern, lambda _: new, text)
    if count != 1:
        raise ValueError(f"{old!r} is found {count} times")
    return result


def all_kernels() -> list[Kernel]:
    listing = tomllib.loads((GALLERY / "gallery.toml").read_text())

    def right(name: str, file: str) -> Kernel:
        texts = {each: (GALLERY / "right" / each).read_text() for each in [file, *HEADERS]}
        spec = GALLERY / "specs" / f"{listing['right'][file]}.assay"
        return Kernel(name, file, spec, texts, listing["targets"].get(file, ""))

    kernels = [right(Path(file).stem, file) for file in listing["right"]]
    for name, entry in listing["wrong"].items():
        kernel = right(name, entry["kernel"])
        kernel.fault, kernel.kinds = entry["fault"], entry["kinds"]
        kernel.allow = entry.get("allow", "")
        file = entry.get("file", kernel.file)
        for old, new in entry["edits"]:
            kernel.texts[file] = edited(kernel.texts[file], old, new)
        kernels.append(kernel)
    return kernels
