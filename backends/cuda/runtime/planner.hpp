#pragma once

// A row of the kernel table is a function that takes a `Planner` and returns an `Enqueue`. It states what it needs,
// works out all that follows from the shapes, and captures that for the runs.

#include "cuda/runtime/runtime.hpp"
#include "reference/views/views.hpp"

#include <convoy/core/error.hpp>

namespace convoy::cuda {

#ifdef CONVOY_WITH_HOPPER
inline constexpr bool hopper_is_built = true;
#else
inline constexpr bool hopper_is_built = false;
#endif

/// A part of the scratch that a plan has set aside.
template <class T = char> struct Scratch { std::int64_t offset = 0; };

/// One run of a plan. The right GPU is current.
struct Run : Launch {
    Inputs inputs;
    const Arguments& arguments;

    const Tensor& output(std::size_t index = 0) const { return arguments.outputs[index]; }
    template <class T> T* at(Scratch<T> part) const { return scratch_at<T>(arguments, part.offset); }
};

/// Starts a run's kernels.
using Enqueue = std::function<void(const Run&)>;

/// Thrown by a kernel that declines a problem, so that the next in the table is asked.
struct Refusal {
    std::string reason;
};

template <class... Parts> void need(bool condition, const Parts&... what) {
    if (!condition) {
        throw Refusal{text("needs ", what...)};
    }
}

/// Whether the function's needs are met.
template <class Needs> bool is_met(const Needs& needs) {
    try {
        needs();
        return true;
    } catch (const Refusal&) {
        return false;
    }
}

class Planner {
public:
    Planner(Device& gpu, const Problem& asked);

    /// Sets aside room for `count` values in each run's scratch. The first call gets offset zero.
    template <class T = char> Scratch<T> reserve(std::int64_t count) {
        const std::int64_t offset = scratch_bytes_;
        scratch_bytes_ += round_up(count * std::int64_t{sizeof(T)}, scratch_alignment);
        return {offset};
    }
    /// The table stays on the device as long as the plan.
    template <class T> const T* upload(const std::vector<T>& table) {
        return tables_.emplace_back(upload_table(device, table)).template data<T>();
    }
    /// Says that the kernel has its own copy of a constant. Any other constant is uploaded as it is.
    void mark_packed(std::size_t input) { is_packed_[input] = true; }

    void need_fast_mode() const { need(!is_exact && !in_double, "fast mode, and no float64"); }
    /// Declines what tensor cores cannot compute. Float32 passes only where TF32 is allowed.
    void need_tensor_cores() const;

    Device& device;
    const Problem& problem;
    const Hardware& hardware;
    const DType dtype; ///< Of the first input.
    const bool is_sparse, is_exact, in_double;

private:
    friend class CudaPlan;

    std::int64_t scratch_bytes_ = 0;
    std::vector<Tensor> tables_;
    std::vector<bool> is_packed_;
};

struct KernelRow {
    const char *op, *name;
    Enqueue (*plan)(Planner&);
};

/// Rows for an op stand fastest first, with a general one last.
std::vector<KernelRow> kernel_table();
/// Whether a row of the table made it.
bool is_built_in(const Plan& plan);
/// `Plan::execute`, for a call in one of several branches.
void execute_beside_others(const Plan& plan, Stream& stream, const Arguments& arguments, Sharing sharing);
/// The table's rows as `Kernel`s that plan for that GPU.
std::vector<Kernel> kernels_on(int gpu_index);

} // namespace convoy::cuda
