#pragma once

#include "reference/reduce/reduce_task.hpp"
#include "reference/views/views.hpp"

namespace convoy::portable {

/// Rounds of tasks, each of which shortens the lines by a factor of `ReduceTask::block`, through the scratch.
class ReduceBuilder {
public:
    ReduceBuilder(Device& device, const Problem& problem);

    std::int64_t scratch_bytes() const { return scratch_bytes_; }

    template <class Start> void run(const Inputs& inputs, const Arguments& arguments, const Start& start) const {
        TypedData source = data_of(inputs[0]);
        for (const Round& round : rounds_) {
            ReduceTask task = round.task;
            task.input = source;
            task.output = &round == &rounds_.back()
                              ? data_of(arguments.outputs[0])
                              : TypedData{scratch_at<std::byte>(arguments, round.scratch_offset), partial_type_};
            start(task, round.count);
            source = task.output;
        }
    }

private:
    struct Round {
        ReduceTask task;
        std::int64_t count;
        std::int64_t scratch_offset;
    };

    std::vector<Round> rounds_;
    DType partial_type_;
    std::int64_t scratch_bytes_ = 0;
};

} // namespace convoy::portable
