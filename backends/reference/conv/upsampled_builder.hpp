#pragma once

#include "reference/conv/upsampled_formula.hpp"
#include "reference/images/builders.hpp"

namespace convoy::portable {

// These two let one kernel serve `Conv2d` and `UpsampledConv2d`.

/// The `Conv2d` that it would be if its images were upsampled already.
Problem as_convolution(const Problem& problem);
/// For each image.
std::vector<Upsampling> upsampling_of(const Problem& problem);

class UpsampledConvBuilder {
public:
    UpsampledConvBuilder(Device& device, const Problem& problem)
        : conv_(device, as_convolution(problem)), factors_(upload_table(device, upsampling_of(problem))) {}

    UpsampledConvFormula bind(const Inputs& inputs) const { return {conv_.bind(inputs), factors_.data<Upsampling>()}; }

private:
    ConvBuilder conv_;
    Tensor factors_;
};

} // namespace convoy::portable
