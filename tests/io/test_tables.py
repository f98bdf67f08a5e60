"""Tables as people save them give the numbers that were meant."""

import bz2
import csv
import gzip
import io
import lzma

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastem
from fastem.io import read_table

NAN = np.nan
VALUES = [[1.5, 20], [2.25, -3], [0.125, 7], [4, 11.5]]
ROWS = "1.5,20\n2.25,-3\n0.125,7\n4,11.5\n"
CLEAN = "x,y\n" + ROWS
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def prefixed(header, *labels, rows=ROWS):
    return header + "\n" + "".join(map("{}{}".format, labels, rows.splitlines(keepends=True)))


NAMED = prefixed("name,x,y", "Ann,", "Bo,", "Cy,", "Max,")


@pytest.fixture
def read(tmp_path):
    def read(content, *columns, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, *columns, **options)

    return read


DOSES = "dose,x\n" + "".join(f"{dose},7\n" for dose in range(6))
TOTALS = {
    "summaries": NAMED + "Mean,1.97,8.9\nMax,4,20\nSource: a survey,,\n",
    "subtotals": NAMED.replace("Cy", "East Total,3.75,17\nCy"),
    "repeated totals": NAMED.replace("Cy", "Total,3.75,17\nCy") + "Total,4.13,18.5\n",
    "totals above their rows": NAMED.replace("Ann", "TOTAL A,3.75,17\nAnn").replace(
        "Cy", "TOTAL B,4.125,18.5\nCy"
    ),
    "totals in a second label": prefixed(
        "g,n,x,y", "E,a,", "E,b,", "E,Summe,3.75,17\nW,a,", "W,b,"
    ),
    "totals of totals": NAMED.replace("Cy", "A Total,3.75,17\nEast Total,3.75,17\nCy"),
    "totals among the numbers": CLEAN.replace("0.125", "Total,17\n0.125") + "Total,18.5\n",
}
SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "spaces and decimal commas": GERMAN.replace(";", " "),
    "quoted decimal commas": 'x,y\n"1,5",20\n"2,25",-3\n"0,125",7\n4,"11,5"\n',
    "semicolons and points": CLEAN.replace(",", ";"),
    "bars": CLEAN.replace(",", " | "),
    "markdown": "```\n|x|y|\n|---|---:|\n|1.5|20|\n|2.25|-3|\n|0.125|7|\n|4|11.5|\n```\n",
    "aligned": "    x     y\n  1.5    20 \n 2.25\t   -3\n0.125     7\n    4  11.5\n",
    "BOM": "\ufeff" + CLEAN,
    "Excel's Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "Excel's CSV": ("Größe in €\n" + GERMAN).encode("cp1252"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR CR LF": CLEAN.replace("\n", "\r\r\n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode(), 1),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "no last newline": CLEAN.strip(),
    "blank lines": "\n\nx,y\n\n1.5,20\n  \n2.25,-3\n,\n0.125,7\n4,11.5\n,\n\n",
    "declared separator": "sep=;\n" + GERMAN,
    "title": "Results, 2024; final\n\n" + CLEAN,
    "padded title": "Results,\n,\n" + CLEAN,
    "details": "Instrument,XR 7\nRate,100\nYear,2024\n\n" + CLEAN,
    "padded details": "Report,,\nYear,2024,\nRuns,4,\n" + NAMED,
    "details like the data": "Year,2024,\n,,\n" + NAMED,
    "year as title": "2024,,\n" + NAMED,
    "units": "x,y\n(cm),(kg)\n" + ROWS,
    "bare units": "x,y\ncm,kg\n" + ROWS,
    "no units": "x,y\n-,-\n" + ROWS,
    "groups": "Size,Size\n" + CLEAN,
    "comments": "# run 3, day 4\n# x,y\n1.5,20\n# pause\n2.25,-3\n# a, b\n0.125,7\n4,11.5\n# end\n",
    "savetxt": "# x y\n" + ROWS.replace(",", " "),
    "footnote": CLEAN + "\nSource: a survey, 2019\n4 rows\n",
    "total": CLEAN + "Total,35.5\n",
    "a total with a label": NAMED + "Total,7.88,35.5\nSource: a survey,,\n",
    "sums in any language": NAMED + "Yhteensä,7.875,35.5\n",
    "sums first": NAMED.replace("Ann", "All,7.875,35.5\nAnn"),
    "a place called Somme": NAMED.replace("Bo", "Somme"),
    "pandas' levels": prefixed(",a,a\n,x,y\nname,,", "A,", "B,", "C,", "D,"),
    "pandas' named levels": prefixed("Price,x,y\nTicker,T,T\nDate,,", *["2024-01-02,"] * 4),
    "pandas' one level": prefixed(",x,y\nDate,,", *["2024-01-02,"] * 4),
    "pandas' levels both ways": prefixed(",,a,a\n,,x,y\ng,n,,", "u,1,", "u,2,", "v,1,", "v,2,"),
    "pandas' two indices": prefixed(",,x,y", "1,1,", "1,2,", "2,1,", "2,2,"),
    "details that end in a blank one": "Model,XR\nUser,Bo\nNotes,\n\n" + CLEAN,
    "a spreadsheet's days": prefixed("day,x,y", "45293,", "45294,", "45295,", "45301,"),
    "a category called Average": prefixed("n,x,y", "Good,", "Average,", "Poor,", "Average,"),
    "count below": NAMED + "\nRows exported,4\n",
    "two files joined": "x,y\n1.5,20\n2.25,-3\nx,y\n0.125,7\n4,11.5\n",
    "all quoted": "".join('"' + row.replace(",", '", "') + '"\n' for row in CLEAN.split()),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters but for the header": "x,y\n" + ROWS.replace("\n", ",\n"),
    "some trailing delimiters": CLEAN.replace("-3", "-3,,"),
    "some notes": "x,y,note\n1.5,20,a\n2.25,-3\n0.125,7,\n4,11.5,b\n",
    "few notes": "x,y,note\n" + ROWS.replace("-3", "-3,b"),
    "text": NAMED,
    "awkward text": prefixed("n,x,y", '"a, b",', '"two\nlines",', "O'Neil,", '"5"" nail",'),
    "single quotes": prefixed("'n','x','y'", "'a, b',", "'c',", "'d, e',", "'f',"),
    "escaped quotes": prefixed('"n","x","y"', '"a\\", b",', '"c",', '"d",', '"e\\"",'),
    "semicolons in text": prefixed("n,x,y", "a;b,", "c;d,", "e;f,", "g;h,"),
    "hashes in text": prefixed("n,x,y", "#a1,", "#b2,", "#c3,", "#d4,"),
    "dates": prefixed("day,x,y", *(f"0{day}.02.2024 12:00," for day in range(1, 5))),
    "pandas' index": prefixed(",x,y", "0,", "5,", "2,", "2,"),
    "pandas' index saved twice": prefixed(",Unnamed: 0,x,y", "0,0,", "1,1,", "2,2,", "3,3,"),
    "ids in capitals": prefixed("CUSTOMERID,x,y", "17,", "4,", "99,", "23,"),
    "levels and a column of text": "Price,x,y,n\nTicker,T,T,\nDate,,,\n"
    + "".join(f"2024-01-02,{row},a\n" for row in ROWS.split()),
    "serial numbers": prefixed("S.No,x,y", "1,", "2,", "3,", "4,"),
    "a series called total": prefixed("series,x,y", *['"Population, total",'] * 4),
    "ids": prefixed("customer_id,x,y", "17,", "4,", "99,", "23,"),
    "R's row names": prefixed('"x","y"', '"1",', '"2",', '"3",', '"7",'),
    "R's write.table": prefixed(
        '"x" "y"', '"a b" ', '"c" ', '"d" ', '"e" ', rows=ROWS.replace(",", " ")
    ),
    "signs and exponents": "x,y\n+1.5,2E1\n225e-2,\u22123\n.125,0.7D+01\n4.,11.5\n",
    "money": "x,y\n$1.50,20 €\n$2.25,(3)\n$0.125,7 €\n$4,11.5 €\n",
    "percentages": "x,y\n150%,20\n225 %,-3\n12.5%,7\n400%,11.5\n",
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_the_same_table_however_saved(read, content):
    table = read(content)
    assert_array_equal(table.values, VALUES)
    assert table.columns == ["x", "y"]


OTHERS = {
    "no header": (ROWS, [], VALUES),
    "no header, decimal commas": (GERMAN[4:], [], VALUES),
    "no header, spaces and decimal commas": (GERMAN[4:].replace(";", " "), [], VALUES),
    "no header, a title": ("My results\n" + ROWS, [], VALUES),
    "no header, a title of one word": ("Results\n" + ROWS.replace(",", " "), [], VALUES),
    "no header, text": (NAMED[9:], [], VALUES),
    "no header, first row missing": ("NA,NA\n1.5,2\n", [], [[NAN, NAN], [1.5, 2]]),
    "no header, integers": ("1,2,3\n4,5,6\n", [], [[1, 2, 3], [4, 5, 6]]),
    "a title with a year": ("Sales by area, 2024\nn,x\na,1\nb,3\n", ["x"], [[1], [3]]),
    "one row": ("x,y\n1,2", ["x", "y"], [[1, 2]]),
    "one column": ("\nx\n1.5\n2\n\n\n", ["x"], [[1.5], [2]]),
    "one column, a gap": ('x\n1.5\n""\n2\nNA\n', ["x"], [[1.5], [NAN], [2], [NAN]]),
    "one column, no header": ("0\n1\n0\n3\n", [], [[0], [1], [0], [3]]),
    "one column, spaces in its name": ("wind speed\n1.5\n2\n", ["wind speed"], [[1.5], [2]]),
    "one column, decimal commas": ("x\n1,5\n2,75\n", ["x"], [[1.5], [2.75]]),
    "one column, decimal commas, no header": ("1,5\n2\n3,25\n", [], [[1.5], [2], [3.25]]),
    "one column, thousands": ("x\n1 250\n12 000\n", ["x"], [[1250], [12000]]),
    "two columns of integers": ("a,b\n1,5\n2,75\n", ["a", "b"], [[1, 5], [2, 75]]),
    "labels that end in digits": ("n,x\nPlot 1,5\nPlot 2,75\n", ["x"], [[5], [75]]),
    "labels with digits and tabs": ("n\tx\nroom 51\t5\nroom 72\t7\n", ["x"], [[5], [7]]),
    "pandas' names": ("0,1\n1.5,2.0\n3.5,4.0\n", ["0", "1"], [[1.5, 2], [3.5, 4]]),
    "pandas' names and index": (",0,1\n0,7,2\n1,3,9\n", ["0", "1"], [[7, 2], [3, 9]]),
    "years as names": (
        prefixed("land,2001,2002", *["A,", "B,", "C,", "D,"]),
        ["2001", "2002"],
        VALUES,
    ),
    "an index at the end": (
        "x,index\n" + "".join(f"7,{n}\n" for n in range(5)),
        ["x"],
        [[7]] * 5,
    ),
    "years above rows that fall": (
        "land,code,2001,2002,2003,2004,2005,2006\nA,a,9,8,6,5,2,1\nB,b,7000,3,4,1,9,9\n",
        list(map(str, range(2001, 2007))),
        [[9, 8, 6, 5, 2, 1], [7000, 3, 4, 1, 9, 9]],
    ),
    "a gas that rises": ("CO,NO\n5,1\n3,2\n", ["CO", "NO"], [[5, 1], [3, 2]]),
    "dates as names": ("n,1.2.24,2.2.24\na,.5,.3\n", ["1.2.24", "2.2.24"], [[0.5, 0.3]]),
    "days as names": ("n,1,2,3\na,.5,.3,.9\n", ["1", "2", "3"], [[0.5, 0.3, 0.9]]),
    "numbers as names": (prefixed("id,5,10", "9,", "3,", "4,", "1,"), ["5", "10"], VALUES),
    "missing": (
        "x,y\nNA,\n1,n/a\n ,2\n#DIV/0!,NULL\n3,-\n?,nan\n",
        ["x", "y"],
        [[NAN, NAN], [1, NAN], [NAN, 2], [NAN, NAN], [3, NAN], [NAN, NAN]],
    ),
    "dates with nothing, first and last": (
        "day,x\n2024-01-01,\n2024-01-02,3\n2024-01-03,5\n2024-01-04,\n",
        ["x"],
        [[NAN], [3], [5], [NAN]],
    ),
    "sodium": ("Na\n1.5\n2\n", ["Na"], [[1.5], [2]]),
    "sodium, with an index": (",Na\n0,1.5\n1,2\n", ["Na"], [[1.5], [2]]),
    "sodium, with decimal commas": ("Na\n1,5\n2,0\n", ["Na"], [[1.5], [2]]),
    "sodium, with levels": (",Na,K\n,u,u\nwell,,\na,1.5,2\n", ["Na", "K"], [[1.5, 2]]),
    "infinity in the first row": ("inf,1,2\n3,5,4\n", [], [[np.inf, 1, 2], [3, 5, 4]]),
    "whole wavelengths": ("4,5,6\n.5,.3,.9\n", ["4", "5", "6"], [[0.5, 0.3, 0.9]]),
    "sodium, with labels": ("well,Na\na,1.5\nb,2\n", ["Na"], [[1.5], [2]]),
    "no header, a word for missing": ("NA\n1.5\nNA\n2\n", [], [[NAN], [1.5], [NAN], [2]]),
    "a first row with nothing": (",x,y\nAnn,,\nBo,1,2\n", ["x", "y"], [[NAN, NAN], [1, 2]]),
    "a pivot by year": (
        prefixed(",v,v\nyear,2001,2002\nland,,", "A,", "B,", "C,", "D,"),
        ["2001", "2002"],
        VALUES,
    ),
    "levels that only together name": (
        ",a,a,b\n,x,y,x\nn,,,\nu,1,2,4\n",
        ["a x", "a y", "b x"],
        [[1, 2, 4]],
    ),
    "ages": (
        "age,x\n" + "".join(f"{age},7\n" for age in range(3, 9)),
        ["age", "x"],
        [[age, 7] for age in range(3, 9)],
    ),
    "dates in digits": (
        "x,when\n" + "".join(f"7,2024010{day}\n" for day in (2, 3, 4, 5, 8)),
        ["x"],
        [[7]] * 5,
    ),
    "a gas, not a number": ("NO,CO\n5,1\n3,2\n", ["NO", "CO"], [[5, 1], [3, 2]]),
    "English thousands": (
        'x,y\n"1,234.5","2,000"\n7,"3,100"\n',
        ["x", "y"],
        [[1234.5, 2e3], [7, 3100]],
    ),
    "whole thousands": ('x,y\n"1,234",1\n987,2\n', ["x", "y"], [[1234, 1], [987, 2]]),
    "German thousands": ("x;y\n1.234,5;2.000\n7;3.100\n", ["x", "y"], [[1234.5, 2e3], [7, 3100]]),
    "French thousands": ("x;y\n1\u202f234,5;2 000\n7;3\n", ["x", "y"], [[1234.5, 2e3], [7, 3]]),
    "Swiss thousands": ("x;y\n1'234.5;2'000\n7;3'100\n", ["x", "y"], [[1234.5, 2e3], [7, 3100]]),
    "Indian thousands": ("x\ty\n12,34,567\t1\n7\t2\n", ["x", "y"], [[1234567, 1], [7, 2]]),
    "three decimals": (
        "x\ty\n1.234\t2.500\n3.125\t4.001\n",
        ["x", "y"],
        [[1.234, 2.5], [3.125, 4.001]],
    ),
    "three decimals, commas": ("x;y\n1,234;2\n3,125;4\n", ["x", "y"], [[1.234, 2], [3.125, 4]]),
}


@pytest.mark.parametrize(("content", "names", "values"), OTHERS.values(), ids=OTHERS)
def test_other_tables(read, content, names, values):
    table = read(content)
    assert_array_equal(table.values, values)
    assert table.columns == names


REFUSED = {
    "empty": ("", "is empty"),
    "only a header": ("x,y\n", "no rows of numbers"),
    "only text and an index": (",a,b\n0,no,yes\n1,yes,yes\n2,no,no\n", "No column of numbers"),
    "a slip": (CLEAN.replace("2.25", "ca. 2"), r"Column 'x': 'ca. 2', in row 2 "),
    "a slip in the first row": (CLEAN.replace("1.5,", "ca. 2,", 1), "'ca. 2', in row 1"),
    "a slip in the last row": (CLEAN.replace("11.5", "<5"), "'<5', in row 4"),
    "a slip in the last row's first cell": (CLEAN.replace("4,", "ca. 4,"), "'ca. 4', in row 4"),
    "a slip in the only numbers": ("n,x\na,1\nb,lost\nc,3\nd,4\ne,5\n", "'lost', in row 2"),
    "a slip in the first of the only numbers": ("x\n<5\n1\n3\n4\n", "'<5', in row 1"),
    "a slip in the last of the only numbers": ("n,x\na,1\nc,3\nd,4\ne,<5\n", "'<5', in row 4"),
    "a slip in a last row with a colon": (NAMED + "Part 2: Dee,7,lost\n", "'lost', in row 5"),
    "only slips in the first row": (CLEAN.replace("1.5,20", "1.5-,20-"), "'1.5-', in row 1"),
    "only slips in the last row": (CLEAN.replace("4,11.5", "<4,<11"), "'<4', in row 4"),
    "only slips, and no header": (ROWS.replace("1.5,20", "<18,>=18"), "could be a header"),
    "a word in the first row": (CLEAN.replace("20", "####"), "'####', in row 1"),
    "a word and no header": (ROWS.replace("20", "lost"), "could be a header"),
    "a total that is no sum": (NAMED.replace("Bo", "Total"), "'Total,2.25,-3' could be a total"),
    "a slip and no header": ("1,2,x3\n4,5,7\n7,8,1\n", "x3"),
    "a short row": ("x,y,z\n1,2,3\n4,5\n6,7,9\n", "'4,5' has 2 cells"),
    "a short first row": ("x,y,z\n4,5\n1,2,3\n6,7,9\n", "'4,5' has 2 cells"),
    "cut off": ("x,y,z\n1,2,3\n6,7,9\n4,5", "'4,5' has 2 cells"),
    "a long row": (CLEAN + "1,2,3\n", "has 3 cells"),
    "an open quote": ('x,y,n\n1,2,a\n3,4,"b\n5,6,c\n7,8,"d"\n9,1,e\n', "never closed"),
    "two tables": (CLEAN + "\nu,v\n" + ROWS, "'u', in row 5"),
    "two tables with labels": ("n,x\na,1\nb,2\n\nm,y\nc,3\nd,4\ne,6\n", "'y', in row 3"),
    "decimal commas between commas": ("x,y\n1,5,2,5\n3,1,4,2\n", "2 cells, but the rows have 4"),
    "some such": ("x,y\n7,5,2\n3,1,4\n", "2 cells, but the rows have 3"),
    "both marks": ("x;y\n1,5;1\n2.5;2\n", "'2.5'.*decimal mark"),
    "a cut workbook": (b"PK\x03\x04\0\0", "is not a workbook"),
    "binary": (bytes(range(256)) * 9, "not a text table"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-12], "damaged"),
    "cut xz": (lzma.compress(CLEAN.encode())[:-30], "damaged"),
    "cut Parquet": (b"PAR1\0\0\0\0\0", "table.csv"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "option", "values"),
    [
        ("x;y\n1.234;5\n2.500;6\n", {"decimal": ","}, [[1234, 5], [2500, 6]]),
        ("x;y\n1.234;5\n2.500;6\n", {"decimal": "."}, [[1.234, 5], [2.5, 6]]),
        ("x\ty\n1.250\t5\n987\t6\n", {"decimal": ","}, [[1250, 5], [987, 6]]),
        ("x\ty\n1,234\t5\n2,501\t6\n", {"decimal": "."}, [[1234, 5], [2501, 6]]),
        ("x\n1.5\n\n2\n", {"empty_rows": "skip"}, [[1.5], [2]]),
        ("x\n1.5\n\n2\n", {"empty_rows": "missing"}, [[1.5], [NAN], [2]]),
        ("405,450,532\n" + "0.5,0.3,0.9\n" * 3, {"header": True}, [[0.5, 0.3, 0.9]] * 3),
        ("9.5,9,8.5\n3,20,7\n15,2,4\n", {"header": True}, [[3, 20, 7], [15, 2, 4]]),
        ("0.1,1,10\n3,2,7\n5,9,4\n", {"header": True}, [[3, 2, 7], [5, 9, 4]]),
        ("a,b\n" + "1,1\n" * 4 + "4,4\n", {"totals": "keep"}, [[1, 1]] * 4 + [[4, 4]]),
        (DOSES, {"exclude": "dose"}, [[7]] * 6),
        (DOSES, {"columns": "1-2"}, [[dose, 7] for dose in range(6)]),
        ("x,loanid\n" + "".join(f"7,{n}\n" for n in (9, 4, 6, 1, 3)), {"exclude": 1}, [[7]] * 5),
        (NAMED.replace("Max", "Somme"), {"totals": "keep"}, VALUES),
        (NAMED.replace("Bo", "Colgate Total"), {"totals": "keep"}, VALUES),
        *((content, {"totals": "skip"}, VALUES) for content in TOTALS.values()),
        ("1,5\n2,75\n", {"decimal": ","}, [[1.5], [2.75]]),
        ("1,5\n2,75\n", {"delimiter": ","}, [[1, 5], [2, 75]]),
        ("NA\n1.5\n2\n", {"header": True}, [[1.5], [2]]),
        ("NA\n1.5\n2\n", {"header": False}, [[NAN], [1.5], [2]]),
        ("0,1,2\n5,3,3\n1,0,0\n", {"header": True}, [[5, 3, 3], [1, 0, 0]]),
        ("0,1,2\n5,3,3\n1,0,0\n", {"header": False}, [[0, 1, 2], [5, 3, 3], [1, 0, 0]]),
    ],
)
def test_an_ambiguous_table_names_the_option_that_settles_it(read, content, option, values):
    with pytest.raises(ValueError, match="--" + next(iter(option)).replace("_", "-")):
        read(content)
    assert_array_equal(read(content, **option).values, values)


def test_what_only_shows_far_into_a_large_file(read):
    rows = [f"a;{1 + i % 7}.000;{i % 5};" for i in range(20_000)]
    rows[15_000] = "é;1.000;2,5;3"
    content = ("n;x;y;z\n" + "\n".join(rows) + "\nSumme;;9;\n").encode("cp1252")
    with pytest.raises(ValueError, match="--encoding"):
        read(content, encoding="utf-8")
    table = read(content, keep="n", totals="skip")
    assert table.values.shape == (20_000, 3)
    assert_array_equal(table.values[[1, 15_000]], [[2000, 1, NAN], [1000, 2.5, 3]])
    assert table.kept["n"][15_000] == "é"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["µ", "°C", "Größe", "€", "année"])
def test_names_beyond_ascii(read, name, encoding):
    assert read(CLEAN.replace("x", name).encode(encoding)).columns == [name, "y"]


def test_another_encoding(read):
    assert read(CLEAN.replace("x", "вес").encode("cp1251"), encoding="cp1251").columns[0] == "вес"


def test_the_content_decides_the_compression(read):
    assert_array_equal(read(CLEAN, name="unpacked.csv.gz").values, VALUES)


def test_notes_say_what_was_left_out(read):
    assert read(CLEAN).notes == []
    assert read(
        "Title\n" + prefixed("id,n,x,y", *["4,a,"] * 4) + "Total,,1,2\nSource: us\n"
    ).notes == [
        "skipped 1 row above the data",
        "skipped 1 row below the data, from 'Source: us'",
        "skipped 1 row of totals, such as 'Total,,1,2'",
        "left out column 'n' (not numbers)",
        "left out column 'id' (an index)",
    ]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [("C", [3]), (["c", "id"], [3, 1]), ([0, -1], [1, 1]), ("2-3", [2, 3]), ("b:ok", [2, 3, 1])],
)
def test_choosing_columns(read, columns, expected):
    assert_array_equal(read("id,b,c,ok\n1,2,3,TRUE\n", columns).values, [expected])


def test_choices_that_fail(read):
    assert read(NAMED, exclude="x").columns == ["y"]
    for columns, message in [("z", "no column 'z'. The columns are 'name'"), ("name", "'Ann'")]:
        with pytest.raises(ValueError, match=message):
            read(NAMED, columns)
    with pytest.raises(ValueError, match="2 columns are named 'a'"):
        read("a,a\n1,2\n", "a")


def test_a_model_finds_its_columns_by_name(read):
    model = fastem.GaussianMixture().fit(read(CLEAN))
    names = model.feature_names_in_
    assert_array_equal(read("Y ,other,X\n2,9,1\n", like=names).values, [[1, 2]])
    assert_array_equal(read("1.5,2.5\n", like=names).values, [[1.5, 2.5]])
    with pytest.raises(ValueError, match="'y' is needed"):
        read("x,z\n1,2\n", like=names)


def test_sequences_need_not_be_together(read):
    table = read("who,x\n07,1\n7,2\n07,3\nNA,4\n7,6\n", sequence="who")
    assert [part.values.ravel().tolist() for part in table.sequences()] == [[1, 3], [2, 6], [4]]
    assert list(fastem.GaussianHMM().fit(table.sequences()).feature_names_in_) == ["x"]
    with pytest.raises(ValueError, match=r"Row 2 .* sequence is unknown"):
        read("who,x\na,1\n,2\nb,3\n", sequence="who")


def test_rows_of_empty_cells(read):
    gaps = [[NAN, NAN], [1.5, NAN], [NAN, NAN], [NAN, 2], [3, 4]]
    assert_array_equal(
        read(pd.DataFrame(gaps, columns=["x", "y"]).to_csv(index=False)).values, gaps
    )
    for labelled in ("n,x\na,1\n,\nb,\nc,2\n", ",x\n0,1\n,\n1,\n2,2\n"):
        assert_array_equal(read(labelled).sequences()[0].values, [[1], [NAN], [2]])

    either = "x,y\n1,5\n,\n3,2\n"
    assert len(read(either)) == len(read(either, empty_rows="skip").sequences()[0]) == 2
    assert_array_equal(read(either, empty_rows="missing").values, [[1, 5], [NAN, NAN], [3, 2]])
    with pytest.raises(ValueError, match="--empty-rows"):
        read(either).sequences()


def test_parquet(tmp_path):
    frame = pd.DataFrame({"x": [1.5, None], "n": pd.Categorical(["a", "b"]), "y": [2, 3]})
    frame["day"] = pd.to_datetime(["2024-01-01", "2024-01-02"])
    frame.set_index(pd.Index([7.5, 3], name="t")).to_parquet(tmp_path / "a.PARQUET")
    table = read_table(tmp_path / "a.PARQUET", sequence="n")
    assert_array_equal(table.values, [[1.5, 2], [NAN, 3]])
    assert (table.columns, list(table.sequence_ids)) == (["x", "y"], ["a", "b"])

    vectors = pa.array([[1, 2], [3, 4]], pa.list_(pa.float32()))
    pq.write_table(pa.table({"v": vectors, "n": ["a", None]}), tmp_path / "b")
    table = read_table(tmp_path / "b")
    assert_array_equal(table.values, np.float32([[1, 2], [3, 4]]), strict=True)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(3, 30), st.integers(1, 5)),
    marks=st.sampled_from([",.", ",,", ";,", ";.", "\t.", "\t,", "|.", " ."]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from(["", "Report 7\n", "Made on,2024-01-01\nBy,me\n\n"]),
    footer=st.sampled_from(["", "\n", "\nSource: table 3, page 12\n"]),
    has_index=st.booleans(),
    has_text=st.booleans(),
)
def test_whatever_pandas_writes(
    tmp_path_factory, seed, shape, marks, quoting, title, footer, has_index, has_text
):
    rng = np.random.default_rng(seed)
    values = np.round(rng.normal(size=shape) * 10.0 ** rng.integers(4), 2)
    values[2:][rng.random(values[2:].shape) < 0.1] = NAN
    frame = pd.DataFrame(values, columns=[f"v{column}" for column in range(shape[1])])
    if has_text:
        words = rng.choice(["a b", "c,d", "e;f", "it's", 'g"h', "plot 12"], len(frame))
        frame.insert(rng.integers(shape[1] + 1), "note", words)
    text = io.StringIO()
    frame.to_csv(
        text,
        sep=marks[0],
        decimal=marks[1],
        quoting=quoting,
        index=has_index,
        na_rep="NA",
    )
    path = tmp_path_factory.getbasetemp() / "drawn.csv"
    path.write_text(title + text.getvalue() + footer)
    table = read_table(path)
    assert_allclose(table.values, values)
    assert table.columns == [name for name in frame if name != "note"]
