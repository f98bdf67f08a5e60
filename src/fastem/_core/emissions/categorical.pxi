# Independent categorical columns, by table look-up. The table and the totals are (D, M + 1, K):
# a row for each of a column's M symbols, and then one for its missing values.

from libc.limits cimport INT_MAX

cdef enum:
    FEW_SYMBOLS = LANES  # a product with each symbol's indicator beats counting lane by lane


cdef class Categorical(Emission):
    """The memo holds each value's row in the table and then, if few, each symbol's indicator."""

    cdef index n_slots
    cdef real* table  # log-probabilities; 0 for a missing value
    cdef index* places

    def __init__(self, log_probabilities):
        cdef index k, K, D
        D, self.n_slots, K = log_probabilities.shape
        self.n_components, self.n_features, self.allows_gaps = K, D, True
        self.scores_ranges = True
        self.n_totals = K * D * self.n_slots
        self.n_sums = self.n_totals if self.has_few() else self.n_totals // LANES + 2
        self.n_memo = D * WIDTH * (1 + self.n_slots * self.has_few())
        self.cost = K * (D * (3 + self.n_slots * self.has_few()) + 8)
        require(D * self.n_slots <= INT_MAX, "symbols")
        self.table = self.memory.converted(log_probabilities.ravel(), self.n_totals)
        self.places = <index*> self.memory.take(LANES * sizeof(index))
        for k in range(LANES):
            self.places[k] = k * WIDTH

    cdef inline bint has_few(self) noexcept nogil:
        return self.n_slots <= FEW_SYMBOLS

    cdef void encode(self, Tile* tile) noexcept nogil:
        cdef index i, j, v, symbol, n_slots = self.n_slots
        cdef vec* indicators = tile.memo + self.n_features * WIDTH
        cdef int* entries = <int*> tile.memo
        cdef vec x[WIDTH]
        for j in range(self.n_features):
            for v in range(WIDTH):  # NaN lands in the last slot
                x[v] = vmax(vmin(tile.columns[j * WIDTH + v], splat(n_slots - 1)), splat(0))
            for i in range(TILE):
                entries[j * TILE + i] = j * n_slots + <int> lanes(x)[i]
            for symbol in range(n_slots * self.has_few()):
                for v in range(WIDTH):
                    indicators[v] = if_equal(x[v], splat(symbol), splat(1), splat(0))
                indicators += WIDTH

    cdef void score(self, Tile* tile, vec* scores) noexcept nogil:
        self.score_range(tile, scores, 0, self.n_components)

    cdef void score_range(self, Tile* tile, vec* scores, index first, index stop) noexcept nogil:
        """Add up each frame's rows of the table, with the components across the lanes."""
        cdef index j, k, v, lane, block, K = self.n_components
        cdef const int* entries = <int*> tile.memo
        cdef const real* table
        cdef const real* rows[LANES]
        cdef vec totals[LANES]
        self.encode(tile)
        for block in range(ceil_div(stop - first, LANES)):
            k = first + block * LANES
            table = self.table + k  # lanes past the range read on, and are then dropped
            for v in range(WIDTH):
                fill(totals, LANES, 0)
                for j in range(self.n_features):
                    for lane in range(LANES):
                        totals[lane] += load(table + K * entries[j * TILE + v * LANES + lane])
                for lane in range(LANES):
                    rows[lane] = lanes(totals + lane)
                transpose_square(rows, 0, 0, min(stop - k, <index> LANES),
                                 scores + k * WIDTH + v, self.places, LANES)

    cdef void accumulate_one(self, Tile* tile, index k, const vec* weights) noexcept nogil:
        cdef index i, j, K = self.n_components, n_entries = self.n_features * self.n_slots
        cdef const int* entries = <int*> tile.memo
        cdef const vec* indicators = tile.memo + self.n_features * WIDTH
        cdef vec* sums = tile.sums
        cdef vec weight[WIDTH]
        copy(weight, weights, WIDTH)
        if self.has_few():
            for i in range(n_entries):
                add_products(sums + i * K + k, weight, indicators + i * WIDTH)
        else:
            for i in range(TILE):
                for j in range(self.n_features):
                    lanes(sums)[K * entries[j * TILE + i] + k] += lanes(weights)[i]

    cdef void accumulate(
        self, Tile* tile, const int* chosen, index n, const vec* posteriors
    ) noexcept nogil:
        """Add each frame's posteriors to its rows of the sums, a vector of components at a time."""
        cdef index i = 0, j, v, lane, block, K = self.n_components, D = self.n_features
        cdef const int* entries = <int*> tile.memo
        cdef const real* rows[LANES]
        cdef vec zeros[WIDTH]
        cdef vec shares[TILE]
        cdef vec total
        cdef real* sums
        if self.has_few() or n <= 2 * ceil_div(K, LANES):
            Emission.accumulate(self, tile, chosen, n, posteriors)
            return
        fill(zeros, WIDTH, 0)
        while i < n:  # the chosen are in rising order; lanes past K add 0 to what follows
            block = chosen[i] // LANES
            for lane in range(LANES):
                rows[lane] = lanes(zeros)
            while i < n and chosen[i] // LANES == block:
                rows[chosen[i] % LANES] = lanes(posteriors + chosen[i] * WIDTH)
                i += 1
            for v in range(WIDTH):
                transpose_square(rows, 0, 0, LANES, shares + v, self.places, LANES)
                for lane in range(LANES):
                    rows[lane] += LANES
            for v in range(TILE):
                for j in range(D):
                    sums = lanes(tile.sums + block) + K * entries[j * TILE + v]
                    total = load(sums) + shares[v % LANES * WIDTH + v // LANES]
                    memcpy(sums, &total, sizeof(vec))

    cdef void flush(self, vec* sums, double* totals) noexcept nogil:
        if self.has_few():
            drain_lanes(sums, totals, self.n_totals)
        else:
            drain(lanes(sums), totals, self.n_totals)
