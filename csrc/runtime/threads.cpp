#include "runtime/threads.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace specfast {
namespace {

using Clock = std::chrono::steady_clock;
constexpr auto kPollInterval = std::chrono::milliseconds(50);

// Unwinds a task whose sibling has failed; the sibling's exception is the one reported.
struct Cancelled {};

void (*interrupt_hook)() = nullptr;
thread_local const std::atomic<bool>* loop_failed = nullptr;
thread_local bool is_pool_thread = false;
thread_local Clock::time_point last_poll;
thread_local ThreadPool* idle_pool = nullptr;

}  // namespace

// Helper threads that wait between jobs.
class ThreadPool {
 public:
  ~ThreadPool() {
    notify_workers([&] { stop_requested_ = true, ++generation_; });
    for (auto& thread : threads_) thread.join();
  }

  // Calls work(0), and work(worker) on each helper that is ready before that returns. While
  // helpers are still busy, it calls work(0) repeatedly, which must only check for interrupts.
  void run(int n_workers, const std::function<void(int)>& work) {
    notify_workers([&] { work_ = &work, n_workers_ = n_workers, ++generation_; });
    try {
      for (int worker = threads_.size() + 1; worker < n_workers; ++worker)
        threads_.emplace_back(&ThreadPool::run_worker, this, worker);
    } catch (const std::exception&) {
      // The system gave no more threads; those that did start take all the tasks.
    }
    work(0);
    notify_workers([&] { work_ = nullptr; });
    const auto all_done = [&] { return n_busy_ == 0; };
    for (auto lock = spin_until(all_done); !changed_.wait_for(lock, kPollInterval, all_done);) {
      lock.unlock();
      work(0);
      lock.lock();
    }
  }

 private:
  // Waking a sleeping thread takes longer than a short step does.
  static constexpr auto kSpinDuration = std::chrono::microseconds(300);

  void run_worker(int worker) {
    is_pool_thread = true;
    for (Index seen_generation = 0;;) {
      const auto has_new_job = [&] { return generation_ != seen_generation; };
      auto lock = spin_until(has_new_job);
      changed_.wait(lock, has_new_job);
      if (stop_requested_) return;
      seen_generation = generation_;
      const auto* work = work_;
      if (!work || worker >= n_workers_) continue;
      ++n_busy_;
      lock.unlock();
      (*work)(worker);
      notify_workers([&] { --n_busy_; });
    }
  }

  std::unique_lock<std::mutex> acquire_lock() {
    std::unique_lock lock(mutex_, std::defer_lock);
    while (!lock.try_lock()) std::this_thread::yield();
    return lock;
  }

  template <class Change>
  void notify_workers(const Change& change) {
    const auto lock = acquire_lock();
    change();
    changed_.notify_all();
  }

  // Takes the lock once the condition holds, or once it is time to sleep.
  template <class Condition>
  std::unique_lock<std::mutex> spin_until(const Condition& is_satisfied) {
    for (const auto end = Clock::now() + kSpinDuration; !is_satisfied() && Clock::now() < end;)
      std::this_thread::yield();
    return acquire_lock();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<Index> generation_{0};
  std::atomic<int> n_busy_{0};
  const std::function<void(int)>* work_ = nullptr;
  int n_workers_ = 0;
  bool stop_requested_ = false;
  std::vector<std::thread> threads_;
};

KeepThreads::KeepThreads()
    : pool_(std::make_unique<ThreadPool>()), outer_(std::exchange(idle_pool, pool_.get())) {}

KeepThreads::~KeepThreads() { idle_pool = outer_; }

bool KeepThreads::is_active() { return idle_pool != nullptr; }

void set_interrupt_hook(void (*hook)()) { interrupt_hook = hook; }

void check_interrupt() {
  if (loop_failed && loop_failed->load(std::memory_order_relaxed)) throw Cancelled{};
  if (is_pool_thread || !interrupt_hook) return;
  const auto now = Clock::now();
  if (now - last_poll < kPollInterval) return;
  last_poll = now;
  interrupt_hook();
}

void parallel_for(Index n_tasks, int n_threads, const Task& run) {
  const int n_workers = static_cast<int>(std::min<Index>(n_threads, n_tasks));
  if (n_workers <= 1) {
    for (Index task = 0; task < n_tasks; ++task) {
      check_interrupt();
      run(task, 0);
    }
    return;
  }

  std::atomic<Index> next_task{0};
  std::atomic<bool> failed{false};
  std::exception_ptr first_error;
  const std::function<void(int)> work = [&](int worker) {
    const auto* outer = std::exchange(loop_failed, &failed);
    try {
      for (Index task; check_interrupt(), (task = next_task.fetch_add(1)) < n_tasks;)
        run(task, worker);
    } catch (...) {
      if (!failed.exchange(true)) first_error = std::current_exception();
    }
    loop_failed = outer;
  };

  // A loop inside a task finds no idle pool, and starts its own.
  ThreadPool* const pool = std::exchange(idle_pool, nullptr);
  pool ? pool->run(n_workers, work) : ThreadPool().run(n_workers, work);
  idle_pool = pool;
  if (first_error) std::rethrow_exception(first_error);
}

void parallel_reduce(Index n_tasks, int n_threads, const Task& compute, const Task& merge) {
  std::atomic<Index> next_merge{0};
  parallel_for(n_tasks, n_threads, [&](Index task, int worker) {
    compute(task, worker);
    while (next_merge.load(std::memory_order_acquire) != task) {
      check_interrupt();
      std::this_thread::yield();
    }
    merge(task, worker);
    next_merge.store(task + 1, std::memory_order_release);
  });
}

}  // namespace specfast
