#pragma once

#include "cli/commands.hpp"

namespace convoy::cli {

/// What the flags of the change rule make of this network. It reads the profile, if they name one.
RunnerOptions runner_options(const Options& options, const Network& network);

/// Such as "9 audits found 38.6 dB (keeping 38 dB)".
std::string describe(const Audits& audits);

} // namespace convoy::cli
