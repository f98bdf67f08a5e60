"""torchgmm's steps, without its estimator, which takes no whole start, or Lightning's trainer."""

import torch
from torchgmm.bayes.gmm.lightning_module import GaussianMixtureLightningModule
from torchgmm.bayes.gmm.model import GaussianMixtureModel, GaussianMixtureModelConfig

from fastem._core import thread_count

FORMS = ("diag", "full", "tied", "spherical")
# Batches that stay in cache are its fastest setting. It then centres each on the means so far,
# so that its covariances are not quite EM's.
BATCH_BYTES = 2**21

torch.set_num_threads(thread_count())


def fitter(X, start):
    X = torch.from_numpy(X)
    torch.set_default_dtype(X.dtype)  # for its sums, which ignore `Module.to`
    config = GaussianMixtureModelConfig(*start.means_.shape, start.covariance_type)
    steps = GaussianMixtureLightningModule(GaussianMixtureModel(config))
    batches = X.split(max(1, BATCH_BYTES // (X.itemsize * max(start.means_.shape))))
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
            for number, batch in enumerate(batches):
                steps.nonparametric_training_step(batch, number)
            steps.nonparametric_training_epoch_end()
        return steps.model.means.numpy()

    return fit
