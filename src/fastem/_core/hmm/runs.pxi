# Sequences whose rows repeat, as tokens: a token stands for 2^level equal rows in a run.
#
# Each token has a matrix, and a sequence's likelihood is a product of those. Here the states lie
# across the lanes, as every step has a matrix of its own.

from libc.stdint cimport int32_t
from libc.string cimport memcmp

cdef enum:
    STRETCH = 256  # tokens between checkpoints, whose forward vectors stay in the cache


cdef inline index run_end(
    const unsigned char* rows, index width, index first, index stop
) noexcept nogil:
    cdef index end = first + 1
    while end < stop and memcmp(rows + first * width, rows + end * width, width) == 0:
        end += 1
    return end


cdef index count_tokens(
    const unsigned char* rows, index width, const int64_t[::1] edges, index most
) noexcept nogil:
    """Return how many tokens there are, or -1 as soon as that looks like more than `most`."""
    cdef index i, first, end, count = 0, n = edges[edges.shape[0] - 1]
    for i in range(edges.shape[0] - 1):
        first, count = edges[i] + 1, count + 1
        while first < edges[i + 1]:
            end = run_end(rows, width, first, edges[i + 1])
            first, count = end, count + count_bits(end - first)
            if count > most or count > first // 2 + n // 64:
                return -1
    return count if count <= most else -1


@cython.final
@cython.internal
cdef class RowTable:
    """Numbers the distinct rows in order of appearance, by open addressing."""

    cdef const unsigned char* rows
    cdef index width, n_distinct
    cdef int32_t[::1] slots
    cdef int64_t[::1] places  # where each distinct row first came

    cdef index number(self, index place) noexcept nogil:
        """Return a row's number, or -1 if there is no room for it."""
        cdef const unsigned char* row = self.rows + place * self.width
        cdef uint32_t code = 0
        cdef index i
        for i in range(self.width):
            code = (code + row[i]) * <uint32_t> 2654435761U
            code ^= code >> 15
        i = <uint64_t> code * self.slots.shape[0] >> 32
        while self.slots[i] >= 0:
            if memcmp(row, self.rows + self.places[self.slots[i]] * self.width, self.width) == 0:
                return self.slots[i]
            i = (i + 1) % self.slots.shape[0]
        if self.n_distinct == self.places.shape[0]:
            return -1
        self.slots[i], self.places[self.n_distinct] = <int32_t> self.n_distinct, place
        self.n_distinct += 1
        return self.slots[i]


def find_runs(const unsigned char[:, ::1] rows not None, const int64_t[::1] edges not None,
              index most_tokens, index most_distinct):
    """Return None if there are too many tokens or distinct rows, and otherwise four arrays.

    They hold each token's row, by its number; its level; the first token of each sequence, which is
    its first row alone, and then the number of tokens; and where each distinct row first came.
    """
    require(edges.shape[0] > 1 and edges[0] == 0 and edges[edges.shape[0] - 1] == rows.shape[0]
            and np.diff(edges).min() > 0 and 0 < most_distinct < 1 << 28, "sequences")
    cdef index i, first, end, number, n = 0
    cdef index n_tokens = count_tokens(&rows[0, 0], rows.shape[1], edges, most_tokens)
    if n_tokens < 0:
        return None
    cdef RowTable table = RowTable()
    table.rows, table.width = &rows[0, 0], rows.shape[1]
    table.slots = np.full(4 * most_distinct, -1, np.int32)
    table.places = np.empty(most_distinct, np.int64)
    cdef int32_t[::1] numbers = np.empty(n_tokens, np.int32)
    cdef unsigned char[::1] levels = np.empty(n_tokens, np.uint8)
    cdef int64_t[::1] firsts = np.full(edges.shape[0], n_tokens, np.int64)
    cdef uint64_t length
    for i in range(edges.shape[0] - 1):
        first, firsts[i] = edges[i], n
        while first < edges[i + 1]:
            end = run_end(table.rows, table.width, first, edges[i + 1] if first > edges[i] else 0)
            number, length, first = table.number(first), end - first, end
            if number < 0 or n + count_bits(length) > n_tokens:  # or another thread wrote to them
                return None
            while length:
                numbers[n], levels[n] = <int32_t> number, <unsigned char> lowest_bit(length)
                n, length = n + 1, length & (length - 1)
    if n < n_tokens:
        return None
    return (np.asarray(numbers), np.asarray(levels), np.asarray(firsts),
            np.asarray(table.places)[:table.n_distinct])


cdef class RunPass(Pass):
    """Totals: the log-likelihood, and its derivative by each matrix, in rows of whole vectors.

    No row of a matrix may be negligible beside another, so that scaling cannot fail.
    """

    cdef index n_states, n_vectors_wide
    cdef const int32_t[::1] tokens
    cdef const int64_t[::1] edges
    cdef const double[::1] log_scales, weights, end
    cdef double[:, ::1] firsts, lasts
    cdef vec* matrices    # (T, K, vectors)
    cdef vec* transposed
    cdef index* first_sequence  # of each piece
    cdef Memory memory

    def __init__(self, const double[:, :, ::1] matrices not None,
                 const double[::1] log_scales not None, const double[::1] end not None):
        cdef index t, i, j, T = matrices.shape[0], K = end.shape[0], C = ceil_div(K, LANES)
        require(matrices.shape[1] == matrices.shape[2] == K and len(log_scales) == T, "matrices")
        self.n_states, self.n_vectors_wide, self.memory = K, C, Memory()
        self.log_scales, self.end = log_scales, end
        self.n_sums, self.n_totals = T * K * C, 1 + T * K * C * LANES
        self.matrices = <vec*> self.memory.reals(self.n_sums * LANES)
        self.transposed = <vec*> self.memory.reals(self.n_sums * LANES)
        for t in range(T):
            for i in range(K):
                for j in range(K):
                    lanes(self.matrices + (t * K + i) * C)[j] = <real> matrices[t, i, j]
                    lanes(self.transposed + (t * K + j) * C)[i] = <real> matrices[t, i, j]

    def infer(self, const int32_t[::1] tokens not None, const int64_t[::1] edges not None,
              const double[::1] weights not None, double[:, ::1] firsts not None,
              double[:, ::1] lasts not None, int n_threads):
        """Return the totals, for all but the first token of each sequence.

        `firsts` holds the filtered distributions at those, and gets the weighted posteriors there.
        `lasts` gets the ones at the ends.
        """
        cdef index i, n_pieces = 0, n = weights.shape[0], C = self.n_vectors_wide
        lengths, numbers = np.diff(edges), np.asarray(tokens)
        require(edges.shape[0] == n + 1 and edges[0] == 0 and edges[n] == tokens.shape[0]
                and lengths.min() > 0 and firsts.shape[0] == lasts.shape[0] == n
                and firsts.shape[1] == lasts.shape[1] == self.n_states
                and 0 <= numbers.min() <= numbers.max() < self.log_scales.shape[0], "tokens")
        self.tokens, self.edges, self.weights = tokens, edges, weights
        self.firsts, self.lasts = firsts, lasts
        self.n_memory = (ceil_div(lengths.max(), STRETCH) + STRETCH + 4) * C
        cdef double step = 8 * self.n_states * C + 200, work = step * edges[n]
        cdef double wanted = piece_work(work, INFINITY, self.n_totals), pending = INFINITY
        self.first_sequence = <index*> self.memory.take((n + 1) * sizeof(index))
        for i in range(n):
            if pending > 0.5 * wanted:
                self.first_sequence[n_pieces] = i
                n_pieces, pending = n_pieces + 1, 0
            pending += step * (edges[i + 1] - edges[i])
        self.first_sequence[n_pieces] = n
        return self.run(n_pieces, work, n_threads)

    cdef void run_piece(self, index piece, vec* sums, vec* memory, double* totals) noexcept nogil:
        cdef index i
        for i in range(self.first_sequence[piece], self.first_sequence[piece + 1]):
            totals[0] += self.weights[i] * self.smooth(i, sums, memory)
        drain(lanes(sums), totals + 1, self.n_sums * LANES)

    cdef double smooth(self, index sequence, vec* sums, vec* memory) noexcept nogil:
        """Go forward, and then back stretch by stretch. Return the log-likelihood."""
        cdef index i, k, K = self.n_states, C = self.n_vectors_wide
        cdef index first = self.edges[sequence] + 1, n = self.edges[sequence + 1] - first
        cdef index n_stretches = ceil_div(n, STRETCH), count = 0
        cdef const int32_t* tokens = &self.tokens[0] + first
        cdef vec* alphas = carve(&memory, (STRETCH + 1) * C)
        cdef vec* beta = carve(&memory, 2 * C)
        cdef real scales[STRETCH]
        cdef double mass = 0, log_likelihood = 0
        fill(memory, C, 0)  # the checkpoints
        fill(beta, C, 0)
        for k in range(K):
            lanes(memory)[k] = <real> self.firsts[sequence, k]
        for i in range(n_stretches):
            count = min(<index> STRETCH, n - i * STRETCH)
            self.forward(tokens + i * STRETCH, count, memory + i * C, alphas, scales)
            log_likelihood += self.log_gain(tokens + i * STRETCH, count, scales)
            copy(memory + (i + 1) * C, alphas + count * C, C)
        for k in range(K):
            mass += lanes(memory + n_stretches * C)[k] * self.end[k]
        for k in range(K):
            lanes(beta)[k] = <real> (self.weights[sequence] * self.end[k] / mass)
            self.lasts[sequence, k] = lanes(memory + n_stretches * C)[k] * lanes(beta)[k]
        for i in range(n_stretches - 1, -1, -1):
            if i < n_stretches - 1:
                count = STRETCH
                self.forward(tokens + i * STRETCH, count, memory + i * C, alphas, scales)
            self.backward(tokens + i * STRETCH, count, alphas, scales, beta, sums)
        for k in range(K):
            self.firsts[sequence, k] *= lanes(beta)[k]
        return log_likelihood + log(mass)

    cdef void forward(
        self, const int32_t* tokens, index count, const vec* entry, vec* alphas, real* scales
    ) noexcept nogil:
        """A step divides by the mass before it, so that the product need not wait for that."""
        cdef index t, c, K = self.n_states, C = self.n_vectors_wide
        cdef vec mass
        copy(alphas, entry, C)
        for t in range(count):
            mass = alphas[0]
            for c in range(1, C):
                mass += alphas[c]
            scales[t] = 1 / lane_sum(mass)
            times_matrix(lanes(alphas), self.matrices + tokens[t] * K * C, K, C, scales[t],
                         alphas + C)
            alphas += C

    cdef double log_gain(
        self, const int32_t* tokens, index count, const real* scales
    ) noexcept nogil:
        cdef double total = 0, product = 1
        cdef index t
        for t in range(count):
            total, product = total + self.log_scales[tokens[t]], product * scales[t]
            if not 1e-100 < product < 1e100:
                total, product = total - log(product), 1
        return total - log(product)

    cdef void backward(
        self, const int32_t* tokens, index count, const vec* alphas, const real* scales, vec* beta,
        vec* sums,
    ) noexcept nogil:
        """Beta has room for two, and is scaled so that alpha beta is the posterior."""
        cdef index t, c, k, offset, K = self.n_states, C = self.n_vectors_wide
        cdef vec* after = beta
        cdef vec* before = beta + C
        cdef vec scaled
        for t in range(count - 1, -1, -1):
            offset = tokens[t] * K * C
            times_matrix(lanes(after), self.transposed + offset, K, C, scales[t], before)
            for c in range(C):
                scaled = after[c] * splat(scales[t])
                for k in range(K):
                    sums[offset + k * C + c] += splat(lanes(alphas + t * C)[k]) * scaled
            after, before = before, after
        copy(beta, after, C)


cdef inline void times_matrix(
    const real* x, const vec* matrix, index K, index C, real scale, vec* out
) noexcept nogil:
    """out = scale x @ matrix, for K rows of C vectors."""
    cdef index c, k
    cdef vec even, odd
    for c in range(C):
        even, odd = splat(x[K - 1] if K % 2 else 0) * matrix[(K - 1) * C + c], splat(0)
        for k in range(K // 2):
            even += splat(x[2 * k]) * matrix[2 * k * C + c]
            odd += splat(x[2 * k + 1]) * matrix[(2 * k + 1) * C + c]
        out[c] = (even + odd) * splat(scale)
