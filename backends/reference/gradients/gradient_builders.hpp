#pragma once

#include "reference/deform/deform_builders.hpp"
#include "reference/gradients/gradient_tasks.hpp"

#include <convoy/ops/conv2d_backward.hpp>

#include <algorithm>
#include <array>

namespace convoy::portable {

/// Finds a backward op's tensors among those of a run. `input` is an index among the problem's inputs.
class BackwardLayout {
public:
    explicit BackwardLayout(const Problem& problem);

    OutputGradient output_gradient(const Inputs& inputs) const;
    /// Which output is that input's gradient.
    std::optional<std::size_t> output_for(std::optional<std::size_t> input) const {
        return input ? outputs_[*input] : std::nullopt;
    }
    bool wants(std::optional<std::size_t> input) const { return output_for(input).has_value(); }
    /// Without data when it is not wanted. A bias's is [1, Co, 1, 1].
    ImageView gradient_of(std::optional<std::size_t> input, const Arguments& arguments) const;

private:
    std::vector<std::optional<std::size_t>> outputs_;
    std::optional<std::size_t> forward_output_;
    Activation activation_;
};

/// What every kernel of `Conv2dBackward` needs to know. The indices are those of the problem's inputs.
struct ConvBackwardLayout {
    explicit ConvBackwardLayout(const Problem& problem);

    Filters filters(const Inputs& inputs) const;
    JoinedImages joined_images(const Inputs& inputs) const;

    Window window;
    ImageSize output{}; ///< Of the forward.
    std::int32_t groups = 0, group_inputs = 0, group_filters = 0;
    std::size_t images = 0; ///< They start at input 1.
    std::size_t weight_index = 0;
    std::optional<std::size_t> bias_index;
};

template <class Task, class Start> void start_if_any(const Task& task, const Start& start) {
    if (task.count() > 0) {
        start(task, task.count());
    }
}

/// The gradients of a convolution's weight and bias. It uses the start of the scratch.
class ParameterGradients {
public:
    ParameterGradients(const Problem& problem, std::optional<std::size_t> weight_index,
                       std::optional<std::size_t> bias_index, std::int32_t groups);

    std::int64_t scratch_bytes() const { return scratch_bytes_; }

    template <class Patches, class Start>
    void run(const Patches& patches, const Inputs& inputs, const Arguments& arguments, const Start& start) const {
        if (scratch_bytes_ == 0) {
            return;
        }
        ParameterSums sums = sums_;
        sums.scratch = arguments.scratch.data();
        do {
            sums.blocks = std::min(sums_.blocks, blocks_ - sums.first_block);
            start_if_any(BlockSumTask<Patches>{patches, backward_.output_gradient(inputs), sums}, start);
            start_if_any(BlockTotalTask{sums, backward_.gradient_of(weight_index_, arguments),
                                        backward_.gradient_of(bias_index_, arguments)},
                         start);
            sums.first_block += sums.blocks;
        } while (sums.first_block < blocks_);
    }

private:
    BackwardLayout backward_;
    std::optional<std::size_t> weight_index_, bias_index_;
    ParameterSums sums_{};
    std::int64_t blocks_ = 0;
    std::int64_t scratch_bytes_ = 0;
};

class ConvBackwardBuilder {
public:
    ConvBackwardBuilder(Device& device, const Problem& problem);

    std::int64_t scratch_bytes() const { return parameters_.scratch_bytes(); }

    template <class Start> void run(const Inputs& inputs, const Arguments& arguments, const Start& start) const {
        const ConvPatches patches{layout_.joined_images(inputs), layout_.window};
        for (std::size_t image = 0; image < layout_.images; ++image) {
            const std::size_t input = Backward::input_index(image);
            if (backward_.wants(input)) {
                const ConvImageGradientFormula formula{backward_.output_gradient(inputs), layout_.filters(inputs),
                                                       layout_.window, patches.input.first_channel[image]};
                start_if_any(ChunkTask<ConvImageGradientFormula>{formula, backward_.gradient_of(input, arguments),
                                                                 size_of_image(inputs[input].shape())},
                             start);
            }
        }
        parameters_.run(patches, inputs, arguments, start);
    }

private:
    ConvBackwardLayout layout_;
    BackwardLayout backward_;
    ParameterGradients parameters_;
};

/// For `DeformConv2dBackward` and `DeformAggregateBackward`.
class DeformBackwardBuilder {
public:
    DeformBackwardBuilder(Device& device, const Problem& problem);

    std::int64_t scratch_bytes() const { return std::max(parameters_.scratch_bytes(), 8 * scatter_words_); }

    template <class Start> void run(const Inputs& inputs, const Arguments& arguments, const Start& start) const {
        parameters_.run(DeformPatches{view_of(inputs[layout_.image_index]), layout_.field(inputs)}, inputs, arguments,
                        start);
        SampleGradientTask task = sample_task(inputs, arguments);
        if (scatter_words_ == 0) {
            if (backward_.wants(layout_.offset_index) || backward_.wants(layout_.mask_index)) {
                start_if_any(task, start);
            }
            return;
        }
        start_if_any(ClearTask{scratch_at<std::int64_t>(arguments, 0), scatter_words_}, start);
        for (const MagnitudeTask& measure : magnitude_tasks(task, arguments)) {
            start_if_any(measure, start);
        }
        ScatterTarget& target = task.target;
        for (; target.first_image < layout_.input.images; target.first_image += images_at_once_) {
            target.size.images = std::min(images_at_once_, layout_.input.images - target.first_image);
            start_if_any(task, start);
            start_if_any(ScatterResultTask{target, backward_.gradient_of(layout_.image_index, arguments)}, start);
        }
    }

private:
    SampleGradientTask sample_task(const Inputs& inputs, const Arguments& arguments) const;
    /// For the output's gradient, the mask and the weight. One for an absent input has nothing to do.
    std::array<MagnitudeTask, 3> magnitude_tasks(const SampleGradientTask& task, const Arguments& arguments) const;

    DeformLayout layout_;
    BackwardLayout backward_;
    ParameterGradients parameters_;
    std::int32_t images_at_once_ = 0;
    /// The scratch holds the magnitudes of the gradients, of the masks and of the weight, and then the sums.
    std::int64_t magnitude_words_ = 0, scatter_words_ = 0;
};

} // namespace convoy::portable
