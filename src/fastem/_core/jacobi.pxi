# Jacobi's rotations of symmetric matrices. Unlike LAPACK's routines, they find small eigenvalues
# accurately beside large ones, as when columns have very different units. Axes are held as rows.

cdef enum:
    MOST_SWEEPS = 30  # convergence is quadratic, and takes under ten


cdef inline double best_tangent(double gap, double coupling) noexcept nogil:
    """Return tan t for the rotation that leaves least in the corner of [[a, c], [c, a + gap]]."""
    cdef double rise = gap + sqrt(gap * gap + 4 * coupling * coupling)
    return -2 * coupling / rise if rise > 0 else 0


cdef inline void rotate_rows(
    double* matrix, index D, index i, index j, double cosine, double sine
) noexcept nogil:
    cdef double* first = matrix + i * D
    cdef double* second = matrix + j * D
    cdef index n
    for n in range(D):
        first[n], second[n] = (cosine * first[n] + sine * second[n],
                               cosine * second[n] - sine * first[n])


cdef inline void rotate_symmetric(
    double* matrix, index D, index i, index j, double cosine, double sine
) noexcept nogil:
    cdef double a = matrix[i * D + i], b = matrix[j * D + j], c = matrix[i * D + j]
    cdef double both = cosine * sine
    cdef index n
    rotate_rows(matrix, D, i, j, cosine, sine)
    matrix[i * D + i] = cosine * cosine * a + 2 * both * c + sine * sine * b
    matrix[j * D + j] = sine * sine * a - 2 * both * c + cosine * cosine * b
    matrix[i * D + j] = matrix[j * D + i] = both * (b - a) + (cosine - sine) * (cosine + sine) * c
    for n in range(D):
        matrix[n * D + i], matrix[n * D + j] = matrix[i * D + n], matrix[j * D + n]


cdef void set_identity(double* matrix, index D) noexcept nogil:
    cdef index i
    memset(matrix, 0, D * D * sizeof(double))
    for i in range(D):
        matrix[i * D + i] = 1


cdef void diagonalise(
    double* matrix, double* axes, index D, bint is_sorted, double negligible=1e-15
) noexcept nogil:
    """Turn a matrix into its eigenvalues, on the diagonal, and write its eigenvectors.

    If sorted, the largest comes first. Otherwise each stays as near as it can to its own column.
    A `negligible` correlation is left.
    """
    cdef index _, i, j
    cdef double a, b, c, tangent, cosine
    cdef bint has_turned
    set_identity(axes, D)
    for _ in range(MOST_SWEEPS):
        has_turned = False
        for i in range(D):
            for j in range(i + 1, D):
                a, b, c = matrix[i * D + i], matrix[j * D + j], matrix[i * D + j]
                if c * c > negligible * negligible * fabs(a * b):
                    tangent = best_tangent(fabs(b - a), c if b >= a else -c)
                    cosine, has_turned = 1 / sqrt(1 + tangent * tangent), True
                    rotate_symmetric(matrix, D, i, j, cosine, cosine * tangent)
                    rotate_rows(axes, D, i, j, cosine, cosine * tangent)
                    matrix[i * D + j] = matrix[j * D + i] = 0
        if not has_turned:
            break
    for i in range(D if is_sorted else 0):
        for j in range(i + 1, D):
            if matrix[j * D + j] > matrix[i * D + i]:
                matrix[i * D + i], matrix[j * D + j] = matrix[j * D + j], matrix[i * D + i]
                rotate_rows(axes, D, i, j, 0, 1)


cdef void compose(const double* left, const double* right, double* result, index D) noexcept nogil:
    cdef index i, j
    memset(result, 0, D * D * sizeof(double))
    for i in range(D):
        for j in range(D):
            subtract_multiple(result + i * D, right + j * D, -left[i * D + j], D)


cdef void turn_to(
    const double* axes, const double* matrix, double* result, double* spare, index D
) noexcept nogil:
    """Write a symmetric matrix in the basis of some axes."""
    cdef index i, j
    compose(axes, matrix, spare, D)
    for i in range(D):
        for j in range(i):
            spare[i * D + j], spare[j * D + i] = spare[j * D + i], spare[i * D + j]
    compose(axes, spare, result, D)


def principal_axes(const double[:, :, ::1] matrices not None, bint is_sorted):
    """Return the eigenvectors of each of (K, D, D) matrices as rows, in `diagonalise`'s order."""
    cdef index k, K = matrices.shape[0], D = matrices.shape[1]
    require(matrices.shape[2] == D, "square matrices")
    result = np.empty((K, D, D))
    cdef double[:, :, ::1] axes = result, turned = np.array(matrices)
    with nogil:
        for k in range(K):
            diagonalise(&turned[k, 0, 0], &axes[k, 0, 0], D, is_sorted)
    return result
