#include "tuning/scene.hpp"

#include <algorithm>
#include <cmath>

namespace convoy::net {
namespace {

/// Whether most samples went one way by more than `tolerance`. Neither things that move nor noise make them do that.
bool has_shifted(std::span<const float> before, std::span<const float> now, float tolerance) {
    int count = 0, brighter = 0, darker = 0;
    for (std::size_t index = 0; index < before.size(); ++index) {
        const float difference = now[index] - before[index];
        count += std::isnan(difference) ? 0 : 1;
        brighter += difference > tolerance ? 1 : 0;
        darker += difference < -tolerance ? 1 : 0;
    }
    return std::max(brighter, darker) > (count + std::sqrt(count)) / 2;
}

/// Whether many samples changed by more than `level`, a common shift aside.
bool is_other_view(std::span<const float> before, std::span<const float> now, float level) {
    double count = 0, sum = 0, changed = 0;
    for (std::size_t index = 0; index < before.size(); ++index) {
        if (const float difference = now[index] - before[index]; std::isfinite(difference)) {
            count += 1;
            sum += difference;
        }
    }
    for (std::size_t index = 0; count > 0 && index < before.size(); ++index) {
        changed += std::abs(now[index] - before[index] - sum / count) > level ? 1 : 0;
    }
    return changed > 0.4 * count;
}

} // namespace

Scene::Change Scene::observe(std::span<const float> samples, bool ran_dense, float level) {
    // A swing has turning points, at which it seems to rest.
    constexpr int frames_to_settle = 4;
    const float tolerance = level / 4;
    const bool has_other_view =
        is_other_view(recent_[(frames_ + recent_.size() - 1) % recent_.size()], samples, 1.5F * level);
    if (has_other_view) {
        recent_ = {};
    }
    std::vector<float>& oldest = recent_[frames_++ % recent_.size()];
    swinging_for_ = has_shifted(oldest, samples, tolerance) ? frames_to_settle : std::max(swinging_for_ - 1, 0);
    oldest.assign(samples.begin(), samples.end());
    if (ran_dense) {
        at_dense_frame_ = oldest;
    }
    if (has_other_view) {
        return Change::view;
    }
    return swinging_for_ > 0 || has_shifted(at_dense_frame_, samples, tolerance) ? Change::exposure : Change::none;
}

} // namespace convoy::net
