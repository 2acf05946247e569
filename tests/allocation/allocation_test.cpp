// Each allocation of a piece of work fails in turn. The work must say so or give the right result, and leak nothing.

#include "allocation/failing_new.hpp"
#include "net/frames.hpp"

#include <convoy/core/error.hpp>
#include <convoy/net/detection.hpp>
#include <convoy/net/npy.hpp>
#include <convoy/net/profile.hpp>

namespace convoy::testing {
namespace {

using Results = std::vector<HostTensor>;

/// Nothing when the work reported the failure.
std::optional<Results> attempt(const std::function<Results()>& work, std::int64_t successes, bool& has_failed) {
    has_failed = true;
    try {
        const FailingAllocation failure(successes);
        Results results = work();
        has_failed = FailingAllocation::has_failed();
        return results;
    } catch (const std::bad_alloc&) {
        return std::nullopt;
    } catch (const Error& error) {
        CHECK_MESSAGE(error.kind() == ErrorKind::out_of_memory, std::string(error.what()));
        return std::nullopt;
    }
}

/// Tries one point in every `step`.
void fail_each_allocation(const std::function<Results()>& work, std::int64_t step = 1) {
    const Results expected = work();
    bool has_failed = true;
    std::int64_t successes = 0;
    for (; has_failed; successes += step) {
        const std::int64_t before = live_allocations();
        bool is_right = true;
        if (const std::optional<Results> found = attempt(work, successes, has_failed)) {
            is_right = same_bits(*found, expected);
        }
        const std::int64_t leaked = live_allocations() - before;
        INFO("allocation ", successes);
        CHECK(is_right);
        CHECK(leaked <= 0);
    }
    CHECK(successes > step);
}

HostTensor as_tensor(const std::string& letters) { return {{std::ssize(letters)}, {letters.begin(), letters.end()}}; }

Results run_frames(const Network& network, const RunnerOptions& options) {
    Runner runner(network, options);
    const HostTensor frame = random_tensor(input_shape(network.model()), 1, 0, 1);
    for (int index = 0; index < 4; ++index) {
        for (std::size_t stream = 0; stream < runner.stream_count(); ++stream) {
            runner.stream(stream).upload(with_patch(frame, index, 2, 3, 1));
        }
        runner.run();
    }
    runner.statistics();
    return runner.outputs();
}

const std::string gates = "tests/data/darknet/gates/model.cfg";
const std::string detector = "tests/data/darknet/yolo-new-coords/model.cfg";

} // namespace

TEST_CASE("Reading a Darknet model") {
    for (const std::string& path : {gates, detector}) {
        fail_each_allocation([&] { return Results{as_tensor(fingerprint(load_model(path)))}; });
    }
}

TEST_CASE("Planning and running a network") {
    for (const auto& [path, options] : {std::pair{gates, RunnerOptions{}},
                                        {gates, {.rule = ChangeRule::typical().without_back_off(), .streams = 2}},
                                        {detector, {.keep = Keep{0.97}}}}) {
        const Model model = load_model(path);
        const RunnerOptions chosen = options;
        fail_each_allocation([&] { return run_frames(Network(test_device(), model), chosen); });
    }
}

TEST_CASE("A runner goes on after a frame that failed") {
    const Network network(test_device(), load_model(gates));
    const HostTensor frame = random_tensor(input_shape(network.model()), 1, 0, 1);
    const HostTensor next = with_patch(frame, 1, 2, 3, 1);
    const Results expected = Runner(network, ChangeRule::lossless().without_back_off()).infer(next);
    bool has_failed = true;
    for (std::int64_t successes = 0; has_failed; ++successes) {
        Runner runner(network, ChangeRule::lossless().without_back_off());
        attempt([&] { return runner.infer(frame), runner.infer(next); }, successes, has_failed);
        INFO("allocation ", successes);
        CHECK(same_bits(runner.infer(next), expected));
    }
}

TEST_CASE("After its first frames, a runner of several streams allocates nothing") {
    const Network network(test_device(), load_model(gates));
    const HostTensor frame = random_tensor(input_shape(network.model()), 1, 0, 1);
    for (const auto& rule : {std::optional<ChangeRule>(), std::optional(ChangeRule::typical().without_back_off())}) {
        Runner runner(network, {.rule = rule, .streams = 3});
        for (int index = 0; index < 8; ++index) {
            for (std::size_t stream = 0; stream < runner.stream_count(); ++stream) {
                runner.stream(stream).upload(with_patch(frame, index, 2, 3, 1));
            }
            const auto run = [&] { return runner.run(), Results(); };
            bool has_allocated = false;
            index < 4 ? run() : attempt(run, 0, has_allocated);
            CHECK_FALSE(has_allocated);
        }
    }
}

TEST_CASE("Writing and reading files") {
    const TemporaryFolder folder;
    const std::string array = folder.path() / "values.npy";
    fail_each_allocation([&] {
        write_npy(array, random_tensor({2, 3, 5}, 1));
        return Results{read_npy(array)};
    });

    const Network network(test_device(), load_model(gates));
    const Profile profile{fingerprint(network.model()), ChangeRule::typical(), Keep{0.97}, 32, 32};
    const std::string path = folder.path() / "profile.json";
    fail_each_allocation([&] {
        const Profile before = std::filesystem::exists(path) ? load_profile(path, network) : profile;
        save_profile(before, path);
        return Results{as_tensor(to_json(before))};
    });
    CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 2);
}

TEST_CASE("Reading an ONNX model" * doctest::test_suite("data")) {
    const std::string path = data_file("models/ultraface-RFB-320.onnx");
    fail_each_allocation([&] { return Results{as_tensor(fingerprint(load_model(path)))}; }, 61);
}

} // namespace convoy::testing
