#pragma once

#include <convoy/core/stream.hpp>

#include <functional>

namespace convoy {

/// A stream that finishes its work as it is enqueued, and takes it from several of its own threads at once.
class ConcurrentStream : public Stream {
public:
    /// The most jobs that run at once.
    virtual int most_jobs() const = 0;
    /// Calls `job` with each index below `count`, in any order and on any thread, and returns when all are done. Each
    /// may use this stream. None may wait for another, or touch what another writes. The exception of the first that
    /// fails comes out here, and later ones may not have run.
    virtual void run_jobs(int count, const std::function<void(int)>& job) = 0;

protected:
    using Stream::Stream;
};

} // namespace convoy
