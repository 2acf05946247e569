#include <convoy/ops/preprocess.hpp>

#include <convoy/core/error.hpp>
#include <convoy/ops/geometry.hpp>

#include <cmath>

namespace convoy {
namespace {

bool is_extent(std::int64_t size) { return size >= 1 && size <= max_extent; }

bool overlaps(std::int64_t start, std::int64_t length, std::int64_t size) {
    return is_extent(size) && is_extent(length) && start > -length && start < size;
}

void check_planes(Descs planes, const YuvCoding& coding) {
    detail::check_coding(coding);
    const Shape& luma = planes[0].shape;
    const Shape chroma = {luma[0], 1, coding.chroma_height(luma[2]), coding.chroma_width(luma[3])};
    for (const TensorDesc& plane : planes.subspan(1)) {
        require(plane.dtype == DType::uint8 && plane.shape == chroma, Preprocess::op_name, ": the chroma of ",
                planes[0], " is uint8 ", to_string(chroma), ", not ", plane);
    }
}

} // namespace

void detail::check_coding(const YuvCoding& coding) {
    constexpr int largest_shift = 2;
    require(coding.x_shift >= 0 && coding.x_shift <= largest_shift && coding.y_shift >= 0 &&
                coding.y_shift <= largest_shift,
            Preprocess::op_name, ": the chroma shifts must be from 0 to ", largest_shift);
    require(coding.shares.red > 0 && coding.shares.blue > 0 && coding.shares.green() >= 0.5, Preprocess::op_name,
            ": red and blue must each have a share of luma, and green at least half");
}

std::vector<TensorDesc> Preprocess::outputs(Descs inputs) const {
    const PreprocessOptions& chosen = options();
    require_input_count(op_name, inputs, chosen.yuv && inputs.size() > 1 ? 3 : 1);
    const Shape& shape = inputs[0].shape;
    const std::int64_t channels = chosen.yuv ? 1 : 3;
    require(inputs[0].dtype == DType::uint8 && shape.size() == 4 && shape[0] <= max_extent && shape[1] == channels &&
                is_extent(shape[2]) && is_extent(shape[3]),
            op_name, ": a picture is uint8 [N, ", channels, ", H, W], not ", inputs[0]);
    if (chosen.yuv) {
        check_planes(inputs, *chosen.yuv);
    }
    require(!chosen.yuv || !chosen.reads_bgr, op_name, ": planes of luma and chroma have no order of colours");
    require(std::isfinite(chosen.fill), op_name, ": the fill is ", chosen.fill, ", but must be finite");
    const auto [left, top, width, height] = chosen.place;
    require(overlaps(left, width, chosen.width) && overlaps(top, height, chosen.height), op_name, ": an output of ",
            chosen.width, 'x', chosen.height, " has no part of ", width, 'x', height, " at ", left, ", ", top);
    return {TensorDesc::channels_last(
        DType::float32, {shape[0], chosen.channels == PixelChannels::grey ? 1 : 3, chosen.height, chosen.width})};
}

} // namespace convoy
