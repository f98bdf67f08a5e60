"""Noise-contrastive estimation."""

from .estimator import NoiseContrastive

__all__ = ["NoiseContrastive"]
