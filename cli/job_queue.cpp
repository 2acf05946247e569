#include "cli/job_queue.hpp"

#include <utility>

namespace convoy::cli {

JobQueue::JobQueue() : thread_([this](const std::stop_token& stop) { work(stop); }) {}

void JobQueue::add(std::function<void()> job) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return jobs_.size() < most_jobs; });
    if (!failure_) {
        jobs_.push_back(std::move(job));
        changed_.notify_all();
    }
}

void JobQueue::drain() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return jobs_.empty(); });
}

void JobQueue::check() {
    if (const std::scoped_lock lock(mutex_); failure_) {
        std::rethrow_exception(failure_);
    }
}

void JobQueue::work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [&] { return !jobs_.empty(); })) {
        std::function<void()> job = std::move(jobs_.front());
        lock.unlock();
        try {
            std::exchange(job, nullptr)();
            lock.lock();
            jobs_.pop_front();
        } catch (...) {
            lock.lock();
            failure_ = std::current_exception();
            jobs_.clear();
        }
        changed_.notify_all();
    }
}

} // namespace convoy::cli
