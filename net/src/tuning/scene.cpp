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

/// How far each sample moved, a common shift aside.
void find_differences(std::span<const float> before, std::span<const float> now, std::vector<float>& differences) {
    differences.clear();
    double sum = 0;
    for (std::size_t index = 0; index < before.size(); ++index) {
        if (const float difference = now[index] - before[index]; std::isfinite(difference)) {
            differences.push_back(difference);
            sum += difference;
        }
    }
    for (float& difference : differences) {
        difference = static_cast<float>(std::abs(difference - sum / double(differences.size())));
    }
}

/// The standard deviation, as a share of a daylight picture's, up to 1.
float contrast_of(std::span<const float> samples) {
    constexpr double daylight_deviation = 45, least = 0.03;
    double count = 0, sum = 0, squares = 0;
    for (const double sample : samples) {
        if (std::isfinite(sample)) {
            count += 1;
            sum += sample;
            squares += sample * sample;
        }
    }
    const double variance = count > 0 ? squares / count - (sum / count) * (sum / count) : 0;
    return static_cast<float>(std::clamp(std::sqrt(std::max(variance, 0.0)) / daylight_deviation, least, 1.0));
}

} // namespace

Scene::Change Scene::observe(std::span<const float> samples, bool ran_dense, float level, float drift) {
    // A swing has turning points, at which it seems to rest.
    constexpr int frames_to_settle = 4;
    constexpr float least_level = 2, other_contrast = 2, contrast_step = 1.2F;
    const float contrast = contrast_of(samples);
    level = std::min(level, std::max({level * contrast, 3 * noise_.value_or(level), least_level}));
    const float tolerance = level * drift;

    find_differences(recent_[(frames_ + recent_.size() - 1) % recent_.size()], samples, differences_);
    const auto changed = std::ranges::count_if(differences_, [&](float moved) { return moved > 1.5F * level; });
    const float ratio = contrast / contrast_.value_or(contrast);
    const bool has_other_view =
        double(changed) > 0.4 * double(differences_.size()) || std::max(ratio, 1 / ratio) > other_contrast;
    if (!differences_.empty()) {
        const auto middle = differences_.begin() + std::ssize(differences_) / 2;
        std::ranges::nth_element(differences_, middle);
        // A repeated frame shows no noise, so the estimate falls slowly.
        noise_ = std::max(std::min(*middle, level), 0.8F * noise_.value_or(0));
        usual_noise_ = std::lerp(usual_noise_, std::min(*middle, level), 0.1F);
    }
    if (std::max(contrast / steady_contrast_, steady_contrast_ / contrast) > contrast_step) {
        steady_contrast_ = contrast;
    }
    if (has_other_view || !contrast_) {
        contrast_ = contrast;
    }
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
