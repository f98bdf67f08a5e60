"""The conformance suite, for models whose hidden variable is a vector and not a choice."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import reference_subspace as reference
from numpy.testing import assert_allclose
from synthetic import state
from test_conformance import BAD_DATA, CONTAINERS, assert_refused, named

import fastem
from fastem import PLDA, FactorAnalysis, TotalVariability
from fastem.exceptions import NotFittedError

LENGTH = 10  # rows of an utterance; a speaker has 1 to 4, and none spans two such stretches


@dataclass
class Case:
    kind: type
    settings: dict
    share_missing: float = 0.0
    form: str = "diag"

    def new(self, n_iter=None, scale=1, shift=0, **settings):
        settings = self.settings | settings | ({"max_iter": n_iter, "tol": 0} if n_iter else {})
        if self.kind is not TotalVariability:
            return self.kind(**settings)
        ubm = reference.random_ubm(self.form, D=6)
        ubm.means_ = ubm.means_ * scale + shift
        ubm.covariances_ *= np.square(scale) if self.form == "diag" else np.outer(scale, scale)
        return TotalVariability(ubm, 2, random_state=0, **settings)

    def data(self, n=600):
        if self.kind is TotalVariability:
            ubm = reference.random_ubm(self.form, D=6)
            X = np.vstack(reference.utterances(ubm, n // LENGTH, (LENGTH, LENGTH + 1)))
        else:
            X = reference.factor_rows(n)
            if self.kind is PLDA:
                rng = np.random.default_rng(1)
                X += (rng.normal(size=(n, 2)) @ rng.normal(size=(2, 6)))[self.arguments(X)[1]]
        X[np.random.default_rng(0).random(X.shape) < self.share_missing] = np.nan
        X.flags.writeable = False
        return X

    def arguments(self, X):
        n = len(X) // LENGTH
        speakers = np.repeat(np.arange(4 * n), np.tile([1, 2, 3, 4], n))
        return {PLDA: (X, speakers), TotalVariability: (X, [LENGTH] * n)}.get(self.kind, (X,))

    def fitted(self, n_iter=None, **settings):
        return self.new(n_iter, **settings).fit(*self.arguments(self.data()))

    def poor(self, n_iter=None, **settings):
        """A model whose fit starts from small, random loadings."""
        model = self.fitted(1).set_params(warm_start=True, **settings)
        model.set_params(max_iter=n_iter or 1000, tol=0 if n_iter else None)
        name = model._parameter_names[1]
        setattr(model, name, np.random.default_rng(0).normal(0, 0.1, getattr(model, name).shape))
        return model


CASES = {
    "FactorAnalysis": Case(FactorAnalysis, {"n_components": 2}),
    "FactorAnalysis-missing": Case(FactorAnalysis, {"n_components": 2}, share_missing=0.1),
    "FactorAnalysis-isotropic": Case(FactorAnalysis, {"n_components": 2, "noise": "isotropic"}),
    "TotalVariability": Case(TotalVariability, {}),
    "TotalVariability-full": Case(TotalVariability, {"update_covariances": True}, form="full"),
    "PLDA": Case(PLDA, {}),
    "PLDA-low-rank": Case(PLDA, {"n_components": 2, "prior": 5.0}),
    "PLDA-channels": Case(PLDA, {"n_components": 2, "n_channels": 2}),
}
pytestmark = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def parameters(model):
    return [getattr(model, name) for name in model._parameter_names]


@pytest.mark.parametrize("accelerate", [False, True])
@pytest.mark.parametrize("minimum_divergence", [False, True])
def test_the_objective_never_falls(case, accelerate, minimum_divergence):
    model = case.poor(30, accelerate=accelerate, minimum_divergence=minimum_divergence)
    history = model.fit(*case.arguments(case.data())).history_
    assert len(history) == 30
    assert np.diff(history).min() > -1e-11 * abs(history[-1])
    assert history[-1] > history[0] + 10


def test_minimum_divergence_never_lowers_the_likelihood(case):
    data, model = case.arguments(case.data()), case.poor(accelerate=False)
    model.prior_ = None
    for _ in range(10):
        statistics = model.accumulate(*data)
        plain = pickle.loads(pickle.dumps(model)).set_params(minimum_divergence=False)
        assert model.update(statistics).score(*data) > plain.update(statistics).score(*data) - 1e-12


def test_a_poor_start_ends_where_the_default_does(case):
    poor, default = case.poor().fit(*case.arguments(case.data())), case.fitted()
    assert poor.converged_ and default.converged_ and not default.collapsed_
    assert poor.history_[-1] == pytest.approx(default.history_[-1], abs=1e-3)


def test_statistics_of_parts_add_up_to_those_of_the_whole(case):
    X, model = case.data(), case.poor()
    before = state(model)
    whole = model.accumulate(*case.arguments(X))
    parts = sum(model.accumulate(*case.arguments(p)) for p in np.split(X, [LENGTH, 5 * LENGTH]))
    assert state(model) == before
    assert parts.weight == pytest.approx(len(X))
    assert parts.log_likelihood == pytest.approx(whole.log_likelihood, rel=1e-12)
    one_step = case.poor(1).fit(*case.arguments(X))
    for found, expected in zip(parameters(model.update(parts)), parameters(one_step), strict=True):
        assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("n_iter", [1, None], ids=["start", "end"])
def test_units_do_not_matter(case, n_iter):
    scale, shift = np.array([50, 1e-5, 1, 1e6, 3, 1]), np.array([1e3, -2e-3, 0, 0, 1e6, 0])
    if case.settings.get("noise"):
        scale, shift = np.full(6, 1e-5), 0.1
    X = case.data()
    moved = case.new(n_iter, scale, shift).fit(*case.arguments(X * scale + shift))
    jacobian = (~np.isnan(X) * np.log(scale)).sum() / len(X)
    assert moved.score(*case.arguments(X * scale + shift)) + jacobian == pytest.approx(
        case.fitted(n_iter).score(*case.arguments(X)), abs=1e-7
    )


def test_the_callback_sees_each_model_and_can_stop(case):
    data, seen = case.arguments(case.data()), []

    def callback(iteration):
        seen.append(iteration.model.score(*data))
        return iteration.number == 3

    model = case.poor().fit(*data, callback=callback)
    assert model.n_iter_ == len(seen) == 3 and not model.converged_
    assert seen[-1] == pytest.approx(model.score(*data))


@pytest.mark.parametrize("way", ["file", "pickle"])
def test_storing_changes_nothing(case, way, tmp_path):
    def stored(value):
        if way == "pickle":
            return pickle.loads(pickle.dumps(value))
        value.save(tmp_path / "model.npz")
        return fastem.load(tmp_path / "model.npz")

    data, model = case.arguments(case.data()), case.fitted(2)
    twin, statistics = stored(model), model.accumulate(*data)
    assert state(twin.__getstate__()) == state(model.__getstate__())
    assert twin.score(*data) == model.score(*data)
    assert state(twin.update(stored(statistics))) == state(model.update(statistics))


def test_the_container_does_not_matter(case, tmp_path_factory):
    expected = state(parameters(case.fitted(2)))
    for name, convert in CONTAINERS.items():
        X = convert(case.data(), tmp_path_factory.mktemp(name))
        assert state(parameters(case.new(2).fit(*case.arguments(X)))) == expected, name


def test_bad_data(case):
    model, X = case.fitted(1), case.data()
    for spoil, message in BAD_DATA.values():
        assert_refused(model, "fit accumulate score", message, spoil(X), *case.arguments(X)[1:])
    assert_refused(model, "accumulate score", "12 features.*6 f", *case.arguments(np.tile(X, 2)))
    model.fit(*case.arguments(named(X)))
    other = named(X).rename(columns={"c0": "other"})
    assert_refused(model, "accumulate score", "other.*c0", *case.arguments(other))


def test_bad_statistics(case):
    model, data = case.fitted(1), case.arguments(case.data())
    for factor in 0, -1, np.nan:
        assert_refused(model, "update", "statistics", factor * model.accumulate(*data))
    X = reference.factor_rows(D=5)
    for other in FactorAnalysis(2, noise="isotropic").fit(X), fastem.GaussianMixture().fit(X):
        assert_refused(model, "update", "another kind or size", other.accumulate(X))


def test_bad_parameters_set_by_hand(case):
    model = case.fitted(1)
    for name, value in zip(model._parameter_names, parameters(model), strict=True):
        for spoilt in value[..., None, None], value * np.nan, value.flat[0]:
            setattr(model, name, spoilt)
            assert_refused(model, "score", name, *case.arguments(case.data()))
        setattr(model, name, value)


def test_an_unfitted_model_says_so(case):
    with pytest.raises(NotFittedError, match="not fitted"):
        case.new().transform(case.data())
