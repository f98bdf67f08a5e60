# The rows of a matrix of any type of number, converted a few at a time as a kernel reads them.

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport strchr, strlen

ctypedef fused number:
    signed char
    unsigned char
    short
    unsigned short
    int
    unsigned int
    long
    unsigned long
    long long
    unsigned long long
    float
    double


cdef enum:
    LEAST_CONVERTED = 128  # values at once; the compiler's vectors take 32 or 64 bytes
    THREAD_BYTES = 1 << 19  # worth another thread's reading
    AHEAD = 16              # rows that are asked for before they are needed


cdef inline void convert(const number* values, index count, real* out) noexcept nogil:
    cdef index i
    for i in range(count):
        out[i] = <real> values[i]


@cython.final
@cython.internal
cdef class Rows:
    """A C-ordered, aligned matrix of booleans, integers, float32 or float64."""

    cdef Py_buffer view
    cdef index shape[2]
    cdef char code         # of the type, as in the struct module
    cdef index n_in_place  # the rows before this one need no conversion

    def __cinit__(self, X not None):
        PyObject_GetBuffer(X, &self.view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
        self.code = self.view.format[strlen(self.view.format) - 1]
        require(self.view.ndim == 2 and X.dtype.isnative and X.dtype.kind != "c"
                and strchr(b"?bBhHiIlLqQfd", self.code) != NULL, "type of the rows")
        self.shape[0], self.shape[1] = self.view.shape[0], self.view.shape[1]
        self.n_in_place = self.shape[0] if self.code == (c"f" if REAL_BITS == 32 else c"d") else 0

    def __dealloc__(self):
        PyBuffer_Release(&self.view)

    cdef inline const real* read(self, index first, index count, real* room) noexcept nogil:
        """Return `count` rows: where they lie, or else in `room`. The last row repeats."""
        if first + count < self.n_in_place:
            return <const real*> self.view.buf + first * self.shape[1]
        cdef index i, row_bytes = self.shape[1] * self.view.itemsize
        for i in range(ceil_div(count * row_bytes, 64)):  # for the next call
            prefetch(<const char*> self.view.buf + (first + count) * row_bytes + 64 * i)
        self.write(first, count, room)
        return room

    cdef inline index run_length(self) noexcept nogil:
        """Return how many rows are worth converting at once: WIDTH times a power of two."""
        cdef index length = WIDTH
        while length * self.shape[1] < LEAST_CONVERTED:
            length *= 2
        return length

    cdef void write(self, index first, index count, real* out) noexcept nogil:
        cdef index i, D = self.shape[1], n_rows = min(count, self.shape[0] - first), n = n_rows * D
        cdef const char* values = <const char*> self.view.buf + first * D * self.view.itemsize
        if self.code == c"B" or self.code == c"?":
            convert(<const unsigned char*> values, n, out)
        elif self.code == c"b":
            convert(<const signed char*> values, n, out)
        elif self.code == c"h":
            convert(<const short*> values, n, out)
        elif self.code == c"H":
            convert(<const unsigned short*> values, n, out)
        elif self.code == c"i":
            convert(<const int*> values, n, out)
        elif self.code == c"I":
            convert(<const unsigned int*> values, n, out)
        elif self.code == c"l":
            convert(<const long*> values, n, out)
        elif self.code == c"L":
            convert(<const unsigned long*> values, n, out)
        elif self.code == c"q":
            convert(<const long long*> values, n, out)
        elif self.code == c"Q":
            convert(<const unsigned long long*> values, n, out)
        elif self.code == c"f":
            convert(<const float*> values, n, out)
        else:
            convert(<const double*> values, n, out)
        for i in range(n if self.code == c"?" else 0):  # any byte but 0 is true
            out[i] = min(out[i], <real> 1)
        for i in range(n_rows, count):
            memcpy(out + i * D, out + n - D, D * sizeof(real))


def gather_rows(X not None, const int64_t[::1] chosen not None, real[:, ::1] out not None,
                int n_threads):
    """Fill `out`, (n, D), with the chosen rows of X."""
    cdef Rows rows = Rows(X)
    cdef index part, n = chosen.shape[0], D = rows.shape[1]
    require(out.shape[0] == n and out.shape[1] == D, "gathered rows")
    require_indices(chosen, rows.shape[0])
    n_threads = max(1, min(n_threads, n * D * sizeof(real) // THREAD_BYTES))
    for part in prange(n_threads, nogil=True, num_threads=n_threads, use_threads_if=n_threads > 1):
        gather_runs(rows, chosen, n * part // n_threads, n * (part + 1) // n_threads, out)


cdef void gather_runs(
    Rows rows, const int64_t[::1] chosen, index first, index stop, real[:, ::1] out
) noexcept nogil:
    """Convert consecutive rows together."""
    cdef index i, row_bytes = rows.shape[1] * rows.view.itemsize
    for i in range(first + 1, stop + 1):
        if i + AHEAD < stop:
            prefetch(<const char*> rows.view.buf + chosen[i + AHEAD] * row_bytes)
        if i == stop or chosen[i] != chosen[i - 1] + 1:
            rows.write(chosen[first], i - first, &out[first, 0])
            first = i
