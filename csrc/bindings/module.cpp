#include "bindings/arrays.hpp"
#include "runtime/isa.hpp"
#include "runtime/threads.hpp"

namespace specfast::bindings {

void register_datasets(py::module_ module);

void register_kmeans(py::module_ module);

void register_markov(py::module_ module);

void register_kinetics(py::module_ module);

void register_molecules(py::module_ module);

void register_oom(py::module_ module);

void register_regression(py::module_ module);

void register_text(py::module_ module);

namespace {

void raise_pending_signal() {
  py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  set_interrupt_hook(raise_pending_signal);

  module.def("get_supported_isas", get_supported_isas);
  module.def("select_isa", select_isa);
  module.def("get_active_isa",
             [] { return get_supported_isas()[static_cast<int>(get_active_isa())]; });

  register_datasets(module.def_submodule("datasets"));
  register_kmeans(module.def_submodule("kmeans"));
  register_markov(module.def_submodule("markov"));
  register_kinetics(module.def_submodule("kinetics"));
  register_molecules(module.def_submodule("molecules"));
  register_oom(module.def_submodule("oom"));
  register_regression(module.def_submodule("regression"));
  register_text(module.def_submodule("text"));
}

}  // namespace specfast::bindings
