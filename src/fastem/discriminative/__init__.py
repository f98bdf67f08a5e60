"""Estimation by telling things apart: classes from each other, or data from noise."""

from .classifier import GenerativeClassifier
from .contrastive import NoiseContrastive

__all__ = ["GenerativeClassifier", "NoiseContrastive"]
