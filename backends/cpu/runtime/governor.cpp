#include "cpu/runtime/governor.hpp"

#include <algorithm>

namespace convoy::cpu {

using namespace std::chrono_literals;

int Governor::allow(int wanted, Clock::time_point now) {
    if (limit_ < wanted && settled_ == 0 && now >= next_trial_) {
        settled_ = limit_;
        limit_ = std::min(limit_ + step_, wanted);
        credit_ = first_credit;
    }
    return std::min(wanted, limit_);
}

void Governor::record(const Job& job, Clock::time_point now) {
    constexpr Duration usual_delay = 150us; // Waking a thread takes up to this on an idle machine.
    constexpr Duration full_credit = 20ms;

    // What the last thread saved: the work of one helper, which the others would have shared. Only 3/5 of it counts,
    // since the same work takes more CPU time on several cores than on one. Counting at most four others keeps a large
    // threads from being cut for small delays.
    const int helpers = job.threads - 1;
    const Duration saved = (job.total - job.longest) * 3 / (5 * helpers * std::min(helpers, 4));
    const Duration delay = job.elapsed - job.longest;
    credit_ = std::min(credit_ + saved - (delay > usual_delay ? delay : 0ns), full_credit);

    if (credit_ < 0ns) {
        shrink(job.threads, now);
    } else if (credit_ == full_credit && settled_ != 0) {
        step_ = 2 * (limit_ - settled_);
        settled_ = 0;
        patience_ = least_patience;
    }
}

void Governor::shrink(int threads, Clock::time_point now) {
    constexpr int most_patience = 32;
    constexpr Duration most_cost = 500ms; // A longer delay is likelier a process that was stopped.

    step_ = std::max(settled_ != 0 ? (limit_ - settled_) / 2 : threads - threads / 2, 1);
    limit_ = settled_ != 0 ? settled_ : threads / 2;
    settled_ = 0;
    next_trial_ = now + patience_ * std::min(first_credit - credit_, most_cost);
    patience_ = std::min(4 * patience_, most_patience);
    credit_ = first_credit;
}

} // namespace convoy::cpu
