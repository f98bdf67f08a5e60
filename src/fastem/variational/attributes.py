"""Normal-Wishart distributions as attributes, in the peers' compact shapes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..bayes.normal import Normal, check_dof
from ..data import Dataset
from ..data.checks import check_array, check_broadcast, check_choice
from ..emissions import Gaussian
from ..parameters import covariances as forms
from ..parameters.constraints import POSITIVE
from .default_prior import measure_scales


class NormalAttributes:
    """Four attributes that hold the `Normal.fields`.

    Parameters
    ----------
    names : sequence of str
    covariance_type : str
    n_components : int
    is_single : bool
        Whether they hold one distribution for all components alike.
    """

    def __init__(
        self, names: Sequence[str], covariance_type: str, n_components: int, is_single: bool = False
    ) -> None:
        self.form = check_choice("covariance_type", covariance_type, forms.COVARIANCE_TYPES)
        self.names, self.n_components, self.is_single = names, n_components, is_single

    def _shapes(self, D: int | None) -> list[tuple[Any, ...]]:
        """Return the shapes of the mean, its precision, the degrees of freedom and the scale."""
        each = () if self.is_single else (self.n_components,)
        own = () if self.form == "tied" else each
        spread = {"diag": (D,), "spherical": ()}.get(self.form, (D, D))
        return [(*each, D), each, own, (*own, *spread)]

    def read(self, attributes: Mapping[str, Any], n_features: int | None = None) -> Normal:
        """Check the attributes, and return the distribution of each of K components."""
        K, form, names = self.n_components, self.form, self.names
        D = check_array(names[0], attributes[names[0]], self._shapes(n_features)[0]).shape[-1]
        mean, mean_precision, dof, scale = (
            check_array(name, attributes[name], shape)
            for name, shape in zip(names, self._shapes(D), strict=True)
        )
        POSITIVE.check(names[1], mean_precision)
        check_dof(names[2], dof, form, D)
        if self.is_single and form != "tied":
            scale = np.repeat(scale[None], K, axis=0)
        arrays = np.full((K, D), mean), np.full(K, mean_precision), np.full(K, dof)
        scale = forms.expand(names[3], scale, form, K, D)
        return Normal.of_type(form, *arrays, scale, n_tied=K if form == "tied" else 1)

    def write(self, *arrays: np.ndarray) -> dict[str, Any]:
        """Return the attributes for four arrays that have a value for each component."""
        mean, mean_precision, dof, scale = arrays
        scale = scale[:, 0] if self.form == "spherical" else scale
        fields = zip(
            self.names, (mean, mean_precision, dof, scale), self._shapes(None), strict=True
        )
        return {name: (a[0] if a.ndim > len(shape) else a).copy() for name, a, shape in fields}

    def as_prior(self, given: Mapping[str, Any], data: Dataset) -> dict[str, Any]:
        """Return the attributes of a prior, with defaults for those that are not given.

        Errors name the setting, which is the attribute without its last underscore.
        """
        D = data.n_features
        Gaussian(self.form).require_room_for(self.n_components, D)
        found: dict[str, Any] = {name: given.get(name) for name in self.names}
        mean, mean_precision, dof, scale = self.names
        shapes = dict(zip(self.names, self._shapes(D), strict=True))
        if found[dof] is None:  # the least whole number that gives a proper distribution
            found[dof] = 1 if forms.is_diagonal(self.form) else D
        dofs = check_broadcast(dof[:-1], found[dof], shapes[dof])
        check_dof(dof[:-1], dofs, self.form, D)
        if any(value is None for value in found.values()):
            if found[mean] is not None:
                found[mean] = check_broadcast(mean[:-1], found[mean], shapes[mean])
            scales = measure_scales(data, self.form, found[mean])
            defaults = {mean: scales.mean, mean_precision: scales.mean_precision}
            defaults[scale] = np.multiply.outer(dofs, scales.covariance)
            found = defaults | {name: value for name, value in found.items() if value is not None}
        if np.ndim(found[scale]) < 2 and not forms.is_diagonal(self.form):  # the diagonal
            found[scale] = np.diag(check_broadcast(scale[:-1], found[scale], (D,)))
        return {name: check_broadcast(name[:-1], found[name], shapes[name]) for name in self.names}


def derived(name: str, source: str, get: Callable[[Any], Any]) -> Any:
    """Return a property that `get` works out from the model, and that cannot be set."""

    def refuse(estimator: Any, value: Any) -> None:
        raise ValueError(f"{name} follows from {source}; set that instead.")

    return property(lambda estimator: get(estimator._model()), refuse, doc=f"From `{source}`.")
