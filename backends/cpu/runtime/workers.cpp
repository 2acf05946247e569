#include "cpu/runtime/workers.hpp"

#include <omp.h>

#include <limits>

namespace convoy::cpu {

ThreadBudget::ThreadBudget(const Device& device) : threads_(threads_of(device)) {
    if (threads_.from_openmp) { // The host may ask for another number before each run.
        threads_.count = std::max(omp_get_max_threads(), omp_get_num_procs());
    }
}

ThreadBudget ThreadBudget::at_most(std::int64_t workers) const {
    ThreadBudget smaller = *this;
    smaller.threads_.count = static_cast<int>(std::clamp<std::int64_t>(workers, 1, size()));
    return smaller;
}

Threads ThreadBudget::wanted(double operations) const {
    constexpr double least_for_threads = 50'000;
    if (operations < least_for_threads) {
        return {1};
    }
    if (is_in_job()) {
        return {size()};
    }
    if (omp_in_parallel() != 0) { // A host that calls from a parallel region has filled the cores already.
        return {1};
    }
    const int openmp_size = omp_get_max_threads();
    const bool from_openmp = threads_.from_openmp || openmp_size == preferred_openmp_size_;
    return {from_openmp ? std::min(size(), openmp_size) : size(), from_openmp};
}

WorkerGroup ThreadBudget::workers(double operations) const {
    Threads threads = wanted(operations);
    threads.count = threads_worth_using(threads);
    return WorkerGroup(threads);
}

void ThreadBudget::run_jobs(int count, Task job) const {
    cpu::run_jobs(wanted(std::numeric_limits<double>::infinity()), count, job);
}

} // namespace convoy::cpu
