// Single layers of the sampling ops, dense and with a square of a tenth of each image changed. Timed frames alternate
// between two images that differ in that square.

#include "bench.hpp"
#include "ops/table/deform_case.hpp"
#include "ops/table/involution_case.hpp"

#include <convoy/core/error.hpp>

#include <cmath>

namespace convoy::bench {
namespace {

struct Square {
    explicit Square(const Shape& image)
        : side(std::llround(static_cast<double>(image[2]) * std::sqrt(0.1))), first((image[2] - side) / 3) {}

    Tensor of(const Tensor& image) const { return image.slice(2, first, side).slice(3, first, side); }

    HostTensor mask(const Shape& image) const {
        const TensorDesc desc = mask_desc(image);
        HostTensor bits(desc.dtype, desc.shape);
        for (std::int64_t line = 0; line < image[0] * side; ++line) {
            auto* row = static_cast<std::uint32_t*>(bits.data()) +
                        (line / side * image[2] + first + line % side) * desc.shape[2];
            for (std::int64_t column = first; column < first + side; ++column) {
                row[column / 32] |= 1U << column % 32;
            }
        }
        return bits;
    }

    std::int64_t side, first;
};

void run_sparse(const Bench& bench, const std::string& name, const Case& layer, const Variant& variant) {
    Stream& stream = bench.stream();
    Device& device = bench.device();
    const std::vector<Input> before = resident_inputs(stream, layer, variant);
    std::vector<Input> after = before;
    after[0] = resident_inputs(stream, layer, variant)[0];
    const Tensor& image = std::get<Tensor>(before[0]);
    const Square square(image.shape());
    const Call change =
        prepare(Activate(ActivationKind::abs), {square.of(image)}, {square.of(std::get<Tensor>(after[0]))});
    stream.enqueue(change);

    const std::vector<Tensor> outputs = poisoned_outputs(stream, layer, variant);
    const std::vector<Tensor> expected = poisoned_outputs(stream, layer, variant);
    const Call reference = cases::prepare_reference(*layer.op, after, expected);
    const Call first = prepare(*layer.op, before, outputs, std::nullopt, variant.options());
    stream.enqueue(reference);
    stream.enqueue(first);

    const Changes changes{{{0, device.upload(square.mask(image.shape()))}},
                          device.empty(mask_desc(outputs[0].shape())),
                          device.upload(HostTensor(DType::float32, {image.shape()[0]}))};
    const std::vector<std::vector<Call>> frames = {{prepare(*layer.op, before, outputs, changes, variant.options())},
                                                   {prepare(*layer.op, after, outputs, changes, variant.options())}};
    Row row{name, kernels_of(frames[0]), bench.time(frames)};
    cases::Findings findings;
    compare_samples(stream, outputs[0], expected[0], tolerance_of(variant.precision), 64, findings);
    row.fault = findings.report();
    bench.report(row);
}

} // namespace

void sparse_layers(const Bench& bench) {
    const std::int64_t batch = bench.device().name() == "cpu" ? 1 : 16;
    const cases::InvolutionLayer involution{.image = {batch, 64, 128, 128}, .groups = 4, .kernel = 7};
    const std::vector<std::pair<const char*, Case>> layers = {
        {"deform", cases::deform_case({.conv = {{64}, 64, 128, 3, batch}, .offsets = cases::Offsets::normal})},
        {"aggregate", cases::aggregate_case(
                          {.groups = 4, .width = 32, .size = 128, .batch = batch, .offsets = cases::Offsets::normal})},
        {"involution", involution_case(involution)},
        {"fused", fused_involution_case(involution, 16)}};
    for (const Precision precision : bench.settings().precisions) {
        for (const auto& [op, layer] : layers) {
            const std::string name = text("sparse-op/", name_of(precision), '/', op);
            bench.run_cases(name + "/dense", {layer}, bench.variant(precision));
            if (bench.wants(name + "/10%", precision)) {
                run_sparse(bench, name + "/10%", layer, bench.variant(precision));
            }
        }
    }
}

} // namespace convoy::bench
