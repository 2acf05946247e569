#include "vision/results/mask_reader.hpp"

#include <convoy/ops/functions.hpp>
#include <convoy/ops/mask_logits.hpp>

#include <algorithm>
#include <bit>
#include <cmath>

namespace convoy::net {
namespace {

constexpr std::int64_t side = MaskLogits::tile_side;

struct CellRange {
    std::int64_t first = 0;
    std::int64_t count = 0;
};

/// The cells between whose centres a stretch of pixels lies.
CellRange cells_around(float start, float end, float cell_size, std::int64_t cells) {
    const auto within = [&](float cell) { return static_cast<std::int64_t>(std::clamp(cell, 0.F, float(cells - 1))); };
    const std::int64_t first = within(std::floor(start / cell_size - 0.5F));
    return {first, std::max(within(std::ceil(end / cell_size - 0.5F)), first) - first + 1};
}

} // namespace

MaskReader::MaskReader(Tensor prototypes, const InputFormat& format)
    : prototypes_(std::move(prototypes)), cell_width_(float(format.width) / float(prototypes_.shape()[3])),
      cell_height_(float(format.height) / float(prototypes_.shape()[2])) {}

void MaskReader::read(Stream& stream, std::span<const Request> requests) {
    const Shape& shape = prototypes_.shape();
    std::vector<float> tiles;
    for (const auto& [object, image, weights] : requests) {
        const auto [left, columns] = cells_around(object->box.left, object->box.right, cell_width_, shape[3]);
        const auto [top, rows] = cells_around(object->box.top, object->box.bottom, cell_height_, shape[2]);
        object->mask = {{float(left) * cell_width_, float(top) * cell_height_, float(left + columns) * cell_width_,
                         float(top + rows) * cell_height_},
                        columns,
                        rows,
                        std::vector<float>(columns * rows)};
        for (std::int64_t y = top; y < top + rows; y += side) {
            for (std::int64_t x = left; x < left + columns; x += side) {
                tiles.insert(tiles.end(), {float(image), float(y), float(x)});
                tiles.insert(tiles.end(), weights, weights + shape[1]);
            }
        }
    }
    if (tiles.empty()) {
        return;
    }
    const HostTensor logits = logits_of(stream, std::move(tiles));
    const float* tile = logits.floats().data();
    for (const Request& request : requests) {
        MaskGrid& grid = request.object->mask.value();
        for (std::int64_t y = 0; y < grid.rows; y += side) {
            for (std::int64_t x = 0; x < grid.columns; x += side, tile += side * side) {
                for (std::int64_t row = 0; row < std::min(side, grid.rows - y); ++row) {
                    std::copy_n(tile + row * side, std::min(side, grid.columns - x),
                                &grid.logits[(y + row) * grid.columns + x]);
                }
            }
        }
    }
}

HostTensor MaskReader::logits_of(Stream& stream, std::vector<float> tiles) {
    const std::int64_t fields = MaskLogits::first_weight + prototypes_.shape()[1], count = std::ssize(tiles) / fields;
    const auto capacity = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count)));
    if (!sums_.contains(capacity)) {
        Device& device = prototypes_.device();
        const Tensor table = device.empty(TensorDesc::contiguous(DType::float32, {capacity, fields}));
        const Tensor logits = device.empty(MaskLogits().outputs(std::vector{prototypes_.desc(), table.desc()})[0]);
        sums_.emplace(capacity, prepare(MaskLogits(), {prototypes_, table}, {logits}));
    }
    const Call& sum = sums_.at(capacity);
    tiles.resize(capacity * fields);
    stream.write_span(sum.arguments.inputs[1], tiles.data());
    stream.enqueue(sum);
    return stream.read(sum.arguments.outputs[0].slice(0, 0, count)).converted(DType::float32);
}

} // namespace convoy::net
