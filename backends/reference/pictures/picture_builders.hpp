#pragma once

#include "reference/detection/decode_boxes_tasks.hpp"
#include "reference/pictures/preprocess_task.hpp"
#include "reference/views/views.hpp"

/// The two ends of a detector: pictures in, and boxes out.
namespace convoy::portable {

class PreprocessBuilder {
public:
    PreprocessBuilder(Device& device, const Problem& problem);

    std::int64_t count() const { return task_.size.pixels(); }
    /// Without the picture and the output.
    const PreprocessTask& task() const { return task_; }
    PreprocessTask bind(const Inputs& inputs, const Arguments& arguments) const;

private:
    PreprocessTask task_;
    bool reads_bgr_;
    Tensor column_taps_, row_taps_, column_weights_, row_weights_;
};

class DecodeBoxesBuilder {
public:
    DecodeBoxesBuilder(Device& device, const Problem& problem);

    std::int64_t scratch_bytes() const;

    template <class Start> void run(const Inputs& inputs, const Arguments& arguments, const Start& start) const {
        using Pass = DecodeBoxesTask::Pass;
        DecodeBoxesTask task = bind(inputs, arguments);
        // The last pass has a task for each box, and one to clear each row.
        for (const auto& [pass, per_image] : {std::pair(Pass::count_box, task.head.boxes),
                                              {Pass::count_group, task.groups},
                                              {Pass::place_group, task.groups + 1},
                                              {Pass::write, task.head.boxes + task.capacity}}) {
            task.pass = pass;
            task.per_image = per_image;
            start(task, images_ * per_image);
        }
    }

    DecodeBoxesTask bind(const Inputs& inputs, const Arguments& arguments) const;

private:
    std::int64_t images_;
    DecodeBoxesTask task_{};
    Tensor anchors_, strides_;
};

} // namespace convoy::portable
