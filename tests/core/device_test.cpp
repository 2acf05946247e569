// Plans, recordings and the choice of backend, on mock devices.

#include "mock_device.hpp"
#include "support/testing.hpp"

#include <convoy/core/backend.hpp>

#include <cstdlib>

namespace convoy {
namespace {

using mock::Add;
using mock::HostDevice;

TensorDesc floats(Shape shape) { return TensorDesc::contiguous(DType::float32, std::move(shape)); }

struct Sum {
    std::shared_ptr<HostDevice> device = std::make_shared<HostDevice>();
    std::unique_ptr<Stream> stream = device->create_stream();
    TensorDesc desc = floats({1, 1, 2, 2});
    Tensor a = device->upload({desc.shape, {1, 2, 3, 4}});
    Tensor b = device->upload({desc.shape, {10, 20, 30, 40}});
    Tensor sum = device->zeros(desc);

    std::shared_ptr<const Plan> plan(const PlanOptions& options = {}, std::string_view kernel = {}) const {
        return device->plan(Add(), {desc, desc}, {desc}, options, kernel);
    }
};

TEST_CASE_FIXTURE(Sum, "the first kernel that accepts is chosen, and refusals are explained") {
    device->add_kernel({"add", "picky", [](Device&, const Problem&) { return Offer::decline("never"); }});
    CHECK(plan()->kernel_name() == "plain");
    device->add_kernel({"add", "custom", mock::offer_add});
    CHECK(plan()->kernel_name() == "custom");
    CHECK(plan({}, "plain")->kernel_name() == "plain");
    CHECK_ERROR(plan({}, "picky"), "picky declined: never");
    CHECK_ERROR(plan({}, "absent"), "no kernel named 'absent'");

    const TensorDesc halves = TensorDesc::contiguous(DType::float16, {3});
    CHECK_ERROR(device->plan(Add(), {halves, halves}, {halves}), "add(float16 [3], float16 [3]): mock has no kernel");
    CHECK_ERROR(device->plan(Add(), {halves, halves}, {halves}), "never; plain declined: float32 only");
    const TensorDesc nothing = TensorDesc::contiguous(DType::float16, {0, 3});
    CHECK(device->plan(Add(), {nothing, nothing}, {nothing})->kernel_name() == "empty");
}

TEST_CASE_FIXTURE(Sum, "planning checks the outputs") {
    CHECK_ERROR(device->plan(Add(), {desc, desc}, {}), "add: has 1 outputs, not 0");
    CHECK_ERROR(device->plan(Add(), {desc, desc}, {floats({4})}),
                "float32 [4] but the inputs give float32 [1, 1, 2, 2]");
    CHECK_ERROR(device->plan(Add(), {desc, desc}, {TensorDesc::contiguous(DType::float64, desc.shape)}), "float64");
    CHECK_ERROR(device->plan(Add(), {desc, desc}, {broadcast(floats({2}), desc.shape)}), "overlap");
    CHECK_ERROR(device->plan(Add(), {floats({3}), floats({3})}, {floats({3})}, {.sparse = true}), "no sparse form");
}

TEST_CASE_FIXTURE(Sum, "a run takes only what was planned") {
    const auto dense = plan();
    const auto other = std::make_shared<HostDevice>("other");
    CHECK_ERROR(stream->enqueue(*dense, {{a}, {sum}}), "2 inputs and 1 outputs, not 1 and 1");
    CHECK_ERROR(stream->enqueue(*dense, {{a, {}}, {sum}}), "add: input 1 is unset");
    CHECK_ERROR(stream->enqueue(*dense, {{a, b.reshaped({4})}, {sum}}), "[4] but the plan is for float32 [1, 1, 2, 2]");
    CHECK_ERROR(stream->enqueue(*dense, {{a.permuted({0, 1, 3, 2}), b}, {sum}}), "input 0 has strides");
    CHECK_ERROR(stream->enqueue(*dense, {{a, other->empty(desc)}, {sum}}), "on other but the op runs on mock");
    CHECK_ERROR(stream->enqueue(*dense, {{a, b}, {b}}), "do not run in place");
    CHECK_ERROR(stream->enqueue(*dense, {{a, b}, {sum}, {}, Changes()}), "a dense plan takes no changes");
    CHECK_ERROR(other->create_stream()->enqueue(*dense, {{a, b}, {sum}}), "on mock but the stream is on other");
    CHECK_ERROR(other->create_stream()->read(a), "on mock but the stream is on other");
    CHECK_ERROR(stream->enqueue(Call()), "no plan");
    CHECK(stream->read(sum).get(0) == 0);

    // The stride of an axis of one element does not count.
    stream->enqueue(*dense, {{Tensor(a.buffer(), {desc.dtype, desc.shape, {9, 7, 2, 1}}), b}, {sum}});
    CHECK(stream->read(sum).get(3) == 44);
}

TEST_CASE_FIXTURE(Sum, "a plan keeps its own copy of a constant") {
    const HostTensor constant(desc.shape, {5, 5, 5, 5});
    const auto packed = device->plan(Add(), {desc, constant}, {desc});
    constant.set(0, 100);
    stream->enqueue(*packed, {{a, {}}, {sum}});
    CHECK(stream->read(sum).get(0) == 6);
    CHECK_ERROR(stream->enqueue(*packed, {{a, b}, {sum}}), "planned as a constant");
}

TEST_CASE_FIXTURE(Sum, "scratch must be large enough, aligned, and on the device") {
    device->add_kernel({"add", "roomy", [](Device& own, const Problem& problem) -> Offer {
                            return std::make_shared<mock::AddPlan>(own, problem, 300);
                        }});
    const auto roomy = plan();
    CHECK(roomy->scratch_bytes() == 512);
    const Tensor bytes = device->empty(TensorDesc::contiguous(DType::uint8, {1024}));
    for (const Tensor& wrong : {Tensor(), bytes.slice(0, 0, 511), bytes.slice(0, 8, 512),
                                std::make_shared<HostDevice>("other")->empty(bytes.desc())}) {
        CHECK_ERROR(stream->enqueue(*roomy, {{a, b}, {sum}, wrong}), "needs 512 bytes of aligned scratch on mock");
    }
    CHECK_NOTHROW(stream->enqueue(*roomy, {{a, b}, {sum}, bytes.slice(0, 256, 512)}));
}

TEST_CASE_FIXTURE(Sum, "a sparse run checks its masks, thresholds and counter") {
    CHECK(mask_desc({2, 5, 3, 33}) == TensorDesc::contiguous(DType::uint32, {2, 3, 2}));
    CHECK(mask_desc({2, 5, 3, 32}).shape == Shape{2, 3, 1});
    const auto sparse = plan({.sparse = true});
    const Tensor in = device->empty(mask_desc(desc.shape));
    const Tensor out = device->empty(in.desc());
    const Tensor threshold = device->empty(floats({1}));
    const auto run = [&](const Changes& changes) { stream->enqueue(*sparse, {{a, b}, {sum}, {}, changes}); };
    CHECK_NOTHROW(run({{{0, in}, {0, in}}, out, threshold}));
    CHECK_ERROR(stream->enqueue(*sparse, {{a, b}, {sum}}), "a sparse plan needs changes");
    CHECK_ERROR(run({{{1, in}}, out, threshold}), "input 1 takes no change mask");
    CHECK_ERROR(run({{{2, in}}, out, threshold}), "no input 2");
    CHECK_ERROR(run({{{0, out}}, out, threshold}), "also the mask of input 0");
    CHECK_ERROR(run({{{0, b}}, out, threshold}), "the mask of input 0 is float32");
    CHECK_ERROR(run({{}, {}, threshold}), "the mask of output 0 is unset");
    CHECK_ERROR(run({{}, out, {}}), "the threshold of output 0 is unset");
    CHECK_ERROR(run({{}, out, threshold, threshold}), "the plan is for int64 [1]");
}

TEST_CASE_FIXTURE(Sum, "a recording runs in order, follows new values, and owns what it uses") {
    Tensor middle = device->empty(desc);
    auto recording = device->record({{plan(), {{a, b}, {middle}}}, {plan(), {{middle, a}, {sum}}}});
    CHECK(stream->read(sum).get(0) == 0);
    middle = b = {};
    CHECK(device->live_allocations == 4);
    stream->replay(*recording);
    CHECK(stream->read(sum).get(1) == 24);
    stream->fill_span(a, 0);
    stream->replay(*recording);
    CHECK(stream->read(sum).get(1) == 20);

    const auto other = std::make_shared<HostDevice>("other");
    CHECK_ERROR(other->create_stream()->replay(*recording), "on mock but the stream is on other");
    CHECK_ERROR(other->record(recording->calls()), "planned on mock but recorded on other");
    CHECK_ERROR(device->record({{plan(), {{a, {}}, {sum}}}}), "input 1 is unset");
    recording.reset();
    CHECK(device->live_allocations == 2);
}

/// Two mock backends, of which the better is missing, and CONVOY_BACKEND put back afterwards.
struct Backends {
    Backends() { unsetenv(variable); }
    ~Backends() { saved.empty() ? unsetenv(variable) : setenv(variable, saved.c_str(), 1); }
    Backends(const Backends&) = delete;
    Backends& operator=(const Backends&) = delete;

    std::string chosen(std::string_view choice = {}) const { return select_device(all, choice)->name(); }

    const char* variable = "CONVOY_BACKEND";
    std::string saved = [](const char* value) { return value != nullptr ? value : ""; }(std::getenv(variable));
    std::vector<Backend> all = {
        {"best", [](int) -> std::shared_ptr<Device> { fail(ErrorKind::unavailable, "no driver"); }},
        {"pair",
         [](int index) {
             if (index > 1) {
                 fail(ErrorKind::unavailable, "there are two devices");
             }
             return std::make_shared<HostDevice>(text("pair:", index));
         }},
    };
};

TEST_CASE_FIXTURE(Backends, "the argument chooses the backend, then the variable, then the best there is") {
    CHECK(chosen() == "pair:0");
    CHECK(chosen("pair:1") == "pair:1");
    setenv(variable, "pair:1", 1);
    CHECK(chosen() == "pair:1");
    CHECK(chosen("pair") == "pair:0");
    CHECK(chosen("auto") == "pair:0");
    setenv(variable, "", 1);
    CHECK(chosen() == "pair:0");
}

TEST_CASE_FIXTURE(Backends, "auto gives a reason only when it passes over a device that is there") {
    CHECK(choose_device(all).fallback_reason.empty());
    all[0].open = [](int) -> std::shared_ptr<Device> { throw BrokenDevice("it is busy"); };
    CHECK(choose_device(all).device->name() == "pair:0");
    CHECK(choose_device(all).fallback_reason == "best: it is busy");
    CHECK(choose_device(all, "pair").fallback_reason.empty());
    all[0].open = [](int) -> std::shared_ptr<Device> { fail(ErrorKind::out_of_memory, "it is full"); };
    CHECK(choose_device(all, "auto").fallback_reason == "best: it is full");
}

TEST_CASE_FIXTURE(Backends, "a backend that is named and missing is an error that says why") {
    CHECK_ERROR(chosen("best"), "backend 'best' is not available: no driver");
    CHECK_ERROR(chosen("pair:2"), "there are two devices");
    CHECK_ERROR(chosen("tpu"), "unknown backend 'tpu': choose from best, pair, auto");
    for (const char* choice : {"pair:", "pair:x", "pair:-1", "pair:1x", "pair:99999999999"}) {
        CHECK_ERROR(chosen(choice), "needs a device number");
    }
    setenv(variable, "tpu", 1);
    CHECK_ERROR(chosen(), "'tpu' in CONVOY_BACKEND");
    CHECK_ERROR(select_device(std::span(all).first(1), "auto"), "no backend is available; best: no driver");

    CHECK(probe(all[0]).why_missing == "no driver");
    CHECK(probe(all[1]).devices.size() == 2);
    CHECK(probe(all[1]).why_missing.empty());
}

} // namespace
} // namespace convoy
