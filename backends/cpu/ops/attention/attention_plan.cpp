#include "cpu/offers.hpp"

#include "cpu/runtime/float_image.hpp"
#include "cpu/runtime/general_plans.hpp"
#include "cpu/simd/attention_work.hpp"
#include "reference/attention/attention_builder.hpp"

#include <convoy/ops/attention.hpp>

namespace convoy::cpu {
namespace {

using portable::AttentionTask;
using portable::divide_up;
using portable::HeadIndex;
using portable::HeadMatrices;
using portable::round_up;

/// Some rows of one head's matrix.
struct Rows {
    const HeadMatrices& matrices;
    std::int64_t start;
    int count, columns;

    Rows(const HeadMatrices& all, const HeadIndex& head, std::int64_t first, int rows, int row_length)
        : matrices(all), start(all.start(head) + first * all.row_stride), count(rows), columns(row_length) {}

    /// Null unless they are float32 with adjacent columns.
    float* as_floats() const {
        const bool plain = matrices.values.dtype == DType::float32 && matrices.column_stride == 1;
        return plain ? static_cast<float*>(matrices.values.data) + start : nullptr;
    }

    /// Calls `action(row, column, element)` for each element, in its storage type.
    template <class Action> void for_each(const Action& action) const {
        portable::with_storage_type(matrices.values.dtype, [&](auto type) {
            auto* values = static_cast<decltype(type)*>(matrices.values.data) + start;
            for (std::int64_t row = 0; row < count; ++row) {
                for (std::int64_t column = 0; column < columns; ++column) {
                    action(row, column, values[row * matrices.row_stride + column * matrices.column_stride]);
                }
            }
        });
    }

    void gather(float* to, std::int64_t row_stride, std::int64_t column_stride) const {
        for_each([&](std::int64_t row, std::int64_t column, auto element) {
            to[row * row_stride + column * column_stride] = static_cast<float>(portable::widen(element));
        });
    }

    /// Fills each row up to the pitch with zeros.
    void read(float* to, std::int64_t pitch) const {
        const float* from = as_floats();
        for (std::int64_t row = 0; row < count; ++row) {
            if (from != nullptr) {
                std::copy_n(from + row * matrices.row_stride, columns, to + row * pitch);
            }
            std::fill(to + row * pitch + columns, to + (row + 1) * pitch, 0.0F);
        }
        if (from == nullptr) {
            gather(to, pitch, 1);
        }
    }

    /// Likewise.
    void read_transposed(const simd::AttentionKernels& kernels, float* to, std::int64_t pitch) const {
        if (const float* from = as_floats()) {
            kernels.transpose(from, matrices.row_stride, to, pitch, count, columns);
        } else {
            gather(to, 1, pitch);
        }
        for (std::int64_t column = 0; count < pitch && column < columns; ++column) {
            std::fill(to + column * pitch + count, to + (column + 1) * pitch, 0.0F);
        }
    }

    void write_transposed(const simd::AttentionKernels& kernels, const float* from, std::int64_t pitch) const {
        if (float* to = as_floats()) {
            kernels.transpose(from, pitch, to, matrices.row_stride, columns, count);
            return;
        }
        for_each([&]<class T>(std::int64_t row, std::int64_t column, T& element) {
            element = portable::narrow<T>(from[column * pitch + row]);
        });
    }
};

/// A bias as the kernel reads it: a panel of [key][query] for each tile of queries. Axes that broadcast stay single.
class BiasPanels {
public:
    BiasPanels(const AttentionTask& task, const HeadMatrices& bias, const simd::AttentionKernels& kernels)
        : kernels_(kernels), inner_(bias.inner_stride != 0 ? task.inner : 1),
          heads_(bias.head_stride != 0 ? task.heads : 1), outer_(bias.outer_stride != 0 ? task.outer : 1),
          queries_(bias.row_stride != 0 ? task.queries : kernels.tile_queries),
          keys_(bias.column_stride != 0 ? task.keys : 1), tiles_(divide_up(queries_, kernels.tile_queries)) {}

    std::int64_t floats() const { return count() * panel_floats(); }

    void pack(const HeadMatrices& bias, float* panels, const Worker& worker) const {
        for (auto [panel, end] = worker.share_of(count()); panel < end; ++panel) {
            const std::int64_t matrix = panel / tiles_;
            const HeadIndex head{matrix / heads_ / inner_, matrix / heads_ % inner_, matrix % heads_};
            const int first = static_cast<int>(panel % tiles_) * kernels_.tile_queries;
            Rows(bias, head, first, std::min(queries_ - first, kernels_.tile_queries), keys_)
                .read_transposed(kernels_, panels + panel * panel_floats(), kernels_.tile_queries);
        }
    }

    simd::AttentionTile::Bias panel(const float* panels, const HeadIndex& head, std::int64_t tile) const {
        const std::int64_t matrix = (head.outer % outer_ * inner_ + head.inner % inner_) * heads_ + head.head % heads_;
        return {panels + (matrix * tiles_ + tile % tiles_) * panel_floats(), keys_ > 1 ? kernels_.tile_queries : 0};
    }

    std::vector<float> constant;     ///< The panels, if the bias is a constant.
    std::int64_t scratch_offset = 0; ///< Where each run packs them otherwise.

private:
    std::int64_t count() const { return outer_ * inner_ * heads_ * tiles_; }
    std::int64_t panel_floats() const { return std::int64_t{keys_} * kernels_.tile_queries; }

    const simd::AttentionKernels& kernels_;
    std::int64_t inner_, heads_, outer_;
    int queries_, keys_, tiles_;
};

/// The workers take equal shares of the tiles. Each first copies a head's keys and values to its own scratch: in place,
/// their rows are often a power of two apart, and would fill only a few of the cache's sets.
class AttentionPlan final : public Plan {
public:
    AttentionPlan(Device& device, const Problem& problem)
        : Plan(device, problem), builder_(device, problem),
          operations_(static_cast<double>(problem.op.flops(problem.inputs))) {
        const AttentionTask& task = builder_.geometry();
        keep_constants(problem);
        for (int index = 0; index < task.bias_count; ++index) {
            BiasPanels& panels = biases_.emplace_back(task, task.biases[index], kernels_);
            if (const HostTensor& constant = problem.constants[Attention::first_bias + index]) {
                HeadMatrices bias = task.biases[index];
                bias.values.data = constant.data();
                panels.constant.resize(panels.floats());
                panels.pack(bias, panels.constant.data(), {});
            } else {
                panels.scratch_offset = reserve_scratch(panels.floats() * std::int64_t{sizeof(float)});
            }
        }
        const auto room_for = [&](std::int64_t floats) {
            return std::exchange(worker_floats_, worker_floats_ + round_up<std::int64_t>(floats, 16));
        };
        query_at_ = room_for(std::int64_t{task.key_channels} * kernels_.tile_queries);
        output_at_ = room_for(value_pitch_ * kernels_.tile_queries);
        keys_at_ = room_for(key_rows_ * task.key_channels);
        values_at_ = room_for(task.keys * value_pitch_);
        workers_offset_ = reserve_scratch(thread_budget_.size() * worker_floats_ * std::int64_t{sizeof(float)});
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        const AttentionTask task = builder_.bind({*this, arguments}, arguments);
        const WorkerGroup workers = thread_budget_.workers(operations_);
        const float* panels[AttentionTask::max_biases] = {};
        for (int index = 0; index < task.bias_count; ++index) {
            const BiasPanels& bias = biases_[index];
            panels[index] = bias.constant.data();
            if (bias.constant.empty()) {
                auto* room = portable::scratch_at<float>(arguments, bias.scratch_offset);
                workers.run([&](const Worker& worker) { bias.pack(task.biases[index], room, worker); });
                panels[index] = room;
            }
        }
        workers.run([&](const Worker& worker) {
            attend(task, panels,
                   portable::scratch_at<float>(arguments, workers_offset_) + worker.index * worker_floats_,
                   worker.share_of(task.all_heads() * tiles_));
        });
    }

private:
    void attend(const AttentionTask& task, const float* const* panels, float* room, Worker::Share share) const {
        simd::AttentionTile tile{.query = room + query_at_,
                                 .keys = room + keys_at_,
                                 .values = room + values_at_,
                                 .output = room + output_at_};
        std::fill(room + keys_at_ + std::int64_t{task.keys} * task.key_channels, room + values_at_, 0.0F);
        for (std::int64_t index = share.first; index < share.end; ++index) {
            const HeadIndex head = task.head_at(index / tiles_);
            const int first = static_cast<int>(index % tiles_) * kernels_.tile_queries;
            if (index == share.first || first == 0) {
                Rows(task.key, head, 0, task.keys, task.key_channels).read(room + keys_at_, task.key_channels);
                Rows(task.value, head, 0, task.keys, task.value_channels).read(room + values_at_, value_pitch_);
            }
            tile.queries = std::min(task.queries - first, kernels_.tile_queries);
            for (int bias = 0; bias < task.bias_count; ++bias) {
                tile.biases[bias] = biases_[bias].panel(panels[bias], head, index % tiles_);
            }
            Rows(task.query, head, first, tile.queries, task.key_channels)
                .read_transposed(kernels_, room + query_at_, kernels_.tile_queries);
            kernels_.attend(task, tile);
            Rows(task.output, head, first, tile.queries, task.value_channels)
                .write_transposed(kernels_, tile.output, kernels_.tile_queries);
        }
    }

    const simd::AttentionKernels& kernels_ = *simd::kernels()->attention;
    portable::AttentionBuilder builder_;
    double operations_;
    std::int64_t tiles_ = divide_up(builder_.geometry().queries, kernels_.tile_queries); ///< Of each head.
    std::int64_t key_rows_ = round_up(builder_.geometry().keys, kernels_.row_multiple);
    std::int64_t value_pitch_ = round_up(builder_.geometry().value_channels, kernels_.row_multiple);
    ThreadBudget thread_budget_ = ThreadBudget(device()).at_most(builder_.geometry().all_heads() * tiles_);
    std::vector<BiasPanels> biases_;
    // Of a worker's scratch, in floats.
    std::int64_t worker_floats_ = 0, query_at_ = 0, output_at_ = 0, keys_at_ = 0, values_at_ = 0;
    std::int64_t workers_offset_ = 0;
};

} // namespace

Offer offer_simd_attention(Device& device, const Problem& problem) {
    if (const char* reason = simd_refusal(problem)) {
        return Offer::decline(reason);
    }
    return std::make_shared<AttentionPlan>(device, problem);
}

Offer offer_general_attention(Device& device, const Problem& problem) {
    return TaskPlan<portable::AttentionBuilder>::offer(device, problem);
}

} // namespace convoy::cpu
