"""The base class of the variational estimators."""

import copy
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..bayes import Conjugate
from ..data import Dataset
from ..data.checks import check_random_state
from ..em.loop import Run
from ..em.statistics import Statistics
from ..emissions.variational import ENOUGH_ROWS
from ..estimator.em import EMEstimator
from ..exceptions import FitWarning, warn
from ..inference.model import LatentModel
from ..inference.posteriors import as_prior
from ..start.pruning import Pruner, has_no_roles
from ..start.variational import point_plan

OCCUPIED = 0.5  # the expected number of rows above which a component is in use
MOST_NEW_COMPONENTS = 8  # unused components that one batch may bring into use
BATCH_ITERATIONS = 50
BATCH_TOLERANCE = 1e-3  # nats


class VariationalEstimator(EMEstimator[Any]):
    """An estimator whose attributes are a prior and a posterior."""

    _scale_setting = ""  # the argument that sets the prior's scale matrix, if there is one

    @abstractmethod
    def _point_template(self, model: Any, supplied: Mapping[str, Any] = {}) -> LatentModel:
        """Return the non-Bayesian model that the start fits, with any values that the user gave."""

    def _model_from(self, attributes: Mapping[str, Any]) -> Any:
        """Return the model that has this estimator's settings and the given fitted attributes."""
        settings = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        return self._view({**settings, **attributes})._read_model()

    @property
    def posterior_(self) -> Conjugate:
        """The posterior of the K components' parameters, as a `fastem.bayes` distribution."""
        return copy.deepcopy(self._model().emission.posterior)

    @property
    def n_occupied_(self) -> int:
        """The number of components in use: those with an expected count above half a row."""
        return int((self._model().emission.counts > OCCUPIED).sum())

    @property
    def _measures_scale(self) -> bool:
        """Whether the user left the prior's scale to be measured from the data."""
        return bool(self._scale_setting) and getattr(self, self._scale_setting) is None

    def _report(self, model: Any, statistics: Statistics, data: Dataset | None) -> bool:
        """Also warn if the prior dominates the fit in a way that the user is unlikely to intend."""
        collapsed = super()._report(model, statistics, data)
        if data and statistics.weight < min(ENOUGH_ROWS, len(data) / ENOUGH_ROWS):
            warn(
                f"The weights make {len(data)} rows count as {statistics.weight:.3g}, so the prior "
                "outweighs them. Scale sample_weight to a mean of 1.",
                FitWarning,
            )
        if data and self._measures_scale and not collapsed and model.emission.is_swamped.any():
            warn(
                f"The default prior makes {model.point.unit} {model.emission.is_swamped.argmax()} "
                f"far wider than its rows. Pass a smaller {self._scale_setting}, such as the "
                "variance that you expect within it.",
                FitWarning,
            )
        return collapsed

    def _batch_statistics(
        self, model: LatentModel, data: Dataset, past: Statistics | None
    ) -> tuple[Statistics, float]:
        """Fit a batch, with the posterior so far as the prior. Return its statistics and bound."""
        if self.__sklearn_is_fitted__():
            run = self._with_new_components(model, data)
        else:
            if self._measures_scale and model.n_components > 1 and len(data) < ENOUGH_ROWS:
                warn(
                    f"The default prior is measured on the first batch, which needs {ENOUGH_ROWS} "
                    f"rows but has {len(data)}. Use a larger first batch, or set "
                    f"{self._scale_setting}.",
                    FitWarning,
                )
            run = Run(model, data)
        run.step()  # the tolerance applies to the gain between this step and the next
        run.iterate(len(run.history) + BATCH_ITERATIONS - 1, BATCH_TOLERANCE * data.nat)
        return run.statistics, run.history[-1]

    def _with_new_components(self, model: Any, data: Dataset) -> Run:
        """Fit a batch with and without starting unused components on it, and keep the better."""
        pruner = Pruner(as_prior(model), data, may_sort=False)
        best, is_empty = pruner.settled(pruner.blank), model.emission.counts <= OCCUPIED
        unused = np.flatnonzero(is_empty)[: min(MOST_NEW_COMPONENTS, len(data))]
        if not (len(unused) and has_no_roles(model)) or data.labels is not None:
            return best
        method = getattr(self, "init_params", "auto").replace("auto", "kmeans")
        plan = point_plan(self._point_template(model), data, len(unused), method)
        found = pruner.posterior_of(plan.start(check_random_state(self.random_state)), unused)
        extended = pruner.pruned(pruner.settled(found), is_empty)
        return extended if pruner.beats(extended, best) else best
