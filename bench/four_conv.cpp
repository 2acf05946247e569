// Four 3x3 convolutions with ReLU on a 1080p frame, as a sparse network built by hand. Timed frames alternate between
// noise and the same noise plus one inside some squares, with every threshold at zero. Finding the change is timed too.

#include "bench.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/detect_changes.hpp>

#include <array>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>

namespace convoy::bench {
namespace {

constexpr std::array<std::int64_t, 5> channels = {7, 32, 32, 32, 14};
constexpr std::int64_t height = 1080, width = 1920, square = 60;

/// Numbered row by row. The lists are fixed so that figures stay comparable: they are what Python's
/// `random.Random(0).sample` draws.
std::vector<int> changed_squares(int percent) {
    if (percent == 100) {
        std::vector<int> all(height / square * (width / square));
        std::iota(all.begin(), all.end(), 0);
        return all;
    }
    if (percent == 30) {
        return {1,   8,   11,  13,  14,  16,  18,  19,  23,  31,  35,  37,  41,  42,  45,  46,  51,  59,  61,  63,
                64,  66,  74,  75,  76,  82,  87,  93,  94,  95,  96,  97,  99,  101, 103, 110, 111, 112, 120, 124,
                127, 133, 138, 140, 141, 142, 143, 145, 148, 150, 166, 170, 171, 182, 189, 190, 195, 200, 208, 209,
                214, 218, 223, 227, 230, 243, 244, 245, 247, 249, 252, 256, 265, 266, 267, 268, 273, 276, 288, 293,
                294, 296, 298, 300, 301, 308, 310, 313, 317, 322, 323, 324, 325, 327, 328, 333, 336, 338, 340, 341,
                347, 348, 349, 357, 358, 361, 362, 366, 367, 374, 387, 394, 400, 406, 408, 414, 415, 417, 418, 420,
                422, 424, 428, 430, 431, 432, 434, 436, 442, 444, 448, 453, 455, 458, 459, 460, 472, 480, 482, 483,
                487, 488, 492, 497, 501, 502, 504, 505, 507, 508, 509, 512, 515, 516, 520, 521, 523, 527, 528, 533,
                535, 540, 542, 545, 549, 553, 560, 564, 567, 568, 570, 573, 575};
    }
    std::vector<int> tenth = {394, 430, 41,  265, 523, 497, 414, 310, 488, 366, 223, 516, 142, 288, 143,
                              97,  256, 545, 150, 317, 101, 75,  338, 483, 573, 103, 362, 444, 323, 209,
                              565, 453, 533, 266, 63,  561, 14,  95,  408, 1,   505, 341, 249, 333, 64,
                              195, 227, 244, 145, 556, 458, 93,  82,  327, 520, 501, 111, 308};
    tenth.resize(std::lround(static_cast<double>(tenth.size()) * percent / 10));
    return tenth;
}

cases::Fill normal(double mean, double deviation) {
    return [=](cases::Random& random, bool /*whole*/) {
        const double radius = std::sqrt(-2 * std::log(1 - random.real(0, 1)));
        return mean + deviation * radius * std::cos(random.real(0, 2 * std::numbers::pi));
    };
}

HostTensor noise(DType dtype, std::int64_t count, double mean, double deviation, std::string_view seed) {
    cases::Random random(seed);
    return repeating_values(dtype, count, normal(mean, deviation), false, random);
}

class FourConv {
public:
    FourConv(const Bench& bench, Precision precision)
        : bench_(bench), stream_(bench.stream()), precision_(precision),
          threshold_(bench.device().zeros(TensorDesc::contiguous(DType::float32, {1}))) {
        for (const std::int64_t count : channels) {
            published_.push_back(image(count));
            dense_.push_back(image(count));
            masks_.push_back(bench.device().zeros(mask_desc(published_.back().shape())));
        }
        frames_ = {image(channels[0]), image(channels[0])};
        stream_.write_span(frames_[0], frame_values(0).data());
    }

    void run_dense(const std::string& name, const std::string& kernel) {
        set_second_frame(0);
        const std::vector<Call> calls = convolutions(dense_, frames_[1], options(), kernel);
        Row row{name, kernels_of(calls), bench_.time({calls})};
        for (std::size_t layer = 1; layer < channels.size(); ++layer) {
            row.flops += 2.0 * 9 * height * width * channels[layer - 1] * channels[layer];
            row.bytes += static_cast<double>(height * width * (channels[layer - 1] + channels[layer]) *
                                             size_of(dtype_of(precision_)));
        }
        run_once(cases::has_exact_mode(bench_.device()) ? convolutions(published_, frames_[1], {Mode::exact}, "")
                                                        : convolutions(published_, frames_[1], {}, "general"));
        row.fault = difference();
        bench_.report(row);
        for (std::size_t layer = 0; bench_.settings().layers && layer < calls.size(); ++layer) {
            bench_.report({text(name, "/conv", layer + 1), kernels_of({calls[layer]}), bench_.time({{calls[layer]}})});
        }
    }

    void run_sparse(const std::string& name, int percent, const std::string& kernel) {
        set_second_frame(percent);
        PlanOptions sparse = options();
        sparse.sparse = true;
        std::vector<std::vector<Call>> frames(2, convolutions(published_, published_[0], sparse, kernel));
        for (std::size_t frame = 0; frame < 2; ++frame) {
            frames[frame].insert(frames[frame].begin(), prepare(DetectChanges(), {frames_[frame]}, {published_[0]},
                                                                Changes{{}, masks_[0], threshold_}, sparse));
        }
        stream_.write(threshold_, HostTensor({1}, {refresh_threshold}));
        run_once(frames[0]);
        stream_.fill_span(threshold_, 0);

        Row row{name, kernels_of(frames[0]), bench_.time(frames)};
        run_once(convolutions(dense_, frames_[1], options(), ""));
        row.fault = difference();
        bench_.report(row);
        // A step alone would find nothing to publish, so each is timed as what it adds to those before it.
        double before = 0;
        for (std::ptrdiff_t steps = 1; bench_.settings().layers && steps <= std::ssize(frames[0]); ++steps) {
            const double until = bench_.time(
                {{frames[0].begin(), frames[0].begin() + steps}, {frames[1].begin(), frames[1].begin() + steps}});
            bench_.report({steps == 1 ? name + "/detect" : text(name, "/conv", steps - 1),
                           kernels_of({frames[0][steps - 1]}), until - before});
            before = until;
        }
    }

private:
    PlanOptions options() const { return bench_.variant(precision_).options(); }

    Tensor image(std::int64_t count) const {
        return cases::poisoned(stream_, {TensorDesc::channels_last(dtype_of(precision_), {1, count, height, width},
                                                                   bench_.device().pixel_alignment())});
    }

    HostTensor frame_values(double mean) const {
        return noise(dtype_of(precision_), height * width * frames_[0].desc().pixel_stride(), mean, 1, "frame");
    }

    void set_second_frame(int percent) {
        const HostTensor frame = frame_values(0);
        const HostTensor raised = frame_values(1);
        const std::int64_t pitch = frames_[0].desc().pixel_stride() * size_of(frame.dtype());
        for (const int index : changed_squares(percent)) {
            for (std::int64_t cell = 0; cell < square * square; ++cell) {
                // The grid is shifted off the tiles of any kernel, and wraps around the edges.
                const std::int64_t y = (index / (width / square) * square + 7 + cell / square) % height;
                const std::int64_t x = (index % (width / square) * square + 13 + cell % square) % width;
                const std::int64_t offset = (y * width + x) * pitch;
                std::memcpy(static_cast<char*>(frame.data()) + offset, static_cast<char*>(raised.data()) + offset,
                            pitch);
            }
        }
        stream_.write_span(frames_[1], frame.data());
    }

    /// A layer that the kernel declines takes the device's choice.
    std::vector<Call> convolutions(const std::vector<Tensor>& images, const Tensor& frame, const PlanOptions& plan,
                                   const std::string& kernel) const {
        const Conv2d op({.padding = 1, .activation = ActivationKind::relu}, {.bias = true});
        std::vector<Call> calls;
        for (std::size_t layer = 1; layer < channels.size(); ++layer) {
            const Shape weight{channels[layer], channels[layer - 1], 3, 3};
            const std::vector<Input> inputs = {
                layer == 1 ? frame : images[layer - 1],
                noise(DType::float32, element_count(weight), 0, 0.08, text("weight", layer)).reshaped(weight),
                noise(DType::float32, channels[layer], 0, 1, text("bias", layer))};
            std::optional<Changes> changes;
            if (plan.sparse) {
                changes = Changes{{{0, masks_[layer - 1]}}, masks_[layer], threshold_};
            }
            const auto call = cases::prepare_with(kernel, op, inputs, {images[layer]}, plan, changes);
            calls.push_back(call ? *call : prepare(op, inputs, {images[layer]}, changes, plan));
        }
        return calls;
    }

    void run_once(const std::vector<Call>& calls) const {
        for (const Call& call : calls) {
            stream_.enqueue(call);
        }
        stream_.synchronize();
    }

    std::string difference() const {
        cases::Findings findings;
        compare_samples(stream_, published_.back(), dense_.back(),
                        options().mode == Mode::exact ? 0 : tolerance_of(precision_), 256, findings);
        return findings.report();
    }

    const Bench& bench_;
    Stream& stream_;
    Precision precision_;
    Tensor threshold_;
    std::vector<Tensor> frames_, published_, dense_, masks_;
};

} // namespace

void four_conv(const Bench& bench) {
    constexpr int dense = -1;
    for (const Precision precision : bench.settings().precisions) {
        std::optional<FourConv> network;
        for (const int percent : {dense, 0, 2, 10, 30, 100}) {
            const std::string name =
                text("four-conv/", name_of(precision), '/', percent == dense ? "dense" : text(percent, '%'));
            if (!bench.wants(name, precision)) {
                continue;
            }
            FourConv& built = network ? *network : network.emplace(bench, precision);
            for (const std::string& kernel : bench.kernels_to_time(Conv2d::op_name, 1e11)) {
                percent == dense ? built.run_dense(name, kernel) : built.run_sparse(name, percent, kernel);
            }
        }
    }
}

} // namespace convoy::bench
