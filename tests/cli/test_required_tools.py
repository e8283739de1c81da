"""CI sets ASSAY_REQUIRE_TOOLS, so that a missing tool cannot hide behind a skipped test."""

import os
import shutil
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("reason", "required", "status"),
    [("needs nvcc", "1", 1), ("needs nvcc", "", 0), ("a long sweep", "1", 0)],
)
def test_only_a_skip_for_a_missing_tool_fails(assay, reason, required, status):
    shutil.copy(assay.root / "tests/cli/conftest.py", assay.folder)
    (assay.folder / "test_skip.py").write_text(
        f"import pytest\ndef test_it():\n    pytest.skip({reason!r})\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "pytest"],
        cwd=assay.folder,
        env=os.environ | {"ASSAY_REQUIRE_TOOLS": required},
        capture_output=True,
        check=False,
    )
    assert done.returncode == status, done.stdout
