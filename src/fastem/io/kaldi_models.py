"""Kaldi's GMMs, PLDA models, i-vector extractors and transforms."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..aliases import CovarianceType
from ..data.checks import check_array, require_all
from ..mixture import GaussianMixture
from ..storage.writing import replacing, replacing_together
from ..subspace import PLDA, TotalVariability
from .kaldi_objects import BINARY, ObjectReader, encode_array
from .text import FilePath, reading


@contextlib.contextmanager
def _opened(path: FilePath) -> Iterator[ObjectReader]:
    with reading(path), open(path, "rb") as file:
        reader = ObjectReader(file)
        reader.start()
        try:
            with np.errstate(over="raise", invalid="raise", divide="raise"):
                yield reader
        except (FloatingPointError, np.linalg.LinAlgError) as error:
            raise ValueError(f"its numbers are damaged: {error}.") from None


def _encoded(*parts: str | bytes) -> bytes:
    """Return a binary file of tokens and encoded arrays."""
    return BINARY + b"".join(f"{p} ".encode() if isinstance(p, str) else p for p in parts)


def read_array(path: FilePath) -> np.ndarray:
    """Read a Kaldi file that holds one vector or matrix, such as mean.vec or transform.mat.

    Parameters
    ----------
    path : path
        A binary or text file.

    Returns
    -------
    ndarray of shape (n,) or (n_rows, n_columns)
        The vector or the matrix.
    """
    with _opened(path) as reader:
        array = reader.array()
        if reader.word():
            raise ValueError("it holds more than one vector or matrix. Try read_archive.")
        return array


def read_gmm(path: FilePath, **settings: Any) -> GaussianMixture:
    """Read a Kaldi GMM with diagonal or full covariances.

    Parameters
    ----------
    path : path
        A binary or text file, such as final.dubm.
    **settings
        Further arguments of `fastem.GaussianMixture`.

    Returns
    -------
    GaussianMixture
        A fitted model.
    """
    with _opened(path) as reader:
        is_diagonal = reader.expect("<DiagGMM>", "<FullGMM>") == "<DiagGMM>"
        if reader.expect("<GCONSTS>", "<WEIGHTS>") == "<GCONSTS>":
            reader.array()
            reader.expect("<WEIGHTS>")
        weights = check_array("<WEIGHTS>", reader.array(), (None,))
        if abs(weights.sum() - 1) < 1e-3:  # they were rounded to be stored
            weights /= weights.sum()
        token = reader.expect("<MEANS_INVVARS>" if is_diagonal else "<MEANS_INVCOVARS>")
        scaled = check_array(token, reader.array(), (len(weights), None))
        token = reader.expect("<INV_VARS>" if is_diagonal else "<INV_COVARS>")
        if is_diagonal:
            precisions = check_array(token, reader.array(), scaled.shape)
            require_all(precisions > 0, token, precisions, "positive")
            means, covariances = scaled / precisions, 1 / precisions
        else:
            covariances = _read_inverses(reader, token, *scaled.shape)
            means = np.einsum("kij,kj->ki", covariances, scaled)
        reader.expect("</DiagGMM>" if is_diagonal else "</FullGMM>")
        form: CovarianceType = "diag" if is_diagonal else "full"
        return GaussianMixture.from_parameters(weights, means, covariances, form, **settings)


def _read_inverses(reader: ObjectReader, name: str, K: int, D: int) -> np.ndarray:
    matrices = [check_array(name, reader.array(is_symmetric=True), (D, D)) for _ in range(K)]
    inverses = np.linalg.inv(matrices)
    return (inverses + inverses.mT) / 2


def write_gmm(path: FilePath, gmm: GaussianMixture) -> None:
    """Write a Gaussian mixture in Kaldi's binary format.

    Parameters
    ----------
    path : path
        The file to write.
    gmm : GaussianMixture
        A fitted model. It is written as a DiagGMM if its covariances are diagonal or spherical, and
        otherwise as a FullGMM.
    """
    _require(gmm, GaussianMixture)
    if gmm.uniform_noise:
        raise ValueError("Kaldi's mixtures have no uniform noise. Fit one without it.")
    model: Any = gmm._model()
    means, (K, D) = model.emission.means, model.emission.means.shape
    with np.errstate(divide="ignore", over="ignore"):
        if model.emission.is_diagonal:
            tokens = "<DiagGMM>", "<MEANS_INVVARS>", "<INV_VARS>", "</DiagGMM>"
            precisions = np.broadcast_to(np.reshape(gmm.precisions_, (K, -1)), (K, D))
            scaled, blocks = means * precisions, [precisions]
        else:
            tokens = "<FullGMM>", "<MEANS_INVCOVARS>", "<INV_COVARS>", "</FullGMM>"
            blocks = list(np.broadcast_to(gmm.precisions_, (K, D, D)))
            scaled = np.einsum("kij,kj->ki", blocks, means)
        constants = model.log_joint(np.zeros((1, D)))[0].astype(np.float32)
        weights, scaled, *blocks = (a.astype(np.float32) for a in (model.weights, scaled, *blocks))
    is_full = tokens[0] == "<FullGMM>"
    diagonals = np.array([block.diagonal() if is_full else block for block in blocks])
    if not (np.isfinite(scaled).all() and np.isfinite(diagonals).all() and diagonals.all()):
        raise ValueError(
            "Kaldi's GMMs are in float32, which cannot hold this one; rescale the data."
        )
    if is_full:
        _require_definite(np.array(blocks))
    content = _encoded(
        *(tokens[0], "<GCONSTS>", encode_array(constants), "<WEIGHTS>", encode_array(weights)),
        *(tokens[1], encode_array(scaled), tokens[2]),
        *(encode_array(block, is_full) for block in blocks),
        tokens[3],
    )
    with replacing(path) as file:
        file.write(content)


def _require_definite(precisions: np.ndarray) -> None:
    """Refuse precisions, (K, D, D), that Kaldi could not factorise and invert in float32."""
    scales = np.sqrt(precisions.diagonal(axis1=1, axis2=2), dtype=float)
    least = np.linalg.eigvalsh(precisions / scales[:, :, None] / scales[:, None, :])[:, 0]
    # Rounding each entry of a matrix with a unit diagonal moves an eigenvalue by under D eps.
    if (is_singular := least <= precisions.shape[1] * np.finfo(np.float32).eps).any():
        raise ValueError(
            f"The covariance of component {is_singular.argmax()} is singular in float32, which "
            "Kaldi's GMMs are stored in. Leave out columns that the others determine, such as "
            "one of several proportions that sum to 1, or raise reg_covar."
        )


def read_plda(
    path: FilePath, scoring_norm: Literal["kaldi", "simple"] | None = "kaldi", **settings: Any
) -> PLDA:
    """Read a Kaldi PLDA model.

    Parameters
    ----------
    path : path
        A binary or text file.
    scoring_norm : {"kaldi", "simple"} or None, default="kaldi"
        The length normalisation in scoring; see `fastem.PLDA`. The default gives the scores of
        ivector-plda-scoring.
    **settings
        Further arguments of `fastem.PLDA`.

    Returns
    -------
    PLDA
        A fitted model.
    """
    with _opened(path) as reader:
        reader.expect("<Plda>")
        mean, transform, psi = reader.array(), reader.array(), reader.array()
        reader.expect("</Plda>")
        return PLDA.from_diagonal(mean, transform, psi, scoring_norm=scoring_norm, **settings)


def write_plda(path: FilePath, plda: PLDA, transform: FilePath | None = None) -> None:
    """Write a PLDA model in Kaldi's binary format.

    Parameters
    ----------
    path : path
        The file to write.
    plda : PLDA
        A fitted model.
    transform : path, optional
        Where to write the centring and projection, as a matrix for ivector-transform. It is
        required if the model has preprocessing. If the model normalises lengths, run
        ivector-normalize-length after ivector-transform.
    """
    _require(plda, PLDA)
    steps = plda._model().preprocessing
    if transform is None and any(step is not False for step in steps.arrays().values()):
        raise ValueError(
            "Kaldi's PLDA file has no room for this model's preprocessing. Pass transform=, the "
            "path of a matrix to write for ivector-transform."
        )
    if transform is not None and Path(transform).resolve() == Path(path).resolve():
        raise ValueError("The model and its transform need different paths.")
    arrays = np.asarray(plda.mean_, float), plda.transform_, plda.psi_
    contents = [(path, _encoded("<Plda>", *map(encode_array, arrays), "</Plda>"))]
    if transform is not None:
        mean, projection = affine_steps(plda)
        matrix = np.column_stack([projection.T, -mean @ projection])
        contents.append((transform, _encoded(encode_array(matrix))))
    with replacing_together([target for target, _ in contents]) as files:
        for file, (_, content) in zip(files, contents, strict=True):
            file.write(content)


def affine_steps(plda: PLDA) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean, (D,), and the projection, (D, d), of a model's preprocessing."""
    _require(plda, PLDA)
    steps = plda._model().preprocessing
    projection = np.eye(len(plda.psi_)) if steps.projection is None else steps.projection
    return np.zeros(len(projection)) if steps.mean is None else steps.mean, projection


def read_extractor(path: FilePath, ubm: GaussianMixture, **settings: Any) -> TotalVariability:
    """Read a Kaldi i-vector extractor.

    Parameters
    ----------
    path : path
        A binary or text file, such as final.ie.
    ubm : GaussianMixture
        The universal background model, which gives the posteriors of the frames.
    **settings
        Further arguments of `fastem.TotalVariability`.

    Returns
    -------
    TotalVariability
        A fitted model, which gives the same i-vectors as ivector-extract.
    """
    with _opened(path) as reader:
        reader.expect("<IvectorExtractor>")
        reader.expect("<w>")
        if reader.array().size:
            raise ValueError("its weights depend on the i-vector; train with --use-weights=false.")
        reader.expect("<w_vec>")
        reader.array()
        reader.expect("<M>")
        loadings = check_array("<M>", [reader.array() for _ in range(reader.count())], (None,) * 3)
        covariances = _read_inverses(reader, reader.expect("<SigmaInv>"), *loadings.shape[:2])
        reader.expect("<IvectorOffset>")
        means = reader.number() * loadings[:, :, 0]
        reader.expect("</IvectorExtractor>")
        return TotalVariability.from_parameters(ubm, loadings, means, covariances, **settings)


def _require(model: Any, kind: type) -> None:
    if not isinstance(model, kind):
        raise TypeError(f"This needs a {kind.__name__}, not a {type(model).__name__}.")
