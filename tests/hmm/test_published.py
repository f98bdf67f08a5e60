"""Fits to real data whose answers are published, or were computed with other software."""

import numpy as np
import pytest
from hmm.builders import gaussian_hmm, steps, sticky, with_attributes
from numpy.testing import assert_allclose, assert_array_equal
from shared_data import load_columns, shared_path

import fastem
from fastem.emissions import Bernoulli, Gaussian, Product

SPEED_SERIES = [168, 134, 137]


def assert_digits(found, printed, decimals):
    assert_allclose(found, printed, rtol=0, atol=0.5001 * 10.0**-decimals)


class TestEarthquakes:
    """Zucchini and MacDonald (2009), Hidden Markov Models for Time Series, Tables 4.1 and 4.2."""

    @pytest.fixture
    def X(self):
        return load_columns("earthquakes/earthquakes.csv", "count")

    @staticmethod
    def start(rates, leave=0.1, **settings):
        K = len(rates)
        return with_attributes(
            fastem.PoissonHMM(K, init_params="", **settings),
            startprob_=np.full(K, 1 / K),
            transmat_=sticky(K, 1 - leave * (K - 1)),
            lambdas_=np.c_[rates],
        )

    @pytest.mark.parametrize(
        ("rates", "table"),
        [
            ([10, 30], [413.27542, 343.76023, 343.13618]),
            ([10, 20, 30], [342.90781, 332.12143, 330.63689]),
        ],
    )
    def test_the_first_steps(self, X, rates, table):
        assert_digits(-self.start(rates, **steps(3)).fit(X).history_, table, 5)

    @pytest.mark.parametrize("settings", [{}, steps(300)], ids=["accelerated", "textbook"])
    def test_two_states(self, X, settings):
        model = self.start([10, 30], **settings).fit(X)
        assert_digits(-model.score(X), 341.87870, 5)
        assert_digits(model.lambdas_.ravel(), [15.421, 26.018], 3)
        assert_digits(
            model.transmat_, [[0.928374, 0.071626], [0.119034, 0.880966]], 6 if settings else 4
        )
        assert_digits(model.startprob_, [1, 0], 6)

    @pytest.mark.parametrize("settings", [{}, steps(300)], ids=["accelerated", "textbook"])
    def test_three_states(self, X, settings):
        model = self.start([10, 20, 30], **settings).fit(X)
        assert_digits(-model.score(X), 328.52748, 5)
        assert_digits(model.lambdas_.ravel(), [13.134, 19.713, 29.710], 3)
        table = [[0.9393, 0.0321, 0.0286], [0.0404, 0.9064, 0.0532], [0, 0.1903, 0.8097]]
        assert_digits(model.transmat_, table, 4)

    def test_four_states(self, X):
        assert_digits(-self.start([10, 15, 20, 30], 0.05).fit(X).score(X), 326.46350, 5)

    @pytest.mark.parametrize("seed", range(10))
    @pytest.mark.parametrize(("K", "optimum"), [(2, 341.87870), (3, 328.52748)])
    def test_the_default_fit(self, X, K, optimum, seed):
        model = fastem.PoissonHMM(K, startprob_prior=1, random_state=seed)
        assert_digits(-model.fit(X).score(X), optimum, 5)

    def test_stationary_fits(self, X):
        models = [fastem.PoissonHMM(K, stationary=True, random_state=0).fit(X) for K in (1, 2, 3)]
        models.append(self.start([10, 15, 20, 30], 0.05, stationary=True).fit(X))
        found = [-model.score(X) for model in models]
        assert_digits(found[:3], [391.91893, 342.31827, 329.46028], 5)
        assert_digits(found[3], 327.8316, 4)
        for model in models:
            assert_allclose(model.startprob_ @ model.transmat_, model.startprob_, atol=1e-10)
            assert model.n_parameters_ == model.n_components**2
        assert min(models, key=lambda model: model.aic(X)).n_components == 3
        assert min(models, key=lambda model: model.bic(X)).n_components == 3

    def test_restarts_find_the_stationary_fit_of_four_states(self, X):
        model = fastem.PoissonHMM(4, stationary=True, n_init=5, random_state=0).fit(X)
        assert_digits(-model.score(X), 327.8316, 4)


class TestSpeed:
    """The vignette and tests of depmixS4 (Visser and Speekenbrink); more digits from hmmlearn."""

    @pytest.fixture
    def X(self):
        return load_columns("speed/speed.csv", "rt")

    def test_one_sequence(self, X):
        model = fastem.GaussianHMM(2, startprob_prior=1, random_state=0).fit(X)
        assert_digits(model.score(X), -88.730584, 6)
        assert_digits([model.aic(X), model.bic(X)], [191.5, 220.1], 1)
        assert_digits(model.means_.ravel(), [5.510, 6.385], 3)
        assert_digits(np.sqrt(model.covars_.ravel()), [0.192, 0.244], 3)
        assert_digits(np.diag(model.transmat_), [0.884, 0.916], 3)

    def test_one_state(self, X):
        assert_digits(fastem.GaussianHMM().fit(X).score(X), -305.33, 2)

    def test_three_sequences(self, X):
        model = gaussian_hmm([0.5, 0.5], sticky(2, 0.9), [5.5, 6.4], [[0.05], [0.05]])
        assert_digits(model.fit(X, SPEED_SERIES).score(X, SPEED_SERIES), -84.341714, 6)

    def test_times_and_accuracy_together(self, X):
        X = np.hstack([X, load_columns("speed/speed.csv", "corr", dtype=str) == "cor"])
        times = Gaussian("diag", means=[[5.52], [6.39]], covariances=[[0.202**2], [0.24**2]])
        emission = Product([(times, 0), (Bernoulli(probabilities=[[0.528], [0.902]]), 1)])
        model = fastem.HMM.from_parameters([0, 1], [[0.899, 0.101], [0.084, 0.916]], emission)
        assert_digits(model.score(X, SPEED_SERIES), -296.115107102, 9)


@pytest.mark.parametrize("init_params", ["", "stmc"])
def test_geyser(init_params):
    """The waiting times of Azzalini and Bowman (1990); the fit is hmmlearn 0.3.3's."""
    X = load_columns("faithful/geyser.csv", "waiting")
    model = gaussian_hmm([0.5, 0.5], sticky(2, 0.5), [55, 80], [[36], [36]], random_state=0)
    model.set_params(init_params=init_params, startprob_prior=1).fit(X)
    assert_digits(model.score(X), -1092.39947, 5)
    assert_digits(model.means_.ravel(), [59.1488, 82.4759], 4)
    assert_digits(np.sqrt(model.covars_.ravel()), [9.1809, 6.2145], 4)
    assert_digits(model.transmat_, [[0, 1], [0.77546, 0.22454]], 5)


class TestLambdaPhage:
    """The genome NC_001416.1 (Sanger and others, 1982); the fit is hmmlearn 0.3.3's."""

    OPTIMUM = -66678.07128

    @pytest.fixture
    def X(self):
        lines = shared_path("lambda_phage/lambda_phage.fasta").read_text().splitlines()
        return np.array(["ACGT".index(base) for base in "".join(lines[1:])])

    def test_one_state(self, X):
        assert_digits(fastem.CategoricalHMM().fit(X).score(X), -67191.38279, 5)

    def test_two_states(self, X):
        model = with_attributes(
            fastem.CategoricalHMM(2, init_params="", tol=1e-7, accelerate=False),
            startprob_=[0.5, 0.5],
            transmat_=sticky(2, 0.999),
            emissionprob_=[[0.3, 0.2, 0.2, 0.3], [0.2, 0.3, 0.3, 0.2]],
        ).fit(X)
        assert model.n_iter_ == 16
        assert_digits([model.history_[0], model.score(X)], [-66925.27763, self.OPTIMUM], 5)
        assert_digits(np.diag(model.transmat_), [0.9997742, 0.9998844], 7)
        table = [[0.269698, 0.208458, 0.198389, 0.323454], [0.246369, 0.247544, 0.298269, 0.207819]]
        assert_digits(model.emissionprob_, table, 6)
        best, path = model.decode(X)
        assert_digits(best, -66700.21625, 5)
        assert path[0] == 0
        changes = np.flatnonzero(np.diff(path)) + 1
        assert_array_equal(changes, [176, 22499, 31224, 33186, 38365, 46493])

    @pytest.mark.parametrize("seed", range(10))
    def test_the_default_fit(self, X, seed):
        model = fastem.CategoricalHMM(2, startprob_prior=1, random_state=seed).fit(X)
        assert_digits(model.score(X), self.OPTIMUM, 2)
