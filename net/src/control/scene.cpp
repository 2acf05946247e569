#include "control/scene.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace convoy::net {
namespace {

// This runs for every stream on every frame, and must keep up with a GPU that takes a few microseconds for each. So the
// loops go through blocks of a fixed size without branches, which compilers vectorise. NaN fills the last block.
constexpr std::size_t block = 4;

/// Of `term(index)`, over whole blocks.
template <class Sum, class Term> Sum sum_of(std::size_t count, const Term& term) {
    std::array<Sum, block> sums{};
    for (std::size_t first = 0; first < count; first += block) {
        for (std::size_t lane = 0; lane < block; ++lane) {
            sums[lane] += static_cast<Sum>(term(first + lane));
        }
    }
    return std::accumulate(sums.begin(), sums.end(), Sum{});
}

template <class Test> int count_of(std::span<const float> values, const Test& test) {
    return sum_of<int>(values.size(), [&](std::size_t index) { return test(values[index]); });
}

bool is_finite(float value) { return std::abs(value) < INFINITY; }

/// Whether most samples went one way by more than `tolerance`. Neither things that move nor noise make them do that.
bool has_shifted(std::span<const float> before, std::span<const float> now, float tolerance) {
    const auto count_moves = [&](const auto& test) {
        return sum_of<int>(before.size(), [&](std::size_t index) { return test(now[index] - before[index]); });
    };
    const int count = count_moves([](float move) { return !std::isnan(move); });
    const int brighter = count_moves([&](float move) { return move > tolerance; });
    const int darker = count_moves([&](float move) { return move < -tolerance; });
    return std::max(brighter, darker) > (count + std::sqrt(count)) / 2;
}

/// How far each sample moved, a common shift aside. Gives the count of those that are finite.
int find_differences(std::span<const float> before, std::span<const float> now, std::vector<float>& differences) {
    differences.resize(before.size());
    const auto move = [&](std::size_t index) { return now[index] - before[index]; };
    const int count = sum_of<int>(before.size(), [&](std::size_t index) { return is_finite(move(index)); });
    const auto sum =
        sum_of<float>(before.size(), [&](std::size_t index) { return is_finite(move(index)) ? move(index) : 0; });
    const float shift = sum / static_cast<float>(std::max(count, 1));
    for (std::size_t index = 0; index < before.size(); ++index) {
        differences[index] = std::abs(move(index) - shift);
    }
    return count;
}

/// The median of `count` finite values from zero up, or `most` if that is less. Bisection rounds it down a little.
float median_up_to(std::span<const float> values, int count, float most) {
    constexpr int steps = 10;
    const auto reaches = [&](float bound) {
        return count_of(values, [&](float value) { return value < bound; }) <= count / 2;
    };
    float median = 0, step = most;
    for (int index = 0; index <= steps && median < most; ++index, step /= 2) {
        median += reaches(median + step) ? step : 0;
    }
    return median;
}

/// Of some samples, without those that are not finite.
struct Moments {
    double count = 0, sum = 0, squares = 0;
    float darkest = INFINITY;

    void add(const Moments& more) {
        *this = {count + more.count, sum + more.sum, squares + more.squares, std::min(darkest, more.darkest)};
    }

    /// The standard deviation as a share of a daylight picture's. Up to 1, which is also what too few samples give.
    float contrast() const {
        constexpr double daylight_deviation = 45, least = 0.03, least_count = 8;
        if (count < least_count) {
            return 1;
        }
        const double variance = std::max(squares / count - (sum / count) * (sum / count), 0.0);
        return static_cast<float>(std::clamp(std::sqrt(variance) / daylight_deviation, least, 1.0));
    }
};

Moments moments_of(std::span<const float> samples) {
    int count = 0;
    double sum = 0, squares = 0;
    float darkest = INFINITY;
    for (const float sample : samples) {
        if (is_finite(sample)) {
            ++count;
            sum += sample;
            squares += double(sample) * sample;
            darkest = std::min(darkest, sample);
        }
    }
    return {double(count), sum, squares, darkest};
}

std::array<Moments, 4> moments_of_quarters(std::span<const float> samples, std::size_t columns) {
    std::array<Moments, 4> quarters;
    for (std::size_t first = 0; first + columns <= samples.size(); first += columns) {
        const std::size_t left = 2 * first < samples.size() ? 0 : 2, half = (columns + 1) / 2;
        quarters.at(left).add(moments_of(samples.subspan(first, half)));
        quarters.at(left + 1).add(moments_of(samples.subspan(first + half, columns - half)));
    }
    return quarters;
}

bool shows_dark_part(std::span<const float> samples, std::size_t columns, const Moments& all) {
    constexpr std::size_t side = 3;
    constexpr double dark_share = 0.25; // Of the way from the darkest sample to the mean.
    const double limit = all.count > 0 ? std::lerp(double(all.darkest), all.sum / all.count, dark_share) : 0;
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

float Scene::measure_light(std::span<const float> samples) {
    constexpr int frames_to_forget_dark_part = 32;
    Moments whole;
    float least = INFINITY;
    for (const Moments& quarter : moments_of_quarters(samples, columns_)) {
        whole.add(quarter);
        least = std::min(least, 2 * quarter.contrast()); // A part of an ordinary picture has less than the whole.
    }
    dark_part_for_ =
        shows_dark_part(samples, columns_, whole) ? frames_to_forget_dark_part : std::max(dark_part_for_ - 1, 0);
    follow_in_steps(steady_contrast_, whole.contrast());
    follow_in_steps(least_contrast_, std::min(whole.contrast(), least));
    return whole.contrast();
}

Scene::Change Scene::observe(std::span<const float> samples, bool ran_dense, float level, float drift) {
    // An exposure that swings looks steady at its turning points, so it must stay so for a few frames.
    constexpr int frames_to_settle = 4;
    constexpr float least_level = 2, other_contrast = 2;
    const float contrast = measure_light(samples);
    now_.assign(samples.begin(), samples.end());
    now_.resize((samples.size() + block - 1) / block * block, NAN);
    level = std::min(level, std::max({level * contrast, 3 * noise_.value_or(level), least_level}));
    const float tolerance = level * drift;

    const int compared = find_differences(recent_[(frames_ + recent_.size() - 1) % recent_.size()], now_, differences_);
    const int changed = compared - count_of(differences_, [&](float moved) { return moved <= 1.5F * level; });
    const float ratio = contrast / contrast_.value_or(contrast);
    const bool has_other_view = changed > 0.4 * compared || std::max(ratio, 1 / ratio) > other_contrast;
    if (compared > 0) {
        const float median = median_up_to(differences_, compared, level);
        // A repeated frame shows no noise, so the estimate falls slowly.
        noise_ = std::max(median, 0.8F * noise_.value_or(0));
        usual_noise_ = std::lerp(usual_noise_, median, 0.1F);
    }
    if (has_other_view || !contrast_) {
        contrast_ = contrast;
    }
    if (has_other_view) {
        recent_ = {};
    }
    std::vector<float>& oldest = recent_[frames_++ % recent_.size()];
    swinging_for_ = has_shifted(oldest, now_, tolerance) ? frames_to_settle : std::max(swinging_for_ - 1, 0);
    oldest = now_;
    if (ran_dense) {
        at_dense_frame_ = oldest;
    }
    if (has_other_view) {
        return Change::view;
    }
    return swinging_for_ > 0 || has_shifted(at_dense_frame_, now_, tolerance) ? Change::exposure : Change::none;
}

} // namespace convoy::net
