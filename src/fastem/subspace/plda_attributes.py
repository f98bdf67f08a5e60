"""From a PLDA's public attributes to its model, and back."""

import copy
from collections.abc import Sequence

import numpy as np

from .._core.blas import serial_blas
from ..data.checks import check_array
from ..emissions import Gaussian
from ..parameters import covariances as forms
from ..parameters.constraints import POSITIVE
from ..summary import Listing
from .base import SubspaceEstimator
from .parameters import Subspace
from .plda_model import PLDAModel
from .preprocessing import Preprocessing


class PLDAAttributes(SubspaceEstimator):
    """Reads and writes the attributes that `PLDA` describes."""

    n_channels: int | None

    @property
    def _parameter_names(self) -> tuple[str, ...]:
        if self.n_channels is None:
            return "mean_", "speaker_loadings_", "within_covariance_"
        return "mean_", "speaker_loadings_", "channel_loadings_", "noise_variance_"

    def _parameter_arrays(self) -> list[np.ndarray]:
        steps = vars(self).get("preprocessing_", Preprocessing()).arrays().values()
        return super()._parameter_arrays() + list(map(np.ascontiguousarray, steps))

    @serial_blas
    def _read_model(self) -> PLDAModel:
        shape = None, self.n_components
        loadings = check_array("speaker_loadings_", self.speaker_loadings_, shape)
        d, floor, channel = len(loadings), vars(self).get("variance_floor_"), None
        if loadings.shape[1] > d:
            raise ValueError(f"speaker_loadings_ has more columns than rows: {loadings.shape}.")
        if self.n_channels is None:
            within = forms.expand("within_covariance_", self.within_covariance_, "tied", 1, d)
        else:
            variances = check_array("noise_variance_", self.noise_variance_, (d,))
            POSITIVE.check("noise_variance_", variances)
            axes = check_array("channel_loadings_", self.channel_loadings_, (d, self.n_channels))
            rest = Gaussian("diag", means=np.zeros((1, d)), covariances=variances[None])
            channel = Subspace(axes[None], rest.with_floor(floor))
            within = channel.covariances()
        noise = Gaussian(means=check_array("mean_", self.mean_, (d,))[None], covariances=within)
        return PLDAModel(
            subspace=Subspace(loadings[None], noise.with_floor(floor)),
            preprocessing=vars(self).get("preprocessing_", Preprocessing()).checked(d),
            channel=channel,
            prior=vars(self).get("prior_"),
            **self._step_settings,
        )

    def _write_model(self, model: PLDAModel) -> None:
        noise = model.subspace.noise
        self.mean_, self.within_covariance_ = noise.means[0].copy(), noise.covariances[0].copy()
        self.speaker_loadings_ = model.subspace.loadings[0].copy()
        self.preprocessing_, self.prior_ = copy.deepcopy(model.preprocessing), model.prior
        self.variance_floor_, self.n_features_in_ = noise.floor, model.n_features
        if model.channel is None:
            for name in ("channel_loadings_", "noise_variance_"):
                vars(self).pop(name, None)
        else:
            self.channel_loadings_ = model.channel.loadings[0].copy()
            self.noise_variance_ = model.channel.noise.covariances[0].copy()

    @property
    def between_covariance_(self) -> np.ndarray:
        """The covariance of the speakers' points, (d, d)."""
        loadings = self._model().subspace.loadings[0]
        with serial_blas:
            return loadings @ loadings.T

    @property
    def transform_(self) -> np.ndarray:
        """A, (d, d), such that A (x - mean) has unit covariance within speakers."""
        return self._model().diagonalised.transform.copy()

    @property
    def psi_(self) -> np.ndarray:
        """The between-speaker variances after `transform_`, (d,), largest first."""
        return self._model().diagonalised.psi.copy()

    def _tables(self, names: Sequence[str]) -> list[Listing]:
        return [Listing.of_vectors("direction", {"between / within variance": self.psi_})]
