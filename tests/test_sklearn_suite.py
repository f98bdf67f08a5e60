"""scikit-learn's own installed tests of its mixtures, run with the classes swapped."""

import functools
import re
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.mixture.tests import test_bayesian_mixture as bayesian_suite
from sklearn.mixture.tests import test_gaussian_mixture as suite

import fastem

EXCLUDED = {  # a pattern for the test's name, and why
    "suffstat": "tests private functions, not the class",
    "log_det_cholesky": "tests a private function, not the class",
    "log_probabilities": "tests a private function, not the class",
    "precisions_init$": "calls the private _set_parameters and _initialize",
    "does_not_estimate_gaussian_parameters": "mocks a private function",
    "log_(dirichlet|wishart)_norm": "tests a private function, not the class",
    "compare_covar_type": "calls the private _check_parameters and _initialize_parameters",
    "(mean|precisions)_prior_initialisation": "pins default priors that inflate tight clusters",
    "array_api": "needs scikit-learn's array API dispatch",
}
# This one needs a fit that is still far from its optimum after five iterations.
WITH_THEIR_DEFAULTS = {"test_warm_start": {"init_params": "kmeans", "accelerate": False}}

# That suite does not treat warnings as errors, and some of its data are degenerate.
pytestmark = pytest.mark.filterwarnings("ignore::fastem.exceptions.FitWarning")


class GaussianMixture(fastem.GaussianMixture):
    def _n_parameters(self):
        return self.n_parameters_


@pytest.fixture(autouse=True)
def swapped(monkeypatch, request):
    defaults = WITH_THEIR_DEFAULTS.get(request.node.originalname, {})
    monkeypatch.setattr(suite, "GaussianMixture", functools.partial(GaussianMixture, **defaults))
    # Errors and warnings must be of the same kinds, but are in our own words.
    any_wording = SimpleNamespace(
        raises=lambda kind, match=None: pytest.raises(kind),
        warns=lambda kind, match=None: pytest.warns(kind),
    )
    monkeypatch.setattr(bayesian_suite, "BayesianGaussianMixture", fastem.BayesianGaussianMixture)
    for module in (suite, bayesian_suite):
        monkeypatch.setattr(module, "pytest", any_wording)


@pytest.fixture
def global_dtype():
    return np.float64


@pytest.fixture(params=[0, 42])
def global_random_seed(request):
    return request.param


globals().update(
    (name, test)
    for name, test in (vars(suite) | vars(bayesian_suite)).items()
    if name.startswith("test_") and not re.search("|".join(EXCLUDED), name)
)
