#include "runtime/audits/auditor.hpp"

#include "control/policy.hpp"
#include "control/rule_scale.hpp"
#include "runtime/accounting/cost_model.hpp"
#include "runtime/execution/lanes.hpp"
#include "tuning/moving_boxes.hpp"

#include <algorithm>
#include <chrono>

namespace convoy::net {
namespace {

/// Under this risk between two dense results, a classifier saw the same thing in both.
constexpr double still_classes_risk = 1e-3;

/// `count` rows from `first` on, where the whole image has `all`.
StreamTensor rows_of(const StreamTensor& images, std::int64_t first, std::int64_t count, std::int64_t all) {
    const std::int64_t height = images.first.shape()[2];
    return {images.first.slice(2, first * height / all, count * height / all), images.pitch};
}

std::vector<StreamTensor> rows_of(std::span<const StreamTensor> images, std::int64_t first, std::int64_t count,
                                  std::int64_t all) {
    std::vector<StreamTensor> rows;
    for (const StreamTensor& image : images) {
        rows.push_back(rows_of(image, first, count, all));
    }
    return rows;
}

std::vector<HostTensor> read_floats(Stream& queue, std::span<const StreamTensor> tensors, std::int64_t stream) {
    std::vector<HostTensor> values;
    for (const StreamTensor& tensor : tensors) {
        values.push_back(queue.read(tensor.of(stream)).converted(DType::float32));
    }
    return values;
}

} // namespace

Auditor::Auditor(const Blueprint& blueprint, Stream& queue, std::int64_t streams, Measure measure)
    : whole_(blueprint), queue_(queue), measure_(measure),
      band_(counts_disagreements(measure) ? std::nullopt : band_of(blueprint.model)), audits_(streams) {
    if (band_) {
        band_blueprint_.emplace(blueprint.device, band_->model, blueprint.options);
    }
}

double Auditor::cost() const { return band_ ? double(band_->model.input.height) / double(band_->image_rows) : 1; }
double Auditor::coverage() const { return band_ ? double(band_->rows) / double(band_->image_rows) : 1; }

std::optional<double> Auditor::dense_seconds() const {
    return timed_runs_ > 0 ? std::optional(timed_seconds_ / double(timed_runs_) / cost()) : std::nullopt;
}

void Auditor::prepare(bool reads_samples) {
    if (!workers_.empty() && reads_samples == reads_samples_) {
        return;
    }
    if (is_busy()) {
        queue_.synchronize();
    }
    while (is_busy()) {
        work(true);
    }
    workers_.clear();
    inputs_ = {};
    warm_workers_ = 0;
    const std::int64_t streams = std::ssize(audits_);
    const std::vector<std::int64_t> sizes =
        CostModel(blueprint(), CostModel::On::own_device, streams, false).batch_sizes();
    std::vector<std::unique_ptr<AuditWorker>> workers(lanes_for(queue_, streams));
    for (std::unique_ptr<AuditWorker>& worker : workers) {
        worker = std::make_unique<AuditWorker>(blueprint(), sizes, reads_samples, measure_ == Measure::boxes);
    }
    workers_ = std::move(workers);
    reads_samples_ = reads_samples;
}

void Auditor::allocate_snapshots(std::span<const StreamTensor> results) {
    std::vector<StreamTensor> of_inputs, of_results;
    const auto add = [&](std::vector<StreamTensor>& tensors, const TensorDesc& desc, std::int64_t pitch) {
        tensors.push_back(empty_for_streams(queue_.device(), desc, pitch, std::ssize(audits_)));
    };
    for (const auto& [first, pitch] : workers_[0]->inputs()) {
        add(of_inputs, first.desc(), pitch);
    }
    for (const auto& [first, pitch] : results) {
        const TensorDesc floats = TensorDesc::contiguous(DType::float32, first.shape());
        measure_ == Measure::boxes ? add(of_results, first.desc(), pitch)
                                   : add(of_results, floats, floats.span_bytes());
    }
    results_ = {std::move(of_results)};
    inputs_ = {std::move(of_inputs)};
}

void Auditor::start(std::span<const Request> requests, std::span<const StreamTensor> inputs,
                    std::span<const StreamTensor> results) {
    // Streams whose bands lie alike are copied together.
    for (auto request = requests.begin(); request != requests.end();) {
        const std::optional<std::int64_t> number = request->number;
        const Band::Position position = band_ ? band_->position(number.value_or(0)) : Band::Position();
        std::vector<StreamTensor> own_inputs(inputs.begin(), inputs.end()), own_results(results.begin(), results.end());
        if (band_) {
            own_inputs = rows_of(inputs, position.top, band_->model.input.height, band_->image_rows);
            own_results = rows_of(results, position.first, band_->rows, band_->image_rows);
        }
        if (inputs_.tensors.empty()) {
            allocate_snapshots(own_results);
        }
        const auto first = request;
        std::vector<StreamCopies::Move> moves, compared;
        for (; request != requests.end() && (!band_ || request->number == number); ++request) {
            moves.push_back({request->stream, request->stream});
            compared.insert(compared.end(), request->number ? 1 : 0, moves.back());
        }
        inputs_.copies.enqueue(queue_, own_inputs, inputs_.tensors, compared);
        results_.copies.enqueue(queue_, own_results, results_.tensors, moves);
        for (const Request& copied : std::span(first, request)) {
            Audit& audit = audits_[copied.stream];
            audit.position = position;
            audit.is_baseline = !copied.number;
            audit.run = runs_;
            waiting_.push_back(copied.stream);
        }
    }
}

bool Auditor::is_busy() const { return !waiting_.empty() || !launched_.streams.empty(); }

Auditor::Batch Auditor::take_batch() {
    const auto end = waiting_.begin() + std::min(std::ssize(waiting_), workers_[0]->capacity());
    Batch batch{{waiting_.begin(), end}};
    waiting_.erase(waiting_.begin(), end);
    const auto is_baseline = [&](std::int64_t stream) { return audits_[stream].is_baseline; };
    std::ranges::sort(batch.streams, {}, [&](std::int64_t stream) { return std::pair(is_baseline(stream), stream); });
    batch.dense_runs = std::ranges::find_if(batch.streams, is_baseline) - batch.streams.begin();
    return batch;
}

void Auditor::run_dense(AuditWorker& worker, const Batch& batch) {
    worker.run(inputs_.tensors, std::span(batch.streams).first(batch.dense_runs));
}

void Auditor::search(AuditWorker& worker, const Batch& batch) {
    if (measure_ == Measure::boxes) {
        worker.search(batch.dense_runs, results_.tensors, batch.streams);
    }
}

std::function<void()> Auditor::collect(AuditWorker& worker, const Batch& batch) {
    if (measure_ == Measure::boxes) {
        return [this, batch, images = worker.images_per_stream(), pending = worker.read()] {
            const std::span all(pending->get());
            for (std::int64_t slot = 0; slot < std::ssize(batch.streams); ++slot) {
                compare_boxes(audits_[batch.streams[slot]],
                              all.subspan(slot * images, slot < batch.dense_runs ? images : 0),
                              all.subspan((batch.dense_runs + slot) * images, images));
            }
        };
    }
    // Outputs may be large, so those of only one audit are on the host at a time.
    for (std::int64_t slot = 0; slot < std::ssize(batch.streams); ++slot) {
        Audit& audit = audits_[batch.streams[slot]];
        std::vector<StreamTensor> dense = audit.is_baseline ? std::vector<StreamTensor>() : worker.results();
        if (band_) {
            dense = rows_of(dense, audit.position.first - audit.position.top, band_->rows, band_->model.input.height);
        }
        compare_outputs(audit, read_floats(worker.queue(), dense, slot),
                        read_floats(worker.queue(), results_.tensors, batch.streams[slot]));
    }
    return [] {};
}

void Auditor::compare_boxes(Audit& audit, std::span<const std::vector<Detection>> dense,
                            std::span<const std::vector<Detection>> found) const {
    Agreement agreement{.measure = measure_};
    audit.earlier_boxes.resize(found.size());
    for (std::size_t image = 0; image < dense.size(); ++image) {
        agreement += compare_changed_boxes(audit.earlier_boxes[image], dense[image], found[image]);
        audit.largest_moving_box =
            std::max(audit.largest_moving_box, net::largest_moving_box(audit.earlier_boxes[image], dense[image]));
    }
    std::ranges::copy(audit.is_baseline ? found : dense, audit.earlier_boxes.begin());
    audit.result = agreement;
}

void Auditor::compare_outputs(Audit& audit, const std::vector<HostTensor>& dense, std::vector<HostTensor> found) const {
    if (audit.is_baseline) {
        audit.earlier_outputs = std::move(found);
        audit.result = {.measure = measure_};
        return;
    }
    const Model& model = blueprint().model;
    Agreement agreement = convoy::compare_outputs(model, measure_, dense, found);
    if (measure_ == Measure::classes) {
        const std::vector<HostTensor> earlier = std::exchange(audit.earlier_outputs, dense);
        if (agreement.loss.error == 0 && !earlier.empty() &&
            convoy::compare_outputs(model, measure_, earlier, dense).risk.mean() < still_classes_risk) {
            agreement = {.measure = measure_, .frames = 1};
        }
    }
    audit.result = agreement;
}

void Auditor::run_as_jobs() {
    std::vector<Batch> batches;
    std::int64_t dense_runs = 0;
    bool has_baselines = false;
    while (!waiting_.empty() && batches.size() < workers_.size()) {
        const Batch& batch = batches.emplace_back(take_batch());
        dense_runs += batch.dense_runs;
        has_baselines |= batch.dense_runs < std::ssize(batch.streams);
    }
    const auto start = std::chrono::steady_clock::now();
    run_jobs(queue_, int(batches.size()), [&](int job) { run_dense(*workers_[job], batches[job]); });
    if (!has_baselines && batches.size() <= warm_workers_) {
        timed_seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        timed_runs_ += dense_runs;
    }
    warm_workers_ = std::max(warm_workers_, has_baselines ? 0 : batches.size());
    run_jobs(queue_, int(batches.size()), [&](int job) {
        search(*workers_[job], batches[job]);
        collect(*workers_[job], batches[job])();
    });
}

void Auditor::work(bool launches) {
    if (queue_.device().is_synchronous()) {
        run_as_jobs();
        return;
    }
    AuditWorker& worker = *workers_[0];
    const Batch earlier = std::exchange(launched_, {});
    const std::function<void()> compare = earlier.streams.empty() ? [] {} : collect(worker, earlier);
    // Launching comes first, so that the device works while the host compares.
    if (launches && !waiting_.empty()) {
        Batch next = take_batch();
        run_dense(worker, next);
        search(worker, next);
        launched_ = std::move(next);
    }
    compare();
}

void Auditor::advance() {
    ++runs_;
    if (is_busy()) {
        // Audits that start meanwhile join the batch. It is launched in time to be compared when the first is due.
        work(!waiting_.empty() && (std::ssize(waiting_) >= workers_[0]->capacity() ||
                                   runs_ - audits_[waiting_.front()].run >= Policy::audit_lag - 1));
    }
}

void Auditor::synchronize() {
    if (!launched_.streams.empty()) {
        workers_[0]->queue().synchronize();
    }
}

void Auditor::forget_result(std::int64_t stream) {
    audits_[stream].result.reset();
    audits_[stream].largest_moving_box = 0;
}

Agreement Auditor::finish(std::int64_t stream) {
    const Audit& audit = audits_[stream];
    while (!audit.result && is_busy()) {
        work(std::ranges::count(launched_.streams, stream) == 0 || std::ssize(waiting_) >= workers_[0]->capacity());
    }
    return audit.result.value_or(Agreement{.measure = measure_});
}

} // namespace convoy::net
