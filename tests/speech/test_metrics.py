import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm

import fastem
from fastem.speech import (
    Calibration,
    bayes_threshold,
    cllr,
    det_curve,
    equal_error_rate,
    min_dcf,
    s_norm,
)

few_scores = st.lists(st.integers(-3, 3), min_size=1, max_size=12).map(np.array)


def joined(targets, others):
    return np.r_[targets, others], np.arange(len(targets) + len(others)) < len(targets)


def gaussian_trials(n_targets=4000, n_others=20_000):
    """Quantiles of N(2, 4) and N(-2, 4), which are their own log-likelihood ratios."""
    targets, others = (norm.ppf((np.arange(n) + 0.5) / n) * 2 for n in (n_targets, n_others))
    return joined(targets + 2, others - 2)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(few_scores, few_scores)
def test_against_enumeration_with_ties(targets, others):
    trials = joined(targets, others)
    for false_alarms, misses, threshold in zip(*det_curve(*trials), strict=True):
        assert (false_alarms, misses) == (
            (others >= threshold).mean(),
            (targets < threshold).mean(),
        )
    rates = np.array([[(targets < t).mean(), (others >= t).mean()] for t in range(-3, 5)])
    assert min_dcf(*trials, 0.2, 10, 3) == pytest.approx((rates @ [2, 2.4]).min() / 2)
    rate = equal_error_rate(*trials)
    assert rates.min(axis=1).max() - 1e-12 <= rate <= rates.max(axis=1).min() + 1e-12
    assert equal_error_rate(-trials[0], ~trials[1]) == pytest.approx(rate)


def test_closed_forms():
    trials = gaussian_trials()
    assert equal_error_rate(*trials) == pytest.approx(norm.cdf(-1), abs=2e-4)
    assert equal_error_rate([5, 5, 5], [1, 0, 0]) == 0.5
    assert cllr([0, 0, 0], [1, 0, 0]) == pytest.approx(1)
    assert cllr(np.log([3, 1 / 7]), [1, 0]) == pytest.approx(np.log2(4 / 3 * 8 / 7) / 2)
    threshold = bayes_threshold(0.1, 2, 1)
    cost = norm.cdf(threshold, 2, 2) + 4.5 * norm.sf(threshold, -2, 2)
    assert min_dcf(*trials, 0.1, 2, 1) == pytest.approx(cost, abs=1e-3)


@pytest.mark.parametrize("p_target", [0.5, 0.05])
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_calibration_finds_the_true_ratios(p_target, scale, tmp_path):
    llrs, is_target = gaussian_trials()
    scores = (llrs + 100) * scale
    Calibration.from_scores(scores, is_target, p_target).save(tmp_path / "c")
    assert_allclose(fastem.load(tmp_path / "c")(scores), llrs, atol=0.02, rtol=0.01)


def test_calibration_is_modest_without_errors():
    llrs = Calibration.from_scores(*joined([1] * 8, [0] * 98))([0, 1])
    assert_allclose(np.exp(llrs), [0.1 / 0.99, 0.9 / 0.01], rtol=1e-4)
    assert_allclose(Calibration.from_scores([3, 3, 3], [1, 0, 0])([3]), 0, atol=1e-6)


def test_s_norm():
    sides = [[0, 2, -9], [9, 1, 5]], [[-7], [1], [5]]
    expected = np.array([[(3 - 1) / 1 + (3 - 3) / 2], [(11 - 7) / 2 + (11 - 3) / 2]]) / 2
    assert_allclose(s_norm([[3], [11]], *sides, n_top=2), expected)
    assert_allclose(s_norm([11], *sides, [(1, 0)], n_top=2), expected[1])
    with pytest.raises(ValueError, match="all equal"):
        s_norm([[1]], [[2, 2]], [[1], [2]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1, 1]), "0 non-target"),
        (([1, np.nan], [1, 0]), "finite"),
        (([1, 2], [1, -1]), "True or False"),
        (([1, 2], [1]), "shape"),
        (([1, 2], [1, 0], 1), "p_target"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        min_dcf(*arguments)
