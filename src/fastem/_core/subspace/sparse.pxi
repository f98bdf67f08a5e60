# Matrix products that skip the components, or blocks, for which an item has a count of 0.

cdef enum:
    STRIP = 2 * WIDTH  # vectors of a row of the product, which are summed in registers
    N_SHARES = 8       # of the blocks, whose linear terms are summed apart


def sparse_product(const double[:, :] a not None, const double[:, :] b not None,
                   double[:, :] out not None, int n_threads):
    """Add a b to out, where a is mostly 0."""
    cdef index i, j, m = a.shape[0], depth = a.shape[1], n = b.shape[1], count = 0
    require(REAL_BITS == 64 and b.shape[0] == depth > 0 and out.shape[0] == m > 0
            and out.shape[1] == n > 0, "factors")
    cdef Matrix right = as_operand(b), result = as_operand(out)
    require(right.column_step == result.column_step == 1, "rows of the product")
    cdef Memory memory = Memory()
    cdef index* ends = <index*> memory.take(m * sizeof(index))  # of each row's entries
    cdef index* columns = <index*> memory.take(m * depth * sizeof(index))
    cdef double* values = <double*> memory.take(m * depth * sizeof(double))
    cdef char* is_used = <char*> memory.reals(depth)
    for i in range(m):
        for j in range(depth):
            columns[count], values[count] = j, a[i, j]
            is_used[j] |= a[i, j] != 0
            count += a[i, j] != 0
        ends[i] = count

    cdef index n_strips = ceil_div(n, STRIP * LANES), size = (depth + 1) * STRIP, width
    n_threads = threads_for(n_threads, n_strips, STRIP * (count + m + depth))
    cdef vec* scratch = <vec*> memory.reals(n_threads * size * LANES)
    cdef vec* strip  # of b, side by side in memory
    cdef vec* mixed
    for i in prange(0, n, <index> (STRIP * LANES), nogil=True, num_threads=n_threads,
                    schedule="guided", use_threads_if=n_threads > 1):
        strip, width = scratch + threadid() * size, min(n - i, <index> (STRIP * LANES))
        mixed = strip + depth * STRIP
        for j in range(depth):
            if is_used[j]:
                memcpy(strip + j * STRIP, corner(right, j, i).values, width * sizeof(double))
        for j in range(m):
            mix_rows(strip, columns, values, ends[j - 1] if j else 0, ends[j], mixed)
            add_row(lanes(mixed), corner(result, j, i).values, width)


cdef inline void mix_rows(
    const vec* strip, const index* rows, const double* weights, index first, index stop, vec* out
) noexcept nogil:
    cdef vec total[STRIP]
    cdef index i, v
    fill(total, STRIP, 0)
    for i in range(first, stop):
        for v in range(STRIP):
            total[v] += splat(weights[i]) * strip[rows[i] * STRIP + v]
    copy(out, total, STRIP)


cdef class Gathered:
    """Products with the first moments, (n, K, D), of only those items that have each block."""

    cdef const double[:, :] counts
    cdef const double[:, :, ::1] first

    def __init__(self, const double[:, :] counts not None, const double[:, :, ::1] first not None):
        require(REAL_BITS == 64 and counts.shape[0] == first.shape[0] > 0
                and counts.shape[1] == first.shape[1] > 0 and first.shape[2] > 0, "statistics")
        link_blas()
        self.counts, self.first = counts, first

    cdef int gather(self, index k, index* items, double* rows) noexcept nogil:
        """List the items that have block k, copy their first moments, and return how many."""
        cdef index i, D = self.first.shape[2]
        cdef int n_found = 0
        for i in range(self.first.shape[0]):
            items[n_found] = i
            n_found += self.counts[i, k] != 0
        for i in range(n_found):
            memcpy(rows + i * D, &self.first[items[i], k, 0], D * sizeof(double))
        return n_found

    def times(self, const double[:, :, ::1] matrices not None, int n_threads):
        """Return the sum of first[:, k] @ matrices[k]."""
        cdef index i, k, share, n = self.first.shape[0], K = self.first.shape[1]
        cdef int n_found, D = <int> self.first.shape[2], R = <int> matrices.shape[2]
        require(matrices.shape[0] == K and matrices.shape[1] == D and R > 0, "blocks")
        result = np.zeros((N_SHARES, n, R))
        cdef double[:, :, ::1] sums = result
        n_threads = threads_for(n_threads, N_SHARES, n * K * D * R / 256.0)
        cdef double[:, ::1] scratch = np.empty((n_threads, n * (D + R + 1)))
        cdef double* rows
        cdef index* items
        for share in prange(<index> N_SHARES, nogil=True, num_threads=n_threads,
                            schedule="dynamic", use_threads_if=n_threads > 1):
            items, rows = <index*> &scratch[threadid(), 0], &scratch[threadid(), n]
            for k in range(share * K // N_SHARES, (share + 1) * K // N_SHARES):
                n_found = self.gather(k, items, rows)
                multiply_block(Matrix(rows, D, 1), Matrix(<double*> &matrices[k, 0, 0], R, 1),
                               Matrix(rows + n * D, R, 1), n_found, R, D, False)
                for i in range(n_found):
                    add_row(<real*> (rows + n * D + i * R), &sums[share, items[i], 0], R)
        return result.sum(axis=0)

    def add_crossed(self, const double[:, ::1] factors not None, double[:, :, ::1] out not None,
                    int n_threads):
        """Add first[:, k].T @ factors to each out[k]."""
        cdef index i, k, n = self.first.shape[0], K = self.first.shape[1]
        cdef int n_found, D = <int> self.first.shape[2], R = <int> factors.shape[1]
        require(factors.shape[0] == n and out.shape[0] == K and out.shape[1] == D
                and out.shape[2] == R > 0, "blocks")
        n_threads = threads_for(n_threads, K, n * D * R / 32.0)
        cdef double[:, ::1] scratch = np.empty((n_threads, n * (D + R + 1)))
        cdef double* rows
        cdef index* items
        for k in prange(K, nogil=True, num_threads=n_threads, schedule="guided",
                        use_threads_if=n_threads > 1):
            items, rows = <index*> &scratch[threadid(), 0], &scratch[threadid(), n]
            n_found = self.gather(k, items, rows)
            for i in range(n_found):
                memcpy(rows + n * D + i * R, &factors[items[i], 0], R * sizeof(double))
            multiply_block(Matrix(rows, 1, D), Matrix(rows + n * D, R, 1),
                           Matrix(&out[k, 0, 0], R, 1), D, R, n_found, True)
