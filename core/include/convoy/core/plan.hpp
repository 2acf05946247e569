#pragma once

#include <convoy/core/op.hpp>
#include <convoy/core/tensor.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace convoy {

class Stream;

/// The tensors of one run. Outputs must not overlap inputs or each other, though they may interleave in one buffer.
struct Arguments {
    std::vector<Tensor> inputs; ///< One for each operand; unset where the plan was given a constant.
    std::vector<Tensor> outputs;
    /// At least `Plan::scratch_bytes()`, at an offset that is a multiple of `scratch_alignment`. Its content does not
    /// matter, so runs on one stream can share it.
    Tensor scratch;
    std::optional<Changes> changes;
};

inline constexpr std::int64_t scratch_alignment = 256;

/// A chosen kernel with its packed constants. Immutable, so threads and streams can share it.
class Plan {
public:
    virtual ~Plan() = default;
    Plan(const Plan&) = delete;
    Plan& operator=(const Plan&) = delete;

    Device& device() const { return *device_; }
    const std::string& op_name() const { return op_name_; }
    const std::string& kernel_name() const { return kernel_name_; }
    std::int64_t scratch_bytes() const { return scratch_bytes_; }

    /// Throws unless the arguments are what was planned for.
    void check(const Arguments& arguments) const;
    /// Starts the work on checked arguments, allocating nothing and waiting for nothing. For backends: users call
    /// `Stream::enqueue`.
    virtual void execute(Stream& stream, const Arguments& arguments) const = 0;

    /// An operand of a run, or the constant that `keep_constant` stored in its place.
    const Tensor& input(const Arguments& arguments, std::size_t index) const {
        return kept_[index] ? kept_[index] : arguments.inputs[index];
    }

protected:
    Plan(Device& device, const Problem& problem);

    /// Copies a constant to the device as it is, for kernels that do not pack it. Does nothing for other operands.
    void keep_constant(const Problem& problem, std::size_t index);
    void keep_constants(const Problem& problem);
    /// Sets aside part of the scratch and returns its offset.
    std::int64_t reserve_scratch(std::int64_t bytes);

private:
    friend class Device;

    void check_tensor(const Tensor& given, const TensorDesc& planned, const char* role, std::size_t index) const;
    void check_changes(const Changes& changes) const;

    std::shared_ptr<Device> device_;
    std::string op_name_;
    std::string kernel_name_;
    std::vector<std::optional<TensorDesc>> inputs_;
    std::vector<TensorDesc> outputs_;
    std::vector<Tensor> kept_;
    std::int64_t scratch_bytes_ = 0;

    struct ChangeDescs {
        std::vector<std::optional<TensorDesc>> inputs;
        TensorDesc output, threshold, recomputed;
    };
    std::optional<ChangeDescs> changes_;
};

/// A plan with its tensors: one step of a recording.
struct Call {
    std::shared_ptr<const Plan> plan;
    Arguments arguments;
};

} // namespace convoy
