#include "evaluation/average_precision.hpp"

#include "vision/results/overlaps.hpp"

#include <algorithm>
#include <bit>

namespace convoy::net {
namespace {

using Match = AveragePrecision::Match;
constexpr std::size_t overlaps = AveragePrecision::overlaps, sizes = AveragePrecision::sizes;

/// An area on a border has both sizes.
bool has_size(double area, std::size_t size) {
    constexpr std::array<double, sizes> least = {0, 0, 32 * 32, 96 * 96}, most = {1e10, 32 * 32, 96 * 96, 1e10};
    return area >= least[size] && area <= most[size];
}

bool counts(const TrueBox& box, std::size_t size) {
    return box.kind == TrueBox::Kind::counted && has_size(box.area, size);
}

float least_overlap(std::size_t step) { return static_cast<float>(50 + 5 * step) / 100; }

struct Candidate {
    std::size_t index = 0; ///< Of a true box.
    float overlap = 0;
};

/// A crowd's overlap is the share of the detection that lies in it.
std::vector<Candidate> candidates_for(const Box& found, std::span<const TrueBox> truth) {
    std::vector<Candidate> candidates;
    for (std::size_t index = 0; index < truth.size(); ++index) {
        const Box& box = truth[index].box;
        const bool is_crowd = truth[index].kind == TrueBox::Kind::crowd && area_of(found) > 0;
        const float share = is_crowd ? shared_area(found, box) / area_of(found) : overlap(found, box);
        if (share >= least_overlap(0)) {
            candidates.push_back({index, share});
        }
    }
    return candidates;
}

/// For one class in one frame. Best first, each detection takes the free true box that it overlaps most, and prefers
/// any that counts to those that do not.
void match_boxes(std::span<const TrueBox> truth, std::span<const ScoredBox> found, std::vector<Match>& matches) {
    std::vector<std::array<std::uint16_t, sizes>> is_taken(truth.size());
    for (std::uint32_t rank = 0; rank < found.size(); ++rank) {
        const std::vector<Candidate> candidates = candidates_for(found[rank].box, truth);
        Match& match = matches.emplace_back(Match{found[rank].score, rank});
        for (std::size_t size = 0; size < sizes; ++size) {
            const auto merit = [&](const Candidate& each) {
                return std::pair(counts(truth[each.index], size), each.overlap);
            };
            for (std::size_t step = 0; step < overlaps; ++step) {
                const auto bit = static_cast<std::uint16_t>(1 << step);
                const Candidate* best = nullptr;
                for (const Candidate& each : candidates) {
                    if (each.overlap >= least_overlap(step) && (is_taken[each.index][size] & bit) == 0 &&
                        (best == nullptr || merit(each) >= merit(*best))) {
                        best = &each;
                    }
                }
                if (best != nullptr) {
                    is_taken[best->index][size] |= truth[best->index].kind == TrueBox::Kind::crowd ? 0 : bit;
                    (merit(*best).first ? match.is_right : match.is_excused)[size] |= bit;
                } else if (!has_size(area_of(found[rank].box), size)) {
                    match.is_excused[size] |= bit;
                }
            }
        }
    }
}

/// The mean over 101 levels of recall of the best precision at that recall or more. The matches are best first.
double precision_of(const AveragePrecision::Class& entry, std::size_t size, std::size_t step) {
    std::vector<double> precisions; // At each right detection.
    std::int64_t judged = 0;
    for (const Match& match : entry.matches) {
        judged += (match.is_excused[size] >> step & 1) == 0 ? 1 : 0;
        if ((match.is_right[size] >> step & 1) != 0) {
            precisions.push_back(double(precisions.size() + 1) / double(judged));
        }
    }
    constexpr int levels = 101;
    double sum = 0, best = 0;
    for (int level = levels - 1; level >= 0; --level) {
        // The product is rounded as pycocotools' levels are, which decides whether 7 of 20 reach 0.35.
        while (!precisions.empty() && double(precisions.size()) / double(entry.true_boxes[size]) >= level * 0.01) {
            best = std::max(best, precisions.back());
            precisions.pop_back();
        }
        sum += best;
    }
    return sum / levels;
}

double recall_of(const AveragePrecision::Class& entry, std::size_t size, std::size_t boxes) {
    std::int64_t right = 0;
    for (const Match& match : entry.matches) {
        right += match.rank < boxes ? std::popcount(match.is_right[size]) : 0;
    }
    return double(right) / double(overlaps) / double(entry.true_boxes[size]);
}

double mean_precision(const AveragePrecision::Class& entry, std::size_t size) {
    double sum = 0;
    for (std::size_t step = 0; step < overlaps; ++step) {
        sum += precision_of(entry, size, step);
    }
    return sum / overlaps;
}

} // namespace

void AveragePrecision::add_frame(std::span<const TrueBox> truth, std::span<const ScoredBox> found) {
    std::map<std::int64_t, std::pair<std::vector<TrueBox>, std::vector<ScoredBox>>> by_class;
    for (const TrueBox& box : truth) {
        by_class[box.class_index].first.push_back(box);
        for (std::size_t size = 0; size < sizes; ++size) {
            classes_[box.class_index].true_boxes[size] += counts(box, size) ? 1 : 0;
        }
    }
    for (const ScoredBox& box : found) {
        by_class[box.class_index].second.push_back(box);
    }
    for (auto& [class_index, boxes] : by_class) {
        std::vector<ScoredBox>& best = boxes.second;
        std::ranges::stable_sort(best, std::greater(), &ScoredBox::score);
        best.resize(std::min(best.size(), most_boxes));
        match_boxes(boxes.first, best, classes_[class_index].matches);
    }
}

BoxAccuracy AveragePrecision::result() {
    BoxAccuracy result;
    for (auto& [class_index, entry] : classes_) {
        if (entry.true_boxes[0] > 0) {
            std::ranges::stable_sort(entry.matches, std::greater(), &Match::score);
            result.class_ap[class_index] = mean_precision(entry, 0);
        }
    }
    const auto mean = [&](std::size_t size, const std::function<double(const Class&)>& measure) {
        double sum = 0, count = 0;
        for (const auto& [class_index, entry] : classes_) {
            if (entry.true_boxes[size] > 0) {
                sum += measure(entry);
                ++count;
            }
        }
        return count > 0 ? std::optional(sum / count) : std::nullopt;
    };
    const auto ap = [&](std::size_t size) {
        return mean(size, [&](const Class& entry) { return mean_precision(entry, size); });
    };
    const auto ap_at = [&](std::size_t step) {
        return mean(0, [&](const Class& entry) { return precision_of(entry, 0, step); });
    };
    const auto ar = [&](std::size_t size, std::size_t boxes) {
        return mean(size, [&](const Class& entry) { return recall_of(entry, size, boxes); });
    };
    return {ap(0),
            ap_at(0),
            ap_at(5),
            ap(1),
            ap(2),
            ap(3),
            ar(0, 1),
            ar(0, 10),
            ar(0, most_boxes),
            ar(1, most_boxes),
            ar(2, most_boxes),
            ar(3, most_boxes),
            result.class_ap};
}

} // namespace convoy::net
