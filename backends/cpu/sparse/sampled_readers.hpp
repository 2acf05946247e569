#pragma once

#include "reference/deform/deform_builders.hpp"

namespace convoy::cpu {

/// Finds the output pixels of a deformable op that sample a changed pixel of its image.
class SampledReaders {
public:
    explicit SampledReaders(const Problem& problem);

    /// Adds those in the rows from `first` up to `end` to `dirty`, which starts at the first of them.
    void add(const portable::Inputs& inputs, const Tensor& changed, std::int32_t image, std::int32_t first,
             std::int32_t end, std::uint32_t* dirty) const;

private:
    portable::DeformLayout layout_;
    bool in_double_;
    std::vector<portable::Tap> taps_;
};

} // namespace convoy::cpu
