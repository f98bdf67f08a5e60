"""The step of dynamax's `fit_em`, which would itself compile it anew on every call."""

import math
from functools import partial

import jax
import numpy as np

from fastem._core import thread_count

# Sequences dealt out to a device per core run up to 2.5 times as fast. Set before any use of JAX.
jax.config.update("jax_num_cpu_devices", thread_count())

from dynamax import hidden_markov_model as models  # noqa: E402

# Its spherical model has a gradient search for an M-step.
FORMS = {
    "diag": (models.DiagonalGaussianHMM, "emission_scale_diags", "mean_concentration"),
    "full": (models.GaussianHMM, "emission_covariances", "concentration"),
    "tied": (models.SharedCovarianceGaussianHMM, "emission_covariance", "concentration"),
}


def fitter(sequences, start, form):
    jax.config.update("jax_enable_x64", sequences.dtype == np.float64)
    kind, spread, prior = FORMS[form]
    model = kind(*start["means_"].shape, **{f"emission_prior_{prior}": 1e-9})
    given = {
        "initial_probs": start["startprob_"],
        "transition_matrix": start["transmat_"],
        "emission_means": start["means_"],
        spread: np.sqrt(start["covars_"]) if form == "diag" else start["covars_"],
    }
    first, properties = model.initialize(**jax.tree.map(jax.numpy.asarray, given))
    # With covariance matrices, JAX can deadlock on several devices.
    n_devices = math.gcd(len(sequences), thread_count()) if form == "diag" else 1
    cores = jax.sharding.Mesh(jax.devices()[:n_devices], "core")
    sequences = jax.device_put(sequences, jax.NamedSharding(cores, jax.P("core")))

    @jax.jit
    def step(parameters, sequences):
        statistics, scores = jax.vmap(partial(model.e_step, parameters))(sequences)
        state = model.initialize_m_step_state(parameters, properties)
        return model.m_step(parameters, properties, statistics, state)[0], scores.sum()

    def fit(n_iter):
        parameters = first
        for _ in range(n_iter):
            parameters, _ = jax.block_until_ready(step(parameters, sequences))
        return np.asarray(parameters.emissions.means)

    return fit
