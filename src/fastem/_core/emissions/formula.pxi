# Families that are given as a formula for one cell, which emissions/expressions.py compiles.
#
# A row holds covariates, then other values that its cells may use, and then the cells. Each
# instruction fills a register of its own with a value for each frame of the tile. What does not
# depend on the component is computed once for each column.
#
# Totals for each component: the count, and then each column's terms. With z = (1, covariates), a
# term t of order 0 sums t, one of order 1 sums t z, and one of order 2 a triangle of t z z'.

cpdef enum Operation:
    CELL, BESIDE, CONSTANT, PREDICTOR  # these take a position; the others take registers
    ADD, SUBTRACT, MULTIPLY, DIVIDE, SCALE, MAXIMUM, MINIMUM, LESS, EQUAL, WHERE
    ABSOLUTE, SQRT, EXP, LOG, LOG1P, SIN, LOG_GAMMA, RISING_LOG, RISING_INVERSE, RISING_SQUARE

cdef struct Instruction:
    int operation, out, a, b, c

cdef enum:  # the parts of a program; each is followed by what is done for each component
    SCORING = 0
    SUMMING = 2


cdef inline vec operate(int operation, vec a, vec b, vec c) noexcept nogil:
    if operation == ADD:
        return a + b
    elif operation == SUBTRACT:
        return a - b
    elif operation == MULTIPLY:
        return a * b
    elif operation == DIVIDE:
        return a / b
    elif operation == SCALE:
        return if_equal(a, splat(0), a, a * b)
    elif operation == MAXIMUM:
        return vmax(a, b)
    elif operation == MINIMUM:
        return vmin(a, b)
    elif operation == LESS:
        return if_less(a, b, splat(1), splat(0))
    elif operation == EQUAL:
        return if_equal(a, b, splat(1), splat(0))
    elif operation == WHERE:
        return if_equal(a, splat(0), c, b)
    elif operation == ABSOLUTE:
        return vabs(a)
    elif operation == SQRT:
        return vsqrt(a)
    elif operation == EXP:
        return vexp(vmin(splat(LARGEST_EXPONENT), a))
    elif operation == LOG:
        return vlog(a)
    elif operation == LOG1P:
        return vlog1p(a)
    elif operation == SIN:
        return vsin(a)
    elif operation == LOG_GAMMA:
        return vlog_gamma(a)
    return rising(a, b, operation - RISING_LOG)


cdef inline void apply(int operation, const Instruction* step, vec* registers) noexcept nogil:
    cdef const vec* a = registers + step.a * WIDTH
    cdef const vec* b = registers + step.b * WIDTH
    cdef const vec* c = registers + step.c * WIDTH
    cdef vec out[WIDTH]
    cdef int v
    for v in range(WIDTH):
        out[v] = operate(operation, a[v], b[v], c[v])
    copy(registers + step.out * WIDTH, out, WIDTH)


cdef class Formula(Emission):
    cdef const int[:, ::1] code
    cdef const int[:, ::1] terms  # the register and the order of each
    cdef const Instruction* parts[5]
    cdef index result, n_registers, n_covariates, n_leading, n_columns, n_constants, n_cell_sums
    cdef real* constants          # (K, D, n_constants)
    cdef real* centres            # of the covariates
    cdef real* zooms

    def __init__(self, const int[:, ::1] code not None, const int[::1] edges not None,
                 index result, const int[:, ::1] terms not None, constants, centres, scales,
                 index n_beside, double cost):
        cdef index i, Q = len(centres) + 1
        self.code, self.terms, self.result = code, terms, result
        self.n_components, self.n_columns, self.n_constants = constants.shape
        self.n_covariates, self.n_leading = Q - 1, Q - 1 + n_beside
        self.n_features, self.allows_gaps = self.n_leading + self.n_columns, True
        self.scores_ranges = True
        self.check(edges)
        for i in range(5):
            self.parts[i] = <const Instruction*> &code[0, 0] + edges[i]
        for i in range(terms.shape[0]):
            self.n_cell_sums += (1, Q, Q * (Q + 1) // 2)[terms[i, 1]]
        self.n_totals = self.n_sums = self.n_components * (1 + self.n_columns * self.n_cell_sums)
        self.n_scratch = (self.n_registers + Q) * WIDTH
        self.cost = self.n_components * self.n_columns * cost
        self.constants = self.memory.converted(constants.ravel(), constants.size)
        self.centres = self.memory.converted(centres, Q - 1)
        self.zooms = self.memory.converted(1 / scales, Q - 1)

    cdef check(self, const int[::1] edges):
        """Count the registers, and see that the program stays within its arrays."""
        require(self.code.shape[1] == 5 and self.terms.shape[1] == 2 and edges.shape[0] == 5
                and 0 == edges[0] <= edges[1] <= edges[2] <= edges[3] <= edges[4]
                and 0 < edges[4] == self.code.shape[0], "program")
        cdef const Instruction* steps = <const Instruction*> &self.code[0, 0]
        cdef index i, n
        cdef bint is_inside = True
        for i in range(edges[4]):
            self.n_registers = max(self.n_registers, steps[i].out + 1)
        for i in range(edges[4]):
            n = self.n_registers
            if steps[i].operation == BESIDE:
                n = self.n_leading - self.n_covariates
            elif steps[i].operation in (CONSTANT, PREDICTOR):
                n = self.n_constants - self.n_covariates * (steps[i].operation == PREDICTOR)
            is_inside &= (min(steps[i].out, steps[i].a, steps[i].b, steps[i].c) >= 0
                          and steps[i].a < n and max(steps[i].b, steps[i].c) < self.n_registers)
        for i in range(self.terms.shape[0]):
            is_inside &= 0 <= self.terms[i, 0] < self.n_registers
        require(is_inside and 0 <= self.result < self.n_registers, "registers")

    cdef inline vec* design(self, Tile* tile) noexcept nogil:
        """(1 + n_covariates, WIDTH): ones, and then the covariates in their own units."""
        return tile.scratch + self.n_registers * WIDTH

    cdef void standardize(self, Tile* tile) noexcept nogil:
        cdef vec* z = self.design(tile)
        cdef index p, v
        fill(z, WIDTH, 1)
        for p in range(self.n_covariates):
            for v in range(WIDTH):
                z[(p + 1) * WIDTH + v] = (
                    (tile.columns[p * WIDTH + v] - splat(self.centres[p])) * splat(self.zooms[p])
                )

    cdef inline void predict(self, const real* coefficients, const vec* z, vec* out) noexcept nogil:
        cdef vec total[WIDTH]
        cdef index p, v
        fill(total, WIDTH, coefficients[0])
        for p in range(1, self.n_covariates + 1):
            for v in range(WIDTH):
                total[v] += splat(coefficients[p]) * z[p * WIDTH + v]
        copy(out, total, WIDTH)

    cdef void run(self, int part, Tile* tile, index k, index j) noexcept nogil:
        cdef const real* constants = self.constants + (k * self.n_columns + j) * self.n_constants
        cdef const Instruction* step = self.parts[part]
        cdef const Instruction* stop = self.parts[part + 1]
        cdef vec* registers = tile.scratch
        cdef int operation
        while step < stop:
            # An operation that is named here gets a loop of its own, with no choice inside it.
            operation = step.operation
            if operation == CONSTANT:
                fill(registers + step.out * WIDTH, WIDTH, constants[step.a])
            elif operation == CELL:
                copy(registers + step.out * WIDTH, tile.columns + (self.n_leading + j) * WIDTH,
                     WIDTH)
            elif operation == BESIDE:
                copy(registers + step.out * WIDTH,
                     tile.columns + (self.n_leading - 1 - step.a) * WIDTH, WIDTH)
            elif operation == PREDICTOR:
                self.predict(constants + step.a, self.design(tile), registers + step.out * WIDTH)
            elif operation == ADD:
                apply(ADD, step, registers)
            elif operation == SUBTRACT:
                apply(SUBTRACT, step, registers)
            elif operation == MULTIPLY:
                apply(MULTIPLY, step, registers)
            elif operation == DIVIDE:
                apply(DIVIDE, step, registers)
            elif operation == SCALE:
                apply(SCALE, step, registers)
            elif operation == WHERE:
                apply(WHERE, step, registers)
            elif operation == EXP:
                apply(EXP, step, registers)
            elif operation == LOG:
                apply(LOG, step, registers)
            elif operation == SIN:
                apply(SIN, step, registers)
            else:
                apply(operation, step, registers)
            step += 1

    cdef void score(self, Tile* tile, vec* scores) noexcept nogil:
        self.score_range(tile, scores, 0, self.n_components)

    cdef void score_range(self, Tile* tile, vec* scores, index first, index stop) noexcept nogil:
        cdef const vec* result = tile.scratch + self.result * WIDTH
        cdef const vec* x
        cdef index j, k, v
        self.standardize(tile)
        fill(scores + first * WIDTH, (stop - first) * WIDTH, 0)
        for j in range(self.n_columns):
            x = tile.columns + (self.n_leading + j) * WIDTH
            self.run(SCORING, tile, 0, j)
            for k in range(first, stop):
                self.run(SCORING + 1, tile, k, j)
                for v in range(WIDTH):
                    scores[k * WIDTH + v] += if_seen(x[v], result[v], splat(0))
        for v in range(first * WIDTH, stop * WIDTH):  # where a formula fails, a row is impossible
            scores[v] = if_less(scores[v], splat(INFINITY), scores[v], splat(-INFINITY))

    cdef void accumulate(
        self, Tile* tile, const int* chosen, index n, const vec* posteriors
    ) noexcept nogil:
        cdef index i, j, v, stride = 1 + self.n_columns * self.n_cell_sums
        cdef const vec* x
        cdef vec weights[WIDTH]
        self.standardize(tile)
        for i in range(n):
            tile.sums[chosen[i] * stride] += tile_sum(posteriors + chosen[i] * WIDTH)
        for j in range(self.n_columns):
            x = tile.columns + (self.n_leading + j) * WIDTH
            self.run(SUMMING, tile, 0, j)
            for i in range(n):
                self.run(SUMMING + 1, tile, chosen[i], j)
                for v in range(WIDTH):
                    weights[v] = if_seen(x[v], posteriors[chosen[i] * WIDTH + v], splat(0))
                self.add_terms(tile, weights,
                               tile.sums + chosen[i] * stride + 1 + j * self.n_cell_sums)

    cdef inline void add_terms(self, Tile* tile, const vec* weights, vec* sums) noexcept nogil:
        cdef const vec* z = self.design(tile)
        cdef const vec* values
        cdef vec term[WIDTH]
        cdef vec row[WIDTH]
        cdef index t, p, q, v
        for t in range(self.terms.shape[0]):
            values = tile.scratch + self.terms[t, 0] * WIDTH
            for v in range(WIDTH):  # a frame with no weight may have any value
                term[v] = if_less(splat(0), weights[v], weights[v] * values[v], splat(0))
            sums[0] += tile_sum(term)
            sums += 1
            for p in range(1, self.n_covariates + 1 if self.terms[t, 1] else 0):
                for v in range(WIDTH):
                    row[v] = term[v] * z[p * WIDTH + v]
                sums[0] += tile_sum(row)
                sums += 1
                for q in range(1, p + 1 if self.terms[t, 1] == 2 else 0):
                    add_products(sums, row, z + q * WIDTH)
                    sums += 1
