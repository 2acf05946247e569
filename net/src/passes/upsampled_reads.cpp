#include "passes/upsampled_reads.hpp"

#include "passes/own_kernels.hpp"

#include <convoy/ops/geometry.hpp>
#include <convoy/ops/resample2d.hpp>
#include <convoy/ops/upsampled_conv2d.hpp>

#include <algorithm>

namespace convoy::net {
namespace {

/// How often the sampling repeats each of `size` indices, or zero if it does anything else.
std::int64_t repeats_of(const AxisSampling& axis, std::int64_t size) {
    const std::int64_t factor = axis.size() / size;
    return axis.weights.empty() && factor > 0 && axis.indices == AxisSampling::repeat(size, factor).indices ? factor
                                                                                                            : 0;
}

class UpsamplingRemover {
public:
    UpsamplingRemover(Program& program, Device& device, const Target& target, const PlanOptions& options)
        : program_(program), device_(device), target_(target), options_(options), uses_(program.use_counts()),
          producers_(uses_.size()), readers_(uses_.size()) {}

    void run() {
        for (Node& node : program_.nodes) {
            producers_[node.outputs[0].index] = &node;
            for (const Value input : node.inputs) {
                readers_[input.index].push_back(&node);
            }
        }
        for (const Node& node : program_.nodes) {
            const auto* joined = std::get_if<Concatenation>(&node.action);
            if (joined != nullptr && joined->axis == 1) {
                Images images;
                std::ranges::for_each(node.inputs, [&](Value part) { add_part(images, part); });
                pass_to_readers(images, node.outputs[0]);
            } else if (const std::optional<Size2d> factor = factor_of(&node)) {
                pass_to_readers({node.inputs, {*factor}, true}, node.outputs[0]);
            }
        }
        program_.remove_dead_nodes();
    }

private:
    /// What a convolution reads in place of one value.
    struct Images {
        std::vector<Value> values;
        std::vector<Size2d> factors;
        bool has_upsampled = false;
    };

    std::optional<Size2d> factor_of(const Node* node) const {
        const auto* resample = node != nullptr ? node->op<Resample2d>() : nullptr;
        if (resample == nullptr) {
            return std::nullopt;
        }
        const Shape& shape = program_.shape(node->inputs[0]);
        const Size2d factor{repeats_of(resample->options().rows, shape[2]),
                            repeats_of(resample->options().columns, shape[3])};
        return factor.height * factor.width > 1 ? std::optional(factor) : std::nullopt;
    }

    void add_part(Images& images, Value part) const {
        const Node* producer = uses_[part.index] == 1 ? producers_[part.index] : nullptr;
        const std::optional<Size2d> factor = factor_of(producer);
        images.values.push_back(factor ? producer->inputs[0] : part);
        images.factors.push_back(factor.value_or(1));
        images.has_upsampled |= factor.has_value();
    }

    /// To all of them or to none, since nothing is gained while the whole has to be made.
    void pass_to_readers(const Images& images, Value whole) {
        const std::vector<Node*>& readers = readers_[whole.index];
        const auto is_made = [&](Value value) {
            return !program_.constant(value) && element_count(program_.shape(value)) > 0;
        };
        if (!images.has_upsampled || images.values.size() > max_concatenated_inputs ||
            readers.size() != uses_[whole.index] || !std::ranges::all_of(images.values, is_made)) {
            return;
        }
        std::vector<Node> replacements;
        for (const Node* reader : readers) {
            const auto* conv = reader->op<Conv2d>();
            if (conv == nullptr || conv->operands().images != 1 || reader->inputs[0] != whole ||
                std::ranges::count(reader->inputs, whole) != 1 ||
                (conv->operands().residual && !is_made(reader->inputs.back()))) {
                return;
            }
            Conv2dOperands operands = conv->operands();
            operands.images = images.values.size();
            Node& made = replacements.emplace_back(*reader);
            made.action = std::make_shared<const UpsampledConv2d>(Conv2d(conv->options(), operands), images.factors);
            made.inputs.insert(made.inputs.erase(made.inputs.begin()), images.values.begin(), images.values.end());
            if (!has_own_kernel(program_, made, device_, target_, options_)) {
                return;
            }
        }
        for (std::size_t index = 0; index < readers.size(); ++index) {
            *readers[index] = std::move(replacements[index]);
        }
    }

    Program& program_;
    Device& device_;
    const Target& target_;
    const PlanOptions& options_;
    std::vector<std::size_t> uses_;
    std::vector<const Node*> producers_;
    std::vector<std::vector<Node*>> readers_;
};

} // namespace

void read_upsamplings_in_place(Program& program, Device& device, const Target& target, const PlanOptions& options) {
    if (offers_own_kernel(device, UpsampledConv2d::op_name, options)) {
        UpsamplingRemover(program, device, target, options).run();
    }
}

} // namespace convoy::net
