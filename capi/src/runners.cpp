#include "models.hpp"
#include "tensors.hpp"

#include <convoy/net/detection.hpp>
#include <convoy/net/preprocess.hpp>
#include <convoy/net/rule_choice.hpp>

#include <cmath>

using namespace convoy;
using namespace convoy::capi;

struct convoy_runner {
    /// Of a picture. Zero stands for a tensor.
    struct Size {
        std::int64_t width = 0, height = 0;
    };
    /// What a `convoy_detection` has no room for.
    struct Object {
        Detection found;
        std::vector<convoy_keypoint> keypoints;
        std::vector<convoy_point> corners;
        std::optional<Mask> mask; ///< Made when it is first asked for.
    };
    struct Slot {
        std::vector<Tensor> outputs; ///< They hold the shapes that views point to.
        Size written, ran;           ///< The next frame may be written before the last one's objects are asked for.
        std::vector<convoy_detection> detections;
        std::vector<Object> objects;
    };

    std::vector<Slot> slots;
    std::optional<Detector> detector;
    DetectionOptions detection;      ///< What `detector` was made for.
    std::shared_ptr<Buffer> staging; ///< Where the host's tensors land on a GPU.
    Runner runner;                   ///< Last, so that it waits for the device before the rest is freed.

    const Model& model() const { return runner.network().model(); }
};

namespace {

RunnerOptions runner_options(const convoy_runner_options& given, const Network& network) {
    require(given.streams >= 0, "a runner cannot have ", given.streams, " streams");
    using enum RuleChoice::Base;
    RuleChoice choice{.base = chosen<std::optional<RuleChoice::Base>>(
                          given.delta, {std::nullopt, off, lossless, automatic}, "delta")};
    if (given.profile != nullptr) {
        require(*given.profile != 0, "the profile's path is empty");
        choice.profile = given.profile;
    }
    if (given.keep != nullptr) {
        choice.keep = parse_keep(given.keep);
    }
    choice.audits = given.no_audits == 0;
    RunnerOptions options = choice.runner_options(network);
    options.streams = std::max<std::size_t>(given.streams, 1);
    options.native_stream = given.native_stream;
    return options;
}

YuvView yuv_of(const convoy_picture& picture) {
    const auto plane = [&](int index) { return YuvView::Plane{picture.planes[index], picture.row_bytes[index]}; };
    const int planes = chosen(picture.format, {1, 1, 3, 2}, "picture format");
    require(std::count(picture.planes, picture.planes + planes, nullptr) == 0, "a picture of format ", picture.format,
            " needs ", planes, " planes");
    YuvView view{.width = picture.width,
                 .height = picture.height,
                 .y = plane(0),
                 .coding = {.full_range = picture.full_range != 0, .shares = picture.bt709 != 0 ? bt709 : bt601}};
    if (picture.format == CONVOY_PICTURE_I420) {
        view.u = plane(1);
        view.v = plane(2);
    } else if (picture.format == CONVOY_PICTURE_NV12) {
        view.u = {picture.planes[1], picture.row_bytes[1], 2};
        view.v = {picture.planes[1] + 1, picture.row_bytes[1], 2};
    }
    return view;
}

template <class Action> convoy_status on_stream(convoy_runner* runner, std::size_t index, const Action& action) {
    return guarded([&] {
        required(runner, "runner");
        const RunnerStream stream = runner->runner.stream(index);
        action(stream, runner->slots[index]);
    });
}

/// Asking for the outputs starts the layers that a detector does without, so it waits until the caller does.
const Tensor& output_of(RunnerStream source, convoy_runner::Slot& slot, std::size_t output) {
    if (slot.outputs.empty()) {
        slot.outputs = source.output_tensors();
    }
    require(output < slot.outputs.size(), "the model has no output ", output);
    return slot.outputs[output];
}

void require_frame(const RunnerStream& stream) {
    require(stream.age() > 0, "no frame has run since the stream began or was reset");
}

convoy_runner::Object object_of(Detection found) {
    convoy_runner::Object object;
    for (const auto& [x, y, score] : found.keypoints) {
        object.keypoints.push_back({x, y, score});
    }
    if (found.corners) {
        for (const auto& [x, y] : *found.corners) {
            object.corners.push_back({x, y});
        }
    }
    object.found = std::move(found);
    return object;
}

template <class Action>
convoy_status on_object(convoy_runner* runner, std::size_t stream, std::size_t index, const Action& action) {
    return on_stream(runner, stream, [&](RunnerStream /*source*/, convoy_runner::Slot& slot) {
        require(index < slot.objects.size(), "there is no object ", index, " among the ", slot.objects.size(),
                " that were detected last");
        action(slot.objects[index]);
    });
}

Tensor on_device(convoy_runner& runner, const DLTensor& values) {
    Stream& queue = runner.runner.queue();
    if (!is_on_host(values) || location_of(queue.device()).device_type == kDLCPU) {
        return borrowed(queue.device(), values);
    }
    const TensorDesc desc = desc_of(values);
    if (!runner.staging || runner.staging->bytes() < desc.span_bytes()) {
        queue.synchronize();
        runner.staging = queue.device().allocate(desc.span_bytes());
    }
    Tensor staged(runner.staging, desc);
    queue.write_span(staged, address_of(values));
    return staged;
}

} // namespace

convoy_status convoy_runner_create(const convoy_model* model, const convoy_runner_options* options,
                                   convoy_runner** runner) {
    return guarded([&] {
        convoy_runner*& result = cleared(runner, "runner");
        required(model, "model");
        const convoy_runner_options given =
            read_options(options, "convoy_runner_options", &convoy_runner_options::native_stream);
        Runner made(model->network, runner_options(given, model->network));
        std::vector<convoy_runner::Slot> slots(made.stream_count());
        result = new convoy_runner{std::move(slots), {}, {}, {}, std::move(made)};
    });
}

void convoy_runner_release(convoy_runner* runner) { delete runner; }

convoy_status convoy_runner_write(convoy_runner* runner, size_t stream, size_t input, const DLTensor* values) {
    return on_stream(runner, stream, [&](RunnerStream target, convoy_runner::Slot& slot) {
        target.write(on_device(*runner, required(values, "values")), input);
        if (input == 0) {
            slot.written = {};
        }
    });
}

convoy_status convoy_runner_write_picture(convoy_runner* runner, size_t stream, const convoy_picture* picture) {
    return on_stream(runner, stream, [&](RunnerStream target, convoy_runner::Slot& slot) {
        const convoy_picture given =
            read_options(&required(picture, "picture"), "convoy_picture", &convoy_picture::full_range);
        if (given.format == CONVOY_PICTURE_RGB) {
            target.write_picture(RgbView{given.planes[0], given.width, given.height, given.row_bytes[0]});
        } else {
            target.write_picture(yuv_of(given));
        }
        slot.written = {given.width, given.height};
    });
}

convoy_status convoy_runner_run(convoy_runner* runner) {
    return guarded([&] {
        required(runner, "runner");
        runner->runner.run();
        for (convoy_runner::Slot& slot : runner->slots) {
            slot.ran = slot.written;
        }
    });
}

convoy_status convoy_runner_synchronize(convoy_runner* runner) {
    return guarded([&] {
        required(runner, "runner");
        runner->runner.synchronize();
    });
}

convoy_status convoy_runner_output(convoy_runner* runner, size_t stream, size_t output, DLTensor* view) {
    return on_stream(runner, stream, [&](RunnerStream source, convoy_runner::Slot& slot) {
        const Tensor& tensor = output_of(source, slot, output);
        require_addresses(tensor.device());
        required(view, "view") = {.data = tensor.data(),
                                  .device = location_of(tensor.device()),
                                  .ndim = static_cast<int>(tensor.desc().rank()),
                                  .dtype = {kDLFloat, 32, 1},
                                  .shape = const_cast<std::int64_t*>(tensor.shape().data()),
                                  .strides = const_cast<std::int64_t*>(tensor.strides().data())};
    });
}

convoy_status convoy_runner_read(convoy_runner* runner, size_t stream, size_t output, float* values, size_t count) {
    return on_stream(runner, stream, [&](RunnerStream source, convoy_runner::Slot& slot) {
        const Tensor& tensor = output_of(source, slot, output);
        require(count == static_cast<std::size_t>(tensor.desc().elements()), "output ", output, " has ",
                tensor.desc().elements(), " values, not ", count);
        require_frame(source);
        runner->runner.queue().read_span(tensor, &required(values, "values"));
    });
}

convoy_status convoy_runner_detect(convoy_runner* runner, size_t stream, float threshold, float nms,
                                   const convoy_detection** detections, size_t* count) {
    return on_stream(runner, stream, [&](RunnerStream source, convoy_runner::Slot& slot) {
        required(count, "count") = 0;
        cleared(detections, "detections");
        require(!runner->model().heads.empty(), "the model is no detector");
        const Graph& graph = runner->model().graph;
        const std::int64_t batch = graph.shape(graph.outputs()[runner->model().heads[0].output].value)[0];
        require(batch == 1, "detection needs a model with a batch of 1, not ", batch);
        require_frame(source);
        if (!runner->detector || runner->detection.threshold != threshold || runner->detection.nms != nms) {
            runner->detection.threshold = threshold;
            runner->detection.nms = nms;
            runner->detector.emplace(runner->runner, runner->detection);
        }
        slot.detections.clear();
        slot.objects.clear();
        for (Detection& found : in_source(runner->detector->detect(runner->runner.queue(), std::int64_t(stream)),
                                          runner->model().input, slot.ran.width, slot.ran.height)) {
            const auto [left, top, right, bottom] = found.box;
            slot.detections.push_back(
                {static_cast<std::int32_t>(found.class_index), found.score, left, top, right, bottom});
            slot.objects.push_back(object_of(std::move(found)));
        }
        *detections = slot.detections.data();
        *count = slot.detections.size();
    });
}

convoy_status convoy_runner_select_classes(convoy_runner* runner, const char* const* classes, size_t count) {
    return guarded([&] {
        const Model& model = required(runner, "runner").model();
        require(!model.heads.empty(), "the model is no detector");
        std::vector<std::string> wanted;
        for (const char* name : std::span(count > 0 ? &required(classes, "classes") : nullptr, count)) {
            wanted.emplace_back(&required(name, "classes"));
        }
        runner->detection.classes = find_classes(wanted, model.class_names, model.classes());
        runner->detector.reset();
    });
}

convoy_status convoy_runner_keypoints(convoy_runner* runner, size_t stream, size_t object,
                                      const convoy_keypoint** keypoints, size_t* count) {
    return on_object(runner, stream, object, [&](const convoy_runner::Object& found) {
        required(keypoints, "keypoints") = found.keypoints.data();
        required(count, "count") = found.keypoints.size();
    });
}

convoy_status convoy_runner_corners(convoy_runner* runner, size_t stream, size_t object, const convoy_point** corners,
                                    size_t* count) {
    return on_object(runner, stream, object, [&](const convoy_runner::Object& found) {
        required(corners, "corners") = found.corners.data();
        required(count, "count") = found.corners.size();
    });
}

convoy_status convoy_runner_mask(convoy_runner* runner, size_t stream, size_t object, convoy_mask* mask) {
    return on_object(runner, stream, object, [&](convoy_runner::Object& found) {
        const Mask& made = found.mask ? *found.mask : found.mask.emplace(mask_of(found.found));
        required(mask, "mask") = {made.left, made.top, made.width, made.height, made.pixels.data()};
    });
}

convoy_status convoy_runner_classify(convoy_runner* runner, size_t stream, float* probabilities, size_t count) {
    return on_stream(runner, stream, [&](RunnerStream source, convoy_runner::Slot& slot) {
        require_frame(source);
        const HostTensor found =
            class_probabilities(runner->model(), runner->runner.queue().read(output_of(source, slot, 0)));
        require(std::cmp_equal(count, found.elements()), "there are ", found.elements(), " probabilities, not ", count);
        std::ranges::copy(found.floats(), &required(probabilities, "probabilities"));
    });
}

convoy_status convoy_runner_work_share(convoy_runner* runner, size_t stream, double* share) {
    return on_stream(runner, stream, [&](RunnerStream source, const convoy_runner::Slot& /*slot*/) {
        required(share, "share") = source.statistics().work_share;
    });
}

convoy_status convoy_runner_time_share(convoy_runner* runner, double* share) {
    return on_stream(runner, 0, [&](RunnerStream source, const convoy_runner::Slot& /*slot*/) {
        required(share, "share") = source.statistics().time_share.value_or(NAN);
    });
}

convoy_status convoy_runner_audits(convoy_runner* runner, size_t stream, int64_t* verdict, double* accuracy) {
    static_assert(CONVOY_VERDICT_MISSED == 1 + static_cast<int>(Verdict::missed));
    return on_stream(runner, stream, [&](RunnerStream source, const convoy_runner::Slot& /*slot*/) {
        const std::optional<Audits> audits = source.statistics().audits;
        required(verdict, "verdict") = audits ? 1 + static_cast<int>(audits->verdict()) : 0;
        required(accuracy, "accuracy") = audits ? audits->agreement.value().value_or(NAN) : NAN;
    });
}

convoy_status convoy_runner_back_off(convoy_runner* runner, size_t stream, int64_t* reason) {
    static_assert(CONVOY_BACK_OFF_UNSTEADY_PICTURE == 1 + static_cast<int>(BackOffReason::unsteady_picture));
    return on_stream(runner, stream, [&](RunnerStream source, const convoy_runner::Slot& /*slot*/) {
        const std::optional<BackOffReason> found = source.back_off_reason();
        required(reason, "reason") = found ? 1 + static_cast<int>(*found) : 0;
    });
}

convoy_status convoy_runner_reset(convoy_runner* runner, size_t stream) {
    return on_stream(runner, stream, [](RunnerStream target, const convoy_runner::Slot& /*slot*/) { target.reset(); });
}
