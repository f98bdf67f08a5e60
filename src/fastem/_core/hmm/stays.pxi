# Semi-Markov chains, whose stays have any distribution.
#
# A state's *candidates* are the frames at which its present stay may have begun. They lie across
# the vector lanes. The oldest is dropped once no later data could lift it above the rounding of the
# others. Their weights are kept as logarithms, which never underflow. Most steps use a quicker copy
# on a linear scale, and make it afresh whenever underflow could matter.

from libc.math cimport frexp

cdef double NEGLIGIBLE_STAY = 37  # nats: 2^-53
cdef double MOST_LINEAR = 200     # nats, either way: what underflows is then negligible in a sum
cdef double LEAST_LINEAR = exp(-MOST_LINEAR)
cdef index STAY_PIECE = 8192      # frames


cdef struct Record:
    # One state's course through a sequence. Each array has a value for each frame.
    real* entries  # the log-probability that a stay begins here, with the frames before
    real* high     # the sum of the scores before, in two parts to keep differences accurate
    real* low
    real* tops     # the log-probability that a stay ends here is tops + log(totals)
    real* totals
    real* begun    # the posterior of beginning here, over the ends that have been seen
    real* linear   # each candidate's weight, with the scores up to a sum of `base_high + base_low`
    int64_t* oldest
    real base_high, base_low
    index first_linear  # going back, the oldest candidate that has a linear weight
    real ending         # going back, the posterior that a stay ends here, divided by `totals`


cdef index RECORD_VECTORS = ceil_div(sizeof(Record), sizeof(vec))


cdef inline real lane_max(vec values) noexcept nogil:
    cdef real top = lanes(&values)[0]
    cdef int lane
    for lane in range(1, LANES):
        top = max(top, lanes(&values)[lane])
    return top


cdef inline void store_unaligned(real* target, vec values) noexcept nogil:
    memcpy(target, &values, sizeof(vec))


cdef inline vec add_unaligned(real* target, vec values) noexcept nogil:
    values = values + load(target)
    store_unaligned(target, values)
    return values


cdef inline real rounding_of_sum(real a, real b) noexcept nogil:
    """Return what rounding takes from a + b (Knuth's two-sum)."""
    cdef real total = a + b, part = total - a
    return (a - (total - part)) + (b - part)


cdef inline real below_base(const Record* record, index t) noexcept nogil:
    """Return the base, less the sum of the scores before frame t."""
    return (record.base_high - record.high[t]) + (record.base_low - record.low[t])


cdef inline real weigh_candidates(
    const Record* record, const real* table, index first, index last, index stop, vec* terms
) noexcept nogil:
    """Write the log-weights of the stays from first..last to `last`, and return the largest.

    They have the scores before `stop`. `table[-age]` is what a stay's age adds, and is -inf for the
    lanes past the last.
    """
    cdef vec high = splat(record.high[stop]), low = splat(record.low[stop])
    cdef vec term, top = splat(-INFINITY)
    cdef index s = first
    while s <= last:
        term = ((high - load(record.high + s)) + (low - load(record.low + s))
                + (load(record.entries + s) + load(table + s - last)))
        terms[0], top = term, vmax(term, top)
        terms += 1
        s += LANES
    return lane_max(top)


cdef inline real exp_candidates(vec* terms, index count, real top) noexcept nogil:
    """Return the sum of exp(term - top)."""
    cdef vec total = splat(0)
    cdef index v
    for v in range(ceil_div(count, LANES)):
        total += vexp(terms[v] - splat(top))
    return lane_sum(total)


cdef void rebase(
    Record* record, const real* flat, index first, index last, vec* terms
) noexcept nogil:
    """Make the linear weights of first..last afresh, with 1 for the largest."""
    cdef real top = weigh_candidates(record, flat, first, last, last + 1, terms)
    cdef index v
    store_unaligned(record.linear + last + 1, splat(0))
    for v in range(ceil_div(last + 1 - first, LANES)):
        store_unaligned(record.linear + first + v * LANES, vexp(terms[v] - splat(top)))
    record.base_high, record.base_low = record.high[last + 1], record.low[last + 1] - top
    record.first_linear = first


cdef inline vec add_shares(const real* weights, const real* masses, real scale, index n_vectors,
                           real* begun, real* stays) noexcept nogil:
    """Add scale * weights * masses to `begun` and to `stays`, and return the sum of `begun`."""
    cdef vec share, total = splat(0)
    cdef index v
    for v in range(n_vectors):
        share = load(weights + v * LANES) * load(masses + v * LANES) * splat(scale)
        total += add_unaligned(begun + v * LANES, share)
        add_unaligned(stays + v * LANES, share)
    return total


cdef index choose_term(const real* terms, index count, double* uniform) noexcept nogil:
    """Return the largest term or, given a uniform number, draw one and leave a fresh number."""
    cdef index i, best = 0
    cdef double share, total = 0
    for i in range(count):
        if terms[i] > terms[best]:
            best = i
    if uniform == NULL:
        return best
    for i in range(count):
        total += exp(terms[i] - terms[best])
    total *= uniform[0]
    for i in range(count):
        share = exp(terms[i] - terms[best])
        if total < share:
            uniform[0] = total / share
            return i
        total -= share
    return best


cdef class StayPass(Pass):
    """A pass over sequences whose scores, (n, K), are given. It is for float64 only.

    The tables, (K, M), hold by a stay's length less one: its log-probability, that of at least
    that length, and the *slack*, which bounds what the future can add to the log-odds of such a
    stay against any younger one.

    Totals: the log-likelihood; how many sequences outgrew the tables; the counts of starts and
    ends, (K,), and of moves, (K, K padded to whole vectors); and those of the stays that ended and
    that were cut off, each (K, M + LANES) with the shortest at M - 1 and the longer ones before it.
    """

    cdef index n_states, n_vectors_across, n_ages, n_past, stride, task
    cdef const real[:, ::1] scores, masses, survivals, slacks, moves, past
    cdef const real[:, ::1] linear_masses, linear_bounds  # the latter with the slacks
    cdef const real[::1] log_end, flat
    cdef const double[::1] weights, uniforms
    cdef const int64_t[::1] edges, pieces
    cdef real[:, ::1] posteriors, present
    cdef int64_t[::1] choices
    cdef double[::1] likelihoods
    cdef double threshold

    def infer(self, scores, edges, weights, log_moves, log_end, tables, past, int task,
              int n_threads, double threshold=0, posteriors=None, choices=None, uniforms=None,
              present=None):
        """Return the totals, by name, and each sequence's log-likelihood.

        `past`, (K, any), has the log-weights of the candidates before the first frame, and last
        those of beginning with it. `present`, (K, M + 1), gets the same after the only sequence.
        For FILTER, `posteriors` gets log-probabilities given the earlier frames, up to a constant.
        """
        cdef index n = scores.shape[0], K = scores.shape[1], M = tables[0].shape[1]
        cdef index across = ceil_div(K, LANES) * LANES
        sizes = np.diff(edges)
        require(REAL_BITS == 64 and edges[0] == 0 and edges[len(sizes)] == n and sizes.min() > 0,
                "sequences")
        require(all([table.shape == (K, M) for table in tables]) and len(past) == K
                and past.shape[1] > 0 and log_moves.shape == (K, K) and len(log_end) == K, "chain")
        require(weights is None or len(weights) == len(sizes), "weights")
        require(task not in (FILTER, SMOOTH) or posteriors.shape == (n, K), "posteriors")
        require(choices is None or len(choices) == n, "choices")
        require(task != DRAW_PATH or len(uniforms) == n, "uniforms")
        require(present is None or (present.shape == (K, M + 1) and len(sizes) == 1), "present")
        self.n_states, self.n_vectors_across, self.n_ages = K, across // LANES, M
        self.scores, self.edges, self.weights, self.log_end = scores, edges, weights, log_end
        self.past, self.n_past, self.task, self.threshold = past, past.shape[1] - 1, task, threshold
        self.posteriors, self.choices, self.uniforms = posteriors, choices, uniforms
        self.present, self.slacks = present, tables[2]
        padded = np.full((2, K, M + LANES), -np.inf)
        padded[0, :, :M], padded[1, :, :M] = np.fliplr(tables[0]), np.fliplr(tables[1])
        self.masses, self.survivals = padded[0], padded[1]
        self.flat = np.where(np.arange(M + LANES) < M, 0, -np.inf)
        with np.errstate(all="ignore"):
            bounds = np.add(tables[0], tables[2], order="C")
            self.linear_masses = np.exp(padded[0])
            self.linear_bounds = np.exp(np.where(bounds < MOST_LINEAR, bounds, np.inf))
        moves = np.full((K, across), -np.inf)
        moves[:, :K] = log_moves
        self.moves = moves
        self.likelihoods = likelihoods = np.empty(len(sizes))
        self.pieces = np.unique(np.searchsorted(edges, np.append(np.arange(0, n, STAY_PIECE), n)))

        self.stride = (ceil_div(self.n_past + sizes.max(), LANES) + 2) * LANES
        self.n_totals = 2 + 2 * K + K * across + 2 * K * (M + LANES)
        self.n_memory = (8 * K * self.stride + M + K) // LANES + 2 + 2 * across + RECORD_VECTORS * K
        totals = self.run(self.pieces.shape[0] - 1, 100.0 * n * K, n_threads)
        head, starts, ends, flows, stays = np.split(totals, np.cumsum([2, K, K, K * across]))
        stays = np.flip(stays.reshape(2, K, M + LANES)[:, :, :M], 2)
        named = {"log_likelihood": head[0], "n_outgrown": head[1], "starts": starts, "ends": ends,
                 "moves": flows.reshape(K, across)[:, :K], "ended": stays[0], "cut": stays[1]}
        return named, likelihoods

    cdef void run_piece(self, index piece, vec* sums, vec* memory, double* totals) noexcept nogil:
        cdef index i, k, n, K = self.n_states, size = self.stride // LANES
        cdef Record* records = <Record*> carve(&memory, RECORD_VECTORS * K)
        cdef vec* across = carve(&memory, 2 * self.n_vectors_across)
        cdef double weight, closing, likelihood
        for k in range(K):
            records[k].entries = lanes(carve(&memory, size))
            records[k].high = lanes(carve(&memory, size))
            records[k].low = lanes(carve(&memory, size))
            records[k].tops = lanes(carve(&memory, size))
            records[k].totals = lanes(carve(&memory, size))
            records[k].begun = lanes(carve(&memory, size))
            records[k].linear = lanes(carve(&memory, size))
            records[k].oldest = <int64_t*> carve(&memory, size)
        for i in range(self.pieces[piece], self.pieces[piece + 1]):
            n = self.edges[i + 1] - self.edges[i]
            weight = 1 if self.weights is None else self.weights[i]
            if not self.forward(records, self.edges[i], n, across, memory, &likelihood):
                totals[1] += 1
                return
            closing = self.close(records, self.n_past + n - 1, memory)
            self.likelihoods[i] = likelihood = likelihood + closing
            if weight > 0:
                totals[0] += weight * likelihood
            if not closing > -INFINITY:
                continue
            if self.present is not None:
                self.hand_over(records, self.n_past + n, closing)
            if self.task == SMOOTH and weight > 0:
                self.backward(records, self.edges[i], n, weight, closing, across, memory,
                              <real*> totals + 2)
            elif self.choices is not None:
                self.trace(records, self.edges[i], n, memory)

    cdef bint forward(self, Record* records, index row, index n, vec* across, vec* terms,
                      double* shifts) noexcept nogil:
        """Return whether the tables were long enough. Leave what was taken off the scores."""
        cdef index k, s, t, first, K = self.n_states, M = self.n_ages
        cdef real best, score, top, level = 0, next_level, lost = 0
        cdef const real* frame
        cdef Record* record
        shifts[0] = 0
        for k in range(K):
            records[k].oldest[self.n_past] = 0
            records[k].base_high, records[k].base_low = 0, INFINITY
            for s in range(self.n_past + 1):
                records[k].entries[s], records[k].high[s], records[k].low[s] = self.past[k, s], 0, 0
        for t in range(self.n_past, self.n_past + n):
            frame = &self.scores[row + t - self.n_past, 0]
            best = next_level = -INFINITY
            for k in range(K):
                best = max(best, frame[k])
            best = best if best > -INFINITY else 0
            lost += rounding_of_sum(shifts[0], best + level)
            shifts[0] += best + level
            for k in range(K):
                record, first = records + k, records[k].oldest[t]
                if t - first >= M:
                    return False
                if self.task == FILTER:
                    top = weigh_candidates(record, &self.survivals[k, M - 1], first, t, t, terms)
                    self.posteriors[row + t - self.n_past, k] = top + log(
                        exp_candidates(terms, t + 1 - first, top))
                score = (frame[k] - best) - level
                if not score > -INFINITY:
                    score, first = 0, t + 1
                    record.oldest[t] = first
                record.high[t + 1] = record.high[t] + score
                record.low[t + 1] = record.low[t] + rounding_of_sum(record.high[t], score)
                if first > t or self.task == BEST_PATH or not self.end_linearly(record, k, t):
                    self.end_in_logarithms(record, k, t, terms)
                s = record.oldest[t + 1]
                while s <= t and (record.entries[s] == -INFINITY
                                  or self.survivals[k, M - 1 - t + s] == -INFINITY):
                    s += 1
                record.oldest[t + 1], next_level = s, max(next_level, record.tops[t])
            self.enter(records, t, across)
            level = next_level if next_level > -INFINITY else 0
        shifts[0] += lost
        return True

    cdef void end_in_logarithms(self, Record* record, index k, index t, vec* terms) noexcept nogil:
        """Find the probability that a stay ends at frame t, and the oldest candidate to keep."""
        cdef index first = record.oldest[t], s = first, M = self.n_ages
        cdef real top = weigh_candidates(record, &self.masses[k, M - 1], first, t, t + 1, terms)
        while s <= t and lanes(terms)[s - first] + self.slacks[k, t - s] < top - NEGLIGIBLE_STAY:
            s += 1
        record.tops[t], record.totals[t], record.oldest[t + 1] = top, 1, s
        if self.task != BEST_PATH:
            record.totals[t] = exp_candidates(terms, t + 1 - first, top)
            rebase(record, &self.flat[M - 1], first, t, terms)

    cdef inline bint end_linearly(self, Record* record, index k, index t) noexcept nogil:
        """Do the same, or return False if the linear weights cannot."""
        cdef const real* table = &self.linear_masses[k, self.n_ages - 1]
        cdef real total, newest = below_base(record, t) + record.entries[t]
        cdef vec products = splat(0)
        cdef index s = record.oldest[t]
        cdef int exponent
        if not newest < MOST_LINEAR:
            return False
        while s < t:  # the weights from t on are still 0
            products += load(record.linear + s) * load(table + s - t)
            s += LANES
        record.linear[t], record.linear[t + LANES] = exp(newest), 0
        total = lane_sum(products) + record.linear[t] * table[0]
        if not total > LEAST_LINEAR:
            return False
        record.totals[t] = frexp(total, &exponent)
        record.tops[t] = exponent * M_LN2 - below_base(record, t + 1)
        s = record.oldest[t]
        while s < t and record.linear[s] * self.linear_bounds[k, t - s] < total * (EPSILON / 2):
            s += 1
        record.oldest[t + 1] = s
        return True

    cdef inline void enter(self, Record* records, index t, vec* across) noexcept nogil:
        """Find the log-probability of each state's beginning after frame t."""
        cdef index k, v
        cdef vec top, total
        for v in range(self.n_vectors_across):
            top, total = splat(-INFINITY), splat(0)
            for k in range(self.n_states):
                top = vmax(top, load(&self.moves[k, v * LANES]) + splat(records[k].tops[t]))
            if self.task != BEST_PATH:
                for k in range(self.n_states):
                    total += splat(records[k].totals[t]) * vexp(
                        load(&self.moves[k, v * LANES]) + splat(records[k].tops[t]) - top)
                top += vlog(total)
            across[v] = top
        for k in range(self.n_states):
            records[k].entries[t + 1] = lanes(across)[k]

    cdef double close(self, Record* records, index t, vec* terms) noexcept nogil:
        """Weigh the last stays, which are cut off at frame t, and return their log-sum."""
        cdef index k, first
        cdef double total = 0, best = -INFINITY
        cdef real top
        for k in range(self.n_states):
            first = records[k].oldest[t]
            top = weigh_candidates(records + k, &self.survivals[k, self.n_ages - 1], first, t,
                                   t + 1, terms)
            records[k].tops[t], best = top, max(best, top + self.log_end[k])
            if self.task != BEST_PATH:
                records[k].totals[t] = exp_candidates(terms, t + 1 - first, top)
        if self.task == BEST_PATH or best == -INFINITY:
            return best
        for k in range(self.n_states):
            total += records[k].totals[t] * exp(records[k].tops[t] + self.log_end[k] - best)
        return best + log(total)

    cdef void hand_over(self, Record* records, index t, double closing) noexcept nogil:
        cdef index k, s
        cdef Record* record
        for k in range(self.n_states):
            record = records + k
            for s in range(record.oldest[t], t + 1):
                self.present[k, self.n_ages - t + s] = (
                    (record.high[t] - record.high[s]) + (record.low[t] - record.low[s])
                    + record.entries[s] - closing)

    cdef void backward(self, Record* records, index row, index n, double weight, double closing,
                       vec* across, vec* terms, real* counts) noexcept nogil:
        """Share the posterior of each stay's end among its candidates, from the last frame back."""
        cdef index k, t, v, first, n_vectors
        cdef index K = self.n_states, M = self.n_ages, V = self.n_vectors_across
        cdef index last = self.n_past + n - 1
        cdef real* flows = counts + 2 * K
        cdef real* stays
        cdef const real* table
        cdef Record* record
        cdef real scale, factor
        cdef vec share, total
        fill(across, 2 * V, 0)
        for k in range(K):
            memset(records[k].begun, 0, (last + 1 + LANES) * sizeof(real))
            records[k].base_low, records[k].first_linear = INFINITY, last + 1
        for t in range(last, self.n_past - 1, -1):
            if t < last:
                self.find_endings(records, t, across, flows)
            for k in range(K):
                record, first = records + k, records[k].oldest[t]
                stays = flows + K * V * LANES + k * (M + LANES) + M - 1
                if t == last:
                    table, stays = &self.survivals[k, M - 1], stays + K * (M + LANES)
                    scale = weight * exp(record.tops[t] + self.log_end[k] - closing)
                    counts[K + k] += scale * record.totals[t]
                else:
                    table, scale = &self.masses[k, M - 1], record.ending
                n_vectors, total = ceil_div(t + 1 - first, LANES), splat(0)
                if not scale * record.totals[t] > self.threshold * weight:
                    for v in range(n_vectors):
                        total += load(record.begun + first + v * LANES)
                elif t < last and self.extend_back(record, t, &factor):
                    table = &self.linear_masses[k, M - 1]
                    total = add_shares(record.linear + first, table + first - t, scale * factor,
                                       n_vectors, record.begun + first, stays + first - t)
                else:
                    weigh_candidates(record, table, first, t, t + 1, terms)
                    for v in range(n_vectors):
                        share = splat(scale) * vexp(terms[v] - splat(record.tops[t]))
                        total += add_unaligned(record.begun + first + v * LANES, share)
                        add_unaligned(stays + first - t + v * LANES, share)
                    rebase(record, &self.flat[M - 1], first, t, terms)
                self.posteriors[row + t - self.n_past, k] = lane_sum(total)
            for k in range(K):
                lanes(across)[k], lanes(across + V)[k] = records[k].entries[t], records[k].begun[t]
                records[k].begun[t] = 0
        for k in range(K):
            counts[k] += lanes(across + V)[k]

    cdef inline void find_endings(self, Record* records, index t, const vec* across,
                                  real* flows) noexcept nogil:
        """Share the posteriors of beginning after frame t among the states that end with it."""
        cdef index k, v, V = self.n_vectors_across
        cdef vec share, total
        for k in range(self.n_states):
            total = splat(0)
            for v in range(V):
                share = across[V + v] * vexp(
                    load(&self.moves[k, v * LANES]) + splat(records[k].tops[t]) - across[v])
                add_unaligned(flows + (k * V + v) * LANES, share * splat(records[k].totals[t]))
                total += share
            records[k].ending = lane_sum(total)

    cdef inline bint extend_back(self, Record* record, index t, real* factor) noexcept nogil:
        """Give frame t's candidates linear weights, and find what scales them to its `tops`."""
        cdef index s = min(record.first_linear, t + 1)
        cdef real weight
        while s > record.oldest[t]:
            s -= 1
            weight = below_base(record, s) + record.entries[s]
            if not weight < MOST_LINEAR:
                return False
            record.linear[s] = exp(weight)
        record.first_linear = s
        factor[0] = exp(-below_base(record, t + 1) - record.tops[t])
        return factor[0] * LEAST_LINEAR < 1

    cdef void trace(self, Record* records, index row, index n, vec* terms) noexcept nogil:
        """Choose the stays from the last to the first: the best, or by their posterior."""
        cdef index k, s, first, state = -1, t = self.n_past + n - 1
        cdef const real* table
        cdef double number
        cdef double* uniform = &number if self.task == DRAW_PATH else NULL
        while t >= self.n_past:
            if uniform != NULL:
                number = self.uniforms[row + t - self.n_past]
            for k in range(self.n_states):
                lanes(terms)[k] = records[k].tops[t] + log(records[k].totals[t]) + (
                    self.log_end[k] if state < 0 else self.moves[k, state])
            k = choose_term(lanes(terms), self.n_states, uniform)
            table = &self.survivals[k, 0] if state < 0 else &self.masses[k, 0]
            state, first = k, records[k].oldest[t]
            weigh_candidates(records + k, table + self.n_ages - 1, first, t, t + 1, terms)
            first += choose_term(lanes(terms), t + 1 - first, uniform)
            for s in range(max(first, self.n_past), t + 1):
                self.choices[row + s - self.n_past] = state
            t = first - 1
