# The arithmetic of M-steps. In NumPy it would take many calls, each slower than a small pass.

def moment_means(const double[:] counts not None, const double[:, :] centres not None,
                 const double[:, :] first not None):
    """Return each component's average, or its centre if it has no data."""
    cdef index k, j, K = first.shape[0], D = first.shape[1]
    require(counts.shape[0] == centres.shape[0] == K and centres.shape[1] == D, "moments")
    result = np.empty((K, D))
    cdef double[:, ::1] means = result
    for k in range(K):
        for j in range(D):
            means[k, j] = centres[k, j] + first[k, j] / max(counts[k], 1e-300)
    return result


def move_moments(const double[:] counts not None, const double[:, :] centres not None,
                 const double[:, :] first not None, second not None,
                 const double[:, :] targets not None):
    """Return the first and the second moments, (K, D) or (K, D, D), about the targets."""
    cdef index k, i, j, K = first.shape[0], D = first.shape[1]
    cdef bint is_full = second.ndim == 3
    cdef const double[:, :, :] old = second if is_full else second[:, None]
    require(counts.shape[0] == centres.shape[0] == targets.shape[0] == old.shape[0] == K
            and centres.shape[1] == targets.shape[1] == old.shape[2] == D
            and old.shape[1] == (D if is_full else 1), "moments")
    results = np.empty((K, D)), np.empty(second.shape)
    cdef double[:, ::1] moved = results[0]
    cdef double[:, :, ::1] new = results[1] if is_full else results[1][:, None]
    cdef Memory memory = Memory()
    cdef double* shift = <double*> memory.take(2 * D * sizeof(double))
    cdef double* midway = shift + D  # the first moment half way to the target
    for k in range(K):
        for j in range(D):
            shift[j] = centres[k, j] - targets[k, j]
            moved[k, j] = first[k, j] + counts[k] * shift[j]
            midway[j] = 0.5 * (moved[k, j] + first[k, j])
        for j in range(0 if is_full else D):
            new[k, 0, j] = old[k, 0, j] + 2 * midway[j] * shift[j]
        for i in range(D if is_full else 0):
            for j in range(i + 1):
                new[k, i, j] = new[k, j, i] = (old[k, i, j] + midway[i] * shift[j]
                                               + midway[j] * shift[i])
    return results


def keeps_spread(const double[:] counts not None, const double[:, :] first not None,
                 const double[:, :] squares not None, double share):
    """Return whether each component's sums of squares keep this share about their means."""
    cdef index k, j, K = first.shape[0], D = first.shape[1]
    require(counts.shape[0] == squares.shape[0] == K and squares.shape[1] == D, "moments")
    result = np.ones(K, np.uint8)
    cdef unsigned char[::1] keeps = result
    for k in range(K):
        for j in range(D):
            keeps[k] &= first[k, j] * first[k, j] <= (1 - share) * squares[k, j] * counts[k]
    return result.view(bool)


def gaussian_extremes(const double[:, :] means not None, const double[:, :] variances not None,
                      const double[:, :, ::1] whitening, const double[:, :] floors not None,
                      double nearness):
    """Return the fields of `Extremes`. `whitening` is None for diagonal covariances.

    A component is near its floor if, in some direction, floor / variance may reach `nearness`.
    """
    cdef index k, i, j, K = means.shape[0], D = means.shape[1]
    cdef bint is_full = whitening is not None
    require(variances.shape[0] == floors.shape[0] == K
            and variances.shape[1] == floors.shape[1] == D
            and (not is_full or (whitening.shape[0] == K
                                 and whitening.shape[1] == whitening.shape[2] == D)), "Gaussians")
    cdef Memory memory = Memory()
    cdef double* precisions = <double*> memory.take(D * sizeof(double))
    cdef double least = INFINITY, most = 0, offset = 0, collinearity = 0, precision, trace
    cdef bint is_clear
    near_floor = []
    for k in range(K):
        for j in range(D):
            precisions[j] = 0 if is_full else 1 / variances[k, j]
        for i in range(D if is_full else 0):
            for j in range(i + 1):
                precisions[j] += whitening[k, i, j] * whitening[k, i, j]
        trace, is_clear = 0, True
        for j in range(D):
            precision = precisions[j] if precisions[j] > 0 else INFINITY
            least, most = min(least, precision), max(most, precision)
            offset = max(offset, precision * means[k, j] * means[k, j])
            collinearity = max(collinearity, precision * variances[k, j])
            trace += precision * floors[k, j]  # which bounds the largest eigenvalue
            is_clear &= precision * floors[k, j] < nearness
        if not (trace < nearness if is_full else is_clear):
            near_floor.append(k)
    return least, most, offset, collinearity, near_floor


def normalize_groups(const double[:] values not None, const int64_t[::1] groups, index n_groups,
                     const double[:] fallback not None, double least):
    """Scale each group of values to sum to 1, with `fallback` where it has at most `least`.

    Without `groups`, the values are all in one.
    """
    cdef index i, n = values.shape[0]
    require(fallback.shape[0] == n and n_groups > 0, "values")
    if groups is not None:
        require(groups.shape[0] == n, "groups")
        require_indices(groups, n_groups)
    result = np.empty(n)
    cdef double[::1] shares = result
    cdef double[::1] totals = np.zeros(n_groups)
    cdef double total
    for i in range(n):
        totals[0 if groups is None else groups[i]] += values[i]
    for i in range(n):
        total = totals[0 if groups is None else groups[i]]
        shares[i] = values[i] / total if total > least else fallback[i]
    return result
