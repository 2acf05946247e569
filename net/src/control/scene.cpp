#include "control/scene.hpp"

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

/// Of samples' standard deviation, as a share of a daylight picture's.
class Contrast {
public:
    void add(double sample) {
        if (std::isfinite(sample)) {
            count_ += 1;
            sum_ += sample;
            squares_ += sample * sample;
        }
    }

    /// Up to 1, which is also what too few samples give.
    float value() const {
        constexpr double daylight_deviation = 45, least = 0.03, least_count = 8;
        if (count_ < least_count) {
            return 1;
        }
        const double variance = std::max(squares_ / count_ - (sum_ / count_) * (sum_ / count_), 0.0);
        return static_cast<float>(std::clamp(std::sqrt(variance) / daylight_deviation, least, 1.0));
    }

private:
    double count_ = 0, sum_ = 0, squares_ = 0;
};

bool shows_dark_part(std::span<const float> samples, std::size_t columns) {
    constexpr std::size_t side = 3;
    constexpr double dark_share = 0.25; // Of the way from the darkest sample to the mean.
    double darkest = INFINITY, sum = 0, count = 0;
    for (const double sample : samples) {
        if (std::isfinite(sample)) {
            darkest = std::min(darkest, sample);
            sum += sample;
            count += 1;
        }
    }
    const double limit = count > 0 ? std::lerp(darkest, sum / count, dark_share) : 0;
    for (std::size_t corner = 0; corner + (side - 1) * columns + side <= samples.size(); ++corner) {
        bool is_dark = samples[corner] < limit && corner % columns + side <= columns;
        for (std::size_t index = 0; is_dark && index < side * side; ++index) {
            is_dark = samples[corner + index / side * columns + index % side] < limit;
        }
        if (is_dark) {
            return true;
        }
    }
    return false;
}

/// Moves `steady` to `value` once they are a step apart.
void follow_in_steps(float& steady, float value) {
    constexpr float step = 1.2F;
    steady = std::max(value / steady, steady / value) > step ? value : steady;
}

} // namespace

float Scene::measure_contrast(std::span<const float> samples) {
    Contrast whole;
    std::array<Contrast, 4> quarters;
    for (std::size_t index = 0, column = 0; index < samples.size(); ++index) {
        whole.add(samples[index]);
        quarters.at((2 * index < samples.size() ? 0 : 2) + (2 * column < columns_ ? 0 : 1)).add(samples[index]);
        column = column + 1 < columns_ ? column + 1 : 0;
    }
    // A part of an ordinary picture has less contrast than the whole.
    const float least = 2 * std::ranges::min(quarters, {}, &Contrast::value).value();
    follow_in_steps(steady_contrast_, whole.value());
    follow_in_steps(least_contrast_, std::min(whole.value(), least));
    return whole.value();
}

Scene::Change Scene::observe(std::span<const float> samples, bool ran_dense, float level, float drift) {
    // An exposure that swings looks steady at its turning points, so it must stay so for a few frames.
    constexpr int frames_to_settle = 4;
    constexpr float least_level = 2, other_contrast = 2;
    constexpr int frames_to_forget_dark_part = 32;
    dark_part_for_ = shows_dark_part(samples, columns_) ? frames_to_forget_dark_part : std::max(dark_part_for_ - 1, 0);
    const float contrast = measure_contrast(samples);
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
