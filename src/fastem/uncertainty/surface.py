"""The objective of a fit, as a function of the free coordinates near the estimate."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..data import Dataset
from ..em.statistics import Statistics
from ..inference.model import LatentModel
from ..parameters import tree
from ..parameters.constraints import Chart
from ..parameters.coordinates import Coordinates


class Block(NamedTuple):
    """The parameters of one node.

    Attributes
    ----------
    node : Node
    charts : list of (Chart, str, ndarray)
        For each parameter: its chart, its name in the model, and the indices of its coordinates.
    has_gradient : bool
        Whether the statistics give the derivatives by all of them.
    """

    node: tree.Node
    charts: list[tuple[Chart, str, np.ndarray]]
    has_gradient: bool

    @property
    def indices(self) -> np.ndarray:
        """Those of all its coordinates."""
        return np.concatenate([indices for _, _, indices in self.charts])


class Surface:
    """A model's objective near its estimate, as a function of a *step* in its P free coordinates.

    Creating one costs one E-step.

    Attributes
    ----------
    rounding : float
        The rounding error to expect in the objective.
    """

    def __init__(self, model: LatentModel, data: Dataset) -> None:
        self.coordinates = Coordinates(tree.map_nodes(model, lambda node: node._differentiable()))
        self.origin = self.coordinates.to_vector(self.coordinates.reference)
        self.model = self.at(np.zeros(len(self.origin)))
        self.data = data.in_nats().replace(dtype=np.float64)
        self.statistics = self.model.expect(self.data)
        self.objective = self.statistics.log_likelihood + self.model.log_prior
        self.rounding = self.model.rounding(self.data, self.objective)
        self.arrays, self.kinds = self.model.arrays(), tree.kinds(self.model)
        self.gradient = self.model.gradient(self.statistics)
        self.blocks = self._blocks()

    def _blocks(self) -> list[Block]:
        blocks, stop, root = [], 0, self.coordinates.reference
        nodes = zip(tree.walk(root), tree.prefixes(root), self.coordinates.charts, strict=True)
        for node, prefix, charts in nodes:
            own = []
            for name, chart in charts.items():
                start, stop = stop, stop + chart.size
                own += [(chart, prefix + name, np.arange(start, stop))] if chart.size else []
            if own:
                blocks.append(Block(node, own, all(name in self.gradient for _, name, _ in own)))
        return blocks

    def at(self, step: np.ndarray) -> LatentModel:
        """Return the model that lies this step from the estimate."""
        if (model := self.coordinates.from_vector(self.origin + step)) is None:
            raise ValueError(
                "Standard errors cannot be computed, because the parameters are nearly invalid, as "
                "when a covariance is nearly singular. Try fewer components or a simpler "
                "covariance_type."
            )
        return model

    def objective_at(self, step: np.ndarray) -> float:
        """Return the objective, in one pass."""
        model = self.at(step)
        return model.log_likelihood(self.data) + model.log_prior

    def change(self, model: LatentModel) -> np.ndarray:
        """Return how all the entries of a model's parameters differ from the estimate's."""
        arrays = model.arrays()
        changes = (self.kinds[n].near(arrays[n], own) - own for n, own in self.arrays.items())
        return np.concatenate([change.ravel() for change in changes])

    def slopes(self, model: LatentModel, statistics: Statistics) -> np.ndarray:
        """Return the gradient for those entries, with 0 where the statistics give none."""
        found = model.gradient(statistics)
        return np.concatenate(
            [np.ravel(found.get(n, np.zeros(own.size))) for n, own in self.arrays.items()]
        )


def second_differences(
    function: Callable[[np.ndarray], float], middle: float, steps: np.ndarray
) -> np.ndarray:
    """Return ``steps @ Hessian @ steps.T``, for a function whose value at 0 is `middle`."""

    def bend(step: np.ndarray) -> float:
        return function(step) + function(-step) - 2 * middle

    found = np.diag([bend(step) for step in steps])
    for i, j in itertools.combinations(range(len(steps)), 2):
        found[i, j] = found[j, i] = (bend(steps[i] + steps[j]) - found[i, i] - found[j, j]) / 2
    return found
