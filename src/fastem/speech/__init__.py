"""Speech detection, speaker verification and diarization, and the measures of each."""

from .calibration import Calibration, s_norm
from .conversation import diarize_audio
from .der import DiarizationErrors, diarization_error_rate
from .detection import Detection, detect_speech
from .diarization import Diarization, diarize
from .metrics import DetCurve, bayes_threshold, cllr, det_curve, equal_error_rate, min_dcf
from .scoring import score_trials
from .verification import Verifier, Voice

__all__ = [
    "Calibration",
    "DetCurve",
    "Detection",
    "Diarization",
    "DiarizationErrors",
    "Verifier",
    "Voice",
    "bayes_threshold",
    "cllr",
    "det_curve",
    "detect_speech",
    "diarization_error_rate",
    "diarize",
    "diarize_audio",
    "equal_error_rate",
    "min_dcf",
    "s_norm",
    "score_trials",
]
