#include "reference/pictures/picture_builders.hpp"

#include "reference/pictures/resize_taps.hpp"

#include <convoy/ops/decode_boxes.hpp>
#include <convoy/ops/preprocess.hpp>

#include <algorithm>

namespace convoy::portable {
namespace {

SamplePlane plane_of(const Tensor& picture, std::int64_t channel) {
    const Shape& strides = picture.strides();
    return {picture.data<std::uint8_t>() + channel * strides[1], strides[0], strides[2], strides[3]};
}

HeadView head_view(const DecodeBoxes& op, const TensorDesc& desc) {
    const DecodeBoxesOptions& options = op.options();
    HeadView head{.image_stride = desc.strides[0],
                  .boxes = op.boxes_in(desc),
                  .first_class = op.first_class(),
                  .classes = options.classes,
                  .extra_fields = options.extra_fields,
                  .kind = options.kind,
                  .softmax = options.softmax,
                  .best_class_only = options.best_class_only,
                  .scale_xy = options.scale_xy,
                  .width = options.width,
                  .height = options.height};
    if (op.reads_list()) {
        const std::size_t field_axis = options.kind == HeadKind::yolov8 ? 1 : 2;
        head.field_stride = desc.strides[field_axis];
        head.column_stride = desc.strides[3 - field_axis];
        head.rows = 1;
        head.columns = head.boxes;
    } else {
        head.field_stride = desc.strides[1];
        head.anchor_stride = (head.first_class + head.classes) * head.field_stride;
        head.row_stride = desc.strides[2];
        head.column_stride = desc.strides[3];
        head.rows = desc.shape[2];
        head.columns = desc.shape[3];
    }
    return head;
}

} // namespace

PreprocessBuilder::PreprocessBuilder(Device& device, const Problem& problem)
    : reads_bgr_(problem.as<Preprocess>().options().reads_bgr) {
    const PreprocessOptions& options = problem.as<Preprocess>().options();
    const YuvCoding coding = options.yuv.value_or(YuvCoding());
    const auto narrow = [](std::int64_t size) { return static_cast<std::int32_t>(size); };
    const Placement& place = options.place;
    const std::int64_t left = std::max<std::int64_t>(place.left, 0),
                       right = std::min(place.left + place.width, options.width);
    const std::int64_t top = std::max<std::int64_t>(place.top, 0),
                       bottom = std::min(place.top + place.height, options.height);
    task_ = {.is_yuv = options.yuv.has_value(),
             .x_shift = coding.x_shift,
             .y_shift = coding.y_shift,
             .matrix = detail::YuvMatrix(coding),
             .size = size_of_image(problem.outputs[0].shape),
             .left = narrow(left),
             .top = narrow(top),
             .width = narrow(right - left),
             .height = narrow(bottom - top),
             .blue_first = options.channels == PixelChannels::bgr,
             .fill = options.fill,
             .resizing = options.resizing};
    std::ranges::copy(options.gains, task_.gains);
    std::ranges::copy(options.offsets, task_.offsets);

    const Shape& source = problem.inputs[0].shape;
    const AxisTaps columns =
        axis_taps(options.resizing, source[3], place.width, left - place.left, right - place.left, false);
    const AxisTaps rows =
        axis_taps(options.resizing, source[2], place.height, top - place.top, bottom - place.top, true);
    task_.column_span = columns.span;
    task_.row_span = rows.span;
    column_taps_ = upload_table(device, columns.taps);
    row_taps_ = upload_table(device, rows.taps);
    column_weights_ = upload_table(device, columns.weights);
    row_weights_ = upload_table(device, rows.weights);
    task_.column_taps = column_taps_.data<ResizeTap>();
    task_.row_taps = row_taps_.data<ResizeTap>();
    task_.column_weights = column_weights_.data<std::int32_t>();
    task_.row_weights = row_weights_.data<std::int32_t>();
}

PreprocessTask PreprocessBuilder::bind(const Inputs& inputs, const Arguments& arguments) const {
    PreprocessTask task = task_;
    for (int plane = 0; plane < (task.is_yuv ? std::ssize(arguments.inputs) : 3); ++plane) {
        task.planes[plane] =
            task.is_yuv ? plane_of(inputs[plane], 0) : plane_of(inputs[0], reads_bgr_ ? 2 - plane : plane);
    }
    task.output = view_of(arguments.outputs[0]);
    return task;
}

DecodeBoxesBuilder::DecodeBoxesBuilder(Device& device, const Problem& problem) : images_(problem.inputs[0].shape[0]) {
    const auto& op = problem.as<DecodeBoxes>();
    anchors_ = upload_table(device, op.options().anchors);
    strides_ = upload_table(device, op.options().strides);
    task_.head = head_view(op, problem.inputs[0]);
    task_.head.anchors = anchors_.data<Anchor>();
    task_.head.strides = strides_.data<std::int64_t>();
    task_.threshold_stride = problem.inputs[1].strides[0];
    task_.groups = divide_up(task_.head.boxes, DecodeBoxesTask::group_boxes);
    task_.capacity = op.options().capacity;
    task_.image_stride = problem.outputs[0].strides[0];
    task_.row_stride = problem.outputs[0].strides[1];
    task_.field_stride = problem.outputs[0].strides[2];
    task_.total_stride = problem.outputs[1].strides[0];
}

std::int64_t DecodeBoxesBuilder::scratch_bytes() const {
    return images_ * ((2 * task_.groups + 1) * size_of(DType::int64) + task_.head.boxes * size_of(DType::uint32));
}

DecodeBoxesTask DecodeBoxesBuilder::bind(const Inputs& inputs, const Arguments& arguments) const {
    DecodeBoxesTask task = task_;
    task.head.values = data_of(inputs[0]);
    task.thresholds = inputs[1].data<float>();
    task.group_counts = scratch_at<std::int64_t>(arguments, 0);
    task.group_starts = task.group_counts + images_ * task.groups;
    task.box_counts = scratch_at<std::int32_t>(arguments, images_ * (2 * task.groups + 1) * size_of(DType::int64));
    task.rows = data_of(arguments.outputs[0]);
    task.totals = arguments.outputs[1].data<std::int64_t>();
    return task;
}

} // namespace convoy::portable
