#include "runtime/execution/dense_batch.hpp"

namespace convoy::net {
namespace {

std::vector<View> results_of(const Schedule& schedule, Steps steps) {
    std::vector<View> results = schedule.taps;
    std::ranges::copy_if(schedule.outputs, std::back_inserter(results), [&](const View& view) {
        return std::ranges::any_of(schedule.steps, [&](const Step& step) {
            return includes(steps, step) && std::ranges::count(step.outputs, view.buffer, &View::buffer) > 0;
        });
    });
    return results;
}

} // namespace

DenseBatch::DenseBatch(const Blueprint& blueprint, const Options& options) : steps_(options.steps) {
    const std::int64_t largest = options.sizes.front();
    Ports ports = allocate_ports(blueprint, largest, options.spare_slots);
    for (const std::int64_t size : options.sizes) {
        if (options.reads_samples) {
            ports.samples =
                &samples_.emplace_back(size == largest ? SampleInput(blueprint, size) : samples_.front().first(size));
        }
        Pass made(blueprint, ports, {.streams = size}, size == largest ? nullptr : pass().workspace());
        passes_.emplace_back(std::move(made)).sequence(all_streams, steps_);
    }
    results_ = results_of(pass().schedule(), steps_);
}

void DenseBatch::run(const Launcher& launcher, std::span<const StreamTensor> inputs,
                     std::span<const std::int64_t> streams) {
    std::vector<StreamCopies::Move> moves;
    for (const std::int64_t stream : streams) {
        moves.push_back({stream, std::ssize(moves)});
    }
    gathering_.enqueue(launcher.queue, inputs, pass().input_tensors(), moves);
    const auto smallest = std::find_if(passes_.rbegin(), passes_.rend(), [&](const DensePass& dense) {
        return dense.pass().options().streams >= std::ssize(streams);
    });
    launcher.replay(smallest->sequence(all_streams, steps_));
}

void DenseBatch::run_for(const Launcher& launcher, const Pass& other, std::span<const std::int64_t> streams) {
    while (!streams.empty()) {
        const std::span part = streams.first(std::min(std::ssize(streams), capacity()));
        run(launcher, other.input_tensors(), part);
        std::vector<StreamCopies::Move> moves;
        for (const std::int64_t stream : part) {
            moves.push_back({std::ssize(moves), stream});
        }
        scattering_.enqueue(launcher.queue, pass().tensors(results_), other.tensors(results_), moves);
        streams = streams.subspan(part.size());
    }
}

} // namespace convoy::net
