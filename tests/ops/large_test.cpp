// Layers with several tiles for each block of a GPU. On whole numbers every kernel must give the very values of the
// device's own reference, which the table pins to the oracle.

#include "ops/harness/pixel_set.hpp"
#include "ops/harness/scoreboard.hpp"
#include "ops/table/conv_case.hpp"
#include "ops/table/resident.hpp"
#include "support/testing.hpp"

#include <convoy/core/error.hpp>

#include <cstring>

namespace convoy::cases {
namespace {

using testing::test_device;

constexpr unsigned seconds_for_each_check = 120;

Variant on_integers(Precision precision, Layout layout, Mode mode = Mode::fast) {
    return {precision, mode, false, Data::integers, layout, layout};
}

/// At these sizes the CPU's general kernels take minutes, so there the fastest exact kernel stands in.
std::string_view reference_kernel() { return test_device()->name() == "cpu" ? "" : "general"; }

std::vector<const Kernel*> kernels_for(const Case& tested, double most_general_flops) {
    std::vector<const Kernel*> kernels = selected_kernels(*test_device(), tested);
    const double flops = static_cast<double>(tested.op->flops(descs_of(Variant().place_inputs(tested))));
    const double limit = reference_kernel().empty() ? 1e8 : most_general_flops;
    std::erase_if(kernels, [&](const Kernel* kernel) { return kernel->name == "general" && flops > limit; });
    return is_selected(tested) ? kernels : std::vector<const Kernel*>();
}

void run_reference(Stream& stream, const Case& tested, const std::vector<Input>& inputs,
                   const std::vector<Tensor>& outputs) {
    const std::optional<Call> call = prepare_with(reference_kernel(), *tested.op, inputs, outputs, {Mode::exact});
    require(call.has_value(), "the general kernel declines ", tested.name);
    stream.enqueue(call.value_or(Call()));
    stream.synchronize();
}

/// Masks for the first input and the output, thresholds and a counter.
Changes changes_for(Device& device, const Case& tested, const Shape& output) {
    Changes changes{.output = device.empty(mask_desc(output)),
                    .threshold = device.empty(TensorDesc::contiguous(DType::float32, {output[0]})),
                    .recomputed = device.empty(TensorDesc::contiguous(DType::int64, {output[0]}))};
    if (!tested.finds_changes) {
        changes.inputs.push_back({0, device.empty(mask_desc(tested.inputs[0].shape))});
    }
    return changes;
}

void run_frame(Stream& stream, const Call& call, const Changes& changes, float threshold) {
    const Shape& batch = changes.threshold.shape();
    stream.write(changes.threshold, HostTensor(batch, std::vector(batch[0], threshold)));
    stream.fill_span(changes.output, poison_byte);
    stream.fill_span(changes.recomputed, 0);
    stream.enqueue(call);
    stream.synchronize();
}

class LargeLayer {
public:
    LargeLayer(Stream& stream, const Case& tested, const Variant& variant)
        : stream_(stream), case_(tested), options_(variant.options()),
          inputs_(resident_inputs(stream, tested, variant)), outputs_(poisoned_outputs(stream, tested, variant)) {}

    std::optional<Findings> check(const Kernel& kernel, bool sparse) {
        const std::optional<Changes> changes =
            sparse ? std::optional(changes_for(stream_.device(), case_, outputs_[0].shape())) : std::nullopt;
        const std::optional<Call> call = prepare_with(kernel.name, *case_.op, inputs_, outputs_, options_, changes);
        if (!call) {
            return std::nullopt;
        }
        if (expected_.empty()) {
            poison_outputs();
            run_reference(stream_, case_, inputs_, outputs_);
            for (const Tensor& output : outputs_) {
                expected_.push_back(span_of(stream_, output));
            }
        }
        poison_outputs();
        if (call->arguments.scratch) {
            stream_.fill_span(call->arguments.scratch, nan_byte);
        }
        if (changes) {
            for (const InputMask& input : changes->inputs) {
                stream_.fill_span(input.mask, 0);
            }
            run_frame(stream_, *call, *changes, refresh_threshold);
        } else {
            stream_.enqueue(*call);
        }
        Findings findings;
        for (std::size_t index = 0; index < outputs_.size(); ++index) {
            compare_spans(span_of(stream_, outputs_[index]), expected_[index], outputs_[index].desc(), findings);
        }
        for (const Pattern pattern : {Pattern::scattered, Pattern::nearly_all}) {
            if (changes && findings.empty()) {
                check_frame(*call, *changes, pattern, findings);
            }
        }
        return findings;
    }

private:
    void poison_outputs() {
        for (const Tensor& output : outputs_) {
            stream_.fill_span(output, poison_byte);
        }
    }

    /// Spoils some pixels of a right output. Exactly those that the masks reach must be mended and marked.
    void check_frame(const Call& call, const Changes& changes, Pattern pattern, Findings& findings) {
        findings.set_context(text("frame '", name_of(pattern), "': "));
        const Tensor& output = outputs_[0];
        Random random(case_.name);
        const PixelSet changed(case_.inputs[0].shape, pattern, random);
        const PixelSet spoiled = case_.finds_changes ? changed : PixelSet(output.shape(), Pattern::half, random);
        PixelSet dirty(output.shape());
        dirty.add_readers(changed, case_.reads, 0);
        for (const InputMask& input : changes.inputs) {
            stream_.write(input.mask, changed.mask());
        }

        const HostTensor settled = span_of(stream_, output);
        const HostTensor before = span_of(stream_, output);
        const HostTensor after = span_of(stream_, output);
        const std::int64_t size = size_of(output.dtype());
        const std::int64_t pitch = output.desc().pixel_stride() * size;
        PixelSet marked(output.shape());
        for (std::int64_t pixel = 0, pixels = element_count(dirty.shape()); pixel < pixels; ++pixel) {
            const auto spoil = [&](const HostTensor& span) {
                std::memset(static_cast<std::byte*>(span.data()) + pixel * pitch, poison_byte,
                            output.shape()[1] * size);
            };
            if (spoiled.has(pixel)) {
                spoil(before);
            }
            if (spoiled.has(pixel) && !dirty.has(pixel)) {
                spoil(after);
            }
            if (dirty.has(pixel) && (spoiled.has(pixel) || case_.finds_changes)) {
                marked.add(pixel);
            }
        }
        stream_.write_span(output, before.data());
        run_frame(stream_, call, changes, 0);
        compare_spans(span_of(stream_, output), after, output.desc(), findings);
        stream_.write_span(output, settled.data());

        findings.set_context(text("frame '", name_of(pattern), "', output mask: "));
        compare_spans(stream_.read(changes.output), marked.mask(), changes.output.desc(), findings);
        const HostTensor counts = stream_.read(changes.recomputed);
        for (std::int64_t image = 0; image < counts.elements(); ++image) {
            if (counts.get(image) != static_cast<double>(dirty.count(image))) {
                findings.note(
                    text("image ", image, " counts ", digits(counts.get(image)), ", not ", dirty.count(image)));
            }
        }
    }

    Stream& stream_;
    const Case& case_;
    PlanOptions options_;
    std::vector<Input> inputs_;
    std::vector<Tensor> outputs_;
    std::vector<HostTensor> expected_;
};

/// Checks the last image against a run on it alone, whose offsets are small. A sparse run changes only that image.
std::optional<Findings> check_last_image(Stream& stream, const Case& tested, const Kernel& kernel,
                                         const Variant& variant, const std::vector<Input>& inputs,
                                         const Tensor& output) {
    const std::int64_t last = output.shape()[0] - 1;
    const std::optional<Changes> changes =
        variant.sparse ? std::optional(changes_for(stream.device(), tested, output.shape())) : std::nullopt;
    const std::optional<Call> call =
        prepare_with(kernel.name, *tested.op, inputs, {output}, variant.options(), changes);
    if (!call) {
        return std::nullopt;
    }
    const Tensor found = output.slice(0, last, 1);
    stream.fill_span(found, poison_byte);
    if (changes) {
        stream.fill_span(changes->inputs[0].mask, 0);
        stream.fill_span(changes->inputs[0].mask.slice(0, last, 1), 0xff);
        run_frame(stream, *call, *changes, 0);
    } else {
        stream.enqueue(*call);
    }
    std::vector<Input> alone = inputs;
    alone[0] = std::get<Tensor>(inputs[0]).slice(0, last, 1);
    const Tensor expected = poisoned(stream, {found.desc()});
    run_reference(stream, tested, alone, {expected});
    Findings findings;
    compare_samples(stream, found, expected, 0, 256, findings);
    return findings;
}

TEST_CASE("large layers match the device's reference" * doctest::test_suite("large") * doctest::skip()) {
    using enum Precision;
    const auto stream = test_device()->create_stream();
    Scoreboard scoreboard(seconds_for_each_check);
    for (const Family& family : families()) {
        for (const Case& tested : family.large_cases != nullptr ? family.large_cases() : std::vector<Case>()) {
            const std::vector<const Kernel*> kernels = kernels_for(tested, 2e9);
            if (kernels.empty()) {
                continue;
            }
            for (Variant variant : {on_integers(f16, Layout::padded), on_integers(bf16, Layout::nhwc),
                                    on_integers(tf32, Layout::padded), on_integers(f16, Layout::nchw),
                                    on_integers(f32, Layout::padded), on_integers(f32, Layout::nhwc, Mode::exact)}) {
                LargeLayer layer(*stream, tested, variant);
                for (const bool sparse : {false, true}) {
                    variant.sparse = sparse;
                    for (const Kernel* kernel : kernels) {
                        if (!sparse || (tested.reads && variant.output_layout != Layout::nchw)) {
                            scoreboard.run(*kernel, tested, variant, [&] { return layer.check(*kernel, sparse); });
                        }
                    }
                }
            }
        }
    }
}

TEST_CASE("tensors past 2^31 elements" * doctest::test_suite("large") * doctest::skip()) {
    const auto stream = test_device()->create_stream();
    Scoreboard scoreboard(seconds_for_each_check);
    Variant variant = on_integers(Precision::f16, Layout::nhwc);
    // 9 GB in all. The width is a multiple of 32, so a mask can be filled by bytes.
    const ConvLayer full{.channels = {32}, .filters = 32, .size = {1025, 1024}, .batch = 66};
    ConvLayer pointwise = full;
    pointwise.kernel = 1;
    ConvLayer depthwise = full;
    depthwise.groups = 32;
    for (const Case& tested : {conv_case(full), conv_case(pointwise), conv_case(depthwise)}) {
        const std::vector<const Kernel*> kernels = kernels_for(tested, 1e11);
        if (kernels.empty()) {
            continue;
        }
        const std::vector<Input> inputs = resident_inputs(*stream, tested, variant);
        const Tensor output = poisoned_outputs(*stream, tested, variant)[0];
        for (const Kernel* kernel : kernels) {
            for (const bool sparse : {false, true}) {
                variant.sparse = sparse;
                scoreboard.run(*kernel, tested, variant,
                               [&] { return check_last_image(*stream, tested, *kernel, variant, inputs, output); });
            }
        }
    }
}

} // namespace
} // namespace convoy::cases
