"""Floors follow what they bound: the residuals, and the step of rounded values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import fastem
from fastem import HMM, Mixture, load
from fastem.data import read_frames
from fastem.data.resolution import measure_resolution
from fastem.emissions import (
    Autoregressive,
    FactorAnalyser,
    Gamma,
    Gaussian,
    LinearGaussian,
    StudentT,
)
from fastem.parameters.matrices import raise_to_floor

R = np.random.default_rng
quiet = pytest.mark.filterwarnings("ignore::fastem.exceptions.DegenerateFitWarning")


@pytest.mark.parametrize("slope", [1, 1e3])
@pytest.mark.parametrize("has_gaps", [False, True])
def test_precise_lines_keep_their_noise(slope, has_gaps):
    x, noise = R(0).uniform(0, 100, 2000), np.tile([0.03, 0.3], 1000)
    y = slope * x + np.tile([0, 2], 1000) + R(1).normal(0, noise)
    y[: 50 * has_gaps] = np.nan
    found = Mixture(LinearGaussian(), 2, random_state=0).fit(np.column_stack([x, y])).emission_
    assert_allclose(found.covariances.ravel() ** 0.5, [0.03, 0.3], rtol=0.1)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("drifts", [(5, 5), (-1, 8)])
def test_a_trend_does_not_hide_the_innovations(order, drifts):
    states = np.arange(8000) // 500 % 2
    series = np.cumsum(R(0).normal(np.take(drifts, states), np.take([0.02, 0.2], states)))
    found = HMM(Autoregressive(order), 2, random_state=0).fit(series).emission_
    assert_allclose(np.sort(found.covariances.ravel() ** 0.5), [0.02, 0.2], rtol=0.1)


@quiet
@pytest.mark.parametrize("step", [1, 0.01])
def test_a_counter_that_never_repeats_is_known_to_be_rounded(step):
    increments = np.where(np.arange(3000) // 300 % 2, R(0).poisson(20, 3000), 12)
    found = HMM(Autoregressive(), 2, random_state=0).fit(step * increments.cumsum()).emission_
    assert found.covariances.min() == pytest.approx(step**2 / 4)


@quiet
def test_an_exact_line_is_a_collapse():
    x = R(0).uniform(0, 10, 400)
    y = np.where(np.arange(400) % 2, 3 * x + 1, R(1).normal(-x))
    assert Mixture(LinearGaussian(), 2, random_state=0).fit(np.column_stack([x, y])).collapsed_


@pytest.mark.parametrize("step", [0.01, 1, 250])
@pytest.mark.parametrize("width", [5, 3000])
def test_the_step_is_found_however_sparsely_it_is_filled(step, width):
    column = step * np.rint(R(0).normal(0, width, (1000, 1)))
    column[:20] = 0
    assert_allclose(measure_resolution(read_frames(column)).rounding, step**2 / 4)


def test_repeats_alone_are_not_rounding():
    rows = R(0).normal(size=(300, 200))
    assert not measure_resolution(read_frames(np.vstack([rows, rows[:50]]))).rounding.any()


@quiet
@pytest.mark.parametrize("step", [0.05, 10])
@pytest.mark.parametrize("width", [8, 500])
@pytest.mark.parametrize(
    "family", [Gaussian(), StudentT("diag"), Gamma(), FactorAnalyser()], ids=repr
)
def test_no_family_is_narrower_than_the_step(family, width, step):
    amounts = np.rint(R(0).gamma(9, width, (900, 2)))
    amounts[:300] = 4 * width
    found = Mixture(family, 2, random_state=0).fit(step * amounts).emission_
    assert found._own_variances().min() == pytest.approx(step**2 / 4, rel=0.01)


@pytest.mark.parametrize("usual", [1, 3, 400])
@pytest.mark.parametrize("frozen", [None, "shapes", "rates"])
def test_a_gamma_on_its_floor_is_the_likeliest_there(usual, frozen):
    x = np.array([usual] * 19 + [usual + 1.0])[:, None]
    start = Gamma(shapes=[[5.0 * usual**2]], rates=[[2.5 * usual]]).checked(1)
    start = start.replace(
        floor=np.array([0.25]), frozen={frozen: np.ones(1, bool)} if frozen else {}
    )
    found = start.update(start.accumulate(x, np.ones((20, 1))))

    def loss(rate):
        return -stats.gamma.logpdf(x, 0.25 * rate**2, scale=1 / rate).sum()

    assert found.shapes / found.rates**2 >= 0.25 * (1 - 1e-12)
    if frozen:
        assert getattr(found, frozen) == getattr(start, frozen)
    else:
        best = optimize.minimize_scalar(loss, bounds=(usual, 9 * usual), method="bounded")
        assert found.log_prob(x).sum() == pytest.approx(-best.fun, abs=1e-6)


@quiet
def test_a_gamma_keeps_its_floor_in_a_file(tmp_path):
    amounts = np.rint(R(0).gamma(9, 3, (300, 1)))
    Mixture(Gamma(), 2, random_state=0).fit(amounts).save(tmp_path / "model.npz")
    assert_allclose(load(tmp_path / "model.npz").emission_.floor, 0.25)


@pytest.mark.parametrize("low", [0, 1e-3, 0.1, 0.9, 1.1, 12, -0.05, -3])
def test_a_wide_covariance_is_raised_only_where_it_is_below_the_floor(low):
    rng, D = np.random.default_rng(0), 20
    axes, floor = np.linalg.qr(rng.normal(size=(D, D)))[0], rng.lognormal(0, 3, D)
    values = np.array([[*np.zeros(5), own, *np.geomspace(50, 1e8, D - 6)] for own in (low, 1e3)])
    outer = np.sqrt(np.outer(floor, floor))
    raised, flatness = raise_to_floor(
        axes * values[:, None] @ axes.T * outer, np.tile(floor, (2, 1))
    )
    expected = axes * np.maximum(values, 1)[:, None] @ axes.T
    np.testing.assert_allclose(raised / outer, expected, rtol=0, atol=1e-6)
    np.testing.assert_allclose(flatness, (values < 1) @ axes.T**2, atol=1e-6)


@pytest.mark.filterwarnings("ignore:The spread of")
def test_a_fit_in_which_no_row_can_move_stops_at_once():
    X = np.random.default_rng(0).normal(size=(120, 20))
    fit = fastem.GaussianMixture(12, random_state=0).fit(X)
    assert fit.converged_
    assert fit.n_iter_ <= 3
    longer = fit.set_params(warm_start=True, tol=0, max_iter=10)
    assert fit.score(X) == pytest.approx(longer.fit(X).score(X), abs=1e-4)
