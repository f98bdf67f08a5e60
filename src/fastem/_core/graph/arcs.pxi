# A graph of states that emit a frame each, and of silent ones that emit none.

cdef struct GraphArc:
    double log_weight
    int target
    int parameter  # whose log-weight is added; 0 is none


cdef class Graph:
    """Arcs by their source: first those into states that emit, and then those into silent ones.

    `components` is negative for a silent state, and `parameters` for an arc without one. An arc
    between silent states leads to a higher number. Many graphs may lie side by side in one.
    """

    cdef index n_states, n_arcs, n_components, n_parameters
    cdef int* components
    cdef int* firsts   # of each state's two lists of arcs
    cdef int* numbers  # that the caller knows the arcs by
    cdef GraphArc* arcs
    cdef Memory memory

    def __init__(self, const int64_t[::1] components not None, const int64_t[::1] sources not None,
                 const int64_t[::1] targets not None, const double[::1] log_weights not None,
                 const int64_t[::1] parameters not None):
        cdef index i, place, S = components.shape[0], A = sources.shape[0]
        require(A == targets.shape[0] == log_weights.shape[0] == parameters.shape[0], "arcs")
        require(max(S, A) < 1 << 29, "size of a graph")
        require_indices(sources, S)
        require_indices(targets, S)
        self.n_states, self.n_arcs, self.memory = S, A, Memory()
        self.components = <int*> self.memory.take(S * sizeof(int))
        self.firsts = <int*> self.memory.take((2 * S + 2) * sizeof(int))
        self.numbers = <int*> self.memory.take(A * sizeof(int))
        self.arcs = <GraphArc*> self.memory.take(A * sizeof(GraphArc))
        for i in range(S):
            self.components[i] = <int> max(components[i], -1)
            self.n_components = max(self.n_components, components[i] + 1)

        memset(self.firsts, 0, (2 * S + 2) * sizeof(int))
        for i in range(A):
            if components[sources[i]] < 0 and components[targets[i]] < 0:
                require(sources[i] < targets[i], "order of the silent states")
            self.firsts[2 * sources[i] + (components[targets[i]] < 0) + 2] += 1
        for i in range(2 * S):
            self.firsts[i + 2] += self.firsts[i + 1]
        for i in range(A):  # a counting sort, which moves each list's start into its place
            place = self.firsts[2 * sources[i] + (components[targets[i]] < 0) + 1]
            self.firsts[2 * sources[i] + (components[targets[i]] < 0) + 1] += 1
            self.arcs[place] = GraphArc(
                log_weights[i], <int> targets[i], <int> max(parameters[i], -1) + 1
            )
            self.numbers[place] = <int> i
            self.n_parameters = max(self.n_parameters, parameters[i] + 1)
