#pragma once

#include "reference/attention/attention_task.hpp"
#include "reference/views/views.hpp"

namespace convoy::portable {

class AttentionBuilder {
public:
    AttentionBuilder(Device& device, const Problem& problem);

    /// The task without its addresses.
    const AttentionTask& geometry() const { return task_; }
    std::int64_t count() const { return task_.all_heads() * task_.queries * task_.tasks_of_query(); }
    AttentionTask bind(const Inputs& inputs, const Arguments& arguments) const;

private:
    AttentionTask task_{};
};

} // namespace convoy::portable
