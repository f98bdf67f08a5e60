import copy
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal

import fastem
from fastem.emissions import Poisson, StudentT
from fastem.exceptions import DegenerateFitWarning


def groups(n_sets, D=1, K=2, gap=5.0, seed=0):
    """Data sets that differ in size, origin and units."""
    rng, sets = default_rng(seed), []
    for _ in range(n_sets):
        n = rng.integers(40, 100) * K * D
        X = rng.normal(size=(n, D)) + gap * rng.integers(K, size=(n, 1))
        sets.append((X + rng.normal(0, 100, D)) * 10 ** rng.uniform(-6, 6))
    return sets


def counts(n_sets):
    rng = default_rng(0)
    return [rng.poisson(np.repeat([2, 12, 2], 30 + i))[:, None] for i in range(n_sets)]


@pytest.mark.parametrize(
    "estimator, sets",
    [
        (fastem.GaussianHMM(2, random_state=0), groups(3)),
        (fastem.BayesianGaussianMixture(n_components=2, random_state=0), groups(3)),
        (fastem.Mixture(StudentT(), 2, random_state=0), groups(3)),
        (fastem.Mixture(Poisson(), 2, random_state=0), counts(3)),
        (fastem.FactorAnalysis(1), groups(3, D=4)),
    ],
)
def test_every_kind_of_estimator_gets_the_result_of_its_fit(estimator, sets):
    for X, fitted in zip(sets, fastem.fit_many(estimator, iter(sets)), strict=True):
        assert type(fitted) is type(estimator)
        assert_allclose(fitted.score(X), copy.deepcopy(estimator).fit(X).score(X), rtol=1e-6)
    assert not hasattr(estimator, "history_")


def test_other_arguments_have_an_entry_for_each_data_set():
    sets, estimator = counts(2), fastem.PoissonHMM(2, random_state=0)
    lengths = [[40, 50], None]
    fits = fastem.fit_many(estimator, sets, lengths=lengths, sample_weight=None)
    for X, own, fitted in zip(sets, lengths, fits, strict=True):
        assert_array_equal(fitted.transmat_, estimator.fit(X, own).transmat_)
    with pytest.raises(ValueError, match="lengths must have an entry for each of the 2 data sets"):
        fastem.fit_many(estimator, sets, lengths=[[90]])


def test_the_copies_share_nothing_that_can_be_edited():
    estimator = fastem.GaussianMixture(2, weights_init=[0.5, 0.5])
    first, second = fastem.fit_many(estimator, groups(2))
    first.weights_init[0] = 0
    assert second.weights_init == estimator.weights_init == [0.5, 0.5]


def test_errors_and_warnings_name_the_data_set():
    sets, estimator = groups(4, D=2), fastem.GaussianMixture(2, random_state=0)
    with pytest.raises(ValueError, match=r"In datasets\[2\]: 2 components need"):
        fastem.fit_many(estimator, [*sets[:2], sets[2][:1]])
    with pytest.raises(ValueError, match=r"In datasets\[1\]: .*infinity"):
        fastem.fit_many(estimator, [sets[0], sets[1] * np.inf])
    sets[3][:, 1] = 7
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fastem.fit_many(estimator, sets)
    assert [
        str(own.message) for own in caught if issubclass(own.category, DegenerateFitWarning)
    ] == ["In datasets[3]: The data are constant in column 1."]


@pytest.mark.parametrize("wrong", [{"a": [1.0]}, pd.DataFrame({"a": [1.0]}), "rows.npy", 3])
def test_what_is_no_list_of_data_sets_is_refused(wrong):
    with pytest.raises(ValueError, match="datasets must be a list"):
        fastem.fit_many(fastem.GaussianMixture(), wrong)


def test_what_is_no_estimator_is_refused_and_no_data_give_no_fits():
    with pytest.raises(ValueError, match="estimator must be one of fastem's"):
        fastem.fit_many(fastem.GaussianMixture, [])
    assert fastem.fit_many(fastem.GaussianMixture(), []) == []
