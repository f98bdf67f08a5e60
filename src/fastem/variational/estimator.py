"""What every variational estimator does."""

import copy
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..data import Dataset
from ..data.checks import check_random_state
from ..em.loop import Run
from ..em.statistics import Statistics
from ..emissions.variational import ENOUGH_ROWS
from ..estimator.em import Estimator
from ..exceptions import FitWarning, warn
from ..start.pruning import Pruner
from ..start.variational import PointPlans, posterior_of

OCCUPIED = 0.5  # rows
MOST_NEWCOMERS = 8  # components that one batch may open
BATCH_ITERATIONS = 50
BATCH_TOLERANCE = 1e-3  # nats


class VariationalEstimator(Estimator):
    """An estimator whose attributes are a prior and a posterior."""

    _step_decay = 1.0  # every row counts alike, so that a batch's posterior is the next one's prior
    _scale_setting = ""  # the name of the prior's scatter, if there is one

    @abstractmethod
    def _point_plans(self, model: Any, data: Dataset) -> PointPlans:
        """Return what plans ordinary fits to these data, from which this model can start."""

    def _model_from(self, attributes: Mapping[str, Any]) -> Any:
        """Return the model of other attributes, under these settings."""
        twin = type(self)(**self.get_params(deep=False))
        vars(twin).update(attributes)
        return twin._read_model()

    def _criterion(self, name: str, raw: Dataset) -> float:
        if name != "evidence":
            return super()._criterion(name, raw)
        model, data = self._bind(raw)
        return float(model.expect(data).log_likelihood + model.log_prior)

    @property
    def posterior_(self) -> Any:
        """The posterior of the K components' parameters, as a `fastem.bayes` distribution."""
        return copy.deepcopy(self._model().emission.posterior)

    @property
    def n_occupied_(self) -> int:
        """The number of components that have not been emptied."""
        return int((self._model().emission.counts > OCCUPIED).sum())

    @property
    def _measures_scale(self) -> bool:
        """Whether the prior's scatter is left to be measured on the data."""
        return bool(self._scale_setting) and getattr(self, self._scale_setting) is None

    def _report(  # type: ignore[override]
        self, model: Any, statistics: Statistics, data: Dataset | None
    ) -> bool:
        """Also warn where the prior decides the fit, and the user can hardly have meant it to."""
        collapsed = super()._report(model, statistics, data)
        if data and statistics.weight < min(ENOUGH_ROWS, len(data) / ENOUGH_ROWS):
            warn(
                f"The weights make {len(data)} rows count as {statistics.weight:.3g}, so the prior "
                "outweighs them. Scale sample_weight to a mean of 1.",
                FitWarning,
            )
        if data and self._measures_scale and not collapsed and model.emission.is_swamped.any():
            warn(
                f"The default prior makes {model.unit} {model.emission.is_swamped.argmax()} far "
                f"wider than its rows. Pass a smaller {self._scale_setting}.",
                FitWarning,
            )
        return collapsed

    def _batch_statistics(self, model: Any, data: Dataset) -> tuple[Statistics, float]:
        """Fit the batch, with what has been learnt as the prior."""
        if self.__sklearn_is_fitted__():
            ascent = self._with_newcomers(model, data)
        else:
            if self._measures_scale and model.n_components > 1 and len(data) < ENOUGH_ROWS:
                warn(
                    f"The default prior is measured on the first batch, which needs {ENOUGH_ROWS} "
                    f"rows but has {len(data)}. Start with more, or pass {self._scale_setting}.",
                    FitWarning,
                )
            ascent = Run(model, data)
        ascent.iterate(len(ascent.history) + BATCH_ITERATIONS, BATCH_TOLERANCE * data.nat)
        return ascent.statistics, ascent.history[-1]

    def _nudged(self, model: Any, statistics: Statistics, step: float | None) -> Any:
        """Add a batch to a posterior that was set by hand, which itself says what it is worth."""
        if step is not None:
            raise ValueError("step needs the statistics of earlier batches, and there are none.")
        return model.as_prior().maximize(statistics).with_priors(*model.priors())

    def _with_newcomers(self, model: Any, data: Dataset) -> Run:
        """Offer the empty components to the batch, which may hold something new."""
        pruner = Pruner(model.as_prior(), data, lambda: None, may_sort=False)
        best, is_empty = pruner.settled(pruner.blank), model.emission.counts <= OCCUPIED
        vacant = np.flatnonzero(is_empty)[: min(MOST_NEWCOMERS, len(data))]
        if not (len(vacant) and model.is_exchangeable) or data.labels is not None:
            return best
        plan = self._point_plans(model, data)(len(vacant), False)
        point = plan.start(check_random_state(self.random_state), lambda: None)
        challenger = pruner.pruned(pruner.settled(posterior_of(point, pruner, vacant)), is_empty)
        return challenger if pruner.beats(challenger, best) else best
