#pragma once

#include <convoy/core/op.hpp>

namespace convoy {

struct DetectChangesOptions {
    std::int64_t radius = 0;
    /// Both frames are uint8, with one or three channels. This has kernels of its own, under another name.
    bool of_samples = false;
};

/// Where change masks begin. The input is a new frame, and the output is the published one, in any layout and floating
/// type.
///
/// A sparse run takes no input mask. It finds the pixels that, once converted, differ from the published frame by more
/// than the threshold, grows them to squares of `radius` on each side, and publishes, marks and counts those. A dense
/// run copies.
///
/// An optional second input, of the form of a mask, holds pixels that count as differing whatever their values. With
/// it, an infinite threshold skips the comparison.
class DetectChanges final : public OpWith<DetectChangesOptions> {
public:
    static constexpr const char* op_name = "detect_changes";
    static constexpr const char* samples_op_name = "detect_sample_changes";
    using OpWith::OpWith;

    /// From the pixels that differ to those that are published.
    Reach growth(Descs inputs) const;

    std::string_view name() const override { return options().of_samples ? samples_op_name : op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
    void check_options(Descs inputs, const PlanOptions& plan) const override;
    bool converts() const override { return !options().of_samples; }
    bool runs_sparse(Descs /*inputs*/) const override { return true; }
    OpTraits traits() const override { return {.scans_input = true}; }
    bool batches(Descs /*inputs*/, const std::vector<bool>& /*is_shared*/) const override { return true; }
};

} // namespace convoy
