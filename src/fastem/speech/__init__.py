"""Speech detection, speaker verification and diarization, and the measures of each."""

from .metrics import DetCurve, bayes_threshold, cllr, det_curve, equal_error_rate, min_dcf

__all__ = ["DetCurve", "bayes_threshold", "cllr", "det_curve", "equal_error_rate", "min_dcf"]
