#pragma once

#include "cpu/runtime/cpu_device.hpp"

namespace convoy::cpu {

/// Borrows something that is called with an index.
class Task {
public:
    template <class Action>
    explicit Task(const Action* action)
        : action_(action), call_([](const void* own, int index) { (*static_cast<const Action*>(own))(index); }) {}
    Task() = default;

    void operator()(int index) const { call_(action_, index); }

private:
    const void* action_ = nullptr;
    void (*call_)(const void*, int) = nullptr;
};

// Each thread that calls has helpers of its own, which start when they are first needed and end with it.

/// Whether the calling thread has shared any work yet.
bool has_helpers();

/// How many of these threads are worth using at the machine's present load.
int threads_worth_using(Threads threads);

/// Calls `task` with each index below `threads.count`, at once as far as the load allows. The calls must not wait for
/// each other, since one thread may make several. An exception that one throws comes out here.
void run_at_once(Threads threads, Task task);

/// Calls `job` with each index below `count`, each on one of the threads. A job's steps are shared with the threads
/// that find no job left to take. The exception of the first job that throws one comes out here.
void run_jobs(Threads threads, int count, Task job);
bool is_in_job();

} // namespace convoy::cpu
