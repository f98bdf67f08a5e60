"""Speech detection, speaker verification and diarization, and the measures of each."""

from .calibration import Calibration, s_norm
from .metrics import DetCurve, bayes_threshold, cllr, det_curve, equal_error_rate, min_dcf
from .scoring import score_trials
from .verification import Verifier, Voice

__all__ = [
    "Calibration",
    "DetCurve",
    "Verifier",
    "Voice",
    "bayes_threshold",
    "cllr",
    "det_curve",
    "equal_error_rate",
    "min_dcf",
    "s_norm",
    "score_trials",
]
