// All threading lives here. Threads are started per call, so nothing is left to break after fork.
// Callers cut their work into tasks that do not depend on the thread count, so results do not.
#pragma once

#include <functional>
#include <memory>

#include "runtime/views.hpp"

namespace specfast {

// `worker` lies in [0, n_threads) and indexes per-thread scratch space.
using Task = std::function<void(Index task, int worker)>;

// Runs every task once, the calling thread taking part. The first exception stops the rest and is
// rethrown here. Interrupts are noticed between tasks, so a task should take under 50 ms or call
// check_interrupt() itself.
void parallel_for(Index n_tasks, int n_threads, const Task& run);

// The same, but each task's `merge` follows its `compute` on the same worker, one at a time and in
// task order: the way to add up floating-point partial sums.
void parallel_reduce(Index n_tasks, int n_threads, const Task& compute, const Task& merge);

// While one exists, the loops that its thread runs keep their helper threads from one loop to the
// next. That is for iterations whose steps are too short to start threads for.
class KeepThreads {
 public:
  KeepThreads();
  ~KeepThreads();
  static bool is_active();

 private:
  std::unique_ptr<class ThreadPool> pool_;
  ThreadPool* outer_;
};

// Throws if the user pressed Ctrl-C or another task failed. Cheap, and callable from any thread.
void check_interrupt();

// `hook` throws when the host program wants to stop. It is called at most every 50 ms, and never
// from a thread started here.
void set_interrupt_hook(void (*hook)());

}  // namespace specfast
