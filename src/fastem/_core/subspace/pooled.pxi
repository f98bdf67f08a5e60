# The sums of a subspace model's E-step over groups of rows. Each group has a size, and shrinks the
# factors by amounts of its own. The first few groups are 0 below their diagonals.

cdef class PooledPass(Pass):
    """Totals: rows' F, F' F and F' F / size, where F = rows @ projection * shrinkage."""

    cdef const double[:, ::1] rows, projection, shrinkage
    cdef const double[::1] sizes
    cdef const index[::1] groups  # of each row
    cdef const index[::1] edges   # the first row of each triangle, of all the rest, and the end
    cdef index n_pieces

    def __init__(self, const double[:, ::1] rows not None, n_rows, index n_triangles,
                 const double[::1] sizes not None):
        self.rows, self.sizes = rows, sizes
        self.groups = np.arange(sizes.shape[0]).repeat(n_rows)
        self.edges = np.array([0, *n_rows[:n_triangles].cumsum(), rows.shape[0]], np.intp)
        require(self.groups.shape[0] == rows.shape[0] > 0
                and (n_rows[:n_triangles] <= rows.shape[1]).all(), "groups")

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
        self.n_pieces = min(n, <index> (0.5 + work / piece_work(work, work, self.n_totals)))
        self.n_memory = ceil_div((R + ceil_div(n, self.n_pieces)) * R * sizeof(double), sizeof(vec))
        totals = self.run(self.n_pieces, work, n_threads)
        return totals[:D * R].reshape(D, R), *totals[D * R:].reshape(2, -1)

    cdef void run_piece(self, index piece, vec* sums, vec* memory, double* totals) noexcept nogil:
        cdef index part, first, stop, n = self.rows.shape[0], n_triangles = self.edges.shape[0] - 2
        cdef index start, full  # the rows are 0 up to one column, and a triangle up to the other
        for part in range(n_triangles + 1):
            first = max(self.edges[part], piece * n // self.n_pieces)
            stop = min(self.edges[part + 1], (piece + 1) * n // self.n_pieces)
            start = full = 0
            if part < n_triangles:
                start, full = first - self.edges[part], stop - self.edges[part]
            if first < stop:
                self.add_rows(first, <int> (stop - first), start, full, <double*> memory, totals)

    cdef void add_rows(
        self, index first, int n, index start, index full, double* factors, double* cross
    ) noexcept nogil:
        cdef int D = <int> self.rows.shape[1], R = <int> self.projection.shape[1]
        cdef double* rows = <double*> &self.rows[first, 0]
        cdef double* projection = <double*> &self.projection[0, 0]
        cdef double* squares = cross + <index> D * R
        cdef const index* groups = &self.groups[first]
        cdef index i, r, n_values = <index> n * R
        cdef double scale, one = 1
        if full:
            memcpy(factors, projection + start * R, n_values * sizeof(double))
            dtrmm(b"R", b"L", b"N", b"N", &R, &n, &one, rows + start, &D, factors, &R)
        multiply_block(Matrix(rows + full, D, 1), Matrix(projection + full * R, R, 1),
                       Matrix(factors, R, 1), n, R, <int> (D - full), full > 0)
        for i in range(n):
            for r in range(R):
                factors[i * R + r] *= self.shrinkage[groups[i], r]
        multiply_block(Matrix(rows + full, 1, D), Matrix(factors, R, 1),
                       Matrix(cross + full * R, R, 1), <int> (D - full), R, n, True)

        if groups[0] == groups[n - 1]:  # so one Gram matrix serves both sums
            add_gram(factors, n, R, 1, 1 / self.sizes[groups[0]], squares)
        else:
            add_gram(factors, n, R, 1, 0, squares)
            for i in range(n):
                scale = 1 / sqrt(self.sizes[groups[i]])
                for r in range(R):
                    factors[i * R + r] *= scale
            add_gram(factors, n, R, 0, 1, squares)

        if full:
            dtrmm(b"R", b"L", b"T", b"N", &R, &n, &one, rows + start, &D, factors, &R)
            for i in range(n_values):
                cross[start * R + i] += factors[i]


cdef void add_gram(
    double* rows, int n, int R, double weight, double next_weight, double* triangles
) noexcept nogil:
    """Add multiples of rows' rows to two packed triangles. It is made just after the rows."""
    cdef double* gram = rows + <index> n * R
    cdef double zero = 0, one = 1
    cdef index i, j
    dsyrk(b"U", b"N", &R, &n, &one, rows, &R, &zero, gram, &R)
    for i in range(R):
        for j in range(i + 1):
            triangles[triangle(i) + j] += weight * gram[i * R + j]
            triangles[triangle(R) + triangle(i) + j] += next_weight * gram[i * R + j]
