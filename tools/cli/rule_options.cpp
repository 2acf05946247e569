#include "cli/rule_options.hpp"

#include "cli/console.hpp"

#include <convoy/core/error.hpp>
#include <convoy/net/profile.hpp>

namespace convoy::cli {

RunnerOptions runner_options(const Options& options, const Network& network) {
    const RuleFlags& flags = options.rule;
    if (flags.delta == Delta::off) {
        return {};
    }
    RunnerOptions result{.keep = flags.keep};
    ChangeRule rule = ChangeRule::lossless();
    if (flags.delta == Delta::automatic) {
        result.keep = flags.keep.value_or(default_keep(network.model()));
        rule = ChangeRule::cautious(network, *result.keep);
    } else if (flags.delta == Delta::profile) {
        rule = load_profile(flags.profile, network).rule;
    }
    rule.level = flags.level.value_or(rule.level);
    rule.radius = flags.radius.value_or(rule.radius);
    if (flags.layer_threshold) {
        rule.layer_threshold = *flags.layer_threshold;
        rule.layer_thresholds.clear();
    }
    rule.refresh_period = flags.refresh_period.value_or(rule.refresh_period);
    rule.backs_off = flags.backs_off;
    result.changes = std::move(rule);
    return result;
}

std::string describe(const Audits& audits) {
    if (audits.agreement.frames == 0) {
        return text("no audit was due (keeping ", to_string(audits.keep), ")");
    }
    return text(counted(audits.agreement.frames, "audit"), " found ", to_string(audits.agreement), " (keeping ",
                to_string(audits.keep), ")");
}

} // namespace convoy::cli
