"""The kernel that iterates a stack, against the loop that iterates one model in Python."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastem.data import read_frames
from fastem.em.loop import Run
from fastem.emissions import Gaussian
from fastem.estimator.threads import on_threads
from fastem.inference.mixture import MixtureModel
from fastem.inference.stack import MixtureStack
from fastem.inference.stack_runs import StackRuns
from fastem.parameters.covariances import ALL_FORMS


def problem(form, case, reg_covar):
    """Return three components and their data, in which `case` makes something awkward."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 3)) @ rng.normal(size=(3, 3)) + 4 * rng.integers(3, size=(90, 1))
    if case == "flat":  # one component comes to rest on its floor
        X[:30, 1:] = 30
    if case == "units":
        X = X * [1e-3, 1, 1e3] + 1e5
    data = read_frames(X, sample_weight=rng.integers(1, 4, 90))
    gaussian = Gaussian(form, reg_covar=reg_covar).replace(least_variance=1e-3).prepare(data, 3)
    weights = [0.5, 0.5, 0] if case == "empty" else [0.3, 0.3, 0.4]
    return MixtureModel.of(np.array(weights), gaussian.start(data, np.arange(90) // 30, 3)), data


@pytest.mark.parametrize("reg_covar", [None, 0.01])
@pytest.mark.parametrize("form", ALL_FORMS)
def test_members_take_the_steps_that_they_would_take_alone(form, reg_covar):
    problems = [problem(form, case, reg_covar) for case in ("plain", "flat", "units", "empty")]
    together = StackRuns(MixtureStack.of(*zip(*problems, strict=True)), accelerate=False)
    for history, (model, data) in zip(together.iterate(8), problems, strict=True):
        alone = Run(model, data, accelerate=False)
        alone.iterate(8, tol=0)
        assert_allclose(history, alone.history, rtol=1e-7)


@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical", "VEV"])
def test_extrapolation_never_falls_and_saves_iterations(form):
    rng = np.random.default_rng(0)
    data = read_frames(rng.normal(size=(400, 2)) + 1.2 * rng.integers(2, size=(400, 1)))
    gaussian = Gaussian(form).prepare(data, 2).start(data, np.int64(data.X[:, 0] > 1), 2)
    stack = MixtureStack.of([MixtureModel.of(np.full(2, 0.5), gaussian)], [data])
    fast, plain = StackRuns(stack).iterate(40)[0], StackRuns(stack, False).iterate(120)[0]
    assert np.diff(fast).min() > -1e-9
    assert fast[-1] > plain[-1] - 1e-9


def test_the_number_of_threads_changes_no_bit():
    problems = [problem("full", case, None) for case in ("plain", "flat", "units", "empty")]
    stack, histories = MixtureStack.of(*zip(*problems * 20, strict=True)), []
    for n_threads in 1, 3:
        with on_threads(n_threads):
            histories.append(StackRuns(stack).iterate(20))
    assert_array_equal(*histories)
