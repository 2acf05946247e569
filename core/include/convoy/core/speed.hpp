#pragma once

#include <convoy/core/device.hpp>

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

    /// What a backend's device also is, if the defaults do not fit it.
    class Source {
    public:
        virtual Speed speed(DType dtype, bool allow_tf32) const = 0;
        /// For an op whose kernel is far from the device's usual speed.
        virtual Speed speed_of(const Op& /*op*/, Descs /*inputs*/, const Speed& usual) const { return usual; }

    protected:
        ~Source() = default;
    };

    static Speed of(const Device& device, const Op& op, Descs inputs, DType dtype, bool allow_tf32) {
        const auto* source = dynamic_cast<const Source*>(&device);
        return source != nullptr ? source->speed_of(op, inputs, source->speed(dtype, allow_tf32)) : Speed();
    }
};

} // namespace convoy
