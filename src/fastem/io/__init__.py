"""Audio, features, and the files of Kaldi, HTK, pyannote and speaker evaluations."""

from .audio import read_audio
from .features import mfcc
from .rttm import Turn, read_rttm, write_rttm

__all__ = ["Turn", "mfcc", "read_audio", "read_rttm", "write_rttm"]
