#include "ops/table/case.hpp"

namespace convoy::cases {

// A family is a file of cases, declared here and listed below.
std::vector<Case> conv_cases(), large_conv_cases();
std::vector<Case> spatial_cases(), large_spatial_cases();
std::vector<Case> pointwise_cases(), large_pointwise_cases();
std::vector<Case> reduce_cases(), large_reduce_cases();

const std::vector<Family>& families() {
    static const std::vector<Family> all = {
        {"conv", conv_cases, large_conv_cases},
        {"spatial", spatial_cases, large_spatial_cases},
        {"pointwise", pointwise_cases, large_pointwise_cases},
        {"reduce", reduce_cases, large_reduce_cases},
    };
    return all;
}

} // namespace convoy::cases
