# Many small symmetric matrices at once, with no BLAS threads to compete with ours.

cdef inline void subtract_multiple(
    double* target, const double* source, double factor, index count
) noexcept nogil:
    cdef index i
    for i in range(count):
        target[i] -= factor * source[i]


cdef inline void subtract_four(
    double* target, const double* rows, const double* column, index D, index count
) noexcept nogil:
    """Subtract multiples of four rows in one sweep. The factors run down a column."""
    cdef double a = column[0], b = column[D], c = column[2 * D], d = column[3 * D]
    cdef index i
    for i in range(count):
        target[i] = (target[i] - a * rows[i] - b * rows[D + i] - c * rows[2 * D + i]
                     - d * rows[3 * D + i])


cdef bint factorise_one(
    const double* covariance, index D, double* upper, double* whitening
) noexcept nogil:
    cdef index i, j
    cdef double scale
    for i in range(D):
        memcpy(upper + i * D + i, covariance + i * D + i, (D - i) * sizeof(double))
        whitening[i * D + i] = 1
        for j in range(0, i - 3, 4):
            subtract_four(upper + i * D + i, upper + j * D + i, upper + j * D + i, D, D - i)
            subtract_four(whitening + i * D, whitening + j * D, upper + j * D + i, D, j + 4)
        for j in range(i - i % 4, i):
            subtract_multiple(upper + i * D + i, upper + j * D + i, upper[j * D + i], D - i)
            subtract_multiple(whitening + i * D, whitening + j * D, upper[j * D + i], j + 1)
        if not upper[i * D + i] > 0:
            return False
        scale = 1 / sqrt(upper[i * D + i])
        for j in range(i, D):
            upper[i * D + j] *= scale
        for j in range(i + 1):
            whitening[i * D + j] *= scale
    return True


def whiten(const double[:, :, ::1] covariances not None, int n_threads):
    """Return the inverse lower Cholesky factors, with NaN for a matrix not positive definite."""
    cdef index k, i, K = covariances.shape[0], D = covariances.shape[1]
    require(covariances.shape[2] == D, "square matrices")
    result = np.zeros((K, D, D))
    cdef double[:, :, ::1] whitening = result
    n_threads = max(1, min(n_threads, K, K * D * D * D // THREAD_WORK))
    cdef Memory memory = Memory()
    cdef double* uppers = <double*> memory.take(n_threads * D * D * sizeof(double))
    for k in prange(K, nogil=True, num_threads=n_threads, use_threads_if=n_threads > 1):
        if not factorise_one(&covariances[k, 0, 0], D, uppers + threadid() * D * D,
                             &whitening[k, 0, 0]):
            for i in range(D):
                whitening[k, i, i] = NAN
    return result


def unpack_symmetric(const double[:, :] packed not None, index D):
    """Expand (K, D (D + 1) / 2) lower triangles into (K, D, D) matrices."""
    require(packed.shape[1] == triangle(D), "triangles")
    result = np.empty((packed.shape[0], D, D))
    cdef double[:, :, ::1] matrices = result
    cdef index k, i, j
    for k in range(packed.shape[0]):
        for i in range(D):
            for j in range(i + 1):
                matrices[k, i, j] = matrices[k, j, i] = packed[k, triangle(i) + j]
    return result
