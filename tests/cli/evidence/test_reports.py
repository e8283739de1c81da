"""`--report` and `assay report`. The page is laid out by a real browser, if there is one."""

import html
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from records import (
    FALLS_BACK,
    STRAY,
    THIRD,
    WRONG_COLUMN,
    changed,
    gate_record,
    kernel_check,
    leaves,
    saved,
    sealed,
)
from test_exec import FULL, NVCC

FORMATS = {"html": "html", "markdown": "md", "junit": "xml", "sarif": "sarif"}
BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
HOSTILE = (
    "\"'><script>x()</script><img src=x onerror=x()>]]>--></pre></title>&amp; | {0} \x1b\x00\u202e"
    "\n```\n# h\n[a](https://example.invalid) ![i](x) @name *b* _i_ `c`"
)
TAGS = """html head meta title style body main header h1 h2 p span div b i section article ul li
table tr th td code pre mark details summary figure figcaption nav a svg g rect path circle text
tspan"""
MARKDOWN_TAGS = "h3 p strong ul li table thead tbody tr th td pre code"


def reports(assay, *words, status=0):
    """The record, and its reports by format. `assay report` must give the same ones."""
    flags = [f"--report=r.{ending}" for ending in FORMATS.values()]
    assay(*words, "--json", "e.json", *flags, status=status)
    made = rendered(assay, "e.json")
    for name, ending in FORMATS.items():
        assert (assay.folder / f"r.{ending}").read_text() == made[name]
    return json.loads((assay.folder / "e.json").read_text()), made


def rendered(assay, path):
    return {name: assay("report", path, "--format", name).stdout for name in FORMATS}


def junit_counts(text):
    root = ElementTree.fromstring(text)
    counts = [len(root.findall(f".//{tag}")) for tag in ["testcase", "failure", "error", "skipped"]]
    for each in [root, root.find("testsuite")]:
        assert [int(each.get(key)) for key in ["tests", "failures", "errors", "skipped"]] == counts
    return counts


def sarif_results(text):
    log = json.loads(text)
    (run,) = log["runs"]
    assert log["version"] == "2.1.0"
    found = []
    for result in run["results"]:
        assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
        place = result["locations"][0]["physicalLocation"] if "locations" in result else None
        where = place and (unquote(place["artifactLocation"]["uri"]), place["region"]["startLine"])
        found.append((result["ruleId"], result["level"], where))
    return found


def long_graph(count):
    lines = [f"v{n + 1} = cumsum(v{n} * 0.25, axis=0) + v{n // 3 * 3}" for n in range(count)]
    return "input v0: f32[3] in -1..1\n" + "\n".join(lines) + f"\noutput v{count}\n"


def long_record(assay):
    """A checked step 500 times over, with one that falls back and one that fails."""
    record = assay.record("check", assay.graph(long_graph(1)), "--cases", 3)
    reads = [[f"v{n}", f"v{n // 3 * 3}"] for n in range(500)]
    steps = [record["steps"][0] | {"result": f"v{n + 1}", "reads": reads[n]} for n in range(500)]
    steps[100]["backend"] = "scalar"
    finding = {"kind": "mismatch", "message": "wrong", "dims": {}, "step": 321}
    return sealed(record | {"verdict": "fail", "steps": steps, "findings": [finding]})


def test_a_pass(assay):
    record, made = reports(assay, "check", assay.graph(THIRD))
    (step,) = record["steps"]
    assert (step["reads"], step["line"]) == (["x"], 4)
    worst = max(each["error"] / each["bound"] for each in step["errors"])
    assert worst == pytest.approx(step["bound_used"]) and 0 < worst <= 1
    assert junit_counts(made["junit"]) == [1, 0, 0, 0]
    assert sarif_results(made["sarif"]) == []
    assert "pass: g.assay" in made["markdown"].splitlines()[0]
    for text in made.values():
        assert all(claim in html.unescape(text) for claim in record["non_claims"])


def test_unnamed_values_of_one_line_are_told_apart(assay):
    text = (
        "input a: f32[4, 4]\ninput b: f32[4, 4]\ny = matmul(matmul(a, a), matmul(b, b))\noutput y"
    )
    first, second, last = assay.record("plan", assay.graph(text))["steps"]
    assert sorted(last["reads"]) == sorted([first["result"], second["result"]])


def test_a_fallback_and_what_cannot_run(assay):
    _, made = reports(assay, "check", assay.graph(FALLS_BACK))
    assert ("unsupported", "note", ("g.assay", 2)) in sarif_results(made["sarif"])
    assert 'class="box fallback"' in made["html"] and "(fallback)" in made["markdown"]
    record, made = reports(assay, "check", "g.assay", "--no-fallback", status=3)
    steps = len(record["steps"])
    assert junit_counts(made["junit"]) == [steps + 1, 0, 1, steps]
    assert ("unsupported", "error", ("g.assay", 2)) in sarif_results(made["sarif"])
    _, made = reports(assay, "check", "none.assay", status=2)
    assert junit_counts(made["junit"]) == [1, 0, 1, 0]
    assert sarif_results(made["sarif"]) == [("error", "error", None)]


def test_a_users_kernel(assay):
    record, made = reports(assay, *kernel_check(assay))
    assert record["steps"][0]["errors"]
    assert re.findall(r'unreached"><i>(\d+)', made["html"]) == ["6"]
    record, made = reports(assay, *kernel_check(assay, WRONG_COLUMN), status=1)
    wrong = record["findings"][0]["wrong_map"]
    assert sum(row[-1] for row in wrong["counts"]) == sum(map(sum, wrong["counts"]))
    assert sum(map(sum, wrong["counts"])) == wrong["dims"]["M"]
    assert sarif_results(made["sarif"]) == [("mismatch", "error", ("k.c", 3))]
    reports(assay, "replay", record["findings"][0]["counterexample"], status=1)
    _, made = reports(assay, *kernel_check(assay, STRAY, name="a k#1.c"), status=1)
    assert sarif_results(made["sarif"]) == [("out_of_bounds", "error", ("a k#1.c", 8))]
    assert junit_counts(made["junit"]) == [1, 1, 0, 0]
    assert set(re.findall(r'offending"><i>(\d+)', made["html"])) == {"8"}
    assert re.search(r">\s+8\s+" + re.escape(STRAY), made["markdown"])


@pytest.mark.skipif(NVCC is None, reason="needs nvcc")
def test_both_lines_of_a_race_are_marked(assay):
    (assay.folder / "k.cu").write_text(
        "#include <cstdint>\n__global__ void swap(const float* x, float* y) {\n"
        "  __shared__ float held[64];\n  held[threadIdx.x] = x[threadIdx.x];\n"
        "  y[threadIdx.x] = held[63 - threadIdx.x];\n}\n"
        'extern "C" void launch(const float* x, float* y) { swap<<<1, 64>>>(x, y); }\n'
    )
    graph = assay.graph("input x: f32[64]\ny = x * 1\noutput y")
    _, made = reports(assay, "check", graph, "--kernel", "k.cu", status=1)
    assert set(re.findall(r'offending"><i>(\d+)', made["html"])) == {"4", "5"}
    assert sarif_results(made["sarif"])[0][0] == "race" and "relatedLocations" in made["sarif"]


def test_a_gate_and_a_long_graph(assay):
    gate = gate_record(assay.record(*kernel_check(assay, WRONG_COLUMN), status=1))
    made = rendered(assay, saved(assay, gate))
    assert junit_counts(made["junit"]) == [304, 2, 1, 1]
    rules = [rule for rule, _, _ in sarif_results(made["sarif"])]
    assert rules == ["mismatch", "inconclusive", "unsupported", "lost"]
    for text in made.values():
        assert "mine.third" in text and "exp in f16" in text
    made = rendered(assay, saved(assay, long_record(assay)))
    assert junit_counts(made["junit"]) == [500, 1, 0, 0]
    assert len(made["markdown"]) < 4000 and "| 321 |" in made["markdown"]


def test_names_decide_the_format(assay):
    refusal = assay("emit", assay.graph(THIRD), "--output", "o", "--report", "r.pdf", status=2)
    assert refusal.stderr.count(".sarif") == 1 and not (assay.folder / "o").exists()
    assay("plan", "g.assay", "--json", "e.json")
    assay("report", "e.json", "--output", "a.XML")
    assay("report", "e.json", "--format", "junit", "--output", "b.txt", "--report", "c.xml")
    assert len({(assay.folder / name).read_text() for name in ["a.XML", "b.txt", "c.xml"]}) == 1
    assert assay("report", "e.json").stdout.startswith("<!DOCTYPE html>")
    assay("report", "e.json", "--format", "pdf", status=2)
    assay("report", "e.json", "--format", "html", "--output", "e.json", status=2)
    assay("verify", "e.json")


def test_a_report_of_a_changed_record_says_so(assay):
    record = assay.record("plan", assay.graph(THIRD))
    for text in rendered(assay, saved(assay, record | {"cases": 9})).values():
        assert "cannot be trusted" in text


def hostile_records(assay):
    """Every string that is free to be anything is hostile, and long."""
    failed = assay.record(*kernel_check(assay, WRONG_COLUMN), status=1)
    closed = {"verdict", "executed_on", "status", "required", "reason", "cause"}
    for record in [failed, gate_record(failed), assay.record("check", assay.graph(FALLS_BACK))]:
        if "gate" in record:
            record["gate"]["items"] = record["gate"]["items"][-5:]
        for path, value in list(leaves(record)):
            named = path[-1] in {"kind", "name"} and path[-3:-2] not in {
                (),
                ("items",),
                ("inputs",),
            }
            if isinstance(value, str) and path[-1] not in closed and not named:
                record = changed(record, path, HOSTILE * 9)
        yield sealed(record)


def test_hostile_text_stays_text(assay):
    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag in TAGS.split()
            for name, value in attributes:
                assert not name.startswith("on") and name != "src"
                assert name != "href" or value.startswith("#")

    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    for record in hostile_records(assay):
        made = rendered(assay, saved(assay, record))
        Page().feed(made["html"])
        assert "&lt;script&gt;" in made["html"]
        junit_counts(made["junit"])
        assert "&lt;script&gt;" in made["junit"]
        sarif_results(made["sarif"])
        assert "](" not in json.dumps(json.loads(made["sarif"])["runs"][0]["results"])
        shown = markdown.render(made["markdown"])
        assert set(re.findall(r"<(\w+)", shown)) <= set(MARKDOWN_TAGS.split())
        outside_code = re.sub(r"(?s)<pre>.*?</pre>", "", shown)
        assert "@name" not in outside_code and "://" not in outside_code
        assert shown.count("<h3>") == 1 and len(made["markdown"]) < 65536
        assert not re.search("[\x00\x1b\u202e]", made["html"] + made["markdown"] + made["junit"])


def test_a_path_that_is_not_utf8_is_sealed_and_shown(assay):
    name = os.fsdecode(b"<b>\xff.assay")
    (assay.folder / name).write_text(THIRD)
    words = ["plan", name, "--json", "e.json", "--report", "r.xml"]
    subprocess.run([assay.program, *words], cwd=assay.folder, check=True, capture_output=True)
    assert (
        ElementTree.parse(assay.folder / "r.xml").find("testsuite").get("name") == "<b>\ufffd.assay"
    )
    assert "cannot be trusted" not in assay("report", "e.json").stdout


MEASURE = """<body><script>
onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
  const view = frame.contentWindow, page = view.document, all = query => [...page.querySelectorAll(query)];
  const box = node => node.getBoundingClientRect(), seen = query => all(query).filter(node => node.checkVisibility());
  const spills = text => {
    const outer = box(text.closest("svg")), inner = box(text);
    return inner.left < outer.left - 1 || inner.right > outer.right + 1;
  };
  return {
    page: frame.name, width: +frame.width, verdict: page.getElementById("verdict").textContent,
    verdict_top: box(page.getElementById("verdict")).top, height: page.body.scrollHeight,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    requests: view.performance.getEntriesByType("resource").length + page.scripts.length,
    background: view.getComputedStyle(page.body).backgroundColor,
    cut_labels: seen("svg text").filter(spills).length,
    ...Object.fromEntries([".box", ".box.fail", ".box.fallback", ".dot", ".wrong rect", ".offending", ".squares a"]
      .map(query => [query, seen(query).length])),
  };
}));
</script>"""  # noqa: E501


@pytest.mark.skipif(BROWSER is None, reason="needs chromium")
@FULL
def test_the_pages_in_a_browser(assay):
    if assay.build.name == "sanitize":
        pytest.skip("the release build makes the same pages")
    records = {"pass": assay.record("check", assay.graph(THIRD))}
    records["fallback"] = assay.record("check", assay.graph(FALLS_BACK))
    records["mismatch"] = assay.record(*kernel_check(assay, WRONG_COLUMN), status=1)
    records["gate"], records["long"] = gate_record(records["mismatch"]), long_record(assay)
    records["hostile"] = next(hostile_records(assay))
    frames = ""
    for name, record in records.items():
        assay("report", saved(assay, record), "--output", f"{name}.html")
        for width in [360, 1200]:
            frames += f'<iframe name="{name}" src="{name}.html" width="{width}"></iframe>'
    (assay.folder / "all.html").write_text(MEASURE + frames)

    def measured(*flags):
        words = [
            *[BROWSER, "--headless", "--disable-gpu", "--allow-file-access-from-files", *flags],
            *["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"],
            *[f"--user-data-dir={assay.folder / 'profile'}", "--dump-dom", "all.html"],
            # Chromium has no sandbox for root, which is who runs in most containers.
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
        ]
        dom = subprocess.check_output(words, cwd=assay.folder, text=True, timeout=200)
        return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.S)[1]))

    views = measured()
    assert len(views) == 2 * len(records)
    for view in views:
        assert view["verdict"] == records[view["page"]]["verdict"] and view["verdict_top"] < 100
        assert view["overflow"] == view["requests"] == 0, view
        assert view["page"] == "hostile" or (view["height"] < 6000 and not view["cut_labels"]), view
    page = {view["page"]: view for view in views}
    assert page["pass"][".box"] == 1 and page["pass"][".dot"] > 3
    assert page["fallback"][".box.fallback"] > 0
    assert page["mismatch"][".wrong rect"] > 2 and page["mismatch"][".offending"] > 0
    assert [page["long"][query] for query in [".squares a", ".box.fail", ".box.fallback"]] == [
        500,
        1,
        1,
    ]
    assert page["long"][".box"] < 20
    assert views[0]["background"] == "rgb(255, 255, 255)"
    assert measured("--blink-settings=preferredColorScheme=0")[0]["background"] == "rgb(18, 21, 27)"
