// A harness that misses faults passes everything. These plant each kind in a right kernel and expect to hear of it.

#include "ops/harness/trial.hpp"
#include "ops/table/conv_case.hpp"
#include "support/testing.hpp"

#include <convoy/backends/backends.hpp>

#include <cmath>
#include <cstring>

namespace convoy::cases {
namespace {

/// Gets the arguments, and a function that runs the right kernel.
using Fault = std::function<void(Arguments, const std::function<void(const Arguments&)>&)>;

class FaultyPlan final : public Plan {
public:
    FaultyPlan(Device& device, const Problem& problem, Fault fault)
        : Plan(device, problem), fault_(std::move(fault)),
          right_(device.plan(problem.op, {problem.inputs.begin(), problem.inputs.end()}, problem.outputs,
                             problem.options, "general")) {
        reserve_scratch(right_->scratch_bytes());
    }

    void execute(Stream& stream, const Arguments& arguments) const override {
        fault_(arguments, [&](const Arguments& changed) { right_->execute(stream, changed); });
    }

private:
    Fault fault_;
    std::shared_ptr<const Plan> right_;
};

std::string report_on(Mode mode, bool sparse, const Fault& fault) {
    const std::shared_ptr<Device> cpu = open_device("cpu");
    const Case tested = conv_case({.channels = {3}, .filters = 5, .size = {6, 35}, .batch = 2});
    const Variant variant{.mode = mode, .sparse = sparse, .parameters = Parameters::operands};
    const Problem problem{*tested.op, descs_of(variant.place_inputs(tested)), std::vector<HostTensor>(3),
                          descs_of(variant.place_outputs(tested)), variant.options()};
    Arena arena(*cpu, Arena::Kind::shared);
    Answers answers(tested);
    std::string report;
    for (const char* seed : {"a", "b", "c"}) {
        Trial trial(arena, answers, variant, std::make_shared<FaultyPlan>(*cpu, problem, fault));
        Random random(seed);
        sparse ? check_sparse(trial, random) : check_dense(trial);
        report += trial.findings.report();
    }
    return report;
}

/// A fault that follows a right run.
Fault after(const std::function<void(const Arguments&)>& damage) {
    return [=](const Arguments& arguments, const auto& run) {
        run(arguments);
        damage(arguments);
    };
}

Fault in_output(std::int64_t offset, float (*change)(float)) {
    return after([=](const Arguments& arguments) {
        float& value = arguments.outputs[0].data<float>()[offset];
        value = change(value);
    });
}

/// A fault in the changes that the right kernel is given, from the second frame on.
Fault given(const std::function<void(Changes&)>& change) {
    return [=](Arguments arguments, const auto& run) {
        if (arguments.changes && arguments.outputs[0].data<float>()[0] != poison_value(DType::float32)) {
            change(*arguments.changes);
        }
        run(arguments);
    };
}

Fault with_threshold(float threshold) {
    return given([=](Changes& changes) {
        changes.threshold = changes.threshold.device().upload({{2}, {threshold, threshold}});
    });
}

Fault in_mask(std::int64_t word, std::uint32_t flipped) {
    return after([=](const Arguments& arguments) {
        arguments.changes.value_or(Changes()).output.data<std::uint32_t>()[word] ^= flipped;
    });
}

TEST_CASE("the harness finds planted faults") {
    const auto expect = [](const char* finding, Mode mode, bool sparse, const Fault& fault) {
        const std::string report = report_on(mode, sparse, fault);
        CHECK_MESSAGE(report.find(finding) != std::string::npos, std::string(finding), " is not in: ", report);
        CHECK(report.size() < 10'000);
    };
    using enum Mode;
    CHECK(report_on(fast, true, after([](const Arguments&) {})).empty());

    expect("never written: 2100 of 2100", fast, false, [](const Arguments&, const auto&) {});
    expect("wrong values: 1 of", fast, false, in_output(9, [](float x) { return x + 1e-4F; }));
    expect("[0, 1, 0, 1] is", exact, false, in_output(9, [](float x) { return std::nextafter(x, INFINITY); }));
    expect("stray NaN", fast, false, in_output(0, [](float) { return NAN; }));
    expect("gaps or guards of output 0", fast, false, in_output(5, [](float) { return 0.0F; }));
    expect("gaps or guards of output 0", fast, false, in_output(-1, [](float) { return NAN; }));
    expect("in or near input 0", fast, false,
           after([](const Arguments& arguments) { arguments.inputs[0].data<float>()[1] = 0; }));

    expect("not published", fast, true, given([](Changes& changes) { changes.inputs.clear(); }));
    expect("wrong counts", fast, true, given([](Changes& changes) { changes.recomputed = {}; }));
    expect("written though no mask reaches it", fast, true, with_threshold(refresh_threshold));
    expect("marked though nothing moved", fast, true, with_threshold(0));
    expect("not published", exact, true, with_threshold(1e-6F));
    expect("past their limit", fast, true, with_threshold(100));
    expect("missing from the output mask", fast, true, in_mask(0, 1));
    expect("past the last column", fast, true, in_mask(1, 1U << 3));
}

} // namespace
} // namespace convoy::cases
