"""A whole tree of parameters as one vector."""

from typing import Generic

import numpy as np

from .constraints import Chart
from .tree import Arrays, Node, Tree, map_nodes, walk, with_frozen_values


class Coordinates(Generic[Tree]):
    """One coordinate for each free parameter, free of constraints and of the data's units.

    They hold near `reference`, which also supplies whatever is frozen, tied or fixed.
    """

    def __init__(self, reference: Tree) -> None:
        self.reference = reference
        self.charts = [_charts(node) for node in walk(reference)]

    def to_vector(self, tree: Tree) -> np.ndarray:
        """Return the coordinates of a tree that is built as the reference is."""
        pieces = []
        for node, charts in zip(walk(tree), self.charts, strict=True):
            if charts:
                arrays = node._centred(1)._own_arrays()
                pieces += [chart.to_vector(arrays[name]) for name, chart in charts.items()]
        return np.concatenate(pieces)

    def from_vector(self, vector: np.ndarray) -> Tree | None:
        """Return the tree that has these coordinates, or None if that is not valid."""
        changes: list[Arrays] = []
        stop = 0
        for charts in self.charts:
            changes.append({})
            for name, chart in charts.items():
                start, stop = stop, stop + chart.size
                changes[-1][name] = value = chart.from_vector(vector[start:stop])
                if not np.isfinite(value).all():
                    return None
        remaining = iter(changes)

        def moved(node: Node) -> Node:
            if arrays := next(remaining):
                node = with_frozen_values(node, node._with_own_arrays(arrays)._centred(-1))
            return node if node._children() else node.bounded()

        return map_nodes(self.reference, moved)


def _charts(node: Node) -> dict[str, Chart]:
    kinds, scales = node._kinds, node._scales()
    return {
        name: kinds[name].chart(value, node._free_entries(name), scales.get(name))
        for name, value in node._centred(1)._own_arrays().items()
    }
