"""The loop: a user's own model, reports, callbacks and progress."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from synthetic import blobs

from fastem import GaussianMixture, Statistics, em
from fastem.em import progress
from fastem.exceptions import ConvergenceWarning

X = blobs([0, 2])[0]
# Twenty lifetimes that sum to 100, and 380 that were still running at time 10.
LIFETIMES = np.append(np.linspace(1, 9, 20), np.full(380, 10.0)), np.arange(400) >= 20
BEST_MEAN = (100 + 3800) / 20


@dataclass
class Lifetime(em.Model):
    """An exponential distribution of censored times. EM is slow when most are censored."""

    mean: float

    def expect(self, data):
        times, is_censored = data
        return Statistics(
            log_likelihood=-times.sum() / self.mean - (~is_censored).sum() * np.log(self.mean),
            total=(times + self.mean * is_censored).sum(),
            count=len(times),
        )

    def maximize(self, statistics):
        return replace(self, mean=statistics.total / statistics.count)


class FastLifetime(Lifetime):
    def to_vector(self, reference):
        return np.log([self.mean])

    def from_vector(self, vector):
        return replace(self, mean=np.exp(vector[0]))


class WildLifetime(FastLifetime):
    def from_vector(self, vector):
        return replace(self, mean=1e-3)


class WrongLifetime(Lifetime):
    def maximize(self, statistics):
        return replace(self, mean=self.mean / 2)


@pytest.mark.parametrize("model", [Lifetime, FastLifetime, WildLifetime])
@pytest.mark.parametrize("accelerate", [False, True])
def test_a_users_model_reaches_its_optimum(model, accelerate):
    result = em.run(model(1.0), LIFETIMES, accelerate=accelerate)
    assert result.converged
    assert result.model.mean == pytest.approx(BEST_MEAN, rel=1e-4)
    assert np.diff(result.history).min() >= -1e-12


def test_acceleration_saves_most_iterations():
    fast, slow = (em.run(FastLifetime(1.0), LIFETIMES, accelerate=a) for a in (True, False))
    assert len(fast.history) < len(slow.history) / 4


def test_without_acceleration_the_steps_are_textbook():
    result = em.run(FastLifetime(1.0), LIFETIMES, accelerate=False, tol=0, max_iter=12)
    assert len(result.history) == 12
    assert result.model.mean == pytest.approx(BEST_MEAN + (1 - BEST_MEAN) * 0.95**12)


def test_an_explicit_tolerance_looks_at_the_last_step():
    gains = np.diff(em.run(Lifetime(1.0), LIFETIMES, tol=0.1).history)
    assert gains[-1] < 0.1 <= gains[-2]


def test_a_falling_objective_is_reported():
    with pytest.warns(ConvergenceWarning, match="objective fell by .* at iteration 2"):
        em.run(WrongLifetime(100.0), LIFETIMES, max_iter=2, tol=0)


def test_an_objective_of_nan_is_an_error():
    with pytest.raises(ValueError, match="nan at iteration 1"):
        em.run(Lifetime(np.nan), LIFETIMES)


def test_running_out_of_iterations_is_reported():
    with pytest.warns(ConvergenceWarning, match="did not converge in 9 iterations"):
        assert not em.run(Lifetime(1.0), LIFETIMES, max_iter=9).converged
    with pytest.warns(ConvergenceWarning, match="did not converge in 3") as caught:
        model = GaussianMixture(2, max_iter=3, means_init=[[0], [0.1]], n_threads=1)
        assert not model.fit(X).converged_
    assert caught[0].filename == __file__


def test_a_callback_sees_each_iteration():
    seen = []
    model = GaussianMixture(2, means_init=[[0], [1]], accelerate=False, tol=0, max_iter=6)
    model.fit(X, callback=seen.append)
    assert [step.number for step in seen] == [1, 2, 3, 4, 5, 6]
    assert [step.objective for step in seen] == list(model.history_)
    assert [len(X) * step.model.score(X) for step in seen[:-1]] == pytest.approx(model.history_[1:])


def test_a_callback_can_end_the_fit():
    model = GaussianMixture(2, means_init=[[0], [1]]).fit(X, callback=lambda s: s.number == 2)
    assert (model.n_iter_, model.converged_) == (2, False)
    assert len(em.run(Lifetime(1.0), LIFETIMES, callback=lambda s: s.number == 2).history) == 2


@pytest.mark.parametrize(
    ("setting", "delay", "is_shown"),
    [(True, 0, True), (True, 1e9, False), (False, 0, False), (None, 0, False)],
    ids=["long", "short", "off", "no terminal"],
)
def test_the_progress_bar(setting, delay, is_shown, monkeypatch, capsys):
    monkeypatch.setattr(progress, "BAR_DELAY", delay)
    monkeypatch.setattr("tqdm.tqdm.monitor_interval", 0)  # its thread would outlive the test
    GaussianMixture(2, tol=0, max_iter=7, progress=setting, random_state=0).fit(X)
    out, err = capsys.readouterr()
    assert out == ""
    assert ("7/7" in err and "objective" in err) if is_shown else err == ""


def test_verbose_prints_the_objective(capsys):
    GaussianMixture(2, tol=0, max_iter=7, verbose=1, verbose_interval=3, random_state=0).fit(X)
    lines = capsys.readouterr().err.splitlines()
    assert [line.partition(":")[0] for line in lines] == ["Iteration 3", "Iteration 6"]
