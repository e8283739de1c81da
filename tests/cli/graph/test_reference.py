"""Keeps docs/reference/operators.md current. ASSAY_WRITE_DOCS=1 rewrites the page."""

import os
import re

import pytest
from catalogue import EXPECTED, FAMILIES, graph_of

WRITES = os.environ.get("ASSAY_WRITE_DOCS") == "1"
BACKENDS = ["cpu", "cuda", "hip"]
HEAD = """# Operators

This page is generated from the definitions, which `assay operators` prints too. To rewrite it, run
`ASSAY_WRITE_DOCS=1 pytest tests/cli/graph/test_reference.py`.

Operators have PyTorch's names and meanings, with `axis` for its `dim`. A negative axis counts from
the end. `?` marks an optional argument, `*` one that takes several tensors, and φ is (1 + √5)/2.
[The language](graph-language.md) has the types, the edge cases and the derivatives.
"""
SUPPORT = """
## Support

Each operator's calls in `tests/cli/catalogue.py` were planned on f32 inputs. `scalar` takes every
operator. A derivative runs wherever the operators that it expands to do. The operators
of the [exact domains](exact.md#where-it-runs) are not counted here.

"""


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines
    )


def reference(assay):
    libraries = {}
    pattern = r'^(\w+\(.*\))(?: in "(\w+)")?\n  (.*)$'
    for call, library, summary in re.findall(pattern, assay("operators").stdout, re.MULTILINE):
        assert summary, f"{call} has no summary"
        libraries.setdefault(library, []).append([f"`{call}`", summary])
    text = HEAD
    for library, rows in sorted(libraries.items()):
        title = f"[`{library}`](../../library/{library}.assay)" if library else "Built in"
        text += f"\n## {title}\n\n" + table(["operator", "meaning"], rows)
    return text


def fallbacks(assay, backend):
    """For each call that the backend cannot take whole, where it goes instead."""
    found = {}
    for family in FAMILIES.values():
        graph = assay.graph(graph_of(family, bits=32)[0])
        for report in assay.record("plan", graph, "--backend", backend, status=None)["unsupported"]:
            if report["reason"] == "no_toolchain":
                pytest.skip(f"needs the toolchain of {backend}")
            for call in family:
                if re.search(rf"\b{report['op']}\(", call):
                    found[call] = f"falls back to `{report['fallback']}`"
            assert any(f"{report['op']}(" in call for call in family), report
    return found


def support(assay):
    found = [fallbacks(assay, backend) for backend in BACKENDS]
    groups = {}
    for name in assay.record("backends")["operators"]:
        calls = [call for call in EXPECTED if re.search(rf"\b{name}\(", call)]
        if not calls:
            continue
        cells = [each[calls[0]] if set(calls) <= set(each) else "yes" for each in found]
        groups.setdefault(tuple(cells), []).append(f"`{name}`")
    rest = groups.pop(("yes",) * len(BACKENDS))
    rows = [[", ".join(names), *cells] for cells, names in sorted(groups.items())]
    rows.append([f"the other {len(rest)}", *["yes"] * len(BACKENDS)])
    return SUPPORT + table(["operators", *(f"`{backend}`" for backend in BACKENDS)], rows)


def test_the_reference_is_current(assay):
    page = assay.root / "docs/reference/operators.md"
    if WRITES:
        page.write_text(reference(assay) + support(assay))
    assert page.read_text().split(SUPPORT)[0] == reference(assay)


@pytest.mark.skipif(os.environ.get("ASSAY_FULL") != "1", reason="./dev test --full")
def test_the_support_matrix_is_current(assay):
    assert (assay.root / "docs/reference/operators.md").read_text().endswith(support(assay))
