"""The basis of a kernel model, the kernel's values at its centers, and its saved state."""

from typing import Any, NamedTuple

import numpy as np

from specfast._runtime.threads import limit_blas_threads
from specfast.regression.input_validation import ensure_aligned
from specfast.regression.kernels import Kernel, Points, pack_points, unpack_panels


class KernelBasis(NamedTuple):
    kernel: Kernel
    centers: Points

    def evaluate_functions(
        self, X: np.ndarray, coefficients: np.ndarray, thread_count: int
    ) -> np.ndarray:
        return self.kernel.compute_sums(X, self.centers, coefficients, thread_count)

    def compute_mean_gradients(
        self, X: np.ndarray, coefficients: np.ndarray, weights: np.ndarray | None, thread_count: int
    ) -> np.ndarray:
        with limit_blas_threads():
            return self.kernel.compute_mean_gradients(
                X, self.centers, coefficients, weights, thread_count
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return decode_kernel_basis, (encode_kernel_basis(self), self.centers.count)


def encode_kernel_basis(basis: KernelBasis) -> dict[str, Any]:
    """The centers are saved as rows of `(x - shift) * scale`, in the precision of K."""
    kernel, centers = basis
    return {
        "_kernel": (kernel.name, kernel.gamma, kernel.coef0, kernel.degree, kernel.scale),
        "_shift": kernel.shift,
        "_centers": np.ascontiguousarray(unpack_panels(centers.panels, centers.count)),
    }


def decode_kernel_basis(state: dict[str, Any], center_count: int) -> KernelBasis:
    name, gamma, coef0, degree, scale = state["_kernel"]
    # Format versions 1 and 2 store the centers in panels.
    rows = (
        state["_centers"] if "_centers" in state else unpack_panels(state["_panels"], center_count)
    )
    shift = ensure_aligned(state["_shift"])
    if rows.shape != (center_count, len(shift)):
        raise ValueError(
            f"the kernel's centers have shape {rows.shape}, not {(center_count, len(shift))}"
        )
    centers = pack_points(ensure_aligned(rows), np.zeros(len(shift)), 1.0, rows.dtype, 1)
    return KernelBasis(Kernel(name, gamma, coef0, degree, scale, shift), centers)
