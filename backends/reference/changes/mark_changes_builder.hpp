#pragma once

#include "reference/changes/mark_changes_task.hpp"
#include "reference/views/views.hpp"

namespace convoy::portable {

class MarkChangesBuilder {
public:
    MarkChangesBuilder(Device& device, const Problem& problem);

    std::int64_t scratch_bytes() const { return scratch_bytes_; }
    MarkChangesTask bind(const Inputs& inputs, const Arguments& arguments) const;
    /// For a kernel that lays out its own scratch.
    MarkChangesTask bind_tensors(const Inputs& inputs, const Arguments& arguments) const;

    template <class Start> void run(const Inputs& inputs, const Arguments& arguments, const Start& start) const {
        using Pass = MarkChangesTask::Pass;
        MarkChangesTask task = bind(inputs, arguments);
        for (const auto& [pass, per_image] : {std::pair(Pass::blocks, task.block_rows() * task.block_columns()),
                                              {Pass::cells, task.cell_rows() * task.cell_columns()},
                                              {Pass::picture, MarkChangesTask::samples},
                                              {Pass::marks, task.block_rows() * task.cell_columns()}}) {
            task.pass = pass;
            task.per_image = per_image;
            start(task, std::int64_t{task.size.images} * per_image);
        }
    }

private:
    MarkChangesTask task_{};
    std::int64_t cells_offset_, pictures_offset_, scratch_bytes_;
};

} // namespace convoy::portable
