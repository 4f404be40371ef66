// A batch over NumPy arrays, which it keeps alive.
#pragma once

#include "bindings/arrays.hpp"
#include "oom/stream/batch.hpp"

namespace specfast::bindings {

struct HeldBatch : oom::Batch {
  py::tuple arrays;
};

void register_batch(py::module_ module);

}  // namespace specfast::bindings
