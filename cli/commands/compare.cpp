#include "cli/model.hpp"
#include "cli/output/console.hpp"
#include "cli/output/reports.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <iomanip>
#include <limits>
#include <map>

namespace convoy::cli {
namespace {

/// Rounding errors add up from layer to layer, so these are far above one rounding of each type.
double usual_tolerance(Precision precision) {
    switch (precision) {
    case Precision::f32: return 1e-4;
    case Precision::tf32:
    case Precision::f16: return 3e-2;
    case Precision::bf16: break;
    }
    return 2e-1;
}

struct Difference {
    /// Elements with other bits. All NaNs count as one value.
    std::int64_t unequal = 0;
    /// Infinite where only one side is finite.
    double largest = 0;
    std::size_t place = 0;
    /// The reference's largest finite magnitude.
    double scale = 0;

    double relative() const { return largest == 0 ? 0 : largest / scale; }
};

Difference measure(std::span<const float> reference, std::span<const float> other) {
    Difference difference;
    for (std::size_t i = 0; i < reference.size(); ++i) {
        const float a = reference[i];
        const float b = other[i];
        if (std::isfinite(a)) {
            difference.scale = std::max<double>(difference.scale, std::abs(a));
        }
        if (std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b) || (std::isnan(a) && std::isnan(b))) {
            continue;
        }
        const double gap = std::isnan(a - b) ? std::numeric_limits<double>::infinity() : std::abs(double{a} - b);
        if (difference.unequal++ == 0 || gap > difference.largest) {
            difference.largest = gap;
            difference.place = i;
        }
    }
    return difference;
}

Shape index_of(std::size_t place, const Shape& shape) {
    Shape index(shape.size());
    for (std::size_t axis = shape.size(); axis-- > 0; place /= shape[axis]) {
        index[axis] = static_cast<std::int64_t>(place % shape[axis]);
    }
    return index;
}

/// One backend's runner.
class Side {
public:
    Side(const Network& network, const RunnerOptions& options) : runner(network, options), loader_(network.model()) {}

    std::vector<HostTensor> infer(const Frame& frame) {
        loader_.load(frame, runner);
        runner.run();
        return runner.outputs();
    }

    Runner runner;

private:
    FrameLoader loader_;
};

/// Holds one backend against the reference.
class Comparison {
public:
    /// With no tolerance, the bits must be the same.
    Comparison(Runner& reference, Side other, std::optional<double> tolerance)
        : reference_(&reference), other_(std::move(other)), tolerance_(tolerance) {
        // Devices may add different copies for their layouts, so layers are paired by name.
        std::map<std::string, std::size_t> places;
        const std::vector<Layer>& theirs = other_.runner.network().layers();
        for (std::size_t index = 0; index < theirs.size(); ++index) {
            places.emplace(theirs[index].name, index);
        }
        const std::vector<Layer>& ours = reference.network().layers();
        for (std::size_t index = 0; index < ours.size(); ++index) {
            const auto match = places.find(ours[index].name);
            if (match != places.end() && theirs[match->second].shape == ours[index].shape) {
                pairs_.emplace_back(index, match->second);
            }
        }
    }

    /// The reference has run this frame and given `expected`. Only the first difference is kept.
    void check_frame(const Frame& frame, const std::vector<HostTensor>& expected) {
        const std::vector<HostTensor> outputs = other_.infer(frame);
        for (const auto& [ours, theirs] : pairs_) {
            const Layer& layer = reference_->network().layers()[ours];
            check(text("layer ", layer.name, " (", layer.op, ")"), reference_->read_layer(ours),
                  other_.runner.read_layer(theirs));
        }
        for (std::size_t index = 0; index < outputs.size(); ++index) {
            check(text("output ", index), expected[index], outputs[index]);
        }
        ++frames_;
    }

    bool differs() const { return !failure_.empty(); }

    std::string verdict() const {
        if (differs()) {
            return failure_;
        }
        const std::string extent = text(counted(std::ssize(pairs_), "layer"), " of ", counted(frames_, "frame"));
        if (worst_name_.empty()) {
            return text(sides(), " agree bit for bit in ", extent, '\n');
        }
        return text(sides(), " agree in ", extent, std::setprecision(3), ": the largest difference is ", worst_,
                    " of the largest value of ", printable(worst_name_), ", and the tolerance is ", *tolerance_, '\n');
    }

private:
    std::string sides() const {
        const auto side = [](const Network& network) {
            return text(network.device().name(), " (", name_of(network.options().precision), ")");
        };
        return text(side(reference_->network()), " and ", side(other_.runner.network()));
    }

    void check(const std::string& name, const HostTensor& expected, const HostTensor& found) {
        const Difference difference = measure(expected.floats(), found.floats());
        if (difference.unequal == 0 || differs()) {
            return;
        }
        if (tolerance_ && difference.relative() <= *tolerance_) {
            if (difference.relative() >= worst_) {
                worst_ = difference.relative();
                worst_name_ = name;
            }
            return;
        }
        failure_ = text(sides(), " first differ in ", printable(name), " of frame ", frames_, ": ", difference.unequal,
                        " of ", expected.elements(), " values, by up to ", std::setprecision(3), difference.largest,
                        ", which is ", difference.relative(), " of the largest value",
                        tolerance_ ? text(" (the tolerance is ", *tolerance_, ")") : "", "\nat ",
                        to_string(index_of(difference.place, expected.shape())), ": ", std::setprecision(9),
                        expected.floats()[difference.place], " against ", found.floats()[difference.place], '\n');
    }

    Runner* reference_;
    Side other_;
    std::optional<double> tolerance_;
    std::vector<std::pair<std::size_t, std::size_t>> pairs_;
    std::int64_t frames_ = 0;
    double worst_ = 0;
    std::string worst_name_;
    std::string failure_;
};

} // namespace

void compare_command(const Options& options) {
    require(options.inputs.size() == 1, "compare takes one INPUT, not ", options.inputs.size());
    require(options.backends.size() >= 2 && std::count(options.backends.begin(), options.backends.end(), "") == 0,
            "--backends takes two or more names, such as cpu,cuda");
    std::vector<std::shared_ptr<Device>> devices(options.backends.size());
    std::transform(options.backends.begin(), options.backends.end(), devices.begin(), open_backend);
    std::vector<Input> inputs = open_inputs(options);
    Input& input = inputs.front();
    const Model model = load_model_for(options, inputs, MissingWeights::refuse);

    NetworkOptions reference_options = options.network;
    reference_options.precision = options.reference_precision.value_or(options.network.precision);
    std::optional<double> tolerance = options.tolerance;
    if (!tolerance && options.network.mode != Mode::exact) {
        tolerance = std::max(usual_tolerance(options.network.precision), usual_tolerance(reference_options.precision));
    }
    const Network reference_network(devices.front(), model, reference_options);
    RunnerOptions keeping = options.rule.runner_options(reference_network);
    keeping.keep_layers = true;
    if (tolerance) {
        keeping.keep.reset(); // Rounding would lead the backends' audits to different rules.
    }
    if (keeping.rule) {
        keeping.rule->back_off = false; // Backends would back off on different frames.
    }
    Side reference(reference_network, keeping);
    std::vector<Comparison> comparisons;
    for (std::size_t index = 1; index < devices.size(); ++index) {
        comparisons.emplace_back(reference.runner, Side(Network(devices[index], model, options.network), keeping),
                                 tolerance);
    }

    bool differ = false;
    for (ProgressBar progress(input.expected_frames(), !options.quiet); !differ; progress.advance()) {
        const std::optional<Frame> frame = input.next();
        if (!frame) {
            break;
        }
        const std::vector<HostTensor> expected = reference.infer(*frame);
        for (Comparison& comparison : comparisons) {
            comparison.check_frame(*frame, expected);
            differ = differ || comparison.differs();
        }
    }
    for (const Comparison& comparison : comparisons) {
        print(comparison.verdict());
    }
    if (differ) {
        throw std::runtime_error("the backends differ");
    }
}

} // namespace convoy::cli
