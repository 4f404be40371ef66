#include "runtime/isa.hpp"

#include <atomic>
#include <stdexcept>

namespace specfast {
namespace {

constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};

Isa widest_isa() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Isa::kBaseline;
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return has_avx512 ? Isa::kAvx512 : Isa::kAvx2;
#else
  return Isa::kBaseline;
#endif
}

std::atomic<Isa> selected{widest_isa()};

}  // namespace

Isa get_active_isa() { return selected.load(std::memory_order_relaxed); }

bool has_separate_adders() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

std::vector<std::string> get_supported_isas() {
  return {kNames, kNames + static_cast<int>(widest_isa()) + 1};
}

void select_isa(const std::string& name) {
  const auto names = get_supported_isas();
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) {
    throw std::invalid_argument("this CPU has no instruction set called '" + name + "'");
  }
  selected = static_cast<Isa>(found - names.begin());
}

}  // namespace specfast
