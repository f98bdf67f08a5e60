"""What all estimators share: subclasses, edits, and results that appear all at once."""

import copy
import importlib
import inspect
import os
import sys
import threading

import numpy as np
import pytest
from cases import CASES, K
from composites import FAMILIES, Wrapping, rows
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fastem
from fastem import HMM, Mixture, emissions
from fastem.storage.files import digest

pytestmark = pytest.mark.filterwarnings("ignore::fastem.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
CLASSES = np.repeat([0, 1, 2], 40)
X = RNG.normal(size=(120, 3)) + 5 * CLASSES[:, None] * [1, -1, 0.5]
COUNTS = RNG.poisson(1 + 4 * np.eye(3)[CLASSES])
SYMBOLS = (CLASSES + RNG.integers(2, size=120))[:, None]
UBM = fastem.GaussianMixture(2, covariance_type="diag", random_state=0).fit(X)
PACKAGE = os.path.dirname(fastem.__file__)
# Lower layers never see an estimator, and any change that they made would show on their return.
WITH_ACCESS = "estimator", "mixture", "hmm", "variational", "subspace", "discriminative"

# The constructor's first arguments, and those of `fit`.
ESTIMATORS = {
    fastem.GaussianMixture: ((2,), (X,)),
    fastem.BayesianGaussianMixture: ((2,), (X,)),
    Mixture: ((emissions.Poisson(), 2), (COUNTS,)),
    HMM: ((emissions.Gaussian(), 2), (X,)),
    fastem.GaussianHMM: ((2,), (X,)),
    fastem.GMMHMM: ((2,), (X,)),
    fastem.CategoricalHMM: ((2,), (SYMBOLS,)),
    fastem.MultinomialHMM: ((2,), (COUNTS,)),
    fastem.PoissonHMM: ((2,), (COUNTS,)),
    fastem.VariationalGaussianHMM: ((2,), (X,)),
    fastem.VariationalCategoricalHMM: ((2,), (SYMBOLS,)),
    fastem.FactorAnalysis: ((1,), (X,)),
    fastem.PLDA: ((), (X, np.arange(120) // 10)),
    fastem.TotalVariability: ((UBM, 2), (np.split(X, 12),)),
    fastem.GenerativeClassifier: ((fastem.GaussianMixture(),), (X, CLASSES)),
    fastem.NoiseContrastive: ((np.square,), (X[:40],)),
}


def learnt(model):
    """A digest of the fitted attributes."""
    attributes = {name: value for name, value in vars(model).items() if name.endswith("_")}
    return digest({name: attributes[name] for name in sorted(attributes.keys() - {"models_"})})


def each_estimator(test):
    return pytest.mark.parametrize("base", ESTIMATORS, ids=lambda base: base.__name__)(test)


def test_every_public_estimator_is_listed():
    public = [getattr(fastem, name) for name in fastem.__all__]
    assert {kind for kind in public if inspect.isclass(kind) and hasattr(kind, "fit")} == set(
        ESTIMATORS
    )


@pytest.mark.parametrize("name", ["VariationalGaussianHMM", "VariationalCategoricalHMM"])
def test_variational_hmms_are_also_where_hmmlearn_has_them(name):
    assert getattr(importlib.import_module("fastem.vhmm"), name) is getattr(fastem, name)


def test_no_factors_means_independent_columns():
    wanted = -0.5 * np.log(2 * np.pi * np.e * X.var(axis=0)).sum()
    assert fastem.FactorAnalysis(0).fit(X).score(X) == pytest.approx(wanted)


# Subclasses.


def with_own_arguments(base, first):
    class Tagged(base):
        def __init__(self, tag="a"):
            super().__init__(*first)
            self.tag = tag

    return Tagged("b")


def passing_everything_on(base, first):
    class Same(base):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)

    return Same(*first)


def with_one_more_argument(base, first):
    class More(base):
        def __init__(self, *arguments, tag="a", **options):
            super().__init__(*arguments, **options)
            self.tag = tag

    return More(*first, tag="b")


def with_a_mixin_and_its_own_fit(base, first):
    class Noting:
        def fit(self, *arguments, **options):
            self.note = "b"
            return super().fit(*arguments, **options)

    class Noted(Noting, base):
        pass

    return Noted(*first)


WAYS = [
    with_own_arguments,
    passing_everything_on,
    with_one_more_argument,
    with_a_mixin_and_its_own_fit,
]


def seeded(model):
    model.random_state = 0
    return model


@each_estimator
@pytest.mark.parametrize("way", WAYS)
def test_a_subclass_fits_clones_and_saves(base, way, tmp_path):
    first, data = ESTIMATORS[base]
    model, plain = way(base, first), base(*first)
    own = {"tag": "b"} if hasattr(model, "tag") else {}
    settings = own if way is with_own_arguments else plain.get_params(deep=False) | own
    assert model.get_params(deep=False) == settings
    twin = clone(model)
    assert type(twin) is type(model) and repr(twin) == repr(model)
    assert learnt(seeded(twin).fit(*data)) == learnt(seeded(plain).fit(*data))
    assert twin.summary().startswith(type(model).__name__)
    if base is not fastem.NoiseContrastive:  # a function cannot be saved
        twin.save(tmp_path / "model")
        loaded = fastem.load(tmp_path / "model")
        assert type(loaded) is type(model) and digest(loaded) == digest(twin)


@pytest.mark.parametrize("way", WAYS[1:])
@pytest.mark.parametrize("base", [fastem.GaussianMixture, HMM, fastem.FactorAnalysis])
def test_select_returns_the_subclass(base, way):
    first, data = ESTIMATORS[base]
    found, wanted = (
        fastem.select(seeded(model), *data, n_components=[1, 2])
        for model in (way(base, first), base(*first))
    )
    assert found.table_ == wanted.table_
    assert type(found.best_estimator_).__mro__[1:].count(base) == 1


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("base", [fastem.GaussianMixture, fastem.BayesianGaussianMixture, Mixture])
def test_growing_and_adapting_return_the_subclass(base, way):
    first, data = ESTIMATORS[base]
    model, plain = (seeded(own).fit(*data) for own in (way(base, first), base(*first)))
    for change in (lambda m: m.grow(*data, 3), lambda m: m.adapt(data[0][:50])):
        changed = change(model)
        assert type(changed) is type(model) and learnt(changed) == learnt(change(plain))
        assert vars(changed).get("tag") == vars(model).get("tag")


def test_settings_that_are_passed_on_by_position_are_not_lost():
    class Positional(fastem.GaussianMixture):
        def __init__(self, *arguments):
            super().__init__(*arguments)

    assert Positional(3).get_params() == fastem.GaussianMixture(3).get_params()
    assert fastem.select(Positional(), X, n_components=[1, 3]).best_params_ == {"n_components": 3}


def test_a_family_that_overrides_update_is_obeyed():
    class Shrunk(emissions.Poisson):
        def update(self, statistics):
            fitted = super().update(statistics)
            return fitted.replace(rates=fitted.rates / 2)

    model = Mixture(emissions.Product([(Shrunk(), range(3))])).fit(COUNTS)
    assert_allclose(model.emission_[0].rates[0], COUNTS.mean(axis=0) / 2)


# Edits.

LAYERS = ["", "P", "M", "MRM"]


@pytest.mark.parametrize("layers", LAYERS)
@pytest.mark.parametrize("family", ["full", "factor", "autoregressive", "gamma", "user"])
@pytest.mark.parametrize("in_place", [False, True])
def test_an_edit_to_a_parameter_takes_effect(family, layers, in_place):
    case = Wrapping(family, layers)
    model = case.model().fit(case.data())
    for name in FAMILIES[family].n_free:
        before, part = model.score(case.data()), case.unwrap(model.emission_)
        if in_place:
            getattr(part, name)[...] *= 1.1
        else:
            setattr(part, name, 1.1 * getattr(part, name))
        emission = FAMILIES[family].emission.with_arrays(part.arrays())
        wanted = HMM.from_parameters(model.startprob_, model.transmat_, emission)
        assert before != model.score(case.data()) == pytest.approx(wanted.score(rows(family)))


@pytest.mark.parametrize("layers", LAYERS)
@pytest.mark.parametrize("kind", [HMM, Mixture])
def test_an_edit_to_a_setting_takes_effect(kind, layers):
    case = Wrapping("diag", layers)
    model = case.model(kind).fit(case.data())
    edited = copy.deepcopy(model)
    edited.score(case.data())
    case.unwrap(edited.emission_).reg_covar = 7.0
    found, plain = (case.parameters(m.update(m.accumulate(case.data()))) for m in (edited, model))
    assert_allclose(found["covariances"], plain["covariances"] + 7)
    case.unwrap(edited.emission_).covariance_type = "round"
    with pytest.raises(ValueError, match="covariance_type"):
        edited.score(case.data())


@pytest.mark.parametrize("layers", LAYERS)
@pytest.mark.filterwarnings("ignore::fastem.exceptions.DegenerateFitWarning")
def test_a_floor_can_be_raised_in_place(layers):
    case = Wrapping("diag", layers)
    model = case.model().fit(case.data())
    case.unwrap(model.emission_).floor[...] = 50
    assert_allclose(case.parameters(model.update(model.accumulate(case.data())))["covariances"], 50)


def test_a_part_or_its_columns_can_be_replaced():
    parts = [(emissions.Poisson(rates=[[1.0]]), [0]), (emissions.Poisson(rates=[[2.0]]), [1])]
    model, row = Mixture.from_parameters([1], emissions.Product(parts)), [[0, 1]]
    assert model.score(row) == pytest.approx(np.log(2) - 3)
    model.emission_.parts[1] = emissions.Poisson(rates=np.array([[5.0]])), [1]
    assert model.score(row) == pytest.approx(np.log(5) - 6)
    model.emission_.parts[:] = [(part, [1 - j]) for part, (j,) in model.emission_.parts]
    assert model.score(row) == pytest.approx(-6)
    model.emission_.parts[0][1][0], model.emission_.parts[1][1][0] = 0, 1
    assert model.score(row) == pytest.approx(np.log(5) - 6)


@pytest.mark.parametrize("layers", LAYERS)
def test_an_emission_that_was_used_by_itself_can_be_edited(layers):
    case = Wrapping("poisson", layers.replace("R", "P"))
    emission, counts = case.model().emission_, rows("poisson")
    emission.log_prob(counts)
    case.unwrap(emission).rates[...] = 1
    assert_allclose(emission.log_prob(np.zeros((1, 2))), np.full((1, K), -2))


def test_full_covariances_of_an_hmm_can_be_edited_in_place():
    model = fastem.GaussianHMM(1, "full").fit(X)
    before = model.score(X)
    model.covars_[0] *= 9
    assert model.score(X) - before == pytest.approx(X.size / 2 * (1 - 1 / 9 - np.log(9)))


def test_an_assigned_monitor_judges_each_restart_afresh():
    model, numbers = fastem.GaussianHMM(3, random_state=0, n_init=3), []
    model.monitor_ = fastem.hmm.ConvergenceMonitor(1e-2, 100, False)
    model.fit(X, callback=lambda iteration: numbers.append(iteration.number))
    assert model.converged_ and numbers.count(1) == 3 <= numbers.count(2)


# The old model or the new.


def traced(call, at_line, *folders):
    """Make a call, and call `at_line` before each line of fastem, or of some of its folders."""
    roots = tuple(os.path.join(PACKAGE, folder) for folder in folders or [""])

    def trace(frame, event, argument):
        if event == "line":
            at_line()
        return trace if frame.f_code.co_filename.startswith(roots) else None

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        return call()
    finally:
        sys.settrace(earlier)


def changes(base):
    """Yield a fitted model, with each call that would change it."""
    first, data = ESTIMATORS[base]
    limit = "n_iter" if "n_iter" in base(*first).get_params() else "max_iter"
    model = seeded(base(*first)).set_params(**{limit: 2}).fit(*data)
    others = [values[len(values) // 6 :] for values in data]
    yield model, lambda model: model.fit(*others)
    if hasattr(model, "update"):
        statistics = model.accumulate(*others)
        yield model, lambda model: model.update(statistics)
    if hasattr(model, "partial_fit"):
        yield model, lambda model: model.partial_fit(*others)


@each_estimator
def test_every_line_of_a_change_finds_the_old_model_or_the_new(base):
    for original, change in changes(base):
        model, seen = copy.deepcopy(original), {}

        def look(model=model, seen=seen):
            present = {name: value for name, value in vars(model).items() if name != "_cache"}
            seen.setdefault(tuple(map(id, present.values())), present)

        traced(lambda: change(model), look, *WITH_ACCESS)  # noqa: B023
        look()
        assert len(seen) == 2
        old = next(iter(seen.values()))  # and none of its arrays was written to
        assert learnt(model._view(old)) == learnt(copy.deepcopy(original)) != learnt(model)


@pytest.mark.parametrize("base", [fastem.GaussianMixture, HMM], ids=lambda base: base.__name__)
def test_an_interrupt_leaves_a_model_that_works(base):
    for original, change in changes(base):
        lines, finished = [], copy.deepcopy(original)
        traced(lambda: change(finished), lambda: lines.append(0), "estimator")  # noqa: B023
        outcomes = set()
        for last in {*range(0, len(lines), 23), *range(len(lines) - 20, len(lines))}:
            model, remaining = copy.deepcopy(original), iter(range(last))

            def interrupt(remaining=remaining):
                if next(remaining, None) is None:
                    raise KeyboardInterrupt

            with pytest.raises(KeyboardInterrupt):
                traced(lambda: change(model), interrupt, "estimator")  # noqa: B023
            outcomes.add((learnt(model), model.score(X)))
        assert outcomes == {(learnt(own), own.score(X)) for own in (original, finished)}


READERS = {
    "score": lambda model, rows: model.score(rows),
    "predict_proba": lambda model, rows: digest(model.predict_proba(rows)),
    "summary": lambda model, rows: model.summary(),
    "copy": lambda model, rows: learnt(copy.copy(model)),
    "lower_bounds_": lambda model, rows: getattr(model, "lower_bounds_", None),
    "monitor_": lambda model, rows: repr(getattr(model, "monitor_", None)),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("name", ["GaussianMixture-diag", "GaussianHMM-full"])
def test_a_fit_may_end_at_any_line_of_a_reader(name, reader):
    case, read = CASES[name], READERS[reader]
    data = case.data()[:100]
    old, new = case.poor_model(n_iter=1).fit(data), case.true_model().fit(data[:90])
    new.set_params(**old.get_params())
    answers, lines = [read(model, data) for model in (old, new)], []
    traced(lambda: read(old, data), lambda: lines.append(0))
    for last in range(0, len(lines), 1 + len(lines) // 100):
        model, remaining = old._view(dict(vars(old))), iter(range(last))

        def publish(model=model, remaining=remaining):
            if next(remaining, None) is None:
                object.__setattr__(model, "__dict__", vars(new))

        assert traced(lambda: read(model, data), publish) in answers  # noqa: B023


def test_a_reading_thread_sees_whole_models():
    model = fastem.GaussianMixture(2, init_params="kmeans", max_iter=2, random_state=0)
    wanted = [copy.copy(model).fit(data).score_samples(X) for data in (X, 2 * X)]
    model.fit(X)
    writer = threading.Thread(target=lambda: [model.fit(data) for data in (2 * X, X) * 2])
    writer.start()
    found = [model.score_samples(X)]
    while writer.is_alive():
        found.append(model.score_samples(X))
    writer.join()
    assert all(any(np.array_equal(own, whole) for whole in wanted) for own in found)
    assert_array_equal(model.score_samples(X), wanted[0])
