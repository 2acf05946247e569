#include "control/rule_scale.hpp"
#include "tuning/balance.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <cmath>

namespace convoy {
namespace {

/// A rule with what it gave on the frames that the search may see.
struct Candidate {
    ChangeRule rule;
    std::vector<TuningOutcome> outcomes;
    double cost = 0;
    /// The worst clip's expected loss, over what is aimed for. Up to 1 holds.
    double strain = 0;

    double work_share() const {
        Tally work;
        for (const TuningOutcome& outcome : outcomes) {
            work = {work.error + outcome.work_share * double(outcome.frames), work.count + double(outcome.frames)};
        }
        return work.mean();
    }
};

class Calibration {
public:
    Calibration(net::Evaluator& evaluator, Measure measure, const Keep& keep)
        : evaluator_(evaluator), measure_(measure), aim_(net::risk_to_aim_for(measure, keep)) {}

    Candidate evaluate(const ChangeRule& rule) const {
        Candidate candidate{rule};
        for (std::size_t clip = 0; clip < evaluator_.clips(); ++clip) {
            const net::Evaluator::Result result = evaluator_.run_seen(rule, clip);
            candidate.outcomes.push_back(result.outcome);
            candidate.cost += result.cost;
            candidate.strain = std::max(candidate.strain, strain_of(result.outcome));
        }
        return candidate;
    }

    /// The loosest scale of a rule that holds, as far as a few tries show.
    Candidate loosest(Candidate latest) const {
        constexpr int tries = 4;
        const ChangeRule base = latest.rule;
        const double largest = net::largest_scale(base);
        std::optional<Candidate> best;
        double scale = 1, holding = 0, failing = INFINITY;
        for (int tried = 1;; ++tried) {
            const double strain = latest.strain;
            (strain <= 1 ? holding : failing) = scale;
            if (strain <= 1) {
                best = std::move(latest);
            }
            if (best &&
                (tried >= tries || (strain <= 1 && strain > 0.88) || holding >= largest || failing < 1.06 * holding)) {
                return *best;
            }
            const double guess = scale * std::pow(0.94 / std::max(strain, 1e-9), 1 / net::risk_exponent(measure_));
            scale = std::clamp(guess, scale / 8, std::min(3 * scale, largest));
            if (scale <= holding || scale >= failing) {
                scale = std::sqrt(holding * failing);
            } else if (!best && tried >= tries - 1) {
                scale *= std::pow(0.85, tried - tries + 2);
            }
            if (scale < net::least_scale / 16) { // Rounding alone is too much error.
                return evaluate(ChangeRule::lossless());
            }
            latest = evaluate(net::scaled(base, scale));
        }
    }

private:
    /// It starts from the risk, and moves to the counted disagreements, plus a margin, as their number grows. No count
    /// shows boxes that are out of place, so there the risk must hold too.
    double strain_of(const TuningOutcome& outcome) const {
        const Agreement& found = outcome.agreement;
        double expected = found.risk.mean();
        if (!net::counts_disagreements(measure_)) {
            expected *= 1 + 24 / double(outcome.frames); // A short stretch may be calmer than what follows.
        } else if (aim_ > 0) {
            const double prior_count = 12 / aim_;
            const double blend = (1.5 * found.loss.error + prior_count * expected) / (found.loss.count + prior_count);
            expected = std::max({blend, found.loss.mean(), measure_ == Measure::boxes ? expected : 0});
        }
        return expected == 0 ? 0 : aim_ > 0 ? expected / aim_ : INFINITY;
    }

    net::Evaluator& evaluator_;
    Measure measure_;
    double aim_;
};

/// Frames that prove nothing would give a profile that is loose without bound.
void require_evidence(const Candidate& first, Measure measure) {
    const auto any = [&](auto test) { return std::ranges::any_of(first.outcomes, test); };
    if (measure == Measure::boxes &&
        !any([](const TuningOutcome& outcome) { return outcome.agreement.loss.count > 0; })) {
        fail(ErrorKind::bad_file, "the model finds no confident box that moves in the frames to tune on; use a clip ",
             "with objects that do, or keep a PSNR");
    }
    if (!any([](const TuningOutcome& outcome) { return outcome.work_share > 0; })) {
        fail(ErrorKind::bad_file, "nothing moves in the frames to tune on");
    }
}

ChangeRule first_rule(const Network& network, const Keep& keep, std::span<const Clip> clips) {
    ChangeRule rule = ChangeRule::cautious(network, keep);
    rule.layer_thresholds.clear();
    if (net::counts_disagreements(measure_for(network.model(), keep))) {
        return net::scaled(rule, network.model().heads.empty() ? 2.2 : 1.4);
    }
    // A mean error grows for hundreds of frames. With a refresh, a long stream repeats what the search saw.
    const std::int64_t seen = 2 * std::ssize(*std::ranges::min_element(clips, {}, &Clip::size)) / 3;
    rule.refresh_period = std::clamp<std::int64_t>(seen, 16, 48);
    return rule;
}

} // namespace

Tuning tune(const Network& network, std::span<const Clip> given, const TuningOptions& options) {
    const Model& model = network.model();
    const Keep keep = options.keep.value_or(default_keep(model));
    const Measure measure = measure_for(model, keep);
    require(!given.empty(), "there is no clip to tune on");
    const std::int64_t share = std::max(frames_to_tune(network, options) / std::ssize(given), least_frames_to_tune);
    std::vector<Clip> clips;
    for (const Clip& clip : given) {
        require(std::ssize(clip) >= least_frames_to_tune, "clip ", clips.size(), " has ", clip.size(),
                " frames, and tuning needs ", least_frames_to_tune);
        clips.emplace_back(clip.begin(), clip.begin() + std::min(share, std::ssize(clip)));
    }

    net::Evaluator evaluator(network, clips, measure, net::budget_of(network, options), options.progress);
    const Calibration calibration(evaluator, measure, keep);
    const Candidate first = calibration.evaluate(first_rule(network, keep, clips));
    require_evidence(first, measure);
    const Candidate uniform = calibration.loosest(first);

    // What three more tries, and the frames held out, will take.
    const double reserve = 4.5 * (double(clips.size()) + uniform.cost * double(uniform.outcomes[0].frames));
    Candidate best = uniform;
    if (uniform.rule.layer_threshold > 0) {
        // Where all changes, the trials are slow, and they still get a part of the budget.
        const double budget = std::max(evaluator.left() - reserve, net::budget_of(network, options) / 4);
        const ChangeRule rule =
            net::balance(network, evaluator, uniform.rule, uniform.cost / double(clips.size()), budget);
        Candidate balanced = calibration.loosest(calibration.evaluate(rule));
        if (balanced.cost < uniform.cost) {
            best = std::move(balanced);
        }
    }

    Tuning tuning{.profile = Profile{fingerprint(model), best.rule, keep, model.input.width, model.input.height},
                  .tuned = best.outcomes,
                  .uniform_work_share = uniform.work_share()};
    for (const Layer& layer : network.layers()) {
        if (layer.has_threshold) {
            tuning.profile.rule.layer_thresholds.emplace(layer.name, best.rule.layer_threshold);
        }
    }
    // Another device may fuse less. With no threshold, its further layers leave the results as they are here.
    tuning.profile.rule.layer_threshold = 0;
    for (std::size_t clip = 0; clip < clips.size(); ++clip) {
        tuning.held_out.push_back(evaluator.run_held_out(best.rule, clip).outcome);
    }
    evaluator.finish();
    return tuning;
}

} // namespace convoy
