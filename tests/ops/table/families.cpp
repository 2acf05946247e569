#include "ops/table/case.hpp"

namespace convoy::cases {

// A family is a file of cases, declared here and listed below.
std::vector<Case> conv_cases(), large_conv_cases(), huge_conv_cases();
std::vector<Case> conv_backward_cases(), large_conv_backward_cases();
std::vector<Case> upsampled_cases(), large_upsampled_cases();
std::vector<Case> separable_cases(), large_separable_cases(), huge_separable_cases();
std::vector<Case> deform_cases(), large_deform_cases();
std::vector<Case> deform_backward_cases(), large_deform_backward_cases();
std::vector<Case> aggregate_cases(), large_aggregate_cases();
std::vector<Case> aggregate_backward_cases(), large_aggregate_backward_cases();
std::vector<Case> spatial_cases(), large_spatial_cases(), huge_spatial_cases();
std::vector<Case> norm_cases(), large_norm_cases(), huge_norm_cases();
std::vector<Case> pointwise_cases(), large_pointwise_cases(), huge_pointwise_cases();
std::vector<Case> picture_cases(), large_picture_cases(), huge_picture_cases();
std::vector<Case> sample_cases();
std::vector<Case> reduce_cases(), large_reduce_cases(), huge_reduce_cases();
std::vector<Case> involution_cases(), large_involution_cases();
std::vector<Case> attention_cases();
std::vector<Case> threshold_cases();
std::vector<Case> cell_cases();

const std::vector<Family>& families() {
    static const std::vector<Family> all = {
        {"conv", conv_cases, large_conv_cases, huge_conv_cases},
        {"conv_backward", conv_backward_cases, large_conv_backward_cases},
        {"upsampled", upsampled_cases, large_upsampled_cases},
        {"separable", separable_cases, large_separable_cases, huge_separable_cases},
        {"deform", deform_cases, large_deform_cases},
        {"deform_backward", deform_backward_cases, large_deform_backward_cases},
        {"aggregate", aggregate_cases, large_aggregate_cases},
        {"aggregate_backward", aggregate_backward_cases, large_aggregate_backward_cases},
        {"spatial", spatial_cases, large_spatial_cases, huge_spatial_cases},
        {"norm", norm_cases, large_norm_cases, huge_norm_cases},
        {"pointwise", pointwise_cases, large_pointwise_cases, huge_pointwise_cases},
        {"attention", attention_cases},
        {"thresholds", threshold_cases},
        {"picture", picture_cases, large_picture_cases, huge_picture_cases},
        {"samples", sample_cases},
        {"cells", cell_cases},
        {"reduce", reduce_cases, large_reduce_cases, huge_reduce_cases},
        {"involution", involution_cases, large_involution_cases},
    };
    return all;
}

} // namespace convoy::cases
