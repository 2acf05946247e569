#pragma once

#include "reference/detection/cell_tasks.hpp"
#include "reference/views/views.hpp"

namespace convoy::portable {

class SelectCellsBuilder {
public:
    SelectCellsBuilder(Device& device, const Problem& problem);

    std::int64_t count() const { return images_ * pyramid_.words; }
    SelectCellsTask bind(const Inputs& inputs, const Arguments& arguments) const;

private:
    std::int64_t images_;
    CellPyramid pyramid_;
};

class DecodeCellsBuilder {
public:
    DecodeCellsBuilder(Device& device, const Problem& problem);

    std::int64_t scratch_bytes() const { return images_ * task_.pyramid.words * size_of(DType::uint32); }

    template <class Start> void run(const Inputs& inputs, const Arguments& arguments, const Start& start) const {
        DecodeCellsTask task = bind(inputs, arguments);
        task.word_counts = scratch_at<std::int32_t>(arguments, 0);
        task.per_image = task.pyramid.words;
        start(task, images_ * task.per_image);
        task.writes = true;
        task.per_image += static_cast<std::int32_t>(divide_up<std::int64_t>(task.capacity, task.rows_to_clear));
        start(task, images_ * task.per_image);
    }

    /// Without the scratch.
    DecodeCellsTask bind(const Inputs& inputs, const Arguments& arguments) const;

private:
    std::int64_t images_;
    std::size_t inputs_per_level_;
    DecodeCellsTask task_{};
    Tensor extras_;
};

} // namespace convoy::portable
