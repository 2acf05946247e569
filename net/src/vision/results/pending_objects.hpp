#pragma once

#include <convoy/net/detection.hpp>

#include <mutex>
#include <utility>

namespace convoy::net {

/// For each of some images, its objects.
using Objects = std::vector<std::vector<Detection>>;

/// Objects that are worked out when they are first asked for, by any thread.
class PendingObjects {
public:
    explicit PendingObjects(Objects objects) : objects_(std::move(objects)) {}
    explicit PendingObjects(Detector::Suppression suppress) : suppress_(std::move(suppress)) {}

    const Objects& get() {
        const std::scoped_lock lock(mutex_);
        if (suppress_) {
            objects_ = suppress_();
            suppress_ = nullptr; // Frees what it holds.
        }
        return objects_;
    }

private:
    std::mutex mutex_;
    Detector::Suppression suppress_;
    Objects objects_;
};

} // namespace convoy::net
