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


cdef inline void box_muller(real* first, real* second, int count) noexcept nogil:
    """Turn up to LANES pairs of uniform draws into pairs of independent standard normal ones."""
    cdef vec radius = vsqrt(splat(-2) * vlog(splat(1) - load_first(first, count)))
    cdef vec half = splat(M_PI) * (load_first(second, count) - splat(0.5))  # of the angle
    cdef vec sine = splat(1), cosine = splat(1)
    cdef int i
    for i in range(10, 0, -1):  # Taylor's series
        sine = splat(1) - sine * (half * half * splat(1.0 / (2 * i * (2 * i + 1))))
        cosine = splat(1) - cosine * (half * half * splat(1.0 / (2 * i * (2 * i - 1))))
    sine *= half
    sine, cosine = radius * splat(2) * sine * cosine, radius * (cosine * cosine - sine * sine)
    memcpy(first, &cosine, count * sizeof(real))
    memcpy(second, &sine, count * sizeof(real))


cdef inline void colour_row(real* x, const real* upper, index D) noexcept nogil:
    """Multiply a row by an upper triangular matrix, from its end so as to work in place."""
    cdef index j, first, stop = D
    cdef vec total
    while stop:
        first, total = max(0, stop - LANES), splat(0)
        for j in range(stop):
            total += splat(x[j]) * load_first(upper + j * D + first, stop - first)
        for j in range(stop - first):
            x[first + j] = lanes(&total)[j]
        stop = first


def gaussian_noise(rng, const real[:, :, ::1] roots not None,
                   const int64_t[::1] components not None, int n_threads):
    """Draw a row about 0 for each component. The roots are upper Cholesky factors, (K, D, D),
    or standard deviations, (K, 1, D).
    """
    cdef index i, j, n = components.shape[0], D = roots.shape[2], n_pairs = n * D // 2 + 1
    require(roots.shape[1] in (1, D), "roots")
    require_indices(components, roots.shape[0])
    result = rng.random(2 * n_pairs, "f4" if REAL_BITS == 32 else "f8")
    cdef real[::1] values = result
    cdef real* x = &values[0]
    n_threads = max(1, min(n_threads, 8 * n * D // THREAD_WORK))
    for i in prange(n_pairs // LANES, nogil=True, num_threads=n_threads):
        box_muller(x + i * LANES, x + n_pairs + i * LANES, LANES)
    box_muller(x + n_pairs - n_pairs % LANES, x + 2 * n_pairs - n_pairs % LANES, n_pairs % LANES)
    for i in prange(n, nogil=True, num_threads=n_threads):
        if roots.shape[1] > 1:
            colour_row(x + i * D, &roots[components[i], 0, 0], D)
        else:
            for j in range(D):
                x[i * D + j] *= roots[components[i], 0, j]
    return result[:n * D].reshape(n, D)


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


def importance(const int64_t[::1] owners not None, const real[::1] log_densities not None,
               const double[::1] weights, index n_components):
    """Return each row's share of its component's weight, plus its share of the misfit, (n,).

    A row's misfit is the fourth power of how far its log-density is below the component's mean.
    """
    cdef index i, k, n = owners.shape[0]
    require(log_densities.shape[0] == n and (weights is None or weights.shape[0] == n), "rows")
    require_indices(owners, n_components)
    result = np.empty(n)
    cdef double[::1] out = result, counts, means, misfits
    counts, means, misfits = np.full((3, n_components), 1e-300)
    cdef double weight, shortfall
    for i in range(n):
        k, weight = owners[i], 1 if weights is None else weights[i]
        counts[k] += weight
        means[k] += weight * log_densities[i]
    for k in range(n_components):
        means[k] /= counts[k]
    for i in range(n):
        k, weight = owners[i], 1 if weights is None else weights[i]
        shortfall = means[k] - log_densities[i]
        shortfall = (shortfall + fabs(shortfall)) / 2  # a branch would often be mispredicted
        out[i] = weight * (shortfall * shortfall) * (shortfall * shortfall)
        misfits[k] += out[i]
    for i in range(n):
        k, weight = owners[i], 1 if weights is None else weights[i]
        out[i] = weight / counts[k] + out[i] / misfits[k]
    return result
