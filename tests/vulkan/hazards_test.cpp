#include "replaced.hpp"
#include "support/testing.hpp"
#include "vulkan/runtime/hardware.hpp"

#include <convoy/ops/elementwise.hpp>
#include <convoy/ops/functions.hpp>

namespace convoy::testing {
namespace {

using vulkan::vk;

Call copying(const Tensor& input, const Tensor& output) { return prepare(Copy(), {input}, {output}); }

/// Those between the dispatches, which alone wait for nothing but shaders.
int barriers_among(std::vector<Call> calls) {
    static const PFN_vkCmdPipelineBarrier real = vk().CmdPipelineBarrier;
    static int barriers = 0;
    barriers = 0;
    const Replaced counted(vk().CmdPipelineBarrier, [](auto buffer, auto from, auto... rest) {
        barriers += from == VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT ? 1 : 0;
        real(buffer, from, rest...);
    });
    test_device()->record(std::move(calls));
    return barriers;
}

TEST_CASE("a barrier comes between two calls only if one writes what the other uses") {
    const auto image = [](std::int64_t channels) {
        return test_device()->zeros(TensorDesc::channels_last(DType::float32, {2, channels, 3, 5}));
    };
    const Tensor a = image(4), b = image(4), c = image(4), d = image(4), joined = image(12);
    const auto part = [&](std::int64_t first) { return joined.slice(1, first, 4); };
    CHECK(barriers_among({copying(a, b), copying(a, c)}) == 0);
    CHECK(barriers_among({copying(a, b), copying(b, c)}) == 1);
    CHECK(barriers_among({copying(a, b), copying(c, a)}) == 1);
    CHECK(barriers_among({copying(a, b), copying(c, b)}) == 1);
    // Two chains run side by side.
    CHECK(barriers_among({copying(a, b), copying(b, a), copying(c, d), copying(d, c)}) == 1);

    CHECK(barriers_among({copying(a, part(4)), copying(part(0), part(8))}) == 0);
    CHECK(barriers_among({copying(a, part(4)), copying(part(1), b)}) == 1);
    CHECK(barriers_among({copying(a, part(4)), copying(part(7), b)}) == 1);
    CHECK(barriers_among({copying(a, part(4)), copying(joined, image(12))}) == 1);
}

TEST_CASE("a call still waits for one that came thousands of calls before") {
    const Tensor values = test_device()->zeros(TensorDesc::contiguous(DType::float32, {4000}));
    const Call first = copying(values.slice(0, 0, 1), values.slice(0, 1, 1));
    std::vector<Call> calls;
    for (std::int64_t index = 0; index < 4000; index += 2) {
        calls.push_back({first.plan, {{values.slice(0, index, 1)}, {values.slice(0, index + 1, 1)}}});
    }
    calls.push_back(first);
    CHECK(barriers_among(calls) >= 1);
}

} // namespace
} // namespace convoy::testing
