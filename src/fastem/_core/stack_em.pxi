# Whole iterations of many small Gaussian mixtures, the members of a stack. Around so short a pass,
# Python's M-step and extrapolation would take fifty times as long as the pass itself.
#
# A member's parameters are one row of numbers: its K weights, its means, and its covariances.

from cpython.object cimport PyObject

cdef double NOISE = 1e-10  # of an objective; where rounding is coarser, some steps are falls


cdef struct Member:
    index first, stop  # of its rows
    const unsigned char* letters
    const double* floor
    double* parameters  # those after the latest update
    double* origin      # those that the latest E-step used
    double* totals      # what that E-step found, like the objective
    double* objective
    # For extrapolation:
    Mixer mixer
    double* scales  # by which the parameters are divided, to give coordinates without units
    double* point   # the coordinates from which the latest step started
    double reach, length  # the longest extrapolation allowed, and the latest one wanted, in steps
    double gain, gain_before
    bint is_mixing


@cython.final
@cython.internal
cdef class GaussianUpdater:
    """The M-step of one mixture at a time."""

    cdef index K, D, size  # the last is of one covariance
    cdef bint is_diagonal
    cdef double ridge, finest, worst_condition
    cdef const unsigned char* letters  # of the form at hand
    cdef const double* floor           # (D,), of the data at hand
    cdef double* floors                # (K, D)
    cdef double* whitening             # (D, D)
    cdef vec* table
    cdef Decomposer group, single
    cdef Memory memory

    def __init__(self, index K, index D, bint is_diagonal, tuple bounds):
        self.K, self.D, self.size, self.is_diagonal = K, D, D if is_diagonal else D * D, is_diagonal
        self.ridge, self.finest, self.worst_condition = bounds
        self.memory = Memory()
        self.floors = <double*> self.memory.take(K * D * sizeof(double))
        self.whitening = <double*> self.memory.take(self.size * sizeof(double))
        cdef index n_strips = 0 if is_diagonal else ceil_div(D, LANES)
        self.table = <vec*> self.memory.take((n_strips + 1) * n_strips * LANES * sizeof(vec))
        self.group, self.single = Decomposer(K, D, is_diagonal), Decomposer(1, D, is_diagonal)

    cdef inline double* means(self, const double* parameters) noexcept nogil:
        return <double*> parameters + self.K

    cdef inline double* covariances(self, const double* parameters) noexcept nogil:
        return <double*> parameters + self.K * (1 + self.D)

    cdef void maximize(self, const double* old, const double* totals, double* new) noexcept nogil:
        """Write the best parameters. A component without data keeps its mean and covariance."""
        cdef index i, j, k, K = self.K, D = self.D
        cdef index n_moments = D + (D if self.is_diagonal else triangle(D))
        cdef const double* first
        cdef double* covariance
        cdef double count, shift
        memcpy(new, old, K * (1 + D + self.size) * sizeof(double))
        for k in range(K):
            new[k] = count = totals[k * (1 + n_moments)]
            first = totals + k * (1 + n_moments) + 1
            covariance = self.covariances(new) + k * self.size
            for i in range(D if count != 0 else 0):
                shift = first[i] / count
                self.means(new)[k * D + i] += shift
                if self.is_diagonal:
                    covariance[i] = (first[D + i] - shift * first[i]) / count + self.ridge
                    continue
                for j in range(i + 1):
                    covariance[i * D + j] = (first[D + triangle(i) + j] - shift * first[j]) / count
                    covariance[j * D + i] = covariance[i * D + j]
                covariance[i * D + i] += self.ridge
        self.constrain(new, self.covariances(old))

    cdef void constrain(self, double* parameters, const double* present) noexcept nogil:
        """Make the weights sum to 1, and give the covariances their form and their floor."""
        cdef index i, k, K = self.K, D = self.D
        cdef double* covariances = self.covariances(parameters)
        cdef double total = 0, resolved
        for k in range(K):
            total += parameters[k]
        for k in range(K):
            parameters[k] /= total
            for i in range(D):
                resolved = self.finest * self.means(parameters)[k * D + i]
                self.floors[k * D + i] = max(self.floor[i], resolved * resolved)
        if self.has_form(b"EEE"):
            self.pool_components(parameters)
        elif self.is_diagonal and self.has_form(b"VII"):
            self.pool_columns(covariances)
        elif not self.has_form(b"VVI" if self.is_diagonal else b"VVV"):
            self.group.constrain(self.letters, covariances, parameters, self.floors, present,
                                 covariances)
            return
        if self.is_diagonal:
            for i in range(K * D):
                covariances[i] = max(covariances[i], self.floors[i])
        else:
            for k in range(K):
                self.raise_to_floor(covariances + k * self.size, self.floors + k * D)

    cdef inline bint has_form(self, const char* letters) noexcept nogil:
        return memcmp(self.letters, letters, 3) == 0

    cdef void pool_components(self, double* parameters) noexcept nogil:
        """Give every component the average covariance, and the highest floor."""
        cdef index i, k, K = self.K, D = self.D, size = self.size
        cdef double* covariances = self.covariances(parameters)
        for i in range(size):
            covariances[i] *= parameters[0]
        for k in range(1, K):
            subtract_multiple(covariances, covariances + k * size, -parameters[k], size)
            for i in range(D):
                self.floors[i] = max(self.floors[i], self.floors[k * D + i])
        for k in range(1, K):
            memcpy(covariances + k * size, covariances, size * sizeof(double))
            memcpy(self.floors + k * D, self.floors, D * sizeof(double))

    cdef void pool_columns(self, double* variances) noexcept nogil:
        """Give every column of a component the average variance, and the highest floor."""
        cdef index i, k, D = self.D
        cdef double total, highest
        for k in range(self.K):
            total = highest = 0
            for i in range(k * D, (k + 1) * D):
                total, highest = total + variances[i], max(highest, self.floors[i])
            for i in range(k * D, (k + 1) * D):
                variances[i], self.floors[i] = total / D, highest

    cdef void raise_to_floor(self, double* matrix, double* floors) noexcept nogil:
        """Eigenvectors are slow, so they are found only for a matrix that may touch its floor."""
        cdef index i, j, D = self.D
        cdef double count = 1, trace = 0  # of the floor over the matrix, which bounds each ratio
        for i in range(D):
            floors[i] = max(floors[i], self.worst_condition * fabs(matrix[i * D + i]))
        if self.whiten(matrix):
            for i in range(D):
                for j in range(i + 1):
                    trace += self.whitening[i * D + j] * self.whitening[i * D + j] * floors[j]
            if trace <= 1:
                return
        self.single.constrain(<const unsigned char*> b"VVV", matrix, &count, floors, matrix, matrix)

    cdef inline bint whiten(self, const double* matrix) noexcept nogil:
        return factorise_one(matrix, self.D, self.table, self.whitening)


@cython.final
@cython.internal
cdef class MemberEM:
    """Iterates one member at a time. Each thread has its own."""

    cdef index n_parameters
    cdef bint accelerates
    cdef double shortest, slow
    cdef GaussianUpdater updater
    cdef StackPass e_step   # of a single member, whose rows and components are changed in place
    cdef Gaussian gaussian
    cdef int64_t[:, ::1] span
    cdef vec* workspace
    cdef double* sums       # the totals of the latest pass
    cdef double* trial      # parameters
    cdef Memory memory

    def __init__(self, X, weights, index K, index D, bint is_diagonal, tuple bounds, tuple policy):
        self.memory, self.updater = Memory(), GaussianUpdater(K, D, is_diagonal, bounds)
        self.n_parameters, self.accelerates = K * (1 + D + self.updater.size), policy is not None
        if self.accelerates:
            self.shortest, self.slow = policy[1:]
        if is_diagonal:
            self.gaussian = DiagonalGaussian(np.zeros((K, D)), np.ones((K, D)), False)
        else:
            self.gaussian = FullGaussian(np.zeros((K, D)), np.ones((K, D, D)), False)
        self.span = span = np.array([[0, 1]], np.int64)
        cdef StackPass e_step = StackPass(self.gaussian, X, weights, span)
        e_step.log_weights, e_step.log_likelihoods = self.memory.reals(K), np.empty(1)
        e_step.partitions, e_step.choices = None, None
        e_step.size_up()
        self.e_step, self.workspace = e_step, e_step.workspace(e_step.n_sums + e_step.n_memory)
        fill(self.workspace, e_step.n_sums, 0)
        self.sums = <double*> self.memory.take(e_step.n_totals * sizeof(double))
        self.trial = <double*> self.memory.take(self.n_parameters * sizeof(double))

    cdef index iterate(
        self, Member* member, index limit, const double* least_gain, double* history
    ) noexcept nogil:
        """Write the objective of each iteration, and return their number."""
        cdef index i
        self.span[0, 0], self.span[0, 1] = member.first, member.stop
        self.updater.letters, self.updater.floor = member.letters, member.floor
        for i in range(limit):
            self.step(member)
            history[i] = member.objective[0]
            if least_gain != NULL:
                if not member.gain > max(least_gain[0], NOISE * fabs(history[i])):
                    return i + 1
        return limit

    cdef void step(self, Member* member) noexcept nogil:
        """Do one iteration. An extrapolation stands only if the objective does not fall."""
        cdef double* chosen = member.parameters
        cdef double objective = NAN, before = member.objective[0]
        if self.accelerates and self.propose(member, member.parameters):
            objective = self.expect(self.trial)
            if before <= objective < INFINITY:
                chosen = self.trial
                member.reach *= 2 if member.length > member.reach else 1
            else:
                member.reach = max(1.0, min(member.reach, member.length) / 4)
                self.restart(member, member.parameters)
        if chosen == member.parameters:
            objective = self.expect(chosen)
        memcpy(member.origin, chosen, self.n_parameters * sizeof(double))
        memcpy(member.totals, self.sums + 1, self.gaussian.n_totals * sizeof(double))
        self.updater.maximize(member.origin, member.totals, member.parameters)
        member.objective[0] = objective
        member.gain_before, member.gain = member.gain, objective - before

    cdef double expect(self, const double* parameters) noexcept nogil:
        """Return the log-likelihood, and leave the statistics in `sums`."""
        cdef index k, D = self.updater.D
        cdef const double* mean
        cdef const double* spread
        for k in range(self.updater.K):
            spread = self.updater.covariances(parameters) + k * self.updater.size
            if not self.updater.is_diagonal:
                if not self.updater.whiten(spread):
                    memset(self.sums, 0, self.e_step.n_totals * sizeof(double))
                    return NAN
                spread = self.updater.whitening
            mean = self.updater.means(parameters) + k * D
            self.gaussian.set_mean(k, mean)
            self.gaussian.set_component(k, mean, spread)
            self.e_step.log_weights[k] = <real> log(parameters[k])
        self.e_step.run_cleanly(0, self.workspace, self.sums)
        return self.e_step.log_likelihoods[0]

    # Extrapolation.

    cdef bint propose(self, Member* member, const double* plain) noexcept nogil:
        """Note the plain step, and return whether `trial` holds an extrapolation beyond it."""
        if not member.is_mixing:
            if member.gain > self.slow * member.gain_before:
                self.restart(member, plain)
            return False
        self.to_coordinates(plain, member.scales, self.trial)
        member.length = mix_steps(&member.mixer, member.point, self.trial, member.reach,
                                  member.point)
        if not self.shortest < member.length < INFINITY:
            memcpy(member.point, self.trial, self.n_parameters * sizeof(double))
            return False
        self.from_coordinates(member.point, member.scales, self.trial)
        self.updater.constrain(self.trial, self.updater.covariances(self.trial))
        return True

    cdef void restart(self, Member* member, const double* plain) noexcept nogil:
        """Forget the earlier steps, and take the scales from the deviations of these parameters."""
        cdef index i, j, k, D = self.updater.D
        cdef const double* covariances = self.updater.covariances(plain)
        cdef double* deviations
        for k in range(self.updater.K):
            deviations = self.updater.means(member.scales) + k * D
            for i in range(D):
                deviations[i] = sqrt(covariances[self.updater.group.corner(k, i)])
            for i in range(0 if self.updater.is_diagonal else D):
                for j in range(D):
                    self.updater.covariances(member.scales)[(k * D + i) * D + j] = (
                        deviations[i] * deviations[j]
                    )
        self.to_coordinates(plain, member.scales, member.point)
        member.mixer.n_seen, member.is_mixing = 0, True

    cdef inline index n_scaled(self) noexcept nogil:
        """Return where the parameters that have scales end. Any variances come after them."""
        return self.n_parameters - self.updater.is_diagonal * self.updater.K * self.updater.D

    cdef void to_coordinates(
        self, const double* parameters, const double* scales, double* point
    ) noexcept nogil:
        cdef index i
        for i in range(self.updater.K):
            point[i] = sqrt(parameters[i])
        for i in range(self.updater.K, self.n_scaled()):
            point[i] = parameters[i] / scales[i]
        for i in range(self.n_scaled(), self.n_parameters):
            point[i] = log(parameters[i])

    cdef void from_coordinates(
        self, const double* point, const double* scales, double* parameters
    ) noexcept nogil:
        cdef index i
        for i in range(self.updater.K):
            parameters[i] = point[i] * point[i]
        for i in range(self.updater.K, self.n_scaled()):
            parameters[i] = point[i] * scales[i]
        for i in range(self.n_scaled(), self.n_parameters):
            parameters[i] = exp(point[i])


@cython.final
cdef class StackEM:
    """EM from the start of every member, with the extrapolation that `Accelerator` makes.

    Parameters
    ----------
    X, weights, spans
        The rows of all the members, as for a `StackPass`.
    parameters : (B, any)
        The starts. They are copied.
    n_components, is_diagonal
        The second says whether the covariances are held as variances.
    letters : (B, 3), flat
        mclust's name for each member's form.
    floors : (B, D)
    bounds : tuple
        What to add to each variance; the least deviation, relative to the mean; and the least
        variance in any direction, relative to those of the columns.
    policy : tuple or None
        The first reach, the shortest extrapolation worth making, and the ratio of two gains from
        which EM counts as slow. None is for plain EM.

    Attributes
    ----------
    origins, totals, objectives
        The parameters that each member's latest E-step used, and what it found.
    """

    cdef readonly object origins, totals, objectives
    cdef Member* members
    cdef index n_members
    cdef list workers
    cdef tuple settings  # of a worker
    cdef tuple held      # the arrays that the members point into
    cdef double row_work
    cdef Memory memory

    def __init__(self, X not None, const double[::1] weights not None,
                 const int64_t[:, ::1] spans not None, parameters not None, index n_components,
                 bint is_diagonal, const unsigned char[::1] letters not None,
                 const double[:, ::1] floors not None, tuple bounds not None, tuple policy):
        cdef index b, B = spans.shape[0], K = n_components, D = floors.shape[1]
        cdef index P = K * (1 + D + (D if is_diagonal else D * D))
        require(B > 0 and K > 0 and D > 0 and parameters.shape == (B, P) and spans.shape[1] == 2
                and floors.shape[0] == B and letters.shape[0] == 3 * B, "members")
        self.settings = X, weights, K, D, is_diagonal, bounds, policy
        cdef MemberEM worker = MemberEM(*self.settings)
        self.workers, self.row_work = [worker], (worker.gaussian.cost + 16 * K) / LANES + 2 * D
        self.origins = np.array(parameters, np.float64, order="C")
        self.totals = np.zeros((B, worker.gaussian.n_totals))
        self.objectives = np.full(B, -INFINITY)
        cdef double[:, ::1] latest = self.origins.copy()
        cdef double[:, ::1] origins = self.origins, totals = self.totals
        cdef double[::1] objectives = self.objectives
        self.held, self.memory = (letters, floors, latest), Memory()
        self.members, self.n_members = <Member*> self.memory.take(B * sizeof(Member)), B
        memset(self.members, 0, B * sizeof(Member))
        cdef Member* member
        for b in range(B):
            require(0 <= spans[b, 0] < spans[b, 1] <= len(X), "spans")
            require(not is_diagonal or letters[3 * b + 2] == IDENTITY, "orientations")
            member = self.members + b
            member.first, member.stop = spans[b, 0], spans[b, 1]
            member.letters, member.floor = &letters[3 * b], &floors[b, 0]
            member.parameters, member.origin = &latest[b, 0], &origins[b, 0]
            member.totals, member.objective = &totals[b, 0], &objectives[b]
            member.gain = member.gain_before = NAN
            if policy is not None:
                member.reach, member.mixer = policy[0], new_mixer(self.memory, P)
                member.scales = <double*> self.memory.take(2 * P * sizeof(double))
                member.point = member.scales + P

    def iterate(self, const int64_t[::1] members not None, index limit, int n_threads,
                const double[::1] least_gains=None):
        """Do `limit` more iterations of some members, whose indices must ascend.

        Given `least_gains`, a member stops after an iteration that gains no more than its entry,
        or than rounding might. Return the objectives, (members, limit), and how many each has.
        """
        cdef index i, n = members.shape[0], n_rows = 0
        require(n > 0 and limit > 0 and (least_gains is None or least_gains.shape[0] == n), "limit")
        require_indices(members, self.n_members)
        for i in range(n):
            require(i == 0 or members[i - 1] < members[i], "members")
            n_rows += self.members[members[i]].stop - self.members[members[i]].first
        cdef const double* least = NULL if least_gains is None else &least_gains[0]
        cdef double work = n_rows * self.row_work * (1 if least else limit)
        n_threads = max(1, min(n_threads, n, <index> (work / THREAD_WORK)))
        cdef Memory memory = Memory()
        cdef PyObject** workers = <PyObject**> memory.take(n_threads * sizeof(PyObject*))
        for i in range(n_threads):
            if i == len(self.workers):
                self.memory.take(GUARD_BYTES // 4)  # so that the threads share no cache lines
                self.workers.append(MemberEM(*self.settings))
            workers[i] = <PyObject*> self.workers[i]
        results = np.empty((n, limit)), np.empty(n, np.int64)
        cdef double[:, ::1] histories = results[0]
        cdef int64_t[::1] counts = results[1]
        for i in prange(n, nogil=True, num_threads=n_threads, use_threads_if=n_threads > 1,
                        schedule="guided"):
            counts[i] = (<MemberEM> workers[threadid()]).iterate(
                self.members + members[i], limit, least + i if least else NULL, &histories[i, 0]
            )
        return results
