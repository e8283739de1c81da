"""`def` and `import` across files, and inputs from CSV and raw files."""

import numpy as np
import pytest

MAIN = 'import "lib/outer.assay"\ninput x: f32[4]\ny = twice(x) + thrice(x)\noutput y'


def files(assay, **texts):
    (assay.folder / "lib").mkdir(exist_ok=True)
    for name, text in texts.items():
        (assay.folder / "lib" / f"{name}.assay").write_text(text)


def test_imports_are_relative_and_read_once(assay):
    files(
        assay,
        outer='\ufeffimport "inner.assay"\r\nimport "../lib/inner.assay"\r\n'
        "def _one(x) = x\r\ndef thrice(x) = twice(x) + _one(x)",
        inner='import "activations"\ninput z: f32[2]\ndef twice(x) = mul_by_two(x)\noutput z',
    )
    x = np.arange(4, dtype=np.float32)
    assert assay.run(assay.graph(MAIN), "--backend=scalar", x=x)["y"].tolist() == [0, 5, 10, 15]
    hidden = assay("plan", assay.graph(MAIN + "\nz = _one(x)"), status=2)
    assert "there is no operator '_one'" in hidden.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('import "../g.assay"', "the imports form a cycle: g.assay -> lib/outer.assay -> g.assay"),
        ('import "outer.assay"', "lib/outer.assay:1:8: the imports form a cycle"),
        ('import "none.assay"', "there is no file lib/none.assay; the shipped libraries are"),
        ('import "."', "there is no file"),
        ("\ndfe twice(x) = x", "lib/outer.assay:2:1: expected dim"),
        ('import "activations"\ndef mish(x) = x', "'mish' is defined twice: at <activations>:"),
        (
            "def twice(x) = x\ndef thrice(x) = sum(x, axis=1)",
            "g.assay:3:16: thrice: sum: axis 1 is out of range for shape [4]\n"
            "  y = twice(x) + thrice(x)\n                 ^\n"
            "lib/outer.assay:2:17: in the def of 'thrice'\n  def thrice(x) = sum(x, axis=1)\n",
        ),
    ],
)
def test_a_bad_import_names_its_place(assay, text, message):
    files(assay, outer=text)
    assert message in assay("plan", assay.graph(MAIN), status=2).stderr


def test_a_counterexample_replays_without_the_files_that_it_imported(assay):
    files(assay, outer='import "inner.assay"\ndef thrice(x) = 3 * x', inner="def twice(x) = 2 * x")
    (assay.folder / "k.c").write_text(
        "void launch(const float* x, float* y) { for (int i = 0; i < 4; ++i) y[i] = 4 * x[i]; }"
    )
    record = assay.record("check", assay.graph(MAIN), "--kernel", "k.c", status=1)
    files(assay, inner="def twice(x) = x")
    assay("check", "g.assay", "--kernel", "k.c", "--cases", "20")
    assay("replay", record["findings"][0]["counterexample"], status=1)


def given(assay, declaration, name, data, *flags, status=0):
    (assay.folder / name).write_bytes(data)
    graph = assay.graph(f"dim M = 1..9\ndim N = 1..9\ninput x: {declaration}\noutput x")
    words = ["run", graph, "--backend=scalar", f"--input=x={name}", "--output=out", *flags]
    done = assay(*words, status=status)
    return done.stderr if status else np.load(assay.folder / "out" / "x.npy").tolist()


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,3e2\n0.25,inf,6",
        '\ufeffa title\r\n\r\n"a","b, c",d\r\n"1.5", -2 ,+300\r\n\r\n.25,Inf,6.\r\n',
        "sep=;\n1,5;-2;300\n0,25;inf;6\n",
        "# from savetxt\n 1.5   -2 300\n0.25 inf 6\n",
        "x1\tx2\tx3\r1.5\t\u22122\t300\r0.25\tinf\t6\r",
    ],
)
def test_csv_as_people_save_it(assay, text):
    expected = [[1.5, -2, 300], [0.25, np.inf, 6]]
    assert given(assay, "f32[M, N]", "x.csv", text.encode()) == expected


def test_files_take_the_declared_type_and_shape(assay):
    assert given(assay, "u64[N]", "x.csv", b"18446744073709551615\n2\n") == [2**64 - 1, 2]
    assert given(assay, "bool[N]", "x.CSV", b"TRUE,false,1") == [True, False, True]
    assert given(assay, "f16[]", "x.txt", b"0.1") == float(np.float16(0.1))
    assert given(assay, "i8[M, 2, 1]", "x.csv", b"1\n2\n3\n4") == [[[1], [2]], [[3], [4]]]
    raw = np.arange(6, dtype="<i2").tobytes()
    assert given(assay, "i16[M, 3]", "x.bin", raw) == [[0, 1, 2], [3, 4, 5]]
    assert given(assay, "i16[M, N]", "x.raw", raw, "--dim=N=2") == [[0, 1], [2, 3], [4, 5]]
    assert given(assay, "c64[N]", "x.bin", np.array([1 + 2j], "c8").tobytes()) == [1 + 2j]


@pytest.mark.parametrize(
    ("declaration", "name", "data", "message"),
    [
        ("f32[M, N]", "x.csv", b"1,2\n3\n", "x.csv:2: the row has 1 value, but the first has 2"),
        ("f32[M, N]", "x.csv", b"1,,2", "x.csv:1: column 2: it is empty"),
        ("f32[N]", "x.csv", b"1.5x\n2", "x.csv:1: column 1: '1.5x' is not a plain number"),
        ("f32[N]", "x.csv", b"NA\n2", "'NA' is not a plain number"),
        ("f32[N]", "x.csv", b"1,234;5", "the comma in '1,234' may mark decimals or thousands"),
        ("f32[N]", "x.csv", b"1,5\n2,5", "2 rows of 2 values do not fit [N]"),
        ("f16[N]", "x.csv", b"65520", "65520 is too large for f16"),
        ("i8[N]", "x.csv", b"1,128", "column 2: 128 is no i8"),
        ("i8[N]", "x.csv", b"1.5", "1.5 is no i8"),
        ("f32[N]", "x.csv", b"", "there are no numbers in it"),
        ("f32[N]", "x.bin", b"12345", "5 bytes are no whole number of f32 elements"),
        ("u8[M, N]", "x.bin", b"1234", "4 elements do not settle both M and N"),
        ("u8[M, 3]", "x.bin", b"1234", "4 elements do not fit [M, 3]"),
    ],
)
def test_a_doubtful_file_is_refused(assay, declaration, name, data, message):
    assert message in given(assay, declaration, name, data, status=2)


def test_a_dequantising_kernel_is_checked(assay):
    example = assay.root / "examples" / "linear_int4"
    check = ["check", example.with_suffix(".assay"), "--cases", "40", "--kernel"]
    assay(*check, example.with_suffix(".c"))
    swapped = example.with_suffix(".c").read_text().replace("& 15) - 8", "& 15) - 7")
    (assay.folder / "wrong.c").write_text(swapped)
    assay(*check, "wrong.c", status=1)
