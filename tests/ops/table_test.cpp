// Runs the table of cases on each kernel of the device.

#include "ops/harness/scoreboard.hpp"
#include "ops/harness/trial.hpp"
#include "ops/table/drawn_cases.hpp"
#include "ops/table/resident.hpp"
#include "support/testing.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <set>

namespace convoy::cases {
namespace {

using testing::test_device;

/// How many variants of a case each kernel runs.
int depth() {
    const char* setting = std::getenv("CONVOY_TEST_DEPTH");
    return setting != nullptr ? std::max(std::atoi(setting), 1) : test_device()->name() == "cpu" ? 4 : 8;
}

bool op_allows(const Case& tested, const Variant& variant) {
    try {
        tested.op->check_options(descs_of(variant.place_inputs(tested)), variant.options());
        return true;
    } catch (const Error&) {
        return false;
    }
}

/// Each precision, in each mode, dense and sparse.
std::vector<Variant> arithmetics(const Case& tested) {
    using enum Precision;
    std::vector<Variant> variants;
    for (const Precision precision : {f32, tf32, f16, bf16, f64}) {
        for (const Mode mode : {Mode::fast, Mode::exact}) {
            Variant variant{precision, mode};
            if ((precision != tf32 || mode == Mode::fast) && op_allows(tested, variant)) {
                variants.push_back(variant);
                variant.sparse = true;
                variants.insert(variants.end(), tested.reads ? 1 : 0, variant);
            }
        }
    }
    return variants;
}

/// An op with few cases runs more variants of each, so that its kernels too meet every feature.
int depth_of(const Case& tested, const std::vector<Case>& family) {
    const auto siblings =
        std::ranges::count(family, tested.op->name(), [](const Case& other) { return other.op->name(); });
    const std::size_t least = tested.thorough ? arithmetics(tested).size() : 120 / siblings;
    return std::max(depth(), static_cast<int>(least));
}

Variant with_drawn_features(Variant variant, const Case& tested, Random& random) {
    using enum Layout;
    const std::vector<Layout> layouts = {
        nhwc, nhwc, padded, padded, nchw, aligned_slice, aligned_slice, odd_slice, transposed, mixed, misaligned_slice};
    variant.input_layout = random.pick(layouts);
    variant.output_layout = random.chance(0.65) ? variant.input_layout : random.pick(layouts);
    variant.parameters = static_cast<Parameters>(random.pick<int>({0, 0, 1, 1, 2, 3, 4}));
    // Only reals show the order of a sum.
    variant.data = variant.mode == Mode::exact && random.chance(0.75) ? tested.data[0] : random.pick(tested.data);
    return variant;
}

bool is_empty(const Problem& problem) {
    return std::ranges::all_of(problem.outputs, [](const TensorDesc& output) { return output.elements() == 0; });
}

/// Null when the kernel declines. Most do, so they are asked directly, which throws nothing.
std::shared_ptr<const Plan> plan_with(const Kernel& kernel, const Problem& problem) {
    if (!is_empty(problem)) {
        return kernel.offer(*test_device(), problem).plan;
    }
    std::vector<Operand> operands;
    for (std::size_t input = 0; input < problem.inputs.size(); ++input) {
        operands.push_back(problem.constants[input] ? Operand(problem.constants[input]) : problem.inputs[input]);
    }
    return test_device()->plan(problem.op, operands, problem.outputs, problem.options);
}

class TableRun {
public:
    explicit TableRun(Arena::Kind memory) : arena_(*test_device(), memory) {}

    const Scoreboard& scoreboard() const { return scoreboard_; }

    /// Draws variants until each kernel has accepted its share, so a kernel that takes few is tested as deeply as one
    /// that takes all. The draws depend on the case alone.
    void run(Answers& answers, std::vector<const Kernel*> kernels, int variants_for_each) {
        const Case& tested = answers.tested();
        Random random(tested.name);
        std::vector<Variant> order = arithmetics(tested);
        random.shuffle(order);
        std::map<const Kernel*, int> accepted;
        for (std::size_t draw = 0; draw < 24 * order.size() && !kernels.empty(); ++draw) {
            const Variant variant = with_drawn_features(order[draw % order.size()], tested, random);
            const Problem problem = answers.problem(variant);
            if (is_empty(problem)) {
                kernels = {kernels.back()};
            }
            std::erase_if(kernels, [&](const Kernel* kernel) {
                const bool ran = scoreboard_.run(*kernel, tested, variant,
                                                 [&] { return check(answers, variant, plan_with(*kernel, problem)); });
                return ran && ++accepted[kernel] >= share_of(*kernel, problem, variants_for_each);
            });
        }
    }

private:
    /// The CPU's general kernels are slow, and as the reference they run on each case anyway.
    static int share_of(const Kernel& kernel, const Problem& problem, int variants) {
        const bool slow = kernel.name == "general" && test_device()->name() == "cpu";
        return slow && problem.op.flops(problem.inputs) > 400'000 ? (variants + 3) / 4 : variants;
    }

    std::optional<Findings> check(Answers& answers, const Variant& variant, std::shared_ptr<const Plan> plan) {
        if (!plan) {
            return std::nullopt;
        }
        Trial trial(arena_, answers, variant, std::move(plan));
        Random random(answers.tested().name + variant.name());
        variant.sparse ? check_sparse(trial, random) : check_dense(trial);
        return trial.findings;
    }

    Arena arena_;
    // On Vulkan a check may have to compile its shaders.
    Scoreboard scoreboard_{test_device()->name().starts_with("vulkan") ? 200U : 20U};
};

/// Of the exact results in every type. Each exact kernel is compared with those, so this pins all backends.
std::string exact_hash(Answers& answers) {
    Random hash("");
    for (Variant variant : arithmetics(answers.tested())) {
        variant.data = answers.tested().data[0];
        if (variant.mode != Mode::exact || variant.sparse) {
            continue;
        }
        for (const Target& target : answers.targets(variant)) {
            for (const double value : target.low) {
                hash.absorb(std::isnan(value) ? 1 : std::bit_cast<std::uint64_t>(value));
            }
        }
    }
    return std::to_string(hash.next());
}

/// A family's committed hashes: a line for each case, with its hash and its name.
class HashFile {
public:
    explicit HashFile(const Family& family) : path_("tests/ops/hashes/" + family.name + ".txt") {
        std::ifstream file(path_);
        for (std::string hash, name; file >> hash >> std::ws && std::getline(file, name);) {
            hashes_[name] = hash;
        }
    }

    void check(Answers& answers) {
        const std::string& name = answers.tested().name;
        try {
            const std::string hash = exact_hash(answers);
            if (updating_) {
                hashes_[name] = hash;
            } else if (hashes_[name] != hash && ++differing_ <= 5) {
                FAIL_CHECK(text(name, ": the exact results hash to ", hash, ", but ", path_, " has '", hashes_[name],
                                "'. CONVOY_UPDATE_HASHES=1 rewrites it"));
            }
        } catch (const Error& error) {
            FAIL_CHECK(text(name, ": ", error.what()));
        }
    }

    void save_if_updating(const std::vector<Case>& cases) {
        if (updating_) {
            std::ofstream file(path_);
            for (const Case& tested : cases) {
                file << (hashes_[tested.name].empty() ? "" : text(hashes_[tested.name], ' ', tested.name, '\n'));
            }
            CHECK_MESSAGE(file.flush().good(), path_);
        }
    }

private:
    std::string path_;
    std::map<std::string, std::string> hashes_;
    bool updating_ = std::getenv("CONVOY_UPDATE_HASHES") != nullptr;
    int differing_ = 0;
};

TEST_CASE("every kernel agrees with the oracle, the exact bits and the change rule") {
    TableRun table(Arena::Kind::shared);
    for (const Family& family : families()) {
        HashFile hashes(family);
        const std::vector<Case> cases = family.cases();
        std::set<std::string> names;
        for (const Case& tested : cases) {
            CHECK_MESSAGE(names.insert(tested.name).second, "two cases are named ", tested.name);
            const std::vector<const Kernel*> kernels = selected_kernels(*test_device(), tested);
            if (is_selected(tested) && !kernels.empty()) {
                Answers answers(tested);
                if (has_exact_mode(*test_device())) {
                    hashes.check(answers);
                }
                table.run(answers, kernels, depth_of(tested, cases));
            }
        }
        hashes.save_if_updating(cases);
    }
}

// For machines that are too slow for the test above, which includes it.
TEST_CASE("the exact results have the committed hashes" * doctest::test_suite("hashes") * doctest::skip()) {
    int checked = 0;
    for (const Family& family : families()) {
        HashFile hashes(family);
        for (const Case& tested : family.cases()) {
            if (is_selected(tested)) {
                Answers answers(tested);
                hashes.check(answers);
                ++checked;
            }
        }
    }
    CHECK(checked > 0);
}

constexpr testing::Needs needs_all_kernels{"CONVOY_TEST_KERNELS unset",
                                           [] { return std::getenv("CONVOY_TEST_KERNELS") == nullptr; }};

TEST_CASE("every case has a kernel in each precision and mode" * needs_all_kernels) {
    for (const Family& family : families()) {
        for (const Case& tested : family.cases()) {
            const std::vector<const Kernel*> kernels = selected_kernels(*test_device(), tested);
            if (!is_selected(tested)) {
                continue;
            }
            Answers answers(tested);
            for (Variant variant : arithmetics(tested)) {
                variant.input_layout = variant.output_layout = Layout::mixed;
                variant.parameters = Parameters::laid_out_operands;
                const Problem problem = answers.problem(variant);
                const bool accepted = std::any_of(kernels.rbegin(), kernels.rend(),
                                                  [&](const Kernel* kernel) { return plan_with(*kernel, problem); });
                REQUIRE_MESSAGE(accepted, tested.name, " [", variant.name(), "]");
            }
        }
    }
}

TEST_CASE("a few runs of every kernel, each tensor in its own allocation" * doctest::test_suite("quick") *
          doctest::skip()) {
    TableRun table(Arena::Kind::isolated);
    Random random("quick");
    for (const Family& family : families()) {
        std::vector<Case> cases = family.cases();
        random.shuffle(cases);
        for (const Case& tested : cases) {
            std::vector<const Kernel*> kernels = selected_kernels(*test_device(), tested);
            std::erase_if(kernels,
                          [&](const Kernel* kernel) { return table.scoreboard().runs(*kernel) >= 2 * depth(); });
            if (is_selected(tested) && !kernels.empty()) {
                Answers answers(tested);
                table.run(answers, kernels, 1);
            }
        }
    }
}

TEST_CASE("small drawn layers agree with the oracle" * doctest::test_suite("drawn") * doctest::skip()) {
    TableRun table(Arena::Kind::isolated);
    for_each_drawn_case(DrawnSize::small, 20, [&](const Case& tested) {
        const std::vector<const Kernel*> kernels = selected_kernels(*test_device(), tested);
        if (is_selected(tested) && !kernels.empty()) {
            Answers answers(tested);
            table.run(answers, kernels, depth());
        }
    });
}

} // namespace
} // namespace convoy::cases
