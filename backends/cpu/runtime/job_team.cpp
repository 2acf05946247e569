#include "cpu/runtime/job_team.hpp"

#include <algorithm>
#include <utility>

namespace convoy::cpu {
namespace {

thread_local Crew* own_crew = nullptr;

} // namespace

Crew* JobTeam::current_crew() { return own_crew; }

void JobTeam::reserve(int threads) {
    busy_.reserve(threads);
    while (std::ssize(seats_) < threads) {
        seats_.push_back(std::make_unique<Seat>());
    }
    for (const std::unique_ptr<Seat>& seat : seats_) {
        seat->crew.reserve(threads - 1);
    }
}

void JobTeam::begin(int jobs, Task job) {
    job_ = job;
    jobs_ = failed_job_ = jobs;
    next_job_ = 0;
}

void JobTeam::work(int seat, bool may_move) {
    Seat& own = *seats_[seat];
    std::unique_lock lock = lock_polling(mutex_);
    while (next_job_ < jobs_) {
        const int job = next_job_++;
        busy_.push_back(&own.crew);
        lock.unlock();
        own_crew = &own.crew;
        std::exception_ptr failure = Part{job_, job, 1, job + 1}.run();
        own_crew = nullptr;
        lock = lock_polling(mutex_);
        std::erase(busy_, &own.crew);
        if (failure && job < failed_job_) {
            failed_job_ = job;
            failure_ = std::move(failure);
        }
    }
    while (Mailbox* helper = own.crew.remove()) {
        busy_.empty() ? helper->dismiss() : lend(*helper);
    }
    if (!busy_.empty()) {
        lend(own.mailbox);
        lock.unlock();
        own.mailbox.serve(may_move);
    }
}

void JobTeam::lend(Mailbox& helper) { std::ranges::min(busy_, {}, &Crew::size)->add(helper); }

std::exception_ptr JobTeam::take_failure() { return std::exchange(failure_, nullptr); }

} // namespace convoy::cpu
