# Whole iterations of many small Gaussian mixtures, the members of a stack. Around so short a pass,
# Python's M-step and extrapolation would take fifty times as long as the pass itself.
#
# A member's parameters are one row of numbers: its K weights, its means, and its covariances.

cdef double NOISE = 1e-10  # of an objective; where rounding is coarser, some steps are falls


cdef struct Course:  # of one member's iterations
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
    cdef double[:, ::1] parameters, all_origins, all_totals
    cdef double[::1] all_objectives
    cdef const int64_t[:, ::1] spans
    cdef const unsigned char[::1] letters
    cdef const double[:, ::1] floors
    cdef index n_parameters
    cdef bint accelerates
    cdef double shortest, slow
    cdef Course* courses
    cdef GaussianUpdater updater
    cdef StackPass e_step   # of a single member, whose rows and components are changed in place
    cdef Gaussian gaussian
    cdef int64_t[:, ::1] span
    cdef vec* workspace
    cdef double* sums       # the totals of the latest pass
    cdef double* trial      # parameters
    cdef Memory memory

    def __init__(self, X not None, const double[::1] weights not None,
                 const int64_t[:, ::1] spans not None, parameters not None, index n_components,
                 bint is_diagonal, const unsigned char[::1] letters not None,
                 const double[:, ::1] floors not None, tuple bounds not None, tuple policy):
        cdef index member, B = spans.shape[0], K = n_components, D = floors.shape[1]
        cdef index P = K * (1 + D + (D if is_diagonal else D * D))
        require(B > 0 and K > 0 and D > 0 and parameters.shape == (B, P) and spans.shape[1] == 2
                and floors.shape[0] == B and letters.shape[0] == 3 * B, "members")
        for member in range(B):
            require(0 <= spans[member, 0] < spans[member, 1] <= len(X), "spans")
            require(not is_diagonal or letters[3 * member + 2] == IDENTITY, "orientations")
        self.spans, self.letters, self.floors, self.n_parameters = spans, letters, floors, P
        self.memory, self.updater = Memory(), GaussianUpdater(K, D, is_diagonal, bounds)
        self.set_up_pass(X, weights)
        self.parameters = np.array(parameters, np.float64, order="C")
        self.all_origins = self.origins = np.array(parameters, np.float64, order="C")
        self.all_totals = self.totals = np.zeros((B, self.e_step.n_totals - 1))
        self.all_objectives = self.objectives = np.full(B, -INFINITY)
        self.trial = <double*> self.memory.take(P * sizeof(double))
        self.courses = <Course*> self.memory.take(B * sizeof(Course))
        memset(self.courses, 0, B * sizeof(Course))
        self.accelerates = policy is not None
        cdef Course* course
        for member in range(B if self.accelerates else 0):
            course = self.courses + member
            course.reach, self.shortest, self.slow = policy
            course.mixer, course.gain, course.gain_before = new_mixer(self.memory, P), NAN, NAN
            course.scales = <double*> self.memory.take(2 * P * sizeof(double))
            course.point = course.scales + P

    cdef set_up_pass(self, X, weights):
        cdef index K = self.updater.K, D = self.updater.D
        if self.updater.is_diagonal:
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

    def iterate(self, const int64_t[::1] members not None, const int64_t[::1] limits not None,
                const double[::1] least_gains=None):
        """Take some members so many iterations further, and return a list of objectives for each.

        A member stops early after an iteration that gains no more than its entry in `least_gains`,
        or than rounding might.
        """
        cdef index i, _step, member, n = members.shape[0]
        cdef double before, after
        require(limits.shape[0] == n and (least_gains is None or least_gains.shape[0] == n),
                "limits")
        require_indices(members, self.spans.shape[0])
        histories = []
        for i in range(n):
            member, history = members[i], []
            self.span[0, 0], self.span[0, 1] = self.spans[member, 0], self.spans[member, 1]
            self.updater.letters = &self.letters[3 * member]
            self.updater.floor = &self.floors[member, 0]
            for _step in range(limits[i]):
                before = self.all_objectives[member]
                with nogil:
                    self.step(member)
                PyErr_CheckSignals()
                after = self.all_objectives[member]
                history.append(after)
                if least_gains is not None and not after - before > max(least_gains[i],
                                                                        NOISE * fabs(after)):
                    break
            histories.append(history)
        return histories

    cdef void step(self, index member) noexcept nogil:
        """Do one iteration. An extrapolation stands only if the objective does not fall."""
        cdef Course* course = self.courses + member
        cdef double* plain = &self.parameters[member, 0]
        cdef double* origin = &self.all_origins[member, 0]
        cdef double* chosen = plain
        cdef double objective = NAN, before = self.all_objectives[member]
        if self.accelerates and self.propose(course, plain):
            objective = self.expect(self.trial)
            if before <= objective < INFINITY:
                chosen = self.trial
                course.reach *= 2 if course.length > course.reach else 1
            else:
                course.reach = max(1.0, min(course.reach, course.length) / 4)
                self.restart(course, plain)
        if chosen == plain:
            objective = self.expect(plain)
        memcpy(origin, chosen, self.n_parameters * sizeof(double))
        memcpy(&self.all_totals[member, 0], self.sums + 1,
               self.all_totals.shape[1] * sizeof(double))
        self.updater.maximize(origin, self.sums + 1, plain)
        self.all_objectives[member] = objective
        course.gain_before, course.gain = course.gain, objective - before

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

    cdef bint propose(self, Course* course, const double* plain) noexcept nogil:
        """Note the plain step, and return whether `trial` holds an extrapolation beyond it."""
        if not course.is_mixing:
            if course.gain > self.slow * course.gain_before:
                self.restart(course, plain)
            return False
        self.to_coordinates(plain, course.scales, self.trial)
        course.length = mix_steps(&course.mixer, course.point, self.trial, course.reach,
                                  course.point)
        if not self.shortest < course.length < INFINITY:
            memcpy(course.point, self.trial, self.n_parameters * sizeof(double))
            return False
        self.from_coordinates(course.point, course.scales, self.trial)
        self.updater.constrain(self.trial, self.updater.covariances(self.trial))
        return True

    cdef void restart(self, Course* course, const double* plain) noexcept nogil:
        """Forget the earlier steps, and take the scales from the deviations of these parameters."""
        cdef index i, j, k, D = self.updater.D
        cdef const double* covariances = self.updater.covariances(plain)
        cdef double* deviations
        for k in range(self.updater.K):
            deviations = self.updater.means(course.scales) + k * D
            for i in range(D):
                deviations[i] = sqrt(covariances[self.updater.group.corner(k, i)])
            for i in range(0 if self.updater.is_diagonal else D):
                for j in range(D):
                    self.updater.covariances(course.scales)[(k * D + i) * D + j] = (
                        deviations[i] * deviations[j]
                    )
        self.to_coordinates(plain, course.scales, course.point)
        course.mixer.n_seen, course.is_mixing = 0, True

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
