"""Workbooks, ARFF and folders of Parquet parts; tables that are too large; the order of time."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fastem
from fastem.data import memory
from fastem.io import read_table

FRAME = pd.DataFrame({"who": [7, 7, 8], "x": [1.234, np.nan, 2.5], "y": [3, 4, 9]})
ARFF = "% A comment\n@RELATION r\n@attribute x numeric\n@attribute n {a,b}\n@data\n1.5,a\n?,b\n"


def test_a_sheet_is_read_as_text_is(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Notes": ["Version", 2]}).to_excel(book, sheet_name="About", index=False)
        FRAME.to_excel(book, sheet_name="Data", startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "A title"
    table = read_table(path, sequence="who")
    assert_array_equal(table.values, FRAME[["x", "y"]])
    assert (table.columns, list(table.sequence_ids)) == (["x", "y"], ["7", "7", "8"])


def test_several_sheets_need_a_choice(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        FRAME.to_excel(book, sheet_name="Old", index=False)
        (2 * FRAME).to_excel(book, sheet_name="New", index=False)
    for sheet in (None, "Newer"):
        with pytest.raises(ValueError, match=r"--sheet.*'Old', 'New'"):
            read_table(path, sheet=sheet)
    assert_array_equal(read_table(path, sheet="new").values, 2 * FRAME)


def test_a_stray_cell_far_from_the_table(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx", engine="openpyxl") as book:
        FRAME.to_excel(book, sheet_name="Data", index=False)
        FRAME.to_excel(book, sheet_name="Stray", index=False)
        book.sheets["Stray"]["XFD400"] = 1
    with pytest.raises(MemoryError, match=r"'Stray' spans 400 rows and 16,384 columns"):
        read_table(path)
    assert_array_equal(read_table(path, sheet="Data").values, FRAME)


def test_a_panic_of_the_library_is_an_ordinary_error(tmp_path, monkeypatch):
    def panic(file):  # as some damaged xls files cause
        raise type("PanicException", (BaseException,), {})("index out of range")

    monkeypatch.setattr("python_calamine.load_workbook", panic)
    FRAME.to_excel(path := tmp_path / "t.xlsx")
    with pytest.raises(ValueError, match=r"t\.xlsx'.*damaged.*out of range"):
        read_table(path)


def test_arff(tmp_path):
    (path := tmp_path / "t.gz").write_bytes(gzip.compress(ARFF.replace("\n", "\r\n").encode()))
    table = read_table(path, keep="n")
    assert_array_equal(table.values, [[1.5], [np.nan]])
    assert (table.columns, list(table.kept["n"])) == (["x"], ["a", "b"])
    path.write_text(ARFF.replace("{a,b}", "string"))
    with pytest.raises(ValueError, match=r"as CSV.*String attributes"):
        read_table(path)


def test_parquet_parts_come_in_the_order_of_their_numbers(tmp_path):
    for part in range(12):
        pd.DataFrame({"x": [part / 2]}).to_parquet(tmp_path / f"part.{part}.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert_array_equal(read_table(tmp_path).values.ravel(), np.arange(12) / 2)
    FRAME.to_parquet(tmp_path / "part.12.parquet")
    with pytest.raises(ValueError, match="columns differ"):
        read_table(tmp_path)


def test_parquet_partitions_are_columns(tmp_path):
    FRAME.to_parquet(tmp_path / "t", partition_cols=["who"])
    table = read_table(tmp_path / "t", sequence="who")
    assert_array_equal(table.values, FRAME[["x", "y"]])
    assert list(table.sequence_ids) == ["7", "7", "8"]


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet", "t.xlsx", "parts/0.parquet"])
def test_a_table_too_large_for_memory(tmp_path, monkeypatch, name):
    frame, path = pd.DataFrame(np.ones((5000, 2)), columns=["x", "y"]), tmp_path / name
    path.parent.mkdir(exist_ok=True)
    writers = {".parquet": frame.to_parquet, ".xlsx": frame.to_excel}
    writers.get(path.suffix, frame.to_csv)(path, index=False)
    monkeypatch.setattr(memory, "SURELY_FITS", 0)
    monkeypatch.setattr(memory, "available_memory", lambda: 50_000)
    top = name.partition("/")[0]
    with pytest.raises(MemoryError, match=rf"{top}' is too large.* \d+,\d+ (bytes|cells)"):
        read_table(tmp_path / top)


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d-%b-%Y", "%B %d, %Y", "%Y%m%d"),
        *("%Y-%m-%dT%H:%M:%S.%f+01:00", "%m/%d/%Y %I:%M %p", "parquet", "xlsx"),
    ],
)
@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("n", [6, 70])
def test_sequences_run_forwards_in_time(tmp_path, form, way, n):
    days, path = pd.date_range("1999-12-01", periods=n, freq="25h"), tmp_path / "t"
    frame = pd.DataFrame({"when": days.strftime(form) if "%" in form else days, "x": np.r_[:n] / 2})
    with open(path, "wb") as file:
        writer = {"parquet": "to_parquet", "xlsx": "to_excel"}.get(form, "to_csv")
        getattr(frame[::way], writer)(file, index=False)
    assert_array_equal(read_table(path).values.ravel(), frame.x[::way])
    assert_array_equal(read_table(path).sequences()[0].values.ravel(), frame.x)


def test_each_sequence_has_its_own_direction(tmp_path):
    (path := tmp_path / "t").write_text("n,m,x\na,2024-03,3\nb,2024-01,4\na,2024-02,1\nb,2024-05,9")
    parts = read_table(path, sequence="n").sequences()
    assert [part.values.ravel().tolist() for part in parts] == [[1, 3], [4, 9]]


def test_dates_that_run_backwards_in_part_are_refused(tmp_path):
    days = [9, 8, 7, 6, 5, 9, 8, 7, 6, 5]
    (path := tmp_path / "t").write_text("d,x\n" + "".join(f"2024-01-0{d},{d}\n" for d in days))
    with pytest.raises(ValueError, match=r"'d' run backwards.*--file-order"):
        read_table(path).sequences()
    assert_array_equal(read_table(path, file_order=True).sequences()[0].values.ravel(), days)


def test_an_hmm_refuses_a_table_that_runs_backwards(tmp_path):
    (path := tmp_path / "t").write_text("d,x\n2024-01-03,1\n2024-01-02,5\n2024-01-01,2\n")
    for data in (read_table(path), [read_table(path)]):
        with pytest.raises(ValueError, match=r"backwards.*sequences\(\)"):
            fastem.GaussianHMM().fit(data)
    fastem.GaussianMixture().fit(read_table(path))


@pytest.mark.parametrize(
    ("form", "step"),
    [
        ("%a, %d %b %Y", "D"),
        ("%A, %B %dth %Y", "D"),
        ("%Y年%m月%d日", "D"),
        ("%G-W%V", "W"),
        ("%Y-%m-%d %H:%M:%S EST", "min"),
        ("%m/%d/%Y %I:%M %p PDT", "h"),
        ("%a %b %d %H:%M:%S UTC %Y", "h"),
        ("%Y-%m-%d %H:%M:%S+01", "h"),
        ("%Y%m%dT%H%M%SZ", "s"),
        ("%Y-%m-%d_%H-%M-%S", "min"),
        ("%d.%m.%Y %H.%M", "h"),
        ("%Y-%m-%d %H:%M:%S.%f", "ms"),
    ],
)
@pytest.mark.parametrize("way", [1, -1])
def test_dates_as_programs_print_them(tmp_path, form, step, way):
    dates = pd.date_range("2023-11-20 09:00", periods=30, freq=step).strftime(form)
    frame = pd.DataFrame({"when": dates, "x": np.arange(30) / 4})
    frame.loc[7, "when"] = None
    frame[::way].to_csv(path := tmp_path / "t", index=False)
    assert_array_equal(read_table(path).sequences()[0].values.ravel(), frame["x"])


def test_years_that_count_down_are_asked_about_and_still_give_the_order(tmp_path):
    frame = pd.DataFrame({"Year": range(2001, 2009), "x": np.arange(8) / 4})
    frame[::-1].to_csv(path := tmp_path / "t", index=False)
    with pytest.raises(ValueError, match="'Year' counts down by one"):
        read_table(path)
    assert_array_equal(read_table(path, exclude="Year").sequences()[0].values.ravel(), frame["x"])


def test_parquet_parts_of_different_types_lose_nothing(tmp_path):
    pd.DataFrame({"a": [1], "b": np.float32([2]), "c": [None]}).to_parquet(tmp_path / "0.parquet")
    pd.DataFrame({"a": [1.5], "b": [1 / 3], "c": [4.0]}).to_parquet(tmp_path / "1.parquet")
    assert_array_equal(read_table(tmp_path).values, [[1, 2, np.nan], [1.5, 1 / 3, 4]])


def test_a_zip_file_of_one_table(tmp_path):
    FRAME.to_csv(path := tmp_path / "t.csv.zip", index=False)
    assert_array_equal(read_table(path).values, FRAME)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("other.csv", "x\n1\n")
    with pytest.raises(ValueError, match="zip file of one table"):
        read_table(path)


def test_a_workbook_with_numbers_stored_as_text(tmp_path):
    FRAME.assign(y=["1,250", "2,500", "3"]).to_excel(path := tmp_path / "t.xlsx", index=False)
    assert_array_equal(read_table(path, decimal=",").values, FRAME.assign(y=[1.25, 2.5, 3]))
    with pytest.raises(ValueError, match="sheet must be a sheet's name"):
        read_table(path, sheet=0)


def test_missing_values_in_the_last_rows(tmp_path):
    frame = pd.DataFrame({"x": [1.5, 4, 2.5, np.nan, np.nan], "y": [3, 8, 1, np.nan, np.nan]})
    frame[["x"]].to_csv(path := tmp_path / "t", index=False)
    assert_array_equal(read_table(path).values, frame[["x"]])
    frame.to_csv(path, index=False)
    assert_array_equal(read_table(path, empty_rows="missing").values, frame)
    assert read_table(path).notes == ["skipped 2 rows below the data, from ','"]


@pytest.mark.parametrize("writer", ["to_csv", "to_excel"])
def test_points_beside_decimal_commas_could_mark_thousands(tmp_path, writer):
    frame = pd.DataFrame({"x": ["1,5", "7,25", "3"], "y": ["3.399", "812", "1.951"]})
    getattr(frame, writer)(path := tmp_path / "t.xlsx", index=False)
    with pytest.raises(ValueError, match="decimals or for thousands"):
        read_table(path)
    assert_array_equal(read_table(path, decimal=",").values, [[1.5, 3399], [7.25, 812], [3, 1951]])
