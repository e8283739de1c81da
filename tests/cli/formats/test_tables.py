"""A CSV file is read as it was meant, or refused with the cause."""

import pytest
from test_language import given


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (",a,b\n0,1.5,2.5\n1,4.5,5.5\n", "1: column 1 has no name"),
        ('"","a"\n"7",1\n"3",4\n', "1: column 1 has no name"),
        ("\ta\n7\t1\n", "1: column 1 has no name"),
        ("Unnamed: 0,a\n0,1\n1,4\n", "2: column 1 may be an index"),
        ("0,1.5,2.5\n1,4.5,5.5\n", "1: column 1 may be an index"),
        ('"a" "b"\n"1" 3 2\n"2" 4 5\n', "2: column 1 may be an index"),
        ('"a","b"\n"1",3,2\n"2",4,5\n', "1: the header has 2 names, but the first row has 3"),
        ("0,1\n1.5,2.5\n", "1: the row may be a header"),
        ("a,b\n1.5,2.5\n,\n4.5,5.5\n", "3: the row is empty"),
        ("a,b\n,\n4.5,5.5\n", "2: the row is empty"),
        (",\n4.5,5.5\n", "1: the row is empty"),
        ("1\t2\n\t\n", "2: the row is empty"),
        ('x\n1\n""\n2\n', "3: the row is empty"),
        ("1\n\n2\n", "2: the line is blank"),
        ("a,b,c\n1.5,2.5,\n4.5,5.5,\n", "2: column 3: it is empty"),
        ("1\t\n2\t\n", "1: the separator at the row's end may be an empty column"),
        ("1,\n2,3\n", "1: column 2: it is empty"),
        ("about 1.5\n2\n", "1: the row may be a title, or a value"),
        ("\uff11\n2\n", "1: column 1: "),
        ("a,b,c\n1.5,2.5\n", "1: the header has 3 names"),
        ("x\n1,5\n2,25\n", "1: the header has 1 name, but the first row has 2, so the comma"),
        ("a,b\n1,5,2,5\n", "1: the header has 2 names, but the first row has 4"),
        ("1\u00a0234\n", "1: column 1: '1"),
        ("#VALUE!,#VALUE!\n1,2\n", "1: column 1: '#VALUE!' is not a plain number"),
        ("a;b\n#NAME?;Err:502\n1;2\n", "2: column 1: '#NAME?'"),
        ("-,-\n1,2\n", "1: column 1: '-'"),
        ("failed,failed\n1,2\n", "1: the row may be a heading, or values that are missing"),
        ("a,b\nlost,late\n1,2\n", "2: the row may be a heading"),
        ("ERR 2\n1 2\n", "1: the row may be a heading"),
        ('1,"2\n', "1: a quote is not closed"),
    ],
)
def test_a_doubtful_table_is_refused(assay, text, cause):
    assert f"x.csv:{cause}" in given(assay, "f64[M, N]", "x.csv", text.encode(), status=2)


@pytest.mark.parametrize(
    ("text", "flags", "meant"),
    [
        ("a,b\n1,5\n2,6\n", [], [[1, 5], [2, 6]]),
        ("a,b,\n1,5,\n2,6,\n", [], [[1, 5], [2, 6]]),
        ("1,5,\n2,6,\n", ["--dim=N=2"], [[1, 5], [2, 6]]),
        ("value,error\n1.5,2\n", [], [[1.5, 2]]),
        ("Title,,\n,,\na,b,c\n1,2,3\n\n4,5,6\n\n", [], [[1, 2, 3], [4, 5, 6]]),
        ("My own title\n1 2\n", [], [[1, 2]]),
        ('x\n"1,5"\n"2,25"\n', [], [[1.5], [2.25]]),
        ("1;\u00a02\n", [], [[1, 2]]),
        ("t,x\n0,1.5\n1,4.5\n", ["--dim=N=2"], [[0, 1.5], [1, 4.5]]),
        ("x\n1,5\n2,25\n", ["--dim=N=2"], [[1, 5], [2, 25]]),
        ("a,b\nm,s\n1,2\n", ["--dim=M=1"], [[1, 2]]),
    ],
)
def test_a_table_is_read_as_meant(assay, text, flags, meant):
    assert given(assay, "f64[M, N]", "x.csv", text.encode(), *flags) == meant
