# cython: boundscheck=False
"""LAPACK routines that NumPy lacks. Unlike SciPy's wrappers, these release the GIL.

LAPACK is column-major, so its upper triangle is the lower triangle of these row-major matrices.
"""

from scipy.linalg.cython_lapack cimport dpstrf, dtrtri

import numpy as np


cdef int get_square_size(double[:, ::1] matrix) except -1:
    if matrix.shape[0] != matrix.shape[1] or matrix.shape[0] == 0:
        raise ValueError("matrix must be square and not empty")
    return matrix.shape[0]


def compute_pivoted_cholesky(double[:, ::1] matrix not None, double min_pivot):
    """The row order, and L (rows, rank) with `L Lᵀ ≈ matrix[order][:, order]`.

    `matrix` is symmetric, and is overwritten. Pivoting stops at `min_pivot`.
    """
    cdef int size = get_square_size(matrix), rank = 0, status
    cdef int[::1] order = np.empty(size, np.intc)
    cdef double[::1] scratch = np.empty(2 * size)
    with nogil:
        dpstrf("U", &size, &matrix[0, 0], &size, &order[0], &rank, &min_pivot, &scratch[0], &status)
    return np.asarray(order) - 1, np.tril(np.asarray(matrix)[:, :rank])


def invert_lower_triangle(factor):
    """The inverse of the leading square block of a lower-trapezoidal `factor`."""
    cdef double[:, ::1] inverse = np.array(factor[: factor.shape[1]], float, order="C")
    cdef int size = get_square_size(inverse), status
    with nogil:
        dtrtri("U", "N", &size, &inverse[0, 0], &size, &status)
    return np.asarray(inverse)
