"""The tree of named parameters, and what can be done to any such tree."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from .constraints import Mask, Real

Arrays = dict[str, np.ndarray]
Tree = TypeVar("Tree", bound="Node")


class Node:
    """Named parameters, and perhaps other nodes below them. Methods return a changed copy.

    A subclass declares its own `parameters`, and names any children. Whatever it leaves as it is
    here works through the children by recursion.
    """

    parameters: Mapping[str, Real] = {}
    frozen: Mapping[str, np.ndarray] = {}  # which components, (K,), keep each of its own parameters
    _group_size: int | None = None  # if the children have so many components for each of its own
    _may_overshoot = False  # whether its update is a step that could pass the maximum

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some attributes changed.

        Parameters
        ----------
        **changes : object
            The new value of each attribute, such as ``rates=array``. The values are not checked.

        Returns
        -------
        Self
            A shallow copy.
        """
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__ | changes
        twin.__dict__.pop("_cache", None)
        return twin

    def arrays(self) -> Arrays:
        """Return the parameters that have values.

        Returns
        -------
        dict of str to ndarray
            The first axis of each array is the component.
        """
        found, size = self._own_arrays(), self._group_size
        for prefix, child in self._children().items():
            for name, array in child.arrays().items():
                found[prefix + name] = (
                    array if size is None else np.reshape(array, (-1, size, *np.shape(array)[1:]))
                )
        return found

    def with_arrays(self, arrays: Mapping[str, np.ndarray | None]) -> Self:
        """Return a copy with some or all of the parameters replaced.

        Parameters
        ----------
        arrays : dict of str to ndarray
            New values, named and shaped as in the result of `arrays`. None unsets a parameter.

        Returns
        -------
        Self
            The copy.
        """
        node = self._with_own_arrays({n: arrays[n] for n in self._kinds if n in arrays})

        def ungrouped(array: np.ndarray | None) -> np.ndarray | None:
            if array is None or self._group_size is None:
                return array
            return array.reshape(-1, *array.shape[2:])

        return _hand_down(node, arrays, ungrouped, lambda child, own: child.with_arrays(own))

    def keep(self, name: str, updated: np.ndarray) -> np.ndarray:
        """Undo the update of a parameter in the components where it is frozen.

        An `update` method needs this only for a parameter on which the update of another depends.

        Parameters
        ----------
        name : str
            The parameter.
        updated : ndarray of shape (K, ...)
            Its new estimate.

        Returns
        -------
        ndarray of shape (K, ...)
            The new estimate, with the current values in frozen components.
        """
        if name not in self.frozen:
            return updated
        present = self._own_arrays()[name]
        return np.where(self._kinds[name].entries(self.frozen[name], present), present, updated)

    def bounded(self) -> Self:
        """Move the parameters to the nearest values that respect any floors and limits.

        A fit calls this after an accelerated step.

        Returns
        -------
        Self
            A copy with valid parameters.
        """
        return map_children(self, lambda child: child.bounded())

    @property
    def log_prior(self) -> float:
        """The log-density of the parameters under their prior, up to a constant."""
        return sum([child.log_prior for child in self._children().values()], 0.0)

    # What a subclass may say of its own parameters. The functions below add the recursion.

    @property
    def _kinds(self) -> Mapping[str, Real]:
        """Its own `parameters`, which a composite may list together with those of its children."""
        return self.parameters

    def _children(self) -> Mapping[str, Any]:
        """Return the nodes below, each by the prefix that the names of its parameters get."""
        return {}

    def _with_children(self, children: Sequence[Any]) -> Self:
        return self

    def _own_arrays(self) -> Arrays:
        return {name: a for name in self._kinds if (a := getattr(self, name, None)) is not None}

    def _with_own_arrays(self, arrays: Mapping[str, np.ndarray | None]) -> Self:
        return self.replace(**arrays)

    def _with_frozen(self, masks: Mapping[str, np.ndarray]) -> Self:
        return self.replace(frozen=masks)

    def _free_entries(self, name: str) -> Mask:
        """Return the entries of a parameter that are neither frozen nor fixed by the structure."""
        if name not in self.frozen:
            return None
        return ~self._kinds[name].entries(self.frozen[name], self._own_arrays()[name])

    def _n_free(self, name: str) -> int:
        value = self._own_arrays()[name]
        chosen = self._kinds[name].independent(value, self._free_entries(name))
        return value.size if chosen is None else int(np.count_nonzero(chosen))

    def _scales(self) -> Arrays:
        """Return what to divide parameters by, so that their coordinates have no units."""
        return {}

    def _centred(self, sign: int) -> Self:
        """Move to (1), or back from (-1), parameters that do not depend on the data's origin."""
        return self

    def _smoothed(self) -> Self:
        arrays = self._own_arrays().items()
        return self._with_own_arrays({n: self._kinds[n].smoothed(a) for n, a in arrays})

    def _is_monotone(self) -> bool:
        """Return whether an update is sure not to lower the objective."""
        return True

    def _differentiable(self) -> Self:
        """Return a copy whose statistics give its gradient also at other parameters nearby."""
        return self

    def _symmetries(self) -> list[Arrays]:
        """Return the directions in which its parameters can move with no effect on the data."""
        return []


def walk(node: Node) -> list[Node]:
    """Return all the nodes, each after its children."""
    nodes = []
    for child in node._children().values():
        nodes += walk(child)
    return [*nodes, node]


def prefixes(node: Node) -> list[str]:
    """Return what comes before the names of each node's parameters, in the order of `walk`."""
    below = node._children().items()
    return [*(prefix + rest for prefix, child in below for rest in prefixes(child)), ""]


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    """Return a child's arrays by the names that they have in its parent."""
    return {prefix + name: array for name, array in arrays.items()}


def map_children(node: Tree, change: Callable[[Any], Node]) -> Tree:
    """Return the node with each of its children changed."""
    children = node._children()
    return node._with_children(list(map(change, children.values()))) if children else node


def map_nodes(node: Tree, change: Callable[[Any], Any]) -> Tree:
    """Return the tree with every node changed, in the order of `walk`."""
    if children := node._children():
        node = node._with_children([map_nodes(child, change) for child in children.values()])
    return change(node)


def _hand_down(
    node: Tree,
    named: Mapping[str, Any],
    convert: Callable[[Any], Any],
    apply: Callable[[Any, dict[str, Any]], Any],
) -> Tree:
    """Return the node with `apply` done to each child and its share of a mapping by names."""
    children = [
        apply(child, {n: convert(named[prefix + n]) for n in kinds(child) if prefix + n in named})
        for prefix, child in node._children().items()
    ]
    return node._with_children(children) if children else node


def kinds(node: Node) -> dict[str, Real]:
    """Return the kind of every parameter, by name."""
    found = dict(node._kinds)
    for prefix, child in node._children().items():
        found |= {prefix + name: kind for name, kind in kinds(child).items()}
    return found


def unset(node: Node) -> list[str]:
    """Return the names of the parameters that have no value yet."""
    arrays = node.arrays()
    return [name for name in kinds(node) if name not in arrays]


def blank(node: Tree) -> Tree:
    """Return a copy in which no parameter has a value, and none is frozen."""
    return freeze(node, {}).with_arrays(dict.fromkeys(kinds(node)))


def count_free(node: Node) -> int:
    """Return the number of free parameters."""
    return sum(own._n_free(name) for own in walk(node) for name in own._kinds)


def is_monotone(node: Node) -> bool:
    """Return whether an update of the whole tree is sure not to lower the objective."""
    return all(own._is_monotone() for own in walk(node))


def freeze(node: Tree, masks: Mapping[str, np.ndarray]) -> Tree:
    """Return a copy whose updates keep each named parameter where its mask, (K,), is set."""
    own = node._with_frozen({name: masks[name] for name in node._kinds if name in masks})
    return _hand_down(own, masks, lambda mask: mask.repeat(node._group_size or 1), freeze)


def has_frozen(node: Node) -> bool:
    """Return whether any parameter is frozen."""
    return any(own.frozen for own in walk(node))


def with_frozen_values(node: Tree, updated: Tree) -> Tree:
    """Return the updated node, with the present values of its own frozen parameters."""
    if not node.frozen:
        return updated
    arrays = updated._own_arrays()
    return updated._with_own_arrays({name: node.keep(name, arrays[name]) for name in node.frozen})


def smoothed(node: Tree) -> Tree:
    """Return a copy under which no valid value is quite impossible."""
    return map_nodes(node, lambda own: own._smoothed())


def shortened(present: Tree, updated: Tree, share: float) -> Tree:
    """Return the update, in which each node that may overshoot goes only this share of the way."""
    earlier = iter(walk(present))

    def between(node: Node) -> Node:
        start = next(earlier)
        if not node._may_overshoot:
            return node
        arrays = node._own_arrays()
        for name, old in start._own_arrays().items():
            kind = node._kinds[name]
            free = (1 - share) * kind.to_free(old) + share * kind.to_free(arrays[name])
            arrays[name] = np.where(arrays[name] == old, old, kind.from_free(free))
        return node._with_own_arrays(arrays)

    return map_nodes(updated, between)


def take(node: Tree, components: np.ndarray | list[int]) -> Tree:
    """Return the chosen components."""
    return node.with_arrays({name: array[components] for name, array in node.arrays().items()})


def join(first: Tree, second: Tree) -> Tree:
    """Return the components of one node, followed by those of another."""
    theirs = second.arrays()
    return first.with_arrays({n: np.concatenate([a, theirs[n]]) for n, a in first.arrays().items()})
