#include "tuning/standouts.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

namespace convoy::net {
namespace {

/// A channel needs so many values for some to stand out.
constexpr std::int64_t least_values = 16;
/// A score that stands out by less than this is background, and its error is taken as a share of this.
constexpr double least_score_distance = 0.5;
/// A few values err by more than the mean of many, so they are allowed this multiple.
constexpr double allowance = 2;

struct Channel {
    double sum = 0, count = 0;
    bool holds_scores = true; ///< All its values are from 0 to 1.

    double mean() const { return count > 0 ? sum / count : 0; }
};

/// The channels that an axis would give. Its values lie `stride` apart.
struct Channels {
    Channels(std::span<const float> values, std::int64_t count, std::int64_t axis_stride)
        : all(count), stride(axis_stride) {
        for_each(values, [&](std::size_t index, Channel& channel) {
            channel.sum += values[index];
            channel.count += 1;
            channel.holds_scores &= values[index] >= 0 && values[index] <= 1;
        });
        for (const Channel& channel : all) {
            explained += channel.sum * channel.mean();
        }
    }

    /// For each finite value.
    template <class Action> void for_each(std::span<const float> values, const Action& action) {
        for (std::size_t index = 0; index < values.size();) {
            for (Channel& channel : all) {
                for (const std::size_t end = index + stride; index < end; ++index) {
                    if (std::isfinite(values[index])) {
                        action(index, channel);
                    }
                }
            }
        }
    }

    std::vector<Channel> all;
    std::int64_t stride;
    double explained = 0; ///< The part of the values' energy that is in the channels' means.
};

/// Along the second axis or the last, whichever accounts for more.
Channels channels_of(const Shape& shape, std::span<const float> values) {
    Channels best(values, 1, std::ssize(values));
    if (shape.size() < 2) {
        return best;
    }
    const std::int64_t inner = std::ssize(values) / shape[0] / shape[1];
    for (const auto& [count, stride] : {std::pair(shape[1], inner), {shape.back(), 1}}) {
        if (std::ssize(values) >= least_values * count) {
            if (Channels tried(values, count, stride); tried.explained > best.explained) {
                best = std::move(tried);
            }
        }
    }
    return best;
}

} // namespace

double standout_error(const Shape& shape, std::span<const float> reference, std::span<const float> other) {
    if (std::ssize(reference) < least_values) {
        return 0;
    }
    // Each value weighs by the square of its distance from its channel's mean. Scores are summed apart from other
    // channels, such as coordinates in pixels, which would drown them.
    struct Sums {
        double weights = 0, errors = 0, distances = 0;
    };
    std::array<Sums, 2> groups;
    channels_of(shape, reference).for_each(reference, [&](std::size_t index, const Channel& channel) {
        const double mean = channel.mean(), expected = reference[index], found = other[index];
        if (std::isfinite(found)) {
            const double square = std::max((expected - mean) * (expected - mean), (found - mean) * (found - mean));
            Sums& sums = groups[channel.holds_scores ? 1 : 0];
            const double weight = channel.holds_scores ? square * square : square;
            sums.weights += weight;
            sums.errors += weight * (found - expected) * (found - expected);
            sums.distances += weight * square;
        }
    });
    const auto share = [](const Sums& sums, double least_distance) {
        const double scale = std::max(sums.distances, sums.weights * least_distance * least_distance);
        return sums.errors > 0 ? std::min(sums.errors / scale / (allowance * allowance), 1.0) : 0;
    };
    return std::max(share(groups[0], 0), share(groups[1], least_score_distance));
}

} // namespace convoy::net
