# Large matrix products, by the BLAS and LAPACK that SciPy ships.
#
# The caller holds BLAS at one thread. The work is cut by its size alone and shared among our own
# threads, so every thread count gives the same bits, and no second pool competes for the cores.
# The routines expect matrices by columns, so they see each of ours transposed.

from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from libc.limits cimport INT_MAX

ctypedef void (*Gemm)(const char*, const char*, int*, int*, int*, double*, const double*, int*,
                      const double*, int*, double*, double*, int*) noexcept nogil
ctypedef void (*Syrk)(const char*, const char*, int*, int*, double*, const double*, int*, double*,
                      double*, int*) noexcept nogil
ctypedef void (*Trmm)(const char*, const char*, const char*, const char*, int*, int*, double*,
                      const double*, int*, double*, int*) noexcept nogil
ctypedef void (*Posv)(const char*, int*, int*, double*, int*, double*, int*, int*) noexcept nogil

cdef Gemm dgemm = NULL
cdef Syrk dsyrk = NULL
cdef Trmm dtrmm = NULL
cdef Posv dposv = NULL

cdef enum:
    LEAST_PRODUCT = 2_000_000  # multiplications that are worth waking a thread for
    LEAST_SIDE = 64            # of a block, when a product is first halved
    EFFICIENT_SIDE = 256       # and after that: each block packs its operands afresh


cdef void* routine(module, str name) except NULL:
    capsule = module.__pyx_capi__[name]
    cdef bytes signature = PyCapsule_GetName(capsule)
    if b", int *, int *" not in signature:
        raise ImportError(f"fastem needs a SciPy whose {name} takes 32-bit integers.")
    return PyCapsule_GetPointer(capsule, signature)


cdef int link_blas() except -1:
    """Find the routines when they are first needed, as scipy.linalg is slow to import."""
    global dgemm, dsyrk, dtrmm, dposv
    if dposv == NULL:
        from scipy.linalg import cython_blas, cython_lapack
        dgemm, dsyrk = <Gemm> routine(cython_blas, "dgemm"), <Syrk> routine(cython_blas, "dsyrk")
        dtrmm, dposv = <Trmm> routine(cython_blas, "dtrmm"), <Posv> routine(cython_lapack, "dposv")
    return 0


cdef struct Matrix:
    double* values
    index row_step, column_step  # one of the two is 1


cdef Matrix as_operand(const double[:, :] array) except *:
    cdef index size = sizeof(double), n_rows = array.shape[0], n_columns = array.shape[1]
    cdef index down = array.strides[0] // size, across = array.strides[1] // size
    require(max(n_rows, n_columns, down, across) <= INT_MAX, "a matrix too large for BLAS")
    if (across == 1 or n_columns == 1) and (down >= n_columns or n_rows == 1):
        return Matrix(<double*> &array[0, 0], max(down, n_columns), 1)
    require((down == 1 or n_rows == 1) and across >= n_rows, "strides")
    return Matrix(<double*> &array[0, 0], 1, across)


cdef inline Matrix corner(Matrix matrix, index row, index column) noexcept nogil:
    matrix.values += row * matrix.row_step + column * matrix.column_step
    return matrix


cdef void multiply_block(
    Matrix a, Matrix b, Matrix out, int m, int n, int depth, bint adds
) noexcept nogil:
    """Set out, of m contiguous rows and n columns, to a b, or add that to it."""
    cdef double factor = 1, kept = adds
    cdef int a_step = <int> (max(a.row_step, depth) if a.column_step == 1 else a.column_step)
    cdef int b_step = <int> max(b.row_step, b.column_step), out_step = <int> out.row_step
    dgemm(b"N" if b.column_step == 1 else b"T", b"N" if a.column_step == 1 else b"T", &n, &m,
          &depth, &factor, b.values, &b_step, a.values, &a_step, &kept, out.values, &out_step)


def product(const double[:, :] a not None, const double[:, :] b not None,
            double[:, :] out not None, bint adds, int n_threads):
    """Set out to a b, or add that to it."""
    cdef index m = a.shape[0], n = b.shape[1], depth = a.shape[1]
    require(b.shape[0] == depth and out.shape[0] == m and out.shape[1] == n, "factors")
    require(m > 0 and n > 0 and depth > 0, "an empty product")
    link_blas()
    cdef Matrix left = as_operand(a), right = as_operand(b), result = as_operand(out)
    require(result.column_step == 1, "rows of the product")
    cdef index n_down = 1, n_across = 1, side = LEAST_SIDE, piece, top, first
    while (max(m // n_down, n // n_across) >= 2 * side and n_down * n_across < 256
           and <double> m * n * depth >= 2.0 * LEAST_PRODUCT * n_down * n_across):
        if m // n_down >= n // n_across:
            n_down *= 2
        else:
            n_across *= 2
        side = EFFICIENT_SIDE
    n_threads = max(1, min(n_threads, n_down * n_across))
    for piece in prange(n_down * n_across, nogil=True, num_threads=n_threads, schedule="dynamic",
                        use_threads_if=n_threads > 1):
        top, first = piece // n_across * m // n_down, piece % n_across * n // n_across
        multiply_block(corner(left, top, 0), corner(right, 0, first), corner(result, top, first),
                       <int> ((piece // n_across + 1) * m // n_down - top),
                       <int> ((piece % n_across + 1) * n // n_across - first),
                       <int> depth, adds)
