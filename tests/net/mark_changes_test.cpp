// The marks are decisions, which no error bound covers. So these tests use scenes whose marks are plain to see, and
// hold every kernel to the CPU's general one on all others.

#include "frames.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/ops/detect_changes.hpp>
#include <convoy/ops/functions.hpp>
#include <convoy/ops/mark_changes.hpp>

#include <bit>

namespace convoy::testing {
namespace {

using detail::MarkChanges;

struct Form {
    DType frame = DType::float32, published = DType::float32;
    bool is_planar = false;
    std::int64_t alignment = 1;
};

struct Settings {
    float level = 10, first_cell = 0, end_cell = 0;
};

/// A bit for each pixel.
struct Marks {
    Shape shape;
    std::vector<std::uint32_t> words;

    bool at(std::int64_t row, std::int64_t column) const {
        return (words[row * shape[2] + column / 32] >> column % 32 & 1U) != 0;
    }
    std::int64_t count() const {
        std::int64_t total = 0;
        for (const std::uint32_t word : words) {
            total += std::popcount(word);
        }
        return total;
    }
};

Marks read_marks(Stream& stream, const Tensor& mask) {
    const HostTensor words = stream.read(mask);
    const auto* first = static_cast<const std::uint32_t*>(words.data());
    return {mask.shape(), {first, first + words.elements()}};
}

Marks marks_on(Device& device, const HostTensor& frame, const HostTensor& published, Settings settings, Form form = {},
               std::string_view kernel = {}) {
    const Shape& shape = frame.shape();
    std::vector<float> table;
    for (std::int64_t image = 0; image < shape[0]; ++image) {
        table.insert(table.end(), {image % 2 == 0 ? settings.level : 0, settings.first_cell, settings.end_cell});
    }
    // A kernel may read a pixel's padding, which a sanitizer wants to be set.
    const auto laid_out = [&](const HostTensor& values, const TensorDesc& desc) {
        const Tensor padded = device.zeros(TensorDesc::contiguous(DType::uint8, {desc.span_bytes() + 16}));
        const Call copy = prepare(Copy(), {device.upload(values)}, {Tensor(padded.buffer(), desc)});
        const auto stream = device.create_stream();
        stream->enqueue(copy);
        stream->synchronize();
        return copy.arguments.outputs[0];
    };
    Call call{
        .arguments = {
            .inputs = {laid_out(frame, form.is_planar ? TensorDesc::contiguous(form.frame, shape)
                                                      : TensorDesc::channels_last(form.frame, shape, form.alignment)),
                       laid_out(published, TensorDesc::channels_last(form.published, shape, form.alignment)),
                       device.upload(HostTensor({shape[0], MarkChanges::fields}, table))},
            .outputs = {device.empty(mask_desc(shape))}}};
    const std::vector<Tensor>& inputs = call.arguments.inputs;
    call.plan = device.plan(MarkChanges(), {inputs[0].desc(), inputs[1].desc(), inputs[2].desc()}, {mask_desc(shape)},
                            {}, kernel);
    call.arguments.scratch = device.empty(TensorDesc::contiguous(DType::uint8, {call.plan->scratch_bytes()}));
    const auto stream = device.create_stream();
    stream->fill_span(call.arguments.outputs[0], 0xff);
    stream->enqueue(call);
    return read_marks(*stream, call.arguments.outputs[0]);
}

Marks marks_of(const HostTensor& frame, const HostTensor& published, Settings settings = {}) {
    return marks_on(*test_device(), frame, published, settings);
}

const Shape street = {1, 3, 160, 192};

/// `change(value, row, column)` gives each new value. Both are in 255ths.
template <class Change> HostTensor changed(const HostTensor& frame, const Change& change) {
    const Shape& shape = frame.shape();
    HostTensor result(DType::float32, shape);
    for (std::int64_t index = 0; index < frame.elements(); ++index) {
        result.floats()[index] =
            float(change(frame.floats()[index] * 255, index / shape[3] % shape[2], index % shape[3])) / 255;
    }
    return result;
}

/// A grey texture from 30 to 230, times the light.
HostTensor backdrop(float light = 1, float haze = 0) {
    const HostTensor texture = random_tensor({1, 1, street[2], street[3]}, 1, 30, 230);
    return changed(filled(street, 0), [&](float, std::int64_t row, std::int64_t column) {
        return haze + light * texture.floats()[row * street[3] + column];
    });
}

/// 16x16 pixels from row 64 and column 128 on.
HostTensor with_figure(const HostTensor& frame, float step) {
    return changed(frame, [&](float value, std::int64_t row, std::int64_t column) {
        return value + (row / 16 == 4 && column / 16 == 8 ? step : 0);
    });
}

HostTensor with_noise(const HostTensor& frame, float amplitude, unsigned seed) {
    std::minstd_rand engine(seed);
    return changed(frame, [&](float value, std::int64_t, std::int64_t) {
        const auto draw = [&] { return float(engine() % 2001) / 1000 - 1; };
        return value + amplitude * (draw() + draw() + draw());
    });
}

bool marks_only_the_figure(const Marks& marks) {
    return marks.count() == 256 && marks.at(64, 128) && marks.at(79, 143);
}

TEST_CASE("a faint figure is marked in the dark, in fog and in shade, and not in daylight") {
    CHECK(marks_of(with_figure(backdrop(), 2), backdrop()).count() == 0);
    CHECK(marks_only_the_figure(marks_of(with_figure(backdrop(), 12), backdrop())));
    const HostTensor shade = changed(
        backdrop(), [](float value, std::int64_t, std::int64_t column) { return column < 96 ? value : value / 12; });
    for (const HostTensor& scene : {backdrop(0.08F), backdrop(0.1F, 140), shade}) {
        CHECK(marks_of(scene, scene).count() == 0);
        CHECK(marks_only_the_figure(marks_of(with_figure(scene, -2), scene)));
    }
}

TEST_CASE("in a flat part of a bright picture a faint figure is marked, and a change of exposure is not") {
    const HostTensor scene = changed(backdrop(), [](float value, std::int64_t, std::int64_t column) {
        return column < 64 ? 2 * value - 100 : 140 + value / 40;
    });
    CHECK(marks_only_the_figure(marks_of(with_figure(scene, -3), scene)));
    const auto brighter = [](float value, std::int64_t, std::int64_t column) {
        return value + (column < 64 ? 0.F : 3.F);
    };
    const Marks marks = marks_of(changed(scene, brighter), scene);
    CHECK_FALSE((marks.at(70, 130) || marks.at(10, 180)));
}

TEST_CASE("noise is not marked, and a figure in it is") {
    for (const auto& [light, noise, step] : {std::array{1.F, 6.F, 25.F}, {0.08F, 0.7F, 3.F}}) {
        const HostTensor published = with_noise(backdrop(light), noise, 1),
                         frame = with_noise(backdrop(light), noise, 2);
        CHECK(marks_of(frame, published).count() < street[2] * street[3] / 500);
        const Marks marks = marks_of(with_figure(frame, step), published);
        CHECK((marks.at(64, 128) && marks.at(79, 143)));
        // A level near zero gives up on noise, so that audits can get as near to lossless as they need.
        CHECK(marks_of(frame, published, {.level = 0.2F}).count() > street[2] * street[3] * 9 / 10);
    }
}

TEST_CASE("neither a change of exposure nor a letterbox's bars are taken for the scene's noise") {
    const HostTensor night = backdrop(0.08F);
    const auto brighter = [](float value, std::int64_t, std::int64_t) { return value + 2; };
    CHECK(marks_of(changed(night, brighter), night).count() == street[2] * street[3]);

    const auto boxed = [](const HostTensor& frame) {
        return changed(frame,
                       [](float value, std::int64_t row, std::int64_t) { return row / 32 % 4 == 0 ? 114 : value; });
    };
    CHECK(marks_of(boxed(with_noise(backdrop(), 6, 1)), boxed(with_noise(backdrop(), 6, 2))).count() <
          street[2] * street[3] / 500);
}

TEST_CASE("a change that leaves a block's mean as it was is marked, and so is a NaN that comes or goes") {
    const HostTensor published = backdrop();
    const Marks stripes =
        marks_of(changed(published,
                         [](float value, std::int64_t row, std::int64_t column) {
                             return value + (row == 5 && column / 2 == 4 ? (column == 8 ? 40.F : -40.F) : 0);
                         }),
                 published);
    CHECK((stripes.count() == 16 && stripes.at(4, 8)));
    for (const float special : {NAN, INFINITY}) {
        const HostTensor spoilt = with_patch(published, 20, 40, 1, special);
        CHECK(marks_of(spoilt, published).count() == 16);
        CHECK(marks_of(published, spoilt).count() == 16);
        CHECK(marks_of(spoilt, spoilt).count() == 0);
    }
}

TEST_CASE("swept cells are marked wherever they differ, with a level or without") {
    const HostTensor published = backdrop();
    const HostTensor frame = changed(published, [](float value, std::int64_t, std::int64_t) { return value + 0.01F; });
    for (const float level : {0.F, 10.F}) {
        const Marks marks = marks_of(frame, published, {level, 5, 7});
        CHECK((marks.count() == std::int64_t{2} * 32 * 32 && marks.at(0, 191) && marks.at(63, 0)));
        CHECK(marks_of(published, published, {level, 5, 7}).count() == 0);
    }
}

TEST_CASE("given marks are published with what passes the threshold, or alone when that is infinite") {
    Device& device = *test_device();
    const Shape shape = {1, 3, 9, 150};
    HostTensor words(DType::uint32, mask_desc(shape).shape);
    std::fill_n(static_cast<std::uint32_t*>(words.data()), words.elements(), 0);
    static_cast<std::uint32_t*>(words.data())[7 * 5 + 4] = 1U << 3;
    static_cast<std::uint32_t*>(words.data())[0] = 1U << 30; // 2 as a float, which would show if it were taken for one.
    const HostTensor frame = with_patch(with_patch(filled(shape, 0.1F), 1, 1, 1, 1), 3, 70, 1, NAN);
    for (const auto& [threshold, count] : {std::pair(0.5F, 33), {INFINITY, 15}, {refresh_threshold, 9 * 150}}) {
        const Tensor published = device.upload(filled(shape, 0)), mask = device.empty(mask_desc(shape));
        const auto stream = device.create_stream();
        const Call call =
            prepare(DetectChanges({.radius = 1}), {device.upload(frame), device.upload(words)}, {published},
                    Changes{.output = mask, .threshold = device.upload(HostTensor({1}, {threshold}))});
        stream->enqueue(call);
        const Marks marks = read_marks(*stream, mask);
        CHECK((marks.count() == count && marks.at(8, 132)));
        const HostTensor values = stream->read(published);
        for (std::int64_t pixel = 0; pixel < shape[2] * shape[3]; ++pixel) {
            const double expected = marks.at(pixel / shape[3], pixel % shape[3]) ? frame.get(pixel) : 0;
            REQUIRE((values.get(pixel) == expected || (std::isnan(expected) && std::isnan(values.get(pixel)))));
        }
    }
    CHECK_ERROR(evaluate(DetectChanges(), {device.upload(frame), device.upload(words)}), "a dense run takes no marks");
}

/// The marks, the mask, the counts and the published samples after the input's test, as bytes.
std::vector<std::vector<std::byte>> test_samples(Device& device, const Shape& shape, std::int64_t radius) {
    const TensorDesc desc = TensorDesc::channels_last(DType::uint8, shape);
    std::vector<std::uint8_t> before(desc.elements()), after(desc.elements());
    std::minstd_rand engine(1);
    for (std::size_t at = 0; at < before.size(); ++at) {
        before[at] = std::uint8_t(engine() % 200);
        after[at] = std::uint8_t(before[at] + engine() % 3 + (engine() % (300 + 40 * radius * radius) == 0 ? 50 : 0));
    }
    const Tensor frame = device.empty(desc), published = device.empty(desc), marks = device.empty(mask_desc(shape));
    const Changes changes{.output = device.empty(mask_desc(shape)),
                          .threshold = device.upload(HostTensor({3}, {INFINITY, 20, INFINITY})),
                          .recomputed = device.zeros(TensorDesc::contiguous(DType::int64, {3}))};
    const Tensor settings = device.upload(HostTensor({3, MarkChanges::fields}, {10, 0, 0, 0, 1, 2, 10, 2, 3}));
    const Call calls[] = {
        prepare(MarkChanges({.range = 255, .of_samples = true}), {frame, published, settings}, {marks}),
        prepare(DetectChanges({.radius = radius, .of_samples = true}), {frame, marks}, {published}, changes)};
    const auto stream = device.create_stream();
    stream->write_span(published, before.data());
    stream->write_span(frame, after.data());
    for (const Call& call : calls) {
        stream->enqueue(call);
    }
    std::vector<std::vector<std::byte>> results;
    for (const Tensor& result : {marks, changes.output, changes.recomputed, published}) {
        stream->read_span(result, results.emplace_back(result.desc().span_bytes()).data());
    }
    stream->synchronize();
    return results;
}

constexpr Needs needs_samples{"a GPU", [] { return test_device()->name() != "cpu"; }};

} // namespace

TEST_SUITE("quick") {
    TEST_CASE("samples are marked and published as on the CPU, whatever the rows' alignment" * needs_samples) {
        for (const Shape& shape :
             {Shape{3, 3, 131, 304}, {3, 3, 70, 132}, {3, 3, 98, 129}, {3, 1, 101, 176}, {3, 1, 5, 7}}) {
            for (const std::int64_t radius : {0, 3, 32, 45}) {
                INFO(to_string(shape), ", radius ", radius);
                CHECK(
                    (test_samples(*test_device(), shape, radius) == test_samples(*open_device("cpu"), shape, radius)));
            }
        }
    }

    TEST_CASE("every kernel marks as the CPU's general one does, in any size, type and layout") {
        using enum DType;
        const std::shared_ptr<Device> cpu = open_device("cpu");
        unsigned seed = 0;
        for (const Shape& shape :
             {Shape{3, 3, 131, 170}, {1, 1, 97, 129}, {2, 7, 33, 5}, {1, 9, 6, 300}, {1, 3, 1, 1}}) {
            for (const Form& form : {Form{},
                                     {float32, float32, true, 16},
                                     {float32, float16, false, 16},
                                     {float16, float16, false, 16},
                                     {float16, float16, true, 16},
                                     {bfloat16, bfloat16, false, 16},
                                     {float16, bfloat16}}) {
                ++seed;
                const HostTensor published = random_tensor(shape, seed, 0, seed % 2 == 0 ? 1 : 0.1F);
                // The change grows from left to right, so that it crosses every limit.
                HostTensor frame = changed(with_noise(published, 1, seed), [&](float value, auto, std::int64_t column) {
                    return value + 12 * float(column) / float(shape[3]);
                });
                frame = with_patch(frame, shape[2] / 2, shape[3] / 3, 2, seed % 3 == 0 ? NAN : -INFINITY);
                const Settings settings{10, 1, 3};
                const Marks expected = marks_on(*cpu, frame, published, settings, form, "general");
                const Marks found = marks_on(*test_device(), frame, published, settings, form);
                INFO(to_string(shape), ", form ", seed);
                // Vulkan's division and square root are coarser, which may tip a block at its limit.
                std::int64_t apart = 0;
                for (std::size_t word = 0; word < expected.words.size(); ++word) {
                    apart += std::popcount(expected.words[word] ^ found.words[word]);
                }
                CHECK(apart <= (test_device()->name().starts_with("vulkan") ? 16 : 0));
            }
        }
    }
}

} // namespace convoy::testing
