# Which components compete for each row of a mixture, for pricing their removal.

cdef double LOWEST_SCORE = -1e10  # in place of -inf, so that differences stay finite


@cython.final
cdef class ContestPass(MixturePass):
    """Finds each row's best two components, and draws its owner from its posterior."""

    cdef const real[::1] uniforms
    cdef int64_t[:, ::1] places_of  # the best, the second and the owner
    cdef double[:, ::1] findings

    def contest(self, const double[::1] proportions not None, const real[::1] uniforms not None,
                int n_threads):
        """Return the best, the second and the owner, (3, n), and four values for each row, (4, n).

        Those are what the row loses if its best is deleted, the same for its second, the second's
        posterior, and the owner's log p(row, component).
        """
        cdef index n = self.X.shape[0]
        require(uniforms.shape[0] == n, "draws")
        self.set_outputs(None, None, None)
        self.log_weights = self.memory.logarithms(proportions, self.emission.n_components)
        results = np.empty((3, n), np.int64), np.empty((4, n))
        self.places_of, self.findings = results
        self.uniforms = uniforms
        self.run_frames(n_threads)
        return results

    cdef void infer_tile(self, MixtureWork* work, vec* weights) noexcept nogil:
        cdef index i, j, v, n = work.tile.n_frames
        cdef vec uniforms[WIDTH]
        cdef vec found[7][WIDTH]
        fill(uniforms, WIDTH, 0)
        memcpy(uniforms, &self.uniforms[work.first], n * sizeof(real))
        self.emission.score(&work.tile, work.scores)
        for v in range(ceil_div(n, LANES)):
            compete(work.scores + v, self.log_weights, self.emission.n_components, uniforms[v],
                    &found[0][v])
        for j in range(3):
            for i in range(n):
                self.places_of[j, work.first + i] = <int64_t> lanes(found[j])[i]
        for j in range(4):
            for i in range(n):
                self.findings[j, work.first + i] = lanes(found[3 + j])[i]


cdef inline void compete(
    vec* scores, const real* log_weights, index K, vec uniform, vec* out
) noexcept nogil:
    """Write a `ContestPass`'s seven results for one vector of rows. All arrays have step WIDTH."""
    cdef vec top = splat(-INFINITY), runner_up = splat(2 * LOWEST_SCORE)
    cdef vec first = splat(0), second = splat(0), others = splat(0), score
    cdef index k
    for k in range(K):
        score = vmax(scores[k * WIDTH] + splat(log_weights[k]), splat(LOWEST_SCORE))
        scores[k * WIDTH] = score
        second = if_less(top, score, first, if_less(runner_up, score, splat(k), second))
        first = if_less(top, score, splat(k), first)
        top, runner_up = vmax(top, score), vmax(runner_up, vmin(top, score))
    for k in range(K):  # relative to the second, as their posteriors may underflow
        others += if_equal(first, splat(k), splat(0), vexp(scores[k * WIDTH] - runner_up))
    others = vmax(others, splat(1))
    cdef vec odds = vexp(runner_up - top), total = splat(1) + odds * others
    cdef vec share = odds / total
    cdef vec owner = first, own = top, left = uniform * total, mass
    for k in range(K):
        mass = vexp(scores[k * WIDTH] - top)
        owner = if_less(left, splat(0), owner, if_less(left, mass, splat(k), owner))
        left -= mass
        own = if_equal(owner, splat(k), scores[k * WIDTH], own)
    out[0], out[WIDTH], out[2 * WIDTH] = first, second, owner
    # A row with posterior p loses -log(1 - p) by a deletion, and regains p as the weights rise.
    out[3 * WIDTH] = top - runner_up + vlog(total / others) - splat(1) / total
    out[4 * WIDTH] = -vlog(splat(1) - share) - share
    out[5 * WIDTH], out[6 * WIDTH] = share, own
