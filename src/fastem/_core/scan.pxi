# Quick looks at whole arrays, for validation.

from cpython.buffer cimport (
    PyBUF_STRIDES,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_CheckBuffer,
    PyObject_GetBuffer,
)


def column_ranges(const real[:, ::1] X not None):
    """Return each column's lowest and highest value, as (2, D), and whether any is NaN."""
    cdef index i, D = X.shape[1], n_whole = X.shape[0] - X.shape[0] % TILE
    result = np.empty((2, D))
    cdef double[:, ::1] ranges = result
    for i in range(D):
        ranges[0, i], ranges[1, i] = INFINITY, -INFINITY
    cdef bint has_gaps = False
    if n_whole < X.shape[0]:
        has_gaps |= widen(&ranges[0, 0], &X[n_whole, 0], X.shape[0] - n_whole, D)
    if n_whole:
        has_gaps |= widen_by_vectors(&ranges[0, 0], &X[0, 0], n_whole, D)
    return result, has_gaps


cdef bint widen(double* ranges, const real* rows, index n_rows, index D) noexcept nogil:
    """Widen the ranges to hold the rows, and return whether any value is NaN."""
    cdef index i, j
    cdef bint has_gaps = False
    cdef double x
    for i in range(n_rows):
        for j in range(D):
            x = rows[i * D + j]
            has_gaps |= x != x
            ranges[j] = x if x < ranges[j] else ranges[j]
            ranges[D + j] = x if x > ranges[D + j] else ranges[D + j]
    return has_gaps


cdef bint widen_by_vectors(double* ranges, const real* rows, index n_rows, index D) except -1:
    # After `period` vectors, each lane of each vector is back in the same column.
    cdef index i, tile, period = D * (WIDTH if D < WIDTH else 1)
    cdef Memory memory = Memory()
    cdef vec* low = <vec*> memory.take(2 * period * sizeof(vec))
    cdef vec* high = low + period
    cdef vec x
    cdef uint64_t gaps = 0
    with nogil:
        fill(low, 2 * period, NAN)
        for tile in range(n_rows * D // (period * LANES)):
            for i in range(period):
                x = load(rows + (tile * period + i) * LANES)
                low[i] = if_seen(x, vmin(low[i], x), low[i])
                high[i] = if_seen(x, vmax(high[i], x), high[i])
                gaps |= lanes_less(if_seen(x, splat(0), splat(-1)), splat(0))
        widen(ranges, lanes(low), 2 * period * LANES // D, D)
    return gaps != 0


def largest_magnitude(const double[:, ::1] ranges not None):
    """Return how far from 0 the ranges reach."""
    cdef double largest = 0
    cdef index j
    require(ranges.shape[0] == 2, "ranges")
    for j in range(ranges.shape[1]):
        largest = max(largest, -ranges[0, j], ranges[1, j])
    return largest


def same_bytes(arrays, list snapshots not None):
    """Return whether these are all C-ordered arrays that still hold those bytes."""
    cdef Py_buffer view
    cdef bint same = True
    cdef bytes snapshot
    cdef index i = 0
    for array in arrays:
        if not (same and i < len(snapshots) and PyObject_CheckBuffer(array)):
            return False
        snapshot, i = snapshots[i], i + 1
        PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
        same = (PyBuffer_IsContiguous(&view, b"C") and view.len == len(snapshot)
                and not differ(<char*> view.buf, snapshot, view.len))
        PyBuffer_Release(&view)
    return same and i == len(snapshots)


cdef bint differ(const char* a, const char* b, index count) noexcept nogil:
    """Faster than memcmp, which has to find the first difference."""
    cdef char changed = 0
    cdef index i
    for i in range(count):
        changed |= a[i] ^ b[i]
    return changed != 0


def distinct_levels(double[:, ::1] columns not None, index n_windows):
    """Move each sorted column's distinct values to its front, leaving out NaN.

    Return how many there are, and the narrowest window that holds 1 / n_windows of them.
    """
    counts, widths = np.zeros(columns.shape[0], np.int64), np.full(columns.shape[0], INFINITY)
    cdef int64_t[::1] n_levels = counts
    cdef double[::1] narrowest = widths
    cdef index i, j, n, window
    cdef double before, x, least
    for j in range(columns.shape[0]):
        n, before, least = 0, -INFINITY, INFINITY
        for i in range(columns.shape[1]):
            x = columns[j, i]
            columns[j, n] = x
            n += x - before > 4e-15 * abs(x)  # more than 0.1 + 0.2 differs from 0.3
            before = x
        window = max(1, n // n_windows)
        for i in range(n - window):
            least = min(least, columns[j, i + window] - columns[j, i])
        n_levels[j], narrowest[j] = n, least
    return counts, widths
