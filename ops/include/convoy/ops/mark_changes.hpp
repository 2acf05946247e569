#pragma once

#include <convoy/core/op.hpp>

namespace convoy::detail {

struct MarkChangesOptions {
    /// The value of a black pixel, as a mean over its channels, and the distance from there to white.
    float black = 0;
    float range = 1;
    /// As for `DetectChanges`.
    bool of_samples = false;
};

/// Marks the blocks of 4x4 pixels that changed by more than the scene's contrast and noise allow.
///
/// The inputs are a new frame, the published one, and float32 settings [N, fields]. The output is a change mask, for
/// `DetectChanges` to publish. The frame is rounded to the published one's type, and the arithmetic is float32.
///
/// A block is marked when the mean of its differences in any channel, or its largest single difference, passes a limit.
/// The limits follow from the image's level, and are the same throughout a *cell* of 32x32 pixels. They fall with the
/// brightness and the contrast, and rise with the noise. The cells from `first_cell` up to `end_cell`, counted row by
/// row, have limits of zero. docs/change-rule.md has the formula.
class MarkChanges final : public OpWith<MarkChangesOptions> {
public:
    static constexpr const char* op_name = "mark_changes";
    static constexpr const char* samples_op_name = "mark_sample_changes";
    static constexpr std::int64_t cell_side = 32;
    /// The columns of the settings. `level` is in 255ths of the range. At zero, only the cells named are compared.
    enum Field : std::uint8_t { level, first_cell, end_cell, fields };
    using OpWith::OpWith;

    static std::int64_t cell_count(const Shape& image);

    std::string_view name() const override { return options().of_samples ? samples_op_name : op_name; }
    std::vector<TensorDesc> outputs(Descs inputs) const override;
};

} // namespace convoy::detail
