#include "cpu/gemm/transposed_filters.hpp"
#include "cpu/gemm/weight_gradient.hpp"
#include "cpu/offers.hpp"
#include "cpu/ops/deform/sampler.hpp"

namespace convoy::cpu {
namespace {

using namespace portable;

bool wants_sample_gradients(const DeformLayout& layout, const BackwardLayout& backward) {
    return backward.wants(layout.image_index) || backward.wants(layout.offset_index) ||
           backward.wants(layout.mask_index);
}

/// Each thread takes a band of output pixels, a batch in each round, and owns the matching lines of the image's
/// gradient. After a round every thread adds to its own lines what all the batches contribute, so no atomics are needed
/// and a run repeats.
class DeformBackwardPlan final : public GradientPlan, private WeightGradient::Patches {
public:
    DeformBackwardPlan(Device& device, const Problem& problem)
        : GradientPlan(device, problem), layout_(problem), sampler_(layout_),
          transposed_(layout_.group_inputs, layout_.group_filters),
          weights_(problem, 1, layout_.weight_index, layout_.bias_index, layout_.groups, thread_budget()),
          passes_back_(wants_sample_gradients(layout_, backward())) {
        for (const std::size_t input :
             {layout_.image_index, layout_.offset_index, layout_.mask_index.value_or(layout_.offset_index)}) {
            read_as_floats(problem, input);
            write_as_floats(problem, input);
        }
        const std::int32_t channels = layout_.input.channels;
        for (std::int32_t tap = 0; passes_back_ && layout_.weight_index && tap < layout_.samples.taps; ++tap) {
            passes_.push_back(&transposed_.add_pass({layout_.samples.tap_at(tap)}, 0, channels, tap * channels));
        }
        for (const WeightGradient::Piece& piece : weights_.pieces()) {
            piece_sites_.push_back(sampler_.sites_of(piece.tap, piece.first_channel, piece.channels, 0));
        }
        packed_offset_ = reserve_scratch(transposed_.packed_bytes());
        weights_.place_in_scratch(reserve_scratch(weights_.scratch_bytes()));

        // Rounds are as long as the second-level cache allows, since the threads meet after each.
        constexpr std::int64_t batch_bytes = 128 << 10;
        const std::int64_t column_bytes = passes_.empty() ? 0 : sampler_.column_stride() * size_of(DType::float32);
        const std::int64_t pixel_bytes =
            column_bytes + std::ssize(sampler_.sites()) * std::int64_t{sizeof(simd::Contribution)};
        batch_pixels_ = std::clamp<std::int64_t>(batch_bytes / pixel_bytes / least_batch, 1, 16) * least_batch;
        contributions_offset_ = header_bytes + batch_pixels_ * column_bytes;
        const std::int64_t piece_bytes = simd::product_pixels * piece_stride * size_of(DType::float32);
        reserve_thread_scratch(
            std::max(header_bytes + batch_pixels_ * pixel_bytes, piece_sites_.empty() ? 0 : piece_bytes));
    }

private:
    static constexpr std::int64_t least_batch = 4 * simd::tile_pixels;
    static constexpr std::int64_t piece_stride = WeightGradient::most_piece_channels + simd::cache_line_floats;
    static constexpr std::int64_t header_bytes = 64;

    /// Starts a thread's scratch, and says what its batch contributes. The columns and the contributions follow.
    struct Header {
        std::int64_t contributions;
        std::int64_t first_line, last_line;
    };

    Sampler::Sources sources(const Arguments& arguments) const {
        return {floats_of(layout_.image_index, arguments), floats_of(layout_.offset_index, arguments),
                floats_of(layout_.mask_index, arguments)};
    }

    void prepare(const Arguments& arguments, const Worker& worker) const override {
        transposed_.pack(layout_.filters({*this, arguments}), scratch_at<float>(arguments, packed_offset_), worker);
    }

    void compute(const Steps& steps) const override {
        if (passes_back_) {
            pass_back(steps);
        }
        weights_.run(steps, *this);
    }

    Worker::Share own_lines(const Job& job) const {
        return job.worker.share_of(std::int64_t{layout_.input.images} * layout_.input.height);
    }

    void pass_back(const Steps& steps) const {
        const FloatImage gradient = gradient_of(layout_.image_index, steps.arguments());
        const std::int64_t pixels = layout_.output.pixels();
        if (gradient.data == nullptr) {
            steps.share_out(divide_up(pixels, batch_pixels_), [&](std::int64_t batch, const Job& job) {
                pass_batch_back(job, batch * batch_pixels_, std::min((batch + 1) * batch_pixels_, pixels), false);
            });
            return;
        }
        steps.run([&](const Job& job) { clear(gradient, own_lines(job)); });
        for (std::int64_t done = 0; done < divide_up<std::int64_t>(pixels, steps.workers()); done += batch_pixels_) {
            steps.run([&](const Job& job) {
                const Worker::Share band = job.worker.share_of(pixels);
                const std::int64_t first = std::min(band.first + done, band.end);
                pass_batch_back(job, first, std::min(first + batch_pixels_, band.end), true);
            });
            steps.run([&](const Job& job) { scatter(job, gradient, own_lines(job)); });
        }
    }

    void clear(const FloatImage& gradient, Worker::Share lines) const {
        const ImageSize& size = layout_.input;
        for (std::int64_t line = lines.first; line < lines.end; ++line) {
            const simd::Strip strip = gradient.strip(pixel_at(line, size.height, 1));
            for (std::int32_t column = 0; column < size.width; ++column) {
                std::fill_n(strip[column], size.channels, 0.0F);
            }
        }
    }

    /// The gradients of a convolution's samples.
    void fill_columns(const Job& job, std::int64_t first, std::int64_t end, simd::Strip columns) const {
        constexpr std::int32_t most = TransposedFilters::batch_pixels;
        std::array<const float*, most> gradients;
        std::array<float*, most> targets;
        for (std::int64_t start = first; start < end; start += most) {
            const auto count = static_cast<std::int32_t>(std::min<std::int64_t>(most, end - start));
            Pixel pixel = pixel_at(start, layout_.output.height, layout_.output.width);
            for (std::int32_t index = 0; index < round_up(count, simd::tile_pixels); ++index) {
                gradients[index] = job.gradient.at(pixel);
                targets[index] = columns[start - first + index];
                pixel = index + 1 < count ? next_pixel(pixel, layout_.output.height, layout_.output.width) : pixel;
            }
            for (const TransposedFilters::Pass* pass : passes_) {
                transposed_.run(*pass, scratch_at<float>(job.arguments, packed_offset_), count, gradients.data(),
                                targets.data());
            }
        }
    }

    void pass_batch_back(const Job& job, std::int64_t first, std::int64_t end, bool contributes) const {
        simd::Strip columns{reinterpret_cast<float*>(job.scratch + header_bytes), sampler_.column_stride()};
        if (!passes_.empty()) {
            fill_columns(job, first, end, columns);
        }
        const Sampler::Sources from = sources(job.arguments);
        const FloatImage offsets = gradient_of(layout_.offset_index, job.arguments);
        const FloatImage masks = gradient_of(layout_.mask_index, job.arguments);
        auto* const contributions = reinterpret_cast<simd::Contribution*>(job.scratch + contributions_offset_);
        const std::int64_t sites = std::ssize(sampler_.sites());
        std::int64_t done = 0;
        for_each_stretch(layout_.output, first, end, [&](Pixel start, std::int32_t count) {
            const simd::SampleGradients results{offsets.data != nullptr ? offsets.strip(start) : simd::Strip{},
                                                masks.data != nullptr ? masks.strip(start) : simd::Strip{},
                                                contributes ? contributions + done * sites : nullptr};
            kernels().deform->pass_back(sampler_.work(from, sampler_.sites(), start, count),
                                        passes_.empty() ? job.gradient.strip(start) : columns.from(done), results);
            const std::int64_t padding = offsets.data != nullptr ? layout_.offset_channels - 3 * sites : 0;
            for (std::int32_t pixel = 0; padding > 0 && pixel < count; ++pixel) {
                std::fill_n(results.offsets[pixel] + 3 * sites, padding, 0.0F);
            }
            done += count;
        });

        Header header{contributes ? done * sites : 0, INT64_MAX, -1};
        for (const simd::Contribution& added : std::span(contributions, header.contributions)) {
            if (added.present != 0) {
                const std::int64_t line = std::int64_t{added.image} * layout_.input.height + added.row;
                header.first_line = std::min(header.first_line, line);
                header.last_line = std::max(header.last_line, line + 1);
            }
        }
        *reinterpret_cast<Header*>(job.scratch) = header;
    }

    void scatter(const Job& job, const FloatImage& gradient, Worker::Share lines) const {
        for (int thread = 0; thread < job.worker.count; ++thread) {
            const std::byte* scratch = thread_scratch(job.arguments, thread);
            const Header& header = *reinterpret_cast<const Header*>(scratch);
            if (header.first_line < lines.end && header.last_line >= lines.first) {
                const auto* first = reinterpret_cast<const simd::Contribution*>(scratch + contributions_offset_);
                kernels().deform->scatter({std::span(first, header.contributions), layout_.samples.group_channels,
                                           gradient.data, gradient.image_stride, gradient.row_stride,
                                           gradient.column_stride, layout_.input.height, lines.first, lines.end});
            }
        }
    }

    void find(const Job& job, std::size_t piece, std::int64_t first, std::int64_t end,
              const float** rows) const override {
        const Sampler::Sources from = sources(job.arguments);
        simd::Strip tile{reinterpret_cast<float*>(job.scratch), piece_stride};
        for_each_stretch(layout_.output, first, end, [&](Pixel start, std::int32_t count) {
            kernels().deform->sample(sampler_.work(from, piece_sites_[piece], start, count), tile);
            for (std::int32_t pixel = 0; pixel < count; ++pixel) {
                *rows++ = tile[pixel];
            }
            tile = tile.from(count);
        });
    }

    DeformLayout layout_;
    Sampler sampler_;
    TransposedFilters transposed_;
    WeightGradient weights_;
    bool passes_back_;
    std::vector<const TransposedFilters::Pass*> passes_; ///< One for each tap of a convolution.
    std::vector<std::vector<simd::Site>> piece_sites_;
    std::int64_t batch_pixels_ = 0;
    std::int64_t packed_offset_ = 0, contributions_offset_ = 0;
};

} // namespace

Offer offer_simd_deform_backward(Device& device, const Problem& problem) {
    for (const char* reason : {GradientPlan::refusal(problem), Sampler::refusal(problem)}) {
        if (reason != nullptr) {
            return Offer::decline(reason);
        }
    }
    if (problem.options.mode == Mode::exact && wants_sample_gradients(DeformLayout(problem), BackwardLayout(problem))) {
        return Offer::decline("its sums over channels and its scatter are not in exact mode's order");
    }
    return std::make_shared<DeformBackwardPlan>(device, problem);
}

} // namespace convoy::cpu
