"""The posteriors of chosen frames, in memory that does not grow with the frames."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._core import Kernels
from ..data import Dataset
from .cuts import Cuts
from .hmm import HMMModel
from .passes import FILTER, Block
from .segments import FINAL, FIRST, LENGTH, OPEN, Division, longest_first

STRETCH_VALUES = 1 << 20  # posteriors that are held at once; fewer would leave lanes idle


class _Settled(Block):
    """A block that keeps the distributions that its last run found at the cuts."""

    settled: tuple["Kernels.Chain", bool, Cuts] | None = None

    def _cuts(
        self,
        chain: "Kernels.Chain",
        division: Division,
        task: int,
        scaled: bool,
        outputs: dict[str, Any],
    ) -> Cuts:
        cuts = super()._cuts(chain, division, task, scaled, outputs)
        self.settled = chain, scaled, cuts
        return cuts


def posteriors_at(
    model: HMMModel, data: Dataset, task: int, frames: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield some of the sorted `frames` at a time, with their filtered or smoothed posteriors.

    A first pass finds the distributions at the cuts. Any segment can then be redone by itself.
    """
    K, scorer = model.n_components, model.scorer(data)
    if len(data) * K <= STRETCH_VALUES or not model.can_be_cut:
        yield frames, model.infer(data, task, "posteriors")[1][frames]
        return
    for plain in model.blocks(scorer):
        which, rows, variation = plain.which, plain.rows, plain.variation
        block = _Settled(scorer, model.point, which, rows, model._labels(data, rows), variation)
        block.require_possible(block.run(task).scores)
        chain, scaled, cuts = block.settled or (model.point.kernel(scorer.core, False), False, None)
        known: dict[str, Any] = (
            {"cuts_in": cuts.assumed, "cuts_out": cuts.assumed.copy()} if cuts else {}
        )
        segments = block._division(OPEN if task == FILTER else FINAL).segments
        starts = rows.start + segments[:, FIRST]
        bounds = frames.searchsorted([starts, starts + segments[:, LENGTH]])
        needed = np.flatnonzero(bounds[0] < bounds[1])
        stretch_of = starts[needed] * K // STRETCH_VALUES
        for own in np.split(needed, 1 + np.flatnonzero(np.diff(stretch_of))) if len(needed) else ():
            table = segments[own]
            span = slice(starts[own[0]], starts[own[-1]] + table[-1, LENGTH])
            table[:, FIRST] -= table[0, FIRST]
            found: np.ndarray = np.zeros((span.stop - span.start, K), scorer.dtype)
            within = variation and variation.within(span.start - rows.start, len(found))
            part = Block(scorer, model.point, which, span, model._labels(data, span), within)
            arguments = chain, longest_first(table), task, task != FILTER, scaled, part.n_threads
            part.kernel.infer(*arguments, posteriors=found, **known)
            chosen = frames[bounds[0, own[0]] : bounds[1, own[-1]]]
            yield chosen, found[chosen - span.start]
