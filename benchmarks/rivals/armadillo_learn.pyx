"""Armadillo's `learn` on NumPy's arrays, whose rows are its columns."""

from cython cimport floating
from libc.string cimport memcpy

cdef extern from "<armadillo>" namespace "arma":
    cdef cppclass Mat[T]:
        Mat()
        Mat(T*, size_t, size_t, bint copy)
        const T* memptr()

    cdef cppclass Cube[T]:
        Cube(T*, size_t, size_t, size_t)

    cdef cppclass gmm_dist_mode:
        pass

    cdef cppclass gmm_seed_mode:
        pass

    const gmm_dist_mode eucl_dist
    const gmm_seed_mode keep_existing

cdef extern from "<armadillo>" namespace "arma::gmm_priv":
    cdef cppclass gmm_diag[T]:
        Mat[T] means
        void set_params(Mat[T], Mat[T], Mat[T]) except +
        bint learn(Mat[T], size_t, gmm_dist_mode, gmm_seed_mode, size_t, size_t, T, bint) except +

    cdef cppclass gmm_full[T]:
        Mat[T] means
        void set_params(Mat[T], Cube[T], Mat[T]) except +
        bint learn(Mat[T], size_t, gmm_dist_mode, gmm_seed_mode, size_t, size_t, T, bint) except +


def learn(
    floating[:, ::1] X,
    floating[::1] weights,
    floating[:, ::1] means,
    floating[::1] covariances,
    bint is_full,
    size_t n_iter,
):
    """Run EM from these parameters; overwrite the means, and return them."""
    cdef size_t N = X.shape[0], D = X.shape[1], K = means.shape[0]
    cdef gmm_diag[floating] diag
    cdef gmm_full[floating] full
    cdef Mat[floating]* data = new Mat[floating](&X[0, 0], D, N, False)  # a value would be copied
    centres = Mat[floating](&means[0, 0], D, K, True)
    hefts = Mat[floating](&weights[0], 1, K, True)
    if is_full:
        full.set_params(centres, Cube[floating](&covariances[0], D, D, K), hefts)
        is_done = full.learn(data[0], K, eucl_dist, keep_existing, 0, n_iter, 0, False)
        centres = full.means
    else:
        diag.set_params(centres, Mat[floating](&covariances[0], D, K, True), hefts)
        is_done = diag.learn(data[0], K, eucl_dist, keep_existing, 0, n_iter, 0, False)
        centres = diag.means
    del data
    if not is_done:
        raise ValueError("Armadillo's EM failed")
    memcpy(&means[0, 0], centres.memptr(), K * D * sizeof(floating))
    return means.base
