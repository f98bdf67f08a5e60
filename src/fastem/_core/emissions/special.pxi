# Special functions of vectors, for the formulas of families. They aim at float64's precision.

cdef enum:
    LARGEST_EXPONENT = 600  # which leaves room for sums and products of exponentials
    ASYMPTOTIC = 12         # from here on, the series below are good to 1e-15
    N_SINE_TERMS = 11

# Stirling's series for log gamma and its two derivatives, in rising powers of 1 / z^2.
cdef double STIRLING[3][6]
STIRLING[0][:] = [1 / 12.0, -1 / 360.0, 1 / 1260.0, -1 / 1680.0, 1 / 1188.0, -691 / 360360.0]
STIRLING[1][:] = [-1 / 12.0, 1 / 120.0, -1 / 252.0, 1 / 240.0, -1 / 132.0, 691 / 32760.0]
STIRLING[2][:] = [1 / 6.0, -1 / 30.0, 1 / 42.0, -1 / 30.0, 5 / 66.0, -691 / 2730.0]


cdef inline vec vround(vec x) noexcept nogil:
    cdef vec rounder = splat(1.5 * (<uint64_t> 1 << MANTISSA_BITS))
    return (x + rounder) - rounder


cdef inline vec vabs(vec x) noexcept nogil:
    return vmax(splat(0) - x, x)


cdef inline vec vlog1p(vec x) noexcept nogil:
    """log(1 + x), with what the sum rounded away put back."""
    cdef vec total = splat(1) + x
    return vlog(total) + (x - (total - splat(1))) / vmax(total, splat(TINY))


cdef inline vec vsin(vec x) noexcept nogil:
    """Taylor's series, about the nearest multiple of pi."""
    cdef vec turns = vround(x * splat(1 / M_PI))
    cdef vec r = x - turns * splat(M_PI), series = splat(1)
    cdef vec square = r * r
    cdef int term
    for term in range(N_SINE_TERMS - 1, 0, -1):
        series = splat(1) - series * (square * splat(1.0 / (2 * term * (2 * term + 1))))
    turns *= splat(0.5)
    return if_equal(turns, vround(turns), r, splat(0) - r) * series


cdef inline vec stirling(vec z, int order) noexcept nogil:
    """What log gamma has beyond (z - 1/2) log z - z + log sqrt(2 pi), or a derivative of that."""
    cdef vec inverse = splat(1) / z, series = splat(0)
    cdef int term
    for term in range(5, -1, -1):
        series = series * (inverse * inverse) + splat(STIRLING[order][term])
    for term in range(order + 1):
        series *= inverse
    return series


cdef vec vlog_gamma(vec z) noexcept nogil:
    """log gamma(z), for z > 0."""
    cdef vec product = splat(1), whole = vround(z)
    cdef int i
    whole = if_equal(z, whole, if_less(z, splat(N_FACTORIALS), z, splat(0)), splat(0))
    if count_bits(lanes_less(splat(0), whole)) == LANES:
        for i in range(LANES):
            lanes(&z)[i] = <real> LOG_FACTORIALS[<int> lanes(&whole)[i] - 1]
        return z
    for i in range(ASYMPTOTIC):
        product *= if_less(z, splat(ASYMPTOTIC), z, splat(1))
        z += if_less(z, splat(ASYMPTOTIC), splat(1), splat(0))
    return ((z - splat(0.5)) * vlog(z) - z + splat(0.5 * log(2 * M_PI)) + stirling(z, 0)
            - vlog(product))


cdef inline vec rising(vec r, vec count, int order) noexcept nogil:
    """Sum, over whole i < count: log(1 + i / r) for order 0, and otherwise (r + i)^-order.

    As differences of log gamma and its derivatives these would cancel for a large r.
    """
    cdef vec total = splat(order == 0), inverse = splat(1) / r, term
    cdef int i = 0
    while i < ASYMPTOTIC and lanes_less(splat(i), count):
        term = splat(i) * inverse * total if order == 0 else splat(1) / (r + splat(i))
        total += if_less(splat(i), count, term * term if order == 2 else term, splat(0))
        i += 1
    if order == 0:
        total = vlog(total)
    if not lanes_less(splat(ASYMPTOTIC), count):
        return total
    cdef vec n = vmax(count - splat(ASYMPTOTIC), splat(0)), low = r + splat(ASYMPTOTIC)
    cdef vec high = low + n
    term = stirling(high, order) - stirling(low, order)
    if order == 0:
        term += (low - splat(0.5)) * vlog1p(n / low) + n * vlog1p(count * inverse) - n
    elif order == 1:
        term += vlog1p(n / low) + splat(0.5) * n / (low * high)
    else:
        term = n / (low * high) * (splat(1) + splat(0.5) * (low + high) / (low * high)) - term
    return total + term
