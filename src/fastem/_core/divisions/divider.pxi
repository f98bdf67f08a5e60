# Dividing many lumps in two, in each of several ways, as starts for EM.

cpdef enum Way:
    BY_COLUMN
    BY_LENGTH
    BY_DIRECTION
    BY_SURPRISE
    BY_SPIKE
    AT_RANDOM


@cython.final
cdef class Divider(Pass):
    """Lump k has the points whose indices are `rows[edges[k]:edges[k + 1]]`.

    Weights should be about 1 for a single row. `surprise` is minus each point's log-density.
    """

    cdef const double[:, ::1] points
    cdef const double[::1] weights, surprise
    cdef const int64_t[::1] rows, edges, ways
    cdef const double[:, ::1] uniforms
    cdef index least
    cdef double[:, ::1] gains
    cdef unsigned char[:, ::1] sides

    def __init__(self, const double[:, ::1] points not None, const double[::1] weights,
                 const double[::1] surprise, const int64_t[::1] rows not None,
                 const int64_t[::1] edges not None):
        cdef index n = points.shape[0]
        require(points.shape[1] > 0 and (weights is None or weights.shape[0] == n)
                and (surprise is None or surprise.shape[0] == n), "points")
        require_indices(rows, n)
        self.points, self.weights, self.surprise = points, weights, surprise
        self.rows, self.edges, self.n_totals = rows, edges, 1
        self.n_memory = lump_memory(largest_lump(edges, rows.shape[0]), points.shape[1])

    def divide(self, const int64_t[::1] ways not None, const double[:, ::1] uniforms not None,
               index least, int n_threads):
        """Return the rough gains, (ways, lumps), and which of the `rows` to part, (ways, rows).

        A gain is -inf where there is no division. `uniforms` has two draws for each lump, and a
        side needs `least` rows.
        """
        cdef index n_lumps = self.edges.shape[0] - 1, n = self.rows.shape[0]
        require(uniforms.shape[0] == n_lumps and uniforms.shape[1] == 2 and least > 0, "draws")
        require_indices(ways, AT_RANDOM + 1)
        gains, sides = np.full((len(ways), n_lumps), -np.inf), np.zeros((len(ways), n), np.uint8)
        self.ways, self.uniforms, self.least = ways, uniforms, least
        self.gains, self.sides = gains, sides
        self.run(n_lumps, 20.0 * len(ways) * n * (4 + self.points.shape[1]), n_threads)
        return gains, sides.view(bool)

    cdef void run_piece(self, index piece, vec* sums, vec* memory, double* totals) noexcept nogil:
        cdef index i, place, first = self.edges[piece], n = self.edges[piece + 1] - first
        cdef Lump lump
        if n < 2 * self.least:
            return
        lay_out_lump(&lump, n, self.points.shape[1], memory)
        gather_lump(&lump, &self.points[0, 0], NULL if self.weights is None else &self.weights[0],
                    &self.rows[first])
        if lump.has_shape:
            whiten_lump(&lump)
        cdef unsigned char* sides
        cdef const real* values = lanes(lump.values)
        for place in range(self.ways.shape[0]):
            self.gains[place, piece] = self.find(&lump, place, piece)
            sides = &self.sides[place, first]
            for i in range(n if self.gains[place, piece] > -INFINITY else 0):
                sides[i] = values[i] > 0

    cdef double find(self, Lump* lump, index place, index piece) noexcept nogil:
        cdef index way = self.ways[place]
        cdef double first = (self.uniforms[piece, 0] + place * GOLDEN) % 1  # a way may come twice
        cdef double second = (self.uniforms[piece, 1] + place * GOLDEN) % 1
        if way == BY_COLUMN:
            return by_column(lump, self.least)
        if way == BY_LENGTH:
            return by_length(lump, first)
        if way == BY_DIRECTION:
            return by_direction(lump, self.least)
        if way == BY_SURPRISE:
            return by_surprise(lump, NULL if self.surprise is None else &self.surprise[0],
                               &self.rows[self.edges[piece]], self.least)
        if way == BY_SPIKE:
            return by_spike(lump, self.least, first)
        return at_random(lump, first, second)


cdef index largest_lump(const int64_t[::1] edges, index n_rows) except -1:
    cdef index k, largest = 0, n_lumps = edges.shape[0] - 1
    require(n_lumps > 0 and edges[0] == 0 and edges[n_lumps] == n_rows, "edges")
    for k in range(n_lumps):
        require(edges[k] <= edges[k + 1], "edges")
        largest = max(largest, edges[k + 1] - edges[k])
    return largest


def drop_alike(const unsigned char[:, ::1] sides not None, const int64_t[::1] edges not None,
               unsigned char[:, ::1] is_kept not None, index least):
    """Unmark the divisions, (ways, lumps), that would lead to the same fit as an earlier one.

    A quarter of the smaller side must be new, and that side needs `least` rows.
    """
    cdef index i, k, n, way, other, n_parted, n_unlike
    cdef const unsigned char* own
    cdef const unsigned char* earlier
    largest_lump(edges, sides.shape[1])
    require(is_kept.shape[0] == sides.shape[0] and is_kept.shape[1] == edges.shape[0] - 1, "lumps")
    for k in range(is_kept.shape[1]):
        n = edges[k + 1] - edges[k]
        for way in range(is_kept.shape[0]):
            is_kept[way, k] &= n > 0
            if not is_kept[way, k]:
                continue
            own, n_parted = &sides[way, edges[k]], 0
            for i in range(n):
                n_parted += own[i]
            n_parted = min(n_parted, n - n_parted)
            is_kept[way, k] = n_parted >= least
            for other in range(way):
                if is_kept[way, k] and is_kept[other, k]:
                    earlier, n_unlike = &sides[other, edges[k]], 0
                    for i in range(n):
                        n_unlike += own[i] ^ earlier[i]
                    is_kept[way, k] = 4 * min(n_unlike, n - n_unlike) > n_parted


def refined_partitions(const int64_t[::1] rows not None, const int64_t[::1] edges not None,
                       const unsigned char[:, ::1] sides not None,
                       const int64_t[:, :] chosen not None, index K):
    """Return a partition into K + 1 parts for each chosen way and lump, (2, any), end to end.

    Every K lumps are one partition of consecutive rows. The parted rows get the label K.
    """
    cdef index c, i, k, way, lump, first, place = 0, n_lumps = edges.shape[0] - 1
    largest_lump(edges, rows.shape[0])
    require(K > 0 and n_lumps % K == 0 and sides.shape[1] == rows.shape[0]
            and chosen.shape[0] == 2, "partitions")
    for c in range(chosen.shape[1]):
        require(0 <= chosen[0, c] < sides.shape[0] and 0 <= chosen[1, c] < n_lumps, "divisions")
        first = chosen[1, c] // K * K
        place += edges[first + K] - edges[first]
    result = np.empty(place, np.int64)
    cdef int64_t[::1] labels = result
    place = 0
    for c in range(chosen.shape[1]):
        way, lump, first = chosen[0, c], chosen[1, c], chosen[1, c] // K * K
        for k in range(first, first + K):
            for i in range(edges[k], edges[k + 1]):
                if not edges[first] <= rows[i] < edges[first + K]:
                    require(False, "rows")
                labels[place + rows[i] - edges[first]] = (
                    K if (k == lump) & sides[way, i] else k - first
                )
        place += edges[first + K] - edges[first]
    return result
