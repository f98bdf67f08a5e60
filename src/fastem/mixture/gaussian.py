"""Gaussian mixtures, with scikit-learn's interface."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..bayes.dirichlet import Concentration
from ..bayes.normal import Normal
from ..data import Dataset, read_frames
from ..data.checks import Seed, check_array
from ..emissions import Gaussian, WithNoise
from ..emissions.base import Emission
from ..emissions.noise import without_noise
from ..estimator.attributes import (
    FLOOR,
    N_FEATURES,
    Attribute,
    attribute_names,
    compact_covariances,
    emitted,
)
from ..estimator.base import ABSENT
from ..estimator.columns import column_indices
from ..estimator.naming import Frozen
from ..parameters import matrices
from ..parameters.covariances import read_form
from .base import WEIGHTS, BaseMixture
from .forms import fit_forms
from .noise import has_noise, of_classes
from .precisions import PRECISIONS, PRECISIONS_CHOLESKY

NOISE = (
    Attribute(
        "noise_weight_",
        lambda model: model.emission.noise_weights[0] if has_noise(model) else ABSENT,
        "noise_weights",
    ),
    Attribute(
        "noise_bounds_",
        lambda model: model.emission.bounds.copy() if has_noise(model) else ABSENT,
        "bounds",
    ),
)


class GaussianMixture(BaseMixture):
    """A mixture of Gaussians.

    Parameters
    ----------
    n_components : int
    covariance_type : str
        "full", "tied", "diag", "spherical", or one of mclust's 14 forms, such as "VEV". Its
        letters say whether volumes, shapes and orientations are Equal, Varying or the Identity.
    uniform_noise : bool
        Whether some rows are noise, spread evenly over the box that holds the training data.
    truncation : tuple (lower, upper), optional
        The box, by its corners, outside which rows were never recorded. The parameters are those
        before truncation, and scores and samples those of recorded rows.
    tol : float, optional
        Stop when an iteration changes the objective per row by less; 0 runs `max_iter`
        iterations. By default, stop when what is estimated to remain is negligible.
    reg_covar : float, optional
        Added to every variance, in place of the floor that follows the data.
    max_iter : int
    n_init : int
        How many times to repeat the whole fit. The "auto" start already tries many.
    init_params : {"auto", "split", "kmeans", "k-means++", "random", "random_from_data"}
        "auto" makes independent starts, and moves components to where they are needed. "split"
        grows the mixture from one component. The others are single starts. None depends on the
        data's units.
    weights_init, means_init, precisions_init : array-like, optional
        Where to start, with the shapes of `weights_`, `means_` and `precisions_`.
    prior : fastem.bayes.NormalInverseWishart or fastem.bayes.NormalGamma, optional
        On each component, which makes the fit a MAP estimate.
    weights_prior : float, array-like of shape (K,) or fastem.bayes.Dirichlet
        The same for the weights; 1 is flat.
    warm_start : bool
        Whether `fit` continues from the present parameters.
    frozen : str, list or dict, optional
        What a fit leaves as it starts: any of "weights", "means", "covariances" and
        "components" (means and covariances), or a dict from these to component indices.
    label_groups : array-like of shape (K,), optional
        The label of each component, where one label is to cover several.
    top_n : int, optional
        Give each row only to this many of its best components. An approximation.
    accelerate : bool
        False gives textbook EM, step for step.
    random_state : int, Generator or RandomState, optional
    n_threads : int, optional
        By default, all that OpenMP offers. The result does not depend on it.
    progress : bool, optional
        Whether long fits show a bar; by default, on a terminal or in a notebook.
    verbose, verbose_interval : int
        Whether to print the objective, and after how many iterations.

    Attributes
    ----------
    weights_ : ndarray of shape (K,)
        They sum to 1, and share out the rows that are not noise.
    means_ : ndarray of shape (K, D)
    covariances_, precisions_, precisions_cholesky_ : ndarray
        (K, D, D) if full, (D, D) if tied, (K, D) if diag and (K,) if spherical. mclust's VVV,
        EEE, VVI and VII are these. Its others are (K, D) if they end in I, and else (K, D, D).
    noise_weight_, noise_bounds_ : float, ndarray of shape (2, D)
        With `uniform_noise`: its share of the rows, and the corners of its box.
    variance_floor_ : ndarray of shape (D,)
    history_ : ndarray of shape (n_iter_,)
        The total log-likelihood before each update, plus any log-prior.
    n_starts_, n_agreeing_starts_ : int
        The search's independent starts, and how many of them reached this optimum.
    n_iter_ : int
    converged_, collapsed_ : bool
    statistics_ : Statistics
        Those behind the last update.
    """

    _attributes = (
        WEIGHTS,
        emitted("means_", "means"),
        Attribute("covariances_", compact_covariances, "covariances"),
        *NOISE,
        FLOOR,
        N_FEATURES,
    )
    precisions_, precisions_cholesky_ = PRECISIONS, PRECISIONS_CHOLESKY
    covariance_type: str
    uniform_noise: bool = False
    reg_covar: float | None
    means_init: ArrayLike | None
    precisions_init: ArrayLike | None
    prior: Normal | None
    means_: np.ndarray
    covariances_: np.ndarray
    noise_weight_: float
    noise_bounds_: np.ndarray

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        uniform_noise: bool = False,
        truncation: tuple[Any, Any] | None = None,
        tol: float | None = None,
        reg_covar: float | None = None,
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "auto",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        prior: Normal | None = None,
        weights_prior: Concentration = 1.0,
        warm_start: bool = False,
        frozen: Frozen = None,
        label_groups: ArrayLike | None = None,
        top_n: int | None = None,
        accelerate: bool = True,
        random_state: Seed = None,
        n_threads: int | None = None,
        progress: bool | None = None,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self._keep_settings(locals())

    @classmethod
    def from_parameters(
        cls,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        covariance_type: str = "full",
        **settings: Any,
    ) -> Self:
        """Return a mixture that is ready for use, and whose `fit` starts from these parameters.

        They have the shapes of `weights_`, `means_` and `covariances_`.
        """
        settings = {"covariance_type": covariance_type, "warm_start": True, **settings}
        mixture = cls(np.shape(weights)[0], **settings)
        return mixture._given(weights_=weights, means_=means, covariances_=covariances)

    @property
    def _parameter_names(self) -> list[str]:
        unused = () if self.uniform_noise else [row.name for row in NOISE]
        return [name for name in super()._parameter_names if name not in unused]

    def __getstate__(self) -> dict[str, Any]:
        # Checkpoints know a UBM by the digest of this, which later settings must not change.
        state, later = super().__getstate__(), {"uniform_noise": False, "truncation": None}
        return {n: value for n, value in state.items() if n not in later or value is not later[n]}

    def _check_settings(self) -> None:
        super()._check_settings()
        if not isinstance(self.uniform_noise, bool | np.bool_):
            raise ValueError(f"uniform_noise must be True or False, not {self.uniform_noise!r}.")

    def _fit_together(self, grid: Sequence[dict[str, Any]], data: Dataset) -> list[Self] | None:
        return fit_forms(self, grid, data) if type(self) is GaussianMixture else None

    def _gaussian(self, **parameters: Any) -> Gaussian:
        return Gaussian(
            self.covariance_type, reg_covar=self.reg_covar, prior=self.prior, **parameters
        )

    def _starting_emission(self, data: Dataset) -> Emission:
        given = self._gaussian(means=self.means_init, covariances=self.precisions_init)
        names = {"means": "means_init", "covariances": "precisions_init"}
        given = given.checked(self.n_components, data.n_features, names)
        if self.precisions_init is not None:
            given = given.replace(covariances=matrices.invert(given.covariances))
        return WithNoise(given) if self.uniform_noise else given

    def _read_emission(self) -> Emission:
        gaussian = self._gaussian(means=self.means_, covariances=self.covariances_)
        gaussian = gaussian.checked(self.n_components, None, attribute_names(self._attributes))
        # One for each component would pass the check above, though they need not be shared.
        check_array("covariances_", self.covariances_, gaussian.form.shape(*gaussian.means.shape))
        gaussian = gaussian.with_floor(vars(self).get("variance_floor_"))
        if not self.uniform_noise:
            return gaussian
        noisy = WithNoise(gaussian, noise_weights=self.noise_weight_, bounds=self.noise_bounds_)
        return noisy.checked(self.n_components, None, attribute_names(self._attributes))

    # Mixtures over some of the columns.

    def marginal(self, columns: Any) -> Self:
        """Return the mixture over some columns, given by index or by name, in that order."""
        model: Any = self._model()
        kept = self._column_indices(columns)
        gaussian = without_noise(model.emission)
        covariances = gaussian.covariances[:, kept]
        covariances = covariances if covariances.ndim == 2 else covariances[:, :, kept]
        return self._over(kept, model.weights, gaussian.means[:, kept], covariances)

    def condition(self, values: Mapping[Any, float]) -> Self:
        """Return the mixture over the other columns, given the values of some.

        Parameters
        ----------
        values : dict
            From a column's index or name to its value.

        See Also
        --------
        impute : The conditional mean for many rows at once, which is mixture regression.
        """
        model: Any = self._model()
        if not isinstance(values, Mapping):
            raise ValueError("values must be a dict from a column's index or name to its value.")
        gaussian, noise_weight = without_noise(model.emission), None
        means, covariances = gaussian.means, gaussian.covariances
        given = self._column_indices(list(values))
        kept = np.setdiff1d(np.arange(means.shape[1]), given)
        if not len(kept):
            raise ValueError("Every column is given, which leaves no distribution.")
        row = np.full(means.shape[1], np.nan)
        row[given] = check_array("values", list(values.values()), (len(given),))
        weights = model.posteriors(read_frames(row[None]))[0]
        if has_noise(model):
            noise_weight = of_classes(model, read_frames(row[None]))[0, -1]
            weights = model.replace(emission=gaussian).posteriors(read_frames(row[None]))[0]
        if covariances.ndim == 2:
            return self._over(kept, weights, means[:, kept], covariances[:, kept], noise_weight)
        precisions = matrices.invert(covariances)[:, kept]
        covariances = matrices.invert(precisions[:, :, kept])
        pull = precisions[:, :, given] @ (row[given] - means[:, given])[:, :, None]
        means = means[:, kept] - (covariances @ pull)[:, :, 0]
        return self._over(kept, weights, means, covariances, noise_weight)

    def _column_indices(self, columns: Any) -> np.ndarray:
        names = list(vars(self).get("feature_names_in_", ()))
        return column_indices(columns, names or range(self._model().n_features or 0))

    def _over(
        self,
        columns: np.ndarray,
        weights: np.ndarray,
        means: np.ndarray,
        covariances: np.ndarray,
        noise_weight: float | None = None,
    ) -> Self:
        """Return the mixture that has these parameters, for some of this one's columns."""
        of_columns = "variance_floor_", "feature_names_in_", "noise_bounds_"
        kept = {n: own[..., columns] for n in of_columns if (own := vars(self).get(n)) is not None}
        if self.uniform_noise:
            kept["noise_weight_"] = self.noise_weight_ if noise_weight is None else noise_weight
        name, form = self.covariance_type, read_form(self.covariance_type)
        if form.relaxed is not form and not form.is_shared:  # fewer columns need not have the form
            name = "diag" if form.is_diagonal else "full"
        # A prior is on all the columns.
        blank = self._blank(
            prior=None, truncation=None, label_groups=self.label_groups, covariance_type=name
        )
        return blank._given(
            weights_=weights,
            means_=means,
            covariances_=read_form(name).compact(covariances),
            **kept,
        )
