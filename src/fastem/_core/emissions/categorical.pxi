# Independent categorical columns, by table look-up. Totals: (K, D, M + 1) counts of each of the
# M symbols, then of missing values.

cdef enum:
    FEW_SYMBOLS = 8  # comparing whole vectors with each symbol beats looking up lane by lane


cdef class Categorical(Emission):
    cdef index n_slots
    cdef real* log_probabilities  # (K, D, M + 1); 0 for a missing value

    def __init__(self, log_probabilities):
        cdef index K, D
        K, D, self.n_slots = log_probabilities.shape
        self.n_components, self.n_features, self.allows_gaps = K, D, True
        self.n_totals = K * D * self.n_slots
        self.n_sums = self.n_totals if self.by_lane() else ceil_div(self.n_totals, LANES)
        self.n_memo = D * WIDTH
        self.cost = K * (D * 3 * min(self.n_slots, <index> LANES) + 8)
        self.log_probabilities = self.memory.converted(log_probabilities.ravel(), self.n_totals)

    cdef inline bint by_lane(self) noexcept nogil:
        return self.n_slots <= min(<index> FEW_SYMBOLS, <index> LANES)

    cdef void score(self, Tile* tile, vec* scores) noexcept nogil:
        cdef vec* symbols = tile.memo
        cdef const real* table = self.log_probabilities
        cdef index i, k, j, v, symbol
        cdef vec found
        for i in range(self.n_features * WIDTH):  # NaN lands in the last slot
            symbols[i] = vmax(vmin(tile.columns[i], splat(self.n_slots - 1)), splat(0))
        fill(scores, self.n_components * WIDTH, 0)
        for k in range(self.n_components):
            for j in range(self.n_features):
                if self.by_lane():
                    for v in range(WIDTH):
                        found = splat(0)
                        for symbol in range(self.n_slots - 1):
                            found = if_equal(symbols[j * WIDTH + v], splat(symbol),
                                             splat(table[symbol]), found)
                        scores[k * WIDTH + v] += found
                else:
                    for i in range(TILE):
                        lanes(scores)[k * TILE + i] += table[<index> lanes(symbols)[j * TILE + i]]
                table += self.n_slots

    cdef void accumulate(self, Tile* tile, index k, const vec* weights) noexcept nogil:
        cdef index i, j, v, symbol, first
        cdef vec total
        for j in range(self.n_features):
            first = (k * self.n_features + j) * self.n_slots
            if self.by_lane():
                for symbol in range(self.n_slots):
                    total = tile.sums[first + symbol]
                    for v in range(WIDTH):
                        total = if_equal(tile.memo[j * WIDTH + v], splat(symbol),
                                         total + weights[v], total)
                    tile.sums[first + symbol] = total
            else:
                for i in range(TILE):
                    symbol = <index> lanes(tile.memo)[j * TILE + i]
                    lanes(tile.sums)[first + symbol] += lanes(weights)[i]

    cdef void flush(self, vec* sums, double* totals) noexcept nogil:
        if self.by_lane():
            drain_lanes(sums, totals, self.n_totals)
        else:
            drain(lanes(sums), totals, self.n_totals)
