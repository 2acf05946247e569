#include "import/onnx/arrangement.hpp"

#include "graph/program.hpp"

#include <algorithm>

namespace convoy::net::onnx {
namespace {

constexpr std::int64_t max_table_entries = 1 << 16;

} // namespace

Arrangement::Arrangement(Value image, const Shape& shape)
    : image_(image), image_shape_(shape), runs_(joined({{{element_count(shape), 1}}})) {}

Arrangement::Runs Arrangement::joined(const std::vector<Runs>& parts) {
    Runs runs;
    for (const Runs& part : parts) {
        for (const Run& run : part) {
            if (run.size == 1) {
                continue;
            }
            if (!runs.empty() && runs.back().stride == run.size * run.stride) {
                runs.back() = {runs.back().size * run.size, run.stride};
            } else {
                runs.push_back(run);
            }
        }
    }
    return runs;
}

std::int64_t Arrangement::offset_in(const Runs& runs, std::int64_t index) {
    std::int64_t offset = 0;
    for (auto run = runs.rbegin(); run != runs.rend(); index /= run->size, ++run) {
        offset += index % run->size * run->stride;
    }
    return offset;
}

bool Arrangement::steps_by(const Runs& runs, std::int64_t stride) {
    return runs.empty() || (runs.size() == 1 && runs[0].stride == stride);
}

std::optional<std::vector<Arrangement::Runs>> Arrangement::by_axis(const Shape& shape) const {
    std::vector<Runs> axes(shape.size());
    Runs rest = runs_;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        for (std::int64_t missing = shape[axis]; missing > 1;) {
            Run& run = rest.back();
            const std::int64_t taken = std::min(missing, run.size);
            if (missing % taken != 0 || run.size % taken != 0) {
                return std::nullopt;
            }
            axes[axis].insert(axes[axis].begin(), {taken, run.stride});
            missing /= taken;
            run = {run.size / taken, run.stride * taken};
            if (run.size == 1) {
                rest.pop_back();
            }
        }
    }
    return axes;
}

std::optional<Arrangement> Arrangement::transposed(const Shape& shape, const Order& order) const {
    const auto axes = by_axis(shape);
    if (!axes) {
        return std::nullopt;
    }
    std::vector<Runs> moved;
    for (const std::size_t axis : order) {
        moved.push_back((*axes)[axis]);
    }
    Arrangement result = *this;
    result.runs_ = joined(moved);
    return result;
}

std::optional<Arrangement> Arrangement::sliced(const Shape& shape, const SliceView& slice) const {
    auto axes = by_axis(shape);
    if (!axes) {
        return std::nullopt;
    }
    Runs& runs = (*axes)[slice.axis];
    Arrangement result = *this;
    result.offset_ += offset_in(runs, slice.first);
    if (slice.count == 1) {
        runs.clear();
    } else if (const std::int64_t inner = shape[slice.axis] / runs[0].size;
               inner == 1 || (slice.step == 1 && slice.first % inner == 0 && slice.count % inner == 0)) {
        runs[0] = {slice.count / inner, runs[0].stride * slice.step};
    } else {
        return std::nullopt;
    }
    result.runs_ = joined(*axes);
    return result;
}

std::optional<SliceView> Arrangement::as_channel_range(const Shape& shape) const {
    const std::int64_t first = offset_ / plane();
    const Runs expected = joined({{{shape[0], image_shape_[1] * plane()}, {shape[1] * plane(), 1}}});
    if (shape != Shape{image_shape_[0], shape[1], image_shape_[2], image_shape_[3]} || offset_ % plane() != 0 ||
        first + shape[1] > image_shape_[1] || runs_ != expected) {
        return std::nullopt;
    }
    return SliceView{1, first, shape[1]};
}

std::optional<Shuffle2dOptions> Arrangement::as_shuffle(const Shape& shape) const {
    const std::int64_t channels = image_shape_[1], height = image_shape_[2], width = image_shape_[3];
    const std::int64_t from = std::max<std::int64_t>(height / shape[2], 1);
    const std::int64_t to = std::max<std::int64_t>(shape[2] / height, 1);
    if (shape[0] != image_shape_[0] || height % from != 0 || width % from != 0 || shape[2] != height / from * to ||
        shape[3] != width / from * to || shape[1] * to * to > max_table_entries) {
        return std::nullopt;
    }
    const auto axes = by_axis({shape[0], shape[1], height / from, to, width / from, to});
    if (!axes || !steps_by((*axes)[0], channels * plane()) || !steps_by((*axes)[2], from * width) ||
        !steps_by((*axes)[4], from)) {
        return std::nullopt;
    }
    Shuffle2dOptions options{from, to};
    for (std::int64_t cell = 0; cell < to * to; ++cell) {
        const std::int64_t start = offset_ + offset_in((*axes)[3], cell / to) + offset_in((*axes)[5], cell % to);
        for (std::int64_t channel = 0; channel < shape[1]; ++channel) {
            const std::int64_t offset = start + offset_in((*axes)[1], channel);
            const std::int64_t source = offset / plane(), row = offset % plane() / width, column = offset % width;
            if (source >= channels || row >= from || column >= from) {
                return std::nullopt;
            }
            options.sources.push_back({std::int32_t(source), std::int32_t(row), std::int32_t(column)});
        }
    }
    return options;
}

std::optional<Resample2dOptions> Arrangement::as_resampling(const Shape& shape) const {
    const auto axes = by_axis(shape);
    if (!axes || shape[0] != image_shape_[0] || shape[1] != image_shape_[1] || offset_ >= plane() ||
        !steps_by((*axes)[0], shape[1] * plane()) || !steps_by((*axes)[1], plane())) {
        return std::nullopt;
    }
    const auto sampling = [&](std::size_t axis, std::int64_t unit) -> std::optional<AxisSampling> {
        const Runs& runs = (*axes)[axis];
        const std::int64_t step = runs.empty() ? 1 : runs[0].stride / unit;
        const std::int64_t first = offset_ / unit % image_shape_[axis];
        const std::int64_t last = first + (shape[axis] - 1) * step;
        if (!steps_by(runs, step * unit) || last < 0 || last >= image_shape_[axis]) {
            return std::nullopt;
        }
        return AxisSampling::range(image_shape_[axis], first, shape[axis], step);
    };
    const auto rows = sampling(2, image_shape_[3]);
    const auto columns = sampling(3, 1);
    return rows && columns ? std::optional(Resample2dOptions{*rows, *columns}) : std::nullopt;
}

std::optional<Order> Arrangement::undoing(const Shape& shape) const {
    Order order = {0, 1, 2, 3};
    do {
        const auto back = permuted(shape, order) == image_shape_ ? transposed(shape, order) : std::nullopt;
        if (back && back->as_channel_range(image_shape_)) {
            return order;
        }
    } while (std::ranges::next_permutation(order).found);
    return std::nullopt;
}

} // namespace convoy::net::onnx
