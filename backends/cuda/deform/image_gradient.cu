#include "cuda/deform/samples.cuh"
#include "cuda/general_kernels.cuh"

#include <cub/device/device_radix_sort.cuh>

namespace convoy::cuda {
namespace {

struct alignas(16) SampleRecord {
    std::uint32_t gradient; ///< Where its gradient starts, in pieces.
    float down, right, mask;
};

/// The parts of the scratch.
struct Workspace {
    Workspace(char* scratch, std::int64_t samples, std::int64_t cells) {
        const auto take = [&](auto*& part, std::int64_t count) {
            part = reinterpret_cast<std::remove_reference_t<decltype(part)>>(reinterpret_cast<std::uintptr_t>(scratch) +
                                                                             bytes);
            bytes += round_up<std::int64_t>(count * sizeof(*part), 256);
        };
        for (int copy = 0; copy < 2; ++copy) {
            take(cells_of[copy], samples);
            take(numbers[copy], samples);
            take(records[copy], samples);
        }
        take(cell_starts, cells + 1);
        while ((cells >> key_bits) != 0) {
            ++key_bits;
        }
        check(sort(samples, nullptr), "size a sort");
        take(sort_space, sort_bytes);
    }

    /// Stable, so each cell's samples keep their order. Without space, it sets the bytes that it needs.
    cudaError_t sort(std::int64_t samples, cudaStream_t stream) {
        return cub::DeviceRadixSort::SortPairs(sort_space, sort_bytes, cells_of[0], cells_of[1], numbers[0], numbers[1],
                                               static_cast<int>(samples), 0, key_bits, stream);
    }

    // As made, and sorted.
    std::uint32_t* cells_of[2];
    std::uint32_t* numbers[2];
    SampleRecord* records[2];

    std::int32_t* cell_starts;
    char* sort_space = nullptr;
    std::size_t sort_bytes = 0;
    int key_bits = 1;
    std::int64_t bytes = 0;
};

__device__ std::int32_t cell_at(const SampleLayout& layout, std::int32_t group, Pixel corner) {
    const auto& [rows, columns] = layout.window;
    return ((corner.image * layout.groups + group) * (rows.input + 1) + corner.row + 1) * (columns.input + 1) +
           corner.column + 1;
}

template <class T> struct RecordSample {
    SampledImage sampled;
    SampleGradients gradients;
    PixelNumbering numbering;
    Divisor taps, groups;
    std::uint32_t outside; ///< The cell past the last.
    Workspace space;

    template <class Real> __device__ void run(std::int64_t index) const {
        auto number = static_cast<std::int32_t>(index);
        const int tap = taps.split(number);
        const int group = groups.split(number);
        const Pixel pixel = numbering.pixel(number);
        const Displacement by = GroupDisplacements<T>(sampled, pixel, group)[tap];
        const Bilinear<float> at = place_sample(sampled, pixel, tap, by);
        space.cells_of[0][index] =
            at.inside() ? cell_at(sampled.field.layout, group, {pixel.image, at.row, at.column}) : outside;
        space.numbers[0][index] = static_cast<std::uint32_t>(index);
        space.records[0][index] = {std::uint32_t(number) * (gradients.rows.pixel_bytes / piece_bytes) +
                                       tap * gradients.tap_stride,
                                   at.down, at.right, by.mask};
    }
};

/// Puts the records in their sorted order, and finds where each cell's begin.
struct IndexCells {
    Workspace space;
    std::int32_t samples, cells;

    template <class Real> __device__ void run(std::int64_t index) const {
        if (index < samples) {
            space.records[1][index] = space.records[0][space.numbers[1][index]];
        }
        if (index <= cells) {
            std::int32_t low = 0;
            for (std::int32_t high = samples; low < high;) {
                const std::int32_t middle = low + (high - low) / 2;
                space.cells_of[1][middle] < index ? low = middle + 1 : high = middle;
            }
            space.cell_starts[index] = low;
        }
    }
};

template <class T> struct GatherFormula {
    SampleLayout layout;
    Divisor group_channels;
    SampleGradients gradients;
    const SampleRecord* records;
    const std::int32_t* cell_starts;

    template <class Real> __device__ Chunk<float> at(Pixel pixel, ChannelRange range) const {
        constexpr int pieces = chunk_channels / piece_values<T>;
        const uint4* source =
            reinterpret_cast<const uint4*>(gradients.rows.data) + gradients.position(range.first / piece_values<T>);
        Widened<T> sums[pieces] = {};
        for (int above = 1; above >= 0; --above) {
            // The cell to the left and the pixel's own are neighbours in the sorted order.
            const std::int32_t* starts = cell_starts + cell_at(layout, group_channels.quotient(range.first),
                                                               {pixel.image, pixel.row - above, pixel.column - 1});
            const std::int32_t own = starts[1], last = starts[2];
#pragma unroll 4
            for (std::int32_t index = starts[0]; index < last; ++index) {
                const SampleRecord record = records[index];
                const float weight = (above != 0 ? record.down : 1 - record.down) *
                                     (index < own ? record.right : 1 - record.right) * record.mask;
#pragma unroll
                for (int piece = 0; piece < pieces; ++piece) {
                    sums[piece].add(source[record.gradient + piece], weight);
                }
            }
        }
        return bit_cast<Chunk<float>>(sums);
    }
};

} // namespace

std::int64_t image_gradient_scratch(std::int64_t samples, std::int64_t cells) {
    return Workspace(nullptr, samples, cells).bytes;
}

void launch_image_gradient(const Launch& launch, const ImageGradientParams& p) {
    const SampleLayout& layout = p.sampled.field.layout;
    const auto samples = static_cast<std::int32_t>(p.output.pixels() * layout.groups * layout.taps);
    const auto cells = static_cast<std::int32_t>(cell_count(layout, p.output.images));
    Workspace space(p.scratch, samples, cells);
    with_kernel_type(p.target.view.dtype, [&](auto type) {
        using T = decltype(type);
        const RecordSample<T> record{p.sampled,
                                     p.gradients,
                                     PixelNumbering(p.output),
                                     Divisor(layout.taps),
                                     Divisor(layout.groups),
                                     static_cast<std::uint32_t>(cells),
                                     space};
        launch_tasks<float>(launch, record, samples);
        check(space.sort(samples, launch.stream), "sort the samples");
        launch_tasks<float>(launch, IndexCells{space, samples, cells}, larger(samples, cells + 1));
        const GatherFormula<T> gather{layout, Divisor(layout.group_channels), p.gradients, space.records[1],
                                      space.cell_starts};
        launch_pixels<float>(launch, gather, p.target, false);
    });
}

} // namespace convoy::cuda
