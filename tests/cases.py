"""The table of models that the conformance suite runs. A new model needs one more entry."""

import copy
import functools
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import reference
from user_emission import Exponential, InverseGaussian

import fastem
from fastem import HMM, GaussianMixture, Mixture, emissions

K = 3
LENGTH = 50  # of each sequence
WEIGHTS = np.array([0.2, 0.5, 0.3])
TRANSMAT = np.array([[0.9, 0.07, 0.03], [0.05, 0.85, 0.1], [0.15, 0.05, 0.8]])
# From an estimator's attribute to the parameter of its emission that it holds.
HOLDS = {"means_": "means", "covariances_": "covariances", "covars_": "covariances"}
HOLDS |= {"weights_": "weights", "emissionprob_": "probabilities", "lambdas_": "rates"}


@dataclass(eq=False)
class Case:
    """An unfitted estimator, and the emission that its data come from.

    `attributes` hold the emission. `units` is a shift and a scale that the family can follow.
    `outside` has values that a family without units refuses.
    """

    estimator: Any
    truth: emissions.Emission
    attributes: str = "emission_"
    units: tuple | None = None
    takes_gaps: bool = True
    outside: tuple = (-1, 0.5)

    is_bayesian = False

    @property
    def is_sequential(self):
        return hasattr(self.estimator, "decode")

    def new(self, n_iter=None, **settings):
        """A copy of the estimator. With `n_iter`, its fit runs just so many iterations."""
        if n_iter is not None:
            settings |= {"n_iter" if self.is_sequential else "max_iter": n_iter, "tol": 0}
        return copy.deepcopy(self.estimator).set_params(random_state=0, **settings)

    def true_model(self, **settings):
        return self._holding(self.truth, WEIGHTS, TRANSMAT, settings)

    def poor_model(self, **settings):
        """A model whose components lie half way to their average, and whose fit starts there."""
        arrays = {name: a for name, a in self.truth.arrays().items() if len(a) == K}
        poor = self.truth.with_arrays({name: (a + a.mean(0)) / 2 for name, a in arrays.items()})
        return self._holding(poor, np.full(K, 1 / K), np.full((K, K), 1 / K), settings)

    def _holding(self, emission, weights, transmat, settings):
        if self.is_sequential:
            model = self.new(init_params="", **settings)
            model.startprob_, model.transmat_ = weights.copy(), transmat.copy()
        else:
            model = self.new(warm_start=True, **settings)
            model.weights_ = weights.copy()
        for name in self.attributes.split():
            value = emission if name == "emission_" else emission.arrays()[HOLDS[name]]
            setattr(model, name, copy.deepcopy(value))
        return model

    @functools.cache  # noqa: B019 - the cases last as long as the run
    def data(self, n=600, seed=0):
        """Read-only rows, so that any write to them is an error."""
        rng = np.random.default_rng(seed)
        hidden = rng.choice(K, (n // LENGTH, LENGTH), p=WEIGHTS)
        for t in range(1, LENGTH if self.is_sequential else 0):
            hidden[:, t] = reference.choose(TRANSMAT[hidden[:, t - 1]], rng)
        X = reference.draw(self.truth, hidden.ravel(), rng)
        X.flags.writeable = False
        return X

    def arguments(self, X):
        """What to pass to a method for these rows."""
        return (X, [LENGTH] * (len(X) // LENGTH)) if self.is_sequential else (X,)

    def parameters(self, model):
        """The arrays that data of this size can determine, by name."""
        found = {}
        for name in [*self.attributes.split(), "transmat_" if self.is_sequential else "weights_"]:
            value = getattr(model, name)
            found |= value.arrays() if name == "emission_" else {name: value}
        return {name: np.asarray(value) for name, value in found.items()}

    def settable(self, model):
        """The arrays that a user may set by hand, by name."""
        return self.parameters(model)

    def error(self, model):
        """The largest error in a parameter, relative to its size, under the best numbering."""
        true, found = self.parameters(self.true_model()), self.parameters(model)
        if isinstance(self.truth, emissions.MixtureOf):  # each mixture has a numbering of its own
            inner = np.arange(K)[:, None], found["means_"][..., 0].argsort()
            found |= {name: found[name][inner] for name in self.attributes.split()}

        def error_in(name, order):
            value = found[name][order] if len(found[name]) == K else found[name]
            value = value[:, order] if name == "transmat_" else value
            return np.linalg.norm(value.ravel() - true[name].ravel()) / np.linalg.norm(true[name])

        orders = map(list, itertools.permutations(range(K)))
        return min(max(error_in(name, order) for name in true) for order in orders)


class BayesianCase(Case):
    """A variational estimator, which holds parameters as a posterior that is worth many rows."""

    is_bayesian = True

    def _holding(self, emission, weights, transmat, settings):
        rows = np.full(K, 1000.0)
        if not self.is_sequential:
            model = self.new(warm_start=True, **settings)
            concentration = 1000 * weights
            if model.weight_concentration_prior_type == "dirichlet_process":
                concentration = concentration, 1001 - concentration.cumsum()
            model.weight_concentration_prior_, model.weight_concentration_ = 1.0, concentration
            is_diagonal = model.covariance_type == "diag"
            model.mean_prior_, model.mean_precision_prior_ = np.zeros(2), 0.1
            model.covariance_prior_ = np.ones(2) if is_diagonal else np.eye(2)
            model.degrees_of_freedom_prior_ = 2.0
            model.means_, model.covariances_ = emission.means.copy(), emission.covariances.copy()
            model.mean_precision_, model.degrees_of_freedom_ = rows, rows
            return model
        model = self.new(init_params="", **settings)
        tables = {"startprob": weights, "transmat": transmat}
        if isinstance(emission, emissions.Categorical):
            tables["emissionprob"] = emission.probabilities
        else:
            model.means_prior_, model.means_posterior_ = np.zeros((K, 2)), emission.means.copy()
            model.beta_prior_, model.beta_posterior_ = np.full(K, 0.1), rows
            model.dof_prior_, model.dof_posterior_ = np.full(K, 2.0), rows
            model.scale_prior_ = np.tile(np.eye(2), (K, 1, 1))
            model.scale_posterior_ = 1000 * emission.covariances
        for stem, table in tables.items():
            setattr(model, f"{stem}_prior_", np.ones(table.shape))
            setattr(model, f"{stem}_posterior_", 1000 * table)
        return model

    def settable(self, model):
        held = {name: np.asarray(v) for name, v in vars(model).items() if name.endswith("_")}
        return {name: value for name, value in held.items() if value.ndim}


MEANS = np.array([[-4.0, 0], [0, 3], [4, -1]])
SCATTER = np.array([[[1, 0.5], [0.5, 1]], [[2, -0.4], [-0.4, 0.6]], [[0.7, 0], [0, 1.5]]])
RATES = np.array([[1.0, 12], [8, 2], [18, 15]])
SHARES = np.array([[0.7, 0.1, 0.1, 0.1], [0.05, 0.75, 0.15, 0.05], [0.05, 0.05, 0.3, 0.6]])
AFFINE, SCALE = ([1e3, -2e-3], [50, 1e-5]), (0, [50, 1e-5])
ONE_SCALE = [0.1, -2e-3], 1e-5


def gaussian(form, family=emissions.Gaussian, **more):
    covariances = reference.constrained(SCATTER, np.ones(K), form)
    return family(covariance_type=form, means=MEANS, covariances=covariances, **more)


def mixture_of(blank, truth, **options):
    return Case(Mixture(blank, K), truth, **options)


PAIRS = emissions.Gaussian(
    "diag",
    means=np.repeat(2 * MEANS, 2, axis=0) + np.tile([[-1.5, -1.5], [1.5, 1.5]], (K, 1)),
    covariances=np.linspace(0.6, 1.5, 4 * K).reshape(-1, 2),
)
WAITS = Exponential(rates=np.array([[1, 1, 20, 20], [20, 1, 1, 1], [1, 20, 20, 1.0]]))
SIDES = np.array([[0.0, 0, 1, 1], [1, 0, 0, 0], [0, 1, 1, 0]])  # two columns tell any two apart
SPREADS = np.linspace(1, 2, 4 * K).reshape(K, 4)
SCALES = 0, [50, 1, 3, 1e-5]
TURNS = [2 * np.pi, -1, 3, 2], 1  # the first column, which numbers the components, by a whole one

CASES = {
    **{
        f"GaussianMixture-{form}": Case(
            GaussianMixture(K, covariance_type=form),
            gaussian(form),
            "means_ covariances_",
            ONE_SCALE if form == "spherical" else AFFINE,
        )
        for form in reference.COVARIANCE_TYPES
    },
    "Mixture-Gaussian": mixture_of(emissions.Gaussian(), gaussian("full"), units=AFFINE),
    "Mixture-StudentT": mixture_of(
        emissions.StudentT(),
        gaussian("full", emissions.StudentT, dofs=np.array([3.0, 4, 3])),
        units=AFFINE,
    ),
    "Mixture-FactorAnalyser": mixture_of(
        emissions.FactorAnalyser(),
        emissions.FactorAnalyser(
            means=np.hstack([MEANS, -MEANS]),
            loadings=np.array([[1.0, 1, 1, 0.6], [1.2, 0.8, -0.5, 1], [0.7, 1, 1.1, 1]])[..., None],
            noise_variances=np.linspace(0.4, 1, 4 * K).reshape(K, 4),
        ),
        units=([1e3, 0, 5, -2e-3], [50, 1, 1, 1e-5]),
    ),
    "Mixture-Poisson": mixture_of(emissions.Poisson(), emissions.Poisson(rates=RATES)),
    "Mixture-Bernoulli": mixture_of(
        emissions.Bernoulli(), emissions.Bernoulli(probabilities=np.tile(SHARES, 3) * 1.25)
    ),
    "Mixture-Categorical": mixture_of(
        emissions.Categorical(),
        emissions.Categorical(probabilities=np.repeat(SHARES[:, None], 5, axis=1)),
    ),
    "Mixture-Multinomial": mixture_of(
        emissions.Multinomial(), emissions.Multinomial(10, probabilities=SHARES)
    ),
    "Mixture-Gamma": mixture_of(
        emissions.Gamma(), emissions.Gamma(shapes=RATES + 2, rates=RATES[::-1] / 4), units=SCALE
    ),
    "Mixture-NegativeBinomial": mixture_of(
        emissions.NegativeBinomial(),
        emissions.NegativeBinomial(means=3 + 30 * SIDES, sizes=2 * SPREADS),
    ),
    "Mixture-Binomial": mixture_of(
        emissions.Binomial([8, 12, 20, 8]),
        emissions.Binomial([8, 12, 20, 8], probabilities=SPREADS / 8 + SIDES / 2),
    ),
    "Mixture-LogNormal": mixture_of(
        emissions.LogNormal(),
        emissions.LogNormal(log_means=2 * SIDES, log_deviations=SPREADS / 3),
        units=SCALES,
    ),
    "Mixture-Weibull": mixture_of(
        emissions.Weibull(), emissions.Weibull(shapes=SPREADS, scales=1 + 9 * SIDES), units=SCALES
    ),
    "Mixture-Beta": mixture_of(
        emissions.Beta(),
        emissions.Beta(alphas=SPREADS + 5 * SIDES, betas=6 - 5 * SIDES),
        outside=(0, 1),
    ),
    "Mixture-VonMises": mixture_of(
        emissions.VonMises(),
        emissions.VonMises(angles=2 * SIDES - 0.5, concentrations=3 * SPREADS),
        units=TURNS,
    ),
    "Mixture-VonMisesFisher": mixture_of(
        emissions.VonMisesFisher(),
        emissions.VonMisesFisher(directions=SIDES - 0.5, concentrations=np.array([8.0, 20, 12])),
        outside=(),
    ),
    "Mixture-ZeroInflated": mixture_of(
        emissions.ZeroInflated(emissions.Poisson()),
        emissions.ZeroInflated(
            emissions.Poisson(rates=2 + 10 * SIDES), zero_probabilities=SPREADS / 6
        ),
    ),
    "Mixture-user-compiled": mixture_of(
        InverseGaussian(), InverseGaussian(means=1 + 5 * SIDES, shapes=9 * SPREADS), units=SCALES
    ),
    "Mixture-Product": mixture_of(
        emissions.Product([(emissions.Gaussian(), [3, 0]), (emissions.Poisson(), [1, 2])]),
        emissions.Product([(gaussian("full"), [3, 0]), (emissions.Poisson(rates=RATES), [1, 2])]),
        units=([1e3, 0, 0, -2e-3], [50, 1, 1, 1e-5]),
    ),
    "Mixture-user": mixture_of(Exponential(), WAITS, units=SCALES, takes_gaps=False),
    "GaussianHMM-diag": Case(fastem.GaussianHMM(K), gaussian("diag"), "means_ covars_", AFFINE),
    "GaussianHMM-full": Case(
        fastem.GaussianHMM(K, "full"), gaussian("full"), "means_ covars_", AFFINE
    ),
    "GMMHMM": Case(
        fastem.GMMHMM(K, n_mix=2),
        emissions.MixtureOf(PAIRS, 2, weights=np.array([[0.3, 0.7], [0.5, 0.5], [0.6, 0.4]])),
        "weights_ means_ covars_",
        AFFINE,
    ),
    "CategoricalHMM": Case(
        fastem.CategoricalHMM(K), emissions.Categorical(probabilities=SHARES), "emissionprob_"
    ),
    "MultinomialHMM": Case(
        fastem.MultinomialHMM(K, 10),
        emissions.Multinomial(10, probabilities=SHARES),
        "emissionprob_",
    ),
    "PoissonHMM": Case(fastem.PoissonHMM(K), emissions.Poisson(rates=RATES), "lambdas_"),
    "HMM-Autoregressive": Case(
        HMM(emissions.Autoregressive(), K),
        gaussian("full", emissions.Autoregressive, coefficients=0.3 * SCATTER[::-1]),
        units=AFFINE,
    ),
    "HMM-WrappedCauchy": Case(
        HMM(emissions.WrappedCauchy(), K),
        emissions.WrappedCauchy(angles=2 * SIDES - 0.5, concentrations=0.4 * SPREADS),
        units=TURNS,
    ),
    "HMM-ZeroInflated": Case(
        HMM(emissions.ZeroInflated(emissions.Gamma()), K),
        emissions.ZeroInflated(
            emissions.Gamma(shapes=2 * SPREADS, rates=5 - 4 * SIDES), zero_probabilities=SPREADS / 6
        ),
        units=SCALES,
    ),
    "BayesianGaussianMixture-full": BayesianCase(
        fastem.BayesianGaussianMixture(K), gaussian("full"), "means_ covariances_", AFFINE
    ),
    "BayesianGaussianMixture-diag": BayesianCase(
        fastem.BayesianGaussianMixture(
            K, covariance_type="diag", weight_concentration_prior_type="dirichlet_distribution"
        ),
        gaussian("diag"),
        "means_ covariances_",
        AFFINE,
    ),
    "VariationalGaussianHMM": BayesianCase(
        fastem.VariationalGaussianHMM(K), gaussian("full"), "means_ covars_", AFFINE
    ),
    "VariationalCategoricalHMM": BayesianCase(
        fastem.VariationalCategoricalHMM(K),
        emissions.Categorical(probabilities=SHARES),
        "emissionprob_",
    ),
    "HMM-user": Case(HMM(Exponential(), K), WAITS, units=SCALES, takes_gaps=False),
}
