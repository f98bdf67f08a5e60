"""The errors for data to which a model gives a probability of 0."""

import numpy as np

from ..data import Dataset
from ..exceptions import ImpossibleDataError

CHECK_ROW = "Check the data there, and any zeros among the model's probabilities."


def impossible_sequence(
    data: Dataset, sequence: int, is_dead_end: np.ndarray, constraint: str = "the transitions"
) -> ImpossibleDataError:
    """Return the error for a sequence that no path of states can produce.

    Parameters
    ----------
    data : Dataset
    sequence : int
    is_dead_end : ndarray of shape (n_frames,)
        For each of its frames, whether no path gets past that frame.
    constraint : str
        What limits the paths, apart from any labels.
    """
    if not is_dead_end.any():
        return ImpossibleDataError(
            f"No path through sequence {sequence} reaches an end state. Check that the sequence "
            "is long enough to get there, or allow more end states."
        )
    labels = "" if data.labels is None else " and the labels"
    return ImpossibleDataError(
        f"No state that {constraint}{labels} allow can produce sequence {sequence}, frame "
        f"{is_dead_end.argmax()}. {CHECK_ROW}"
    )
