#pragma once

#include "reference/views/views.hpp"
#include "vulkan/runtime/queue.hpp"

namespace convoy::vulkan {

using namespace portable;

/// The state that all `Device` objects for one physical device share.
struct Gpu {
    explicit Gpu(int index) : hardware(index) {}

    const Hardware hardware;
    Pipelines pipelines{hardware};
    Heap heap{hardware};
    Queue queue{hardware, pipelines};
};

Gpu& gpu_of(Device& device);

/// Starts to compile the shaders that a runner plans only when it first needs them: those that take in frames, copy
/// streams and decode audits. They do not depend on the model.
void request_late_shaders(Gpu& gpu);

/// A plan that runs as a few compute dispatches.
class VulkanPlan : public Plan {
public:
    using Plan::keep_constant;
    using Plan::reserve_scratch;

    void execute(Stream& stream, const Arguments& arguments) const final;
    /// Throws unless the tensors lie in the device's memory.
    void add_to(Commands& commands, const Arguments& arguments) const;
    Pipeline pipeline(const Shader& shader) const { return gpu_.pipelines.get(shader); }

protected:
    VulkanPlan(Device& device, const Problem& problem) : Plan(device, problem), gpu_(gpu_of(device)) {}

    virtual void write(Commands& commands, const Inputs& inputs, const Arguments& arguments) const = 0;
    Gpu& gpu() const { return gpu_; }

private:
    Gpu& gpu_;
};

/// A grid with one thread for each task.
inline Grid grid_of(std::int64_t tasks) { return {divide_up<std::int64_t>(tasks, group_threads)}; }

} // namespace convoy::vulkan
