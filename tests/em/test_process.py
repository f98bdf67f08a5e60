"""Fits among signals, forks, threads and data on disk."""

import multiprocessing
import signal
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cases import CASES
from synthetic import gaussian_mixture, random_problem, state

from fastem import GaussianMixture

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")
both_kinds = pytest.mark.parametrize("name", ["GaussianMixture-full", "GaussianHMM-diag"])


def test_ctrl_c_inside_a_pass_leaves_the_model_as_it_was():
    weights, emission, X, _ = random_problem("full", 1000, 64, 40)
    model, X = gaussian_mixture(weights, emission, max_iter=3, tol=0), np.tile(X, (100, 1))
    before, seen = state(model), []

    def interrupt(number, frame):
        if frame.f_code.co_name == "_run":  # the caller of the kernel
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, callback=seen.append)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert not seen
    assert state(model) == before


@both_kinds
def test_an_error_in_a_callback_leaves_the_model_as_it_was(name):
    model = CASES[name].poor_model()
    before = state(model)
    with pytest.raises(ZeroDivisionError):
        model.fit(CASES[name].data(), callback=lambda step: 1 / (3 - step.number) < 0)
    assert state(model) == before


def threaded_fit(name):
    case = CASES[name]
    return state(case.poor_model(n_iter=3, n_threads=2).fit(*case.arguments(case.data(60_000))))


@both_kinds
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "ignore:.*fork.*:RuntimeWarning")
def test_a_fit_in_a_forked_child(name):
    expected = threaded_fit(name)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(threaded_fit(name) != expected)
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_fits_from_several_python_threads():
    names = ["GaussianMixture-full", "GaussianHMM-diag", "Mixture-Product", "Mixture-user"] * 2
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(threaded_fit, names)) == list(map(threaded_fit, names))


def test_one_model_serves_several_python_threads():
    case = CASES["Mixture-Product"]
    X, model = case.data(10_000), case.true_model()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda rows: state(model.accumulate(rows)), [X] * 16))
    assert results == [state(case.true_model().accumulate(X))] * 16


@pytest.mark.parametrize("dtype", [np.float32, np.int16], ids=["read in place", "converted"])
def test_working_memory_on_a_memmap_does_not_grow_with_the_rows(dtype, tmp_path, monkeypatch):
    monkeypatch.setattr("fastem.data.dataset.BLOCK_VALUES", 1 << 16)  # so that a small file will do
    rows = 1000 * random_problem("diag", 100_000, 4, 4, spread=5)[2]
    np.save(tmp_path / "X.npy", np.tile(rows.astype(dtype), (20, 1)))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = GaussianMixture(4, covariance_type="diag", init_params="kmeans", max_iter=2, tol=0)
    peaks = []
    for part in (X[:200_000], X):
        tracemalloc.start()
        model.fit(part).score(part)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + len(X) / 10  # not even one byte for each row
