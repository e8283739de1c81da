"""The `assay` command, which the package brings with it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import _core
from ._results import Result


def program() -> Path:
    """It is in the package once that is installed, and two folders above it in a build tree."""
    package = Path(_core.__file__).parent
    installed = package / "bin" / "assay"
    return installed if installed.exists() else package.parents[1] / "bin" / "assay"


def _environment() -> dict[str, str]:
    return {"ASSAY_PYTHON": sys.executable, **os.environ}


def run(words: Sequence[str], folder: str | None = None) -> Result:
    with tempfile.TemporaryDirectory() as scratch, open(Path(scratch, "text"), "w+") as text:
        record = Path(scratch, "record.json")
        # Its progress goes where ours would. Its errors come back in the record.
        with subprocess.Popen(
            [program(), *words, f"--json={record}"],
            cwd=folder,
            env=_environment(),
            stdin=subprocess.DEVNULL,
            stdout=text,
            stderr=None if os.isatty(2) else subprocess.DEVNULL,
        ) as process:
            try:
                process.wait()
            finally:
                # It then ends its own children, and removes its temporary folders.
                process.terminate()
                process.wait()
        if not record.exists():
            raise _core.Error(f"assay ended with the status {process.returncode}, and no record")
        text.seek(0)
        result = Result(text.read(), record.read_text())
    if result.verdict == "error":
        raise _core.Error(result.record["message"])
    return result


def main() -> None:
    os.execve(program(), ["assay", *sys.argv[1:]], _environment())
