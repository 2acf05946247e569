// The CPU's vectorised kernels, on random shapes, layouts, masks and numbers of threads.

#include "ops/harness/scoreboard.hpp"
#include "ops/harness/trial.hpp"
#include "ops/table/conv_case.hpp"
#include "ops/table/geometry_cases.hpp"
#include "support/testing.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/backends/threads.hpp>
#include <convoy/ops/reduce.hpp>
#include <convoy/ops/softmax.hpp>

namespace convoy::cases {
namespace {

constexpr testing::Needs needs_cpu{"the CPU backend", [] { return testing::test_device()->name() == "cpu"; }};

/// The plan of the first kernel that accepts.
std::pair<const Kernel*, std::shared_ptr<const Plan>> first_offer(Device& device, const Problem& problem) {
    for (const Kernel& kernel : device.kernels()) {
        if (kernel.op == problem.op.name()) {
            if (std::shared_ptr<const Plan> plan = kernel.offer(device, problem).plan) {
                return {&kernel, plan};
            }
        }
    }
    fail(ErrorKind::unsupported, "no kernel takes ", problem.op.name());
}

bool has_simd_kernels(Device& device) {
    const Case plain = conv_case({.channels = {8}, .filters = 8});
    return first_offer(device, Answers(plain).problem({.mode = Mode::exact})).first->name == "simd";
}

Variant drawn_variant(const Case& tested, bool float32_only, Random& random) {
    using enum Precision;
    const std::vector<Layout> layouts = {Layout::drawn, Layout::drawn, Layout::drawn, Layout::nhwc, Layout::nchw};
    return {.precision = float32_only ? f32 : random.pick<Precision>({f32, f32, f16, bf16}),
            .mode = Mode::exact,
            .sparse = tested.reads && random.chance(0.5),
            .input_layout = random.pick(layouts),
            .output_layout = random.pick(layouts),
            .parameters = static_cast<Parameters>(random.pick<int>({0, 0, 1, 1, 2, 3, 4}))};
}

TEST_CASE("a vectorised kernel takes each geometry, and gives the general kernel's bits" *
          doctest::test_suite("geometries") * needs_cpu) {
    const std::shared_ptr<Device> device = open_device("cpu");
    const bool has_simd = has_simd_kernels(*device);
    Arena arena(*device, Arena::Kind::fenced);
    Scoreboard scoreboard(200); // It also runs under an emulator.
    for (const Geometries& geometries : all_geometries()) {
        int valid = 0;
        for (int seed = 0; seed < geometries.count; ++seed) {
            const std::optional<Case> tested = geometries.at(seed);
            valid += tested ? 1 : 0;
            if (!tested || !is_selected(*tested)) {
                continue;
            }
            Random random(tested->name);
            const Variant variant = drawn_variant(*tested, geometries.float32_only, random);
            set_threads(*device, random.integer(1, 3));
            Answers answers(*tested);
            const auto offer = first_offer(*device, answers.problem(variant));
            const bool is_general = offer.first->name == "general" || offer.first->name == "image";
            CHECK_MESSAGE(!(has_simd && is_general), tested->name, " [", variant.name(), "]");
            scoreboard.run(*offer.first, *tested, variant, [&] {
                Trial trial(arena, answers, variant, offer.second);
                variant.sparse ? check_sparse(trial, random) : check_dense(trial);
                return trial.findings;
            });
        }
        CHECK_MESSAGE(valid > geometries.count / 2, geometries.name);
    }
}

TEST_CASE("fast mode gives the same bits on any number of threads" * doctest::test_suite("geometries") * needs_cpu) {
    const std::vector<Case> cases = {
        conv_case({.channels = {3}, .filters = 16, .size = 130}),
        conv_case({.channels = {16}, .filters = 8, .size = 130, .kernel = 1}),
        conv_case({.channels = {12}, .filters = 12, .size = 130, .groups = 12}),
        conv_case({.channels = {700}, .filters = 100, .size = 1, .kernel = 1}), // oneDNN takes this one.
        {"softmax", std::make_shared<Softmax>(SoftmaxOptions{1}), {{{201, 777}}}},
        {"sum", std::make_shared<Reduce>(ReduceOptions{ReduceKind::sum, {0, 1}}), {{{201, 777}}}},
    };
    const Variant variant{.input_layout = Layout::nhwc, .output_layout = Layout::nhwc};
    const std::shared_ptr<Device> device = open_device("cpu");
    Arena arena(*device, Arena::Kind::fenced);
    for (const Case& tested : cases) {
        Answers answers(tested);
        const auto run_on = [&](int threads) {
            set_threads(*device, threads);
            Trial trial(arena, answers, variant, first_offer(*device, answers.problem(variant)).second);
            check_dense(trial);
            CHECK_MESSAGE(trial.findings.empty(), tested.name, trial.findings.report());
            return trial.outputs[0].read(trial.findings);
        };
        const std::vector<double> on_one = run_on(1);
        for (const int threads : {2, 5}) {
            CHECK_MESSAGE(std::ranges::equal(run_on(threads), on_one, same_bits), tested.name, " on ", threads);
        }
    }
}

} // namespace
} // namespace convoy::cases
