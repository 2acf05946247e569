#pragma once

#include <convoy/core/changes.hpp>
#include <convoy/core/host_tensor.hpp>

#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace convoy {

enum class Mode {
    fast,  ///< Repeats from run to run, within rounding of the true result.
    exact, ///< The same bits on every backend that offers it.
};

struct PlanOptions {
    Mode mode = Mode::fast;
    /// In fast mode, lets float32 products round their factors to TF32.
    bool allow_tf32 = false;
    /// The plan recomputes by change masks and needs `Arguments::changes`.
    bool sparse = false;
};

using Descs = std::span<const TensorDesc>;

/// What kind of work an op does. Networks place thresholds, layouts and wide types by it.
struct OpTraits {
    /// Each output value follows from the inputs' values at the same index, after broadcasting.
    bool elementwise = false;
    /// It copies, reorders or interpolates values.
    bool moves_data = false;
    /// It lays its inputs side by side, as the channels of one image.
    bool joins_channels = false;
    /// Each output value is the sum, mean, extreme or such of some of an input's values.
    bool reduces = false;
    /// A sparse run reads every pixel of its input, however few have changed.
    bool scans_input = false;
};

/// A checked description of what to compute. It holds no tensors and knows no backend.
class Op {
public:
    virtual ~Op() = default;

    /// Keys the kernel tables, and starts the op's error messages.
    virtual std::string_view name() const = 0;
    /// Checks the inputs, and gives each output's type and shape in a layout that suits them.
    virtual std::vector<TensorDesc> outputs(Descs inputs) const = 0;
    /// True when an output may have any floating type.
    virtual bool converts() const { return false; }
    /// True when that input may have any floating type, as a bias may, whatever the others have.
    virtual bool takes_any_type(std::size_t /*input*/) const { return false; }
    /// Throws when the op cannot keep the promise of these options on any backend.
    virtual void check_options(Descs /*inputs*/, const PlanOptions& /*options*/) const {}

    /// Whether it has a sparse form for these inputs. One that has makes a single image.
    virtual bool runs_sparse(Descs /*inputs*/) const { return false; }
    /// Which output pixels a change in one input reaches. Nothing for an input that takes no mask, such as weights.
    virtual std::optional<Reach> reach(Descs /*inputs*/, std::size_t /*input*/) const { return std::nullopt; }
    /// Arithmetic operations of a dense run, a multiply-add counting as two.
    virtual std::int64_t flops(Descs /*inputs*/) const { return 0; }
    virtual OpTraits traits() const { return {}; }
    /// Whether several calls can run as one, with their outputs joined along axis 0. So are the inputs, except those
    /// that `is_shared` marks, which all the calls have in common. By default an op that runs sparse can, if it shares
    /// just the inputs that take no mask.
    virtual bool batches(Descs inputs, const std::vector<bool>& is_shared) const;

protected:
    Op() = default;
    Op(const Op&) = default;
    Op& operator=(const Op&) = default;
};

/// An op described by one struct of options.
template <class OptionsType> class OpWith : public Op {
public:
    using Options = OptionsType;
    explicit OpWith(Options options = {}) : options_(std::move(options)) {}
    const Options& options() const { return options_; }

private:
    Options options_;
};

/// An input at planning time: a tensor that each run supplies, or a constant that the plan packs and keeps.
struct Operand {
    Operand(TensorDesc run_time) : desc(std::move(run_time)) {}
    Operand(HostTensor values) : desc(values.desc()), constant(std::move(values)) {}

    TensorDesc desc;
    HostTensor constant;
};

/// What a kernel is asked to plan. It has passed the op's checks, and no output is empty.
struct Problem {
    const Op& op;
    std::vector<TensorDesc> inputs;
    std::vector<HostTensor> constants; ///< One for each input; unset where each run supplies the input.
    std::vector<TensorDesc> outputs;
    PlanOptions options;

    template <class OpType> const OpType& as() const { return dynamic_cast<const OpType&>(op); }
};

} // namespace convoy
