"""Speech detection, speaker verification and diarization, and the measures of each."""

from .metrics import DetCurve, bayes_threshold, cllr, det_curve, equal_error_rate, min_dcf
from .scoring import score_trials

__all__ = [
    "DetCurve",
    "bayes_threshold",
    "cllr",
    "det_curve",
    "equal_error_rate",
    "min_dcf",
    "score_trials",
]
