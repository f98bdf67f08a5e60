# Scores for a list of trials, each a pair of indices.

def first_outside(const int64_t[:, ::1] pairs not None, uint64_t n_first, uint64_t n_second):
    """Return the first pair with an index out of range, or -1."""
    require(pairs.shape[1] == 2, "pairs")
    cdef index i
    for i in range(pairs.shape[0]):
        if <uint64_t> pairs[i, 0] >= n_first or <uint64_t> pairs[i, 1] >= n_second:
            return i
    return -1


def paired_entries(const real[:, ::1] matrix not None, const int64_t[:, ::1] pairs not None,
                   int n_threads):
    """Return matrix[i, j] for each pair (i, j)."""
    require(pairs.shape[1] == 2, "pairs")
    cdef index i, n = pairs.shape[0], n_outside = 0
    cdef uint64_t n_rows = matrix.shape[0], n_columns = matrix.shape[1]
    result = np.empty(n)
    cdef double[::1] entries = result
    n_threads = threads_for(n_threads, n, 4)
    for i in prange(n, nogil=True, num_threads=n_threads, use_threads_if=n_threads > 1):
        if <uint64_t> pairs[i, 0] < n_rows and <uint64_t> pairs[i, 1] < n_columns:
            entries[i] = matrix[pairs[i, 0], pairs[i, 1]]
        else:
            n_outside += 1
    require(n_outside == 0, "indices")
    return result


def paired_products(const real[:, ::1] a not None, const real[:, ::1] b not None,
                    const int64_t[:, ::1] pairs not None, int n_threads):
    """Return the inner product of a[i] and b[j] for each pair (i, j)."""
    cdef index i, n = pairs.shape[0], D = a.shape[1]
    require(b.shape[1] == D and first_outside(pairs, a.shape[0], b.shape[0]) < 0, "indices")
    result = np.empty(n)
    cdef double[::1] products = result
    n_threads = threads_for(n_threads, n, 20 + D)
    for i in prange(n, nogil=True, num_threads=n_threads, use_threads_if=n_threads > 1):
        products[i] = inner_product(&a[pairs[i, 0], 0], &b[pairs[i, 1], 0], D)
    return result


cdef inline real inner_product(const real* a, const real* b, index count) noexcept nogil:
    cdef int n_last = <int> (count % LANES)
    cdef index i, stop = count - n_last
    cdef vec total = load_first(a + stop, n_last) * load_first(b + stop, n_last)
    for i in range(stop // LANES):
        total += load(a + i * LANES) * load(b + i * LANES)
    return lane_sum(total)
