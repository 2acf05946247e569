#include "cuda/general/general_kernels.cuh"
#include "cuda/ops/deform/samples.cuh"

#include <cub/device/device_radix_sort.cuh>

#include <algorithm>

namespace convoy::cuda {
namespace {

struct alignas(16) SampleRecord {
    std::uint32_t gradient; ///< Where its gradient starts, in vectors.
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
        space.records[0][index] = {std::uint32_t(number) * (gradients.rows.pixel_bytes / vector_bytes) +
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

/// A task goes down a few pixels of a column, with a vector of the channels. Each row of cells adds to two of them.
template <class T> struct GatherColumn {
    static constexpr int batch_samples = 4;

    SampleLayout layout;
    Divisor vectors, group_vectors, width, runs;
    std::int32_t run_rows;
    SampleGradients gradients;
    const SampleRecord* records;
    const std::int32_t* cell_starts;
    ImageView output;

    /// The cell to a pixel's left and its own, which are neighbours in the sorted order.
    struct CellPair {
        std::int32_t first, own, last;
    };

    template <class Real> __device__ void run(std::int64_t index) const {
        auto number = static_cast<std::int32_t>(index);
        const int vector = vectors.split(number);
        const std::int32_t column = width.split(number);
        const std::int32_t first_row = runs.split(number) * run_rows;
        const std::int32_t last_row = min(first_row + run_rows, layout.window.rows.input) - 1;
        const uint4* source = reinterpret_cast<const uint4*>(gradients.rows.data) + gradients.position(vector);
        const auto cells_of = [&](std::int32_t row) {
            const std::int32_t* starts =
                cell_starts + cell_at(layout, group_vectors.quotient(vector), {number, row, column - 1});
            return CellPair{starts[0], starts[1], starts[2]};
        };
        Widened<T> upper{};
        CellPair next = cells_of(first_row - 1);
#pragma unroll 1
        for (std::int32_t row = first_row - 1; row <= last_row; ++row) {
            const CellPair cells = next;
            next = cells_of(min(row + 1, last_row));
            Widened<T> lower{};
#pragma unroll 1
            for (std::int32_t sample = cells.first; sample < cells.last; sample += batch_samples) {
                add_batch(cells, sample, source, upper, lower);
            }
            if (row >= first_row) {
                store_vector<T>(output, {number, row, column}, vector * vector_values<T>, upper.rounded());
            }
            upper = lower;
        }
    }

    __device__ __forceinline__ void add_batch(const CellPair& cells, std::int32_t first, const uint4* source,
                                              Widened<T>& upper, Widened<T>& lower) const {
        SampleRecord batch[batch_samples];
        uint4 values[batch_samples];
#pragma unroll
        for (int i = 0; i < batch_samples; ++i) {
            batch[i] = records[min(first + i, cells.last - 1)];
        }
#pragma unroll
        for (int i = 0; i < batch_samples; ++i) {
            values[i] =
                load_vector_if(first + i < cells.last, reinterpret_cast<const char*>(source + batch[i].gradient));
        }
#pragma unroll
        for (int i = 0; i < batch_samples; ++i) {
            const SampleRecord& record = batch[i];
            const float across = first + i < cells.own ? record.right : 1 - record.right;
            const float weight = first + i < cells.last ? across * record.mask : 0;
            upper.add(values[i], (1 - record.down) * weight);
            lower.add(values[i], record.down * weight);
        }
    }
};

/// Longer runs read fewer cells twice, and pay as long as their tasks fill the GPU.
std::int32_t rows_of_a_run(const Hardware& hardware, std::int64_t vectors) {
    return static_cast<std::int32_t>(std::clamp<std::int64_t>(vectors / (hardware.multiprocessors * 2048), 1, 8));
}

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
        const ImageSize& size = p.target.size;
        const int vectors = size.channels / vector_values<T>;
        const std::int32_t run_rows = rows_of_a_run(launch.hardware, size.pixels() * vectors);
        const std::int32_t runs = divide_up(size.height, run_rows);
        const GatherColumn<T> gather{layout,
                                     Divisor(vectors),
                                     Divisor(layout.group_channels / vector_values<T>),
                                     Divisor(size.width),
                                     Divisor(runs),
                                     run_rows,
                                     p.gradients,
                                     space.records[1],
                                     space.cell_starts,
                                     p.target.view};
        launch_tasks<float>(launch, gather, std::int64_t{size.images} * runs * size.width * vectors);
    });
}

} // namespace convoy::cuda
