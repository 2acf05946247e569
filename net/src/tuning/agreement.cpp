#include <convoy/net/agreement.hpp>

#include "io/file.hpp"
#include "tuning/moving_boxes.hpp"
#include "tuning/standouts.hpp"
#include "vision/results/classes.hpp"
#include "vision/results/overlaps.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <iomanip>
#include <limits>

namespace convoy {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr float confident_score = 0.5F;
constexpr float reported_score = 0.25F;
constexpr float least_overlap = 0.5F;
constexpr float still_overlap = 0.75F;
/// A box that overlaps its earlier self by less is on the move, however slowly, and may lag.
constexpr float unmoved_overlap = 0.9F;
/// An average precision over IoUs of 0.5 to 0.95 hardly feels a box that overlaps by more.
constexpr float exact_overlap = 0.96F;
/// A box that lacks more overlap is mostly another candidate that won the suppression, which says little of the rule.
constexpr double largest_lag = 0.15;
constexpr float least_likeness = 0.8F;
constexpr float still_likeness = 0.9F;
constexpr float still_score_change = 0.25F;

bool is_valid(const Keep& keep) {
    return keep.value > 0 && keep.value <= (keep.unit == Keep::Unit::decibels ? 200 : 1);
}

/// Zero unless the first output is an image that covers the input.
std::int64_t image_channels(const Model& model) {
    if (!model.is_image_to_image) {
        return 0;
    }
    const Shape shape = model.graph.shape(model.graph.outputs()[0].value);
    return shape.size() == 4 ? shape[1] : 1;
}

/// How a box or a best class of one run fares in the other.
struct Match {
    double fall = 0; ///< Of its score, as a share of a confident one.
    double overlap = 1;
    bool is_confident = true;
    bool is_lost = false;

    bool disagrees() const { return is_confident && is_lost; }
};

/// Disagreements are rare, and smaller falls of a score foretell them. Many doubtful boxes mean that the confident ones
/// are near the edge too, so their falls count in full while they hardly add to the count. The weights put the risk at
/// or above the loss on real detectors and clips.
///
/// A confident box that is out of place adds a part of the overlap that it lacks. Average precision falls with that,
/// long before a box is lost.
void add_risk(Tally& risk, const Match& match) {
    const double share = std::clamp(match.fall / 0.7, 0.0, 1.0), weight = match.is_confident ? 1 : 0.15;
    const double lag = match.is_confident ? std::clamp(exact_overlap - match.overlap, 0.0, largest_lag) : 0;
    risk.error += 0.31 * share * share * share + (match.disagrees() ? 0.4 : 0) + 0.6 * lag;
    risk.count += weight;
}

void add_loss(Tally& loss, const Match& match) {
    loss.error += match.disagrees() ? 1 : 0;
    loss.count += match.is_confident ? 1 : 0;
}

float overlap(const Detection& a, const Detection& b) {
    return a.corners && b.corners ? net::overlap(net::BoxGaussian(*a.corners), net::BoxGaussian(*b.corners))
                                  : net::overlap(a.box, b.box);
}

/// Of their masks or their key points, from 0 to 1. It is 1 if they have neither.
float likeness(const Detection& a, const Detection& b) {
    return a.mask || b.mask ? net::overlap(mask_of(a), mask_of(b)) : net::keypoint_similarity(a, b);
}

bool sat_still(const Detection& box, std::span<const Detection> earlier, float least) {
    return std::ranges::any_of(earlier, [&](const Detection& before) {
        return before.class_index == box.class_index && std::abs(before.score - box.score) < still_score_change &&
               overlap(before, box) >= least && likeness(before, box) >= still_likeness;
    });
}

Match match_of(const Detection& sought, std::span<const Detection> others) {
    float found = 0, found_likeness = 1, closest = 0;
    for (const Detection& other : others) {
        const float shared = other.class_index == sought.class_index ? overlap(sought, other) : 0;
        if (!(shared >= least_overlap) || (other.score <= found && shared <= closest)) {
            continue;
        }
        if (const float alike = likeness(sought, other); alike >= least_likeness) {
            closest = std::max(closest, shared);
            found_likeness = other.score > found ? alike : found_likeness;
            found = std::max(found, other.score);
        }
    }
    // A likeness at its limit counts as much as a confident score that fell to its own.
    const float shape_fall = (confident_score - reported_score) * (1 - found_likeness) / (1 - least_likeness);
    return {.fall = std::max(sought.score - found, shape_fall) / confident_score,
            .overlap = closest > 0 ? closest : 1,
            .is_confident = sought.score > confident_score,
            .is_lost = found <= reported_score};
}

void seek_boxes(std::span<const Detection> earlier, std::span<const Detection> ours, std::span<const Detection> theirs,
                Agreement& agreement) {
    for (const Detection& sought : ours) {
        if (sought.score <= reported_score) {
            continue;
        }
        const Match match = match_of(sought, theirs);
        if (match.disagrees() || !sat_still(sought, earlier, unmoved_overlap)) {
            add_risk(agreement.risk, match);
        }
        if (match.disagrees() || !sat_still(sought, earlier, still_overlap)) {
            add_loss(agreement.loss, match);
        }
    }
}

/// Scores from 0 to 1 are taken as they are, and any others as logits.
std::vector<double> probabilities(std::span<const float> scores, bool are_logits) {
    std::vector<float> values(scores.begin(), scores.end());
    if (are_logits) {
        net::softmax(values);
    }
    std::ranges::replace_if(
        values, [](float value) { return std::isnan(value); }, 0);
    return {values.begin(), values.end()};
}

void compare_classes(std::span<const float> reference, std::span<const float> other, Agreement& agreement) {
    const bool are_logits = std::ranges::any_of(reference, [](float score) { return score < 0 || score > 1; });
    const std::array runs = {probabilities(reference, are_logits), probabilities(other, are_logits)};
    for (const std::size_t side : {0, 1}) {
        const std::vector<double>& ours = runs[side];
        const std::vector<double>& theirs = runs[1 - side];
        const auto best = std::ranges::max_element(ours);
        const double found = theirs[best - ours.begin()];
        const bool lost = *best > 0 && found <= 0;
        const Match match{.fall = *best > 0 ? 1 - found / *best : 0,
                          .is_lost = lost || found < std::ranges::max(theirs) / 2};
        add_risk(agreement.risk, match);
        add_loss(agreement.loss, match);
    }
}

/// The mean square error over `peak` squared; `peak` zero takes the reference's range, and unset its root mean square.
/// It is at most 1, which a value that is finite on one side only also gives.
double relative_error(std::span<const float> reference, std::span<const float> other, std::optional<double> peak) {
    double error = 0, energy = 0, count = 0, lowest = infinity, highest = -infinity;
    for (std::size_t index = 0; index < reference.size(); ++index) {
        const double expected = reference[index];
        const double found = other[index];
        if (std::isfinite(expected) != std::isfinite(found)) {
            return 1;
        }
        if (std::isfinite(expected)) {
            error += (found - expected) * (found - expected);
            energy += expected * expected;
            count += 1;
            lowest = std::min(lowest, expected);
            highest = std::max(highest, expected);
        }
    }
    if (peak) {
        const double range = *peak > 0 ? *peak : highest > lowest ? highest - lowest : std::abs(highest);
        energy = count * range * range;
    }
    return error == 0 ? 0 : error >= energy ? 1 : error / energy;
}

} // namespace

double net::largest_moving_box(std::span<const Detection> earlier, std::span<const Detection> boxes) {
    double largest = 0;
    for (const Detection& found : boxes) {
        if (found.score > reported_score && !sat_still(found, earlier, unmoved_overlap)) {
            largest =
                std::max<double>(largest, (found.box.right - found.box.left) * (found.box.bottom - found.box.top));
        }
    }
    return std::sqrt(largest);
}

Keep parse_keep(std::string_view words) {
    Keep keep;
    const auto [end, error] = std::from_chars(words.data(), words.data() + words.size(), keep.value);
    std::string unit(end, words.data() + words.size());
    std::erase(unit, ' ');
    std::ranges::transform(unit, unit.begin(), [](char c) { return c == 'D' ? 'd' : c == 'B' ? 'b' : c; });
    keep.unit = unit == "db" ? Keep::Unit::decibels : Keep::Unit::agreement;
    keep.value /= unit == "%" ? 100 : 1;
    require(error == std::errc{} && (unit.empty() || unit == "%" || unit == "db") && is_valid(keep),
            "the accuracy to keep is an agreement up to 1, such as 0.98, or a PSNR up to 200dB, such as 38dB, not ",
            net::quoted(words));
    return keep;
}

std::string to_string(const Keep& keep) {
    return text(std::setprecision(12), keep.value, keep.unit == Keep::Unit::decibels ? " dB" : "");
}

Keep default_keep(const Model& model) {
    const std::int64_t channels = image_channels(model);
    return channels == 1 || channels == 3 ? Keep{38, Keep::Unit::decibels} : Keep{};
}

const char* name_of(Measure measure) {
    constexpr std::array names = {"boxes", "classes", "features", "psnr"};
    return names.at(static_cast<std::size_t>(measure));
}

Measure measure_for(const Model& model, const Keep& keep) {
    require(is_valid(keep), "cannot keep ", to_string(keep),
            ": an agreement is above 0 and up to 1, and a PSNR up to 200");
    if (keep.unit == Keep::Unit::decibels) {
        return Measure::psnr;
    }
    if (!model.heads.empty()) {
        return Measure::boxes;
    }
    return model.classes() >= 2 ? Measure::classes : Measure::features;
}

std::optional<double> Agreement::value() const {
    if (loss.count == 0) {
        return std::nullopt;
    }
    switch (measure) {
    case Measure::psnr: return loss.mean() > 0 ? 10 * std::log10(1 / loss.mean()) : infinity;
    case Measure::features: return 1 - std::sqrt(loss.mean());
    default: return 1 - loss.mean();
    }
}

double Agreement::allowed_loss(Measure measure, const Keep& keep) {
    switch (measure) {
    case Measure::psnr: return std::pow(10, -keep.value / 10);
    case Measure::features: return (1 - keep.value) * (1 - keep.value);
    default: return 1 - keep.value;
    }
}

Agreement& Agreement::operator+=(const Agreement& more) {
    require(frames == 0 || more.frames == 0 || measure == more.measure, "cannot add an agreement of ",
            name_of(more.measure), " to one of ", name_of(measure));
    measure = frames == 0 ? more.measure : measure;
    frames += more.frames;
    loss = {loss.error + more.loss.error, loss.count + more.loss.count};
    risk = {risk.error + more.risk.error, risk.count + more.risk.count};
    return *this;
}

std::string to_string(const Agreement& agreement) {
    const std::optional<double> value = agreement.value();
    if (!value) {
        return agreement.measure == Measure::boxes ? "no confident boxes" : "nothing compared";
    }
    if (agreement.measure == Measure::psnr) {
        return *value == infinity ? "no error"
                                  : text(std::setiosflags(std::ios::fixed), std::setprecision(1), *value, " dB");
    }
    const std::string share = text("agreement ", std::setiosflags(std::ios::fixed), std::setprecision(3), *value);
    const auto boxes = static_cast<std::int64_t>(agreement.loss.count);
    return agreement.measure == Measure::boxes ? text(share, " over ", boxes, " confident box", boxes == 1 ? "" : "es")
                                               : text(share, " of ", name_of(agreement.measure));
}

Agreement compare_boxes(std::span<const Detection> reference, std::span<const Detection> other) {
    return compare_changed_boxes({}, reference, other);
}

Agreement compare_changed_boxes(std::span<const Detection> earlier, std::span<const Detection> reference,
                                std::span<const Detection> other) {
    Agreement agreement{.measure = Measure::boxes, .frames = 1};
    seek_boxes(earlier, reference, other, agreement);
    seek_boxes(earlier, other, reference, agreement);
    return agreement;
}

Agreement compare_outputs(const Model& model, Measure measure, std::span<const HostTensor> reference,
                          std::span<const HostTensor> other) {
    require(measure != Measure::boxes, "boxes are compared once they are detected, by compare_boxes");
    require(reference.size() == other.size(), "cannot compare ", reference.size(), " outputs with ", other.size());
    Agreement agreement{.measure = measure, .frames = 1};
    for (std::size_t index = 0; index < reference.size(); ++index) {
        require(reference[index].desc() == other[index].desc(), "output ", index, " is ", reference[index].desc(),
                " in one run and ", other[index].desc(), " in the other");
        const std::span<const float> ours = reference[index].floats();
        const std::span<const float> theirs = other[index].floats();
        if (ours.empty()) {
            continue;
        }
        if (measure == Measure::classes) {
            const std::size_t classes =
                ours.size() / (reference[index].shape().empty() ? 1 : reference[index].shape()[0]);
            for (std::size_t first = 0; first < ours.size(); first += classes) {
                compare_classes(ours.subspan(first, classes), theirs.subspan(first, classes), agreement);
            }
            continue;
        }
        std::optional<double> peak;
        if (measure == Measure::psnr) {
            peak = index == 0 && image_channels(model) == model.input.channels ? model.input.range() : 0;
        }
        const double error = relative_error(ours, theirs, peak);
        if (measure == Measure::psnr) {
            agreement.loss = {agreement.loss.error + error, agreement.loss.count + 1};
        } else { // The worst output counts, so that a large and easy one hides no other.
            const double standouts = net::standout_error(reference[index].shape(), ours, theirs);
            agreement.loss = {std::max({agreement.loss.error, error, standouts}), 1};
        }
        agreement.risk = agreement.loss;
    }
    return agreement;
}

} // namespace convoy
