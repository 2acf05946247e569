#pragma once

#include <convoy/net/runner.hpp>

#include <optional>
#include <string>

namespace convoy {

/// A change rule as a user asks for it, before there is a network: `--delta` and the flags beside it.
struct RuleChoice {
    enum class Base { off, lossless, automatic, profile };

    /// With `off` every frame is computed in full. Unset, it follows from the other fields.
    std::optional<Base> base;
    /// The file, for `Base::profile`.
    std::string profile;
    /// What audits hold. `automatic` has `default_keep` without it, and a profile its own.
    std::optional<Keep> keep;
    /// Each one that is set replaces the base's. A `level` is then absolute, and `layer_threshold` holds for every
    /// layer.
    std::optional<float> level;
    std::optional<std::int64_t> radius;
    std::optional<float> layer_threshold;
    std::optional<std::int64_t> refresh_period;
    bool back_off = true;
    std::optional<std::int64_t> sweep_period;
    /// False runs a profile as it is, with nothing to check it.
    bool audits = true;

    /// `base`, or else the first that applies: `profile` with a file, `automatic` with `keep`, `lossless` with a
    /// setting to replace, and `off`. Throws `invalid_argument` when a field contradicts `base`.
    Base resolved_base() const;
    /// Sets `rule` and `keep`. It reads the profile, if there is one.
    RunnerOptions runner_options(const Network& network) const;
};

} // namespace convoy
