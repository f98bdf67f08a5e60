# The parallel driver. A pass is cut into pieces by its size alone, and the pieces' totals are
# added in order, so every thread count gives the same bits.

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid

cdef enum:
    # Work is counted in vector operations, of which a core does a few thousand per microsecond.
    LEAST_PIECE = 100_000
    THREAD_WORK = 400_000       # worth waking a thread for
    LARGEST_PIECE = 100_000_000  # and the most that a thread does between looks for Ctrl-C
    FRAMES_PER_FLUSH = 4096     # float32 sums stay accurate this long
    WAVE_TOTALS = 1 << 19       # float64 values held per thread for pieces waiting to be added
    ADD_CHUNK = 8192
    GUARD_BYTES = 1 << 18       # between threads' memory, for prefetchers to run into


cdef double piece_work(double work, double frame_work, index n_totals) noexcept:
    """Return how much of a pass's work one piece should take."""
    cdef double least = max(<double> LEAST_PIECE, 100.0 * n_totals)
    cdef double most = min(<double> LARGEST_PIECE, FRAMES_PER_FLUSH * frame_work)
    cdef double wanted = max(least, min(work / 32, most))
    cdef double n_pieces = 1
    while n_pieces * wanted < work:  # a power of two shares out evenly
        n_pieces *= 2
    return work / n_pieces if n_pieces <= 64 else wanted


cdef class Pass:
    cdef index n_totals  # float64 sums that the pass returns
    cdef index n_sums    # vectors that a thread starts with zeroed, and each piece leaves so
    cdef index n_memory  # further vectors for each thread
    cdef Memory owner
    cdef vec* vectors
    cdef index n_vectors

    cdef vec* workspace(self, index n_vectors) except NULL:
        """Kept between runs, as fresh pages cost more than the work done in them."""
        if n_vectors > self.n_vectors:
            self.owner, self.n_vectors = Memory(), 0
            self.vectors = <vec*> self.owner.take(n_vectors * sizeof(vec))
            self.n_vectors = n_vectors
        return self.vectors

    cdef void run_piece(self, index piece, vec* sums, vec* memory, double* totals) noexcept nogil:
        pass

    cdef void run_cleanly(self, index piece, vec* memory, double* totals) noexcept nogil:
        cdef unsigned mode = flush_subnormals()
        memset(totals, 0, self.n_totals * sizeof(double))
        self.run_piece(piece, memory, memory + self.n_sums, totals)
        restore_subnormals(mode)

    cdef run(self, index n_pieces, double work, int n_threads):
        result = np.zeros(self.n_totals)
        cdef double[::1] totals = result
        n_threads = max(1, min(n_threads, n_pieces, <index> (work / THREAD_WORK)))
        cdef index stride = 8 * ceil_div(self.n_totals, 8)  # whole cache lines
        cdef index per_thread = min(<index> (LARGEST_PIECE * n_pieces / (work + 1)),
                                    WAVE_TOTALS // stride, 128)
        cdef index wave = min(n_pieces, n_threads * max(1, per_thread))
        cdef index guard = GUARD_BYTES // sizeof(vec) if n_threads > 1 else 0
        cdef index n_vectors = self.n_sums + self.n_memory + guard
        cdef vec* memory = self.workspace(n_threads * n_vectors + wave * stride * 8 // sizeof(vec))
        cdef double* slots = <double*> (memory + n_threads * n_vectors)
        cdef index first = 0, count, i
        for i in range(n_threads):
            memset(memory + i * n_vectors, 0, self.n_sums * sizeof(vec))
        while first < n_pieces:
            count = min(wave, n_pieces - first)
            with nogil:
                if n_threads == 1:
                    for i in range(count):
                        self.run_cleanly(first + i, memory, slots)
                        add_in_order(slots, 1, stride, &totals[0], self.n_totals)
                else:
                    for i in prange(count, num_threads=n_threads, schedule="dynamic"):
                        self.run_cleanly(
                            first + i, memory + threadid() * n_vectors, slots + i * stride
                        )
                    for i in prange(ceil_div(self.n_totals, ADD_CHUNK), num_threads=n_threads,
                                    use_threads_if=self.n_totals > ADD_CHUNK):
                        add_in_order(slots + i * ADD_CHUNK, count, stride, &totals[i * ADD_CHUNK],
                                     min(<index> ADD_CHUNK, self.n_totals - i * ADD_CHUNK))
            PyErr_CheckSignals()
            first += count
        return result


cdef void add_in_order(
    const double* slots, index n_slots, index stride, double* totals, index count
) noexcept nogil:
    cdef index slot, i
    for slot in range(n_slots):
        for i in range(count):
            totals[i] += slots[slot * stride + i]
