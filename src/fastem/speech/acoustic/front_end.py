"""The features of an acoustic model."""

import os
from typing import Any, cast

import numpy as np
import scipy

from ...data import read_frames
from ...exceptions import NoSpeechError
from ...io.audio import read_at_most, resample, standardised
from ...io.features import SILENT, cepstra, with_deltas
from ...io.text import FilePath
from ..front_end import FrontEnd

N_COEFFICIENTS = 13
SOUNDLESS = "empty or silent"
QUIET = 0.1  # this fraction of a recording's frames, the quietest, counts as background noise


class PhoneFrontEnd(FrontEnd):
    """MFCCs with two orders of deltas, for every 10 ms. The means are not subtracted."""

    _other_arrays = "Features must have a row for each frame, and 3 to 2048 columns."

    def _frames(self, item: Any, keep_pauses: bool = True) -> np.ndarray:
        # An hour of audio takes hundreds of megabytes. So a file is resampled as it is read, and
        # its samples are scaled in place and freed early.
        is_own = isinstance(item, str | os.PathLike)
        audio = (
            read_at_most(cast(FilePath, item), self.sample_rate) if is_own else self._audio(item)
        )
        if audio is None:
            frames = read_frames(item)
            frames.require_complete("an acoustic model")
            return frames.X
        if self.sample_rate is None:
            raise ValueError(
                "this model was trained on features, so it cannot take audio. If they came from "
                "its `features` method, set sample_rate and train it again."
            )
        if (rate := audio[1]) < self.sample_rate:
            raise ValueError(
                f"audio at {rate} Hz lacks frequencies that this model, of {self.sample_rate} Hz, "
                f"relies on. Train a model with sample_rate={rate}."
            )
        samples = standardised(audio[0], np.asarray(audio[0]) if is_own else None)
        del audio
        if rate > self.sample_rate:  # scale again after resampling, to match a file's features
            samples = resample(samples, rate, self.sample_rate)
            standardised(samples, samples)
        features = cepstra(samples, self.sample_rate, self.n_coefficients)
        del samples
        return with_deltas(_without_digital_silence(features), 2)


def _without_digital_silence(features: np.ndarray) -> np.ndarray:
    """Replace frames of all-zero samples, which no state fits, with background noise."""
    if len(features) and features[:, 0].min() > SILENT:
        return features
    is_sound = scipy.ndimage.minimum_filter1d(features[:, 0] > SILENT, 3)  # frames overlap
    if not is_sound.any():
        raise NoSpeechError(f"the audio is {SOUNDLESS}.")
    sounds = features[is_sound]
    quiet = sounds[sounds[:, 0] <= np.quantile(sounds[:, 0], QUIET)]
    features[~is_sound] = np.resize(quiet, (len(features) - len(sounds), features.shape[1]))
    return features
