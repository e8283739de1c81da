"""A finding fails the test that caused it, whatever it asserts, and the next starts afresh."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pluggy

from . import driver

_hook = pluggy.HookimplMarker("pytest")


def install(configuration: Any) -> None:
    configuration.default_plugins = (*configuration.default_plugins, __name__)


def pytest_configure() -> None:
    driver.attach()


def pytest_runtest_logstart() -> None:
    # What came of collecting the tests is none of this one's doing. The record still has it.
    if driver.findings or driver.lacks:
        driver.forgive()


@_hook(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: Any) -> Generator[None, Any, None]:
    report = (yield).get_result()
    driver.catch_up()
    if driver.findings:
        if report.failed:
            report.sections.append(("what the test then raised", report.longreprtext))
        report.outcome = "failed"
        report.longrepr = "\n".join(f"assay: {each}" for each in dict.fromkeys(driver.findings))
    elif driver.lacks:
        report.outcome = "skipped"
        path, line, _ = item.location
        report.longrepr = (path, (line or 0) + 1, f"assay: unsupported: {driver.lacks[0]}")
    else:
        return
    vars(report).pop("wasxfail", None)
    driver.forgive()
