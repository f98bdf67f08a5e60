"""Speech detection, speaker verification, diarization, alignment and recognition, with measures."""

from ..docstrings import expand_references
from .acoustic import AcousticModel, Alignment, Interval
from .calibration import Calibration, s_norm
from .conversation import diarize_audio
from .der import DiarizationErrors, diarization_error_rate
from .detection import Detection, detect_speech
from .diarization import Diarization, diarize
from .metrics import DetCurve, bayes_threshold, cllr, det_curve, equal_error_rate, min_dcf
from .scoring import score_trials
from .verification import Verifier, Voice
from .wer import WordErrors, word_error_rate

__all__ = [
    "AcousticModel",
    "Alignment",
    "Calibration",
    "DetCurve",
    "Detection",
    "Diarization",
    "DiarizationErrors",
    "Interval",
    "Verifier",
    "Voice",
    "WordErrors",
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
    "word_error_rate",
]
expand_references(__name__)
