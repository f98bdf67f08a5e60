"""Checkpoints and saves among kills, full disks and mistakes; and statistics that must not mix."""

import copy
import errno
import os
import subprocess
import sys

import numpy as np
import pytest
from large_cases import fitted, problem
from numpy.testing import assert_allclose
from synthetic import state

import fastem
from fastem import GaussianMixture, Source
from fastem.exceptions import ConvergenceWarning, ModelFileError

X = np.random.default_rng(0).normal(size=(600, 2)) ** 3

KILLED = """
import os, fastem
fastem.em.checkpoint.PATIENCE, calls = 0, []
def dying(file):
    calls.append(1)
    if len(calls) == 12:
        os.truncate(file, os.fstat(file).st_size // 2)
        os.kill(os.getpid(), 9)
os.fsync = dying
fastem.load("model").fit("X.npy", checkpoint="state")
"""


def mixture(**settings):
    quick = {"init_params": "random_from_data", "max_iter": 20, "tol": 0, "random_state": 0}
    return GaussianMixture(3, **quick | settings)


def test_kill_9_in_the_middle_of_a_save(tmp_path, monkeypatch):
    monkeypatch.undo()  # the child's pieces have the usual size
    mixture().save(tmp_path / "model")
    np.save(tmp_path / "X.npy", X)
    child = subprocess.run([sys.executable, "-c", KILLED], cwd=tmp_path, check=False)
    assert child.returncode == (9 if os.name == "nt" else -9)
    seen = []
    found = mixture().fit(tmp_path / "X.npy", callback=seen.append, checkpoint=tmp_path / "state")
    assert seen[0].number == 11
    assert state(found) == state(mixture().fit(X))


def test_a_full_disk_loses_nothing(tmp_path):
    resource = pytest.importorskip("resource")
    path, limits = tmp_path / "state", resource.getrlimit(resource.RLIMIT_FSIZE)
    model = mixture(max_iter=7).fit(X, checkpoint=path)
    model.save(tmp_path / "model")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="state") as error:
            mixture().fit(X, checkpoint=path)
        with pytest.raises(OSError, match="model"):
            model.save(tmp_path / "model")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert error.value.errno == errno.EFBIG
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    assert state(mixture().fit(X, checkpoint=path)) == state(mixture().fit(X))


@pytest.mark.parametrize("stop", [1, 11, 16])
@pytest.mark.parametrize(
    "data", [X.astype(np.float32), Source(np.split(X, 3))], ids=["X", "source"]
)
def test_restarts_go_on_with_the_same_random_numbers(stop, data, tmp_path):
    calls = iter(range(1, 100))
    settings = {"n_init": 3, "max_iter": 8, "random_state": np.random.default_rng(1)}
    model, path = mixture(**settings), tmp_path / "state"
    expected = fitted(model, data)
    fitted(model, data, callback=lambda _: next(calls) == stop, checkpoint=path)
    model.set_params(random_state=None, n_threads=1)
    found = model.fit(data, callback=lambda _: not next(calls), checkpoint=path)
    assert next(calls) == 25
    assert state([found.history_, found.means_]) == state([expected.history_, expected.means_])


@pytest.mark.parametrize("name", ["GaussianMixture-full", "GaussianHMM-diag", "FactorAnalysis"])
def test_a_default_fit_can_be_extended_and_then_repeated_at_once(name, tmp_path):
    (model, whole, _), path = problem(name, None), tmp_path / "state"
    short = copy.deepcopy(model).set_params(**{"n_iter" if "HMM" in name else "max_iter": 1})
    with pytest.warns(ConvergenceWarning):
        short.fit(*whole, checkpoint=path)
    expected = state(fitted(model, *whole))
    assert state(model.fit(*whole, checkpoint=path)) == expected
    assert state(model.fit(*whole, checkpoint=path, callback=pytest.fail)) == expected


def test_another_fit_is_refused_and_its_file_kept(tmp_path):
    path = tmp_path / "state"
    done = mixture(warm_start=True).fit(X, checkpoint=path)
    before, changed = path.read_bytes(), X.copy()
    changed[17, 0] += 1e-3
    for model, data, message in [
        (mixture(warm_start=True, random_state=1), X, "random_state"),
        (mixture(warm_start=True, covariance_type="diag"), X, "covariance_type"),
        (fastem.FactorAnalysis(), X, "kind of model"),
        (done, X, "the start"),
        (mixture(warm_start=True, max_iter=5), X, "20 iterations on"),
        (mixture(warm_start=True), X[1:], "size of the data"),
        (mixture(warm_start=True), changed, "differs in the data"),
    ]:
        with pytest.raises(ValueError, match=f"Cannot resume.*{message}"):
            model.fit(data, checkpoint=path)
    assert path.read_bytes() == before


def test_the_least_change_in_the_data_is_seen_however_they_are_divided(tmp_path):
    path, Z = tmp_path / "state", np.tile(X, (20, 1)).astype(np.float32)
    mixture(max_iter=2).fit(Z, checkpoint=path)
    mixture(max_iter=2).fit(Source(np.split(Z, 5)), checkpoint=path, callback=pytest.fail)
    Z[17, 0] = np.nextafter(Z[17, 0], np.inf)
    with pytest.raises(ValueError, match="differs in the data"):
        mixture(max_iter=2).fit(Z, checkpoint=path)


def test_an_extractor_tells_other_data_by_its_objective(tmp_path):
    model, (frames, lengths), _ = problem("TotalVariability", 1)
    fitted(model, frames, lengths, checkpoint=tmp_path / "state")
    with pytest.raises(ValueError, match="other data"):
        fitted(model, frames + 1e-3, lengths, checkpoint=tmp_path / "state")


def test_no_other_file_is_overwritten(tmp_path):
    mixture().save(tmp_path / "model")
    (tmp_path / "notes").write_text("precious")
    with pytest.raises(ValueError, match="not a checkpoint"):
        mixture().fit(X, checkpoint=tmp_path / "model")
    with pytest.raises(ModelFileError):
        mixture().fit(X, checkpoint=tmp_path / "notes")
    with pytest.raises(FileNotFoundError):
        mixture().fit(X, checkpoint=tmp_path / "no" / "state", callback=pytest.fail)
    assert (tmp_path / "notes").read_text() == "precious"
    assert sorted(os.listdir(tmp_path)) == ["model", "notes"]


def test_scaled_statistics_of_a_mixture_may_meet_later_ones():
    model = mixture().fit(X[:300])
    old = model.accumulate(X[:300])
    new = model.update(old).accumulate(X[300:])
    model.update(1.0 * old + new)
    assert_allclose(model.weights_ @ model.means_, X.mean(axis=0))


def test_those_of_a_subspace_never_may():
    model, whole, _ = problem("FactorAnalysis", 1, poor=True)
    old = model.accumulate(*whole)
    model.fit(*whole)
    for stale in (0.5 * old, model.statistics_):
        with pytest.raises(ValueError, match="other parameters"):
            model.update(stale)


def test_a_named_speaker_may_not_span_two_jobs(tmp_path):
    model, (X, speakers), _ = problem("PLDA", 1, poor=True)
    is_early = speakers < "s2"
    model.accumulate(X[is_early], speakers[is_early]).save(tmp_path / "early")
    total = fastem.load(tmp_path / "early") + model.accumulate(X[~is_early], speakers[~is_early])
    assert total.log_likelihood == pytest.approx(model.accumulate(X, speakers).log_likelihood)
    with pytest.raises(ValueError, match=r"1 speaker.*one call"):
        total + model.accumulate(X[:1], speakers[:1])
