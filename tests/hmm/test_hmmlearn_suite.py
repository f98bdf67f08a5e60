"""hmmlearn's own installed tests, run on fastem's classes.

Left out as whole files: `test_base`, `test_utils` and `test_kl_divergence`,
which test private helpers and subclassing through private methods; and `test_gmm_hmm`, which
hmmlearn itself expects to fail. `implementation` has no effect here, so only "log" is run.
"""

import functools
import importlib

import hmmlearn.hmm
import hmmlearn.vhmm
import numpy as np
import pytest

import fastem

MODULES = [
    "test_categorical_hmm",
    "test_gaussian_hmm",
    "test_gmm_hmm_multisequence",
    "test_gmm_hmm_new",
    "test_multinomial_hmm",
    "test_poisson_hmm",
    "test_variational_categorical",
    "test_variational_gaussian",
]
EXCLUDED = {
    "test__check_and_set_": "private interface",
    "test_covar_is_writeable": "private interface",
    "test_fit_too_little_data": "private interface: pins what `_init` logs",
    "test_fit_with_init": "pins a default: a start so poor that EM must improve on it",
    "test_fit_with_priors": "pins a default: a start so poor that EM must improve on it",
    "test_chunked[full]": "pins a default: one start for six Gaussians on three clusters",
    "GMMHMMWithSphericalCovars::test_score_samples_and_decode": "pins the random stream",
    "test_fit_mcgrory_titterington1d": "pins a default: a prior scale of 0.001, in any units",
    "test_fit_and_compare_with_em": "pins the random stream: which state is left unused",
    "VariationalCategorical::test_n_features": "pins a limit: here a negative code is a symbol",
    "test_init_incorrect_priors": "pins a fault: a table may not have symbols that the data lack",
}

# Many of these fits are short or degenerate on purpose, and fastem says so.
pytestmark = pytest.mark.filterwarnings("ignore::fastem.exceptions.FitWarning")


class PrivateNames:
    """What the tests use on the way to checking something public."""

    def _check(self):
        self.sample(random_state=0)

    def _init(self, X, lengths):
        n_iter = self.n_iter
        self.set_params(n_iter=0).fit(X, lengths).set_params(n_iter=n_iter)


SWAPPED = {
    name: type(name, (PrivateNames, getattr(fastem, name)), {})
    for name in (
        "CategoricalHMM",
        "GaussianHMM",
        "GMMHMM",
        "MultinomialHMM",
        "PoissonHMM",
        "VariationalCategoricalHMM",
        "VariationalGaussianHMM",
    )
} | {"ConvergenceMonitor": fastem.hmm.ConvergenceMonitor}

with np.errstate():  # importing them changes NumPy's handling of errors
    modules = [importlib.import_module(f"hmmlearn.tests.{name}") for name in MODULES]


def assert_bound_never_falls(model, X, lengths, n_iter):
    """For the variational tests, in place of a likelihood that rises: only the bound has to."""
    model.n_iter, model.init_params = 1, ""
    bounds = [model.fit(X, lengths).elbo(X, lengths) for _ in range(n_iter)]
    assert np.diff(bounds).min() > -1e-9


@pytest.fixture(autouse=True)
def swap(monkeypatch, request):
    for part, reason in EXCLUDED.items():
        if part in request.node.nodeid:
            pytest.skip(f"{part}: {reason}")
    for module in (hmmlearn.hmm, hmmlearn.vhmm, *modules):
        for name in SWAPPED.keys() & vars(module):
            monkeypatch.setattr(module, name, SWAPPED[name])
        if "variational" in module.__name__:
            monkeypatch.setattr(
                module, "assert_log_likelihood_increasing", assert_bound_never_falls
            )
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(0)  # noqa: NPY002
    yield
    np.random.set_state(state)  # noqa: NPY002


def adopted(test):
    """The test for one implementation, and with no expectation of failure."""

    @functools.wraps(test)
    def run(*arguments, **options):
        test(*arguments, **options)

    one = pytest.mark.parametrize("implementation", ["log"]).mark
    marks = [mark for mark in getattr(test, "pytestmark", []) if mark.name == "parametrize"]
    run.pytestmark = [one if mark.args[0] == "implementation" else mark for mark in marks]
    return run


for module in modules:
    for name, item in vars(module).items():
        if name.startswith("test_"):
            globals()[name] = adopted(item)
        elif name.startswith("Test"):
            members = {n: getattr(item, n) for n in dir(item) if n.startswith("test_")}
            tests = {n: adopted(member) for n, member in members.items() if callable(member)}
            globals()[name] = type(name, (item,), tests)
