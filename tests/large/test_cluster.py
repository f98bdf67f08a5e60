"""Fits on a cluster of local processes."""

import functools
import os
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from cases import LENGTH
from large_cases import assert_same_fit, fitted, problem
from numpy.testing import assert_allclose
from synthetic import state

import fastem
from fastem._core import thread_count
from fastem.data import stream_frames
from fastem.subspace import baum_welch

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
da, db = pytest.importorskip("dask.array"), pytest.importorskip("dask.bag")

MAIN = ["GaussianMixture-full", "GaussianHMM-diag", "TotalVariability", "PLDA"]
OTHERS = ["Mixture-Product", "HMM-Autoregressive", "FactorAnalysis-missing"]


@pytest.fixture(scope="module")
def cluster():
    # The workers would each take four threads, if nothing held them back.
    with (
        mock.patch.dict(os.environ),  # which Dask changes
        dask.config.set({"distributed.nanny.pre-spawn-environ.OMP_NUM_THREADS": 4}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=50,
        ) as cluster,
    ):
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        yield client


def as_array(whole):
    """Chunks that cut through rows, sequences and speakers."""
    return da.from_array(whole[0], chunks=(130, 2)), *whole[1:]


@pytest.mark.parametrize("name", MAIN + OTHERS)
def test_an_array_gives_the_local_fit(client, name):
    model, whole, _ = problem(name, 2, poor=name in OTHERS)
    found, expected = fitted(model, *as_array(whole)), fitted(model, *whole)
    assert_same_fit(found, expected)
    assert expected.score(*as_array(whole)) == pytest.approx(expected.score(*whole), rel=1e-11)


@pytest.mark.parametrize("name", ["GaussianHMM-diag", "TotalVariability"])
def test_a_bag_or_a_delayed_list_of_sequences(client, name):
    model, (X, lengths), _ = problem(name, 2, poor=True)
    sequences, expected = np.split(X, len(lengths)), fitted(model, X, lengths)
    bag = db.from_sequence(sequences, npartitions=3)
    assert_same_fit(fitted(model, bag), expected)
    assert_same_fit(fitted(model, [dask.delayed(sequence) for sequence in sequences]), expected)
    method = "predict_proba" if hasattr(model, "decode") else "transform"
    assert_allclose(getattr(expected, method)(bag), getattr(expected, method)(X, lengths), 0, 1e-10)


def test_an_array_without_lengths_is_one_sequence(client):
    model, (X, _), _ = problem("GaussianHMM-diag", poor=True)
    assert model.score(*as_array([X])) == pytest.approx(model.score(X), rel=1e-12)
    stacked = da.from_array(X.reshape(-1, LENGTH, X.shape[1]), chunks=(5, 7, 1))
    assert model.score(stacked) == pytest.approx(model.score(stacked.compute()), rel=1e-12)


def test_a_bag_of_statistics(client):
    model, (X, lengths), _ = problem("TotalVariability", 2)
    bag = db.from_sequence([baum_welch(model.ubm, x) for x in np.split(X, len(lengths))], 5)
    assert_same_fit(fitted(model, bag), fitted(model, X, lengths))


def test_one_delayed_object_is_one_batch(client):
    model, whole, _ = problem("GaussianHMM-diag", poor=True)
    assert model.score(dask.delayed(whole[0]), whole[1]) == pytest.approx(model.score(*whole))


def test_sequences_may_span_the_partitions_of_a_data_frame(client):
    dd, pd = pytest.importorskip("dask.dataframe"), pytest.importorskip("pandas")
    model, (X, lengths), _ = problem("GaussianHMM-diag", 1, poor=True)
    table = dd.from_pandas(pd.DataFrame(X, columns=["a", "b"]), npartitions=7)
    assert_same_fit(found := fitted(model, table, lengths), fitted(model, X, lengths))
    assert list(found.feature_names_in_) == ["a", "b"]
    assert model.score(table) == pytest.approx(model.score(X))


def awkward_frame():
    pd, rng = pytest.importorskip("pandas"), np.random.default_rng(0)
    counts = pd.Series(rng.integers(50, size=600), dtype="Int64").mask(np.arange(600) % 9 == 4)
    colours = np.repeat(["red", "blue", "green"], 200)  # no partition has them all
    return pd.DataFrame({"count": counts, "flag": rng.random(600) < 0.3, "colour": colours})


def test_a_frame_of_sequences_may_have_any_types(client):
    frame, lengths = awkward_frame(), [250, 50, 300]
    table = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=4)
    for model, names in [(fastem.GaussianHMM(), ["count", "flag"]), (fastem.HMM(), list(frame))]:
        expected = model.fit(frame[names], lengths).score(frame[names], lengths)
        model.fit(table[names], lengths)
        assert model.score(table[names], lengths) == pytest.approx(expected)


def test_a_fit_within_a_task_on_every_thread(client):
    def mean(shift):
        return fastem.GaussianMixture().fit(shift + da.arange(60.0, chunks=20)[:, None]).means_

    workers = enumerate(client.nthreads())
    tasks = [client.submit(mean, shift, workers=[worker]) for shift, worker in workers]
    for shift, task in enumerate(tasks):
        assert_allclose(task.result(timeout=120), 29.5 + shift)


def test_futures_of_another_client_and_nothing_left_behind(cluster):
    X = np.arange(60.0)[:, None]
    with distributed.Client(cluster, set_as_default=False) as other:
        assert_allclose(fastem.GaussianMixture().fit(other.scatter(np.split(X, 3))).means_, 29.5)
        held = other.persist(da.from_array(X, chunks=20))
        assert_allclose(fastem.GaussianMixture().fit(held).means_, 29.5)
    assert "fastem" not in cluster.scheduler.worker_plugins


def test_a_merged_frame_without_a_client():
    dd, frame = pytest.importorskip("dask.dataframe"), awkward_frame().reset_index()
    left, right = (dd.from_pandas(frame[["index", c]], npartitions=3) for c in ("count", "flag"))
    merged = left.merge(right, on="index", broadcast=False)[["count", "flag"]]
    model = fastem.GaussianMixture(covariance_type="diag").fit(merged)
    assert_allclose(model.means_[0], [frame["count"].mean(), frame["flag"].mean()], rtol=1e-3)


@pytest.mark.parametrize("room", [1e9, 4000, 0])
def test_a_shuffled_frame_is_computed_few_times_if_it_fits(monkeypatch, room):
    monkeypatch.setattr("fastem.data.cluster.available_memory", lambda: room)
    monkeypatch.setattr("fastem.data.streams.PIECE_VALUES", 50)
    dd, reads = pytest.importorskip("dask.dataframe"), []
    frame = pd.DataFrame({"x": np.arange(140.0) ** 0.5})

    def read(first):
        reads.append(first)
        return frame[first : first + 20]

    lazy = dd.from_map(read, range(0, 140, 20), meta=frame[:0]).shuffle("x")
    assert_allclose(fastem.GaussianMixture().fit(lazy).means_, frame["x"].mean())
    assert room < 1e9 or reads.count(0) <= 3  # for groups of 1, 2 and 4 partitions


def test_weights_in_a_dask_array(client):
    model, (X,), _ = problem("GaussianMixture-full", 2, poor=True)
    weights = np.arange(len(X)) % 5
    found = fitted(model, *as_array([X]), sample_weight=da.from_array(weights, chunks=77))
    assert_same_fit(found, fitted(model, X, sample_weight=weights))


def test_work_is_done_on_the_workers_with_one_thread_each(client):
    frames = stream_frames(da.ones((600, 2), chunks=100))
    found = set(frames.map(lambda _: (os.getpid(), thread_count())))
    assert found <= {(pid, 1) for pid in client.run(os.getpid).values()}


def test_a_worker_names_the_place_of_bad_data(client):
    X = np.ones((600, 2))
    X[250, 1] = np.inf
    with pytest.raises(ValueError, match=r"batch 2.*inf.*row 50, column 1"):
        fastem.GaussianMixture().fit(da.from_array(X, chunks=100))


@pytest.mark.parametrize("name", MAIN)
def test_a_killed_worker_changes_nothing(client, name):
    model, whole, _ = problem(name, 3, poor=True)
    client.wait_for_workers(2, timeout=120)

    @functools.cache
    def kill():
        held = client.has_what()
        os.kill(client.run(os.getpid)[max(held, key=lambda own: len(held[own]))], 9)

    found = fitted(model, *as_array(whole), callback=lambda _: kill())
    assert_same_fit(found, fitted(model, *whole))
    assert state(found) == state(fitted(model, *as_array(whole)))


def test_without_a_client_the_chunks_are_read_here():
    model, whole, _ = problem("GaussianHMM-diag", 2, poor=True)
    expected, sequences = fitted(model, *whole), np.split(whole[0], len(whole[1]))
    assert_same_fit(fitted(model, *as_array(whole)), expected)
    with dask.config.set(scheduler="synchronous"):
        assert_same_fit(fitted(model, db.from_sequence(sequences, npartitions=3)), expected)
