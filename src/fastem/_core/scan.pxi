# Quick looks at whole arrays, for validation.

from cpython.buffer cimport (
    PyBUF_STRIDES,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_CheckBuffer,
    PyObject_GetBuffer,
)


def column_ranges(X not None, int n_threads):
    """Return each column's lowest and highest value, as (2, D), and whether any is NaN."""
    cdef Rows rows = Rows(X)
    cdef index i, D = rows.shape[1], n_tiles = rows.shape[0] // TILE, n_left = rows.shape[0] % TILE
    result = np.empty((2, D))
    cdef double[:, ::1] ranges = result
    for i in range(D):
        ranges[0, i], ranges[1, i] = INFINITY, -INFINITY
    cdef bint has_missing = False
    cdef Memory memory = Memory()
    cdef real* room = <real*> memory.take(n_left * D * sizeof(real))
    if n_left:
        has_missing |= widen(&ranges[0, 0], rows.read(n_tiles * TILE, n_left, room), n_left, D)
    if n_tiles:
        has_missing |= widen_by_tiles(&ranges[0, 0], rows, n_tiles, n_threads)
    return result, has_missing


cdef bint widen(double* ranges, const real* rows, index n_rows, index D) noexcept nogil:
    """Widen the ranges to hold the rows, and return whether any value is NaN."""
    cdef index i, j
    cdef bint has_missing = False
    cdef double x
    for i in range(n_rows):
        for j in range(D):
            x = rows[i * D + j]
            has_missing |= x != x
            ranges[j] = x if x < ranges[j] else ranges[j]
            ranges[D + j] = x if x > ranges[D + j] else ranges[D + j]
    return has_missing


cdef bint widen_by_tiles(double* ranges, Rows rows, index n_tiles, int n_threads) except -1:
    cdef index part, D = rows.shape[1], n_bytes = n_tiles * TILE * D * sizeof(real)
    n_threads = max(1, min(n_threads, n_tiles, n_bytes // THREAD_BYTES))
    cdef index stride = (2 + WIDTH) * D + (GUARD_BYTES // sizeof(vec) if n_threads > 1 else 0)
    cdef Memory memory = Memory()
    cdef vec* bounds = <vec*> memory.take(n_threads * stride * sizeof(vec))
    cdef int n_with_missing = 0
    for part in prange(n_threads, nogil=True, num_threads=n_threads, use_threads_if=n_threads > 1):
        n_with_missing += bound_lanes(rows, n_tiles * part // n_threads,
                                      n_tiles * (part + 1) // n_threads, bounds + part * stride)
    for part in range(n_threads):
        widen(ranges, lanes(bounds + part * stride), 2 * LANES, D)
    return n_with_missing > 0


cdef bint bound_lanes(Rows rows, index first, index stop, vec* bounds) noexcept nogil:
    """Write 2 LANES rows that have the tiles' ranges, and return whether any value is NaN.

    After D vectors, each lane of each vector is back in the same column. Room for a tile
    follows the bounds.
    """
    cdef index i, tile, v, D = rows.shape[1]
    cdef const real* values
    cdef vec x, low, high, missing = splat(0)
    fill(bounds, D, INFINITY)
    fill(bounds + D, D, -INFINITY)
    for tile in range(first, stop):
        values = rows.read(tile * TILE, TILE, lanes(bounds + 2 * D))
        for i in range(D):
            low, high = bounds[i], bounds[D + i]
            for v in range(WIDTH):
                x = load(values + (v * D + i) * LANES)
                low, high, missing = vmin(x, low), vmax(x, high), if_seen(x, missing, splat(-1))
            bounds[i], bounds[D + i] = low, high
    for i in range(D):  # a lane that saw no value must widen nothing
        low, high = bounds[i], bounds[D + i]
        bounds[i] = if_less(high, low, splat(NAN), low)
        bounds[D + i] = if_less(high, low, splat(NAN), high)
    return lanes_less(missing, splat(0)) != 0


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


def distinct_levels(real[:, ::1] columns not None, index n_windows):
    """Move each sorted column's distinct values to its front, leaving out NaN.

    Return how many there are, and the narrowest window that holds 1 / n_windows of them.
    """
    counts, widths = np.empty(columns.shape[0], np.int64), np.empty(columns.shape[0])
    cdef int64_t[::1] n_levels = counts
    cdef double[::1] narrowest = widths
    cdef index j
    for j in range(columns.shape[0]):
        n_levels[j] = drop_repeats(&columns[j, 0], columns.shape[1])
        narrowest[j] = least_rise(&columns[j, 0], n_levels[j], max(1, n_levels[j] // n_windows))
    return counts, widths


cdef index drop_repeats(real* values, index count) noexcept nogil:
    cdef index i, n = 0
    cdef real x, before = -INFINITY
    for i in range(count):
        x = values[i]
        values[n] = x
        n += x - before > 4e-15 * max(x, -x)  # more than 0.1 + 0.2 differs from 0.3
        before = x
    return n


cdef real least_rise(const real* values, index count, index window) noexcept nogil:
    cdef index i, n_whole = max(0, count - window) // LANES * LANES
    cdef vec lowest = splat(INFINITY)
    cdef real least = INFINITY
    for i in range(n_whole // LANES):
        lowest = vmin(load(values + i * LANES + window) - load(values + i * LANES), lowest)
    for i in range(LANES):
        least = min(least, lanes(&lowest)[i])
    for i in range(n_whole, count - window):
        least = min(least, values[i + window] - values[i])
    return least
