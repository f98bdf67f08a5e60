"""The tree of parameters, and its free coordinates."""

import numpy as np
import pytest
from cases import CASES, TRANSMAT, WEIGHTS, K
from composites import FAMILIES, assert_same, rows, wrappings
from numpy.testing import assert_allclose, assert_array_equal

import fastem
from fastem.emissions import Categorical, FactorAnalyser, Gaussian, MixtureOf, Product
from fastem.parameters import tree
from fastem.parameters.coordinates import Coordinates

pytestmark = pytest.mark.filterwarnings("ignore::fastem.exceptions.ConvergenceWarning")

BAND = np.array([[0.9, 0.1, 0], [0, 0.8, 0.2], [0.3, 0, 0.7]])
FORWARD = np.array([[0.9, 0.1, 0], [0, 0.8, 0.2], [0, 0, 1]])
FULL = FAMILIES["full"].emission


def chain(start=WEIGHTS, transmat=TRANSMAT, endprob=None, **settings):
    settings["frozen"] = {"components": True, **settings.get("frozen", {})}
    return fastem.HMM.from_parameters(start, transmat, FULL, endprob, **settings)


def mixture(emission, **settings):
    return fastem.Mixture.from_parameters(WEIGHTS, emission, **settings)


def uneven_alphabets():
    X = np.column_stack([np.arange(60) % 2, np.arange(60) // 2 % 4, np.arange(60) % 3])
    return fastem.Mixture(Categorical(), 2, max_iter=1, random_state=0).fit(X)


def pairs(form):
    members = tree.take(FAMILIES[form].emission.checked(K), [0, 0, 1, 1, 2, 2])
    return MixtureOf(members, 2, weights=np.tile([0.3, 0.7], (K, 1)))


# Each with its number of free parameters, worked out on paper.
MODELS = {
    "chain": (chain, 2 + 6),
    "stationary": (lambda: chain(stationary=True), 6),
    "band": (lambda: chain(transmat=BAND, topology=BAND > 0), 2 + 3),
    "left-to-right": (lambda: chain([1, 0, 0], FORWARD, topology="left-to-right"), 2),
    "ends": (lambda: chain(endprob=[0.1, 0.2, 0.3]), 2 + 6 + 3),
    "one-end": (lambda: chain(endprob=[0, 0, 0.3], end_states=[-1]), 2 + 6 + 1),
    "frozen-row": (lambda: chain(frozen={"transmat": [1], "startprob": [1]}), 1 + 4),
    "frozen-weight": (lambda: mixture(FULL, frozen={"weights": [1]}), 1 + 15),
    "frozen-component": (lambda: mixture(FULL, frozen={"components": [1]}), 2 + 10),
    "frozen-tie": (lambda: mixture(FAMILIES["tied"].emission, frozen="covariances"), 2 + 6),
    "pairs": (lambda: mixture(pairs("full")), 2 + 3 + 6 * 5),
    "tied-pairs": (lambda: mixture(pairs("tied")), 2 + 3 + 6 * 2 + 3 * 3),
    "frozen-pair": (
        lambda: mixture(Product([(pairs("tied"), [1, 0])]), frozen={"components": [0]}),
        2 + 2 + 4 * 2 + 2 * 3,
    ),
    "alphabets": (uneven_alphabets, 1 + 2 * (1 + 3 + 2)),
    **{
        str(case): (case.model, 2 + 6 + K * sum(FAMILIES[case.family].n_free.values()))
        for case in wrappings(layers=["", "MRM"])
    },
}


@pytest.fixture(params=MODELS)
def name(request):
    return request.param


@pytest.fixture
def model(name):
    def with_floor(node):  # as in a fit
        is_gaussian = isinstance(node, Gaussian)
        return node.with_floor(np.full(node.means.shape[1], 1e-4)) if is_gaussian else node

    return tree.map_nodes(MODELS[name][0]()._model(), with_floor)


def flat(model):
    return np.concatenate([array.ravel() for array in model.arrays().values()])


def test_there_is_one_coordinate_for_each_free_parameter(name, model):
    coordinates = Coordinates(model)
    vector = coordinates.to_vector(model)
    assert len(vector) == model.n_parameters == MODELS[name][1]
    steps = 1e-6 * np.eye(len(vector))
    slopes = [(flat(coordinates.from_vector(vector + step)) - flat(model)) / 1e-6 for step in steps]
    assert np.linalg.matrix_rank(slopes, tol=1e-3) == len(vector)


def test_coordinates_lead_back_to_the_model(model):
    coordinates = Coordinates(model)
    vector = coordinates.to_vector(model)
    assert_same(coordinates.from_vector(vector).arrays(), model.arrays())
    nearby = vector + np.random.default_rng(0).uniform(-0.01, 0.01, len(vector))
    assert_allclose(coordinates.to_vector(coordinates.from_vector(nearby)), nearby, atol=1e-9)


@pytest.mark.parametrize("distance", [0.1, 3, 1e3])
def test_any_vector_gives_a_valid_model_or_none(model, distance):
    coordinates, rng = Coordinates(model), np.random.default_rng(0)
    vector, n_valid = coordinates.to_vector(model), 0
    for _ in range(4):
        with np.errstate(all="ignore"):
            moved = coordinates.from_vector(vector + distance * rng.uniform(-1, 1, len(vector)))
        if moved is None:
            continue
        n_valid += 1
        for old, new in zip(tree.walk(model), tree.walk(moved), strict=True):
            for parameter, kind in old._kinds.items():
                before, after = old._own_arrays()[parameter], new._own_arrays()[parameter]
                assert np.isfinite(after).all()
                assert_array_equal(old.keep(parameter, after), after)
                assert not after[(before == 0) & _is_share(kind)].any()
                if parameter == "transmat":
                    assert_allclose(moved.point.matrix.sum(axis=1), 1)
                else:
                    kind.check(parameter, after)
    assert n_valid or distance > 0.1


def _is_share(kind):
    return isinstance(kind, type(fastem.emissions.SIMPLEX) | type(fastem.emissions.PROBABILITY))


@pytest.mark.parametrize(("name", "size"), [("tied-bare", K), ("tied-pairs", 2)])
def test_ties_hold_at_any_coordinates(model, size):
    vector = Coordinates(model).to_vector(model)
    moved = model.from_vector(vector + np.random.default_rng(0).uniform(-0.1, 0.1, len(vector)))
    covariances = moved.arrays()["emission.covariances"].reshape(-1, size, 4)
    assert not np.ptp(covariances, axis=1).any()


def test_rotations_of_factors_have_coordinates_but_are_not_counted():
    model = fastem.Mixture(FactorAnalyser(2), max_iter=1).fit(rows("factor"))._model()
    assert model.n_parameters == 4 + 8 - 1 + 4
    assert len(model.to_vector(model)) == model.n_parameters + 1


@pytest.mark.parametrize("case", [name for name in CASES if CASES[name].is_bayesian])
def test_the_coordinates_of_a_posterior_lead_back_to_it(case):
    case = CASES[case]
    model = case.poor_model(n_iter=2).fit(*case.arguments(case.data()))._model()
    assert_same(model.from_vector(model.to_vector(model)).arrays(), model.arrays())


def test_steps_in_coordinates_do_not_depend_on_units():
    def step(scale):
        emission = Gaussian(means=FULL.means * scale, covariances=FULL.covariances * scale**2)
        start = mixture(emission)
        before, after = (
            start._model(),
            start.update(start.accumulate(rows("full") * scale))._model(),
        )
        return after.to_vector(before) - before.to_vector(before)

    assert_allclose(step(1e5), step(1e-3), atol=1e-9)


@pytest.mark.parametrize("case", wrappings(layers=["", "MRM"]), ids=str)
def test_taking_and_joining_components(case):
    emission = case.model().emission_
    joined = tree.join(tree.take(emission, [2]), tree.take(emission, [0, 1]))
    wanted = {name: array[[2, 0, 1]] for name, array in case.unwrap(emission).arrays().items()}
    assert_same(case.unwrap(joined).arrays(), wanted)
    assert tree.unset(tree.blank(emission)) == list(emission.parameters) == list(emission.arrays())
