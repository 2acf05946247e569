#pragma once

#include "reference/pictures/picture_conv_formula.hpp"
#include "reference/views/views.hpp"

namespace convoy::portable {

class PictureConvBuilder {
public:
    PictureConvBuilder(Device& device, const Problem& problem);

    /// Without the tensors.
    const PictureConvFormula& formula() const { return formula_; }
    PictureConvFormula bind(const Inputs& inputs) const;

private:
    PictureConvFormula formula_{};
    bool has_bias_;
};

} // namespace convoy::portable
