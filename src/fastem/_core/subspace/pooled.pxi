# The sums of a subspace model's E-step over groups of rows. Each group has a size, and shrinks the
# factors by amounts of its own.

cdef class PooledPass(Pass):
    """Totals: rows' F, F' F and F' F / size, where F = rows @ projection * shrinkage."""

    cdef const double[:, ::1] rows, projection, shrinkage
    cdef const int64_t[::1] edges  # the first row of each group, and then the end
    cdef const double[::1] sizes
    cdef bint is_triangular
    cdef index n_pieces

    def __init__(self, const double[:, ::1] rows not None, n_rows, bint is_triangular,
                 const double[::1] sizes not None):
        self.edges = np.append(0, np.cumsum(n_rows)).astype(np.int64)
        require(len(n_rows) == sizes.shape[0] and n_rows.sum() == rows.shape[0] > 0
                and n_rows.min() >= 0 and not (is_triangular and n_rows.max() > rows.shape[1]),
                "groups")
        self.rows, self.sizes, self.is_triangular = rows, sizes, is_triangular

    def sum_up(self, const double[:, ::1] projection not None,
               const double[:, ::1] shrinkage not None, int n_threads):
        """Return the three sums, the symmetric ones packed."""
        cdef index n = self.rows.shape[0], D = self.rows.shape[1], R = projection.shape[1]
        require(projection.shape[0] == D > 0 and shrinkage.shape[0] == self.sizes.shape[0]
                and shrinkage.shape[1] == R > 0, "maps")
        link_blas()
        self.projection, self.shrinkage = projection, shrinkage
        self.n_totals = D * R + 2 * triangle(R)
        cdef double work = n * R * (2.0 * D + R) / LANES
        self.n_pieces = min(n, <index> (0.5 + work / piece_work(work, work, 2 * self.n_totals)))
        self.n_memory = ceil_div((R + ceil_div(n, self.n_pieces)) * R * sizeof(double), sizeof(vec))
        totals = self.run(self.n_pieces, work, n_threads)
        return totals[:D * R].reshape(D, R), *totals[D * R:].reshape(2, -1)

    cdef void run_piece(self, index piece, vec* sums, vec* memory, double* totals) noexcept nogil:
        cdef index g, first, stop, n = self.rows.shape[0]
        for g in range(self.sizes.shape[0]):
            first = max(self.edges[g], piece * n // self.n_pieces)
            stop = min(self.edges[g + 1], (piece + 1) * n // self.n_pieces)
            if first < stop:
                self.add_rows(g, first, <int> (stop - first), <double*> memory, totals)

    cdef void add_rows(
        self, index group, index first, int n, double* square, double* cross
    ) noexcept nogil:
        cdef int D = <int> self.rows.shape[1], R = <int> self.projection.shape[1]
        cdef Matrix projection = Matrix(<double*> &self.projection[0, 0], R, 1)
        cdef Matrix factors = Matrix(square + <index> R * R, R, 1)
        cdef double* rows = <double*> &self.rows[first, 0]
        cdef double* squares = cross + <index> D * R
        cdef const double* shrinkage = &self.shrinkage[group, 0]
        cdef double zero = 0, one = 1, share = 1 / self.sizes[group]
        cdef index i, r, n_values = <index> n * R
        # The rows are 0 up to column `start`, a triangle from there to `full`, and then full.
        cdef index start = first - self.edges[group] if self.is_triangular else 0
        cdef index full = start + n if self.is_triangular else 0
        if full:
            memcpy(factors.values, corner(projection, start, 0).values, n_values * sizeof(double))
            dtrmm(b"R", b"L", b"N", b"N", &R, &n, &one, rows + start, &D, factors.values, &R)
        if full < D:
            multiply_block(Matrix(rows + full, D, 1), corner(projection, full, 0), factors,
                           n, R, <int> (D - full), full > 0)
        for i in range(n):
            for r in range(R):
                factors.values[i * R + r] *= shrinkage[r]

        dsyrk(b"U", b"N", &R, &n, &one, factors.values, &R, &zero, square, &R)
        for i in range(R):
            for r in range(i + 1):
                squares[triangle(i) + r] += square[i * R + r]
                squares[triangle(R) + triangle(i) + r] += share * square[i * R + r]

        if full < D:
            multiply_block(Matrix(rows + full, 1, D), factors, Matrix(cross + full * R, R, 1),
                           <int> (D - full), R, n, True)
        if full:
            dtrmm(b"R", b"L", b"T", b"N", &R, &n, &one, rows + start, &D, factors.values, &R)
            for i in range(n_values):
                cross[start * R + i] += factors.values[i]
