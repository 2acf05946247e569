#include <convoy/net/rule_choice.hpp>

#include <convoy/core/error.hpp>
#include <convoy/net/profile.hpp>

namespace convoy {

RuleChoice::Base RuleChoice::resolved_base() const {
    const bool by_hand = level || radius || layer_threshold || refresh_period || sweep_period;
    require(audits || (!keep && base != Base::automatic), "keep and 'auto' need audits");
    if (!base) {
        if (!profile.empty()) {
            return Base::profile;
        }
        if (keep) {
            return Base::automatic;
        }
        return by_hand ? Base::lossless : Base::off;
    }
    require(base == Base::profile || profile.empty(), "a profile contradicts 'off', 'lossless' and 'auto'");
    require(base != Base::profile || !profile.empty(), "the profile's path is empty");
    require(!keep || (base != Base::off && base != Base::lossless), "keep contradicts '",
            base == Base::off ? "off" : "lossless", "', which has no thresholds to move");
    require(base != Base::off || !by_hand, "level, radius, layer_threshold and the periods contradict 'off'");
    return *base;
}

RunnerOptions RuleChoice::runner_options(const Network& network) const {
    const Base chosen = resolved_base();
    if (chosen == Base::off) {
        return {};
    }
    RunnerOptions options{.keep = keep};
    ChangeRule rule = ChangeRule::lossless();
    if (chosen == Base::automatic) {
        options.keep = keep.value_or(default_keep(network.model()));
        rule = ChangeRule::cautious(network, *options.keep);
    } else if (chosen == Base::profile) {
        Profile loaded = load_profile(profile, network);
        rule = std::move(loaded.rule);
        options.keep = audits ? std::optional(keep.value_or(loaded.keep)) : std::nullopt;
    }
    rule.level = level.value_or(rule.level);
    rule.adaptive &= !level;
    rule.radius = radius.value_or(rule.radius);
    if (layer_threshold) {
        rule.layer_threshold = *layer_threshold;
        rule.layer_thresholds.clear();
        rule.taper = 1;
    }
    rule.refresh_period = refresh_period.value_or(rule.refresh_period);
    rule.sweep_period = sweep_period.value_or(rule.sweep_period);
    rule.back_off = back_off;
    options.rule = std::move(rule);
    return options;
}

} // namespace convoy
