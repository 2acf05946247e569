#include "arrays.hpp"
#include "results.hpp"

#include <convoy/core/error.hpp>
#include <convoy/net/evaluation.hpp>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace convoy::python {
namespace {

/// A picture, its time and its file's name.
using Picture = std::tuple<Array, double, nb::bytes>;

Evaluation make_evaluation(const Network& network, const Network& reference, const nb::bytes& truth,
                           std::vector<RuleChoice> rules, std::vector<std::optional<double>> fps,
                           std::optional<float> threshold, std::optional<float> nms, std::vector<std::int64_t> classes,
                           std::vector<std::string> names) {
    const EvaluationOptions options{{truth.c_str(), truth.size()},
                                    std::move(rules),
                                    std::move(fps),
                                    detection_options(threshold, nms, std::nullopt, std::move(classes)),
                                    std::move(names)};
    const nb::gil_scoped_release unlocked;
    return {network, reference, options};
}

void add(Evaluation& evaluation, const std::vector<Picture>& pictures) {
    std::vector<EvaluationFrame> frames;
    for (const auto& [array, time, file] : pictures) {
        require(array.dtype() == nb::dtype<std::uint8_t>(), "a picture's samples are uint8");
        const RgbView view = picture_of(array);
        frames.push_back({[view](Runner& runner) { runner.stream(0).write_picture(view); },
                          view.width,
                          view.height,
                          time,
                          {file.c_str(), file.size()}});
    }
    const nb::gil_scoped_release unlocked;
    evaluation.add(frames);
}

} // namespace

void bind_evaluation(nb::module_& module) {
    nb::class_<Evaluation>(module, "Evaluation")
        .def("add", add)
        .def(
            "report",
            [](Evaluation& self) {
                const EvaluationReport report = self.report();
                return std::pair(to_json(report), to_svg(report));
            },
            WithoutGil());
    module.def("make_evaluation", make_evaluation, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
               nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg());
}

} // namespace convoy::python
