# A square matrix times a vector in every lane. The matrix is packed in panels of columns, in
# the order in which it is read.

cdef void pack_panels(
    const double* matrix, index n, index row_step, index column_step, real* out
) noexcept nogil:
    cdef index i, j, width = 8, first = 0
    while first < n:
        while width > n - first:
            width //= 2
        for j in range(n):
            for i in range(first, first + width):
                out[0] = <real> matrix[j * row_step + i * column_step]
                out += 1
        first += width


cdef inline index multiply_panel(
    const real* panels, index n, const vec* x, vec* out, index first, int width
) noexcept nogil:
    cdef vec total[8]
    cdef index i, j
    for i in range(width):
        total[i] = splat(0)
    for j in range(n):
        for i in range(width):
            total[i] += splat(panels[first * n + j * width + i]) * x[j * WIDTH]
    for i in range(width):
        out[(first + i) * WIDTH] = total[i]
    return first + width


cdef inline void multiply(const real* panels, index n, const vec* x, vec* out) noexcept nogil:
    """out = x @ matrix, where the entries of x and out lie WIDTH vectors apart."""
    cdef index first = 0
    while n - first >= 8:
        first = multiply_panel(panels, n, x, out, first, 8)
    if n - first >= 4:
        first = multiply_panel(panels, n, x, out, first, 4)
    if n - first >= 2:
        first = multiply_panel(panels, n, x, out, first, 2)
    if n - first >= 1:
        multiply_panel(panels, n, x, out, first, 1)
