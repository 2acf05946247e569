#include "bench.hpp"

#include <convoy/core/error.hpp>

namespace convoy::bench {

// A workload is a file with one such function, declared here and listed below.
void four_conv(const Bench& bench);
void hardnet(const Bench& bench);
void rednet(const Bench& bench);
void typical_layers(const Bench& bench);
void attention(const Bench& bench);
void yolov4(const Bench& bench);
void deformable_convolution(const Bench& bench);
void deformable_aggregation(const Bench& bench);
void convolution_gradients(const Bench& bench);
void sparse_layers(const Bench& bench);

namespace {

void case_table(const Bench& bench) {
    for (const Precision precision : bench.settings().precisions) {
        const auto run = [&](const char* group, const std::vector<Case>& list) {
            for (const Case& timed : list) {
                Variant variant = bench.variant(precision);
                variant.data = timed.data[0];
                // Cases over a whole range test accuracy, and their values are no layer's.
                if (!timed.thorough) {
                    bench.run_cases(text(group, '/', name_of(precision), '/', timed.name), {timed}, variant);
                }
            }
        };
        for (const cases::Family& family : cases::families()) {
            run("table", family.cases());
            run("large", family.large_cases != nullptr ? family.large_cases() : std::vector<Case>());
        }
    }
}

} // namespace

void run_workloads(const Bench& bench) {
    for (const auto workload : {
             four_conv,
             hardnet,
             rednet,
             typical_layers,
             attention,
             yolov4,
             deformable_convolution,
             deformable_aggregation,
             convolution_gradients,
             sparse_layers,
             case_table,
         }) {
        workload(bench);
    }
}

} // namespace convoy::bench
