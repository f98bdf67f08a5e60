"""torchgmm's steps, without its estimator, which takes no whole start, or Lightning's trainer."""

import contextlib

import numpy as np
import torch
from torchgmm.bayes.gmm.lightning_module import GaussianMixtureLightningModule
from torchgmm.bayes.gmm.model import GaussianMixtureModel, GaussianMixtureModelConfig

from fastem._core import thread_count

from ..harness import check_agreement

FORMS = ("diag", "full", "tied", "spherical")
BATCH_BYTES = 2**21

torch.set_num_threads(thread_count())


def fitter(X, start):
    """Prefer batches that stay in cache, its fastest setting, where they do not spoil the fit.

    It centres each on the means so far, so its covariances are then not quite EM's, or even NaN.
    """
    whole, shuffled = batch_fitter(X, start, len(X)), np.random.default_rng(0).permutation(X)
    batched = batch_fitter(shuffled, start, BATCH_BYTES // X.itemsize // max(start.means_.shape))
    with contextlib.suppress(AssertionError, torch.linalg.LinAlgError):
        check_agreement(batched(2), whole(2), X.std(axis=0), np.float32)
        return batched
    return whole


def batch_fitter(X, start, batch_size):
    X = torch.from_numpy(X)
    torch.set_default_dtype(X.dtype)  # for its sums, which ignore `Module.to`
    config = GaussianMixtureModelConfig(*start.means_.shape, start.covariance_type)
    steps = GaussianMixtureLightningModule(GaussianMixtureModel(config))
    state = {
        "component_probs": torch.tensor(start.weights_),
        "means": torch.tensor(start.means_),
        "precisions_cholesky": torch.tensor(start.precisions_cholesky_),
    }

    @torch.inference_mode()
    def fit(n_iter):
        steps.model.load_state_dict(state)
        for _ in range(n_iter):
            steps.on_train_epoch_start()
            for number, batch in enumerate(X.split(batch_size)):
                steps.nonparametric_training_step(batch, number)
            steps.nonparametric_training_epoch_end()
        return steps.model.means.numpy()

    return fit
