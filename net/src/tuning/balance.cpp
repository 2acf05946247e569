#include "tuning/balance.hpp"

#include "control/rule_scale.hpp"
#include "tuning/starting_rules.hpp"

#include <algorithm>
#include <cmath>

// One layer's effect on the accuracy is too small to measure. So the search moves groups of layers, large ones first,
// and keeps each move that beats scaling all thresholds together. Its trials are long, as the worst errors are those
// that pile up in a still background.
namespace convoy::net {
namespace {

using Group = std::vector<std::string>;

/// The trials are shortened until the budget pays for so many.
constexpr double wanted_trials = 24;
constexpr double shortest_trial = 16;
constexpr double least_gain = 0.005;
/// The exchange rate between work and risk holds only near the starting rule. Far from it the risk levels off, and
/// a rule that recomputes nothing would score best.
constexpr double largest_rise_of_risk = 1.6;
constexpr double least_risk = 1e-14;

double log_ratio(double a, double b) { return std::log((a + least_risk) / (b + least_risk)); }

/// Runs of neighbouring layers.
std::vector<Group> parts_of(const std::vector<Layer>& layers, std::size_t count) {
    std::vector<Group> parts(std::min(count, layers.size()));
    for (std::size_t index = 0; index < layers.size(); ++index) {
        parts[index * parts.size() / layers.size()].push_back(layers[index].name);
    }
    return parts;
}

/// By how a layer's arithmetic compares with its width. Kinds that are rare, or nearly all, are left out.
std::vector<Group> kinds_of(const std::vector<Layer>& layers) {
    std::map<std::string, Group> kinds;
    for (const Layer& layer : layers) {
        const std::int64_t products = layer.flops / 2 / std::max<std::int64_t>(element_count(layer.shape), 1);
        const bool is_depthwise = products == 9 || products == 25 || products == 49;
        const char* kind = is_depthwise ? " depthwise" : products > layer.shape[1] ? " narrowing" : " widening";
        kinds[layer.op + kind].push_back(layer.name);
    }
    std::vector<Group> groups;
    for (auto& [name, group] : kinds) {
        if (5 * group.size() > layers.size() && 3 * group.size() < 2 * layers.size()) {
            groups.push_back(std::move(group));
        }
    }
    return groups;
}

class Balancer {
public:
    Balancer(Evaluator& evaluator, ChangeRule rule, double cost, double budget)
        : evaluator_(evaluator), reserve_(evaluator.left() - budget),
          frames_(std::llround(std::clamp((budget / wanted_trials / double(evaluator.clips()) - 1) / (cost + 0.01),
                                          shortest_trial, 1e9))),
          rule_(std::move(rule)), start_(evaluator.score(rule_, frames_)) {
        // The work that scaling all thresholds together saves for a given rise in risk.
        const Evaluator::Score tight = evaluator.score(scaled(rule_, 0.8), frames_);
        const Evaluator::Score loose = evaluator.score(scaled(rule_, 1.25), frames_);
        const double lost = log_ratio(loose.risk, tight.risk);
        price_ = lost > 0 ? std::clamp(log_ratio(tight.cost, loose.cost) / lost, 0.1, 3.0) : 1;
    }

    const ChangeRule& rule() const { return rule_; }
    bool can_go_on() const { return start_.risk > 0 && evaluator_.left() > reserve_; }

    enum class Verdict { better, same, worse };

    /// Adopts the rule if it is better. One that cannot be tried counts as worse.
    Verdict attempt(const ChangeRule& rule) {
        if (!can_go_on() || rule == rule_) {
            return Verdict::worse;
        }
        const Evaluator::Score score = evaluator_.score(rule, frames_);
        const double saved = log_ratio(best_.cost, score.cost);
        const double paid = price_ * log_ratio(score.risk, best_.risk);
        if (saved - paid > least_gain && score.risk < largest_rise_of_risk * start_.risk) {
            best_ = score;
            rule_ = rule;
            return Verdict::better;
        }
        return std::abs(saved) + std::abs(paid) < 2 * least_gain ? Verdict::same : Verdict::worse;
    }

    void move_groups(const std::vector<Group>& groups, double step) {
        for (const Group& group : groups) {
            move(step, [&](ChangeRule& rule, double factor) {
                for (const std::string& name : group) {
                    float& threshold = rule.layer_thresholds.emplace(name, rule.layer_threshold).first->second;
                    threshold = scaled(threshold, factor);
                }
            });
        }
    }

    void move_input(double step) {
        move(step, [](ChangeRule& rule, double factor) {
            rule.level = rounded(std::min(rule.level * factor, largest_level));
        });
        move(step, [](ChangeRule& rule, double factor) {
            rule.radius = factor > 1 ? std::min<std::int64_t>(2 * rule.radius + 1, 7) : rule.radius / 2;
        });
    }

private:
    /// Tries a step up, and if that is worse a step down. A threshold under the noise needs longer steps to matter.
    void move(double step, const std::function<void(ChangeRule&, double)>& change) {
        const auto attempt_factor = [&](double factor) {
            ChangeRule tried = rule_;
            change(tried, factor);
            return attempt(tried);
        };
        Verdict verdict = attempt_factor(step);
        if (verdict == Verdict::worse) {
            attempt_factor(1 / step);
        }
        for (int power = 3; verdict == Verdict::same && power <= 6; power *= 2) {
            verdict = attempt_factor(std::pow(step, power));
        }
    }

    Evaluator& evaluator_;
    double reserve_;
    std::int64_t frames_; ///< Of each clip, in a trial.
    ChangeRule rule_;
    Evaluator::Score start_;
    Evaluator::Score best_ = start_;
    double price_ = 1;
};

} // namespace

ChangeRule balance(const Network& network, Evaluator& evaluator, ChangeRule rule, double cost, double budget) {
    std::vector<Layer> layers;
    std::ranges::copy_if(network.layers(), std::back_inserter(layers), &Layer::has_threshold);
    Balancer balancer(evaluator, std::move(rule), cost, budget);
    balancer.attempt(graded(balancer.rule(), network));
    if (const double box_size = evaluator.usual_largest_box(); box_size > 0) {
        constexpr double coarse_factor = 1.5;
        const CoarseLayers coarse = coarse_layers_of(network);
        balancer.attempt(coarse.loosened(balancer.rule(), coarse.stride_for(box_size), coarse_factor));
    }
    for (std::size_t parts = 4; balancer.can_go_on(); parts *= 2) {
        const ChangeRule before = balancer.rule();
        const double step = parts == 4 ? 1.45 : 1.35;
        balancer.move_groups(parts_of(layers, parts), step);
        balancer.move_input(step);
        balancer.move_groups(kinds_of(layers), step);
        if (parts >= layers.size() && (balancer.rule() == before || parts >= 16 * layers.size())) {
            break;
        }
    }
    return balancer.rule();
}

} // namespace convoy::net
