#include "runtime/audits/auditor.hpp"

#include "control/rule_scale.hpp"
#include "runtime/execution/lanes.hpp"
#include "tuning/moving_boxes.hpp"
#include "vision/results/finder.hpp"

#include <convoy/ops/functions.hpp>

#include <algorithm>
#include <chrono>
#include <numeric>

namespace convoy::net {
namespace {

/// One stream's dense run leaves most of a GPU idle, so a few run at once.
constexpr std::size_t most_at_once = 4;
/// Under this risk between two dense results, a classifier saw the same thing in both.
constexpr double still_classes_risk = 1e-3;

std::optional<Band> band_for(const Network& network, Measure measure) {
    return counts_disagreements(measure) ? std::nullopt : band_of(network.model());
}

/// `count` rows from `first` on, where the whole image has `all`.
Tensor rows_of(const Tensor& image, std::int64_t first, std::int64_t count, std::int64_t all) {
    return image.slice(2, first * image.shape()[2] / all, count * image.shape()[2] / all);
}

/// A copy that is planned once, and then serves any tensors with the same layouts.
class Copier {
public:
    void enqueue(Stream& queue, const Tensor& source, const Tensor& target) {
        if (!call_.plan) {
            call_ = prepare(Copy(), {source}, {target});
        }
        call_.arguments.inputs[0] = source;
        call_.arguments.outputs[0] = target;
        queue.enqueue(call_);
    }

private:
    Call call_;
};

} // namespace

/// Copies of a frame's inputs and then of its results, which stay while the stream goes on.
struct Auditor::Snapshot {
    std::vector<Tensor> tensors;
    std::vector<Copier> copiers;
    Band::Position position;
    bool is_baseline = false;
    std::optional<Agreement> result;
    double largest_moving_box = 0;
    /// The dense results at the stream's last audit: each image's boxes, or a classifier's outputs.
    std::vector<std::vector<Detection>> earlier_boxes;
    std::vector<HostTensor> earlier_outputs;
};

struct Auditor::Worker {
    explicit Worker(const Network& network) : runner(network), copiers(network.model().graph.inputs().size()) {}

    Runner runner;
    std::vector<Copier> copiers;
    std::optional<Finder> finder;
    /// The finder's tensors, and the copies that bring a snapshot's there once the dense run's are read.
    std::vector<std::pair<Tensor, Copier>> searched;
    std::optional<std::size_t> stream;
    bool is_warm = false;
};

Auditor::Auditor(const Network& network, Stream& queue, std::size_t streams, Measure measure)
    : queue_(queue), measure_(measure), band_(band_for(network, measure)),
      network_(band_ ? Network(queue_.device().shared_from_this(), band_->model, network.options()) : network),
      snapshots_(streams) {
    const std::size_t workers = queue.device().is_synchronous() ? lanes_for(queue, std::ssize(snapshots_))
                                                                : std::min(streams, 2 * most_at_once);
    while (workers_.size() < workers) {
        Worker& worker = *workers_.emplace_back(std::make_unique<Worker>(network_));
        if (measure == Measure::boxes) {
            const RunnerAccess access(worker.runner);
            worker.finder.emplace(network_.model(), access, detail::boxes_to_compare);
            access.skip_tail();
            for (const Tensor& tensor : access.tensors(0)) {
                worker.searched.emplace_back(tensor, Copier());
            }
        }
    }
}

Auditor::~Auditor() = default;

double Auditor::cost() const { return band_ ? double(band_->model.input.height) / double(band_->image_rows) : 1; }

std::optional<double> Auditor::dense_seconds() {
    // Jobs share the cores, so a worker's own clock would count the others' runs too.
    const std::optional<double> seconds = !queue_.device().is_synchronous()
                                              ? workers_[0]->runner.statistics().dense_seconds
                                          : timed_runs_ > 0 ? std::optional(timed_seconds_ / double(timed_runs_))
                                                            : std::nullopt;
    return seconds ? std::optional(*seconds / cost()) : std::nullopt;
}

double Auditor::coverage() const { return band_ ? double(band_->rows) / double(band_->image_rows) : 1; }

void Auditor::start(std::size_t stream, std::optional<std::int64_t> number, std::span<const Tensor> inputs,
                    std::span<const Tensor> results) {
    const Band::Position position = band_ ? band_->position(number.value_or(0)) : Band::Position();
    std::vector<Tensor> sources;
    for (const Tensor& whole : inputs) {
        sources.push_back(band_ ? rows_of(whole, position.top, band_->model.input.height, band_->image_rows) : whole);
    }
    for (const Tensor& whole : results) {
        sources.push_back(band_ ? rows_of(whole, position.first, band_->rows, band_->image_rows) : whole);
    }
    if (!snapshots_[stream]) {
        Snapshot snapshot{.copiers = std::vector<Copier>(sources.size())};
        for (const Tensor& source : sources) {
            const std::size_t index = snapshot.tensors.size();
            snapshot.tensors.push_back(network_.device().empty(
                index < inputs.size()        ? workers_[0]->runner.input_tensor(index).desc()
                : measure_ == Measure::boxes ? workers_[0]->searched[index - inputs.size()].first.desc()
                                             : TensorDesc::contiguous(DType::float32, source.shape())));
        }
        snapshots_[stream] = std::make_unique<Snapshot>(std::move(snapshot));
    }
    Snapshot& snapshot = *snapshots_[stream];
    for (std::size_t index = 0; index < sources.size(); ++index) {
        snapshot.copiers[index].enqueue(queue_, sources[index], snapshot.tensors[index]);
    }
    snapshot.position = position;
    snapshot.is_baseline = !number;
    snapshot.result.reset();
    snapshot.largest_moving_box = 0;
    waiting_.push_back(stream);
}

bool Auditor::is_busy() const {
    return !waiting_.empty() || std::ranges::any_of(workers_, [](const auto& worker) { return bool(worker->stream); });
}

void Auditor::launch(Worker& worker, std::size_t stream) {
    if (snapshots_[stream]->is_baseline) {
        worker.stream = stream;
        return;
    }
    for (std::size_t input = 0; input < worker.copiers.size(); ++input) {
        worker.copiers[input].enqueue(worker.runner.queue(), snapshots_[stream]->tensors[input],
                                      worker.runner.input_tensor(input));
        worker.runner.stream(0).mark_written(input);
    }
    worker.runner.run();
    worker.stream = stream;
    worker.is_warm = true;
}

void Auditor::collect(Worker& worker) {
    const std::optional<std::size_t> stream = std::exchange(worker.stream, std::nullopt);
    if (!stream) {
        return;
    }
    Snapshot& snapshot = *snapshots_[*stream];
    snapshot.result = measure_ == Measure::boxes ? collect_boxes(worker, snapshot) : collect_outputs(worker, snapshot);
}

Agreement Auditor::collect_boxes(Worker& worker, Snapshot& snapshot) {
    Stream& queue = worker.runner.queue();
    Agreement agreement{.measure = measure_};
    Finder& finder = worker.finder.value();
    std::vector<std::int64_t> images(finder.images());
    std::iota(images.begin(), images.end(), 0);
    std::vector<std::vector<Detection>> dense;
    if (!snapshot.is_baseline) {
        dense = finder.find(queue, images);
    }
    std::size_t kept = worker.copiers.size();
    for (auto& [tensor, copier] : worker.searched) {
        copier.enqueue(queue, snapshot.tensors[kept++], tensor);
    }
    std::vector<std::vector<Detection>> found = finder.find(queue, images);
    snapshot.earlier_boxes.resize(images.size());
    for (std::size_t image = 0; image < dense.size(); ++image) {
        agreement += compare_changed_boxes(snapshot.earlier_boxes[image], dense[image], found[image]);
        snapshot.largest_moving_box =
            std::max(snapshot.largest_moving_box, net::largest_moving_box(snapshot.earlier_boxes[image], dense[image]));
    }
    snapshot.earlier_boxes = std::move(snapshot.is_baseline ? found : dense);
    return agreement;
}

Agreement Auditor::collect_outputs(Worker& worker, Snapshot& snapshot) {
    Stream& queue = worker.runner.queue();
    std::vector<HostTensor> dense, sparse;
    for (const Tensor& kept : std::span(snapshot.tensors).subspan(worker.copiers.size())) {
        sparse.push_back(queue.read(kept));
    }
    if (snapshot.is_baseline) {
        snapshot.earlier_outputs = std::move(sparse);
        return {.measure = measure_};
    }
    for (const Tensor& output : worker.runner.output_tensors()) {
        const std::int64_t first = snapshot.position.first - snapshot.position.top;
        dense.push_back(queue.read(band_ ? rows_of(output, first, band_->rows, band_->model.input.height) : output)
                            .converted(DType::float32));
    }
    const Agreement found = compare_outputs(network_.model(), measure_, dense, sparse);
    if (measure_ != Measure::classes) {
        return found;
    }
    const std::vector<HostTensor> earlier = std::exchange(snapshot.earlier_outputs, dense);
    const bool is_unchanged =
        !earlier.empty() &&
        compare_outputs(network_.model(), measure_, earlier, dense).risk.mean() < still_classes_risk;
    return is_unchanged && found.loss.error == 0 ? Agreement{.measure = measure_, .frames = 1} : found;
}

void Auditor::run_as_jobs() {
    const std::size_t count = std::min(waiting_.size(), workers_.size());
    const std::vector<std::size_t> streams(waiting_.begin(), waiting_.begin() + std::ptrdiff_t(count));
    waiting_.erase(waiting_.begin(), waiting_.begin() + std::ptrdiff_t(count));
    bool is_typical = true;
    for (std::size_t job = 0; job < count; ++job) {
        is_typical = is_typical && workers_[job]->is_warm && !snapshots_[streams[job]]->is_baseline;
    }
    const auto start = std::chrono::steady_clock::now();
    run_jobs(queue_, int(count), [&](int job) { launch(*workers_[job], streams[job]); });
    if (is_typical) {
        timed_seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        timed_runs_ += count;
    }
    run_jobs(queue_, int(count), [&](int job) { collect(*workers_[job]); });
}

void Auditor::advance() {
    if (queue_.device().is_synchronous()) {
        for (const std::unique_ptr<Worker>& worker : workers_) {
            collect(*worker); // It has an audit only if another job threw.
        }
        if (!waiting_.empty()) {
            run_as_jobs();
        }
        return;
    }
    // Launching comes first, so that the device works while the host compares.
    std::vector<Worker*> earlier;
    std::size_t launched = 0;
    for (const std::unique_ptr<Worker>& worker : workers_) {
        if (worker->stream) {
            earlier.push_back(worker.get());
        } else if (!waiting_.empty() && launched++ < most_at_once) {
            const std::size_t stream = waiting_.front();
            waiting_.pop_front();
            launch(*worker, stream);
        }
    }
    for (Worker* worker : earlier) {
        collect(*worker);
    }
}

double Auditor::largest_moving_box(std::size_t stream) const {
    return snapshots_[stream] ? snapshots_[stream]->largest_moving_box : 0;
}

void Auditor::synchronize() {
    for (const std::unique_ptr<Worker>& worker : workers_) {
        if (worker->stream) {
            worker->runner.synchronize();
        }
    }
}

Agreement Auditor::finish(std::size_t stream) {
    const Snapshot* snapshot = snapshots_[stream].get();
    while (snapshot != nullptr && !snapshot->result && is_busy()) {
        advance();
    }
    return (snapshot != nullptr ? snapshot->result : std::nullopt).value_or(Agreement{.measure = measure_});
}

} // namespace convoy::net
