"""Inference on graphs agrees with enumeration, and with the dense HMM."""

import itertools
import re

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from fastem.emissions import Gaussian, MixtureOf, Poisson
from fastem.hmm import Graph, forward_backward, graph_forward_backward, graph_viterbi, viterbi

K, N_PARAMETERS = 3, 2


def random_graph(rng, spread):
    """The arguments of a graph with silent states in any order, and parallel and barred arcs."""
    S = rng.integers(2, 6)
    components, ranks = rng.integers(-1, K, S), rng.permutation(S)
    arcs = [
        (i, j)
        for i, j in rng.integers(S, size=(9, 2)).tolist()
        if max(components[i], components[j]) >= 0 or ranks[i] < ranks[j]
    ]
    weights = np.where(rng.random(len(arcs)) < 0.1, -np.inf, rng.normal(0, spread, len(arcs)))
    start, end = ({int(s): rng.normal() for s in rng.integers(S, size=2)} for _ in range(2))
    parameters = rng.integers(-1, N_PARAMETERS, len(arcs))
    names = "components", "arcs", "log_weights", "parameters", "start", "end"
    return dict(zip(names, (components, arcs, weights, parameters, start, end), strict=True))


def all_paths(scores, shared, components, arcs, log_weights, parameters, start, end):
    """Each possible path's log-weight, its frames' states, and the parameters that it uses."""

    def enter(state, total, states, used):
        if components[state] >= 0:
            if len(states) == len(scores):
                return
            total, states = total + scores[len(states), components[state]], [*states, state]
        if len(states) == len(scores) and state in end:
            yield total + end[state], states, used
        for (source, target), weight, p in zip(arcs, log_weights, parameters, strict=True):
            if source == state:
                own = [p] * int(p >= 0)
                yield from enter(target, total + weight + shared[own].sum(), states, used + own)

    paths = (path for state, weight in start.items() for path in enter(state, weight, [], []))
    return [path for path in paths if path[0] > -np.inf]


@pytest.mark.parametrize(
    ("dtype", "spread", "tolerance"),
    [(np.float64, 1, 1e-10), (np.float64, 1000, 1e-8), (np.float32, 3, 1e-4)],
)
def test_small_graphs_agree_with_enumeration(dtype, spread, tolerance):
    rng = np.random.default_rng(spread)
    specs, shared = [random_graph(rng, spread) for _ in range(80)], rng.normal(size=N_PARAMETERS)
    lengths, X = rng.integers(1, 5, 80), rng.normal(0, spread, (80, 4, K)).astype(dtype)
    X[rng.random(X.shape) < 0.05] = -np.inf
    X[np.arange(4) >= lengths[:, None]] = np.nan
    graphs = [Graph(**spec) for spec in specs]
    found = graph_forward_backward(X, graphs, lengths, log_parameters=shared)
    best = graph_viterbi(X, graphs, lengths, log_parameters=shared)

    posteriors, counts = np.zeros(X.shape), np.zeros(N_PARAMETERS)
    for i, (spec, n) in enumerate(zip(specs, lengths, strict=True)):
        if not (paths := all_paths(X[i, :n].astype(float), shared, **spec)):
            assert found.log_likelihoods[i] == best.log_likelihoods[i] == -np.inf
            assert (best.states[i] == -1).all()
            continue
        total, top = logsumexp([path[0] for path in paths]), max(path[0] for path in paths)
        assert found.log_likelihoods[i] == pytest.approx(total, abs=tolerance)
        assert best.log_likelihoods[i] == pytest.approx(top, abs=tolerance)
        assert best.states[i, :n].tolist() in [p[1] for p in paths if p[0] > top - tolerance]
        assert (best.components[i, :n] == spec["components"][best.states[i, :n]]).all()
        for weight, states, used in paths:
            posteriors[i, range(n), spec["components"][states]] += np.exp(weight - total)
            np.add.at(counts, used, np.exp(weight - total))
    assert 20 < np.isfinite(found.log_likelihoods).sum() < 80
    np.testing.assert_allclose(found.posteriors, posteriors, atol=tolerance)
    np.testing.assert_allclose(found.counts, counts, atol=10 * tolerance)


@pytest.mark.parametrize("labels", [[], [1], [1, 1], [2, 1, 2], [1, 1, 1, 1]])
def test_ctc_sums_the_strings_that_collapse_to_the_labels(labels):
    probabilities = np.random.default_rng(0).dirichlet(np.ones(3), 6)
    expected = sum(
        probabilities[range(6), string].prod()
        for string in itertools.product(range(3), repeat=6)
        if [symbol for symbol, _ in itertools.groupby(string) if symbol] == labels
    )
    found = graph_forward_backward(np.log(probabilities), Graph.ctc(labels))
    assert np.exp(found.log_likelihoods[0]) == pytest.approx(expected)


def complete_graph(transmat):
    n = len(transmat)
    arcs, start = list(np.ndindex(n, n)), dict.fromkeys(range(n), -np.log(n))
    return Graph(range(n), arcs, np.log(transmat).ravel(), start=start, end=range(n))


def test_long_sequences_agree_with_the_dense_hmm():
    rng = np.random.default_rng(0)
    transmat, X, lengths = rng.dirichlet(np.ones(4), 4), rng.normal(size=(50_001, 4)), [50_000, 1]
    dense, graph = (X, np.full(4, 0.25), transmat, lengths), complete_graph(transmat)
    found, expected = graph_forward_backward(X, graph, lengths), forward_backward(*dense)
    np.testing.assert_allclose(found.log_likelihoods, expected.log_likelihoods)
    np.testing.assert_allclose(found.posteriors, expected.posteriors, atol=1e-9)
    np.testing.assert_array_equal(graph_viterbi(X, graph, lengths).states, viterbi(*dense).path)


MEANS = np.arange(12.0).reshape(6, 2) / 3 + 1
EMISSIONS = {
    "diagonal": Gaussian("diag", means=MEANS[:3], covariances=MEANS[3:]),
    "full": Gaussian("full", means=MEANS[:3], covariances=[[[2, 1], [1, 2]]] * 3),
    "counts": Poisson(rates=MEANS[:3]),
    "mixtures": MixtureOf(
        Gaussian("diag", means=MEANS, covariances=MEANS), 2, weights=[[0.3, 0.7]] * 3
    ),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("emission", EMISSIONS.values(), ids=EMISSIONS)
def test_an_emission_gives_what_its_scores_give(emission, dtype):
    rng = np.random.default_rng(0)
    lengths = [1, 3, 64, 65, 200]
    X = rng.poisson(3, (sum(lengths), 2)).astype(dtype)
    graphs = [Graph.ctc(labels) for labels in ([1, 2], [1], [2, 2], [], [2, 1])]
    found = graph_forward_backward(X, graphs, lengths, emission=emission)
    expected = graph_forward_backward(emission.log_prob(X.astype(float)), graphs, lengths)
    np.testing.assert_allclose(found.log_likelihoods, expected.log_likelihoods, rtol=1e-5)
    np.testing.assert_allclose(found.posteriors, expected.posteriors, atol=1e-4)
    updated = emission.update(emission.accumulate(X.astype(float), expected.posteriors))
    np.testing.assert_allclose(
        emission.update(found.statistics).log_prob(X), updated.log_prob(X), rtol=1e-3
    )


def test_missing_values_are_marginalised():
    X, emission = np.array([[1, np.nan], [np.nan, 2]]), EMISSIONS["diagonal"]
    found = graph_viterbi(X, Graph([0, 1], [(0, 1)]), emission=emission)
    expected = norm.logpdf([1, 2], MEANS[[0, 1], [0, 1]], MEANS[[3, 4], [0, 1]] ** 0.5).sum()
    assert found.log_likelihoods[0] == pytest.approx(expected)


@pytest.mark.parametrize("infer", [graph_forward_backward, graph_viterbi])
@pytest.mark.parametrize("lead", [3.0, 1e4])
def test_a_beam_that_loses_the_path_widens(infer, lead):
    dead_end = Graph([0, 1, 2], [(0, 0), (1, 1), (1, 2)], start=[0, 1])
    found = infer(np.tile([lead, 0, 0], (9, 1)), dead_end, [8, 1], beam=1)
    np.testing.assert_allclose(found.log_likelihoods, [0, -np.inf], atol=1e-9)


def test_every_number_of_threads_gives_the_same_bits():
    rng = np.random.default_rng(0)
    X, graph = rng.normal(2, 1, (60, 200, 2)), complete_graph(rng.dirichlet(np.ones(3), 3))
    one, two = (
        graph_forward_backward(X, graph, emission=EMISSIONS["full"], n_threads=n) for n in (1, 2)
    )
    np.testing.assert_array_equal(one.posteriors, two.posteriors)
    np.testing.assert_array_equal(one.statistics.second, two.statistics.second)


ONE = Graph([0], [(0, 0)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Graph([-1, -1], [(0, 1), (1, 0)]), "form a cycle"),
        (lambda: Graph([-1], [(0, 0)]), "form a cycle"),
        (lambda: Graph([0], [(0, 1)]), "below 1, the number of states"),
        (lambda: Graph([0], [(0, 0)], [np.nan]), "a number or -inf"),
        (lambda: Graph([0], [], start=[]), "at least one state"),
        (lambda: Graph.ctc([1, 0]), "other than the blank"),
        (lambda: graph_viterbi(np.zeros((2, 1)), [ONE, ONE]), "2 graphs, but 1 sequences"),
        (lambda: graph_viterbi(np.zeros((2, 1)), Graph.ctc([1])), "uses component 1"),
        (lambda: graph_viterbi(np.full((2, 1), np.nan), ONE), "not NaN or +inf"),
        (lambda: graph_viterbi(np.zeros((1, 2, 1)), ONE, [3]), "at most 2"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        call()
