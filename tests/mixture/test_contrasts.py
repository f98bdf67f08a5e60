"""Coordinates without the noise keep the directions in which clusters lie, and only those."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastem.emissions.clustering import standardize
from fastem.start.contrasts import discriminant_axes, lumpy_axes, negentropy


def hidden_in_noise(rng):
    labels = rng.integers(3, size=6000)
    X = rng.normal(size=(6000, 10))
    X[:, 4] += 8 * labels
    return X, labels


def test_negentropy_agrees_with_closed_forms():
    rng = np.random.default_rng(0)
    n = 200_000
    X = np.column_stack([rng.normal(size=n), rng.random(n), rng.exponential(size=n)])
    gaussian = np.log(2 * np.pi * np.e) / 2
    expected = [0, gaussian - np.log(12) / 2, gaussian - 1]
    assert_allclose(negentropy(standardize(X), rng), expected, atol=0.02)


def test_rounding_is_not_taken_for_lumps():
    rng = np.random.default_rng(0)
    assert negentropy(standardize(rng.normal(0, 2, (20_000, 1)).round()), rng) < 0.01


def test_discriminant_axes_find_a_rotated_direction():
    rng = np.random.default_rng(0)
    X, labels = hidden_in_noise(rng)
    axes = discriminant_axes(standardize(X @ rng.normal(size=(10, 10))), labels)
    assert axes.shape == (6000, 1)
    assert abs(np.corrcoef(axes[:, 0], X[:, 4])[0, 1]) > 0.99


def test_random_labels_have_no_discriminant_axes():
    rng = np.random.default_rng(0)
    X, labels = hidden_in_noise(rng)
    assert discriminant_axes(standardize(X), rng.permutation(labels)) is None


@pytest.mark.parametrize("seed", range(3))
def test_lumpy_axes_keep_the_clustered_column(seed):
    rng = np.random.default_rng(seed)
    X, _ = hidden_in_noise(rng)
    axes = lumpy_axes(standardize(X), rng)
    assert axes.shape == (6000, 1)
    assert abs(np.corrcoef(axes[:, 0], X[:, 4])[0, 1]) > 0.999
