// Bindings for trajectories of labels.
#pragma once

#include "bindings/arrays.hpp"

namespace specfast::bindings {

void register_words(py::module_ module);

}  // namespace specfast::bindings
