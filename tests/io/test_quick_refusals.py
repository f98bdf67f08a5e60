"""What claims to be huge, or shrinks while it is read, is refused by its name and size."""

import itertools
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastem
from fastem.data import memory, npy, streams
from fastem.emissions import Gaussian, Product
from fastem.exceptions import ModelFileError

X = np.random.default_rng(0).normal(size=(70_000, 2))


@pytest.mark.parametrize("n_bytes", [80, 8000])
@pytest.mark.parametrize("family", [fastem.GaussianMixture, fastem.GaussianHMM])
def test_a_header_that_claims_more_rows_than_there_are(tmp_path, monkeypatch, family, n_bytes):
    monkeypatch.setattr(npy, "WINDOW_BYTES", 4000)
    with open(tmp_path / "x.npy", "wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**16, 2)}
        np.lib.format.write_array_header_1_0(file, header)
        file.write(bytes(n_bytes))
    with pytest.raises(ValueError, match=rf"x\.npy'.*{10**16}, 2.*has {n_bytes:,}"):
        family().fit(tmp_path / "x.npy")


@pytest.mark.parametrize("order", "CF")
def test_rows_that_were_read_outlast_their_file(tmp_path, order):
    np.save(path := tmp_path / "x.npy", np.asarray(X, order=order))
    (batch,) = fastem.Source(path)
    os.truncate(path, 0)
    assert_array_equal(batch.X, X)


def test_a_file_that_shrinks_between_passes(tmp_path, monkeypatch):
    monkeypatch.setattr(npy, "WINDOW_BYTES", 400_000)
    np.save(path := tmp_path / "x.npy", X)
    batches = streams.open_source(path)
    assert batches.total(lambda piece, _: len(piece[0][1].X)) == len(X)
    os.truncate(path, 500_000)
    with pytest.raises(ValueError, match=r"x\.npy'.*shrunk"):
        batches.total(lambda piece, _: 0)


@pytest.mark.skipif(os.name == "nt", reason="a mapped file cannot shrink")
def test_a_map_whose_file_has_shrunk(tmp_path, monkeypatch):
    monkeypatch.setattr(npy, "WINDOW_BYTES", 1000)
    monkeypatch.setattr(npy, "available_memory", lambda: 1000)
    np.save(path := tmp_path / "x.npy", X)
    npy.require_mapped(mapped := npy.read_npy(path))
    os.truncate(path, 500)
    with pytest.raises(ValueError, match=r"x\.npy' shrank to 500 bytes"):
        npy.require_mapped(mapped[10:])


@pytest.mark.parametrize("stop", [10**15, 10**30])
def test_a_model_file_with_a_huge_range(tmp_path, stop):
    model = fastem.Mixture(Product([(Gaussian(), range(2))]))
    model.emission.parts = [(Gaussian(), range(stop))]
    model.save(tmp_path / "m.npz")
    with pytest.raises(ModelFileError, match=rf"m\.npz' is too large.*{stop:,} numbers"):
        fastem.load(tmp_path / "m.npz")


def test_a_model_file_that_unpacks_past_memory(tmp_path, monkeypatch):
    fastem.GaussianMixture(means_init=X).save(tmp_path / "m.npz")
    monkeypatch.setattr(memory, "SURELY_FITS", 0)
    monkeypatch.setattr(memory, "available_memory", lambda: 1000)
    with pytest.raises(ModelFileError, match=r"m\.npz' is too large.*1,12\d,\d+ bytes"):
        fastem.load(tmp_path / "m.npz")


@pytest.mark.parametrize(
    ("grid", "size"),
    [
        ({"n_components": range(1, 10**9 + 1)}, 10**9),
        (dict.fromkeys(["n_components", "n_init", "random_state"], range(1, 1001)), 10**9),
        ({"n_components": itertools.count(1)}, 10_001),
    ],
)
def test_too_many_candidates(grid, size):
    with pytest.raises(ValueError, match=rf"{size:,} candidates.*of n_components"):
        fastem.select(fastem.GaussianMixture(), X[:50], **grid)
