#pragma once

namespace convoy {

/// A rough model of a device, for choosing between ways to run without timing them, so that results repeat. Only the
/// ratios matter. The defaults are a CPU's.
struct Speed {
    double flops_per_second = 100e9;
    double bytes_per_second = 20e9;
    double call_seconds = 0;        ///< What a dense call takes, however little it does.
    double sparse_call_seconds = 0; ///< The same for a sparse call.
    /// How many times longer arithmetic, and moving bytes, take for a pixel of a sparse call than of a dense one.
    double sparse_flops_slowdown = 1.35;
    double sparse_bytes_slowdown = 1.35;
};

} // namespace convoy
