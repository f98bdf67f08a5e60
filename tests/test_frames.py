"""A data frame of any library gives what its numbers give, and keeps its names."""

import subprocess
import sys
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastem
from fastem.data import read_frames

RNG = np.random.default_rng(0)
LIBRARIES = {
    "pandas": lambda table: table.to_pandas(),
    "pandas on Arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas, nullable": lambda table: table.to_pandas().convert_dtypes(),
    "polars": pl.from_arrow,
    "polars, lazy": lambda table: pl.from_arrow(table).lazy(),
    "Arrow": lambda table: table,
    "Arrow batch": lambda table: table.to_batches()[0],
    "Dask": lambda table: dd.from_pandas(table.to_pandas().convert_dtypes(), 2),
}
every_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)


@every_library
def test_every_type_of_number_and_gap(convert):
    table = pa.table(
        {
            "float": [1.5, None, 2.5, 4.0],
            "int": [None, 1, 2, 3],
            "flag": [True, False, None, True],
            "category": pa.array([9, None, 3, 9]).dictionary_encode(),
        }
    )
    data, nan = read_frames(convert(table)), np.nan
    expected = [[1.5, nan, 2.5, 4], [nan, 1, 2, 3], [1, 0, nan, 1], [9, nan, 3, 9]]
    assert_array_equal(data.X.T, expected)
    assert data.names == table.column_names


@every_library
def test_text_gets_the_same_codes(convert):
    table = pa.table({"x": [1.0, 2, 3, 4], "word": ["b", None, "a", ""]})
    data = read_frames(convert(table), symbols=True)
    assert_array_equal(data.X.T, [[1, 2, 3, 4], [1, np.nan, 0, np.nan]])
    assert data.symbols[1].tolist() == ["a", "b"]
    with pytest.raises(ValueError, match=r"text \('b'\) in row 0, column 'word'"):
        fastem.GaussianMixture().fit(convert(table))


@every_library
@pytest.mark.parametrize(
    "kind", [fastem.GaussianMixture, fastem.GaussianHMM, fastem.FactorAnalysis]
)
def test_names_are_kept_and_checked(convert, kind):
    table = pa.table(dict(zip("abcd", RNG.normal(size=(4, 50)) + RNG.normal(size=50), strict=True)))
    model = kind(1).fit(convert(table))
    assert model.feature_names_in_.tolist() == list("abcd")
    assert_allclose(model.score(convert(table)), model.score(np.asarray(table)))
    with pytest.raises(ValueError, match="feature names should match"):
        model.score(convert(table.select(list("bacd"))))


@every_library
def test_imputing_returns_a_frame(convert):
    table = pa.table({"x": [1.0, None, 3.0, 8.0], "word": ["b", "a", None, "b"]})
    filled = fastem.Mixture().fit(convert(table)).impute(convert(table))
    assert_allclose(np.asarray(filled["x"], float), [1, 4, 3, 8], rtol=1e-3)
    assert np.asarray(filled["word"]).tolist() == list("babb")


def test_declared_categories_keep_their_order_and_type():
    levels, cells = ["low", "mid", "high"], ["high", "low", None, "high"]
    for frame in (
        pd.DataFrame({"a": pd.Categorical(cells, levels)}, index=list("wxyz")),
        pl.DataFrame({"a": pl.Series(cells, dtype=pl.Enum(levels))}),
    ):
        model = fastem.Mixture().fit(frame)
        assert model.symbols_["a"].tolist() == levels
        assert model.impute(frame)["a"].dtype == frame["a"].dtype
        assert list(model.impute(frame)["a"]) == ["high", "low", "high", "high"]


def test_odd_frames_of_pandas():
    X = RNG.integers(9, size=(5, 2))
    for columns in (["a", "a"], [3, 1], pd.MultiIndex.from_tuples([("a", "x"), ("a", "y")])):
        assert_array_equal(read_frames(pd.DataFrame(X, columns=columns)).X, X)
    frame = pd.DataFrame({"a": [Decimal("1.5"), None], "b": pd.cut([1, 5], [0, 2, 9])})
    data = read_frames(frame, symbols=True)
    assert_array_equal(data.X, [[1.5, 0], [np.nan, 1]])
    assert data.symbols[1].tolist() == ["(0, 2]", "(2, 9]"]


def test_frames_of_floats_keep_their_precision_and_are_not_copied():
    X = RNG.random((5, 2), np.float32)
    assert np.shares_memory(read_frames(pd.DataFrame(X, copy=False)).X, X)
    assert read_frames(pd.DataFrame(X).assign(flag=True)).dtype is np.float32


def test_a_list_of_masked_rows_keeps_its_masks():
    rows = np.ma.masked_equal([[1, -999], [-999, 4], [5, 6]], -999)
    for X in (list(rows), tuple(rows), [rows[0], rows[1], [5, 6]]):
        assert_array_equal(read_frames(X).X, [[1, np.nan], [np.nan, 4], [5, 6]])


def test_arrays_need_no_library_of_frames():
    code = (
        "import sys, fastem; fastem.Mixture().fit([['a', 1.5], ['b', 2.5], ['a', 3.0]]);"
        "assert not {'narwhals', 'pandas', 'polars', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["Arrow", "Arrow batch", "polars", "polars, lazy"])
def test_an_index_that_pandas_stored_is_no_column(name):
    frame = pd.DataFrame({"x": [1.5, 2.5, 5.0]}, index=[7, 3, 40])
    model = fastem.GaussianMixture().fit(LIBRARIES[name](pa.Table.from_pandas(frame)))
    assert list(model.feature_names_in_) == ["x"]
    assert_allclose(model.means_, [[3]])


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(["a", "", "a", "b"], dtype="category"),
        pl.Series(["a", "", "a", "b"], dtype=pl.Enum(["", "a", "b"])),
    ],
)
def test_an_empty_category_is_a_gap(column):
    model = fastem.Mixture().fit(frame := column.to_frame("w"))
    assert list(model.symbols_["w"]) == ["a", "b"]
    assert list(model.impute(frame)["w"]) == ["a", "a", "a", "b"]


def test_impute_keeps_intervals_and_booleans():
    ages = pd.cut([5, np.nan, 7, 30], [0, 18, 65])
    frame = pd.DataFrame({"age": ages, "flag": pd.array([True, True, None, False])})
    filled = fastem.Mixture().fit(frame).impute(frame)
    wanted = frame.fillna({"age": ages[0], "flag": True}).astype({"flag": bool})
    pd.testing.assert_frame_equal(filled, wanted)
