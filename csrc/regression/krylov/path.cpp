// The projected problems on the Lanczos matrix T, with e the start in the basis and T̄ one row
// taller:
//
//             PLS                  CG
//   primal    T z = e              min |e - T̄ z|
//   dual      min |e - T̄ z|        min |Lᵀ (e - T̄ z)|, where T = L Lᵀ
#include <cmath>
#include <limits>

#include "regression/krylov/lanczos.hpp"

namespace specfast::regression {
namespace {

using Vector = std::vector<double>;
constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

double compute_norm(const Vector& v) { return std::sqrt(dot(v.data(), v.data(), v.size())); }

// T̄ z. Vectors in the basis have t.steps() + 1 entries, and z's last is zero.
Vector multiply_tridiagonal(const Tridiagonal& t, const Vector& z) {
  Vector out(z.size());
  for (Index j = 0; j < t.steps(); ++j) {
    if (j > 0) out[j - 1] += t.off_diagonal[j] * z[j];
    out[j] += t.diagonal[j] * z[j];
    out[j + 1] += t.off_diagonal[j + 1] * z[j];
  }
  return out;
}

// T = L Lᵀ, as far as the pivots are positive; L is zero from there on.
struct Cholesky {
  Vector diagonal, subdiagonal;
  Index rank = 0;

  explicit Cholesky(const Tridiagonal& t) : diagonal(t.steps() + 1), subdiagonal(t.steps() + 1) {
    for (; rank < t.steps(); ++rank) {
      const double pivot =
          t.diagonal[rank] - (rank ? subdiagonal[rank - 1] * subdiagonal[rank - 1] : 0);
      if (!(pivot > 0)) break;
      diagonal[rank] = std::sqrt(pivot);
      subdiagonal[rank] = t.off_diagonal[rank + 1] / diagonal[rank];
    }
  }

  Vector multiply_transposed(Vector v) const {
    for (std::size_t i = 0; i < v.size(); ++i)
      v[i] = diagonal[i] * v[i] + (i + 1 < v.size() ? subdiagonal[i] * v[i + 1] : 0);
    return v;
  }
};

struct Component {
  Vector direction;
  double step;
  double residual_before;
};

std::vector<Component> solve_galerkin(const Tridiagonal& t, const Cholesky& factor) {
  std::vector<Component> components;
  Vector direction(t.steps() + 1);
  double residual = 1;
  for (Index j = 0; j < factor.rank; ++j) {
    for (Index i = 0; i < j; ++i) direction[i] *= -factor.subdiagonal[j - 1] / factor.diagonal[j];
    direction[j] = 1 / factor.diagonal[j];
    components.push_back({direction, residual / factor.diagonal[j], std::abs(residual)});
    residual *= -factor.subdiagonal[j] / factor.diagonal[j];
  }
  return components;
}

// min |apply_metric(e - T̄ z)| by Givens rotations, for each leading block of columns.
template <class Metric>
std::vector<Component> solve_least_squares(const Tridiagonal& t, Index count,
                                           const Metric& apply_metric) {
  std::vector<Component> components;
  const auto make_unit_vector = [&](Index j) {
    Vector v(t.steps() + 1);
    v[j] = 1;
    return v;
  };
  Vector cosines, sines;
  double residual = apply_metric(make_unit_vector(0))[0];
  for (Index j = 0; j < count; ++j) {
    check_interrupt();
    Vector direction = make_unit_vector(j),
           column = apply_metric(multiply_tridiagonal(t, direction));
    // The matrix has two bands above the diagonal, and rotations add a third.
    for (Index i = std::max<Index>(0, j - 3); i < j; ++i) {
      const double upper = cosines[i] * column[i] + sines[i] * column[i + 1];
      column[i + 1] = cosines[i] * column[i + 1] - sines[i] * column[i];
      add_multiple(-upper, components[i].direction.data(), direction.data(), j);
    }
    const double pivot = std::hypot(column[j], column[j + 1]);
    if (!(pivot > 0)) break;
    cosines.push_back(column[j] / pivot);
    sines.push_back(column[j + 1] / pivot);
    for (double& value : direction) value /= pivot;
    components.push_back({std::move(direction), cosines[j] * residual, std::abs(residual)});
    residual *= -sines[j];
  }
  return components;
}

// A step is unresolved once the errors in K, whose signs are random, or those of the
// iteration could account for it.
Index count_resolved_dual(const std::vector<Component>& pls, double kernel_error, Index n_rows) {
  const double error_in_step = kernel_error / (4 * std::sqrt(n_rows)) + kEpsilon;
  Index count = 0;
  for (const auto& [direction, step, residual] : pls) {
    const double length = compute_norm(direction);
    if (kernel_error * length >= 1 || residual <= kEpsilon) break;
    if (std::abs(step) <= error_in_step * length * residual) break;
    ++count;
  }
  return count;
}

// Rounding in XᵀX and Xᵀy is relative to each column's own norm, and so are these tests: columns
// in very different units do not end the path early. `t` has been divided by `operator_norm`.
Index count_resolved_primal(const Cholesky& factor, const std::vector<Component>& pls,
                            ConstVectors basis, const RoundingScales& scales, double operator_norm,
                            double start_norm) {
  constexpr double kTolerance = 16 * kEpsilon;
  const Index size = basis.cols;
  Vector column_norms(size), inverses(size), direction(size), solution(size), residual(size);
  for (Index i = 0; i < size; ++i) {
    column_norms[i] = std::sqrt(scales.column_squares[i] / operator_norm);
    inverses[i] = column_norms[i] > 0 ? 1 / column_norms[i] : 0;
  }
  const double response = scales.response_norm * std::sqrt(operator_norm) / start_norm;
  Index count = 0;
  for (const Component& component : pls) {
    check_interrupt();
    const double* vector = basis.row(count);
    const double coupling = count ? -factor.subdiagonal[count - 1] : 0,
                 inverse_pivot = 1 / factor.diagonal[count];
    for (Index i = 0; i < size; ++i) {
      residual[i] = vector[i] * inverses[i];
      direction[i] = (vector[i] * column_norms[i] + coupling * direction[i]) * inverse_pivot;
    }
    const double rounding_level = kTolerance * (response + compute_norm(solution));
    if (component.residual_before * compute_norm(residual) <= rounding_level) break;
    if (kTolerance * dot(direction.data(), direction.data(), size) >= 1) break;
    add_multiple(component.step, direction.data(), solution.data(), size);
    ++count;
  }
  return count;
}

}  // namespace

Index solve_path(const Tridiagonal& unscaled, ConstVectors basis, Method method,
                 RoundingScales scales, Path path) {
  const Index requested_count = path.directions.rows;
  set_to_zero(path.directions);
  set_to_zero(path.images);
  std::fill_n(path.steps, requested_count, 0.0);
  std::fill_n(path.residuals, requested_count + 1, 0.0);

  // In units where T and the start have norm 1, nothing below can overflow.
  Tridiagonal t = unscaled;
  double operator_norm = 0;
  for (Index j = 0; j < t.steps(); ++j)
    operator_norm = std::max({operator_norm, std::abs(t.diagonal[j]), t.off_diagonal[j + 1]});
  if (!(operator_norm > 0)) return 0;
  for (Index j = 0; j < t.steps(); ++j)
    t.diagonal[j] /= operator_norm, t.off_diagonal[j + 1] /= operator_norm;
  const double start_norm = t.off_diagonal[0], root = std::sqrt(operator_norm);

  const Cholesky factor(t);
  const auto apply_identity = [](Vector v) { return v; };
  const auto apply_cholesky = [&](Vector v) { return factor.multiply_transposed(std::move(v)); };
  std::vector<Component> components;
  Index count;
  if (method.is_dual) {
    components = solve_least_squares(t, std::min(requested_count, t.steps()), apply_identity);
    count = count_resolved_dual(components, scales.kernel_error / operator_norm + 4 * kEpsilon,
                                basis.cols);
    if (method.is_conjugate_gradient)
      components = solve_least_squares(t, std::min(count, factor.rank), apply_cholesky);
  } else {
    components = solve_galerkin(t, factor);
    count = count_resolved_primal(factor, components, basis, scales, operator_norm, start_norm);
    if (method.is_conjugate_gradient) components = solve_least_squares(t, count, apply_identity);
  }
  count = std::min<Index>({count, requested_count, static_cast<Index>(components.size())});

  Vector residual(t.steps() + 1);
  residual[0] = 1;
  const auto compute_residual_norm = [&] {
    return start_norm * (method.is_dual ? root * compute_norm(apply_cholesky(residual))
                                        : compute_norm(residual));
  };
  path.residuals[0] = compute_residual_norm();
  for (Index j = 0; j < count; ++j) {
    check_interrupt();
    const auto& [direction, step, previous_norm] = components[j];
    const Vector image = multiply_tridiagonal(t, direction);
    const double length =
        method.is_dual ? compute_norm(image) : compute_norm(apply_cholesky(direction));
    const double normalization =
        std::copysign(1 / (length * (method.is_dual ? operator_norm : root)), step);
    for (Index i = 0; i <= j; ++i) path.directions(j, i) = direction[i] * normalization;
    for (Index i = 0; i <= j + 1; ++i)
      path.images(j, i) = image[i] * (normalization * operator_norm);
    path.steps[j] = std::abs(step) * length * start_norm / (method.is_dual ? 1 : root);
    add_multiple(-step, image.data(), residual.data(), residual.size());
    path.residuals[j + 1] = compute_residual_norm();
  }
  std::fill(path.residuals + count + 1, path.residuals + requested_count + 1,
            path.residuals[count]);
  return count;
}

}  // namespace specfast::regression
