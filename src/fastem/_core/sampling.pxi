# Turning uniform and normal draws into draws from a model.

cdef inline index search(const double* cumulative, index count, double value) noexcept nogil:
    """The first place where `cumulative` exceeds `value` times its last entry."""
    cdef index low = 0, half
    value *= cumulative[count - 1]
    while count > 1:
        half = count // 2
        low += half if cumulative[low + half - 1] <= value else 0
        count -= half
    return low


def choose(const double[:, ::1] cumulative not None, const int64_t[::1] rows not None,
           const double[::1] uniforms not None):
    """Draw a column for each of `rows`, from cumulative probabilities."""
    cdef index i, n = rows.shape[0]
    require(uniforms.shape[0] == n and cumulative.shape[1] > 0, "draws")
    result = np.empty(n, np.int64)
    cdef int64_t[::1] out = result
    for i in range(n):
        require(0 <= rows[i] < cumulative.shape[0], "components")
        out[i] = search(&cumulative[rows[i], 0], cumulative.shape[1], uniforms[i])
    return result


def walk(const int64_t[::1] first_arc not None, const int64_t[::1] targets not None,
         const double[::1] cumulative not None, index state, const double[::1] uniforms not None):
    """Walk a chain from `state`, over arcs sorted by source, until a state has no way out."""
    cdef index first, count, n = 0
    require(targets.shape[0] == cumulative.shape[0], "arcs")
    result = np.empty(uniforms.shape[0], np.int64)
    cdef int64_t[::1] states = result
    while n < uniforms.shape[0]:
        require(0 <= state < first_arc.shape[0] - 1, "states")
        first, count = first_arc[state], first_arc[state + 1] - first_arc[state]
        if count <= 0:
            break
        require(0 <= first <= targets.shape[0] - count, "arcs")
        states[n] = state
        state = targets[first + search(&cumulative[first], count, uniforms[n])]
        n += 1
    return result[:n]


def colour(double[:, ::1] noise not None, whitening, const int64_t[::1] components not None):
    """Give each row of white noise, in place, the covariance of its component."""
    cdef const double[:, :, ::1] upper = np.ascontiguousarray(whitening.mT)
    cdef index row, j, D = noise.shape[1]
    cdef const double* column
    cdef double* x
    require(components.shape[0] == noise.shape[0]
            and upper.shape[1] == upper.shape[2] == D, "noise")
    require_indices(components, upper.shape[0])
    with nogil:
        for row in range(noise.shape[0]):
            x = &noise[row, 0]
            for j in range(D):
                column = &upper[components[row], j, 0]
                x[j] /= column[j]
                subtract_multiple(x + j + 1, column + j + 1, x[j], D - j - 1)


def feed_back(double[:, ::1] series not None, const double[:, :, ::1] coefficients not None,
              const int64_t[::1] components not None):
    """Add to each row, in place, its component's combination of the rows before it.

    The coefficients are (K, D, order D), the latest row's first. Rows before the first are 0.
    """
    cdef index row, i, j, D = series.shape[1]
    require(components.shape[0] == series.shape[0] and coefficients.shape[1] == D, "series")
    for row in range(series.shape[0]):
        require(0 <= components[row] < coefficients.shape[0], "components")
        for i in range(D):
            for j in range(min(coefficients.shape[2], row * D)):
                series[row, i] += (coefficients[components[row], i, j]
                                   * series[row - 1 - j // D, j % D])
