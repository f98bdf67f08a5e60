# Quick looks at whole arrays, for validation.

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer


def column_ranges(const real[:, ::1] X not None):
    """Return each column's lowest and highest value, as (2, D), and whether any is NaN."""
    cdef index D = X.shape[1], size = X.shape[0] * D
    # After `period` vectors, each lane is back in the same column.
    cdef index period = D * ceil_div(WIDTH, D), i, first = 0
    cdef const real* values = &X[0, 0]
    cdef Memory memory = Memory()
    cdef vec* low = <vec*> memory.take(2 * period * sizeof(vec))
    cdef vec* high = low + period
    cdef vec x
    cdef uint64_t gaps = 0
    result = np.empty((2, D))
    cdef double[:, ::1] ranges = result
    with nogil:
        fill(low, period, INFINITY)
        fill(high, period, -INFINITY)
        while first + period * LANES <= size:
            for i in range(period):
                x = load(values + first + i * LANES)
                low[i], high[i] = vmin(x, low[i]), vmax(x, high[i])
                gaps |= lanes_less(if_seen(x, splat(0), splat(-1)), splat(0))
            first += period * LANES
        for i in range(size - first):
            if values[first + i] != values[first + i]:
                gaps = 1
            else:
                lanes(low)[i] = min(lanes(low)[i], values[first + i])
                lanes(high)[i] = max(lanes(high)[i], values[first + i])
        ranges[0, :], ranges[1, :] = INFINITY, -INFINITY
        for first in range(min(size, period * LANES) // D):
            for i in range(D):
                ranges[0, i] = min(ranges[0, i], lanes(low)[first * D + i])
                ranges[1, i] = max(ranges[1, i], lanes(high)[first * D + i])
    return result, gaps != 0


def same_bytes(array, bytes snapshot not None):
    """Return whether a contiguous array still holds these bytes."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef bint same = view.len == len(snapshot) and not memcmp(view.buf, <char*> snapshot, view.len)
    PyBuffer_Release(&view)
    return same
