"""Recordings, features or embeddings by key, as the speech commands take them."""

import argparse
from collections.abc import Iterable, Iterator
from typing import Any

from ..estimator.base import Estimator
from ..subspace import PLDA
from .inputs import Inputs, has_audio
from .models import column_names
from .recordings import spoken_utterances


def takes_vectors(model: Estimator) -> bool:
    """Return whether a model's utterances are embeddings."""
    return isinstance(model, PLDA) or getattr(model, "method", None) == "plda"


def read_utterances(
    paths: list[str], options: argparse.Namespace, model: Estimator
) -> dict[str, Any]:
    """Return each key's audio file, frames, embedding or stack of embeddings."""
    inputs = Inputs(paths, options, column_names(model), takes_vectors(model))
    return distinct(entry for path in paths for entry in _entries(inputs, path))


def _entries(inputs: Inputs, path: str) -> Iterator[tuple[str, Any]]:
    if has_audio(path, inputs.options):
        if inputs.as_vectors:
            raise ValueError(
                f"{path!r} is audio, but this model takes embeddings. "
                "'fit verifier --method ivector' makes one that takes audio."
            )
        yield from spoken_utterances(path, inputs.options.channel)
        return
    for part in inputs.read(path):
        for key, rows in part.sequences():
            if inputs.as_vectors and len(rows) == 1:
                yield key, rows[0]
            elif inputs.as_vectors and not part.is_keyed:
                yield from ((f"{key}-{index}", row) for index, row in enumerate(rows))
            else:
                yield key, rows


def distinct(entries: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Return the entries as a dict, and raise an error if a key occurs twice."""
    found: dict[str, Any] = {}
    for key, value in entries:
        if key in found:
            raise ValueError(
                f"Two inputs have the key {key!r}. Rename one, or give their folder or an scp file."
            )
        found[key] = value
    return found
