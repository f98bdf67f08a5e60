"""Components keep their numbers: by `aligned_to`, and by `warm_start`."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases import CASES
from covariates import models as gated
from numpy.testing import assert_allclose, assert_array_equal

from fastem import HMM, FactorAnalysis, GaussianHMM, GaussianMixture, Mixture
from fastem import emissions as em

ORDER = np.array([2, 0, 1])
PLAIN = {name: case for name, case in CASES.items() if not case.is_bayesian}
HMMS = {name: case for name, case in CASES.items() if case.is_sequential}


def shuffled(model):
    return model._with_model(model._model().permuted(ORDER))


def returns(n=1500):
    emission = em.Gaussian("diag", means=[[0.0], [0]], covariances=[[1e-4], [9e-4]])
    return HMM.from_parameters([1, 0], [[0.98, 0.02], [0.04, 0.96]], emission).sample(n, 0)[0]


@pytest.mark.parametrize("case", PLAIN.values(), ids=PLAIN)
def test_every_model_takes_the_order_of_a_similar_one(case):
    arguments = case.arguments(case.data())
    fitted = case.true_model().fit(*arguments)
    other = shuffled(fitted)
    aligned = other.aligned_to(case.true_model())
    assert_array_equal(aligned.predict(*arguments), fitted.predict(*arguments))
    assert_array_equal(ORDER[other.predict(*arguments)], fitted.predict(*arguments))
    assert fitted.aligned_to(other).n_iter_ == fitted.n_iter_


@gated.cases_where(lambda case: case.transmat is not gated.CYCLE)
def test_logits_follow(case):
    aligned = shuffled(case.poor_model()).aligned_to(case.true_model())
    assert_allclose(case.parameters(aligned), case.parameters(case.poor_model()), atol=1e-12)


def test_regressions_are_matched_by_their_parameters():
    def model(slopes):
        coefficients = np.reshape(slopes, (3, 1, 1))
        emission = em.Regression(
            em.Poisson(), intercepts=np.ones((3, 1)), coefficients=coefficients
        )
        return Mixture.from_parameters(np.full(3, 1 / 3), emission)

    aligned = model([2.1, -0.9, 0.1]).aligned_to(model([0, 2, -1]))
    assert aligned.emission_.coefficients.ravel().tolist() == [0.1, 2.1, -0.9]


def test_other_families_and_other_symbols():
    wide = Mixture.from_parameters(
        [0.5, 0.5], em.StudentT(means=[[0], [0]], covariances=[[[9]], [[1]]], dofs=[100, 3])
    )
    plain = GaussianMixture.from_parameters([0.5, 0.5], [[0.1], [-0.1]], [1, 8], "spherical")
    assert wide.aligned_to(plain).emission_.dofs.tolist() == [3, 100]

    def fitted(words, labels):
        return Mixture(em.Categorical(), 2).fit(pd.DataFrame({"word": words}), labels=labels)

    first = fitted(list("bbbccc"), [0, 0, 0, 1, 1, 1])
    second = fitted(list("abbbcccc"), [1, 1, 1, 1, 0, 0, 0, 0]).aligned_to(first)
    assert second.predict(pd.DataFrame({"word": ["b", "c"]})).tolist() == [0, 1]


def test_factors_take_the_order_and_the_signs():
    loadings = np.random.default_rng(0).normal(size=(3, 8))
    first, second = (
        FactorAnalysis.from_parameters(np.zeros(8), own, np.ones(8))
        for own in (loadings, 1.1 * loadings[ORDER] * [[1], [-1], [-1]])
    )
    assert_allclose(second.aligned_to(first).components_, 1.1 * loadings)


def test_what_cannot_be_aligned():
    case = CASES["PoissonHMM"]
    truth, moved = case.true_model(), shuffled(case.true_model())
    for settings, cause in [
        ({"frozen": {"rates": [0]}}, "frozen"),
        ({"end_states": [0]}, "end_states"),
        ({"transmat_prior": 1 + np.diag([1, 2, 3])}, "priors"),
    ]:
        with pytest.raises(ValueError, match=f"differ in .*{cause}.*warm_start"):
            case.true_model(**settings).aligned_to(moved)
    with pytest.raises(ValueError, match="n_components: 3 and 1"):
        truth.aligned_to(GaussianHMM(1).fit(case.data()))
    with pytest.raises(ValueError, match="columns: 2 and 4"):
        truth.aligned_to(CASES["HMM-WrappedCauchy"].true_model())
    with pytest.raises(ValueError, match="not fitted"):
        truth.aligned_to(GaussianHMM(3))


def test_the_volatile_state_keeps_its_number_over_rolling_fits():
    X, warm = returns(), GaussianHMM(2, warm_start=True, random_state=0)
    first = GaussianHMM(2, random_state=0).fit(X[:500])
    volatile = first.covars_.argmax()
    for stop in range(500, 1501, 125):
        window = X[stop - 500 : stop]
        assert GaussianHMM(2).fit(window).aligned_to(first).covars_.argmax() == volatile
        assert warm.fit(window).covars_.argmax() == volatile


@pytest.mark.filterwarnings("ignore::fastem.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("case", HMMS.values(), ids=HMMS)
def test_a_warm_fit_goes_on_where_the_last_one_ended(case):
    arguments = case.arguments(case.data())
    settings = {"init_params": case.new().init_params, "warm_start": True, "accelerate": False}
    twice = case.poor_model(n_iter=2).set_params(**settings).fit(*arguments).fit(*arguments)
    once = case.poor_model(n_iter=4, accelerate=False).fit(*arguments)
    assert_allclose(twice.history_, once.history_[2:], rtol=1e-10)


def test_the_manuals_walk_forward_never_looks_ahead():
    page = (Path(__file__).parents[2] / "docs/refitting.md").read_text("utf-8")
    setup, walk = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    risks, names, day = [], {}, 610
    exec(setup, names)
    for factor in 1, 5:
        names["returns"] = names["returns"].iloc[:700].copy()
        names["returns"].iloc[day:] *= factor
        exec(walk, names)
        risks.append(names["risk"].to_numpy())
    assert_array_equal(risks[0][: day + 1], risks[1][: day + 1])
    assert risks[0][day + 1] != risks[1][day + 1]
