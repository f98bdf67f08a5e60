"""PLDA for pyannote's VBx clustering."""

from pathlib import Path

import numpy as np

from ..storage.writing import replacing_together, write_npz
from ..subspace import PLDA
from .kaldi_models import affine_steps
from .text import FilePath

LEAST_PSI = 1e-6  # pyannote divides by psi


def write_pyannote_plda(folder: FilePath, plda: PLDA) -> None:
    """Write a PLDA model as pyannote's files `xvec_transform.npz` and `plda.npz`.

    Parameters
    ----------
    folder : path
        Where to write the two files. It is created if necessary.
    plda : PLDA
        A fitted model. It must have ``normalize_length=True``, because pyannote always normalises
        lengths.
    """
    mean, projection = affine_steps(plda)
    if not plda.preprocessing_.normalize_length:
        raise ValueError(
            "pyannote normalises the length of every embedding, so fit the model with "
            "normalize_length=True, as in PLDA(lda=128, whiten=True, normalize_length=True)."
        )
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = Path(folder, "xvec_transform.npz"), Path(folder, "plda.npz")
    with replacing_together(paths) as (first, second):
        # With no second mean, pyannote's first length normalisation cancels in its second.
        write_npz(first, mean1=mean, lda=projection, mean2=np.zeros(projection.shape[1]))
        write_npz(second, mu=plda.mean_, tr=plda.transform_, psi=np.maximum(plda.psi_, LEAST_PSI))
