#include <convoy/net/rule_choice.hpp>

#include <convoy/net/profile.hpp>

namespace convoy {

RunnerOptions RuleChoice::runner_options(const Network& network) const {
    if (base == Base::off) {
        return {};
    }
    RunnerOptions options{.keep = keep};
    ChangeRule rule = ChangeRule::lossless();
    if (base == Base::automatic) {
        options.keep = keep.value_or(default_keep(network.model()));
        rule = ChangeRule::cautious(network, *options.keep);
    } else if (base == Base::profile) {
        rule = load_profile(profile, network).rule;
    }
    rule.level = level.value_or(rule.level);
    rule.radius = radius.value_or(rule.radius);
    if (layer_threshold) {
        rule.layer_threshold = *layer_threshold;
        rule.layer_thresholds.clear();
    }
    rule.refresh_period = refresh_period.value_or(rule.refresh_period);
    rule.back_off = back_off;
    options.rule = std::move(rule);
    return options;
}

} // namespace convoy
