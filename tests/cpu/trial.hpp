#pragma once

#include "cpu/runtime/cpu_device.hpp"
#include "cpu/simd/kernels.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/elementwise.hpp>
#include <convoy/ops/window.hpp>

#include <doctest/doctest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <random>

namespace convoy::testing {

/// One seeded problem.
class Trial {
public:
    explicit Trial(int seed)
        : random_(seed), dtype_(one_of({DType::float32, DType::float32, DType::float16, DType::bfloat16})),
          odd_values_(chance(4)) {}

    std::int64_t between(std::int64_t low, std::int64_t high) {
        return low + static_cast<std::int64_t>(random_() % static_cast<std::uint64_t>(high - low + 1));
    }
    bool chance(int one_in) { return between(1, one_in) == 1; }
    template <class T> T one_of(std::initializer_list<T> choices) {
        return choices.begin()[between(0, std::ssize(choices) - 1)];
    }

    std::int64_t channels() { return chance(2) ? between(1, 20) : one_of({3, 8, 16, 32, 37, 64, 83}); }
    Shape image_shape(std::int64_t count) {
        return {between(1, 2), count, between(1, 11), between(1, chance(2) ? 12 : 80)};
    }
    Padding2d padding() { return {between(0, 2), between(0, 2), between(0, 2), between(0, 2)}; }
    Size2d size(std::int64_t most) { return {between(1, most), between(1, most)}; }
    Activation activation() {
        if (chance(2)) {
            return {one_of({ActivationKind::identity, ActivationKind::relu, ActivationKind::leaky_relu}),
                    one_of({0.1F, 1.0F, 0.0F, -0.5F, 2.0F})};
        }
        return {static_cast<ActivationKind>(between(0, static_cast<int>(ActivationKind::log))), 0.25F, 0.75F};
    }

    /// Call it before adding inputs.
    void use_float32() { dtype_ = DType::float32; }

    /// From now on, each tensor has its axes in memory in a drawn order, and perhaps gaps.
    void permute_axes() { permutes_ = true; }

    void add_laid_out(const TensorDesc& desc) {
        inputs_.push_back(filled(desc));
        operands_.emplace_back(desc);
    }

    void add_input(const Shape& shape, bool constant = false) {
        inputs_.push_back(constant ? Tensor() : filled(layout(dtype_, shape)));
        if (constant) {
            const Tensor values = filled(TensorDesc::contiguous(one_of({dtype_, DType::float32}), shape));
            operands_.emplace_back(stream_->read(values));
        } else {
            operands_.emplace_back(inputs_.back().desc());
        }
    }

    /// Runs the general kernel and the first that accepts, from the same state. False when the shapes make no sense.
    bool compare(const Op& op, bool sparse) {
        std::vector<TensorDesc> descs;
        for (const Operand& operand : operands_) {
            descs.push_back(operand.desc);
        }
        Shape shape;
        try {
            shape = op.outputs(descs)[0].shape;
        } catch (const Error&) {
            return false;
        }
        sparse &= op.runs_sparse(descs);
        const DType type = op.converts() ? one_of({dtype_, DType::float32, DType::float16}) : dtype_;
        const Tensor start = filled(layout(type, shape));
        const PlanOptions options{.mode = Mode::exact, .sparse = sparse};
        const auto general = device_->plan(op, operands_, {start.desc()}, options,
                                           sparse && dynamic_cast<const ElementwiseOp*>(&op) ? "image" : "general");
        cpu::set_threads(*device_, {static_cast<int>(between(1, 3))});
        const auto chosen = device_->plan(op, operands_, {start.desc()}, options);
        INFO(chosen->kernel_name(), " to ", start.desc(), std::string(sparse ? " sparse" : " dense"));
        REQUIRE((chosen->kernel_name() != general->kernel_name() || cpu::simd::kernels() == nullptr));

        std::optional<Changes> changes;
        if (sparse) {
            start_near_result(op, start);
            changes = random_changes(op, descs, shape);
        }
        const Arguments expected = run(*general, start, changes);
        const Arguments found = run(*chosen, start, changes);
        REQUIRE(differences(expected.outputs[0], found.outputs[0]) == 0);
        if (expected.changes && found.changes) {
            REQUIRE(differences(expected.changes->output, found.changes->output) == 0);
            REQUIRE(differences(expected.changes->recomputed, found.changes->recomputed) == 0);
        }
        return true;
    }

    /// A fast kernel gives the same bits on any number of threads.
    void check_fast_repeats(const Op& op, const TensorDesc& output) {
        const Tensor start = filled(output);
        const auto run_on = [&](int threads) {
            cpu::set_threads(*device_, {threads});
            return run(*device_->plan(op, operands_, {output}), start, std::nullopt).outputs[0];
        };
        const Tensor expected = run_on(1);
        for (const int threads : {2, 5}) {
            CHECK(differences(expected, run_on(threads)) == 0);
        }
    }

    Tensor random_mask(const Shape& image) {
        Tensor mask = device_->zeros(mask_desc(image));
        const int rarity = one_of({1, 2, 10, 100});
        for (std::int64_t line = 0; line < image[0] * image[2]; ++line) {
            for (std::int64_t column = 0; column < image[3]; ++column) {
                mask.data<std::uint32_t>()[line * mask.shape()[2] + column / 32] |= (chance(rarity) ? 1U : 0U)
                                                                                    << (column % 32);
            }
        }
        return mask;
    }

private:
    TensorDesc layout(DType dtype, const Shape& shape) {
        if (permutes_) {
            TensorDesc desc{dtype, shape, Shape(shape.size())};
            for (std::int64_t stride = chance(10) ? 2 : 1; std::ranges::count(desc.strides, 0) > 0;) {
                if (const std::int64_t axis = between(0, std::ssize(shape) - 1); desc.strides[axis] == 0) {
                    desc.strides[axis] = stride;
                    stride = stride * shape[axis] + (chance(5) ? 3 : 0);
                }
            }
            return desc;
        }
        if (shape.size() != 4 || chance(4)) {
            return TensorDesc::contiguous(dtype, shape);
        }
        const std::int64_t channel = chance(10) ? 2 : 1;
        const std::int64_t column = shape[1] * channel + (chance(3) ? between(1, 9) : 0);
        const std::int64_t row = column * shape[3] + (chance(5) ? 5 : 0);
        return {dtype, shape, {row * shape[2], channel, row, column}};
    }

    /// Starts or ends at a page that cannot be touched.
    Tensor fenced(const TensorDesc& desc) {
        const std::int64_t page = sysconf(_SC_PAGESIZE);
        const std::int64_t bytes = desc.span_bytes();
        const std::int64_t room = portable::round_up(bytes, page);
        void* mapped = mmap(nullptr, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        std::byte* open = static_cast<std::byte*>(mapped) + page;
        REQUIRE(mprotect(open, room, PROT_READ | PROT_WRITE) == 0);
        const std::shared_ptr<void> owner(mapped, [=](void* block) { munmap(block, room + 2 * page); });
        return {device_->borrow(open + (chance(4) ? 0 : room - bytes), bytes, owner), desc};
    }

    static std::int64_t span_of(const Tensor& tensor) { return tensor.desc().span_bytes() / size_of(tensor.dtype()); }

    Tensor filled(const TensorDesc& desc) {
        Tensor tensor = fenced(desc);
        for (std::int64_t index = 0, count = span_of(tensor); index < count; ++index) {
            const float value = odd_values_ && chance(60)
                                    ? one_of({NAN, INFINITY, -INFINITY, -0.0F, 0.0F, 1e-40F, 1e-6F})
                                    : static_cast<float>(between(-9999, 9999)) / 7001;
            portable::store(tensor.data(), desc.dtype, index, value);
        }
        return tensor;
    }

    /// So that some pixels do not move at all, and others only a little.
    void start_near_result(const Op& op, const Tensor& start) {
        const auto dense = device_->plan(op, operands_, {start.desc()}, {.mode = Mode::exact});
        stream_->write_span(start, run(*dense, start, std::nullopt).outputs[0].data());
        const std::int64_t count = span_of(start);
        for (std::int64_t turn = count / start.shape()[1] / 2; turn >= 0; --turn) {
            const std::int64_t index = between(0, count - 1);
            const auto value = portable::load<float>(start.data(), start.dtype(), index);
            portable::store(start.data(), start.dtype(), index, one_of({value + 0.25F, value - 1, -value, NAN, 0.0F}));
        }
    }

    Changes random_changes(const Op& op, Descs descs, const Shape& shape) {
        Changes changes{.threshold = device_->empty(TensorDesc::contiguous(DType::float32, {shape[0]}))};
        for (std::int64_t image = 0; image < shape[0]; ++image) {
            changes.threshold.data<float>()[image] = one_of({0.0F, 0.0F, 0.25F, 0.5F, refresh_threshold});
        }
        for (std::size_t input = 0; input < descs.size(); ++input) {
            for (int masks = one_of({0, 1, 1, 1, 2}); masks > 0 && op.reach(descs, input); --masks) {
                changes.inputs.push_back({input, random_mask(descs[input].shape)});
            }
        }
        return changes;
    }

    Arguments run(const Plan& plan, const Tensor& start, const std::optional<Changes>& changes) {
        Arguments arguments{inputs_, {fenced(start.desc())}, {}, changes};
        stream_->write_span(arguments.outputs[0], start.data());
        if (plan.scratch_bytes() > 0) {
            arguments.scratch = fenced(TensorDesc::contiguous(DType::uint8, {plan.scratch_bytes()}));
            stream_->fill_span(arguments.scratch, 0xff);
        }
        if (arguments.changes) {
            arguments.changes->output = fenced(mask_desc(start.shape()));
            stream_->fill_span(arguments.changes->output, 0xff);
            arguments.changes->recomputed = device_->zeros(TensorDesc::contiguous(DType::int64, {start.shape()[0]}));
        }
        stream_->enqueue(plan, arguments);
        return arguments;
    }

    /// Over the whole span, so that a write to a gap shows. NaNs may differ in their payloads.
    static std::int64_t differences(const Tensor& a, const Tensor& b) {
        if (!is_floating(a.dtype())) {
            return std::memcmp(a.data(), b.data(), a.desc().span_bytes()) != 0 ? 1 : 0;
        }
        std::int64_t found = 0;
        for (std::int64_t index = 0, count = span_of(a); index < count; ++index) {
            const auto value = [&](const Tensor& side) {
                return portable::load<float>(side.data(), side.dtype(), index);
            };
            found += portable::moved(value(a), value(b), 0) ? 1 : 0;
        }
        return found;
    }

    std::shared_ptr<Device> device_ = cpu::open_device(0);
    std::unique_ptr<Stream> stream_ = device_->create_stream();
    std::mt19937_64 random_;
    DType dtype_;
    bool odd_values_;
    bool permutes_ = false;
    std::vector<Operand> operands_;
    std::vector<Tensor> inputs_;
};

/// `make` adds the inputs and returns the op.
template <class Make> void compare_trials(int count, const Make& make) {
    int compared = 0;
    for (int seed = 0; seed < count; ++seed) {
        CAPTURE(seed);
        Trial trial(seed);
        const auto op = make(trial);
        compared += trial.compare(op, trial.chance(2)) ? 1 : 0;
    }
    CHECK(compared > count / 2);
}

} // namespace convoy::testing
