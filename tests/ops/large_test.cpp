// Layers with several tiles for each block of a GPU. On whole numbers every kernel must give the very values of the
// device's own reference, which the table pins to the oracle.

#include "ops/harness/pixel_set.hpp"
#include "ops/harness/scoreboard.hpp"
#include "ops/table/conv_case.hpp"
#include "ops/table/drawn_cases.hpp"
#include "ops/table/resident.hpp"
#include "support/testing.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/update_thresholds.hpp>

#include <cstring>

namespace convoy::cases {
namespace {

using detail::UpdateThresholds;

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
    const Mode mode = has_exact_mode(stream.device()) ? Mode::exact : Mode::fast;
    const std::optional<Call> call = prepare_with(reference_kernel(), *tested.op, inputs, outputs, {mode});
    require(call.has_value(), "the general kernel declines ", tested.name);
    stream.enqueue(call.value_or(Call()));
    stream.synchronize();
}

/// The first input whose readers follow from the shapes.
std::size_t masked_input(const Case& tested) { return tested.samples ? 1 : 0; }

/// Masks for that input and the output, thresholds and a counter.
Changes changes_for(Device& device, const Case& tested, const Shape& output) {
    Changes changes{.output = device.empty(mask_desc(output)),
                    .threshold = device.empty(TensorDesc::contiguous(DType::float32, {output[0]})),
                    .recomputed = device.empty(TensorDesc::contiguous(DType::int64, {output[0]}))};
    if (!tested.finds_changes) {
        changes.inputs.push_back(
            {masked_input(tested), device.empty(mask_desc(tested.inputs[masked_input(tested)].shape))});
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

/// Some pixels of a right output are spoiled. Exactly those of them that the mask reaches must be mended and marked.
struct Frame {
    Frame(const Case& tested, const Shape& output, Pattern drawn) : pattern(drawn), spoiled(output), dirty(output) {
        Random random(tested.name);
        const PixelSet changed(tested.inputs[masked_input(tested)].shape, pattern, random);
        spoiled = tested.finds_changes ? changed : PixelSet(output, Pattern::half, random);
        dirty.add_readers(changed, tested.reads, masked_input(tested));
        PixelSet marked(output);
        for (std::int64_t pixel = 0, pixels = element_count(dirty.shape()); pixel < pixels; ++pixel) {
            if (dirty.has(pixel) && (spoiled.has(pixel) || tested.finds_changes)) {
                marked.add(pixel);
            }
        }
        input_mask = changed.mask();
        output_mask = marked.mask();
    }

    Pattern pattern;
    PixelSet spoiled, dirty;
    HostTensor input_mask, output_mask;
};

class LargeLayer {
public:
    LargeLayer(Stream& stream, const Case& tested, const Variant& variant)
        : stream_(stream), case_(tested), options_(variant.options()),
          inputs_(resident_inputs(stream, tested, variant)), outputs_(poisoned_outputs(stream, tested, variant)) {}

    /// Dense when there are no frames. Otherwise a refresh, and then the frames.
    std::optional<Findings> check(const Kernel& kernel, std::span<const Frame> frames) {
        const std::optional<Changes> changes =
            frames.empty() ? std::nullopt : std::optional(changes_for(stream_.device(), case_, outputs_[0].shape()));
        const std::optional<Call> call = prepare_with(kernel.name, *case_.op, inputs_, outputs_, options_, changes);
        if (!call) {
            return std::nullopt;
        }
        if (expected_.empty()) {
            run_reference(stream_, case_, inputs_, outputs_);
            for (const Tensor& output : outputs_) {
                expected_.push_back(span_of(stream_, output));
                found_.emplace_back(output.dtype(), expected_.back().shape());
            }
        }
        for (const Tensor& output : outputs_) {
            stream_.fill_span(output, poison_byte);
        }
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
            stream_.read_span(outputs_[index], found_[index].data());
            compare_spans(found_[index], expected_[index], outputs_[index].desc(), findings);
        }
        if (changes && findings.empty()) {
            // The kernel's own bits, since fast mode may give a zero of the other sign.
            copy_span(found_[0], settled_);
            for (const Frame& frame : frames) {
                check_frame(*call, *changes, frame, findings);
            }
        }
        return findings;
    }

private:
    /// Reuses the target's memory: fresh pages would take most of this suite's time.
    static void copy_span(const HostTensor& source, HostTensor& target) {
        target = target ? target : HostTensor(source.dtype(), source.shape());
        std::memcpy(target.data(), source.data(), source.desc().span_bytes());
    }

    const HostTensor& spoiled(const Frame& frame, bool also_dirty) {
        copy_span(settled_, spoiled_);
        const Tensor& output = outputs_[0];
        const std::int64_t pitch = output.desc().pixel_stride() * size_of(output.dtype());
        const std::int64_t bytes = output.shape()[1] * size_of(output.dtype());
        for (std::int64_t pixel = 0, pixels = element_count(frame.dirty.shape()); pixel < pixels; ++pixel) {
            if (frame.spoiled.has(pixel) && (also_dirty || !frame.dirty.has(pixel))) {
                std::memset(static_cast<std::byte*>(spoiled_.data()) + pixel * pitch, poison_byte, bytes);
            }
        }
        return spoiled_;
    }

    void check_frame(const Call& call, const Changes& changes, const Frame& frame, Findings& findings) {
        const Tensor& output = outputs_[0];
        for (const InputMask& input : changes.inputs) {
            stream_.write(input.mask, frame.input_mask);
        }
        stream_.write_span(output, spoiled(frame, true).data());
        run_frame(stream_, call, changes, 0);

        findings.set_context(text("frame '", name_of(frame.pattern), "': "));
        stream_.read_span(output, found_[0].data());
        compare_spans(found_[0], spoiled(frame, false), output.desc(), findings);
        const HostTensor counts = stream_.read(changes.recomputed);
        for (std::int64_t image = 0; image < counts.elements(); ++image) {
            if (const std::int64_t dirty = frame.dirty.count(image); counts.get(image) != static_cast<double>(dirty)) {
                findings.note(text("image ", image, " counts ", digits(counts.get(image)), " pixels, not ", dirty));
            }
        }
        findings.set_context(text("frame '", name_of(frame.pattern), "', output mask: "));
        compare_spans(stream_.read(changes.output), frame.output_mask, changes.output.desc(), findings);
    }

    Stream& stream_;
    const Case& case_;
    PlanOptions options_;
    std::vector<Input> inputs_;
    std::vector<Tensor> outputs_;
    std::vector<HostTensor> expected_, found_;
    HostTensor settled_, spoiled_;
};

void check_large_case(Stream& stream, const Case& tested, Scoreboard& scoreboard) {
    const std::vector<const Kernel*> kernels = kernels_for(tested, 2e9);
    if (kernels.empty()) {
        return;
    }
    std::vector<Frame> frames;
    if (tested.reads) {
        const Shape output = Variant().place_outputs(tested)[0].desc.shape;
        frames = {Frame(tested, output, Pattern::scattered), Frame(tested, output, Pattern::nearly_all)};
    }
    using enum Precision;
    // Each variant with its number of sparse frames, which need channels last.
    for (const auto& [variant, frame_count] : {std::pair{on_integers(f16, Layout::padded), 2},
                                               {on_integers(bf16, Layout::nhwc), 1},
                                               {on_integers(f16, Layout::nchw), 0},
                                               {on_integers(tf32, Layout::padded), 1},
                                               {on_integers(f32, Layout::nhwc, Mode::exact), 1}}) {
        Variant sparse = variant;
        sparse.sparse = true;
        const auto own_frames = std::span(frames).first(frames.empty() ? 0 : frame_count);
        LargeLayer layer(stream, tested, variant);
        for (const Kernel* kernel : kernels) {
            scoreboard.run(*kernel, tested, variant, [&] { return layer.check(*kernel, {}); });
            if (!own_frames.empty()) {
                scoreboard.run(*kernel, tested, sparse, [&] { return layer.check(*kernel, own_frames); });
            }
        }
    }
}

/// Checks the last image against a run on it alone, whose offsets are small. A sparse run changes only that image.
std::optional<Findings> check_last_image(Stream& stream, const Case& tested, const Kernel& kernel,
                                         const Variant& variant, const std::vector<Input>& inputs,
                                         const std::vector<Tensor>& outputs) {
    const Tensor& output = outputs[0];
    const std::int64_t last = output.shape()[0] - 1;
    const std::optional<Changes> changes =
        variant.sparse ? std::optional(changes_for(stream.device(), tested, output.shape())) : std::nullopt;
    const std::optional<Call> call = prepare_with(kernel.name, *tested.op, inputs, outputs, variant.options(), changes);
    if (!call) {
        return std::nullopt;
    }
    stream.fill_span(output.slice(0, last, 1), poison_byte);
    if (changes) {
        for (const InputMask& input : changes->inputs) {
            stream.fill_span(input.mask, 0);
            stream.fill_span(input.mask.slice(0, last, 1), 0xff);
        }
        run_frame(stream, *call, *changes, 0);
    } else {
        stream.enqueue(*call);
    }
    std::vector<Input> alone = inputs;
    for (Input& input : alone) {
        if (auto* tensor = std::get_if<Tensor>(&input)) {
            *tensor = tensor->slice(0, last, 1);
        }
    }
    std::vector<Tensor> expected;
    expected.reserve(outputs.size());
    for (const Tensor& whole : outputs) {
        expected.push_back(poisoned(stream, {whole.slice(0, last, 1).desc()}));
    }
    if (tested.always_rounds) {
        stream.enqueue(prepare_with(kernel.name, *tested.op, alone, expected, variant.options()).value_or(Call()));
    } else {
        run_reference(stream, tested, alone, expected);
    }
    Findings findings;
    for (std::size_t index = 0; index < outputs.size(); ++index) {
        compare_samples(stream, outputs[index].slice(0, last, 1), expected[index], 0, 256, findings);
    }
    return findings;
}

/// It takes 9 GB.
void check_huge_case(Stream& stream, const Case& tested, Scoreboard& scoreboard) {
    const std::vector<const Kernel*> kernels = kernels_for(tested, 1e11);
    if (kernels.empty()) {
        return;
    }
    Variant variant = on_integers(Precision::f16, Layout::nhwc);
    const std::vector<Input> inputs = resident_inputs(stream, tested, variant);
    const std::vector<Tensor> outputs = poisoned_outputs(stream, tested, variant);
    for (const Kernel* kernel : kernels) {
        for (const bool sparse : {false, true}) {
            variant.sparse = sparse;
            if (!sparse || tested.reads) {
                scoreboard.run(*kernel, tested, variant,
                               [&] { return check_last_image(stream, tested, *kernel, variant, inputs, outputs); });
            }
        }
    }
}

TEST_CASE("large layers match the device's reference" * doctest::test_suite("large") * doctest::skip()) {
    const auto stream = test_device()->create_stream();
    Scoreboard scoreboard(seconds_for_each_check);
    for (const Family& family : families()) {
        for (const Case& tested : family.large_cases != nullptr ? family.large_cases() : std::vector<Case>()) {
            check_large_case(*stream, tested, scoreboard);
        }
    }
}

TEST_CASE("large drawn layers match the device's reference" * doctest::test_suite("drawn") * doctest::skip()) {
    const auto stream = test_device()->create_stream();
    Scoreboard scoreboard(seconds_for_each_check);
    for_each_drawn_case(DrawnSize::large, 3,
                        [&](const Case& tested) { check_large_case(*stream, tested, scoreboard); });
}

TEST_CASE("tensors past 2^31 elements" * doctest::test_suite("large") * doctest::skip()) {
    const auto stream = test_device()->create_stream();
    Scoreboard scoreboard(seconds_for_each_check);
    for (const Family& family : families()) {
        for (const Case& tested : family.huge_cases != nullptr ? family.huge_cases() : std::vector<Case>()) {
            check_huge_case(*stream, tested, scoreboard);
        }
    }
}

TEST_CASE("thresholds of images past 2^31 elements" * doctest::test_suite("large") * doctest::skip()) {
    constexpr std::int64_t count = 33;
    Device& device = *test_device();
    const auto stream = device.create_stream();
    const Tensor images = device.empty(TensorDesc::channels_last(DType::float16, {count, 64, 1025, 1024}));
    stream->fill_span(images, 0);
    stream->fill_span(images.slice(0, count - 1, 1), 0x3c);
    const auto filled = [&](const Shape& shape, float value) {
        return device.upload(HostTensor(shape, std::vector(element_count(shape), value)));
    };
    const Shape rows{UpdateThresholds::fields, count};
    const Tensor output = filled(rows, 0);
    stream->enqueue(prepare(UpdateThresholds(),
                            {filled({1}, UpdateThresholds::run), filled({count}, 1), filled(rows, 0), images},
                            {output}));
    const HostTensor thresholds = stream->read(output);
    CHECK(thresholds.get(count - 2) == 0);
    CHECK(thresholds.get(count - 1) == 1 + 0x3c / 1024.0);
}

} // namespace
} // namespace convoy::cases
