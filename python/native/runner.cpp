#include "arrays.hpp"
#include "results.hpp"

#include <convoy/core/error.hpp>
#include <convoy/net/detection.hpp>
#include <convoy/net/preprocess.hpp>
#include <convoy/net/rule_choice.hpp>
#include <convoy/ops/functions.hpp>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

namespace convoy::python {
namespace {

/// A stream, one of its inputs, and that input's values.
using Feed = std::tuple<std::size_t, std::size_t, Array>;

RunnerOptions options_for(const Network& network, std::size_t streams, const RuleChoice& rule,
                          std::optional<std::uintptr_t> queue) {
    RunnerOptions options = rule.runner_options(network);
    options.streams = streams;
    if (queue) {
        options.native_stream = reinterpret_cast<void*>(*queue); // NOLINT(performance-no-int-to-ptr)
    }
    return options;
}

/// A `Runner` that takes and gives arrays.
class ArrayRunner {
public:
    ArrayRunner(const Network& network, std::size_t streams, const RuleChoice& rule,
                std::optional<std::uintptr_t> queue)
        : runner_(network, options_for(network, streams, rule, queue)), streams_(streams) {
        for (StreamInputs& stream : streams_) {
            stream.staging.resize(model().graph.inputs().size());
        }
    }

    Runner& runner() { return runner_; }

    /// Starts a frame, given each stream's inputs in order. A bad feed leaves every stream as it was.
    void run(const std::vector<Feed>& feeds) {
        for (const auto& [stream, input, array] : feeds) {
            check(stream, input, array);
        }
        const bool at_once = streams_.size() == 1 && std::ranges::none_of(feeds, [](const Feed& feed) {
                                 return std::get<Array>(feed).itemsize() == 1;
                             });
        std::vector<Tensor> frames;
        for (const auto& [stream, input, array] : feeds) {
            if (array.itemsize() == 1) {
                preprocess(stream, array);
            } else if (at_once) {
                frames.push_back(on_device(stream, input, array));
            } else {
                runner_.stream(stream).write(on_device(stream, input, array), input);
            }
        }
        if (at_once) {
            runner_.run(frames);
        } else {
            runner_.run();
        }
    }

    Tensor output(std::size_t stream, std::size_t index) { return runner_.stream(stream).output_tensors().at(index); }

    /// In new memory on the device.
    Tensor copy_output(std::size_t stream, std::size_t index) {
        const Tensor source = output(stream, index);
        Tensor copy = source.device().empty(source.desc());
        runner_.queue().enqueue(prepare(Copy(), {source}, {copy}));
        runner_.queue().synchronize();
        return copy;
    }

    void read_output(std::size_t stream, std::size_t index,
                     const nb::ndarray<float, nb::c_contig, nb::device::cpu>& target) {
        const Tensor source = output(stream, index);
        require(std::cmp_equal(target.nbytes(), source.desc().span_bytes()), "the array does not fit ", source.desc());
        runner_.queue().read_span(source, target.data());
    }

    /// For each of those streams, its objects and the height and width of its frame.
    nb::list detect(const std::vector<std::int64_t>& streams, std::optional<float> threshold, std::optional<float> nms,
                    std::optional<std::size_t> max_detections, std::vector<std::int64_t> classes) {
        const auto found = find_objects(streams, detection_options(threshold, nms, max_detections, std::move(classes)));
        nb::list lists;
        for (std::size_t index = 0; index < streams.size(); ++index) {
            const RgbView& picture = streams_[streams[index]].picture;
            lists.append(nb::make_tuple(rows_of(found[index]),
                                        picture.width == 0 ? nb::make_tuple(model().input.height, model().input.width)
                                                           : nb::make_tuple(picture.height, picture.width)));
        }
        return lists;
    }

    std::vector<float> probabilities(std::size_t stream) {
        const HostTensor found = class_probabilities(model(), runner_.queue().read(output(stream, 0)));
        return {found.floats().begin(), found.floats().end()};
    }

private:
    struct StreamInputs {
        /// For each input, where the host's values land on another device.
        std::vector<std::shared_ptr<Buffer>> staging;
        RgbView picture; ///< The last frame's size, or zeros when it was a tensor.
    };

    const Model& model() const { return runner_.network().model(); }

    std::vector<std::vector<Detection>> find_objects(const std::vector<std::int64_t>& streams,
                                                     const DetectionOptions& options) {
        const nb::gil_scoped_release unlocked;
        if (!detector_ || detector_->first != options) {
            detector_.emplace(options, Detector(runner_, options));
        }
        std::vector<std::vector<Detection>> found = detector_->second.detect(runner_.queue(), streams);
        for (std::size_t index = 0; index < streams.size(); ++index) {
            const RgbView& picture = streams_.at(streams[index]).picture;
            found[index] = in_source(std::move(found[index]), model().input, picture.width, picture.height);
        }
        return found;
    }

    void check(std::size_t stream, std::size_t input, const Array& array) {
        runner_.stream(stream); // Checks the index.
        require(input < model().graph.inputs().size(), "the network has no input ", input);
        const auto& [name, value] = model().graph.inputs()[input];
        const Shape& shape = model().graph.shape(value);
        const std::string place = device_of(array);
        const std::string& device = runner_.network().device().name();
        require(place == "cpu" || place == device, "the input '", name, "' is on ", place, " but the model runs on ",
                device);
        if (array.dtype() != nb::dtype<std::uint8_t>()) {
            const TensorDesc desc = desc_of(array);
            require(desc.shape == shape, "the input '", name, "' is ", to_string(desc.shape),
                    " but the model was made for ", to_string(shape));
            return;
        }
        require(input == 0 && model().input.width > 0, "the input '", name, "' takes floats, not a picture");
        picture_of(array);
    }

    void preprocess(std::size_t stream, const Array& array) {
        const RgbView picture = picture_of(array);
        runner_.stream(stream).write_picture(picture);
        streams_[stream].picture = picture;
    }

    Tensor on_device(std::size_t stream, std::size_t input, const Array& array) {
        if (input == 0) {
            streams_[stream].picture = {};
        }
        Device& device = runner_.queue().device();
        const TensorDesc desc = desc_of(array);
        if (device_of(array) == device.name()) {
            return {device.borrow(const_cast<void*>(array.data()), desc.span_bytes()), desc};
        }
        std::shared_ptr<Buffer>& staging = streams_[stream].staging[input];
        if (!staging || staging->bytes() < desc.span_bytes()) {
            staging = device.allocate(desc.span_bytes());
        }
        Tensor staged(staging, desc);
        runner_.queue().write_span(staged, array.data());
        return staged;
    }

    Runner runner_;
    std::vector<StreamInputs> streams_;
    /// With the options that it was made for.
    std::optional<std::pair<DetectionOptions, Detector>> detector_;
};

void bind_rules(nb::module_& module) {
    nb::class_<Keep>(module, "Keep"); // NOLINT(bugprone-unused-raii)
    module.def("parse_keep", parse_keep);

    nb::enum_<RuleChoice::Base>(module, "RuleBase")
        .value("off", RuleChoice::Base::off)
        .value("lossless", RuleChoice::Base::lossless)
        .value("auto", RuleChoice::Base::automatic);
    nb::class_<RuleChoice>(module, "RuleChoice")
        .def(nb::init<>())
        .def_rw("base", &RuleChoice::base)
        .def_rw("keep", &RuleChoice::keep)
        .def_rw("level", &RuleChoice::level)
        .def_rw("radius", &RuleChoice::radius)
        .def_rw("layer_threshold", &RuleChoice::layer_threshold)
        .def_rw("refresh_period", &RuleChoice::refresh_period)
        .def_rw("back_off", &RuleChoice::back_off)
        .def_rw("sweep_period", &RuleChoice::sweep_period)
        .def_rw("audits", &RuleChoice::audits)
        .def("use_profile", [](RuleChoice& choice, const nb::bytes& path) {
            choice.base = RuleChoice::Base::profile;
            choice.profile = {path.c_str(), path.size()};
        });
}

} // namespace

void bind_runner(nb::module_& module) {
    bind_rules(module);
    nb::class_<ArrayRunner>(module, "Runner")
        .def(nb::init<const Network&, std::size_t, const RuleChoice&, std::optional<std::uintptr_t>>(), nb::arg(),
             nb::arg(), nb::arg(), nb::arg().none())
        .def_prop_ro(
            "queue",
            [](ArrayRunner& self) { return reinterpret_cast<std::uintptr_t>(self.runner().queue().native_handle()); })
        .def("run", &ArrayRunner::run, WithoutGil())
        .def(
            "wait", [](ArrayRunner& self) { self.runner().queue().synchronize(); }, WithoutGil())
        .def("view_output", [](ArrayRunner& self, std::size_t stream,
                               std::size_t index) { return array_of(self.output(stream, index)); })
        .def("copy_output", [](ArrayRunner& self, std::size_t stream,
                               std::size_t index) { return array_of(self.copy_output(stream, index)); })
        .def("read_output", &ArrayRunner::read_output, WithoutGil())
        .def("detect", &ArrayRunner::detect, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg())
        .def("probabilities", &ArrayRunner::probabilities, WithoutGil())
        .def("reset", [](ArrayRunner& self, std::size_t stream) { self.runner().stream(stream).reset(); })
        .def("misses_keep",
             [](ArrayRunner& self, std::size_t stream) { return self.runner().stream(stream).misses_keep(); })
        .def(
            "statistics",
            [](ArrayRunner& self, std::size_t stream) {
                using Name = std::optional<std::string>;
                const Statistics found = self.runner().stream(stream).statistics();
                return std::tuple(
                    found.frames, found.dense_frames, found.work_share,
                    found.audits ? found.audits->agreement.value() : std::nullopt,
                    found.audits ? Name(name_of(found.audits->verdict())) : std::nullopt, found.backed_off_frames,
                    found.back_off_reason ? Name(name_of(*found.back_off_reason)) : std::nullopt, found.time_share);
            },
            WithoutGil());
}

} // namespace convoy::python
