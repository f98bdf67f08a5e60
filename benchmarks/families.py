"""Regressions and families, on one thread. C2-R needs depmixS4, and C6 flexmix."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from fastem import HMM, Mixture
from fastem.emissions import Bernoulli, Gamma, Poisson, Product, Regression, VonMises

from .covariates import TARGETS, against_numpy, worst_default_fit
from .harness import Row, best_time, our_iteration
from .rivals import depmix, direct_hmm, numpy_hmm

# Prints the CPU time of an iteration, of a whole fit, and that fit's log-likelihood.
FLEXMIX = """
suppressMessages(library(flexmix))
data <- read.csv(commandArgs(TRUE)[1], header = FALSE)
fit <- function(...) {
  set.seed(0)
  model <- FLXMRglm(family = "poisson")
  time <- system.time(found <- flexmix(V1 ~ ., data, k = 3, model = model, control = list(...)))
  c(time[["user.self"]], found@logLik)
}
short <- fit(iter.max = 2, tolerance = 0)
cat((fit(iter.max = 7, tolerance = 0)[1] - short[1]) / 5, format(fit(verbose = 0), digits = 12))
"""


def glm_hmm(name):
    rng = np.random.default_rng(0)
    Z, betas = rng.normal(size=(50_000, 2)), rng.normal(0, 1.5, (3, 3))
    choices = Regression(Bernoulli(), intercepts=betas[:, :1], coefficients=betas[:, None, 1:])
    chain = np.full(3, 1 / 3), 0.94 * np.eye(3) + 0.02
    truth = HMM.from_parameters(*chain, choices, accelerate=False, n_threads=1)
    X = truth.sample(covariates=Z, random_state=0)[0].astype(float)
    arguments = X[:, 0], np.column_stack([np.ones(len(Z)), Z]), *chain, betas
    work = "an iteration, Bernoulli GLM-HMM, 50,000 frames, K 3, 2 covariates"
    (row,) = against_numpy(
        name, work, truth, X, Z, lambda: numpy_hmm.bernoulli_regressions(*arguments)
    )
    if name == "C2-R":
        theirs = depmix.iteration_time(X, Z, 3, "x ~ {}, family = binomial()")
        row = row._replace(work=f"{work} (depmixS4)", peer=theirs)
    yield row


def steps_and_angles(name):
    steps = Gamma(shapes=[[1.2], [2.5]], rates=[[6], [1.5]])
    turns = VonMises(angles=[[3], [0]], concentrations=[[0.7], [3]])
    track = Product([(steps, 0), (turns, 1)])
    X = HMM.from_parameters([0.5, 0.5], [[0.9, 0.1], [0.15, 0.85]], track).sample(10_000, 0)[0]
    # As for moveHMM, the start is the user's guess: each state's shape, rate, angle and kappa.
    guess, found = np.array([[1, 4, 3, 1], [2, 1, 0, 2]]), []
    theirs = best_time(lambda: found.append(direct_hmm.fit_track(*X.T, guess)))
    model = HMM(Product([(Gamma(), 0), (VonMises(), 1)]), 2, startprob_prior=1)
    work = "default fit, steps and angles, 10,000 frames, K 2 (SciPy's BFGS)"
    yield Row(name, work, "float64", worst_default_fit(model, found[0], X), theirs, **TARGETS)


def poisson_regressions(name):
    rng = np.random.default_rng(0)
    Z, slopes = rng.normal(size=(50_000, 4)), rng.normal(0, 0.3, (3, 1, 4))
    counts = Regression(Poisson(), intercepts=[[0.5], [1.5], [2.5]], coefficients=slopes)
    truth = Mixture.from_parameters([0.3, 0.3, 0.4], counts, tol=0, accelerate=False, n_threads=1)
    X = truth.sample(covariates=Z, random_state=0)[0].astype(float)
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(table := Path(folder, "counts.csv"), np.hstack([X, Z]), "%.17g", ",")
        (script := Path(folder, "fit.R")).write_text(FLEXMIX)
        printed = subprocess.check_output(["Rscript", script, table])
    iteration, whole, likelihood = map(float, printed.split())
    ours = our_iteration(lambda n: truth.set_params(max_iter=n).fit(X, covariates=Z))
    work = "Poisson regressions, 50,000 rows, 4 regressors, K 3 (flexmix)"
    yield Row(name, f"an iteration, {work}", "float64", ours, iteration, **TARGETS)
    ours = worst_default_fit(Mixture(Regression(Poisson()), 3), likelihood, X, covariates=Z)
    yield Row(name, f"default fit, {work}", "float64", ours, whole, **TARGETS)


ROWS = {"C2": glm_hmm, "C2-R": glm_hmm, "C5": steps_and_angles, "C6": poisson_regressions}
ON_REQUEST = ("C2-R", "C6")


def run(name):
    with threadpool_limits(1):
        yield from ROWS[name](name)
