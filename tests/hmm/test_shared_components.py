"""States that emit from the same component."""

import numpy as np
import pytest
from cases import K
from composites import FAMILIES, Wrapping, assert_same, rows, wrappings
from numpy.testing import assert_allclose, assert_array_equal
from reference_hmm import by_enumeration
from scipy.special import logsumexp, softmax

from fastem import HMM, Mixture
from fastem.data import read_frames, read_sequences
from fastem.emissions.updates import maximize
from fastem.hmm.filtering import look_ahead
from fastem.parameters.tree import take

COMPONENT_OF = np.array([2, 0, 1, 0, 2])
RNG = np.random.default_rng(0)
START, TRANSMAT = RNG.dirichlet(np.full(5, 3)), RNG.dirichlet(np.full(5, 3), 5)
ONE_WAY = np.eye(5) * 0.8 + np.roll(np.eye(5), 1, axis=1) * 0.2
CASES = [*wrappings(layers=[""]), *wrappings(["diag", "poisson", "user"], ["RM"])]
INDEPENDENT = [case for case in CASES if case.family != "autoregressive"]


def models(case, transmat=None):
    """A model whose states share components, and one that has a copy for each state."""
    emission = case.wrap(FAMILIES[case.family].emission).checked(K)
    if transmat is None:
        copies = Mixture.from_parameters(START, take(emission, COMPONENT_OF))._model()
    else:
        copies = HMM.from_parameters(START, transmat, take(emission, COMPONENT_OF))._model()
    return copies.replace(emission=emission, component_of=COMPONENT_OF), copies


def scores_of(case, X):
    return FAMILIES[case.family].emission.log_prob(X)[:, COMPONENT_OF]


@pytest.mark.parametrize("case", INDEPENDENT, ids=str)
@pytest.mark.parametrize("transmat", [TRANSMAT, ONE_WAY], ids=["dense", "sparse"])
def test_inference_agrees_with_enumeration(case, transmat):
    X, model = rows(case.family)[8:13], models(case, transmat)[0]
    data = model.arrange(read_sequences(case.data(X)))
    wanted = by_enumeration(scores_of(case, X), START, transmat)
    assert_allclose(model.item_scores(data), wanted.log_likelihoods)
    assert_allclose(model.posteriors(data), wanted.posteriors, atol=1e-10)
    assert_allclose(model.log_likelihood(data, best_only=True), wanted.best_scores[0])
    assert_allclose(model.expect(data).transitions, wanted.steps.sum(axis=0), atol=1e-10)


@pytest.mark.parametrize("case", INDEPENDENT, ids=str)
def test_a_mixture_agrees_with_the_definition(case):
    X, model = rows(case.family), models(case)[0]
    data, joint = model.arrange(read_frames(case.data())), scores_of(case, X) + np.log(START)
    assert_allclose(model.log_densities(data), logsumexp(joint, axis=1))
    assert_allclose(model.posteriors(data), softmax(joint, axis=1), atol=1e-10)
    assert_allclose(model.log_joint(data.values()), joint)
    assert_array_equal(model.choices(data), joint.argmax(axis=1))


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-8), (np.float32, 2e-3)])
@pytest.mark.parametrize("lengths", [[150], [10] * 15], ids=["long", "short"])
def test_a_step_pools_what_the_copies_would_get(case, dtype, rtol, lengths):
    shared, copies = models(case, TRANSMAT)
    weights = np.linspace(1, 2, len(lengths))
    raw = read_sequences(case.data().astype(dtype), lengths, sample_weight=weights)
    data = shared.arrange(raw)
    found, each = shared.expect(data), copies.expect(data)
    for name in ("log_likelihood", "starts", "ends", "transitions"):
        assert_allclose(getattr(found, name), getattr(each, name), rtol, rtol)
    posteriors = copies.posteriors(data.replace(weights=None)) * weights.repeat(lengths)[:, None]
    pooled = posteriors @ np.eye(K)[COMPONENT_OF]
    sums = shared.emission.accumulate(data.values(), pooled)
    wanted = maximize(shared.emission, sums, pooled.sum(axis=0))
    assert_same(shared.maximize(found).emission.arrays(), wanted.arrays(), rtol)


@pytest.mark.parametrize("family", ["full", "autoregressive", "user"])
def test_forecasts_and_draws_are_those_of_the_copies(family):
    shared, copies = models(Wrapping(family), TRANSMAT)
    last = rows(family)[-1:]
    found, wanted = (
        look_ahead(m, START[None], [last], 3, None, last.shape[1]) for m in (shared, copies)
    )
    assert_allclose(found.observations, wanted.observations)
    states = np.arange(20) % 5
    assert_allclose(*(model.draw(states, np.random.default_rng(0)) for model in (shared, copies)))


@pytest.mark.parametrize("family", ["full", "user"])
def test_a_shared_component_is_counted_once_and_follows_its_states(family):
    model, order = models(Wrapping(family), TRANSMAT)[0], np.array([3, 0, 4, 2, 1])
    data = model.arrange(read_sequences(rows(family)))
    assert model.n_parameters == 4 + 5 * 4 + K * 5
    assert_allclose(model.permuted(order).posteriors(data), model.posteriors(data)[:, order])


@pytest.mark.parametrize("family", ["full", "user"])
def test_a_component_that_no_state_uses_is_kept(family):
    model = models(Wrapping(family), TRANSMAT)[0].replace(component_of=COMPONENT_OF % 2)
    fitted = model.maximize(model.expect(model.arrange(read_sequences(rows(family)))))
    assert_array_equal(fitted.emission.means[2], model.emission.means[2])
    assert (fitted.emission.means[:2] != model.emission.means[:2]).all()
